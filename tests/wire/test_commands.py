"""check, kubeconfig and a serve that cannot start: their output and exit codes."""

import base64
import json
import os
import resource
import signal
import socket
import subprocess
from subprocess import PIPE, check_output

import pytest
import yaml
from cryptography import x509

from gateway import __version__
from tests.lab.gateway import COMMAND, free_port, skewgate, skewgate_in_process
from tests.lab.kubeconfigs import kubeconfig_of
from tests.lab.pki import Authority

MEMBER = {"name": "m", "server": "m.example"}


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a command in this process. Keyword arguments make its config."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "token").write_text("the-token")

    def run(*arguments, **config):
        if config:
            config = {"stateDir": "state", "clusters": [MEMBER]} | config
            (tmp_path / "c.yaml").write_text(json.dumps(config, indent=1, default=str))
            arguments += ("--config", "c.yaml")
        return skewgate_in_process(*arguments)

    return run


def test_version(run):
    result = run("--version")
    assert (result.returncode, result.stdout) == (0, f"skewgate {__version__}\n")


@pytest.mark.parametrize("command", ["serve", "check", "kubeconfig"])
def test_help_lists_a_command_and_its_options(run, command):
    assert command in run("--help").stdout
    result = run(command, "-h")
    assert result.returncode == 0
    assert "one cluster per context" in " ".join(result.stdout.replace("│", " ").split())


def test_check_prints_the_settings_in_effect_and_changes_nothing(run, tmp_path):
    config = {"clusterDefaults": {"tls": {"maxVersion": "TLSv1.2", "insecureSkipVerify": True}}}
    as_yaml, as_json = run("check", **config), run("check", "-o", "json", **config)
    settings = json.loads(as_json.stdout)
    assert (as_yaml.returncode, yaml.safe_load(as_yaml.stdout)) == (0, settings)
    assert settings["clusters"][0]["tls"]["maxVersion"] == "1.2"
    assert as_json.stderr.startswith("warning: c.yaml:12: clusterDefaults.tls.insecureSkipVerify")
    assert not (tmp_path / "state").exists()


def test_what_check_prints_is_itself_a_config(run):
    printed = yaml.safe_load(run("check", workers=2).stdout)
    assert yaml.safe_load(run("check", **printed).stdout) == printed


def test_check_refuses_a_serving_certificate_that_serve_would_wait_for(run, tmp_path):
    pair = Authority(tmp_path).issue("gateway", expired=True)
    tls = {"certFile": pair.cert_file, "keyFile": pair.key_file}
    result = run("check", listeners=[{"tls": tls}])
    assert (result.returncode, result.stdout) == (2, "")
    assert "the certificate expired at" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "config", "cause"),
    [
        (["check"], {}, "either --config FILE or --kubeconfig FILE"),
        (["check", "--kubeconfig", "k"], {"workers": 1}, "either --config"),
        (["check", "--listen", ":1"], {"workers": 1}, "go with --kubeconfig"),
        (["check", "--config", "."], {}, "Is a directory"),
        (["check", "--kubeconfig", ":"], {}, "takes the path of a file"),
        (["check", "--kubeconfig", "users:\n- token: t"], {}, "takes the path of a file"),
        (["check", "--kubeconfig", "~no-such-user/k"], {}, "No such file"),
        (["check", "--kubeconfig", "k" * 300], {}, "File name too long"),
        (["check"], {"stateDir": "token"}, "is a file; name a folder"),
        (["ca", "show", "--state-dir", "a\nb"], {}, "--state-dir: expected the path"),
        (["ca", "rotate", "--state-dir", "mistyped"], {}, "there is no CA in"),
        (["demo", "--listen", "8443"], {}, "--listen: '8443' is not an address"),
        (["demo", "--admin", "9090"], {}, "--admin: '9090' is not an address"),
        (["status", "--admin", "9090"], {}, "--admin: '9090' is not an address"),
        (["kubeconfig"], {"clusters": []}, "an entry under `clusters`"),
        (["kubeconfig"], {"listeners": [{"address": "127.0.0.1:0"}]}, "give it with --server"),
        (["kubeconfig", "--server", "http://gw"], {"workers": 1}, "--server: "),
        (["kubeconfig", "--token-file", "absent"], {"workers": 1}, "--token-file: there is no"),
    ],
)
def test_wrong_usage_exits_with_2_and_its_cause(run, arguments, config, cause):
    result = run(*arguments, **config)
    assert (result.returncode, result.stdout) == (2, "")
    assert cause in result.stderr


def test_kubeconfig_holds_the_gateways_address_and_ca(run, tmp_path):
    listener = {"address": ":8443", "tls": {"hosts": ["gw.example"]}}
    printed = yaml.safe_load(
        run("kubeconfig", "--token-file", "token", listeners=[listener]).stdout
    )
    cluster = printed["clusters"][0]["cluster"]
    assert cluster["server"] == "https://gw.example:8443/clusters/m"
    trusted = base64.b64decode(cluster["certificate-authority-data"])
    assert trusted == (tmp_path / "state" / "ca.crt").read_bytes()
    assert printed["users"][0]["user"] == {"tokenFile": str(tmp_path / "token")}


