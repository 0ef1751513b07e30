"""What enrolling and unenrolling change, as JSON merge patches. No I/O.

Each function looks at the object as it is now and returns only what is still missing, so a run
can be cut short anywhere and repeated.
"""

import base64
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal, get_args
from urllib.parse import urlsplit

from gateway.config.checks import leads_back
from gateway.config.schema import ListenerSettings
from gateway.config.values import Server, parse_server
from gateway.errors import CommandError
from gateway.karmada.model import bundles
from gateway.karmada.model.annotations import (
    ADDED_CAS,
    CA_ADDED_AT,
    ENDPOINT,
    ENROLL_LABEL,
    ENROLMENT,
    MODE,
    PROXY_URL,
    ROUTE_SINCE,
    ROUTE_URL,
)
from gateway.karmada.model.objects import ClusterObject, Json, Trust
from gateway.text import printable
from gateway.tls.certificates import timestamp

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
    """Takes out the CAs that enrolment added, except those to keep."""
    stale = trust.added.difference(bundles.read(keep))
    return _secret_patch(trust, Trust(bundles.remove(trust.bundle, stale), trust.added - stale))


def record(cluster: ClusterObject, route: GatewayRoute) -> Json:
    """Notes what `switch` will overwrite, where the gateway looks first."""
    own = own_spec(cluster)
    names = {"apiEndpoint": ENDPOINT, "proxyURL": PROXY_URL}
    wanted = {MODE: route.mode, **{names[key]: own[key] for key in route.spec(cluster.name)}}
    changes = {key: value for key, value in wanted.items() if cluster.annotations.get(key) != value}
    return {"metadata": {"annotations": changes}} if changes else {}


def unrecord(cluster: ClusterObject, before: ClusterObject) -> Json:
    """Undoes `record`."""
    earlier = {key: before.annotations.get(key) for key in ENROLMENT}
    changes = {k: value for k, value in earlier.items() if cluster.annotations.get(k) != value}
    return {"metadata": {"annotations": changes}} if changes else {}


def switch(cluster: ClusterObject, route: GatewayRoute) -> Json:
    if record(cluster, route):
        raise CommandError(f"{cluster.name} was edited meanwhile; run this again")
    patch = _spec_patch(cluster, route.spec(cluster.name))
    notes = {}
    if patch and cluster.route_url != route.url:
        notes = {"metadata": {"annotations": {ROUTE_URL: route.url, ROUTE_SINCE: _now()}}}
    return notes if cluster.pulls else patch | notes  # a pull member's agent sets its spec


def combined(first: Json, second: Json) -> Json:
    """One merge patch that does both. They must not set the same value."""
    shared = {key: combined(first[key], second[key]) for key in first.keys() & second.keys()}
    return first | second | shared


def is_complete(
    cluster: ClusterObject, trust: Trust | None, route: GatewayRoute, ca: bytes
) -> bool:
    """Whether enrolling would change nothing."""
    if record(cluster, route) or switch(cluster, route):
        return False
    if cluster.insecure or trust is None:
        return cluster.insecure
    return not (add_trust(trust, ca) or drop_trust(trust, keep=ca))


def restore(cluster: ClusterObject) -> Json:
    """In one patch, so that the member's own address is never lost."""
    notes = [key for key in ENROLMENT if key in cluster.annotations]
    if cluster.route_url:
        notes += [ROUTE_URL, ROUTE_SINCE]
    metadata: Json = {"annotations": dict.fromkeys(notes)} if notes else {}
    if cluster.enroll_label is not None:  # or `reconcile` would enroll it again
        metadata["labels"] = {ENROLL_LABEL: None}
    patch = _spec_patch(cluster, own_spec(cluster))
    return patch | {"metadata": metadata} if metadata else patch


def check_restorable(
    cluster: ClusterObject, trust: Trust | None, listeners: Sequence[ListenerSettings]
) -> None:
    """Raises CommandError if the spec leads to the gateway, and its former value is lost."""
    own, name = own_spec(cluster), cluster.name
    endpoint, proxy = own["apiEndpoint"], own["proxyURL"]
    annotate = f"record it with `kubectl annotate --overwrite cluster {name}"
    recorded = ENDPOINT in cluster.annotations and endpoint != cluster.api_endpoint
    gateways = filter(None, (cluster.route_url, current_route(cluster)))
    if (
        any(endpoint.startswith(f"{url}/") for url in gateways)
        or (_GATEWAY_ENDPOINT.fullmatch(endpoint) and not recorded)
        or is_listener(endpoint, listeners)
    ):
        raise CommandError(
            f"spec.apiEndpoint of {name} points at the gateway, and the member's own address is "
            f"not recorded; {annotate} {ENDPOINT}=URL`, and run this again"
        )
    was_enrolled = cluster.mode == "connect" or (not cluster.mode and trust and trust.added)
    unrecorded = was_enrolled and PROXY_URL not in cluster.annotations
    if proxy and (unrecorded or proxy == cluster.route_url or is_listener(proxy, listeners)):
        raise CommandError(
            f"spec.proxyURL of {name} may be the gateway, and the member's own proxy is not "
            f"recorded; {annotate} {MODE}=connect {PROXY_URL}=URL` (empty for none), "
            "and run this again"
        )


def is_listener(url: str, listeners: Sequence[ListenerSettings]) -> bool:
    """Whether this URL is plainly that of one of these listeners."""
    try:
        parts = urlsplit(url)
        server = Server(parts.hostname or "", parts.port or (80 if parts.scheme == "http" else 443))
    except ValueError:
        return False
    return any(leads_back(server, each) for each in listeners)


def spec_differs(cluster: ClusterObject, spec: dict[str, str]) -> bool:
    return bool(_spec_patch(cluster, spec))


def agent_flags(cluster: ClusterObject, spec: dict[str, str]) -> list[str]:
    """karmada-agent overwrites both fields at each start, so a pull cluster changes by these."""
    flags = {"apiEndpoint": "--cluster-api-endpoint", "proxyURL": "--proxy-server-address"}
    changes = _spec_patch(cluster, spec).get("spec", {})
    return [f"{flags[key]}={value or ''}" for key, value in changes.items()]


def _now() -> str:
    return timestamp(datetime.now(UTC))


def _spec(cluster: ClusterObject) -> dict[str, str]:
    return {"apiEndpoint": cluster.api_endpoint, "proxyURL": cluster.proxy_url}


def _spec_patch(cluster: ClusterObject, wanted: dict[str, str]) -> Json:
    changes = {key: value or None for key, value in wanted.items() if _spec(cluster)[key] != value}
    return {"spec": changes} if changes else {}


def _secret_patch(before: Trust, after: Trust) -> Json:
    if before == after:
        return {}
    notes = {ADDED_CAS: ",".join(sorted(after.added)) or None}
    if after.added - before.added or not after.added:
        notes[CA_ADDED_AT] = _now() if after.added else None
    return {
        "metadata": {"annotations": notes},
        "data": {"caBundle": base64.b64encode(after.bundle).decode()},
    }
