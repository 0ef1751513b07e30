"""A queue in which groups take turns, and within each group its subgroups."""

from collections import OrderedDict
from collections.abc import Hashable, Iterator
from typing import Generic, TypeVar

T = TypeVar("T")

GroupPath = tuple[Hashable, ...]  # from the outermost group inward; all of one queue are as long


class Group(Generic[T]):
    __slots__ = ("items", "size", "subgroups")

    def __init__(self) -> None:
        self.size = 0  # with the items of its subgroups
        self.subgroups: OrderedDict[Hashable, Group[T]] = OrderedDict()  # the next in turn first
        self.items: OrderedDict[T, None] = OrderedDict()  # of an innermost group, the oldest first


class FairQueue(Generic[T]):
    """So a group that splits itself into many gets no more turns than it had."""

    def __init__(self) -> None:
        self.root: Group[T] = Group()
        self._paths: dict[T, GroupPath] = {}

    def __len__(self) -> int:
        return len(self._paths)

    def __iter__(self) -> Iterator[T]:
        return iter(self._paths)

    def __contains__(self, item: T) -> bool:
        return item in self._paths

    def add(self, item: T, path: GroupPath) -> None:
        """An item that is here already moves to its new group."""
        self.discard(item)
        self._paths[item], group = path, self.root
        for key in path:
            group.size += 1
            if key not in group.subgroups:
                group.subgroups[key] = Group()
            group = group.subgroups[key]
        group.size += 1
        group.items[item] = None

    def discard(self, item: T) -> None:
        """That was the turn of each group that it is in."""
        if (path := self._paths.pop(item, None)) is None:
            return
        group = self.root
        for key in path:
            group.size -= 1
            if group.subgroups[key].size == 1:
                del group.subgroups[key]
                return
            group.subgroups.move_to_end(key)
            group = group.subgroups[key]
        group.size -= 1
        del group.items[item]

    def next_in_turn(self) -> T:
        group = self.root
        while group.subgroups:
            group = next(iter(group.subgroups.values()))
        return next(iter(group.items))
