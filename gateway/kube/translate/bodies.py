"""A caller's request body, in any encoding that we take, as a document."""

import contextlib
from collections.abc import Iterator
from typing import Any

from gateway.http.failures import Cause, Failure
from gateway.http.messages import Request
from gateway.http.negotiation import content_coding, media_type
from gateway.kube.codec import protobuf
from gateway.kube.codec.documents import Malformed, bounded, load
from gateway.kube.codec.encodings import (
    APPLY_PATCH,
    JSON,
    JSON_PATCH,
    MERGE_PATCH,
    PROTOBUF,
    STRATEGIC_PATCH,
    YAML,
    load_yaml,
)
from gateway.kube.codec.patches import Inapplicable

_OBJECT_TYPES = (JSON, YAML, PROTOBUF)
_PATCH_TYPES = (JSON_PATCH, MERGE_PATCH, STRATEGIC_PATCH, APPLY_PATCH)


def read_body(request: Request, kind: str) -> Any:
    sent_as = media_type(request.headers) or JSON
    usable = _PATCH_TYPES if request.method == b"PATCH" else _OBJECT_TYPES
    if sent_as not in usable or content_coding(request.headers):
        raise Failure(
            "the gateway translates this API version, and cannot read the body's encoding; "
            f"send it uncompressed, as one of {', '.join(usable)}",
            415,
            cause=Cause.TRANSLATE,
        )
    with callers_fault():
        if sent_as == PROTOBUF:
            return bounded(protobuf.decode(request.body, kind))
        return bounded((load_yaml if sent_as in (YAML, APPLY_PATCH) else load)(request.body))


@contextlib.contextmanager
def callers_fault() -> Iterator[None]:
    """Anywhere else, a Malformed document is the member's."""
    try:
        yield
    except protobuf.UnknownField as error:
        raise Failure(f"{error}; send the body as {JSON}", 415, cause=Cause.TRANSLATE) from None
    except Inapplicable as error:
        raise Failure(f"the patch is refused: {error}", 422, cause=Cause.TRANSLATE) from None
    except Malformed as error:
        raise Failure(
            f"the request's body is refused: {error}", 400, cause=Cause.TRANSLATE
        ) from None
