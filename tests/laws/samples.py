"""Values for fields whose type alone does not tell what is valid. Keys are "Type.field".

Every value asks for something. One that only spells out what happens without the field, such as
`hostUsers: true`, may be dropped in silence, so it has no place here.
"""

from tests.laws.kinds import BACKEND, CLAIM, SCRATCH, SELECTOR

_PROFILES = [{"type": "RuntimeDefault"}, {"type": "Localhost", "localhostProfile": "strict"}]
_PROBES = [{"grpc": {"port": 9000}}, {"grpc": {"port": 9001}}, {"tcpSocket": {"port": 81}}]
_HOST, _LINK = {"name": "HOST", "value": "shop"}, {"name": "LINK", "value": "http://$(HOST)"}
_RANGE = {"port": 8000, "endPort": 8002}
_HALF = {"type": "Utilization", "averageUtilization": 50}
_SOURCE = {"kind": "PersistentVolumeClaim", "name": "other"}
_SPREAD = {"maxSkew": 1, "topologyKey": "rack", "whenUnsatisfiable": "DoNotSchedule"}
_ON_EXIT = {"action": "FailJob", "onExitCodes": {"operator": "In", "values": [3]}}
_PARAMETERS = {"apiGroup": "example.com", "kind": "Parameters", "name": "shop"}
_TOKEN = {"serviceAccountToken": {"path": "token"}}
_ZONE, _ROLE = "topology.kubernetes.io/zone", "node-role.kubernetes.io/control-plane"
_ON_CONTROL_PLANE = {"key": _ROLE, "operator": "Exists", "effect": "NoSchedule"}
_BY_NAME = {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "default"}}}
_TERM = {"topologyKey": "rack", "labelSelector": SELECTOR}


def _paths(**types):
    paths = [{"path": f"/{at}", "pathType": each, "backend": BACKEND} for at, each in types.items()]
    return [{"host": "shop.example.com", "http": {"paths": paths}}]


