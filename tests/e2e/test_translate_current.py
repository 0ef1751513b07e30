"""`emulate: current`: the versions that old members have under an older name, and discovery."""

import json

import pytest
from kubernetes import client

from tests.e2e.translating import (
    Cluster,
    apply_patch_watch_delete,
    gateway_for,
    holds,
    strict_and_lenient,
)
from tests.lab.cluster import ADMIN_TOKEN, VIEWER_TOKEN
from tests.lab.gateway import eventually
from tests.unit.translate.manifests import (
    CRD_V1,
    INGRESS_V1,
    certificate_request,
    cron_job,
    definition,
    ingress,
    manifest,
    webhook,
)

CERTIFICATES = "certificates.k8s.io/v1"
LABELLED = {"metadata": {"labels": {"tier": "gold"}}}


@pytest.fixture(scope="module")
def members(lab):
    return {"1.15": lab.member("1.15"), "1.16": lab.member("1.16"), "1.34": lab.member("1.34")}


@pytest.fixture(scope="module")
def gateway(members, tmp_path_factory):
    yield from gateway_for(
        members.values(), strict_and_lenient(emulate="current"), tmp_path_factory
    )


@pytest.fixture
def through(gateway, members, tmp_path):
    return lambda release, lossy="reject": Cluster(gateway, members[release], lossy, tmp_path)


def spec_schema(**properties):
    return {"type": "object", "properties": {"spec": {"type": "object", "properties": properties}}}


def test_a_v1_crd_and_its_objects_work_on_1_15(through):
    cluster = through("1.15")
    kubectl = cluster.kubectl()
    crd = definition("example.com", CRD_V1, spec_schema(size={"type": "integer", "minimum": 1}))
    crd["spec"]["versions"][0] |= {
        "subresources": {"status": {}},
        "additionalPrinterColumns": [{"name": "Size", "type": "integer", "jsonPath": ".spec.size"}],
    }
    assert ("example.com/v1", "widgets") not in cluster.listed()
    kubectl.run("apply", "-f-", input=crd)
    kubectl.run("wait", "--for=condition=Established", "crd/widgets.example.com")
    assert "unchanged" in kubectl.run("apply", "-f-", input=crd).stdout
    assert holds(kubectl.json("get", "crd", "widgets.example.com"), crd)
    # The discovery cache must hear of the write, or this would take its whole TTL.
    eventually(
        lambda: ("example.com/v1", "widgets") in cluster.listed(), what="the CRD", timeout=20
    )

    widget = manifest("Widget", "example.com/v1", "a", spec={"size": 3, "unknown": True})
    path = f"/apis/example.com/v1/namespaces/{cluster.namespace}/widgets"
    assert cluster.request("POST", path, widget).json()["spec"] == {"size": 3}  # pruned, as in v1
    assert cluster.request("POST", path, widget | {"spec": {"size": 0}}).status == 422
    assert kubectl.run("get", "widgets").stdout.split() == ["NAME", "SIZE", "a", "3"]

    second = crd["spec"]["versions"][0] | {"name": "v2", "storage": False}
    crd["spec"]["versions"].append(second | {"schema": {"openAPIV3Schema": spec_schema()}})
    assert holds(
        kubectl.json("apply", "-f-", input=crd)["spec"]["versions"][0], crd["spec"]["versions"][0]
    )
    kubectl.run("delete", "-f-", input=crd)


def test_a_crds_defaults_are_lossy_on_1_15(through):
    strict, lenient = through("1.15"), through("1.15", "warn")
    crd = definition("a.example.com", CRD_V1, spec_schema(size={"type": "integer", "default": 1}))
    path = f"{strict.collection(crd)}?dryRun=All"
    refusal, accepted = strict.request("POST", path, crd), lenient.request("POST", path, crd)
    assert (refusal.status, "size.default" in refusal.text) == (422, True)
    assert accepted.status == 201, accepted.text
    assert "size.default" in accepted.headers["Warning"]


def test_a_v1_webhook_gets_the_defaults_of_v1_on_1_15(through):
    cluster, group = through("1.15"), "admissionregistration.k8s.io"
    hook = webhook(sideEffects="None", admissionReviewVersions=["v1", "v1beta1"])
    configuration = manifest("MutatingWebhookConfiguration", f"{group}/v1", "a", webhooks=[hook])
    cluster.create(configuration)
    path = f"{cluster.collection(configuration, f'{group}/v1beta1')}/a"
    defaults = {"failurePolicy": "Fail", "matchPolicy": "Equivalent", "timeoutSeconds": 10}
    assert holds(cluster.member.request("GET", path).json()["webhooks"], [hook | defaults])

    del hook["sideEffects"]
    refusal = cluster.request("POST", cluster.collection(configuration), configuration)
    assert (refusal.status, "sideEffects" in refusal.text) == (422, True)


