"""`skewgate bench` against a real nginx, whose access log is the independent witness."""

import json
import os
import pty
import re
import signal
import socket
import subprocess
import sys
from types import SimpleNamespace

import pytest

from benchmarks.servers import Server, nginx_command
from gateway.bench.cpu import CpuMeter, process_tree
from tests.lab.gateway import COMMAND, skewgate
from tests.lab.pki import Authority
from tests.lab.processes import eventually, free_port, spawn

TOKEN = "very-secret-token"
SITES = {
    "modern": "",
    "old": "ssl_protocols TLSv1.2; ssl_ciphers ECDHE-ECDSA-AES128-GCM-SHA256;",
    "ancient": "ssl_protocols TLSv1 TLSv1.1; ssl_ciphers DEFAULT:@SECLEVEL=0;",
    "forgetful": "ssl_session_tickets off; ssl_session_cache off;",
    "mutual": "ssl_verify_client on;",
    "impatient": "keepalive_requests 7;",
}


@pytest.fixture(scope="module")
def nginx(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nginx")
    authority = Authority(folder)
    serving = authority.issue("nginx")
    (folder / "large").write_bytes(os.urandom(6 << 20))
    ports = {name: free_port() for name in SITES}
    sites = "".join(
        f"""server {{
            listen 127.0.0.1:{ports[name]} ssl; http2 on; root {folder}; {settings}
            access_log {folder}/access.log seen;
            location = / {{ return 200 hello; }}
            location = /private {{
                if ($http_authorization != "Bearer {TOKEN}") {{ return 401; }}
                return 200 hello;
            }}
        }}"""
        for name, settings in SITES.items()
    )
    http = f"""
        ssl_certificate {serving.cert_file}; ssl_certificate_key {serving.key_file};
        ssl_client_certificate {authority.cert_file};
        ssl_ecdh_curve X25519:P-256:P-384;
        log_format seen '$args $connection $ssl_session_reused $server_protocol';
        {sites}
    """
    server = Server(nginx_command(folder, http), folder, ports["modern"]).start()
    yield SimpleNamespace(folder=folder, authority=authority, ports=ports, pid=server.pid)
    server.kill()


@pytest.fixture
def bench(nginx):
    def run(*flags, site="modern", path="/", env=None):
        url = f"https://127.0.0.1:{nginx.ports[site]}{path}"
        trust = "--ca-file", nginx.authority.cert_file
        done = skewgate("bench", url, *trust, "-n", 20, "-c", 3, "-o", "json", *flags, env=env)
        assert "Traceback" not in done.stderr
        done.runs = json.loads(done.stdout)["runs"] if done.stdout else []
        return done

    return run


def seen(nginx, query, count):
    def lines():
        found = [line.split() for line in (nginx.folder / "access.log").read_text().splitlines()]
        found = [line[1:] for line in found if line[0] == query]
        return found if len(found) >= count else None

    return eventually(lines)


@pytest.mark.parametrize(("site", "version"), [("modern", "1.3"), ("old", "1.2")])
def test_every_mode_does_the_count_and_says_what_was_negotiated(bench, site, version):
    done = bench("--mode", "all", "--groups", "P-256", site=site)
    assert done.returncode == 0
    assert [run["mode"] for run in done.runs] == ["handshake", "resumed", "connect", "keepalive"]
    for run in done.runs:
        assert (run["succeeded"], run["failed"]) == (20, 0)
        [terms] = run["negotiated"]
        assert (terms["version"], terms["group"], terms["alpn"]) == (version, "P-256", "http/1.1")
        assert 0 < run["latencyMs"]["p50"] <= run["latencyMs"]["p99"] <= run["latencyMs"]["max"]


@pytest.mark.parametrize(("alpn", "protocol"), [("http/1.1", "HTTP/1.1"), ("h2", "HTTP/2.0")])
def test_connect_makes_a_full_handshake_for_each_request(bench, nginx, alpn, protocol):
    [run] = bench("-m", "connect", "--alpn", alpn, "--processes", 2, path=f"/?{alpn}").runs
    lines = seen(nginx, alpn, 20)
    assert run["succeeded"] == len(lines) == len({connection for connection, _, _ in lines}) == 20
    assert {tuple(rest) for _, *rest in lines} == {(".", protocol)}


def test_keepalive_stays_on_its_connections(bench, nginx):
    bench("-m", "keepalive", path="/?stays")
    assert len({connection for connection, _, _ in seen(nginx, "stays", 20)}) == 3


@pytest.mark.parametrize("flags", [(), ("--alpn", "h2", "--streams", 4)])
def test_a_server_that_retires_connections_costs_no_errors(bench, flags):
    [run] = bench("-m", "keepalive", "-n", 60, *flags, site="impatient").runs
    assert (run["succeeded"], run["errors"]) == (60, {})
    assert any("new connection" in warning for warning in run["warnings"])


@pytest.mark.parametrize("version", ["1.2", "1.3"])
def test_a_handshake_that_was_not_resumed_is_not_counted_as_one(bench, version):
    done = bench("-m", "resumed", "--tls", version, site="forgetful")
    assert done.returncode == 1
    assert (done.runs[0]["succeeded"], done.runs[0]["errors"]) == (0, {"session not resumed": 20})


def test_a_sweep_measures_what_works_and_lists_what_is_refused(bench):
    suites = "TLS_AES_128_GCM_SHA256,TLS_CHACHA20_POLY1305_SHA256,ECDHE-ECDSA-AES256-GCM-SHA384"
    done = bench("--sweep", "--suites", f"{suites},ECDHE-RSA-AES128-GCM-SHA256")
    assert done.returncode == 0
    *measured, refused = done.runs
    assert [run["negotiated"][0]["suite"] for run in measured] == [
        "TLS_AES_128_GCM_SHA256",
        "TLS_CHACHA20_POLY1305_SHA256",
        "TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384",
    ]
    assert "handshake failure" in refused["refused"]


def test_a_sweep_with_no_suites_named_finds_the_one_that_works(bench):
    done = bench("--sweep", "--tls", "1.2", "-n", 1, site="old")
    working = [run["offered"]["suites"] for run in done.runs if "refused" not in run]
    assert (done.returncode, working) == (0, [["TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256"]])


@pytest.mark.parametrize("version", ["1.0", "1.1"])
def test_versions_before_tls12_can_be_measured(bench, version):
    [run] = bench("--tls", version, site="ancient").runs
    assert (run["succeeded"], run["negotiated"][0]["version"]) == (20, version)


def test_a_version_mismatch_names_the_flag(bench):
    done = bench("--tls", "1.3", site="old")
    assert done.returncode == 1
    assert "protocol version (offer another version with --tls)" in done.stderr


def test_certificates_are_verified_unless_that_is_turned_off(bench, nginx):
    url = f"127.0.0.1:{nginx.ports['modern']}"
    assert "--ca-file" in skewgate("bench", url, "-n", 1).stderr
    assert "mismatch" in bench("--server-name", "other.test").stderr
    table = skewgate("bench", url, "-n", 2, "--insecure").stdout.splitlines()
    assert table[1].split()[:3] == ["handshake", "2", "0"]


def test_a_client_certificate_is_presented(bench, nginx):
    client = nginx.authority.issue("client", client=True)
    identity = "--cert-file", client.cert_file, "--key-file", client.key_file
    assert bench("-m", "connect", site="mutual").runs[0]["errors"] == {"HTTP 400": 20}
    assert bench("-m", "connect", *identity, site="mutual").runs[0]["succeeded"] == 20


def test_a_client_certificate_refused_after_a_tls13_handshake_is_a_failure(nginx, tmp_path):
    serving, port = nginx.authority.issue("strict"), free_port()
    command = ["openssl", "s_server", "-www", "-Verify", 1, "-accept", f"127.0.0.1:{port}"]
    command += ["-cert", serving.cert_file, "-key", serving.key_file]
    server = Server(command, tmp_path, port).start()
    try:
        done = skewgate("bench", f"127.0.0.1:{port}", "-k", "-n", 1)
    finally:
        server.kill()
    assert done.returncode == 1
    assert "--cert-file" in done.stderr


def test_a_token_comes_from_flag_file_or_environment_and_is_never_printed(bench, tmp_path):
    (tmp_path / "token").write_text(f"\ufeff{TOKEN}\r\n")
    ask = {"path": "/private"}
    for done in (
        bench("-m", "keepalive", "--token", TOKEN, **ask),
        bench("-m", "keepalive", "--token-file", tmp_path / "token", **ask),
        bench("-m", "keepalive", env={"SKEWGATE_BENCH_TOKEN": TOKEN}, **ask),
    ):
        assert done.runs[0]["succeeded"] == 20
        assert TOKEN not in done.stdout + done.stderr
    assert bench("-m", "keepalive", **ask).runs[0]["errors"] == {"HTTP 401": 20}


@pytest.mark.parametrize("alpn", ["http/1.1", "h2"])
def test_a_body_larger_than_any_window_is_verified(bench, nginx, alpn):
    flags = "-m", "keepalive", "-n", 2, "-c", 1, "--alpn", alpn
    flags += "--expect-body", nginx.folder / "large"
    assert bench(*flags, path="/large").runs[0]["bodyBytes"] == 12 << 20
    assert bench(*flags).runs[0]["errors"] == {"wrong body": 2}


def test_a_duration_is_written_as_in_the_config(bench):
    assert bench("-n", 2, "-d", "1m30s", "--timeout", "0.5m").runs[0]["succeeded"] == 2


def test_a_duration_ends_the_run_and_pid_gives_the_servers_cpu(bench, nginx):
    meter = CpuMeter(nginx.pid)
    [run] = bench("-n", 10**9, "-d", "300ms", "--pid", nginx.pid).runs
    assert 0 < run["serverCpuMicrosPerOperation"] * run["succeeded"] <= meter.seconds() * 1.01e6


def test_cpu_includes_child_processes():
    burn = "input(); import time\nwhile time.process_time() < 0.2: pass\nprint(); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with spawn(["sh", "-c", '"$0" -uc "$1"; true', sys.executable, burn], **pipes) as shell:
        meter = CpuMeter(shell.pid)
        shell.stdin.write(b"\n")
        shell.stdout.readline()
        assert meter.seconds() > 0.1
        shell.stdin.write(b"\n")


def test_a_silent_server_times_out():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        done = skewgate("bench", f"127.0.0.1:{silent.getsockname()[1]}", "--timeout", "100ms")
    assert done.returncode == 1
    assert "timed out" in done.stderr


def test_a_run_ends_when_its_server_dies_and_shows_progress_until_then(nginx, tmp_path):
    serving, port = nginx.authority.issue("doomed"), free_port()
    http = f"""server {{
        listen 127.0.0.1:{port} ssl;
        ssl_certificate {serving.cert_file}; ssl_certificate_key {serving.key_file};
    }}"""
    server = Server(nginx_command(tmp_path, http), tmp_path, port).start()
    screen, terminal = pty.openpty()
    command = [*COMMAND, "bench", f"127.0.0.1:{port}", "-k", "-c", 2, "-n", 10**9]
    environment = os.environ | {"TERM": "xterm", "NO_COLOR": "1"}
    with spawn(command, stdout=subprocess.PIPE, stderr=terminal, env=environment) as process:
        os.close(terminal)
        try:
            while not re.search(rb"[1-9]\d* done", os.read(screen, 4096)):
                pass
        finally:
            server.kill()
        output = process.stdout.read().decode()
    os.close(screen)
    assert process.returncode == 1
    assert "connection refused" in output
    assert "2 of 2 callers stopped early" in output


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_workers_end_with_the_command(nginx, how):
    url = f"127.0.0.1:{nginx.ports['modern']}/?{how.name}"
    command = [*COMMAND, "bench", url, "-k", "-m", "connect", "-c", 1, "-d", "10m"]
    with spawn(command, stderr=subprocess.PIPE) as process:
        try:
            seen(nginx, how.name, 1)
            assert len(process_tree(process.pid)) == 2
        finally:
            process.send_signal(how)
        assert process.stderr.read() == b""  # ends only when the worker has closed it too


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--mode", "fast"], "not one of"),
        (["--duration", "inf"], "--duration takes"),
        (["--groups", "X2559"], "did you mean X25519?"),
        (["--ca-file", __file__], "holds no PEM certificate"),
        (["--cert-file", __file__], "--key-file"),
        (["--token", TOKEN], "sends no request"),
        (["-m", "connect", "--token", f"{TOKEN}\r\nX: y"], "one word"),
        (["-m", "connect", "--token-file", TOKEN], "No such file"),
        (["-m", "connect", "-H", TOKEN], "Name: value"),
        (["--streams", 2], "--alpn h2"),
        (["--pid", 2**22], "no such process"),
    ],
)
def test_wrong_usage_is_explained(bench, flags, message):
    done = bench(*flags)
    assert done.returncode == 2
    assert message in done.stderr
    assert TOKEN not in done.stderr
