import contextlib
import socket
import ssl

import pytest

from tests.lab.engines import BOTH_ENGINES
from tests.lab.pki import Authority
from tests.lab.processes import eventually, free_port
from tests.wire.peers import TIMEOUT, Cut, tls_context
from tests.wire.stand import wait_for_log

pytestmark = BOTH_ENGINES

OLD_TLS = {"minVersion": "1.2"}


@pytest.fixture
def new_stream(new_stand):
    def new(cluster, **tls):
        return new_stand(
            cluster, listeners=[{"mode": "stream", "cluster": "m", "tls": OLD_TLS | tls}]
        )

    return new


class HalfCloser:
    """TLS on memory buffers: an SSLSocket cannot read on after its own close_notify."""

    def __init__(self, sock, context, **side):
        sock.settimeout(TIMEOUT)
        self._sock, self._in, self._out = sock, ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._in, self._out, **side)
        self._drive(self._tls.do_handshake)

    def _drive(self, step):
        while True:
            try:
                return step()
            except ssl.SSLWantReadError:
                self._sock.sendall(self._out.read())
                data = self._sock.recv(2**16)
                self._in.write(data) if data else self._in.write_eof()

    def send_last(self, data):
        self._tls.write(data)
        with contextlib.suppress(ssl.SSLWantReadError):
            self._tls.unwrap()
        self._sock.sendall(self._out.read())

    def read_to_close(self):
        data = b""
        with contextlib.suppress(ssl.SSLZeroReturnError):
            while True:
                data += self._drive(self._tls.read)
        return data


@pytest.mark.parametrize(
    ("offered", "spoken", "agreed"),
    [(["h2", "x"], ["x", "h2"], "x"), (["h2"], [], None), ([], ["h2"], None)],
)
def test_an_old_caller_reaches_a_new_member_with_the_same_alpn(
    new_stream, new_member, offered, spoken, agreed
):
    member = new_member(lowest="1.3", highest="1.3", alpn=spoken)
    caller = new_stream(member.cluster()).connect(highest="1.2", alpn=offered)
    far = member.accept()
    assert (caller.sock.version(), far.sock.version()) == ("TLSv1.2", "TLSv1.3")
    assert caller.sock.selected_alpn_protocol() == far.sock.selected_alpn_protocol() == agreed
    far.send(b"server first")
    assert caller.read(12) == b"server first"
    sent = caller.fill(bytes(2**14), most=2**28)
    assert sent < 2**26
    assert far.read(sent) == bytes(sent)


