"""An error gives a stranger the cause and the setting, and nothing about the fleet."""

import re

import pytest

from gateway.http.failures import Failure
from gateway.proxy.routes import Routes
from tests.lab.pki import Authority
from tests.lab.processes import eventually, free_port
from tests.wire.peers import OK, Server
from tests.wire.proxy_peer import Proxy

# Every name in these tests that belongs to the fleet has "hidden" in it.
PARTICULARS = re.compile(r"hidden|127\.0\.0|:\d{4}|CN=|\b20\d\d-|TLS 1\.|TLS_|-bit|SHA-1")


@pytest.fixture(scope="module")
def callers_ca(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("callers"), "callers-ca")


@pytest.fixture
def faults(new_member, member_ca, own, tmp_path):
    """Clusters that each fail in another way, with the setting that their error must name."""

    def showing(name="hidden", **options):
        return new_member(answer=OK, pair=member_ca.issue(name, **options))

    def through(scheme, pair=None, refusal=None):
        port = own(Proxy(scheme, good.port, pair, refusal)).port
        return good.cluster(proxyURL=f"{scheme}://127.0.0.1:{port}")

    good, other_ca = showing(), Authority(tmp_path, "hidden-ca")
    small_ca = Authority(tmp_path / "small", "hidden-small-ca", "rsa1024")
    cbc = new_member(answer=OK, ciphers="ECDHE-ECDSA-AES128-SHA")
    hangs_up = new_member(answer=lambda request: request.wire.drop() or b"")
    silent, closed = (f"127.0.0.1:{port}" for port in (own(Server()).port, free_port()))
    return [
        (good.cluster(server=closed), "`server`"),
        (good.cluster(server=silent, timeouts={"connect": "300ms"}), "timeouts.connect"),
        (new_member().cluster(timeouts={"request": "300ms"}), "timeouts.request"),
        (hangs_up.cluster(), "closed the connection"),
        (good.cluster(tls={"caFile": other_ca.cert_file}), "tls.caFile"),
        (showing(hosts=["hidden.example"]).cluster(), "tls.serverName"),
        (showing(hosts=()).cluster(), "tls.allowCommonName"),
        (showing(expired=True).cluster(), "renew"),
        (showing(sha1=True).cluster(), "tls.securityLevel"),
        (showing(client=True).cluster(), "reissue"),
        (new_member(small_ca, answer=OK).cluster(), "tls.securityLevel"),
        (good.cluster(tls={"minVersion": "1.3"}), "tls.minVersion"),
        (cbc.cluster(), "tls.cipherSuites"),
        (new_member(client_ca=other_ca.cert_file).cluster(), "auth.certFile"),
        (good.cluster(proxyURL=f"http://{closed}"), "proxyURL"),
        (through("http", refusal=b"HTTP/1.1 407 Who\r\n\r\n"), "proxyHeaders"),
        (through("https", other_ca.issue("hidden-proxy")), "proxyCAFile"),
    ]


def told(answer):
    assert answer.status >= 500
    return f"{answer.complaint} {answer.all('Warning')}"


def test_particulars_go_to_the_log_the_status_and_a_verified_caller_alone(
    new_stand, faults, callers_ca, logged
):
    clusters = [{**cluster, "name": f"c{at}"} for at, (cluster, _) in enumerate(faults)]
    stand = new_stand(*clusters, listeners=[{"tls": {"clientCAFile": callers_ca.cert_file}}])
    jo = callers_ca.issue("jo", client=True)
    for at, (_, setting) in enumerate(faults):
        pods = f"/clusters/c{at}/api/v1/pods"
        for text in (
            told(stand.ask(pods, "Authorization: Bearer any", method="POST")),
            told(stand.ask(f"/clusters/c{at}/apis")),
        ):
            assert setting in text
            assert not PARTICULARS.search(text), text
        assert "127.0.0.1:" in told(stand.ask(pods, pair=jo))
        assert "127.0.0.1:" in stand.report().clusters[f"c{at}"].last_error[1]
    reasons = [entry["reason"] for entry in logged if entry["event"] == "request failed"]
    assert [reason for reason in reasons if "127.0.0.1:" not in reason] == []


def test_an_endpoint_that_is_known_to_be_silent_is_not_named(new_stand, member, own):
    server = f"127.0.0.1:{own(Server()).port}"
    stand = new_stand(member.cluster(server=server, timeouts={"connect": "300ms"}))
    text = eventually(lambda: "no endpoint" in (text := told(stand.ask())) and text)
    assert "timeouts.connect" in text
    assert not PARTICULARS.search(text)


def test_a_certificate_that_may_not_use_the_cluster_is_a_strangers(
    new_stand, member, callers_ca, tmp_path
):
    (tmp_path / "token").write_text("t")
    auth = {"mode": "lend", "tokenFile": tmp_path / "token", "allowedNames": ["jo"]}
    listeners = [{"tls": {"clientCAFile": callers_ca.cert_file}}]
    stand = new_stand(member.cluster(auth=auth), listeners=listeners)
    member.stop()
    for name, is_told in (("jo", True), ("sam", False)):
        pair = callers_ca.issue(name, client=True)
        answer = stand.ask("/clusters/m/x", "Authorization: Bearer any", pair=pair)
        assert (str(member.port) in told(answer)) == is_told


@pytest.mark.parametrize(
    ("why", "setting"),
    [
        ("/hidden/config:3: tls.caFile: cannot read /hidden/skewgate/ca.crt", "tls.caFile"),
        ("skewgate/tls-server-name: hidden.example:1 is no host", "skewgate/tls-server-name"),
        ("hidden.example is odd", "its settings"),
    ],
)
def test_a_cluster_that_is_not_served_shows_only_the_settings_at_fault(why, setting):
    with pytest.raises(Failure) as raised:
        Routes({}, {"m": why}).find(b"/clusters/m/x", "", None)
    assert raised.value.public == f'cluster "m" is not served; check {setting}'
    assert why in raised.value.message
