"""`edge-agent simulate`: a plant to try the agent on."""

import math
from pathlib import Path
from string import ascii_lowercase
from typing import TYPE_CHECKING, Annotated

import typer

from edge_agent.cli.options import option, with_options
from edge_agent.durations import SECOND_NS, format_duration, parse_duration_ns
from edge_agent.errors import InputError, did_you_mean
from edge_agent.historian.options import ReadOptions
from edge_agent.phrases import counted

if TYPE_CHECKING:
    from edge_agent.simulation.plant import Plant

_START_NS = 1_767_225_600 * SECOND_NS  # 2026-01-01 UTC. It is fixed so that a seed always gives the same file.
_USUAL_ROWS = {"mill": 86_400, "kiln": 60_480}  # A day and a week.
_MOST_ROWS = 32_000_000  # A year of the mill.
_FASTEST_RATE = 1000


@with_options(reading=ReadOptions)
def command(
    plant: Annotated[str, typer.Argument(metavar="mill|kiln|FILE", help="A plant, or a history file to serve.")],
    out: Annotated[Path | None, option("FILE.csv", "Write the plant's history. With --units, a folder.")] = None,
    serve: Annotated[
        bool, typer.Option("--serve", help="Serve it on 127.0.0.1: the kiln on MQTT, the others on OPC UA.")
    ] = False,
    duration: Annotated[
        str | None,
        option("DURATION", "Plant time. Default: mill 1d, kiln 7d; with --serve, no end.", "--duration"),
    ] = None,
    fault: Annotated[
        list[str] | None,
        option(
            "KIND[,KEY=VALUE…]",
            "sensor_drift, fouling, input_drift, frozen, flat, rail, typo, blockage or stop, with at, size, ramp,"
            " lasts, every and tag, as in sensor_drift,at=2h,size=10%,ramp=30min. May be repeated.",
        ),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="Chooses the load, the weather and the noise.")] = 0,
    sister: Annotated[
        int, typer.Option(metavar="N", min=0, help="Another unit of the same type, to try train --like on.")
    ] = 0,
    units: Annotated[
        int | None,
        option("N", "So many sisters that differ, named a, b, c and so on. Faults strike the first.", min=1, max=26),
    ] = None,
    truth: Annotated[
        bool, typer.Option("--truth", help="Add the true value as a tag. Keep it out of a model's inputs.")
    ] = False,
    traverses: Annotated[
        int, typer.Option(metavar="N", min=0, help="Add a column with so many true measurements, each within about 1%.")
    ] = 0,
    rate: Annotated[float | None, typer.Option(help="Rows a second to serve. Default: real time.")] = None,
    port: Annotated[int | None, typer.Option(min=1, max=65535, help="Default: OPC UA 4840, MQTT 1883.")] = None,
    *,
    reading: ReadOptions,
) -> None:
    """Write a simulated plant's history, or serve the plant or a history file live.

    --period and the options after it say how to read a FILE.
    """
    from edge_agent.simulation.faults import parse_fault
    from edge_agent.simulation.history import PLANTS
    from edge_agent.storage.output_file import make_folder

    duration_ns = None if duration is None else parse_duration_ns(duration)
    if rate is not None and not 1e-6 <= rate <= _FASTEST_RATE:
        raise InputError(f"--rate {rate:g}: give more than 0 and at most {_FASTEST_RATE} rows a second.")

    if traverses and serve:
        raise InputError("--traverses goes with --out. Remove it to serve.")

    if plant not in PLANTS:
        if not Path(plant).exists():
            raise InputError(f'"{plant}" is neither a plant nor a file. {did_you_mean(plant, PLANTS)}')
        if out or fault or truth or seed or sister or units or not serve:
            raise InputError(
                "A history file can only be served. Give --serve, and no --out, --fault, --seed, --sister, --units,"
                " --truth."
            )
        _serve_file(Path(plant), reading, duration_ns, rate, port)
        return

    if reading != ReadOptions():
        raise InputError(f"The options for reading a file, such as --period, do not apply to the {plant}. Remove them.")
    if serve == (out is not None):
        raise InputError(f"Give either --out {plant}.csv to write history, or --serve to run the {plant} live.")
    simulated = PLANTS[plant](seed, [parse_fault(written) for written in fault or ()], sister)
    letters = ascii_lowercase[: units or 0]
    plants = [simulated, *(PLANTS[plant](seed + number, (), sister + number) for number in range(1, len(letters)))]
    rows = _rows(duration_ns, simulated.period_s * SECOND_NS)
    if out is not None:
        if rate or port:
            raise InputError("--rate and --port go with --serve. Remove them to write a file.")
        rows = rows or _USUAL_ROWS[plant]
    for one in simulated.faults:
        if rows is not None and one.at_s >= rows * simulated.period_s:
            raise InputError(f"The fault {one.kind} would begin after the end. Give a longer --duration.")
    if out is None or rows is None:
        _serve_plants(plants, letters, rows, truth, rate, port)
        return
    if rows > _MOST_ROWS:
        raise InputError(f"That is {rows:,} rows, and the limit is {_MOST_ROWS:,}. Give a shorter --duration.")
    if traverses > rows:
        raise InputError(f"--traverses {traverses}: there are only {rows:,} rows. Give fewer.")
    paths = [out / f"{plant}_{letter}.csv" for letter in letters]
    if paths:
        if out.suffix.lower() == ".csv":
            raise InputError(f"--units writes a file for each unit. Name a folder, as in --out {out.stem}.")
        # The user has not named these files, and a real unit's export is named just so.
        if taken := [path for path in paths if path.exists()]:
            raise InputError(f"{taken[0]} exists, and would be lost. Remove it, or name another folder.")
        make_folder(out)
    for number, path in enumerate(paths or [out]):
        _write(plants[number], path, rows, truth, traverses, seed + number)