def test_half_close_is_carried(new_stream, new_member):
    member = new_member(highest="1.3")
    stand = new_stream(member.cluster())
    context = tls_context(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(stand.ca_file)
    with socket.create_connection(("127.0.0.1", stand.ports[0])) as sock:
        caller = HalfCloser(sock, context, server_hostname="localhost")
        caller.send_last(b"question")
        far = member.accept()
        assert far.read_to_close() == b"question"
        far.send(b"answer")
        far.close()
        assert caller.read_to_close() == b"answer"
    eventually(lambda: not stand.report().running)


def test_a_break_on_one_side_is_a_break_on_the_other(new_stream, member):
    caller = new_stream(member.cluster()).connect()
    far = member.accept()
    far.send(b"part")
    assert caller.read(4) == b"part"
    far.drop()
    with pytest.raises(Cut):
        caller.receive()


def test_our_certificate_is_lent_only_to_a_verified_and_listed_caller(
    new_stream, new_member, member_ca, tmp_path
):
    callers, ours = Authority(tmp_path), member_ca.issue("gateway", client=True)
    member = new_member(client_ca=member_ca.cert_file)
    auth = {"mode": "lend", "certFile": ours.cert_file, "keyFile": ours.key_file}
    entry = member.cluster(auth=auth | {"allowedNames": ["apiserver"]})
    stand = new_stream(entry, clientCAFile=callers.cert_file)

    unlisted, foreign = (
        callers.issue("other", client=True),
        member_ca.issue("apiserver", client=True),
    )
    for pair in (None, unlisted, foreign):
        with contextlib.suppress(OSError):
            stand.connect(pair=pair).send(b"unearned")
        assert member.accept().is_closed()

    stand.connect(pair=callers.issue("apiserver", client=True)).send(b"earned")
    far = member.accept()
    assert far.read(6) == b"earned"
    assert far.sock.getpeercert()["subject"][0][0][1] == "gateway"


def test_the_next_endpoint_is_tried(new_stream, member):
    stand = new_stream(member.cluster(server=[f"127.0.0.1:{free_port()}", member.url]))
    stand.connect().send(b"hi")
    assert member.accept().read(2) == b"hi"


def test_streams_count_against_the_clusters_limit(new_stream, member, logged):
    stand = new_stream(member.cluster(limits={"maxStreams": 1}))
    first = stand.connect()
    first.send(b"hi")
    assert member.accept().read(2) == b"hi"  # or it would give way, as one within its handshake
    with pytest.raises(OSError, match=r"EOF|reset"):
        stand.connect()
    [line] = wait_for_log(logged, "stream failed")
    assert ("limits.maxStreams" in line["reason"], line["side"]) == (True, "gateway")
    first.drop()
    eventually(lambda: not stand.report().running)
    stand.connect()
    assert len(eventually(lambda: member.wires[1:])) == 1


def test_a_caller_that_stops_within_its_handshake_gives_way(new_stream, member):
    stand = new_stream(member.cluster(limits={"maxStreams": 1}))
    hello = ssl.MemoryBIO()
    with contextlib.suppress(ssl.SSLWantReadError):
        context = tls_context(ssl.PROTOCOL_TLS_CLIENT)
        context.wrap_bio(ssl.MemoryBIO(), hello, server_hostname="localhost").do_handshake()
    with socket.create_connection(("127.0.0.1", stand.ports[0]), TIMEOUT) as stalled:
        stalled.sendall(hello.read())
        assert stalled.recv(1)
        stand.connect().send(b"hi")
        assert (member.accept().is_closed(), member.accept().read(2)) == (True, b"hi")


def test_a_failed_member_handshake_is_explained_in_the_log(new_stream, member, logged):
    with pytest.raises(OSError, match=r"EOF|reset"):
        new_stream(member.cluster(tls={"minVersion": "1.3"})).connect()
    [line] = wait_for_log(logged, "stream failed")
    assert "tls.minVersion to 1.2" in line["reason"]


def test_a_cluster_that_lends_to_a_stream_is_on_no_route(new_stand, member, member_ca):
    pair, verifying = member_ca.issue("gateway", client=True), {"clientCAFile": member_ca.cert_file}
    auth = {"mode": "lend", "certFile": pair.cert_file, "keyFile": pair.key_file}
    listeners = [{"tls": verifying}, {"mode": "stream", "cluster": "m", "tls": verifying}]
    answer = new_stand(member.cluster(auth=auth), listeners=listeners).ask(pair=pair)
    assert "is for its stream listener" in answer.complaint
    assert member.wires == []


def test_a_connection_that_waited_through_a_reload_cannot_use_a_removed_ca(
    new_stream, member, tmp_path
):
    old, new = Authority(tmp_path / "old", "old"), Authority(tmp_path / "new", "new")
    stand = new_stream(member.cluster(), clientCAFile=old.cert_file)
    context = tls_context(ssl.PROTOCOL_TLS_CLIENT, pair=old.issue("jo", client=True))
    context.load_verify_locations(stand.ca_file)
    with socket.create_connection(("127.0.0.1", stand.ports[0]), TIMEOUT) as waiting:
        eventually(lambda: stand.report().connections == 1)
        tls = OLD_TLS | {"clientCAFile": new.cert_file}
        listener = {"mode": "stream", "cluster": "m", "tls": tls}
        stand.reload(clusters=[member.cluster()], listeners=[listener])
        with pytest.raises((ConnectionError, ssl.SSLEOFError)):
            context.wrap_socket(waiting, server_hostname="127.0.0.1")
