"""What enrolling and unenrolling change, as JSON merge patches. No I/O.

Each function looks at the object as it is now and returns only what is still missing, so a run
can be cut short anywhere and repeated.
"""

import base64
import re
from dataclasses import dataclass
from typing import Literal, get_args

from gateway.config.values import parse_server
from gateway.errors import CommandError
from gateway.karmada import bundles
from gateway.karmada.annotations import ADDED_CAS, ENDPOINT, ENROLMENT, MODE, PROXY_URL
from gateway.karmada.answers import Json
from gateway.karmada.objects import ClusterObject, Trust
from gateway.text import printable

Mode = Literal["standalone", "transparent", "connect"]
MODES: tuple[Mode, ...] = get_args(Mode)

_GATEWAY_ENDPOINT = re.compile(r"https://[^/]+/+clusters/+[^/]+/*")


@dataclass(frozen=True, slots=True)
class GatewayRoute:
    """How Karmada is to reach the gateway."""

    mode: Mode
    url: str = ""  # empty where the Cluster's spec stays as it is

    def spec(self, name: str) -> dict[str, str]:
        """The fields of spec that this route sets. An empty one is removed."""
        if self.mode == "standalone":
            # Without the last slash, `clusters/*` queries lose the name. The member's proxy is
            # now the gateway's business; proxyHeader can stay, as Karmada reads it only with one.
            return {"apiEndpoint": f"{self.url}/clusters/{name}/", "proxyURL": ""}
        return {"proxyURL": self.url} if self.url else {}


def current_route(cluster: ClusterObject) -> str:
    """The gateway's URL, if the Cluster's spec leads there."""
    recorded = cluster.annotations
    if ENDPOINT in recorded and cluster.api_endpoint != recorded[ENDPOINT]:
        url, found, rest = cluster.api_endpoint.rpartition(f"/clusters/{cluster.name}")
        return url if found and not rest.strip("/") else ""
    if recorded.get(MODE) == "connect" and recorded.get(PROXY_URL) not in (None, cluster.proxy_url):
        return cluster.proxy_url
    return ""


def own_spec(cluster: ClusterObject) -> dict[str, str]:
    """The member's own endpoint and proxy, wherever they are kept now."""
    recorded = cluster.annotations
    if not current_route(cluster):
        return _spec(cluster)
    return {
        "apiEndpoint": recorded.get(ENDPOINT, cluster.api_endpoint),
        "proxyURL": recorded.get(PROXY_URL, ""),
    }


def points_at_gateway(cluster: ClusterObject) -> bool:
    """Whether the spec leads to a gateway, even if the enrolment's annotations are gone."""
    if current_route(cluster) or (cluster.route_url and cluster.proxy_url == cluster.route_url):
        return True
    return _GATEWAY_ENDPOINT.fullmatch(cluster.api_endpoint) is not None


def check_fit(cluster: ClusterObject, route: GatewayRoute) -> None:
    """Raises CommandError if this route cannot work for this cluster."""
    name, own = cluster.name, own_spec(cluster)
    if (mode := cluster.annotations.get(MODE, route.mode)) != route.mode:
        raise CommandError(
            f"{name} is enrolled in mode {printable(mode)}; "
            f"run `skewgate karmada unenroll {name}` first"
        )
    try:
        server = parse_server(own["apiEndpoint"])
    except ValueError as error:
        fix = " (karmada-agent sets it from --cluster-api-endpoint)" if cluster.pulls else ""
        raise CommandError(f"spec.apiEndpoint of {name}: {error}{fix}") from None
    if route.mode == "standalone":
        gateway = parse_server(route.url)
        if (server.host, server.port) == (gateway.host, gateway.port):
            raise CommandError(
                f"spec.apiEndpoint of {name} is the gateway already, and the member's own address "
                f"is not recorded; put that in the annotation {ENDPOINT}"
            )
    elif route.url and own["proxyURL"] == route.url:
        raise CommandError(f"spec.proxyURL of {name} is the gateway already; remove it first")
    elif own["proxyURL"] and not route.url:
        raise CommandError(
            f"Karmada reaches {name} through its spec.proxyURL, which would bypass the gateway; "
            "use --mode standalone, or --mode connect with --gateway-url"
        )
    if cluster.secret is None and not cluster.insecure:
        fix = "start karmada-agent with --report-secrets=KubeCredentials,KubeImpersonator"
        raise CommandError(
            f"{name} has no spec.secretRef, so there is no caBundle to add our CA to; "
            + (fix if cluster.pulls else "set one")
        )


def add_trust(trust: Trust, ca: bytes) -> Json:
    if not bundles.members_only(trust.bundle, ca, trust.added):
        raise CommandError(
            "the Secret's caBundle holds no CA of the member's own, so the gateway could not "
            "verify the member; add that CA, and check that --ca-file is the gateway's"
        )
    present = bundles.read(trust.bundle)
    missing = {digest: each for digest, each in bundles.read(ca).items() if digest not in present}
    bundle = trust.bundle
    for certificate in missing.values():
        bundle = bundles.append(bundle, certificate)
    return _secret_patch(trust, Trust(bundle, trust.added.union(missing)))


def drop_trust(trust: Trust, keep: bytes = b"") -> Json:
    """Takes out the CAs that enrolment added, but for those to keep."""
    stale = trust.added.difference(bundles.read(keep))
    return _secret_patch(trust, Trust(bundles.remove(trust.bundle, stale), trust.added - stale))


def record(cluster: ClusterObject, route: GatewayRoute) -> Json:
    """Notes what `switch` will overwrite, where the gateway looks first."""
    own = own_spec(cluster)
    names = {"apiEndpoint": ENDPOINT, "proxyURL": PROXY_URL}
    wanted = {MODE: route.mode, **{names[key]: own[key] for key in route.spec(cluster.name)}}
    changes = {key: value for key, value in wanted.items() if cluster.annotations.get(key) != value}
    return {"metadata": {"annotations": changes}} if changes else {}


def switch(cluster: ClusterObject, route: GatewayRoute) -> Json:
    if record(cluster, route):
        raise CommandError(f"{cluster.name} was edited meanwhile; run this again")
    return _spec_patch(cluster, route.spec(cluster.name))


def restore(cluster: ClusterObject) -> Json:
    """In one patch, so that the member's own address is never lost."""
    notes = dict.fromkeys(key for key in ENROLMENT if key in cluster.annotations)
    patch = _spec_patch(cluster, own_spec(cluster))
    return patch | {"metadata": {"annotations": notes}} if notes else patch


def agent_flags(cluster: ClusterObject, spec: dict[str, str]) -> list[str]:
    """karmada-agent overwrites both fields at each start, so a pull cluster changes by these."""
    flags = {"apiEndpoint": "--cluster-api-endpoint", "proxyURL": "--proxy-server-address"}
    changes = _spec_patch(cluster, spec).get("spec", {})
    return [f"{flags[key]}={value or ''}" for key, value in changes.items()]


def _spec(cluster: ClusterObject) -> dict[str, str]:
    return {"apiEndpoint": cluster.api_endpoint, "proxyURL": cluster.proxy_url}


def _spec_patch(cluster: ClusterObject, wanted: dict[str, str]) -> Json:
    changes = {key: value or None for key, value in wanted.items() if _spec(cluster)[key] != value}
    return {"spec": changes} if changes else {}


def _secret_patch(before: Trust, after: Trust) -> Json:
    if before == after:
        return {}
    return {
        "metadata": {"annotations": {ADDED_CAS: ",".join(sorted(after.added)) or None}},
        "data": {"caBundle": base64.b64encode(after.bundle).decode()},
    }
