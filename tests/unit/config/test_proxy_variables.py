"""HTTPS_PROXY and NO_PROXY, by the rules of Go's httpproxy package."""

import pytest

from gateway.config.environment import proxy_for
from gateway.config.values import Proxy, parse_server
from gateway.http.failures import Cause, Failure
from gateway.plan.advice import advise

PROXY = Proxy("http", "proxy.example", 3128)
REFUSED = Failure(
    "cannot connect; check `proxyURL`", 503, cause=Cause.UNREACHABLE, unprocessed=True
)


@pytest.fixture(autouse=True)
def _variables(monkeypatch):
    for name in ("https_proxy", "no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HTTPS_PROXY", "proxy.example:3128")


@pytest.mark.parametrize(
    ("no_proxy", "server", "is_exempt"),
    [
        ("", "m.example", False),
        ("", "localhost:6443", True),
        ("", "127.0.0.2", True),
        ("", "[::1]", True),
        ("*", "m.example", True),
        ("other, Example ,", "m.example", True),
        ("example", "example", True),
        ("example", "counterexample", False),
        (".example", "m.example", True),
        (".example", "example", False),
        ("*.example", "a.m.example", True),
        ("m.example:443", "m.example", True),
        ("m.example:443", "m.example:6443", False),
        ("192.0.2.7/24", "192.0.2.10:6443", True),
        ("192.0.2.0/29", "192.0.2.10", False),
        ("192.0.2.10:6443", "192.0.2.10:6443", True),
        ("2001:db8::/32", "[2001:db8::1]", True),
        ("2001:DB8:0::1", "[2001:db8::1]:6443", True),
        ("[2001:db8::1]:6443", "[2001:db8::1]:6443", True),
        ("https://m.example", "m.example", False),
    ],
)
def test_no_proxy(monkeypatch, no_proxy, server, is_exempt):
    monkeypatch.setenv("no_proxy", no_proxy)
    assert proxy_for(parse_server(server)) == (None if is_exempt else PROXY)


def test_a_config_file_follows_them_only_on_request(load):
    plain, following, own = load("""
        clusters:
          - {name: a, server: m.example}
          - {name: b, server: m.example, proxyFromEnvironment: true}
          - {name: c, server: m.example, proxyFromEnvironment: true, proxyURL: "socks5://own"}
    """).config.clusters
    assert (plain.proxy_url, following.proxy_url, own.proxy_url.host) == (None, PROXY, "own")
    assert "HTTPS_PROXY is set, and proxyFromEnvironment" in advise(plain, REFUSED).message
    assert advise(following, REFUSED).message.endswith("check HTTPS_PROXY and NO_PROXY")
    assert advise(own, REFUSED) is REFUSED


def test_a_wrong_one_is_named_and_not_repeated(errors, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "ftp://jo:secret@proxy.example")
    [error] = errors("clusters: [{name: m, server: m.example, proxyFromEnvironment: true}]")
    assert "HTTPS_PROXY: start a proxy's URL with" in error
    assert "secret" not in error
