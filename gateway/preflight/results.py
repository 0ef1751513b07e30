"""What a cluster would make of one object, read from the gateway's answer to a dry run."""

import enum
import re
from dataclasses import dataclass, field

from gateway.http.messages import Response, header_values
from gateway.kube.api.subrequests import succeeded
from gateway.kube.codec.documents import child, elements
from gateway.members.client import MAX_REASON_LENGTH, error_message, status_in
from gateway.preflight.manifests import Manifest

STRICT_ERROR = "strict decoding error: "

_QUOTED_PATCH = re.compile(r'(?<=patch: )Invalid value: "(?:\\.|[^"\\])*": ')
_WARNING_TEXT = re.compile(r'\d{3} \S+ "(.*)"')


class Verdict(enum.StrEnum):
    """From the best to the worst."""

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
    suggestions: tuple[str, ...] = ()  # they do not change the verdict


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
    status = status_in(response)
    causes = [
        (str(each["field"]), str(each.get("message", "")))
        for each in elements(child(status, "details"), "causes")
        if each.get("field")
    ]
    if response.status in (400, 500) or any(name == "patch" for name, _ in causes):
        return refused(
            _decoding_error(str(status.get("message", "")), manifest) or error_message(response)
        )
    fields = response.fields or tuple(dict.fromkeys(name for name, _ in causes))
    reasons = [f"{name}: {message[:MAX_REASON_LENGTH]}" for name, message in causes]
    if any(name == "metadata.annotations" and "Too long" in message for name, message in causes):
        reasons.append("kubectl apply copies the object into an annotation, unless --server-side")
    return Result(Verdict.REFUSED, fields, (*(reasons or [error_message(response)]), *warnings))


def _decoding_error(message: str, manifest: Manifest) -> str:
    """A server quotes what it could not decode: the whole patched object, or a part of the body."""
    message = _QUOTED_PATCH.sub("", message)
    if STRICT_ERROR in message:
        message = message.rpartition(STRICT_ERROR)[2]
    elif manifest.kind == "Secret":
        return "the member cannot decode this Secret; check that its data is base64"
    return message[:MAX_REASON_LENGTH]


def warnings_in(response: Response) -> tuple[str, ...]:
    values = (each.decode(errors="replace") for each in header_values(response.headers, b"warning"))
    quoted = (match[1] for match in map(_WARNING_TEXT.match, values) if match)
    return tuple(re.sub(r"\\(.)", r"\1", text).removeprefix("skewgate: ") for text in quoted)
