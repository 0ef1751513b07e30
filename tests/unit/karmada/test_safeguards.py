"""The rules by which a command refuses, and what a Cluster's labels say."""

import dataclasses
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes

from gateway.config.translate import Translate
from gateway.errors import CommandError
from gateway.karmada.diagnosis.agent import WATCH_LIST, streams_directly
from gateway.karmada.model import bundles, patches
from gateway.karmada.model.labels import relabel
from gateway.karmada.model.needs import Needs
from gateway.karmada.model.objects import ClusterObject, Trust
from gateway.karmada.model.trust import check_succession, take_back
from gateway.kube.api.subrequests import Refusal
from gateway.kube.api.versions import parse_release
from gateway.kube.codec.patches import merge_patch
from gateway.kube.translate.objects import capabilities
from gateway.kube.translate.objects.findings import Finding
from gateway.kube.translate.objects.refusals import WrittenObject
from gateway.kube.translate.policy import LossPolicy
from gateway.kube.translate.rules import RULES
from gateway.tls.authority import Authority
from gateway.tls.certificates import to_pem

SIDECARS = "runs.skewgate/native-sidecars"


def ca(days_old, authority=None):
    authority, now = authority or Authority.create(), datetime.now(UTC)
    name, start = authority.certificate.subject, now - timedelta(days=days_old)
    builder = x509.CertificateBuilder(name, name, authority.key.public_key(), 1, start, now)
    return to_pem([builder.sign(authority.key, hashes.SHA256())])


SIGNING = Authority.create()
RETIRED, OURS, RENEWED, NEXT, THEIRS = ca(9), ca(5, SIGNING), ca(2, SIGNING), ca(1), ca(99)


def after(trust, patch):
    return Trust.of(merge_patch({}, patch)) if patch else trust


def enrolled_with(cas):
    return after(Trust(THEIRS), patches.add_trust(Trust(THEIRS), cas))


@pytest.mark.parametrize(
    ("enrolled", "given", "is_checked", "refusal"),
    [
        (b"", OURS + RETIRED, False, None),
        (OURS, OURS + NEXT, False, None),
        (OURS + NEXT, NEXT + OURS, False, None),
        (OURS + NEXT, NEXT, False, None),
        (OURS, RENEWED, False, None),
        (OURS, NEXT, True, None),
        (OURS, NEXT, False, "none of the CAs"),
        (OURS, RETIRED + OURS, True, "retired"),
    ],
    ids=range(8),
)
def test_only_a_rotation_or_a_check_changes_the_ca(enrolled, given, is_checked, refusal):
    if refusal:
        with pytest.raises(CommandError, match=refusal):
            check_succession(enrolled_with(enrolled), given, is_checked=is_checked)
    else:
        assert check_succession(enrolled_with(enrolled), given, is_checked=is_checked) is None


@pytest.mark.parametrize(
    "before",
    [
        Trust(THEIRS.rstrip()),
        dataclasses.replace(enrolled_with(OURS), added_at=datetime(2020, 1, 1, tzinfo=UTC)),
        Trust(THEIRS, frozenset(bundles.read(OURS))),  # another writer has reverted the bundle
        Trust(THEIRS + OURS),  # added by hand
    ],
    ids=range(4),
)
def test_what_was_added_is_taken_back_exactly(before):
    now = after(before, patches.add_trust(before, OURS + NEXT))
    undone = after(now, take_back(now, before, OURS + NEXT))
    assert (undone, undone.added_at) == (before, before.added_at)


def test_the_only_ca_that_is_left_is_not_taken_back():
    assert take_back(enrolled_with(NEXT), enrolled_with(OURS), NEXT) == {}