def test_kubeconfig_issues_a_certificate_and_never_prints_our_credential(run):
    config = {
        "listeners": [{"tls": {"clientCAFile": "state/ca.crt"}}],
        "clusters": [MEMBER | {"auth": {"mode": "impersonate", "tokenFile": "token"}}],
    }
    assert "say whom with --user" in run("kubeconfig", **config).stderr
    assert run("kubeconfig", "--user", "x" * 65, **config).returncode == 2
    printed = run("kubeconfig", "--user", "jo", "--group", "dev", **config).stdout
    pem = base64.b64decode(yaml.safe_load(printed)["users"][0]["user"]["client-certificate-data"])
    assert x509.load_pem_x509_certificate(pem).subject.rfc4514_string() == "CN=jo,O=dev"
    assert "token" not in yaml.safe_load(printed)["users"][0]["user"]


def test_kubeconfig_says_what_it_could_not_do(run):
    result = run("kubeconfig", "--user", "jo", workers=1)
    assert result.returncode == 0
    assert "m has no credential in this file" in result.stderr
    assert "--user and --group have no effect" in result.stderr


def test_a_state_folder_that_cannot_be_made_exits_with_1(run):
    result = run("kubeconfig", "--token-file", "token", stateDir="token/state")
    assert (result.returncode, result.stdout) == (1, "")
    assert "set stateDir to a writable folder" in result.stderr


def test_a_port_in_use_exits_with_1_and_no_traceback(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        config = {
            "stateDir": "state",
            "admin": {"address": f"127.0.0.1:{free_port()}"},
            "listeners": [{"address": address}],
        }
        (tmp_path / "c.json").write_text(json.dumps(config))
        result = skewgate("serve", "--config", tmp_path / "c.json")
    assert result.returncode == 1
    assert f"skewgate: cannot listen on {address}: Address already in use" in result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_result_that_cannot_be_written_exits_with_1_and_no_traceback(unbuffered):
    def version_into(stdout):
        env = os.environ | {"PYTHONUNBUFFERED": unbuffered}
        done = subprocess.run([*COMMAND, "--version"], stdout=stdout, stderr=PIPE, env=env)
        os.close(stdout)
        return done.returncode, done.stderr.decode()

    unread, pipe = os.pipe()
    os.close(unread)
    assert version_into(pipe) == (1, "")
    full = os.open("/dev/full", os.O_WRONLY)
    assert version_into(full) == (1, "skewgate: No space left on device\n")


def test_ctrl_c_while_the_commands_load_exits_in_silence(run, monkeypatch):
    monkeypatch.setattr("pkgutil.iter_modules", lambda _: signal.default_int_handler(2, None))
    try:
        result = run("--version")
    except KeyboardInterrupt:
        pytest.fail("it ends in a traceback")
    assert (result.returncode, result.stderr) == (130, "")


def test_ca_show_says_when_it_had_to_make_the_ca(run):
    first, again = (run("ca", "show", "--state-dir", "state") for _ in range(2))
    assert "so a new one was made" in first.stderr
    assert (again.stdout, again.stderr) == (first.stdout, "")


def test_check_refuses_a_ca_that_cannot_issue_a_usable_certificate(run, tmp_path):
    root = Authority(tmp_path)
    for authority, cause in (
        (Authority(tmp_path, "old", expired=True), "the certificate expired at"),
        (root.intermediate(key="rsa1024"), "lower tls.securityLevel"),
    ):
        result = run("check", ca={"certFile": authority.cert_file, "keyFile": authority.key_file})
        assert (result.returncode, result.stdout) == (2, "")
        assert cause in result.stderr


def test_a_ca_with_serial_number_0_is_read_in_silence(tmp_path):
    key, ca = Authority(tmp_path).key_file, tmp_path / "ca.crt"
    making = ["openssl", "req", "-x509", "-key", key, "-subj", "/CN=k", "-set_serial", "0"]
    ca.write_bytes(check_output(making))
    (tmp_path / "c.json").write_text(
        json.dumps({"clusters": [MEMBER | {"tls": {"caFile": ca.name}}]})
    )
    result = skewgate("check", "--config", tmp_path / "c.json")
    assert (result.returncode, result.stderr) == (0, "")


def test_the_largest_file_is_refused_within_256_mib_of_memory(tmp_path):
    (tmp_path / "c.yaml").write_text("clusters:\n" + f"- [{'[],' * 1000}]\n" * 5000)
    result = skewgate(
        *("check", "--config", tmp_path / "c.yaml"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (2**28, 2**28)),
    )
    assert result.returncode == 2
    assert "over 200,000 values" in result.stderr


def test_check_warns_of_a_karmada_kubeconfig_that_cannot_be_read(tmp_path):
    (tmp_path / "c.yaml").write_text("karmada: {kubeconfig: missing}")
    result = skewgate("check", "--config", tmp_path / "c.yaml")
    assert result.returncode == 0
    assert "c.yaml:1: karmada.kubeconfig: cannot read" in result.stderr


@pytest.mark.parametrize("command", [[], ["check"], ["ca", "rotate"], ["karmada", "enroll"]])
def test_help_shows_no_type_after_a_flag(run, command):
    printed = run(*command, "--help").stdout
    assert "Show this message" in printed
    assert "bool" not in printed.lower()


def test_a_broken_context_fails_check_and_stays_current_in_the_printed_file(run, tmp_path):
    contexts = {"good": ({"server": "m.example"}, {"token": "t"}), "stale": (None, {"token": "t"})}
    (tmp_path / "k").write_text(json.dumps(kubeconfig_of(contexts) | {"current-context": "stale"}))
    checked, printed = run("check", "--kubeconfig", "k"), run("kubeconfig", "--kubeconfig", "k")
    assert (checked.returncode, printed.returncode) == (2, 0)
    for result in (checked, printed):
        assert "there is no cluster 'stale'" in result.stderr
    assert yaml.safe_load(printed.stdout)["current-context"] == "stale"
