"""One request on its way to a member: finding it a connection, and another if that is safe.

A write is sent once. A request goes out again only if we still hold all of it, no answer has
begun, and either it provably was not processed or it is safe.
"""

import asyncio
from collections.abc import Collection
from typing import Protocol

from gateway.http.connection import Client
from gateway.http.failures import Cause, Failure, perhaps_done
from gateway.http.messages import Headers, Request, Response
from gateway.http.stream import CLOSED, Reply, Stream
from gateway.members.dial import Undiagnosed, explained
from gateway.members.endpoint import Endpoint
from gateway.members.flows import Flow
from gateway.net.fair_queue import GroupPath
from gateway.net.sockets import limit_unacknowledged
from gateway.net.timing import Deadlines
from gateway.tasks import spawn

MAX_HELD_BYTES = 64 * 1024
MAX_INTERIM_ANSWERS = 16  # HTTP/2's flow control does not hold them back
SPARE_ATTEMPTS = 2  # for stale connections, besides one attempt per endpoint


class Dispatcher(Protocol):
    deadlines: Deadlines
    timeout: float

    def choose(self, tried: Collection[Endpoint]) -> Endpoint | None: ...
    def retried(self) -> None: ...
    def flow_of(self, request: Request) -> Flow: ...
    def make_room(self, request: Request) -> bool: ...
    def timed_out(self, endpoint: Endpoint) -> Failure: ...


