"""Watches, logs and tunnels, and how they end."""

import pytest

from tests.wire.peers import OK, WATCHING, Cut, chunk, head
from tests.wire.stand import timeouts_held

WATCH = "/clusters/m/api/v1/pods?watch=true"
LOG = "/clusters/m/api/v1/namespaces/n/pods/p/log?follow=1"
EXEC = "/clusters/m/api/v1/namespaces/n/pods/p/exec?command=sh&command=-c"
UPGRADE = ("Connection: Upgrade", "Upgrade: SPDY/3.1")
SWITCHED = b"HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: SPDY/3.1\r\n\r\n"
EVENT = b'{"type":"ADDED","object":{"kind":"Pod","apiVersion":"v1"} }\n'


def open_watch(stand, member, target=WATCH, answer=WATCHING):
    caller = stand.connect()
    caller.send(head("GET", target))
    far = member.asked()
    far.send(answer)
    assert caller.read_head().status == 200
    return caller, far


def open_tunnel(stand, member):
    caller = stand.connect()
    caller.send(head("POST", EXEC, *UPGRADE))
    far = member.asked()
    far.send(SWITCHED)
    assert caller.read_head().status == 101
    return caller, far


def test_headers_and_each_small_event_arrive_at_once(stand, member):
    caller, far = open_watch(stand, member)
    for _ in range(3):
        far.send(chunk(EVENT))
        assert caller.read_chunk() == EVENT


def test_long_streams_outlive_every_timeout(new_stand, member):
    limits = {"idleTimeout": "300ms", "headerTimeout": "300ms"}
    stand = new_stand(member.cluster(timeouts={"request": "600ms"}), limits=limits)
    targets = [
        "/api/v1/namespaces/n/pods/p/log?follow=true",
        "/api/v1/pods?watch=1",
        "/apis/apps/v1/deployments?limit=1&watch=True",
        "/api/v1/watch/namespaces/n/pods",
    ]
    with timeouts_held():
        streams = [open_watch(stand, member, f"/clusters/m{target}") for target in targets]
        short = stand.connect()
        short.send(head("GET", "/clusters/m/api/v1/pods?watch=false"))
        member.asked()
    late = short.read_message()
    assert late.status == 504
    assert "timeouts.request" in late.complaint
    for caller, far in streams:
        far.send(chunk(EVENT))
        assert caller.read_chunk() == EVENT


@pytest.mark.parametrize("ending", ["close", "drop", "reset"])
def test_the_members_side_closes_when_the_caller_leaves(stand, member, ending):
    caller, far = open_watch(stand, member)
    getattr(caller, ending)()
    assert far.is_closed()


@pytest.mark.parametrize("ending", ["close", "drop", "reset"])
def test_a_watch_that_loses_its_member_between_events_ends_cleanly(stand, member, ending):
    caller, far = open_watch(stand, member)
    far.send(chunk(EVENT))
    assert caller.read_chunk() == EVENT
    getattr(far, ending)()
    assert (caller.read_chunk(), caller.read_to_close()) == (b"", b"\r\n")
    assert stand.report().counters.failures == {("m", "closed"): 1}


@pytest.mark.parametrize(
    ("target", "answer"),
    [
        (WATCH, WATCHING + chunk(EVENT[:9])),
        (WATCH, WATCHING.replace(b"Transfer-Encoding: chunked", b"Content-Length: 999") + EVENT),
        (LOG, WATCHING + chunk(EVENT)),
    ],
    ids=["within-an-event", "short-of-its-length", "a-log"],
)
def test_any_other_stream_that_loses_its_member_looks_broken(stand, member, target, answer):
    caller, far = open_watch(stand, member, target, answer)
    far.close()
    with pytest.raises(Cut):
        caller.read_to_close()


@pytest.mark.parametrize("size", [10, 2**15], ids=["small", "several-records"])
def test_a_reset_that_comes_with_the_last_data_is_noticed(stand, member, size):
    caller, far = open_watch(stand, member, LOG)
    with stand.frozen():
        far.send(chunk(bytes(size)))
        far.reset()
    with pytest.raises(Cut):
        caller.read_to_close()


