"""A kubeconfig for callers: every cluster, through the gateway."""

import base64
from dataclasses import dataclass
from typing import Any

from gateway.config.schema import ListenerSettings
from gateway.config.values import EVERY_INTERFACE
from gateway.credentials.kubeconfig import Context
from gateway.text import join_address
from gateway.tls.certificates import KeyPair

# The keys of a kubeconfig's user whose effect is a header, and so reaches the member.
_PASSING_KEYS = (
    *("token", "tokenFile", "username", "password", "auth-provider"),
    *("as", "as-uid", "as-groups", "as-user-extra"),
)
NO_CREDENTIAL = {"token": "none"}  # with no user at all, kubectl would ask for a password


def _data(pem: bytes) -> str:
    return base64.b64encode(pem).decode()


def listener_url(listener: ListenerSettings) -> str:
    host = listener.address.host
    if host in EVERY_INTERFACE:
        host = next(iter(listener.tls.hosts), "127.0.0.1")
    return f"https://{join_address(host, listener.address.port)}"


def certificate_user(pair: KeyPair) -> dict[str, Any]:
    return {"client-certificate-data": _data(pair.chain), "client-key-data": _data(pair.key)}


def passing_user(context: Context) -> dict[str, Any]:
    values = context.user.values if context.user else {}
    return {key: values[key] for key in _PASSING_KEYS if key in values}


@dataclass
class ExportedCluster:
    name: str
    user: dict[str, Any]
    context_name: str
    namespace: str | None = None
    server_name: str | None = None


def build_kubeconfig(
    targets: list[ExportedCluster], url: str, trust: bytes | None, current: str
) -> dict[str, Any]:
    clusters, users, contexts = [], [], []
    for target in targets:
        name = f"skewgate-{target.name}"  # so that it merges with the original file
        cluster = {"server": f"{url}/clusters/{target.name}"}
        if trust:
            cluster["certificate-authority-data"] = _data(trust)
        if target.server_name:
            cluster["tls-server-name"] = target.server_name
        context = {"cluster": name, "user": name}
        if target.namespace:
            context["namespace"] = target.namespace
        clusters.append({"name": name, "cluster": cluster})
        users.append({"name": name, "user": dict(target.user)})
        contexts.append({"name": target.context_name, "context": context})
    names = [target.context_name for target in targets]
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": current if current in names else names[0],
        "clusters": clusters,
        "users": users,
        "contexts": contexts,
    }
