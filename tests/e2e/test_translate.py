"""One manifest for every member: real kubectl and plain HTTP, through a gateway that translates."""

import gzip
import json
from concurrent.futures import ThreadPoolExecutor, wait

import pytest
import yaml

from gateway.kube.codec.media_types import (
    APPLY_PATCH,
    JSON_PATCH,
    MERGE_PATCH,
    PROTOBUF,
    STRATEGIC_PATCH,
)
from tests.e2e.translating import (
    AGGREGATED,
    Cluster,
    apply_patch_watch_delete,
    gateway_for,
    holds,
    qualified,
    strict_and_lenient,
)
from tests.lab.cluster import ADMIN_TOKEN, VIEWER_TOKEN
from tests.lab.gateway import eventually
from tests.lab.kubectl import Kubectl
from tests.unit.translate.manifests import (
    INGRESS_V1,
    INGRESS_V1BETA1,
    autoscaler,
    budget,
    collection,
    cron_job,
    endpoint_slice,
    ingress,
    ingress_class,
    runtime_class,
)

RELEASES = ["1.16", "1.18", "1.25", "1.34"]
BOTH_WAYS = pytest.mark.parametrize(
    ("release", "version"), [("1.16", INGRESS_V1), ("1.34", INGRESS_V1BETA1)]
)


@pytest.fixture(scope="module")
def members(lab):
    return {release: lab.member(release) for release in RELEASES}


@pytest.fixture(scope="module")
def gateway(members, tmp_path_factory):
    yield from gateway_for(members.values(), strict_and_lenient(enabled=True), tmp_path_factory)


@pytest.fixture
def through(gateway, members, tmp_path):
    return lambda release, lossy="reject": Cluster(gateway, members[release], lossy, tmp_path)


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize("version", [INGRESS_V1, INGRESS_V1BETA1])
def test_one_ingress_serves_every_member(through, release, version):
    manifest = ingress(api_version=version)
    backend = {"defaultBackend": {"service": {"port": {"number": 81}}}}
    if version == INGRESS_V1BETA1:  # as it was written before 1.18
        backend = {"backend": {"servicePort": 81}}
        del manifest["spec"]["ingressClassName"]
        del manifest["spec"]["rules"][0]["http"]["paths"][0]["pathType"]
    # 1.18 serves v1beta1 itself, and adds a pathType that kubectl then tries to take out.
    second = "configured" if (release, version) == ("1.18", INGRESS_V1BETA1) else "unchanged"
    apply_patch_watch_delete(through(release).kubectl(), manifest, {"spec": backend}, second)


LABELLED = {"metadata": {"labels": {"tier": "gold"}}}


@pytest.mark.parametrize(
    ("make", "old_version", "patch"),
    [
        (ingress_class, INGRESS_V1BETA1, {"spec": {"parameters": {"name": "core"}}}),
        (cron_job, "batch/v1beta1", {"spec": {"schedule": "@daily"}}),
        (budget, "policy/v1beta1", {"spec": {"minAvailable": "50%"}}),
        (autoscaler, "autoscaling/v2beta2", {"spec": {"maxReplicas": 9}}),
        (endpoint_slice, "discovery.k8s.io/v1beta1", {"ports": [{"name": "web", "port": 80}]}),
        (runtime_class, "node.k8s.io/v1beta1", LABELLED),
    ],
)
@pytest.mark.parametrize("release", ["1.18", "1.34"])
def test_each_kind_in_the_version_that_the_member_lacks(through, release, make, old_version, patch):
    cluster = through(release)
    manifest = (
        make(cluster.namespace) if release == "1.18" else make(cluster.namespace, old_version)
    )
    assert cluster.member.request("GET", cluster.collection(manifest)).status == 404
    second = "configured" if manifest["apiVersion"] == "policy/v1" else "unchanged"  # see below
    apply_patch_watch_delete(cluster.kubectl(), manifest, patch, second)


