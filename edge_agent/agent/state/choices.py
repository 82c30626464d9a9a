"""A lineup in the state folder: the choices, and a copy of each model that they need. Every call blocks."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from edge_agent.agent.state.lineup import Choice, Lineup
from edge_agent.core.model.model import Model
from edge_agent.core.stored import Count, checked
from edge_agent.errors import InputError
from edge_agent.storage.checkpoint import save_checkpoint
from edge_agent.storage.formats import Format
from edge_agent.storage.model_file import load_model, save_model

CHOICES_FILE = "choices"
# Format 1 held each sensor's ids as a list.
CHOICES: Format[Any] = Format(
    (lambda old: {name: dict(zip(Choice._fields[:3], old[name], strict=True)) for name in old},)
)
_MODELS_FOLDER = "models"
_UNAUDITED = "unaudited"

Marks = Mapping[str, tuple[int, int]]  # By name, each file's size and time, which tell whether it has been touched.


class Decision(NamedTuple):
    """Who made a choice. It is stored with the choice until it is in the audit log, so a kill cannot part the two."""

    sensor: str
    time_ns: Count
    user: str
    action: str
    old_model: str
    model: str

    @property
    def details(self) -> dict[str, str]:
        return {"sensor": self.sensor, "from": self.old_model, "to": self.model}


def read_choices(saved: Any) -> tuple[dict[str, Choice], list[Decision]]:
    try:
        decisions = [checked(Decision, one.pop(_UNAUDITED)) for one in saved.values() if _UNAUDITED in one]
        choices = {sensor: Choice(**ids) for sensor, ids in saved.items()}
        if all(re.fullmatch("[0-9a-f]+", model) for one in choices.values() for model in (one.configured, *one.needed)):
            return choices, decisions
    except (AttributeError, TypeError):
        pass
    raise ValueError("it is malformed")


def read_copies(state_dir: Path, choices: Mapping[str, Choice]) -> dict[str, Model]:
    """Those that are whole, by id."""
    needed = {model for choice in choices.values() for model in choice.needed}
    return {model: copy for model in needed if (copy := _read_copy(state_dir, model))}


def store_lineup(lineup: Lineup, before: Marks, decision: Decision | None = None) -> Marks:
    """Raises InputError, and then the old choices stand. Models first, so that no choice names a missing one.

    `before` is what the last call returned. A copy that has changed since is checked, and written again if need be.
    """
    state_dir = lineup.setup.config.state_dir
    stored: dict[str, dict[str, Any]] = {name: one._asdict() for name, one in lineup.choices.items()}
    if decision:
        stored[decision.sensor][_UNAUDITED] = decision._asdict()
    unchanged = {name for name, _ in before.items() & marks_of(state_dir).items()}
    for model in lineup.models.values():
        if _copy_of(state_dir, model.id).name not in unchanged and not _read_copy(state_dir, model.id):
            save_model(model, _copy_of(state_dir, model.id))
    try:
        save_checkpoint(state_dir / CHOICES_FILE, stored, CHOICES)
    except OSError as error:
        raise InputError(f"{state_dir}: cannot keep the choice of models: {error.strerror}.") from None
    needed = {_copy_of(state_dir, model) for choice in lineup.choices.values() for model in choice.needed}
    with suppress(OSError):
        for copy in set((state_dir / _MODELS_FOLDER).iterdir()) - needed:
            copy.unlink()
    return marks_of(state_dir)


def handed_over(state_dir: Path, model_id: str) -> Path:
    """Where `retrain` leaves a model. The agent makes its own copy, so nothing that it keeps belongs to root."""
    return state_dir / f"retrained-{model_id}.npz"


def marks_of(state_dir: Path) -> Marks:
    """It runs every few seconds, and a `Path` for each of a fleet's models would be most of its time."""
    marks = {}
    with suppress(OSError):
        for file in (*os.scandir(state_dir / _MODELS_FOLDER), state_dir / CHOICES_FILE):
            marks[file.name] = (status := file.stat()).st_size, status.st_mtime_ns
    return marks


def _read_copy(state_dir: Path, model_id: str) -> Model | None:
    with suppress(InputError):
        if (model := load_model(_copy_of(state_dir, model_id))).id == model_id:
            return model
    return None


def _copy_of(state_dir: Path, model_id: str) -> Path:
    return state_dir / _MODELS_FOLDER / f"{model_id}.npz"