def _rows(duration_ns: int | None, period_ns: int) -> int | None:
    return None if duration_ns is None else math.ceil(duration_ns / period_ns)


def _write(plant: "Plant", out: Path, rows: int, truth: bool, traverse_count: int, seed: int) -> None:
    from numpy.random import default_rng
    from rich.console import Console
    from rich.progress import track

    from edge_agent.historian.writing.write import Row, table_writer
    from edge_agent.simulation.traverses import traverses
    from edge_agent.storage.output_file import TABLE, require_writable

    period_ns = plant.period_s * SECOND_NS
    require_writable(out, TABLE)
    factors = traverses(rows, traverse_count, default_rng(seed))
    columns = plant.columns(truth) | ({plant.traverse_tag: plant.units[plant.hard_sensor]} if factors else {})
    console = Console(stderr=True)
    with table_writer(out, list(columns), units=columns) as add:
        for row in track(range(rows), "Simulating", console=console, transient=True, disable=not console.is_terminal):
            values = plant.row(truth)
            if factors:
                values.append(round(plant.truth * factors.get(row, math.nan), 2))
            add(Row(_START_NS + row * period_ns, values))
    typer.echo(
        f"Wrote {out}: {format_duration(rows * period_ns)} of the simulated {plant.name}, {rows:,} rows."
        f" The hard sensor is {plant.hard_sensor}.",
        err=True,
    )


def _serve_plants(
    plants: list["Plant"], letters: str, rows: int | None, truth: bool, rate: float | None, port: int | None
) -> None:
    from edge_agent.simulation import broker, live, opcua_server
    from edge_agent.simulation.loopback import HOST

    plant = plants[0]
    columns = plant.columns(truth)
    if plant.name == "kiln":
        port = port or broker.USUAL_PORT
        outlet = live.kiln_broker(port, columns, letters)
        where = f"mqtt://{HOST}:{port}, as JSON on the topic {live.KILN_TOPIC}" + ("_a and its like" if letters else "")
    else:
        port = port or opcua_server.USUAL_PORT
        outlet = live.mill_server(port, columns, letters or "a")
        where = f"opc.tcp://{HOST}:{port}, as nodes such as {live.mill_node(plant.hard_sensor)}"

    async def serve() -> None:
        async with outlet as send:
            served = counted(len(plants), f"simulated {plant.name}") if letters else f"the simulated {plant.name}"
            typer.echo(f"Serving {served} at {where}. Ctrl-C stops it.")
            await live.run_plant(live.Sisters(plants), send, 1 / rate if rate else plant.period_s, rows, truth)

    live.run_until_signalled(serve())


def _serve_file(
    path: Path, reading: ReadOptions, duration_ns: int | None, rate: float | None, port: int | None
) -> None:
    from edge_agent.historian.read import read_history
    from edge_agent.simulation import live
    from edge_agent.simulation.loopback import HOST
    from edge_agent.simulation.opcua_server import USUAL_PORT, node_of, tag_server

    table = read_history([path], reading)
    for note in table.notes:
        typer.echo(note, err=True)
    port = port or USUAL_PORT

    async def serve() -> None:
        units = {tag: table.units.get(tag, "") for tag in table.tags}
        async with tag_server(port, [live.HISTORY_FOLDER], units) as server:
            typer.echo(
                f"Serving {len(table):,} rows of {path} at opc.tcp://{HOST}:{port}, as nodes such as"
                f" {node_of(live.HISTORY_FOLDER, table.tags[0])}. Ctrl-C stops it."
            )
            interval_s = 1 / rate if rate else table.period_ns / SECOND_NS
            await live.play_table(table, server, interval_s, _rows(duration_ns, table.period_ns))

    live.run_until_signalled(serve())
