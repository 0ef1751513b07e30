"""One request of the cache to the member. A fleet makes many, so it runs on callbacks."""

import asyncio
import time
from typing import Protocol

from gateway.http.failures import Cause, Failure, caller_left
from gateway.http.messages import Headers, Response, header, without
from gateway.http.stream import CLOSED, Handler, Stream
from gateway.kube.discovery.bodies import BodyBuilder, DocumentBody, OptionalMemory
from gateway.kube.discovery.documents import DiscoveryAnswer, Document
from gateway.kube.discovery.request import DiscoveryRequest, Key

SLOW_FETCH_SECONDS = 3.0  # how long a fetch is waited for when there is another way to answer
FETCH_SECONDS = 60.0

Outcome = DiscoveryAnswer | Failure | None  # None: callers bypass the cache


class FetchWaiter(Protocol):
    def check(self) -> None:
        """The fetch has turned slow, or is over."""


class FetchOwner(Protocol):
    def note_status(self, key: Key, status: int) -> None: ...
    def make_room(self, request: DiscoveryRequest, memory: OptionalMemory, size: int) -> bool: ...
    def new_document(
        self, key: Key, status: int, headers: Headers, body: DocumentBody
    ) -> Document: ...
    def fetch_ended(self, fetch: "Fetch", held_bytes: int) -> None: ...


class Fetch:
    """The Reply that the member answers to. `known` is a document to revalidate by its ETag."""

    def __init__(
        self, owner: FetchOwner, request: DiscoveryRequest, known: Document | None
    ) -> None:
        self.request = request
        self.requested_at = time.monotonic()
        self.revoked = False
        self.outcome: Outcome = None
        self.is_over = self.is_slow = False
        self.waiters: dict[FetchWaiter, None] = {}
        self._owner = owner
        self._known = known
        self._stream: Stream = CLOSED
        self._head: Response | None = None
        self._content: BodyBuilder | None = BodyBuilder()  # until it is over
        self._memory = OptionalMemory(request.http.account)
        self._timer = asyncio.get_running_loop().call_later(SLOW_FETCH_SECONDS, self._on_slow)

    def send(self, member: Handler) -> None:
        own = self.request.http.holding(b"")
        own.headers = without(own.headers, b"if-none-match", b"if-modified-since")
        if self._known and self._known.member_etag:
            own.headers.append((b"If-None-Match", self._known.member_etag))
        stream = member(own, self)
        if not self.is_over:
            self._stream = stream
        elif not isinstance(self.outcome, DiscoveryAnswer):
            stream.abort(caller_left())

    def give_up(self, failure: Failure | None = None) -> None:
        stream = self._stream
        self._end(failure)
        stream.abort(caller_left())

    def _on_slow(self) -> None:
        self.is_slow = True
        message = f"the member sent no discovery document within {FETCH_SECONDS:.0f}s"
        left = self.requested_at + FETCH_SECONDS - time.monotonic()
        self._timer = asyncio.get_running_loop().call_later(
            left, self.give_up, Failure(message, 504, cause=Cause.TIMEOUT)
        )
        self._tell_waiters()

    def _end(self, outcome: Outcome) -> None:
        if self.is_over:
            return
        self.outcome, self._stream, self._content = outcome, CLOSED, None
        self._timer.cancel()
        self.is_over = True
        self._memory.release()
        self._owner.fetch_ended(self, self._memory.size)
        self._tell_waiters()

    def _tell_waiters(self) -> None:
        for waiter in list(self.waiters):
            waiter.check()

    # From the member.

    def start(self, response: Response) -> None:
        if response.status == 101:
            self.give_up(Failure("the member switched protocols, which discovery cannot follow"))
        if response.status < 200 or self._content is None:
            return
        self._owner.note_status(self.request.key, response.status)
        self._head = Response(response.status, response.headers, negotiated=response.negotiated)
        if response.complete:
            self.finish(response.body)
            return
        declared = header(response.headers, b"content-length") or b""
        expected = int(declared) if response.status == 200 and declared.isdigit() else 0
        if self._owner.make_room(self.request, self._memory, expected):
            self.write(response.body)
        else:
            self.give_up()

    def write(self, data: bytes) -> None:
        if (content := self._content) is None:
            return
        if self._owner.make_room(self.request, self._memory, content.size + len(data)):
            content.add(data)
        else:
            self.give_up()

    def finish(self, data: bytes = b"", trailers: Headers | None = None) -> None:
        self.write(data)
        if self._content is None or (head := self._head) is None:
            return
        if self._known and head.status == 304:
            document = self._known
        else:
            body = self._content.finish()
            document = self._owner.new_document(self.request.key, head.status, head.headers, body)
        self._end(DiscoveryAnswer(document, self.requested_at, "miss", head))

    def abort(self, failure: Failure) -> None:
        self._end(failure)

    def pause(self) -> None: ...
    def resume(self) -> None: ...
