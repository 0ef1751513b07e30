"""What a wrong configuration is told."""

import pytest

from gateway.config.problems import ConfigError
from gateway.tls.policy import CAN_CHOOSE_TLS13_SUITES

RSA_GCM = "ECDHE-RSA-AES128-GCM-SHA256"
LEND = "auth: {mode: lend, certFile: tls.crt, keyFile: tls.key}"


def config(cluster="", listener="", top=""):
    return (
        f"clusters: [{{name: m, server: m.example, {cluster}}}]\nlisteners: [{{{listener}}}]\n{top}"
    )


def test_all_errors_come_at_once_with_file_line_key_and_nearest_name(errors):
    found = errors("""\
        worker: 2
        listeners:
          - mode: revers
        clusters:
          - name: one
            server: one.example
            caFile: ca.crt
            tls:
              maxversion: 1.2
              minVersion: 1.4
          - name: two
            name: too
          - name: three
            server: three.example
            tls: {caFile: ca.key}
        """)
    assert found[-1].startswith("c.yaml:15: clusters[2].tls.caFile: ")
    assert found[:-1] == [
        "c.yaml:1: worker: unknown key; the nearest valid one is workers",
        "c.yaml:3: listeners[0].mode: must be 'reverse', 'connect', 'transparent' or 'stream'",
        "c.yaml:7: clusters[0].caFile: unknown key here; it belongs under tls",
        "c.yaml:9: clusters[0].tls.maxversion: unknown key; the nearest valid one is maxVersion",
        "c.yaml:10: clusters[0].tls.minVersion: '1.4' is not a TLS version; "
        "use 1.0, 1.1, 1.2 or 1.3",
        "c.yaml:11: clusters[1].server: this key is required; add it",
        "c.yaml:12: clusters[1].name: already set on line 11; keep one",
    ]


def test_a_wrong_default_is_reported_once_where_it_is_written(errors):
    assert errors("""\
        clusterDefaults:
          pool: {maxIdle: many}
        clusters: [{name: a, server: a.example}, {name: b, server: b.example}]
        """) == ["c.yaml:2: clusterDefaults.pool.maxIdle: expected a whole number"]


def test_an_error_inside_an_anchor_has_the_line_to_edit(errors):
    [error] = errors("""\
        x-old: &old
          maxVersion: 1.9
        clusters:
          - {name: a, server: a.example, tls: {<<: *old}}
        """)
    assert error.startswith("c.yaml:2: clusters[0].tls.maxVersion:")


def test_a_flood_of_errors_is_cut_off(load):
    with pytest.raises(ConfigError, match="the first 100 problems") as caught:
        load("clusters: [" + "{}," * 5000 + "]")
    assert len(str(caught.value).splitlines()) == 101


def test_control_characters_cannot_reach_the_terminal(errors):
    [error] = errors(config('tls: {caFile: "\\e[2J"}'))
    assert r"\x1b[2J" in error


REFUSED = [
    # Policies that can never negotiate.
    (config("tls: {minVersion: 1.3, maxVersion: 1.2}"), "maxVersion: minVersion 1.3 is above"),
    (config(listener="tls: {maxVersion: 1.2}"), "maxVersion: minVersion 1.3 is above"),
    (config("tls: {minVersion: 1.0, maxVersion: 1.1}"), "only at securityLevel 0"),
    (config("tls: {maxVersion: 1.2, cipherSuites: TLS_AES_128_GCM_SHA256}"), "no suite here"),
    (
        config(listener=f"tls: {{minVersion: 1.2, maxVersion: 1.2, cipherSuites: {RSA_GCM}}}"),
        "and the issued ECDSA certificate",
    ),
    (
        config(listener="tls: {securityLevel: 4}"),
        "securityLevel: the issued certificate has a P-256",
    ),
    ("clusterDefaults: {tls: {maxVersion: 1.1}}", "clusterDefaults.tls.maxVersion: minVersion"),
    # A credential for callers who have proved nothing.
    (config(LEND), "lend is for verified callers only"),
    (config("auth: {mode: impersonate, tokenFile: token}"), "for verified callers only"),
    (config(top=f"clusterDefaults: {{{LEND}}}"), "clusterDefaults.auth.mode: lend is for"),
    (
        config(LEND, "mode: stream, cluster: m}, {address: ':1', tls: {clientCAFile: ca.crt}"),
        "would lend m's certificate to anyone",
    ),
    (config(LEND[:-1] + ", allowedNames: []}"), "allowedNames: this list is empty"),
    (config(LEND[:-1] + ", allowedNames: }"), "allowedNames: this list is empty"),
    (config(LEND[:-1] + ", allowedNames: ''}"), "allowedNames: this list is empty"),
    # Settings that contradict each other.
    (config("auth: {tokenFile: token}"), "passthrough holds no credential"),
    (config("hosts: [192.0.2.1]"), "callers send no SNI"),
    (config("}, {name: m, server: n.example"), "clusters[1].name: clusters[0] has the name m"),
    (config("hosts: a}, {name: n, server: n, hosts: A"), "has the host a too"),
    (config("}, {name: n, server: 'localhost:8443'"), "the gateway's own listener"),
    (config(listener="address: ':9090'"), "the admin port has the address 127.0.0.1:9090"),
    (config(listener="}, {address: '0.0.0.0:8443'"), "listeners[0] has the address"),
    (config(listener="mode: stream"), "name it with `cluster`"),
    (config(listener="mode: stream, cluster: n"), "no cluster in this file has that name"),
    (config(listener="mode: connect, cluster: m"), "only modes reverse and stream"),
    (config(listener="cluster: n"), "no cluster in this file has that name"),
    (config(listener="mode: connect, tls: {hosts: a}"), "issues a certificate for each"),
    (config(listener="tls: {certFile: tls.crt}"), "needs keyFile beside it"),
    # Files.
    (config("tls: {caFile: absent.crt}"), "absent.crt: No such file or directory"),
    ("clusterDefaults: {tls: {caFile: absent}}", "clusterDefaults.tls.caFile: cannot read"),
    (config("tls: {caFile: .}"), "Is a directory"),
    (config(top="stateDir: token"), "is a file; name a folder"),
    (config(top="ca: {certFile: tls.crt, keyFile: tls.key}"), "this certificate is no CA"),
    # Values that would overflow later.
    (config(top="ca: {certificateLifetime: 99999999999d}"), "must be 3650d at most"),
    (config("health: {interval: 30d}"), "must be 1d at most"),
    (config("timeouts: {connect: 0}"), "must be longer than 0s"),
    (config(top="limits: {maxHeaderBytes: 8Gi}"), "maxHeaderBytes: must be less than"),
    (config(top="limits: {maxStreamsPerConnection: 4294967296}"), "must be less than"),
    (config(top="workers: 0"), "from 1 to 256"),
    # The wrong shape, or the wrong file.
    ("clusters: {name: m}", "expected a list"),
    (config("tls: 1.2"), "expected a section"),
    (config(top="clusterDefaults: {hosts: a}"), "move it under clusters"),
    (config(top="karmada: {kubeconfig: k, contxt: a}"), "nearest valid one is context"),
    ("# nothing yet", "the file is empty"),
    ("kind: Config\ncontexts: []", "use --kubeconfig"),
]


