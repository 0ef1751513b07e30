"""The doctor's rules for states that only a real Karmada gets into."""

import dataclasses
from datetime import UTC, datetime

import pytest

from gateway.config.files import Files
from gateway.errors import CommandError
from gateway.karmada.client.answers import ApiError
from gateway.karmada.client.direct import Inspection
from gateway.karmada.client.events import WRITE_EVENT_SECONDS, WriteEvents
from gateway.karmada.diagnosis.doctor import Doctor
from gateway.karmada.model import patches
from gateway.karmada.model.needs import Needs
from gateway.karmada.model.objects import ClusterObject, Trust
from gateway.karmada.model.problems import Commands, Evidence, find_problems
from gateway.kube.api.versions import parse_release
from gateway.proxy.recent_writes import RecentWrite

OWN, GATEWAY = "https://m1.example", "https://gateway.example/clusters/m1/"
STANDALONE = {"skewgate/mode": "standalone", "skewgate/endpoint": OWN, "skewgate/proxy-url": ""}
CONNECT = {"skewgate/mode": "connect", "skewgate/proxy-url": ""}


def cluster(annotations=None, endpoint=OWN, **fields):
    return ClusterObject("m1", annotations=annotations or {}, api_endpoint=endpoint, **fields)


@pytest.mark.parametrize(
    ("subject", "release", "codes"),
    [
        (cluster(ready="True"), "v1.18.1", ["notEnrolled"]),  # a frozen status
        (cluster(), "v1.22.1", ["notEnrolled"]),
        (cluster(), "v1.25.1", ["notEnrolled"]),  # it drops native sidecars
        (cluster(), "v1.33.1", []),
        (cluster(pulls=True, ready="True"), "v1.18.1", []),
        (cluster(pulls=True, ready="Unknown"), "v1.16.1", ["notEnrolled", "agentBypassesGateway"]),
        (cluster(pulls=True, ready="Unknown"), "v1.30.1", []),
        (cluster({"skewgate/mode": "transparent"}, ready="True"), "v1.16.1", []),
        (
            cluster({"skewgate/mode": "transparent"}, ready="Unknown"),
            "v1.16.1",
            ["controllersBypassGateway"],
        ),
        (cluster(STANDALONE, GATEWAY, ready="False"), "v1.16.1", []),
        (cluster(STANDALONE, GATEWAY, proxy_url="http://bastion"), "v1.16.1", ["routeReverted"]),
        (cluster(CONNECT), "v1.34.1", ["routeReverted"]),
        (cluster(CONNECT, proxy_url="http://gateway.example"), "v1.16.1", []),
    ],
)
def test_the_problems_of_a_cluster(subject, release, codes):
    evidence = Evidence(subject, Needs.of(parse_release(release)))
    assert [each.code for each in find_problems(evidence, Commands())] == codes


def test_a_clusters_own_text_stays_one_word_of_the_fix():
    subject = cluster(STANDALONE, route_url="https://me:secret@g; rm -rf \x1b[2J")
    (problem,) = find_problems(Evidence(subject, Needs()), Commands())
    assert problem.to_json()["fix"].endswith(r"--gateway-url 'https://(hidden)@g; rm -rf \x1b[2J'")


@pytest.mark.parametrize(
    ("reply", "ok", "codes"),
    [
        ({"gitVersion": "v1.34.0"}, True, []),
        (
            ApiError("", 500, "remote error: tls: protocol version not supported"),
            False,
            ["notEnrolled"],
        ),
        (ApiError("", 503, "dial tcp: i/o timeout"), False, ["proxyFails"]),
        (ApiError("", 403, 'cannot get resource "clusters/proxy"'), None, []),
        (ApiError("", 403, 'cannot impersonate resource "users"'), None, []),
    ],
)
async def test_the_cluster_proxy_tells_of_a_member_that_we_cannot_reach(
    reply, ok, codes, monkeypatch
):
    class Karmada:
        async def request(self, method, path):
            assert (method, path.rpartition("/clusters/")[2]) == ("GET", "m1/proxy/version")
            if isinstance(reply, ApiError):
                raise reply
            return reply

    async def out_of_reach(*arguments):
        return Inspection(error="no route to host")

    monkeypatch.setattr("gateway.karmada.diagnosis.release.inspect_member", out_of_reach)
    subject = cluster(ready="True")
    found = await Doctor(Karmada(), None, Files()).diagnose(subject)
    assert (found.proxy.ok, [each.code for each in found.problems]) == (ok, codes)


@pytest.mark.parametrize(
    ("subject", "added"),
    [
        (cluster(endpoint=GATEWAY), []),
        (cluster(STANDALONE | {"skewgate/endpoint": GATEWAY}, GATEWAY), []),
        (cluster(STANDALONE, "https://gateway.example/clusters/other"), []),
        (cluster(endpoint="https://front/gw/clusters/m1/", route_url="https://front/gw"), []),
        (cluster(proxy_url="http://gateway.example"), ["a fingerprint"]),
        (cluster({"skewgate/mode": "connect"}, proxy_url="http://gateway.example"), []),
    ],
)
def test_a_cluster_that_would_keep_the_gateway_is_not_restorable(subject, added):
    with pytest.raises(CommandError, match="kubectl annotate"):
        patches.check_restorable(subject, Trust(b"", frozenset(added)), ())


def test_writes_bring_one_event_for_each_verdict_in_ten_minutes(monkeypatch):
    class Recorder(list):
        def update(self, topic, events):
            self.extend(events)

    now = datetime.now(UTC).timestamp()
    monkeypatch.setattr("time.time", lambda: now)
    recorder = Recorder()
    events = WriteEvents(recorder)
    lossy = RecentWrite("apps", "v1", "deployments", "shop", "web", "lossy", ("spec.x",), 1, now)
    events.note(cluster(), [lossy, dataclasses.replace(lossy, verdict="adapted")])
    assert [(each.reason, each.type) for each in recorder] == [
        ("WriteAdapted", "Normal"),
        ("WriteLossy", "Warning"),
    ]
    later = dataclasses.replace(lossy, name="db", last_time=now + 1)
    for seconds in (2, WRITE_EVENT_SECONDS, WRITE_EVENT_SECONDS):
        now += seconds
        events.note(cluster(), [later, lossy])
    (event,) = recorder[2:]
    assert event.message.endswith(": deployments shop/db (spec.x)")
