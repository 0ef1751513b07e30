"""The running gateway's view of Karmada: Clusters, the CAs in their Secrets, and verdicts."""

import asyncio
from collections.abc import Callable

from gateway.config.fields import CLUSTER_NAME
from gateway.config.files import Files
from gateway.config.karmada import Karmada
from gateway.config.schema import Cluster
from gateway.karmada.api import Api
from gateway.karmada.events import Complaint, Events
from gateway.karmada.objects import CLUSTERS, ClusterObject, SecretRef, Trust
from gateway.karmada.reflector import Reflector
from gateway.karmada.verdicts import CaSource, Verdict, judge
from gateway.plan.load import Loaded
from gateway.tls.certificates import parse_bundle, timestamp


class KarmadaFeed:
    def __init__(self, settings: Karmada, files: Files, changed: Callable[[], None]) -> None:
        """`changed` is called when `clusters` may have something new to say."""
        self._settings = settings
        self._files = files
        self._changed = changed
        self._objects = Reflector(CLUSTERS, ClusterObject.of, changed)
        self._secrets: dict[SecretRef, Reflector[Trust]] = {}
        self._secrets_differ = asyncio.Event()
        self._events = Events()
        self._verdicts: dict[str, Verdict] = {}
        self._grounds: dict[str, tuple[ClusterObject, CaSource, Loaded, bytes | None]] = {}

    async def run(self) -> None:
        """Follows Karmada until cancelled."""
        async with Api(self._settings, self._files) as api, asyncio.TaskGroup() as group:
            group.create_task(self._objects.run(api))
            group.create_task(self._events.run(api))
            tasks: dict[Reflector[Trust], asyncio.Task[None]] = {}
            while await self._secrets_differ.wait():
                self._secrets_differ.clear()
                wanted = set(self._secrets.values())
                for reflector in tasks.keys() - wanted:
                    tasks.pop(reflector).cancel()
                for reflector in wanted - tasks.keys():
                    tasks[reflector] = group.create_task(reflector.run(api))

    def clusters(
        self, loaded: Loaded, own_ca: bytes | None
    ) -> tuple[list[Cluster], dict[str, str]]:
        """The clusters to serve, and by name why others are refused."""
        in_file = {cluster.name for cluster in loaded.config.clusters}
        subjects = [
            each for name, each in sorted(self._objects.items.items()) if name not in in_file
        ]
        from_files = {each.name: self._ca_file(each.name) for each in subjects}
        self._follow_secrets(
            {
                each.secret
                for each in subjects
                if each.secret and not each.insecure and not from_files[each.name]
            }
        )

        verdicts, grounds = {}, {}
        for subject in subjects:
            name = subject.name
            ca = from_files[name] or self._ca_secret(subject)
            grounds[name] = subject, ca, loaded, own_ca
            before = self._grounds.get(name)
            last = self._verdicts[name] if before and before[0].uid == subject.uid else None
            if last and (before == grounds[name] or (ca.pending and last.cluster)):
                verdicts[name] = last
            else:
                accepted = last.accepted if last else None
                verdicts[name] = judge(subject, ca, accepted, loaded, own_ca, self._files)
        self._verdicts, self._grounds = verdicts, grounds

        self._events.update(
            {
                _complaint(grounds[name][0], verdict)
                for name, verdict in verdicts.items()
                if verdict.error and not verdict.pending
            }
        )
        served = [verdict.cluster for verdict in verdicts.values() if verdict.cluster]
        return served, {name: v.error for name, v in verdicts.items() if v.error and not v.cluster}

    def status(self) -> dict[str, object]:
        objects = self._objects
        warnings = {name: self._warnings(name) for name in self._verdicts}
        return {
            "synced": objects.heard_at is not None and not objects.error,
            "lastSync": objects.heard_at and timestamp(objects.heard_at),
            "lastError": objects.error or self._events.error,
            "clusters": len(objects.items),
            "warnings": {name: found for name, found in warnings.items() if found},
            "notEnrolled": [name for name, each in self._verdicts.items() if each == Verdict()],
        }

    def _warnings(self, name: str) -> list[str]:
        verdict, subject = self._verdicts[name], self._grounds[name][0]
        found = [_complaint(subject, verdict).message] if verdict.error else []
        secret = self._secrets.get(subject.secret) if subject.secret else None
        if verdict.cluster and secret and secret.error:
            found.append(f"its CA is the last one that could be read: {secret.error}")
        return [*found, *verdict.warnings]

    def _ca_file(self, name: str) -> CaSource | None:
        if self._settings.ca_directory is None or not CLUSTER_NAME.fullmatch(name):
            return None
        path = self._settings.ca_directory / f"{name}.crt"
        if self._files.watch(path) is None:
            return None
        try:
            return CaSource(str(path), Trust(self._files.load(parse_bundle, path)), is_file=True)
        except ValueError as error:
            return CaSource(str(path), is_file=True, fault=str(error))

    def _ca_secret(self, subject: ClusterObject) -> CaSource:
        if subject.secret is None or subject.insecure:
            return CaSource()
        reflector, place = self._secrets[subject.secret], f"caBundle in the Secret {subject.secret}"
        if trust := reflector.items.get(subject.secret.name):
            return CaSource(place, trust)
        instead = f"or put {subject.name}.crt in karmada.caDirectory"
        if reflector.heard_at:
            fault = f"there is no Secret {subject.secret}; correct spec.secretRef, {instead}"
            return CaSource(place, fault=fault)
        if 400 <= reflector.error_status < 500 and reflector.error_status not in (401, 429):
            return CaSource(place, fault=f"cannot read {place}: {reflector.error}, {instead}")
        return CaSource(place, fault=f"{place} is not read yet; try again", pending=True)

    def _follow_secrets(self, wanted: set[SecretRef]) -> None:
        """One watch each, by name: RBAC can then grant those Secrets and no others."""
        if wanted != self._secrets.keys():
            self._secrets = {ref: self._secrets.get(ref) or self._reflector(ref) for ref in wanted}
            self._secrets_differ.set()

    def _reflector(self, ref: SecretRef) -> Reflector[Trust]:
        query = {"fieldSelector": f"metadata.name={ref.name}"}
        return Reflector(ref.collection, Trust.of, self._changed, query)


def _complaint(subject: ClusterObject, verdict: Verdict) -> Complaint:
    if verdict.cluster:
        message = f"served with its last good annotations until a restart: {verdict.error}"
        return Complaint(subject.name, subject.uid, "InvalidAnnotation", message)
    return Complaint(subject.name, subject.uid, "NotServed", f"not served: {verdict.error}")
