"""`edge-agent train FOLDER`: one model for each unit, of which none depends on another's success."""

import os
import shlex
import signal
import traceback
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass, field
from multiprocessing import active_children, get_context, parent_process
from pathlib import Path
from threading import Thread
from typing import Any, NamedTuple

import typer

from edge_agent.cli.terminal import progress_bar, tell
from edge_agent.commissioning.unit_exports import UnitExport, unit_exports
from edge_agent.errors import InputError
from edge_agent.historian.options import ReadOptions
from edge_agent.numbers import format_amount
from edge_agent.phrases import columns, counted, printable, some
from edge_agent.storage.output_file import MODEL, REPORT, Kind, make_folder
from edge_agent.training.cores import core_count
from edge_agent.training.options import Method, TrainOptions

# What one training holds: its libraries, and a multiple of its export's size.
_PROCESS_BYTES = 500 * 2**20
_BYTES_PER_EXPORT_BYTE = 20
_QUICK_EXPORT_BYTES = 5 * 2**20  # Below this a linear fit takes less time than another process takes to start.


class _Job(NamedTuple):
    export: UnitExport
    options: TrainOptions
    reading: ReadOptions
    out: Path
    report: Path | None


@dataclass(frozen=True, slots=True)
class _Outcome:
    card: dict[str, Any] | None = None  # Of the model that was saved.
    remarks: list[str] = field(default_factory=list)
    exit_code: int = 0


def train_fleet(
    folder: Path, options: TrainOptions, reading: ReadOptions, out: Path, report: Path | None, at_once: int | None
) -> None:
    options.refuse_unused()
    if not options.target and not options.like:
        raise InputError("Give --target. Where its tag carries the unit's name, write it as in 'Mill{UNIT}.AirFlow'.")
    exports, others = unit_exports(folder)
    models = _paths("--out", out, MODEL, exports)
    reports: Sequence[Path | None]
    reports = _paths("--report", report, REPORT, exports) if report else [None] * len(exports)
    jobs = [
        _Job(export, export.fill(options), export.fill(reading), model, page)
        for export, model, page in zip(exports, models, reports, strict=True)
    ]
    for path in (*models, *filter(None, reports)):
        make_folder(path.parent)
    if others:
        tell(printable(f"Left out, as not exports: {some([str(path) for path in others])}."))

    outcomes: dict[str, _Outcome] = {}
    with progress_bar() as progress:
        progress(step := f"Training {counted(len(jobs), 'unit')}", 0)
        for done, (job, outcome) in enumerate(_outcomes(jobs, at_once or _workers(jobs)), 1):
            outcomes[job.export.name] = outcome
            tell(printable(f"{job.export.name}: {'done' if outcome.card else 'FAILED'} ({done} of {len(jobs)})"))
            progress(step, done / len(jobs))
    ordered = [(job, outcomes[job.export.name]) for job in jobs]
    print(*map(printable, _summary(ordered)), sep="\n")
    if failed := {job.export.name: outcome.exit_code for job, outcome in ordered if outcome.exit_code}:
        tell(printable(f"No model was saved for {some([*failed])}. Mend that, then train again."))
        raise typer.Exit(min(failed.values()))
    if len(homes := {path.parent for path in models}) == 1:
        print(f"Next: edge-agent init {shlex.quote(str(*homes))} URL --out CONFIG")


def _paths(option: str, given: Path, kind: Kind, exports: Sequence[UnitExport]) -> list[Path]:
    """A folder, or a file's name with a placeholder."""
    if given.suffix.lower() not in kind.suffixes:
        return [export.fill(given) / f"{export.name}{kind.suffixes[0]}" for export in exports]
    if len(set(paths := [export.fill(given) for export in exports])) < len(paths):
        raise InputError(
            f"A folder is trained unit by unit, so {option} {given} would be written {len(paths)} times. Name a folder,"
            f" or put {{name}} in the file's name. If the files are one unit's history, name them, as in"
            f" {exports[0].files[0].parent / '*.csv' if exports[0].files else '*.csv'}."
        )
    return paths


