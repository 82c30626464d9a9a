"""From a history to a saved model and its report, for `edge-agent train` and `SoftSensor.fit`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from edge_agent.core.model.model import Model
from edge_agent.errors import InputError
from edge_agent.historian.options import ReadOptions
from edge_agent.historian.table import Table
from edge_agent.storage.model_file import identify, load_model, save_model
from edge_agent.storage.output_file import MODEL, REPORT, require_writable, require_writable_report
from edge_agent.training.options import TrainOptions
from edge_agent.training.prepare.periods import read_condition


def fit_model(
    sources: Sequence[object],
    options: TrainOptions,
    reading: ReadOptions,
    out: Path | None,
    report: Path | None,
    tell: Callable[[str], None],
    progress: Callable[[str, float], None] = lambda step, done: None,
    like: Model | None = None,
) -> Model:
    """`like` stands in for the file of that option."""
    from edge_agent.historian.read import read_history
    from edge_agent.historian.sampling.excerpt import Around
    from edge_agent.training.prepare.calculated import operands_of, read_calcs
    from edge_agent.training.prepare.candidates import may_be_glob
    from edge_agent.training.sister.carry import train_like
    from edge_agent.training.sister.parent import inherit
    from edge_agent.training.train import choice_on_excerpt, train

    options.refuse_unused()
    parent = None
    if like := like or (load_model(options.like) if options.like else None):
        inputs = options.inputs and _split(options.inputs, like.inputs)
        options = replace(options, inputs=inputs, drop=_split(options.drop, like.inputs))
        parent, options, reading = inherit(like, options, reading)
    elif options.rename:
        raise InputError("--rename has no meaning without --like. Remove it.")
    elif not options.target:
        raise InputError("Give --target. The tag to estimate: a hard sensor or a lab value.")
    operands = operands_of(read_calcs(options.calc))
    files = [source for source in (*sources, options.like) if isinstance(source, Path)]
    if out:
        require_writable_report(report, out, files)
        require_writable(out, MODEL, files)
    elif report:
        require_writable(report, REPORT, files)
    options = replace(options, target=options.target.strip(), time_zone=reading.time_zone)
    needed = [read_condition(condition)[0] for condition in options.running_when]
    if options.reference is not None:
        needed.append(options.reference.strip())
        options = replace(options, reference=needed[-1])
    if options.inputs is not None and (parent or not any(map(may_be_glob, options.inputs))):
        wanted = (options.target, *needed, *options.inputs, *_split(options.inputs, ()))
        reading = replace(reading, tags=tuple(dict.fromkeys((*wanted, *operands))))

    def read(reading: ReadOptions, around: Around | None = None) -> Table:
        progress("Reading the history", 0.0)
        return read_history(sources, reading, around, lambda rows: progress(f"Reading row {rows:,}", 0.0))

    table = read(reading, None if parent else Around(options.target, options.target_delay_ns))
    unchosen: dict[str, str] = {}
    if options.inputs is not None and not parent:
        options = replace(options, inputs=_split(options.inputs, table.tags))
    options = replace(options, drop=_split(options.drop, (*table.tags, *table.other_tags)))
    if table.is_excerpt:
        tell(f"The history is too large to hold whole, so the inputs are chosen on {len(table):,} of its rows.")
        progress("Choosing among the tags", 0.0)
        chosen, unchosen = choice_on_excerpt(table, options)
        del table
        table = read(replace(reading, tags=tuple(dict.fromkeys((*chosen, *needed)))))
    for note in table.notes:
        tell(note)
    # Handed over, so that training can free it.
    notes, tables = (*table.sources, *table.notes), [table]
    del table
    if parent:
        trained = train_like(parent, tables.pop(), options, progress)
    else:
        trained = train(tables.pop(), options, progress, unchosen)
    model = save_model(trained.model, out) if out else identify(trained.model)
    if report:
        from edge_agent.reports.training import write_training_report

        progress("Writing the report", 1.0)
        write_training_report(report, model, trained.validation, notes)
    return model


def _split(lists: Sequence[str], known: Sequence[str]) -> tuple[str, ...]:
    """Names parted by commas. A tag with a comma of its own is given whole, in an --inputs to itself."""
    names = (name.strip() for text in lists for name in ([text] if text in known else text.split(",")))
    return tuple(name for name in names if name)
