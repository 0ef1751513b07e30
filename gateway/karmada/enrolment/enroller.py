"""Putting the gateway in a member's path, and taking it out, in steps that can be interrupted."""

import ipaddress
import shlex
from collections.abc import Callable
from dataclasses import dataclass

from gateway.config.files import Files
from gateway.config.values import Address, is_ip, parse_proxy, parse_server
from gateway.errors import CommandError, UsageError
from gateway.karmada.client.answers import ApiError
from gateway.karmada.client.api import Api
from gateway.karmada.client.members import no_such_cluster, read_member
from gateway.karmada.diagnosis.departure import departure_warnings
from gateway.karmada.enrolment.editor import Editor
from gateway.karmada.enrolment.reach import check_reach
from gateway.karmada.model import patches
from gateway.karmada.model.annotations import ENROLL_LABEL, MODE
from gateway.karmada.model.objects import ClusterObject, Trust, cluster_path
from gateway.karmada.model.patches import GatewayRoute, Mode
from gateway.karmada.model.problems import PATCH_AGENT
from gateway.plan.load import Loaded
from gateway.text import hide_password, printable

LOOPBACK_WARNING = (
    "the gateway's address is loopback, and every component of Karmada will use it. "
    "Each needs a gateway in its own pod."
)
AGENT_PATCH_ADVICE = (
    "Its agent reaches the member by itself. On Kubernetes 1.18 or older, or for translation, it "
    f"needs a gateway in its own pod: {PATCH_AGENT}"
)


@dataclass(frozen=True, slots=True)
class EnrollOptions:
    """What `enroll` was asked for. With no mode or URL, an enrolled cluster keeps its own."""

    ca: bytes
    mode: Mode | None
    default_mode: Mode
    gateway_url: str | None
    via: Address | None
    timeout: float | None  # None: do not check


@dataclass(frozen=True, slots=True)
class EnrolmentResult:
    changed: bool = False
    restart: tuple[str, ...] = ()  # components whose watches keep the previous route or CA
    agent_flags: tuple[str, ...] = ()  # that a pull member's agent must be restarted with
    warnings: tuple[str, ...] = ()


