"""Both ends of a wire test, on blocking sockets, so that a test reads as a transcript."""

import contextlib
import json
import queue
import socket
import ssl
import struct
import threading
import warnings
from dataclasses import dataclass, field

TIMEOUT = 30
OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
WATCHING = (
    b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nTransfer-Encoding: chunked\r\n\r\n"
)
# Settings for a test that follows each request at its member, where a look-up would be one more.
UNTRANSLATED = {"translate": {"enabled": False}}


class Cut(Exception):
    """The connection ended where a whole message, or a proper close, was due."""


@dataclass
class Message:
    line: str
    headers: list
    body: bytes = b""
    trailers: list = field(default_factory=list)

    @property
    def status(self):
        return int(self.line.split()[1])

    @property
    def target(self):
        return self.line.split()[1]

    def all(self, name):
        return [value for key, value in self.headers if key.lower() == name.lower()]

    def get(self, name):
        return next(iter(self.all(name)), None)

    @property
    def complaint(self):
        """The message of a Status."""
        status = json.loads(self.body)
        assert (status["kind"], status["code"]) == ("Status", self.status)
        return status["message"]


def chunk(data):
    return b"%x\r\n%s\r\n" % (len(data), data)


def head(method, target, *headers):
    return "\r\n".join([f"{method} {target} HTTP/1.1", "Host: front", *headers, "", ""]).encode()


class Wire:
    def __init__(self, sock):
        sock.settimeout(TIMEOUT)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.sock = sock
        self._buffer = bytearray()

    def send(self, data):
        self.sock.sendall(data)

    def receive(self):
        """b"" at a proper close."""
        try:
            return self.sock.recv(2**16)
        except (ssl.SSLEOFError, ConnectionError) as error:
            raise Cut from error
        except ssl.SSLError as error:  # early releases of Python 3.11 raise only this
            if error.reason == "UNEXPECTED_EOF_WHILE_READING":
                raise Cut from error
            raise

    def _fill(self):
        if not (data := self.receive()):
            raise Cut
        self._buffer += data

    def read(self, size):
        while len(self._buffer) < size:
            self._fill()
        data = bytes(self._buffer[:size])
        del self._buffer[:size]
        return data

    def read_line(self):
        while b"\r\n" not in self._buffer:
            self._fill()
        return self.read(self._buffer.index(b"\r\n") + 2)[:-2].decode("latin-1")

    def _read_fields(self):
        lines = iter(self.read_line, "")
        return [(name, value.strip()) for name, _, value in (line.partition(":") for line in lines)]

    def read_head(self):
        return Message(self.read_line(), self._read_fields())

    def read_chunk(self):
        size = int(self.read_line(), 16)
        return (size and self.read(size + 2)[:-2]) or b""

    def read_message(self):
        message = self.read_head()
        if message.get("Transfer-Encoding"):
            message.body = b"".join(iter(self.read_chunk, b""))
            message.trailers = self._read_fields()
        else:
            message.body = self.read(int(message.get("Content-Length") or 0))
        return message

    def read_to_close(self):
        return self.read(len(self._buffer)) + b"".join(iter(self.receive, b""))

    def is_closed(self):
        """Waits for the end of the connection, however it ends. False if bytes come first."""
        with contextlib.suppress(Cut, ssl.SSLError):
            return not self._buffer and not self.receive()
        return True

    def ask(self, method, target, *headers):
        self.send(head(method, target, *headers))
        return self.read_message()

    def fill(self, piece, most, stall=1):
        """Sends until the peer takes nothing for `stall` seconds. Returns how much it took."""
        self.sock.settimeout(stall)
        sent = 0
        with contextlib.suppress(TimeoutError):
            while sent < most:
                self.send(piece)
                sent += len(piece)
        self.sock.settimeout(TIMEOUT)
        return sent

    def close(self):
        """With TLS's close_notify."""
        with contextlib.suppress(OSError, ValueError, AttributeError):
            self.sock.setblocking(False)
            self.sock.unwrap()
        self.sock.close()

    def drop(self):
        """With a FIN alone."""
        self.sock.close()

    def reset(self):
        self.sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.sock.close()


