"""Manifests that a 1.16 member cannot hold as they are, and the Works that Karmada has for them."""

import copy

from gateway.kube.schema import current

NAMESPACE = "shop"
SECRET_VALUE = "c2VjcmV0LXZhbHVl"
SECCOMP = {"seccompProfile": {"type": "RuntimeDefault"}}
WORKS = "/apis/work.karmada.io/v1alpha1/namespaces/karmada-es-{}/works"


def manifest(api_version, kind, name, allow=None, **content):
    annotations = {"resourcetemplate.karmada.io/uid": f"uid-of-{name}"}
    annotations |= {"skewgate/allow-lossy": allow} if allow else {}
    metadata = {"name": name, "annotations": annotations}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **content}


def template(name, container=(), **pod):
    containers = [{"name": "app", "image": "app:1", **dict(container)}]
    return {"metadata": {"labels": {"app": name}}, "spec": {"containers": containers, **pod}}


def deployment(name, container=(), allow=None, **pod):
    spec = {"replicas": 3, "selector": {"matchLabels": {"app": name}}}
    spec["template"] = template(name, container, **pod)
    return manifest("apps/v1", "Deployment", name, allow, spec=spec)


def job_spec(name, **more):
    return {"template": template(name, restartPolicy="Never", securityContext=SECCOMP), **more}


PROBE = {"httpGet": {"port": 80}}
BACKEND = {"service": {"name": "web", "port": {"number": 80}}}
BY_NAME = {"matchLabels": {"kubernetes.io/metadata.name": "kube-system"}}

# The gateway's own records say what these were meant to be.
RECORDED = [
    deployment(
        "hardened",
        {
            "securityContext": {**SECCOMP, "appArmorProfile": {"type": "RuntimeDefault"}},
            "startupProbe": {**PROBE, "failureThreshold": 30},
            "livenessProbe": PROBE,
            "readinessProbe": {"grpc": {"port": 9}},
            "lifecycle": {"preStop": {"sleep": {"seconds": 5}}},
        },
        allow="grpc,sleep",
        securityContext=SECCOMP,
        priorityClassName="system-cluster-critical",
        nodeSelector={"topology.kubernetes.io/zone": "a"},
        tolerations=[{"key": "node-role.kubernetes.io/control-plane", "operator": "Exists"}],
    ),
    manifest(
        "batch/v1",
        "CronJob",
        "nightly",
        allow="timeZone,podFailurePolicy,completionMode",
        spec={
            "schedule": "0 3 * * *",
            "timeZone": "Europe/Berlin",
            "jobTemplate": {
                "spec": job_spec(
                    "nightly",
                    completions=2,
                    completionMode="Indexed",
                    podFailurePolicy={
                        "rules": [
                            {"action": "FailJob", "onExitCodes": {"operator": "In", "values": [7]}}
                        ]
                    },
                )
            },
        },
    ),
    manifest(
        "networking.k8s.io/v1",
        "Ingress",
        "front",
        allow="pathType",
        spec={
            "ingressClassName": "nginx",
            "rules": [
                {"http": {"paths": [{"path": "/a", "pathType": "Exact", "backend": BACKEND}]}}
            ],
        },
    ),
    manifest(
        "networking.k8s.io/v1",
        "NetworkPolicy",
        "range",
        spec={
            "podSelector": {},
            "ingress": [
                {"from": [{"namespaceSelector": BY_NAME}], "ports": [{"port": 80, "endPort": 82}]}
            ],
        },
    ),
    manifest(
        "policy/v1",
        "PodDisruptionBudget",
        "budget",
        allow="unhealthyPodEvictionPolicy",
        spec={
            "minAvailable": 1,
            "selector": {"matchLabels": {"app": "hardened"}},
            "unhealthyPodEvictionPolicy": "AlwaysAllow",
        },
    ),
]
# Only their Works still have what the member has dropped.
DROPPED = [
    manifest("v1", "Service", "web", spec={"ports": [{"port": 80, "appProtocol": "http"}]}),
    manifest("v1", "Secret", "pin", "immutable", data={"pin": SECRET_VALUE}, immutable=True),
]
APPLIED = deployment("applied", securityContext=SECCOMP)  # by server-side apply
IMMUTABLE = manifest("batch/v1", "Job", "once", spec=job_spec("once"))
REFUSED = deployment(
    "sidecar", initContainers=[{"name": "proxy", "image": "proxy", "restartPolicy": "Always"}]
)


def collection(obj, namespace=NAMESPACE):
    key = obj["apiVersion"], obj["kind"]
    (found,) = (each for each in current.resources() if (each.api_version, each.kind) == key)
    root = "api" if found.api_version == "v1" else "apis"
    return f"/{root}/{found.api_version}/namespaces/{namespace}/{found.resource}"


def path(obj, namespace=NAMESPACE):
    return f"{collection(obj, namespace)}/{obj['metadata']['name']}"


def add_work(karmada, cluster, obj, *, is_applied):
    obj, name = copy.deepcopy(obj), obj["metadata"]["name"]
    obj["metadata"]["namespace"] = NAMESPACE
    work = {"apiVersion": "work.karmada.io/v1alpha1", "kind": "Work", "metadata": {"name": name}}
    karmada.server.create(
        WORKS.format(cluster), work | {"spec": {"workload": {"manifests": [obj]}}}
    )
    status = {"conditions": [{"type": "Applied", "status": str(is_applied)}]}
    karmada.patch(f"{WORKS.format(cluster)}/{name}/status", {"status": status})
