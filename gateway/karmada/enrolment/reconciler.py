"""Keeps the labelled Clusters enrolled: it repairs drift, and follows rotations of our CA."""

import asyncio
import contextlib
import dataclasses
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import structlog

from gateway.config.problems import ConfigError
from gateway.errors import CommandError
from gateway.karmada.client.api import Api
from gateway.karmada.client.events import Event, EventRecorder
from gateway.karmada.client.reflector import Reflector, SecretReflectors
from gateway.karmada.enrolment.fleet import MemberResult, apply_to_member
from gateway.karmada.enrolment.labeller import Labeller
from gateway.karmada.enrolment.route import EnrollOptions, choose_route
from gateway.karmada.model import patches
from gateway.karmada.model.annotations import ENROLL_LABEL
from gateway.karmada.model.objects import CLUSTERS, ClusterObject
from gateway.tasks import MAX_CONCURRENT, wait_until_set

log = structlog.get_logger()

POLL_SECONDS = 1  # for the CA's file, and for backoffs that have run out
FIRST_BACKOFF_SECONDS = 2
MAX_BACKOFF_SECONDS = 600
MAX_RETRY_SECONDS = 60  # after a failure
CONTESTED_AFTER = 3  # repairs in a row


@dataclass(slots=True)
class _History:
    """Every attempt lengthens the wait before the next, as a repair may be undone at once."""

    ca: bytes
    inputs: object = None  # the Cluster, its caBundle and our CA, when `complete` was worked out
    complete: bool = False
    running: bool = False
    backoff: float = 0
    attempted_at: float = 0
    repairs: int = 0
    failed_with: object = None  # the inputs of the last attempt, if it failed


class Reconciler:
    def __init__(
        self,
        api: Api,
        options: EnrollOptions,
        gateway_urls: Sequence[str],
        read_ca: Callable[[], bytes],
    ) -> None:
        """Each Cluster's mode, URL and the CA replace those of `options`."""
        self._api = api
        self._options = options
        self._urls = {
            "connect" if url.startswith("http://") else "standalone": url for url in gateway_urls
        }
        self._read_ca = read_ca
        self._changed = asyncio.Event()
        query = {"labelSelector": ENROLL_LABEL}
        self._clusters = Reflector(CLUSTERS, ClusterObject.of, self._changed.set, query)
        self._secrets = SecretReflectors(self._changed.set)
        self._events = EventRecorder()
        self._histories: dict[str, _History] = {}
        self._slots = asyncio.Semaphore(MAX_CONCURRENT)

    async def run(self) -> None:
        """Until cancelled. If one of its tasks dies, so does this."""
        async with asyncio.TaskGroup() as group:
            for part in (self._clusters, self._secrets, self._events):
                group.create_task(part.run(self._api))
            group.create_task(Labeller(self._api, self._options.loaded).run())
            while True:
                self._changed.clear()
                clusters, ca = self._clusters.items, self._read_ca()
                self._secrets.follow({each.secret for each in clusters.values() if each.secret})
                for name in self._histories.keys() - clusters.keys():
                    del self._histories[name]
                    self._events.update(name, set())
                for cluster in clusters.values():
                    history = self._histories.setdefault(cluster.name, _History(ca))
                    if self._is_due(cluster, ca, history):
                        history.running = True
                        group.create_task(self._repair(cluster, ca, history))
                await wait_until_set(self._changed, POLL_SECONDS)

    def _is_due(self, cluster: ClusterObject, ca: bytes, history: _History) -> bool:
        secret = self._secrets.by_ref[cluster.secret] if cluster.secret else None
        if history.running or (secret and not (secret.synced_at or secret.error)):
            return False
        trust = next(iter(secret.items.values()), None) if secret else None
        if history.inputs != (cluster, trust, ca):
            history.inputs, history.complete = (cluster, trust, ca), cluster.has_no_endpoint
            with contextlib.suppress(CommandError):  # the attempt will report it
                route = choose_route(cluster, self._options_for(cluster, ca))
                history.complete |= patches.is_complete(cluster, trust, route, ca)

        quiet_for = time.monotonic() - history.attempted_at
        settled = history.complete and quiet_for > 2 * MAX_BACKOFF_SECONDS
        if settled or history.ca != ca:  # a rotation is our own change, not another writer's
            history.ca, history.backoff, history.repairs = ca, 0, 0
            self._events.update(cluster.name, set())
        wait = history.backoff
        if history.failed_with and history.repairs <= CONTESTED_AFTER:
            edited = history.failed_with != history.inputs  # which may be the fix
            wait = min(wait, FIRST_BACKOFF_SECONDS if edited else MAX_RETRY_SECONDS)
        return not history.complete and quiet_for >= wait

    def _options_for(self, cluster: ClusterObject, ca: bytes) -> EnrollOptions:
        mode = next((each for each in patches.MODES if each == cluster.enroll_label), None)
        if mode is None:
            raise CommandError(f"set the label {ENROLL_LABEL} to one of {', '.join(patches.MODES)}")
        url = self._urls.get(mode)
        # Its CA file is the gateway's own, and may have been replaced while this did not run.
        return dataclasses.replace(self._options, ca=ca, mode=mode, gateway_url=url, force=True)

    async def _repair(self, cluster: ClusterObject, ca: bytes, history: _History) -> None:
        async with self._slots:
            # After the wait for a slot: the member may have been unenrolled meanwhile.
            if latest := self._clusters.items.get(cluster.name):
                self._report(latest, await self._enroll(latest, ca), history)
        history.running, history.attempted_at = False, time.monotonic()

    async def _enroll(self, cluster: ClusterObject, ca: bytes) -> MemberResult:
        try:
            return await apply_to_member(
                self._api, cluster.name, lambda each: each.enroll(self._options_for(cluster, ca))
            )
        except ConfigError as error:  # the kubeconfig may be half written
            return MemberResult(cluster.name, [], error=error)

    def _report(self, cluster: ClusterObject, result: MemberResult, history: _History) -> None:
        name, restart = cluster.name, result.outcome.restart
        backoff = history.backoff * 2 or FIRST_BACKOFF_SECONDS
        history.backoff = min(backoff, MAX_BACKOFF_SECONDS)
        history.failed_with = history.inputs if result.error else None
        history.repairs += result.outcome.changed
        events = set()
        if result.error:
            events.add(Event(name, cluster.uid, "EnrollFailed", str(result.error)))
        elif result.outcome.changed:
            log.info("enrolled", cluster=name, steps=result.messages, restart=list(restart))
            advice = [f"Restart {', '.join(restart)}."] if restart else []
            message = " ".join([*result.messages, *advice])
            events.add(Event(name, cluster.uid, "Enrolled", message, type="Normal"))
        if history.repairs > CONTESTED_AFTER:
            message = (
                "another writer keeps undoing the enrolment, so repairs are slowed down; have it "
                "ignore spec.apiEndpoint, spec.proxyURL, our annotations and the Secret's caBundle"
            )
            events.add(Event(name, cluster.uid, "EnrolmentContested", message))
        self._events.update(name, events)
