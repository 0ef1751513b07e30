"""Logs on stderr: JSON, or readable on a terminal. Logging never waits and never floods.

An exception is logged with its type and its frames, and never with its text: a parser's error can
quote a request, token and all.
"""

import atexit
import collections
import logging
import os
import queue
import select
import sys
import threading
import time
import traceback
import warnings
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from types import FrameType
from typing import Any, cast

import msgspec
import orjson
import structlog
from structlog.typing import EventDict, FilteringBoundLogger, Processor

from gateway.net.timing import TokenBucket
from gateway.text import printable

MAX_QUEUED_BYTES = 8 * 2**20
MAX_RATE_KEYS = 4096
BATCH_SECONDS = 0.02
UNSHARED_BATCH_BYTES = 2**18
MAX_FRAMES = 24  # the innermost ones of each exception
MAX_CHAINED = 4  # exceptions in one line

Line = dict[str, Any]  # with its timestamp, level and event
LineWriter = Callable[[list[Line]], None]


class Sink:
    """Writes lines from a thread, and drops them when the reader of stderr has stopped."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        # Workers share a pipe, and only writes of up to PIPE_BUF are never interleaved.
        self.batch_bytes = select.PIPE_BUF
        # Any thread may add to it, and so may a finalizer. Each change is one atomic call.
        self._unwritten = bytearray()
        self._overflowed = self._refused = 0
        self._is_announced = False  # the thread knows that there are lines
        self._announcements: queue.SimpleQueue[None] = queue.SimpleQueue()
        threading.Thread(target=self._run, name="log", daemon=True).start()

    @property
    def dropped(self) -> int:
        return self._overflowed + self._refused

    def msg(self, lines: bytes) -> None:
        if len(self._unwritten) > MAX_QUEUED_BYTES:
            self._overflowed += lines.count(b"\n")
            return
        self._unwritten.extend(lines)
        if not self._is_announced:
            self._is_announced = True
            self._announcements.put(None)

    debug = info = warning = error = critical = exception = msg

    def flush(self, timeout: float = 1) -> None:
        give_up = time.monotonic() + timeout
        while self._unwritten and time.monotonic() < give_up:
            time.sleep(0.005)

    def _run(self) -> None:
        written_at = 0.0
        while True:
            self._announcements.get()
            if time.monotonic() - written_at < BATCH_SECONDS:  # else one wake-up will do
                time.sleep(BATCH_SECONDS)
            self._is_announced, written_at = False, time.monotonic()
            while lines := self._unwritten:
                last = max(lines.rfind(b"\n", 0, self.batch_bytes), lines.find(b"\n"))
                batch = bytes(lines[: last + 1] or lines)
                self._write(batch)
                del lines[: len(batch)]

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
    """Lets a burst of each kind of warning or error through, then one a second with a count."""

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
    """The event loop reports a failed callback or protocol this way too."""

    def emit(self, record: logging.LogRecord) -> None:
        log, error = structlog.get_logger(), record.exc_info and record.exc_info[1]
        if error is ConnectionResetError:  # type: ignore[comparison-overlap]
            return  # aiofastnet's way to report a close during a handshake, which we explain
        if error:  # the message is left out, as asyncio's quotes the callback's arguments
            log.error("unhandled exception", logger=record.name, exc_info=error)
        else:  # the template alone, as its arguments may come from a request
            template = record.msg if isinstance(record.msg, str) else type(record.msg).__name__
            log.warning(record.name, message=template.partition("\n")[0])


def _replace_default_hooks() -> None:
    """Python's own hooks would print each text to stderr."""

    def failed(where: str, error: BaseException | None) -> None:
        structlog.get_logger().error("unhandled exception", where=where, exc_info=error)

    def warned(_text: object, category: type[Warning], file: str, line: int, *_: object) -> None:
        structlog.get_logger().warning("py.warnings", message=f"{file}:{line}: {category.__name__}")

    sys.excepthook = lambda _type, error, _frames: failed("main", error)
    sys.unraisablehook = lambda hook: failed("callback", hook.exc_value)
    threading.excepthook = lambda hook: failed("thread", hook.exc_value)
    warnings.showwarning = warned  # type: ignore[assignment]


def format_frames(frames: Iterable[tuple[FrameType, int]]) -> list[str]:
    return [
        f'  File "{frame.f_code.co_filename}", line {line}, in {frame.f_code.co_qualname}'
        for frame, line in frames
    ]


def _describe_exception(_logger: object, _level: str, event: EventDict) -> EventDict:
    error = event.pop("exc_info", None)
    if error is True:
        error = sys.exception()
    if isinstance(error, BaseException):
        event["raised"] = type(error).__name__
        event["exception"] = "\n".join(_traceback_lines(error, "", set()))
    return event


def _traceback_lines(error: BaseException, relation: str, seen: set[int]) -> Iterator[str]:
    if id(error) in seen or len(seen) >= MAX_CHAINED:
        return
    seen.add(id(error))
    yield f"{relation}{type(error).__name__}"
    yield from format_frames(traceback.walk_tb(error.__traceback__))[-MAX_FRAMES:]
    if isinstance(error, BaseExceptionGroup):
        for inner in error.exceptions:
            yield from _traceback_lines(inner, "containing ", seen)
    if cause := error.__cause__ or (not error.__suppress_context__ and error.__context__):
        yield from _traceback_lines(cause, "caused by ", seen)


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
        _replace_default_hooks()
    structlog.configure(
        processors=[
            RateLimit(),
            _stamp,
            _describe_exception,
            _for_terminal() if sys.stderr.isatty() else _as_json,
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: _sink,
    )


def discard() -> None:
    """For a command whose own report has whatever goes wrong."""
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    logging.lastResort = logging.NullHandler()  # the event loop reports failed handshakes there


def note_sole_writer() -> None:
    """No other process logs here, so lines may go out in fewer and larger writes.

    If the reader has stopped when we exit, the last line in its pipe may then be cut short.
    """
    if _sink:
        _sink.batch_bytes = UNSHARED_BATCH_BYTES


def access_logger() -> FilteringBoundLogger:
    """A logger that `log.level` does not silence."""
    everything = structlog.make_filtering_bound_logger("info")
    return cast(FilteringBoundLogger, structlog.wrap_logger(None, wrapper_class=everything).bind())


def access_writer() -> LineWriter:
    """Writes whole lines, whatever `log.level` is. JSON ones skip structlog's chain."""
    sink, logger = _sink, access_logger()

    def through_chain(lines: list[Line]) -> None:
        for line in lines:
            del line["level"]
            logger.info(**line)

    if sink is None or sys.stderr.isatty():
        return through_chain
    encode = msgspec.json.Encoder(enc_hook=str).encode_lines

    def as_json(lines: list[Line]) -> None:
        try:
            sink.msg(encode(lines))
        except UnicodeEncodeError:  # a field's name, from a body, may hold half a surrogate pair
            through_chain(lines)

    return as_json


def dropped_lines() -> int:
    return _sink.dropped if _sink else 0
