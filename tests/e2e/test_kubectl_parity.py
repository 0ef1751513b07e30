"""The same kubeconfigs, plug-ins and certificate chains, given to real kubectl and to the gateway.

Each case is a context of one kubeconfig. kubectl asks its server for the version, directly and
through the gateway. The server's answer says who it took the caller for, so the two agree only if
the same identity arrived, or none did.
"""

import base64
import functools
import json
import re
import ssl
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.lab import chains
from tests.lab.chains import Chain
from tests.lab.cluster import ADMIN_TOKEN
from tests.lab.gateway import Gateway
from tests.lab.kubeconfigs import ServedKubeconfig, data, kubeconfig_of
from tests.lab.kubectl import Kubectl
from tests.lab.pki import Authority
from tests.lab.processes import eventually
from tests.wire.peers import Member
from tests.wire.proxy_peer import Proxy

DOCS = Path(__file__).parents[2] / "docs"
V1, V1BETA1 = "client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"
TOKEN = {"token": "t"}
REFUSED = None


def who_asks(request, route):
    certificate = request.wire.sock.getpeercert()
    parts = [
        route,
        request.target.partition("/version")[0],
        certificate and f"CN={certificate['subject'][0][0][1]}",
        request.get("Authorization"),
        *(
            f"{name.lower()}={value}"
            for name, value in sorted(request.headers)
            if "mperson" in name
        ),
    ]
    body = json.dumps({"gitVersion": "v1.34.0", "platform": " ".join(filter(None, parts))})
    head = f"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
    return f"{head}\r\n\r\n{body}".encode()


def seen_as(kubectl, context):
    result = kubectl.run("--context", context, "version", "-o", "json", check=False)
    return json.loads(result.stdout)["serverVersion"]["platform"] if not result.returncode else None


class World:
    """What the cases are built from."""

    def __init__(self, folder, stack):
        self.folder, self._stack = folder, stack
        self.authority = Authority(folder)
        self.member = self.start_member()
        self.pair = self.authority.issue("jo", client=True)
        self.files = {
            "client-certificate": str(self.pair.cert_file),
            "client-key": str(self.pair.key_file),
        }
        # Only a proxy leads to this member. Go takes 0.0.0.0 for remote, and Linux for loopback.
        self.proxied = self.start_member(route="proxied")
        self.proxy = Proxy("http", self.proxied.port)
        stack.callback(self.proxy.stop)
        self.exempt = self.start_member()
        self.env = {
            "HTTPS_PROXY": f"127.0.0.1:{self.proxy.port}",
            "NO_PROXY": f".example, 0.0.0.0:{self.exempt.port}",
            "INHERITED": "inherited",
        }

    def start_member(self, pair=None, route=""):
        answer = functools.partial(who_asks, route=route)
        member = Member(self.authority, pair=pair, answer=answer, highest="1.3")
        if not pair:
            member.context.verify_mode = ssl.CERT_OPTIONAL
            member.context.load_verify_locations(self.authority.cert_file)
        self._stack.callback(member.stop)
        return member

    def cluster(self, **keys):
        usual = {"server": self.member.url, "certificate_authority": str(self.authority.cert_file)}
        return {key.replace("_", "-"): v for key, v in (usual | keys).items() if v is not None}

    def remote(self, member, **keys):
        server = f"https://0.0.0.0:{member.port}"
        return self.cluster(server=server, tls_server_name="localhost", **keys)

    def write(self, name, text, mode=0o644):
        path = self.folder / name
        path.write_text(text)
        path.chmod(mode)
        return path

    def certificate_status(self):
        cert, key = self.pair.cert_file.read_text(), self.pair.key_file.read_text()
        return {"clientCertificateData": cert, "clientKeyData": key}


def credential(version=V1BETA1, **status):
    return json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": status})


def shell(script, **keys):
    return {"exec": {"apiVersion": V1BETA1, "command": "sh", "args": ["-c", script], **keys}}


def prints(text, then="", **keys):
    return shell(f'printf %s "$OUTPUT"; {then}', env=[{"name": "OUTPUT", "value": text}], **keys)


def token_from(expression, **keys):
    return shell(f"cat <<EOF\n{credential(token='@')}\nEOF".replace("@", expression), **keys)


def script_beside(world):
    world.write("login", f"#!/bin/sh\necho '{credential(token='p')}'", 0o755)
    return shell("", command="./login")


TELLS = token_from('$(printf %s "$KUBERNETES_EXEC_INFO" | base64 -w0)', provideClusterInfo=True)
EXTENSION = [
    {"name": "client.authentication.k8s.io/exec", "extension": {"n": 1, "s": "1", "b": True}}
]


