import json

import pytest

from gateway.install.installation import updated
from gateway.install.karmada import objects
from gateway.install.member import manifests
from gateway.kube.api.versions import read_release
from gateway.kube.schema.client_side_apply import as_applied


def release(minor):
    version = {"major": "1", "minor": str(minor), "gitVersion": f"v1.{minor}.0"}
    return read_release(json.dumps(version).encode())


@pytest.mark.parametrize(("minor", "confined"), [(16, False), (22, False), (23, True), (34, True)])
def test_no_seccomp_profile_is_asked_of_a_runtime_that_may_refuse_threads(minor, confined):
    made = objects.in_host("fleet", "sg:1", (), release(minor))
    made.append(manifests.deployment(release(minor)))
    deployments = [json.dumps(each) for each in made if each["kind"] == "Deployment"]
    assert ["seccomp" in each for each in deployments] == [confined] * 3


def test_an_upgraded_member_gets_the_profile_beside_the_users_own_ids():
    live, wanted = (as_applied(manifests.deployment(release(n)), "a") for n in (22, 23))
    live["spec"]["template"]["spec"]["securityContext"] = {"runAsNonRoot": True, "runAsUser": 7}
    assert updated(live, wanted)["spec"]["template"]["spec"]["securityContext"] == {
        "runAsNonRoot": True,
        "runAsUser": 7,
        "seccompProfile": {"type": "RuntimeDefault"},
    }
