"""The few fields of Karmada's objects that we keep. Tokens are not among them."""

import base64
import contextlib
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, NamedTuple
from urllib.parse import quote

from gateway.karmada.model import annotations, audit_summary
from gateway.karmada.model.audit_summary import AuditSummary
from gateway.kube.translate.objects.capabilities import LABEL_PREFIX

Json = dict[str, Any]

API_VERSION = "cluster.karmada.io/v1alpha1"
CLUSTERS = f"/apis/{API_VERSION}/clusters"
CONTROLLER_FINALIZER = "karmada.io/cluster-controller"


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

    @property
    def query(self) -> dict[str, str]:
        """Selects it alone from its collection."""
        return {"fieldSelector": f"metadata.name={self.name}"}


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
    enroll_label: str | None = None
    route_url: str = field(default="", repr=False)
    route_since: datetime | None = None
    ready: str = ""  # True, False or Unknown; empty until a controller has seen the Cluster
    ready_reason: str = ""
    kubernetes_version: str = ""  # as Karmada last saw it
    # These two are not compared, as their changes are no reason to judge or enroll it again.
    capabilities: dict[str, str] = field(default_factory=dict, compare=False)  # our labels
    audit: AuditSummary | None = field(default=None, compare=False)

    @property
    def mode(self) -> str | None:
        """The mode that it is enrolled in."""
        return self.annotations.get(annotations.MODE)

    @property
    def repairs_manually(self) -> bool:
        """True for a mistyped value too: a repair rolls workloads, so it needs a plain consent."""
        wish = self.annotations.get(annotations.REPAIR, annotations.REPAIR_AUTO)
        return wish.strip() != annotations.REPAIR_AUTO

    @property
    def has_no_endpoint(self) -> bool:
        """A pull member that Karmada never connects to, which is the agent's default."""
        return self.pulls and not (self.api_endpoint or self.annotations.get(annotations.ENDPOINT))

    @classmethod
    def of(cls, cluster: Json) -> "ClusterObject":
        metadata, spec = cluster["metadata"], _section(cluster, "spec")
        secret = _section(spec, "secretRef")
        ref = SecretRef(str(secret.get("namespace", "")), str(secret.get("name", "")))
        written, labels = _section(metadata, "annotations"), _section(metadata, "labels")
        status = _section(cluster, "status")
        conditions = {each.get("type"): each for each in status.get("conditions") or ()}
        ready = conditions.get("Ready", {})
        # A controller that is stuck on a member never writes its first condition.
        unwritten = "Unknown" if CONTROLLER_FINALIZER in (metadata.get("finalizers") or ()) else ""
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
            enroll_label=labels.get(annotations.ENROLL_LABEL),
            route_url=written.get(annotations.ROUTE_URL, ""),
            route_since=read_time(written.get(annotations.ROUTE_SINCE)),
            ready=str(ready.get("status") or unwritten),
            ready_reason=str(ready.get("reason") or ""),
            kubernetes_version=str(status.get("kubernetesVersion") or ""),
            capabilities={k: v for k, v in labels.items() if k.startswith(LABEL_PREFIX)},
            audit=AuditSummary.from_annotation(written.get(audit_summary.ANNOTATION)),
        )


@dataclass(frozen=True, slots=True)
class Trust:
    """Whom Karmada accepts as a member, from that member's Secret."""

    bundle: bytes
    added: frozenset[str] = frozenset()  # the fingerprints of the CAs that enrolment put there
    added_at: datetime | None = field(default=None, compare=False)

    @classmethod
    def of(cls, secret: Json) -> "Trust":
        written = _section(secret["metadata"], "annotations")
        added = frozenset(filter(None, written.get(annotations.ADDED_CAS, "").split(",")))
        bundle = base64.b64decode(_section(secret, "data").get("caBundle") or "")
        return cls(bundle, added, read_time(written.get(annotations.CA_ADDED_AT)))


def read_time(text: str | None) -> datetime | None:
    with contextlib.suppress(ValueError, OverflowError):
        return datetime.fromisoformat(text or "").astimezone(UTC)
    return None


def _section(parent: Json, key: str) -> Json:
    value = parent.get(key)
    return value if isinstance(value, dict) else {}
