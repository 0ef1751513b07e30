"""`skewgate serve` as an operator meets it: signals, changing files and workers."""

import contextlib
import json
import os
import shutil
import signal
import ssl
from pathlib import Path

import pytest
from cryptography import x509

from tests.lab.gateway import Gateway, skewgate_in_process
from tests.lab.pki import Authority
from tests.lab.processes import eventually
from tests.wire.peers import OK, WATCHING, chunk, connect, head

WATCH = "/clusters/m/api/v1/pods?watch=1"
RELOAD_FAILED = "reload failed, keeping the running configuration"


@pytest.fixture
def member(new_member):
    return new_member(answer=lambda request: WATCHING if "watch" in request.target else OK)


def open_watch(gateway, member, ca_file=None):
    caller = connect(gateway.port, ca_file or gateway.ca_file)
    caller.send(head("GET", WATCH))
    assert caller.read_head().status == 200
    far = member.requests[-1].wire

    def is_alive():
        far.send(chunk(b"{}\n"))
        return caller.read_chunk() == b"{}\n"

    caller.is_alive = is_alive
    return caller


def status(gateway, cluster="m"):
    return gateway.request(cluster, "GET", "/x").status


def served(gateway, ca_file):
    caller = connect(gateway.port, ca_file)
    certificate = x509.load_der_x509_certificate(caller.sock.getpeercert(binary_form=True))
    caller.close()
    return certificate


def children(gateway):
    return set(
        map(int, Path(f"/proc/{gateway.pid}/task/{gateway.pid}/children").read_text().split())
    )


@pytest.mark.parametrize("workers", [1, 2])
def test_sigterm_fails_readiness_finishes_requests_and_ends_watches(
    start_gateway, member, new_member, workers
):
    slow = new_member()
    gateway = start_gateway(
        {"workers": workers, "clusters": [member.cluster(), slow.cluster("slow")]}
    )
    watches = [open_watch(gateway, member) for _ in range(4)]
    asking = connect(gateway.port, gateway.ca_file)
    asking.send(head("GET", "/clusters/slow/x"))
    far = slow.asked()

    gateway.signal(signal.SIGTERM)
    assert [watch.read_chunk() for watch in watches] == [b""] * 4
    ready = gateway.admin("/readyz")
    assert (ready.status, ready.text) == (503, "shutting down\n")
    assert gateway.admin("/livez").status == 200
    far.send(OK)
    assert asking.read_message().body == b"ok"
    assert gateway.process.wait(30) == 0
    assert gateway.logs(event="request", cluster="slow", status=200)


def test_sigterm_to_every_process_keeps_the_workers_accepting_for_the_delay(start_gateway, member):
    """As systemd stops a unit."""
    config = {"workers": 2, "shutdown": {"delay": "1h"}, "clusters": [member.cluster()]}
    gateway = start_gateway(config)
    watch, workers = open_watch(gateway, member), children(gateway)
    for pid in (gateway.pid, *workers):
        os.kill(pid, signal.SIGTERM)
    gateway.wait_for_log(event="shutting down")
    assert [status(gateway) for _ in range(8)] == [200] * 8
    assert watch.is_alive()
    assert children(gateway) == workers
    watch.close()


def test_a_worker_that_cannot_start_ends_the_gateway_with_the_cause(start_gateway, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import os, sys\nif 'gateway.runtime.child' in sys.orig_argv: os._exit(7)"
    )
    gateway = start_gateway({"workers": 2}, wait=False, env={"PYTHONPATH": str(tmp_path)})
    assert gateway.process.wait(30) == 1
    assert "skewgate: a worker could not start (exit code 7)" in gateway.log_tail()
    assert "Traceback" not in gateway.log_tail()


def test_it_serves_and_stops_with_its_standard_streams_closed(tmp_path):
    gateway = Gateway(tmp_path, {})
    gateway.command = ["sh", "-c", 'exec "$@" <&- >&- 2>&-', "sh", *gateway.command]
    assert gateway.start().stop() == 0


