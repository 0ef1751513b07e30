"""clusterDefaults under a cluster's own keys."""

import pytest

from gateway.config.files import Files


@pytest.fixture
def merged(load):
    def merged(defaults, own):
        return load(f"""
            listeners: [{{tls: {{clientCAFile: ca.crt}}}}]
            clusterDefaults: {{{defaults}}}
            clusters: [{{name: m, server: m.example, {own}}}]
            """).config.clusters[0]

    return merged


def test_sections_merge_key_by_key_and_a_blank_inherits(merged):
    tls = merged("tls: {maxVersion: 1.2, serverName: a}", "tls: {serverName: b, maxVersion: }").tls
    assert (tls.max_version, tls.server_name) == ("1.2", "b")


def test_a_cluster_with_its_own_ca_is_verified(merged):
    assert not merged(
        "tls: {insecureSkipVerify: yes}", "tls: {caFile: ca.crt}"
    ).tls.insecure_skip_verify


@pytest.mark.parametrize(("flag", "skips"), [("yes", True), ("true", True), ("false", False)])
def test_a_cluster_that_skips_verifying_does_not_inherit_the_ca(merged, flag, skips):
    tls = merged("tls: {caFile: ca.crt}", f"tls: {{insecureSkipVerify: {flag}}}").tls
    assert (tls.insecure_skip_verify, tls.ca_file is None) == (skips, skips)


def test_its_own_credential_replaces_the_default_one_but_not_the_allowed_names(merged):
    auth = merged(
        "auth: {mode: lend, tokenFile: token, allowedNames: jo}",
        "auth: {certFile: tls.crt, keyFile: tls.key}",
    ).auth
    assert (auth.mode, auth.token_file, auth.allowed_names) == ("lend", None, ("jo",))


def test_passthrough_drops_the_default_credential(merged):
    auth = merged("auth: {mode: lend, tokenFile: token}", "auth: {mode: Passthrough}").auth
    assert (auth.mode, auth.token_file) == ("passthrough", None)


def test_the_headers_for_one_proxy_do_not_go_to_another(merged):
    defaults = "proxyURL: one.example, proxyHeaders: {X-Key: k}"
    assert merged(defaults, "").proxy_headers == {"X-Key": "k"}
    assert merged(defaults, "proxyURL: other.example").proxy_headers == {}


def test_clusters_from_elsewhere_get_the_defaults(load, folder):
    loaded = load("clusterDefaults: {tls: {caFile: ca.crt}}")
    cluster, problems = loaded.build_cluster({"name": "m", "server": "m.example"}, Files())
    assert (cluster.tls.ca_file, problems) == (folder / "ca.crt", [])
