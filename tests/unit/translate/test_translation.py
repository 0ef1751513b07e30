"""What is stored for a caller's object, and what reads back."""

from copy import deepcopy
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.kube.schema.history import presumed_schema
from gateway.kube.schema.model import ANYTHING
from gateway.kube.translate.kinds import webhooks
from gateway.kube.translate.objects.convert import to_member
from gateway.kube.translate.objects.view import View
from gateway.kube.translate.rules.model import Outcome
from tests.unit.translate.converting import read, refusal_of, store, translated
from tests.unit.translate.manifests import (
    INGRESS_V1,
    INGRESS_V1BETA1,
    KIND,
    budget,
    cron_job,
    endpoint_slice,
    ingress,
    webhook,
)
from tests.unit.translate.schemas import CRON_JOB_1_18, INGRESS_1_16, SLICE_1_18, SLICE_1_34
from tests.unit.translate.strategies import objects

CLASS = "kubernetes.io/ingress.class"
NEW_INGRESS = View(KIND["Ingress"], INGRESS_V1, INGRESS_V1BETA1)
OLD_INGRESS = View(KIND["Ingress"], INGRESS_V1BETA1, INGRESS_V1)
CRON_JOB = View(KIND["CronJob"], "batch/v1", "batch/v1beta1")
NEW_SLICE = View(KIND["EndpointSlice"], "discovery.k8s.io/v1", "discovery.k8s.io/v1beta1")
OLD_SLICE = View(KIND["EndpointSlice"], "discovery.k8s.io/v1beta1", "discovery.k8s.io/v1")


def paths(obj):
    return obj["spec"]["rules"][0]["http"]["paths"]


def fields(losses):
    return [each.path for each in losses if each.outcome is not Outcome.ADAPTED]


@pytest.mark.parametrize(("view", "schema"), [(NEW_INGRESS, INGRESS_1_16), (NEW_SLICE, SLICE_1_18)])
@settings(derandomize=True, database=None, deadline=None, max_examples=50)
@given(data=st.data())
def test_any_object_reads_back_as_written(view, schema, data):
    written = data.draw(objects(view.kind.name, view.asked))
    untouched = deepcopy(written)
    assert read(view, store(view, written, schema)[0]) == written == untouched


def test_an_old_member_gets_the_class_annotation_and_no_path_type():
    stored, losses = store(NEW_INGRESS, ingress(), INGRESS_1_16)

    assert stored["metadata"]["annotations"][CLASS] == "nginx"
    assert "ingressClassName" not in stored["spec"]
    backend = {"serviceName": "cart", "servicePort": "http"}
    assert paths(stored) == [{"path": "/cart", "backend": backend}]
    assert fields(losses) == ["spec.rules[0].http.paths[0].pathType"]
    assert losses[0].outcome is Outcome.ADVISORY


@pytest.mark.parametrize(("annotated", "lost"), [("nginx", False), ("traefik", True)])
def test_a_class_given_both_ways_is_lost_only_if_they_differ(annotated, lost):
    written = ingress(rules=[])
    written["metadata"]["annotations"] = {CLASS: annotated}
    stored, losses = store(NEW_INGRESS, written, INGRESS_1_16)

    assert fields(losses) == ["spec.ingressClassName"] * lost
    assert read(NEW_INGRESS, stored) == written


def test_a_path_type_that_was_left_out_stays_out_until_somebody_sets_it():
    written = ingress(api_version=INGRESS_V1BETA1)
    del paths(written)[0]["pathType"]
    stored, _ = store(OLD_INGRESS, written, ANYTHING)
    assert paths(stored)[0]["pathType"] == "ImplementationSpecific"
    assert read(OLD_INGRESS, stored) == written

    paths(stored)[0]["pathType"] = "Exact"
    assert paths(read(OLD_INGRESS, stored))[0]["pathType"] == "Exact"


def test_changes_made_on_the_member_show():
    stored, _ = store(NEW_INGRESS, ingress(), INGRESS_1_16)
    stored["metadata"]["annotations"][CLASS] = "traefik"
    paths(stored)[0]["backend"]["serviceName"] = "cart-2"
    paths(stored).insert(0, {"path": "/new", "backend": {"serviceName": "a", "servicePort": 1}})

    seen = read(NEW_INGRESS, stored)
    assert seen["spec"]["ingressClassName"] == "traefik"
    assert [(p["path"], p["pathType"], p["backend"]["service"]["name"]) for p in paths(seen)] == [
        ("/new", "ImplementationSpecific", "a"),
        ("/cart", "Prefix", "cart-2"),
    ]


def test_what_was_removed_on_the_member_stays_removed():
    stored, _ = store(NEW_INGRESS, ingress(), INGRESS_1_16)
    del stored["spec"]["rules"], stored["metadata"]["annotations"][CLASS]
    assert list(read(NEW_INGRESS, stored)["spec"]) == ["defaultBackend"]


