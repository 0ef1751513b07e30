"""Volumes, claims and CSI drivers."""

from gateway.kube.codec.documents import Object
from gateway.kube.translate.rules.model import (
    ALWAYS,
    Gate,
    When,
    advisory,
    before,
    is_,
    lossy,
    unsafe,
)
from gateway.kube.translate.rules.place import Place
from gateway.kube.translate.rules.questions import HasConfigMap, Serves

_SNAPSHOT = {"apiGroup": "snapshot.storage.k8s.io", "kind": "VolumeSnapshot", "name": "a"}
_OTHER_SOURCE = {"apiGroup": "example.com", "kind": "Backup", "name": "a"}
_CLAIM = ("", "PersistentVolumeClaim")
SMALL_CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
_ROOT_CA = "kube-root-ca.crt"
_MAKE_ROOT_CA = f"kubectl create configmap {_ROOT_CA} --from-file=ca.crt=CLUSTER_CA_FILE"


def _source(reference: Object) -> tuple[str, object]:
    return reference.get("apiGroup") or "", reference.get("kind")


def _repeats_a_plain_source(place: Place) -> bool:
    """A member that takes other kinds copies them to `dataSource`, so that copy shows nothing."""
    is_plain = _source(place.value) in (_CLAIM, _source(_SNAPSHOT))
    return is_plain and bool(place.value == place.parent.get("dataSource"))


def _lacks_root_ca(place: Place) -> bool:
    return place.value == _ROOT_CA and not place.facts.answer(HasConfigMap(_ROOT_CA))


def _is_for_one_pod_of_a_set(place: Place) -> bool:
    return "ReadWriteOncePod" in place.value and "volumeClaimTemplates" in place.steps


