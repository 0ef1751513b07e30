"""What an audit makes of one object, and what a repair would write."""

import copy
import json

import pytest

from gateway.audit.results import State
from gateway.audit.spool import Spool
from gateway.audit.works import propagated_by
from gateway.kube.translate.objects import undo
from gateway.kube.translate.rules.questions import InstalledGateway
from tests.released.samples import load
from tests.unit.audit.presumed import VALID, Member, made_from_rules, stale_in, work_of
from tests.unit.translate import current_objects as the

SAMPLES = made_from_rules() | VALID
RELEASED = [*load("objects-0.1.0.yaml"), *load("objects-0.2.0.yaml")]
LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
MEMBERS = {minor: Member(minor) for minor in range(9, 35)}
CURRENT = MEMBERS[34]


def annotated(obj, annotations):
    obj = copy.deepcopy(obj)
    obj["metadata"].setdefault("annotations", {}).update(annotations)
    return obj


def tidy(value):
    """Without the empty metadata that is left where annotations were."""
    if isinstance(value, dict):
        inner = {key: tidy(each) for key, each in value.items()}
        return {key: each for key, each in inner.items() if (key, each) != ("metadata", {})}
    return list(map(tidy, value)) if isinstance(value, list) else value


async def assert_settled(member, obj, work=None):
    exam = await member.examine(obj, work)
    assert [each for each in stale_in(exam) if each.is_repairable] == []
    assert exam.repaired == exam.stored


@pytest.mark.parametrize("key", SAMPLES)
async def test_an_object_ends_as_if_it_had_been_written_to_a_current_member(key):
    for releases in ((9, 34), (16, 21, 27, 34), (24, 34)):
        await assert_ends_as_written(SAMPLES[key], *(MEMBERS[minor] for minor in releases))


async def assert_ends_as_written(written, first, *later):
    if (obj := await first.store(written)) is None:
        return
    assert stale_in(await first.examine(obj, written)) == []
    await assert_settled(first, obj, written)
    for member in later:
        obj = (await member.examine(obj, written)).repaired
        await assert_settled(member, obj, written)
    if written["kind"] == "Job":  # its pods cannot be changed
        return
    native = await CURRENT.store(written)
    if native != written:  # its feature gate is still off, so a record may stay
        obj["metadata"].pop("annotations", None)
    assert tidy(obj) == tidy(native)


@pytest.mark.parametrize("entry", RELEASED, ids=lambda entry: entry.get("name", entry["resource"]))
async def test_what_a_release_stored_is_not_stale_until_the_member_is_upgraded(entry):
    member, stored = MEMBERS[int(entry["member"][2:])], entry["stored"]
    assert stale_in(await member.examine(stored)) == []
    await assert_settled(member, stored)
    repaired = (await CURRENT.examine(stored)).repaired
    await assert_settled(CURRENT, repaired)
    if member is not CURRENT and stored["kind"] not in ("Job", "Pod"):
        assert undo.annotations_of(repaired) == {}


async def test_a_surge_comes_back_although_the_upgraded_member_has_filled_in_zero():
    written = VALID["RollingUpdateDaemonSet.maxSurge"]
    stored = await MEMBERS[18].store(written)
    stored["spec"]["updateStrategy"]["rollingUpdate"]["maxSurge"] = 0
    await assert_settled(MEMBERS[21], stored)
    assert (await CURRENT.examine(stored)).repaired == written


async def test_a_default_does_not_hide_what_a_work_says_unless_somebody_has_written_it():
    written, stored = (the.service(internalTrafficPolicy=each) for each in ("Local", "Cluster"))
    assert (await CURRENT.examine(stored, written)).repaired == written
    fields = {"f:spec": {"f:internalTrafficPolicy": {}}}
    stored["metadata"]["managedFields"] = [{"manager": "operator", "fieldsV1": fields}]
    await assert_settled(CURRENT, stored, written)


async def test_a_default_does_not_hide_a_carried_value():
    written = the.webhooks(matchPolicy="Equivalent")
    stored = await MEMBERS[14].store(written)
    stored["webhooks"][0]["matchPolicy"] = "Exact"
    assert (await CURRENT.examine(stored)).repaired == written


