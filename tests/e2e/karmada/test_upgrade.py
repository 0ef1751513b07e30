"""A member's whole life: written to at 1.16, upgraded in place to 1.21 and to 1.34, and repaired.

`reconcile` repairs it at 1.21. At 1.34 it only reports, and `skewgate repair` does the work.
"""

import contextlib
import json
import subprocess
from types import SimpleNamespace

import pytest

from gateway.kube.schema.lifetimes import served_in
from gateway.kube.translate.kinds import KINDS
from tests.e2e.karmada import upgrading as the
from tests.e2e.karmada.helpers import answer
from tests.lab.cluster import ADMIN_TOKEN, VIEWER_TOKEN
from tests.lab.gateway import COMMAND, eventually, skewgate_in_process
from tests.lab.karmada import crd
from tests.lab.kubectl import Kubectl
from tests.released.samples import Sample, load

NAME = "ageing"
# What 0.2.0 stored on a 1.16. One Deployment is enough, as `reconcile` pauses between rollouts.
RELEASED = {
    entry["name"]: entry
    for entry in load("objects-0.2.0.yaml")
    if entry["name"] in ("sleep", "end-port", "cron-job", "ingress-v1", "autoscaler")
}
APPLY = {"Content-Type": "application/apply-patch+yaml"}
POD = "spec.template.spec"
WIDGETS = f"/apis/example.com/v1alpha1/namespaces/{the.NAMESPACE}/widgets"
CLASS = "/apis/scheduling.k8s.io/v1/priorityclasses/skewgate-critical"

pytestmark = pytest.mark.timeout(400)


def run(*arguments):
    done = skewgate_in_process(*arguments)
    print(*arguments[:2], done.stdout[:6000], done.stderr)  # pytest shows this beside a failure
    assert the.SECRET_VALUE not in done.stdout + done.stderr
    assert ADMIN_TOKEN not in done.stdout + done.stderr
    return done


def states(done):
    """Without the samples of release 0.2.0, each of which has a namespace of its own."""
    findings = json.loads(done.stdout)["findings"]
    findings = [each for each in findings if not each["namespace"].startswith("test-")]
    return {(f["name"], f["field"], f["state"]): f for f in findings}


def content(obj):
    annotations = obj["metadata"].get("annotations", {})
    spec = {k: v for k, v in obj.get("spec", {}).items() if not k.startswith("clusterIP")}
    rest = {k: v for k, v in obj.items() if k not in ("metadata", "status")}
    return rest | {"annotations": annotations, "spec": spec}


def populate(karmada, gateway, member):
    def write(method, path, obj, status=201, headers=None):
        reply = gateway.request(NAME, method, path, json.dumps(obj), ADMIN_TOKEN, headers)
        assert reply.status == status, reply.text
        return reply.json()

    as_json = {"Content-Type": "application/json"}
    for server, name in [(member, the.NAMESPACE), (karmada.server, the.NAMESPACE)]:
        server.create("/api/v1/namespaces", {"metadata": {"name": name}})
    karmada.server.create("/api/v1/namespaces", {"metadata": {"name": f"karmada-es-{NAME}"}})
    definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
    member.create(definitions, crd("Widget", "example.com", "Namespaced"))
    made = {
        obj["kind"]: write("POST", the.collection(obj), obj, headers=as_json)
        for obj in (*the.RECORDED, *the.DROPPED, the.IMMUTABLE)
    }
    write("PATCH", f"{the.path(the.APPLIED)}?fieldManager=helm", the.APPLIED, headers=APPLY)
    write("POST", the.collection(the.REFUSED), the.REFUSED, 422, as_json)
    owner = {"apiVersion": "batch/v1", "kind": "CronJob", "name": "nightly"}
    owner["uid"] = made["CronJob"]["metadata"]["uid"]
    widget = {"apiVersion": "example.com/v1alpha1", "kind": "Widget"}
    eventually(lambda: member.request("GET", WIDGETS).status == 200)
    widget["metadata"] = {"name": "owned", "ownerReferences": [owner]}
    write("POST", WIDGETS, widget, headers=as_json)
    for obj in (the.RECORDED[0], *the.DROPPED, the.REFUSED):
        the.add_work(karmada, NAME, obj, is_applied=obj is not the.REFUSED)


