"""What a current server checks as it decodes a write, and an old member does not."""

from dataclasses import dataclass
from typing import Any

from gateway.http.messages import Headers, Response
from gateway.kube.api.status import status_response
from gateway.kube.api.subrequests import Refusal
from gateway.kube.codec.documents import Object
from gateway.kube.codec.media_types import APPLY_PATCH, JSON_PATCH, PROTOBUF, YAML
from gateway.kube.schema.field_types import type_mismatches
from gateway.kube.translate.objects import repeated_keys
from gateway.kube.translate.objects.places import find_places
from gateway.kube.translate.objects.refusals import (
    MAX_CAUSES,
    MAX_FIELD_LENGTH,
    WrittenObject,
    invalid,
    refused,
    servers_warning,
)
from gateway.kube.translate.objects.view import View

MODES = ("", "Ignore", "Strict", "Warn")  # of fieldValidation. The default is Warn
_YAML_ERRORS = "yaml: unmarshal errors:\n  "


@dataclass(frozen=True, slots=True)
class Validation:
    subject: WrittenObject
    verb: str
    mode: str
    sent_as: str
    body: bytes

    def has_repeated_keys(self, document: Any) -> bool:
        if self.sent_as == PROTOBUF or not repeated_keys.may_repeat_keys(self.body, document):
            return False
        return any(self._errors([]))

    def check_fields(self, obj: Object, view: View, *, repeats_keys: bool) -> Headers:
        """Remove the fields that no Kubernetes knows, and return the Warnings. Raises Refusal."""
        if self.mode not in MODES:
            raise refused(self._unsupported_mode())
        unknown = _remove_unknown(obj, view)
        if unknown and self.sent_as == APPLY_PATCH:
            names = (f".{path[:MAX_FIELD_LENGTH]}" for path in unknown[:MAX_CAUSES])
            raise self.untyped(", ".join(f"{each}: field not declared in schema" for each in names))
        in_yaml, others = self._errors(unknown) if repeats_keys else ([], [*map(_unknown, unknown)])
        if (in_yaml or others) and self.mode == "Strict":
            raise refused(self._strict_refusal(in_yaml[:MAX_CAUSES], others[:MAX_CAUSES]))
        shown = [] if self.mode == "Ignore" else [*in_yaml, *others][:MAX_CAUSES]
        return [servers_warning(each) for each in shown]

    def check_version(self, obj: Object, view: View, *, to_status: bool) -> None:
        """Refuse what the caller's version refuses, and converting it would hide."""
        taken = {name: value for name, value in obj.items() if (name == "status") == to_status}
        self.check_types([each.path for each in type_mismatches(taken, view.kind.name, view.asked)])
        if problems := list(view.caller_side.check(taken)):
            raise refused(invalid(self.subject.named_by(obj), problems))

    def check_types(self, wrong: list[str]) -> None:
        if wrong:
            detail = f"a value has the wrong type: {', '.join(wrong[:MAX_CAUSES])}"
            raise refused(self._decoding_error(detail))

    def untyped(self, detail: str) -> Refusal:
        """Server-side apply answers so in every mode, if the body does not fit the schema."""
        subject = self.subject
        described = f"{subject.name}; {subject.api_version}, Kind={subject.kind}"
        message = f"failed to create typed patch object ({described}): {detail}"
        return refused(status_response(500, message))

    def _decoding_error(self, detail: str) -> Response:
        if self.verb == "patch":
            return invalid(self.subject, [("patch", f"Invalid value: {detail}")])
        kind, version = self.subject.kind, self.subject.api_version.rpartition("/")[2]
        message = f'{kind} in version "{version}" cannot be handled as a {kind}: {detail}'
        return status_response(400, message)

    def _errors(self, unknown: list[str]) -> tuple[list[str], list[str]]:
        """Those of YAML's syntax and the others, in the order in which a server reports them."""
        unknown_errors = {path: _unknown(path) for path in unknown}
        if self.sent_as in (YAML, APPLY_PATCH):
            return repeated_keys.repeated_yaml_keys(self.body), list(unknown_errors.values())
        errors = []
        for path, repeats in repeated_keys.json_paths(self.body):
            if repeats:
                prefix = "json patch " if self.sent_as == JSON_PATCH else ""
                errors.append(f'{prefix}duplicate field "{path}"')
            elif path in unknown_errors and self.verb != "patch":
                errors.append(unknown_errors.pop(path))
        return [], [*dict.fromkeys(errors), *unknown_errors.values()]

    def _strict_refusal(self, in_yaml: list[str], others: list[str]) -> Response:
        yaml_errors = [_YAML_ERRORS + "\n  ".join(in_yaml)] if in_yaml else []
        listed = ", ".join([*yaml_errors, *others])
        if self.sent_as == APPLY_PATCH:
            message = f"error strict decoding YAML: error converting YAML to JSON: {listed}"
            return status_response(400, message)
        return self._decoding_error(f"strict decoding error: {listed}")

    def _unsupported_mode(self) -> Response:
        options = WrittenObject("meta.k8s.io/v1", f"{self.verb.capitalize()}Options")
        supported = ", ".join(f'"{each}"' for each in MODES)
        detail = f'Unsupported value: "{self.mode[:64]}": supported values: {supported}'
        return invalid(options, [("fieldValidation", detail)])


def _remove_unknown(obj: Object, view: View) -> list[str]:
    """A field that only the member knows stays, unless it belongs to the member's other version."""
    paths = []
    for place in find_places(obj, view.asked_schema, view.asked_schema):
        names = (*(step for step in place.steps if isinstance(step, str)), place.name)
        if not place.schema and (not view.member.has(*names) or view.served_schema.has(*names)):
            del place.parent[place.name]
            paths.append(place.path)
    return paths


def _unknown(path: str) -> str:
    return f'unknown field "{path[:MAX_FIELD_LENGTH]}"'