class Call:
    """The Reply that a connection answers to."""

    _tried: tuple[Endpoint, ...] = ()
    _spare = SPARE_ATTEMPTS
    _interim_answers = 0
    _explaining: asyncio.Task[None] | None = None

    def __init__(self, owner: Dispatcher, request: Request, reply: Reply, first: Endpoint) -> None:
        self.stream: Stream = CLOSED  # until there is a connection
        self._owner = owner
        self._request = request
        self._reply = reply
        self._endpoint = first
        self._body, self._complete = request.body, request.complete
        self._trailers: Headers | None = None
        self._held = 0  # bytes of the body that came while we waited for a connection
        self._was_used = False  # the connection had served others, so it may just have been stale
        self._replayable = True
        self.paused = False
        first.load += 1
        if not request.long_lived:  # the wait for a connection counts
            owner.deadlines.set(self, owner.timeout)
        first.pool(request.privileged).connect(request, self)

    # From the pool.

    @property
    def group(self) -> GroupPath:
        """An unfinished upload may keep its connection for long, so those take turns as one."""
        return *self._owner.flow_of(self._request), self._complete, self._request.caller

    def make_room(self) -> bool:
        return self._owner.make_room(self._request)

    def not_connected(self, failure: Failure) -> None:
        self._retry_or_fail(failure, stale=False)

    def connected(self, client: Client) -> None:
        request = self._request
        if not request.complete:  # more of the body may have come since
            self._reply.resume()
            whole = self._complete and not self._trailers
            request = Request(request.method, request.target, request.headers, self._body, whole)
        elif request.upgrade:
            limit_unacknowledged(client.transport, 0)  # a command may leave its input unread
        self._was_used = client.used
        self.stream = client.send(request, self)
        if self._trailers:
            self.stream.finish(b"", self._trailers)
        if self.paused:
            self.stream.pause()

    def _progress(self) -> None:
        if not self._request.long_lived and self._reply is not CLOSED:
            self._owner.deadlines.set(self, self._owner.timeout)

    def _retry_or_fail(self, failure: Failure, *, stale: bool) -> None:
        if stale and self._spare:
            self._spare -= 1
            following = self._owner.choose([self._endpoint]) or self._endpoint
        else:
            self._tried += (self._endpoint,)
            if not (chosen := self._owner.choose(self._tried)):
                self._fail(failure)
                return
            following = chosen
        privileged = self._request.privileged
        if stale:  # connections that have been idle for longer are probably stale too
            self._endpoint.pool(privileged).retire_idle()
        self._endpoint.load -= 1
        self._endpoint, following.load = following, following.load + 1
        self._progress()
        self._owner.retried()
        following.pool(privileged).connect(self._request, self)

    def _fail(self, failure: Failure) -> None:
        async def fail_when_explained() -> None:
            diagnosed = await explained(failure)
            self._end().abort(diagnosed)

        if isinstance(failure, Undiagnosed):
            self._owner.deadlines.clear(self)  # the request has failed already
            self._explaining = spawn("failing request", fail_when_explained())
        else:
            self._end().abort(failure)

    def _end(self) -> Reply:
        reply, self._reply, self.stream = self._reply, CLOSED, CLOSED
        if reply is not CLOSED:
            self._endpoint.load -= 1
            self._owner.deadlines.clear(self)
            if self._held:
                self._request.account.release(self._held)
        return reply

    def expire(self) -> None:
        failure = self._owner.timed_out(self._endpoint)
        if not self.paused:
            self._endpoint.needs_check.set()
        if self.stream is CLOSED:  # it never got a connection
            self._endpoint.in_doubt = failure.unprocessed = True
        self.cancel(failure).abort(failure)

    # From the connection.

    def start(self, response: Response) -> None:
        self._replayable = False
        self._endpoint.responses += 1
        if response.complete:
            self._end().start(response)
            return
        self._interim_answers += response.status < 200
        if self._interim_answers > MAX_INTERIM_ANSWERS:
            failure = Failure(f"the member sent over {MAX_INTERIM_ANSWERS} interim answers")
            self.cancel(failure).abort(failure)
        else:
            self._progress()
            self._reply.start(response)

    def write(self, data: bytes) -> None:
        self._endpoint.responses += 1
        if not self._request.long_lived:
            self._progress()
        self._reply.write(data)

    def finish(self, data: bytes = b"", trailers: Headers | None = None) -> None:
        self._end().finish(data, trailers)

    def abort(self, failure: Failure) -> None:
        if self._reply is CLOSED:
            return
        is_safe, self.stream = self._request.is_safe, CLOSED
        if self._replayable and (
            failure.unprocessed or (is_safe and failure.cause is Cause.CLOSED)
        ):
            self._retry_or_fail(failure, stale=self._was_used or failure.cause is Cause.REFUSED)
            return
        if not (is_safe or failure.unprocessed):
            failure = failure.reworded(perhaps_done)
        self._end().abort(failure)

    def pause(self) -> None:
        self._reply.pause()

    def resume(self) -> None:
        self._reply.resume()

    # From the caller, through CallStream.

    def upload(self, data: bytes, *, last: bool, trailers: Headers | None = None) -> None:
        if self._reply is CLOSED:
            return
        if self.stream is CLOSED:
            self._body += data
            self._held += len(data)
            self._request.account.charge(len(data))
            self._complete, self._trailers = last, trailers
            if last:
                self._endpoint.pool(self._request.privileged).regroup(self)
            if len(self._body) > MAX_HELD_BYTES:
                self._reply.pause()
            return
        self._replayable, self._body, stream = False, b"", self.stream
        self._progress()
        if not last:
            stream.write(data)
            return
        if self._request.upgrade:
            self._end()
        stream.finish(data, trailers)

    def cancel(self, failure: Failure) -> Reply:
        stream = self.stream
        if stream is CLOSED:
            self._endpoint.pool(self._request.privileged).cancel(self)
        if self._explaining:
            self._explaining.cancel()
        reply = self._end()
        stream.abort(failure)
        return reply


class CallStream:
    """A call as its caller sees it."""

    __slots__ = ("_call",)

    def __init__(self, call: Call) -> None:
        self._call = call

    def write(self, data: bytes) -> None:
        if data:
            self._call.upload(data, last=False)

    def finish(self, data: bytes = b"", trailers: Headers | None = None) -> None:
        self._call.upload(data, last=True, trailers=trailers)

    def abort(self, failure: Failure) -> None:
        self._call.cancel(failure)

    def pause(self) -> None:
        self._call.paused = True
        self._call.stream.pause()

    def resume(self) -> None:
        self._call.paused = False
        self._call.stream.resume()
