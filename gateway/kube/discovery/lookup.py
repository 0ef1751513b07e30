"""One request's wait for a fetch that others may share, and its last good answer meanwhile."""

from collections.abc import Callable
from dataclasses import replace
from typing import Protocol

from gateway.http.failures import Cause, Failure
from gateway.kube.discovery.documents import DiscoveryAnswer
from gateway.kube.discovery.fetch import Fetch, Outcome
from gateway.kube.discovery.request import DiscoveryRequest


class LookupOwner(Protocol):
    cluster: str

    def last_good(
        self, request: DiscoveryRequest, stale_reason: str, member_status: int = 0
    ) -> DiscoveryAnswer | None: ...


class Lookup:
    """Calls `then` once, perhaps at once, unless it is withdrawn first."""

    def __init__(
        self,
        cache: LookupOwner,
        request: DiscoveryRequest,
        fetch: Fetch,
        then: Callable[[Outcome], None],
        *,
        fail_if_slow: bool,
    ) -> None:
        self._cache, self._request, self._fail_if_slow = cache, request, fail_if_slow
        # Dropped at the end, as the one holds a document and the other refers back to us.
        self._pending: tuple[Fetch, Callable[[Outcome], None]] | None = fetch, then
        fetch.waiters[self] = None
        self.check()

    def withdraw(self) -> None:
        if self._pending:
            del self._pending[0].waiters[self]
            self._pending = None

    def check(self) -> None:
        if not self._pending:
            return
        fetch, then = self._pending
        if fetch.is_over:
            self.withdraw()
            then(self._outcome(fetch))
        elif fetch.is_slow and (outcome := self._without_waiting()):
            self.withdraw()
            then(outcome)

    def _without_waiting(self) -> DiscoveryAnswer | Failure | None:
        reason = f"cluster {self._cache.cluster} is slow to answer"
        if stale := self._cache.last_good(self._request, reason):
            return stale
        return Failure(reason, 504, cause=Cause.TIMEOUT) if self._fail_if_slow else None

    def _outcome(self, fetch: Fetch) -> Outcome:
        cache, request, outcome = self._cache, self._request, fetch.outcome
        if outcome is None:
            return None
        if isinstance(outcome, Failure):
            reason = f"cluster {cache.cluster} is failing ({outcome.cause})"
            return (is_failure(outcome.status) and cache.last_good(request, reason)) or outcome
        status = outcome.document.status
        if is_failure(status) and (
            stale := cache.last_good(request, f"cluster {cache.cluster} answers {status}", status)
        ):
            return stale
        return outcome if fetch.request is request else replace(outcome, head=None)


def is_failure(status: int) -> bool:
    """Whether a status is about the member's health, and not about the caller or the document."""
    return status >= 500 or status == 429
