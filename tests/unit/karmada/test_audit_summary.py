"""The summary that `reconcile` leaves on a Cluster, and how the status shows it."""

import json
from datetime import UTC, datetime

import pytest

from gateway.admin.audits import audit_cells
from gateway.karmada.model.annotations import read_policy
from gateway.karmada.model.audit_summary import AuditSummary
from gateway.karmada.model.objects import ClusterObject

NOW = datetime(2026, 1, 2, 3, 4, 5, tzinfo=UTC)
SUMMARY = AuditSummary(NOW, "v1.16.4", 1, 2, 3, 4, 5, 6)


def test_a_summary_reads_back_also_with_a_later_releases_keys():
    assert AuditSummary.from_annotation(SUMMARY.to_annotation()) == SUMMARY
    assert AuditSummary.from_annotation(json.dumps(SUMMARY.to_json() | {"more": 1})) == SUMMARY


@pytest.mark.parametrize(
    "wrong",
    [None, "", "{", "[]", "7", '{"checkedAt": "2026-01-02T03:04:05Z"}']
    + [json.dumps(SUMMARY.to_json() | {"stale": each}) for each in (-1, "1", None, True, 0.5)]
    + [json.dumps(SUMMARY.to_json() | {"checkedAt": each}) for each in (1, "soon")],
)
def test_a_damaged_summary_is_no_audit(wrong):
    assert AuditSummary.from_annotation(wrong) is None


@pytest.mark.parametrize(
    ("value", "is_manual", "is_wrong"),
    [("auto", False, False), ("manual ", True, False), ("off", True, True), ("", True, True)],
)
def test_a_mistyped_wish_for_repairs_is_named_and_repairs_nothing(value, is_manual, is_wrong):
    annotations = {"skewgate/repair": value}
    assert ClusterObject("m", annotations=annotations).repairs_manually is is_manual
    assert ["auto or manual" in each.message for each in read_policy(annotations)[1]] == (
        [True] * is_wrong
    )


@pytest.mark.parametrize(
    ("counts", "running", "text"),
    [
        ({}, "v1.16.4", "clean"),
        ({}, "v1.34.0", "outdated"),
        ({"unread": 1}, None, "incomplete"),
        ({"adapted": 1}, "v1.16.4", "adapted"),
        ({"adapted": 1, "lost": 1}, "v1.16.4", "lossy"),
        ({"stranded_replicas": 1, "unread": 1}, "v1.16.4", "findings"),
    ],
)
def test_only_a_whole_audit_of_the_running_release_is_clean(counts, running, text):
    audit = AuditSummary(NOW, "v1.16.4", **counts).to_json()
    cell, notes = audit_cells(audit, running, "5m ago")
    assert (cell.text, bool(notes)) == (text, text != "clean")
