"""Which gated fields one member keeps. A dry run of the smallest object with such a field tells.

Admission may refuse that object, or the caller may have no right to create one. Then a dry run of
the caller's own write tells, for that write alone, or else the release's default counts.
"""

import re
import time
from collections.abc import Awaitable, Callable, Hashable

from gateway.http.messages import Request, Response
from gateway.http.stream import Handler
from gateway.kube.api.paths import collection_path
from gateway.kube.api.subrequests import as_dry_run, causes_in, object_in, send, succeeded
from gateway.kube.translate.member.catalog import DRY_RUNS_FROM
from gateway.kube.translate.objects.review import GateQuestion
from gateway.kube.translate.objects.samples import sample
from gateway.kube.translate.objects.view import View
from gateway.kube.translate.rules.place import Steps, path_of

REMEMBERED_SECONDS = 300  # gates change only when an API server restarts
MAX_REMEMBERED = 10_000

_GATE_IS_OFF = re.compile(r"feature|disabled|must not be set|must specify a volume type", re.I)


class FeatureGates:
    def __init__(self, member: Handler) -> None:
        self._member = member
        self._known: dict[Hashable, bool] = {}
        self._expires = 0.0

    async def keeps(
        self,
        question: GateQuestion,
        view: View,
        caller: Request,
        try_own_write: Callable[[], Awaitable[Response]],
    ) -> bool:
        if time.monotonic() >= self._expires or len(self._known) > MAX_REMEMBERED:
            self._known, self._expires = {}, time.monotonic() + REMEMBERED_SECONDS
        # A webhook of one namespace can take a field out too, but none can make a member keep it.
        anywhere = (view.facts.minor, view.served, view.kind.name, question)
        here = (*anywhere, view.facts.namespace)
        kept = self._known.get(anywhere, self._known.get(here))
        if kept is None and view.facts.minor >= DRY_RUNS_FROM:
            kept = await self._ask(question, view, caller)
            if kept is None:
                kept = is_kept(question, view, await try_own_write())
            else:
                self._known[anywhere if kept else here] = kept
        return question.gate.is_on_by_default(view.facts.minor) if kept is None else kept

    async def _ask(self, question: GateQuestion, view: View, caller: Request) -> bool | None:
        made = sample(view, question.field, question.rule)
        if made is None:
            return None
        obj, steps = made
        path = collection_path(view.served, view.kind.resource, view.facts.namespace)
        response = await send(self._member, caller, b"POST", as_dry_run(path.encode()), obj)
        return is_kept(question, view, response, steps[:-1])


def is_kept(
    question: GateQuestion, view: View, answer: Response, parent: Steps = ()
) -> bool | None:
    """None if the answer to this dry run does not tell. `parent` leads to the field's parent."""
    if succeeded(answer):
        return any(question.places_in(object_in(answer), view))
    name = question.field.partition(".")[2]
    about_it = [
        str(cause.get("message"))
        for cause in causes_in(answer)
        if name in f"{cause.get('field')} {cause.get('message')}"
        or (parent and cause.get("field") == path_of(parent))
    ]
    return not any(map(_GATE_IS_OFF.search, about_it)) if about_it else None
