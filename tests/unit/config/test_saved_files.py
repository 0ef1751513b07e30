"""Files as people save them, and files that are too much."""

import base64
import json
import subprocess

import pytest
import yaml

from gateway.config.document import parse_document
from gateway.config.files import Files, read_text
from gateway.config.problems import ConfigError
from gateway.tls.certificates import parse_bundle, parse_key_pair, parse_trust

CLEAN = """\
log:
  level: warning
  access: false
clusters:
  - name: "007"
    server: "https://[2001:db8::1]:6443"
    tls:
      maxVersion: "1.2"
      caFile: ca.crt
"""
ENCODINGS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-le": lambda text: text.encode("utf-16-le"),
    "utf-16-be": lambda text: text.encode("utf-16-be"),
    "utf-32": lambda text: text.encode("utf-32"),
}
STYLES = {
    "comments": f"# für später\n{CLEAN}# end",
    "markers": f"%YAML 1.2\n---\n{CLEAN}...\n---\n",
    "unquoted": CLEAN.replace('"', ""),
    "letter case": CLEAN.replace("warning", "WARN").replace("false", "No"),
    "no-break spaces": CLEAN.replace(" ", "\u00a0"),
    "no scheme": CLEAN.replace("https://", ""),
    "blanks": f"{CLEAN}      serverName: ''\n    auth:\nworkers: ~\nlisteners:\nkarmada:\n",
    "anchors": "x-a: &a {maxVersion: 1.2}\n.b: &b {maxVersion: 1.3, caFile: x}\n"
    + CLEAN.replace('maxVersion: "1.2"', "<<: [*a, *b]"),
    "json with tabs": json.dumps({"$schema": "s.json"} | yaml.safe_load(CLEAN), indent="\t"),
    "packed json": json.dumps(yaml.safe_load(CLEAN), separators=(",", ":")),
}


@pytest.mark.parametrize("encode", ENCODINGS.values(), ids=ENCODINGS)
def test_any_encoding_gives_the_same_config_and_certificate(load, folder, encode):
    assert load(encode(CLEAN)).config == load(CLEAN).config
    (folder / "saved.crt").write_bytes(encode((folder / "ca.crt").read_text()))
    assert parse_bundle(read_text(folder / "saved.crt")) == (folder / "ca.crt").read_bytes()


@pytest.mark.parametrize("text", STYLES.values(), ids=STYLES)
def test_any_way_of_writing_gives_the_same_config(load, text):
    assert load(text).config == load(CLEAN).config


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("log:\n\tlevel: info", "c.yaml:2: .*spaces, not tabs"),
        ("admin:\n  address: [::1]:9090", "c.yaml:2: .*quotes around an IPv6 address"),
        ('{\n  "log": {} // later\n}', "c.yaml:2: .*start comments with #"),
        ("```yaml\nworkers: 1\n```", "c.yaml:1: .*Markdown fence"),
        ("workers: 1\n---\nworkers: 2", "c.yaml:3: .*second YAML document"),
        ("workers: {{ count }}", "template"),
        ("stateDir: !ENV STATE", "tags are not read"),
        ("log: {<<: 1}", "alias of a section"),
        ("// ours\n{}", "start comments with #"),
        ("- name: m", "`key: value` lines at the top"),
        ("workers: \x01", "control characters"),
        ("# für".encode("latin-1"), "save it as UTF-8"),
    ],
)
def test_what_cannot_be_read_names_its_cause(load, text, cause):
    with pytest.raises(ConfigError, match=cause):
        load(text)


def test_json_escapes_are_read_as_json_reads_them(load):
    value = {"emoji": "\U0001f600", "not an escape": r"\ud83d\ude00"}
    assert parse_document(json.dumps(value), "c.json").data == value
    assert load('{"workers": 2.0}').config.workers == 2


def test_a_no_break_space_is_kept_inside_quotes_alone():
    text = "ä😀:_a_b\nc:\n__d:_'e_f'_# g_'\n__h: \"_\"".replace("_", "\u00a0")
    assert parse_document(text, "").data == {"ä😀": "a b", "c": {"d": "e\u00a0f", "h": "\u00a0"}}


def doubling(first, template):
    lines = [f"a{n}: &a{n} " + template.replace("@", f"*a{n - 1}") for n in range(1, 30)]
    return "\n".join([f"a0: &a0 {first}", *lines])


