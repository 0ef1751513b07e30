"""Who a request is sent as, seen from the member."""

import ssl
import time
from datetime import timedelta

import pytest

from tests.lab.engines import BOTH_ENGINES
from tests.lab.pki import Authority
from tests.lab.processes import eventually
from tests.wire.peers import OK, WATCHING, Cut, chunk, head

pytestmark = BOTH_ENGINES


@pytest.fixture(scope="module")
def callers_ca(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("callers"), "callers-ca")


@pytest.fixture
def member(new_member, member_ca):
    member = new_member(answer=OK, client_ca=member_ca.cert_file)
    member.context.verify_mode = ssl.CERT_OPTIONAL
    return member


@pytest.fixture
def config(member, member_ca, callers_ca):
    pair = member_ca.issue("gateway", client=True)

    def config(mode, trusted=callers_ca.cert_file, **auth):
        auth = {"mode": mode, "certFile": pair.cert_file, "keyFile": pair.key_file, **auth}
        listeners = [{"tls": {"clientCAFile": trusted}}]
        return {"clusters": [member.cluster(auth=auth)], "listeners": listeners}

    return config


def sent_as(request):
    certificate = request.wire.sock.getpeercert()
    return certificate and certificate["subject"][0][0][1]


def test_our_certificate_is_only_on_the_connections_of_callers_who_earned_it(
    new_stand, config, member, callers_ca
):
    stand, jo = new_stand(**config("lend")), callers_ca.issue("jo", client=True)
    for _ in range(2):
        stand.ask(pair=jo)
        stand.ask()
        stand.ask("/clusters/m/x", "Authorization: Bearer own", pair=jo)
    assert [sent_as(request) for request in member.requests] == ["gateway", None, None] * 2
    assert len(member.wires) == 2


def test_a_certificate_becomes_impersonation_and_front_proxy_headers_go(
    new_stand, config, member, callers_ca
):
    jo = callers_ca.issue("jö", groups=["a,b", "c"], client=True)
    new_stand(**config("impersonate")).ask("/clusters/m/x", "X-Remote-User: admin", pair=jo)
    [request] = member.requests
    assert request.get("Impersonate-User").encode("latin-1").decode() == "jö"
    assert request.all("Impersonate-Group") == ["a,b", "c"]
    assert request.get("X-Remote-User") is None


@pytest.mark.parametrize("name", [" admin", "jo\r\nImpersonate-Group: system:masters"])
def test_a_name_that_a_header_would_change_is_refused(new_stand, config, member, callers_ca, name):
    answer = new_stand(**config("impersonate")).ask(pair=callers_ca.issue(name, client=True))
    assert answer.status == 401
    assert member.requests == []


def test_a_serving_certificate_of_the_same_ca_is_no_client_certificate(
    new_stand, config, member, callers_ca
):
    with pytest.raises((OSError, Cut)):
        new_stand(**config("lend")).ask(pair=callers_ca.issue("some-server"))
    assert member.requests == []


def test_a_certificate_that_expires_while_connected_stops_counting(new_stand, config, callers_ca):
    stand = new_stand(**config("lend"))
    brief = callers_ca.issue("jo", client=True, lifetime=timedelta(seconds=4))
    caller = stand.connect(pair=brief)
    assert caller.ask("GET", "/clusters/m/x").status == 200
    eventually(lambda: time.time() > brief.certificate.not_valid_after_utc.timestamp())
    assert "has expired" in caller.ask("GET", "/clusters/m/x").complaint


def test_removing_a_ca_ends_its_callers_connections_and_adding_one_does_not(
    new_stand, config, callers_ca, tmp_path
):
    stand = new_stand(**config("lend"))
    verified, other = stand.connect(pair=callers_ca.issue("jo", client=True)), stand.connect()
    assert [caller.ask("GET", "/clusters/m/x").status for caller in (verified, other)] == [200, 200]
    second, both = Authority(tmp_path), tmp_path / "both.crt"
    both.write_text(callers_ca.cert_file.read_text() + second.cert_file.read_text())
    stand.reload(**config("lend", trusted=both))
    assert [caller.ask("GET", "/clusters/m/x").status for caller in (verified, other)] == [200, 200]
    stand.reload(**config("lend", trusted=second.cert_file))
    assert verified.is_closed()
    assert other.ask("GET", "/clusters/m/x").status == 200


def test_a_replaced_credential_is_used_and_the_old_connections_retire(
    new_stand, config, member, member_ca, callers_ca, tmp_path
):
    token = tmp_path / "token"
    token.write_text("first\n")
    settings, jo = config("lend", tokenFile=token), callers_ca.issue("jo", client=True)
    member.answer = lambda request: WATCHING if "watch" in request.target else OK
    stand = new_stand(**settings)
    watcher = stand.connect(pair=jo)
    watcher.send(head("GET", "/clusters/m/api/v1/pods?watch=1"))
    watcher.read_head()
    stand.ask(pair=jo)

    token.write_text("second\n")
    renewed, auth = member_ca.issue("renewed", client=True), settings["clusters"][0]["auth"]
    auth["certFile"].write_bytes(renewed.cert_file.read_bytes())
    auth["keyFile"].write_bytes(renewed.key_file.read_bytes())
    stand.reload(**settings)
    stand.ask(pair=jo)

    watch, before, after = member.requests
    assert (sent_as(before), before.get("Authorization")) == ("gateway", "Bearer first")
    assert (sent_as(after), after.get("Authorization")) == ("renewed", "Bearer second")
    eventually(lambda: before.wire in member.closed)
    watch.wire.send(chunk(b"event\n"))
    assert watcher.read_chunk() == b"event\n"
