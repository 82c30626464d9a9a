"""The log: plain lines on a terminal, JSON anywhere else. Libraries may warn, but not repeat themselves."""

import logging
import sys
import time
from typing import Literal, TextIO

import structlog
from structlog.typing import Processor

LogFormat = Literal["auto", "text", "json"]

_LIBRARY_QUIET_S = 300


class _OncePerWhile(logging.Filter):
    """Passes one message from each line of a library's source every few minutes: in an outage they never stop."""

    def __init__(self) -> None:
        super().__init__()
        self._quiet_until: dict[tuple[str, int], float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        origin = (record.pathname, record.lineno)
        if time.monotonic() < self._quiet_until.get(origin, 0):
            return False
        self._quiet_until[origin] = time.monotonic() + _LIBRARY_QUIET_S
        return True


def configure_logs(form: LogFormat = "auto", *, verbose: bool = False, stream: TextIO | None = None) -> None:
    stream = stream or sys.stderr
    stamps: list[Processor] = [structlog.processors.add_log_level]
    render: list[Processor]
    if form == "text" or (form == "auto" and stream.isatty()):
        stamps.append(structlog.processors.TimeStamper(fmt="%Y-%m-%d %H:%M:%S", utc=False))
        render = [
            structlog.dev.ConsoleRenderer(
                colors=stream.isatty(),
                sort_keys=False,
                pad_event_to=22,
                # The richer formatters print local variables, and one of those may be a password.
                exception_formatter=structlog.dev.plain_traceback,
            )
        ]
    else:
        stamps.append(structlog.processors.TimeStamper(fmt="iso", key="time"))
        render = [structlog.processors.format_exc_info, structlog.processors.JSONRenderer(ensure_ascii=False)]
    # Through `logging`, a log on a full disk or a closed pipe cannot raise in a tick.
    own = logging.Logger("edge_agent")
    own.addHandler(logging.StreamHandler(stream))
    structlog.configure(
        processors=[*stamps, *render],
        wrapper_class=structlog.make_filtering_bound_logger(logging.DEBUG if verbose else logging.INFO),
        logger_factory=lambda *_: own,
    )

    libraries = logging.StreamHandler(stream)
    libraries.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=[structlog.stdlib.add_logger_name, *stamps],
            processors=[structlog.stdlib.ProcessorFormatter.remove_processors_meta, *render],
        )
    )
    if not verbose:
        libraries.addFilter(_OncePerWhile())
    # Below WARNING, asyncua prints whole requests. Its warnings repeat what the adapters report with a fix.
    logging.basicConfig(handlers=[libraries], level=logging.WARNING, force=True)
    logging.getLogger("asyncua").setLevel(logging.WARNING if verbose else logging.CRITICAL)
    logging.captureWarnings(True)
