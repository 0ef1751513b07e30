"""`fieldValidation` for members that ignore it, with the answers that a current server gives.

Without that parameter an unknown field is not taken for a typing error. It may be newer than this
gateway, so it stays in the document and the rules treat it as lossy.
"""

from dataclasses import dataclass
from typing import Any

from gateway.http.messages import Headers, Request, Response
from gateway.http.negotiation import media_type
from gateway.kube.api.request_info import request_info
from gateway.kube.api.status import status_response
from gateway.kube.codec.media_types import APPLY_PATCH, JSON_PATCH, PROTOBUF, YAML
from gateway.kube.translate import verdicts
from gateway.kube.translate.bodies import callers_fault, read_body
from gateway.kube.translate.fields.patches import may_hold_unknown, remove_unknown
from gateway.kube.translate.fields.repeated_keys import (
    json_paths,
    may_repeat_keys,
    repeated_yaml_keys,
)
from gateway.kube.translate.fields.review import Target, suits
from gateway.kube.translate.verdicts import Subject

_MODES = ("", "Ignore", "Strict", "Warn")
_OPTIONS = {"create": "CreateOptions", "update": "UpdateOptions", "patch": "PatchOptions"}
_YAML_ERRORS = "yaml: unmarshal errors:\n  "


@dataclass(frozen=True, slots=True)
class Validated:
    document: Any
    changed: bool  # the document no longer says all that the body did
    warnings: Headers
    suits_member: bool  # it is a whole object, and no rule can apply to it


def validation_mode(request: Request) -> str:
    info = request_info(request)
    return info.query.get("fieldValidation", "") if info.raw_query else ""


def read_validated(request: Request, subject: Subject, target: Target) -> Validated:
    """Raises verdicts.Refused where a current server would refuse the body."""
    mode, sent_as = validation_mode(request), media_type(request.headers)
    if mode not in _MODES:
        raise verdicts.Refused(_unsupported_mode(request, mode))
    document = read_body(request, subject.kind, subject.api_version)
    is_patch = request.method == b"PATCH" and sent_as != APPLY_PATCH
    may_repeat = may_repeat_keys(request.body, document)
    places = [] if is_patch else target.places(document)
    suits_member = not is_patch and suits(document, places, target)
    unknown = []
    if mode and (is_patch or any(map(may_hold_unknown, places))):
        patch_type = sent_as if is_patch else ""
        removed = remove_unknown(document, patch_type, target.member, target.current)
        unknown = [place.path for place in removed]
    if unknown and sent_as == APPLY_PATCH:
        raise verdicts.Refused(_not_in_schema(subject.named_by(document), unknown))
    in_yaml: list[str] = []
    others = list(map(verdicts.unknown_field, unknown))
    if may_repeat and sent_as != PROTOBUF:
        with callers_fault():
            in_yaml, others = _errors(request, unknown, is_patch=is_patch)
    errors = [*in_yaml, *others]
    if errors and mode == "Strict":
        raise verdicts.Refused(_strict_refusal(request, subject, in_yaml, others))
    shown = errors[: verdicts.MAX_CAUSES] if mode != "Ignore" else []
    return Validated(
        document, bool(errors), [verdicts.servers_warning(each) for each in shown], suits_member
    )


def decoding_error(request: Request, subject: Subject, detail: str) -> Response:
    """A current server's answer to a body that does not decode."""
    if request.method == b"PATCH":
        return verdicts.invalid(subject, [("patch", f"Invalid value: {detail}")])
    kind, version = subject.kind, subject.api_version.rpartition("/")[2]
    message = f'{kind} in version "{version}" cannot be handled as a {kind}: {detail}'
    return status_response(400, message)


def _errors(request: Request, unknown: list[str], *, is_patch: bool) -> tuple[list[str], list[str]]:
    """Those of YAML's syntax and the others, each in the order in which a server reports them."""
    sent_as, body = media_type(request.headers), request.body
    unknown_errors = {path: verdicts.unknown_field(path) for path in unknown}
    if sent_as in (YAML, APPLY_PATCH):
        return repeated_yaml_keys(body), list(unknown_errors.values())
    errors = []
    for path, repeats in json_paths(body):
        if repeats:
            prefix = "json patch " if sent_as == JSON_PATCH else ""
            errors.append(f'{prefix}duplicate field "{path}"')
        elif path in unknown_errors and not is_patch:
            errors.append(unknown_errors.pop(path))
    return [], [*dict.fromkeys(errors), *unknown_errors.values()]


def _strict_refusal(
    request: Request, subject: Subject, in_yaml: list[str], others: list[str]
) -> Response:
    yaml_errors = [_YAML_ERRORS + "\n  ".join(in_yaml[: verdicts.MAX_CAUSES])] if in_yaml else []
    listed = ", ".join([*yaml_errors, *others[: verdicts.MAX_CAUSES]])
    if media_type(request.headers) == APPLY_PATCH:
        message = f"error strict decoding YAML: error converting YAML to JSON: {listed}"
        return status_response(400, message)
    return decoding_error(request, subject, f"strict decoding error: {listed}")


def _not_in_schema(subject: Subject, unknown: list[str]) -> Response:
    """Server-side apply refuses an unknown field in every mode."""
    listed = ", ".join(
        f".{path[: verdicts.MAX_FIELD_LENGTH]}: field not declared in schema"
        for path in unknown[: verdicts.MAX_CAUSES]
    )
    described = f"{subject.name}; {subject.api_version}, Kind={subject.kind}"
    return status_response(500, f"failed to create typed patch object ({described}): {listed}")


def _unsupported_mode(request: Request, mode: str) -> Response:
    options = Subject("meta.k8s.io/v1", _OPTIONS[request_info(request).verb])
    supported = ", ".join(f'"{each}"' for each in _MODES)
    detail = f'Unsupported value: "{mode[:64]}": supported values: {supported}'
    return verdicts.invalid(options, [("fieldValidation", detail)])