def test_kubectl_resends_a_budgets_selector_with_or_without_the_gateway(through, tmp_path):
    current = through("1.34")
    member = current.member
    direct = Kubectl(tmp_path, member.url, member.ca_file, namespace=current.namespace)
    for kubectl in (direct, through("1.16").kubectl()):
        created = kubectl.json("apply", "-f-", input=budget())
        again = kubectl.run("apply", "-f-", "-v=8", input=budget())
        assert "configured" in again.stdout
        assert '{"spec":{"selector":{"matchLabels":{"app":"web"}}}}' in again.stderr.replace(
            "\\", ""
        )
        assert kubectl.json("get", qualified(budget()), "web") == created


def test_terms_patched_into_a_budget_that_selects_nothing_take_effect(through):
    cluster, old = through("1.16"), budget(api_version="policy/v1beta1", selector={})
    cluster.member.create(cluster.collection(old), old)
    path = f"{cluster.collection(budget())}/web"
    assert cluster.request("PATCH", path, budget(), content_type=MERGE_PATCH).status == 200
    stored = cluster.member.request("GET", f"{cluster.collection(old)}/web").json()
    assert stored["spec"]["selector"] == budget()["spec"]["selector"]


@pytest.mark.parametrize(
    ("release", "version", "query", "options", "finalizers", "orphans"),
    [
        ("1.16", "batch/v1", "", None, [], False),
        ("1.16", "batch/v1", "", {"gracePeriodSeconds": 0}, [], False),
        ("1.16", "batch/v1", "?orphanDependents=true", None, [], True),
        ("1.16", "batch/v1", "", {"propagationPolicy": "Orphan"}, [], True),
        ("1.16", "batch/v1", "", None, ["orphan"], True),
        ("1.34", "batch/v1beta1", "?timeout=9s", None, [], True),
        ("1.34", "batch/v1beta1", "?propagationPolicy=Background", None, [], False),
    ],
)
def test_deleting_a_cron_job_treats_its_jobs_as_the_callers_version_does(
    through, release, version, query, options, finalizers, orphans
):
    cluster, manifest = through(release), cron_job(api_version=version)
    manifest["metadata"]["finalizers"] = finalizers
    path = cluster.create(manifest)
    assert cluster.request("DELETE", path + query, options).status == 200
    # No garbage collector runs here, so one whose Jobs are to be orphaned stays.
    assert cluster.request("GET", path).status == (200 if orphans else 404)


def test_deleting_a_collection_overrides_no_finalizer(through):
    cluster, paths = through("1.16"), {}
    for name, finalizers in {"keeping": ["orphan"], "plain": []}.items():
        manifest = cron_job(api_version="batch/v1")
        manifest["metadata"] = {"name": name, "labels": {"is": name}, "finalizers": finalizers}
        paths[name] = cluster.create(manifest)
    collection = cluster.collection(manifest)

    mixed = cluster.request("DELETE", collection)
    assert mixed.status == 400
    assert "delete them one by one, or give a propagationPolicy" in mixed.text
    cluster.grant_viewer("batch", "cronjobs", "list")
    eventually(lambda: cluster.request("GET", collection, token=VIEWER_TOKEN).status == 200)
    assert cluster.request("DELETE", collection, token=VIEWER_TOKEN).status == 403
    assert all("deletionTimestamp" not in cluster.get(each)["metadata"] for each in paths.values())

    for name in paths:
        assert cluster.request("DELETE", f"{collection}?labelSelector=is%3D{name}").status == 200
    assert cluster.get(paths["keeping"])["metadata"]["finalizers"] == ["orphan"]
    assert cluster.request("GET", paths["plain"]).status == 404


