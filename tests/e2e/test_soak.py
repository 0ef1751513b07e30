import pytest

from tests.soak.run import soak


@pytest.mark.timeout(900)
def test_a_minute_of_faults_loses_nothing_and_leaves_nothing_behind(tmp_path):
    verdict = soak(tmp_path, 60, compare_latency=False)
    print(verdict)
    assert verdict.failures == []
