import pytest
import yaml

from gateway.config.files import Files
from gateway.karmada.model import annotations, bundles
from gateway.karmada.model.objects import ClusterObject, Trust
from gateway.karmada.model.verdicts import CaSource, ClusterVerdict, judge
from gateway.plan.load import load_file
from gateway.tls.authority import Authority

OURS, THEIRS, RETIRED = (Authority.create().bundle for _ in range(3))


@pytest.fixture
def verdict(tmp_path):
    def of(notes=None, *, config=None, ca=None, bundle=THEIRS, **spec):
        (tmp_path / "token").write_text("the-gateways-token")
        path, files = tmp_path / "skewgate.yaml", Files()
        path.write_text(yaml.safe_dump({"karmada": {"kubeconfig": "k"}, **(config or {})}))
        metadata = {"name": "m1", "annotations": notes}
        spec = {"apiEndpoint": "https://m1.example:6443"} | spec
        subject = ClusterObject.of({"metadata": metadata, "spec": spec})
        ca = ca or CaSource("caBundle", Trust(bundle))
        return judge(subject, ca, load_file(path, files), OURS, files)

    return of


def test_annotations_lie_over_the_defaults(verdict):
    defaults = {"tls": {"maxVersion": "1.2", "securityLevel": 1}, "discovery": {"ttl": "1m"}}
    notes = {"skewgate/tls-max-version": "VersionTLS13", "skewgate/translate": "true"}
    cluster = verdict(notes, config={"clusterDefaults": defaults}).cluster
    assert (cluster.tls.max_version, cluster.tls.security_level) == ("1.3", 1)
    assert (cluster.translate.enabled, cluster.discovery.ttl) == (True, 60)


@pytest.mark.parametrize("name", annotations.SETTINGS)
def test_a_bad_value_is_reported_under_its_annotation(verdict, name):
    found = verdict({name: "no good \x1b[J" * 500})
    assert found.cluster == verdict().cluster
    assert found.error.startswith(f"{name}: ")
    assert "unknown key" not in found.error
    assert found.error.isprintable()
    assert len(found.error) < 1000


@pytest.mark.parametrize("name", ["tls-ca-file", "auth-mode", "hosts", "tls-insecure-skip-verify"])
def test_no_annotation_names_a_file_or_a_credential(verdict, name):
    assert "unknown annotation" in verdict({f"skewgate/{name}": "true"}).error


def test_the_files_secrets_never_go_where_a_cluster_points(verdict):
    defaults = {
        "auth": {"mode": "lend", "tokenFile": "token"},
        "proxyURL": "http://ours.example:3128",
        "proxyHeaders": {"Proxy-Authorization": "ours"},
    }
    config = {"clusterDefaults": defaults}
    own = verdict(config=config, proxyURL="http://theirs.example", proxyHeader={"X-A": "b"}).cluster
    assert (own.auth.mode, own.auth.token_file) == ("passthrough", None)
    assert (own.proxy_url.host, own.proxy_headers) == ("theirs.example", {"X-A": "b"})
    assert verdict(config=config).cluster.proxy_headers == defaults["proxyHeaders"]


def annotated(short):
    return {f"skewgate/{name}": value for name, value in short.items()}


RSA, ECDSA = "ECDHE-RSA-AES128-GCM-SHA256", "ECDHE-ECDSA-AES128-GCM-SHA256"
ANCIENT = {"tls-min-version": "1.0", "tls-max-version": "1.1", "tls-security-level": "0"}
STRICT = {"tls-min-version": "1.3", "tls-server-name": "m1.internal"}
# What was written, and the right annotations that it is served as.
MISTAKES = {
    "the others stay": (STRICT | {"translat": "true", "http2": "nevr"}, STRICT),
    "also those that need each other": (ANCIENT | {"discovery-ttl": "soon"}, ANCIENT),
    "no such version": ({"tls-min-version": "1.4"}, {}),
    "a floor with a comma": ({"tls-min-version": "1,3"}, {"tls-min-version": "1.3"}),
    "a misspelt floor": ({"tls-min-versoin": "TLSv1.3"}, {"tls-min-version": "1.3"}),
    "a misspelt level": ({"tls-securitylevel": "3"}, {"tls-security-level": "3"}),
    "a floor over the ceiling": (STRICT | {"tls-max-version": "1.2"}, STRICT),
    "the right name wins": (ANCIENT | {"tls-min-versoin": "1.1"}, ANCIENT),
    "a misspelt suite": (
        {"tls-cipher-suites": f"AES128-SHA,{RSA[:-2]}65,x"},
        {"tls-cipher-suites": f"AES128-SHA,{RSA}"},
    ),
    "a misspelt list": ({"tls-ciphers": ECDSA}, {"tls-cipher-suites": ECDSA}),
    "no weak suite is guessed": (
        {"tls-cipher-suites": f"{RSA},AES128-SHAA"},
        {"tls-cipher-suites": RSA},
    ),
    "no weak list": ({"tls-cipher-suite": "AES128-SHA"}, {}),
    "no lower floor": ({"tls-min-versoin": "1.0"}, {}),
    "no lower ceiling": ({"tls-max-version": "1,2"}, {}),
    "no lower level": ({"tls-security-level": "0." * 2}, {}),
    "no common name": ({"tls-allow-common-name": "ture"}, {}),
    "no other name": ({"tls-servername": "other.example"}, {}),
}


