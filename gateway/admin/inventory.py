"""Every certificate that the gateway serves, presents, trusts or has been shown, with its state."""

import contextlib
import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import structlog
from cryptography import x509

from gateway.admin.members import KnownEndpoint, KnownMember
from gateway.config.files import Files, read_text
from gateway.plan.model import ListenerPlan, Plan
from gateway.tasks import in_slices
from gateway.text import printable
from gateway.tls.certificate_info import CertificateInfo
from gateway.tls.certificates import lifetime_state, parse_certificates, readable

log = structlog.get_logger()

MAX_PARSED = 8192


@dataclass(slots=True)
class CertificateRecord:
    role: str  # serving, issued, ownCA, callerCA, client, memberCA, proxyCA or member
    source: str  # a file, an endpoint, or a description
    info: CertificateInfo | None  # None: there is none that can be read
    state: str
    reason: str
    clusters: tuple[str, ...] = ()

    @property
    def cluster(self) -> str:
        """Empty unless exactly one depends on it."""
        return self.clusters[0] if len(self.clusters) == 1 else ""

    @property
    def key(self) -> tuple[str, str, str, str]:
        return self.role, self.cluster, self.source, self.info.sha256 if self.info else ""

    def describe(self) -> dict[str, Any]:
        unread = {"subject": None, "notAfter": None, "state": self.state, "reason": self.reason}
        info = self.info.describe((self.state, self.reason)) if self.info else unread
        return {"role": self.role, "source": self.source, "clusters": self.clusters, **info}


async def take_inventory(
    plan: Plan, files: Files, members: Sequence[KnownMember]
) -> list[CertificateRecord]:
    builder = _InventoryBuilder(files)
    shown = (_of_endpoint(m.plan.settings.name, each) for m in members for each in m.endpoints)
    found = itertools.chain(builder.own(plan), builder.of_clusters(members), filter(None, shown))
    return list(dict(await in_slices((record.key, record) for record in found)).values())


def _of_endpoint(cluster: str, endpoint: KnownEndpoint) -> CertificateRecord | None:
    info = _read_der(endpoint.certificate) if endpoint.certificate else None
    state, reason = lifetime_state(info.certificate) if info else ("", "")
    if endpoint.rejected and state not in ("expired", "notYetValid"):
        state, reason = "rejected", printable(endpoint.fault)
    return (
        CertificateRecord("member", endpoint.server, info, state, reason, (cluster,))
        if state
        else None
    )


class _InventoryBuilder:
    def __init__(self, files: Files) -> None:
        self._files = files
        self._faults = "\n".join(files.faults())

    def own(self, plan: Plan) -> Iterator[CertificateRecord]:
        for listener in plan.listeners:
            yield from self._of_listener(listener)
        if plan.own_ca:
            yield from self._bundle("ownCA", plan.config.ca_cert_file, plan.own_ca)
        for host, pair in plan.issued.items():
            yield from self._bundle("issued", f"issued for {host}", pair.chain)

    def _of_listener(self, listener: ListenerPlan) -> Iterator[CertificateRecord]:
        tls = listener.settings.tls
        paths = [cert_file for cert_file, _ in tls.given_pairs]
        unnamed = f"listener {listener.settings.address}"
        for fault in listener.faults:
            path = next((each for each in paths if self._files.fault(each) == fault), None)
            if path:
                paths.remove(path)
            source = printable(str(path or unnamed))
            yield CertificateRecord(
                "serving", source, _read_file(path), "unusable", printable(fault)
            )
        for index, pair in enumerate(listener.certificates):
            origin = paths[index] if index < len(paths) else f"issued for {unnamed}"
            yield from self._bundle("serving", origin, pair.chain)
        if listener.client_trust and tls.client_ca_file:
            yield from self._bundle("callerCA", tls.client_ca_file, listener.client_trust)

    def of_clusters(self, members: Iterable[KnownMember]) -> Iterator[CertificateRecord]:
        """A bundle that many clusters share is listed once."""
        users: dict[tuple[str, Path | str, bytes], list[str]] = {}
        for member in members:
            cluster, settings, credential = member.plan, member.plan.settings, member.credential
            for role, origin, pem in (
                ("memberCA", settings.tls.ca_file or "caData", cluster.trust),
                ("proxyCA", settings.proxy_ca_file or "", cluster.proxy_trust),
                (
                    "client",
                    settings.auth.cert_file or "auth.kubeconfig",
                    credential.key_pair.chain if credential and credential.key_pair else None,
                ),
            ):
                if pem:
                    users.setdefault((role, origin, pem), []).append(settings.name)
        for (role, origin, pem), names in users.items():
            yield from self._bundle(role, origin, pem, tuple(names))

    def _bundle(
        self, role: str, origin: Path | str, pem: bytes, clusters: tuple[str, ...] = ()
    ) -> Iterator[CertificateRecord]:
        fault = self._fault(role, origin)
        for info in _read_pem(pem):
            state, reason = lifetime_state(info.certificate)
            if fault:
                state = "stale" if state == "valid" else state
                reason = f"{reason}, and stays in use because its file is unusable: {fault}"
            yield CertificateRecord(
                role, printable(str(origin)), info, state, printable(reason), clusters
            )

    def _fault(self, role: str, origin: Path | str) -> str:
        # Files.fault scans every file, which is slow with a CA for each cluster. So first check
        # that some fault names the CA's file. A certificate's fault may name only its key.
        if not (self._faults and isinstance(origin, Path)):
            return ""
        if role == "memberCA" and str(origin) not in self._faults:
            return ""
        return self._files.fault(origin)


@functools.lru_cache(maxsize=MAX_PARSED)
def _read_pem(pem: bytes) -> tuple[CertificateInfo, ...]:
    return tuple(map(CertificateInfo.of, readable(pem)))


@functools.lru_cache(maxsize=MAX_PARSED)
def _read_der(der: bytes) -> CertificateInfo | None:
    with contextlib.suppress(ValueError, x509.InvalidVersion):
        return CertificateInfo.of(x509.load_der_x509_certificate(der))
    return None


def _read_file(path: Path | None) -> CertificateInfo | None:
    """A certificate that cannot be served may still say whose it is."""
    with contextlib.suppress(ValueError):
        return CertificateInfo.of(parse_certificates(read_text(path))[0]) if path else None
    return None


class CertificateLog:
    """Logs each certificate when it first appears, and whenever its state or reason changes."""

    def __init__(self) -> None:
        self._logged: dict[object, tuple[str, str]] = {}

    async def note(self, inventory: Iterable[CertificateRecord]) -> None:
        self._logged = dict(await in_slices(map(self._note, inventory)))

    def _note(self, record: CertificateRecord) -> tuple[object, tuple[str, str]]:
        key, condition = record.key, (record.state, record.reason)
        if self._logged.get(key) != condition:
            level = {"valid": log.info, "expiring": log.warning, "stale": log.warning}
            level.get(record.state, log.error)(
                "certificate",
                role=record.role,
                cluster=record.cluster,
                source=record.source,
                subject=record.info.subject if record.info else "",
                state=record.state,
                reason=record.reason,
                expires=record.info.not_after if record.info else "",
            )
        return key, condition
