"""Logs on stderr: JSON, or readable on a terminal. Logging never waits and never floods."""

import atexit
import collections
import logging
import os
import select
import sys
import threading
import time
from datetime import UTC, datetime
from typing import Any, cast

import orjson
import structlog
from structlog.typing import EventDict, FilteringBoundLogger, Processor

from gateway.net.timing import TokenBucket
from gateway.text import printable

MAX_QUEUED_BYTES = 8 * 2**20
MAX_RATE_KEYS = 4096
BATCH_SECONDS = 0.02


class Sink:
    """Writes lines from a thread, and drops them when the reader of stderr has stopped."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._lines: collections.deque[bytes] = collections.deque()
        # Each total has one writing thread, so neither needs a lock.
        self._queued_total = self._written_total = self._overflowed = self._refused = 0
        self._waiting = threading.Event()
        threading.Thread(target=self._run, name="log", daemon=True).start()

    @property
    def dropped(self) -> int:
        return self._overflowed + self._refused

    def msg(self, line: bytes) -> None:
        if self._queued_total - self._written_total > MAX_QUEUED_BYTES:
            self._overflowed += 1
            return
        self._queued_total += len(line)
        self._lines.append(line)
        if not self._waiting.is_set():
            self._waiting.set()

    debug = info = warning = error = critical = exception = msg

    def flush(self, timeout: float = 1) -> None:
        give_up = time.monotonic() + timeout
        while self._written_total < self._queued_total and time.monotonic() < give_up:
            time.sleep(0.005)

    def _run(self) -> None:
        while self._waiting.wait():
            time.sleep(BATCH_SECONDS)
            self._waiting.clear()
            while self._lines:
                # Workers share the pipe, and only writes up to PIPE_BUF are never interleaved.
                batch = self._lines.popleft()
                while self._lines and len(batch) + len(self._lines[0]) <= select.PIPE_BUF:
                    batch += self._lines.popleft()
                self._write(batch)
                self._written_total += len(batch)

    def _write(self, data: bytes) -> None:
        while data:
            try:
                data = data[os.write(self._descriptor, data) :]
            except BlockingIOError:
                select.select([], [self._descriptor], [])
            except OSError:  # a closed pipe, or a full disk
                self._refused += data.count(b"\n")
                return


class RateLimit:
    """Lets a burst of each kind of complaint through, then one a second with a count."""

    def __init__(self) -> None:
        self._buckets: dict[object, TokenBucket] = {}
        self._suppressed: collections.Counter[object] = collections.Counter()

    def __call__(self, _logger: object, level: str, event: EventDict) -> EventDict:
        if level in ("debug", "info"):
            return event
        kind = (event["event"], event.get("cluster"), event.get("cause"))
        if kind not in self._buckets:
            if len(self._buckets) >= MAX_RATE_KEYS:
                self._buckets.clear()
                self._suppressed.clear()
            self._buckets[kind] = TokenBucket(per_second=1, burst=20)
        if not self._buckets[kind].take():
            self._suppressed[kind] += 1
            raise structlog.DropEvent
        if kind in self._suppressed:
            event["suppressed"] = self._suppressed.pop(kind)
        return event


class _FromLibraries(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.exc_info and record.exc_info[1] is ConnectionResetError:  # type: ignore[comparison-overlap]
            return  # aiofastnet's way to report a close during a handshake, which we explain
        # Exception texts are left out: a parser's error can quote a request.
        raised = record.exc_info[0].__name__ if record.exc_info and record.exc_info[0] else None
        message = record.getMessage().partition("\n")[0]
        structlog.get_logger().warning(record.name, message=message, raised=raised)


def _stamp(_logger: object, level: str, event: EventDict) -> EventDict:
    level = "error" if level == "exception" else level
    return {"timestamp": datetime.now(UTC), "level": level, "event": event.pop("event"), **event}


def _as_json(_logger: object, _level: str, event: EventDict) -> bytes:
    try:
        return orjson.dumps(event, default=str, option=orjson.OPT_APPEND_NEWLINE | orjson.OPT_UTC_Z)
    except TypeError:  # a file name that is not UTF-8
        return orjson.dumps({k: printable(str(v)) for k, v in event.items()}) + b"\n"


def _for_terminal() -> Processor:
    render = structlog.dev.ConsoleRenderer(sort_keys=False, colors="NO_COLOR" not in os.environ)

    def as_text(logger: Any, level: str, event: EventDict) -> bytes:
        safe = {
            key: printable(value) if isinstance(value, str) and key != "exception" else value
            for key, value in event.items()
            if value not in ("", None)
        }
        safe["timestamp"] = f"{event['timestamp'].astimezone():%H:%M:%S}"
        return f"{render(logger, level, safe)}\n".encode(errors="replace")

    return as_text


_sink: Sink | None = None


def configure(level: str) -> None:
    global _sink
    if _sink is None:
        _sink = Sink(sys.stderr.fileno())
        atexit.register(_sink.flush)
        logging.basicConfig(handlers=[_FromLibraries()], level=logging.WARNING)
        logging.captureWarnings(True)
        sys.unraisablehook = lambda unraisable: structlog.get_logger().warning(
            "error in a callback", raised=unraisable.exc_type.__name__
        )
    structlog.configure(
        processors=[
            RateLimit(),
            _stamp,
            structlog.processors.format_exc_info,
            _for_terminal() if sys.stderr.isatty() else _as_json,
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: _sink,
    )


def access_logger() -> FilteringBoundLogger:
    """A logger that `log.level` does not silence."""
    everything = structlog.make_filtering_bound_logger("info")
    return cast(FilteringBoundLogger, structlog.wrap_logger(None, wrapper_class=everything).bind())


def dropped_lines() -> int:
    return _sink.dropped if _sink else 0
