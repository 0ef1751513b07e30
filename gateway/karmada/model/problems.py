"""What keeps Karmada from using a member, and the command that fixes it. No I/O.

`doctor` and the running gateway apply the same rules. The doctor has more evidence.
"""

import shlex
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from gateway.config.schema import Config
from gateway.config.values import EVERY_INTERFACE
from gateway.karmada.model import bundles, patches
from gateway.karmada.model.annotations import PROXY_URL
from gateway.karmada.model.needs import Needs
from gateway.karmada.model.objects import ClusterObject, Trust
from gateway.text import hide_password, join_address, printable

Code = Literal[
    "notEnrolled",
    "routeReverted",
    "caBundleReverted",
    "caMissed",
    "restartNeeded",
    "agentBypassesGateway",
    "controllersBypassGateway",
    "credentialExpiring",
    # Only the doctor reports these.
    "unreachable",
    "notServed",
    "notReady",
    "proxyFails",
    "staleObjects",
    "refusedWorks",
]

RESTART = "kubectl --context HOST -n karmada-system rollout restart deployment"
PATCH_AGENT = (
    "kubectl --context MEMBER -n karmada-system get deployment karmada-agent -o yaml"
    " | config/sidecar/post-render.sh agent IMAGE"
    " | kubectl --context MEMBER -n karmada-system apply -f -"
)
UNKNOWN_URL = "https://GATEWAY:8443"
_NEVER_REPORTED = ("", "ClusterStatusNeverUpdated")  # reasons of the Ready condition


@dataclass(frozen=True, slots=True)
class MemberProblem:
    code: Code
    message: str
    fix: str

    def to_json(self) -> dict[str, str]:
        # Both can quote a Cluster's fields.
        message, fix = (printable(hide_password(text)) for text in (self.message, self.fix))
        return {"code": self.code, "message": message, "fix": fix}


@dataclass(frozen=True, slots=True)
class Commands:
    """Writes our own commands with the options that the reader needs."""

    enroll_options: tuple[str, ...] = ()
    unenroll_options: tuple[str, ...] = ()
    gateway_url: str = UNKNOWN_URL

    def enroll(self, name: str, *more: str) -> str:
        return shlex.join(["skewgate", "karmada", "enroll", name, *more, *self.enroll_options])

    def unenroll(self, name: str) -> str:
        return shlex.join(["skewgate", "karmada", "unenroll", name, *self.unenroll_options])

    def for_objects(self, command: str, name: str) -> str:
        """`audit` or `repair`. They find the control plane among a kubeconfig's contexts."""
        given = dict(zip(self.unenroll_options[::2], self.unenroll_options[1::2], strict=True))
        source = "--kubeconfig" if "--kubeconfig" in given else "--config"
        return shlex.join(
            ["skewgate", command, "--cluster", name, source, given.get(source, "CONFIG")]
        )


@dataclass(frozen=True, slots=True)
class Evidence:
    cluster: ClusterObject
    needs: Needs
    release_known: bool = True
    trust: Trust | None = None  # None: its Secret was not read
    own_ca: bytes | None = None
    controller_started: datetime | None = None  # when the leading controller-manager took over
    agent_is_direct: bool = False  # by its Deployment on the member


def guess_gateway_url(config: Config | None, clusters: Iterable[ClusterObject] = ()) -> str:
    """The URL that other members are enrolled at, or else a listener's first name."""
    in_use = Counter(patches.current_route(each) for each in clusters if each.mode == "standalone")
    urls = [url for url, _ in in_use.most_common() if url]
    for listener in config.listeners if config else ():
        if listener.mode == "reverse":
            hosts = [*listener.tls.hosts, listener.address.host]
            port = listener.address.port
            urls += [f"https://{join_address(h, port)}" for h in hosts if h not in EVERY_INTERFACE]
    return urls[0] if urls else UNKNOWN_URL


def find_problems(evidence: Evidence, commands: Commands) -> list[MemberProblem]:
    found = [*_route_problems(evidence, commands), *_trust_problems(evidence, commands)]
    if evidence.cluster.pulls:
        return [*found, *_agent_problems(evidence)]
    return found or list(_controller_problems(evidence, commands))


def needs_enrolment(cluster: ClusterObject, needs: Needs) -> bool:
    """Only the cluster proxy connects to a pull member. The rest is its agent's business."""
    return needs.tls and not cluster.has_no_endpoint if cluster.pulls else bool(needs)


def awaits_restart(cluster: ClusterObject, trust: Trust | None, started: datetime | None) -> bool:
    """Whether the controller-manager's informers predate this member's route or CA."""
    if cluster.pulls or started is None or not patches.current_route(cluster):
        return False
    changes = cluster.route_since, trust.added_at if trust else None
    return any(started < each for each in changes if each)


