"""What a request means to Kubernetes, read from its method and target as an API server reads it."""

from dataclasses import dataclass
from urllib.parse import parse_qsl, unquote

_VERBS = {
    b"GET": "get",
    b"HEAD": "get",
    b"POST": "create",
    b"PUT": "update",
    b"PATCH": "patch",
    b"DELETE": "delete",
}
_LONG_LIVED_SUBRESOURCES = frozenset({"attach", "exec", "log", "portforward", "proxy"})
_NAMESPACE_SUBRESOURCES = ("status", "finalize")


@dataclass(slots=True)
class RequestInfo:
    verb: str  # one of a few fixed words
    path: str  # decoded, without the query
    query: dict[str, str]  # the first value of each parameter
    group: str = ""
    version: str = ""
    namespace: str = ""
    resource: str = ""  # empty for discovery, health and other non-resource paths
    name: str = ""
    subresource: str = ""
    long_lived: bool = False


def is_set(query: dict[str, str], flag: str) -> bool:
    """Kubernetes reads every value as true, the empty one too, except "0" and "false"."""
    return query.get(flag, "0").lower() not in ("0", "false")


def classify(method: bytes, target: bytes) -> RequestInfo:
    path, _, query_text = target.decode("latin-1").partition("?")
    if "%" in path:
        path = unquote(path)
    query = dict(reversed(parse_qsl(query_text, keep_blank_values=True))) if query_text else {}
    info = RequestInfo(_VERBS.get(method, "other"), path, query)

    parts = path.strip("/").split("/")
    if parts[0] == "api" and len(parts) > 2:
        info.version = parts[1]
        _read_resource(info, parts[2:])
    elif parts[0] == "apis" and len(parts) > 3:
        info.group, info.version = parts[1:3]
        _read_resource(info, parts[3:])
    else:
        info.long_lived = path.startswith("/debug/pprof/")
    return info


def _read_resource(info: RequestInfo, parts: list[str]) -> None:
    if parts[0] in ("watch", "proxy") and len(parts) > 1:
        info.verb = parts.pop(0)
    if parts[0] == "namespaces" and len(parts) > 1:
        info.namespace = parts[1]
        if len(parts) > 2 and parts[2] not in _NAMESPACE_SUBRESOURCES:
            del parts[:2]
    info.resource, info.name, info.subresource = [*parts, "", ""][:3]

    if not info.name:
        if info.verb == "get":
            info.verb = "watch" if info.query and is_set(info.query, "watch") else "list"
        elif info.verb == "delete":
            info.verb = "deletecollection"
    info.long_lived = (
        info.verb in ("watch", "proxy") or info.subresource in _LONG_LIVED_SUBRESOURCES
    )
