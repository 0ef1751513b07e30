"""Which writes go on at once: those for which `Body.glance` would surely find no work."""

from dataclasses import replace
from functools import partial

from gateway.http.messages import Request
from gateway.http.negotiation import media_type
from gateway.kube.api.request_info import RequestInfo
from gateway.kube.codec.media_types import JSON, MERGE_PATCH, STRATEGIC_PATCH
from gateway.kube.translate import bodies
from gateway.kube.translate.draft import STATUS_SUBRESOURCES, Body
from gateway.kube.translate.member.catalog import Catalog
from gateway.kube.translate.objects import patches
from gateway.kube.translate.objects.refusals import WrittenObject
from gateway.kube.translate.objects.review import FieldReview
from gateway.kube.translate.objects.sieve import Sieve
from gateway.kube.translate.objects.validation import MODES, Validation
from gateway.kube.translate.objects.view import View
from gateway.kube.translate.quirks import cel
from gateway.kube.translate.quirks.by_kind import quirk_of
from gateway.kube.translate.rules.model import Adaptation
from gateway.kube.translate.rules.place import MemberFacts

_SIEVED = {"create": (JSON,), "update": (JSON,), "patch": (MERGE_PATCH, STRATEGIC_PATCH)}


class ShortWay:
    def __init__(self, catalog: Catalog, facts: MemberFacts) -> None:
        self._catalog, self._facts = catalog, facts

    def takes(self, request: Request, info: RequestInfo, view: View) -> bool:
        """For a write in a version that the member serves. It waits for no look-up."""
        is_small = request.complete and len(request.body) <= bodies.INSTANT_EFFORT
        if not is_small or media_type(request.headers) not in _SIEVED[info.verb]:
            return False
        if info.raw_query and info.query.get("fieldValidation", "") not in MODES:
            return False
        key = view.served, view.kind.name, info.verb, info.subresource in STATUS_SUBRESOURCES
        sieve: Sieve | None = self._catalog.memo.get(key) or self._sieve(request, view, key)
        return sieve is not None and sieve.passes(request.body)

    def _sieve(self, request: Request, view: View, key: tuple[str, str, str, bool]) -> Sieve | None:
        """Members with the same fields share it. It also holds for any later release."""
        view = self._catalog.as_known(replace(view, facts=self._facts))
        facts = replace(view.facts, has_release=False)
        shared = *key, facts.minor, facts.had_release, facts.emulates_current, facts.emulates_legacy
        if shared not in view.member.memo:
            view.member.memo[shared] = sieve_for(replace(view, facts=facts), *key[2:])
        sieve: Sieve | None = view.member.memo[shared]
        if facts.had_release:
            self._catalog.memo[key] = sieve
        else:
            self._catalog.count_write(request)
        return sieve


def sieve_for(view: View, verb: str, to_status: bool) -> Sieve | None:
    """None where a body may need help although the rules find nothing in it."""
    subject = WrittenObject(view.asked, view.kind.name)
    blank = Body({}, Validation(subject, verb, "", _SIEVED[verb][0], b"{}"), {}, to_status)
    if (
        view.kind.name == "Eviction"  # whose view takes a look-up
        or quirk_of(view)
        or cel.may_be_refused(view, cel.RULES.encode())
        or (verb == "patch" and patches.can_have_stand_ins(view))
        or blank.needs_stored(view, FieldReview())
    ):
        return None
    return Sieve(view, partial(_may_be_stored, blank, view))


def _may_be_stored(blank: Body, view: View, adaptation: Adaptation) -> bool:
    found = FieldReview(outgrown=[adaptation])
    return blank.needs_stored(view, found) or blank.may_depend_on_refusal(view, found)
