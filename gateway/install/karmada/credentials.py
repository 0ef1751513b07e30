"""Kubeconfigs with which the pods reach karmada-apiserver, each as its own service account."""

import asyncio
import base64
import contextlib

import yaml

from gateway.config.files import Files
from gateway.config.values import parse_server
from gateway.errors import CommandError
from gateway.install.karmada.objects import token_secret
from gateway.install.manifests import file_of, object_path, title
from gateway.karmada.client.api import Api, cluster_of
from gateway.karmada.model.objects import Json
from gateway.tls.certificates import parse_trust

TOKEN_SECONDS = 30
APISERVER_PORT = 5443  # in Karmada's manifests, chart and operator, and in `karmadactl init`


async def apiserver_urls(host: Api, namespace: str) -> list[str]:
    """Of the Services in this namespace that look like karmada-apiserver's."""
    return [
        f"https://{name}.{namespace}.svc:{APISERVER_PORT}"
        async for service in host.items(f"/api/v1/namespaces/{namespace}/services")
        if (name := service["metadata"]["name"]).endswith("-apiserver")
        and any(each["port"] == APISERVER_PORT for each in service["spec"].get("ports", ()))
    ]


def server_in(kubeconfig_secret: Json | None) -> str | None:
    """The URL that an earlier install gave to the pods."""
    with contextlib.suppress(yaml.YAMLError, LookupError, TypeError, ValueError):
        config = yaml.safe_load(file_of(kubeconfig_secret, "kubeconfig"))
        return str(parse_server(str(config["clusters"][0]["cluster"]["server"])))
    return None


async def make_kubeconfig(karmada: Api, account: str, server: str) -> bytes:
    issued = await _wait_for_token(karmada, account)
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "karmada",
        "contexts": [{"name": "karmada", "context": {"cluster": "karmada", "user": account}}],
        "clusters": [{"name": "karmada", "cluster": _cluster(karmada, server, issued)}],
        "users": [{"name": account, "user": {"token": file_of(issued, "token").decode()}}],
    }
    return yaml.safe_dump(config, sort_keys=False).encode()


def _cluster(karmada: Api, server: str, issued: Json) -> Json:
    """The user's own way in may end at a proxy, so its CA is the first choice only for that URL."""
    own, cluster = cluster_of(karmada.context()), {"server": server}
    users_ca = Files().load(parse_trust, own.tls.ca_file) if own.tls.ca_file else own.tls.ca_data
    ca = file_of(issued, "ca.crt") or users_ca
    if server == str(own.server[0]) and not own.tls.insecure_skip_verify:
        ca = users_ca
        cluster |= {"tls-server-name": own.tls.server_name} if own.tls.server_name else {}
    return cluster | ({"certificate-authority-data": base64.b64encode(ca).decode()} if ca else {})


async def _wait_for_token(karmada: Api, account: str) -> Json:
    wanted = token_secret(account)
    for _ in range(TOKEN_SECONDS * 4):
        issued = await karmada.request("GET", object_path(wanted))
        if file_of(issued, "token"):
            return issued
        await asyncio.sleep(0.25)
    raise CommandError(
        f"Karmada has put no token in the {title(wanted)} in {TOKEN_SECONDS}s; check that its "
        "kube-controller-manager runs the controller serviceaccount-token, and run this again"
    )
