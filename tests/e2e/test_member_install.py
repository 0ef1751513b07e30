"""`skewgate member install` and `uninstall`, with the members' own signers."""

import base64
import contextlib
import json
from datetime import timedelta
from functools import partial

import pytest
import yaml

from gateway.install.member.certificate import stored_pair
from gateway.kube.translate.rules.in_cluster import NAME, NAMESPACE, SERVICE_PATH
from gateway.tls.certificates import alternative_names
from tests.lab.cluster import VIEWER_TOKEN
from tests.lab.controllers import running_controllers
from tests.lab.gateway import skewgate_in_process
from tests.lab.kubectl import Kubectl
from tests.lab.pki import Authority, Issued

OWN = f"/api/v1/namespaces/{NAMESPACE}"
DEPLOYMENT = f"/apis/apps/v1/namespaces/{NAMESPACE}/deployments/{NAME}"
SECRET, CONFIG = f"{OWN}/secrets/{NAME}", f"{OWN}/configmaps/{NAME}"
MERGE = {"Content-Type": "application/merge-patch+json"}


def run(member, folder, *arguments, code=0, **user):
    kubeconfig = Kubectl(folder, member.url, member.ca_file, **user).kubeconfig
    result = skewgate_in_process("member", *arguments, "--kubeconfig", kubeconfig)
    assert (result.returncode or 0) == code, result.stderr
    return result.stderr or result.stdout


@contextlib.contextmanager
def commands_for(member, folder):
    """Other tests share the member, so nothing stays."""
    try:
        yield partial(run, member, folder)
    finally:
        run(member, folder, "uninstall", "--force")
        finalized = {"metadata": {"name": NAMESPACE}, "spec": {"finalizers": []}}
        member.request("PUT", f"{OWN}/finalize", finalized)  # as its controller would
        member.request("DELETE", OWN)


@pytest.fixture
def member(lab):
    return lab.member("1.16")


@pytest.fixture
def command(member, tmp_path):
    with commands_for(member, tmp_path) as command:
        yield command


def get(member, path):
    return member.request("GET", path).json()


def files_of(issued):
    return "--no-wait", "--cert-file", issued.cert_file, "--key-file", issued.key_file


def test_a_member_signs_and_the_pods_are_admitted(old_or_new_member, tmp_path):
    member = old_or_new_member
    with (
        commands_for(member, tmp_path) as command,
        running_controllers(member, "csrsigning", scheduler=False),
    ):
        said = command("install", "--no-wait", "--image=sg:1", "--image-pull-secret=pull")
        first, address = get(member, SECRET), get(member, SERVICE_PATH)["spec"]["clusterIP"]
        leaf = stored_pair(first).leaf
        leaf.verify_directly_issued_by(Issued(member.ca_file, None).certificate)
        assert alternative_names(leaf) == [f"{NAME}.{NAMESPACE}.svc", address]
        assert f"expires at {leaf.not_valid_after_utc:%Y-%m-%d}" in said

        template = get(member, DEPLOYMENT)["spec"]["template"]
        template["metadata"]["name"] = "trial"
        admitted = member.request("POST", f"{OWN}/pods?dryRun=All", template)
        assert (admitted.status, admitted.headers.get("Warning")) == (201, None)
        if member.minor >= 23:
            del template["spec"]["securityContext"]
            assert "restricted" in member.request("POST", f"{OWN}/pods?dryRun=All", template).text

        # The key is no credential, whatever its subject.
        own = Issued(tmp_path / "tls.crt", tmp_path / "tls.key")
        for file in (own.cert_file, own.key_file):
            file.write_bytes(base64.b64decode(first["data"][file.name]))
        assert member.request("GET", "/api", token=None, cert=own).status == 401

        edit = {"data": {"skewgate.yaml": get(member, CONFIG)["data"]["skewgate.yaml"] + "# mine"}}
        member.request("PATCH", CONFIG, json.dumps(edit), headers=MERGE)
        command("install", "--no-wait")
        paths = (SECRET, CONFIG, DEPLOYMENT, SERVICE_PATH)
        before = [get(member, path) for path in paths]
        assert (before[0], before[1]["data"]) == (first, edit["data"])
        assert before[2]["metadata"]["generation"] == 1
        assert "Updated" not in command("install", "--no-wait")
        assert [get(member, path) for path in paths] == before

        soon = member.authority.issue("soon", hosts=[address], lifetime=timedelta(days=20))
        command("install", *files_of(soon))
        command("install", "--no-wait")
        renewed = stored_pair(get(member, SECRET)).leaf
        assert renewed not in (leaf, soon.certificate)
        version = "v1" if member.minor >= 19 else "v1beta1"
        requests = get(member, f"/apis/certificates.k8s.io/{version}/certificatesigningrequests")
        assert not [each for each in requests["items"] if NAME in each["metadata"]["name"]]

        command("uninstall")
        assert [member.request("GET", path).status for path in paths] == [404] * len(paths)
        assert get(member, OWN)["status"]["phase"] == "Terminating"
        assert "still being deleted" in command("install", code=1)


def test_a_member_that_does_not_sign_can_be_given_a_certificate(member, command, tmp_path):
    said = command("install", "--timeout=0.1s", code=1)
    service = get(member, SERVICE_PATH)
    address = service["spec"]["clusterIP"]
    assert "--cluster-signing-key-file" in said
    assert f"{address}, and run this again with --cert-file" in said
    assert "skewgate/certified-address" not in service["metadata"]["annotations"]

    issue = partial(member.authority.issue, "gateway", hosts=[address])
    for wrong, why in [
        (issue(hosts=["192.0.2.1"]), "not for the IP address"),
        (issue(expired=True), "expired at"),
        (issue(client=True), "not a server's certificate"),
        (Authority(tmp_path).issue("gateway", hosts=[address]), "that the member's pods trust"),
    ]:
        assert why in command("install", *files_of(wrong), code=1)
    assert member.request("GET", DEPLOYMENT).status == 404

    assert "not ready" in command("install", "--timeout=0.1s", *files_of(issue())[1:], code=1)
    assert "Asking" not in command("install", "--no-wait")
    marks = get(member, SERVICE_PATH)["metadata"]["annotations"]
    assert marks["skewgate/certified-address"] == address

    member.create(f"{OWN}/secrets", {"metadata": {"name": "pull"}})
    assert f"stays, as it holds Secret {NAMESPACE}/pull" in command("uninstall")
    assert member.request("DELETE", f"{OWN}/secrets/pull").status == 200


def test_a_dry_run_prints_no_secret_and_a_user_hears_of_all_missing_rights(member, command):
    printed = list(yaml.safe_load_all(command("install", "--dry-run", "--image=sg:1")))
    assert {"Deployment", "Service"} <= {each["kind"] for each in printed} - {"Secret"}
    assert not [each for each in printed if each["kind"] == "Secret"]
    said = command("install", code=1, token=VIEWER_TOKEN)
    assert all(each in said for each in ("namespaces", "deployments", "requests/approval"))
    assert member.request("GET", OWN).status == 404
    assert "has no gateway" in command("uninstall")


def test_a_member_before_1_16_is_refused(lab, tmp_path):
    assert "needs 1.16" in run(lab.member("1.15"), tmp_path, "install", code=1)
