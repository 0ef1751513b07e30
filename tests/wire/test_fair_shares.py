"""A cluster's limits are shared among its callers, and inventing names gains a caller nothing."""

import itertools
import socket
import ssl
import threading
from collections import Counter

import pytest

from gateway.members.pool import MAX_DIALS
from tests.lab.gateway import Gateway
from tests.lab.pki import Authority
from tests.lab.processes import eventually
from tests.wire.http2_peer import Http2Peer
from tests.wire.peers import (
    OK,
    UNTRANSLATED,
    WATCHING,
    Member,
    Wire,
    chunk,
    connect,
    head,
    tls_context,
)

PODS = "/clusters/m/api/v1/pods"
HELD = f"{PODS}?held"
WATCH = f"{PODS}?watch=1"
PLACES = 18
LIMITS = {"limits": {"maxRequests": PLACES, "maxStreams": PLACES}, "timeouts": {"connect": "1h"}}

_numbers = itertools.count()


def token(name, user=None):
    return [("authorization", f"Bearer {name}"), *[("impersonate-user", user)] * bool(user)]


def invented():
    return token(f"made-up-{next(_numbers)}", f"user-{next(_numbers)}")


def judge(request):
    """As an API server: a bearer token must be valid, and anything else is anonymous."""
    if "held" in request.target:
        return b""
    if "made-up" in (request.get("Authorization") or "") and "/api/" in request.target:
        return b"HTTP/1.1 401 Unauthorized\r\nContent-Length: 0\r\n\r\n"
    return WATCHING + chunk(b"{}\n") if "watch" in request.target else OK


@pytest.fixture
def member(new_member):
    return new_member(answer=judge)


@pytest.fixture
def stand(new_stand, member):
    return new_stand(member.cluster(**LIMITS))


class Caller:
    def __init__(self, stand, headers=None, *, peer=None, **connection):
        """With no `headers`, it invents new ones for each request."""
        self.peer = peer or stand.connect_h2(**connection)
        self._headers = headers
        self.streams = []

    def begin(self, target, method="GET", *, whole=True):
        headers = invented() if self._headers is None else self._headers
        return self.peer.request(method, target, headers, end=whole)

    def ask(self, target=PODS, method="GET"):
        return self.peer.read_message(self.begin(target, method)).status

    def proven(self):
        assert self.ask() == 200
        return self

    def hold(self, count, target=HELD, method="GET", *, whole=True):
        self.streams += [self.begin(target, method, whole=whole) for _ in range(count)]
        assert self.ask("/") == 503  # so all before it have met admission
        return self


def held_back(stand):
    return {labels[1:]: count for labels, count in stand.report().counters.held_back.items()}


def test_a_caller_alone_may_use_every_place_and_no_more(stand):
    alone = Caller(stand, token("karmada")).proven().hold(PLACES)
    assert (stand.report().running["m", "request"], held_back(stand)) == (PLACES, {})
    assert alone.ask() == 429
    assert held_back(stand) == {("known", "refused"): 1}


@pytest.mark.parametrize("headers", [token("made-up"), None, []], ids=["one", "invented", "none"])
@pytest.mark.parametrize("method", ["GET", "POST"])
def test_a_newcomer_is_served_beside_a_stranger_at_its_own_address(stand, headers, method):
    for _ in range(PLACES + 5):
        Caller(stand, headers).hold(1, method=method, whole=method == "GET")
    assert stand.report().running["m", "request"] == PLACES
    assert Caller(stand, token("karmada")).ask("/clusters/m/readyz") == 200


def test_a_newcomers_read_passes_a_stranger_whose_writes_cannot_be_ended(stand):
    stranger = Caller(stand).hold(PLACES, method="POST").hold(5).hold(5, method="POST")
    assert stand.report().running["m", "request"] == PLACES + 2
    assert Caller(stand, token("karmada")).ask() == 200
    assert stranger.ask(method="POST") == 429


def test_nothing_that_strangers_invent_gets_them_more_than_their_one_share(stand):
    karmada = Caller(stand, token("karmada")).proven().hold(PLACES)
    for number in range(20):
        for headers in (token(f"made-up-{number}"), [("authorization", f"Other {number}")]):
            stranger = Caller(stand, headers, source=f"127.0.1.{number + 1}")
            stranger.ask("/clusters/m/healthz")
            stranger.ask()
            stranger.hold(1)
    assert held_back(stand)["known", "displaced"] == 2
    lost = karmada.peer.read_message(karmada.streams[0])
    assert (lost.status, lost.get("retry-after")) == (429, "1")


