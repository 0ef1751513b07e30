"""`kubectl --as` in mode impersonate. No caller gains a right: the member itself is the judge."""

import contextlib
import json

import pytest

from tests.lab.cluster import ADMIN_TOKEN
from tests.lab.gateway import Gateway
from tests.lab.kubectl import Kubectl
from tests.wire.peers import connect

RBAC = "rbac.authorization.k8s.io"
SECRETS = "/api/v1/namespaces/kube-system/secrets"
ACCOUNT = "system:serviceaccount:default:robot"
AS_AL = "Impersonate-User: as-al"


def grant(member, name, subject, *rules):
    keys = ("verbs", "apiGroups", "resources", "resourceNames")
    rules = [dict(zip(keys, ([each] for each in rule), strict=False)) for rule in rules]
    member.create(f"/apis/{RBAC}/v1/clusterroles", {"metadata": {"name": name}, "rules": rules})
    binding = {
        "metadata": {"name": name},
        "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": name},
        "subjects": [{"apiGroup": RBAC, "kind": subject[0], "name": subject[1]}],
    }
    member.create(f"/apis/{RBAC}/v1/clusterrolebindings", binding)


@pytest.fixture(scope="module")
def member(old_or_new_member):
    member = old_or_new_member
    grant(member, "as-reader", ("User", "as-al"), ("list", "", "secrets"))
    grant(
        member,
        "as-support",
        ("Group", "as-support"),
        ("impersonate", "", "users", "as-al"),
        ("impersonate", "", "groups", "team"),
        ("impersonate", "", "serviceaccounts", "robot"),
        ("impersonate", "authentication.k8s.io", "userextras/example.com/scope", "view"),
        ("impersonate", "authentication.k8s.io", "uids", "7"),
    )
    grant(member, "as-narrow", ("User", "as-narrow"), ("impersonate", "", "users"))
    member.wait_for_right("as-narrow", verb="impersonate", resource="users")
    return member


@pytest.fixture(scope="module")
def jo(member):
    """The member trusts this certificate too, so it can be asked directly."""
    return member.authority.issue(
        "as-jo", groups=["as-support", "system:authenticated"], client=True
    )


@pytest.fixture(scope="module")
def gateway(member, tmp_path_factory):
    folder = tmp_path_factory.mktemp("gateway")
    (folder / "token").write_text(ADMIN_TOKEN)
    narrow = member.authority.issue("as-narrow", client=True)
    on = {"mode": "impersonate", "allowImpersonation": True}
    auths = {
        "off": {"mode": "impersonate", "tokenFile": "token"},
        "on": on | {"tokenFile": "token"},
        "narrow": on | {"certFile": narrow.cert_file, "keyFile": narrow.key_file},
    }
    config = {
        "listeners": [{"tls": {"clientCAFile": member.ca_file}}],
        "clusters": [member.cluster(name, auth=auth) for name, auth in auths.items()],
    }
    gateway = Gateway(folder, config).start()
    yield gateway
    gateway.kill()


def ask(server, prefix, headers, pair):
    with contextlib.closing(connect(server.port, server.ca_file, pair=pair)) as caller:
        return caller.ask("GET", prefix + SECRETS, *headers)


def test_kubectl_as_works_for_reads_and_writes(gateway, jo, tmp_path):
    kubectl = Kubectl(tmp_path, gateway.url("on"), gateway.ca_file, cert=jo)
    assert 'User "as-jo" cannot list' in kubectl.run("get", "secrets", check=False).stderr
    kubectl.run("--as", "as-al", "get", "secrets")
    refusal = kubectl.run("--as", "as-al", "create", "namespace", "as-al", check=False).stderr
    assert 'User "as-al" cannot create' in refusal
    refusal = kubectl.run("--as", "root", "get", "secrets", check=False).stderr
    assert 'User "as-jo" cannot impersonate users "root"' in refusal


def test_it_is_off_by_default(gateway, jo):
    answer = ask(gateway, "/clusters/off", [AS_AL], jo)
    assert answer.status == 403
    assert "set auth.allowImpersonation" in answer.complaint


@pytest.mark.parametrize(
    ("headers", "is_allowed"),
    [
        ([AS_AL], True),
        ([AS_AL, "impersonate-group: team"], True),
        ([AS_AL, "Impersonate-Extra-Example.com%2Fscope: view"], True),
        ([AS_AL, "Impersonate-Uid: 7"], True),
        ([f"Impersonate-User: {ACCOUNT}"], True),
        (["Impersonate-User: root"], False),
        (["Impersonate-User: as-jo"], False),
        ([f"Impersonate-User: {ACCOUNT}2"], False),
        (["Impersonate-User: system:serviceaccount:Not_Valid:robot"], False),
        ([AS_AL, "Impersonate-Group: team", "Impersonate-Group: system:masters"], False),
        ([AS_AL, "Impersonate-Group: team,system:masters"], False),
        ([AS_AL, "Impersonate-Extra-Example.com%2Fscope: admin"], False),
        ([AS_AL, "Impersonate-Extra-Other: view"], False),
        ([AS_AL, "Impersonate-Group: system:masters", "Connection: Impersonate-Group"], False),
    ],
)
def test_the_gateway_allows_what_the_member_would(gateway, member, jo, headers, is_allowed):
    direct, ours = ask(member, "", headers, jo), ask(gateway, "/clusters/on", headers, jo)
    assert ours.status == direct.status
    for answer in (direct, ours):
        assert (
            "cannot impersonate" not in json.loads(answer.body).get("message", "")
        ) == is_allowed


@pytest.mark.parametrize(
    "headers",
    [
        ["Impersonate-User: "],
        ["Impersonate-User: ", AS_AL],
        [AS_AL, "Impersonate-User: root"],
        ["Impersonate-Group: team"],
        ["Impersonate-Uid: 7"],
        [AS_AL, "Impersonate-Later: x"],
        [AS_AL, "Impersonate-Extra-%zz: view"],
        [AS_AL, "Impersonate-Extra-%ff: view"],
        [AS_AL, *["Impersonate-Group: team"] * 64],
    ],
)
def test_what_could_leave_the_gateways_own_rights_in_force_is_refused(gateway, jo, headers):
    answer = ask(gateway, "/clusters/on", headers, jo)
    assert (answer.status, answer.complaint[:9]) == (400, "skewgate:")


def test_a_uid_needs_its_own_right(gateway, jo):
    assert ask(gateway, "/clusters/on", [AS_AL, "Impersonate-Uid: 8"], jo).status == 403


def test_a_stranger_gains_nothing_from_another_callers_review(gateway, member, jo):
    assert ask(gateway, "/clusters/on", [AS_AL], jo).status == 200
    namesake = member.authority.issue("as-jo", client=True)
    assert ask(gateway, "/clusters/on", [AS_AL], namesake).status == 403
    assert ask(gateway, "/clusters/on", [AS_AL], None).status == 403


def test_a_review_that_cannot_be_made_allows_nothing(gateway, jo):
    answer = ask(gateway, "/clusters/narrow", [AS_AL], jo)
    assert answer.status == 503
    assert "create subjectaccessreviews" in answer.complaint
