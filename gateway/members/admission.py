"""A cluster's limits. A request meets them before any layer spends anything on it.

A caller alone may use all of a limit. Once one is reached it is shared: a request of a flow that
holds less takes the place of one whose flow holds most. Until then nobody asks whose a request is.
"""

import enum
import time

from gateway.config.schema import MemberLimits
from gateway.counters import Tally
from gateway.http.failures import Cause, Failure, out_of_memory
from gateway.http.messages import Request
from gateway.members.flows import STRANGERS, Flow, Flows
from gateway.members.shares import Holder, Places, RateShares
from gateway.net.budget import Account
from gateway.net.timing import TokenBucket

REQUEST_BYTES = 8 * 1024  # the objects of one request, on both hops


class HeldBack(enum.StrEnum):
    """What became of a request. The values appear in metrics, so they never change."""

    REFUSED = "refused"
    DISPLACED = "displaced"


class Admission:
    def __init__(self, limits: MemberLimits, account: Account, held_back: Tally) -> None:
        self.flows = Flows()
        self.last_held_back: tuple[float, Flow] | None = None
        self.is_contended = False  # some places are sorted by flow
        self._limits = limits
        self._account = account
        self._held_back = held_back
        # Indexed by Request.long_lived.
        self._places = [
            Places(each, self.flows) for each in (limits.max_requests, limits.max_streams)
        ]
        self._rate = TokenBucket(limits.requests_per_second, burst=limits.requests_per_second)
        self._rate_shares: RateShares | None = None

    def enter(self, holder: Holder, size: int = REQUEST_BYTES) -> None:
        """Give a request a place, and charge `size` bytes for it. Raises Failure."""
        account, places = self._account, self._places[holder.request.long_lived]
        if len(places.holders) >= places.limit or account.budget.exhausted or not self._rate.take():
            self._contend(holder, places)
        else:
            places.holders[holder] = None
        if places.by_flow is not None:
            places.sort_in(holder)
        account.charge(size)

    def leave(self, holder: Holder, size: int = REQUEST_BYTES) -> None:
        places = self._places[holder.request.long_lived]
        del places.holders[holder]
        if places.by_flow is not None:
            places.sort_out(holder)
            self.is_contended = any(each.by_flow is not None for each in self._places)
        self._account.release(size)

    def note_answer(self, holder: Holder, status: int) -> bool:
        """Learn from the answer to a request for a resource. True if it proves a token."""
        request, is_proven = holder.request, False
        if status == 401:
            self.flows.reject(request)
        elif status < 300 and (is_proven := self.flows.accept(request)):
            self._places[request.long_lived].sort_in(holder)
        return is_proven

    def make_room(self, request: Request) -> bool:
        """For one that has a place and lacks a descriptor. False if no other has to give way."""
        if displaced := self._richest_holder(self.flows.of(request), request, has_place=True):
            self._displace(displaced)
        return displaced is not None

    def _contend(self, holder: Holder, places: Places) -> None:
        request, flow = holder.request, self.flows.of(holder.request)
        try:
            displaced = self._claim_place(places, flow, request) or self._claim_memory(
                flow, request
            )
            self._claim_rate(flow)
        except Failure:
            self._count(flow, HeldBack.REFUSED)
            raise
        places.holders[holder] = None
        if displaced:
            self._displace(displaced)

    def _claim_place(self, places: Places, flow: Flow, request: Request) -> Holder | None:
        """Whose place the request must take, if anyone's. Raises Failure."""
        if len(places.holders) < places.limit:
            return None
        self.is_contended = True
        displaced, may_overdraw = places.claim(flow, request)
        if displaced or may_overdraw:
            return displaced
        what = "streams" if request.long_lived else "requests"
        raise _overload(f"{places.limit} {what} are in flight", f"max{what.title()}")

    def _claim_memory(self, flow: Flow, request: Request) -> Holder | None:
        if not (self._account.budget.exhausted and self._account.holds_too_much):
            return None
        displaced = self._richest_holder(flow, request, has_place=False)
        if not displaced and self._account.is_refused():
            raise out_of_memory()
        return displaced

    def _claim_rate(self, flow: Flow) -> None:
        if self._rate.take():
            return
        rate = self._limits.requests_per_second
        self._rate_shares = self._rate_shares or RateShares(rate)
        if not (self._rate_shares.may_borrow(flow) and self._rate.borrow()):
            raise _overload(f"there are over {rate} requests a second", "requestsPerSecond")

    def _richest_holder(self, flow: Flow, request: Request, *, has_place: bool) -> Holder | None:
        """Requests and streams hold memory and descriptors alike, so the more numerous give way."""
        places = max(self._places, key=lambda each: len(each.holders))
        is_counted = has_place and places is self._places[request.long_lived]
        self.is_contended = True
        return places.claim(flow, request, is_counted=is_counted).displaced

    def _displace(self, holder: Holder) -> None:
        self._count(self.flows.of(holder.request), HeldBack.DISPLACED)
        holder.displace()

    def _count(self, flow: Flow, action: HeldBack) -> None:
        caller = "stranger" if flow.credential == STRANGERS else "known"
        self._held_back[self._account.name, caller, action.value] += 1
        self.last_held_back = time.time(), flow


def lost_place(request: Request) -> Failure:
    """The answer to a displaced request. Clients repeat a 429, so no write gets one."""
    what = "the cluster is at a limit, and this request gave its place to a caller that held fewer"
    key = "maxStreams" if request.long_lived else "maxRequests"
    if request.is_safe:
        return _overload(what, key)
    message = f"{what}; send its body sooner, or raise limits.{key}"
    return Failure(message, 503, cause=Cause.OVERLOAD)


def _overload(what: str, key: str) -> Failure:
    return Failure(f"{what}; try again, or raise limits.{key}", 429, cause=Cause.OVERLOAD)