@dataclass
class Case:
    build: object  # from the World to a cluster and a user
    outcome: object  # who the server sees
    ours: object = ...  # the gateway's outcome, where it differs on purpose


def user(values, outcome, **options):
    build = values if callable(values) else lambda _: values
    return Case(lambda w: (w.cluster(), build(w)), outcome, **options)


def cluster(build, outcome, **options):
    return Case(lambda w: (build(w), TOKEN), outcome, **options)


KUBECONFIGS = {
    "token": user(TOKEN, "Bearer t"),
    "token file": user(lambda w: {"tokenFile": w.write("token", "filed\n").name}, "Bearer filed"),
    "password": user({"username": "jo", "password": "pw"}, "Basic am86cHc="),
    "certificate files": user(lambda w: w.files, "CN=jo"),
    "certificate data": user(
        lambda w: {f"{key}-data": data(Path(path)) for key, path in w.files.items()}, "CN=jo"
    ),
    "certificate and token": user(lambda w: w.files | TOKEN, "CN=jo Bearer t"),
    "certificate and password": user(
        lambda w: w.files | {"username": "jo", "password": "pw"}, "CN=jo Basic am86cHc="
    ),
    "certificate and as": user(
        lambda w: w.files | {"as": "al", "as-groups": ["g"], "as-user-extra": {"a/b": ["c"]}},
        "CN=jo impersonate-extra-a%2fb=c impersonate-group=g impersonate-user=al",
    ),
    "token and as": user(TOKEN | {"as": "al"}, "Bearer t impersonate-user=al"),
    "key without a certificate": user(
        lambda w: TOKEN | {"client-key": w.files["client-key"]}, "Bearer t"
    ),
    "certificate without a key": user(
        lambda w: {"client-certificate": w.files["client-certificate"]}, REFUSED
    ),
    "another certificate's key": user(
        lambda w: w.files | {"client-key": str(w.authority.key_file)}, REFUSED
    ),
    "lost certificate": user({"client-certificate": "gone", "client-key": "gone"}, REFUSED),
    "deleted user": user(None, REFUSED),
    "deleted cluster": cluster(lambda w: None, REFUSED),
    "no server": cluster(lambda w: w.cluster(server=None), REFUSED),
    "lost CA": cluster(lambda w: w.cluster(certificate_authority="gone"), REFUSED),
    "no CA": cluster(lambda w: w.cluster(certificate_authority=None), REFUSED),
    "CA data": cluster(
        lambda w: w.cluster(
            certificate_authority=None, certificate_authority_data=data(w.authority.cert_file)
        ),
        "Bearer t",
    ),
    "no verification": cluster(
        lambda w: w.cluster(certificate_authority=None, insecure_skip_tls_verify=True), "Bearer t"
    ),
    "path": cluster(lambda w: w.cluster(server=f"{w.member.url}/k8s/c-1/"), "/k8s/c-1 Bearer t"),
    "server name": cluster(lambda w: w.cluster(tls_server_name="localhost"), "Bearer t"),
    "wrong server name": cluster(lambda w: w.cluster(tls_server_name="other.example"), REFUSED),
    "unknown keys": cluster(lambda w: w.cluster(later="x", extensions=EXTENSION), "Bearer t"),
    "proxy-url": cluster(
        lambda w: w.cluster(proxy_url=f"http://127.0.0.1:{w.proxy.port}"), "proxied Bearer t"
    ),
    "HTTPS_PROXY": cluster(lambda w: w.remote(w.member), "proxied Bearer t"),
    "NO_PROXY": cluster(lambda w: w.remote(w.exempt), "Bearer t"),
    "team/a": user({"token": "slash"}, "Bearer slash"),
    "team a": user({"token": "space"}, "Bearer space"),
    "team-a": user({"token": "dash"}, "Bearer dash"),
    "生产": user({"token": "first"}, "Bearer first"),
    "测试": user({"token": "second"}, "Bearer second"),
    "both a CA and `insecure-skip-tls-verify`": cluster(
        lambda w: w.cluster(insecure_skip_tls_verify=True), REFUSED
    ),
    "both a file and its `-data`": cluster(
        lambda w: w.cluster(certificate_authority_data=data(w.authority.cert_file)),
        REFUSED,
        ours="Bearer t",
    ),
}
PLUGINS = {
    "v1beta1": user(prints(credential(token="p")), "Bearer p"),
    "v1": user(
        prints(credential(V1, token="p"), apiVersion=V1, interactiveMode="Never"), "Bearer p"
    ),
    "gives a certificate": user(lambda w: prints(credential(**w.certificate_status())), "CN=jo"),
    "gives both": user(
        lambda w: prints(credential(token="p", **w.certificate_status())), "CN=jo Bearer p"
    ),
    "answers in YAML": user(
        prints(f"apiVersion: {V1BETA1}\nkind: ExecCredential\nstatus:\n  token: p\n"), "Bearer p"
    ),
    "answers with a BOM": user(prints("\ufeff" + credential(token="p")), "Bearer p"),
    "answers with no kind": user(
        prints(json.dumps({"apiVersion": V1BETA1, "status": {"token": "p"}})), "Bearer p"
    ),
    "unknown and null fields": user(
        prints(credential(token="p", later=1, expirationTimestamp=None)), "Bearer p"
    ),
    "expiry in nanoseconds": user(
        prints(credential(token="p", expirationTimestamp="2999-01-01T00:00:00.123456789+01:00")),
        "Bearer p",
    ),
    "already expired": user(
        prints(credential(token="p", expirationTimestamp="2001-01-01T00:00:00Z")), "Bearer p"
    ),
    "token with a space": user(prints(credential(token="p q")), "Bearer p q"),
    "writes to stderr": user(prints(credential(token="p"), "echo Sign in >&2"), "Bearer p"),
    "inherits the environment": user(token_from("$INHERITED"), "Bearer inherited"),
    "beside the kubeconfig": user(script_beside, "Bearer p"),
    "under a token": user(TOKEN | shell("exit 1"), "Bearer t"),
    "under a certificate": user(lambda w: w.files | shell("exit 1"), "CN=jo"),
    "under a password": user(
        {"username": "jo", "password": "pw"} | shell("exit 1"), "Basic am86cHc="
    ),
    "with as": user(prints(credential(token="p")) | {"as": "al"}, "Bearer p impersonate-user=al"),
    "exits with 1": user(prints(credential(token="p"), "exit 1"), REFUSED),
    "not installed": user(shell("", command="no-such-plug-in"), REFUSED),
    "prints nothing": user(shell("true"), REFUSED),
    "prints a banner first": user(prints("Welcome\n" + credential(token="p")), REFUSED),
    "empty status": user(prints(credential()), REFUSED),
    "token is a number": user(prints(credential(token=1)), REFUSED),
    "token with a line break": user(prints(credential(token="p\nX-Evil: 1")), REFUSED),
    "key without its certificate": user(prints(credential(token="p", clientKeyData="k")), REFUSED),
    "unreadable expiry": user(prints(credential(token="p", expirationTimestamp="soon")), REFUSED),
    "answers in another version": user(prints(credential(V1, token="p")), REFUSED),
    "always needs a terminal": user(
        prints(credential(token="p"), interactiveMode="Always"), REFUSED
    ),
    "unknown interactiveMode": user(prints(credential(token="p"), interactiveMode="No"), REFUSED),
    "an answer with no `apiVersion`": user(
        prints('{"status": {"token": "p"}}'), REFUSED, ours="Bearer p"
    ),
    "`v1` with no `interactiveMode`": user(
        prints(credential(V1, token="p"), apiVersion=V1), REFUSED, ours="Bearer p"
    ),
    "`v1alpha1`": user(
        prints(credential(f"{V1}alpha1", token="p"), apiVersion=f"{V1}alpha1"),
        REFUSED,
        ours="Bearer p",
    ),
}
TOLD = {
    "no cluster": lambda w: (w.cluster(), {"exec": TELLS["exec"] | {"provideClusterInfo": False}}),
    "its cluster": lambda w: (w.cluster(tls_server_name="localhost"), TELLS),
    "flags and its extension": lambda w: (
        w.cluster(
            certificate_authority=None,
            insecure_skip_tls_verify=True,
            disable_compression=True,
            extensions=EXTENSION,
        ),
        TELLS,
    ),
}


