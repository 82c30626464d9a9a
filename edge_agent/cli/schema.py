"""`edge-agent schema`: the config's JSON Schema."""

import json


def command() -> None:
    """Print the config's JSON Schema, for an editor's completion and checks."""
    from edge_agent.config.schema import json_schema

    print(json.dumps(json_schema(), indent=2))