def test_the_parents_lost_log_lines_are_counted(tmp_path):
    gateway = Gateway(tmp_path, {"workers": 2})
    gateway.command = ["sh", "-c", 'exec "$@" 2>/dev/full', "sh", *gateway.command]
    try:
        gateway.start()
        eventually(lambda: gateway.metric("skewgate_dropped_log_lines_total"))
    finally:
        gateway.kill()


def test_reloads_follow_the_file_and_a_bad_one_changes_nothing(start_gateway, member):
    gateway = start_gateway({"clusters": [member.cluster()]})
    watch = open_watch(gateway, member)
    good = {"clusters": [member.cluster(), member.cluster("added")]}
    gateway.rewrite(good)
    eventually(lambda: status(gateway, "added") == 200)

    for bad, phrase in (
        ({"clusters": [member.cluster(tls={"minVersoin": "1.2"})]}, "skewgate.yaml:6: clusters[0]"),
        (good | {"workers": 2}, "only with a restart"),
    ):
        gateway.rewrite(bad)
        eventually(
            lambda p=phrase: any(p in e["reason"] for e in gateway.logs(event=RELOAD_FAILED))
        )
        assert status(gateway, "added") == 200
    assert gateway.metric("skewgate_last_reload_successful") == 0

    gateway.rewrite(good)
    eventually(lambda: gateway.metric("skewgate_last_reload_successful"))
    before = gateway.metric("skewgate_reloads_total", result="ok")
    gateway.signal(signal.SIGHUP)
    eventually(lambda: gateway.metric("skewgate_reloads_total", result="ok") > before)
    assert watch.is_alive()


def test_a_config_maps_symlink_swap_reloads(start_gateway, member):
    gateway = start_gateway({"clusters": [member.cluster()]})
    folder, text = gateway.folder, gateway.config_file.read_text()

    def publish(revision, name):
        (folder / revision).mkdir()
        (folder / revision / "config").write_text(text.replace("name: m", f"name: {name}"))
        (folder / "..data_tmp").symlink_to(revision)
        (folder / "..data_tmp").replace(folder / "..data")

    publish("..1", "first")
    (folder / "link").symlink_to("..data/config")
    (folder / "link").replace(gateway.config_file)
    eventually(lambda: status(gateway, "first") == 200)
    publish("..2", "other")
    eventually(lambda: status(gateway, "other") == 200)


def test_a_serving_certificate_is_awaited_then_followed(start_gateway, member, tmp_path):
    authority, cert, key = Authority(tmp_path), tmp_path / "tls.crt", tmp_path / "tls.key"
    listeners = [{"tls": {"certFile": cert, "keyFile": key}}]
    gateway = start_gateway({"listeners": listeners, "clusters": [member.cluster()]}, wait=False)
    assert str(cert) in gateway.wait_for_log(event="not ready")["reason"]
    assert f"cannot read {cert}" in gateway.admin("/readyz").text

    first, second = authority.issue("first"), authority.issue("second")
    cert.write_bytes(first.cert_file.read_bytes())
    key.write_bytes(first.key_file.read_bytes())
    gateway.wait_ready()
    watch = open_watch(gateway, member, authority.cert_file)

    whole = second.cert_file.read_bytes()
    for contents, why in ((whole[:200], "cut short"), (whole, "does not belong")):
        cert.write_bytes(contents)
        eventually(lambda w=why: any(w in entry.get("reason", "") for entry in gateway.logs()))
        assert served(gateway, authority.cert_file) == first.certificate
        assert gateway.is_ready()
    key.write_bytes(second.key_file.read_bytes())
    eventually(lambda: served(gateway, authority.cert_file) == second.certificate)
    assert watch.is_alive()


