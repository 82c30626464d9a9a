"""Texts that many ticks share. Each tick keeps the mapping that it was given, so a change makes another."""

from collections.abc import Mapping
from typing import TypeVar

_Key = TypeVar("_Key")


def updated(texts: dict[_Key, str], news: Mapping[_Key, str | None]) -> dict[_Key, str]:
    """The same object if the news changes nothing. None removes a text."""
    if changes := [(key, text) for key, text in news.items() if texts.get(key) != text]:
        texts = texts.copy()
        for key, text in changes:
            if text is None:
                del texts[key]
            else:
                texts[key] = text
    return texts
