"""A Table in a version that we add gets that version's columns.

Clients such as karmadactl print the rows of many clusters under one header. A column that the
member lacks is filled from the row's object, so the member is asked for whole objects, and each is
then cut down to what the caller asked for.
"""

import re
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import Any, NamedTuple

from gateway.http.messages import Request
from gateway.http.negotiation import accepted_types
from gateway.kube.codec.documents import Object, child, elements
from gateway.kube.translate.objects import convert
from gateway.kube.translate.objects.view import View

NONE = "<none>"
UNKNOWN = "<unknown>"

_INCLUDE_OBJECT = re.compile(rb"(?<=[?&])includeObject=([^&]*)")

_MINUTE, _HOUR, _DAY, _YEAR = 60, 3600, 86400, 365 * 86400
_UNITS = {"s": 1, "m": _MINUTE, "h": _HOUR, "d": _DAY, "y": _YEAR}
# The units in which Kubernetes writes a duration that is shorter than each bound.
_PRECISION = {
    2 * _MINUTE: "s",
    10 * _MINUTE: "ms",
    3 * _HOUR: "m",
    8 * _HOUR: "hm",
    2 * _DAY: "h",
    8 * _DAY: "dh",
    2 * _YEAR: "d",
    8 * _YEAR: "yd",
}


class Column(NamedTuple):
    name: str
    cell: Callable[[Object], Any] | None = None  # None: the member's cell of this name
    type: str = "string"
    is_new: bool = False  # it came after the kind's older versions were removed


def duration(seconds: int) -> str:
    units = next((units for bound, units in _PRECISION.items() if seconds < bound), "y")
    count, rest = divmod(max(seconds, 0), _UNITS[units[0]])
    finer = rest // _UNITS[units[1]] if units[1:] else 0
    return f"{count}{units[0]}" + (f"{finer}{units[1]}" if finer else "")


def _spec(name: str, default: object = NONE) -> Callable[[Object], Any]:
    return lambda obj: child(obj, "spec").get(name, default)


def _age(obj: Object) -> str:
    try:
        created = datetime.fromisoformat(child(obj, "metadata")["creationTimestamp"])
        return duration(int((datetime.now(UTC) - created).total_seconds()))
    except (KeyError, TypeError, ValueError):
        return UNKNOWN


def _requested_duration(request: Object) -> str:
    seconds = child(request, "spec").get("expirationSeconds")
    return duration(seconds) if isinstance(seconds, int) else NONE


def _audiences(driver: Object) -> str:
    requests = list(elements(child(driver, "spec"), "tokenRequests"))
    return ",".join(str(each.get("audience", "")) for each in requests) if requests else "<unset>"


def _modes(driver: Object) -> str:
    return ",".join(map(str, child(driver, "spec").get("volumeLifecycleModes") or ["Persistent"]))


def _shares(level: Object) -> object:
    limited = child(level, "spec", "limited")
    return limited.get("nominalConcurrencyShares", limited.get("assuredConcurrencyShares", NONE))


def _members(*names: str) -> tuple[Column, ...]:
    return tuple(map(Column, names))


_NAME, _AGE = Column("Name"), Column("Age", _age)
_WEBHOOKS = _NAME, Column("Webhooks", lambda obj: len(obj.get("webhooks") or ()), "integer"), _AGE

