"""The one interface that a request travels through.

A `Handler` takes a request and the `Reply` that its answer goes to, and returns the `Stream` that
takes the rest of the request's body. Connections to members are handlers, and so is everything in
front of them, which is why a cache or a translator is a wrapper and not a second request path.

The rules:

- A handler may answer before it returns.
- The exchange is over once the reply is complete, finished or aborted, or once the returned stream
  is aborted. After that neither side hears from the other, and late calls are ignored.
- After a 101 both directions carry the new protocol's bytes, and `finish` on either closes both.
"""

from collections.abc import Callable
from typing import Protocol

from gateway.http.failures import Failure
from gateway.http.messages import Headers, Request, Response


class Stream(Protocol):
    """One side of an exchange, as the other side sees it."""

    def write(self, data: bytes) -> None:
        """Take more of the body."""

    def finish(self, data: bytes = b"", trailers: Headers | None = None) -> None:
        """Take the last of the body."""

    def abort(self, failure: Failure) -> None:
        """End the exchange so that nobody takes it for whole."""

    def pause(self) -> None:
        """Stop sending to me. What is already read may still arrive."""

    def resume(self) -> None:
        """Send to me again."""


class Reply(Stream, Protocol):
    def start(self, response: Response) -> None:
        """Take the response's head. Interim ones (100, 102, 103) may come before the final one."""


Handler = Callable[[Request, Reply], Stream]


class _Closed:
    """The side of an exchange that is over. It ignores every call."""

    def start(self, response: Response) -> None: ...
    def write(self, data: bytes) -> None: ...
    def finish(self, data: bytes = b"", trailers: Headers | None = None) -> None: ...
    def abort(self, failure: Failure) -> None: ...
    def pause(self) -> None: ...
    def resume(self) -> None: ...


CLOSED: Reply = _Closed()


class Relay:
    """Passes each call on to `target`. Set that to CLOSED, and late calls are ignored."""

    __slots__ = ("target",)

    def __init__(self, target: Stream) -> None:
        self.target = target

    def write(self, data: bytes) -> None:
        self.target.write(data)

    def finish(self, data: bytes = b"", trailers: Headers | None = None) -> None:
        self.target.finish(data, trailers)

    def abort(self, failure: Failure) -> None:
        self.target.abort(failure)

    def pause(self) -> None:
        self.target.pause()

    def resume(self) -> None:
        self.target.resume()


class LateRelay(Relay):
    """A Relay that gets its target later, and then passes on a pause that came before."""

    __slots__ = ("_is_paused",)

    def __init__(self) -> None:
        super().__init__(CLOSED)
        self._is_paused = False

    def attach(self, target: Stream) -> None:
        self.target = target
        if self._is_paused:
            target.pause()

    def pause(self) -> None:
        self._is_paused = True
        self.target.pause()

    def resume(self) -> None:
        self._is_paused = False
        self.target.resume()
