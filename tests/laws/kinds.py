"""The kinds that are judged, each with the least that makes a valid object of it."""

from dataclasses import dataclass, field

from gateway.kube.schema import current
from tests.laws.documents import container, put


@dataclass(frozen=True)
class Kind:
    api_version: str
    name: str
    body: dict
    status: dict = field(default_factory=dict)  # what a write to /status may say
    template: str = ""  # the path of its pod template
    scales: bool = False

    @property
    def versions(self):
        """This version first, and then the others from the newest."""
        found = [each for each in current.resources() if each.kind == self.name]
        found.sort(key=lambda each: (each.api_version == self.api_version, each.api_version))
        return found[::-1]

    def identity(self, name):
        return {"apiVersion": self.api_version, "kind": self.name, "metadata": {"name": name}}

    def manifest(self, name):
        manifest = self.identity(name) | self.body
        # 1.9 gives a workload with no labels those of its template.
        return put(manifest, "metadata/labels", LABELS) if self.template else manifest


def _workload(name, status, *, scales=False, **spec):
    body = {"spec": {"selector": SELECTOR, "template": _template(), **spec}}
    return Kind("apps/v1", name, body, status, "spec/template", scales)


def _template(**spec):
    spec |= {"containers": [container("main")], "volumes": [SCRATCH]}
    return {"metadata": {"labels": LABELS}, "spec": spec}


def _service(**spec):
    return Kind("v1", "Service", {"spec": {"selector": LABELS, "ports": [{"port": 80}], **spec}})


LABELS = {"app": "shop"}
SELECTOR = {"matchLabels": LABELS}
BACKEND = {"service": {"name": "shop", "port": {"number": 80}}}
SCRATCH = {"name": "scratch", "emptyDir": {"medium": "Memory"}}
CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}

_OBSERVED = {"observedGeneration": 1}
_JOB = {"template": _template(restartPolicy="Never")}
_TARGET = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "shop"}
_WEBHOOK = {  # with no rules, it is never called
    "name": "never.example.com",
    "clientConfig": {"url": "https://127.0.0.1:1"},
    "sideEffects": "None",
    "admissionReviewVersions": ["v1", "v1beta1"],
}

KINDS = {
    "Deployment": _workload("Deployment", _OBSERVED, scales=True),
    "StatefulSet": _workload("StatefulSet", _OBSERVED, scales=True, serviceName="shop"),
    "DaemonSet": _workload("DaemonSet", _OBSERVED),
    "Pod": Kind("v1", "Pod", {"spec": _template()["spec"]}, {"message": "waiting"}),
    "Job": Kind(  # a selector of its own keeps the uid out of its template
        "batch/v1",
        "Job",
        {"spec": {**_JOB, "manualSelector": True, "selector": SELECTOR, "completions": 2}},
        {"active": 1},
        "spec/template",
    ),
    "CronJob": Kind(
        "batch/v1",
        "CronJob",
        {"spec": {"schedule": "0 0 * * *", "jobTemplate": {"spec": _JOB}}},
        {"lastScheduleTime": "2024-01-01T00:00:00Z"},
        "spec/jobTemplate/spec/template",
    ),
    "Service": _service(),
    "LoadBalancer": _service(type="LoadBalancer"),
    "NetworkPolicy": Kind(
        "networking.k8s.io/v1", "NetworkPolicy", {"spec": {"podSelector": SELECTOR}}
    ),
    "ConfigMap": Kind("v1", "ConfigMap", {"data": {"colour": "red"}}),
    "Secret": Kind("v1", "Secret", {"data": {"colour": "cmVk"}}),
    "PersistentVolumeClaim": Kind("v1", "PersistentVolumeClaim", {"spec": CLAIM}),
    "Ingress": Kind(
        "networking.k8s.io/v1",
        "Ingress",
        {"spec": {"defaultBackend": BACKEND}},
        {"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}]}},
    ),
    "IngressClass": Kind(
        "networking.k8s.io/v1", "IngressClass", {"spec": {"controller": "example.com/shop"}}
    ),
    "PodDisruptionBudget": Kind(
        "policy/v1", "PodDisruptionBudget", {"spec": {"selector": SELECTOR}}, _OBSERVED
    ),
    "HorizontalPodAutoscaler": Kind(
        "autoscaling/v2",
        "HorizontalPodAutoscaler",
        {"spec": {"scaleTargetRef": _TARGET, "maxReplicas": 9}},
        {"desiredReplicas": 2},
    ),
    "EndpointSlice": Kind(
        "discovery.k8s.io/v1",
        "EndpointSlice",
        {"addressType": "IPv4", "endpoints": [{"addresses": ["192.0.2.1"]}]},
    ),
    "RuntimeClass": Kind("node.k8s.io/v1", "RuntimeClass", {"handler": "shop"}),
    "PriorityClass": Kind("scheduling.k8s.io/v1", "PriorityClass", {"value": 1}),
    "CSIDriver": Kind("storage.k8s.io/v1", "CSIDriver", {"spec": {"attachRequired": True}}),
    "MutatingWebhookConfiguration": Kind(
        "admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", {"webhooks": [_WEBHOOK]}
    ),
}
