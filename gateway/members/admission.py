"""A cluster's limits. A request meets them before any layer spends anything on it."""

from gateway.config.schema import MemberLimits
from gateway.http.failures import Cause, Failure, out_of_memory
from gateway.net.budget import Account
from gateway.net.timing import TokenBucket

REQUEST_BYTES = 8 * 1024  # the objects of one request, on both hops


class Admission:
    def __init__(self, limits: MemberLimits, account: Account) -> None:
        self._limits = limits
        self._account = account
        # Both are indexed by Request.long_lived.
        self._running = [0, 0]
        self._most = (limits.max_requests, limits.max_streams)
        self._rate = TokenBucket(limits.requests_per_second, burst=limits.requests_per_second)

    def enter(self, long_lived: bool, size: int = REQUEST_BYTES) -> None:
        """Count a request in, and charge `size` bytes for it. Raises Failure."""
        account, most = self._account, self._most[long_lived]
        if self._running[long_lived] >= most:
            what, key = ("streams", "maxStreams") if long_lived else ("requests", "maxRequests")
            raise _overload(f"{most} {what} are in flight", key)
        if not self._rate.take():
            rate = self._limits.requests_per_second
            raise _overload(f"there are over {rate} requests a second", "requestsPerSecond")
        if account.budget.exhausted and account.is_refused():
            raise out_of_memory()
        self._running[long_lived] += 1
        account.charge(size)

    def leave(self, long_lived: bool, size: int = REQUEST_BYTES) -> None:
        self._running[long_lived] -= 1
        self._account.release(size)


def _overload(what: str, key: str) -> Failure:
    return Failure(f"{what}; try again, or raise limits.{key}", 429, cause=Cause.OVERLOAD)
