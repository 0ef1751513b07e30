"""Which writes go on at once: those for which `Body.glance` would surely find no work."""

from dataclasses import replace
from typing import NamedTuple

from gateway.http.failures import Failure
from gateway.http.messages import Request, header
from gateway.kube.api.request_info import RequestInfo
from gateway.kube.codec.documents import Malformed
from gateway.kube.codec.media_types import JSON, MERGE_PATCH, STRATEGIC_PATCH
from gateway.kube.translate import bodies
from gateway.kube.translate.glance import STATUS_SUBRESOURCES, Body
from gateway.kube.translate.member.catalog import Catalog
from gateway.kube.translate.objects import patches
from gateway.kube.translate.objects.refusals import WrittenObject
from gateway.kube.translate.objects.review import FieldReview
from gateway.kube.translate.objects.sieve import Sieve
from gateway.kube.translate.objects.validation import MODES, Validation
from gateway.kube.translate.objects.view import View
from gateway.kube.translate.quirks import cel
from gateway.kube.translate.quirks.by_kind import quirk_of
from gateway.kube.translate.rules.place import MemberFacts

_SIEVED = {
    **dict.fromkeys(("create", "update"), (JSON.encode(),)),
    "patch": (MERGE_PATCH.encode(), STRATEGIC_PATCH.encode()),
}


class WriteFilter(NamedTuple):
    """For one verb and kind. It holds for the view's release, and for any later one."""

    sieve: Sieve
    view: View
    is_sieve_enough: bool  # if not, a body may need help although the rules find nothing in it

    @classmethod
    def of(cls, view: View, verb: str, to_status: bool) -> "WriteFilter":
        facts = replace(view.facts, has_release=False)
        view, subject = replace(view, facts=facts), WrittenObject(view.asked, view.kind.name)
        blank = Body(
            {}, Validation(subject, verb, "", _SIEVED[verb][0].decode(), b"{}"), {}, to_status
        )
        settings = facts.minor, facts.emulates_current, facts.emulates_legacy
        key, shared = (view.served, view.kind.name, verb, to_status, settings), view.member.memo
        if key not in shared:
            shared[key] = Sieve(view, lambda how: blank.has_work(view, FieldReview(outgrown=[how])))
        may_need_help = (
            quirk_of(view)
            or cel.may_be_refused(view, cel.RULES.encode())
            or (verb == "patch" and patches.can_have_stand_ins(view))
            or blank.has_work(view, FieldReview())
        )
        return cls(shared[key], view, not may_need_help)

    def passes(self, request: Request) -> bool:
        if not self.sieve.passes(request.body):
            return False
        try:
            body = None if self.is_sieve_enough else Body.of(request, self.view)
            return not (body and body.has_work(self.view, FieldReview()))
        except (Failure, Malformed):
            return False  # the pipeline meets it again, and answers


class ShortWay:
    def __init__(self, catalog: Catalog, facts: MemberFacts) -> None:
        self._catalog, self._facts = catalog, facts

    def takes(self, request: Request, info: RequestInfo, view: View) -> bool:
        """For a write in a version that the member serves. It waits for no look-up."""
        is_small = request.complete and len(request.body) <= bodies.INSTANT_EFFORT
        sent_as = (header(request.headers, b"content-type") or b"").partition(b";")[0]
        if not is_small or sent_as not in _SIEVED[info.verb]:
            return False
        if info.raw_query and info.query.get("fieldValidation", "") not in MODES:
            return False
        if info.subresource == "eviction":  # whose view takes a look-up
            return False
        key = view.served, view.kind.name, info.verb, info.subresource in STATUS_SUBRESOURCES
        write_filter: WriteFilter | None = self._catalog.memo.get(key)
        if write_filter is None:
            view = self._catalog.as_known(replace(view, facts=self._facts))
            write_filter = WriteFilter.of(view, *key[2:])
            if self._catalog.has_seen_release:
                self._catalog.memo[key] = write_filter
            else:
                self._catalog.count_write(request)
        return write_filter.passes(request)
