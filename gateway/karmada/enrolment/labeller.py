"""Keeps each Cluster's labels true to its member's release, whether it is enrolled or not."""

import asyncio
import time
from dataclasses import dataclass

import structlog

from gateway.config.files import Files
from gateway.config.problems import ConfigError
from gateway.errors import CommandError
from gateway.karmada.client.answers import explain
from gateway.karmada.client.api import Api
from gateway.karmada.client.members import read_member
from gateway.karmada.client.reflector import Reflector
from gateway.karmada.diagnosis.release import present_release
from gateway.karmada.enrolment.editor import Editor
from gateway.karmada.model.labels import relabel
from gateway.karmada.model.objects import CLUSTERS, ClusterObject, cluster_path
from gateway.kube.api.versions import Release
from gateway.plan.load import Loaded
from gateway.tasks import map_concurrently

log = structlog.get_logger()

POLL_SECONDS = 1
RETRY_SECONDS = 60  # also the pace against a writer that removes the labels
ASK_EVERY_SECONDS = 600  # for an upgrade that Karmada does not see, as with `reportVersion`


@dataclass(frozen=True, slots=True)
class _Visit:
    signs: object
    time: float
    release: Release | None


class Labeller:
    def __init__(self, api: Api, loaded: Loaded | None) -> None:
        """`loaded` is the gateway's config, where the user has given it."""
        self._api = api
        self._loaded = loaded
        self._clusters = Reflector(CLUSTERS, ClusterObject.of, lambda: None)
        self._visits: dict[str, _Visit] = {}

    async def run(self) -> None:
        """Until cancelled."""
        async with asyncio.TaskGroup() as group:
            group.create_task(self._clusters.run(self._api))
            while True:
                clusters = self._clusters.items
                self._visits = {name: v for name, v in self._visits.items() if name in clusters}
                await map_concurrently(self._visit, list(filter(self._is_due, clusters.values())))
                await asyncio.sleep(POLL_SECONDS)

    def _is_due(self, cluster: ClusterObject) -> bool:
        last = self._visits.get(cluster.name)
        if last is None or last.signs != _signs(cluster):
            return True
        is_settled = last.release and not relabel(cluster, last.release)
        return time.monotonic() - last.time >= (ASK_EVERY_SECONDS if is_settled else RETRY_SECONDS)

    async def _visit(self, cluster: ClusterObject) -> None:
        name, files, release = cluster.name, Files(), None
        try:
            member = await read_member(self._api, cluster, self._loaded, files)
            release = await present_release(member, files)
            path = cluster_path(name)
            editor = Editor(self._api, f"Cluster {name}", path, ClusterObject.of, dry_run=False)
            if relabel(cluster, release) and await editor.change(lambda now: relabel(now, release)):
                log.info("labelled", cluster=name, release=release and release.git_version)
        except (CommandError, ConfigError, LookupError, TypeError, ValueError) as error:
            log.warning("cannot label a Cluster", cluster=name, reason=explain(error))
        self._visits[name] = _Visit(_signs(cluster), time.monotonic(), release)


def _signs(cluster: ClusterObject) -> object:
    """When one of these changes, the member may have another release or need other labels."""
    audited = cluster.audit.release if cluster.audit else ""
    return cluster.uid, cluster.mode, cluster.ready, cluster.kubernetes_version, audited