# The kinds whose columns have changed between releases.
COLUMNS: dict[str, tuple[Column, ...]] = {
    "CertificateSigningRequest": (
        *_members("Name", "Age"),
        Column("SignerName", _spec("signerName")),
        Column("Requestor"),
        Column("RequestedDuration", _requested_duration, is_new=True),
        Column("Condition"),
    ),
    "CronJob": (
        *_members("Name", "Schedule"),
        Column("Timezone", _spec("timeZone"), is_new=True),
        *_members("Suspend", "Active", "Last Schedule", "Age", "Containers", "Images", "Selector"),
    ),
    "CSIDriver": (
        _NAME,
        Column("AttachRequired", _spec("attachRequired", default=True), "boolean"),
        Column("PodInfoOnMount", _spec("podInfoOnMount", default=False), "boolean"),
        Column("StorageCapacity", _spec("storageCapacity", default=False), "boolean"),
        Column("TokenRequests", _audiences),
        Column("RequiresRepublish", _spec("requiresRepublish", default=False), "boolean"),
        Column("Modes", _modes),
        _AGE,
    ),
    "Ingress": (
        _NAME,
        Column("Class", _spec("ingressClassName")),
        *_members("Hosts", "Address", "Ports", "Age"),
    ),
    "MutatingWebhookConfiguration": _WEBHOOKS,
    "PriorityClass": (
        *_members("Name", "Value", "Global-Default", "Age"),
        Column(
            "PreemptionPolicy",
            lambda obj: obj.get("preemptionPolicy") or "PreemptLowerPriority",
            is_new=True,
        ),
    ),
    "PriorityLevelConfiguration": (
        *_members("Name", "Type"),
        Column("NominalConcurrencyShares", _shares),
        *_members("Queues", "HandSize", "QueueLengthLimit", "Age"),
    ),
    "RuntimeClass": (_NAME, Column("Handler", lambda obj: obj.get("handler", "")), _AGE),
    "ValidatingWebhookConfiguration": _WEBHOOKS,
}


def for_member(request: Request, view: View) -> Request:
    """The request, asking for whole objects where its Table needs them."""
    if _wanted_object(request, view) is None:
        return request
    target, count = _INCLUDE_OBJECT.subn(b"includeObject=Object", request.target)
    if not count:
        target += (b"&" if b"?" in target else b"?") + b"includeObject=Object"
    return replace(request, target=target)


def converter(request: Request, view: View) -> Callable[[Object], None]:
    """`convert.to_caller` for the answer to the caller's request, or for each of its parts."""
    wanted = _wanted_object(request, view)
    return partial(convert.to_caller, view) if wanted is None else _Table(view, wanted).edit


def _wanted_object(request: Request, view: View) -> bytes | None:
    """The caller's includeObject. None unless it asks for a Table that is to be changed."""
    if request.method != b"GET" or view.kind.name not in COLUMNS:
        return None
    if not any("as=Table" in offer.suffix for offer in accepted_types(request.headers)):
        return None
    found = _INCLUDE_OBJECT.search(request.target)
    wanted = (found and found[1]) or b"Metadata"
    return wanted if wanted in (b"None", b"Metadata", b"Object") else None  # the member refuses it


class _Table:
    """It remembers the member's columns: a watch sends them once, and a list before its rows."""

    def __init__(self, view: View, wanted: bytes) -> None:
        is_newest = view.asked == view.kind.api_versions[0]
        self._columns = [each for each in COLUMNS[view.kind.name] if is_newest or not each.is_new]
        self._view = view
        self._wanted = wanted
        self._api_version = "meta.k8s.io/v1"
        self._members_names: list[object] = []

    def edit(self, part: Object) -> None:
        convert.to_caller(self._view, part)
        if part.get("apiVersion") == "meta.k8s.io/v1beta1":
            self._api_version = part["apiVersion"]
        if theirs := {each.get("name"): each for each in elements(part, "columnDefinitions")}:
            self._members_names = list(theirs)
            part["columnDefinitions"] = [theirs.get(c.name) or _define(c) for c in self._columns]
        for row in elements(part, "rows"):
            self._edit_row(row, child(row, "object"))

    def _edit_row(self, row: Object, obj: Object) -> None:
        if self._members_names:
            theirs = dict(zip(self._members_names, row.get("cells") or (), strict=False))
            row["cells"] = [
                each.cell(obj) if each.cell else theirs.get(each.name, UNKNOWN)
                for each in self._columns
            ]
        if self._wanted == b"None":
            row["object"] = None
        elif self._wanted == b"Metadata":
            kind = {"kind": "PartialObjectMetadata", "apiVersion": self._api_version}
            row["object"] = kind | {"metadata": child(obj, "metadata")}


def _define(column: Column) -> Object:
    return {
        "name": column.name,
        "type": column.type,
        "format": "",
        "description": "",
        "priority": 0,
    }
