"""Which requests ask for a discovery document, who is asking, and for which form of it."""

import functools
import hashlib
import operator
import re
from dataclasses import dataclass
from typing import NamedTuple

from gateway.http.messages import Request
from gateway.kube.api.subrequests import subrequest

MAX_RECALLED_BYTES = 1024

# Only plain paths match. One that the member might read another way (escapes, dot segments,
# unknown parameters) bypasses the cache, unchanged.
_TARGET = re.compile(
    rb"""
    (?P<path>
        / (?: apis (?: / NAME ){0,2}+
            | api (?: / v[0-9][a-z0-9]{0,62}+ )?+
            | version
            | openapi/v2
            | openapi/v3 (?: / NAME ){0,3}+
        ) /?
    )
    (?: \? (?P<query> (?: (?:timeout|hash|pretty) = [\w.]{0,256}+ &? ){0,3}+ ) )?
    """.replace(b"NAME", rb"[a-z0-9][a-z0-9.-]{0,252}+"),
    re.VERBOSE,
)
match_target = _TARGET.fullmatch

# Every header that is not listed here counts as a credential: a member, or a proxy before it, may
# authenticate by any header it likes, and a mistake in this direction costs only a cache miss.
_NOT_IDENTITY = frozenset(
    {
        b"accept",
        b"accept-encoding",
        b"accept-language",
        b"audit-id",
        b"cache-control",
        b"content-length",
        b"content-type",
        b"if-modified-since",
        b"if-none-match",
        b"kubectl-command",
        b"kubectl-session",
        b"pragma",
        b"traceparent",
        b"tracestate",
        b"user-agent",
        b"x-forwarded-uri",
        b"x-request-id",
    }
)
_UNCACHEABLE = frozenset({b"range", b"if-range", b"if-match", b"if-unmodified-since"})
_NAME = operator.itemgetter(0)
_NO_CACHE = re.compile(rb"no-cache|no-store|max-age=0(?![0-9])", re.IGNORECASE)


class Key(NamedTuple):
    caller: bytes  # a digest of the identity, so no token is kept
    path: bytes  # exactly as sent, because RBAC grants these one by one
    form: bytes  # a digest of Accept, Accept-Encoding and the query


@dataclass(slots=True)
class DiscoveryRequest:
    http: Request
    key: Key
    accept: bytes
    encodings: bytes  # Accept-Encoding
    if_none_match: bytes
    no_cache: bool  # the caller wants an answer from the member itself

    def in_plain_json(self, path: bytes) -> "DiscoveryRequest | None":
        """The same caller's request for `path`, or None if that is no discovery path."""
        _, mark, query = self.http.target.partition(b"?")
        return read_discovery_request(subrequest(self.http, b"GET", path + mark + query))

    def for_path(self, path: bytes) -> "DiscoveryRequest | None":
        """The same request for another path, or None if that is no discovery path."""
        target = match_target(path)
        if not target or target["path"] != path:
            return None
        http = self.http.holding(b"")
        http.target = path + self.http.target[len(self.key.path) :]
        key = Key(self.key.caller, path, self.key.form)
        return DiscoveryRequest(
            http, key, self.accept, self.encodings, self.if_none_match, self.no_cache
        )


def read_discovery_request(request: Request) -> DiscoveryRequest | None:
    """None if this GET cannot be answered from the cache."""
    target = match_target(request.target)
    if not target or request.body or request.upgrade or not request.complete:
        return None

    identity: list[tuple[bytes, bytes]] = []
    others: dict[bytes, bytes] = {}
    for name, value in request.headers:
        name = name.lower()
        if name in _NOT_IDENTITY:
            others[name] = others[name] + b"," + value if name in others else value
        elif name in _UNCACHEABLE:
            return None
        else:
            identity.append((name, value))
    # Go sends headers in any order over HTTP/2. The sort is stable, so repeats keep theirs.
    identity.sort(key=_NAME)

    accept, encodings = others.get(b"accept", b""), others.get(b"accept-encoding", b"")
    form = (accept, encodings, target["query"] or b"")
    form_digest = _recall_form if len(accept) + len(encodings) <= MAX_RECALLED_BYTES else _form
    key = Key(digest(request.privileged, identity), target["path"], form_digest(*form))
    directives = others.get(b"cache-control") or others.get(b"pragma")
    no_cache = directives is not None and _NO_CACHE.search(directives) is not None
    if_none_match = others.get(b"if-none-match", b"")
    return DiscoveryRequest(request, key, accept, encodings, if_none_match, no_cache)


def _form(accept: bytes, encodings: bytes, query: bytes) -> bytes:
    parameters = [each for each in query.split(b"&") if each and not each.startswith(b"timeout=")]
    return digest(accept, encodings, parameters)


_recall_form = functools.lru_cache(maxsize=256)(_form)


def digest(*values: object) -> bytes:
    # The repr keeps the bounds between values, so no two different inputs read the same.
    return hashlib.sha256(repr(values).encode()).digest()
