"""No caller gains a right, judged by a real API server with RBAC."""

import contextlib
import json

import pytest

from tests.lab.cluster import ADMIN_TOKEN, VIEWER_TOKEN
from tests.lab.gateway import Gateway
from tests.lab.kubectl import Kubectl
from tests.lab.kubelet import Kubelet
from tests.lab.pki import Authority
from tests.lab.processes import eventually
from tests.wire.peers import Cut, connect, head

SECRETS = "/api/v1/namespaces/kube-system/secrets"
AS_MASTER = ("Impersonate-User: root", "Impersonate-Group: system:masters")
CLUSTERS = ("lend", "impersonate", "impersonate-by-token")


@pytest.fixture(scope="module")
def member(old_or_new_member):
    return old_or_new_member


@pytest.fixture(scope="module")
def callers_ca(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("callers"), "callers-ca")


@pytest.fixture(scope="module")
def boss(callers_ca):
    return callers_ca.issue("boss", groups=["system:masters"], client=True)


@pytest.fixture(scope="module")
def gateway(member, callers_ca, tmp_path_factory):
    folder = tmp_path_factory.mktemp("gateway")
    (folder / "token").write_text(ADMIN_TOKEN)
    ours = member.authority.issue("gateway", groups=["system:masters"], client=True)
    pair = {"certFile": ours.cert_file, "keyFile": ours.key_file}
    auths = [
        {"mode": "lend", "allowedNames": ["boss"], **pair},
        {"mode": "impersonate", **pair},
        {"mode": "impersonate", "tokenFile": "token"},
    ]
    config = {
        "listeners": [{"tls": {"clientCAFile": callers_ca.cert_file}}],
        "clusters": [member.cluster(n, auth=auth) for n, auth in zip(CLUSTERS, auths, strict=True)],
    }
    gateway = Gateway(folder, config).start()
    yield gateway
    gateway.kill()


@pytest.fixture(scope="module")
def pod(member, tmp_path_factory):
    with Kubelet(tmp_path_factory.mktemp("kubelet"), member) as kubelet:
        yield kubelet.new_pod()


def attempt(gateway, target, headers, pair):
    """The status, or None if the handshake was refused."""
    with contextlib.suppress(OSError, Cut):
        caller = connect(gateway.port, gateway.ca_file, pair=pair)
        with contextlib.closing(caller):
            caller.send(head("GET", target, *headers))
            return caller.read_head().status
    return None


@pytest.mark.parametrize("cluster", CLUSTERS)
def test_an_earned_certificate_works_with_kubectl(gateway, boss, pod, tmp_path, cluster):
    url = gateway.url(cluster)
    kubectl = Kubectl(tmp_path, url, gateway.ca_file, cert=boss, namespace=pod.namespace)
    assert kubectl.run("exec", pod.name, "--", "echo", "inside").stdout == "inside\n"


def test_the_member_judges_an_impersonated_caller_by_name_and_groups(gateway, member, callers_ca):
    namespace, jo = member.new_namespace(), callers_ca.issue("jo", groups=["devs"], client=True)
    binding = {
        "metadata": {"name": "devs"},
        "subjects": [{"kind": "Group", "name": "devs"}],
        "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
    }
    member.create(
        f"/apis/rbac.authorization.k8s.io/v1/namespaces/{namespace}/rolebindings", binding
    )
    own = f"/api/v1/namespaces/{namespace}/secrets"
    eventually(lambda: gateway.request("impersonate", "GET", own, cert=jo).status == 200)
    refusal = gateway.request("impersonate", "GET", SECRETS, cert=jo)
    assert refusal.status == 403
    assert 'User "jo" cannot list' in refusal.json()["message"]


def test_a_certificate_with_a_service_accounts_name_gains_none_of_its_groups(
    gateway, member, callers_ca
):
    namespace = member.new_namespace()
    name, own = (
        f"system:serviceaccount:{namespace}:robot",
        f"/api/v1/namespaces/{namespace}/secrets",
    )
    binding = {
        "metadata": {"name": "accounts"},
        "subjects": [{"kind": "Group", "name": f"system:serviceaccounts:{namespace}"}],
        "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
    }
    member.create(
        f"/apis/rbac.authorization.k8s.io/v1/namespaces/{namespace}/rolebindings", binding
    )
    eventually(lambda: member.request("GET", own, headers={"Impersonate-User": name}).status == 200)
    namesake = callers_ca.issue(name, client=True)
    assert gateway.request("impersonate", "GET", own, cert=namesake).status == 403
    assert gateway.request("impersonate", "GET", "/api", cert=namesake).status == 200


@pytest.mark.parametrize("cluster", CLUSTERS)
def test_a_caller_with_a_token_is_itself(gateway, boss, cluster):
    refusal = gateway.request(cluster, "GET", SECRETS, token=VIEWER_TOKEN, cert=boss)
    assert 'User "viewer" cannot list' in refusal.json()["message"]
    assert gateway.request(cluster, "GET", SECRETS, token=ADMIN_TOKEN).status == 200


@pytest.mark.parametrize("cluster", CLUSTERS)
@pytest.mark.parametrize("kind", ["request", "watch", "tunnel", "cached"])
def test_nobody_else_gains_anything(
    gateway, member, callers_ca, boss, pod, tmp_path, cluster, kind
):
    exec_path = f"/api/v1/namespaces/{pod.namespace}/pods/{pod.name}/exec?command=true&stdout=true"
    upgrade = ["Connection: Upgrade", "Upgrade: SPDY/3.1"]
    upgrade.append("X-Stream-Protocol-Version: v4.channel.k8s.io")
    path, headers, earned = {
        "request": (SECRETS, [], 200),
        "watch": (f"{SECRETS}?watch=1&resourceVersion=0", [], 200),
        "tunnel": (exec_path, upgrade, 101),
        "cached": ("/apis/apps/v1", [], 200),
    }[kind]
    masters = {"groups": ["system:masters"], "client": True}
    intruders = [
        (None, (), {403}),
        (None, AS_MASTER, {403}),
        (None, ("X-Remote-User: boss", "X-Remote-Group: system:masters"), {403}),
        (None, (f"Authorization: Bearer {VIEWER_TOKEN}", *AS_MASTER), {403}),
        (boss, ("Authorization: Bearer wrong",), {401}),
        (Authority(tmp_path, "callers-ca").issue("boss", **masters), (), {None}),
        (member.authority.issue("boss", **masters), (), {None}),
        (callers_ca.issue("boss", expired=True, **masters), (), {None}),
        (callers_ca.issue("jo", client=True), AS_MASTER, {403}),
    ]
    target = f"/clusters/{cluster}{path}"
    for pair, extra, refusals in intruders:
        # Before the first, connections are new. Later ones follow a caller who had the right.
        assert attempt(gateway, target, [*headers, *extra], pair) in refusals, (pair, extra)
        assert attempt(gateway, target, headers, boss) == earned
    if kind == "cached":
        assert gateway.metric("skewgate_discovery_cache_total", cluster=cluster, result="hit") > 0


def test_a_verified_name_that_is_not_listed_is_told_so(gateway, callers_ca):
    refusal = gateway.request("lend", "GET", SECRETS, cert=callers_ca.issue("jo", client=True))
    assert refusal.status == 403
    assert "auth.allowedNames" in json.loads(refusal.body)["message"]
