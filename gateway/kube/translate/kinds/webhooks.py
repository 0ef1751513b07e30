"""Webhook configurations: v1 has stricter defaults, and takes no webhook with side effects."""

from collections.abc import Iterator

from gateway.kube.codec.documents import Object, elements, numbered
from gateway.kube.translate.kinds.model import (
    Inexpressible,
    InvalidField,
    Kind,
    Representation,
    set_defaults,
)
from gateway.kube.translate.rules.model import Outcome


def _v1_defaults(configuration: Object) -> None:
    for webhook in elements(configuration, "webhooks"):
        set_defaults(webhook, failurePolicy="Fail", matchPolicy="Equivalent", timeoutSeconds=10)


def _v1beta1_defaults(configuration: Object) -> None:
    for webhook in elements(configuration, "webhooks"):
        set_defaults(
            webhook,
            failurePolicy="Ignore",
            matchPolicy="Exact",
            timeoutSeconds=30,
            sideEffects="Unknown",
        )
        if not webhook.get("admissionReviewVersions"):
            webhook["admissionReviewVersions"] = ["v1beta1"]


def _check_v1(configuration: Object) -> Iterator[InvalidField]:
    for index, webhook in numbered(configuration, "webhooks"):
        for name in ("sideEffects", "admissionReviewVersions"):
            if not webhook.get(name):
                yield InvalidField(f"webhooks[{index}].{name}", "this API version requires it")


def _side_effects(configuration: Object) -> Iterator[Inexpressible]:
    """These two values made a dry run fail instead of calling the webhook."""
    for index, webhook in numbered(configuration, "webhooks"):
        if webhook.get("sideEffects") in ("Some", "Unknown"):
            location = ("webhooks", index, "sideEffects")
            yield Inexpressible(location, Outcome.LOSSY, "the webhook is called for dry runs too")


V1 = Representation(
    ("admissionregistration.k8s.io/v1",),
    check=_check_v1,
    fill_on_write=_v1_defaults,
    inexpressible=_side_effects,
    substitutes={"sideEffects": "NoneOnDryRun"},
)
V1BETA1 = Representation(("admissionregistration.k8s.io/v1beta1",), fill_on_write=_v1beta1_defaults)

MUTATING = Kind("MutatingWebhookConfiguration", "mutatingwebhookconfigurations", (V1, V1BETA1))
VALIDATING = Kind(
    "ValidatingWebhookConfiguration", "validatingwebhookconfigurations", (V1, V1BETA1)
)
