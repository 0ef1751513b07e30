import gc
import weakref

import pytest

from gateway.runtime import garbage


class Cycle:
    def __init__(self):
        self.itself = self


@pytest.fixture(autouse=True)
def thawed():
    yield
    gc.unfreeze()


def is_frozen(subject):
    return not any(each is subject for each in gc.get_objects())


def test_objects_are_frozen_each_time_that_enough_clusters_have_been_built():
    freezer, step = garbage.Freezer(), garbage.CLUSTERS_PER_FREEZE
    for built in (step, 2 * step):
        cluster = Cycle()
        freezer.freeze_if_due(built - 1)
        assert not is_frozen(cluster)
        freezer.freeze_if_due(built)
        assert is_frozen(cluster)


def test_a_frozen_cycle_is_freed_at_the_next_thaw(monkeypatch):
    monkeypatch.setattr(garbage, "FREEZES_PER_THAW", 3)
    freezer, cycle, step = garbage.Freezer(), Cycle(), garbage.CLUSTERS_PER_FREEZE
    reference = weakref.ref(cycle)
    freezer.freeze_if_due(step)
    del cycle
    freezer.freeze_if_due(2 * step)
    assert reference()
    freezer.freeze_if_due(3 * step)
    assert reference() is None


def test_many_new_objects_set_off_no_full_collection_while_those_are_postponed():
    gc.freeze()
    gc.collect()
    thresholds, before = gc.get_threshold(), gc.get_stats()[2]["collections"]
    with garbage.full_collections_postponed():
        kept = [[] for _ in range(500_000)]
        assert gc.get_stats()[2]["collections"] == before
    assert (len(kept), gc.get_threshold()) == (500_000, thresholds)
