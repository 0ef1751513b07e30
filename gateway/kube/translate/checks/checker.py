"""The handler that checks every write of a built-in kind, under `translate.emulate: current`.

Reads, watches and custom resources pass in one call. For a version that the member lacks, only
`fieldValidation` is done here: the Translator behind this handler applies the same rules itself.
"""

import re
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial

from gateway.http.coroutines import IncomingRequest
from gateway.http.failures import Cause, Failure
from gateway.http.messages import Request, Response, with_length
from gateway.http.negotiation import media_type
from gateway.http.stream import Handler, Reply, Stream
from gateway.kube.api.request_info import RequestInfo, request_info
from gateway.kube.api.subrequests import as_dry_run, ask, subrequest
from gateway.kube.codec.media_types import APPLY_PATCH, JSON, MERGE_PATCH, YAML
from gateway.kube.schema import current
from gateway.kube.schema.current import BuiltIn
from gateway.kube.schema.model import Schema
from gateway.kube.translate.bodies import (
    compute,
    may_be_large,
    memory_for,
    rewritten,
    with_whole_body,
)
from gateway.kube.translate.catalog import Catalog
from gateway.kube.translate.checks.checked_write import CheckedWrite
from gateway.kube.translate.checks.deleted_service import delete_service
from gateway.kube.translate.checks.validation import read_validated, validation_mode
from gateway.kube.translate.feature_gates import FeatureGates
from gateway.kube.translate.held_stream import HeldStream, hold
from gateway.kube.translate.verdicts import Policy, Refused, Subject

YAML_SLOWNESS = 16  # reading YAML takes this many times as long as reading JSON

_JSON = re.compile(rb'\s{0,64}\{\s{0,64}"')  # which most clients send where YAML is allowed
_WRITES = (b"POST", b"PUT", b"PATCH", b"DELETE")
_DELETE_SERVICE = ("delete", "v1", "services", "")
_WHOLE_OBJECT = ("", "approval", "ephemeralcontainers", "finalize", "resize", "status")
_OTHER_BODIES = {
    "binding": Subject("v1", "Binding"),
    "eviction": Subject("policy/v1", "Eviction"),
    "scale": Subject("autoscaling/v1", "Scale"),
    "token": Subject("authentication.k8s.io/v1", "TokenRequest"),
}

# Gives the caller's answer, or the request that goes on to the member.
_Work = Callable[[HeldStream, IncomingRequest], Awaitable[Response | Request]]


class FieldChecker:
    def __init__(
        self, member: Handler, catalog: Catalog, policy: Policy, gates: FeatureGates
    ) -> None:
        self._member = member
        self._catalog = catalog
        self._policy = policy
        self._gates = gates

    def handle(self, request: Request, reply: Reply) -> Stream:
        work = self._work_for(request) if request.method in _WRITES else None
        if work is None or request.upgrade:
            return self._member(request, reply)
        return hold(request, reply, partial(self._answer, work))

    def _work_for(self, request: Request) -> _Work | None:
        info = request_info(request)
        version = f"{info.group}/{info.version}" if info.group else info.version
        resource = current.resource(version, info.resource)
        if resource and (subject := _subject(info, resource)):
            return partial(self._write, request, resource, subject)
        if (info.verb, version, info.resource, info.subresource) == _DELETE_SERVICE:
            return partial(delete_service, self._member, self._catalog, request)
        return None

    async def _answer(self, work: _Work, held: HeldStream, caller: IncomingRequest) -> None:
        outcome = await work(held, caller)
        if isinstance(outcome, Response):
            caller.reply.start(outcome)
        else:
            held.attach(self._member(outcome, caller.reply))

    async def _write(
        self,
        request: Request,
        resource: BuiltIn,
        subject: Subject,
        held: HeldStream,
        caller: IncomingRequest,
    ) -> Response | Request:
        schema = await self._member_schema(request, resource, subject)
        if schema is None and not validation_mode(request):
            return held.release()
        if may_be_large(request):
            await self._catalog.admit(request, resource.api_version)
        request = await with_whole_body(held.release(), caller)
        try:
            async with memory_for(request):
                return await self._check(request, subject, schema) or request
        except Refused as refusal:
            return await self._denial(request) or refusal.response

    async def _member_schema(
        self, request: Request, resource: BuiltIn, subject: Subject
    ) -> Schema | None:
        """None if the member does not serve this version."""
        by_kind = (await self._catalog.schemas(request)).by_kind
        if (resource.api_version, resource.kind) in by_kind:
            return by_kind.get((subject.api_version, subject.kind))
        served = await self._catalog.resources(request, [resource.api_version])
        if any(entry.get("name") == resource.resource for entry in served[resource.api_version]):
            self._catalog.expire()  # it has just started, or has been upgraded
            missing = f"{resource.api_version} {resource.kind}"
            message = f"the member's OpenAPI lacks {missing}, so no field can be checked; try again"
            raise Failure(message, 503, cause=Cause.TRANSLATE)
        return None

    async def _check(
        self, request: Request, subject: Subject, schema: Schema | None
    ) -> Response | None:
        target = await self._gates.target(request, subject.api_version, subject.kind, schema)
        validated = await compute(
            request, _effort(request), read_validated, request, subject, target
        )
        response = None
        if schema:
            response = await CheckedWrite(
                member=self._member,
                policy=self._policy,
                gates=self._gates,
                target=target,
                can_dry_run=(await self._catalog.schemas(request)).dry_run,
                request=request,
                info=request_info(request),
                subject=subject,
                validated=validated,
            ).run()
        elif validated.changed:
            response = await ask(self._member, rewritten(request, validated.document))
        if response and validated.warnings:
            response.headers = [*validated.warnings, *response.headers]
        return response

    async def _denial(self, request: Request) -> Response | None:
        """The member's 401 or 403, for a caller who may not write this, and so learns no more.

        A server authorises a request before it reads the body, and this body cannot be stored.
        """
        sent_as = MERGE_PATCH if request.method == b"PATCH" else JSON
        content_type = (b"Content-Type", sent_as.encode())
        trial = subrequest(request, request.method, as_dry_run(request.target), content_type)
        trial.body, trial.headers = b"{", with_length(trial.headers, b"{")
        response = await ask(self._member, trial)
        return response if response.status in (401, 403) else None


def _subject(info: RequestInfo, resource: BuiltIn) -> Subject | None:
    """What the body should hold. None where it is not an object, as for exec and proxy."""
    if info.verb not in ("create", "update", "patch"):
        return None
    if info.subresource in _WHOLE_OBJECT:
        return Subject(resource.api_version, resource.kind, info.name)
    body = _OTHER_BODIES.get(info.subresource)
    if body and current.schema(resource.api_version, body.kind):  # old groups have their own Scale
        return Subject(resource.api_version, body.kind, info.name)
    return replace(body, name=info.name) if body else None


def _effort(request: Request) -> int:
    """The size of a JSON body that would take as long to read."""
    is_yaml = media_type(request.headers) in (YAML, APPLY_PATCH) and not _JSON.match(request.body)
    return len(request.body) * (YAML_SLOWNESS if is_yaml else 1)