@pytest.mark.parametrize(("written", "served_as"), MISTAKES.values(), ids=MISTAKES)
def test_a_mistake_is_reported_and_neither_ends_service_nor_loosens_tls(
    verdict, written, served_as
):
    found, right = verdict(annotated(written)), verdict(annotated(served_as))
    assert (bool(found.error), right.error) == (True, "")
    assert found.cluster == right.cluster
    assert verdict(annotated(dict(reversed(written.items())))).cluster == right.cluster


def test_a_mistake_does_not_bring_back_a_looser_default(verdict):
    config = {"clusterDefaults": {"tls": {"allowCommonName": True, "maxVersion": "1.2"}}}
    notes = annotated({"tls-allow-common-name": "flase", "tls-max-version": "1..3"})
    tls = verdict(notes, config=config).cluster.tls
    assert (tls.allow_common_name, tls.max_version) == (False, "1.3")


def test_no_ca_of_ours_is_trusted_for_a_member(verdict):
    trust = Trust(OURS + THEIRS + RETIRED, frozenset(bundles.read(RETIRED)))
    assert verdict(ca=CaSource("caBundle", trust)).cluster.tls.ca_data == THEIRS


@pytest.mark.parametrize("bundle", [OURS, b"", b"\xff not PEM"], ids=["ours", "empty", "junk"])
def test_a_bundle_with_nothing_left_never_means_the_systems_roots(verdict, bundle):
    found = verdict(bundle=bundle)
    assert found.cluster is None
    assert "add the member's" in found.error


def test_insecure_is_followed_with_a_warning_unless_a_file_gives_the_ca(verdict):
    found = verdict(ca=CaSource(), insecureSkipTLSVerification=True)
    assert found.cluster.tls.insecure_skip_verify
    assert found.warnings[0].startswith("spec.insecureSkipTLSVerification: ")
    from_file = CaSource("m1.crt", Trust(THEIRS), is_file=True)
    tls = verdict(ca=from_file, insecureSkipTLSVerification=True).cluster.tls
    assert (tls.insecure_skip_verify, tls.ca_data) == (False, THEIRS)


def test_an_endpoint_that_leads_back_is_refused(verdict):
    ours = "https://localhost:8443/clusters/m1/"
    assert "leads back to the gateway" in verdict(apiEndpoint=ours).error
    found = verdict({"skewgate/endpoint": "https://real.example"}, apiEndpoint=ours)
    assert found.cluster.server[0].host == "real.example"


def test_the_gateway_is_not_its_own_proxy(verdict):
    config = {"listeners": [{"address": ":15443", "mode": "connect"}]}
    assert verdict(config=config, proxyURL="http://127.0.0.1:15443").cluster.proxy_url is None
    service = "http://skewgate-connect.karmada-system.svc:15443"
    assert verdict({"skewgate/proxy-url": ""}, proxyURL=service).cluster.proxy_url is None
    found = verdict({"skewgate/proxy-url": "socks5://bastion"}, proxyURL=service)
    assert found.cluster.proxy_url.host == "bastion"


def test_a_transparent_gateway_leaves_alone_what_does_not_trust_it(verdict):
    config = {"listeners": [{"mode": "transparent"}]}
    assert verdict(config=config) == ClusterVerdict()
    assert verdict(config=config, bundle=THEIRS + OURS).cluster
    assert verdict({"skewgate/mode": "transparent"}, config=config).cluster


def test_annotations_set_all_of_translation(verdict):
    notes = {
        "skewgate/translate-emulate": "Current",
        "skewgate/translate-allow": "suspend, spec.hostUsers",
        "skewgate/translate-exclude": "policy/v1beta1",
        "skewgate/translate-report-version": "v1.34.0",
    }
    translate = verdict(notes).cluster.translate
    assert (translate.emulate, translate.report_version) == ("current", "v1.34.0")
    assert translate.allow == ("suspend", "spec.hostUsers")
    assert translate.exclude == ("policy/v1beta1",)
