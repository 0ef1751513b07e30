"""TLS versions and suites, as they are pasted from elsewhere."""

import ssl

import pytest

from gateway.tls.suites import SUITES, default_suites, parse_suites
from gateway.tls.versions import Version, parse_version

GCM = "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256"
CHACHA = "TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256"


@pytest.mark.parametrize("minor", "0123")
@pytest.mark.parametrize(
    "text",
    ["1.N", "TLS1.N", "TLSv1.N", "VersionTLS1N", "tls.VersionTLS1N", "tls 1.N", " TLSv1_N "],
)
def test_every_form_of_a_version_means_the_same(text, minor):
    version = parse_version(text.replace("N", minor))
    assert (version, version.wire) == (f"1.{minor}", 0x0301 + int(minor))


def test_openssl_names_the_first_version_without_a_minor():
    assert parse_version("TLSv1") is Version.TLS1_0


@pytest.mark.parametrize("text", ["", "1.4", "1.20", "2", "SSLv3", "TLSv1.2 TLSv1.3", "1,2"])
def test_anything_else_is_no_version(text):
    with pytest.raises(ValueError, match=r"is not a TLS version; use 1\.0, 1\.1, 1\.2 or 1\.3"):
        parse_version(text)


@pytest.mark.parametrize(
    "text",
    [
        [GCM, CHACHA],
        f"{GCM}, {CHACHA}",
        f"{GCM},TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305",
        "ECDHE-RSA-AES128-GCM-SHA256:ECDHE-RSA-CHACHA20-POLY1305",
        f"{GCM.lower()}\n{CHACHA},ECDHE-RSA-AES128-GCM-SHA256,",
    ],
    ids=["list", "commas", "go", "openssl", "untidy"],
)
def test_every_form_of_suites_means_the_same(text):
    assert [suite.name for suite in parse_suites(text)] == [GCM, CHACHA]


def test_each_unknown_suite_is_pointed_out():
    with pytest.raises(ValueError, match=f"did you mean {GCM}\\?; item 3 is not a cipher suite"):
        parse_suites([GCM[:-1], CHACHA, "!aNULL"])


def test_the_table_agrees_with_openssl():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.set_ciphers("ALL:@SECLEVEL=0")
    known = {cipher["name"]: cipher for cipher in context.get_ciphers()}
    built = [suite for suite in SUITES if suite.openssl in known]
    assert len(built) > 20  # builds differ in which old suites they leave out
    for suite in built:
        cipher = known[suite.openssl]
        assert suite.since == parse_version(cipher["protocol"].replace("SSLv3", "1.0"))
        assert suite.is_modern == (cipher["aead"] and cipher["kea"] != "kx-rsa")


def test_the_default_adds_cbc_only_for_versions_that_have_nothing_else():
    modern = default_suites(Version.TLS1_2)
    added = set(default_suites(Version.TLS1_0)) - set(modern)
    assert all(suite.is_modern for suite in modern)
    assert added
    assert all("ECDHE" in suite.name and suite.since is Version.TLS1_0 for suite in added)
