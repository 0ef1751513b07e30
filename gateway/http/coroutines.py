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
from gateway.net.budget import NoRoom

BUFFER_BYTES = 256 * 1024


class AsyncBody:
    """A coroutine's end of an exchange. `async for` yields the body that the peer sends."""

    def __init__(self, peer: Stream = CLOSED) -> None:
        self.peer = peer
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
        body = bytearray()
        async for chunk in self:
            body += chunk
            if len(body) > limit:
                raise too_large
        return bytes(body)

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
        if buffered > BUFFER_BYTES:
            self.peer.resume()
        return data

    # The Stream that the peer calls.

    def write(self, data: bytes) -> None:
        if data:
            self._chunks.append(data)
            self._buffered += len(data)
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
            self.abort(Failure("the member switched protocols, which this request cannot follow"))
        elif response.status >= 200:
            body, self._finished = response.body, response.complete
            self._response = replace(response, body=b"", complete=False)
            self.write(body)


@contextlib.asynccontextmanager
async def fetch(
    handler: Handler, request: Request
) -> AsyncIterator[tuple[Response, IncomingResponse]]:
    """Send a request and yield its response's head and body. Leaving early aborts the exchange."""
    fetched = IncomingResponse()
    fetched.peer = handler(request, fetched)
    try:
        yield await fetched.head(), fetched
    finally:
        fetched.peer.abort(caller_left())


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
        super().__init__(reply)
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


# The loop holds its tasks only weakly.
_running: set[asyncio.Task[None]] = set()


def serve(
    request: Request, reply: Reply, answer: Callable[[IncomingRequest], Awaitable[None]]
) -> Stream:
    """Run `answer` as the handler of one request. A `Failure` that it raises aborts the reply."""

    async def run() -> None:
        try:
            await answer(served)
        except Failure as failure:
            reply.abort(failure)
        except asyncio.CancelledError:
            pass  # else the task would keep its frames and buffers until a full collection
        except NoRoom:
            reply.abort(out_of_memory())
        except Exception:
            reply.abort(internal_error())

    served = IncomingRequest(request, reply)
    served.task = asyncio.create_task(run())
    _running.add(served.task)
    served.task.add_done_callback(_running.discard)
    return served
