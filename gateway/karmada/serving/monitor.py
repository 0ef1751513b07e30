"""The part of `doctor` that a running gateway can do, kept current for /status and as Events."""

import asyncio
import contextlib
import time
from dataclasses import dataclass

from gateway.config.files import Files
from gateway.config.problems import ConfigError
from gateway.config.schema import Cluster
from gateway.karmada.client.api import Api
from gateway.karmada.client.direct import Inspection, inspect_member
from gateway.karmada.client.events import Event, EventRecorder
from gateway.karmada.client.members import true_release
from gateway.karmada.diagnosis.expiry import credential_problem
from gateway.karmada.model.needs import Needs
from gateway.karmada.model.objects import ClusterObject, Trust
from gateway.karmada.model.problems import Code, Commands, Evidence, MemberProblem, find_problems
from gateway.tasks import map_concurrently, wait_until_set

INSPECT_EVERY_SECONDS = 600
CREDENTIAL_EVERY_SECONDS = 5
MAX_INSPECTIONS = 4  # at a time

# Joining, enrolling and rotating pass through these states, which is no cause for an Event.
EVENT_DELAY_SECONDS = 10
OTHER_DELAYS: dict[Code, int] = {
    "credentialExpiring": 0,
    "notEnrolled": 120,
    "restartNeeded": 60,
    "agentBypassesGateway": 60,
    "controllersBypassGateway": 60,
}


@dataclass(frozen=True, slots=True)
class ObservedCluster:
    cluster: ClusterObject
    settings: Cluster | None
    trust: Trust | None
    own_ca: bytes | None
    commands: Commands


class FleetMonitor:
    def __init__(self, events: EventRecorder, files: Files) -> None:
        self.problems: dict[str, list[dict[str, str]]] = {}  # under "": the gateway's own
        self._events = events
        self._files = files
        self._observed: dict[str, ObservedCluster] = {}
        self._inspections: dict[str, Inspection] = {}
        self._inspected_at: dict[str, float] = {}
        self._updated = asyncio.Event()

    @property
    def names(self) -> set[str]:
        return set(self._observed)

    def observe(self, observed: ObservedCluster) -> None:
        name = observed.cluster.name
        before = self._observed.get(name)
        if before == observed:
            return
        if before and before.settings != observed.settings:
            self._inspected_at.pop(name, None)
        self._observed[name] = observed
        self._assess(name)
        self._updated.set()

    def forget(self, name: str) -> None:
        for known in (self._observed, self._inspections, self._inspected_at):
            known.pop(name, None)
        self._publish(name, "", [])

    async def follow_credential(self, api: Api) -> None:
        while True:
            with contextlib.suppress(ConfigError):  # the feed reports that
                problem = credential_problem(api)
                self._publish("", "", [problem] if problem else [])
            await asyncio.sleep(CREDENTIAL_EVERY_SECONDS)

    async def inspect_members(self) -> None:
        """Karmada records no release for a member that has never been Ready, so we ask it."""
        while True:
            self._updated.clear()
            due = [name for name in self._observed if self._is_due(name)]
            await map_concurrently(self._inspect, due, MAX_INSPECTIONS)
            await wait_until_set(self._updated, INSPECT_EVERY_SECONDS)

    def _is_due(self, name: str) -> bool:
        cluster, last = self._observed[name].cluster, self._inspected_at.get(name)
        in_doubt = cluster.mode is None or cluster.ready == "Unknown"
        return in_doubt and (last is None or time.monotonic() - last >= INSPECT_EVERY_SECONDS)

    async def _inspect(self, name: str) -> None:
        observed = self._observed.get(name)
        if observed is None or observed.settings is None:
            return
        self._inspected_at[name] = time.monotonic()
        inspection = await inspect_member(observed.settings, self._files)
        if name in self._observed:
            self._inspections[name] = inspection
            self._assess(name)

    def _assess(self, name: str) -> None:
        seen, inspection = self._observed[name], self._inspections.get(name, Inspection())
        release = inspection.release or true_release(seen.cluster.kubernetes_version, seen.settings)
        needs = Needs.of(release, inspection.has_tls13)
        evidence = Evidence(seen.cluster, needs, release is not None, seen.trust, seen.own_ca)
        self._publish(name, seen.cluster.uid, find_problems(evidence, seen.commands))

    def _publish(self, name: str, uid: str, problems: list[MemberProblem]) -> None:
        self.problems.pop(name, None)
        if problems:
            self.problems[name] = [each.to_json() for each in problems]
        self._events.update(("problems", name), {_event(name, uid, each) for each in problems})


def _event(name: str, uid: str, problem: MemberProblem) -> Event:
    reason = problem.code[0].upper() + problem.code[1:]
    message = "{message}. To fix it: {fix}".format_map(problem.to_json())
    delay = OTHER_DELAYS.get(problem.code, EVENT_DELAY_SECONDS)
    return Event(name, uid, reason, message, delay=delay)
