"""The judge's short run, with a fixed seed. `python -m tests.laws` is the long one."""

import json
import os
from pathlib import Path

import pytest

from tests.laws.court import CURRENT, open_courts, parts_by_kind
from tests.laws.docket import Docket
from tests.laws.parts import Part, rules_not_in
from tests.laws.samples import SAMPLES
from tests.laws.sequences import Sequence, Step
from tests.laws.trial import Trial
from tests.laws.writes import VERBS

OPERATIONS = 500
# Sequences with which long runs have found a fault, each with its release.
REGRESSIONS = Path(__file__).with_name("regressions.jsonl").read_text().splitlines()


@pytest.fixture(scope="module")
def parts(lab):
    return parts_by_kind(lab.member(CURRENT))


@pytest.mark.parametrize("release", ["1.15", "1.16", "1.18", "1.25"])
def test_the_laws_hold(lab, parts, release, tmp_path):
    """JUDGED_GATEWAY names a `skewgate` executable to judge in place of this checkout."""
    servers = lab.member(CURRENT), lab.member(release)
    with open_courts(*servers, tmp_path, os.environ.get("JUDGED_GATEWAY")) as courts:
        docket = Docket(courts)
        docket.hear_drawn(parts, OPERATIONS, seed=release)
        if docket.faults:
            pytest.fail(docket.report(), pytrace=False)
    accepted = [verb for verb, ok in docket.outcomes.elements() if ok]
    assert len(accepted) > OPERATIONS / 2, "a gateway that refuses everything breaks few laws"
    assert set(accepted) >= VERBS.keys() - {"scale", "remove element"}  # those two are rare


@pytest.mark.parametrize("release", sorted({json.loads(line)["release"] for line in REGRESSIONS}))
def test_faults_that_were_found_stay_fixed(lab, release, tmp_path, request):
    lines = [line for line in REGRESSIONS if json.loads(line)["release"] == release]
    member = lab.new_member(release)
    request.addfinalizer(lab.stop_private_members)
    with open_courts(lab.member(CURRENT), member, tmp_path) as courts:
        faults = [Trial(courts[each.lossy], each).run() for each in map(Sequence.from_json, lines)]
    assert [str(fault) for fault in faults if fault] == []


def test_a_rule_is_drawn_without_a_sample(parts):
    key = "PodSpec.schedulingGates"
    assert key not in SAMPLES
    assert key in rules_not_in(parts["Service"])
    assert key not in rules_not_in(parts["CronJob"])


def test_a_gateway_that_translates_nothing_is_found_out(lab, tmp_path):
    suspend = Part("JobSpec.suspend", "spec/suspend", True)
    sequence = Sequence("Job", "reject", (Step("create", (suspend,)),))
    with open_courts(lab.member(CURRENT), lab.member("1.18"), tmp_path) as courts:
        court = courts["reject"]
        assert Trial(court, sequence).run() is None
        court.gateway.close()
        court.gateway = court.member
        fault = Trial(court, sequence).run()
    assert fault.signature == ("As a current server", "lost in silence: suspend")
    assert Sequence.from_json(fault.sequence.as_json()) == sequence
