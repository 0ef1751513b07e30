"""Renamed labels and taints, for nodes of mixed ages and for callers who may not list them."""

from dataclasses import replace

import pytest

from gateway.kube.translate.objects.convert import to_member
from gateway.kube.translate.rules.model import Outcome
from gateway.kube.translate.rules.questions import NodeKeys
from tests.unit.translate.current_objects import deployment
from tests.unit.translate.old_member import FACTS, old_view

OLD, NEW = "failure-domain.beta.kubernetes.io/zone", "topology.kubernetes.io/zone"
MASTER, CONTROL = "node-role.kubernetes.io/master", "node-role.kubernetes.io/control-plane"


def on_nodes(manifest, minor, labels=(), taints=()):
    """The pod spec that the member gets, and the outcomes."""
    nodes = {NodeKeys(frozenset(each.items()), frozenset()) for each in labels}
    nodes |= {NodeKeys(frozenset(), frozenset(each)) for each in taints}
    view = replace(old_view(manifest), facts=replace(FACTS, minor=minor))
    answers = dict.fromkeys(to_member(view, manifest).review.questions, nodes)
    result = to_member(replace(view, facts=replace(view.facts, answers=answers)), manifest)
    return result.obj["spec"]["template"]["spec"], [f.outcome for f in result.review.findings]


@pytest.mark.parametrize(
    ("minor", "labels", "key", "outcomes"),
    [
        (16, [], OLD, [Outcome.ADAPTED]),
        (17, [], NEW, []),
        (16, [{NEW: "a"}], NEW, []),
        (18, [{OLD: "a"}], OLD, [Outcome.ADAPTED]),
        (18, [{OLD: "a", NEW: "a"}, {OLD: "b"}], OLD, [Outcome.ADAPTED]),
        (18, [{NEW: "a"}, {OLD: "a"}], NEW, [Outcome.LOSSY]),
        (18, [{OLD: "a", NEW: "b"}, {OLD: "b"}], NEW, [Outcome.LOSSY]),
    ],
)
def test_a_label_is_replaced_only_by_one_that_selects_the_same_nodes(minor, labels, key, outcomes):
    spec, found = on_nodes(deployment(nodeSelector={NEW: "a"}), minor, labels)
    assert (spec["nodeSelector"], found) == ({key: "a"}, outcomes)


def test_two_names_with_different_values_are_not_merged():
    selector = {NEW: "a", OLD: "b"}
    spec, found = on_nodes(deployment(nodeSelector=selector), 16)
    assert (spec["nodeSelector"], found) == (selector, [Outcome.LOSSY])


@pytest.mark.parametrize(
    ("taints", "keys", "outcomes"),
    [
        ([], [CONTROL, MASTER], [Outcome.ADAPTED]),
        ([[MASTER], []], [CONTROL, MASTER], [Outcome.ADAPTED]),
        ([[MASTER, CONTROL]], [CONTROL, MASTER], [Outcome.ADAPTED]),
        ([[CONTROL]], [CONTROL], []),
        ([[CONTROL], [MASTER]], [CONTROL], [Outcome.LOSSY]),
    ],
)
def test_a_toleration_gets_its_twin_unless_the_names_mark_other_nodes(taints, keys, outcomes):
    toleration = {"key": CONTROL, "operator": "Exists", "effect": "NoSchedule"}
    spec, found = on_nodes(deployment(tolerations=[toleration]), 18, taints=taints)
    assert (spec["tolerations"], found) == ([toleration | {"key": key} for key in keys], outcomes)