def test_a_members_ca_and_our_token_follow_their_files(start_gateway, member, member_ca, tmp_path):
    ca, token = tmp_path / "ca.crt", tmp_path / "token"
    ca.write_bytes(Authority(tmp_path).cert_file.read_bytes())
    token.write_text("first")
    entry = member.cluster(tls={"caFile": ca}, auth={"mode": "lend", "tokenFile": token})
    listeners = [{"tls": {"clientCAFile": member_ca.cert_file}}]
    gateway = start_gateway({"listeners": listeners, "clusters": [entry]})
    assert status(gateway) == 502
    ca.write_bytes(member_ca.cert_file.read_bytes())
    eventually(lambda: status(gateway) == 200)

    token.write_text("second-secret")
    jo = member_ca.issue("jo", client=True)
    eventually(
        lambda: (
            gateway.request("m", "GET", "/x", cert=jo)
            and member.requests[-1].get("Authorization") == "Bearer second-secret"
        )
    )
    shown = [gateway.admin(path).text for path in ("/metrics", "/status", "/")]
    assert "second-secret" not in "".join(shown) + gateway.log_file.read_text()


class Lender:
    """A gateway that lends cluster "m" a token file, and cluster "k" a kubeconfig's user."""

    def __init__(self, start_gateway, member, member_ca, folder):
        self.kubeconfig, self.token = folder / "kubeconfig", folder / "token"
        self.write_kubeconfig("k.example", "kept")
        self.token.write_text("first")
        clusters = [
            member.cluster(auth={"mode": "lend", "tokenFile": self.token}),
            member.cluster("k", auth={"mode": "lend", "kubeconfig": self.kubeconfig}),
        ]
        listeners = [{"tls": {"clientCAFile": member_ca.cert_file}}]
        self.gateway = start_gateway({"listeners": listeners, "clusters": clusters})
        self._trusted = shutil.copy(self.gateway.ca_file, folder)
        self._member, self._jo = member, member_ca.issue("jo", client=True)

    def write_kubeconfig(self, server, token):
        whole = {
            "clusters": [{"name": "k", "cluster": {"server": server}}],
            "users": [{"name": "k", "user": {"token": token}}],
            "contexts": [{"name": "k", "context": {"cluster": "k", "user": "k"}}],
        }
        self.kubeconfig.write_text(json.dumps(whole))

    def lent(self, cluster):
        with contextlib.closing(connect(self.gateway.port, self._trusted, pair=self._jo)) as caller:
            assert caller.ask("GET", f"/clusters/{cluster}/x").status == 200
        return self._member.requests[-1].get("Authorization").removeprefix("Bearer ")


@pytest.fixture
def lender(start_gateway, member, member_ca, tmp_path):
    return Lender(start_gateway, member, member_ca, tmp_path)


def test_a_broken_kubeconfig_or_a_lost_ca_holds_up_no_other_file(lender, tmp_path):
    gateway, token, lent = lender.gateway, lender.token, lender.lent
    state, backup = gateway.ca_file.parent, tmp_path / "backup"
    shutil.copytree(state, backup)

    lender.kubeconfig.write_text("users: [")
    token.write_text("second")
    eventually(lambda: lent("m") == "second")
    assert lent("k") == "kept"

    lender.write_kubeconfig("k.example", "kept")
    state.rename(tmp_path / "removed")
    token.write_text("third")
    eventually(lambda: lent("m") == "third")
    eventually(lambda: "ca.key is missing" in gateway.wait_for_log(event=RELOAD_FAILED)["reason"])
    assert gateway.metric("skewgate_last_reload_successful") == 0
    shutil.copytree(backup, state, dirs_exist_ok=True)
    eventually(lambda: gateway.metric("skewgate_last_reload_successful"))


def test_a_refused_kubeconfig_does_not_send_a_new_servers_credential_to_the_old(lender):
    gateway, token, lent = lender.gateway, lender.token, lender.lent
    good = gateway.config_file.read_text()

    gateway.config_file.write_text("clusters: [")
    lender.write_kubeconfig("k.example", "second")
    eventually(lambda: lent("k") == "second")

    lender.write_kubeconfig("new.example", "third")
    token.write_text("second")
    eventually(lambda: lent("m") == "second")
    assert lent("k") == "second"

    gateway.config_file.write_text(good)
    eventually(lambda: lent("k") == "third")


