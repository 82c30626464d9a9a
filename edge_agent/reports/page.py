"""Filling a template into one HTML file that needs nothing else."""

from importlib.metadata import version
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from edge_agent.reports import charts
from edge_agent.storage.output_file import replacing


def write_page(path: Path, template: str, **content: object) -> None:
    environment = Environment(
        loader=PackageLoader("edge_agent.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = environment.get_template(template).render(content, colours=charts, version=version("edge-agent"))
    with replacing(path) as file:
        file.write(page)
