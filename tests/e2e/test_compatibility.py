"""What release 0.1.0 left in members, and 0.1.0 and 0.2.0 in Karmada, still works."""

import base64

import pytest

from tests.lab.cluster import ADMIN_TOKEN
from tests.lab.gateway import Gateway, eventually, skewgate
from tests.lab.karmada import CLUSTERS, NAMESPACE, ControlPlane
from tests.lab.pki import Authority
from tests.released.samples import ca_placeholders, enrolment_placeholders, filled, load

OBJECTS = load("objects-0.1.0.yaml")
ENROLMENTS = load("enrolments-0.2.0.yaml")
SECRETS = f"/api/v1/namespaces/{NAMESPACE}/secrets"
NEW_IN_0_2_0 = ("route.skewgate/url", "route.skewgate/since", "skewgate/ca-added-at")
POLICY = {
    "skewgate/tls-min-version": "1.2",
    "skewgate/tls-max-version": "1.2",
    "skewgate/tls-cipher-suites": "ECDHE-ECDSA-AES128-GCM-SHA256,ECDHE-RSA-AES128-GCM-SHA256",
    "skewgate/tls-security-level": "1",
    "skewgate/tls-server-name": "localhost",
    "skewgate/tls-allow-common-name": "true",
    "skewgate/translate": "true",
    "skewgate/translate-lossy": "warn",
    "skewgate/discovery-ttl": "10s",
    "skewgate/discovery-stale-if-error": "1m",
    "skewgate/http2": "never",
    "skewgate/connect-timeout": "20s",
    "skewgate/request-timeout": "2m",
}


@pytest.fixture(scope="module")
def karmada(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("karmada")) as control_plane:
        yield control_plane


@pytest.fixture(scope="module")
def gateway(karmada, lab, tmp_path_factory):
    members = [lab.member("1.16"), lab.member("1.34")]
    translate = {"enabled": True, "lossy": "warn"}  # as when the objects were written
    config = {
        "listeners": [{}, {"mode": "connect"}],
        "clusters": [each.cluster(each.name, translate=translate) for each in members],
        "karmada": {"kubeconfig": karmada.gateway_kubeconfig},
    }
    gateway = Gateway(tmp_path_factory.mktemp("gateway"), config).start()
    yield gateway
    gateway.kill()


@pytest.mark.parametrize("case", OBJECTS, ids=lambda case: f"{case['member']}-{case['resource']}")
def test_carried_and_moved_fields_read_back_and_survive_an_update(gateway, lab, case):
    member, stored, expected = lab.member(case["member"]), case["stored"], case["read"]
    place = f"namespaces/{member.new_namespace()}/{case['resource']}"
    member.create(f"/apis/{stored['apiVersion']}/{place}", stored)
    path = f"/apis/{expected['apiVersion']}/{place}/{expected['metadata']['name']}"

    read = gateway.request(member.name, "GET", path, token=ADMIN_TOKEN).json()
    updated = gateway.request(member.name, "PUT", path, read, ADMIN_TOKEN)
    assert updated.status == 200, updated.text
    for each in (read, updated.json()):
        assert each["spec"] == expected["spec"]
        assert each["metadata"].get("annotations", {}) == expected["metadata"].get(
            "annotations", {}
        )


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
@pytest.mark.parametrize("mode", ENROLMENTS)
def test_a_released_enrolment_is_served_and_can_be_undone(gateway, karmada, lab, mode, release):
    member, name = lab.member("1.16"), f"{mode}-{release.replace('.', '-')}"
    sample = filled(ENROLMENTS[mode], enrolment_placeholders(name, gateway, member))
    sample["cluster"]["metadata"]["annotations"] |= POLICY
    for collection, obj in ((SECRETS, sample["secret"]), (CLUSTERS, sample["cluster"])):
        for annotation in NEW_IN_0_2_0 if release == "0.1.0" else ():
            obj["metadata"]["annotations"].pop(annotation, None)
        karmada.server.create(collection, obj)

    translated = "/apis/batch/v1/cronjobs"
    eventually(lambda: gateway.request(name, "GET", translated, token=ADMIN_TOKEN).status == 200)

    done = skewgate(
        "karmada", "unenroll", name, "--force", "--kubeconfig", karmada.enroller_kubeconfig
    )
    assert done.returncode == 0, done.stderr
    cluster = karmada.cluster(name)
    assert (cluster["spec"]["apiEndpoint"], cluster["spec"].get("proxyURL")) == (member.url, None)
    assert cluster["metadata"]["annotations"] == POLICY
    assert karmada.bundle(name) == member.ca_file.read_bytes()


@pytest.mark.parametrize(
    ("stage", "step", "next_stage"),
    [("published", "--switch", "switched"), ("switched", "--drop-old", "dropped")],
)
def test_a_released_ca_secret_goes_on_with_its_rotation(karmada, tmp_path, stage, step, next_stage):
    cas = ca_placeholders(old=Authority(tmp_path, "old"), new=Authority(tmp_path, "new"))
    stages = filled(load("ca-0.2.0.yaml")["secret"], cas)
    karmada.server.create(SECRETS, {"metadata": {"name": stage}, "stringData": stages[stage]})
    where = ("--secret", f"{NAMESPACE}/{stage}", "--host-kubeconfig", karmada.admin_kubeconfig)
    done = skewgate("ca", "rotate", *where, step, "--force")
    assert done.returncode == 0, done.stderr
    files = karmada.secret(stage)["data"]
    assert {k: base64.b64decode(v).decode() for k, v in files.items()} == stages[next_stage]
