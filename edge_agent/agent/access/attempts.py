"""Limits on wrong passwords. No account is ever locked, since anyone could then shut the night operator out.

A guesser uses up the allowance of their own address. One with many addresses also uses up that of the name, which
does not hold where its user has signed in before.
"""

from collections import defaultdict, deque
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

_KNOWN_ADDRESSES = 20  # For each user.


class _Allowance(NamedTuple):
    at_once: int
    then_every_s: float


_NAME_AT_ADDRESS = _Allowance(5, 30.0)
_ADDRESS = _Allowance(20, 5.0)
_NAME = _Allowance(20, 10.0)  # One address cannot drain it.

_Key = tuple[_Allowance, str, str]


class Attempts:
    def __init__(self) -> None:
        self._whole_at_s: dict[_Key, float] = {}  # When each allowance is whole again. Hashing paces its growth.
        self._known: dict[str, deque[str]] = defaultdict(partial(deque, maxlen=_KNOWN_ADDRESSES))

    def is_known(self, name: str, address: str) -> bool:
        return address in self._known.get(name, ())

    def wait_s(self, name: str, address: str, now_s: float) -> float:
        """Until the next attempt may be made. 0 if it may now."""
        return max(
            max(self._whole_at_s.get(key, now_s) - now_s - (key[0].at_once - 1) * key[0].then_every_s, 0.0)
            for key in self._keys(name, address)
        )

    def begin(self, name: str, address: str, now_s: float) -> None:
        """It counts as wrong until `succeeded`, so hanging up early gains nothing."""
        self._whole_at_s = {key: at_s for key, at_s in self._whole_at_s.items() if at_s > now_s}
        for key in self._keys(name, address):
            self._whole_at_s[key] = self._whole_at_s.get(key, now_s) + key[0].then_every_s

    def succeeded(self, name: str, address: str) -> None:
        """Only this attempt is given back: a client that logs in often must not refill a guesser's allowance."""
        for key in self._whole_at_s.keys() & self._keys(name, address):
            self._whole_at_s[key] -= key[0].then_every_s
        if not self.is_known(name, address):
            self._known[name].append(address)

    def _keys(self, name: str, address: str) -> Iterator[_Key]:
        yield _NAME_AT_ADDRESS, name, address
        if not self.is_known(name, address):
            yield _ADDRESS, "", address
            yield _NAME, name, ""
