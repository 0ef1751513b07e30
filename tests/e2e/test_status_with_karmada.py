"""What an operator sees of a gateway that takes its clusters from Karmada."""

import pytest

from tests.lab.cluster import ADMIN_TOKEN
from tests.lab.gateway import eventually, free_port, skewgate
from tests.lab.karmada import ControlPlane
from tests.wire.status import clusters, status


@pytest.fixture(scope="module")
def karmada(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("karmada")) as control_plane:
        yield control_plane


def shown(gateway):
    """The page, and the command's output."""
    return gateway.admin("/").text, skewgate("status", "--admin", gateway.admin_url).stdout


def test_wait_for_sync_holds_readiness_until_the_clusters_are_served(
    start_gateway, karmada, lab, tmp_path
):
    karmada.join("early", lab.member("1.34"))
    good, kubeconfig = karmada.gateway_kubeconfig.read_text(), tmp_path / "kubeconfig"
    kubeconfig.write_text(good.replace(karmada.server.url, f"https://127.0.0.1:{free_port()}"))
    waiting = start_gateway(
        {"karmada": {"kubeconfig": kubeconfig, "waitForSync": True}}, wait=False
    )
    eager = start_gateway({"karmada": {"kubeconfig": kubeconfig}})

    waiting.wait_for_log(event="serving")
    readiness = waiting.admin("/readyz")
    assert (readiness.status, waiting.admin("/livez").status) == (503, 200)
    assert "karmada.waitForSync" in readiness.text
    refusal = eager.request("early", "GET", "/version")
    assert refusal.status == 503
    assert "has not listed Karmada's Clusters" in refusal.json()["message"]

    kubeconfig.write_text(good)
    waiting.wait_ready()
    assert waiting.request("early", "GET", "/version", token=ADMIN_TOKEN).status == 200


def test_a_member_that_karmada_cannot_use_is_not_shown_as_plainly_up(start_gateway, karmada, lab):
    karmada.join("old", lab.member("1.16"))
    gateway = start_gateway({"karmada": {"kubeconfig": karmada.gateway_kubeconfig}})
    (problem,) = eventually(lambda: status(gateway)["karmada"]["problems"].get("old"))
    assert problem["code"] == "notEnrolled"
    assert gateway.metric("skewgate_karmada_problems", cluster="old", code="notEnrolled") == 1
    for text in shown(gateway):
        assert "up, with problems" in text
        assert "Fix: skewgate karmada enroll old" in text


def test_a_refused_write_shows_everywhere_and_becomes_an_event(start_gateway, karmada, lab):
    member = lab.member("1.16")
    karmada.join("checked", member, annotations={"skewgate/translate-emulate": "current"})
    settings = {"kubeconfig": karmada.gateway_kubeconfig, "waitForSync": True}
    gateway = start_gateway({"workers": 2, "karmada": settings})
    namespace = member.new_namespace()
    pod = {"restartPolicy": "Never", "containers": [{"name": "c", "image": "i"}]}
    job = {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": "paused"},
        "spec": {"suspend": True, "template": {"spec": pod}},
    }
    path = f"/apis/batch/v1/namespaces/{namespace}/jobs"
    for _ in range(4):
        assert gateway.request("checked", "POST", path, job, ADMIN_TOKEN).status == 422

    labels = {"cluster": "checked", "verdict": "refused"}
    assert gateway.metric("skewgate_write_verdicts_total", **labels) == 4
    assert gateway.metric("skewgate_write_fields_total", field="spec.suspend", **labels) == 4
    cluster = clusters(gateway)["checked"]
    assert cluster["writes"] == {"adapted": 0, "advisory": 0, "lossy": 0, "refused": 4}
    (write,) = cluster["recentWrites"]
    assert (write["name"], write["count"], write["fields"]) == ("paused", 4, ["spec.suspend"])
    for text in shown(gateway):
        assert f"{namespace}/paused" in text
        assert "spec.suspend" in text
    (event,) = eventually(
        lambda: [each for each in karmada.events("checked") if each["reason"] == "WriteRefused"]
    )
    assert "spec.suspend" in event["message"]
