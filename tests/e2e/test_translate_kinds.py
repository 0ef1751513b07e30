"""Flow control, reviews and odd CRDs: through the gateway as on a member that has their version."""

import pytest

from gateway.kube.translate.kinds.flow_control import ASSURED, GROUP, NOMINAL, ZERO_IS_MEANT
from gateway.kube.translate.kinds.structural_schema import LIST_KEYS, LIST_TYPE
from tests.e2e.translating import (
    Cluster,
    apply_patch_watch_delete,
    gateway_for,
    holds,
    strict_and_lenient,
)
from tests.lab.cluster import VIEWER_TOKEN
from tests.lab.gateway import eventually
from tests.unit.translate.manifests import CRD_V1BETA1, collection, definition, manifest

AUTHORIZATION = "authorization.k8s.io/v1beta1"
STRING = {"type": "string"}


@pytest.fixture(scope="module")
def gateway(lab, tmp_path_factory):
    members = [lab.member("1.25"), lab.member("1.34")]
    yield from gateway_for(members, strict_and_lenient(emulate="both"), tmp_path_factory)


@pytest.fixture
def through(gateway, lab, tmp_path):
    return lambda release, lossy="reject": Cluster(gateway, lab.member(release), lossy, tmp_path)


def level(version, name, **limited):
    spec = {"type": "Limited", "limited": {"limitResponse": {"type": "Reject"}, **limited}}
    return manifest("PriorityLevelConfiguration", f"{GROUP}/{version}", name, spec=spec)


def limits_on_the_member(cluster, version, name):
    path = f"/apis/{GROUP}/{version}/prioritylevelconfigurations/{name}"
    return cluster.member.request("GET", path).json()["spec"]["limited"]


@pytest.mark.parametrize(
    ("release", "version", "shares"), [("1.25", "v1", NOMINAL), ("1.34", "v1beta1", ASSURED)]
)
def test_kubectl_manages_a_priority_level(through, release, version, shares):
    written, patch = level(version, "managed", **{shares: 3}), {"spec": {"limited": {shares: 4}}}
    apply_patch_watch_delete(through(release).kubectl(), written, patch)


@pytest.mark.parametrize(("release", "version"), [("1.25", "v1"), ("1.34", "v1beta2")])
def test_a_flow_schema_is_applied_and_read(through, release, version):
    cluster, spec = through(release), {"priorityLevelConfiguration": {"name": "workload-low"}}
    written = manifest("FlowSchema", f"{GROUP}/{version}", "applied", spec=spec)
    assert [cluster.apply(written).status for _ in range(2)] == [201, 200]
    path = f"{cluster.collection(written)}/applied"
    assert holds(cluster.get(path), written)
    assert cluster.request("DELETE", path).status == 200


@pytest.mark.parametrize("limited", [{NOMINAL: 0}, {"lendablePercent": 50}])
def test_what_an_old_member_cannot_share_out_is_lossy(through, limited):
    written, strict, lenient = (
        level("v1", "lossy", **limited),
        through("1.25"),
        through("1.25", "warn"),
    )
    reply = strict.request("POST", strict.collection(written), written)
    assert (reply.status, f"spec.limited.{next(iter(limited))}" in reply.text) == (422, True)

    path = lenient.create(written)
    assert holds(lenient.get(path), written)
    stored = limits_on_the_member(lenient, "v1beta2", "lossy")
    assert stored[ASSURED] == (1 if NOMINAL in limited else 30)
    lenient.request("DELETE", path)


def test_lending_nothing_is_no_loss(through):
    cluster, written = through("1.25"), level("v1", "plain", lendablePercent=0)
    reply = cluster.request("POST", cluster.collection(written) + "?dryRun=All", written)
    assert (reply.status, reply.headers.get("Warning")) == (201, None)


@pytest.mark.parametrize("version", ["v1beta2", "v1beta3"])
def test_no_shares_stay_none_when_a_beta_caller_writes_back_what_it_read(through, version):
    cluster, written = through("1.34"), level("v1", "idle", **{NOMINAL: 0})
    cluster.create(written)
    path = f"{cluster.collection(written, f'{GROUP}/{version}')}/idle"
    seen = cluster.get(path)
    assert cluster.request("PUT", path, seen).status == 200
    assert limits_on_the_member(cluster, "v1", "idle")[NOMINAL] == 0

    del seen["metadata"]["annotations"][ZERO_IS_MEANT], seen["metadata"]["resourceVersion"]
    assert cluster.request("PUT", path, seen).status == 200
    assert limits_on_the_member(cluster, "v1", "idle")[NOMINAL] == 30
    cluster.request("DELETE", path)


PODS = {"resourceAttributes": {"verb": "get", "resource": "pods", "namespace": "default"}}


