"""Our servers and clients joined in memory, between peers built on h11 and h2."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from itertools import cycle

import h2.config
import h2.connection
import h2.events
import h11
from hpack import Encoder
from hyperframe.frame import DataFrame, HeadersFrame, SettingsFrame

from gateway.http.connection import Limits
from gateway.http.failures import Failure
from gateway.http.http1.client import Http1Client
from gateway.http.http1.server import Http1Server
from gateway.http.http2.client import Http2Client
from gateway.http.http2.server import Http2Server
from gateway.http.messages import Negotiated, Response
from gateway.net.budget import Budget
from gateway.net.transports import SharedBufferProtocol

LIMITS = Limits(4096, 64, 1024, 100, 30, 120)
PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
FRAMING = (b"host", b"transfer-encoding", b"connection")


@dataclass
class Message:
    start: tuple  # (method, target), or (status,)
    headers: list = field(default_factory=list)
    chunks: list = field(default_factory=list)
    trailers: list = field(default_factory=list)

    @property
    def meaning(self):
        """What must stay the same on every hop."""
        headers = [each for each in self.headers if each[0] not in FRAMING]
        return self.start, headers, b"".join(self.chunks), self.trailers


def as_http1(message, _stream_id=None):
    """Checks nothing, so that it can also write what no library would."""
    is_request = len(message.start) == 2
    line = (b"%s %s HTTP/1.1\r\nhost: a" if is_request else b"HTTP/1.1 %s X") % message.start
    head = line + b"\r\n" + b"".join(b"%s: %s\r\n" % each for each in message.headers)
    if b"content-length" in dict(message.headers) or (is_request and not message.chunks):
        return head + b"\r\n" + b"".join(message.chunks)
    body = b"".join(b"%x\r\n%s\r\n" % (len(each), each) for each in message.chunks if each)
    trailers = b"".join(b"%s: %s\r\n" % each for each in message.trailers)
    return b"%stransfer-encoding: chunked\r\n\r\n%s0\r\n%s\r\n" % (head, body, trailers)


def as_http2(message, stream_id):
    """Likewise. No block refers to an earlier one."""

    def block(fields):
        data = Encoder().encode([(*each, True) for each in fields])
        return HeadersFrame(stream_id, data, flags=["END_HEADERS"])

    if len(message.start) == 2:
        pseudo = [*zip((b":method", b":path"), message.start, strict=True)]
        pseudo += [(b":scheme", b"https"), (b":authority", b"a")]
    else:
        pseudo = [(b":status", *message.start)]
    frames = [block(pseudo + message.headers), *(DataFrame(stream_id, c) for c in message.chunks)]
    frames += [block(message.trailers)] if message.trailers else []
    frames[-1].flags.add("END_STREAM")
    return b"".join(frame.serialize() for frame in frames)


class Http1:
    server, encode, greetings = Http1Server, as_http1, (b"", b"")

    @staticmethod
    def client(link, pool):
        return Http1Client(link, Negotiated("1.3", "", "http/1.1"), pool, NoDeadlines())

    @staticmethod
    def decode(data, methods=None):
        """The whole messages, by turn. They are responses if the requests' methods are given."""
        whole = {}
        while data:
            reader = h11.Connection(h11.CLIENT if methods else h11.SERVER)
            if methods:
                assert len(whole) < len(methods), f"more than was asked for: {data}"
                method = methods[len(whole)]
                reader.send(h11.Request(method=method, target="/", headers=[("host", "a")]))
            reader.receive_data(data)
            while not isinstance(event := reader.next_event(), h11.EndOfMessage):
                if event is h11.NEED_DATA:
                    return whole
                if isinstance(event, h11.Request):
                    message = Message((event.method, event.target), list(event.headers))
                elif isinstance(event, h11.Response):
                    message = Message((b"%d" % event.status_code,), list(event.headers))
                elif isinstance(event, h11.Data):
                    message.chunks.append(bytes(event.data))
            whole[len(whole)] = replace(message, trailers=list(event.headers))
            data = reader.trailing_data[0]
        return whole


