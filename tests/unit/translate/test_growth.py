"""The work on a write grows in line with its size. It is counted in calls, not in seconds."""

import itertools
import sys
from dataclasses import replace
from functools import partial

import pytest

from gateway.kube.codec.documents import Malformed, copied
from gateway.kube.schema.field_sets import MAX_REPEATS, nodes_of
from gateway.kube.translate.objects.updates import follow_renames
from gateway.kube.translate.rules.model import Outcome
from gateway.kube.translate.rules.place import Offer
from gateway.kube.translate.rules.profiles import CONTAINER_SECCOMP
from gateway.kube.translate.rules.questions import Serves
from tests.unit.translate.converting import translated
from tests.unit.translate.current_objects import RUNTIME_DEFAULT, deployment, webhooks
from tests.unit.translate.old_member import old_view


def containers(obj):
    return obj["spec"]["template"]["spec"]["containers"]


def with_containers(count, **fields):
    obj = deployment()
    containers(obj)[:] = [copied({"name": f"c{n}", "image": "a", **fields}) for n in range(count)]
    return obj


def outcomes(obj, **facts):
    view = old_view(obj)
    view = replace(view, member=view.served_schema, facts=replace(view.facts, **facts))
    return [each.outcome for each in translated(view, obj).review.findings]


def renamed_containers(count):
    profile = {"seccompProfile": RUNTIME_DEFAULT}
    obj = with_containers(count, securityContext=profile, terminationMessagePath="/log")
    stored = translated(old_view(obj), obj).obj
    written = copied(stored)
    for container in containers(written):
        container["name"] += "-new"
    follow_renames(old_view(obj), written, stored)
    assert [each["securityContext"] for each in containers(written)] == [profile] * count


def seccomp_annotations(count):
    obj = with_containers(count)
    annotations = {f"{CONTAINER_SECCOMP}c{n}": "runtime/default" for n in range(count)}
    obj["spec"]["template"]["metadata"]["annotations"] = annotations
    assert outcomes(obj, minor=30, emulates_legacy=True) == [Outcome.ADAPTED] * count


def tolerations(count):
    role = "node-role.kubernetes.io/control-plane"
    obj = deployment(tolerations=[{"key": role, "value": str(n)} for n in range(count)])
    assert outcomes(obj) == [Outcome.ADAPTED] * count


def webhook_rules(count):
    rule = {"apiGroups": ["batch"], "apiVersions": ["v1"], "resources": ["cronjobs"]}
    obj = webhooks(rules=[rule | {"operations": ["CREATE", f"X{n}"]} for n in range(count)])
    offered = {("batch/v1", "cronjobs"): Offer("CronJob", ("batch/v1", "batch/v1beta1"))}
    answers = {Serves("batch/v1", "cronjobs"): False}
    assert outcomes(obj, offered=offered, answers=answers) == [Outcome.UNSAFE]


def calls_in(work):
    counter, former = itertools.count(), sys.getprofile()
    sys.setprofile(lambda *event: next(counter))
    try:
        work()
    finally:
        sys.setprofile(former)
    return next(counter)


@pytest.mark.parametrize(
    "write", [renamed_containers, seccomp_annotations, tolerations, webhook_rules]
)
def test_twice_the_elements_take_twice_the_work(write):
    write(1)  # fills the caches
    assert calls_in(partial(write, 100)) < 2.1 * calls_in(partial(write, 50))


def test_a_list_may_repeat_a_key_only_so_often():
    def nodes(count):
        obj = {"metadata": {"finalizers": ["a"] * count}}
        return nodes_of(obj, old_view(deployment()).served_schema)

    assert sum(node.is_leaf for node in nodes(MAX_REPEATS).values()) == MAX_REPEATS
    with pytest.raises(Malformed, match="more than 100 elements with the same key"):
        nodes(MAX_REPEATS + 1)
