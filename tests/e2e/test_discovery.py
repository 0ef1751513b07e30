"""The discovery cache before real API servers."""

import gzip
import json
import time
import uuid

import pytest

from gateway.kube.discovery import aggregated
from tests.lab.cluster import ADMIN_TOKEN, TOKENS, VIEWER_TOKEN
from tests.lab.kubectl import Kubectl
from tests.lab.processes import eventually
from tests.lab.programs import program

CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
API_SERVICES = "/apis/apiregistration.k8s.io/v1/apiservices"
V2 = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"
AGGREGATED = {"Accept": f"{V2},application/json"}
SPARE_TOKEN = "spare-token"


@pytest.fixture(scope="module")
def old(lab, tmp_path_factory):
    """A 1.16 that these tests may break, and whose audit log counts what reaches it."""
    folder = tmp_path_factory.mktemp("old")
    policy = {"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [{"level": "Metadata"}]}
    (folder / "policy.json").write_text(json.dumps(policy))
    (folder / "tokens.csv").write_text(f"{TOKENS}{SPARE_TOKEN},spare,3\n")
    flags = [
        f"--audit-policy-file={folder / 'policy.json'}",
        f"--audit-log-path={folder / 'audit.log'}",
        f"--token-auth-file={folder / 'tokens.csv'}",
    ]
    member = lab.new_member("1.16", flags)
    member.audit_log, member.token_file = folder / "audit.log", folder / "tokens.csv"
    return member


@pytest.fixture
def before(start_gateway):
    """before(member) is a gateway that serves it as "m", with entries that outlast any test."""

    def start(member, *, workers=1, ttl="10m", translate=True):
        settings = {} if translate else {"translate": {"enabled": False}}
        cluster = member.cluster("m", discovery={"ttl": ttl}, **settings)
        return start_gateway({"workers": workers, "clusters": [cluster]})

    return start


def get(gateway, path, token=ADMIN_TOKEN, headers=None):
    return gateway.request("m", "GET", path, token=token, headers=headers)


def requested_by(member, agent):
    events = map(json.loads, member.audit_log.read_text().split("\n")[:-1])
    return [
        event["requestURI"]
        for event in events
        if event["stage"] == "RequestReceived" and event.get("userAgent", "").startswith(agent)
    ]


def kubectl_requests(member):
    return len(requested_by(member, "kubectl/"))


def api_resources(folder, url, ca_file):
    """What a kubectl with an empty cache prints, and how many requests it makes."""
    result = Kubectl(folder, url, ca_file).run("api-resources", "-o", "wide", "-v=6")
    return result.stdout, result.stderr.count('"Response" verb="GET"')


def freshness(reply):
    return {
        group["metadata"]["name"]: group["versions"][0]["freshness"]
        for group in reply.json()["items"]
    }


def new_crd():
    group = f"g{uuid.uuid4().hex[:8]}.example.com"
    schema = {"openAPIV3Schema": {"type": "object"}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"widgets.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"plural": "widgets", "kind": "Widget"},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        },
    }


def test_api_resources_takes_two_requests_for_34_and_none_when_warm(old, before, tmp_path):
    gateway = before(old, translate=False)
    direct, requests = api_resources(tmp_path, old.url, old.ca_file)
    assert requests == 34

    for cost_to_member in (34, 0):
        so_far = kubectl_requests(old)
        assert api_resources(tmp_path, gateway.url("m"), gateway.ca_file) == (direct, 2)
        assert kubectl_requests(old) - so_far == cost_to_member

    for result in ("miss", "hit"):
        assert gateway.metric("skewgate_discovery_cache_total", cluster="m", result=result) == 2
        gateway.wait_for_log(cache=result)
    # One connection for the indexes, and one that all groups share.
    assert gateway.metric("skewgate_tls_handshakes_total", cluster="m", side="member") == 2


def test_translation_adds_one_request_to_api_resources_and_none_when_warm(old, before, tmp_path):
    gateway = before(old)
    for cost_to_member in (35, 0):
        so_far = kubectl_requests(old)
        printed, requests = api_resources(tmp_path, gateway.url("m"), gateway.ca_file)
        assert ("policy/v1 " in printed, requests) == (True, 2)
        assert kubectl_requests(old) - so_far == cost_to_member
    for result in ("miss", "hit"):
        assert gateway.metric("skewgate_discovery_cache_total", cluster="m", result=result) == 2


@pytest.mark.parametrize("release", ["1.18", "1.34"])
def test_api_resources_prints_the_same_on_later_members(lab, before, tmp_path, release):
    member = lab.member(release)
    gateway = before(member, translate=release == "1.34")
    direct, _ = api_resources(tmp_path, member.url, member.ca_file)
    assert api_resources(tmp_path, gateway.url("m"), gateway.ca_file) == (direct, 2)


@pytest.mark.parametrize("root", ["/api", "/apis"])
def test_what_we_build_from_a_current_members_legacy_documents_is_its_own(lab, root):
    member = lab.member("1.34")

    def listing(name):
        legacy = member.request("GET", name.path.decode()).body
        return name, aggregated.Listing(aggregated.read_resources(legacy), current=True)

    def built_in(document):
        # For a custom resource the server spells out the group and version that are implied.
        names = {crd["spec"]["group"] for crd in member.request("GET", CRDS).json()["items"]}
        items = [each for each in document["items"] if each["metadata"].get("name") not in names]
        return document | {"items": items}

    names = aggregated.read_index(root.encode(), member.request("GET", root).body)
    ours = aggregated.render("v2", map(listing, names))
    its_own = member.request("GET", root, headers=AGGREGATED).json()
    assert built_in(json.loads(ours)) == built_in(its_own)
    assert b'"subresource":"scale"' in ours


@pytest.mark.parametrize(
    ("release", "path"), [("1.16", "/openapi/v2"), ("1.34", "/openapi/v3/api/v1")]
)
def test_openapi_is_cached_by_encoding_with_the_members_etag(lab, before, release, path):
    member = lab.member(release)
    gateway = before(member, translate=release == "1.34")
    direct = member.request("GET", path)
    for _ in range(2):
        assert get(gateway, path).body == direct.body
        packed = get(gateway, path, headers={"Accept-Encoding": "gzip"})
        unpack = gzip.decompress if packed.headers["Content-Encoding"] else bytes
        assert unpack(packed.body) == direct.body
    assert get(gateway, path, headers={"If-None-Match": direct.headers["ETag"]}).status == 304
    assert gateway.metric("skewgate_discovery_cache_total", result="hit") == 3


def test_a_second_caller_is_admitted_by_the_members_304(old, before):
    gateway = before(old)
    first = get(gateway, "/openapi/v2")
    second = get(gateway, "/openapi/v2", VIEWER_TOKEN)
    assert (second.status, second.body) == (200, first.body)
    eventually(lambda: '"code":304' in old.audit_log.read_text(), what="a 304 in the audit log")


def test_a_warm_cache_gives_strangers_the_members_own_answer(old_or_new_member, before):
    member = old_or_new_member
    gateway = before(member)
    strangers = [
        (None, {}, 403),
        ("wrong", {}, 401),
        (VIEWER_TOKEN, {"Impersonate-User": "admin"}, 403),
        (ADMIN_TOKEN, {"Impersonate-User": "system:anonymous"}, 403),
    ]
    for path in ("/apis", "/apis/apps/v1", "/openapi/v2"):
        assert {get(gateway, path, t, AGGREGATED).status for t in (ADMIN_TOKEN, VIEWER_TOKEN)} == {
            200
        }
        for token, impersonation, status in strangers:
            headers = AGGREGATED | impersonation
            direct = member.request("GET", path, token=token, headers=headers)
            reply = get(gateway, path, token, headers)
            assert (reply.status, reply.body) == (status, direct.body)


@pytest.mark.parametrize("release", ["1.16", "1.18", "1.34"])
def test_an_object_can_be_applied_straight_after_its_crd(lab, before, tmp_path, release):
    member = lab.member(release)
    gateway = before(member, workers=2)
    kubectl = Kubectl(tmp_path, gateway.url("m"), gateway.ca_file)
    crd = new_crd()
    group = crd["spec"]["group"]

    def misses_after_asking():
        for path in ("/apis", "/api"):
            assert get(gateway, path, headers=AGGREGATED).status == 200
        return gateway.metric("skewgate_discovery_cache_total", result="miss") >= 4

    eventually(misses_after_asking, what="both workers to hold both documents")
    kubectl.run("api-resources")
    try:
        kubectl.run("apply", "-f", "-", input=crd)
        widget = {"apiVersion": f"{group}/v1", "kind": "Widget", "metadata": {"name": "first"}}
        assert "created" in kubectl.run("apply", "-f", "-", input=widget).stdout
        for _ in range(12):  # each is a new connection, to whichever worker
            assert group in freshness(get(gateway, "/apis", headers=AGGREGATED))
    finally:
        member.request("DELETE", f"{CRDS}/widgets.{group}")
        eventually(lambda: group not in member.request("GET", "/apis").text)


def test_an_aggregated_api_that_is_down_spoils_nothing_else_and_recovers(old, before, tmp_path):
    crd = new_crd()
    group = crd["spec"]["group"]
    spec = {
        "group": group,
        "version": "v1",
        "service": {"namespace": "default", "name": "missing"},
        "insecureSkipTLSVerify": True,
        "groupPriorityMinimum": 100,
        "versionPriority": 100,
    }
    old.create(API_SERVICES, {"metadata": {"name": f"v1.{group}"}, "spec": spec})
    eventually(lambda: old.request("GET", f"/apis/{group}/v1").status == 503)
    gateway = before(old)

    groups = freshness(get(gateway, "/apis", headers=AGGREGATED))
    assert (groups.pop(group), set(groups.values())) == ("Stale", {"Current"})
    assert get(gateway, f"/apis/{group}/v1").status == 503
    listed = Kubectl(tmp_path, gateway.url("m"), gateway.ca_file).run("api-resources")
    assert "deployments" in listed.stdout

    # Mended behind the gateway's back, so that only an uncached error can explain the recovery.
    old.request("DELETE", f"{API_SERVICES}/v1.{group}")
    old.create(CRDS, crd)
    eventually(lambda: old.request("GET", f"/apis/{group}/v1").status == 200)
    assert freshness(get(gateway, "/apis", headers=AGGREGATED))[group] == "Current"
    assert get(gateway, f"/apis/{group}/v1").status == 200
    old.request("DELETE", f"{CRDS}/widgets.{group}")
    eventually(lambda: group not in old.request("GET", "/apis").text)


class Poller:
    """Reads the version and aggregated discovery as Karmada does, each time after the TTL."""

    TTL = 0.5

    def __init__(self, member, before):
        self.member, self.gateway = member, before(member, ttl=f"{self.TTL}s")

    def poll(self):
        """The resources of each group version, and the requests that reached the member."""
        time.sleep(self.TTL)
        agent = f"poll-{uuid.uuid4().hex}"
        headers = {"User-Agent": agent}
        assert get(self.gateway, "/version", headers=headers).status == 200
        replies = [get(self.gateway, p, headers=headers | AGGREGATED) for p in ("/api", "/apis")]
        served = {
            f"{group['metadata'].get('name', '')}/{version['version']}": {
                each["resource"] for each in version.get("resources", [])
            }
            for reply in replies
            for group in reply.json()["items"]
            for version in group["versions"]
        }
        return served, set(requested_by(self.member, agent))


INDEXES = {"/version", "/api", "/apis"}


def test_a_refresh_asks_only_what_can_have_changed_and_shows_each_change(old, before):
    poller, crd = Poller(old, before), new_crd()
    group = crd["spec"]["group"]
    first, asked = poller.poll()
    assert len(asked) == 35
    assert poller.poll() == (first, INDEXES)

    sibling = json.loads(json.dumps(crd).replace("idget", "adget"))
    expected = set()
    for each in (crd, sibling):
        old.create(CRDS, each)
        expected.add(plural := each["spec"]["names"]["plural"])
        eventually(lambda name=plural: name in old.request("GET", f"/apis/{group}/v1").text)
        served, asked = poller.poll()
        assert (served[f"{group}/v1"], asked) == (expected, INDEXES | {f"/apis/{group}/v1"})

    service = {"namespace": "default", "name": "missing"}
    spec = {"group": group, "version": "v2", "service": service, "insecureSkipTLSVerify": True}
    spec |= {"groupPriorityMinimum": 100, "versionPriority": 100}
    old.create(API_SERVICES, {"metadata": {"name": f"v2.{group}"}, "spec": spec})
    eventually(lambda: f"{group}/v2" in old.request("GET", "/apis").text)
    served, asked = poller.poll()
    assert served[f"{group}/v2"] == set()
    assert asked == INDEXES | {f"/apis/{group}/v1", f"/apis/{group}/v2"}

    old.request("DELETE", f"{API_SERVICES}/v2.{group}")
    for plural in expected:
        old.request("DELETE", f"{CRDS}/{plural}.{group}")
    eventually(lambda: group not in old.request("GET", "/apis").text)
    assert poller.poll() == (first, INDEXES)


def test_known_callers_outlast_an_outage_and_a_revoked_one_does_not(old, before, tmp_path):
    gateway = before(old, ttl="1s")
    listed, _ = api_resources(tmp_path, gateway.url("m"), gateway.ca_file)
    good = get(gateway, "/apis", SPARE_TOKEN)

    old.kill()
    try:
        eventually(lambda: "Warning" in get(gateway, "/apis", SPARE_TOKEN).headers)
        assert get(gateway, "/apis", SPARE_TOKEN).body == good.body
        during = Kubectl(tmp_path, gateway.url("m"), gateway.ca_file).run(
            "api-resources", "-o", "wide"
        )
        assert during.stdout == listed
        assert "Warning: skewgate: cluster m is failing" in during.stderr
        for stranger in (None, "wrong", VIEWER_TOKEN):
            assert get(gateway, "/apis", stranger).status in (502, 503)
        assert gateway.metric("skewgate_discovery_cache_total", result="stale") >= 4
        gateway.wait_for_log(cache="stale")
    finally:
        old.token_file.write_text(TOKENS)
        old.start()

    eventually(lambda: "Warning" not in get(gateway, "/apis", SPARE_TOKEN).headers)
    assert get(gateway, "/apis").status == 200
    assert get(gateway, "/apis", SPARE_TOKEN).status == 401


def test_a_restart_with_other_flags_and_an_upgrade_show_in_the_next_refresh(old, before):
    """The last test of `old`, which ends as a 1.18."""
    poller = Poller(old, before)
    first, _ = poller.poll()
    assert "deployments" not in first["extensions/v1beta1"]
    indexes = {path: old.request("GET", path).body for path in INDEXES}

    old.kill()
    old.command.append("--runtime-config=extensions/v1beta1/deployments=true")
    old.start()
    eventually(lambda: indexes == {path: old.request("GET", path).body for path in INDEXES})
    restarted, _ = poller.poll()
    assert "deployments" in restarted["extensions/v1beta1"]
    assert poller.poll() == (restarted, INDEXES)

    old.kill()
    old.command = [program("kube-apiserver", "1.18"), *old.command[1:-1]]
    old.start()
    upgraded, _ = poller.poll()
    assert "ingressclasses" not in first["networking.k8s.io/v1beta1"]
    assert "ingressclasses" in upgraded["networking.k8s.io/v1beta1"]
    assert "ingressclasses" in upgraded["networking.k8s.io/v1"]