class Http2:
    server, encode = Http2Server, as_http2
    greetings = PREFACE + SettingsFrame().serialize(), SettingsFrame().serialize()

    @staticmethod
    def client(link, pool):
        return Http2Client(link, Negotiated("1.3", "", "h2"), pool, NoDeadlines(), 15)

    @staticmethod
    def decode(data, methods=None):
        config = h2.config.H2Configuration(bool(methods), normalize_inbound_headers=False)
        reader = h2.connection.H2Connection(config)
        reader.initiate_connection()
        for turn, method in enumerate(methods or ()):
            pseudo = {":method": method, ":path": "/", ":scheme": "https", ":authority": "a"}
            reader.send_headers(2 * turn + 1, list(pseudo.items()))
        begun, whole = {}, {}
        for event in reader.receive_data(data):
            turn = (getattr(event, "stream_id", 0) or 0) // 2
            if isinstance(event, h2.events.RequestReceived | h2.events.ResponseReceived):
                named = dict(event.headers)
                start = tuple(named[n] for n in (b":method", b":path", b":status") if n in named)
                begun[turn] = Message(start, [h for h in event.headers if h[0][:1] != b":"])
            elif isinstance(event, h2.events.DataReceived):
                begun[turn].chunks.append(event.data)
            elif isinstance(event, h2.events.TrailersReceived):
                begun[turn].trailers = list(event.headers)
            elif isinstance(event, h2.events.StreamEnded):
                whole[turn] = begun[turn]
        return whole


class NoDeadlines:
    def set(self, owner, seconds): ...
    def clear(self, owner): ...

    def call_soon(self, callback):
        callback()


class Link:
    """Keeps what the gateway writes, and feeds it in pieces of the given sizes."""

    def __init__(self, sizes):
        self.written = b""
        self.closed = False
        self._sizes = cycle(sizes)

    def feed(self, protocol, data):
        while data and not self.closed:
            size = next(self._sizes)
            read, data = data[:size], data[size:]
            if isinstance(protocol, SharedBufferProtocol):
                protocol.get_buffer(-1)[: len(read)] = read
                protocol.buffer_updated(len(read))
            else:
                protocol.data_received(read)

    def write(self, data):
        if not self.closed:
            self.written += data

    def close(self, last=b"", *, linger=False):
        self.write(last)
        self.closed = True

    abort = cut = close

    def is_closing(self):
        return self.closed

    def pause_reading(self): ...
    def resume_reading(self): ...
    def get_write_buffer_size(self):
        return 0


class Circuit:
    """The service and the pool between the two. The member answers by the request's target."""

    authority, base_path, idle_timeout = b"member", b"", 50
    read_buffer = memoryview(bytearray(2**20))

    def __init__(self, caller, member, answer, sizes=(2**20,)):
        self.account = Budget(2**40).shared
        self.arrived = []
        self.clients = []
        self._caller, self._member, self._answer, self._sizes = caller, member, answer, sizes
        self._free = []
        self._answered = defaultdict(set)

    def call(self, *requests):
        """Sends them at once on a new connection, and returns the bytes that come back."""
        link, caller = Link(self._sizes), self._caller
        server = caller.server(link, self, LIMITS, NoDeadlines())
        encoded = (caller.encode(each, 2 * turn + 1) for turn, each in enumerate(requests))
        link.feed(server, caller.greetings[0] + b"".join(encoded))
        while self._play_member():
            pass
        server.connection_lost(None)
        return link.written

    def _play_member(self):
        for client in self.clients:
            for turn, request in self._member.decode(client.transport.written).items():
                if turn not in self._answered[client]:
                    self._answered[client].add(turn)
                    self.arrived.append(request)
                    answer = self._member.encode(self._answer(request), 2 * turn + 1)
                    client.transport.feed(client, answer)
                    return True
        return False

    def handle(self, request, reply):
        if not self._free:
            client = self._member.client(Link(self._sizes), self)
            client.transport.feed(client, self._member.greetings[1])
            self.clients.append(client)
            self._free.append(client)
        client = self._free[0] if self._member is Http2 else self._free.pop()
        return client.send(request, reply)

    def refuse(self, failure):
        return Response(failure.status, [])

    def idle(self, client):
        self._free.append(client)

    def stream_freed(self): ...

    def note_violation(self, limit, reason): ...

    def lost(self, client):
        self._free = [each for each in self._free if each is not client]

    def member_hung_up(self): ...

    def explain_loss(self, client, error):
        return Failure("lost")


DEFAULT_LIMITS = Limits(256 * 1024, 4096, 64 * 1024, 1000, 30, 120)


class Heard(list):
    start = abort = list.append
    paused = False

    def pause(self):
        self.paused = True

    def resume(self):
        self.paused = False

    def write(self, data): ...
    def finish(self, data=b"", trailers=None): ...