class Enroller:
    """Enrolls or unenrolls one member, and tells `say` of each step."""

    def __init__(self, api: Api, name: str, say: Callable[[str], None], *, dry_run: bool) -> None:
        self._api = api
        self._name = name
        self._output = say
        self._dry_run = dry_run
        self._cluster = Editor(
            api, f"Cluster {name}", cluster_path(name), ClusterObject.of, dry_run=dry_run
        )
        self._secret: Editor[Trust] | None = None

    async def enroll(self, options: EnrollOptions) -> EnrolmentResult:
        cluster = await self._open()
        if cluster.has_no_endpoint:
            self._say(
                f"{self._name} is in pull mode and has no endpoint, so there is nothing to enroll. "
                "For the cluster proxy, give karmada-agent --cluster-api-endpoint first."
            )
            self._say(AGENT_PATCH_ADVICE)
            return EnrolmentResult()
        route = choose_route(cluster, options)
        patches.check_fit(cluster, route)

        trusted = not cluster.insecure and await self._edit_secret(
            lambda trust: patches.add_trust(trust, options.ca)
        )
        self._report(trusted, f"Added the gateway's CA to caBundle in the Secret {cluster.secret}.")
        recorded = await self._cluster.change(lambda now: patches.record(now, route))
        self._report(recorded, f"Recorded the enrolment in the annotations of {self._name}.")

        if route.url and options.timeout is not None and not self._dry_run:
            member_url = patches.own_spec(cluster)["apiEndpoint"]
            try:
                await check_reach(
                    self._name, member_url, route, options.ca, options.via, options.timeout
                )
            except CommandError as error:
                outcome = "Karmada's route is unchanged. Run this again, or unenroll to tidy up."
                raise CommandError(f"{error}\n{outcome}") from None
            self._say(f"The gateway reaches {self._name}.")

        spec = route.spec(self._name)
        written = await self._cluster.change(lambda now: patches.switch(now, route))
        switched = written and not cluster.pulls
        self._report(switched, f"Pointed spec.{next(iter(spec), '')} at the gateway.")
        # Last, so that a wrong --ca-file fails the check before it costs the right CA.
        dropped = not cluster.insecure and await self._edit_secret(
            lambda trust: patches.drop_trust(trust, keep=options.ca)
        )
        self._report(dropped, "Removed the gateway's former CA from caBundle.")

        flags = patches.agent_flags(cluster, spec) if cluster.pulls else []
        changed = trusted or recorded or written or dropped
        self._summarise(changed or bool(flags))
        if flags:
            self._say(_agent_advice(self._name, flags))
        if cluster.pulls:
            self._say(AGENT_PATCH_ADVICE)
        restart: tuple[str, ...] = ()
        if switched or flags:
            restart = _watchers(cluster)
        elif trusted and route.url:
            restart = (*_watchers(cluster), "karmada-metrics-adapter")
        elif trusted:
            self._say("No restart is needed: karmada-aggregated-apiserver rereads caBundle.")
        loopback = route.url and (switched or flags) and _is_loopback(route)
        return EnrolmentResult(
            changed, restart, tuple(flags), (LOOPBACK_WARNING,) if loopback else ()
        )

    async def unenroll(self, loaded: Loaded | None = None) -> EnrolmentResult:
        """`loaded` is the gateway's config, where the user has given it."""
        cluster, files = await self._open(), Files()
        member = await read_member(self._api, cluster, loaded, files)
        listeners = loaded.config.listeners if loaded else ()
        patches.check_restorable(cluster, member.trust, listeners)
        own_spec = patches.own_spec(cluster)
        differs = patches.spec_differs(cluster, own_spec)
        if cluster.pulls and differs:  # the agent's next start would undo whatever we wrote
            flags = patches.agent_flags(cluster, own_spec)
            advice = printable(hide_password(_agent_advice(self._name, flags)))
            raise CommandError(f"nothing is changed yet. {advice} Then run this again.")
        # The controllers' watches stay on the gateway even after the spec has been reverted.
        controllers_leave = not cluster.pulls and bool(differs or cluster.route_url)
        warnings = []
        if controllers_leave or cluster.mode:
            warnings = await departure_warnings(
                self._api, member, files, controllers_leave=controllers_leave
            )

        restored = await self._cluster.change(patches.restore)
        # A webhook or another writer may have put the gateway back. Its CA must then stay.
        if patches.spec_differs(await self._cluster.read(), own_spec):
            raise CommandError(
                f"another writer has changed the spec of {self._name} again, so it may still "
                f"point at the gateway; have it set spec.apiEndpoint to "
                f"{printable(own_spec['apiEndpoint'])} and drop the gateway's spec.proxyURL, "
                "then run this again"
            )
        self._report(restored, f"Restored the Cluster {self._name}.")
        self._report(cluster.enroll_label is not None, f"Removed its label {ENROLL_LABEL}.")
        try:
            dropped = await self._edit_secret(patches.drop_trust)
        except ApiError as error:
            if error.status != 404:
                raise
            dropped = False
        self._report(dropped, "Removed the gateway's CA from caBundle.")
        self._summarise(restored or dropped)
        restart = _watchers(cluster) if controllers_leave else ()
        return EnrolmentResult(restored or dropped, restart, warnings=tuple(warnings))

    async def _open(self) -> ClusterObject:
        try:
            cluster = await self._cluster.read()
        except ApiError as error:
            if error.status == 404 and f'"{self._name}"' in str(error):
                raise no_such_cluster(self._name) from None
            raise
        if ref := cluster.secret:
            title = f"Secret {ref}"
            self._secret = Editor(self._api, title, ref.path, Trust.of, dry_run=self._dry_run)
        return cluster

    async def _edit_secret(self, patch_for: Callable[[Trust], dict[str, object]]) -> bool:
        return self._secret is not None and await self._secret.change(patch_for)

    def _say(self, text: str) -> None:
        self._output(printable(hide_password(text)))

    def _report(self, changed: bool, what: str) -> None:
        if changed and not self._dry_run:
            self._say(what)

    def _summarise(self, changed: bool) -> None:
        if not changed:
            self._say(f"Nothing to change for {self._name}.")
        elif self._dry_run:
            for line in (*(self._secret.diff() if self._secret else ()), *self._cluster.diff()):
                self._say(line)
            self._say("A dry run: nothing was written, and the gateway was not asked.")


def choose_route(cluster: ClusterObject, options: EnrollOptions) -> GatewayRoute:
    modes: dict[str | None, Mode] = {each: each for each in patches.MODES}
    mode = options.mode or modes.get(cluster.annotations.get(MODE), options.default_mode)
    same_mode = cluster.annotations.get(MODE, mode) == mode
    url = options.gateway_url or patches.current_route(cluster) or cluster.route_url
    if not same_mode:
        return GatewayRoute(mode)  # which check_fit refuses
    if mode == "transparent" and url:
        raise UsageError("mode transparent leaves the Cluster's addresses; drop --gateway-url")
    if mode == "standalone" and not url:
        raise UsageError(
            "give --gateway-url, the address at which Karmada reaches the gateway, "
            "such as https://skewgate.karmada-system.svc:8443"
        )
    try:
        if mode == "standalone":
            return GatewayRoute(mode, str(parse_server(url)))
        if url and parse_proxy(url).scheme != "http":
            raise ValueError("a listener in mode connect has an http:// address")
        return GatewayRoute(mode, url and str(parse_proxy(url)))
    except ValueError as error:
        raise UsageError(f"--gateway-url: {error}") from None


def _is_loopback(route: GatewayRoute) -> bool:
    host = (parse_server if route.mode == "standalone" else parse_proxy)(route.url).host
    return host == "localhost" or (is_ip(host) and ipaddress.ip_address(host).is_loopback)


def _agent_advice(name: str, flags: list[str]) -> str:
    return (
        f"{name} is in pull mode, where its agent sets the Cluster's addresses. "
        f"Restart karmada-agent with {shlex.join(flags)}."
    )


def _watchers(cluster: ClusterObject) -> tuple[str, ...]:
    """The components that keep connections to this member."""
    return (
        ("karmada-search",) if cluster.pulls else ("karmada-controller-manager", "karmada-search")
    )
