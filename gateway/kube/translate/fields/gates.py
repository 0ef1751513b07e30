"""Fields that a member's OpenAPI lists even while a feature gate makes it drop or refuse them.

Only a dry run tells whether a gate is on. This table says when one is worth making, and what to
assume where none is possible. A field that current Kubernetes still marks with a gate needs no row.
"""

from typing import NamedTuple

from gateway.kube.translate.fields.places import Place


class Gate(NamedTuple):
    name: str
    on_from: int | None  # the minor release that switches it on by default
    locked_from: int | None = None  # from this one on, it cannot be switched off

    def is_on_by_default(self, minor: int) -> bool:
        return self.on_from is not None and minor >= self.on_from


GATES: dict[str, Gate] = {
    "CSIDriverSpec.fsGroupPolicy": Gate("CSIVolumeFSGroupPolicy", 20, 23),
    "CSIDriverSpec.requiresRepublish": Gate("CSIServiceAccountToken", 21, 22),
    "CSIDriverSpec.seLinuxMount": Gate("SELinuxMountReadWriteOncePod", 28),
    "CSIDriverSpec.storageCapacity": Gate("CSIStorageCapacity", 21, 24),
    "CSIDriverSpec.tokenRequests": Gate("CSIServiceAccountToken", 21, 22),
    "CSIDriverSpec.volumeLifecycleModes": Gate("CSIInlineVolume", 16, 25),
    "CSIPersistentVolumeSource.controllerExpandSecretRef": Gate("ExpandCSIVolumes", 16, 27),
    "CSIPersistentVolumeSource.nodeExpandSecretRef": Gate("CSINodeExpandSecret", 27, 29),
    "CertificateSigningRequestSpec.expirationSeconds": Gate("CSRDuration", 22, 24),
    "ConfigMap.immutable": Gate("ImmutableEphemeralVolumes", 19, 21),
    "Container.resizePolicy": Gate("InPlacePodVerticalScaling", 33),
    "Container.restartPolicy": Gate("SidecarContainers", 29, 33),
    "Container.restartPolicyRules": Gate("ContainerRestartRules", 35),
    "Container.startupProbe": Gate("StartupProbe", 18, 20),
    "Container.volumeDevices": Gate("BlockVolume", 13, 18),
    "CronJobSpec.timeZone": Gate("CronJobTimeZone", 25, 27),
    "CustomResourceDefinitionVersion.selectableFields": Gate(
        "CustomResourceFieldSelectors", 31, 32
    ),
    "EndpointPort.appProtocol": Gate("ServiceAppProtocol", 19, 20),
    "EnvVarSource.fileKeyRef": Gate("EnvFiles", 35),
    "HPAScalingRules.tolerance": Gate("HPAConfigurableTolerance", 35),
    "JSONSchemaProps.default": Gate("CustomResourceDefaulting", 16, 17),
    "JSONSchemaProps.x-kubernetes-validations": Gate("CustomResourceValidationExpressions", 25, 29),
    "JobSpec.backoffLimitPerIndex": Gate("JobBackoffLimitPerIndex", 29, 33),
    "JobSpec.completionMode": Gate("IndexedJob", 22, 24),
    "JobSpec.managedBy": Gate("JobManagedBy", 32),
    "JobSpec.maxFailedIndexes": Gate("JobBackoffLimitPerIndex", 29, 33),
    "JobSpec.podFailurePolicy": Gate("JobPodFailurePolicy", 26, 31),
    "JobSpec.podReplacementPolicy": Gate("JobPodReplacementPolicy", 29, 34),
    "JobSpec.successPolicy": Gate("JobSuccessPolicy", 31, 33),
    "JobSpec.suspend": Gate("SuspendJob", 22, 24),
    "JobSpec.ttlSecondsAfterFinished": Gate("TTLAfterFinished", 21, 23),
    "Lifecycle.stopSignal": Gate("ContainerStopSignals", None),
    "LifecycleHandler.sleep": Gate("PodLifecycleSleepAction", 30, 34),
    "MetricSpec.containerResource": Gate("HPAContainerMetrics", 27, 30),
    "NetworkPolicyPort.endPort": Gate("NetworkPolicyEndPort", 22, 25),
    "PersistentVolumeClaimSpec.dataSource": Gate("VolumePVCDataSource", 16, 20),
    "PersistentVolumeClaimSpec.dataSourceRef": Gate("AnyVolumeDataSource", 24, 33),
    "PersistentVolumeClaimSpec.volumeAttributesClassName": Gate("VolumeAttributesClass", 34),
    "PersistentVolumeClaimSpec.volumeMode": Gate("BlockVolume", 13, 18),
    "PersistentVolumeSpec.volumeMode": Gate("BlockVolume", 13, 18),
    "PodAffinityTerm.matchLabelKeys": Gate("MatchLabelKeysInPodAffinity", 31, 33),
    "PodAffinityTerm.mismatchLabelKeys": Gate("MatchLabelKeysInPodAffinity", 31, 33),
    "PodAffinityTerm.namespaceSelector": Gate("PodAffinityNamespaceSelector", 22, 24),
    "PodDisruptionBudgetSpec.unhealthyPodEvictionPolicy": Gate(
        "PDBUnhealthyPodEvictionPolicy", 27, 31
    ),
    "PodSecurityContext.appArmorProfile": Gate("AppArmorFields", 30, 31),
    "PodSecurityContext.fsGroupChangePolicy": Gate("ConfigurableFSGroupPolicy", 20, 23),
    "PodSecurityContext.runAsGroup": Gate("RunAsGroup", 14, 21),
    "PodSecurityContext.seLinuxChangePolicy": Gate("SELinuxChangePolicy", 33),
    "PodSecurityContext.supplementalGroupsPolicy": Gate("SupplementalGroupsPolicy", 33),
    "PodSpec.ephemeralContainers": Gate("EphemeralContainers", 23, 25),
    "PodSpec.hostUsers": Gate("UserNamespacesSupport", 33),
    "PodSpec.hostnameOverride": Gate("HostnameOverride", 35),
    "PodSpec.os": Gate("IdentifyPodOS", 24, 25),
    "PodSpec.overhead": Gate("PodOverhead", 18, 24),
    "PodSpec.preemptionPolicy": Gate("NonPreemptingPriority", 19, 24),
    "PodSpec.resourceClaims": Gate("DynamicResourceAllocation", 34),
    "PodSpec.resources": Gate("PodLevelResources", 34),
    "PodSpec.runtimeClassName": Gate("RuntimeClass", 14, 20),
    "PodSpec.schedulingGates": Gate("PodSchedulingReadiness", 27, 30),
    "PodSpec.setHostnameAsFQDN": Gate("SetHostnameAsFQDN", 20, 22),
    "PodSpec.shareProcessNamespace": Gate("PodShareProcessNamespace", 12, 17),
    "PodSpec.topologySpreadConstraints": Gate("EvenPodsSpread", 18, 21),
    "PriorityClass.preemptionPolicy": Gate("NonPreemptingPriority", 19, 24),
    "Probe.grpc": Gate("GRPCContainerProbe", 24, 27),
    "Probe.terminationGracePeriodSeconds": Gate("ProbeTerminationGracePeriod", 25, 28),
    "ResourceRequirements.claims": Gate("DynamicResourceAllocation", 34),
    "RollingUpdateDaemonSet.maxSurge": Gate("DaemonSetUpdateSurge", 22, 25),
    "RollingUpdateStatefulSetStrategy.maxUnavailable": Gate("MaxUnavailableStatefulSet", 37),
    "RuntimeClass.overhead": Gate("PodOverhead", 18, 24),
    "Secret.immutable": Gate("ImmutableEphemeralVolumes", 19, 21),
    "SecurityContext.appArmorProfile": Gate("AppArmorFields", 30, 31),
    "SecurityContext.procMount": Gate("ProcMountType", 33),
    "SecurityContext.runAsGroup": Gate("RunAsGroup", 14, 21),
    "ServicePort.appProtocol": Gate("ServiceAppProtocol", 19, 20),
    "ServiceSpec.allocateLoadBalancerNodePorts": Gate("ServiceLBNodePortControl", 22, 24),
    "ServiceSpec.internalTrafficPolicy": Gate("ServiceInternalTrafficPolicy", 22, 26),
    "ServiceSpec.ipFamilies": Gate("IPv6DualStack", 21, 23),
    "ServiceSpec.ipFamilyPolicy": Gate("IPv6DualStack", 21, 23),
    "ServiceSpec.loadBalancerClass": Gate("ServiceLoadBalancerClass", 22, 24),
    "ServiceSpec.trafficDistribution": Gate("ServiceTrafficDistribution", 31, 33),
    "StatefulSetSpec.minReadySeconds": Gate("StatefulSetMinReadySeconds", 23, 25),
    "StatefulSetSpec.ordinals": Gate("StatefulSetStartOrdinal", 27, 31),
    "StatefulSetSpec.persistentVolumeClaimRetentionPolicy": Gate(
        "StatefulSetAutoDeletePVC", 27, 32
    ),
    "TopologySpreadConstraint.matchLabelKeys": Gate("MatchLabelKeysInPodTopologySpread", 27),
    "TopologySpreadConstraint.minDomains": Gate("MinDomainsInPodTopologySpread", 27, 30),
    "TopologySpreadConstraint.nodeAffinityPolicy": Gate(
        "NodeInclusionPolicyInPodTopologySpread", 26, 33
    ),
    "TopologySpreadConstraint.nodeTaintsPolicy": Gate(
        "NodeInclusionPolicyInPodTopologySpread", 26, 33
    ),
    "Volume.csi": Gate("CSIInlineVolume", 16, 25),
    "Volume.ephemeral": Gate("GenericEphemeralVolume", 21, 23),
    "Volume.image": Gate("ImageVolume", 35),
    "VolumeMount.recursiveReadOnly": Gate("RecursiveReadOnlyMounts", 31, 33),
    "VolumeMount.subPathExpr": Gate("VolumeSubpathEnvExpansion", 15, 19),
    "VolumeProjection.clusterTrustBundle": Gate("ClusterTrustBundleProjection", None),
    "VolumeProjection.podCertificate": Gate("PodCertificateRequest", None),
    "VolumeProjection.serviceAccountToken": Gate("TokenRequestProjection", 12, 20),
    "Webhook.matchConditions": Gate("AdmissionWebhookMatchConditions", 28, 30),
    "WindowsSecurityContextOptions.gmsaCredentialSpec": Gate("WindowsGMSA", 16, 18),
    "WindowsSecurityContextOptions.gmsaCredentialSpecName": Gate("WindowsGMSA", 16, 18),
    "WindowsSecurityContextOptions.hostProcess": Gate("WindowsHostProcessContainers", 23, 26),
    "WindowsSecurityContextOptions.runAsUserName": Gate("WindowsRunAsUserName", 17, 18),
}

