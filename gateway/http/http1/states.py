"""The states of HTTP/1.1 connections, and every move between them.

The states are also plain names of this module, since `Enum.MEMBER` is slow to look up. For the same
reason the connections assign them directly, and the tests hold each assignment to `TRANSITIONS`.
"""

import enum


class Input(enum.Enum):
    """What the next bytes from a caller are."""

    NEXT_REQUEST = enum.auto()
    HEAD = enum.auto()
    UNUSUAL_HEAD = enum.auto()  # one that the parser refused: see `unusual_heads`
    BODY = enum.auto()
    OTHER_PROTOCOL = enum.auto()  # they follow an upgrade request
    IGNORED = enum.auto()  # they follow bad framing, or the close


class Arrival(enum.Enum):
    """How much of one request the server has read."""

    PARTIAL = enum.auto()
    WHOLE = enum.auto()
    UPGRADE = enum.auto()  # whole, and no other request can follow it
    MALFORMED = enum.auto()


class Delivery(enum.Enum):
    """How much of that request its handler has been given."""

    QUEUED = enum.auto()
    STREAMING = enum.auto()
    DELIVERED = enum.auto()


class Output(enum.Enum):
    """What becomes of a body that is written: the server's response, or the client's request."""

    NO_HEAD_YET = enum.auto()
    CHUNKED = enum.auto()
    UNFRAMED = enum.auto()  # it has a Content-Length, or ends at the close
    DISCARDED = enum.auto()  # as in the response to a HEAD
    TUNNEL = enum.auto()
    ENDED = enum.auto()


class Receiving(enum.Enum):
    """Where the client is in a member's response."""

    IDLE = enum.auto()
    AWAITING_HEAD = enum.auto()
    CHUNKED_BODY = enum.auto()
    PLAIN_BODY = enum.auto()
    RECEIVED = enum.auto()  # parsed to its end, and not yet passed on
    SWITCHED = enum.auto()
    DISCONNECTED = enum.auto()


NEXT_REQUEST, HEAD, UNUSUAL_HEAD, BODY, OTHER_PROTOCOL, IGNORED = Input
PARTIAL, WHOLE, UPGRADE, MALFORMED = Arrival
QUEUED, STREAMING, DELIVERED = Delivery
NO_HEAD_YET, CHUNKED, UNFRAMED, DISCARDED, TUNNEL, ENDED = Output
IDLE, AWAITING_HEAD, CHUNKED_BODY, PLAIN_BODY, RECEIVED, SWITCHED, DISCONNECTED = Receiving

TRANSITIONS: dict[enum.Enum, set[enum.Enum]] = {
    # A server's connection.
    NEXT_REQUEST: {HEAD, OTHER_PROTOCOL, IGNORED},
    HEAD: {BODY, UNUSUAL_HEAD, IGNORED},
    UNUSUAL_HEAD: {NEXT_REQUEST, IGNORED},
    BODY: {NEXT_REQUEST, IGNORED},
    OTHER_PROTOCOL: {IGNORED},
    IGNORED: set(),
    # One request on it.
    PARTIAL: {WHOLE, MALFORMED},
    WHOLE: {UPGRADE},
    UPGRADE: set(),
    MALFORMED: set(),
    QUEUED: {STREAMING, DELIVERED},
    STREAMING: {DELIVERED},
    DELIVERED: set(),
    # What either end writes. A client's next request starts again from ENDED.
    NO_HEAD_YET: {CHUNKED, UNFRAMED, DISCARDED, TUNNEL, ENDED},
    CHUNKED: {ENDED},
    UNFRAMED: {ENDED},
    DISCARDED: {ENDED},
    TUNNEL: {ENDED},
    ENDED: {CHUNKED, UNFRAMED, TUNNEL},
    # A client's connection.
    IDLE: {AWAITING_HEAD, DISCONNECTED},
    AWAITING_HEAD: {CHUNKED_BODY, PLAIN_BODY, RECEIVED, DISCONNECTED},
    CHUNKED_BODY: {RECEIVED, DISCONNECTED},
    PLAIN_BODY: {RECEIVED, DISCONNECTED},
    RECEIVED: {IDLE, SWITCHED, DISCONNECTED},
    SWITCHED: {DISCONNECTED},
    DISCONNECTED: set(),
}
