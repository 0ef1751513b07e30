"""What happens to each field on a member that lacks it. A field with no rule here is lossy.

Keys are a type of the Kubernetes API and one of its fields, so a rule for `PodSpec` holds wherever
a pod template occurs. The tables are tried in this order: done anyway, adapted, unsafe, lossy.
docs/fields.md says how to add a rule.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass

from gateway.kube.codec.documents import child
from gateway.kube.translate.fields import stand_ins
from gateway.kube.translate.fields.places import Place
from gateway.kube.translate.fields.stand_ins import MakeStandIn


@dataclass(frozen=True, slots=True)
class When:
    description: str
    holds: Callable[[Place], bool]


def _is(*values: object) -> When:
    description = " or ".join(f"`{json.dumps(value)}`" for value in values)
    return When(description, lambda place: place.value in values)


def _only(**defaults: object) -> Callable[[Place], bool]:
    return lambda place: all(v in (None, "", defaults.get(k)) for k, v in place.value.items())


def _repeats(older: str, *, in_list: bool = False) -> When:
    def holds(place: Place) -> bool:
        said = place.parent.get(older)
        return bool(place.value == ([said] if in_list else said))

    return When(f"the same as `{older}`", holds)


def _or_without_address(usual: When) -> When:
    """A Service that is given no address at all gets both families by default."""

    def holds(place: Place) -> bool:
        spec = place.parent
        return usual.holds(place) or (spec.get("clusterIP") == "None" and not spec.get("selector"))

    return When(f"{usual.description}, or any on a headless Service with no selector", holds)


ALWAYS = When("any value", lambda place: True)

# The value asks for what the member does without the field. It is dropped with no Warning.
# Null, "", [] and {} are such values for every field, except those in EMPTY_MATTERS.
DONE_ANYWAY: dict[str, When] = {
    "CSIDriverSpec.fsGroupPolicy": _is("ReadWriteOnceWithFSType"),
    "CSIDriverSpec.preventPodSchedulingIfMissing": _is(False),
    "CSIDriverSpec.requiresRepublish": _is(False),
    "CSIDriverSpec.seLinuxMount": _is(False),
    "CSIDriverSpec.serviceAccountTokenInSecrets": _is(False),
    "CSIDriverSpec.storageCapacity": _is(False),
    "CSIDriverSpec.volumeLifecycleModes": _is(["Persistent"]),
    "CertificateSigningRequestCondition.lastTransitionTime": ALWAYS,
    "CertificateSigningRequestCondition.status": _is("True"),
    "ConfigMap.immutable": _is(False),
    "Container.resizePolicy": When(
        "all `NotRequired`",
        lambda place: all((e or {}).get("restartPolicy") == "NotRequired" for e in place.value),
    ),
    "CustomResourceDefinitionVersion.deprecated": _is(False),
    "HTTPIngressPath.pathType": _is("ImplementationSpecific"),
    "JobSpec.completionMode": _is("NonIndexed"),
    "JobSpec.managedBy": _is("kubernetes.io/job-controller"),
    "JobSpec.podReplacementPolicy": _is("TerminatingOrFailed"),
    "JobSpec.suspend": _is(False),
    "LoadBalancerIngress.ipMode": _is("VIP"),
    "ManagedFieldsEntry.fieldsType": ALWAYS,
    "ManagedFieldsEntry.fieldsV1": ALWAYS,
    "ManagedFieldsEntry.subresource": ALWAYS,
    "NetworkPolicyPort.endPort": _repeats("port"),
    "NodeSpec.podCIDRs": _repeats("podCIDR", in_list=True),
    "ObjectMeta.managedFields": ALWAYS,
    "PersistentVolumeClaimSpec.dataSourceRef": _repeats("dataSource"),
    "PersistentVolumeClaimSpec.volumeMode": _is("Filesystem"),
    "PersistentVolumeSpec.volumeMode": _is("Filesystem"),
    "PersistentVolumeStatus.lastPhaseTransitionTime": ALWAYS,
    "PodDisruptionBudgetSpec.unhealthyPodEvictionPolicy": _is("IfHealthyBudget"),
    "PodSecurityContext.fsGroupChangePolicy": _is("Always"),
    "PodSecurityContext.seLinuxChangePolicy": _is("Recursive"),
    "PodSecurityContext.supplementalGroupsPolicy": _is("Merge"),
    "PodSpec.enableServiceLinks": _is(True),
    "PodSpec.hostUsers": _is(True),
    "PodSpec.preemptionPolicy": _is("PreemptLowerPriority"),
    "PodSpec.setHostnameAsFQDN": _is(False),
    "PodSpec.shareProcessNamespace": _is(False),
    "PodStatus.hostIPs": When(
        "the same as `hostIP`", lambda place: place.value == [{"ip": place.parent.get("hostIP")}]
    ),
    "PodStatus.podIPs": When(
        "the same as `podIP`", lambda place: place.value == [{"ip": place.parent.get("podIP")}]
    ),
    "PriorityClass.preemptionPolicy": _is("PreemptLowerPriority"),
    "RollingUpdateDaemonSet.maxSurge": _is(0, "0%"),
    "RollingUpdateStatefulSetStrategy.maxUnavailable": _is(1),
    "Secret.immutable": _is(False),
    "SecurityContext.procMount": _is("Default"),
    "ServiceSpec.allocateLoadBalancerNodePorts": _is(True),
    "ServiceSpec.clusterIPs": _repeats("clusterIP", in_list=True),
    "ServiceSpec.internalTrafficPolicy": _is("Cluster"),
    "ServiceSpec.ipFamilies": _or_without_address(_is(["IPv4"])),
    "ServiceSpec.ipFamilyPolicy": _or_without_address(_is("SingleStack")),
    "StatefulSetSpec.minReadySeconds": _is(0),
    "StatefulSetSpec.ordinals": When("`start: 0`", _only(start=0)),
    "StatefulSetSpec.persistentVolumeClaimRetentionPolicy": When(
        "all `Retain`", _only(whenDeleted="Retain", whenScaled="Retain")
    ),
    "TopologySpreadConstraint.minDomains": _is(1),
    "TopologySpreadConstraint.nodeAffinityPolicy": _is("Honor"),
    "TopologySpreadConstraint.nodeTaintsPolicy": _is("Ignore"),
    "ValidationRule.optionalOldSelf": _is(False),
    "VolumeMount.recursiveReadOnly": _is("Disabled"),
    "Webhook.matchPolicy": _is("Exact"),
    "Webhook.reinvocationPolicy": _is("Never"),
    "WindowsSecurityContextOptions.hostProcess": _is(False),
}

EMPTY_MATTERS = frozenset(
    {"JSONSchemaProps.default", "LifecycleHandler.sleep", "PodAffinityTerm.namespaceSelector"}
)


@dataclass(frozen=True, slots=True)
class Adapted:
    make: MakeStandIn
    how: str


_ONE_FAMILY = Adapted(stand_ins.single_stack, "PreferDualStack falls back to one address family")

# The same meaning in an older form, with a Warning. Where there is none for a value, the tables
# below decide.
ADAPTED: dict[str, Adapted] = {
    "NetworkPolicyPort.endPort": Adapted(
        stand_ins.single_ports,
        f"a range of up to {stand_ins.MAX_PORTS_IN_RANGE} ports is written as single ports",
    ),
    "PodSecurityContext.appArmorProfile": Adapted(
        stand_ins.pod_apparmor, "it is written as an AppArmor annotation for each container"
    ),
    "PodSecurityContext.seccompProfile": Adapted(
        stand_ins.pod_seccomp, "it is written as the pod's seccomp annotation"
    ),
    "SecurityContext.appArmorProfile": Adapted(
        stand_ins.container_apparmor, "it is written as the container's AppArmor annotation"
    ),
    "SecurityContext.seccompProfile": Adapted(
        stand_ins.container_seccomp, "it is written as the container's seccomp annotation"
    ),
    "ServiceSpec.ipFamilies": _ONE_FAMILY,
    "ServiceSpec.ipFamilyPolicy": _ONE_FAMILY,
}


@dataclass(frozen=True, slots=True)
class Needs:
    """A list that the member has, but that one release refuses unless it holds this value."""

    value: str
    minor: int
    how: str


# 1.15 wants the same, but would really send v1beta1 to a server that does not speak it.
_ALSO_V1BETA1 = Needs("v1beta1", 16, "v1beta1 is added at the end, but the member still sends v1")

NEEDS: dict[str, Needs] = {
    "Webhook.admissionReviewVersions": _ALSO_V1BETA1,
    "WebhookConversion.conversionReviewVersions": _ALSO_V1BETA1,
}

_NO_VOLUME = "the volume is left out, or becomes an empty directory"
_NO_FILE = "the file is missing from the volume"
_NO_DATA = "the volume starts empty"
_NO_DEVICES = "the pod starts without the devices that it claims"
_PREEMPTS = "pods of a lower priority can be evicted to make room"
_OTHER_PODS = "the term selects other pods"
_NO_PROFILE = "the container runs without this profile"

# Without the field the object does something else, or gives more access. Refused unless allowed.
UNSAFE: dict[str, str] = {
    "CSIDriverSpec.requiresRepublish": "mounted credentials are never refreshed",
    "CSIDriverSpec.serviceAccountTokenInSecrets": "tokens go where the driver may log them",
    "CSIDriverSpec.tokenRequests": "the driver gets no service account tokens",
    "CertificateSigningRequestSpec.expirationSeconds": "the certificate is valid for longer",
    "CertificateSigningRequestSpec.signerName": "the cluster's own CA signs the certificate",
    "Container.restartPolicy": "a sidecar becomes a plain init container, and the pod never starts",
    "Container.restartPolicyRules": "the container is restarted by the pod's policy instead",
    "Container.volumeDevices": "the container starts without the block device",
    "EmptyDirVolumeSource.mode": "every user in the pod can write to the directory",
    "EnvVarSource.fileKeyRef": "the variable has no value",
    "JobSpec.backoffLimitPerIndex": "failures count against the whole Job",
    "JobSpec.completionMode": "the pods get no index, so all do the same part of the work",
    "JobSpec.managedBy": "the built-in controller runs the Job as well",
    "JobSpec.maxFailedIndexes": "the Job goes on past that many failures",
    "JobSpec.podFailurePolicy": "failures that should end the Job are retried, and all count",
    "JobSpec.scheduling": "the pods start one by one, not as a group",
    "JobSpec.successPolicy": "the Job is complete only once every pod has succeeded",
    "JobSpec.suspend": "the Job runs at once",
    "MetricSpec.containerResource": "the autoscaler has no such metric to scale by",
    "NetworkPolicyPort.endPort": "the rule covers only the first port of the range",
    "PersistentVolumeClaimSpec.dataSource": _NO_DATA,
    "PersistentVolumeClaimSpec.dataSourceRef": _NO_DATA,
    "PersistentVolumeClaimSpec.volumeMode": "the device is formatted with a file system",
    "PersistentVolumeSpec.volumeMode": "the device is formatted with a file system",
    "PodAffinityTerm.matchLabelKeys": _OTHER_PODS,
    "PodAffinityTerm.mismatchLabelKeys": _OTHER_PODS,
    "PodAffinityTerm.namespaceSelector": _OTHER_PODS,
    "PodSecurityContext.appArmorProfile": _NO_PROFILE,
    "PodSecurityContext.runAsGroup": "the processes run in the image's group",
    "PodSecurityContext.seccompProfile": _NO_PROFILE,
    "PodSecurityContext.supplementalGroupsPolicy": "the processes also get the image's groups",
    "PodSpec.ephemeralContainers": "the containers never run",
    "PodSpec.hostUsers": "root in the pod is root on the node",
    "PodSpec.preemptionPolicy": _PREEMPTS,
    "PodSpec.readinessGates": "the pod gets traffic before its gates are open",
    "PodSpec.resourceClaims": _NO_DEVICES,
    "PodSpec.resources": "the pod runs without these requests and limits",
    "PodSpec.runtimeClassName": "the pod runs in the default runtime, outside its sandbox",
    "PodSpec.schedulingGates": "the pod is scheduled at once",
    "PodSpec.schedulingGroup": "the pod is scheduled alone, not with its group",
    "PodSpec.shareProcessNamespace": "the containers cannot see or signal each other",
    "PriorityClass.preemptionPolicy": _PREEMPTS,
    "ResourceRequirements.claims": _NO_DEVICES,
    "RuntimeClass.scheduling": "pods go to nodes that lack the runtime",
    "SecurityContext.appArmorProfile": _NO_PROFILE,
    "SecurityContext.runAsGroup": "the processes run in the image's group",
    "SecurityContext.seccompProfile": _NO_PROFILE,
    "ServiceSpec.allocateLoadBalancerNodePorts": "a port is opened on every node",
    "ServiceSpec.clusterIPs": "the Service gets other addresses",
    "ServiceSpec.internalTrafficPolicy": "traffic for the local node goes to any node",
    "ServiceSpec.ipFamilies": "the Service gets one address, of the cluster's own family",
    "ServiceSpec.ipFamilyPolicy": "the Service gets one address, of the cluster's own family",
    "ServiceSpec.loadBalancerClass": "the default load balancer, which may be public, exposes it",
    "StatefulSetSpec.ordinals": "the pods are numbered from 0, with other names and volumes",
    "TypedObjectReference.namespace": "the source is looked for in the claim's own namespace",
    "Volume.csi": _NO_VOLUME,
    "Volume.ephemeral": _NO_VOLUME,
    "Volume.image": _NO_VOLUME,
    "VolumeMount.bindMountOptions": "the volume is mounted without options such as noexec",
    "VolumeMount.recursiveReadOnly": "mounts below this one stay writable",
    "VolumeMount.subPathExpr": "the whole volume is mounted",
    "VolumeProjection.clusterTrustBundle": _NO_FILE,
    "VolumeProjection.podCertificate": _NO_FILE,
    "VolumeProjection.serviceAccountToken": _NO_FILE,
    "Webhook.matchConditions": "the webhook also gets, and may block, what these exclude",
    "Webhook.matchPolicy": "requests in another API version bypass the webhook",
    "Webhook.objectSelector": "the webhook also gets, and may block, what this excludes",
    "WindowsSecurityContextOptions.gmsaCredentialSpec": "the container has no domain identity",
    "WindowsSecurityContextOptions.gmsaCredentialSpecName": "the container has no domain identity",
    "WindowsSecurityContextOptions.hostProcess": "the container runs isolated from the node",
    "WindowsSecurityContextOptions.runAsUserName": "the processes run as the image's user",
}


def _disables_scaling(place: Place) -> str:
    directions = (child(place.value, name) for name in ("scaleDown", "scaleUp"))
    is_disabled = any(each.get("selectPolicy") == "Disabled" for each in directions)
    return "the autoscaler also scales in the direction that is disabled" if is_disabled else ""


# Lossy fields that are unsafe with some values. Each function says what happens then, or else "".
UNSAFE_VALUES: dict[str, Callable[[Place], str]] = {
    "HorizontalPodAutoscalerSpec.behavior": _disables_scaling,
}


@dataclass(frozen=True, slots=True)
class Lossy:
    consequence: str
    fallback: MakeStandIn | None = None  # where the object would be invalid without the field


# A field needs no row here to be lossy. A row adds what happens without it.
LOSSY: dict[str, Lossy] = {
    "CSIDriverSpec.fsGroupPolicy": Lossy("fsGroup applies only to ReadWriteOnce file systems"),
    "ConfigMap.immutable": Lossy("the data can be changed"),
    "Container.resizePolicy": Lossy("resources change only when the pod is replaced"),
    "Container.startupProbe": Lossy(
        "the liveness probe may restart a container that starts slowly"
    ),
    "CronJobSpec.timeZone": Lossy("the schedule follows the controller manager's time zone"),
    "CustomResourceDefinitionVersion.deprecated": Lossy("clients get no deprecation warning"),
    "CustomResourceDefinitionVersion.selectableFields": Lossy("lists cannot select by them"),
    "EndpointPort.appProtocol": Lossy("proxies are not told the protocol"),
    "HorizontalPodAutoscalerSpec.behavior": Lossy("scaling goes at the cluster's default rates"),
    "JSONSchemaProps.default": Lossy("the default is not filled in"),
    "JSONSchemaProps.x-kubernetes-map-type": Lossy("server-side apply merges the map key by key"),
    "JSONSchemaProps.x-kubernetes-validations": Lossy("the rules are not enforced"),
    "JobSpec.podReplacementPolicy": Lossy("a pod is replaced while it is still terminating"),
    "JobSpec.ttlSecondsAfterFinished": Lossy("the finished Job stays until it is deleted"),
    "Lifecycle.stopSignal": Lossy("the container gets its image's stop signal"),
    "LifecycleHandler.sleep": Lossy(
        "the hook runs the image's sleep command instead", stand_ins.sleep_command
    ),
    "PodDisruptionBudgetSpec.unhealthyPodEvictionPolicy": Lossy("unhealthy pods can block a drain"),
    "PodSecurityContext.fsGroupChangePolicy": Lossy("ownership is changed at every mount"),
    "PodSpec.hostnameOverride": Lossy("the pod keeps its usual host name"),
    "PodSpec.os": Lossy("a node with another operating system does not reject the pod"),
    "PodSpec.overhead": Lossy("the runtime's own resources are not counted"),
    "PodSpec.setHostnameAsFQDN": Lossy("the host name is the short one"),
    "PodSpec.topologySpreadConstraints": Lossy("the pods are spread by the scheduler's defaults"),
    "Probe.grpc": Lossy("the probe checks only that the TCP port is open", stand_ins.tcp_probe),
    "Probe.terminationGracePeriodSeconds": Lossy("the pod's grace period applies"),
    "RollingUpdateDaemonSet.maxSurge": Lossy(
        "each old pod stops before its replacement starts", stand_ins.one_unavailable
    ),
    "RollingUpdateStatefulSetStrategy.maxUnavailable": Lossy("pods are replaced one at a time"),
    "Secret.immutable": Lossy("the data can be changed"),
    "SecurityContext.procMount": Lossy("/proc stays masked"),
    "ServicePort.appProtocol": Lossy("proxies are not told the protocol"),
    "ServiceSpec.trafficDistribution": Lossy("traffic goes to all endpoints alike"),
    "StatefulSetSpec.minReadySeconds": Lossy("a pod counts as available as soon as it is ready"),
    "StatefulSetSpec.persistentVolumeClaimRetentionPolicy": Lossy("the claims are kept"),
}
