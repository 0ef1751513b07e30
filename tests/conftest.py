import compileall
import gc
import os
import signal
from pathlib import Path

import hypothesis
import pytest

pytest.register_assert_rewrite("tests.lab")

from tests.lab.cluster import Lab  # noqa: E402
from tests.lab.gateway import Gateway  # noqa: E402

# A job in the background inherits "ignore", and would pass it on to the commands that we interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

# How long an example takes says more about the machine than about the code.
hypothesis.settings.register_profile(
    "untimed", deadline=None, suppress_health_check=[hypothesis.HealthCheck.too_slow]
)
hypothesis.settings.load_profile("untimed")


def pytest_sessionstart():
    """Under PYTHONDONTWRITEBYTECODE, every gateway that a test starts would compile itself."""
    compileall.compile_dir(Path(__file__).parents[1] / "gateway", quiet=2)


@pytest.fixture(scope="module", autouse=True)
def _same_examples_in_any_order(request):
    """Hypothesis also draws the constants of whichever modules earlier tests have imported."""
    with pytest.MonkeyPatch.context() as patch:
        if request.path.parent.name != "fuzz":
            local = "hypothesis.internal.conjecture.providers.is_local_module_file"
            patch.setattr(local, lambda _: False)
        yield


@pytest.fixture(scope="module", autouse=True)
def _short_collections():
    """A collection that visits all of pytest's objects holds an in-process gateway still."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def lab(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("lab"))
    yield lab
    lab.stop()


@pytest.fixture
def start_gateway(tmp_path_factory):
    """start_gateway(config) runs `skewgate serve` until the test ends."""
    gateways = []

    def start(config, *, wait=True, env=None):
        gateways.append(Gateway(tmp_path_factory.mktemp("gateway"), config, env=env))
        return gateways[-1].start(wait=wait)

    yield start
    for gateway in gateways:
        gateway.kill()
        print(gateway.log_tail())  # pytest shows this beside a failure


def fail_if_skipped_under_ci(report):
    if os.environ.get("CI") and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"CI is set, so nothing may be skipped. {report.longrepr[-1]}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return fail_if_skipped_under_ci((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return fail_if_skipped_under_ci((yield))
