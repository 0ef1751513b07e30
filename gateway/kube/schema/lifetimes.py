"""The releases that serve each API version of the kinds whose versions have changed."""

from gateway.kube.schema.history import OLDEST_MINOR

_STILL_SERVED = 10**6

# The first minor release that serves it by default, and the first that no longer does. A key is
# a version, or a version and a resource where its resources differ.
_LIFETIMES = {
    "admissionregistration.k8s.io/v1": (16, _STILL_SERVED),
    "admissionregistration.k8s.io/v1beta1": (9, 22),
    "apiextensions.k8s.io/v1": (16, _STILL_SERVED),
    "apiextensions.k8s.io/v1beta1": (9, 22),
    "apiregistration.k8s.io/v1": (10, _STILL_SERVED),
    "apiregistration.k8s.io/v1beta1": (9, 22),
    "apps/v1beta1": (9, 16),
    "apps/v1beta2": (9, 16),
    "authentication.k8s.io/v1beta1": (9, 22),
    "authorization.k8s.io/v1beta1": (9, 22),
    "autoscaling/v2": (23, _STILL_SERVED),
    "autoscaling/v2beta1": (9, 25),
    "autoscaling/v2beta2": (12, 26),
    "batch/v1/cronjobs": (21, _STILL_SERVED),
    "batch/v1beta1": (9, 25),
    "certificates.k8s.io/v1": (19, _STILL_SERVED),
    "certificates.k8s.io/v1beta1": (9, 22),
    "coordination.k8s.io/v1": (14, _STILL_SERVED),
    "coordination.k8s.io/v1beta1": (12, 22),
    "discovery.k8s.io/v1": (21, _STILL_SERVED),
    "discovery.k8s.io/v1beta1": (17, 25),
    "events.k8s.io/v1": (19, _STILL_SERVED),
    "events.k8s.io/v1beta1": (9, 25),
    "extensions/v1beta1": (9, 16),
    "extensions/v1beta1/ingresses": (9, 22),
    "flowcontrol.apiserver.k8s.io/v1": (29, _STILL_SERVED),
    "flowcontrol.apiserver.k8s.io/v1beta1": (20, 26),
    "flowcontrol.apiserver.k8s.io/v1beta2": (23, 29),
    "flowcontrol.apiserver.k8s.io/v1beta3": (26, 32),
    "networking.k8s.io/v1/ingressclasses": (19, _STILL_SERVED),
    "networking.k8s.io/v1/ingresses": (19, _STILL_SERVED),
    "networking.k8s.io/v1beta1/ingressclasses": (18, 22),
    "networking.k8s.io/v1beta1/ingresses": (14, 22),
    "node.k8s.io/v1": (20, _STILL_SERVED),
    "node.k8s.io/v1beta1": (14, 25),
    "policy/v1": (21, _STILL_SERVED),
    "policy/v1beta1": (9, 25),
    "rbac.authorization.k8s.io/v1beta1": (9, 22),
    "scheduling.k8s.io/v1": (14, _STILL_SERVED),
    "scheduling.k8s.io/v1beta1": (11, 22),
    "storage.k8s.io/v1/csidrivers": (18, _STILL_SERVED),
    "storage.k8s.io/v1beta1": (9, 22),
    "storage.k8s.io/v1beta1/csidrivers": (14, 22),
}


def served_in(api_version: str, resource: str) -> range:
    """The minor releases. It is all of them for a version that the table does not have."""
    always = OLDEST_MINOR, _STILL_SERVED
    return range(*_LIFETIMES.get(f"{api_version}/{resource}", _LIFETIMES.get(api_version, always)))
