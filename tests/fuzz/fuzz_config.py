"""Fuzzes the values, configs, kubeconfigs and PEM reading. Not part of the test suite.

    python -m tests.fuzz.fuzz_config [SECONDS] [SEED]

Each target may refuse its input in the way that it promises. Any other exception is a finding.
"""

import base64
import contextlib
import json
import random
import sys
import tempfile
import time
import traceback
from collections import Counter
from pathlib import Path

from gateway.config import values
from gateway.config.describe import effective_settings, to_yaml
from gateway.config.document import parse_document
from gateway.config.files import Files
from gateway.config.problems import ConfigError
from gateway.plan.contexts import load_kubeconfig
from gateway.plan.load import load_file
from gateway.tls import certificates
from gateway.tls.suites import parse_suites
from gateway.tls.versions import parse_version
from tests.lab.pki import Authority
from tests.unit.config.keys import every_key, with_value

EXAMPLES = Path(__file__).parents[2] / "config" / "examples"
PIECES = [
    *"[]{}:,-?&*!|>'\"%@#~/\\. \t\n\0\x85\u2028\ufeff²٣ßİ",
    *("&a ", "*a", "<<: ", "- ", "---\n", "!!str ", "null", "\\ud800", "9" * 30, "x" * 300),
]
SPELLINGS = {
    values.parse_duration: "1h30.5m",
    values.parse_size: "1.5MiB",
    values.parse_host: "bücher.example",
    values.parse_address: "[fe80::1%eth0]:8443",
    values.parse_server: "https://[2001:db8::1]:6443/a%20b/",
    values.parse_proxy: "socks5://jo:p%40ss@proxy.example:1080",
    parse_version: "VersionTLS12",
    parse_suites: "AES128-SHA:TLS_AES_128_GCM_SHA256",
}
VALUES = [None, "", "0", "-1", "1e999", "true", "lend", [], {}, [None], [[]], {"a": None}, ["a"]]


class Fuzzer:
    def __init__(self, folder, seed):
        self.random = random.Random(seed)
        self.file = folder / "input"
        self.examples = [path.read_text() for path in sorted(EXAMPLES.glob("*.yaml"))]
        self.keys = list(every_key())
        authority = Authority(folder)
        self.pairs = [authority, authority.issue("a", groups=["b"], key="rsa")]
        self.input = None

    def mutate(self, text):
        for _ in range(self.random.randint(1, 4)):
            at = self.random.randint(0, len(text))
            piece = self.random.choice([*PIECES, "", "", text[at // 2 : at]])
            text = text[:at] + piece + text[at + self.random.randint(0, 3) :]
        self.input = text
        return text

    def any_value(self):
        return self.random.choice([*VALUES, self.mutate(self.random.choice([*SPELLINGS.values()]))])

    def write(self, document):
        """The document in a file, with a few of its values replaced."""

        def disturb(value):
            if self.random.random() < 0.04:
                return self.any_value()
            if isinstance(value, dict):
                return {key: disturb(inner) for key, inner in value.items()}
            return list(map(disturb, value)) if isinstance(value, list) else value

        self.input = json.dumps(disturb(document))
        self.file.write_text(self.input)
        return self.file

    def setting(self):
        parse, sample = self.random.choice([*SPELLINGS.items()])
        with contextlib.suppress(ValueError):
            value = parse(self.mutate(sample))
            if isinstance(value, values.Server | values.Address):
                assert parse(str(value)) == value

    def document(self):
        with contextlib.suppress(ConfigError):
            parse_document(self.mutate(self.random.choice(self.examples)), "c")

    def config(self):
        document = with_value(self.random.choice(self.keys), self.any_value())
        with contextlib.suppress(ConfigError):
            to_yaml(effective_settings(load_file(self.write(document), Files()).config))

    def kubeconfig(self):
        pair = self.pairs[0]
        env = [{"name": "A", "value": "b"}]
        plugin = {"apiVersion": "v1", "command": "a/b", "args": ["c"], "env": env}
        user = self.random.choice(
            [
                {"exec": plugin | {"provideClusterInfo": True}, "as-user-extra": {"a": ["b"]}},
                {"client-certificate": str(pair.cert_file), "client-key": str(pair.key_file)},
                {"exec": plugin, "token": "t", "as": "jo", "as-groups": ["a"]},
            ]
        )
        cluster = {"server": "m", "certificate-authority": str(pair.cert_file), "proxy-url": "p"}
        document = {
            "current-context": "a",
            "clusters": [{"name": "a", "cluster": cluster}],
            "users": [{"name": "a", "user": user}],
            "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
        }
        with contextlib.suppress(ConfigError):
            load_kubeconfig((self.write(document),), Files())

    def pem(self):
        issued = self.random.choice(self.pairs)
        texts = [issued.cert_file.read_text(), issued.key_file.read_text()]
        which = self.random.randrange(2)
        first, *body, last = texts[which].splitlines()
        der = bytearray(base64.b64decode("".join(body)))
        der[self.random.randrange(len(der))] = self.random.randrange(256)
        damaged = f"{first}\n{base64.b64encode(der).decode()}\n{last}\n"
        self.input = texts[which] = self.random.choice([damaged, self.mutate(texts[which])])
        try:
            leaf = certificates.parse_key_pair(*texts).leaf
        except ValueError:
            return
        for describe in ("subject", "describe_key", "alternative_names", "lifetime_state"):
            getattr(certificates, describe)(leaf)
        certificates.weakness(leaf, 2)


def main(seconds="60", seed="0"):
    runs, findings = Counter(), set()
    with tempfile.TemporaryDirectory() as folder:
        fuzzer, end = Fuzzer(Path(folder), seed), time.monotonic() + float(seconds)
        while time.monotonic() < end:
            for target in ("setting", "document", "config", "kubeconfig", "pem"):
                runs[target] += 1
                try:
                    getattr(fuzzer, target)()
                except Exception as error:
                    place = traceback.extract_tb(error.__traceback__)[-1]
                    if (finding := (place.filename, place.lineno, type(error))) not in findings:
                        findings.add(finding)
                        print(f"{target}: {fuzzer.input!r}\n{traceback.format_exc(-3)}")
    print(f"{dict(runs)}: {len(findings)} findings")
    return bool(findings)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
