"""What one member serves, which fields it has and which release it is, remembered for a while.

The gateway may hold no credential, so it looks things up as whichever caller needs them. What it
learns only steers later requests: the member still judges each of those.
"""

import contextlib
import time
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from gateway.http.coroutines import fetch
from gateway.http.failures import Cause, Failure
from gateway.http.messages import Request, Response, header
from gateway.http.stream import Handler
from gateway.kube.api.lookups import LOOKUP_ERRORS, SharedLookup, is_denial
from gateway.kube.api.paths import version_path
from gateway.kube.api.subrequests import Refusal, ask, read_whole, subrequest, succeeded
from gateway.kube.api.versions import read_release
from gateway.kube.codec.documents import Malformed, Object, as_object, elements, load
from gateway.kube.schema import history
from gateway.kube.schema.download import download_schemas
from gateway.kube.schema.member import Schemas
from gateway.kube.translate.member.memory import Lookups, Remembered, expire
from gateway.kube.translate.objects.review import has_nothing_to_lose
from gateway.kube.translate.objects.view import View
from gateway.kube.translate.rules.place import CURRENT_MINOR
from gateway.tasks import spawn

MAX_ANSWER_BYTES = 1024 * 1024  # of all but OpenAPI
DRY_RUNS_FROM = 13  # the minor release. An older member stores a dry run
NOT_KUBERNETES = 10**6  # as a minor release: such a member needs nothing
NOT_KUBERNETES_SECONDS = 300  # a load balancer may have answered for a member that was down
PATIENCE_SECONDS = 1.0  # for a look-up of what is known from before
FIRST_PATIENCE_SECONDS = 5.0  # for a release, after which the member is taken to be old
RETRY_SECONDS = 15.0  # until a caller who could not learn the release is made to try again
WRITES_PER_LOOKUP = 100  # of a release that no request has needed yet

# Bypass the discovery cache, so that its TTL and ours do not add up.
_NO_CACHE = (b"Cache-Control", b"no-cache")
_GZIP = (b"Accept-Encoding", b"gzip")

T = TypeVar("T")


