"""The objects of the gateway inside a member."""

from collections.abc import Sequence

from gateway.install import manifests, pods
from gateway.karmada.model.objects import Json
from gateway.kube.api.versions import Release
from gateway.kube.translate.rules.in_cluster import NAME, NAME_LABEL, NAMESPACE, SERVICE_PORT
from gateway.tls.certificates import KeyPair

PORT = 8443
LABELS = {NAME_LABEL: NAME}
HOST_NAME = f"{NAME}.{NAMESPACE}.svc"

_RBAC = "rbac.authorization.k8s.io"
_RESOURCES = {"requests": {"cpu": "100m", "memory": "256Mi"}, "limits": {"memory": "512Mi"}}
_CONFIG = f"""\
listeners:
  - address: ":{PORT}"
    cluster: local
    tls:
      certFile: {pods.FILES}/tls/tls.crt
      keyFile: {pods.FILES}/tls/tls.key
      minVersion: "1.2"  # as the API server, which these callers used before
admin: {{address: ":{pods.ADMIN_PORT}"}}
shutdown: {{delay: 5s, grace: 20s}}
clusters:
  # Each pod's own token passes through, so the gateway has no credential.
  - name: local
    server: in-cluster
    tls: {{caFile: {pods.FILES}/tls/ca.crt}}
    discovery: {{ttl: 5s}}  # an operator starts just after its CRDs are written by another way
"""


def _own(api_version: str, kind: str, **fields: object) -> Json:
    return manifests.manifest(api_version, kind, NAME, NAMESPACE, LABELS, **fields)


def namespace(release: Release) -> Json:
    enforced = {"pod-security.kubernetes.io/enforce": "restricted"}
    labels = enforced if release >= pods.RESTRICTED_FROM else None
    return manifests.manifest("v1", "Namespace", NAMESPACE, labels=labels)


def service() -> Json:
    port = {"name": "https", "port": SERVICE_PORT, "targetPort": PORT, "protocol": "TCP"}
    return _own("v1", "Service", spec={"selector": LABELS, "ports": [port]})


def secret(pair: KeyPair | None = None, trust: bytes = b"") -> Json:
    """`trust` is the cluster's CA, which the pod cannot take from a service account."""
    files = {"tls.crt": pair.chain, "tls.key": pair.key, "ca.crt": trust} if pair else {}
    return manifests.secret(NAME, NAMESPACE, files, "kubernetes.io/tls", LABELS)


def deployment(release: Release, image: str = "", pull_secrets: Sequence[str] = ()) -> Json:
    volumes = {"config": {"configMap": {"name": NAME}}, "tls": {"secret": {"secretName": NAME}}}
    container = pods.gateway_container(image, {"https": PORT}, _RESOURCES, list(volumes))
    apart = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": LABELS}}
    preferred = [{"weight": 100, "podAffinityTerm": apart}]
    affinity = {"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred}}
    template = pods.pod_template(
        LABELS, container, volumes, release, pull_secrets, affinity=affinity
    )
    spec = {
        "replicas": 2,
        "selector": {"matchLabels": LABELS},
        "strategy": {"rollingUpdate": {"maxUnavailable": 0}},
        "template": template,
    }
    return _own("apps/v1", "Deployment", spec=spec)


def supporting(release: Release) -> list[Json]:
    """All besides the Namespace, the Service, the Secret and the Deployment."""
    # A gateway looks the Service up as whoever writes an annotated workload.
    rule = {"apiGroups": [""], "resources": ["services"], "resourceNames": [NAME], "verbs": ["get"]}
    everyone = {"apiGroup": _RBAC, "kind": "Group", "name": "system:authenticated"}
    selector = {"matchLabels": LABELS}
    return [
        _own("v1", "ConfigMap", data={"skewgate.yaml": _CONFIG}),
        _own(f"{_RBAC}/v1", "Role", rules=[rule]),
        _own(
            f"{_RBAC}/v1",
            "RoleBinding",
            roleRef={"apiGroup": _RBAC, "kind": "Role", "name": NAME},
            subjects=[everyone],
        ),
        _own(  # it closes the admin port, which has no authentication
            "networking.k8s.io/v1",
            "NetworkPolicy",
            spec={
                "podSelector": selector,
                "policyTypes": ["Ingress"],
                "ingress": [{"ports": [{"port": PORT, "protocol": "TCP"}]}],
            },
        ),
        _own(
            "policy/v1" if release >= (1, 21) else "policy/v1beta1",
            "PodDisruptionBudget",
            spec={"maxUnavailable": 1, "selector": selector},
        ),
    ]


def everything(release: Release, workload: Json) -> list[Json]:
    return [namespace(release), secret(), *supporting(release), workload, service()]
