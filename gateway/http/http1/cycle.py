"""One request on a server's HTTP/1.1 connection, and the Reply that its response goes to."""

from http import HTTPStatus
from typing import Protocol

from gateway.http.connection import BODILESS_STATUSES, Link, Service
from gateway.http.failures import Failure
from gateway.http.http1 import wire
from gateway.http.http1.states import (
    CHUNKED,
    DELIVERED,
    DISCARDED,
    ENDED,
    NO_HEAD_YET,
    PARTIAL,
    QUEUED,
    STREAMING,
    TUNNEL,
    UNFRAMED,
    UPGRADE,
)
from gateway.http.messages import Headers, Request, Response
from gateway.http.stream import CLOSED, Stream

_STATUS_LINES = {s.value: f"HTTP/1.1 {s.value} {s.phrase}\r\n".encode() for s in HTTPStatus}


class CycleOwner(Protocol):
    link: Link
    writable: bool
    draining: bool

    def end_cycle(self, cycle: "Cycle", last: bytes) -> None: ...
    def regulate(self) -> None: ...
    def charge_backlog(self) -> None: ...
    def cut(self) -> None: ...


class Cycle:
    def __init__(
        self, server: CycleOwner, request: Request, http11: bool, keep_alive: bool
    ) -> None:
        self._server = server
        self.request = request
        self._http11 = http11
        self.keep_alive = keep_alive and http11
        self.arrival = PARTIAL
        self.delivery = QUEUED
        self.output = NO_HEAD_YET
        self.handler: Stream = CLOSED  # what the service returned for the request
        self.paused = False  # the handler wants no more of the body for now
        self.chunks: list[bytes] = []
        self.trailers: Headers | None = None
        self.failure: Failure | None = None  # why it is MALFORMED

    def deliver(self, service: Service) -> None:
        """Pass on whatever has been read."""
        if self.failure:
            handler, self.handler = self.handler, CLOSED
            handler.abort(self.failure)
            if self.output is NO_HEAD_YET:
                self.start(service.refuse(self.failure))
            else:
                self.abort(self.failure)
        elif self.delivery is QUEUED:
            request = self.request
            request.complete = self.arrival is not PARTIAL and not self.trailers
            self.delivery = DELIVERED if request.complete else STREAMING
            if self.chunks and self.arrival is not UPGRADE:
                request.body = self._take()
            handler = service.handle(request, self)
            if self.output is not ENDED:
                self.handler = handler
                if not self._server.writable:
                    handler.pause()
                if self.trailers:
                    self.deliver(service)
        elif self.output is TUNNEL or self.arrival is PARTIAL:
            self.handler.write(self._take())
        elif self.delivery is STREAMING:
            self.delivery = DELIVERED
            self.handler.finish(self._take(), self.trailers)

    def _take(self) -> bytes:
        data = b"".join(self.chunks)
        self.chunks.clear()
        return data

    def abandon(self, failure: Failure | None) -> None:
        """The connection is over. Without a failure, that is a tunnel's proper end."""
        handler, self.handler, self.output = self.handler, CLOSED, ENDED
        if failure:
            handler.abort(failure)
        else:
            handler.finish()

    # The Reply.

    def start(self, response: Response) -> None:
        if self.output is not NO_HEAD_YET:
            return
        status, body, server = response.status, response.body, self._server
        fields = wire.encode_fields(response.headers)
        line = _STATUS_LINES.get(status) or b"HTTP/1.1 %d \r\n" % status
        if status < 200:
            self._start_interim(line + fields, response)
            return
        if status in BODILESS_STATUSES or self.request.method == b"HEAD":
            self.output, body = DISCARDED, b""
        elif self._http11 and not wire.declares_length(fields):
            self.output = CHUNKED
            fields += wire.CHUNKED
            body = wire.last_chunk(body) if response.complete else wire.chunk(body)
        else:
            self.output = UNFRAMED
        is_early = response.complete and self.arrival is PARTIAL
        if is_early or server.draining or self.request.closes_connection:
            self.keep_alive = False
        if not self.keep_alive:
            fields += b"Connection: close\r\n"
        message = b"".join((line, fields, b"\r\n", body))
        if response.complete:
            self.output, self.handler = ENDED, CLOSED
            server.end_cycle(self, message)
        else:
            self._send(message)

    def _start_interim(self, head: bytes, response: Response) -> None:
        if response.status == 101:
            self.output = TUNNEL
            self._send(head + wire.upgrade_fields(response.upgrade) + b"\r\n" + response.body)
            self.handler.write(self._take())
            self._server.regulate()
        elif self._http11:  # RFC 9110, section 15.2
            self._send(head + b"\r\n")

    def _send(self, data: bytes) -> None:
        server = self._server
        server.link.write(data)
        if not server.writable:
            server.charge_backlog()

    def write(self, data: bytes) -> None:
        if self.output is CHUNKED:
            data = wire.chunk(data)
        elif self.output is not UNFRAMED and self.output is not TUNNEL:
            return
        server = self._server  # `_send` would be one more call for every watch event
        server.link.write(data)
        if not server.writable:
            server.charge_backlog()

    def finish(self, data: bytes = b"", trailers: Headers | None = None) -> None:
        output, self.output, self.handler = self.output, ENDED, CLOSED
        if output is CHUNKED:
            self._server.end_cycle(self, wire.last_chunk(data, trailers))
        elif output is not ENDED:
            self._server.end_cycle(self, b"" if output is DISCARDED else data)

    def abort(self, failure: Failure) -> None:
        if self.output is not ENDED:
            self.output, self.handler = ENDED, CLOSED
            self._server.cut()

    def pause(self) -> None:
        if self.output is not ENDED:
            self.paused = True
            self._server.regulate()

    def resume(self) -> None:
        if self.paused and self.output is not ENDED:
            self.paused = False
            self._server.regulate()
