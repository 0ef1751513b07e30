"""The stream interface for code that would rather await than be called back.

Forwarding runs on callbacks because a task per request is slow. Caching and translating make
several requests for one answer, so they are coroutines: `serve` runs one as a handler, and
`fetch` calls a handler from one. Back-pressure and aborts carry through both.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import replace

from gateway.http.failures import Cause, Failure, caller_left, internal_error, out_of_memory
from gateway.http.messages import Headers, Request, Response
from gateway.http.stream import CLOSED, Handler, Reply, Stream
from gateway.net.budget import UNLIMITED, Account, NoRoom
from gateway.tasks import spawn

BUFFER_BYTES = 256 * 1024


class AsyncBody:
    """A coroutine's end of an exchange. `async for` yields the body that the peer sends."""

    def __init__(self, peer: Stream = CLOSED, account: Account = UNLIMITED) -> None:
        self.peer = peer
        self._account = account
        self._collected = 0  # by `read`, so far
        self._chunks: list[bytes] = []
        self._buffered = 0
        self._finished = False
        self._failure: Failure | None = None
        self._arrived = asyncio.Event()
        self._writable = asyncio.Event()
        self._writable.set()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while True:
            if self._chunks:
                yield self._take()
            elif self._failure:
                raise self._failure
            elif self._finished:
                return
            else:
                await self._next_arrival()

    async def read(self, limit: int, too_large: Failure) -> bytes:
        """The whole body. Raises `too_large` as soon as it passes `limit` bytes."""
        chunks = []
        try:
            async for chunk in self:
                chunks.append(chunk)
                self._collected += len(chunk)
                if self._collected > limit:
                    raise too_large
                self._charge()
            return b"".join(chunks)
        finally:
            chunks.clear()  # a Failure's traceback may keep this frame
            self._collected = 0
            self._charge()

    async def send(self, data: bytes) -> None:
        """Write to the peer, and wait while it asks for a pause."""
        self.peer.write(data)
        await self._writable.wait()

    async def _next_arrival(self) -> None:
        self._arrived.clear()
        await self._arrived.wait()

    def _take(self) -> bytes:
        data = b"".join(self._chunks)
        self._chunks.clear()
        buffered, self._buffered = self._buffered, 0
        self._account.stalled(self, 0)
        if buffered > BUFFER_BYTES:
            self.peer.resume()
        return data

    def _charge(self) -> None:
        self._account.stalled(self, self._buffered + self._collected)

    def discard(self) -> None:
        """Nobody will read on, so hold nothing more."""
        self._failure = self._failure or caller_left()
        self._chunks.clear()
        self._buffered = self._collected = 0
        self._charge()

    def shed(self) -> None:
        failure = out_of_memory()
        self.abort(failure)
        self.discard()
        self.peer.abort(failure)

    # The Stream that the peer calls.

    def write(self, data: bytes) -> None:
        if data and not self._failure:
            self._chunks.append(data)
            self._buffered += len(data)
            self._charge()
            if self._buffered > BUFFER_BYTES:
                self.peer.pause()
        self._arrived.set()

    def finish(self, data: bytes = b"", trailers: Headers | None = None) -> None:
        self._finished = True
        self.write(data)

    def abort(self, failure: Failure) -> None:
        self._failure = failure
        self._arrived.set()
        self._writable.set()

    def pause(self) -> None:
        self._writable.clear()

    def resume(self) -> None:
        self._writable.set()


class Switched(Failure):
    """The member has answered 101. A coroutine cannot carry the tunnel that follows."""


class IncomingResponse(AsyncBody):
    """A response on its way in. All of its body is read from here, none from `response.body`."""

    _response: Response | None = None

    async def head(self) -> Response:
        while self._response is None:
            if self._failure:
                raise self._failure
            await self._next_arrival()
        return self._response

    def start(self, response: Response) -> None:
        if response.status == 101:
            self.abort(Switched("the member switched protocols, which this request cannot follow"))
        elif response.status >= 200:
            body, self._finished = response.body, response.complete
            self._response = replace(response, body=b"", complete=False)
            self.write(body)


@contextlib.asynccontextmanager
async def fetch(
    handler: Handler, request: Request
) -> AsyncIterator[tuple[Response, IncomingResponse]]:
    """Send a request and yield its response's head and body. Leaving early aborts the exchange."""
    incoming = IncomingResponse(account=request.account)
    incoming.peer = handler(request, incoming)
    try:
        yield await incoming.head(), incoming
    finally:
        incoming.discard()
        incoming.peer.abort(caller_left())
        incoming.peer = CLOSED  # it refers back to us: see `runtime/garbage.py`


async def fetch_whole(handler: Handler, request: Request, limit: int) -> Response:
    """Send a request and return its response, whose body may be `limit` bytes at most."""
    too_large = Failure(f"the answer is larger than {limit} bytes", cause=Cause.TOO_LARGE)
    async with fetch(handler, request) as (response, body):
        response.body, response.complete = await body.read(limit, too_large), True
    return response


class IncomingRequest(AsyncBody):
    """A request being answered by a task, which is cancelled if the caller leaves."""

    task: asyncio.Task[None]

    def __init__(self, request: Request, reply: Reply) -> None:
        super().__init__(reply, request.account)
        self.reply = reply
        self._finished = request.complete
        self.write(request.body)

    async def relay(self, response: Response, body: IncomingResponse) -> None:
        """Answer with a fetched response as it is."""
        self.reply.start(response)
        async for chunk in body:
            await self.send(chunk)
        self.reply.finish()

    def abort(self, failure: Failure) -> None:
        super().abort(failure)
        self.task.cancel()


def serve(
    request: Request, reply: Reply, answer: Callable[[IncomingRequest], Awaitable[None]]
) -> IncomingRequest:
    """Run `answer` as the handler of one request. A `Failure` that it raises aborts the reply."""

    async def run() -> None:
        try:
            await answer(caller)
        except Failure as failure:
            reply.abort(failure)
        except asyncio.CancelledError:
            pass  # else the task would keep its frames and buffers until a full collection
        except NoRoom:
            reply.abort(out_of_memory())
        except Exception:
            reply.abort(internal_error())

    caller = IncomingRequest(request, reply)
    caller.task = spawn("request", run())
    caller.task.add_done_callback(lambda _: caller.discard())
    return caller
