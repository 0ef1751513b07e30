"""The rule for `skewgate/in-cluster`, and its undo record."""

import json
from copy import deepcopy
from dataclasses import replace

import pytest

from gateway.kube.translate.member.facts import installed_gateway
from gateway.kube.translate.objects.convert import as_meant, to_member
from gateway.kube.translate.objects.updates import to_member_over
from gateway.kube.translate.rules import in_cluster
from gateway.kube.translate.rules.in_cluster import ANNOTATION, HOST, PORT
from gateway.kube.translate.rules.model import Outcome
from gateway.kube.translate.rules.questions import GatewayInMember, InstalledGateway
from tests.unit.translate.current_objects import cron_job, deployment, job, new, pod_spec
from tests.unit.translate.old_member import old_view

GATEWAY = InstalledGateway("10.96.0.9")
POINTED = [{"name": HOST, "value": "10.96.0.9"}, {"name": PORT, "value": "443"}]
NOTE = "adapted.skewgate.io/in-cluster"
OWN = {"name": "A", "value": "a"}


def annotated(obj, value="true"):
    obj = deepcopy(obj)
    obj["metadata"].setdefault("annotations", {})[ANNOTATION] = value
    return obj


def view_of(obj, gateway=GATEWAY, **facts):
    view = old_view(obj)
    return replace(view, facts=replace(view.facts, answers={GatewayInMember(): gateway}, **facts))


def written(obj, gateway=GATEWAY, **facts):
    result = to_member(view_of(obj, gateway, **facts), obj)
    assert not result.review.questions
    return result.obj, result.review.findings


def spec_of(deployment):
    return deployment["spec"]["template"]["spec"]


@pytest.mark.parametrize(
    "obj", [deployment(), job(), cron_job(), new("v1", "Pod", spec=pod_spec(hostNetwork=True))]
)
def test_a_workload_is_pointed_at_the_gateway_and_reads_back_as_meant(obj):
    stored, [finding] = written(annotated(obj))
    assert finding.outcome is Outcome.ADAPTED
    assert json.dumps(POINTED) in json.dumps(stored)
    assert written(stored)[0] == stored
    meant = json.dumps(as_meant(view_of(obj), stored)).replace('"metadata": {}, ', "")
    assert json.loads(meant.replace(', "metadata": {}', "")) == annotated(obj)


def test_a_containers_own_variables_keep_their_place_and_their_say():
    refers, direct = {"name": "URL", "value": f"$({HOST})"}, {"name": HOST, "value": "192.0.2.1"}
    init = [{"name": "first"}, {"name": "direct", "env": [direct]}]
    obj = annotated(deployment({"env": [OWN, refers]}, initContainers=init))
    stored, [finding] = written(obj)
    assert spec_of(stored)["containers"][0]["env"] == [OWN, *POINTED, refers]
    assert [each["env"] for each in spec_of(stored)["initContainers"]] == [POINTED, [direct]]
    assert finding.detail.endswith("themselves: direct")
    assert as_meant(view_of(obj), stored) == obj


@pytest.mark.parametrize(("inner", "env"), [("true", POINTED), ("false", None)])
@pytest.mark.parametrize("outer", ["true", "false"])
def test_the_templates_annotation_overrules_the_workloads(outer, inner, env):
    obj = annotated(deployment(), outer)
    obj["spec"]["template"] = annotated(obj["spec"]["template"], inner)
    assert spec_of(written(obj)[0])["containers"][0].get("env") == env


def own_pod():
    obj = annotated(deployment())
    obj["spec"]["template"]["metadata"]["labels"] = {in_cluster.NAME_LABEL: in_cluster.NAME}
    return obj