@pytest.mark.parametrize("release", RELEASES)
def test_discovery_lists_every_ingress_version_in_both_forms_alike(through, release):
    cluster = through(release)
    theirs = cluster.member.request("GET", "/apis").json()["groups"]
    ours = cluster.get("/apis")["groups"]
    aggregated = cluster.get("/apis", accept=AGGREGATED)["items"]

    preferred = [group["preferredVersion"]["groupVersion"] for group in ours]
    assert [
        f"{g['metadata']['name']}/{g['versions'][0]['version']}" for g in aggregated
    ] == preferred
    assert {group["name"] for group in theirs} <= {group["name"] for group in ours}
    assert len({group["name"] for group in ours}) == len(ours) == len(aggregated)

    listed = {
        (f"{group['metadata']['name']}/{version['version']}", resource["resource"])
        for group in aggregated
        for version in group["versions"]
        for resource in version.get("resources", [])
    }
    assert (INGRESS_V1, "networkpolicies") in listed
    for version in (INGRESS_V1, INGRESS_V1BETA1, "extensions/v1beta1"):
        assert (version, "ingresses") in listed
        assert version in [each["groupVersion"] for group in ours for each in group["versions"]]
        group = cluster.get(f"/apis/{version.split('/')[0]}")
        assert version in [each["groupVersion"] for each in group["versions"]]
        resources = [each["name"] for each in cluster.get(f"/apis/{version}")["resources"]]
        assert {"ingresses", "ingresses/status"} <= set(resources)


def test_discovery_has_an_etag_of_its_own(through):
    cluster = through("1.34")
    theirs = cluster.member.request("GET", "/apis", headers={"Accept": AGGREGATED}).headers["ETag"]
    reply = cluster.request("GET", "/apis", accept=AGGREGATED, if_none_match=theirs)
    assert reply.status == 200
    ours = reply.headers["ETag"]
    assert cluster.request("GET", "/apis", accept=AGGREGATED, if_none_match=ours).status == 304


def test_a_kind_that_the_member_lacks_in_every_version_is_not_offered(through):
    cluster = through("1.16")
    assert cluster.request("GET", "/apis/discovery.k8s.io/v1").status == 404
    assert cluster.request("GET", collection("IngressClass", INGRESS_V1)).status == 404


@BOTH_WAYS
def test_kubectl_edits_diffs_labels_and_moves_to_server_side_apply(through, release, version):
    cluster, manifest = through(release), ingress(api_version=version)
    kubectl = cluster.kubectl(env={"KUBE_EDITOR": "sed -i s/shop.example/store.example/"})
    kind = qualified(manifest)
    kubectl.run("apply", "-f-", input=manifest)
    kubectl.run("label", kind, "shop", "tier=gold")
    kubectl.run("edit", kind, "shop")
    edited = kubectl.json("get", kind, "shop")
    assert edited["spec"]["rules"][0]["host"] == "store.example"
    assert edited["metadata"]["labels"] == {"tier": "gold"}

    diff = kubectl.run("diff", "-f-", input=manifest, check=False)
    assert (diff.returncode, "+  - host: shop.example" in diff.stdout) == (1, True), diff.stderr
    assert kubectl.json("get", kind, "shop") == edited

    apply = ("apply", "--server-side", "--force-conflicts", "-f-")
    assert kubectl.json(*apply, input=manifest)["spec"] == manifest["spec"]


def test_older_kubectl_finds_dry_runs_in_openapi(through):
    kubectl = through("1.18").kubectl(release="1.25")
    for _ in ("fetched", "revalidated"):
        assert "dry run" in kubectl.run("apply", "--dry-run=server", "-f-", input=ingress()).stdout
    assert kubectl.json("get", qualified(ingress()))["items"] == []


