"""Server-side apply and Helm on the members where apply has faults, or does not exist."""

import json
import subprocess

import pytest

from tests.e2e.checking import checking_gateway
from tests.lab.cluster import VIEWER_TOKEN
from tests.lab.gateway import eventually
from tests.lab.programs import program
from tests.unit.translate.current_objects import (
    POD_SECCOMP,
    api_service,
    binding,
    crd,
    cron_job,
    deployment,
    hardened,
    new,
    service,
)


@pytest.fixture(scope="module")
def through(lab, tmp_path_factory):
    members = [lab.member("1.15"), lab.member("1.16")]
    with checking_gateway(members, tmp_path_factory.mktemp("gateway")) as through:
        yield through


@pytest.mark.parametrize(
    "manifest",
    [
        service(),
        deployment({"ports": [{"containerPort": 80}], "resources": {"limits": {"cpu": 1}}}),
        binding(),
        crd({"minimum": 1}),
        api_service(),
    ],
    ids=lambda manifest: manifest["kind"],
)
@pytest.mark.parametrize("release", ["1.15", "1.16"])
def test_an_apply_that_fails_on_the_member_creates_the_object(through, release, manifest):
    cluster, query = through(release), "fieldManager=test&dryRun=All"
    headers = {"Content-Type": "application/apply-patch+yaml"}
    try:
        target = f"{cluster.path(manifest)}?{query}"
        status = cluster.member.request(
            "PATCH", target, json.dumps(manifest), headers=headers
        ).status
    except ConnectionError:
        status = 0
    assert status != 201

    reply = cluster.apply(manifest, query)
    assert reply.status == 201, reply.text
    assert "deletionGracePeriodSeconds" not in reply.json()["metadata"]
    assert cluster.member.request("GET", cluster.path(manifest)).status == 404


@pytest.mark.parametrize("release", ["1.15", "1.16"])
def test_a_real_conflict_stands_until_it_is_forced(through, release):
    cluster = through(release)
    path = cluster.create(new("v1", "ConfigMap", data={"owner": "them"}))
    mine = new("v1", "ConfigMap", data={"owner": "me"})

    reply = cluster.apply(mine)
    assert reply.status == 409
    assert [cause["field"] for cause in reply.json()["details"]["causes"]] == [".data.owner"]
    assert cluster.get(path)["data"] == {"owner": "them"}
    assert cluster.apply(mine, "fieldManager=test&force=true").json()["data"] == {"owner": "me"}
    assert (
        cluster.apply(new("v1", "ConfigMap", data={"owner": "3"}), "fieldManager=x").status == 409
    )


def test_the_forced_create_fails_if_somebody_has_created_the_object_first(through):
    """This is what makes it safe to override the false conflict."""
    cluster, manifest = through("1.16"), new("v1", "ConfigMap", data={"owner": "me"})
    path = cluster.create(new("v1", "ConfigMap", data={"owner": "them"}))
    manifest["metadata"]["deletionGracePeriodSeconds"] = 0
    assert cluster.apply(manifest, "fieldManager=test&force=true").status == 422
    assert cluster.get(path)["data"] == {"owner": "them"}


def test_an_emulated_apply_changes_and_removes_only_its_own_fields(through):
    cluster = through("1.15")
    env = [{"name": "A", "value": "1"}, {"name": "B", "value": "2"}]
    first = hardened({"env": env, "resources": {"limits": {"cpu": 0.5}}})
    created = cluster.apply(first)
    assert created.status == 201
    assert cluster.apply(first).json() == created.json()

    path = cluster.path(first)
    cluster.patch(path, {"metadata": {"labels": {"team": "them"}}, "spec": {"replicas": 5}})
    changed = cluster.apply(deployment({"image": "app:2", "env": env[1:]})).json()

    pod = changed["spec"]["template"]
    (container,) = pod["spec"]["containers"]
    assert (container["image"], container["env"], container["resources"]) == ("app:2", env[1:], {})
    assert "annotations" not in pod["metadata"]
    assert (changed["metadata"]["labels"], changed["spec"]["replicas"]) == ({"team": "them"}, 5)


def test_a_field_that_was_given_up_is_not_removed_once_it_has_its_old_value_again(through):
    cluster, manifest = through("1.15"), deployment()
    path, without = cluster.path(manifest), deployment()
    manifest["spec"]["replicas"] = 3
    without["spec"].pop("replicas", None)
    assert cluster.apply(manifest).status == 201
    for replicas in (5, 3):
        cluster.patch(f"{path}/scale", {"spec": {"replicas": replicas}})
        assert cluster.apply(without).json()["spec"]["replicas"] == replicas


def test_the_first_update_after_a_restart_keeps_the_owners(through, lab, tmp_path):
    cluster, manifest = through("1.15"), new("v1", "ConfigMap", data={"a": "1"})
    annotations = cluster.apply(manifest).json()["metadata"]["annotations"]
    with checking_gateway([lab.member("1.15")], tmp_path) as restarted:
        reply = restarted("1.15").request("PUT", cluster.path(manifest), manifest)
    assert reply.json()["metadata"]["annotations"] == annotations


def test_an_emulated_apply_replaces_the_schema_of_a_crd(through):
    cluster = through("1.15")
    assert cluster.apply(crd({"minimum": 1})).status == 201
    (version,) = cluster.apply(crd({"maximum": 9})).json()["spec"]["versions"]
    sizes = version["schema"]["openAPIV3Schema"]["properties"]["sizes"]
    assert sizes["items"] == {"type": "integer", "maximum": 9}
    cluster.request("DELETE", cluster.path(crd()))


def test_an_emulated_apply_needs_the_right_to_patch(through):
    cluster, manifest = through("1.15"), new("v1", "ConfigMap")
    cluster.grant_viewer("", "configmaps", "create", "get")
    eventually(lambda: cluster.dry_run(manifest, token=VIEWER_TOKEN).status == 201)
    assert cluster.apply(manifest, token=VIEWER_TOKEN).status == 403


@pytest.mark.parametrize("version", ["3", "4"])
def test_helm_installs_upgrades_and_rolls_back(through, tmp_path, version):
    cluster = through("1.16")
    templates = tmp_path / "chart" / "templates"
    templates.mkdir(parents=True)
    (templates.parent / "Chart.yaml").write_text("{apiVersion: v2, name: shop, version: 1.0.0}")
    container = {"ports": [{"containerPort": 80}], "resources": {"limits": {"cpu": 1}}}

    def helm(*args):
        command = [program("helm", version), *args, "--namespace", cluster.namespace]
        env = cluster.kubectl().env
        done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stderr

    def release(verb, workload):
        others = service(ipFamilyPolicy="SingleStack"), binding(), cron_job()
        for manifest in (workload, *others):
            (templates / f"{manifest['kind']}.yaml").write_text(json.dumps(manifest))
        helm(verb, "shop", templates.parent)

    def running():
        pod = cluster.stored(cluster.path(deployment()))["spec"]["template"]
        profile = pod["metadata"].get("annotations", {}).get(POD_SECCOMP)
        return pod["spec"]["containers"][0]["image"], profile

    release("install", hardened(container))
    assert running() == ("app:1", "runtime/default")
    release("upgrade", deployment({**container, "image": "app:2"}))
    assert running() == ("app:2", None)
    helm("rollback", "shop")
    assert running() == ("app:1", "runtime/default")
