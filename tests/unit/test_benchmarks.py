"""The arithmetic and the pages of `make bench`, from made-up samples."""

import json
import re
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest

from benchmarks import tables
from benchmarks.__main__ import write
from benchmarks.objects import BODY_BYTES, plain_deployment
from benchmarks.proxies import USUAL
from benchmarks.results import summarize
from benchmarks.rounds import Measurements, measure_batch
from benchmarks.rows import BATCHES, DEFAULT_ROWS, ROWS, Case, Row
from benchmarks.toolchain import BASELINE, PROXIES, ROOT, baseline_checkout
from benchmarks.work import Sample, Work
from gateway.errors import CommandError, UsageError


def summary(key, **values):
    row = ROWS[key]
    samples = {
        Case(name, row.work, row.setup): [Sample(value) for value in rounds]
        for name, rounds in values.items()
    }
    return summarize(row, [name for name in values if name != "direct"], Measurements(samples))


def verdicts(row):
    limits = ((goal, kind) for goal in row["goals"] for kind in ("must", "aim") if goal[kind])
    return {(goal["subject"], goal["versus"], kind): goal[kind]["met"] for goal, kind in limits}


def test_ratios_are_taken_within_each_round():
    row = summary("keepalive", skewgate=[100, 300, 240], nginx=[50, 100, 200])
    ratio = row["figures"]["skewgate"]["ratio"]
    assert (ratio["low"], ratio["median"], ratio["high"]) == (1.2, 2, 3)
    assert ratio["rounds"] == [2, 3, 1.2]


@pytest.mark.parametrize(
    ("rounds", "ranks"), [(8, (1, 8)), (9, (2, 8)), (20, (6, 15)), (100, (40, 61))]
)
def test_the_confidence_interval_has_the_ranks_of_the_sign_test(rounds, ranks):
    value = summary("large", skewgate=range(1, rounds + 1))["figures"]["skewgate"]["value"]
    assert (value["low"], value["high"]) == ranks


def test_goals_are_met_or_missed_and_a_tie_is_not_below():
    row = summary("handshake", skewgate=[125], nginx=[100], **{"skewgate-boringssl": [100]})
    assert [key for key, met in verdicts(row).items() if met] == [("skewgate", "nginx", "must")]
    assert len(verdicts(row)) == 4


def test_a_goal_whose_measurement_failed_is_not_met():
    assert not any(verdicts(summary("list", skewgate=[], direct=[5])).values())


def test_rounds_alternate_and_a_failure_drops_only_its_own_case():
    order = []

    class Flaky(Work):
        def measure(self, subject, seconds):
            order.append(subject)
            if order.count("traefik") == 2 and subject == "traefik":
                raise RuntimeError("wrong body")
            return Sample(1)

    stage = SimpleNamespace(subject=lambda name, setup: name, clear=lambda: None)
    found = measure_batch(
        stage, [Row("r", "Row", Flaky(), subjects=PROXIES)], ["nginx", "traefik"], 3, 1
    )
    assert order == ["nginx", "traefik", "traefik", "nginx", "nginx"]
    assert [len(samples) for samples in found.samples.values()] == [3]
    assert found.failures == {Case("traefik", Flaky(), USUAL): "wrong body"}


def test_rounds_stop_at_the_deadline_but_not_before_three():
    class Quick(Work):
        def measure(self, subject, seconds):
            return Sample(1)

    stage = SimpleNamespace(subject=lambda name, setup: name, clear=lambda: None)
    found = measure_batch(
        stage, [Row("r", "Row", Quick(), subjects=PROXIES)], ["nginx"], 100, 1, deadline=0
    )
    assert [len(samples) for samples in found.samples.values()] == [3]


def test_one_measurement_may_fill_several_rows():
    row, readings = ROWS["fleet-memory"], {"cpu": 1, "memory": 80}
    samples = {Case("skewgate", row.work, row.setup): [Sample(1, readings)]}
    figures = summarize(row, ["skewgate"], Measurements(samples))["figures"]
    assert figures["skewgate"]["value"]["median"] == 80


def test_a_baseline_is_a_goal_only_when_it_was_measured():
    assert verdicts(summary("http2", skewgate=[100], nginx=[50])) == {}
    row = summary("http2", skewgate=[100], baseline=[90])
    assert verdicts(row) == {("skewgate", "the baseline", "must"): False}


def test_a_baseline_is_a_checkout_or_a_revision(tmp_path):
    assert baseline_checkout(str(ROOT), tmp_path) == ROOT
    with pytest.raises(UsageError, match="neither a checkout nor a git revision"):
        baseline_checkout("--no-such-thing", tmp_path)


def test_the_written_deployment_has_the_size_that_its_row_states():
    assert len(json.dumps(plain_deployment("shop-12345"))) == BODY_BYTES == 5000


def whole_run():
    rows, proxies = [], [*PROXIES, BASELINE]
    for batch in BATCHES:
        cases = [case for row in batch.rows for case in row.all_cases(proxies)]
        costs = {"nginx": 2, "direct": 1}
        samples = {case: [Sample(costs.get(case.subject, 4))] for case in cases}
        samples = {case: each for case, each in samples.items() if case.subject != "haproxy"}
        rows += [summarize(row, proxies, Measurements(samples)) for row in batch.rows]
    facts = {"date": "today", "machine": "a machine", "versions": {"nginx": "1"}, "baseline": "v1"}
    return facts | {"proxies": proxies, "rows": rows}


def prose_of(page):
    return re.sub(f"(?s)<!-- results, .*?{tables.END}", "", page)


def test_writing_replaces_only_the_generated_parts_of_the_real_page(tmp_path):
    for folder in ("docs", "benchmarks"):
        (tmp_path / folder).mkdir()
    page, before = tmp_path / "docs/performance.md", (ROOT / "docs/performance.md").read_text()
    page.write_text(before)

    write(whole_run(), tmp_path)
    once = page.read_text()
    write(json.loads((tmp_path / "benchmarks/results.json").read_text()), tmp_path)

    assert page.read_text() == once
    assert prose_of(once) == prose_of(before)
    assert all(ROWS[key].title in once for key in DEFAULT_ROWS)
    assert "**failed**" in once
    chart = ElementTree.parse(tmp_path / "docs/performance.svg").getroot()
    assert "4.00 µs, 2.00x" in chart.itertext()


def test_each_goal_has_its_ratio_and_verdicts():
    lines = re.sub(" +", " ", tables.parts(whole_run())["goals"]).splitlines()
    assert "| HTTP/2 request | 4.00 µs | v1 | 1.00x | 1 | 1x: met | |" in lines
    assert "| Keep-alive request | 4.00 µs | nginx | 2.00x | 1 | | 2x: met |" in lines
    assert any(", boringssl |" in line and "<1x: **missed**" in line for line in lines)


def test_a_page_without_markers_is_refused():
    with pytest.raises(CommandError, match="needs the lines"):
        tables.splice("# Performance", {"summary": "table"})