@pytest.mark.parametrize(
    ("agent", "is_direct"),
    [
        ({}, True),
        *(({"env": [{"name": WATCH_LIST, "value": v}]}, False) for v in ("false", "0", "F")),
        *(
            ({"env": [{"name": WATCH_LIST, "value": v}]}, True)
            for v in ("true", "1", "", "no", "fALSE", " false")
        ),
        ({"env": [{"name": WATCH_LIST, "value": v} for v in ("false", "true")]}, True),
        ({"env": [{"name": WATCH_LIST, "valueFrom": {"configMapKeyRef": {}}}]}, None),
        ({"env": [{"name": WATCH_LIST, "value": "$(OTHER)"}]}, None),
        ({"envFrom": [{"configMapRef": {"name": "gates"}}]}, None),
        ({"env": [{"name": "KUBECONFIG", "value": ""}]}, True),
        ({"env": [{"name": "KUBECONFIG", "value": "/k"}]}, False),
        ({"args": ["--karmada-kubeconfig=/k"]}, True),
        ({"args": ["--kubeconfig", "/k"]}, False),
    ],
)
def test_the_agents_environment_is_read_as_client_go_reads_it(agent, is_direct):
    other = {"name": "logs", "env": [{"name": WATCH_LIST, "value": "false"}]}
    agent = {"name": "main", "command": ["/bin/karmada-agent"]} | agent
    assert streams_directly({"containers": [other, agent]}) is is_direct


@pytest.mark.parametrize(
    ("release", "codes", "stable", "gated"),
    [
        ("v1.25.0", ["fields"], "Container.restartPolicy", "PodSpec.hostUsers"),
        ("v1.29.0", ["fields"], "SecurityContext.appArmorProfile", "PodSpec.hostUsers"),
        ("v1.33.0", [], None, "PodSpec.resources"),
        ("v1.34.0", [], None, None),
        ("v1.40.0", [], None, None),
    ],
)
def test_fields_count_towards_the_need_for_a_gateway(release, codes, stable, gated):
    needs = Needs.of(parse_release(release))
    assert needs.codes == codes
    for example, fields in ((stable, needs.missing_fields), (gated, needs.gated_fields)):
        assert example in fields if example else not fields


def test_every_labelled_gate_has_a_rule_and_is_on_in_current_kubernetes():
    assert list(capabilities.labels_of(34).values()) == [True] * len(capabilities._LABELLED)
    assert not any(capabilities.labels_of(16).values())


@pytest.mark.parametrize(
    ("mode", "before", "release", "after"),
    [
        ("standalone", None, "v1.28.0", "false"),
        ("standalone", "false", "v1.29.0", "true"),
        ("standalone", "true", "", "true"),
        (None, None, "v1.25.0", "false"),
        (None, "false", "", "false"),
        (None, "false", "v1.34.0", None),
        (None, "true", "", None),
    ],
)
def test_labels_follow_the_release_and_the_enrolment(mode, before, release, after):
    metadata = {"name": "m", "annotations": {"skewgate/mode": mode}, "labels": {SIDECARS: before}}
    cluster = merge_patch({}, {"metadata": metadata})
    cluster = merge_patch(cluster, relabel(ClusterObject.of(cluster), parse_release(release)))
    assert cluster["metadata"]["labels"].get(SIDECARS) == after
    assert relabel(ClusterObject.of(cluster), parse_release(release)) == {}


@pytest.mark.parametrize(
    ("field", "rule", "labels", "advice"),
    [
        ("Container.restartPolicy", 0, True, f"{SIDECARS}, operator: NotIn, values: ['false']"),
        ("Container.restartPolicy", 1, True, "exclude: [old]"),
        ("Container.restartPolicy", 0, False, None),
    ],
)
def test_a_refusal_tells_only_karmadas_users_how_to_steer_round(field, rule, labels, advice):
    rule = RULES[field][rule]
    finding = Finding(f"spec.{rule.name}", "", "Always", rule.outcome, rule.consequence)
    obj = {"metadata": {"labels": {"karmada.io/managed": "true"} if labels else {}}}
    with pytest.raises(Refusal) as refusal:
        LossPolicy("old", Translate()).enforce(WrittenObject("v1", "Pod", "p"), obj, [finding])
    text = refusal.value.response.body.decode()
    assert advice in text if advice else "clusterAffinity" not in text