def _workers(jobs: Sequence[_Job]) -> int:
    """As many as there are cores, and memory for the largest export."""
    sizes = [sum(path.stat().st_size for path in job.export.files if path.is_file()) for job in jobs]
    if jobs[0].options.method is Method.LINEAR and sum(sizes) < _QUICK_EXPORT_BYTES:
        return 1
    memory_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2
    fitting = memory_bytes // (_PROCESS_BYTES + _BYTES_PER_EXPORT_BYTE * max(sizes))
    return max(1, min(core_count(), fitting))


def _outcomes(jobs: Sequence[_Job], workers: int) -> Iterator[tuple[_Job, _Outcome]]:
    if min(workers, len(jobs)) == 1:
        yield from ((job, _train(job)) for job in jobs)
        return
    left = list(jobs)
    while left:
        pool = ProcessPoolExecutor(workers, get_context("spawn"), _end_with_parent)
        futures = {pool.submit(_train, job): job for job in left}
        try:
            for future in as_completed(futures):
                if not isinstance(future.exception(), BrokenProcessPool):
                    left.remove(futures[future])
                    yield futures[future], future.result()
        finally:
            # After Ctrl-C, a shutdown alone would wait for the units that have been handed out.
            for worker in active_children() if left else ():
                worker.kill()
            pool.shutdown(cancel_futures=True)
        # A process that is killed takes the pool with it. One at a time, the rest have more memory, and the
        # first that is left is the one that was killed.
        if left and workers == 1:
            yield left.pop(0), _Outcome(None, ["Its process was killed, most likely for lack of memory."], 1)
        workers = 1


def _end_with_parent() -> None:
    def watch() -> None:
        if parent := parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    Thread(target=watch, daemon=True).start()


def _train(job: _Job) -> _Outcome:
    from edge_agent.api.fitting import fit_model
    from edge_agent.storage.model_file import load_model

    notes: list[str] = []
    like, had_model = job.options.like, job.out.exists()
    try:
        if job.export.fault:
            raise InputError(job.export.fault)
        if like and had_model and like.exists() and like.samefile(job.out):
            return _Outcome(dict(load_model(like).card), ["This is the parent, and stays as it is."])
        model = fit_model(job.export.files, job.options, job.reading, job.out, job.report, notes.append)
    except InputError as error:
        cause, exit_code = str(error), 2
    except ModuleNotFoundError:
        raise  # No unit can do without it.
    except Exception:  # noqa: BLE001 (The other units go on, and the command fails at the end.)
        cause, exit_code = traceback.format_exc(), 1
    else:
        notes += ["The model of an earlier training is replaced."] if had_model else []
        return _Outcome(dict(model.card), [*notes, *(f"Warning: {text}" for text in model.card["warnings"])])
    kept = [f"{job.out} is from an earlier training."] if had_model else []
    return _Outcome(None, [*notes, *f"FAILED: {cause}".splitlines(), *kept], exit_code)


def _summary(outcomes: Sequence[tuple[_Job, _Outcome]]) -> Iterator[str]:
    rows: list[Sequence[str]] = [("Unit", "Target", "Rows", "Inputs", "RMSE", "R²", "Model")]
    said: dict[str, list[str]] = {}
    for job, outcome in outcomes:
        for remark in outcome.remarks:
            said.setdefault(remark, []).append(job.export.name)
        if not (card := outcome.card):
            rows.append((job.export.unit, job.options.target or "-", *"----", "FAILED"))
            continue
        scores, inputs = card["validation"], sum(not one["derived"] for one in card["inputs"])
        rmse = format_amount(scores["rmse"], card["target"]["unit"], 3)
        figures = f"{card['data']['fitted_rows']:,}", str(inputs), rmse, f"{scores['r2']:.3f}"
        rows.append((job.export.unit, card["target"]["name"], *figures, str(job.out)))
    yield from columns(rows)
    yield ""
    yield from (f"{some(names)}: {remark}" for remark, names in said.items())
    saved = sum(bool(outcome.card) for _, outcome in outcomes)
    targets = {job.options.target for job, _ in outcomes}
    if saved < len(outcomes) and len(targets) == 1 and any("has no tag" in remark for remark in said):
        yield "Where tags carry the unit's name, write {unit} or {UNIT} for it in --target, --rename and the others."
    yield f"{saved:,} of {counted(len(outcomes), 'unit')} have a model. `edge-agent card MODEL` shows one in full."