def test_an_upgraded_members_own_value_beats_a_carried_one():
    stored, _ = store(NEW_INGRESS, ingress(), INGRESS_1_16)
    paths(stored)[0]["pathType"] = "Exact"
    assert paths(read(NEW_INGRESS, stored))[0]["pathType"] == "Exact"


@pytest.mark.parametrize(
    ("path_type", "stays"), [("Exact", False), ("ImplementationSpecific", True)]
)
def test_a_write_after_an_upgrade_drops_a_carried_value_unless_it_has_the_default(path_type, stays):
    stored, _ = store(NEW_INGRESS, ingress(), INGRESS_1_16)
    written = ingress()
    written["metadata"]["annotations"] = stored["metadata"]["annotations"]
    for path in paths(written):
        path["pathType"] = path_type
    served = View(KIND["Ingress"], INGRESS_V1, INGRESS_V1)
    annotations = to_member(served, written).obj["metadata"].get("annotations", {})
    assert ("carried.skewgate.io/spec.rules" in annotations) == stays


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("spec.timeZone", "{"),
        ("spec.timeZone", "[]"),
        ("spec.schedule", '["forged"]'),
        ("spec.jobTemplate", '{"spec":' * 500 + "1" + "}" * 500),
        ("metadata", '{"uid":["forged"]}'),
        ("metadata.uid", '["forged"]'),
        # With one of these in a list, a typed client could decode none of it.
        ("spec.timeZone", "[5]"),
        ("spec.suspend", '["no"]'),
        ("spec.failedJobsHistoryLimit", "[2147483648]"),
        ("spec.failedJobsHistoryLimit", "[true]"),
        ("spec.jobTemplate", '{"spec":{"template":{"spec":{"volumes":[[1]]}}}}'),
        ("status", '["text"]'),
    ],
    ids=range(12),
)
def test_a_broken_or_forged_annotation_changes_nothing(name, value):
    stored = cron_job(api_version="batch/v1beta1")
    stored["metadata"]["annotations"] = {f"carried.skewgate.io/{name}": value}
    assert read(CRON_JOB, stored) == cron_job()


def test_our_annotations_are_not_taken_from_a_caller():
    written = cron_job()
    written["metadata"]["annotations"] = {"carried.skewgate.io/spec.timeZone": '["UTC"]'}
    assert read(CRON_JOB, store(CRON_JOB, written, CRON_JOB_1_18)[0])["spec"] == written["spec"]


@pytest.mark.parametrize(("value", "lost"), [("UTC", True), (None, False), ("", False)])
def test_only_a_field_that_is_set_is_a_loss(value, lost):
    _, losses = store(CRON_JOB, cron_job(timeZone=value), CRON_JOB_1_18)
    assert fields(losses) == ["spec.timeZone"] * lost


@pytest.mark.parametrize(
    ("asked", "served", "operator"),
    [("policy/v1", "policy/v1beta1", "DoesNotExist"), ("policy/v1beta1", "policy/v1", "Exists")],
)
def test_an_empty_budget_selector_keeps_its_meaning(asked, served, operator):
    view = View(KIND["PodDisruptionBudget"], asked, served)
    written = budget(api_version=asked, selector={})
    stored, _ = store(view, written, ANYTHING)

    assert stored["spec"]["selector"]["matchExpressions"][0]["operator"] == operator
    assert read(view, stored) == written


def test_a_v1_member_takes_the_hostname_label_as_the_node_and_loses_other_topology():
    written = endpoint_slice(api_version=OLD_SLICE.asked)
    written["endpoints"][0]["topology"]["example.com/rack"] = "7"
    stored, losses = store(OLD_SLICE, written, SLICE_1_34)
    assert stored["endpoints"] == endpoint_slice()["endpoints"]
    assert fields(losses) == ["endpoints[0].topology"]
    assert read(OLD_SLICE, stored) == written


@pytest.mark.parametrize(("terminating", "lost"), [(False, False), (True, True)])
def test_conditions_that_say_nothing_new_are_no_loss(terminating, lost):
    written = endpoint_slice(conditions={"serving": True, "terminating": terminating})
    _, losses = store(NEW_SLICE, written, SLICE_1_18)
    assert fields(losses) == ["endpoints[0].conditions.terminating"] * lost