def tls_context(side, *, lowest="1.2", highest="1.3", ciphers="DEFAULT", alpn=(), pair=None):
    context = ssl.SSLContext(side)
    context.set_ciphers(f"{ciphers}:@SECLEVEL=0")
    with warnings.catch_warnings(action="ignore"):
        context.minimum_version = ssl.TLSVersion(0x301 + int(lowest[-1]))
        context.maximum_version = ssl.TLSVersion(0x301 + int(highest[-1]))
    context.options &= ~getattr(ssl, "OP_IGNORE_UNEXPECTED_EOF", 0)
    if alpn:
        context.set_alpn_protocols(alpn)
    if pair:
        context.load_cert_chain(pair.cert_file, pair.key_file)
    return context


def connect(port, ca_file, *, name="127.0.0.1", source=None, **tls):
    context = tls_context(ssl.PROTOCOL_TLS_CLIENT, **tls)
    context.load_verify_locations(ca_file)
    sock = socket.create_connection(("127.0.0.1", port), TIMEOUT, source and (source, 0))
    return Wire(context.wrap_socket(sock, server_hostname=name, suppress_ragged_eofs=False))


class Server:
    """Hands each connection to `serve`, in a thread of its own."""

    def __init__(self, host="127.0.0.1", port=0):
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self._listener = socket.create_server((host, port), family=family, backlog=512)
        self.port = self._listener.getsockname()[1]
        self.wires = []
        threading.Thread(target=self._accept_all, daemon=True).start()

    def _accept_all(self):
        with contextlib.suppress(OSError):
            while True:
                sock = self._listener.accept()[0]
                threading.Thread(target=self._serve, args=[sock], daemon=True).start()

    def _serve(self, sock):
        with contextlib.suppress(OSError, Cut, ValueError):
            self.serve(sock)

    def serve(self, sock):
        self.wires.append(Wire(sock))

    def stop(self):
        with contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        for wire in self.wires:
            with contextlib.suppress(OSError):
                socket.socket.shutdown(wire.sock, socket.SHUT_RDWR)
            wire.drop()


class Member(Server):
    """A TLS 1.2 server. A test plays its part through `accept`, or has it `answer` everything."""

    def __init__(self, authority, *, pair=None, answer=None, client_ca=None, at=(), **tls):
        self.ca_file = authority.cert_file
        self.answer = answer
        self.requests = []
        self.names = []
        self.closed = []
        self.stalls = 0  # how many of the next handshakes get no answer
        self.stalled = []
        self._accepted = queue.Queue()
        tls = {"highest": "1.2", "pair": pair or authority.issue("member"), **tls}
        self.context = tls_context(ssl.PROTOCOL_TLS_SERVER, **tls)
        self.context.sni_callback = lambda _, name, __: self.names.append(name)
        if client_ca:
            self.context.verify_mode = ssl.CERT_REQUIRED
            self.context.load_verify_locations(client_ca)
        super().__init__(*at)
        self.url = f"https://127.0.0.1:{self.port}"

    def serve(self, sock):
        if len(self.stalled) < self.stalls:
            self.stalled.append(Wire(sock))
            self.stalled[-1].read_to_close()
            sock.close()
            return
        wire = Wire(self.context.wrap_socket(sock, server_side=True, suppress_ragged_eofs=False))
        self.wires.append(wire)
        if not self.answer:
            self._accepted.put(wire)
            return
        try:
            while request := wire.read_message():
                request.wire = wire
                self.requests.append(request)
                wire.send(self.answer(request) if callable(self.answer) else self.answer)
        finally:
            self.closed.append(wire)

    def accept(self):
        return self._accepted.get(timeout=TIMEOUT)

    def asked(self):
        """The next connection, once a request's head has come on it."""
        wire = self.accept()
        wire.read_head()
        return wire

    def cluster(self, name="m", **settings):
        tls = {"caFile": str(self.ca_file), **settings.pop("tls", {})}
        return {"name": name, "server": self.url, "tls": tls, **settings}
