"""What a model's sensor needs of a config: its tags, and the settings that name them."""

from collections.abc import Callable
from typing import Any

from edge_agent.core.model.model import Model
from edge_agent.core.result import PROCESS, UNKNOWN
from edge_agent.durations import format_duration
from edge_agent.training.prepare.periods import trained_running_when


def names_of(model: Model) -> list[str]:
    """Those that its sensor needs a tag for."""
    running = trained_running_when(model)
    return list(dict.fromkeys([*model.inputs, model.target, *([running.tag] if running else [])]))


def tag_name(name: str) -> str:
    return f"{name}_tag" if name in (PROCESS, UNKNOWN) else name


def tag_settings(model: Model, tag_of: Callable[[str], str]) -> dict[str, tuple[str, Any]]:
    """By key: the model's name for the tag that the setting needs, and the setting."""
    settings: dict[str, tuple[str, Any]] = {"hard_sensor": (model.target, tag_of(model.target))}
    # Lab values are the truth that corrects the estimate, and no tag can be that and the suspect too.
    if model.calibration.sparse_target:
        delay = format_duration(model.calibration.target_delay_ns)
        settings = {"reference": (model.target, {"tag": tag_of(model.target), "delay": delay})}
    if running := trained_running_when(model):
        setting = {"tag": tag_of(running.tag), "above": running.above, "below": running.below}
        settings["running_when"] = running.tag, {key: one for key, one in setting.items() if one is not None}
    return settings
