"""Telling whether a reload touches an adapter."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

from edge_agent.config.fields import Secret, Section
from edge_agent.errors import InputError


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
            raise InputError(f"{setting}: cannot read it: {error.strerror}. Correct its path in the config.") from None
    elif isinstance(setting, Section | dict):
        yield from _contents(tuple(dict(setting).values()))
    elif isinstance(setting, tuple):
        for part in setting:
            yield from _contents(part)
