"""Why Karmada cannot use a member on the direct route."""

from dataclasses import dataclass

from gateway.kube.api.versions import Release
from gateway.kube.schema.lifetimes import served_in
from gateway.kube.streaming_lists import FIRST_TO_REFUSE
from gateway.kube.translate.objects.capabilities import dropped_fields

FIRST_WITH_TLS13 = (1, 17)

# The first release that serves each of these by default. Manifests use them today.
FIRST_TO_SERVE = {
    (version, kind): (1, served_in(version, resource).start)
    for version, kind, resource in (
        ("networking.k8s.io/v1", "Ingress", "ingresses"),
        ("networking.k8s.io/v1", "IngressClass", "ingressclasses"),
        ("node.k8s.io/v1", "RuntimeClass", "runtimeclasses"),
        ("batch/v1", "CronJob", "cronjobs"),
        ("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets"),
        ("discovery.k8s.io/v1", "EndpointSlice", "endpointslices"),
        ("autoscaling/v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers"),
    )
}


@dataclass(frozen=True, slots=True)
class Needs:
    tls: bool = False  # it stops at TLS 1.2, and the cluster proxy speaks only 1.3
    streaming_lists: bool = False  # it never completes one, so informers never sync
    missing_apis: tuple[str, ...] = ()
    missing_fields: tuple[str, ...] = ()  # stable ones, which it drops without a word
    # It drops these too. A current cluster can still switch them off, so few manifests rely on
    # them, and they alone are no reason to put a gateway in a member's path.
    gated_fields: tuple[str, ...] = ()

    @classmethod
    def of(cls, release: Release | None, has_tls13: bool | None = None) -> "Needs":
        """Where the member's TLS has not been seen, its release decides."""
        if release is None:
            return cls(tls=has_tls13 is False)
        dropped = dropped_fields(release.minor)
        return cls(
            tls=release < FIRST_WITH_TLS13 if has_tls13 is None else not has_tls13,
            streaming_lists=release < FIRST_TO_REFUSE,
            missing_apis=tuple(" ".join(api) for api, v in FIRST_TO_SERVE.items() if release < v),
            missing_fields=tuple(each.field for each in dropped if each.is_stable),
            gated_fields=tuple(each.field for each in dropped if not each.is_stable),
        )

    @property
    def codes(self) -> list[str]:
        found = {
            "tls": self.tls,
            "streamingLists": self.streaming_lists,
            "apiVersions": self.missing_apis,
            "fields": self.missing_fields,
        }
        return [code for code, applies in found.items() if applies]

    def __bool__(self) -> bool:
        return bool(self.codes)

    def __str__(self) -> str:
        reasons = {
            "tls": "it has no TLS 1.3, which the cluster proxy demands",
            "streamingLists": "it never completes a streaming list, so it does not become Ready",
            "apiVersions": f"it lacks {len(self.missing_apis)} current API versions, "
            f"such as {''.join(self.missing_apis[-1:])}",
            "fields": f"it silently drops {some_fields(self.missing_fields)}",
        }
        return "; ".join(reasons[code] for code in self.codes)


def some_fields(fields: tuple[str, ...]) -> str:
    if len(fields) == 1:
        return f"the field {fields[0]}"
    return f"{len(fields)} fields, such as {' and '.join(fields[:2])}"
