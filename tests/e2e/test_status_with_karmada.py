"""What an operator sees of a gateway that takes its clusters from Karmada."""

import pytest

from tests.lab.cluster import ADMIN_TOKEN
from tests.lab.gateway import eventually, free_port, skewgate
from tests.lab.karmada import ControlPlane
from tests.wire.status import status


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
