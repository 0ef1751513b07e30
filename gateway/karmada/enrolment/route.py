"""From what the user asks for, and what a Cluster has, to the route that Karmada is to take."""

import ipaddress
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from gateway.config.values import Address, is_ip, parse_proxy, parse_server
from gateway.errors import UsageError
from gateway.karmada.model import patches
from gateway.karmada.model.annotations import MODE
from gateway.karmada.model.objects import ClusterObject
from gateway.karmada.model.patches import GatewayRoute, Mode
from gateway.plan.load import Loaded


@dataclass(frozen=True, slots=True)
class EnrollOptions:
    """What `enroll` was asked for. With no mode or URL, an enrolled cluster keeps its own."""

    ca: bytes
    mode: Mode | None
    default_mode: Mode
    gateway_url: str | None
    via: Address | None
    timeout: float | None  # None: do not check
    force: bool = False  # take the CA even if no rotation leads to it from the enrolled one
    loaded: Loaded | None = None  # the gateway's config, where the user has given it
    installed_url: str = ""  # of the gateway that `install` made, for a Cluster that has none yet
    forward: Callable[[], Awaitable[Address | None]] | None = None  # a port to that gateway

    async def via_for(self, route: GatewayRoute) -> Address | None:
        """Where to check the route, if not at its URL. Raises CommandError."""
        if self.via is None and self.forward and route.url == self.installed_url:
            return await self.forward()
        return self.via

    def checks(self, route: GatewayRoute) -> bool:
        return bool(route.url) and self.timeout is not None


def choose_route(cluster: ClusterObject, options: EnrollOptions) -> GatewayRoute:
    modes: dict[str | None, Mode] = {each: each for each in patches.MODES}
    mode = options.mode or modes.get(cluster.annotations.get(MODE), options.default_mode)
    same_mode = cluster.annotations.get(MODE, mode) == mode
    url = options.gateway_url or patches.current_route(cluster) or cluster.route_url
    if not same_mode:
        return GatewayRoute(mode)  # which check_fit refuses
    if mode == "transparent" and url:
        raise UsageError("mode transparent leaves the Cluster's addresses; drop --gateway-url")
    if mode == "standalone" and not (url := url or options.installed_url):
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


def is_loopback(route: GatewayRoute) -> bool:
    host = (parse_server if route.mode == "standalone" else parse_proxy)(route.url).host
    return host == "localhost" or (is_ip(host) and ipaddress.ip_address(host).is_loopback)
