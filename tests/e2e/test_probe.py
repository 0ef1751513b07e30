import json

from tests.lab.cluster import ADMIN_TOKEN
from tests.lab.gateway import skewgate
from tests.lab.karmada import MEMBER_TOKEN, ControlPlane

EXPECTED = {
    "1.16": (["1.2"], "Karmada's cluster proxy cannot reach this server: it stops at TLS 1.2"),
    "1.34": (["1.2", "1.3"], "Karmada's cluster proxy can reach this server: it has TLS 1.3"),
}


def test_the_entry_for_a_real_member_works(old_or_new_member, start_gateway):
    member = old_or_new_member
    done = skewgate("probe", member.url, "--ca-file", member.ca_file, "-o", "json")
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)

    assert (report["versions"], report["verdict"]) == EXPECTED[member.release]
    assert report["kubernetesVersion"] == member.request("GET", "/version").json()["gitVersion"]
    assert (report["alpn"], report["clientCertificate"]) == (["h2", "http/1.1"], "optional")
    assert "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256" in report["offers"]["1.2"]["suites"]
    assert (report["chain"][0]["key"], report["verifies"]) == ("RSA 2048", True)
    if member.release == "1.34":
        assert len(report["offers"]["1.3"]["suites"]) == 3
    else:
        assert "TLS_RSA_WITH_3DES_EDE_CBC_SHA" in report["offers"]["1.2"]["suites"]

    entry = report["entry"]
    assert entry["tls"] == {"minVersion": report["versions"][-1], "caFile": str(member.ca_file)}
    gateway = start_gateway({"clusters": [entry]})
    assert gateway.request(entry["name"], "GET", "/api/v1/pods", token=ADMIN_TOKEN).status == 200


def test_karmadas_members_are_probed_for_both_failures(lab, tmp_path):
    releases = {"no-tls13": "1.16", "no-lists": "1.18", "current": "1.34"}
    with ControlPlane(tmp_path) as karmada:
        for name, release in releases.items():
            karmada.join(name, lab.member(release))
        karmada.join("pulls", lab.member("1.16"), syncMode="Pull", apiEndpoint="")
        config = tmp_path / "skewgate.yaml"
        config.write_text(f"karmada: {{kubeconfig: {karmada.gateway_kubeconfig}}}")
        done = skewgate("probe", "--config", config, "-o", "json")
        text = skewgate("probe", "--config", config, "--cluster", "no-lists").stdout

    assert done.returncode == 0, done.stderr
    assert "pulls is left out" in done.stderr
    assert MEMBER_TOKEN not in done.stdout + text
    assert {
        each["name"]: (each["verifies"], each["ignoresStreamingLists"], each["needsGateway"])
        for each in json.loads(done.stdout)
    } == {
        "no-tls13": (True, True, True),
        "no-lists": (True, True, True),
        "current": (True, False, False),
    }
    assert "it has TLS 1.3. But it needs the gateway" in text
    assert "never becomes Ready" in text

    in_file = json.dumps(lab.member("1.34").cluster("m"), default=str)  # and Karmada has stopped
    config.write_text(f"{config.read_text()}\nclusters: [{in_file}]")
    done = skewgate("probe", "--config", config, "-o", "json")
    assert [each["name"] for each in json.loads(done.stdout)] == ["m"]
    assert "Karmada's clusters are left out" in done.stderr
    assert skewgate("probe", "--config", config, "--cluster", "current").returncode == 1