@pytest.mark.parametrize(
    ("spec", "field"),
    [
        ({"backend": {"serviceName": "web"}}, "spec.backend"),
        ({"defaultBackend": {"serviceName": "web"}}, "spec.defaultBackend.serviceName"),
        ({"rules": [{"http": {"paths": [{}]}}]}, "spec.rules[0].http.paths[0].pathType"),
        (
            {"rules": [{"http": {"paths": [{"pathType": "prefix"}]}}]},
            "spec.rules[0].http.paths[0].pathType",
        ),
        (
            {"defaultBackend": {"service": {"port": {"name": "http", "number": 80}}}},
            "spec.defaultBackend.service.port",
        ),
        (
            {"defaultBackend": {"service": {"port": {"number": "http"}}}},
            "spec.defaultBackend.service.port.number",
        ),
    ],
)
def test_what_v1_refuses_is_not_made_valid_by_converting(spec, field):
    assert field in refusal_of(NEW_INGRESS, ingress(**spec))


@pytest.mark.parametrize(
    ("content", "field"),
    [
        ({"spec": {"timeZone": 5}}, "spec.timeZone"),
        ({"spec": {"startingDeadlineSeconds": 2**40, "suspend": 0}}, "spec.suspend"),
        (
            {"status": {"lastScheduleTime": "2024-02-29T03:00:00Z", "lastSuccessfulTime": "2024"}},
            "status.lastSuccessfulTime",
        ),
        (
            cron_job(job={"template": {"spec": {"overhead": {"a": "1Mi", "b": 0.5, "c": "1 MB"}}}}),
            "spec.jobTemplate.spec.template.spec.overhead.c",
        ),
    ],
)
def test_a_value_of_the_wrong_type_is_refused_though_the_member_may_never_see_it(content, field):
    assert refusal_of(CRON_JOB, content, to_status="status" in content).endswith(f": {field}")


def test_a_field_that_the_member_drops_only_from_its_jobs_is_reported_and_still_stored():
    written = cron_job(job={"ttlSecondsAfterFinished": 60})
    view = replace(CRON_JOB, member=presumed_schema(CRON_JOB.served, "CronJob", 18))
    result = translated(view, written, gates_are_on=False)
    assert result.obj["spec"] == written["spec"]
    assert fields(result.review.findings) == ["spec.jobTemplate.spec.ttlSecondsAfterFinished"]


def test_managed_fields_name_the_callers_fields_and_can_be_written_back():
    stored, _ = store(NEW_INGRESS, ingress(), INGRESS_1_16)
    owned = {
        "f:metadata": {"f:annotations": {f"f:{a}": {} for a in stored["metadata"]["annotations"]}},
        "f:spec": {"f:backend": {"f:serviceName": {}, "f:servicePort": {}}, "f:rules": {}},
    }
    stored["metadata"]["managedFields"] = [{"apiVersion": INGRESS_V1BETA1, "fieldsV1": owned}]

    seen = read(NEW_INGRESS, stored)
    backend = {"f:service": {"f:name": {}, "f:port": {}}}
    spec = {"f:defaultBackend": backend, "f:rules": {}, "f:ingressClassName": {}}
    assert seen["metadata"]["managedFields"] == [
        {"apiVersion": INGRESS_V1, "fieldsV1": {"f:spec": spec}}
    ]
    assert store(NEW_INGRESS, seen, INGRESS_1_16)[0] == stored


@pytest.mark.parametrize(
    ("view", "theirs", "ours"),
    [
        (NEW_INGRESS, "spec.backend.serviceName", "spec.defaultBackend.service.name"),
        (NEW_INGRESS, "paths[0].backend.servicePort", "paths[0].backend.service.port"),
        (OLD_INGRESS, "spec.defaultBackend.service.port.number", "spec.backend.servicePort"),
        (CRON_JOB, ".metadata.annotations.carried.skewgate.io/spec.timeZone", ".spec.timeZone"),
    ],
)
def test_errors_name_the_callers_fields(view, theirs, ours):
    def status(path):
        details = {"causes": [{"field": path}]}
        return {"kind": "Status", "message": f"invalid: {path}: no", "details": details}

    assert read(view, status(theirs)) == status(ours)


def test_an_exact_path_is_lossy_where_a_prefix_is_advisory():
    written = ingress()
    paths(written)[0]["pathType"] = "Exact"
    assert store(NEW_INGRESS, written, INGRESS_1_16)[1][0].outcome is Outcome.LOSSY


@pytest.mark.parametrize(("on_the_member", "seen"), [("NoneOnDryRun", "Some"), ("None", "None")])
def test_a_refused_value_reads_back_only_while_its_substitute_is_stored(on_the_member, seen):
    view = View(webhooks.MUTATING, *reversed(webhooks.MUTATING.api_versions))
    stored, _ = store(view, {"webhooks": [webhook(sideEffects="Some")]})
    assert stored["webhooks"][0]["sideEffects"] == "NoneOnDryRun"

    stored["webhooks"][0]["sideEffects"] = on_the_member
    assert read(view, stored)["webhooks"][0]["sideEffects"] == seen
