"""Admission and conversion webhooks."""

from gateway.kube.translate.rules.model import (
    Adaptation,
    Gate,
    Rule,
    StandIn,
    When,
    is_,
    lossy,
    unsafe,
)

# 1.15 wants v1beta1 too, but would really send it to a server that does not speak it.
_LACKS_V1BETA1 = When(
    "a list without `v1beta1`", lambda place: bool(place.value) and "v1beta1" not in place.value
)


def _needs_v1beta1(field: str) -> Rule:
    return unsafe(
        field,
        "the member refuses the webhook",
        when=_LACKS_V1BETA1,
        releases=range(16, 17),
        adaptation=Adaptation(
            "v1beta1 is added at the end, but the member still sends v1",
            lambda place: StandIn(value=[*place.value, "v1beta1"]),
            into=(field.partition(".")[2],),
            is_recorded=False,
        ),
        example=["v1"],
    )


RULES = [
    unsafe(
        "Webhook.matchConditions",
        "the webhook also gets, and may block, what these exclude",
        Gate("AdmissionWebhookMatchConditions", 28, 30),
        example=[{"name": "all", "expression": "true"}],
    ),
    unsafe(
        "Webhook.matchPolicy",
        "requests in another API version bypass the webhook",
        done_anyway=is_("Exact"),
        example="Equivalent",
    ),
    unsafe("Webhook.objectSelector", "the webhook also gets, and may block, what this excludes"),
    lossy(
        "Webhook.reinvocationPolicy",
        "the webhook does not see what later webhooks add",
        done_anyway=is_("Never"),
        example="IfNeeded",
    ),
    lossy(
        "Webhook.timeoutSeconds",
        "the member waits 30 seconds for the webhook",
        done_anyway=is_(30),
    ),
    unsafe(
        "RuleWithOperations.scope",
        "the webhook also gets, and may block, objects of the other scope",
        done_anyway=is_("*"),
        example="Namespaced",
    ),
    unsafe(
        "ServiceReference.port", "the member calls port 443", done_anyway=is_(443), example=8443
    ),
    _needs_v1beta1("Webhook.admissionReviewVersions"),
    _needs_v1beta1("WebhookConversion.conversionReviewVersions"),
]