@pytest.mark.parametrize(
    ("obj", "gateway", "facts", "outcomes"),
    [
        (annotated(deployment()), None, {"minor": 22}, [Outcome.LOSSY]),
        (annotated(deployment()), None, {"minor": 23}, [Outcome.ADVISORY]),
        (annotated(deployment()), None, {"minor": 29}, []),
        (annotated(deployment()), GATEWAY, {"minor": 34}, []),
        (annotated(deployment(), "false"), GATEWAY, {}, []),
        (annotated(deployment(), "yes"), GATEWAY, {}, [Outcome.ADVISORY]),
        (annotated(deployment({"env": POINTED[:1]})), GATEWAY, {}, [Outcome.ADVISORY]),
        (annotated(new("v1", "ConfigMap")), None, {}, []),
        (own_pod(), GATEWAY, {"namespace": in_cluster.NAMESPACE}, [Outcome.ADVISORY]),
    ],
)
def test_what_is_not_pointed_says_why_if_that_matters(obj, gateway, facts, outcomes):
    stored, findings = written(obj, gateway, **facts)
    assert (stored, [each.outcome for each in findings]) == (obj, outcomes)


def test_todays_facts_give_the_new_address_or_none():
    obj = annotated(deployment())
    stored, _ = written(obj)
    moved = written(stored, InstalledGateway("10.96.0.10"))[0]
    assert spec_of(moved)["containers"][0]["env"][0]["value"] == "10.96.0.10"
    assert written(stored, None)[0] == written(stored, minor=34)[0] == obj


def test_a_pod_keeps_its_variables_as_they_cannot_change():
    pod = new("v1", "Pod", spec=pod_spec())
    stored, _ = written(annotated(pod))
    del stored["metadata"]["annotations"][ANNOTATION]  # as its workload has it
    pod["spec"]["containers"][0]["image"] = "app:2"
    result = to_member_over(view_of(pod), pod, stored, lambda name: False, to_status=False)
    assert result.obj["spec"]["containers"] == [{"name": "app", "image": "app:2", "env": POINTED}]


@pytest.mark.parametrize(
    "stored",
    [None, {"containers": "app"}, {"containers": ["app"], "env": {"A": "a"}}, {"containers": [[]]}],
)
def test_a_forged_note_takes_nothing_out(stored):
    obj = deployment({"env": [OWN]})
    note = json.dumps([{"at": ["spec"], "value": None, "stored": stored}])
    obj["spec"]["template"]["metadata"]["annotations"] = {NOTE: note}
    assert spec_of(written(obj)[0]) == spec_of(obj)


@pytest.mark.parametrize(
    ("certified", "renew_from", "found"),
    [
        ("10.96.0.9", "2999-01-01T00:00:00Z", GATEWAY),
        ("10.96.0.9", "2001-01-01T00:00:00Z", InstalledGateway("10.96.0.9", "Friday")),
        ("10.96.0.8", "2999-01-01T00:00:00Z", None),
    ],
)
def test_a_gateway_counts_with_a_certificate_for_its_address(certified, renew_from, found):
    marks = {
        in_cluster.CERTIFIED_ADDRESS: certified,
        in_cluster.RENEW_FROM: renew_from,
        in_cluster.EXPIRES: "Friday",
    }
    service = {"metadata": {"annotations": marks}, "spec": {"clusterIP": "10.96.0.9"}}
    assert installed_gateway(service) == found
    [finding] = written(annotated(deployment()), found)[1]
    assert ("expires at Friday" in finding.detail) == renew_from.startswith("2001")


def test_a_container_that_drops_its_own_address_is_pointed_at_the_gateway():
    containers = [{"name": "app", "image": "app:1"}, {"name": "log", "image": "log:1"}]
    obj = annotated(deployment(containers=containers))
    old = deepcopy(obj)
    spec_of(old)["containers"][1]["env"] = [{"name": HOST, "value": "10.96.0.1"}]
    result = to_member_over(view_of(obj), obj, written(old)[0], lambda name: True, to_status=False)
    assert [each["env"] for each in spec_of(result.obj)["containers"]] == [POINTED, POINTED]
