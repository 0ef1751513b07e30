"""Server-side apply for a member, or a kind, that has none.

What each field manager has applied is recorded in an annotation: the path of every field, with a
digest of the value that the member stored for it. That is enough for the two things that set apply
apart from a patch. A field that its manager no longer names is removed. And changing a value that
the manager did not set itself is a conflict, unless the request forces it.

An empty patch comes first and the write is a create or a patch, so the caller needs the same rights
as for a real apply.
"""

import hashlib
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlencode

from gateway.http.messages import Request, Response, header
from gateway.http.stream import Handler
from gateway.kube.api.request_info import is_set, request_info
from gateway.kube.api.status import status_response
from gateway.kube.api.subrequests import ask, subrequest, succeeded, with_body
from gateway.kube.codec.documents import Malformed, Object, child, dump, ensure, load
from gateway.kube.codec.media_types import JSON, MERGE_PATCH
from gateway.kube.schema.model import ANYTHING, Schema
from gateway.kube.schema.strategic import strategic_patch
from gateway.kube.translate import patching
from gateway.kube.translate.bodies import callers_fault

RECORD_PREFIX = "applied.skewgate.io/"

_NOT_OWNED = {".apiVersion", ".kind"} | {
    f".metadata.{name}" for name in ("name", "namespace", "uid", "resourceVersion", "managedFields")
}


async def emulate_apply(
    member: Handler, request: Request, applied: Object, schema: Schema
) -> Response:
    query = request_info(request).query
    if not query.get("fieldManager"):
        return status_response(422, "fieldManager: Required value: is required for apply patch")
    with callers_fault():
        emulation = _Emulation(member, request, applied, schema)
    return await patching.patch_with_retries(emulation.attempt)


class _Emulation:
    def __init__(self, member: Handler, request: Request, applied: Object, schema: Schema) -> None:
        self._member, self._request, self._applied, self._schema = member, request, applied, schema
        self._info = request_info(request)
        self._path = request.target.partition(b"?")[0]
        self._record_key = RECORD_PREFIX + _digest(self._info.query["fieldManager"])
        self._leaves = _leaves(applied, schema)
        self._named = self._leaves.keys()

    async def attempt(self) -> tuple[Response, bool]:
        found = await patching.send_empty_patch(
            self._member, self._request, self._path, can_dry_run=True
        )
        creates = found.status == 404 and not self._info.subresource
        if not (creates or succeeded(found)):
            return found, False
        stored = {} if creates else patching.object_in(found)
        wanted = self._merged(stored)
        may_retry = creates or patching.is_unconditional(stored, wanted)
        # Values are compared as the member stores them: with its defaults, and 0.5 as 500m.
        trial = await self._write(stored, wanted, dry_run=True)
        if not succeeded(trial):
            return trial, may_retry
        outcome = _leaves(patching.object_in(trial), self._schema)
        if conflicts := self._conflicts(stored, outcome):
            return _conflict(conflicts), False
        record = {path: _digest(outcome.get(path)) for path in sorted(self._named)}
        annotations = {**child(wanted, "metadata", "annotations")}
        annotations[self._record_key] = dump(record).decode()
        wanted["metadata"] = {**ensure(wanted, "metadata"), "annotations": annotations}
        return await self._write(stored, wanted, dry_run=False), may_retry

    def _merged(self, stored: Object) -> Object:
        records = _records(stored)
        own = records.pop(self._record_key, {})
        present = _leaves(stored, self._schema)
        dropped = {
            path
            for path, digest in own.items()
            if path not in self._named
            and digest == _digest(present.get(path))
            and not any(path in other for other in records.values())
        }
        dropped |= {path for path, value in self._leaves.items() if isinstance(value, dict)}
        rest = _without(stored, self._schema, "", dropped)
        with callers_fault():
            return strategic_patch(rest, self._applied, self._schema)

    def _conflicts(self, stored: Object, outcome: Object) -> list[str]:
        if is_set(self._info.query, "force"):
            return []
        records, present = _records(stored), _leaves(stored, self._schema)
        own = records.pop(self._record_key, {})
        return [
            path
            for path in self._named & present.keys()
            if present[path] != outcome.get(path)
            and (
                own.get(path) != (digest := _digest(present[path]))
                or any(other.get(path) == digest for other in records.values())
            )
        ]

    async def _write(self, stored: Object, wanted: Object, *, dry_run: bool) -> Response:
        query = {name: value for name, value in self._info.query.items() if name != "force"}
        accept = header(self._request.headers, b"accept") or JSON.encode()
        if dry_run:
            query["dryRun"], accept = "All", JSON.encode()
        if stored:
            method, path, sent_as = b"PATCH", self._path, MERGE_PATCH
            body = patching.difference(stored, stored, wanted, wanted)
        else:
            method, path, sent_as = b"POST", self._path.rstrip(b"/").rpartition(b"/")[0], JSON
            body = {**wanted, "metadata": {**child(wanted, "metadata"), "name": self._info.name}}
        target = path + b"?" + urlencode(query).encode()
        outgoing = subrequest(self._request, method, target, accept=accept)
        return await ask(self._member, with_body(outgoing, sent_as, body))


