"""The user store as the running agent follows it. A `ports.Users`."""

import asyncio
import math
import time
from contextlib import suppress
from pathlib import Path

from edge_agent.agent.access.attempts import Attempts
from edge_agent.agent.reporting.warnings import Warnings
from edge_agent.core.roles import User
from edge_agent.errors import InputError
from edge_agent.ports import TooManyAttempts
from edge_agent.storage.users import had_store, is_password, key_of, mark_store, read_users

_READ_EVERY_S = 1.0
_MOST_WAITING, _MOST_WAITING_OF_ONE_ADDRESS = 64, 8
_LONGEST_NAME = 100


class StoredUsers:
    def __init__(self, state_dir: Path, warnings: Warnings) -> None:
        self._state_dir = state_dir
        self._warnings = warnings
        self._users: dict[str, User] = {}
        self.are_lost = False
        self._reading = asyncio.Lock()
        self._attempts = Attempts()
        self._hashing = asyncio.Lock()  # One at a time, which bounds the processor and the memory that it takes.
        self._waiting: list[str] = []  # Their addresses.

    @property
    def exist(self) -> bool:
        return bool(self._users) or self.are_lost

    def named(self, name: str) -> User | None:
        return self._users.get(key_of(name))

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_READ_EVERY_S)
            await self.refresh()

    async def refresh(self) -> None:
        async with self._reading:  # Or an older reading could overtake a newer one.
            try:
                users = await asyncio.to_thread(self._read)
            except InputError as error:
                self._users, self.are_lost = {}, True
                self._warnings.report("users_lost", f"Nobody can sign in. {error}")
            else:
                self._users, self.are_lost = users, False
                self._warnings.clear("users_lost")

    def _read(self) -> dict[str, User]:
        with suppress(OSError):  # A full disk must not shut the users out.
            mark_store(self._state_dir)  # One that was copied here has no mark yet.
        return read_users(self._state_dir, must_exist=self.exist or had_store(self._state_dir))

    async def sign_in(self, name: str, password: str, address: str) -> User | None:
        name = key_of(name[:_LONGEST_NAME])
        self._require_allowance(name, address)
        crowded = len(self._waiting) >= _MOST_WAITING and not self._attempts.is_known(name, address)
        if crowded or self._waiting.count(address) >= _MOST_WAITING_OF_ONE_ADDRESS:
            raise TooManyAttempts(1)
        self._waiting.append(address)
        # A caller who hangs up must not free the place of a hash that is still running.
        checking = asyncio.create_task(self._check(name, password, address))
        checking.add_done_callback(lambda _: self._waiting.remove(address))
        return await asyncio.shield(checking)

    def count_attempt(self, name: str, address: str, *, right: bool) -> None:
        name = key_of(name[:_LONGEST_NAME])
        self._require_allowance(name, address)
        self._attempts.begin(name, address, time.monotonic())
        if right:
            self._attempts.succeeded(name, address)

    async def _check(self, name: str, password: str, address: str) -> User | None:
        async with self._hashing:
            await self.refresh()
            self._require_allowance(name, address)
            if not self._users:
                return None
            self._attempts.begin(name, address, time.monotonic())
            # An unknown name takes as long, so the time does not tell who has an account.
            user = self._users.get(name)
            right = await asyncio.to_thread(is_password, user or next(iter(self._users.values())), password)
            if not (user and right):
                return None
            self._attempts.succeeded(name, address)
            return user

    def _require_allowance(self, name: str, address: str) -> None:
        if wait_s := self._attempts.wait_s(name, address, time.monotonic()):
            raise TooManyAttempts(math.ceil(wait_s))
