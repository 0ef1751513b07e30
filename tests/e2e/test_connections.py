"""HTTP/2 and fail-over against real API servers."""

import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.lab.cluster import ADMIN_TOKEN
from tests.lab.kubectl import Kubectl
from tests.lab.processes import eventually
from tests.wire.http2_peer import Http2Peer
from tests.wire.peers import connect

BEARER = [("authorization", f"Bearer {ADMIN_TOKEN}")]


def h2_caller(gateway):
    return Http2Peer(connect(gateway.port, gateway.ca_file, alpn=["h2"]))


@pytest.mark.parametrize("release", ["1.16", "1.18", "1.34"])
def test_3000_watches_take_a_few_connections_and_all_get_the_event(lab, start_gateway, release):
    member = lab.member(release)
    path = f"/api/v1/namespaces/{member.new_namespace()}/configmaps"
    revision = member.request("GET", path).json()["metadata"]["resourceVersion"]
    gateway = start_gateway({"log": {"access": False}, "clusters": [member.cluster("m")]})
    target, watches = f"/clusters/m{path}?watch=1&resourceVersion={revision}", []
    for _ in range(12):
        caller = h2_caller(gateway)
        streams = [caller.request("GET", target, BEARER) for _ in range(250)]
        assert {caller.read_head(stream).status for stream in streams} == {200}
        watches += [(caller, stream) for stream in streams]
    assert gateway.metric("skewgate_in_flight", kind="watch") == 3000
    assert 1 <= gateway.metric("skewgate_member_connections") <= 36

    member.create(path, {"metadata": {"name": "news"}})
    assert all(b'"ADDED"' in caller.read_data(stream) for caller, stream in watches)
    for caller, _ in watches:
        caller.wire.drop()
    eventually(lambda: gateway.metric("skewgate_in_flight") == 0)


@pytest.mark.parametrize("release", ["1.16", "1.18", "1.34"])
def test_large_writes_and_reads_work_with_http2_on_both_hops(lab, start_gateway, tmp_path, release):
    member = lab.member(release)
    gateway = start_gateway({"clusters": [member.cluster("m", pool={"http2": "always"})]})
    kubectl = Kubectl(tmp_path, gateway.url("m"), gateway.ca_file, namespace=member.new_namespace())
    (tmp_path / "big").write_text(text := "0123456789" * 90_000)
    kubectl.run("create", "configmap", "big", f"--from-file={tmp_path / 'big'}")
    assert kubectl.json("get", "configmap", "big")["data"]["big"] == text
    line = gateway.wait_for_log(event="request", verb="create", status=201)
    assert (line["caller_protocol"], line["member_protocol"]) == ("h2", "h2")


def test_kubectl_ends_a_watch_cleanly_when_the_gateway_drains(lab, start_gateway, tmp_path):
    member = lab.member("1.16")
    gateway = start_gateway({"clusters": [member.cluster("m")]})
    kubectl = Kubectl(tmp_path, gateway.url("m"), gateway.ca_file)
    with kubectl.start("get", "--raw", "/api/v1/namespaces?watch=1") as watch:
        watch.read_until("ADDED")
        assert gateway.stop() == 0
        assert watch.wait() == 0


@pytest.mark.parametrize("release", ["1.16", "1.34"])
def test_killing_one_of_two_servers_fails_no_later_request(lab, start_gateway, release):
    survivor = lab.member(release)
    victim = lab.new_member(release, twin_of=survivor)
    gateway = start_gateway(
        {"clusters": [survivor.cluster("m", server=[victim.url, survivor.url])]}
    )
    results, done = [], threading.Event()

    def read():
        caller = h2_caller(gateway)
        for _ in itertools.takewhile(lambda _: not done.is_set(), range(20_000)):
            began = time.monotonic()
            answer = caller.ask("GET", "/clusters/m/api/v1/namespaces/default", BEARER)
            results.append((began, answer.status))

    with ThreadPoolExecutor(4) as pool:
        readers = [pool.submit(read) for _ in range(4)]
        try:
            eventually(lambda: len(results) > 100 and gateway.metric("skewgate_endpoint_up") == 2)
            victim.kill()
            killed = time.monotonic()
            eventually(lambda: sum(began > killed for began, _ in list(results)) > 300)
        finally:
            done.set()
    assert [reader.exception() for reader in readers] == [None] * 4
    assert {status for began, status in results if began > killed} == {200}
    assert gateway.metric("skewgate_endpoint_up") == 1
