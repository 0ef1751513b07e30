import pytest

from tests.lab.cluster import Lab


@pytest.fixture(scope="session")
def lab(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("lab"))
    yield lab
    lab.stop()


@pytest.fixture(scope="module", autouse=True)
def _stop_private_members(lab):
    """An idle API server still costs CPU, so none outlives the module that asked for it."""
    yield
    lab.stop_private_members()
