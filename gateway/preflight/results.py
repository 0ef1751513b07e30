"""What a cluster would make of one object, read from the gateway's answer to a dry run."""

import contextlib
import enum
import re
from dataclasses import dataclass, field

from gateway.http.messages import Response, header_values
from gateway.kube.api.subrequests import succeeded
from gateway.kube.codec.documents import Malformed, Object, as_object, child, elements, load
from gateway.preflight.manifests import Manifest

MAX_REASON_LENGTH = 1000

_WARNING_TEXT = re.compile(r'\d{3} \S+ "(.*)"')


class Verdict(enum.StrEnum):
    WORKS = "works"
    ADAPTED = "adapted"
    ADVISORY = "advisory"
    LOSSY = "lossy"
    REFUSED = "refused"


@dataclass(frozen=True, slots=True)
class Result:
    verdict: Verdict
    fields: tuple[str, ...] = ()
    reasons: tuple[str, ...] = ()


@dataclass(slots=True)
class ClusterResults:
    name: str
    version: str = ""
    error: str = ""  # why it could not be checked
    results: dict[Manifest, Result] = field(default_factory=dict)


def refused(reason: str) -> Result:
    return Result(Verdict.REFUSED, (), (reason,))


def read_result(response: Response, manifest: Manifest) -> Result:
    warnings = warnings_in(response)
    if succeeded(response):
        return Result(Verdict(response.verdict or Verdict.WORKS), response.fields, warnings)
    if manifest.kind == "Secret" and response.status in (400, 500):
        # An old server quotes the part of the body that it could not decode.
        return refused("the member cannot decode this Secret; check that its data is base64")
    causes = [
        (str(each["field"]), str(each.get("message", ""))[:MAX_REASON_LENGTH])
        for each in elements(child(_status(response), "details"), "causes")
        if each.get("field")
    ]
    fields = response.fields or tuple(dict.fromkeys(name for name, _ in causes))
    reasons = [f"{name}: {message}" for name, message in causes] or [error_message(response)]
    return Result(Verdict.REFUSED, fields, (*reasons, *warnings))


def error_message(response: Response) -> str:
    message = _status(response).get("message") or f"the member answered {response.status}"
    return str(message)[:MAX_REASON_LENGTH]


def _status(response: Response) -> Object:
    with contextlib.suppress(Malformed):
        return as_object(load(response.body))
    return {}


def warnings_in(response: Response) -> tuple[str, ...]:
    values = (each.decode(errors="replace") for each in header_values(response.headers, b"warning"))
    quoted = (match[1] for match in map(_WARNING_TEXT.match, values) if match)
    return tuple(re.sub(r"\\(.)", r"\1", text).removeprefix("skewgate: ") for text in quoted)
