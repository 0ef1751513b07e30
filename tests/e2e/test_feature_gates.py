"""Fields that a member lists in its OpenAPI, and may still drop, refuse or ignore."""

from tests.e2e.checking import checking_gateway, refused_fields, warnings
from tests.lab.gateway import eventually
from tests.unit.translate.current_objects import (
    CLAIM,
    SIDECAR,
    cron_job,
    deployment,
    job,
    new,
)

POD = "spec.template.spec"
BACKUP = {"apiGroup": "example.com", "kind": "Backup", "name": "a"}


def test_a_field_whose_gate_is_switched_on_is_kept(lab, tmp_path):
    member = lab.new_member("1.16", ["--feature-gates=StartupProbe=true"])
    with checking_gateway([member], tmp_path) as through:
        reply = through("1.16").dry_run(deployment({"startupProbe": {"tcpSocket": {"port": 80}}}))
    assert (reply.status, warnings(reply)) == (201, [])
    assert "startupProbe" in reply.json()["spec"]["template"]["spec"]["containers"][0]


def test_a_member_that_emulates_an_older_release_has_that_releases_gates(lab, tmp_path):
    gates = "SidecarContainers=false,JobSuccessPolicy=false"
    flags = ["--emulated-version=1.32", f"--feature-gates={gates}"]
    indexed = {"completions": 2, "completionMode": "Indexed"}
    early = job(successPolicy={"rules": [{"succeededCount": 1}]}, **indexed)
    with checking_gateway([lab.new_member("1.34", flags)], tmp_path) as through:
        reply = through("1.34").dry_run(deployment(initContainers=[SIDECAR]))
        scheduled = through("1.34").dry_run(cron_job(early))  # it would drop that from the Jobs
    assert refused_fields(reply) == [f"{POD}.initContainers[0].restartPolicy"]
    assert refused_fields(scheduled) == ["spec.jobTemplate.spec.successPolicy"]


def test_a_template_is_judged_by_the_objects_that_are_made_from_it(lab, tmp_path):
    """1.22 stores both templates, and then drops the claim's source and refuses the pods."""
    claim = {"spec": CLAIM | {"dataSourceRef": BACKUP}}
    scratch = deployment(volumes=[{"name": "a", "ephemeral": {"volumeClaimTemplate": claim}}])
    on_host = deployment(securityContext={"windowsOptions": {"hostProcess": True}})
    on_host["kind"], on_host["spec"]["serviceName"] = "StatefulSet", "a"
    with checking_gateway([lab.new_member("1.22")], tmp_path) as through:
        refused = [refused_fields(through("1.22").dry_run(each)) for each in (scratch, on_host)]
    assert refused == [
        [f"{POD}.volumes[0].ephemeral.volumeClaimTemplate.spec.dataSourceRef"],
        [f"{POD}.securityContext.windowsOptions.hostProcess"],
    ]


def test_a_claim_from_a_backup_is_accepted_as_a_current_server_stores_it(lab, tmp_path):
    spec = CLAIM | {"dataSource": BACKUP, "dataSourceRef": BACKUP}
    with checking_gateway([lab.member("1.25")], tmp_path) as through:
        reply = through("1.25").dry_run(new("v1", "PersistentVolumeClaim", spec=spec))
    assert (reply.status, warnings(reply)) == (201, [])
    assert reply.json()["spec"]["dataSourceRef"] == BACKUP


def test_a_grpc_probe_that_only_the_kubelet_would_ignore_is_refused(lab, tmp_path):
    with checking_gateway([lab.new_member("1.23")], tmp_path) as through:
        reply = through("1.23").dry_run(deployment({"readinessProbe": {"grpc": {"port": 80}}}))
    assert refused_fields(reply) == [f"{POD}.containers[0].readinessProbe.grpc"]


def test_a_default_that_only_v1_takes_survives_an_update_in_v1beta1(lab, tmp_path):
    schema = {"type": "object", "properties": {"size": {"type": "integer", "default": 1}}}

    def crd(kind):
        version = {"name": "v1", "served": True, "storage": True}
        names = {"kind": kind.title(), "plural": f"{kind}s"}
        spec = {"group": "example.com", "scope": "Cluster", "names": names}
        spec["versions"] = [version | {"schema": {"openAPIV3Schema": schema}}]
        obj = new("apiextensions.k8s.io/v1", "CustomResourceDefinition", spec=spec)
        return obj | {"metadata": {"name": f"{kind}s.example.com"}}

    def established():
        obj = strict.stored(path)
        conditions = {each["type"]: each["status"] for each in obj["status"]["conditions"] or ()}
        return conditions.get("Established") == "True" and obj

    with checking_gateway([lab.new_member("1.16")], tmp_path) as through:
        strict, lenient = through("1.16"), through("1.16", "warn")
        strict.member.request("POST", strict.collection(crd("apple")), crd("apple"))
        path = strict.path(crd("apple")).replace("/v1/", "/v1beta1/")
        edited = eventually(established)
        edited["spec"]["names"]["shortNames"] = ["ap"]
        updates = [each.request("PUT", f"{path}?dryRun=All", edited) for each in (strict, lenient)]
        created = strict.dry_run(crd("pear"))  # what v1beta1 refuses tells nothing about v1
    for reply in updates:
        assert (reply.status, warnings(reply)) == (200, [])
        assert reply.json()["spec"]["validation"]["openAPIV3Schema"] == schema
    assert (created.status, warnings(created)) == (201, [])
