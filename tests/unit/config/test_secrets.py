"""No secret is printed, wherever it was put."""

import base64
import json

import pytest

from gateway.config.describe import effective_settings
from gateway.config.problems import ConfigError
from tests.unit.config.keys import every_key, with_value

MARK = "s3cr3tS3CR3T"
JWT = f"eyJhbGciOiJSUzI1NiJ9.{MARK}.{'x' * 300}"
KEY = f"-----BEGIN PRIVATE KEY-----\n{MARK}\n-----END PRIVATE KEY-----\n"
ENCODED_KEY = base64.b64encode(KEY.encode()).decode() + "x" * 200


def everything_printed(load, text):
    try:
        loaded = load(text)
    except ConfigError as error:
        return str(error).lower()
    return f"{effective_settings(loaded.config)} {loaded.warnings} {loaded}".lower()


def test_the_effective_settings_leave_secrets_out(load, pki):
    key = (pki / "tls.key").read_text()
    cluster = {
        "name": "m",
        "server": "m.example",
        "tls": {"caData": key + (pki / "ca.crt").read_text()},
        "proxyURL": f"http://jo:{MARK}@proxy.example:3128",
        "proxyHeaders": {"X-Key": MARK},
        "auth": {"mode": "lend", "tokenFile": "token"},
    }
    listener = {"tls": {"clientCAFile": "ca.crt"}}
    printed = everything_printed(load, json.dumps({"clusters": [cluster], "listeners": [listener]}))
    assert "'http://proxy.example:3128'" in printed
    assert "'x-key': '(hidden)'" in printed
    for secret in (MARK, "the-token", key.splitlines()[1]):
        assert secret.lower() not in printed


@pytest.mark.parametrize("secret", [JWT, KEY, ENCODED_KEY], ids=["jwt", "pem", "base64"])
def test_a_secret_pasted_as_any_value_is_not_repeated(load, secret):
    for path in every_key():
        printed = everything_printed(load, json.dumps(with_value(path, secret)))
        assert MARK.lower() not in printed, path
        assert ENCODED_KEY[30:60].lower() not in printed, path


@pytest.mark.parametrize(
    "line",
    [
        f"auth: {{mode: lend, tokenFile: abcdef.{MARK}}}",
        f"auth: {{token: {MARK}}}",
        f"auth: {{token:{MARK}}}",
        f"auth: {{abcdef.{MARK}}}",
        f"auth: {{token: '{MARK}}}",
        f"auth: {{token: *{MARK}}}",
        f"auth: {{token: !{MARK} }}",
        f"proxyURL: http://jo:{MARK}@",
        f"proxyURL: http://jo:{MARK}/x@proxy",
        f"proxyURL: ftp://jo:{MARK}@proxy",
        f"proxyHeaders: {{Proxy-Authorization Basic {MARK}}}",
        f"proxyHeaders: ['X-Key: {MARK}']",
        f'proxyHeaders: {{X-Key: "{MARK}\\n"}}',
        f"hosts: https://jo:{MARK}@m.example",
    ],
)
def test_a_secret_in_a_mistyped_line_is_not_repeated(errors, line):
    assert MARK not in str(errors(f"clusters:\n- name: m\n  server: m.example\n  {line}"))
