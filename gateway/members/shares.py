"""Dividing a limit among flows. None of this runs until the limit has been reached."""

from collections import Counter, defaultdict
from collections.abc import Hashable
from itertools import islice
from time import monotonic
from typing import NamedTuple, Protocol

from gateway.http.messages import Request
from gateway.members.flows import STRANGERS, Flow, Flows, token_digest
from gateway.net.fair_queue import FairQueue, Group, GroupPath

# A stranger's place counts as this many, so strangers can take little from a known caller.
STRANGER_WEIGHT = 8
OVERDRAFT_SHARE = 1 / 16  # of a limit, and at least one place
MAX_SEARCHED = 64  # of a flow's oldest requests, and of its newest, for one that can be ended


class Holder(Protocol):
    """A request that has a place."""

    request: Request
    caller_has_sent_all: bool

    def displace(self) -> None:
        """End now, and give the place back."""


class Claim(NamedTuple):
    """What a newcomer may have of those who hold more than their share."""

    displaced: Holder | None = None  # whose place it gets
    may_overdraw: bool = False  # it may exceed the limit instead, as a sent write is never ended


class Places:
    """A cluster's places for one kind of request."""

    __slots__ = ("_flows", "_sorted_until", "by_flow", "holders", "limit")

    def __init__(self, limit: int, flows: Flows) -> None:
        self.limit = limit
        self.holders: dict[Holder, None] = {}  # the oldest first
        self.by_flow: FairQueue[Holder] | None = None  # only while they are contended
        self._flows = flows
        self._sorted_until = 0

    def sort_in(self, holder: Holder) -> None:
        if self.by_flow is not None and holder in self.holders:
            self.by_flow.add(holder, self._flows.of(holder.request))

    def sort_out(self, holder: Holder) -> None:
        if len(self.holders) <= self._sorted_until:
            self.by_flow = None
        elif self.by_flow is not None:
            self.by_flow.discard(holder)

    def claim(self, flow: Flow, request: Request, *, is_counted: bool = False) -> Claim:
        """`is_counted`: the request is among the holders already."""
        if self.by_flow is None:
            self.by_flow, self._sorted_until = FairQueue(), len(self.holders) // 2
            for holder in self.holders:
                self.sort_in(holder)
        group = self.by_flow.root
        for level, key in enumerate(flow):
            own = group.subgroups.get(key) or Group()
            if richer := _richer_than(group, own, flow, level, is_counted):
                # Another credential may overdraw further, so one's many users cannot lock it out.
                times = 1 if level else 2
                return Claim(_easiest_to_end(_largest_flow(richer)), self._has_overdraft(times))
            group = own
        return (
            self._claim_among_strangers(group, request) if flow.credential == STRANGERS else Claim()
        )

    def _claim_among_strangers(self, own: Group[Holder], request: Request) -> Claim:
        """A known caller's first request is a stranger's too. It must pass, to prove its token.

        Only reads hold the overdraft here, since the next newcomer can displace those.
        """
        is_overdrawn = len(self.holders) > self.limit
        if not own.items or (is_overdrawn and not request.is_safe):
            return Claim()
        holder = _easiest_to_end(own)
        if not _may_be_anothers(holder or next(iter(own.items)), request):
            return Claim()
        if request.is_safe and self._has_overdraft(1) and (is_overdrawn or not holder):
            return Claim(may_overdraw=True)  # first, so that each read there has time to finish
        return Claim(holder)

    def _has_overdraft(self, times: int) -> bool:
        return len(self.holders) - self.limit < times * max(1, self.limit * OVERDRAFT_SHARE)


def _richer_than(
    parent: Group[Holder], own: Group[Holder], flow: Flow, level: int, is_counted: bool
) -> Group[Holder] | None:
    """The largest group beside `own`, if it would still hold no less after giving it a place."""

    def weight(key: Hashable) -> int:
        return STRANGER_WEIGHT if (flow.credential if level else key) == STRANGERS else 1

    groups = parent.subgroups
    key = max(groups, key=lambda each: groups[each].size * weight(each), default=flow[level])
    if key == flow[level]:
        return None
    theirs, ours = groups[key].size, own.size - is_counted
    if ours <= 0:
        return groups[key] if theirs * weight(key) > 1 else None
    return groups[key] if (theirs - 1) * weight(key) >= (ours + 1) * weight(flow[level]) else None


def _largest_flow(group: Group[Holder]) -> Group[Holder]:
    while group.subgroups:
        group = max(group.subgroups.values(), key=lambda each: each.size)
    return group


def _easiest_to_end(flow: Group[Holder]) -> Holder | None:
    """The oldest unfinished upload, or else the oldest read."""
    newest = list(islice(reversed(flow.items), MAX_SEARCHED))
    for holders in (list(islice(flow.items, MAX_SEARCHED)), newest[::-1]):
        upload = next((each for each in holders if not each.caller_has_sent_all), None)
        if found := upload or next((each for each in holders if each.request.is_safe), None):
            return found
    return None


def _may_be_anothers(holder: Holder, request: Request) -> bool:
    if request.complete and not holder.caller_has_sent_all:
        return True
    return token_digest(holder.request) != token_digest(request)


class RateShares:
    """Who may borrow from a rate that is used up. The debt holds back those who used it up."""

    def __init__(self, per_second: int) -> None:
        self._per_second = per_second
        self._asking: defaultdict[GroupPath, set[Hashable]] = defaultdict(set)  # in each group
        self._lent: Counter[GroupPath] = Counter()
        self._last_refused: Flow | None = None
        self._until = 0.0

    def may_borrow(self, flow: Flow) -> bool:
        """Up to an even share of each second, if another flow is asking too."""
        if (now := monotonic()) >= self._until:
            self._asking.clear()
            self._lent.clear()
            if self._last_refused and now < self._until + 1:
                self._note(self._last_refused)
            self._until = now + 1
        self._note(flow)
        groups = [flow[: level + 1] for level in range(len(flow))]
        share, is_within_shares = float(self._per_second), True
        for group in groups:
            share /= len(self._asking[group[:-1]])
            is_within_shares &= self._lent[group] < share
        if is_within_shares and share < self._per_second:
            self._lent.update(groups)
            return True
        self._last_refused = flow
        return False

    def _note(self, flow: Flow) -> None:
        for level, key in enumerate(flow):
            self._asking[flow[:level]].add(key)
