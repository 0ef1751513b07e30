"""Fuzz what reads the network: python -m tests.fuzz.fuzz_wire [SECONDS]

Connections must raise nothing, routes only Failure, and the ClientHello reader only ValueError.
Keep what fails as a unit test.
"""

import contextlib
import ssl
import sys
import time

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gateway.http.failures import Failure
from gateway.http.messages import Request, Response
from gateway.http.stream import CLOSED
from gateway.kube.api.request_info import classify
from gateway.kube.codec.watches import Boundaries
from gateway.tls.hello import parse_hello
from tests.unit.codec.watch_events import JSON, PROTOBUF
from tests.unit.http import messages as samples
from tests.unit.http.circuit import LIMITS, Circuit, Http1, Http2, Link, NoDeadlines
from tests.unit.proxy.targets import ROUTES, WAYS_IN, readings, tails

fuzz = settings(
    max_examples=300, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
protocols = st.sampled_from([Http1, Http2])
noise = st.binary(max_size=6)
WORDS = b"/ /api /apis /v1 /namespaces /watch /proxy /pods /log ? watch = & % %2f %ff".split()
words = st.lists(st.sampled_from(WORDS) | noise, max_size=10).map(b"".join)


@st.composite
def frames(draw):
    """An HTTP/2 frame whose length is right, so that it gets past the first check."""
    number = st.sampled_from([0, 1, 3, 2**14, 2**31 - 1, 2**32 - 1]).map(lambda n: n.to_bytes(4))
    setting = st.tuples(st.integers(0, 9).map(lambda n: n.to_bytes(2)), number).map(b"".join)
    payload = draw(setting | st.lists(number | noise, max_size=2).map(b"".join))
    kind, flags = draw(st.integers(0, 10)), draw(st.sampled_from([0, 1, 4, 5, 8, 0x25]))
    stream = draw(st.integers(0, 5)).to_bytes(4)
    return len(payload).to_bytes(3) + bytes([kind, flags]) + stream + payload


@st.composite
def damaged(draw, data):
    for _ in range(draw(st.integers(0, 2))):
        at = draw(st.integers(0, len(data)))
        patch = draw(noise)
        data = data[:at] + patch + data[at + draw(st.sampled_from([0, 1, len(patch)])) :]
    return data


@st.composite
def traffic(draw, protocol, messages):
    """Messages, damaged, and in HTTP/2 with stray frames between them."""
    parts = []
    for turn, message in enumerate(draw(st.lists(messages, min_size=1, max_size=3))):
        parts.append(protocol.encode(message, draw(st.sampled_from([2 * turn + 1, 1]))))
        if protocol is Http2:
            parts += draw(st.lists(frames(), max_size=3))
    return draw(damaged(b"".join(parts)))


def _real_hello():
    context, sent = ssl.create_default_context(), ssl.MemoryBIO()
    context.set_alpn_protocols(["h2", "http/1.1"])
    with contextlib.suppress(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), sent, server_hostname="a.example").do_handshake()
    return sent.read()


@fuzz
@given(st.sampled_from(WAYS_IN), tails | words)
def routes(way_in, tail):
    start, server_name, site = way_in
    with contextlib.suppress(Failure):
        rest = ROUTES.find(start + tail, server_name, site)[2]
        assert all(f"{path}/".startswith("/base/") for path in readings(b"/base" + rest))


@fuzz
@given(st.sampled_from([b"GET", b"DELETE", b"X"]), words)
def request_kinds(method, target):
    assert classify(method, target).verb.isalpha()


@fuzz
@given(st.sampled_from([JSON, PROTOBUF]), st.lists(noise | st.just(b"\0\0\0"), max_size=8))
def watch_framing(content_type, pieces):
    split = Boundaries(Response(200, [content_type]))
    for piece in pieces:
        split.advance(piece)
    whole = Boundaries(Response(200, [content_type], b"".join(pieces)))
    assert split.between_events == whole.between_events


@fuzz
@given(damaged(_real_hello()), st.integers(1, 2000))
def client_hellos(data, record_size):
    records = (data[at : at + record_size] for at in range(5, len(data), record_size))
    for framed in (data, b"".join(data[:3] + len(each).to_bytes(2) + each for each in records)):
        with contextlib.suppress(ValueError):
            parse_hello(framed)


@fuzz
@given(protocols, protocols, samples.sizes, st.data())
def servers(caller, member, sizes, data):
    methods = st.sampled_from([b"GET", b"POST", b"HEAD", b"CONNECT"])
    starts = st.tuples(methods, st.just(b"/"))
    sent = data.draw(traffic(caller, samples.hostile(starts) | starts.flatmap(samples.messages)))
    link, circuit = Link(sizes), Circuit(caller, member, None)
    if data.draw(st.booleans(), "answer at once"):
        circuit.handle = lambda _, reply: reply.start(Response(200, [], b"ok")) or CLOSED
    server = caller.server(link, circuit, LIMITS, NoDeadlines())
    link.feed(server, caller.greetings[0] + sent)
    server.connection_lost(None)


@fuzz
@given(protocols, st.sampled_from([b"GET", b"HEAD", b"POST"]), samples.sizes, st.data())
def clients(member, method, sizes, data):
    sent = data.draw(traffic(member, samples.hostile_responses | samples.messages((b"200",))))
    link = Link(sizes)
    client = member.client(link, Circuit(None, member, None))
    link.feed(client, member.greetings[1])
    for _ in range(3 if member is Http2 else 1):
        body = bytes(100_000 if method == b"POST" else 0)  # more than a window takes
        client.send(Request(method, b"/", [], body, complete=not body), _Reply())
    link.feed(client, sent)
    client.eof_received()
    client.connection_lost(None)


class _Reply(type(CLOSED)):
    """Ignores everything, but is not the one that stands for no exchange."""


TARGETS = [routes, request_kinds, watch_framing, client_hellos, servers, clients]

if __name__ == "__main__":
    deadline = time.monotonic() + float(sys.argv[1] if len(sys.argv) > 1 else 60)
    rounds = 0
    while time.monotonic() < deadline:
        for target in TARGETS:
            target()
        rounds += 1
    print(f"{rounds * fuzz.max_examples} examples for each of {len(TARGETS)} targets: no failure")
