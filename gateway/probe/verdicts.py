"""What Karmada makes of a server on the direct route. An old member fails in two ways."""

from gateway.kube.api.versions import parse_release
from gateway.kube.streaming_lists import FIRST_TO_REFUSE
from gateway.probe.survey import Findings
from gateway.tls import certificates
from gateway.tls.versions import Version

_PROXY = "Karmada's cluster proxy"


def ignores_streaming_lists(found: Findings) -> bool | None:
    """None if its release is unknown."""
    release = parse_release(found.kubernetes)
    return None if release is None else release < FIRST_TO_REFUSE


def needs_gateway(found: Findings) -> bool | None:
    """None if its TLS will do and its release is unknown."""
    return True if _tls_obstacle(found) else ignores_streaming_lists(found)


def cluster_proxy_verdict(found: Findings) -> str:
    if obstacle := _tls_obstacle(found) or _certificate_obstacle(found):
        return f"{_PROXY} cannot reach this server: {obstacle}"
    if found.verify_failure:
        verdict = f"This server has TLS 1.3, so {_PROXY} can reach it if its chain verifies"
    elif (name := found.endpoint.name) != found.endpoint.server.host:
        verdict = f"{_PROXY} can reach this server by the name {name}: it has TLS 1.3"
    else:
        verdict = f"{_PROXY} can reach this server: it has TLS 1.3"
    if ignores_streaming_lists(found):
        verdict += ". But it needs the gateway all the same, to become Ready"
    return verdict


def readiness_verdict(found: Findings) -> str:
    match ignores_streaming_lists(found):
        case True:
            return (
                "Without the gateway it never becomes Ready in Karmada 1.17 or later, and nothing "
                f"propagates to it: Kubernetes {found.kubernetes} ignores streaming lists"
            )
        case False:
            return f"Streaming lists do not keep Kubernetes {found.kubernetes} from becoming Ready"
    return (
        "Its release is unknown. Up to Kubernetes 1.18, a member ignores streaming lists, and "
        "without the gateway never becomes Ready in Karmada 1.17 or later"
    )


def _tls_obstacle(found: Findings) -> str:
    """What the gateway gets past. The cluster proxy demands TLS 1.3, and sends no certificate."""
    newest = found.versions[-1]
    if newest < Version.TLS1_3:
        timed_out = found.offers[Version.TLS1_3].timed_out
        return "it does not answer TLS 1.3" if timed_out else f"it stops at TLS {newest}"
    if found.client_certificate == "required":
        return "it demands a client certificate"
    if found.chain and not certificates.alternative_names(found.chain[0]):
        return "its certificate has no SAN"
    return ""


def _certificate_obstacle(found: Findings) -> str:
    match found.verify_failure and found.verify_failure.cause:
        case "expired":
            return "a certificate of its chain is out of date"
        case "name":
            return f"its certificate is not for {found.endpoint.name}"
    return ""
