"""`karmada doctor` finds each fault, and the command that it prints fixes it."""

import shlex
from datetime import UTC, datetime, timedelta

import pytest

from gateway.karmada.model.needs import FIRST_TO_SERVE
from gateway.karmada.model.objects import CONTROLLER_FINALIZER
from tests.e2e.karmada.helpers import as_karmada
from tests.lab.cluster import ADMIN_TOKEN
from tests.lab.gateway import free_port
from tests.lab.karmada import CLUSTERS
from tests.lab.kubectl import Kubectl
from tests.lab.manifests import AGENT, IMAGE, post_render


def examine(command, *names, code):
    report = command("doctor", *names, "-o", "json", code=code)
    return {each["name"]: each for each in report["clusters"]}


def only_problem(command, name):
    (problem,) = examine(command, name, code=1)[name]["problems"]
    return problem


def run_fix(skewgate, problem):
    program, *arguments = shlex.split(problem["fix"])
    assert program == "skewgate"
    skewgate(*arguments)


def test_each_member_has_its_release_and_its_reasons(karmada, lab, command, skewgate):
    for release in ("1.16", "1.18", "1.34"):
        karmada.join(f"v{release[2:]}", lab.member(release), token=ADMIN_TOKEN)
    karmada.set_ready("v34", "True")
    before = karmada.server.request("GET", CLUSTERS).json()["items"]
    found = examine(command, code=1)
    assert {
        name: (m["release"][:5], m["needsGateway"], m["reasons"]) for name, m in found.items()
    } == {
        "v16": ("v1.16", True, ["tls", "streamingLists", "apiVersions", "fields"]),
        "v18": ("v1.18", True, ["streamingLists", "apiVersions", "fields"]),
        "v34": ("v1.34", False, []),
    }
    assert (found["v34"]["ready"], found["v34"]["problems"]) == ("True", [])

    output = command("doctor", code=1)
    assert "(3/3)" in output
    (row,) = (line.split() for line in output.splitlines() if line.startswith("v18 "))
    assert " ".join(row[2:]) == (
        "streaming lists, API versions, fields direct - - - not allowed notEnrolled"
    )
    assert karmada.server.request("GET", CLUSTERS).json()["items"] == before

    for name in ("v16", "v18"):
        run_fix(skewgate, found[name]["problems"][0])
    karmada.annotate("v18", {"skewgate/translate-emulate": "both"})
    enrolled = examine(command, "--skip-audit", code=0)  # other tests have objects on these members
    modes = [(m["mode"], m["translation"]) for m in enrolled.values()]
    assert modes == [("standalone", "current"), ("standalone", "both"), (None, None)]
    assert "no cluster absent" in command("doctor", "absent", code=1)


@pytest.mark.parametrize("release", ["1.16", "1.18", "1.34"])
def test_the_table_of_api_versions_is_true(lab, release):
    for (version, kind), first in FIRST_TO_SERVE.items():
        reply = lab.member(release).request("GET", f"/apis/{version}")
        kinds = [each["kind"] for each in reply.json()["resources"]] if reply.status == 200 else []
        assert (kind in kinds) == (tuple(map(int, release.split("."))) >= first)


def test_a_reverted_endpoint_and_a_reverted_bundle(karmada, member, gateway, command, skewgate):
    karmada.join("reverted", member)
    command("enroll", "reverted", "--gateway-url", gateway.url())
    reverts = {
        "routeReverted": lambda: karmada.set_spec("reverted", apiEndpoint=member.url),
        "caBundleReverted": lambda: karmada.set_bundle("reverted", member.ca_file.read_bytes()),
    }
    for code, revert in reverts.items():
        revert()
        problem = only_problem(command, "reverted")
        assert problem["code"] == code
        run_fix(skewgate, problem)
        examine(command, code=0)
        assert as_karmada(karmada, "reverted").status == 200


