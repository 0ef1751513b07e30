"""Putting the gateway in a member's path, and taking it out, in an order that is safe to cut."""

import ipaddress
import shlex
from collections.abc import Callable
from dataclasses import dataclass

from gateway.config.values import Address, is_ip, parse_proxy, parse_server
from gateway.errors import CommandError, UsageError
from gateway.karmada import patches
from gateway.karmada.annotations import MODE
from gateway.karmada.answers import ApiError
from gateway.karmada.api import Api
from gateway.karmada.editor import Editor, hide_password
from gateway.karmada.objects import ClusterObject, Trust, cluster_path
from gateway.karmada.patches import GatewayRoute, Mode
from gateway.karmada.reach import check_reach
from gateway.text import printable


@dataclass(frozen=True, slots=True)
class EnrollOptions:
    """What `enroll` was asked for. With no mode or URL, an enrolled cluster keeps its own."""

    ca: bytes
    mode: Mode | None
    default_mode: Mode
    gateway_url: str | None
    via: Address | None
    timeout: float | None  # None: do not check


class Enroller:
    def __init__(self, api: Api, name: str, say: Callable[[str], None], *, dry_run: bool) -> None:
        self._api = api
        self._name = name
        self._output = say
        self._dry_run = dry_run
        self._cluster = Editor(
            api, f"Cluster {name}", cluster_path(name), ClusterObject.of, dry_run=dry_run
        )
        self._secret: Editor[Trust] | None = None

    async def enroll(self, options: EnrollOptions) -> None:
        cluster = await self._open()
        route = _choose_route(cluster, options)
        patches.check_fit(cluster, route)

        trusted = not cluster.insecure and await self._edit_secret(
            lambda trust: patches.add_trust(trust, options.ca)
        )
        self._did(trusted, f"Added the gateway's CA to caBundle in the Secret {cluster.secret}.")
        recorded = await self._cluster.change(lambda now: patches.record(now, route))
        self._did(recorded, f"Recorded the enrolment in the annotations of {self._name}.")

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
        switched = not cluster.pulls and await self._cluster.change(
            lambda now: patches.switch(now, route)
        )
        self._did(switched, f"Pointed spec.{next(iter(spec), '')} at the gateway.")
        # Last, so that a wrong --ca-file fails the check before it costs the right CA.
        dropped = not cluster.insecure and await self._edit_secret(
            lambda trust: patches.drop_trust(trust, keep=options.ca)
        )
        self._did(dropped, "Removed the gateway's former CA from caBundle.")

        flags = patches.agent_flags(cluster, spec) if cluster.pulls else []
        self._conclude(trusted or recorded or switched or dropped or bool(flags))
        if flags:
            self._say(_agent_advice(self._name, flags))
        if switched or flags:
            self._say(_restart_advice(cluster, "the direct route"))
        elif trusted and route.url:
            self._say(_restart_advice(cluster, "the old caBundle", "karmada-metrics-adapter"))
        elif trusted:
            self._say("No restart is needed: karmada-aggregated-apiserver reads caBundle anew.")
        if route.url and (switched or flags) and _is_loopback(route):
            self._say(
                "Warning: this address is loopback, and every component of Karmada will use it. "
                "Each needs a gateway in its own pod."
            )

    async def unenroll(self) -> None:
        cluster = await self._open()
        flags = patches.agent_flags(cluster, patches.own_spec(cluster))
        if cluster.pulls and flags:  # the agent's next start would undo whatever we wrote
            advice = printable(hide_password(_agent_advice(self._name, flags)))
            raise CommandError(f"nothing is changed yet. {advice} Then run this again.")
        restored = await self._cluster.change(patches.restore)
        self._did(restored, f"Restored the Cluster {self._name}.")
        try:
            dropped = await self._edit_secret(patches.drop_trust)
        except ApiError as error:
            if error.status != 404:
                raise
            dropped = False
        self._did(dropped, "Removed the gateway's CA from caBundle.")
        self._conclude(restored or dropped)
        if flags:
            self._say(
                _restart_advice(cluster, "the gateway") + " Keep the gateway running until then."
            )

    async def _open(self) -> ClusterObject:
        try:
            cluster = await self._cluster.read()
        except ApiError as error:
            if error.status == 404 and f'"{self._name}"' in str(error):
                message = f"Karmada has no cluster {self._name}; see `kubectl get clusters`"
                raise CommandError(message) from None
            raise
        if ref := cluster.secret:
            title = f"Secret {ref}"
            self._secret = Editor(self._api, title, ref.path, Trust.of, dry_run=self._dry_run)
        return cluster

    async def _edit_secret(self, patch_for: Callable[[Trust], dict[str, object]]) -> bool:
        return self._secret is not None and await self._secret.change(patch_for)

    def _say(self, text: str) -> None:
        self._output(printable(hide_password(text)))

    def _did(self, changed: bool, what: str) -> None:
        if changed and not self._dry_run:
            self._say(what)

    def _conclude(self, changed: bool) -> None:
        if not changed:
            self._say(f"Nothing to change for {self._name}.")
        elif self._dry_run:
            for line in (*(self._secret.diff() if self._secret else ()), *self._cluster.diff()):
                self._say(line)
            self._say("A dry run: nothing was written, and the gateway was not asked.")


def _choose_route(cluster: ClusterObject, options: EnrollOptions) -> GatewayRoute:
    modes: dict[str | None, Mode] = {each: each for each in patches.MODES}
    mode = options.mode or modes.get(cluster.annotations.get(MODE), options.default_mode)
    same_mode = cluster.annotations.get(MODE, mode) == mode
    url = options.gateway_url or patches.current_route(cluster)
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


def _restart_advice(cluster: ClusterObject, what: str, *more: str) -> str:
    pushers = [] if cluster.pulls else ["karmada-controller-manager"]
    holders = ", ".join([*pushers, "karmada-search", *more])
    return f"Restart these where you run them, as their watches keep using {what}: {holders}."
