"""`skewgate status` with no option, as `kubectl exec` runs it in the gateway's container."""

import json

from gateway.cli.commands import status
from gateway.install.pods import CONFIG_FILE
from tests.lab.gateway import skewgate_in_process
from tests.wire.status import VERSION


def test_it_finds_the_admin_port_in_the_containers_own_config(
    start_gateway, new_member, monkeypatch
):
    assert str(status.CONFIG_IN_CONTAINER) == CONFIG_FILE
    gateway = start_gateway({"clusters": [new_member(answer=VERSION).cluster("own")]})
    monkeypatch.setattr(status, "CONFIG_IN_CONTAINER", gateway.config_file)
    done = skewgate_in_process("status", "-o", "json")
    assert [each["name"] for each in json.loads(done.stdout)["clusters"]] == ["own"]
