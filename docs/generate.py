"""Fill the manual's reference tables from the code: `make docs`.

A table stands between `<!-- generated: NAME -->` and `<!-- end -->`. To change its text, change the code's.
"""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from pathlib import Path

from edge_agent.cli.main import COMMANDS
from edge_agent.config.schema import json_schema
from edge_agent.core.result import FIELDS, Field, Unit, spelt

PAGES = sorted(Path(__file__).parent.glob("*.md"))
REGION = re.compile(r"(<!-- generated: (.+?) -->\n).*?(<!-- end -->)", re.DOTALL)
# The heading of a block that is one of several kinds under the same key.
KINDS = {"OpcUa": "OPC UA", "Mqtt": "MQTT"}
# Explained once, under "Values".
SECRETS = ("Secret", "Login")
# Keys that are only listed, because their name or the page that shows them in use says all that the schema does.
PLAIN = {
    *("connections", "tags", "sensors", "model", "hard_sensor", "target", "unit", "tag", "above", "below"),
    *("ride_through", "trust_after_calibration", "shadow", "tolerance", "max_size"),
    *("from", "url", "username", "password", "certificate", "key", "key_password", "request_rebirth"),
    *("topic", "format", "item", "field", "where", "time_field", "quality_field"),
    *("mqtt", "sparkplug", "write_back", "listen", "operators", "hosts", "policies"),
    *("group", "prefix", "retain_alarms"),
    *("max_backlog", "primary_host", "read_back", "metric"),
    *("value", "heartbeat", "gain_quality", "due", "due_quality"),
}


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(cells: Sequence[str]) -> str:
        return "| " + " | ".join(re.sub(r"[|<]", r"\\\g<0>", " ".join(cell.split())) for cell in cells) + " |\n"

    return line(headings) + "|---" * len(headings) + "|\n" + "".join(map(line, rows))


def commands() -> str:
    return ", ".join(f"`{name}`" for name in COMMANDS) + ".\n"


def config_keys() -> str:
    schema = json_schema()
    explained: set[str] = set()
    sections = []
    # Blocks of one kind that follow each other share a section.
    for block, alike in groupby(_blocks("Top level", "", schema, schema["$defs"]), key=itemgetter(1)):
        first, *later = (heading for heading, _ in alike)
        heading = ", ".join([first, *(f"`.{one.rpartition('.')[2]}" for one in later)])
        rows, others = [], []
        for name, setting in block["properties"].items():
            key = f"**`{name}`**" if name in block.get("required", ()) else f"`{name}`"
            meaning, default = setting.get("description", ""), setting.get("default")
            if isinstance(default, str | float | int) and "left out" not in meaning.lower():
                key += f" ({default if isinstance(default, str) else json.dumps(default)})"
            choices = [one for part in (setting, *setting.get("anyOf", ())) for one in part.get("enum", ())]
            if choices:
                meaning += f" One of {', '.join(dict.fromkeys(f'`{one}`' for one in choices))}."
            if meaning and meaning not in explained and name not in PLAIN:
                rows.append((key, meaning))
            else:
                others.append(key)
            explained.add(meaning)
        parts = [f"### {heading}\n", table(("Key", "Meaning"), rows) if rows else ""]
        if others:
            parts.append(f"{'Other keys' if rows else 'Keys'}: {', '.join(others)}.\n")
        sections.append("\n".join(filter(None, parts)))
    return "\n".join(sections)


def _blocks(heading: str, path: str, block: dict, definitions: dict) -> Iterator[tuple[str, dict]]:
    """A block of the config and then each block within it, headed by the keys that lead there."""
    yield heading, block
    for name, setting in block["properties"].items():
        inner = f"{path}{name}.NAME" if "additionalProperties" in setting else f"{path}{name}"
        kinds = [kind for kind in re.findall(r"#/\$defs/(\w+)", json.dumps(setting)) if kind not in SECRETS]
        for kind in kinds if name != "for_each" else ():  # A template's blocks are those of the top level.
            protocol = re.sub(r"[A-Z][a-z]+$", "", kind)
            which = f" ({KINDS.get(protocol, protocol)})" if len(kinds) > 1 else ""
            yield from _blocks(f"`{inner}`{which}", f"{inner}.", definitions[kind], definitions)


def result_fields() -> str:
    def row(field: Field) -> tuple[str, ...]:
        meaning = field.meaning + (f", in {field.unit} unit" if field.unit is Unit.SUSPECT else "")
        if field.words and not any(" " in spelt(word) for word in field.words):  # Sentences explain themselves.
            meaning += f" ({', '.join(f'`{spelt(word)}`' for word in field.words)})"
        return f"`{field.name}`{'' if field.ages else '†'}", meaning, f"`{field.metric}`" if field.metric else ""

    return table(("Field", "Meaning", "Metric"), map(row, FIELDS))


TABLES = {"commands": commands, "config keys": config_keys, "result fields": result_fields}


def filled(text: str) -> str:
    return REGION.sub(lambda region: f"{region[1]}\n{TABLES[region[2]]()}\n{region[3]}", text)


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(filled(page.read_text()))
