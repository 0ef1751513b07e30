"""What one member serves, which fields it has and which release it is, remembered for a while.

The gateway may hold no credential, so it looks things up as whichever caller needs them. What it
learns only steers later requests: the member still judges each of those.
"""

import time
from collections.abc import Callable, Coroutine, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar
from weakref import WeakValueDictionary

from gateway.http.coroutines import fetch
from gateway.http.failures import Cause, Failure
from gateway.http.messages import Header, Request, Response, header
from gateway.http.stream import Handler
from gateway.kube.api.lookups import SharedLookup
from gateway.kube.api.subrequests import Refusal, ask, read_whole, subrequest, succeeded
from gateway.kube.api.versions import Release, read_release
from gateway.kube.codec.documents import Object, as_object, elements, load
from gateway.kube.schema.download import download_schemas
from gateway.kube.schema.member import Schemas

MAX_ANSWER_BYTES = 1024 * 1024  # of all but OpenAPI

# Bypass the discovery cache, so that its TTL and ours do not add up.
_NO_CACHE = (b"Cache-Control", b"no-cache")
_GZIP = (b"Accept-Encoding", b"gzip")

T = TypeVar("T")


@dataclass(slots=True)
class _Cached(Generic[T]):
    value: T
    expires: float
    etag: bytes | None = None

    @property
    def fresh(self) -> bool:
        return time.monotonic() < self.expires


class Catalog:
    def __init__(self, member: Handler, ttl: float) -> None:
        self._member = member
        self._ttl = ttl
        self._resources: dict[str, _Cached[list[Object]]] = {}  # keys come from our own tables
        self._schemas: _Cached[Schemas] | None = None
        self._release: _Cached[Release | None] | None = None
        # Each refers back to us, so it is kept only while in use: see `runtime/garbage.py`.
        self._lookups = WeakValueDictionary[str, SharedLookup[Any]]()

    def expire(self) -> None:
        _expire(*self._resources.values(), self._schemas, self._release)

    def _shared(
        self, subject: str, look_up: Callable[[Request], Coroutine[Any, Any, T]]
    ) -> SharedLookup[T]:
        return self._lookups.setdefault(subject, SharedLookup(look_up))

    # Resources.

    def surely_serves(self, api_version: str, resource: str) -> bool:
        cached = self._resources.get(api_version)
        if cached is None or not cached.fresh:
            return False
        return any(entry.get("name") == resource for entry in cached.value)

    async def resources(
        self, caller: Request, api_versions: Iterable[str], *, anew: bool = False
    ) -> Mapping[str, list[Object]]:
        """The entries of the member's discovery for each apiVersion.

        Raises Refusal if the member will not tell, and has not told before or `anew` is set.
        """
        if anew:
            return {each: await self._lookup(each).result_from_now(caller) for each in api_versions}
        return {each: await self._resources_of(caller, each) for each in api_versions}

    async def admit(self, caller: Request, api_version: str) -> None:
        """Raises Refusal for strangers, so that they cost no memory and learn no schema."""
        await self._resource_list(caller, api_version)

    async def _resources_of(self, caller: Request, api_version: str) -> list[Object]:
        cached = self._resources.get(api_version)
        if cached and cached.fresh:
            return cached.value
        if cached:
            cached.expires = self._expiry()  # others use it meanwhile, and if the member is down
        try:
            return await self._lookup(api_version).result(caller)
        except (Failure, Refusal) as error:
            if not cached:
                raise
            if is_denial(error):
                cached.expires = 0  # the next caller may have the right to look it up
            return cached.value

    def _lookup(self, api_version: str) -> SharedLookup[list[Object]]:
        return self._shared(api_version, partial(self._fetch_resources, api_version))

    async def _fetch_resources(self, api_version: str, caller: Request) -> list[Object]:
        response = await self._resource_list(caller, api_version, _NO_CACHE)
        cached = self._resources.get(api_version)
        entries = (
            elements(as_object(load(response.body)), "resources") if succeeded(response) else []
        )
        if cached and cached.value != entries:  # the member has been upgraded
            _expire(self._schemas, self._release)
        self._resources[api_version] = _Cached(entries, self._expiry())
        return entries

    async def _resource_list(self, caller: Request, api_version: str, *extra: Header) -> Response:
        return await self._get(caller, f"/{version_path(api_version)}", *extra)

    # The release.

    async def release(self, caller: Request) -> Release | None:
        """The true one, whatever `reportVersion` says. None if the member does not name it."""
        if self._release and self._release.fresh:
            return self._release.value
        try:
            return await self._shared("release", self._fetch_release).result(caller)
        except Refusal as refusal:
            if refusal.response.status != 403:
                raise
            return self._release.value if self._release else None

    async def _fetch_release(self, caller: Request) -> Release | None:
        release = read_release((await self._get(caller, "/version", _NO_CACHE)).body)
        if self._release and self._release.value != release:
            _expire(self._schemas)
        self._release = _Cached(release, self._expiry())
        return release

    # Schemas.

    def fresh_schemas(self) -> Schemas | None:
        return self._schemas.value if self._schemas and self._schemas.fresh else None

    async def schemas(self, caller: Request) -> Schemas:
        """Of every built-in kind. It is the same object for as long as they do not change."""
        fresh = self.fresh_schemas()
        return fresh or await self._shared("schemas", self._fetch_schemas).result(caller)

    async def _fetch_schemas(self, caller: Request) -> Schemas:
        old = self._schemas
        headers = [_NO_CACHE, _GZIP]
        if old and old.etag:
            headers.append((b"If-None-Match", old.etag))
        for path in (b"/openapi/v2", b"/swagger.json"):  # the second before Kubernetes 1.10
            request = subrequest(caller, b"GET", path, *headers)
            async with fetch(self._member, request) as (head, body):
                if succeeded(head):
                    schemas = await download_schemas(head, body, caller.account)
                    self._schemas = _Cached(schemas, self._expiry(), header(head.headers, b"etag"))
                    return schemas
                response = await read_whole(head, body, MAX_ANSWER_BYTES)
            if response.status != 404:
                break
        if old and response.status == 304:
            old.expires = self._expiry()
            return old.value
        if response.status in (401, 403, 429):
            raise Refusal(response)
        raise Failure(
            f"the member answered {response.status} for /openapi/v2, which translation needs to "
            "tell the fields that it has; try again, or write a version that the member serves",
            503,
            cause=Cause.TRANSLATE,
        )

    async def _get(self, caller: Request, path: str, *extra: Header) -> Response:
        """The member's answer, if that is a success or a 404."""
        request = subrequest(caller, b"GET", path.encode(), *extra)
        response = await ask(self._member, request, MAX_ANSWER_BYTES)
        if response.status != 404 and not succeeded(response):
            raise Refusal(response)
        return response

    def _expiry(self) -> float:
        return time.monotonic() + self._ttl


def _expire(*entries: _Cached[Any] | None) -> None:
    for cached in entries:
        if cached:
            cached.expires = 0


def version_path(api_version: str) -> str:
    return f"apis/{api_version}" if "/" in api_version else f"api/{api_version}"


def is_denial(error: Exception) -> bool:
    return isinstance(error, Refusal) and error.response.status in (401, 403)