def test_a_csi_driver_and_an_event(through):
    cluster = through("1.16")
    driver = manifest(
        "CSIDriver", "storage.k8s.io/v1", cluster.namespace, spec={"podInfoOnMount": True}
    )
    pod = {"kind": "Pod", "namespace": cluster.namespace, "name": "web"}
    event = manifest("Event", "events.k8s.io/v1", "pulled", regarding=pod, note="It is here.")
    for each in (driver, event):
        apply_patch_watch_delete(cluster.kubectl(), each, LABELLED)


def signing_request(name, signer):
    spec = {"request": certificate_request(), "signerName": signer, "usages": ["client auth"]}
    return manifest("CertificateSigningRequest", CERTIFICATES, name, spec=spec)


def test_kubectl_approves_a_signing_request(through):
    cluster = through("1.16")
    request = signing_request(cluster.namespace, "kubernetes.io/kube-apiserver-client")
    path = cluster.create(request)
    cluster.kubectl().run("certificate", "approve", cluster.namespace)
    approved = {"status": {"conditions": [{"type": "Approved", "status": "True"}]}}
    assert holds(cluster.get(path), request | approved)
    stored = cluster.member.request("GET", path.replace("/v1/", "/v1beta1/")).json()
    assert holds(stored["status"], {"conditions": [{"type": "Approved"}]})
    cluster.request("DELETE", path)


def test_the_clusters_ca_never_gets_a_request_that_was_not_meant_for_it(through):
    cluster = through("1.16", "warn")
    foreign = signing_request("foreign", "example.com/signer")
    refusal = cluster.request("POST", cluster.collection(foreign), foreign)
    assert (refusal.status, "spec.signerName" in refusal.text) == (422, True)

    path = cluster.create(signing_request(cluster.namespace, "kubernetes.io/kube-apiserver-client"))
    undecided = {"status": {"conditions": [{"type": "Approved", "status": "False"}]}}
    reply = cluster.request("PUT", f"{path}/approval", cluster.get(path) | undecided)
    assert (reply.status, cluster.get(path)["status"]) == (422, {})
    cluster.request("DELETE", path)


@pytest.mark.parametrize("release", ["1.16", "1.34"])
def test_the_python_client_evicts_a_pod(through, release):
    cluster = through(release)
    pods = f"/api/v1/namespaces/{cluster.namespace}/pods"
    pod = {"metadata": {"name": "a"}, "spec": {"containers": [{"name": "a", "image": "a"}]}}
    cluster.member.create(pods, pod)

    def evict(token):
        configuration = client.Configuration(host=cluster.gateway.url(cluster.name))
        configuration.ssl_ca_cert = str(cluster.gateway.ca_file)
        configuration.api_key = {"BearerToken": f"Bearer {token}"}
        metadata = client.V1ObjectMeta(name="a")
        eviction = client.V1Eviction(api_version="policy/v1", kind="Eviction", metadata=metadata)
        api = client.CoreV1Api(client.ApiClient(configuration))
        api.create_namespaced_pod_eviction("a", cluster.namespace, eviction)

    with pytest.raises(client.ApiException) as refusal:
        evict(VIEWER_TOKEN)
    assert (refusal.value.status, cluster.request("GET", f"{pods}/a").status) == (403, 200)
    evict(ADMIN_TOKEN)
    assert cluster.request("GET", f"{pods}/a").status == 404


def test_nothing_older_is_listed(through):
    cluster = through("1.34")
    theirs = cluster.member.request("GET", "/apis").json()
    assert cluster.get("/apis")["groups"] == theirs["groups"]
    assert not [version for version, _ in cluster.listed() if "beta" in version]
    assert cluster.request("GET", "/apis/policy/v1beta1").status == 404


@pytest.mark.parametrize("kubectl_release", ["1.25", "1.34"])  # legacy and aggregated discovery
def test_bare_names_mean_what_they_mean_on_a_current_server(through, kubectl_release):
    cluster = through("1.16", "warn")
    kubectl = cluster.kubectl(release=kubectl_release)
    cluster.create(ingress())
    cluster.create(cron_job())
    kubectl.run("create", "pdb", "web", "--selector=app=web", "--min-available=1")
    found = kubectl.json("get", "ing,cronjob,pdb")["items"]
    assert [each["apiVersion"] for each in found] == [INGRESS_V1, "batch/v1", "policy/v1"]

    patch = {"spec": {"defaultBackend": {"service": {"name": "other"}}}}
    assert holds(kubectl.json("patch", "ingress", "shop", "-p", json.dumps(patch)), patch)
