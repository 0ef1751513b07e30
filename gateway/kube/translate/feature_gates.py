"""Which gated fields one member keeps. Dry runs of callers' writes tell, and it is remembered."""

import time
from collections.abc import Mapping
from dataclasses import replace

from gateway.http.failures import Cause, Failure
from gateway.http.messages import Request, Response
from gateway.kube.api.subrequests import Refusal, succeeded
from gateway.kube.codec.documents import child, elements
from gateway.kube.schema import current
from gateway.kube.schema.model import ANYTHING, Schema
from gateway.kube.translate.catalog import Catalog
from gateway.kube.translate.fields.gates import Gate, gate_key
from gateway.kube.translate.fields.review import Review, Target, is_done_anyway
from gateway.kube.translate.patching import object_in

REMEMBERED_SECONDS = 300  # gates change only when an API server restarts


class FeatureGates:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._by_kind: dict[str, dict[str, bool]] = {}
        self._minor = 0
        self._expires = 0.0

    async def target(
        self, caller: Request, api_version: str, kind: str, member: Schema | None
    ) -> Target:
        """The kind here, with the gates known by now. Without a schema, it lacks nothing."""
        release = await self._catalog.release(caller)
        if release is None:
            message = "the member's /version does not name a release, which checking fields needs"
            raise Failure(f"{message}; let this user get /version", 503, cause=Cause.TRANSLATE)
        now = time.monotonic()
        if now >= self._expires or release.minor != self._minor:
            self._by_kind, self._minor = {}, release.minor
            self._expires = now + REMEMBERED_SECONDS
        known = current.schema(api_version, kind) or member or ANYTHING
        return Target(
            kind, member or known, known, release.minor, dict(self._by_kind.get(kind, {}))
        )

    def learn(self, target: Target, review: Review, dry_run: Response | None) -> Target:
        """Decide the review's undecided fields. Where the dry run does not tell, defaults do."""
        observed = _observe(target, review.undecided, dry_run) if dry_run else {}
        decided = dict(target.gates)
        for key, gate in review.undecided.items():
            by_default = gate.is_on_by_default(target.minor)
            decided[key] = observed.get(key, by_default)
            # One namespace's webhook can remove a field too, which must not affect other callers.
            if key in observed and (observed[key] or not by_default):
                self._by_kind.setdefault(target.kind, {})[key] = observed[key]
        return replace(target, gates=decided)


def _observe(target: Target, tried: Mapping[str, Gate], response: Response) -> dict[str, bool]:
    if succeeded(response):
        places = target.places(object_in(response))
        kept = {gate_key(place) for place in places if not is_done_anyway(place)}
        return {key: key in kept for key in tried}
    if response.status == 400:
        return {}  # a webhook takes no dry runs, or the write will fail in the same way
    if response.status != 422:
        raise Refusal(response)
    causes = elements(child(object_in(response), "details"), "causes")
    refused = {
        str(cause.get("field")).rpartition(".")[2].partition("[")[0]
        for cause in causes
        if "feature" in str(cause.get("message"))
    }
    return {key: False for key in tried if key.partition(".")[2] in refused}
