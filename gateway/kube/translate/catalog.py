"""What one member serves, and which fields it has, remembered for a while.

The gateway may hold no credential, so it looks things up as whichever caller needs them. What it
learns only steers later requests: the member still judges each of those.
"""

import asyncio
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

from gateway.http.failures import Cause, Failure
from gateway.http.messages import Header, Request, Response, header
from gateway.http.stream import Handler
from gateway.kube.api.subrequests import Refusal, ask, subrequest, succeeded
from gateway.kube.codec.documents import Object, as_object, elements, load
from gateway.kube.schema.member import Schemas, read_schemas
from gateway.kube.translate.discovery import Resources
from gateway.kube.translate.kinds import KINDS

MAX_RESOURCE_LIST_BYTES = 1024 * 1024
MAX_OPENAPI_BYTES = 128 * 1024 * 1024  # 3 MB, plus the schema of every CRD

# Or our time to live would add to the discovery cache's.
_FROM_THE_MEMBER = (b"Cache-Control", b"no-cache")
_GZIP = (b"Accept-Encoding", b"gzip")

T = TypeVar("T")


@dataclass(slots=True)
class _Known(Generic[T]):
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
        self._resources: dict[str, _Known[list[Object]]] = {}  # keys come from the table of kinds
        self._schemas: _Known[Schemas] | None = None
        self._fetching_schemas = asyncio.Lock()

    def surely_serves(self, api_version: str, resource: str) -> bool:
        known = self._resources.get(api_version)
        if known is None or not known.fresh:
            return False
        return any(entry.get("name") == resource for entry in known.value)

    def expire(self) -> None:
        for known in (*self._resources.values(), self._schemas):
            if known:
                known.expires = 0

    async def resources(
        self, caller: Request, api_versions: Iterable[str], *, anew: bool = False
    ) -> Resources:
        """Raises Refusal if the member will not tell, and has not told before or `anew` is set."""
        read = self._fetch_resources if anew else self._resources_of
        return {version: await read(caller, version) for version in api_versions}

    async def _resources_of(self, caller: Request, api_version: str) -> list[Object]:
        known = self._resources.get(api_version)
        if known and known.fresh:
            return known.value
        if known:
            known.expires = self._expiry()  # others use it meanwhile, and if the member is down
        try:
            return await self._fetch_resources(caller, api_version)
        except (Failure, Refusal) as error:
            if not known:
                raise
            if is_denial(error):
                known.expires = 0  # the next caller may have the right to look
            return known.value

    async def _fetch_resources(self, caller: Request, api_version: str) -> list[Object]:
        response = await self._resource_list(caller, api_version, _FROM_THE_MEMBER)
        known = self._resources.get(api_version)
        entries = (
            elements(as_object(load(response.body)), "resources") if succeeded(response) else []
        )
        if known and known.value != entries and self._schemas:
            self._schemas.expires = 0  # the member has been upgraded
        self._resources[api_version] = _Known(entries, self._expiry())
        return entries

    async def admit(self, caller: Request, api_version: str) -> None:
        """Raises Refusal for strangers, so that they cost no memory and learn no schema."""
        await self._resource_list(caller, api_version)

    async def _resource_list(self, caller: Request, api_version: str, *extra: Header) -> Response:
        response = await self._get(caller, f"/apis/{api_version}", *extra)
        if response.status != 404 and not succeeded(response):
            raise Refusal(response)
        return response

    async def schemas(self, caller: Request) -> Schemas:
        async with self._fetching_schemas:
            if not (self._schemas and self._schemas.fresh):
                self._schemas = await self._fetch_schemas(caller, self._schemas)
            return self._schemas.value

    async def _fetch_schemas(self, caller: Request, old: _Known[Schemas] | None) -> _Known[Schemas]:
        headers = [_FROM_THE_MEMBER, _GZIP]
        if old and old.etag:
            headers.append((b"If-None-Match", old.etag))
        for path in ("/openapi/v2", "/swagger.json"):  # the second before Kubernetes 1.10
            response = await self._get(caller, path, *headers, limit=MAX_OPENAPI_BYTES)
            if response.status != 404:
                break
        if succeeded(response):
            schemas = read_schemas(as_object(load(response.body)), (kind.name for kind in KINDS))
            return _Known(schemas, self._expiry(), header(response.headers, b"etag"))
        if old and response.status == 304:
            return _Known(old.value, self._expiry(), old.etag)
        if response.status in (401, 403):
            raise Refusal(response)
        raise Failure(
            f"the member answered {response.status} for /openapi/v2, which translation needs to "
            "tell the fields that it has; try again, or write a version that the member serves",
            503,
            cause=Cause.TRANSLATE,
        )

    async def _get(
        self, caller: Request, path: str, *extra: Header, limit: int = MAX_RESOURCE_LIST_BYTES
    ) -> Response:
        return await ask(self._member, subrequest(caller, b"GET", path.encode(), *extra), limit)

    def _expiry(self) -> float:
        return time.monotonic() + self._ttl


def is_denial(error: Exception) -> bool:
    return isinstance(error, Refusal) and error.response.status in (401, 403)
