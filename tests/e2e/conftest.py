import pytest

from tests.lab.gateway import Gateway
from tests.lab.kubelet import Kubelet


@pytest.fixture(scope="module", autouse=True)
def _stop_private_members(lab):
    """An idle API server still costs CPU, so none outlives the module that asked for it."""
    yield
    lab.stop_private_members()


@pytest.fixture(scope="module", params=["1.16", "1.34"])
def old_or_new_member(request, lab):
    """Runs a test against a member that stops at TLS 1.2, and against a current one."""
    return lab.member(request.param)


@pytest.fixture(scope="module")
def shared_gateway(lab, tmp_path_factory):
    """One gateway for a module's tests, before 1.16 and 1.34 as clusters "v1-16" and "v1-34".

    Listener 0 prefers HTTP/2, and listener 1 has HTTP/1.1 alone.
    """
    members = [lab.member("1.16"), lab.member("1.34")]
    config = {
        "listeners": [{"tls": {"alpn": alpn}} for alpn in (["h2", "http/1.1"], ["http/1.1"])],
        "clusters": [member.cluster(member.name) for member in members],
    }
    gateway = Gateway(tmp_path_factory.mktemp("gateway"), config).start()
    yield gateway
    gateway.kill()


@pytest.fixture(scope="module")
def kubelet(member, tmp_path_factory):
    """A stand-in for the node of the module's `member`."""
    with Kubelet(tmp_path_factory.mktemp("kubelet"), member) as kubelet:
        yield kubelet