class Catalog:
    def __init__(self, member: Handler, ttl: float) -> None:
        self._member = member
        self._ttl = ttl
        self._resources: dict[str, Remembered[list[Object]]] = {}  # keys come from our own tables
        self._schemas: Remembered[Schemas] | None = None
        self._release: Remembered[int] | None = None
        # For what others work out from `as_known`. It is emptied when the member tells more.
        self.memo: dict[object, Any] = {}
        self._writes_without_release = 0
        self._failed_for: Remembered[int] | None = None  # a hash of who last failed to learn it
        self.lookups = Lookups()

    def expire(self) -> None:
        expire(*self._resources.values(), self._schemas, self._release)

    async def _refresh(self, old: Remembered[T], lookup: SharedLookup[T], caller: Request) -> None:
        old.expires = self._expiry()  # others use it meanwhile, and if the member is down
        try:
            await lookup.result(caller)
        except LOOKUP_ERRORS as error:
            if is_denial(error):
                expire(old)  # the next caller may have the right to look it up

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
        wanted = list(api_versions)
        update = partial(self._update_resources, caller, wanted)
        if not all(each in self._resources for each in wanted):
            await update()
        elif not all(self._resources[each].fresh for each in wanted):
            await self.lookups.unless_slow(update, PATIENCE_SECONDS)
        return {each: self._resources[each].value for each in wanted}

    async def _update_resources(self, caller: Request, api_versions: list[str]) -> None:
        for each in api_versions:
            if each not in self._resources:
                await self._lookup(each).result(caller)
            elif not self._resources[each].fresh:
                await self._refresh(self._resources[each], self._lookup(each), caller)

    def _lookup(self, api_version: str) -> SharedLookup[list[Object]]:
        return self.lookups.shared(api_version, partial(self._fetch_resources, api_version))

    async def _fetch_resources(self, api_version: str, caller: Request) -> list[Object]:
        response = await self._get(caller, f"/{version_path(api_version)}")
        cached = self._resources.get(api_version)
        document = as_object(load(response.body)) if succeeded(response) else {}
        entries = elements(document, "resources")
        if cached and cached.value != entries:  # the member has been upgraded
            expire(self._schemas, self._release)
        self._resources[api_version] = Remembered(entries, self._expiry())
        return entries

    # The release.

    @property
    def least_minor(self) -> int:
        """Without a look-up. A member is never downgraded, so what was last seen is a floor."""
        release = self._release
        if release and (release.value != NOT_KUBERNETES or release.fresh):
            return release.value
        return history.OLDEST_MINOR

    @property
    def has_seen_release(self) -> bool:
        return bool(self._release and self._release.value == self.least_minor)

    @property
    def is_kubernetes(self) -> bool:
        """True also where that is not known."""
        return self._release is None or self._release.value != NOT_KUBERNETES

    @property
    def is_known_to_be_old(self) -> bool:
        return self._release is not None and self._release.value < CURRENT_MINOR

    async def minor(self, caller: Request) -> int:
        """Of the true release, whatever `reportVersion` says. Raises one of LOOKUP_ERRORS."""
        if self._release and self._release.fresh:
            return self._release.value
        lookup = self.lookups.shared("release", self._fetch_release)
        if not self._release:
            return await lookup.result(caller)
        refresh = partial(self._refresh, self._release, lookup, caller)
        await self.lookups.unless_slow(refresh, PATIENCE_SECONDS)
        return self._release.value

    async def is_before(self, caller: Request, minor: int) -> bool:
        """False also where the member does not tell."""
        with contextlib.suppress(*LOOKUP_ERRORS):
            return self.least_minor < minor and await self.minor(caller) < minor
        return False

    async def may_be_old(self, caller: Request) -> bool:
        """True also where the member does not tell, or is slow to."""
        if not self._release:
            await self._first_release(caller)
        elif self.least_minor < CURRENT_MINOR:
            await self.minor(caller)
        return not self._release or self._release.value < CURRENT_MINOR

    def count_write(self, caller: Request) -> None:
        """Writes are cheaper to check once the release is known. None waits for this look-up."""
        self._writes_without_release += not self._release
        if self._writes_without_release == WRITES_PER_LOOKUP:
            self._writes_without_release = 0
            spawn("look-up", self._first_release(caller))

    async def _first_release(self, caller: Request) -> None:
        """A failure is remembered for that caller alone, since a stranger can cause one."""
        identity = hash((caller.privileged, *subrequest(caller, b"GET", b"").headers))
        if not ((failed := self._failed_for) and failed.value == identity and failed.fresh):
            await self.lookups.unless_slow(partial(self.minor, caller), FIRST_PATIENCE_SECONDS)
            retry_at = time.monotonic() + min(self._ttl, RETRY_SECONDS)
            self._failed_for = Remembered(identity, retry_at)

    async def _fetch_release(self, caller: Request) -> int:
        release = read_release((await self._get(caller, "/version")).body)
        self.memo.clear()
        if release is None:
            if not self._release or self._release.value == NOT_KUBERNETES:
                self._release = Remembered(
                    NOT_KUBERNETES, time.monotonic() + NOT_KUBERNETES_SECONDS
                )
            return self._release.value
        minor = release.minor
        if self._release and self._release.value != minor:
            self._schemas = None
            expire(*self._resources.values())
        self._release = Remembered(minor, self._expiry())
        return minor

    # Views.

    @property
    def is_fresh(self) -> bool:
        return bool(self._release and self._release.fresh and self._schemas and self._schemas.fresh)

    def as_known(self, view: View) -> View:
        """With what is known without a look-up. That is the worst case where nothing is."""
        is_fresh = bool(self._release and self._release.fresh)
        facts = replace(view.facts, minor=self.least_minor, has_release=is_fresh)
        key = (view.served, view.kind.name)
        schema = self._schemas.value.by_kind.get(key) if self._schemas else None
        presumed = history.presumed_schema(*key, facts.minor) or view.served_schema
        return replace(view, member=schema or presumed, facts=facts)

    async def may_need_translation(self, caller: Request, view: View) -> bool:
        """False where the member keeps every field of the kind, so that no body needs reading."""
        if view.is_added or await self.may_be_old(caller):
            return True
        return self.is_kubernetes and not has_nothing_to_lose(self.as_known(view))

    async def look_up(self, caller: Request, view: View) -> tuple[View | None, Failure | None]:
        """The view with all that the member tells, and the error if it does not tell its fields.

        The view is None if the member is not Kubernetes, or does not have the kind.
        """
        with contextlib.suppress(*LOOKUP_ERRORS):
            if await self.minor(caller) == NOT_KUBERNETES:
                return None, None
        error = None
        try:
            schemas = await self.schemas(caller)
            if view.kind.resource and (view.served, view.kind.name) not in schemas.by_kind:
                await self.resources(caller, [view.served])
                if not (view.is_added or self.surely_serves(view.served, view.kind.resource)):
                    return None, None
                expire(self._schemas)  # it has just started, or has been upgraded
                raise Malformed(f"its OpenAPI lacks {view.served} {view.kind.name}")
            if not self._release:
                minor = history.least_release(schemas.by_kind.values())
                self._release = Remembered(minor, self._expiry())
                self.memo.clear()
        except LOOKUP_ERRORS as cause:
            if isinstance(cause, Failure) and cause.cause not in (Cause.TRANSLATE, Cause.TIMEOUT):
                error = cause
            else:
                error = _cannot_learn(cause)
        view = self.as_known(view)
        return replace(view, facts=replace(view.facts, has_release=bool(self._release))), error

    # Schemas.

    async def schemas(self, caller: Request) -> Schemas:
        """Of every built-in kind. It is the same object for as long as they do not change."""
        if self._schemas and self._schemas.fresh:
            return self._schemas.value
        try:
            return await self.lookups.shared("schemas", self._fetch_schemas).result(caller)
        except LOOKUP_ERRORS:
            if not self._schemas:
                raise
            return self._schemas.value  # a member's fields change only with its release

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
                    self._schemas = Remembered(
                        schemas, self._expiry(), header(head.headers, b"etag")
                    )
                    self.memo.clear()
                    return schemas
                response = await read_whole(head, body, MAX_ANSWER_BYTES)
            if response.status != 404:
                break
        if old and response.status == 304:
            old.expires = self._expiry()
            return old.value
        raise Refusal(response)

    async def _get(self, caller: Request, path: str) -> Response:
        """The member's answer, if that is a success or a 404."""
        request = subrequest(caller, b"GET", path.encode(), _NO_CACHE)
        response = await ask(self._member, request, MAX_ANSWER_BYTES)
        if response.status != 404 and not succeeded(response):
            raise Refusal(response)
        return response

    def _expiry(self) -> float:
        return time.monotonic() + self._ttl


def _cannot_learn(cause: Exception) -> Failure:
    why = f"it answered {cause.response.status}" if isinstance(cause, Refusal) else cause
    message = (
        f"the member may drop fields of this write, and its /openapi/v2 did not tell ({why}); "
        "try again, let this user get /version and /openapi/v2, or set translate.enabled: false"
    )
    return Failure(message, 503, cause=Cause.TRANSLATE)
