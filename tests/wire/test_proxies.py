"""Members behind a proxyURL."""

import pytest

from tests.wire.peers import OK, Cut, head
from tests.wire.proxy_peer import Proxy
from tests.wire.stand import wait_for_log


@pytest.mark.parametrize("scheme", ["http", "https", "socks5"])
def test_requests_and_upgrades_honour_proxy_server_name_and_path(
    new_stand, new_member, member_ca, own, scheme
):
    member = new_member(pair=member_ca.issue("member", hosts=["kubernetes"]))
    proxy = own(Proxy(scheme, member.port, member_ca.issue("proxy")))
    entry = member.cluster(
        server="https://member.invalid:6443/base",
        tls={"serverName": "kubernetes"},
        proxyURL=f"{scheme}://jo:p%40ss@127.0.0.1:{proxy.port}",
        proxyHeaders={"X-Key": "k"},
    )
    caller = new_stand(entry).connect()
    caller.send(head("GET", "/clusters/m/x"))
    far = member.accept()
    request = far.read_head()
    assert (request.target, request.get("Host")) == ("/base/x", "member.invalid:6443")
    far.send(OK)
    assert caller.read_message().body == b"ok"

    caller.send(head("GET", "/clusters/m/exec", "Connection: Upgrade", "Upgrade: websocket"))
    assert far.read_head().target == "/base/exec"
    far.send(b"HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\nhi")
    assert (caller.read_head().status, caller.read(2)) == (101, b"hi")
    secrets = (b"jo", b"p@ss") if scheme == "socks5" else ("Basic am86cEBzcw==", "k")
    assert proxy.asked == [("member.invalid:6443", *secrets)]


def test_a_refusing_proxy_is_named_without_its_password(new_stand, member, own, logged):
    proxy = own(Proxy("http", member.port, refusal=b"HTTP/1.1 407 Who\r\n\r\n"))
    answer = new_stand(member.cluster(proxyURL=f"http://jo:secret@127.0.0.1:{proxy.port}")).ask()
    assert answer.status == 502
    [line] = wait_for_log(logged, "request failed")
    assert f"the proxy http://127.0.0.1:{proxy.port} answered 407" in line["reason"]
    assert "secret" not in answer.complaint + str(logged)


def test_a_failed_handshake_is_explained_through_the_proxy(new_stand, member, own):
    proxy = f"127.0.0.1:{own(Proxy('http', member.port)).port}"
    answer = new_stand(member.cluster(proxyURL=proxy, tls={"minVersion": "1.3"})).ask()
    assert "lower tls.minVersion" in answer.complaint


def test_a_handshake_that_an_https_proxy_cuts_short_has_failed(new_stand, member, member_ca, own):
    class HangsUp(Proxy):
        def _connect(self, wire):
            super()._connect(wire)
            wire.receive()
            wire.drop()
            raise Cut

    proxy = own(HangsUp("https", member.port, member_ca.issue("proxy")))
    answer = new_stand(member.cluster(proxyURL=f"https://127.0.0.1:{proxy.port}")).ask()
    assert answer.status == 502
    assert "TLS handshake with the member" in answer.complaint
