"""Writes that an old member refuses or gets wrong, and that end as on a current one."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from gateway.kube.codec.media_types import STRATEGIC_PATCH
from tests.e2e.checking import checking_gateway, warnings
from tests.unit.translate.current_objects import (
    CLAIM,
    RUNTIME_DEFAULT,
    crd,
    deployment,
    hardened,
    new,
    service,
)


@pytest.fixture(scope="module")
def through(lab, tmp_path_factory):
    members = [lab.member(each) for each in ("1.9", "1.16", "1.18", "1.21", "1.25", "1.34")]
    with checking_gateway(members, tmp_path_factory.mktemp("gateway")) as through:
        yield through


@pytest.fixture(params=["1.16", "1.18", "1.34"])
def cluster(request, through):
    return through(request.param)


def test_a_service_update_keeps_what_was_allocated_until_its_type_changes(cluster):
    path = cluster.create(service(type="NodePort"))
    first = cluster.get(path)

    def update(**spec):
        manifest = service(**spec)
        manifest["metadata"]["resourceVersion"] = cluster.get(path)["metadata"]["resourceVersion"]
        reply = cluster.request("PUT", path, manifest)
        assert reply.status == 200, reply.text
        return reply.json()["spec"]

    assert update(type="NodePort") == first["spec"]
    inner = cluster.patch(path, {"spec": {"type": "ClusterIP"}}, "merge").json()["spec"]
    assert inner["clusterIP"] == first["spec"]["clusterIP"]
    assert "nodePort" not in inner["ports"][0]


def test_a_status_with_an_unknown_key_is_written(cluster):
    path = cluster.create(deployment())
    reply = cluster.patch(f"{path}/status", {"status": {"replicas": 2, "kopf": {"a": 1}}}, "merge")
    assert (reply.status, reply.json()["status"]) == (200, {"replicas": 2})
    assert "kopf" in warnings(reply)[0]


def test_discovery_has_singular_names(cluster):
    resources = cluster.get("/apis/apps/v1")["resources"]
    assert {r["name"]: r["singularName"] for r in resources}["deployments"] == "deployment"


def test_an_ingress_may_have_its_class_in_both_places(cluster):
    backend = {"service": {"name": "shop", "port": {"number": 80}}}
    spec = {"ingressClassName": "inner", "defaultBackend": backend}
    ingress = new("networking.k8s.io/v1", "Ingress", spec=spec)
    ingress["metadata"]["annotations"] = {"kubernetes.io/ingress.class": "inner"}
    read = cluster.get(cluster.create(ingress))
    assert read["spec"] == spec
    assert read["metadata"]["annotations"] == ingress["metadata"]["annotations"]


def test_apply_drops_a_field_and_keeps_the_order_of_a_list(cluster):
    host, link = {"name": "HOST", "value": "shop"}, {"name": "LINK", "value": "$(HOST)"}
    assert cluster.apply(deployment({"env": [link], "workingDir": "/a"})).status == 201
    (container,) = pod_of(cluster.apply(deployment({"env": [host, link]})).json())["containers"]
    assert container["env"] == [host, link]
    assert "workingDir" not in container


@pytest.mark.parametrize("release", ["1.21", "1.34"])
def test_whoever_wrote_an_empty_object_gains_no_field_that_is_applied_into_it(through, release):
    cluster = through(release)
    path = cluster.create(deployment({"resources": {}}))
    assert cluster.apply(deployment({"resources": {"limits": {"cpu": "1"}}})).status == 200
    label = {"metadata": {"labels": {"any": "write"}}}
    assert cluster.request("PATCH", path, label, content_type=STRATEGIC_PATCH).status == 200
    (container,) = pod_of(cluster.apply(deployment({})).json())["containers"]
    assert container["resources"] == {}


@pytest.mark.parametrize("release", ["1.16", "1.25", "1.34"])
def test_an_apply_may_change_only_the_order_of_a_list(through, release):
    cluster, ports = through(release), [{"name": "a", "port": 80}, {"name": "b", "port": 81}]
    assert cluster.apply(service(ports=ports)).status == 201
    applied = cluster.apply(service(ports=ports[::-1])).json()
    assert [port["name"] for port in applied["spec"]["ports"]] == ["b", "a"]


@pytest.mark.parametrize("verb", ["update", "kubectl edit"])
def test_a_container_that_is_read_and_renamed_keeps_its_profile(through, verb):
    cluster = through("1.18")
    profile = {"securityContext": {"seccompProfile": {"type": "RuntimeDefault"}}}
    path = cluster.create(deployment(profile))
    read = cluster.get(path)
    (container,) = pod_of(read)["containers"]
    gone = {"name": container["name"], "$patch": "delete"}
    container.update(name="renamed", image="app:2")
    if verb == "update":
        reply = cluster.request("PUT", path, read)
    else:
        patch = {"spec": {"template": {"spec": {"containers": [container, gone]}}}}
        reply = cluster.request("PATCH", path, patch, content_type=STRATEGIC_PATCH)
    template = reply.json()["spec"]["template"]
    key = "container.seccomp.security.alpha.kubernetes.io/renamed"
    assert template["metadata"]["annotations"][key] == "runtime/default"
    assert template["spec"]["containers"][0]["image"] == "app:2"


def test_two_managers_conflict_over_a_field_and_not_over_its_note(cluster):
    def confining(name, profile):
        return deployment({"name": name, "securityContext": {"seccompProfile": profile}})

    assert cluster.apply(confining("one", RUNTIME_DEFAULT), "fieldManager=one").status == 201
    assert cluster.apply(confining("two", RUNTIME_DEFAULT), "fieldManager=two").status == 200
    loosened = confining("one", {"type": "Unconfined"})
    assert cluster.apply(loosened, "fieldManager=three").status == 409


def test_apply_leaves_a_label_that_another_manager_owns_too(cluster):
    def scaler(most, **labels):
        target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "shop"}
        spec = {"scaleTargetRef": target, "maxReplicas": most}
        manifest = new("autoscaling/v2", "HorizontalPodAutoscaler", spec=spec)
        manifest["metadata"] |= {"labels": labels} if labels else {}
        return manifest

    cluster.apply(scaler(2))
    cluster.patch(cluster.path(scaler(2)), {"metadata": {"labels": {"tier": "web"}}}, "merge")
    cluster.apply(scaler(3, tier="web"))
    assert cluster.apply(scaler(4)).json()["metadata"]["labels"] == {"tier": "web"}


def test_apply_without_a_claims_source_leaves_it(cluster):
    source = {"kind": "PersistentVolumeClaim", "name": "original"}
    cluster.apply(new("v1", "PersistentVolumeClaim", spec=CLAIM | {"dataSource": source}))
    reply = cluster.apply(new("v1", "PersistentVolumeClaim", spec=CLAIM))
    assert reply.status == 200, reply.text
    assert reply.json()["spec"]["dataSource"]["name"] == "original"


def test_fifty_writers_of_different_parts_get_no_conflict(through):
    cluster = through("1.16")
    path = cluster.create(hardened())

    def add_container(number):
        confined = {"securityContext": {"seccompProfile": RUNTIME_DEFAULT}}
        container = {"name": f"c{number}", "image": "app", **confined}
        return cluster.patch(path, {"spec": {"template": {"spec": {"containers": [container]}}}})

    with ThreadPoolExecutor(50) as pool:
        assert {reply.status for reply in pool.map(add_container, range(50))} == {200}
    template = cluster.stored(path)["spec"]["template"]
    assert len(template["spec"]["containers"]) == 51
    assert sum("container.seccomp" in key for key in template["metadata"]["annotations"]) == 50


def test_only_the_cel_rule_that_a_member_cannot_compile_is_left_out(through):
    rules = [{"rule": "self > 0"}, {"rule": "optional.of(self).hasValue()"}]
    reply = through("1.25").dry_run(crd({"x-kubernetes-validations": rules}))
    assert reply.status == 201, reply.text
    assert len(warnings(reply)) == 1
    assert "self \\u003e 0" in reply.text
    assert "optional.of" not in reply.text


def test_a_dry_run_is_refused_where_it_would_be_stored(through):
    cluster, manifest = through("1.9"), new("v1", "ConfigMap")
    assert cluster.dry_run(manifest).status == 400
    assert cluster.member.request("GET", cluster.path(manifest)).status == 404


def pod_of(workload):
    return workload["spec"]["template"]["spec"]
