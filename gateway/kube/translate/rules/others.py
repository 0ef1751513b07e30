"""Metadata, ConfigMaps, Secrets, Nodes and certificate signing requests."""

from gateway.kube.translate.rules.model import (
    ALWAYS,
    Gate,
    When,
    advisory,
    is_,
    lossy,
    repeats,
    unsafe,
)

# Before 1.18 a request names no signer, and the cluster's own CA signs whatever is approved.
_CLUSTER_SIGNERS = (
    "kubernetes.io/kube-apiserver-client",
    "kubernetes.io/kube-apiserver-client-kubelet",
    "kubernetes.io/kubelet-serving",
    "kubernetes.io/legacy-unknown",
)

RULES = [
    advisory(
        "CertificateSigningRequestCondition.lastTransitionTime",
        "the time is not recorded",
        done_anyway=ALWAYS,
    ),
    lossy(
        "CertificateSigningRequestCondition.status",
        "the condition counts as true",
        done_anyway=is_("True"),
    ),
    unsafe(
        "CertificateSigningRequestSpec.expirationSeconds",
        "the certificate is valid for longer",
        Gate("CSRDuration", 22, 24),
        example=600,
    ),
    unsafe(
        "CertificateSigningRequestSpec.signerName",
        "the cluster's own CA signs the certificate",
        done_anyway=When(
            "a signer under `kubernetes.io/`", lambda place: place.value in _CLUSTER_SIGNERS
        ),
    ),
    lossy(
        "ConfigMap.immutable",
        "the data can be changed",
        Gate("ImmutableEphemeralVolumes", 19, 21),
        done_anyway=is_(False),
        also=["Secret.immutable"],
    ),
    lossy(
        "NodeSpec.podCIDRs",
        "the node gets one range of addresses",
        done_anyway=repeats("podCIDR", lambda cidr: [cidr]),
    ),
    advisory(
        "ObjectMeta.managedFields",
        "the owners of fields are not recorded",
        done_anyway=ALWAYS,
        also=[
            "ManagedFieldsEntry.fieldsType",
            "ManagedFieldsEntry.fieldsV1",
            "ManagedFieldsEntry.subresource",
        ],
    ),
]
