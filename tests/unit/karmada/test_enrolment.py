import pytest

from gateway.errors import CommandError
from gateway.karmada.model import bundles, patches
from gateway.karmada.model.objects import ClusterObject, Trust
from gateway.karmada.model.patches import GatewayRoute
from gateway.kube.codec.patches import merge_patch
from gateway.text import hide_password
from gateway.tls.authority import Authority

OURS, NEXT, THEIRS = (Authority.create().bundle for _ in range(3))
STANDALONE = GatewayRoute("standalone", "https://gateway.example:8443")
CONNECT = GatewayRoute("connect", "http://gateway.example:15443")


def cluster(**spec):
    secret = {"namespace": "karmada-cluster", "name": "m1"}
    spec = {"apiEndpoint": "https://m1.example:6443", "secretRef": secret} | spec
    return {"metadata": {"name": "m1", "annotations": {}}, "spec": spec}


def enrolled(document, route):
    patches.check_fit(ClusterObject.of(document), route)
    for step in (patches.record, patches.switch):
        document = merge_patch(document, step(ClusterObject.of(document), route))
    return document


def restored(document):
    return merge_patch(document, patches.restore(ClusterObject.of(document)))


def after(trust, patch):
    return Trust.of(merge_patch({}, patch)) if patch else trust


@pytest.mark.parametrize("route", [STANDALONE, CONNECT])
@pytest.mark.parametrize(
    "spec",
    [
        {},
        {"proxyURL": "http://bastion:3128", "proxyHeader": {"X-A": "b"}},
        {"apiEndpoint": "https://rancher.example/k8s/clusters/m1"},
    ],
)
def test_enrolling_twice_is_once_and_unenrolling_restores(route, spec):
    once = enrolled(cluster(**spec), route)
    assert patches.current_route(ClusterObject.of(once)) == route.url
    assert enrolled(once, route) == once
    assert restored(once) == cluster(**spec)


def test_karmada_does_not_take_the_members_proxy_to_the_gateway():
    document = enrolled(cluster(proxyURL="http://bastion:3128"), STANDALONE)
    assert "proxyURL" not in document["spec"]
    assert document["metadata"]["annotations"]["skewgate/proxy-url"] == "http://bastion:3128"


@pytest.mark.parametrize("route", [STANDALONE, CONNECT])
def test_moving_to_another_gateway_keeps_the_members_own_address(route):
    moved = GatewayRoute(route.mode, route.url.replace("gateway", "other"))
    assert restored(enrolled(enrolled(cluster(), route), moved)) == cluster()


def test_an_endpoint_set_by_hand_since_is_the_members_new_one():
    moved = {"apiEndpoint": "https://moved.example"}
    edited = merge_patch(enrolled(cluster(), STANDALONE), {"spec": moved})
    assert restored(edited) == cluster(**moved)
    assert restored(enrolled(edited, STANDALONE)) == cluster(**moved)
    with pytest.raises(CommandError, match="edited meanwhile"):
        patches.switch(ClusterObject.of(edited), STANDALONE)


@pytest.mark.parametrize(
    ("document", "route", "fix"),
    [
        (cluster(apiEndpoint=f"{STANDALONE.url}/clusters/m1/"), STANDALONE, "skewgate/endpoint"),
        (cluster(proxyURL=CONNECT.url), CONNECT, "remove it first"),
        (cluster(proxyURL="http://bastion"), GatewayRoute("transparent"), "--mode standalone"),
        (cluster(secretRef=None, syncMode="Pull"), STANDALONE, "--report-secrets"),
        (cluster(apiEndpoint="", syncMode="Pull"), STANDALONE, "--cluster-api-endpoint"),
        (enrolled(cluster(), CONNECT), STANDALONE, "unenroll m1"),
    ],
)
def test_what_cannot_work_is_refused_with_its_fix(document, route, fix):
    with pytest.raises(CommandError, match=fix):
        patches.check_fit(ClusterObject.of(document), route)


@pytest.mark.parametrize(
    "bundle",
    [THEIRS, THEIRS.rstrip(), b"# prod\r\n" + THEIRS.replace(b"\n", b"\r\n"), THEIRS + OURS],
    ids=["plain", "no last newline", "comment and CRLF", "ours by hand"],
)
def test_a_bundle_comes_back_byte_for_byte_after_a_rotation(bundle):
    trust = Trust(bundle)
    for ca in (OURS, OURS + NEXT, NEXT):
        trust = after(trust, patches.add_trust(trust, ca))
        trust = after(trust, patches.drop_trust(trust, keep=ca))
        assert bundles.read(trust.bundle) == bundles.read(bundle + b"\n" + ca)
        assert b"-----END CERTIFICATE----------BEGIN" not in trust.bundle
    assert after(trust, patches.drop_trust(trust)) == Trust(bundle)


def test_a_ca_added_after_ours_stays_on_a_line_of_its_own():
    trust = Trust(THEIRS.rstrip())
    trust = after(trust, patches.add_trust(trust, OURS))
    assert bundles.remove(trust.bundle + NEXT, trust.added) == THEIRS + NEXT


def test_the_members_own_ca_is_not_taken_for_the_gateways():
    with pytest.raises(CommandError, match="--ca-file"):
        patches.add_trust(Trust(THEIRS), THEIRS)


def test_a_proxys_password_is_not_shown():
    assert hide_password("url: http://me:p@ss@bastion:1/") == "url: http://(hidden)@bastion:1/"
