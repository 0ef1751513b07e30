"""The few fields of Karmada's objects that we keep. Status and tokens are not among them."""

import base64
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import quote

from gateway.karmada import annotations
from gateway.karmada.api import Json

API_VERSION = "cluster.karmada.io/v1alpha1"
CLUSTERS = f"/apis/{API_VERSION}/clusters"


def cluster_path(name: str) -> str:
    return f"{CLUSTERS}/{quote(name, safe='')}"


class SecretRef(NamedTuple):
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def collection(self) -> str:
        return f"/api/v1/namespaces/{quote(self.namespace, safe='')}/secrets"

    @property
    def path(self) -> str:
        return f"{self.collection}/{quote(self.name, safe='')}"


@dataclass(frozen=True, slots=True)
class ClusterObject:
    name: str
    uid: str = ""
    annotations: dict[str, str] = field(default_factory=dict, repr=False)  # only ours
    api_endpoint: str = ""
    proxy_url: str = field(default="", repr=False)
    proxy_header: dict[str, str] = field(default_factory=dict, repr=False)
    secret: SecretRef | None = None
    insecure: bool = False
    pulls: bool = False

    @classmethod
    def of(cls, cluster: Json) -> "ClusterObject":
        metadata, spec = cluster["metadata"], _section(cluster, "spec")
        secret = _section(spec, "secretRef")
        ref = SecretRef(str(secret.get("namespace", "")), str(secret.get("name", "")))
        written = _section(metadata, "annotations")
        return cls(
            name=metadata["name"],
            uid=metadata.get("uid", ""),
            annotations={k: v for k, v in written.items() if k.startswith(annotations.PREFIX)},
            api_endpoint=str(spec.get("apiEndpoint") or ""),
            proxy_url=str(spec.get("proxyURL") or ""),
            proxy_header=_section(spec, "proxyHeader"),
            secret=ref if secret else None,
            insecure=spec.get("insecureSkipTLSVerification") is True,
            pulls=spec.get("syncMode") == "Pull",
        )


@dataclass(frozen=True, slots=True)
class Trust:
    """Whom Karmada accepts as a member, from that member's Secret."""

    bundle: bytes
    added: frozenset[str] = frozenset()  # the fingerprints of the CAs that enrolment put there

    @classmethod
    def of(cls, secret: Json) -> "Trust":
        added = _section(secret["metadata"], "annotations").get(annotations.ADDED_CAS, "")
        bundle = base64.b64decode(_section(secret, "data").get("caBundle") or "")
        return cls(bundle, frozenset(filter(None, added.split(","))))


def _section(parent: Json, key: str) -> Json:
    value = parent.get(key)
    return value if isinstance(value, dict) else {}