def _is_divisible(value: Any, schema: Schema) -> bool:
    """A CRD's schema has one owner, and is replaced whole."""
    if isinstance(value, dict):
        return schema.type_name != "JSONSchemaProps"
    return isinstance(value, list) and schema.merges


def _parts(value: Any, schema: Schema) -> Iterator[tuple[str, Any, Any, Schema]]:
    """What a value is made of, where its parts have their own owners: step, key, part, schema."""
    if not _is_divisible(value, schema):
        return
    if isinstance(value, dict):
        for name, inner in value.items():
            yield f".{name}", name, inner, schema.field(name) or ANYTHING
    else:
        for element in value:
            key = element.get(schema.merge_key) if isinstance(element, dict) else element
            yield f"[{schema.merge_key}={dump(key).decode()}]", key, element, schema


def _leaves(value: Any, schema: Schema, path: str = "") -> Object:
    leaves: Object = {}
    for step, _, part, inner in _parts(value, schema):
        if path + step not in _NOT_OWNED and RECORD_PREFIX not in step:
            leaves |= _leaves(part, inner, path + step)
    return leaves if _is_divisible(value, schema) or value is None else {path: value}


def _without(value: Any, schema: Schema, path: str, dropped: set[str]) -> Any:
    """An element goes with its key, and an object with the last of its fields."""
    parts = list(_parts(value, schema))
    kept = []
    for step, key, part, inner in parts:
        is_element = isinstance(value, list)
        if path + step in dropped or (is_element and f"{path}{step}.{schema.merge_key}" in dropped):
            continue
        rest = _without(part, inner, path + step, dropped)
        if rest or rest == part:
            kept.append((key, rest))
    if not parts:
        return value
    return dict(kept) if isinstance(value, dict) else [part for _, part in kept]


def _records(stored: Object) -> dict[str, Object]:
    records = {}
    for key, text in child(stored, "metadata", "annotations").items():
        try:
            if key.startswith(RECORD_PREFIX) and isinstance(record := load(text), dict):
                records[key] = record
        except Malformed:
            continue  # anybody who can edit the object can edit the record
    return records


def _digest(value: Any) -> str:
    return hashlib.sha256(dump(value)).hexdigest()[:12]


def _conflict(paths: list[str]) -> Response:
    message = "conflict with a value that another client has set"
    causes = [
        {"reason": "FieldManagerConflict", "message": message, "field": path}
        for path in sorted(paths)[:100]
    ]
    listed = ", ".join(cause["field"] for cause in causes)
    summary = f"Apply failed with {len(paths)} conflicts: {message}: {listed}"
    return status_response(409, summary, {"causes": causes})
