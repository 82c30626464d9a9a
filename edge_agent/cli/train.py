"""`edge-agent train`: fit a model on history."""

from pathlib import Path
from typing import Annotated

import typer

from edge_agent.cli.options import option, with_options
from edge_agent.cli.terminal import progress_bar, tell
from edge_agent.errors import InputError
from edge_agent.heap import one_large_job
from edge_agent.historian.options import ReadOptions
from edge_agent.training.options import TrainOptions


@with_options(options=TrainOptions, reading=ReadOptions)
def command(
    data: Annotated[
        list[Path],
        typer.Argument(
            metavar="DATA...", help="One history's files (CSV, TSV, xlsx or Parquet), or a folder of units."
        ),
    ],
    out: Annotated[Path, option("MODEL", "The model file to write, such as mill_a.npz. For units, a folder.")],
    report: Annotated[Path | None, option("FILE", "Also write a training report as HTML. For units, a folder.")] = None,
    jobs: Annotated[
        int | None, option("N", "Units to train at once. Default: by the cores and the memory.", min=1, max=256)
    ] = None,
    *,
    options: TrainOptions,
    reading: ReadOptions,
) -> None:
    """Fit a soft sensor on history, and write it as one model file.

    Given a folder, fit one for each file or folder in it. In any option, {unit} is then what their names differ in,
    {UNIT} that in capitals, and {name} the whole name.
    """
    if (options.inputs or options.drop) and (strays := [path for path in data[1:] if not path.exists()]):
        raise InputError(
            f"There is no file {strays[0]}. If it is an input, part the names by commas alone, as in --inputs A,B."
        )
    if len(data) == 1 and data[0].is_dir():
        from edge_agent.cli.train_fleet import train_fleet

        train_fleet(data[0], options, reading, out, report, jobs)
        return
    if jobs:
        raise InputError("--jobs goes with a folder of units. Remove it.")

    with one_large_job(), progress_bar() as progress:
        from rich.console import Console

        from edge_agent.api.fitting import fit_model
        from edge_agent.reports.terminal import show_card

        model = fit_model(data, options, reading, out, report, tell, progress)
    show_card(model, Console(), brief=True)
    print(f"\nSaved the model as {out}")
    if report:
        print(f"Saved the report as {report}")
