"""Keeps a large fleet out of Python's full garbage collections, which stop the loop to walk it.

A frozen object is still freed when its last reference goes, but not if it is part of a cycle. So
a cluster that has been closed should leave none, and a test checks the usual ways to get there.
"""

import contextlib
import gc
from collections.abc import Iterator

CLUSTERS_PER_FREEZE = 200
FREEZES_PER_THAW = 100  # a thaw costs one long pause, and frees what cycles there were after all
_NEVER = 2**31 - 1


@contextlib.contextmanager
def full_collections_postponed() -> Iterator[None]:
    """For a change of plan, whose many new objects would set one off before they are frozen."""
    young, middle, old = gc.get_threshold()
    gc.set_threshold(young, middle, _NEVER)
    try:
        yield
    finally:
        gc.set_threshold(young, middle, old)


class Freezer:
    def __init__(self) -> None:
        self._clusters_frozen = 0
        self._freezes = 0

    def freeze_if_due(self, clusters_built: int) -> None:
        """`clusters_built` counts from the start of the process."""
        if clusters_built < self._clusters_frozen + CLUSTERS_PER_FREEZE:
            return
        self._clusters_frozen = clusters_built
        self._freezes += 1
        if self._freezes % FREEZES_PER_THAW:
            gc.collect(1)
        else:
            gc.unfreeze()
            gc.collect()
        gc.freeze()
