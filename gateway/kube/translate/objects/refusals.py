"""The gateway's own answers to a write, in the forms that an API server gives them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from gateway.http.messages import Header, Response
from gateway.kube.api.status import status_response, warning
from gateway.kube.api.subrequests import Refusal
from gateway.kube.codec.documents import child
from gateway.kube.translate.objects.view import group_of

MAX_CAUSES = 100
MAX_FIELD_LENGTH = 256


@dataclass(frozen=True, slots=True)
class WrittenObject:
    api_version: str
    kind: str
    name: str = ""

    def named_by(self, obj: Any) -> "WrittenObject":
        """A create has the name only in its body."""
        if self.name or not isinstance(obj, dict):
            return self
        metadata = child(obj, "metadata")
        name = metadata.get("name") or metadata.get("generateName") or ""
        return replace(self, name=str(name)[:253])


def refused(response: Response) -> Refusal:
    """For a write that the member has not seen."""
    return Refusal(replace(response, verdict="refused"))


def invalid(subject: WrittenObject, causes: Sequence[tuple[str, str]]) -> Response:
    """The 422 that an API server makes of these fields and messages."""
    kind, group = subject.kind, group_of(subject.api_version)
    shown = [(path[:MAX_FIELD_LENGTH], message) for path, message in causes[:MAX_CAUSES]]
    listed = ", ".join(f"{path}: {message}" for path, message in shown)
    details: dict[str, object] = {
        "name": subject.name,
        "group": group,
        "kind": kind,
        "causes": [{"reason": "FieldValueInvalid", "field": f, "message": m} for f, m in shown],
    }
    qualified = f"{kind}.{group}" if group else kind
    response = status_response(422, f'{qualified} "{subject.name}" is invalid: {listed}', details)
    return replace(response, object_name=subject.name)


def servers_warning(text: str) -> Header:
    """A Warning in the very words of a current server, so without the gateway's name."""
    name, value = warning(text[: 2 * MAX_FIELD_LENGTH])
    return name, value.replace(b"skewgate: ", b"", 1)