def test_each_applier_owns_the_fields_that_it_carries(through):
    cluster = through("1.16")
    path = f"{cluster.collection(ingress())}/shop"

    def apply(manager, spec):
        body = yaml.safe_dump(ingress() | {"spec": spec})
        return cluster.request(
            "PATCH", f"{path}?fieldManager={manager}", body, content_type=APPLY_PATCH
        )

    routes = ingress()["spec"]
    edge = {"ingressClassName": routes.pop("ingressClassName")}
    assert apply("routes", routes).status == 201
    both = apply("edge", edge).json()
    assert both["spec"] == routes | edge
    owners = {entry["manager"]: entry for entry in both["metadata"]["managedFields"]}
    assert owners["edge"]["apiVersion"] == INGRESS_V1
    assert owners["edge"]["fieldsV1"] == {"f:spec": {"f:ingressClassName": {}}}
    assert set(owners["routes"]["fieldsV1"]["f:spec"]) == {"f:defaultBackend", "f:rules"}

    conflict = apply("edge", {"defaultBackend": {"service": {"name": "other"}}})
    assert conflict.status == 409
    assert ".spec.defaultBackend.service.name" in conflict.json()["message"]


@pytest.mark.parametrize(
    ("command", "spec"),
    [
        ("ingress a --rule=shop.example/cart*=cart:http", {"rules": ingress()["spec"]["rules"]}),
        (
            "cronjob main --image=report:1 --restart=Never --schedule=@daily",
            cron_job(schedule="@daily")["spec"],
        ),
        ("pdb a --selector=app=web --min-available=1", budget()["spec"]),
    ],
    ids=["ingress", "cronjob", "pdb"],
)
def test_kubectl_create_sends_protobuf(through, command, spec):
    result = through("1.16").kubectl().run("create", *command.split(), "-v=8", "-o", "json")
    assert f"Content-Type: {PROTOBUF}" in result.stderr
    assert holds(json.loads(result.stdout)["spec"], spec)


@BOTH_WAYS
def test_lists_come_in_pages_as_tables_and_as_metadata(through, release, version):
    cluster, manifest = through(release), ingress(api_version=version)
    for name in "abc":
        cluster.create(ingress(name, version))
    path = cluster.collection(manifest)

    first = cluster.get(f"{path}?limit=2", accept=f"{PROTOBUF}, */*")
    rest = cluster.get(f"{path}?limit=2&continue={first['metadata']['continue']}")
    assert first["apiVersion"] == rest["apiVersion"] == version
    assert [item["spec"] for item in first["items"] + rest["items"]] == [manifest["spec"]] * 3

    as_meta = "application/json;g=meta.k8s.io;v=v1;as="
    table = cluster.get(f"{path}?includeObject=Object", accept=as_meta + "Table")
    assert holds(table["rows"][0]["object"], ingress("a", version))
    metadata = cluster.get(path, accept=as_meta + "PartialObjectMetadataList")
    assert [item["metadata"].get("annotations") for item in metadata["items"]] == [None] * 3

    options = {"apiVersion": version, "kind": "DeleteOptions"}
    assert cluster.request("DELETE", path, options).json()["apiVersion"] == version
    assert cluster.get(path)["items"] == []


def test_a_large_object_passes_in_a_gzip_list_and_in_a_watch(through):
    cluster, manifest = through("1.25"), cron_job(api_version="batch/v1beta1")
    manifest["spec"]["jobTemplate"]["spec"]["template"]["spec"]["containers"][0]["args"] = [
        "<" * 10**6
    ]
    path = cluster.collection(manifest)
    start = cluster.get(path)["metadata"]["resourceVersion"]
    cluster.create(manifest)

    reply = cluster.request("GET", path, accept_encoding="gzip")
    assert reply.headers["Content-Encoding"] == "gzip"
    assert holds(json.loads(gzip.decompress(reply.body))["items"][0]["spec"], manifest["spec"])

    # The member escapes each character to six bytes. It sends a bookmark shortly before the
    # timeout, if it gets round to it and something outside the watch has changed meanwhile.
    def watch_until_bookmark():
        watch = f"{path}?watch=1&resourceVersion={start}&allowWatchBookmarks=1&timeoutSeconds=4"
        with ThreadPoolExecutor(1) as pool:
            reply = pool.submit(cluster.request, "GET", watch)
            while wait([reply], timeout=0.5).not_done:
                through("1.25").create(cron_job())
        events = [json.loads(line) for line in reply.result().body.splitlines()]
        return events and events[-1]["type"] == "BOOKMARK" and events

    added, *_, bookmark = eventually(watch_until_bookmark, what="a bookmark")
    assert holds(added["object"], manifest)
    assert bookmark["object"]["apiVersion"] == "batch/v1beta1"


