"""What release 0.1.0 left in members and in Karmada still reads as it did."""

import hashlib
import ssl
from pathlib import Path

import pytest
import yaml

from tests.lab.cluster import ADMIN_TOKEN
from tests.lab.gateway import Gateway, eventually, skewgate
from tests.lab.karmada import NAMESPACE, ControlPlane

OBJECTS = yaml.safe_load((Path(__file__).parents[1] / "released/objects-0.1.0.yaml").read_text())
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


@pytest.mark.parametrize("mode", ["standalone", "connect", "transparent"])
def test_a_released_enrolment_is_served_and_can_be_undone(gateway, karmada, lab, mode):
    member, ours = lab.member("1.16"), gateway.ca_file.read_bytes()
    annotations, spec = {
        "standalone": (
            {"skewgate/endpoint": member.url, "skewgate/proxy-url": ""},
            {"apiEndpoint": f"{gateway.url(mode)}/"},
        ),
        "connect": (
            {"skewgate/proxy-url": ""},
            {"proxyURL": f"http://127.0.0.1:{gateway.ports[1]}"},
        ),
        "transparent": ({}, {}),
    }[mode]
    annotations |= {"skewgate/mode": mode, **POLICY}
    theirs = member.ca_file.read_bytes()
    karmada.join(mode, member, annotations=annotations, ca=theirs + b"\n" + ours, **spec)
    added = {
        "skewgate/added-cas": hashlib.sha256(ssl.PEM_cert_to_DER_cert(ours.decode())).hexdigest()
    }
    secret = f"/api/v1/namespaces/{NAMESPACE}/secrets/{mode}"
    karmada.patch(secret, {"metadata": {"annotations": added}})

    translated = "/apis/batch/v1/cronjobs"
    eventually(lambda: gateway.request(mode, "GET", translated, token=ADMIN_TOKEN).status == 200)

    done = skewgate("karmada", "unenroll", mode, "--kubeconfig", karmada.enroller_kubeconfig)
    assert done.returncode == 0, done.stderr
    cluster = karmada.cluster(mode)
    assert (cluster["spec"]["apiEndpoint"], cluster["spec"].get("proxyURL")) == (member.url, None)
    assert (cluster["metadata"]["annotations"], karmada.bundle(mode)) == (POLICY, theirs)
