import http.client
from contextlib import closing

from tests.lab.client import client_context
from tests.lab.cluster import ADMIN_TOKEN
from tests.lab.gateway import eventually


def test_the_status_adds_up_two_workers_before_real_members(lab, start_gateway):
    old, new = lab.member("1.16"), lab.member("1.34")
    entries = [old.cluster("old"), new.cluster("new", tls={"maxVersion": "1.2"})]
    gateway = start_gateway({"workers": 2, "clusters": entries})
    for _ in range(10):
        assert gateway.request("old", "GET", "/apis", token=ADMIN_TOKEN).status == 200

    def settled():
        status = gateway.admin("/status").json()
        return status["pendingLooks"] == 0 and status["clusters"]

    context = client_context(gateway.ca_file)
    with closing(http.client.HTTPSConnection("127.0.0.1", gateway.port, context=context)) as watch:
        headers = {"Authorization": f"Bearer {ADMIN_TOKEN}"}
        watch.request("GET", "/clusters/old/api/v1/pods?watch=1", headers=headers)
        events = watch.getresponse()
        assert events.status == 200
        busy, idle = eventually(settled)

    assert (busy["health"], busy["watches"], busy["hints"]) == ("up", 1, [])
    assert busy["kubernetesVersion"].startswith("v1.16.")
    assert busy["connections"] >= 1
    assert busy["cache"]["hits"] + busy["cache"]["misses"] == 10
    assert busy["cache"]["hitRate"] == busy["cache"]["hits"] / 10 > 0
    (endpoint,) = busy["endpoints"]
    assert (endpoint["negotiated"]["version"], endpoint["certificate"]["state"]) == ("1.2", "valid")

    assert (idle["health"], idle["connections"]) == ("up", 0)
    assert idle["kubernetesVersion"].startswith("v1.34.")
    assert "supports TLS 1.3, and its policy stops at 1.2" in idle["hints"][0]
