"""Server-side apply on the members where it has faults.

- A port with no `protocol`, a quantity written as a number, and a whole number where a CRD's schema
  has a float are each a 500. So they are written in the one way that works.
- 1.16 takes the empty fields of an object that does not exist yet for somebody's property, and
  reports a conflict with `before-first-apply`. Such a conflict is overridden, and no other.
- 1.15 has no apply, and up to 1.19 applying an APIService closes the connection. There
  `emulated_apply` does it.

An apply is sent again only after a 409, which has had no effect.
"""

import re
from dataclasses import dataclass, replace
from typing import Any

from gateway.http.messages import Request, Response
from gateway.http.negotiation import media_type
from gateway.http.stream import Handler
from gateway.kube.api.subrequests import ask, succeeded, with_parameter
from gateway.kube.codec.documents import Object, child, dump, elements
from gateway.kube.codec.media_types import APPLY_PATCH, JSON
from gateway.kube.schema.model import Schema
from gateway.kube.translate import patching
from gateway.kube.translate.bodies import compute, copied, rewritten
from gateway.kube.translate.checks.emulated_apply import emulate_apply
from gateway.kube.translate.fields.review import Target

# Minor releases.
HAS_APPLY_FROM = 16
APPLIES_API_SERVICES_FROM = 20
NO_FAULTS_FROM = 21

_FALSE_OWNER = 'conflict with "before-first-apply"'
_FORCE = re.compile(rb"(?<=[?&])force=[^&]*&?")


def needs_workarounds(request: Request, target: Target) -> bool:
    return target.minor < NO_FAULTS_FROM and media_type(request.headers) == APPLY_PATCH


async def send_write(member: Handler, request: Request, document: Any, target: Target) -> Response:
    """Send a write whose body says `document`. An apply gets what help this member needs."""
    if not needs_workarounds(request, target):
        return await ask(member, request)
    request, applied = await compute(
        request, len(request.body), _spelled, request, document, target
    )
    return await _Apply(member, request, applied, target).run()


def _spelled(request: Request, document: Object, target: Target) -> tuple[Request, Object]:
    applied = _spell_out(copied(document), target.current)
    return request if dump(applied) == dump(document) else rewritten(request, applied), applied


def _spell_out(value: Any, schema: Schema) -> Any:
    """Edits `value`, and returns it or what replaces it."""
    if isinstance(value, list):
        value[:] = [_spell_out(element, schema) for element in value]
    elif isinstance(value, dict):
        if "protocol" in schema.list_keys:
            value["protocol"] = value.get("protocol") or "TCP"
        for name, inner in value.items():
            if inner_schema := schema.fields.get(name) or schema.values:
                value[name] = _spell_out(inner, inner_schema)
    elif schema.type_name == "Quantity" and type(value) in (int, float):
        return str(value)
    elif schema.type_name == "number" and type(value) is int:
        return float(value)
    return value


@dataclass(frozen=True, slots=True)
class _Apply:
    member: Handler
    request: Request  # ready for the member
    applied: Object  # what its body says
    target: Target

    async def run(self) -> Response:
        first = APPLIES_API_SERVICES_FROM if self.target.kind == "APIService" else HAS_APPLY_FROM
        if self.target.minor < first:
            return await emulate_apply(self.member, self.request, self.applied, self.target.member)
        response = await ask(self.member, self.request)
        fields = _conflicts_with_nobody(response)
        if not fields or (condition := await self._condition_for_force(fields)) is None:
            return response
        metadata = {**condition, **child(self.applied, "metadata")}
        forced = rewritten(self.request, {**self.applied, "metadata": metadata})
        target = with_parameter(_FORCE.sub(b"", forced.target), "force=true")
        answer = await ask(self.member, replace(forced, target=target))
        return response if _lost_the_race(answer) else answer

    async def _condition_for_force(self, fields: list[str]) -> Object | None:
        """Metadata that makes a forced apply fail if somebody writes first. None: do not force."""
        path = self.request.target.partition(b"?")[0]
        response = await patching.get_for_patch(self.member, self.request, path, can_dry_run=True)
        if response.status == 404:
            # A create ignores this field, and an update may not change it.
            return {"deletionGracePeriodSeconds": 0}
        if not succeeded(response):
            return None
        stored = patching.object_in(response)
        if any("[" in field or _is_set(stored, field) for field in fields):
            return None  # the object was there before the first apply, and has these values
        return {"resourceVersion": patching.resource_version(stored)}


def _is_set(value: Any, path: str) -> bool:
    """Zero, false and "" are values too. A key may have dots in it, as in .data.app.yaml."""
    if not path or not isinstance(value, dict):
        return value is not None
    return any(
        _is_set(inner, path.removeprefix(f".{key}"))
        for key, inner in value.items()
        if f"{path}.".startswith(f".{key}.")
    )


def _conflicts_with_nobody(response: Response) -> list[str]:
    """The fields of a conflict in which no real field manager has a part."""
    causes = _causes(response) if response.status == 409 else []
    if all(str(cause.get("message")).startswith(_FALSE_OWNER) for cause in causes):
        return [str(cause.get("field")) for cause in causes]
    return []


def _lost_the_race(response: Response) -> bool:
    causes = _causes(response) if response.status == 422 else []
    return any(cause.get("field") == "metadata.deletionGracePeriodSeconds" for cause in causes)


def _causes(response: Response) -> list[Object]:
    if media_type(response.headers) != JSON:
        return []
    return elements(child(patching.object_in(response), "details"), "causes")
