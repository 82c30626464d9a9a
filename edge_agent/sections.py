"""What the config's sections are made of, both the agent's own and the plugins'."""

import hashlib
import os
from collections.abc import Hashable, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    WithJsonSchema,
    model_validator,
)

from edge_agent.durations import parse_duration_ns
from edge_agent.errors import InputError, why_unreadable


class Section(BaseModel):
    """A block of the config. Unknown keys are errors, and a field's docstring is its help in the JSON Schema."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        hide_input_in_errors=True,
        defer_build=True,  # Most are only ever validated as part of another, and each build delays a command.
    )


_Section = TypeVar("_Section", bound=Section)


class Connection(Section):
    """An entry under `connections`. The scheme of its URL tells its kind."""

    CALLED: ClassVar[str]  # With its article, for messages.
    SCHEMES: ClassVar[tuple[str, ...]]

    url: str

    @property
    def server(self) -> Hashable:
        """Equal for two connections to one peer."""
        return self.url.lower().rstrip("/")


class Tag(Section):
    """An entry under `tags`."""

    KEYS: ClassVar[tuple[str, ...]]  # Any of them tells its kind, so no other kind may have them.
    WRITTEN: ClassVar[str]  # Those keys, for the message that lists the kinds.
    FIX: ClassVar[str] = "Check the tag's settings and its publisher, or give a longer --wait."  # If `check` fails it.
    FIRST_READING_TELLS: ClassVar[bool] = False  # Or `check` waits for a good reading to follow a bad one.

    connection: str = Field(alias="from")

    @property
    def scaling(self) -> tuple[float, float]:
        """The scale and offset that its source applies."""
        return 1.0, 0.0

    def holds_for_ns(self, period_ns: int) -> int | None:
        """How long a value lasts, given the shortest period that reads it. None: for as long as its link."""
        return None

    def reads_as(self, other: Self) -> bool:
        """Whether two tags on one server read one signal, as far as can be told without asking it."""
        return all(getattr(self, key) == getattr(other, key) for key in self.KEYS)


def section_from_options(kind: type[_Section], options: Mapping[str, object], named: str = "") -> _Section:
    """A block of the config whose keys were given on the command line, by their own names or as `named`."""
    try:
        return kind.model_validate(options)
    except ValidationError as error:
        first = error.errors()[0]
        cause = first["msg"].removeprefix("Value error, ")
        option = f"--{named or first['loc'][0]}: " if first["loc"] and first["loc"][0] != "url" else ""
        raise InputError(f"{option}{cause[0].upper()}{cause[1:]}") from None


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


CREDENTIAL_STORE = "/etc/credstore"  # Where systemd looks for one, and so a command outside the service does too.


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
            path = Path(os.environ.get("CREDENTIALS_DIRECTORY", CREDENTIAL_STORE), str(self.credential))
            if not os.access(path, os.R_OK):
                raise InputError(
                    f"The credential {self.credential} cannot be read at {path}. For the service, add LoadCredential="
                    " to the unit. For a command, use sudo, and set CREDENTIALS_DIRECTORY if it is in another folder."
                )
        try:
            return path.read_text(encoding="utf-8-sig").rstrip("\r\n")
        except OSError as error:
            raise InputError(f"{path}: cannot read the secret: {why_unreadable(error)}") from None
        except UnicodeDecodeError:
            raise InputError(f"{path}: the secret is not UTF-8 text. Save it as UTF-8.") from None


def signature_of(*sections: object) -> object:
    """Equal exactly while the settings are, and the secrets and certificates that they name.

    So a reload takes up a renewed password although the config reads as before. Raises InputError.
    """
    digest = hashlib.sha256()
    for content in _contents(sections):
        digest.update(hashlib.sha256(content).digest())
    return sections, digest.digest()


def _contents(setting: object) -> Iterator[bytes]:
    if isinstance(setting, Secret):
        yield setting.read().encode(errors="surrogateescape")
    elif isinstance(setting, Path):
        try:
            yield setting.read_bytes()
        except OSError as error:
            why = why_unreadable(error, "Correct its path in the config.")
            raise InputError(f"{setting}: cannot read it: {why}") from None
    elif isinstance(setting, Section | dict):
        yield from _contents(tuple(dict(setting).values()))
    elif isinstance(setting, tuple):
        for part in setting:
            yield from _contents(part)