def test_an_upgrade_arrives_as_sent_over_http1_though_the_member_has_http2(new_stand, new_member):
    member = new_member(alpn=["h2", "http/1.1"])
    caller = new_stand(member.cluster(pool={"http2": "always"})).connect()
    versions = [f"X-Stream-Protocol-Version: v{n}.channel.k8s.io" for n in (4, 3)]
    caller.send(head("POST", EXEC, *UPGRADE, *versions, "Content-Length: 0") + b"early")
    far = member.accept()
    request = far.read_head()
    assert far.sock.selected_alpn_protocol() == "http/1.1"
    assert request.target.endswith("/exec?command=sh&command=-c")
    assert request.all("X-Stream-Protocol-Version") == ["v4.channel.k8s.io", "v3.channel.k8s.io"]
    assert (request.get("Connection"), request.get("Upgrade")) == ("Upgrade", "SPDY/3.1")

    far.send(SWITCHED + b"hello")
    assert caller.read_head().get("Upgrade") == "SPDY/3.1"
    assert (caller.read(5), far.read(5)) == (b"hello", b"early")
    caller.send(b"GET / HTTP/1.1\r\n")
    assert far.read_line() == "GET / HTTP/1.1"
    far.send(b"bye")
    far.close()
    assert caller.read_to_close() == b"bye"


def test_a_tunnel_delivers_the_callers_last_bytes(stand, member):
    caller, far = open_tunnel(stand, member)
    caller.send(b"last")
    caller.close()
    assert far.read_to_close() == b"last"


def test_a_tunnel_has_back_pressure_both_ways(stand, member):
    caller, far = open_tunnel(stand, member)
    for sender, receiver in ((caller, far), (far, caller)):
        sent = sender.fill(bytes(2**14), most=2**28)
        assert sent < 2**26
        assert receiver.read(sent) == bytes(sent)


@pytest.mark.parametrize("framing", [b"", b"Content-Length: 9\r\n"])
def test_a_refused_upgrade_is_relayed_whole_and_opens_no_tunnel(stand, member, framing):
    caller = stand.connect()
    caller.send(head("GET", EXEC, *UPGRADE) + head("DELETE", "/api/v1/namespaces/smuggled"))
    far = member.asked()
    far.send(b"HTTP/1.1 403 Forbidden\r\n%s\r\nforbidden" % framing)
    if framing:
        assert far.is_closed()
    far.close()
    answer = caller.read_message()
    assert (answer.status, answer.body) == (403, b"forbidden")
    assert caller.is_closed()


def test_connection_cannot_strip_impersonation_from_an_upgrade(stand, member):
    headers = (
        "Connection: Upgrade, Impersonate-User",
        "Upgrade: websocket",
        "Impersonate-User: jo",
    )
    stand.connect().send(head("GET", EXEC, *headers))
    request = member.accept().read_head()
    assert (request.get("Impersonate-User"), request.get("Connection")) == ("jo", "Upgrade")


def test_an_upgrade_to_http2_is_not_passed_on(new_stand, new_member):
    member = new_member(answer=OK)
    stand = new_stand(member.cluster())
    assert stand.ask("/clusters/m/x", "Connection: Upgrade", "Upgrade: h2c").status == 200
    assert member.requests[0].get("Upgrade") is None


def test_draining_finishes_requests_and_ends_watches_between_events(new_stand, member):
    stand = new_stand(member.cluster(), shutdown={"grace": "60s"})
    quiet, _ = open_watch(stand, member)
    busy, busy_far = open_watch(stand, member)
    busy_far.send(chunk(EVENT[:9]))
    assert busy.read_chunk() == EVENT[:9]
    asking = stand.connect()
    asking.send(head("GET", "/clusters/m/x"))
    far = member.asked()

    drained = stand.drain()
    assert quiet.read_chunk() == b""
    busy_far.send(chunk(EVENT[9:]))
    assert (busy.read_chunk(), busy.read_chunk()) == (EVENT[9:], b"")
    far.send(OK)
    answer = asking.read_message()
    assert (answer.body, answer.get("Connection")) == (b"ok", "close")
    drained.result(30)


def test_logs_and_tunnels_that_outlast_the_grace_period_look_broken(stand, member):
    log, _ = open_watch(stand, member, LOG)
    tunnel, _ = open_tunnel(stand, member)
    stand.drain().result(30)
    for caller in (log, tunnel):
        with pytest.raises(Cut):
            caller.receive()


def test_a_reload_ends_only_the_watches_of_clusters_that_changed(new_stand, member):
    names = ("same", "tuned", "changed", "removed")
    stand = new_stand(*(member.cluster(name) for name in names))
    watches = {name: open_watch(stand, member, WATCH.replace("/m/", f"/{name}/")) for name in names}
    stand.reload(
        clusters=[
            member.cluster("same"),
            member.cluster("tuned", discovery={"ttl": "5s"}),
            member.cluster("changed", tls={"maxVersion": "1.2"}),
        ]
    )
    for name in ("changed", "removed"):
        assert watches[name][0].read_chunk() == b""
    for name in ("same", "tuned"):
        caller, far = watches[name]
        far.send(chunk(EVENT))
        assert caller.read_chunk() == EVENT
    assert stand.ask("/clusters/removed/x").status == 503