def test_a_known_caller_takes_its_share_from_strangers_and_keeps_it(stand):
    karmada, stranger = Caller(stand, token("karmada")).proven(), Caller(stand).hold(PLACES)
    karmada.hold(16)
    stranger.hold(50)
    assert not [caller for caller, _ in held_back(stand) if caller == "known"]
    assert stand.report().running["m", "request"] == PLACES


def test_spellings_of_a_token_and_users_under_it_only_divide_its_own_share(stand):
    Caller(stand, token("a")).proven().hold(PLACES)
    for number in range(PLACES):
        headers = [("authorization", f"bEARER b {number}"), ("impersonate-user", f"u{number}")]
        greedy = Caller(stand, headers)
        greedy.ask()
        greedy.hold(1)
    assert Caller(stand, token("a")).ask() == 429
    assert held_back(stand)["known", "displaced"] <= PLACES // 2 + 1  # one to prove the token


def test_users_of_karmadas_proxy_share_its_token_fairly(stand):
    greedy = Caller(stand, token("karmada", "greedy")).proven().hold(PLACES)
    assert (greedy.ask(), Caller(stand, token("karmada", "quiet")).ask()) == (429, 200)


def test_a_revoked_token_is_a_strangers_again(stand, member):
    caller = Caller(stand, token("old")).proven()
    member.answer = lambda request: (
        judge(request) and b"HTTP/1.1 401 No\r\nContent-Length: 0\r\n\r\n"
    )
    assert Caller(stand, token("old")).ask() == 401
    assert caller.hold(PLACES).ask() == 429
    assert held_back(stand) == {("stranger", "refused"): 1}


def test_a_verified_certificate_is_a_known_caller(new_stand, member, tmp_path):
    authority = Authority(tmp_path)
    listeners = [{"tls": {"clientCAFile": authority.cert_file}}]
    stand = new_stand(member.cluster(**LIMITS), listeners=listeners)
    Caller(stand, []).hold(PLACES)
    Caller(stand, [], pair=authority.issue("jo", client=True)).hold(16)
    assert held_back(stand) == {("stranger", "displaced"): 16}


def test_callers_behind_a_balancer_are_told_apart_by_their_network(new_stand, member):
    stand = new_stand(
        member.cluster(**LIMITS), listeners=[{"proxyProtocol": {"from": "127.0.0.1"}}]
    )

    def caller_at(address):
        sock = socket.create_connection(("127.0.0.1", stand.ports[0]))
        sock.sendall(f"PROXY TCP6 {address} ::1 1 2\r\n".encode())
        context = tls_context(ssl.PROTOCOL_TLS_CLIENT, alpn=["h2"])
        context.load_verify_locations(stand.ca_file)
        tls = context.wrap_socket(sock, server_hostname="127.0.0.1")
        return Caller(stand, [], peer=Http2Peer(Wire(tls)))

    greedy = caller_at("2001:db8::1").hold(PLACES)
    assert [caller_at(each).ask() for each in ("2001:db8::2", "2001:db8:1::1")] == [429, 200]
    greedy.peer.wire.drop()


def test_a_write_that_was_sent_is_never_ended_and_the_overdraft_is_bounded(new_stand, member):
    stand = new_stand(member.cluster(**LIMITS, **UNTRANSLATED))
    writer = Caller(stand, token("a")).proven().hold(PLACES, method="POST")
    other = Caller(stand, token("b")).proven().hold(PLACES)
    assert stand.report().running["m", "request"] == PLACES + 3
    eventually(lambda: len(member.requests) == PLACES + 5)
    for request in member.requests:
        if request.line.startswith("POST"):
            request.wire.send(OK)
    assert {writer.peer.read_message(each).status for each in writer.streams} == {200}
    assert other.ask() == 200


def test_a_displaced_upload_is_not_told_to_repeat_itself(stand):
    greedy = Caller(stand, token("a")).proven().hold(PLACES, method="POST", whole=False)
    Caller(stand, token("b")).proven()
    lost = greedy.peer.read_message(greedy.streams[0])
    assert (lost.status, lost.get("retry-after")) == (503, None)
    assert "limits.maxRequests" in lost.complaint


def test_a_displaced_watch_ends_whole(stand):
    greedy = Caller(stand, token("a")).hold(PLACES, WATCH)
    assert {greedy.peer.read_head(each).status for each in greedy.streams} == {200}
    quiet = Caller(stand, token("b"))
    assert quiet.peer.read_head(quiet.begin(WATCH)).status == 200
    assert greedy.peer.read_rest(greedy.streams[0]).body == b"{}\n"


