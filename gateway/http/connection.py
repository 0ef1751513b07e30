"""What HTTP/1.1 and HTTP/2 connections need from the code around them."""

import asyncio
import re
from dataclasses import dataclass
from itertools import chain
from typing import Protocol

from gateway.http.failures import Cause, Failure
from gateway.http.messages import Headers, Request, Response
from gateway.http.stream import Reply, Stream
from gateway.net.budget import UNLIMITED, Account
from gateway.net.pacing import ReadPacer

# RFC 9110, section 7.6.1.
HOP_BY_HOP = frozenset(
    {
        b"connection",
        b"keep-alive",
        b"proxy-authenticate",
        b"proxy-authorization",
        b"proxy-connection",
        b"te",
        b"transfer-encoding",
        b"upgrade",
    }
)
TOKEN = re.compile(rb"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
TARGET = re.compile(rb"[!-~\x80-\xff]+")
BODILESS_STATUSES = (204, 304)
MAX_RESPONSE_HEAD_BYTES = 2**20
MAX_RESPONSE_FIELDS = 8192
SMALL_HEAD_BYTES = 4096  # in memory; the fixed charge of a connection or request covers this
BYTES_PER_HEADER = 128  # for a tuple and two bytes objects


@dataclass
class Limits:
    header_bytes: int
    header_count: int
    url_bytes: int
    streams: int
    header_timeout: float
    idle_timeout: float
    account: Account = UNLIMITED  # for what a connection holds on no one cluster's behalf

    def __post_init__(self) -> None:
        # A head of this many bytes is within every limit: a header takes at least four.
        self.always_allowed = min(self.header_bytes, self.url_bytes, 4 * self.header_count)

    def check_head(self, target: bytes, headers: Headers) -> int:
        """Returns the memory that the head takes. Raises Failure."""
        if len(target) > self.url_bytes:
            raise too_large(414, f"the URL is over {self.url_bytes} bytes", "maxURLBytes")
        if len(headers) > self.header_count:
            raise too_large(431, f"there are over {self.header_count} headers", "maxHeaders")
        size = head_memory(headers)
        if size - BYTES_PER_HEADER * len(headers) > self.header_bytes:
            raise self.headers_too_large()
        return size + len(target)

    def headers_too_large(self) -> Failure:
        return too_large(431, f"the headers are over {self.header_bytes} bytes", "maxHeaderBytes")


def head_memory(headers: Headers) -> int:
    return sum(map(len, chain.from_iterable(headers))) + BYTES_PER_HEADER * len(headers)


def too_large(status: int, what: str, setting: str) -> Failure:
    return Failure(f"{what}; send less, or raise limits.{setting}", status, cause=Cause.TOO_LARGE)


def bad_request(why: str) -> Failure:
    return Failure(f"the request is malformed: {why}", 400, cause=Cause.BAD_REQUEST)


class Link(Protocol):
    """The TLS connection under a server."""

    def write(self, data: bytes) -> None: ...
    def pause_reading(self) -> None: ...
    def resume_reading(self) -> None: ...
    def get_write_buffer_size(self) -> int: ...
    def abort(self) -> None: ...

    def close(self, last: bytes = b"", *, linger: bool = False) -> None:
        """Send `last` and close. `linger` if the peer may still be sending: see RFC 9112, 9.6."""

    def cut(self) -> None:
        """Send what is queued, then close in a way that the peer can tell from a proper end."""


class Service(Protocol):
    """What a server hands its requests to."""

    def handle(self, request: Request, reply: Reply) -> Stream: ...

    def refuse(self, failure: Failure) -> Response:
        """The answer to something that never became a request."""

    def note_violation(self, limit: str, reason: str) -> None:
        """The connection is being closed, because the caller broke this limit."""


class Client(Protocol):
    """A connection to a server."""

    transport: asyncio.Transport
    used: bool  # has brought an answer before, so it may have gone stale since

    @property
    def idle_seconds(self) -> float:
        """0 while it carries a request."""

    def send(self, request: Request, reply: Reply) -> Stream: ...

    def retire(self) -> None:
        """Take no more requests, and close when the current ones are done."""


class ClientOwner(Protocol):
    """The pool that a client belongs to."""

    authority: bytes
    base_path: bytes
    idle_timeout: float
    account: Account
    pacer: ReadPacer
    read_buffer: memoryview

    def idle(self, client: Client) -> None: ...
    def stream_freed(self) -> None: ...
    def member_hung_up(self) -> None: ...
    def lost(self, client: Client) -> None: ...

    def explain_loss(self, client: Client, error: Exception | None) -> Failure: ...
