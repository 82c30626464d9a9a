"""Why a server cannot be used, in words that say what to do."""

import asyncio
import logging
import os
import socket
import struct
from collections.abc import Iterator
from contextlib import contextmanager

from asyncua import ua

# All that asyncua raises for a dead socket, a refusal or bytes it cannot decode.
WIRE_ERRORS = (OSError, ua.UaError, struct.error, ValueError, OverflowError)

# It would log each of them with a traceback, at every attempt. They are reported once, as a LinkError.
for _name in ("asyncua.client", "asyncua.uaprotocol"):
    logging.getLogger(_name).setLevel(logging.CRITICAL + 1)


@contextmanager
def plain_cancellation() -> Iterator[None]:
    """For a call to asyncua, which on Python 3.11 mishandles a cancellation that comes together with its outcome.

    A request then raises a subclass of CancelledError, which a TaskGroup takes for a failure. Connecting drops it.
    """
    task = asyncio.current_task()
    assert task
    before = task.cancelling()
    try:
        yield
    except asyncio.CancelledError:
        raise asyncio.CancelledError from None
    finally:
        if task.cancelling() > before:
            raise asyncio.CancelledError from None


class LinkError(Exception):
    """The session is of no more use. The message is a sentence that may be shown as it is."""

    def __init__(self, message: str, status: str | None = None) -> None:
        super().__init__(message)
        self.status = status  # The name of the server's status code, if it gave one.

    @classmethod
    def of(cls, error: Exception, url: str) -> "LinkError":
        if isinstance(error, ua.UaStatusCodeError):
            status = ua.StatusCode(error.code).name
            return cls(f"{url} answered {status}.{_ADVICE.get(status, '')}", status)
        if isinstance(error, TimeoutError):
            return cls(f"{url} does not answer. Check the network, the firewall and the server.")
        if isinstance(error, socket.gaierror):
            return cls(f"The host name in {url} is not known here. Check its spelling, or use the IP address.")
        if isinstance(error, ConnectionRefusedError):
            return cls(f"Nothing listens at {url}. Check the port, and that the server is running.")
        if isinstance(error, OSError) and not isinstance(error, ConnectionError):
            return cls(f"{url} cannot be reached: {os.strerror(error.errno) if error.errno else error}.")
        if isinstance(error, ConnectionError):
            return cls(f"{url} closed the connection.")
        return cls(f"{url} sent an answer that is not valid OPC UA: {str(error)[:200]}")


_ADVICE = {
    "BadTooManySessions": " Close another client, or raise the server's limit of sessions.",
    "BadTooManySubscriptions": " Close another client, or raise the server's limit of subscriptions.",
    "BadTcpEndpointUrlInvalid": " Write the address as the server's own settings show it, with its path.",
    "BadCertificateTimeInvalid": " Check the clocks of the server and of this PC.",
}
