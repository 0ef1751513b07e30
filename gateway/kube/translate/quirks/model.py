"""What a quirk can say: how writes of one kind must be helped on some members."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from gateway.kube.codec.documents import Object
from gateway.kube.translate.objects.view import View


class Sent(NamedTuple):
    """The caller's write."""

    verb: str  # an apply is a patch
    is_apply: bool
    to_status: bool
    document: Any
    text: bytes  # the document as JSON


@dataclass(frozen=True, slots=True)
class Quirk:
    affects: Callable[[View], bool]
    # Edits the translated object. It gets the stored one, if that exists and was read.
    mend: Callable[[Object, Object | None, Sent], None]
    needs_stored: Callable[[Sent, View], bool] = lambda sent, view: False
    has_work: Callable[[Sent], bool] = lambda sent: False  # true if `mend` is needed in any case
    bars_apply: bool = False  # the member's own apply would miss what `mend` does
