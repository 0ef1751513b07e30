"""Checking many clusters at once. One that cannot be checked stops no other."""

import contextlib
from collections.abc import Callable, Sequence

from gateway.counters import Counters
from gateway.errors import CommandError
from gateway.http.failures import Failure
from gateway.kube.codec.documents import Malformed
from gateway.members.dial import DialContext
from gateway.net.timing import Deadlines
from gateway.preflight.check import ClusterCheck
from gateway.preflight.client import DryRunClient
from gateway.preflight.manifests import ManifestSet
from gateway.preflight.results import ClusterResults
from gateway.probe.targets import ProbeTarget
from gateway.tasks import map_concurrently

CLUSTERS_AT_ONCE = 16


async def check_fleet(
    clusters: Sequence[ProbeTarget], manifest_set: ManifestSet, advance: Callable[[], None]
) -> list[ClusterResults]:
    """`advance` is called for each object that has been checked against a cluster."""
    dial_context = DialContext(Deadlines(), Counters())

    async def check(cluster: ProbeTarget) -> ClusterResults:
        found, plan = ClusterResults(cluster.name, error=cluster.fault), cluster.plan
        if plan is None:
            return found
        try:
            with contextlib.closing(DryRunClient(plan, dial_context)) as client:
                release = await client.connect()
                found.version = release.git_version
                found.results = await ClusterCheck(client, release, manifest_set).run(advance)
        except (CommandError, Failure) as error:
            found.error = str(error)
        except Malformed as error:
            found.error = f"its answer cannot be read: {error}"
        return found

    return await map_concurrently(check, clusters, CLUSTERS_AT_ONCE)