@pytest.mark.parametrize("kind", ["SubjectAccessReview", "LocalSubjectAccessReview"])
@pytest.mark.parametrize(("field", "allowed"), [("group", True), ("groups", False)])
def test_an_access_review_counts_the_groups_that_v1beta1_did(lab, through, kind, field, allowed):
    body, path = (
        {"spec": {"user": "a", field: ["system:masters"], **PODS}},
        collection(kind, AUTHORIZATION),
    )
    body["metadata"] = {"namespace": "default"} if "Local" in kind else {}
    theirs = lab.member("1.16").create(path, body)
    ours = through("1.34").request("POST", path, body).json()
    assert ours["status"]["allowed"] == theirs["status"]["allowed"] == allowed
    assert (ours["apiVersion"], ours["spec"]) == (theirs["apiVersion"], theirs["spec"])


def test_a_caller_with_no_rights_reviews_only_itself(through):
    def review(kind, **spec):
        path = collection(kind, AUTHORIZATION)
        return through("1.34").request("POST", path, {"spec": spec}, VIEWER_TOKEN)

    assert review("SelfSubjectAccessReview", **PODS).json()["status"] == {"allowed": False}
    assert review("SelfSubjectRulesReview", namespace="default").json()["status"]["resourceRules"]
    assert review("SubjectAccessReview", user="admin", **PODS).status == 403


@pytest.mark.parametrize(("token", "user"), [(VIEWER_TOKEN, "viewer"), ("wrong", None)])
def test_a_token_review_names_the_user(through, token, user):
    path = collection("TokenReview", "authentication.k8s.io/v1beta1")
    answer = through("1.34").request("POST", path, {"spec": {"token": token}}).json()
    assert answer["apiVersion"] == "authentication.k8s.io/v1beta1"
    assert answer["status"]["user"].get("username") == user


def keyed(key=STRING, **items):
    items = {"type": "object", "properties": {"name": key}, **items}
    return {"type": "array", "items": items, LIST_TYPE: "map", LIST_KEYS: ["name"]}


def set_of(items):
    return {"type": "array", "items": items, LIST_TYPE: "set"}


# The properties of a schema, and the keywords that a v1 member has to do without.
ODD_SCHEMAS = [
    ({"a": keyed(required=["name"])}, []),
    ({"a": keyed()}, [LIST_TYPE]),
    ({"a": keyed(STRING | {"nullable": True}, required=["name"])}, [LIST_TYPE]),
    ({"a": keyed(required=["name"], nullable=True)}, [LIST_TYPE]),
    ({"a": set_of(STRING)}, []),
    ({"a": set_of(STRING | {"nullable": True})}, [LIST_TYPE]),
    ({"a": {"type": "int"}}, ["type"]),
    ({"a": STRING | {"$schema": "http://json-schema.org/schema#"}}, []),
    ({"a": STRING | {"pattern": r"^\(?=[(?!]\\1(?P<a>\d)\\u$"}}, []),
    ({"a": STRING | {"pattern": "^(?!kube-).*$"}}, ["pattern"]),
    ({"a": STRING | {"pattern": r"(.)\1"}}, ["pattern"]),
    ({"a": STRING | {"pattern": r"[\u4e00-\u9fa5]"}}, ["pattern"]),
    ({"a": STRING | {"not": {"pattern": "a(?=b)"}}}, ["not"]),
    ({"metadata": {"properties": {"name": {"maxLength": 9}}}}, []),
]


@pytest.mark.parametrize(("properties", "left_out"), ODD_SCHEMAS)
def test_a_schema_that_1_16_took_is_taken(lab, through, properties, left_out):
    schema = {"type": "object", "properties": properties}
    written, cluster = definition("odd.example", schema=schema), through("1.34")
    path = collection("CustomResourceDefinition", CRD_V1BETA1) + "?dryRun=All"
    lab.member("1.16").create(path, written)

    reply = cluster.request("POST", path, written)
    assert reply.status == 201, reply.text
    assert holds(reply.json()["spec"], written["spec"])
    lost = [each for each in reply.headers.get_all("Warning") if "cannot honour" in each]
    assert [each.split(": ")[1].rpartition(".")[2] for each in lost] == left_out


def test_an_element_may_lack_a_list_key_that_is_optional(through):
    cluster = through("1.34")
    path = cluster.create(
        definition("keys.example", schema={"type": "object", "properties": {"a": keyed()}})
    )
    widgets = f"/apis/keys.example/v1/namespaces/{cluster.namespace}/widgets"
    eventually(lambda: cluster.request("GET", widgets).status == 200)
    widget = manifest("Widget", "keys.example/v1", "w", a=[{}, {"name": "b"}])
    assert cluster.member.create(widgets, widget)["a"] == widget["a"]
    cluster.request("DELETE", path)