def test_a_controller_that_needs_its_restart(karmada, member, gateway, command):
    karmada.join("stuck", member)
    command("enroll", "stuck", "--gateway-url", gateway.url())
    karmada.set_ready("stuck", "Unknown")
    assert "restart deployment karmada-controller-manager" in only_problem(command, "stuck")["fix"]

    karmada.set_ready("stuck", "True")  # frozen, which only the Lease shows
    karmada.start_controller(datetime.now(UTC) - timedelta(hours=1))
    assert only_problem(command, "stuck")["code"] == "restartNeeded"
    karmada.start_controller(datetime.now(UTC))
    examine(command, code=0)


def test_a_pull_agent_that_bypasses_the_gateway(karmada, member, gateway, command):
    karmada.join("silent", member, syncMode="Pull", apiEndpoint="")
    karmada.patch(f"{CLUSTERS}/silent", {"metadata": {"finalizers": [CONTROLLER_FINALIZER]}})
    assert "post-render.sh agent" in only_problem(command, "silent")["fix"]
    karmada.patch(f"{CLUSTERS}/silent", {"metadata": {"finalizers": None}})
    karmada.set_ready("silent", "True", kubernetesVersion="v1.16.4")
    assert examine(command, "silent", code=0)["silent"]["needsGateway"]

    karmada.join("flagless", member, syncMode="Pull")
    assert "post-render.sh agent" in command("enroll", "flagless", "--gateway-url", gateway.url())
    karmada.set_ready("flagless", "True")
    problem = only_problem(command, "flagless")
    assert problem["code"] == "agentBypassesGateway"
    assert f"--cluster-api-endpoint={gateway.url('flagless')}/" in problem["fix"]


def test_a_pull_agent_whose_status_froze_while_ready(karmada, lab, command, tmp_path):
    member = lab.member("1.18")
    karmada.join("frozen", member, syncMode="Pull", token=ADMIN_TOKEN)
    karmada.set_ready("frozen", "True")
    member.request("POST", "/api/v1/namespaces", {"metadata": {"name": "karmada-system"}})
    kubectl = Kubectl(tmp_path, member.url, member.ca_file, namespace="karmada-system")
    kubectl.run("create", "-f-", input=AGENT)
    assert "reaches the member directly" in only_problem(command, "frozen")["message"]

    running_agent = kubectl.run("get", "deployment", "karmada-agent", "-o", "yaml").stdout
    kubectl.run("apply", "-f-", input=post_render("agent", IMAGE, input=running_agent).stdout)
    examine(command, code=0)


def test_a_member_out_of_reach_is_not_called_fine(karmada, member, command):
    karmada.join("nowhere", member, apiEndpoint=f"https://127.0.0.1:{free_port()}")
    found = examine(command, code=1)["nowhere"]
    assert (found["needsGateway"], found["problems"][0]["code"]) == (None, "unreachable")


def test_the_gateways_credential_is_about_to_expire(karmada, lab, skewgate, tmp_path):
    karmada.join("current", lab.member("1.34"), token=ADMIN_TOKEN)
    doctor = ["karmada", "doctor", "-o", "json", "--kubeconfig"]
    assert skewgate(*doctor, karmada.gateway_kubeconfig)["clusters"][0]["needsGateway"] is False

    config = tmp_path / "skewgate.yaml"
    kubeconfig = karmada.kubeconfig_of("skewgate", seconds=600)
    config.write_text(f"stateDir: state\nkarmada: {{kubeconfig: {kubeconfig}}}")
    report = skewgate(*doctor, karmada.admin_kubeconfig, "--config", config, code=1)
    (problem,) = report["problems"]
    assert problem["code"] == "credentialExpiring"
    assert report["clusters"][0]["problems"] == [problem]


def test_a_ca_that_was_missed_in_a_rotation(karmada, member, gateway, command, skewgate):
    karmada.join("missed", member)
    command("enroll", "missed", "--gateway-url", gateway.url())
    skewgate("ca", "rotate", "--config", gateway.config_file)
    problem = only_problem(command, "missed")
    assert problem["code"] == "caMissed"
    run_fix(skewgate, problem)
    examine(command, code=0)
