"""What an engine cannot honour is a config error."""

import sys

import pytest

from gateway.config.files import Files
from gateway.config.problems import ConfigError
from gateway.plan.load import load_file


def load(tmp_path, settings):
    path = tmp_path / "skewgate.yaml"
    clusters = "clusters: [{name: m, server: 'https://m.example'}]"
    path.write_text(f"listeners: [{{tls: {{{settings}}}}}]\n{clusters}\n")
    return load_file(path, Files()).config.listeners[0].tls


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ("minVersion: 1.1, securityLevel: 0", "minVersion.*starts at TLS 1.2"),
        ("securityLevel: 3", "securityLevel.*stops at level 2"),
        (
            "minVersion: 1.2, cipherSuites: [ECDHE-ECDSA-AES256-SHA384, ECDHE-ECDSA-AES128-SHA]",
            "cipherSuites.*lacks TLS_ECDHE_ECDSA_WITH_AES_256_CBC_SHA384;",
        ),
        ("cipherSuites: [TLS_AES_256_GCM_SHA384]", "cannot restrict the suites of TLS 1.3"),
    ],
)
def test_what_only_openssl_takes_is_refused_for_boringssl(tmp_path, settings, complaint):
    assert load(tmp_path, settings).engine == "openssl"
    with pytest.raises(ConfigError, match=complaint):
        load(tmp_path, f"engine: boringssl, {settings}")


def test_the_default_suites_do_for_boringssl(tmp_path):
    assert load(tmp_path, "engine: BoringSSL, minVersion: 1.2").engine == "boringssl"


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "utls", None)
    with pytest.raises(ConfigError, match=r"engine.*install skewgate\[boringssl\]"):
        load(tmp_path, "engine: boringssl")