# `dataSource` has a gate for each kind of source. The row in GATES is the one for a claim.
_DATA_SOURCE = "PersistentVolumeClaimSpec.dataSource"
_OTHER_SOURCES = {
    f"VolumeSnapshot:{_DATA_SOURCE}": Gate("VolumeSnapshotDataSource", 17, 20),
    f"Any:{_DATA_SOURCE}": Gate("AnyVolumeDataSource", 24, 33),
}

# A member stores these types in these kinds whatever its gates say, and drops the gated fields only
# from the objects that it makes of the template. So a dry run tells nothing.
UNCHECKED_TEMPLATES = {("CronJob", "JobSpec"), ("StatefulSet", "PersistentVolumeClaimSpec")}


def gate_key(place: Place) -> str:
    """The field's key, with a prefix where its value decides which gate applies."""
    key = place.key
    if key != _DATA_SOURCE or not isinstance(place.value, dict):
        return key
    source = (place.value.get("apiGroup") or "", place.value.get("kind"))
    if source == ("snapshot.storage.k8s.io", "VolumeSnapshot"):
        return f"VolumeSnapshot:{key}"
    return key if source == ("", "PersistentVolumeClaim") else f"Any:{key}"


def gate_of(place: Place, minor: int) -> Gate | None:
    """The gate that could be off for this field in this release."""
    key = gate_key(place)
    if gate := GATES.get(key) or _OTHER_SOURCES.get(key):
        return gate if gate.locked_from is None or minor < gate.locked_from else None
    return Gate(place.schema.gate, 0) if place.schema and place.schema.gate else None
