"""Coroutines as handlers, for requests that may turn out to need no translation."""

from collections.abc import Awaitable, Callable
from functools import partial

from gateway.http.coroutines import IncomingRequest, serve
from gateway.http.failures import Cause, Failure
from gateway.http.messages import Headers, Request
from gateway.http.stream import CLOSED, Reply, Stream
from gateway.kube.api.subrequests import Refusal
from gateway.kube.codec.documents import Malformed

Answer = Callable[[IncomingRequest], Awaitable[None]]


def serve_answer(request: Request, reply: Reply, answer: Answer) -> Stream:
    """Like `serve`, but a refusal that `answer` raises becomes the caller's response."""

    async def run(caller: IncomingRequest) -> None:
        try:
            await answer(caller)
        except Refusal as refusal:
            reply.start(refusal.response)
        except Malformed as error:
            message = f"the member's answer cannot be translated: {error}"
            raise Failure(message, cause=Cause.TRANSLATE) from None

    return serve(request, reply, run)


def hold(
    request: Request,
    reply: Reply,
    answer: Callable[["HeldStream", IncomingRequest], Awaitable[None]],
) -> Stream:
    """Run `answer` while the body waits. It may read the body, or pass it on unbuffered."""
    held = HeldStream(request, reply)
    held.attach(serve_answer(request.holding(b""), reply, partial(answer, held)))
    return held


class HeldStream:
    """Pauses the caller's body until `release`, then forwards it to the attached stream."""

    def __init__(self, request: Request, reply: Reply) -> None:
        self._held: Request | None = request.holding(request.body)
        self._reply = reply
        self._target: Stream = CLOSED
        self._response_paused = False
        self._body_paused = False

    def release(self) -> Request:
        """The request, with as much of its body as has come."""
        assert self._held is not None
        if self._body_paused:
            self._reply.resume()
        request, self._held = self._held, None
        return request

    def attach(self, target: Stream) -> None:
        self._target = target
        if self._response_paused:
            target.pause()

    def write(self, data: bytes) -> None:
        if self._held is None:
            self._target.write(data)
            return
        self._held.body += data
        if not self._body_paused:
            self._body_paused = True
            self._reply.pause()

    def finish(self, data: bytes = b"", trailers: Headers | None = None) -> None:
        if self._held is None:
            self._target.finish(data, trailers)
        else:
            self._held.body += data
            self._held.complete = True

    def abort(self, failure: Failure) -> None:
        self._target.abort(failure)

    def pause(self) -> None:
        self._response_paused = True
        self._target.pause()

    def resume(self) -> None:
        self._response_paused = False
        self._target.resume()
