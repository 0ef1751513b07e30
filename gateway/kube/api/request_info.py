"""What a request means to Kubernetes, read from its method and target as an API server reads it."""

import re
from dataclasses import dataclass
from urllib.parse import unquote, unquote_plus

from gateway.http.messages import Request

_VERBS = {
    b"GET": "get",
    b"HEAD": "get",
    b"POST": "create",
    b"PUT": "update",
    b"PATCH": "patch",
    b"DELETE": "delete",
}
_LONG_LIVED_SUBRESOURCES = frozenset({"attach", "exec", "log", "portforward", "proxy"})
_RESOURCE_PATH = re.compile(
    r"""
    /*(?:api|apis/(?P<group>[^/]*))/(?P<version>[^/]*)
    (?:/(?P<verb>watch|proxy)(?=/.))?
    (?:/namespaces/(?P<namespace>[^/]+)(?!/(?:status|finalize)(?:/|$))(?=/[^/]))?
    /(?P<resource>[^/]+) (?:/(?P<name>[^/]*) (?:/(?P<subresource>[^/]*))?)?
    """,
    re.VERBOSE,
)


@dataclass(slots=True)
class RequestInfo:
    verb: str  # one of a few fixed words
    path: str  # decoded, without the query
    raw_query: str = ""
    group: str = ""
    version: str = ""
    namespace: str = ""
    resource: str = ""  # empty for discovery, health and other non-resource paths
    name: str = ""
    subresource: str = ""
    long_lived: bool = False
    target: bytes = b""  # that all this was read from

    @property
    def query(self) -> dict[str, str]:
        """The first value of each parameter. Most requests are never asked for it."""
        pairs = (part.partition("=") for part in reversed(self.raw_query.split("&")) if part)
        if "%" not in self.raw_query and "+" not in self.raw_query:
            return {name: value for name, _, value in pairs}
        return {unquote_plus(name): unquote_plus(value) for name, _, value in pairs}


def is_set(query: dict[str, str], flag: str) -> bool:
    """Kubernetes reads every value as true, the empty one too, except "0" and "false"."""
    return query.get(flag, "0").lower() not in ("0", "false")


def request_info(request: Request) -> RequestInfo:
    """Worked out on first use, and kept with the request and with copies of the same target."""
    info = request.info
    if not isinstance(info, RequestInfo) or info.target is not request.target:
        info = request.info = classify(request.method, request.target)
        info.target = request.target
    return info


def classify(method: bytes, target: bytes) -> RequestInfo:
    path, _, query = target.decode("latin-1").partition("?")
    if "%" in path:
        path = unquote(path)
    verb = _VERBS.get(method, "other")
    match = _RESOURCE_PATH.match(path)
    if match is None:
        return RequestInfo(verb, path, query, long_lived=path.startswith("/debug/pprof/"))

    group, version, path_verb, namespace, resource, name, subresource = match.groups("")
    verb = path_verb or verb
    info = RequestInfo(verb, path, query, group, version, namespace, resource, name, subresource)
    if name:
        info.long_lived = bool(path_verb) or subresource in _LONG_LIVED_SUBRESOURCES
    elif verb == "get":
        info.long_lived = ("watch" in query or "%" in query) and is_set(info.query, "watch")
        info.verb = "watch" if info.long_lived else "list"
    elif verb == "delete":
        info.verb = "deletecollection"
    else:
        info.long_lived = bool(path_verb)
    return info
