"""The kinds of value that settings are made of."""

import os
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    ValidationInfo,
    WithJsonSchema,
    model_validator,
)

from edge_agent.durations import parse_duration_ns
from edge_agent.errors import InputError


class Section(BaseModel):
    """A block of the config. Unknown keys are errors, and a field's docstring is its help in the JSON Schema."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True, hide_input_in_errors=True
    )


def _duration_ns(written: Any) -> int:
    try:
        return parse_duration_ns(str(written))
    except InputError as error:
        raise ValueError(str(error)) from None


def _beside_config(path: Path, info: ValidationInfo) -> Path:
    return Path((info.context or {}).get("folder", "."), path)


def _not_zero(scale: float) -> float:
    if scale == 0:
        raise ValueError("a scale of 0 would make every reading the same. Leave it out, or give the factor.")
    return scale


DurationNs = Annotated[int, BeforeValidator(_duration_ns), WithJsonSchema({"type": "string", "examples": ["10s"]})]
"""Written with a unit. Name the field `x_ns` and give it the alias `x`."""

ConfigPath = Annotated[Path, AfterValidator(_beside_config)]
"""Relative to the config file, whose folder is `folder` in the validation context."""

Scale = Annotated[float, AfterValidator(_not_zero)]
"""The factor from a source's number to the unit that the model was trained in."""


class Secret(Section):
    """Where a password is kept. The config never holds one, so it cannot reach a log or a page."""

    file: ConfigPath | None = None
    """A file that holds only the secret."""
    env: str | None = None
    """An environment variable."""
    credential: str | None = None
    """A systemd credential, passed to the unit with LoadCredential=."""

    @model_validator(mode="before")
    @classmethod
    def _one_place(cls, written: Any) -> Any:
        if not isinstance(written, dict) or len(written) != 1:
            raise ValueError("a secret is not written here. Say where it is: {file: …}, {env: …} or {credential: …}.")
        return written

    @model_validator(mode="after")
    def _named(self) -> Self:
        if not (self.file or self.env or self.credential):
            raise ValueError("name the file, variable or credential that holds the secret.")
        return self

    def read(self) -> str:
        if self.env:
            if self.env not in os.environ:
                raise InputError(f"The environment variable {self.env} is not set. Set it to the secret.")
            return os.environ[self.env]
        path = self.file
        if path is None:
            if "CREDENTIALS_DIRECTORY" not in os.environ:
                raise InputError(f"There is no credential {self.credential}. Add LoadCredential= to the unit.")
            path = Path(os.environ["CREDENTIALS_DIRECTORY"], str(self.credential))
        try:
            return path.read_text(encoding="utf-8-sig").rstrip("\r\n")
        except OSError as error:
            raise InputError(f"{path}: cannot read the secret: {error.strerror}.") from None
        except UnicodeDecodeError:
            raise InputError(f"{path}: the secret is not UTF-8 text. Save it as UTF-8.") from None
