"""Joining a push member with the gateway already in its path, so that nothing needs a restart.

The objects and their names are those of `karmadactl join`, so `karmadactl unjoin` removes them.
The Cluster is created last, and points at the gateway from its first moment: a controller that
has once seen the direct route keeps it.
"""

import asyncio
import base64
from collections.abc import Callable

from gateway.errors import CommandError
from gateway.karmada.client.answers import ApiError
from gateway.karmada.client.api import Api, cluster_of, with_password
from gateway.karmada.model import patches
from gateway.karmada.model.annotations import CA_ADDED_AT, ROUTE_SINCE
from gateway.karmada.model.objects import (
    API_VERSION,
    CLUSTERS,
    ClusterObject,
    Json,
    SecretRef,
    Trust,
)
from gateway.karmada.model.patches import GatewayRoute
from gateway.kube.codec.patches import merge_patch

NAMESPACE = "karmada-cluster"
TOKEN_SECONDS = 30
_RBAC = "/apis/rbac.authorization.k8s.io/v1"
_EVERY_RIGHT = [
    {"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]},
    {"nonResourceURLs": ["*"], "verbs": ["get"]},
]


async def join(
    karmada: Api,
    member: Api,
    name: str,
    route: GatewayRoute,
    ca: bytes,
    annotations: dict[str, str],
    say: Callable[[str], None],
) -> None:
    """It can be interrupted and repeated. Raises CommandError."""
    cluster_id = (await member.request("GET", "/api/v1/namespaces/kube-system"))["metadata"]["uid"]
    cluster = await _find_joined(karmada, name, cluster_id)
    secret, impersonator = SecretRef(NAMESPACE, name), SecretRef(NAMESPACE, f"{name}-impersonator")
    if cluster is None:
        wanted = _enrolled_cluster(member, name, cluster_id, route, annotations)
        wanted["spec"] |= {
            "secretRef": secret._asdict(),
            "impersonatorSecretRef": impersonator._asdict(),
        }
        patches.check_fit(ClusterObject.of(wanted), route)
        own, impersonating = await _obtain_credentials(member, name)
        say(f"Made Karmada's service accounts on the member, in the namespace {NAMESPACE}.")

        await _ensure(karmada, "/api/v1/namespaces", _object(NAMESPACE))
        data = {"caBundle": own.get("ca.crt", ""), "token": own["token"]}
        trust = patches.add_trust(Trust(base64.b64decode(data["caBundle"])), ca)
        # No controller has an older bundle, so there is no restart to wait for.
        trust = merge_patch(trust, {"metadata": {"annotations": {CA_ADDED_AT: None}}})
        await _put_secret(karmada, secret, merge_patch({"data": data}, trust))
        await _put_secret(karmada, impersonator, {"data": {"token": impersonating["token"]}})
        cluster = await karmada.request("POST", CLUSTERS, wanted)
        say(f"Joined {name}, enrolled in mode {route.mode}.")
    elif not patches.current_route(ClusterObject.of(cluster)):
        raise CommandError(f"{name} is joined already; run `skewgate karmada enroll {name}`")
    else:
        say(f"{name} is joined and enrolled already.")

    uid = cluster["metadata"]["uid"]
    owner = {"apiVersion": API_VERSION, "kind": "Cluster", "name": name, "uid": uid}
    owned = {"metadata": {"ownerReferences": [owner | {"controller": True}]}}
    for each in (secret, impersonator):  # so that they are deleted with the Cluster
        await karmada.request("PATCH", each.path, owned)


async def _find_joined(karmada: Api, name: str, cluster_id: str) -> Json | None:
    async for cluster in karmada.items(CLUSTERS):
        other, same_member = cluster["metadata"]["name"], cluster["spec"].get("id") == cluster_id
        if same_member and other == name:
            return cluster
        if same_member:
            raise CommandError(f"this member is joined already, as {other}")
        if other == name:
            raise CommandError(f"another member is joined as {name}; choose another name")
    return None


def _enrolled_cluster(
    member: Api, name: str, cluster_id: str, route: GatewayRoute, annotations: dict[str, str]
) -> Json:
    own = cluster_of(member.context())
    spec: Json = {"syncMode": "Push", "id": cluster_id, "apiEndpoint": str(own.server[0])}
    if own.proxy_url:
        spec["proxyURL"] = with_password(own.proxy_url)
    if own.tls.insecure_skip_verify:
        spec["insecureSkipTLSVerification"] = True
    if own.tls.server_name:
        annotations = {"skewgate/tls-server-name": own.tls.server_name} | annotations
    metadata = {"name": name, "annotations": annotations}
    cluster: Json = {
        "apiVersion": API_VERSION,
        "kind": "Cluster",
        "metadata": metadata,
        "spec": spec,
    }
    for step in (patches.record, patches.switch):
        cluster = merge_patch(cluster, step(ClusterObject.of(cluster), route))
    cluster["metadata"]["annotations"].pop(ROUTE_SINCE, None)  # it has had no other route
    return cluster


async def _obtain_credentials(member: Api, name: str) -> tuple[Json, Json]:
    """The data of the token Secrets of Karmada's own account, and of its impersonator."""
    account = f"karmada-{name}"
    role = f"karmada-controller-manager:{account}"
    await _ensure(member, "/api/v1/namespaces", _object(NAMESPACE))
    await _ensure(member, f"{_RBAC}/clusterroles", _object(role, rules=_EVERY_RIGHT))
    binding = _object(
        role,
        roleRef={"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role},
        subjects=[{"kind": "ServiceAccount", "name": account, "namespace": NAMESPACE}],
    )
    await _ensure(member, f"{_RBAC}/clusterrolebindings", binding)
    return await _token_of(member, account), await _token_of(member, "karmada-impersonator")


async def _token_of(member: Api, account: str) -> Json:
    ref = SecretRef(NAMESPACE, account)
    await _ensure(member, f"/api/v1/namespaces/{NAMESPACE}/serviceaccounts", _object(account))
    secret = _object(account, type="kubernetes.io/service-account-token")
    secret["metadata"]["annotations"] = {"kubernetes.io/service-account.name": account}
    await _ensure(member, ref.collection, secret)
    for _ in range(TOKEN_SECONDS * 4):
        data: Json = (await member.request("GET", ref.path)).get("data") or {}
        if data.get("token"):
            return data
        await asyncio.sleep(0.25)
    raise CommandError(
        f"the member has put no token in its Secret {ref} in {TOKEN_SECONDS}s; "
        "check that its kube-controller-manager runs"
    )


async def _put_secret(karmada: Api, ref: SecretRef, contents: Json) -> None:
    """One that an interrupted join has left is brought up to date."""
    if not await _ensure(karmada, ref.collection, merge_patch(_object(ref.name), contents)):
        await karmada.request("PATCH", ref.path, contents)


async def _ensure(api: Api, collection: str, manifest: Json) -> bool:
    """Whether it had to be created."""
    try:
        await api.request("POST", collection, manifest)
    except ApiError as error:
        if error.status != 409:
            raise
        return False
    return True


def _object(name: str, **fields: object) -> Json:
    return {"metadata": {"name": name, "labels": {"karmada.io/system": "true"}}, **fields}
