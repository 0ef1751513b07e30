"""The work on a write grows in line with its size. It is counted in calls, not in seconds."""

import itertools
import sys
from dataclasses import replace
from functools import partial

import pytest

from gateway.kube.codec.documents import Malformed, copied, dump
from gateway.kube.schema.field_sets import MAX_REPEATS, nodes_of
from gateway.kube.schema.field_types import MAX_PATH_LENGTH, mismatches_in
from gateway.kube.schema.strategic import strategic_patch
from gateway.kube.translate.objects.updates import follow_renames
from gateway.kube.translate.objects.view import View
from gateway.kube.translate.quirks import apply
from gateway.kube.translate.quirks.apply.owners import MAX_OWNERS
from gateway.kube.translate.quirks.apply.records import claims
from gateway.kube.translate.rules.model import Outcome
from gateway.kube.translate.rules.place import Offer
from gateway.kube.translate.rules.profiles import CONTAINER_SECCOMP
from gateway.kube.translate.rules.questions import Serves
from tests.unit.translate.converting import translated
from tests.unit.translate.current_objects import (
    RUNTIME_DEFAULT,
    crd,
    deployment,
    hardened,
    new,
    webhooks,
)
from tests.unit.translate.manifests import KIND, definition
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


def repeated_notes(count):
    obj = with_containers(count)
    obj["spec"]["template"]["spec"]["securityContext"] = {}
    entry = {"at": ["spec", "securityContext"], "value": RUNTIME_DEFAULT}
    note = {"adapted.skewgate.io/appArmorProfile": dump([entry] * count).decode()}
    obj["spec"]["template"]["metadata"]["annotations"] = note
    assert outcomes(obj) == []


def records_of_owners(count):
    stored = new("v1", "ConfigMap", data={f"k{n}": "a" for n in range(count)})
    records = {f"applied.skewgate.io/{n}": f'{{".data.k{n}":""}}' for n in range(count)}
    stored["metadata"]["annotations"] = records
    owned = dict(claims(stored, nodes_of(stored, old_view(stored).served_schema), "me"))
    assert owned['the manager of "applied.skewgate.io/0"'] == {("f:data", "f:k0")}


def calls_in(work):
    counter, former = itertools.count(), sys.getprofile()
    sys.setprofile(lambda *event: next(counter))
    try:
        work()
    finally:
        sys.setprofile(former)
    return next(counter)


@pytest.mark.parametrize(
    "write",
    [
        *(renamed_containers, seccomp_annotations, tolerations, webhook_rules),
        *(repeated_notes, records_of_owners),
    ],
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


def test_a_long_key_is_not_copied_into_the_path_of_each_field_below_it():
    obj = crd({"properties": {"k" * 50_000: {"unknown": 1, "title": 1}}})
    (finding,) = translated(old_view(obj), obj).review.findings
    (wrong,) = mismatches_in(obj, old_view(obj).served_schema, "")
    assert finding.name == "unknown"
    assert max(len(finding.path), len(wrong)) <= MAX_PATH_LENGTH


def test_a_strategic_patch_may_name_an_element_again_only_so_often():
    def patched(repeats):
        patch = deployment({"env": [{"name": f"V{n}"} for n in range(100)]})
        containers(patch).extend([{"name": "app", "image": "b", "env": []}] * repeats)
        return strategic_patch(deployment(), patch, old_view(patch).served_schema)

    assert [each["image"] for each in containers(patched(3))] == ["b"]
    with pytest.raises(Malformed, match="same element of containers too often"):
        patched(200)


def test_a_shared_schema_is_not_repeated_beyond_the_size_of_an_object():
    obj = definition("shop.example", schema={"description": "a" * 20_000})
    obj["spec"]["versions"] = [{}] * 1000
    view = View(KIND[obj["kind"]], obj["apiVersion"], "apiextensions.k8s.io/v1")
    with pytest.raises(Malformed, match="too large to repeat in each of its versions"):
        translated(view, obj)


def test_an_object_with_stand_ins_may_have_only_so_many_managers():
    obj = hardened()
    stored = translated(old_view(obj), obj).obj
    stored["metadata"]["managedFields"] = [{"manager": f"m{n}"} for n in range(MAX_OWNERS + 1)]
    with pytest.raises(Malformed, match="more than 100 field managers"):
        apply.work_out(old_view(obj), stored, obj, "me", force=False, to_status=False)
