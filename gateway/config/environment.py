"""HTTPS_PROXY and NO_PROXY, read as kubectl reads them.

urllib's rules differ from Go's in ports, address ranges, leading dots and loopback.
"""

import contextlib
import ipaddress
import os

from gateway.config.values import Proxy, Server, is_ip, parse_host, parse_proxy


def _variable(name: str) -> str:
    return os.environ.get(name) or os.environ.get(name.lower(), "")


def proxy_for(server: Server) -> Proxy | None:
    """Raises ValueError if HTTPS_PROXY applies and is not a proxy's URL."""
    if not applies_to(server):
        return None
    try:
        return parse_proxy(_variable("HTTPS_PROXY"))
    except ValueError as error:
        raise ValueError(f"HTTPS_PROXY: {error}") from None


def applies_to(server: Server) -> bool:
    """Whether kubectl would reach this server through HTTPS_PROXY."""
    if not _variable("HTTPS_PROXY") or server.host == "localhost":
        return False
    if is_ip(server.host) and ipaddress.ip_address(server.host).is_loopback:
        return False
    entries = (entry.strip().lower() for entry in _variable("NO_PROXY").split(","))
    return not any(_exempts(entry, server) for entry in entries if entry)


def _exempts(entry: str, server: Server) -> bool:
    if entry == "*":
        return True
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(server.host) in ipaddress.ip_network(entry, strict=False)
    host, colon, port = entry.rpartition(":")
    if not colon:
        host = entry
    elif port not in ("", str(server.port)):
        return False
    only_below = host.startswith((".", "*."))
    try:
        host = parse_host(host.removeprefix("*.").removeprefix("."))
    except ValueError:
        return False
    return server.host.endswith(f".{host}") or (server.host == host and not only_below)