# Old members hold these as stand-ins, where most can go wrong, so they are drawn most often.
WITH_STAND_INS = {
    "Container.lifecycle": [{"preStop": {"sleep": {"seconds": n}}} for n in (1, 2)],
    "Container.livenessProbe": _PROBES,
    "DaemonSetSpec.updateStrategy": [{"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}],
    "IngressSpec.ingressClassName": ["inner", "outer"],
    "IngressSpec.rules": [_paths(a="Prefix"), _paths(b="Exact", a="Prefix"), _paths(a="Exact")],
    "NetworkPolicySpec.ingress": [
        [{"ports": [_RANGE, {"port": 22}, {"port": 443}]}],
        [{"ports": [{"port": 25}]}, {"ports": [{"port": 53, "protocol": "UDP"}, _RANGE]}],
        [{"ports": [{"port": 1000, "endPort": 9000}]}],
        [{"from": [_BY_NAME]}],
    ],
    "PodSecurityContext.appArmorProfile": _PROFILES,
    "PodSecurityContext.seccompProfile": _PROFILES,
    "SecurityContext.appArmorProfile": _PROFILES,
    "SecurityContext.seccompProfile": _PROFILES,
}

SAMPLES = WITH_STAND_INS | {
    "CSIDriverSpec.fsGroupPolicy": ["File"],
    "CSIDriverSpec.tokenRequests": [[{"audience": "vault"}]],
    "CSIDriverSpec.volumeLifecycleModes": [["Ephemeral"]],
    "ConfigMap.data": [{"colour": "blue"}, {"colour": "red", "size": "9"}],
    "Container.env": [[_LINK], [_HOST, _LINK], [_LINK, _HOST]],
    "Container.ports": [[{"containerPort": 80}], [{"containerPort": 53, "protocol": "UDP"}]],
    "Container.resizePolicy": [[{"resourceName": "cpu", "restartPolicy": "RestartContainer"}]],
    "Container.resources": [{"requests": {"cpu": "1"}}, {"requests": {"memory": "1Gi"}}],
    "Container.restartPolicy": ["Always"],
    "Container.startupProbe": [{"tcpSocket": {"port": 82}}],
    "Container.volumeMounts": [[{"name": "scratch", "mountPath": "/tmp", "readOnly": True}]],
    "CronJobSpec.timeZone": ["Etc/UTC"],
    "Endpoint.conditions": [{"ready": False, "serving": True, "terminating": True}],
    "Endpoint.hints": [{"forZones": [{"name": "north"}]}],
    "HorizontalPodAutoscalerSpec.behavior": [
        {"scaleDown": {"stabilizationWindowSeconds": 60}},
        {"scaleDown": {"selectPolicy": "Disabled"}},
    ],
    "HorizontalPodAutoscalerSpec.metrics": [
        [{"type": "Resource", "resource": {"name": "memory", "target": _HALF}}],
        [
            {
                "type": "ContainerResource",
                "containerResource": {"name": "cpu", "container": "main", "target": _HALF},
            }
        ],
    ],
    "IngressClassSpec.parameters": [
        _PARAMETERS,
        _PARAMETERS | {"scope": "Namespace", "namespace": "shop"},
    ],
    "IngressSpec.tls": [[{"hosts": ["shop.example.com"], "secretName": "shop"}]],
    "JobSpec.completionMode": ["Indexed"],
    "JobSpec.managedBy": ["example.com/queue"],
    "JobSpec.podFailurePolicy": [{"rules": [_ON_EXIT]}],
    "JobSpec.podReplacementPolicy": ["Failed"],
    "PersistentVolumeClaimSpec.dataSource": [_SOURCE],
    "PersistentVolumeClaimSpec.dataSourceRef": [_PARAMETERS],
    "PersistentVolumeClaimSpec.volumeMode": ["Block"],
    "PodAffinity.requiredDuringSchedulingIgnoredDuringExecution": [
        [_TERM],
        [_TERM | {"topologyKey": _ZONE}],
    ],
    "PodAffinityTerm.namespaceSelector": [SELECTOR],
    "PodDisruptionBudgetSpec.unhealthyPodEvictionPolicy": ["AlwaysAllow"],
    "PodSecurityContext.fsGroupChangePolicy": ["OnRootMismatch"],
    "PodSecurityContext.seLinuxChangePolicy": ["MountOption"],
    "PodSecurityContext.supplementalGroupsPolicy": ["Strict"],
    "PodSpec.enableServiceLinks": [False],
    "PodSpec.hostUsers": [False],
    "PodSpec.nodeSelector": [{_ZONE: "north"}, {_ZONE: "south", "rack": "one"}, {_ROLE: ""}],
    "PodSpec.os": [{"name": "linux"}],
    "PodSpec.preemptionPolicy": ["Never"],
    "PodSpec.priorityClassName": ["system-cluster-critical", "system-node-critical"],
    "PodSpec.resourceClaims": [[{"name": "gpu", "resourceClaimName": "gpu"}]],
    "PodSpec.resources": [{"limits": {"cpu": "4"}}],
    "PodSpec.tolerations": [
        [_ON_CONTROL_PLANE],
        [_ON_CONTROL_PLANE, {"key": "gpu", "value": "yes"}],
    ],
    "PodSpec.topologySpreadConstraints": [[_SPREAD | {"labelSelector": SELECTOR}]],
    "PodSpec.volumes": [
        [{"name": "keys", "secret": {"secretName": "keys"}}, SCRATCH],
        [SCRATCH, {"name": "data", "ephemeral": {"volumeClaimTemplate": {"spec": CLAIM}}}],
        [SCRATCH, {"name": "vault", "csi": {"driver": "example.com"}}],
        [SCRATCH, {"name": "token", "projected": {"sources": [_TOKEN]}}],
    ],
    "PriorityClass.globalDefault": [],  # it would change the Pods of other trials
    "PriorityClass.preemptionPolicy": ["Never"],
    "RuntimeClass.overhead": [{"podFixed": {"cpu": "1"}}],
    "RuntimeClass.scheduling": [{"nodeSelector": {"sandbox": "yes"}}],
    "Secret.data": [{"colour": "Ymx1ZQ=="}, {"colour": "cmVk", "size": "OQ=="}],
    "ServiceSpec.allocateLoadBalancerNodePorts": [False],
    "ServiceSpec.internalTrafficPolicy": ["Local"],
    "ServiceSpec.ipFamilyPolicy": ["PreferDualStack"],
    "ServiceSpec.ports": [
        [{"name": "web", "port": 80}],
        [{"name": "dns", "port": 53, "protocol": "UDP"}, {"name": "web", "port": 80}],
    ],
    "ServiceSpec.trafficDistribution": ["PreferClose"],
    "StatefulSetSpec.ordinals": [{"start": 1}],
    "StatefulSetSpec.persistentVolumeClaimRetentionPolicy": [{"whenDeleted": "Delete"}],
    "TopologySpreadConstraint.nodeAffinityPolicy": ["Ignore"],
    "TopologySpreadConstraint.nodeTaintsPolicy": ["Honor"],
    "VolumeMount.recursiveReadOnly": ["Enabled"],
    "Webhook.matchConditions": [[{"name": "never", "expression": "false"}]],
    "Webhook.objectSelector": [SELECTOR],
    "Webhook.reinvocationPolicy": ["IfNeeded"],
    # Each release fills in other fields from these in its own way, so they are never drawn.
    "PodSpec.hostNetwork": [],
    "PodSpec.serviceAccount": [],
}