def test_issued_certificates_renew_and_the_ca_survives_a_restart(start_gateway, member):
    gateway = start_gateway({"ca": {"certificateLifetime": "3s"}, "clusters": [member.cluster()]})
    trusted, serials = gateway.ca_file.read_bytes(), set()

    def renewed_twice():
        try:
            serials.add(served(gateway, gateway.ca_file).serial_number)
        except ssl.SSLCertVerificationError:  # a busy machine can outlast a lifetime this short
            return False
        return len(serials) > 2

    eventually(renewed_twice)
    assert (gateway.ca_file.parent / "ca.key").stat().st_mode & 0o777 == 0o600
    assert gateway.stop() == 0
    assert gateway.start().ca_file.read_bytes() == trusted


def test_trust_holds_through_a_rotation_of_the_ca(start_gateway, member, tmp_path):
    gateway = start_gateway({"clusters": [member.cluster()]})
    watch = open_watch(gateway, member)

    def rotate(*flags):
        reloads = len(gateway.logs(event="reloaded"))
        assert (
            skewgate_in_process("ca", "rotate", "--config", gateway.config_file, *flags).returncode
            == 0
        )
        eventually(lambda: len(gateway.logs(event="reloaded")) > reloads)
        copy = tmp_path / f"bundle{''.join(flags)}"
        copy.write_bytes(gateway.ca_file.read_bytes())
        return copy

    old = tmp_path / "old"
    old.write_bytes(gateway.ca_file.read_bytes())
    both = rotate()
    old_issuer = served(gateway, old).issuer
    rotate("--switch")
    eventually(lambda: served(gateway, both).issuer != old_issuer)
    new = rotate("--drop-old")
    [only] = x509.load_pem_x509_certificates(new.read_bytes())
    assert served(gateway, new).issuer == only.subject
    assert (
        only.subject.rfc4514_string()
        in skewgate_in_process("ca", "show", "-c", gateway.config_file).stdout
    )
    assert watch.is_alive()


def test_workers_share_the_port_the_metrics_and_reloads_and_are_restarted(start_gateway, member):
    gateway = start_gateway({"workers": 2, "clusters": [member.cluster()]})
    assert [status(gateway) for _ in range(40)] == [200] * 40
    assert len(member.wires) == 2  # one from each worker's pool
    assert gateway.metric("skewgate_requests_total", cluster="m", code="200") == 40

    gateway.rewrite({"workers": 2, "clusters": [member.cluster(), member.cluster("added")]})
    gateway.wait_for_log(event="reloaded")
    gateway.config_file.write_text("broken: [")
    gateway.wait_for_log(event=RELOAD_FAILED)
    victim = children(gateway).pop()
    os.kill(victim, signal.SIGKILL)
    gateway.wait_for_log(event="worker died, restarting it")
    assert [status(gateway, "added") for _ in range(40)] == [200] * 40
    assert gateway.metric("skewgate_workers") == 2
    assert gateway.metric("skewgate_requests_total", code="200") == 80

    workers = children(gateway)
    assert victim not in workers
    gateway.kill()
    eventually(lambda: not any(Path(f"/proc/{pid}/fd/0").exists() for pid in workers))


def test_metrics_count_handshakes_and_take_no_label_from_a_request(start_gateway, member):
    gateway = start_gateway({"clusters": [member.cluster()]})
    for number in range(3):
        gateway.request("m", "GET", f"/apis/invented{number}/v1/invented")
        gateway.request(f"invented{number}", "PROPFIND", "/")
    assert "invented" not in gateway.admin("/metrics").text
    handshakes = "skewgate_tls_handshakes_total"
    assert gateway.metric(handshakes, side="caller", version="1.3", result="ok") == 6
    assert gateway.metric(handshakes, side="member", version="1.2", result="ok") == 1
    assert gateway.metric("skewgate_request_duration_seconds_count", cluster="m") == 3