def served_with(name):
    def build(world):
        chain = Chain(name, client=False)
        member = world.start_member(chain.write_pair(world.folder / "chains" / name))
        bundle = base64.b64encode(chain.bundle_text.encode()).decode()
        return {"server": member.url, "certificate-authority-data": bundle}, TOKEN

    return build


def chain_cases(accepted, refused):
    return {
        **{name: Case(served_with(name), accepted) for name in chains.ACCEPTED},
        **{name: Case(served_with(name), REFUSED) for name in refused},
        **{name: Case(served_with(name), accepted, REFUSED) for name in chains.ONLY_GO_ACCEPTS},
        **{name: Case(served_with(name), REFUSED, accepted) for name in chains.ONLY_WE_ACCEPT},
    }


CASES = KUBECONFIGS | PLUGINS | chain_cases("Bearer t", chains.REFUSED | chains.SERVER_REFUSED)
CALLERS = chain_cases("peer", chains.REFUSED)


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    """kubectl with the kubeconfig itself, and a gateway on it."""
    with ExitStack() as stack:
        world = World(tmp_path_factory.mktemp("parity"), stack)
        builders = {name: case.build for name, case in CASES.items()} | TOLD
        contexts = {name: build(world) for name, build in builders.items()}
        path = world.write("kubeconfig", json.dumps(kubeconfig_of(contexts)))
        direct = Kubectl(world.folder, "", "", env=world.env | {"KUBECONFIG": str(path)})
        yield direct, stack.enter_context(ServedKubeconfig(world.folder, path, env=world.env))