@pytest.mark.parametrize("is_carried", [False, True], ids=["dropped", "carried"])
async def test_the_defaults_of_an_upgraded_member_do_not_hide_a_webhooks_fields(is_carried):
    def webhooks(port, scope, **fields):
        service = {"namespace": "shop", "name": "check", "port": port}
        rule = {"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "scope": scope}
        rules = [rule | {"resources": ["pods"]}]
        return the.webhooks(clientConfig={"service": service}, rules=rules, **fields)

    written = webhooks(8443, "Namespaced", timeoutSeconds=5)
    # As a real 1.34 shows a webhook that 1.9 stored.
    stored = webhooks(
        443, "*", timeoutSeconds=30, sideEffects="Unknown", admissionReviewVersions=["v1beta1"]
    )
    if is_carried:
        stored["metadata"] = (await MEMBERS[9].store(written))["metadata"]
    assert (await CURRENT.examine(stored, None if is_carried else written)).repaired == written


def _legacy_objects():
    profile = the.deployment()
    profile["spec"]["template"]["metadata"]["annotations"] = {the.POD_SECCOMP: "runtime/default"}
    rule = {"apiGroups": ["extensions"], "resources": ["deployments"], "verbs": ["get"]}
    unready = {"service.alpha.kubernetes.io/tolerate-unready-endpoints": "true"}
    return [
        profile,
        profile | {"apiVersion": "extensions/v1beta1"},
        the.deployment(nodeSelector={"node-role.kubernetes.io/master": ""}),
        the.deployment(tolerations=[{"key": "node-role.kubernetes.io/master"}]),
        the.new(f"{the.RBAC}/v1", "Role", rules=[rule]),
        annotated(the.service(), unready),
        the.webhooks(sideEffects="Some") | {"apiVersion": "admissionregistration.k8s.io/v1beta1"},
    ]


@pytest.mark.parametrize("written", _legacy_objects(), ids=lambda obj: obj["kind"])
async def test_the_stand_ins_of_an_old_manifest_stay_on_a_current_member(written):
    stored = await CURRENT.store(written, emulate="legacy")
    assert undo.annotations_of(stored)
    assert stale_in(await CURRENT.examine(stored, written)) == []
    await assert_settled(CURRENT, stored, written)


async def test_containers_are_pointed_at_the_gateway_inside_only_while_it_is_there_and_needed():
    gateway = InstalledGateway("10.0.0.5")
    written = annotated(the.deployment(), {"skewgate/in-cluster": "true"})
    stored = await Member(16, gateway).store(written)
    assert stored != written
    await assert_settled(Member(25, gateway), stored)
    for member in (Member(16), Member(29, gateway)):
        assert (await member.examine(stored)).repaired == written
        await assert_settled(member, written)
    moved = Member(16, InstalledGateway("10.0.0.6"))
    assert (await moved.examine(stored)).repaired == await moved.store(written)


@pytest.mark.parametrize(
    ("obj", "field", "value"),
    [
        (the.new(f"{the.RBAC}/v1", "Role"), "rules", [[{"verbs": ["*"], "resources": ["*"]}]]),
        (the.new(f"{the.RBAC}/v1", "ClusterRole"), "aggregationRule", [{}]),
        (the.new(f"{the.RBAC}/v1", "RoleBinding"), "subjects", [[{"kind": "User", "name": "me"}]]),
        (the.deployment(), "spec.template", {"spec": {"hostPID": [True]}}),
        (the.service(), "spec.externalIPs", [["192.0.2.1"]]),
    ],
)
async def test_a_forged_annotation_does_not_make_a_repair_write_for_its_author(obj, field, value):
    forged = annotated(obj, {f"carried.skewgate.io/{field}": json.dumps(value)})
    await assert_settled(CURRENT, forged)


async def test_a_forged_note_does_not_make_a_repair_add_to_a_role():
    rule = {"apiGroups": ["extensions"], "resources": ["deployments", "ingresses"], "verbs": ["*"]}
    role = the.new(f"{the.RBAC}/v1", "Role", rules=[rule, rule | {"resources": ["ingresses"]}])
    note = json.dumps([{"at": ["rules", 0], "value": ["networking.k8s.io"]}])
    exam = await CURRENT.examine(annotated(role, {"adapted.skewgate.io/apiGroups": note}))
    assert all(each in role["rules"] for each in exam.repaired["rules"])


async def test_the_record_of_an_emulated_apply_is_named_once_the_member_has_apply():
    (stored,) = (each["stored"] for each in RELEASED if each.get("name") == "emulated-apply-secret")
    (remark,) = (await CURRENT.examine(stored)).remarks.values()
    assert (remark.state, remark.is_repairable) == (State.STALE, False)
    assert "apply it once more" in remark.fix


def _misshapen(value):
    """Copies in which one value, at any depth, is of another type."""
    for key in value if isinstance(value, dict) else range(len(value)):
        inner = _misshapen(value[key]) if isinstance(value[key], dict | list) else ()
        for other in (None, 7, "a", ["a"], {"name": []}, *inner):
            changed = copy.copy(value)
            changed[key] = other
            yield changed


@pytest.mark.parametrize("key", VALID)
async def test_no_shape_of_manifest_or_record_raises(key):
    written = VALID[key]
    stored = await MEMBERS[16].store(written)
    identity = {name: written[name] for name in ("apiVersion", "kind")}
    objects = [
        (annotated(stored, {LAST_APPLIED: json.dumps(manifest | identity)}), None)
        for manifest in _misshapen(written)
    ]
    objects += [(stored, manifest) for manifest in _misshapen(written)]
    for text in undo.annotations_of(stored).values():
        for note in _misshapen(json.loads(text)) if text[0] in "[{" else ():
            changed = json.dumps(stored).replace(json.dumps(text), json.dumps(json.dumps(note)))
            objects.append((json.loads(changed), None))
    for obj, work in objects:
        exam = await MEMBERS[21].examine(obj, work)
        assert exam.repaired["metadata"]["name"] == stored["metadata"]["name"]


async def test_a_carried_value_comes_back_from_a_version_of_another_shape():
    written = the.crd(selectableFields=[{"jsonPath": ".size"}])
    assert (await CURRENT.examine(await MEMBERS[15].store(written))).repaired == written


def test_a_custom_kind_does_not_take_the_place_of_another_of_its_name():
    other = the.service() | {"apiVersion": "serving.knative.dev/v1"}
    spool = Spool()
    for manifest in (the.service(), other):
        spool.add(*propagated_by(work_of(manifest, applied="False")))
    assert {each.api_version for each in spool.values()} == {"v1", "serving.knative.dev/v1"}


def test_no_shape_of_work_raises():
    work = work_of(the.deployment(), applied="False")
    work["status"]["manifestStatuses"] = [{"identifier": {"ordinal": 0}, "status": {}}]
    assert {len(propagated_by(each)) for each in _misshapen(work)} == {0, 1}