@contextlib.contextmanager
def reconciling(karmada, gateway):
    kubeconfig = karmada.kubeconfig_of("skewgate-reconciler")
    command = ["karmada", "reconcile", "--kubeconfig", kubeconfig, "--ca-file", gateway.ca_file]
    with subprocess.Popen([*COMMAND, *command]) as process:
        try:
            yield
        finally:
            process.terminate()


def versions_served(member):
    def serves(version, resource):
        reply = member.request("GET", f"/apis/{version}")
        return reply.status == 200 and resource in {r["name"] for r in reply.json()["resources"]}

    return {
        (v, kind.resource) for kind in KINDS for v in kind.api_versions if serves(v, kind.resource)
    }


@pytest.fixture(scope="module")
def life(lab, karmada, gateway):
    """What was seen at each stage."""
    seen, member = SimpleNamespace(served={}), lab.new_member("1.16")
    auditor = karmada.server.authority.issue("auditor", groups=["skewgate:auditors"], client=True)
    kubectl = Kubectl(karmada.folder, karmada.server.url, karmada.server.ca_file, cert=auditor)
    fleet = ["--kubeconfig", kubectl.kubeconfig]
    ours = ["--kubeconfig", karmada.enroller_kubeconfig, "--ca-file", gateway.ca_file]

    def summary(**wanted):
        def read():
            text = karmada.cluster(NAME)["metadata"]["annotations"].get("audit.skewgate/summary")
            found = json.loads(text or "{}")
            return all(str(found.get(k)).startswith(str(v)) for k, v in wanted.items()) and found

        return eventually(read, timeout=120, what=f"a summary with {wanted}")

    karmada.join(NAME, member, token=ADMIN_TOKEN)
    answer(gateway, NAME, 200, "v1.16")
    (karmada.folder / "sidecar.json").write_text(json.dumps(the.REFUSED))
    seen.preflight = run("preflight", *fleet, "-f", karmada.folder / "sidecar.json", "-o", "json")
    assert run("karmada", "enroll", NAME, *ours, "--gateway-url", gateway.url()).returncode == 0
    populate(karmada, gateway, member)
    seen.served[16] = versions_served(member)
    seen.at_first = run("audit", *fleet, "-o", "json")
    seen.as_text = run("audit", *fleet)
    seen.ahead = run("audit", *fleet, "--to", "1.34", "-o", "json")
    member.request(
        "PATCH",
        "/api/v1/namespaces/kube-system",
        '{"metadata": {"labels": null}}',
        headers={"Content-Type": "application/merge-patch+json"},
    )
    seen.unlabelled = run("audit", *fleet, "-o", "json")
    seen.relabelling = run("repair", *fleet)
    seen.labels = (
        member.request("GET", "/api/v1/namespaces/kube-system").json()["metadata"].get("labels")
    )

    with reconciling(karmada, gateway):
        seen.first_summary = summary(release="v1.16")
        seen.samples = {name: Sample(entry, member, gateway) for name, entry in RELEASED.items()}
        for sample in seen.samples.values():
            sample.plant()
        events = f"/api/v1/namespaces/{the.NAMESPACE}/events"
        eventually(lambda: len(karmada.server.request("GET", events).json()["items"]) >= 4)
        seen.owners_events = karmada.server.request("GET", events).json()["items"]

        member = lab.upgrade(member, "1.21")
        seen.served[21] = versions_served(member)
        eventually(lambda: member.request("GET", CLASS).status == 404, timeout=180)
        seen.halfway = run("audit", *fleet, "-o", "json")

        karmada.annotate(NAME, {"skewgate/repair": "manual"})
        karmada.server.request("DELETE", f"{the.WORKS.format(NAME)}/sidecar")
        member = seen.member = lab.upgrade(member, "1.34")
        seen.served[34] = versions_served(member)
        summary(release="v1.34")
        eventually(lambda: "stale: PodDisruptionBudget shop/budget" in str(karmada.events(NAME)))
        seen.cluster_events = karmada.events(NAME)

    seen.doctor = run("karmada", "doctor", *ours)
    seen.leaving_early = run("karmada", "unenroll", NAME, *ours[:2])
    seen.before_dry_run = member.request("GET", the.path(the.RECORDED[0])).json()
    seen.dry_run = run("repair", *fleet, "--dry-run")
    seen.after_dry_run = member.request("GET", the.path(the.RECORDED[0])).json()
    seen.repair = run("repair", *fleet)
    member.request("DELETE", f"{the.path(the.IMMUTABLE)}?propagationPolicy=Background")
    seen.again = run("repair", *fleet)
    seen.at_last = run("audit", *fleet, "-o", "json")
    seen.leaving = run("karmada", "unenroll", NAME, *ours[:2])
    return seen