@pytest.mark.parametrize("name", CASES)
def test_a_context_gives_the_same_identity_or_none(both, name):
    (direct, served), case = both, CASES[name]
    assert seen_as(direct, name) == case.outcome
    assert seen_as(served.kubectl, name) == (case.outcome if case.ours is ... else case.ours)


@pytest.mark.parametrize("name", TOLD)
def test_a_plug_in_is_told_the_same(both, name):
    theirs, ours = (
        json.loads(base64.b64decode(seen_as(kubectl, name).removeprefix("Bearer ")))
        for kubectl in (both[0], both[1].kubectl)
    )
    assert ours == theirs


@pytest.mark.parametrize(
    ("name", "words", "particulars"),
    [
        ("deleted cluster", "is not served", "there is no cluster"),
        ("another CA", "is not trusted; set certificate-authority to", "which is not trusted"),
        ("rotation, a third CA", "is not trusted", "has that name, but another key"),
        ("rotation, expired leaf", "has expired", "expired at"),
        ("named as its CA, expired", "has expired", "expired at"),
        (
            "Ed25519 leaf named as its CA",
            "add that certificate itself to certificate-authority",
            "is signed under the trusted",
        ),
        ("CA with a 1024-bit key", r"extension: \{tls: \{securityLevel", "has a 1024-bit key"),
        ("not installed", "cannot run the exec plug-in no-such-plug-in", "no-such-plug-in"),
    ],
)
def test_kubectl_shows_our_reason_during_discovery(both, name, words, particulars):
    printed = both[1].kubectl.run("--context", name, "get", "pods", check=False).stderr
    assert re.search(f"Warning: skewgate: .*{words}", printed), printed
    eventually(lambda: particulars in both[1].log_file.read_text())


def test_nothing_but_our_own_lines_reaches_the_log(both):
    for line in both[1].log_file.read_text().splitlines():
        assert "exception" not in json.loads(line)
        assert "Sign in" not in line


@pytest.fixture(scope="module")
def callers(lab, tmp_path_factory):
    """A real API server and a gateway, which trust the CAs of all cases for callers."""
    folder = tmp_path_factory.mktemp("callers")
    cases = [Chain(name, client=True) for name in CALLERS]
    bundle = folder / "bundle.crt"
    # The server refuses to start with an unreadable certificate in its bundle.
    bundle.write_text("".join(case.bundle_text for case in cases).replace(chains.UNREADABLE, ""))
    member = lab.new_member("1.34", [f"--client-ca-file={bundle}"])
    (folder / "token").write_text(ADMIN_TOKEN)
    config = {
        "listeners": [{"tls": {"clientCAFile": bundle}}],
        "clusters": [member.cluster("m", auth={"mode": "impersonate", "tokenFile": "token"})],
    }
    gateway = Gateway(folder, config).start()
    yield member, gateway, {case.name: case.write_pair(folder / case.name) for case in cases}
    gateway.kill()


@pytest.mark.parametrize("name", CALLERS)
def test_a_caller_is_verified_as_an_api_server_verifies_it(callers, name):
    (member, gateway, pairs), case = callers, CALLERS[name]

    def is_verified(server, *cluster):
        """Only authenticated callers may read /api."""
        with suppress(OSError):
            return (
                server.request(*cluster, "GET", "/api", token=None, cert=pairs[name]).status == 200
            )
        return False

    assert is_verified(member) == bool(case.outcome)
    assert is_verified(gateway, "m") == bool(case.outcome if case.ours is ... else case.ours)


def test_each_deliberate_difference_is_in_the_docs():
    pages = (DOCS / "reference/configuration.md").read_text() + (DOCS / "tls.md").read_text()
    differences = [name for name, case in CASES.items() if case.ours is not ...]
    assert [name for name in differences if name.lower() not in pages.lower()] == []
