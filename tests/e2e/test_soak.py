import pytest

from tests.soak.overload import MiB, overload
from tests.soak.run import soak


@pytest.mark.timeout(900)
def test_a_minute_of_faults_loses_nothing_and_leaves_nothing_behind(tmp_path):
    verdict = soak(tmp_path, 60, compare_latency=False)
    print(verdict)
    assert verdict.failures == []


def test_overload_stays_under_the_cap_and_a_quiet_caller_sees_no_error(tmp_path, lab):
    verdict = overload(tmp_path, lab, 8, scale=0.25, cap=640 * MiB)
    print(verdict)
    assert verdict.failures == []