def test_preflight_with_karmadas_kubeconfig_judges_a_member_that_is_not_enrolled(life):
    (cluster,) = json.loads(life.preflight.stdout)["clusters"]
    assert (life.preflight.returncode, cluster["name"]) == (1, NAME)
    assert "dropped with no Warning" in life.preflight.stdout


def test_the_first_audit_has_what_is_adapted_lost_and_refused(life):
    container = f"{POD}.containers[0]"
    assert life.at_first.returncode == 1
    assert set(states(life.at_first)) == {
        ("applied", f"{POD}.securityContext.seccompProfile", "adapted"),
        ("budget", "spec.unhealthyPodEvictionPolicy", "lost"),
        ("front", "spec.ingressClassName", "adapted"),
        ("front", "spec.rules[0].http.paths[0].pathType", "lost"),
        ("hardened", f"{POD}.nodeSelector", "adapted"),
        ("hardened", f"{POD}.priorityClassName", "adapted"),
        ("hardened", f"{POD}.securityContext.seccompProfile", "adapted"),
        ("hardened", f"{POD}.tolerations[0].key", "adapted"),
        ("hardened", f"{container}.lifecycle.preStop.sleep", "lost"),
        ("hardened", f"{container}.readinessProbe.grpc", "lost"),
        ("hardened", f"{container}.securityContext.appArmorProfile", "adapted"),
        ("hardened", f"{container}.securityContext.seccompProfile", "adapted"),
        ("hardened", f"{container}.startupProbe", "adapted"),
        ("nightly", "spec.jobTemplate.spec.completionMode", "lost"),
        ("nightly", "spec.jobTemplate.spec.podFailurePolicy", "lost"),
        ("nightly", f"spec.jobTemplate.{POD}.securityContext.seccompProfile", "adapted"),
        ("nightly", "spec.timeZone", "lost"),
        ("once", f"{POD}.securityContext.seccompProfile", "adapted"),
        ("pin", "immutable", "lost"),
        ("range", "spec.ingress[0].from[0].namespaceSelector", "adapted"),
        ("range", "spec.ingress[0].ports[0].endPort", "adapted"),
        ("sidecar", f"{POD}.initContainers[0].restartPolicy", "refused"),
        ("web", "spec.ports[0].appProtocol", "lost"),
    }


def test_objects_with_one_cause_are_one_entry(life):
    assert life.as_text.stdout.count("adapted: spec.securityContext.seccompProfile") == 1
    assert "and 1 more" in life.as_text.stdout
    assert "3 replicas stranded" in life.as_text.stdout


def test_an_audit_can_look_ahead_to_an_upgrade(life):
    when = {key: finding.get("when") for key, finding in states(life.ahead).items()}
    assert when["hardened", f"{POD}.securityContext.seccompProfile", "stale"] == "before"
    assert when["nightly", "apiVersion", "stale"] == "before"
    assert when["nightly", "spec.timeZone", "stale"] == "after"
    assert when["owned", "metadata.ownerReferences[0].apiVersion", "stale"] == "after"
    assert when["web", "spec.ports[0].appProtocol", "stale"] == "after"
    assert {state for _, _, state in when} == {"stale"}


@pytest.mark.parametrize("minor", [16, 21, 34])
def test_the_table_of_lifetimes_agrees_with_real_servers(life, minor):
    pairs = ((version, kind.resource) for kind in KINDS for version in kind.api_versions)
    assert {each for each in pairs if minor in served_in(*each)} == life.served[minor]


def test_a_prerequisite_that_has_gone_is_stale_and_is_made_again(life):
    assert ("range", "spec.ingress[0].from[0].namespaceSelector", "stale") in states(
        life.unlabelled
    )
    assert life.relabelling.returncode == 0
    assert life.labels == the.BY_NAME["matchLabels"]


def test_owners_are_told_on_their_own_objects(life):
    events = {(e["involvedObject"]["uid"], e["reason"]): e for e in life.owners_events}
    assert events.keys() == {
        ("uid-of-hardened", "FieldAdapted"),
        ("uid-of-hardened", "FieldLost"),
        ("uid-of-pin", "FieldLost"),
        ("uid-of-web", "FieldLost"),
    }
    lost = events["uid-of-hardened", "FieldLost"]
    assert (lost["type"], lost["involvedObject"]["kind"]) == ("Warning", "Deployment")
    for words in (NAME, "readinessProbe.grpc", "checks only that the TCP port is open"):
        assert words in lost["message"]


