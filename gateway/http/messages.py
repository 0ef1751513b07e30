"""Requests and responses, as every protocol version sees them.

Headers are end-to-end fields only, in order, with their repeats. Connections take Host, framing
and other hop-by-hop fields out as they read, and put their own in as they write. Content-Length
stays among the headers, so whoever changes a body must change it too: see `with_length`.
"""

import operator
from collections.abc import Hashable
from dataclasses import dataclass, fields
from typing import Protocol

from gateway.net.budget import UNLIMITED, Account

Header = tuple[bytes, bytes]
Headers = list[Header]

_SAFE_METHODS = frozenset({b"GET", b"HEAD", b"OPTIONS"})


@dataclass(frozen=True, slots=True)
class Negotiated:
    """What one connection negotiated."""

    tls: str
    cipher: str
    protocol: str


class Sender(Hashable, Protocol):
    """The connection that a request came on."""

    address: str

    @property
    def verified_name(self) -> str:
        """Of its client certificate, if it has one."""


@dataclass(slots=True)
class Request:
    method: bytes
    target: bytes
    headers: Headers
    body: bytes = b""  # as much as came with the head
    complete: bool = True  # False: the rest follows on the stream
    upgrade: bytes = b""  # the protocols that the sender wants to switch to
    long_lived: bool = False  # may be silent for hours, so no timeout applies
    is_one_of_many: bool = False  # sent in a burst, which is cheaper over one HTTP/2 connection
    privileged: bool = False  # has earned a connection that carries our client certificate
    info: object = None  # what it means to Kubernetes: see `kube.api.request_info`
    account: Account = UNLIMITED  # its cluster's part of the memory budget
    head_bytes: int = 0  # may be left at 0 for a small head
    caller: Sender | None = None  # None: the gateway's own
    closes_connection: bool = False  # set by a handler: no request may follow it on HTTP/1.1

    @property
    def is_safe(self) -> bool:
        """Whether it changes nothing. An upgrade runs a command, even as WebSocket's GET."""
        return self.method in _SAFE_METHODS and not self.upgrade

    def holding(self, body: bytes) -> "Request":
        """A copy with this as its `body`, at a fraction of the cost of `dataclasses.replace`."""
        copy = Request(*_request_values(self))
        copy.body = body
        return copy


_request_values = operator.attrgetter(*(field.name for field in fields(Request)))


@dataclass(slots=True)
class Response:
    status: int
    headers: Headers
    body: bytes = b""  # as much as came with the head
    complete: bool = True  # False: the rest follows on the stream
    upgrade: bytes = b""  # with status 101: the protocol switched to
    negotiated: Negotiated | None = None  # the connection it came over; None if we made it
    cache: str = ""  # "hit", "miss" or "stale" where a cache took part
    verdict: str = ""  # "adapted", "advisory", "lossy" or "refused", if a write did not suit
    fields: tuple[str, ...] = ()  # that the verdict is about, as paths with [] for any index
    object_name: str = ""  # that the verdict is about, where the path has none, as in a create


def header(headers: Headers, name: bytes) -> bytes | None:
    """The first value of the field with this lower-case name."""
    size = len(name)
    for key, value in headers:
        if len(key) == size and key.lower() == name:
            return value
    return None


def header_values(headers: Headers, name: bytes) -> list[bytes]:
    return [value for key, value in headers if key.lower() == name]


def without(headers: Headers, *names: bytes) -> Headers:
    return [field for field in headers if field[0].lower() not in names]


def with_length(headers: Headers, body: bytes) -> Headers:
    return [*without(headers, b"content-length"), (b"Content-Length", b"%d" % len(body))]