@pytest.mark.parametrize(("text", "cause"), REFUSED, ids=[cause for _, cause in REFUSED])
def test_refused(errors, text, cause):
    [error] = errors(text)
    assert error.startswith("c.yaml")
    assert cause in error


@pytest.mark.parametrize(
    ("auth", "cause"),
    [
        ("", "mode: lend needs one credential"),
        ("tokenFile: token, context: a", "context: needs kubeconfig"),
        ("tokenFile: ca.crt", "expected one token on one line"),
        ("certFile: tls.crt, keyFile: ca.key", "does not belong to the certificate"),
        ("certFile: weak.crt, keyFile: weak.key", "1024-bit key; replace it, or set tls.secur"),
        ("tokenFile: token, certFile: absent, keyFile: tls.key", "certFile: cannot read"),
    ],
)
def test_an_unusable_credential_is_refused(errors, auth, cause):
    [error] = errors(config(f"auth: {{mode: lend, {auth}}}", "tls: {clientCAFile: ca.crt}"))
    assert cause in error


def test_a_ca_beside_insecure_is_refused(errors):
    [error] = errors(config("tls: {insecureSkipVerify: true, caFile: ca.crt}"))
    assert "tls.insecureSkipVerify: a CA is given too" in error


WARNED = [
    (config("tls: {insecureSkipVerify: true}"), "can read callers' tokens; set caFile"),
    (config("tls: {minVersion: 1.0}"), "only at securityLevel 0"),
    (config(f"tls: {{minVersion: 1.3, cipherSuites: {RSA_GCM}}}"), "no effect under TLS 1.3 only"),
    (
        config(f"tls: {{securityLevel: 3, cipherSuites: [{RSA_GCM}, AES128-SHA]}}"),
        "TLS_RSA_WITH_AES_128_CBC_SHA: not in this OpenSSL at this securityLevel",
    ),
    (config("proxyHeaders: {X-Key: k}"), "proxyHeaders: no effect"),
    (config("proxyURL: p, proxyCAFile: ca.crt"), "proxyCAFile: no effect"),
    (config("translate: {enabled: false, lossy: warn}"), "lossy: no effect"),
    (config("translate: {enabled: false, allow: suspend}"), "allow: no effect"),
    (config("translate: {enabled: false, exclude: batch/v1}"), "exclude: no effect"),
    (config("translate: {enabled: false, reportVersion: v1.34.0}"), "reportVersion: no effect"),
    (config("discovery: {ttl: 0, staleIfError: 1m}"), "staleIfError: no effect"),
    (config(listener="mode: stream, cluster: m, tls: {alpn: h2}"), "alpn: no effect"),
    (config(listener="tls: {certFile: tls.crt, keyFile: tls.key, hosts: a}"), "hosts: no effect"),
    ("clusters: []", "no cluster to serve"),
]


@pytest.mark.parametrize(("text", "cause"), WARNED, ids=[cause for _, cause in WARNED])
def test_warned(load, text, cause):
    [warning] = load(text).warnings
    assert str(warning).startswith("c.yaml:")
    assert cause in str(warning)


def test_a_choice_of_tls_1_3_suites_is_warned_of_where_python_cannot_make_it(load):
    warnings = load(config(listener="tls: {cipherSuites: TLS_AES_128_GCM_SHA256}")).warnings
    assert any("all three stay on" in str(each) for each in warnings) != CAN_CHOOSE_TLS13_SUITES


def test_a_sound_config_gets_no_warning(load):
    assert load(config(LEND, "tls: {clientCAFile: ca.crt}")).warnings == ()