@BOTH_WAYS
def test_writing_back_what_was_read_changes_nothing(through, release, version):
    cluster = through(release)
    path = cluster.create(ingress(api_version=version))
    before = cluster.get(path)
    assert cluster.request("PUT", path, before).json() == before
    assert cluster.request("PATCH", path, {}, content_type=MERGE_PATCH).json() == before


def test_a_status_write_leaves_carried_fields_alone(through):
    cluster = through("1.16")
    path = cluster.create(ingress())
    status = {"status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}]}}}
    assert cluster.request("PUT", f"{path}/status", ingress(rules=[]) | status).status == 200
    assert holds(cluster.get(path), ingress() | status)


def test_concurrent_patches_lose_no_update(through):
    cluster = through("1.16")
    path = cluster.create(ingress())
    hosts = [f"host-{number}.example" for number in range(12)]

    def add(host):
        patch = [{"op": "add", "path": "/spec/rules/-", "value": {"host": host}}]
        return cluster.request("PATCH", path, patch, content_type=JSON_PATCH).status

    with ThreadPoolExecutor(6) as pool:
        assert set(pool.map(add, hosts)) == {200}
    assert sorted(rule["host"] for rule in cluster.get(path)["spec"]["rules"][1:]) == sorted(hosts)


def test_the_member_authorises_the_caller_and_patch_is_enough_to_patch(through):
    cluster = through("1.18")
    path = cluster.create(ingress())

    def patch(token=VIEWER_TOKEN, **headers):
        return cluster.request(
            "PATCH", path, LABELLED, token, content_type=STRATEGIC_PATCH, **headers
        )

    assert patch("wrong").status == 401
    assert patch().status == patch(ADMIN_TOKEN, impersonate_user="viewer").status == 403

    cluster.grant_viewer("networking.k8s.io", "ingresses", "patch")
    eventually(lambda: patch().status == 200, what="the role to take effect")
    assert holds(cluster.get(path), LABELLED)
    assert cluster.request("GET", path, token=VIEWER_TOKEN).status == 403


@BOTH_WAYS
def test_the_members_errors_name_the_callers_fields(through, release, version):
    cluster = through(release)
    manifest = json.loads(json.dumps(ingress(api_version=version)).replace('"web"', '"Not_A_Name"'))
    reply = cluster.request("POST", cluster.collection(manifest), manifest)
    field = (
        "spec.defaultBackend.service.name" if version == INGRESS_V1 else "spec.backend.serviceName"
    )
    assert (reply.status, reply.json()["details"]["causes"][0]["field"]) == (422, field)


@pytest.mark.parametrize(
    ("release", "manifest", "field"),
    [
        ("1.18", cron_job(timeZone="Europe/Berlin"), "spec.timeZone"),
        ("1.16", autoscaler(behavior={"scaleUp": {"selectPolicy": "Min"}}), "spec.behavior"),
        # In the member's schema, behind a feature gate that is off.
        ("1.16", runtime_class("gated", overhead={"podFixed": {"cpu": "1"}}), "overhead"),
        (
            "1.34",
            endpoint_slice("web", "discovery.k8s.io/v1beta1", topology={"rack": "7"}),
            "endpoints[0].topology",
        ),
    ],
    ids=["timeZone", "behavior", "gated", "topology"],
)
def test_a_field_that_cannot_be_honoured_is_refused_or_warned_of(through, release, manifest, field):
    strict, lenient = through(release), through(release, "warn")
    refusal = strict.request("POST", strict.collection(manifest), manifest)
    assert (refusal.status, refusal.json()["details"]["causes"][0]["field"]) == (422, field)
    name = manifest["metadata"]["name"]
    assert strict.request("GET", f"{strict.collection(manifest)}/{name}").status == 404

    accepted = lenient.request("POST", lenient.collection(manifest), manifest)
    assert accepted.status == 201
    assert field in accepted.headers["Warning"]
    path = f"{lenient.collection(manifest)}/{name}"
    labelled = strict.request("PATCH", path, LABELLED, content_type=MERGE_PATCH)
    assert holds(labelled.json(), manifest | LABELLED)


@pytest.mark.parametrize(
    ("manifest", "field"),
    [
        (
            ingress(defaultBackend={"resource": {"kind": "Bucket", "name": "a"}}),
            "spec.defaultBackend.resource",
        ),
        (
            autoscaler(
                metrics=[{"type": "ContainerResource", "containerResource": {"name": "cpu"}}]
            ),
            "spec.metrics[0].containerResource",
        ),
    ],
    ids=["backend", "metric"],
)
def test_an_object_that_is_invalid_without_a_field_is_always_refused(through, manifest, field):
    for cluster in (through("1.16"), through("1.16", "warn")):
        reply = cluster.request("POST", cluster.collection(manifest), manifest)
        assert (reply.status, reply.json()["details"]["causes"][0]["field"]) == (422, field)
        assert "lossy: warn" not in reply.text


def test_a_write_that_the_member_refuses_does_not_say_that_a_field_is_kept(through):
    cluster, manifest = through("1.16", "warn"), cron_job()
    (container,) = manifest["spec"]["jobTemplate"]["spec"]["template"]["spec"]["containers"]
    container["livenessProbe"] = {"grpc": {"port": 0}}
    reply = cluster.request("POST", cluster.collection(manifest), manifest)
    assert reply.status == 422
    assert "livenessProbe.grpc: it judged the object without" in reply.headers["Warning"]


@pytest.mark.parametrize(
    "operation",
    [
        {"op": "replace", "path": "/spec/startingDeadlineSeconds", "value": 9},
        {"op": "replace", "path": "/metadata/labels/tier", "value": "gold"},
        {"op": "test", "path": "/metadata/finalizers", "value": None},
        {"op": "test", "path": "/metadata/finalizers", "value": []},
        {"op": "remove", "path": "/metadata/finalizers"},
        {"op": "remove", "path": "/spec/jobTemplate/spec/template/spec/containers/" + "9" * 5000},
    ],
    ids=range(6),
)
def test_a_json_patch_of_something_absent_ends_as_it_does_untranslated(through, operation):
    cluster = through("1.34")
    path = cluster.create(cron_job()) + "?dryRun=All"
    theirs, ours = (
        cluster.request("PATCH", each, [operation], content_type=JSON_PATCH)
        for each in (path, path.replace("/v1/", "/v1beta1/"))
    )
    assert (ours.status, ours.json().get("spec")) == (theirs.status, theirs.json().get("spec"))


def test_path_type_is_warned_of_and_changes_on_the_member_show(through):
    cluster = through("1.16")
    assert "pathType" in cluster.kubectl().run("apply", "-f-", input=ingress()).stderr
    direct = f"{cluster.collection(ingress(), INGRESS_V1BETA1)}/shop"
    change = [
        {"op": "replace", "path": "/spec/rules/0/http/paths/0/path", "value": "/basket"},
        {
            "op": "replace",
            "path": "/metadata/annotations/kubernetes.io~1ingress.class",
            "value": "b",
        },
    ]
    assert (
        cluster.member.request("PATCH", direct, change, headers={"Content-Type": JSON_PATCH}).status
        == 200
    )

    spec = cluster.get(f"{cluster.collection(ingress())}/shop")["spec"]
    assert spec["ingressClassName"] == "b"
    assert holds(
        spec["rules"][0]["http"]["paths"],
        [{"path": "/basket", "pathType": "ImplementationSpecific"}],
    )
