"""A scripted http, https or socks5 proxy."""

import contextlib
import select
import socket
import ssl

from tests.wire.peers import Server, Wire, tls_context


class Proxy(Server):
    """Leads every tunnel to one port, so that members can have names that do not resolve."""

    def __init__(self, scheme, port, pair=None, refusal=None):
        self.scheme, self._port, self._refusal = scheme, port, refusal
        self._context = pair and tls_context(ssl.PROTOCOL_TLS_SERVER, pair=pair)
        self.asked = []
        super().__init__()

    def serve(self, sock):
        wire = Wire(self._context.wrap_socket(sock, True) if self.scheme == "https" else sock)
        self.wires.append(wire)
        self._socks(wire) if self.scheme == "socks5" else self._connect(wire)
        with socket.create_connection(("127.0.0.1", self._port)) as far, contextlib.closing(wire):
            ends = {wire.sock: far, far: wire.sock}
            while data := (ready := select.select(list(ends), [], [])[0][0]).recv(2**16):
                ends[ready].sendall(data)

    def _connect(self, wire):
        request = wire.read_head()
        self.asked.append(
            (request.target, request.get("Proxy-Authorization"), request.get("X-Key"))
        )
        wire.send(self._refusal or b"HTTP/1.1 200 OK\r\n\r\n")

    def _socks(self, wire):
        wire.read(wire.read(2)[1])
        wire.send(b"\5\2")
        user, password = wire.read(wire.read(2)[1]), wire.read(wire.read(1)[0])
        wire.send(b"\1\0")
        host, port = wire.read(wire.read(5)[4]).decode(), int.from_bytes(wire.read(2))
        self.asked.append((f"{host}:{port}", user, password))
        wire.send(b"\5\0\0\1" + bytes(6))
