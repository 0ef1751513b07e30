"""The two end-to-end headers that the gateway changes."""

from collections.abc import Sequence
from urllib.parse import urlsplit

from gateway.config.values import Server
from gateway.http.messages import Headers


def add_forwarded_for(headers: Headers, address: bytes) -> None:
    for name, _ in headers:
        if len(name) == 15 and name.lower() == b"x-forwarded-for":
            break
    else:
        headers.append((b"X-Forwarded-For", address))
        return
    last = max(at for at, (name, _) in enumerate(headers) if name.lower() == b"x-forwarded-for")
    name, value = headers[last]
    headers[last] = name, b"%s, %s" % (value, address)


def relocate(headers: Headers, servers: Sequence[Server], prefix: bytes) -> Headers:
    """Make a Location that points at the member point at its route here.

    The result has no host, since Host does not tell us how the caller reached us.
    """
    return [
        (name, _relocated(value, servers, prefix) if name.lower() == b"location" else value)
        for name, value in headers
    ]


def _relocated(location: bytes, servers: Sequence[Server], prefix: bytes) -> bytes:
    try:
        url = urlsplit(location.decode("latin-1"))
        site = (url.hostname, url.port or 443) if url.scheme in ("", "https") else None
    except ValueError:
        return location
    path = url.path or ("/" if url.netloc else "")
    for server in servers:
        at_member = site == (server.host, server.port) or not (url.scheme or url.netloc)
        if at_member and path and f"{path}/".startswith(f"{server.path}/"):
            inside = "/" + path[len(server.path) :].lstrip("/")
            local = url._replace(scheme="", netloc="", path=inside).geturl()
            return prefix + local.encode("latin-1")
    return location