def test_a_request_behind_a_displaced_one_displaces_nobody(stand):
    wires = [stand.connect() for _ in range(PLACES)]
    for count, wire in enumerate(wires, 1):
        wire.send(b"".join(head("GET", HELD, ": ".join(invented()[0])) for _ in range(2)))
        eventually(lambda count=count: stand.report().running["m", "request"] == count)
    Caller(stand, token("karmada")).proven()
    assert held_back(stand) == {("stranger", "displaced"): 1}
    assert wires[0].read_message().get("Connection") == "close"


def test_a_newcomer_is_not_dialled_for_behind_a_strangers_many_connections(
    new_stand, own, member_ca
):
    class Slow(Member):
        """Finishes a handshake only when told to."""

        def serve(self, sock):
            handshakes.acquire()
            super().serve(sock)

    handshakes = threading.Semaphore(0)
    member = own(Slow(member_ca))
    stand = new_stand(member.cluster(timeouts={"connect": "1h"}, **UNTRANSLATED))
    for _ in range(MAX_DIALS):
        Caller(stand).hold(5, method="POST", whole=False)
    quiet = Caller(stand, token("new")).hold(1, f"{PODS}?quiet", "POST", whole=False)
    quiet.peer.send(quiet.streams[0], b"{}", end=True)
    quiet.hold(0)
    for _ in range(2):  # one turn for all the uploads
        handshakes.release()
        if (target := member.accept().read_head().target).endswith("quiet"):
            break
    handshakes.release(1000)
    assert target.endswith("quiet")


def test_a_used_up_rate_is_shared(new_stand, member, monkeypatch):
    stand = new_stand(member.cluster(limits={"requestsPerSecond": 8}))
    for module in ("net.timing", "members.shares"):
        monkeypatch.setattr(f"gateway.{module}.monotonic", lambda: 1000.0)
    karmada, stranger = Caller(stand, token("karmada")).proven(), Caller(stand)
    assert Counter(stranger.ask() for _ in range(30)) == {401: 7, 429: 23}
    assert Counter(karmada.ask() for _ in range(8)) == {200: 4, 429: 4}


def test_a_newcomer_gets_a_descriptor_of_those_that_a_stranger_holds(stand, member):
    stand.set_descriptor_limit(8)
    stranger = Caller(stand)
    for count in range(1, 9):  # one at a time, as dials that overtake each other cause more dials
        stranger.hold(1, method="POST", whole=False)
        eventually(lambda n=count: stand.report().clusters["m"].endpoints[0].connections == n)
    assert Caller(stand, token("karmada")).ask() == 200


def test_a_newcomer_gets_memory_of_what_a_stranger_holds(stand, member):
    stranger, quiet = Caller(stand, token("made-up")).hold(16, f"{WATCH}&held"), Caller(stand, [])
    eventually(lambda: len(member.requests) == 16)
    stand.set_memory_limit(500_000)
    eventually(lambda: stranger.ask() == 429)
    assert quiet.ask() == 200


def test_a_strangers_connection_gives_way_and_a_known_callers_does_not(
    new_stand, member, monkeypatch
):
    monkeypatch.setattr("gateway.proxy.callers.PROVING_TURNS", 2)
    stand = new_stand(member.cluster(), limits={"maxConnections": 5})
    karmada = Caller(stand, token("karmada")).proven().hold(1)
    for _ in range(12):
        Caller(stand).hold(1, method="POST", whole=False)
    assert (Caller(stand, token("new")).ask(), karmada.ask()) == (200, 200)
    eventually(lambda: stand.report().connections == 5)


def test_status_and_metrics_show_who_is_held_back_without_a_token(member, tmp_path, request):
    gateway = Gateway(tmp_path, {"clusters": [member.cluster(**LIMITS)]})
    request.addfinalizer(gateway.kill)
    peer = Http2Peer(connect(gateway.start().port, gateway.ca_file, alpn=["h2"]))
    assert Caller(None, token("s3cret", "<b>jo"), peer=peer).proven().hold(PLACES).ask() == 429
    Caller(None, token("s3cret", "sam"), peer=peer).proven()
    for action in ("refused", "displaced"):
        labels = {"cluster": "m", "caller": "known", "action": action}
        assert gateway.metric("skewgate_held_back_total", **labels) == 1
    shown = gateway.admin("/status").json()["clusters"][0]["heldBack"]
    assert (shown["refused"], shown["displaced"]) == (1, 1)
    assert shown["last"]["caller"] == 'user "<b>jo" at 127.0.0.1'
    page, status, metrics = (gateway.admin(path).text for path in ("/", "/status", "/metrics"))
    assert "callers were held back" in page
    assert "<b>jo" not in page + metrics
    assert "s3cret" not in page + status + metrics + str(gateway.logs())
