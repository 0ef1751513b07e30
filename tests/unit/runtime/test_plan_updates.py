import pickle
from dataclasses import replace

from gateway.plan.model import ClusterPlan, Plan
from gateway.runtime.channel import PlanUpdate
from tests.unit.config.samples import load_sample


async def test_a_worker_is_sent_only_the_clusters_that_changed(tmp_path):
    entries = [{"name": f"c{number}", "server": "m.example"} for number in range(100)]
    config = load_sample({"clusters": entries}, tmp_path).config
    old = Plan(config, (), {each.name: ClusterPlan(each) for each in config.clusters})
    clusters = old.clusters | {"c7": replace(old.clusters["c7"], trust=b"new")}
    del clusters["c8"]

    whole, update = (
        PlanUpdate.between(None, old),
        PlanUpdate.between(old, Plan(config, (), clusters)),
    )
    first = await whole.applied_to(None)
    second = await update.applied_to(first)
    assert (first.clusters, second.clusters) == (old.clusters, clusters)
    assert second.clusters["c9"] is first.clusters["c9"]
    assert len(pickle.dumps(update)) < len(pickle.dumps(whole)) / 3
