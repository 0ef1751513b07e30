"""The running gateway's view of Karmada: Clusters, the CAs in their Secrets, and verdicts."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from gateway.config.files import Files
from gateway.config.karmada import Karmada
from gateway.config.schema import Cluster
from gateway.karmada.client.api import Api
from gateway.karmada.client.events import Event, EventRecorder, WriteEvents
from gateway.karmada.client.reflector import Reflector, SecretReflectors
from gateway.karmada.diagnosis.rotation import mark_state_folder
from gateway.karmada.model.objects import CLUSTERS, ClusterObject, Json
from gateway.karmada.model.problems import Commands, guess_gateway_url
from gateway.karmada.model.verdicts import CaSource, ClusterVerdict, ca_from_file, judge
from gateway.karmada.serving.monitor import FleetMonitor, ObservedCluster
from gateway.plan.load import Loaded
from gateway.proxy.recent_writes import RecentWrite
from gateway.tasks import in_slices
from gateway.tls.certificates import timestamp


class _Inputs(NamedTuple):
    """A verdict holds for as long as these are equal."""

    cluster: ClusterObject
    ca: CaSource
    loaded: Loaded
    own_ca: bytes | None


class _Judged(NamedTuple):
    inputs: _Inputs
    verdict: ClusterVerdict


class KarmadaFeed:
    def __init__(self, settings: Karmada, files: Files, changed: Callable[[], None]) -> None:
        """`changed` is called when the result of `clusters` may have changed."""
        # Stays true once `clusters` has seen the first list of Clusters, and their Secrets.
        self.has_synced = False
        self._settings = settings
        self._files = files  # for `clusters` alone: at other times a reload's thread has it
        self._api = Api(settings, Files())
        self._objects = Reflector(CLUSTERS, ClusterObject.of, changed)
        self._secrets = SecretReflectors(changed)
        self._events = EventRecorder()
        self._write_events = WriteEvents(self._events)
        self._monitor = FleetMonitor(self._events, Files())
        self._judged: dict[str, _Judged] = {}
        self._has_marked_state = False

    async def run(self) -> None:
        """Follows Karmada until cancelled."""
        async with self._api as api, asyncio.TaskGroup() as group:
            group.create_task(self._objects.run(api))
            group.create_task(self._secrets.run(api))
            group.create_task(self._events.run(api))
            group.create_task(self._monitor.follow_credential(api))
            group.create_task(self._monitor.inspect_members())

    async def clusters(
        self, loaded: Loaded, own_ca: bytes | None
    ) -> tuple[list[Cluster], dict[str, str]]:
        """The clusters to serve, and by name why others are refused."""
        if own_ca and not (self._has_marked_state or loaded.config.ca.cert_file):
            mark_state_folder(loaded.config.state_dir)
            self._has_marked_state = True
        listed, objects = self._objects.synced_at is not None, dict(self._objects.items)
        in_file = {cluster.name: cluster for cluster in loaded.config.clusters}
        names = sorted(objects.keys() - in_file.keys())
        directory = self._settings.ca_directory
        found = await in_slices(ca_from_file(directory, name, self._files) for name in names)
        from_files = dict(zip(names, found, strict=True))
        needing_secrets = (objects[name] for name in names if not from_files[name])
        self._secrets.follow({c.secret for c in needing_secrets if c.secret and not c.insecure})

        def judge_one(name: str) -> tuple[str, _Judged]:
            ca = from_files[name] or self._ca_from_secret(objects[name])
            return name, self._judge(_Inputs(objects[name], ca, loaded, own_ca))

        self._judged = dict(await in_slices(map(judge_one, names)))
        verdicts = {name: each.verdict for name, each in self._judged.items()}
        self.has_synced |= listed and not self._awaits_secrets()
        await self._report(objects, in_file, loaded, own_ca)
        served = [verdict.cluster for verdict in verdicts.values() if verdict.cluster]
        return served, {name: v.error for name, v in verdicts.items() if v.error and not v.cluster}

    def rerun_plugins(self) -> None:
        self._api.rerun_plugins()

    def note_writes(self, writes: Mapping[str, Sequence[RecentWrite]]) -> None:
        """Karmada shows nobody a Warning, so these become Events. Repeats are ignored."""
        for name, recent in writes.items():
            if recent and (cluster := self._objects.items.get(name)):
                self._write_events.note(cluster, recent)

    def status(self) -> dict[str, object]:
        objects = self._objects
        warnings = {name: self._warnings(each) for name, each in self._judged.items()}
        return {
            "synced": objects.synced_at is not None and not objects.error,
            "lastSync": objects.synced_at and timestamp(objects.synced_at),
            "lastError": objects.error or self._events.error,
            "clusters": len(objects.items),
            "warnings": {name: found for name, found in warnings.items() if found},
            "notEnrolled": [
                name
                for name, (_, verdict) in self._judged.items()
                if not (verdict.cluster or verdict.error)
            ],
            "problems": dict(self._monitor.problems),
        }

    def audits(self) -> dict[str, Json]:
        """Read from the Clusters as they are now, so that a new audit needs no new plan."""
        clusters = self._objects.items.values()
        return {each.name: each.audit.to_json() for each in clusters if each.audit}

    def _awaits_secrets(self) -> bool:
        """A broken Secret is one member's trouble, unless no member at all can be served."""
        judged = self._judged.values()
        unread = {each.inputs.cluster.secret for each in judged if each.inputs.ca.pending}
        if not any(each.verdict.cluster for each in judged):
            return bool(unread)
        return not all(self._secrets.by_ref[ref].is_broken for ref in unread if ref)

    def _judge(self, inputs: _Inputs) -> _Judged:
        cluster, ca, loaded, own_ca = inputs
        before = self._judged.get(cluster.name)
        if before and before.inputs.cluster.uid == cluster.uid:
            awaits_new_ca = ca.pending and before.verdict.cluster
            if before.inputs == inputs or awaits_new_ca:
                return _Judged(inputs, before.verdict)
        return _Judged(inputs, judge(cluster, ca, loaded, own_ca, self._files))

    async def _report(
        self,
        objects: dict[str, ClusterObject],
        in_file: dict[str, Cluster],
        loaded: Loaded,
        own_ca: bytes | None,
    ) -> None:
        """Tells the monitor and the Clusters' owners what has just been judged."""
        failed = (each for each in self._judged.values() if each.verdict.error)
        self._events.update("verdicts", {_event(x) for x in failed if not x.verdict.pending})
        for name in self._monitor.names - objects.keys():
            self._monitor.forget(name)
            self._write_events.forget(name)

        config = loaded.config
        commands = Commands(gateway_url=guess_gateway_url(config, objects.values()))
        issues_certificates = any(not each.tls.given_pairs for each in config.listeners)
        serving_ca = own_ca if issues_certificates else None

        def observe(cluster: ClusterObject) -> None:
            settings, trust = in_file.get(cluster.name), None
            if judged := self._judged.get(cluster.name):
                settings, ca = judged.verdict.cluster, judged.inputs.ca
                trust = None if ca.is_file else ca.trust
            self._monitor.observe(ObservedCluster(cluster, settings, trust, serving_ca, commands))

        await in_slices(map(observe, objects.values()))

    def _warnings(self, judged: _Judged) -> list[str]:
        verdict, ref = judged.verdict, judged.inputs.cluster.secret
        found = [_event(judged).message] if verdict.error else []
        secret = self._secrets.by_ref.get(ref) if ref else None
        if verdict.cluster and secret and secret.error:
            found.append(f"its CA is the last one that could be read: {secret.error}")
        return [*found, *verdict.warnings]

    def _ca_from_secret(self, cluster: ClusterObject) -> CaSource:
        ref = cluster.secret
        if ref is None or cluster.insecure:
            return CaSource()
        reflector, place = self._secrets.by_ref[ref], f"caBundle in the Secret {ref}"
        if trust := reflector.items.get(ref.name):
            return CaSource(place, trust)
        instead = f"or put {cluster.name}.crt in karmada.caDirectory"
        if reflector.synced_at:
            fault = f"there is no Secret {ref}; correct spec.secretRef, {instead}"
            return CaSource(place, fault=fault)
        if 400 <= reflector.error_status < 500 and reflector.error_status not in (401, 429):
            return CaSource(place, fault=f"cannot read {place}: {reflector.error}, {instead}")
        why = f": {reflector.error}" if reflector.error else "; try again"
        return CaSource(place, fault=f"{place} is not read yet{why}", pending=True)


def _event(judged: _Judged) -> Event:
    cluster, verdict = judged.inputs.cluster, judged.verdict
    if verdict.cluster:
        message = f"served in spite of a wrong annotation: {verdict.error}"
        return Event(cluster.name, cluster.uid, "InvalidAnnotation", message)
    return Event(cluster.name, cluster.uid, "NotServed", f"not served: {verdict.error}")