RULES = [
    lossy(
        "CSIDriverSpec.fsGroupPolicy",
        "fsGroup applies only to ReadWriteOnce file systems",
        Gate("CSIVolumeFSGroupPolicy", 20, 23),
        done_anyway=is_("ReadWriteOnceWithFSType"),
        example="File",
    ),
    lossy(
        "CSIDriverSpec.nodeAllocatableUpdatePeriodSeconds",
        "a node's limit of volumes is read only once",
        example=60,
    ),
    lossy(
        "CSIDriverSpec.preventPodSchedulingIfMissing",
        "pods are also scheduled to nodes that lack the driver",
        done_anyway=is_(False),
    ),
    unsafe(
        "CSIDriverSpec.requiresRepublish",
        "mounted credentials are never refreshed",
        Gate("CSIServiceAccountToken", 21, 22),
        done_anyway=is_(False),
    ),
    advisory(
        "CSIDriverSpec.seLinuxMount",
        "volumes are relabelled file by file, which is slower",
        Gate("SELinuxMountReadWriteOncePod", 28),
        done_anyway=is_(False),
    ),
    unsafe(
        "CSIDriverSpec.serviceAccountTokenInSecrets",
        "tokens go where the driver may log them",
        done_anyway=is_(False),
    ),
    lossy(
        "CSIDriverSpec.storageCapacity",
        "pods are scheduled without regard to free storage",
        Gate("CSIStorageCapacity", 21, 24),
        done_anyway=is_(False),
    ),
    unsafe(
        "CSIDriverSpec.tokenRequests",
        "the driver gets no service account tokens",
        Gate("CSIServiceAccountToken", 21, 22),
    ),
    lossy(
        "CSIDriverSpec.volumeLifecycleModes",
        "pods cannot use the driver for inline volumes",
        Gate("CSIInlineVolume", 16, 25),
        done_anyway=is_(["Persistent"]),
        example=["Ephemeral"],
    ),
    lossy(
        "CSIPersistentVolumeSource.controllerExpandSecretRef",
        "the driver gets no credentials when it expands the volume",
        Gate("ExpandCSIVolumes", 16, 27),
        example={"name": "s", "namespace": "default"},
    ),
    lossy(
        "CSIPersistentVolumeSource.nodeExpandSecretRef",
        "the driver gets no credentials when it expands the volume",
        Gate("CSINodeExpandSecret", 27, 29),
        example={"name": "s", "namespace": "default"},
    ),
    unsafe("EmptyDirVolumeSource.mode", "every user in the pod can write to the directory"),
    unsafe(
        "PersistentVolumeClaimSpec.dataSource",
        "the volume starts empty",
        when=When("a VolumeSnapshot", lambda place: _source(place.value) == _source(_SNAPSHOT)),
        gate=Gate("VolumeSnapshotDataSource", 17, 20),
        example=_SNAPSHOT,
    ),
    unsafe(
        "PersistentVolumeClaimSpec.dataSource",
        "the volume starts empty",
        when=When("neither a snapshot nor a claim", lambda place: _source(place.value) != _CLAIM),
        gate=Gate("AnyVolumeDataSource", 24, 33),
        example=_OTHER_SOURCE,
        beside={"dataSourceRef": _OTHER_SOURCE},
    ),
    unsafe(
        "PersistentVolumeClaimSpec.dataSource",
        "the volume starts empty",
        Gate("VolumePVCDataSource", 16, 20),
        example={"kind": "PersistentVolumeClaim", "name": "a"},
    ),
    unsafe(
        "PersistentVolumeClaimSpec.dataSourceRef",
        "the volume starts empty",
        Gate("AnyVolumeDataSource", 24, 33),
        done_anyway=When(
            "a claim or a snapshot that is also the `dataSource`", _repeats_a_plain_source
        ),
        example=_OTHER_SOURCE,
    ),
    lossy(
        "PersistentVolumeClaimSpec.volumeAttributesClassName",
        "the volume gets its storage class's attributes",
        Gate("VolumeAttributesClass", 34),
    ),
    unsafe(
        "PersistentVolumeClaimSpec.volumeMode",
        "the device is formatted with a file system",
        Gate("BlockVolume", 13, 18),
        done_anyway=is_("Filesystem"),
        example="Block",
        also=["PersistentVolumeSpec.volumeMode"],
    ),
    advisory(
        "PersistentVolumeStatus.lastPhaseTransitionTime",
        "the time is not recorded",
        done_anyway=ALWAYS,
    ),
    unsafe(
        "TypedObjectReference.namespace", "the source is looked for in the claim's own namespace"
    ),
    unsafe(
        "Volume.csi",
        "the volume is left out, or becomes an empty directory",
        Gate("CSIInlineVolume", 16, 25),
    ),
    unsafe(
        "Volume.ephemeral",
        "the volume is left out, or becomes an empty directory",
        Gate("GenericEphemeralVolume", 21, 23),
        example={"volumeClaimTemplate": {"spec": SMALL_CLAIM}},
    ),
    unsafe(
        "Volume.image",
        "the volume is left out, or becomes an empty directory",
        Gate("ImageVolume", 35),
        example={"reference": "data:1"},
    ),
    unsafe("VolumeMount.bindMountOptions", "the volume is mounted without options such as noexec"),
    unsafe(
        "VolumeMount.recursiveReadOnly",
        "mounts below this one stay writable",
        Gate("RecursiveReadOnlyMounts", 31, 33),
        done_anyway=is_("Disabled"),
        example="Enabled",
    ),
    unsafe(
        "VolumeMount.subPathExpr",
        "the whole volume is mounted",
        Gate("VolumeSubpathEnvExpansion", 15, 19),
    ),
    unsafe(
        "VolumeProjection.clusterTrustBundle",
        "the file is missing from the volume",
        Gate("ClusterTrustBundleProjection", None),
        example={"name": "roots", "path": "ca.pem"},
    ),
    unsafe(
        "VolumeProjection.podCertificate",
        "the file is missing from the volume",
        Gate("PodCertificateRequest", None),
    ),
    unsafe(
        "VolumeProjection.serviceAccountToken",
        "the file is missing from the volume",
        Gate("TokenRequestProjection", 12, 20),
        example={"path": "token"},
    ),
    unsafe(
        "ConfigMapVolumeSource.name",
        f"the pod lacks {_ROOT_CA}, which this member does not publish; "
        f"to make it, run `{_MAKE_ROOT_CA}` in the namespace",
        also=["ConfigMapEnvSource.name", "ConfigMapKeySelector.name", "ConfigMapProjection.name"],
        when=When(f"`{_ROOT_CA}`, unless it is there", _lacks_root_ca, words=(_ROOT_CA,)),
        releases=before(20),
    ),
    unsafe(
        "VolumeProjection.serviceAccountToken",
        "the pod never starts, as the member's API server issues no tokens "
        "without --service-account-issuer",
        when=When(
            "where none are issued",
            lambda place: not place.facts.answer(Serves("v1", "serviceaccounts/token")),
        ),
        releases=before(20),
    ),
    unsafe(
        "PersistentVolumeClaimSpec.accessModes",
        "the member refuses the claims, and so the pods are never made",
        when=When("`ReadWriteOncePod` in a StatefulSet", _is_for_one_pod_of_a_set),
        releases=before(27),
    ),
]
