"""Certificate chains, on paths that the comparison with kubectl does not take."""

import socket

import pytest

from tests.lab.chains import REFUSED, Chain
from tests.lab.engines import BOTH_ENGINES
from tests.wire.legacy_front import LegacyFront
from tests.wire.peers import OK, Cut, Wire


def write(folder, name, *, client):
    chain = Chain(name, client=client)
    pair = chain.write_pair(folder / "pair")
    (folder / "bundle.crt").write_text(chain.bundle_text)
    return chain, pair, folder / "bundle.crt"


def test_one_address_may_serve_leaves_of_both_cas_in_turn(new_stand, new_member, tmp_path):
    chain, pair, bundle = write(tmp_path, "rotation, old CA", client=False)
    chain.sent = [chain.leaf(chain.bundle[1])]
    pairs = [pair, chain.write_pair(tmp_path / "other")]
    body = bytes(8 * 2**20)  # enough to pause and resume the slower transport
    answer = b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: %d\r\n\r\n" % len(body)
    member = new_member(pair=pair, answer=answer + body)
    stand = new_stand(member.cluster(tls={"caFile": bundle}))
    for pair in pairs * 2:
        member.context.load_cert_chain(pair.cert_file, pair.key_file)
        assert stand.ask().body == body


@pytest.mark.parametrize("version", ["1.2", "1.3"])
def test_a_caller_of_the_second_ca_may_send_a_name_and_resume(
    new_stand, new_member, tmp_path, version
):
    _, pair, bundle = write(tmp_path, "rotation, new CA", client=True)
    (tmp_path / "token").write_text("ours")
    member = new_member(answer=OK)
    auth = {"mode": "impersonate", "tokenFile": tmp_path / "token"}
    tls = {"clientCAFile": bundle, "minVersion": "1.2", "sessionTickets": True}
    stand = new_stand(member.cluster(auth=auth, hosts=["m.example"]), listeners=[{"tls": tls}])
    first = stand.connect(pair=pair, name="m.example", highest=version)
    assert first.ask("GET", "/x").status == 200
    plain = socket.create_connection(("127.0.0.1", stand.ports[0]))
    wrap = first.sock.context.wrap_socket
    with wrap(plain, server_hostname="m.example", session=first.sock.session) as second:
        assert Wire(second).ask("GET", "/x").status == 200
        assert second.session_reused
    assert stand.ask(highest=version).status == 200
    assert [each.get("Impersonate-User") for each in member.requests] == ["peer", "peer", None]


def callers_stand(new_stand, new_member, bundle):
    listeners = [{"tls": {"clientCAFile": bundle}}]
    return new_stand(new_member(answer=OK).cluster(), listeners=listeners)


@pytest.mark.parametrize("engine", ["boringssl"])
@pytest.mark.parametrize("name", REFUSED)
def test_boringssl_refuses_the_callers_that_go_refuses(new_stand, new_member, tmp_path, name):
    _, pair, bundle = write(tmp_path, name, client=True)
    stand = callers_stand(new_stand, new_member, bundle)
    with pytest.raises((OSError, Cut)):
        stand.ask(pair=pair)
    assert stand.ask().status == 200


@BOTH_ENGINES
@pytest.mark.parametrize(
    "name", ["intermediate", "intermediate as the anchor", "CA for any purpose"]
)
def test_a_ca_vouches_for_callers_within_its_limits(new_stand, new_member, tmp_path, name):
    _, pair, bundle = write(tmp_path, name, client=True)
    assert callers_stand(new_stand, new_member, bundle).ask(pair=pair).status == 200


@BOTH_ENGINES
@pytest.mark.parametrize("name", ["leaf named as its CA", "self-signed leaf in the bundle"])
def test_a_leaf_in_the_bundle_vouches_only_for_itself(new_stand, new_member, tmp_path, name):
    chain, pair, bundle = write(tmp_path, name, client=True)
    bundle.write_text(str(chain.sent[0]))
    stand = callers_stand(new_stand, new_member, bundle)
    assert stand.ask(pair=pair).status == 200
    chain.sent.insert(0, chain.leaf(chain.sent[0], name="admin"))
    with pytest.raises((OSError, Cut)):
        stand.ask(pair=chain.write_pair(tmp_path / "forged"))


def test_a_verified_leaf_vouches_for_no_other_caller(new_stand, new_member, tmp_path):
    chain, pair, bundle = write(tmp_path, "leaf named as its CA", client=True)
    stand = callers_stand(new_stand, new_member, bundle)
    assert stand.ask(pair=pair).status == 200
    chain.sent.insert(0, chain.leaf(chain.sent[0]))
    with pytest.raises((OSError, Cut)):
        stand.ask(pair=chain.write_pair(tmp_path / "forged"))


def test_a_wildcard_that_only_go_takes_is_explained(new_stand, new_member, member_ca):
    member = new_member(answer=OK, pair=member_ca.issue("m", hosts=["*.internal", "localhost"]))
    stand = new_stand(member.cluster(tls={"serverName": "api.internal"}))
    assert "tls.serverName" in stand.ask().complaint
    assert "no wildcard such as *.internal" in stand.report().clusters["m"].last_error[1]


def test_a_front_without_secure_renegotiation_needs_its_setting(new_stand, own, member_ca):
    front = own(LegacyFront(member_ca.issue("front")))
    entry = {"server": front.url, "tls": {"caFile": member_ca.cert_file}}
    allowed = {"name": "allowed", "tls": entry["tls"] | {"allowLegacyServer": True}}
    stand = new_stand(entry | {"name": "m"}, entry | allowed)
    assert stand.ask("/clusters/allowed/x").body == b"ok"
    complaint = stand.ask().complaint
    assert "RFC 5746" in complaint
    assert "set tls.allowLegacyServer" in complaint
