"""`edge-agent check`: a preflight of a config against the plant."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from edge_agent.durations import parse_duration_ns


def command(
    config: Annotated[Path, typer.Argument(metavar="CONFIG", help="The agent's YAML config.")],
    wait: Annotated[str, typer.Option(metavar="DURATION", help="How long a tag may take to report.")] = "10s",
    offline: Annotated[bool, typer.Option("--offline", help="Check only the config and its models.")] = False,
    everything: Annotated[bool, typer.Option("--all", help="List every tag and sensor of a large plant.")] = False,
) -> None:
    """Check a config, its models, connections and certificates, and each tag against its training range.

    Exits 2 if the config or a model is refused, and 1 if any other line is FAIL.
    """
    import asyncio

    import structlog

    from edge_agent.commissioning.check_text import by_unit, is_one_of_many
    from edge_agent.commissioning.preflight import preflight
    from edge_agent.config.load import load_setup
    from edge_agent.findings import Finding, Verdict
    from edge_agent.storage.model_file import load_model

    wait_ns = parse_duration_ns(wait)
    setup = load_setup(config, load_model)
    sizes = f"sensors {len(setup.sensors):,}, tags {len(setup.config.tags):,}"
    print(Finding(Verdict.OK, "config", f"{config} and its models are sound; {sizes}."), flush=True)
    for caution in setup.cautions:
        print(Finding(Verdict.WARN, "config", caution))
    if offline:
        return
    # The sources' log would repeat the findings.
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    counts = Counter({Verdict.WARN: len(setup.cautions)})
    held: list[Finding] = []

    async def show() -> None:
        async for finding in preflight(setup, wait_ns):
            counts[finding.verdict] += 1
            if is_one_of_many(finding, setup):
                held.append(finding)
            else:
                print(finding, flush=True)

    asyncio.run(show())
    for line in by_unit(held, setup, everything=everything):
        print(line)
    tally = f"failures {counts[Verdict.FAIL]:,}, warnings {counts[Verdict.WARN]:,}"
    print(f"{'Not ready' if counts[Verdict.FAIL] else 'Ready to run'}: {tally}.")
    if counts[Verdict.FAIL]:
        raise typer.Exit(1)