EXCESSES = {
    "brackets": ("a: " + "[" * 100_000, "deeper than 32"),
    "dashes": ("a:\n" + "- " * 100_000, "deeper than 32"),
    "nested aliases": (doubling("[]", "[[@]]"), "deeper than 32"),
    "aliases": (doubling("x", "[@, @, @, @]"), "over 200,000 values"),
    "merges": (doubling("{}", "{<<: [@, @, @, @]}"), "over 200,000 values"),
    "long aliases": (f"a: &a {'x' * 10**6}\nb: [{'*a, ' * 100}]", "over 200,000 values"),
    "items": ("a: [" + "a," * 20_001 + "]", "over 20,000 items"),
    "text": ("a: " + "a" * (2**20 + 1), "longer than 1 MiB"),
    "repeats": ("a: 1\n" * 1000, "the first 100 problems"),
    "circle": ("a: &a [*a]", "no finished anchor"),
    "circular merge": ("a: &a {<<: *a}", "no finished anchor"),
}


@pytest.mark.parametrize(("text", "cause"), EXCESSES.values(), ids=EXCESSES)
def test_a_document_has_bounds(text, cause):
    with pytest.raises(ConfigError, match=cause):
        parse_document(text, "c.yaml")


def test_a_file_has_a_bound(errors):
    assert "larger than 16 MiB" in errors(b"#" * (2**24 + 1))[0]


PEM_STYLES = {
    "text around": lambda pem: f"Bag Attributes\nsubject=CN = a\n{pem}\n# end",
    "indented": lambda pem: pem.replace("\n", " \n\n    "),
    "folded": lambda pem: pem.replace("\n", " "),
    "escaped": lambda pem: pem.replace("\n", "\\n"),
}


@pytest.mark.parametrize("rewrite", PEM_STYLES.values(), ids=PEM_STYLES)
def test_untidy_pem_gives_the_same_pair(pki, rewrite):
    texts = [(pki / name).read_text() for name in ("tls.crt", "tls.key")]
    assert parse_key_pair(*map(rewrite, texts)) == parse_key_pair(*texts)


def test_one_file_may_hold_key_and_chain_in_any_order(pki):
    ca, key, leaf = ((pki / name).read_text() for name in ("ca.crt", "tls.key", "tls.crt"))
    assert parse_key_pair(ca + key + leaf, ca + key + leaf).chain.decode() == leaf + ca


def test_ca_data_may_be_pem_or_base64(load, pki):
    pem = (pki / "ca.crt").read_bytes()
    for data in (pem, base64.b64encode(pem), base64.encodebytes(pem)):
        entry = {"name": "m", "server": "m", "tls": {"caData": data.decode()}}
        assert load(json.dumps({"clusters": [entry]})).config.clusters[0].tls.ca_data == pem


def test_a_damaged_bundle_is_refused_whole(pki):
    pem = (pki / "ca.crt").read_text()
    for text, cause in [
        (pem + pem[:200], "cut short"),
        ("-----BEGIN CERTIFICATE-----\n" * 100_000, "cut short"),
        (pem + pem[:100] + pem[108:], "damaged"),
    ]:
        with pytest.raises(ValueError, match=cause):
            parse_bundle(text)


def test_an_unreadable_ca_among_those_to_trust_is_skipped_with_a_warning(load, folder):
    pem = (folder / "ca.crt").read_text()
    (folder / "ca.crt").write_text(pem[:200] + "\n" + pem + pem[:100] + pem[108:])
    [warning] = load(CLEAN).warnings
    assert "tls.caFile: unreadable certificates are skipped (number 1, 3 in it)" in str(warning)
    assert parse_trust((folder / "ca.crt").read_text()).decode() == pem


@pytest.mark.parametrize("command", ["pkey", "ec"])
def test_a_key_with_a_passphrase_says_so(pki, command):
    arguments = ["openssl", command, "-aes128", "-passout", "pass:word", "-in", pki / "tls.key"]
    key = subprocess.run(arguments, capture_output=True, text=True, check=True).stdout
    with pytest.raises(ValueError, match="has a passphrase"):
        parse_key_pair((pki / "tls.crt").read_text(), key)


def test_a_file_that_turns_bad_keeps_its_last_good_contents(folder):
    files, path = Files(), folder / "ca.crt"
    good = files.load(parse_bundle, path)
    assert not files.changed()
    path.write_bytes(good[:100])
    assert files.changed()
    assert files.load(parse_bundle, path) == good
    assert "cut short" in files.fault(path)