def _route_problems(evidence: Evidence, commands: Commands) -> Iterator[MemberProblem]:
    cluster = evidence.cluster
    name = cluster.name
    # In mode standalone the member's own proxy must not come back either.
    if patches.points_at_gateway(cluster) and not (
        cluster.mode == "standalone" and cluster.proxy_url
    ):
        return
    if cluster.mode is None:
        if needs_enrolment(cluster, evidence.needs) and not _trusts_gateway(evidence):
            message = f"it needs the gateway and is not enrolled: {evidence.needs}"
            fix = commands.enroll(name, "--gateway-url", cluster.route_url or commands.gateway_url)
            yield MemberProblem("notEnrolled", message, fix)
    elif PROXY_URL in cluster.annotations:  # recorded by the modes that change the spec
        standalone = cluster.mode == "standalone"
        routed = patches.current_route(cluster)
        field = "spec.apiEndpoint" if standalone and not routed else "spec.proxyURL"
        guess = commands.gateway_url if standalone else "http://GATEWAY:15443"
        url = routed or cluster.route_url or guess
        if cluster.pulls:
            spec = patches.GatewayRoute("standalone" if standalone else "connect", url).spec(name)
            yield MemberProblem(
                "agentBypassesGateway",
                f"it is enrolled, but its karmada-agent has not pointed {field} at the gateway",
                f"restart karmada-agent with {shlex.join(patches.agent_flags(cluster, spec))}",
            )
        else:
            yield MemberProblem(
                "routeReverted",
                f"it is enrolled, but {field} is not as `enroll` sets it: another writer, "
                "such as a GitOps tool, has reverted it, or enroll did not finish",
                commands.enroll(name, "--gateway-url", url),
            )


def _trusts_gateway(evidence: Evidence) -> bool:
    """True for a member that was set up by hand for mode transparent."""
    if evidence.trust is None or evidence.trust.added or not evidence.own_ca:
        return False
    return not bundles.read(evidence.own_ca).keys().isdisjoint(bundles.read(evidence.trust.bundle))


def _trust_problems(evidence: Evidence, commands: Commands) -> Iterator[MemberProblem]:
    cluster, trust = evidence.cluster, evidence.trust
    if cluster.mode is None or cluster.insecure or trust is None:
        return
    present = bundles.read(trust.bundle).keys()
    wanted = bundles.read(evidence.own_ca).keys() if evidence.own_ca else trust.added
    if wanted <= present:
        return
    place, fix = f"caBundle in the Secret {cluster.secret}", commands.enroll(cluster.name)
    if present.isdisjoint({*wanted, *trust.added}):
        message = f"{place} has lost the gateway's CA, so Karmada refuses the gateway"
        yield MemberProblem("caBundleReverted", message, fix)
    else:
        message = f"{place} lacks a CA that the gateway has had since its rotation began"
        yield MemberProblem("caMissed", message, fix)


def _agent_problems(evidence: Evidence) -> Iterator[MemberProblem]:
    cluster = evidence.cluster
    if evidence.release_known:
        silent = cluster.ready in ("Unknown", "")
        suspected = evidence.needs.streaming_lists and (silent or evidence.agent_is_direct)
    else:  # with no endpoint, only the agent could have told us the release
        suspected = cluster.ready == "Unknown" and cluster.ready_reason in _NEVER_REPORTED
    if suspected:
        sign = "reaches the member directly" if evidence.agent_is_direct else "reports no status"
        message = (
            f"its karmada-agent {sign}. On a member up to 1.18 it waits for a streaming list "
            "for ever, unless it has a gateway in its pod"
        )
        yield MemberProblem("agentBypassesGateway", message, PATCH_AGENT)


def _controller_problems(evidence: Evidence, commands: Commands) -> Iterator[MemberProblem]:
    cluster, started = evidence.cluster, evidence.controller_started
    # Ready is False for a member that is out of reach. Only a stuck controller leaves it Unknown.
    stuck = evidence.needs.streaming_lists and cluster.ready == "Unknown"
    if cluster.mode and not patches.current_route(cluster):
        if stuck:
            url = ("--mode", "standalone", "--gateway-url", commands.gateway_url)
            yield MemberProblem(
                "controllersBypassGateway",
                f"in mode {cluster.mode} only the cluster proxy uses the gateway, and "
                "karmada-controller-manager waits for a streaming list for ever",
                f"{commands.unenroll(cluster.name)} && {commands.enroll(cluster.name, *url)}",
            )
        return
    if (stuck and cluster.mode) or awaits_restart(cluster, evidence.trust, started):
        yield MemberProblem(
            "restartNeeded",
            "karmada-controller-manager still uses the route or caBundle from before `enroll`; "
            "so does karmada-search, if you run it",
            f"{RESTART} karmada-controller-manager",
        )
