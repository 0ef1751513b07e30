"""Keeping a fleet enrolled: `karmada reconcile`, and rotations of the gateway's CA."""

import base64
import contextlib
import itertools
import ssl
import subprocess
import time
from datetime import UTC, datetime, timedelta
from urllib.parse import quote

from gateway.config.files import Files
from gateway.karmada.client.api import Api
from gateway.karmada.enrolment.reconciler import Reconciler
from gateway.karmada.enrolment.route import EnrollOptions
from tests.e2e.karmada.helpers import as_karmada, running, settings, until
from tests.lab.cluster import ADMIN_TOKEN
from tests.lab.gateway import COMMAND, eventually
from tests.lab.karmada import CLUSTERS
from tests.lab.manifests import ca_secret
from tests.lab.pki import Authority


def test_enroll_follows_a_rotation_of_our_ca(karmada, member, gateway, command, skewgate):
    def rotate(*step, code=0):
        return skewgate("ca", "rotate", "--config", gateway.config_file, *step, code=code)

    karmada.join("rotated", member)
    command("enroll", "rotated", "--gateway-url", gateway.url())
    rotate()
    assert "Restart" in command("enroll", "rotated")
    assert karmada.bundle("rotated").count(b"BEGIN") == 3
    published = gateway.ca_file.read_bytes()
    assert "Lease" in rotate("--switch", code=1)
    folder_alone = ["ca", "rotate", "--state-dir", gateway.ca_file.parent, "--switch"]
    assert "--kubeconfig" in skewgate(*folder_alone, code=1)
    assert gateway.ca_file.read_bytes() == published
    karmada.start_controller(datetime.now(UTC))
    rotate("--switch")
    rotate("--drop-old")
    assert "former CA" in command("enroll", "rotated")
    assert karmada.bundle("rotated").split() == (
        member.ca_file.read_bytes().split() + gateway.ca_file.read_bytes().split()
    )
    assert as_karmada(karmada, "rotated").status == 200


def test_a_step_that_would_break_a_member_is_refused(karmada, member, gateway, command, skewgate):
    def rotate(*step, code=0):
        return skewgate("ca", "rotate", "--config", gateway.config_file, *step, code=code)

    for name in ("ahead", "behind", "outside"):
        karmada.join(name, member)
    command("enroll", "ahead", "behind", "--gateway-url", gateway.url())
    karmada.start_controller(datetime.now(UTC) - timedelta(hours=1))
    rotate()
    command("enroll", "ahead")
    published = gateway.ca_file.read_bytes()
    refusal = rotate("--switch", code=1)
    assert "not in the caBundle of: behind;" in refusal
    assert "still has the old caBundle of: ahead;" in refusal
    assert gateway.ca_file.read_bytes() == published

    karmada.start_controller(datetime.now(UTC))
    rotate("--switch", "--force")
    assert "ahead" not in rotate("--drop-old", code=1)
    command("enroll", "behind")
    karmada.start_controller(datetime.now(UTC))
    rotate("--drop-old")
    assert as_karmada(karmada, "behind").status == 200


@contextlib.contextmanager
def reconciling(karmada, gateway, ca_file):
    arguments = ["--kubeconfig", karmada.kubeconfig_of("skewgate-reconciler"), "--ca-file", ca_file]
    command = [*COMMAND, "karmada", "reconcile", *arguments, "--gateway-url", gateway.url()]
    with subprocess.Popen(command) as process:
        try:
            yield
        finally:
            process.terminate()
    assert process.returncode == 0


def endpoint(karmada, name):
    return karmada.cluster(name)["spec"]["apiEndpoint"]


def is_reached(karmada, name):
    with contextlib.suppress(ssl.SSLError):
        return as_karmada(karmada, name).status == 200


def test_reconcile_enrolls_labelled_clusters_and_repairs_drift(karmada, member, gateway):
    karmada.join("unlabelled", member)
    karmada.join("mislabelled", member, labels={"skewgate/enroll": "true"})
    with reconciling(karmada, gateway, gateway.ca_file):
        karmada.join("kept", member, labels={"skewgate/enroll": "standalone"})
        eventually(lambda: is_reached(karmada, "kept"))
        karmada.set_bundle("kept", member.ca_file.read_bytes())
        karmada.set_spec("kept", apiEndpoint=member.url)
        eventually(lambda: is_reached(karmada, "kept"))
        (event,) = eventually(lambda: karmada.events("mislabelled"))
    assert "one of standalone, transparent, connect" in event["message"]
    assert endpoint(karmada, "unlabelled") == endpoint(karmada, "mislabelled") == member.url


