"""A control plane that grants no more rights than config/karmada-rbac.yaml does."""

import json

import pytest

from tests.lab.gateway import Gateway, skewgate_in_process
from tests.lab.karmada import CLUSTERS, MEMBER_TOKEN, ControlPlane, encode


@pytest.fixture(scope="module")
def karmada(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("karmada")) as plane:
        yield plane


@pytest.fixture(scope="module")
def member(lab):
    return lab.member("1.16")


@pytest.fixture(scope="module")
def gateway(karmada, member, tmp_path_factory):
    folder = tmp_path_factory.mktemp("gateway")
    (folder / "cas").mkdir()
    config = {
        "listeners": [{}, {"mode": "connect"}],
        "clusters": [member.cluster("in-file")],
        "karmada": {"kubeconfig": karmada.gateway_kubeconfig, "caDirectory": "cas"},
    }
    gateway = Gateway(folder, config).start()
    yield gateway
    gateway.kill()


@pytest.fixture
def skewgate():
    def run(*arguments, code=0):
        done = skewgate_in_process(*arguments)
        output = done.stdout + done.stderr
        assert done.returncode == code, output
        assert MEMBER_TOKEN not in output
        assert encode(MEMBER_TOKEN.encode()) not in output
        return json.loads(done.stdout) if "json" in arguments else output

    return run


@pytest.fixture
def command(karmada, gateway, skewgate):
    ours = ["--config", gateway.config_file, "--kubeconfig", karmada.enroller_kubeconfig]
    return lambda *arguments, code=0: skewgate("karmada", *arguments, *ours, code=code)


@pytest.fixture(autouse=True)
def _forget_clusters(karmada):
    yield
    karmada.server.request("DELETE", CLUSTERS)
    karmada.start_controller(None)
