"""The smallest valid object that sets one field: our own question about a feature gate."""

from collections import deque
from typing import Any

from gateway.kube.codec.documents import Object, copied
from gateway.kube.schema.model import Schema
from gateway.kube.translate.objects.view import View
from gateway.kube.translate.rules.model import Rule
from gateway.kube.translate.rules.place import Steps, field_key
from gateway.kube.translate.rules.storage import SMALL_CLAIM

NAME = "skewgate-question"

_LABELS = {"matchLabels": {"app": NAME}}
_CONTAINER = {"name": "a", "image": "a"}
_POD = {"containers": [{"name": "main", "image": "a"}]}
_WORKLOAD = {
    "selector": _LABELS,
    "template": {"metadata": {"labels": {"app": NAME}}, "spec": _POD},
}
_JOB = {"template": {"spec": {**_POD, "restartPolicy": "Never"}}}
_WEBHOOK = {
    "name": "question.skewgate.io",
    "clientConfig": {"url": "https://127.0.0.1:1/"},
    "admissionReviewVersions": ["v1", "v1beta1"],
    "sideEffects": "None",
}
_HOOK = {"exec": {"command": ["a"]}}
_CSI = {"driver": "a.example.com", "volumeHandle": "a"}
_SCHEMA = {"type": "object"}

# What each type needs to be valid. A member ignores the fields of its kind's other versions.
_MINIMAL: dict[str, Object] = {
    **dict.fromkeys(("DaemonSetSpec", "DeploymentSpec", "ReplicaSetSpec"), _WORKLOAD),
    **dict.fromkeys(("MutatingWebhook", "ValidatingWebhook", "Webhook"), _WEBHOOK),
    **dict.fromkeys(("Handler", "LifecycleHandler"), _HOOK),
    "CSIPersistentVolumeSource": _CSI,
    "Container": _CONTAINER,
    "CronJobSpec": {"schedule": "@daily", "jobTemplate": {"spec": _JOB}},
    "CustomResourceDefinition": {"metadata": {"name": "questions.skewgate.io"}},
    "CustomResourceDefinitionSpec": {
        "group": "skewgate.io",
        "scope": "Cluster",
        "names": {"kind": "Question", "plural": "questions"},
        "version": "v1",
    },
    "CustomResourceDefinitionVersion": {
        "name": "v1",
        "served": True,
        "storage": True,
        "schema": {"openAPIV3Schema": _SCHEMA},
    },
    "Endpoint": {"addresses": ["192.0.2.1"]},
    "EndpointSlice": {"addressType": "IPv4"},
    "EndpointSubset": {"addresses": [{"ip": "192.0.2.1"}], "ports": [{"port": 80}]},
    "EndpointPort": {"port": 80},
    "EnvVar": {"name": "A"},
    "EnvVarSource": {"fieldRef": {"fieldPath": "metadata.name"}},
    "HorizontalPodAutoscalerSpec": {
        "maxReplicas": 2,
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "a"},
    },
    "IngressClassParametersReference": {"kind": "Parameters", "name": "a"},
    "IngressClassSpec": {"controller": "skewgate.io/question"},
    "JSONSchemaProps": _SCHEMA,
    "JobSpec": _JOB,
    "MetricSpec": {
        "type": "Resource",
        "resource": {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 1}},
    },
    "NetworkPolicyPort": {"port": 80},
    "PersistentVolumeClaimSpec": SMALL_CLAIM,
    "PersistentVolumeSpec": {**SMALL_CLAIM, "capacity": {"storage": "1Gi"}, "csi": _CSI},
    "PodAffinityTerm": {"topologyKey": "zone", "labelSelector": _LABELS},
    "PodSpec": _POD,
    "PodTemplateSpec": {"metadata": {"labels": {"app": NAME}}},
    "Probe": {"tcpSocket": {"port": 80}},
    "ReplicationControllerSpec": {"template": _WORKLOAD["template"]},
    "RuntimeClass": {"handler": "a"},
    "ServicePort": {"port": 80},
    "ServiceSpec": {"ports": [{"port": 80}]},
    "StatefulSetSpec": {**_WORKLOAD, "serviceName": "a"},
    "StatefulSetUpdateStrategy": {"type": "RollingUpdate"},
    "TopologySpreadConstraint": {
        "maxSkew": 1,
        "topologyKey": "zone",
        "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": _LABELS,
    },
    "ValidationRule": {"rule": "true"},
    "Volume": {"name": "a"},
    "VolumeAttachmentSpec": {
        "attacher": "a",
        "nodeName": "a",
        "source": {"persistentVolumeName": "a"},
    },
    "VolumeAttachmentSource": {"persistentVolumeName": "a"},
}
_NOT_CREATED = frozenset({"status", "ephemeralContainers"})  # a create cannot set them
_SCALARS = {"bool": True, "int32": 1, "int64": 1, "number": 1, "IntOrString": 1, "Quantity": "1"}


def sample(view: View, field: str, rule: Rule) -> tuple[Object, Steps] | None:
    """The object, and the steps to the field in it. None if the kind has no such field."""
    names = _shortest_way(view.member, field, rule.under)
    if names is None:
        return None
    obj: Object = {"apiVersion": view.served, "kind": view.kind.name, "metadata": {"name": NAME}}
    parent, schema, steps = obj, view.member, list[str | int]()
    obj |= copied(_MINIMAL.get(schema.type_name, {}))
    for name in names[:-1]:
        schema = schema.fields[name]
        inner = copied(_MINIMAL.get(schema.type_name, {}))
        if not schema.is_list:
            inner |= parent.get(name, {})
        parent[name], parent = [inner] if schema.is_list else inner, inner
        steps += [name, 0] if schema.is_list else [name]
    parent |= copied(rule.beside or {})
    is_example = rule.example is not None
    parent[names[-1]] = copied(rule.example) if is_example else _value(schema.fields[names[-1]])
    if "volumeMounts" in names:
        _mount_a_volume(obj, steps)
    return obj, (*steps, names[-1])


def _shortest_way(kind: Schema, field: str, under: str) -> tuple[str, ...] | None:
    """The names that lead to the field, through the one named `under` if that is given."""
    pending, seen = deque([(kind, tuple[str, ...]())]), set()
    while pending:
        schema, names = pending.popleft()
        is_inside = not under or under in names
        if (id(schema.fields), is_inside) not in seen and _NOT_CREATED.isdisjoint(names):
            seen.add((id(schema.fields), is_inside))
            for name, inner in sorted(schema.fields.items()):
                if is_inside and field_key(schema.type_name, name) == field:
                    return (*names, name)
                pending.append((inner, (*names, name)))
    return None


def _value(schema: Schema, depth: int = 0) -> Any:
    """Of the right type. If it is invalid, the member's complaint shows that it keeps the field."""
    value = _SCALARS.get(schema.type_name, "a")
    if schema.values:
        value = {"a": _value(schema.values, depth + 1)}
    elif schema.fields:
        first = next(iter(schema.fields.items()))
        value = _MINIMAL.get(schema.type_name) or (
            {first[0]: _value(first[1], depth + 1)} if depth < 3 else {}
        )
    return [value] if schema.is_list else value


def _mount_a_volume(obj: Any, steps: list[str | int]) -> None:
    for step in steps:
        if step == "containers":
            obj["volumes"] = [{"name": "a"}]
        obj = obj[step]
    obj |= {"name": "a", "mountPath": "/a", "readOnly": True}
