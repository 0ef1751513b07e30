"""A caller's connection, with the same interface for HTTP/1.1 and HTTP/2."""

import h2.events

from tests.lab.cluster import ADMIN_TOKEN
from tests.wire.http2_peer import Http2Peer, Reset
from tests.wire.peers import Cut, connect, head

BROKEN = (OSError, Cut, Reset)


def acting_as(user, *, with_rights=True):
    """As Karmada's proxy calls: one token for all, and the user in a header."""
    headers = [("authorization", f"Bearer {ADMIN_TOKEN}"), ("impersonate-user", user)]
    return headers + [("impersonate-group", "system:masters")] * with_rights


class Caller:
    protocol: str

    def __init__(self, gateway):
        self.wire = connect(gateway.port, gateway.ca_file, alpn=[self.protocol])

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.wire.close()

    def ask(self, *request):
        return self.read(self.send(*request))


class Http1Caller(Caller):
    """Requests that are sent together are pipelined."""

    protocol = "http/1.1"

    def send(self, method, target, headers, body=b"", *, withheld=0):
        lines = [f"{name}: {value}" for name, value in headers]
        lines += [f"content-length: {len(body) + withheld}"] * bool(body)
        self.wire.send(head(method, target, *lines) + body)

    def read(self, _):
        return self.wire.read_message()

    def stream(self, _):
        """The head, and the pieces of a chunked body."""
        return self.wire.read_head(), iter(self.wire.read_chunk, b"")


class Http2Caller(Caller):
    protocol = "h2"

    def __init__(self, gateway):
        super().__init__(gateway)
        self.peer = Http2Peer(self.wire)

    def send(self, method, target, headers, body=b"", *, withheld=0):
        stream = self.peer.request(method, target, headers, end=not body)
        if body:
            self.peer.send(stream, body, end=not withheld)
        return stream

    def read(self, stream):
        return self.peer.read_message(stream)

    def stream(self, stream):
        return self.peer.read_head(stream), self._pieces(stream)

    def _pieces(self, stream):
        while not isinstance(event := self.peer.next_event(stream), h2.events.StreamEnded):
            yield event.data


KINDS = (Http1Caller, Http2Caller)
