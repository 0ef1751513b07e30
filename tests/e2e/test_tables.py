"""Tables in added versions, against those of a server that has the version itself."""

import pytest

from gateway.kube.translate.objects.tables import duration
from tests.e2e.translating import Cluster, gateway_for
from tests.unit.translate import manifests as m

TABLE = "application/json;as=Table;v=v1;g=meta.k8s.io,application/json"
SIGNING = {
    "request": m.certificate_request(),
    "signerName": "example.com/tables",
    "usages": ["client auth"],
    "expirationSeconds": 5400,
}
DRIVER = {"podInfoOnMount": True, "tokenRequests": [{"audience": "a"}, {"audience": "b"}]}
ALLOWED = ["signerName", "expirationSeconds", "tokenRequests"]
OBJECTS = [
    m.ingress("tabled"),
    m.ingress("tabled-plain", ingressClassName=None),
    m.cron_job("tabled", timeZone="Etc/UTC"),
    m.runtime_class("tabled"),
    m.budget("tabled"),
    m.manifest("CSIDriver", "storage.k8s.io/v1", "tabled", spec=DRIVER),
    m.manifest("CertificateSigningRequest", "certificates.k8s.io/v1", "tabled", spec=SIGNING),
]


@pytest.fixture(scope="module")
def gateway(lab, tmp_path_factory):
    variants = {"lenient": {"lossy": "warn", "allow": ALLOWED}}
    yield from gateway_for(map(lab.member, ("1.16", "1.34")), variants, tmp_path_factory)


@pytest.fixture
def old(gateway, lab, tmp_path):
    return Cluster(gateway, lab.member("1.16"), "lenient", tmp_path)


@pytest.fixture
def current(gateway, lab, tmp_path):
    return Cluster(gateway, lab.member("1.34"), "lenient", tmp_path)


def shown(table):
    columns = [
        (each["name"], each["type"], each["priority"]) for each in table["columnDefinitions"]
    ]
    (row,) = table["rows"]
    cells = {c[0]: cell for c, cell in zip(columns, row["cells"], strict=True)}
    assert cells.pop("Age")[0].isdigit()
    obj = row["object"]
    return columns, cells, obj and (obj["apiVersion"], obj["kind"], "spec" in obj)


@pytest.mark.parametrize("manifest", OBJECTS, ids=lambda each: each["kind"])
def test_a_table_is_that_of_a_current_server(old, current, manifest):
    by_name = f"?fieldSelector=metadata.name={manifest['metadata']['name']}"
    seen = []
    for cluster in (old, current):
        path, listed = cluster.create(manifest), cluster.collection(manifest) + by_name
        targets = [path, listed, f"{path}?includeObject=None", f"{listed}&includeObject=Object"]
        seen.append([shown(cluster.get(target, accept=TABLE)) for target in targets])
        assert cluster.request("DELETE", path).status == 200
    assert seen[0] == seen[1]


def test_every_event_of_a_watch_has_the_columns_of_the_first(old):
    for name in ("first", "second"):
        old.create(m.ingress(name))
    with old.kubectl().start("get", "ingresses.v1.networking.k8s.io", "--watch") as watch:
        assert watch.read_line().split()[:3] == ["NAME", "CLASS", "HOSTS"]
        watch.read_until("second")
        for name in ("third", "fourth"):
            old.create(m.ingress(name))
            assert watch.read_line().split()[:3] == [name, "nginx", "shop.example"]


def test_durations_are_written_as_kubernetes_writes_them():
    written = {119: "119s", 120: "2m", 599: "9m59s", 10799: "179m", 11100: "3h5m", 172799: "47h"}
    written |= {180000: "2d2h", 729 * 86400: "729d", 731 * 86400: "2y1d", 3000 * 86400: "8y"}
    assert {seconds: duration(seconds) for seconds in written} == written
