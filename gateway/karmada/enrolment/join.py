"""Joining a push member with the gateway already in its path, so that nothing needs a restart.

The objects and their names are those of `karmadactl join`, so `karmadactl unjoin` removes them.
The Cluster is created last, and points at the gateway from its first moment: a controller that
has once seen the direct route keeps it.
"""

import asyncio
import base64
import contextlib
import ssl
from collections.abc import AsyncIterator, Callable

from gateway.config.schema import MemberTls
from gateway.config.values import parse_server
from gateway.errors import CommandError
from gateway.karmada.client.answers import ApiError, describe_failure
from gateway.karmada.client.api import Api, cluster_of, with_password
from gateway.karmada.enrolment.editor import Editor
from gateway.karmada.enrolment.enroller import Enroller
from gateway.karmada.enrolment.reach import ATTEMPT_SECONDS, check_reach
from gateway.karmada.enrolment.route import EnrollOptions, choose_route
from gateway.karmada.model import patches
from gateway.karmada.model.annotations import CA_ADDED_AT, ROUTE_SINCE
from gateway.karmada.model.labels import relabel
from gateway.karmada.model.objects import (
    API_VERSION,
    CLUSTERS,
    ClusterObject,
    Json,
    SecretRef,
    Trust,
)
from gateway.karmada.model.patches import GatewayRoute
from gateway.kube.api.versions import read_release
from gateway.kube.codec.documents import dump
from gateway.kube.codec.patches import merge_patch
from gateway.tls.policy import client_context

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
    options: EnrollOptions,
    annotations: dict[str, str],
    say: Callable[[str], None],
) -> None:
    """It can be interrupted and repeated. Raises CommandError."""
    route = choose_route(ClusterObject(name), options)
    cluster_id = (await member.request("GET", "/api/v1/namespaces/kube-system"))["metadata"]["uid"]
    secret, impersonator = SecretRef(NAMESPACE, name), SecretRef(NAMESPACE, f"{name}-impersonator")
    if cluster := await _find_joined(karmada, name, cluster_id):
        if not patches.current_route(ClusterObject.of(cluster)):
            raise CommandError(f"{name} is joined already; run `skewgate karmada enroll {name}`")
        say(f"{name} is joined already.")
        await _hand_over(karmada, cluster, secret, impersonator)
        result = await Enroller(karmada, name, say, dry_run=False).enroll(options)
        if result.restart:
            say(f"Restart these where you run them: {', '.join(result.restart)}.")
        return

    wanted = _enrolled_cluster(member, name, cluster_id, route, annotations)
    wanted["spec"] |= {
        "secretRef": secret._asdict(),
        "impersonatorSecretRef": impersonator._asdict(),
    }
    patches.check_fit(ClusterObject.of(wanted), route)
    if route.mode == "standalone" and options.timeout is not None:
        await _check_certificate(route, options)
    release = read_release(dump(await member.request("GET", "/version")))
    wanted = merge_patch(wanted, relabel(ClusterObject.of(wanted), release))
    own, impersonating = await _obtain_credentials(member, name)
    say(f"Made Karmada's service accounts on the member, in the namespace {NAMESPACE}.")

    await _ensure(karmada, "/api/v1/namespaces", _object(NAMESPACE))
    data = {"caBundle": own.get("ca.crt", ""), "token": own["token"]}
    trust = patches.add_trust(Trust(base64.b64decode(data["caBundle"])), options.ca)
    # No controller has an older bundle, so there is no restart to wait for.
    trust = merge_patch(trust, {"metadata": {"annotations": {CA_ADDED_AT: None}}})
    async with _withdrawing_ca_on_failure(karmada, secret):
        await _put_secret(karmada, secret, merge_patch({"data": data}, trust))
        await _put_secret(karmada, impersonator, {"data": {"token": impersonating["token"]}})
        cluster = await karmada.request("POST", CLUSTERS, wanted)
        say(f"Joined {name}, enrolled in mode {route.mode}.")
        await _hand_over(karmada, cluster, secret, impersonator)
        if options.timeout is not None:
            url = str(cluster_of(member.context()).server[0])
            via = await options.via_for(route)
            await check_reach(name, url, route, options.ca, via, options.timeout)
            say(f"The gateway reaches {name}. No restart is needed.")


async def _check_certificate(route: GatewayRoute, options: EnrollOptions) -> None:
    """The gateway has no route to the member yet, but its certificate shows a wrong CA already."""
    gateway = parse_server(route.url)
    address = await options.via_for(route) or gateway
    context = client_context(MemberTls().policy, options.ca)
    try:
        async with asyncio.timeout(ATTEMPT_SECONDS):
            _, writer = await asyncio.open_connection(
                address.host, address.port, ssl=context, server_hostname=gateway.host
            )
    except ssl.SSLCertVerificationError as error:
        fault = f"its certificate is refused ({error.verify_message}); check that the CA is this "
        fault += "gateway's, and the name is in its listener's tls.hosts"
    except OSError as error:
        fault = (
            f"{describe_failure(error)}; check --gateway-url, or name a forwarded port with --via"
        )
    else:
        writer.transport.abort()
        return
    raise CommandError(f"{options.via or route.url}: {fault}\nNothing is changed.")


@contextlib.asynccontextmanager
async def _withdrawing_ca_on_failure(karmada: Api, secret: SecretRef) -> AsyncIterator[None]:
    """Also when cancelled. The Cluster stays: deleting one removes what was propagated to it."""
    try:
        yield
    except BaseException as error:
        outcome = "Karmada does not trust the CA."
        try:
            editor = Editor(karmada, f"Secret {secret}", secret.path, Trust.of, dry_run=False)
            await editor.change(patches.drop_trust)
        except CommandError as failure:
            if not (isinstance(failure, ApiError) and failure.status == 404):
                outcome = f"The CA may still be in the Secret {secret}: {failure}."
        if isinstance(error, CommandError):
            raise CommandError(f"{error}\n{outcome} Run this again to finish.") from None
        raise


async def _hand_over(karmada: Api, cluster: Json, *secrets: SecretRef) -> None:
    """So that they are deleted with the Cluster."""
    name, uid = cluster["metadata"]["name"], cluster["metadata"]["uid"]
    owner = {"apiVersion": API_VERSION, "kind": "Cluster", "name": name, "uid": uid}
    owned = {"metadata": {"ownerReferences": [owner | {"controller": True}]}}
    for each in secrets:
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
