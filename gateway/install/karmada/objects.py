"""What `karmada install` makes. In the host cluster, a test holds that equal to the Helm chart."""

from collections.abc import Sequence
from pathlib import Path

import yaml

from gateway import __version__
from gateway.install import pods
from gateway.install.manifests import MANAGED_BY, VERSION_LABEL, manifest
from gateway.karmada.model.objects import Json
from gateway.kube.api.versions import Release

OWNER = "karmada"
SYSTEM_NAMESPACE = "karmada-system"
GATEWAY, RECONCILER = "skewgate", "skewgate-reconciler"  # Deployments, and accounts in Karmada
CA_SECRET = "skewgate-ca"
KUBECONFIG_SECRETS = {GATEWAY: "skewgate-karmada", RECONCILER: "skewgate-reconciler"}
PORT = 8443
RBAC_FILE = Path(__file__).with_name("rbac.yaml")

_KUBECONFIG_FILE = f"{pods.FILES}/karmada/kubeconfig"
_SHUTDOWN = {"delay": 5, "grace": 25}
# Half of the gateway's limit is its budget for buffers and caches, and the request covers that.
_GATEWAY_RESOURCES = {"requests": {"cpu": "500m", "memory": "768Mi"}, "limits": {"memory": "1Gi"}}
_RECONCILER_RESOURCES = {
    "requests": {"cpu": "20m", "memory": "128Mi"},
    "limits": {"memory": "512Mi"},
}


def gateway_url(namespace: str) -> str:
    return f"https://{GATEWAY}.{namespace}.svc:{PORT}"


def selector(deployment: str) -> Json:
    return {"app.kubernetes.io/name": deployment, "app.kubernetes.io/instance": GATEWAY}


def namespaces(*names: str) -> list[Json]:
    return [manifest("v1", "Namespace", name) for name in names]


def token_secret(account: str) -> Json:
    """Karmada's kube-controller-manager puts a token in it that lasts until it is deleted."""
    kind = "kubernetes.io/service-account-token"
    wanted = manifest("v1", "Secret", f"{account}-token", SYSTEM_NAMESPACE, type=kind)
    wanted["metadata"]["annotations"] = {"kubernetes.io/service-account.name": account}
    return wanted


def in_karmada() -> list[Json]:
    rbac = yaml.safe_load_all(RBAC_FILE.read_text(encoding="utf-8"))
    return [*rbac, *map(token_secret, KUBECONFIG_SECRETS)]


def in_host(
    namespace: str, image: str, pull_secrets: Sequence[str] = (), release: Release | None = None
) -> list[Json]:
    """All but the Secrets."""

    def part(api_version: str, kind: str, name: str = GATEWAY, **fields: object) -> Json:
        return manifest(api_version, kind, name, namespace, selector(name), **fields)

    gateway_pods = {"matchLabels": selector(GATEWAY)}
    callers = [{"podSelector": {}}, {"podSelector": {"matchLabels": selector(RECONCILER)}}]
    policy = {
        "podSelector": gateway_pods,
        "policyTypes": ["Ingress"],
        "ingress": [{"from": callers, "ports": [{"port": PORT, "protocol": "TCP"}]}],
    }
    budget = {
        "maxUnavailable": 1,
        "unhealthyPodEvictionPolicy": "AlwaysAllow",
        "selector": gateway_pods,
    }
    ports = [{"name": "https", "port": PORT, "targetPort": "https"}]
    service = {"type": "ClusterIP", "selector": selector(GATEWAY), "ports": ports}
    reconciler = _reconciler(namespace, image, pull_secrets, release)
    return [
        part("networking.k8s.io/v1", "NetworkPolicy", spec=policy),
        part("policy/v1", "PodDisruptionBudget", spec=budget),
        part("v1", "ConfigMap", data={"skewgate.yaml": _config(namespace)}),
        part("v1", "Service", spec=service),
        part("apps/v1", "Deployment", spec=_gateway(image, pull_secrets, release)),
        part("v1", "ServiceAccount", RECONCILER, automountServiceAccountToken=False),
        part("apps/v1", "Deployment", RECONCILER, spec=reconciler),
    ]


def _config(namespace: str) -> str:
    scoped = f"{GATEWAY}.{namespace}"
    hosts = [f"{scoped}.svc", f"{scoped}.svc.cluster.local", scoped, GATEWAY]
    config = {
        "listeners": [{"address": f":{PORT}", "mode": "reverse", "tls": {"hosts": hosts}}],
        "admin": {"address": f":{pods.ADMIN_PORT}"},
        "ca": {"certFile": f"{pods.FILES}/ca/tls.crt", "keyFile": f"{pods.FILES}/ca/tls.key"},
        "karmada": {"kubeconfig": _KUBECONFIG_FILE, "waitForSync": True},
        "shutdown": _SHUTDOWN,
    }
    return yaml.safe_dump(config, sort_keys=False)


def _pod_labels(deployment: str) -> Json:
    return selector(deployment) | {VERSION_LABEL: __version__, MANAGED_BY: "skewgate"}


def _gateway(image: str, pull_secrets: Sequence[str], release: Release | None) -> Json:
    volumes = {
        "config": {"configMap": {"name": GATEWAY}},
        "ca": {"secret": {"secretName": CA_SECRET}},
        "karmada": {"secret": {"secretName": KUBECONFIG_SECRETS[GATEWAY]}},
    }
    own_pods = {"matchLabels": selector(GATEWAY)}
    spread = {"maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway", "labelSelector": own_pods}
    template = pods.pod_template(
        _pod_labels(GATEWAY),
        pods.gateway_container(image, {"https": PORT}, _GATEWAY_RESOURCES, list(volumes)),
        volumes,
        release,
        pull_secrets,
        terminationGracePeriodSeconds=sum(_SHUTDOWN.values()) + 5,
        topologySpreadConstraints=[
            {"topologyKey": key, **spread}
            for key in ("kubernetes.io/hostname", "topology.kubernetes.io/zone")
        ],
    )
    return {
        "replicas": 2,  # Karmada reaches an enrolled member only through the gateway
        "strategy": {
            "type": "RollingUpdate",
            "rollingUpdate": {"maxUnavailable": 0, "maxSurge": 1},
        },
        "minReadySeconds": 5,  # for a new pod to enter the Service everywhere
        "selector": own_pods,
        "template": template,
    }


def _reconciler(
    namespace: str, image: str, pull_secrets: Sequence[str], release: Release | None
) -> Json:
    only_the_certificate = [{"key": "tls.crt", "path": "tls.crt"}]
    volumes: dict[str, Json] = {
        "ca": {"secret": {"secretName": CA_SECRET, "items": only_the_certificate}},
        "karmada": {"secret": {"secretName": KUBECONFIG_SECRETS[RECONCILER]}},
    }
    args = [
        *("karmada", "reconcile"),
        f"--kubeconfig={_KUBECONFIG_FILE}",
        f"--ca-file={pods.FILES}/ca/tls.crt",
        f"--gateway-url={gateway_url(namespace)}",
    ]
    main = pods.container("reconciler", image, args, _RECONCILER_RESOURCES, list(volumes))
    return {
        # One at a time: during a rotation two might see different CAs, and undo each other's work.
        "replicas": 1,
        "strategy": {"type": "Recreate"},
        "selector": {"matchLabels": selector(RECONCILER)},
        "template": pods.pod_template(
            _pod_labels(RECONCILER),
            main,
            volumes,
            release,
            pull_secrets,
            serviceAccountName=RECONCILER,
        ),
    }