async def test_reconcile_labels_every_old_member_and_follows_an_upgrade(karmada, lab, monkeypatch):
    monkeypatch.setattr("gateway.karmada.enrolment.labeller.POLL_SECONDS", 0.02)
    old, new = lab.member("1.16"), lab.member("1.34")
    both_cas = old.ca_file.read_bytes() + new.ca_file.read_bytes()
    karmada.join("upgraded", old, ca=both_cas, token=ADMIN_TOKEN, labels={"region": "eu"})
    untouched = karmada.join("modern", new, token=ADMIN_TOKEN)

    def selected():
        query = "?labelSelector=" + quote("runs.skewgate/native-sidecars notin (false)")
        found = karmada.server.request("GET", CLUSTERS + query).json()["items"]
        return [each["metadata"]["name"] for each in found]

    options = EnrollOptions(b"", None, "standalone", None, None, None)
    async with (
        Api(settings(karmada.kubeconfig_of("skewgate-reconciler")), Files()) as api,
        running(Reconciler(api, options, [], lambda: b"").run()),
    ):
        await until(lambda: selected() == ["modern"])
        karmada.set_spec("upgraded", apiEndpoint=new.url)
        karmada.set_ready("upgraded", "True", kubernetesVersion="v1.34.0")
        await until(lambda: selected() == ["modern", "upgraded"])
    assert karmada.cluster("upgraded")["metadata"]["labels"] == {"region": "eu"}
    assert karmada.cluster("modern") == untouched


async def test_reconcile_backs_off_from_another_writer(karmada, member, gateway, monkeypatch):
    monkeypatch.setattr("gateway.karmada.enrolment.reconciler.FIRST_BACKOFF_SECONDS", 0.05)
    monkeypatch.setattr("gateway.karmada.enrolment.reconciler.POLL_SECONDS", 0.02)
    karmada.join("contested", member, labels={"skewgate/enroll": "standalone"})
    ca, repairs = gateway.ca_file.read_bytes(), []

    class Reverted(Api):
        async def request(self, method, path, body=None, *arguments):
            reply = await super().request(method, path, body, *arguments)
            if method == "PATCH" and "spec" in body:
                repairs.append(time.monotonic())
                karmada.set_spec("contested", apiEndpoint=member.url)
            return reply

    options = EnrollOptions(ca, None, "standalone", None, None, None)
    async with (
        Reverted(settings(karmada.kubeconfig_of("skewgate-reconciler")), Files()) as api,
        running(Reconciler(api, options, [gateway.url()], lambda: ca).run()),
    ):
        await until(lambda: "EnrolmentContested" in str(karmada.events("contested")))
    waits = [later - earlier for earlier, later in itertools.pairwise(repairs)]
    assert len(waits) >= 3
    assert all(wait >= 0.05 * 2**number for number, wait in enumerate(waits))


def test_a_ca_in_a_secret_rotates_while_reconcile_follows(
    karmada, member, start_gateway, skewgate, tmp_path
):
    """The recipe of docs/tls.md. The control plane's API server is the host cluster too."""
    secrets, old = "/api/v1/namespaces/karmada-system/secrets", Authority(tmp_path)
    secret = {"metadata": {"name": "skewgate-ca"}, "type": "kubernetes.io/tls"}
    karmada.server.create(secrets, secret | {"stringData": ca_secret(old)})
    volume = tmp_path / "volume"
    where = [
        "--secret",
        "karmada-system/skewgate-ca",
        "--host-kubeconfig",
        karmada.admin_kubeconfig,
    ]

    def project():
        """As the kubelet does: all files of the Secret change in one step."""
        stored = karmada.server.request("GET", f"{secrets}/skewgate-ca").json()
        (folder := tmp_path / stored["metadata"]["resourceVersion"]).mkdir()
        for name, value in stored["data"].items():
            (folder / name).write_bytes(base64.b64decode(value))
        (link := tmp_path / "link").symlink_to(folder)
        link.replace(volume)
        return sorted(stored["data"])

    def rotate(*step, code=0):
        checked = ["--kubeconfig", karmada.enroller_kubeconfig]
        return skewgate("ca", "rotate", *where, *checked, *step, code=code)

    def our_cas():
        return karmada.bundle("steady").count(b"BEGIN") - 1

    project()
    ca = {"certFile": volume / "tls.crt", "keyFile": volume / "tls.key"}
    gateway = start_gateway({"ca": ca, "karmada": {"kubeconfig": karmada.gateway_kubeconfig}})
    karmada.join("steady", member, labels={"skewgate/enroll": "standalone"})
    with reconciling(karmada, gateway, ca["certFile"]):
        eventually(lambda: endpoint(karmada, "steady") != member.url)
        assert "first" in rotate("--switch", code=2)
        rotate()
        assert "steady" in rotate("--switch", code=1)  # the reconciler has not seen it yet
        assert "--kubeconfig" in skewgate("ca", "rotate", *where, "--switch", code=1)
        assert project() == ["next.key", "tls.crt", "tls.key"]
        eventually(lambda: our_cas() == 2)

        karmada.start_controller(datetime.now(UTC))
        rotate("--switch")
        shown = skewgate("ca", "show", *where, "-o", "json")["certificates"]
        assert [each["role"] for each in shown] == ["signing", "previous"]
        project()
        assert as_karmada(karmada, "steady").status == 200

        rotate("--drop-old")
        assert project() == ["tls.crt", "tls.key"]
        eventually(lambda: our_cas() == 1)
    assert old.cert_file.read_bytes() not in karmada.bundle("steady")
    eventually(lambda: is_reached(karmada, "steady"))  # the gateway follows the files on its own
