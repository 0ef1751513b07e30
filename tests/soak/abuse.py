"""Callers that strain the gateway. Each runs until `stop` is set, and counts its outcomes."""

import contextlib
import http.client
import secrets
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from h2.exceptions import ProtocolError
from h2.settings import SettingCodes

from tests.lab.client import client_context
from tests.lab.cluster import ADMIN_TOKEN, VIEWER_TOKEN
from tests.soak.callers import BROKEN
from tests.wire.http2_peer import Http2Peer
from tests.wire.peers import connect, head

INGRESSES = "/apis/networking.k8s.io/v1/namespaces/default/ingresses"
STREAMS = 250  # on each HTTP/2 connection
DOCUMENT_BYTES = 8 * 2**20
UPLOAD_BYTES = 3_000_000


class Abuse:
    def __init__(self, gateway, stop):
        self._gateway, self._stop = gateway, stop

    def stalled_readers(self, count):
        """Watches of a member that has much to say, with a small window that never opens."""
        with contextlib.ExitStack() as stack:
            target = "/clusters/firehose/api/v1/pods?watch=1"
            outcomes = _heads(self._open_streams(stack, target, count, window=16384))
            self._stop.wait()
        return outcomes

    def stalled_writers(self, count):
        """Translated uploads by a user with no rights, which stop just before their end."""
        headers = (f"Authorization: Bearer {VIEWER_TOKEN}", f"Content-Length: {UPLOAD_BYTES}")
        start = head(
            "POST", f"/clusters/old{INGRESSES}", "Content-Type: application/json", *headers
        )

        def upload(_):
            try:
                wire = self._connect(stack)
                wire.sock.settimeout(0.5)
                wire.send(start + b" " * (UPLOAD_BYTES - 1))
            except TimeoutError:
                return "held back"
            except OSError:
                return "cut"
            return "sent"

        with contextlib.ExitStack() as stack, ThreadPoolExecutor(16) as pool:
            outcomes = Counter(pool.map(upload, range(count)))
            self._stop.wait()
        return outcomes

    def fleet_wide_openapi(self, count):
        """A different large document from every cluster at once, read promptly."""
        context = client_context(self._gateway.ca_file)

        def download(number):
            port = self._gateway.port
            connection = http.client.HTTPSConnection(
                "127.0.0.1", port, context=context, timeout=120
            )
            try:
                connection.request("GET", f"/clusters/fleet-{number}/openapi/v2")
                response = connection.getresponse()
                size = sum(map(len, iter(lambda: response.read(2**18), b"")))
            except (OSError, http.client.HTTPException):
                return "cut"
            finally:
                connection.close()
            return "cut" if response.status == 200 and size != DOCUMENT_BYTES else response.status

        with ThreadPoolExecutor(count) as pool:
            return self._repeat(lambda: Counter(pool.map(download, range(count))))

    def reconnect_storm(self, count):
        def reconnect():
            with contextlib.ExitStack() as stack:
                target = f"/clusters/storm{INGRESSES}?watch=1&resourceVersion=0"
                return _heads(self._open_streams(stack, target, count))

        return self._repeat(reconnect)

    def hung_member(self, count):
        with contextlib.ExitStack() as stack:
            streams = self._open_streams(stack, "/clusters/hung/api/v1/nodes", count)
            self._stop.wait()
        return Counter(sent=len(streams))

    def greedy_neighbour(self, count):
        """Unfinished uploads to the quiet caller's cluster, from its address, with false names."""

        def fill():
            wire = self._connect(stack, alpn=["h2"])
            peer = Http2Peer(wire)
            for _ in range(STREAMS):
                name = secrets.token_hex(8)
                headers = [("authorization", f"Bearer {name}"), ("impersonate-user", name)]
                headers.append(("content-length", "100"))
                peer.request(
                    "POST", f"/clusters/healthy{INGRESSES}", headers, end=False, flush=False
                )
            peer.flush()
            return Counter(sent=STREAMS)

        with contextlib.ExitStack() as stack:
            outcomes = sum((fill() for _ in range(0, count, STREAMS)), Counter())
            return outcomes + self._repeat(fill)

    def _repeat(self, one_round):
        outcomes = one_round()
        while not self._stop.wait(2):
            outcomes += one_round()
        return outcomes

    def _connect(self, stack, **tls):
        wire = connect(self._gateway.port, self._gateway.ca_file, **tls)
        stack.callback(wire.drop)
        return wire

    def _open_streams(self, stack, target, count, window=65535):
        streams, headers = [], [("authorization", f"Bearer {ADMIN_TOKEN}")]
        while left := count - len(streams):
            wire = self._connect(stack, alpn=["h2"])
            peer = Http2Peer(wire, settings={SettingCodes.INITIAL_WINDOW_SIZE: window})
            for _ in range(min(left, STREAMS)):
                streams.append((peer, peer.request("GET", target, headers, flush=False)))
            peer.flush()
        return streams


def _heads(streams):
    outcomes = Counter()
    for peer, stream in streams:
        try:
            outcomes[peer.read_head(stream).status] += 1
        except TimeoutError:
            outcomes["unanswered"] += 1
            peer.wire.sock.settimeout(0.001)  # its other streams have waited as long
        except (*BROKEN, ProtocolError):
            outcomes["cut"] += 1
    return outcomes
