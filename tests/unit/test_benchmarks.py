"""The arithmetic and the pages of `make bench`, from made-up samples."""

import json
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest

from benchmarks import tables
from benchmarks.__main__ import write
from benchmarks.proxies import USUAL
from benchmarks.results import summarize
from benchmarks.rounds import Measurements, measure_batch
from benchmarks.rows import BATCHES, ROWS, Case, Row
from benchmarks.toolchain import PROXIES, ROOT
from benchmarks.work import Sample, Work
from gateway.errors import CommandError


def summary(key, **values):
    row = ROWS[key]
    samples = {
        Case(name, row.work, row.setup): [Sample(value) for value in rounds]
        for name, rounds in values.items()
    }
    return summarize(row, [name for name in values if name != "direct"], Measurements(samples))


def verdicts(goals):
    return {goal["goal"]: (goal["verdicts"]["skewgate"] or {}).get("met") for goal in goals}


def test_ratios_are_taken_within_each_round():
    row = summary("keepalive", skewgate=[100, 300, 240], nginx=[50, 100, 200])
    ratio = row["figures"]["skewgate"]["ratio"]
    assert (ratio["low"], ratio["median"], ratio["high"]) == (1.6, 2, 2.5)
    assert ratio["rounds"] == [2, 3, 1.2]


def test_goals_are_met_missed_or_not_measured():
    row = summary("keepalive", skewgate=[100], nginx=[50])
    assert verdicts(row["targets"]) == {"at most 2.5x nginx": True, "below Traefik": None}
    assert verdicts(row["aims"]) == {"at most 1.5x nginx": False}


def test_a_tie_is_not_below():
    assert verdicts(summary("large", skewgate=[7], nginx=[7])["aims"]) == {"below nginx": False}


def test_added_latency_leaves_out_the_members_own():
    row = summary("latency", skewgate=[0.5], direct=[0.25])
    assert row["figures"]["skewgate"]["value"]["median"] == 0.25
    assert verdicts(row["targets"]) == {"at most 0.3 ms": True}


def test_rounds_alternate_and_a_failure_drops_only_its_own_case():
    order = []

    class Flaky(Work):
        def measure(self, subject, seconds):
            order.append(subject)
            if order.count("traefik") == 2 and subject == "traefik":
                raise CommandError("wrong body")
            return Sample(1)

    stage = SimpleNamespace(subject=lambda name, setup: name, clear=lambda: None)
    found = measure_batch(stage, [Row("r", "Row", Flaky())], ["nginx", "traefik"], 3, 1)
    assert order == ["nginx", "traefik", "traefik", "nginx", "nginx"]
    assert [len(samples) for samples in found.samples.values()] == [3]
    assert found.failures == {Case("traefik", Flaky(), USUAL): "wrong body"}


def whole_run():
    rows = []
    for batch in BATCHES:
        cases = [case for row in batch for case in row.all_cases(list(PROXIES))]
        costs = {"nginx": 2, "direct": 1}
        samples = {case: [Sample(costs.get(case.subject, 4), "X25519")] for case in cases}
        samples = {case: each for case, each in samples.items() if case.subject != "haproxy"}
        rows += [summarize(row, list(PROXIES), Measurements(samples)) for row in batch]
    facts = {"date": "today", "machine": "a machine", "versions": {}, "rounds": 1, "seconds": 1}
    return facts | {"proxies": list(PROXIES), "rows": rows}


def test_writing_replaces_only_the_generated_part_of_the_real_page(tmp_path):
    for folder in ("docs", "benchmarks"):
        (tmp_path / folder).mkdir()
    page, before = tmp_path / "docs/performance.md", (ROOT / "docs/performance.md").read_text()
    page.write_text(before)

    write(whole_run(), tmp_path)
    once = page.read_text()
    write(json.loads((tmp_path / "benchmarks/results.json").read_text()), tmp_path)

    assert page.read_text() == once
    assert once.partition(tables.START)[0] == before.partition(tables.START)[0]
    assert once.partition(tables.END)[2] == before.partition(tables.END)[2]
    assert all(row.title in once for row in ROWS.values())
    assert "**missed**: 2.00x" in once
    assert "**failed**" in once
    assert "not measured" not in once
    chart = ElementTree.parse(tmp_path / "docs/performance.svg").getroot()
    assert "4.00 µs, 2.00x" in chart.itertext()


def test_a_page_without_markers_is_refused():
    with pytest.raises(CommandError, match="needs the lines"):
        tables.splice("# Performance", "table")
