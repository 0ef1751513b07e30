"""A request that waits, with its body, until it is known how to send it."""

from collections.abc import Awaitable, Callable

from gateway.http.failures import Failure, internal_error
from gateway.http.messages import Headers, Request
from gateway.http.stream import Handler, Reply, Stream
from gateway.tasks import spawn


class HeldRequest:
    """The Stream of a request whose handler is still being chosen.

    The caller is paused at its first write. What it has sent by then is passed on in order.
    """

    def __init__(
        self, request: Request, reply: Reply, choose: Callable[[], Awaitable[Handler]]
    ) -> None:
        self._reply = reply
        self._stream: Stream | None = None
        self._queued: list[Callable[[Stream], None]] = []
        self._has_paused = self._is_aborted = False
        self._task = spawn("held request", self._release(request, choose))

    async def _release(self, request: Request, choose: Callable[[], Awaitable[Handler]]) -> None:
        try:
            handler = await choose()
            if self._has_paused:  # first, so that it does not undo a pause by the handler
                self._reply.resume()
            if self._is_aborted:
                return
            stream = handler(request, self._reply)
        except Failure as failure:
            self._reply.abort(failure)
        except Exception:
            self._reply.abort(internal_error())
        else:
            while self._queued:
                self._queued.pop(0)(stream)
            self._stream = stream

    def _forward(self, call: Callable[[Stream], None]) -> None:
        if self._stream:
            call(self._stream)
        else:
            self._queued.append(call)

    def write(self, data: bytes) -> None:
        self._forward(lambda stream: stream.write(data))
        if not (self._stream or self._has_paused):
            self._has_paused = True
            self._reply.pause()

    def finish(self, data: bytes = b"", trailers: Headers | None = None) -> None:
        self._forward(lambda stream: stream.finish(data, trailers))

    def abort(self, failure: Failure) -> None:
        self._is_aborted = True
        self._task.cancel()
        self._forward(lambda stream: stream.abort(failure))

    def pause(self) -> None:
        self._forward(lambda stream: stream.pause())

    def resume(self) -> None:
        self._forward(lambda stream: stream.resume())