def test_reconcile_leaves_a_summary_on_the_cluster(life):
    counts = {"stale": 0, "refusedWorks": 1, "strandedReplicas": 3, "unread": 0, "adapted": 6}
    assert counts.items() <= life.first_summary.items()


def test_reconcile_repairs_what_the_new_release_has_and_keeps_the_rest(life):
    halfway = states(life.halfway)
    assert {name for name, _, state in halfway if state == "stale"} == {"once"}
    assert ("hardened", f"{POD}.containers[0].readinessProbe.grpc", "lost") in halfway
    assert ("nightly", "spec.timeZone", "lost") in halfway
    repaired = " ".join(e["message"] for e in life.cluster_events if e["reason"] == "Repaired")
    for name in ("Deployment shop/hardened", "Ingress shop/front", "Service shop/web"):
        assert name in repaired
    assert "v1.34" not in repaired


def test_the_doctor_names_stale_objects_and_unenroll_refuses(life):
    for done in (life.doctor, life.leaving_early):
        assert done.returncode == 1
        assert "hardened" in done.stdout + done.stderr


def test_a_dry_run_says_what_will_roll_and_stores_nothing(life):
    (line,) = (each for each in life.dry_run.stdout.splitlines() if "will roll:" in each)
    assert "Deployment shop/hardened" in line
    assert "applied" not in line
    assert life.after_dry_run == life.before_dry_run


def test_what_is_immutable_is_named_with_what_to_do(life):
    assert life.repair.returncode == 1
    (line,) = (each for each in life.repair.stdout.splitlines() if "once" in each)
    assert "delete the Job and create it again" in line
    assert "not repaired" not in life.repair.stdout


@pytest.mark.parametrize(
    "obj", [*the.RECORDED, *the.DROPPED, the.APPLIED], ids=lambda obj: obj["metadata"]["name"]
)
def test_a_repaired_object_is_what_a_current_server_would_hold(life, obj):
    namespace = life.member.new_namespace()
    native = life.member.create(the.collection(obj, namespace), obj)
    assert content(life.member.request("GET", the.path(obj)).json()) == content(native)


@pytest.mark.parametrize("name", RELEASED)
def test_what_the_previous_release_adapted_is_repaired_too(life, name):
    sample, sent = life.samples[name], RELEASED[name]["sent"]
    native = life.member.create(the.collection(sent, life.member.new_namespace()), sent)
    assert content(life.member.request("GET", sample.path(sent)).json()) == content(native)


def test_nothing_of_ours_is_left(life):
    assert (life.again.returncode, life.again.stdout) == (0, f"{NAME}: nothing is stale\n")
    assert (life.at_last.returncode, json.loads(life.at_last.stdout)["findings"]) == (0, [])
    assert life.leaving.returncode == 0
    assert "skewgate/prerequisite" not in life.member.request("GET", "/api/v1/namespaces").text
    (owner,) = life.member.request("GET", f"{WIDGETS}/owned").json()["metadata"]["ownerReferences"]
    assert owner["apiVersion"] == "batch/v1"


def test_a_manager_owns_the_field_that_it_applied(life):
    target = f"{the.path(the.APPLIED)}?fieldManager=helm&dryRun=All"
    other = the.deployment("applied", securityContext={"seccompProfile": {"type": "Unconfined"}})
    assert life.member.request("PATCH", target, json.dumps(other), headers=APPLY).status == 200
    without = life.member.request(
        "PATCH", target, json.dumps(the.deployment("applied")), headers=APPLY
    )
    assert "seccompProfile" not in json.dumps(without.json()["spec"])


def test_what_cannot_be_read_is_not_clean(life, tmp_path):
    kubectl = Kubectl(tmp_path, life.member.url, life.member.ca_file, token=VIEWER_TOKEN)
    done = run("audit", "--kubeconfig", kubectl.kubeconfig)
    assert done.returncode == 1
    assert "not read: Deployment: it answered 403" in done.stdout
    assert "clean" not in done.stdout
    assert run("repair", "--kubeconfig", kubectl.kubeconfig).returncode == 1
