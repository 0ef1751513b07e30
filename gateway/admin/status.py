"""The document at /status. It holds addresses, names and errors, and never a secret."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from gateway import __version__
from gateway.admin.inventory import CertificateRecord
from gateway.admin.members import KnownEndpoint, KnownMember
from gateway.admin.view import GatewayView
from gateway.members.admission import HeldBack
from gateway.net.budget import Step
from gateway.proxy.recent_writes import RecentWrite
from gateway.proxy.reports import Report
from gateway.tasks import in_slices
from gateway.tls.certificates import timestamp

Status = dict[str, Any]

VERDICTS = ("adapted", "advisory", "lossy", "refused")


async def describe(
    view: GatewayView,
    reports: Sequence[Report],
    members: Sequence[KnownMember],
    inventory: Sequence[CertificateRecord],
    pending_probes: int,
) -> Status:
    counts: defaultdict[object, Counter[object]] = defaultdict(Counter)
    for report in reports:
        for (cluster, kind), count in report.running.items():
            counts[cluster][kind] += count
        for (name, result), count in report.counters.cache.items():
            counts[name][result] += count
        for (name, verdict), count in report.counters.verdicts.items():
            counts[name][verdict] += count
        for (name, _, action), count in report.counters.held_back.items():
            counts[name]["held back", action] += count
        for cluster, size in report.memory.by_cluster.items():
            counts[cluster]["memory"] += size
    shown = {
        (record.cluster, record.source): record for record in inventory if record.role == "member"
    }
    clusters = await in_slices(_cluster(m, counts[m.plan.settings.name], shown) for m in members)
    audits = view.karmada.audits() if view.karmada else {}
    for each in clusters:
        each["audit"] = audits.get(each["name"])
    certificates = await in_slices(record.describe() for record in inventory)

    unready = view.unready()
    return {
        "version": __version__,
        "time": timestamp(datetime.now(UTC)),
        "ready": not unready,
        "unready": unready,
        "reloadError": view.reload_error or None,
        "staleFiles": view.files.faults(),
        "workers": sum(bool(report.pid) for report in reports),
        "connections": sum(report.connections for report in reports),
        "memory": _memory(reports),
        "pendingLooks": pending_probes,
        "listeners": [
            {"address": str(each.address), "mode": each.mode, "policy": str(each.tls.policy)}
            for each in view.plan.config.listeners
        ],
        "clusters": clusters,
        "rejected": view.plan.rejected,
        "certificates": certificates,
        "karmada": view.karmada.status() if view.karmada else None,
    }


def _memory(reports: Sequence[Report]) -> Status:
    shed = {step.value: 0 for step in Step}
    for report in reports:
        for (_, step), count in report.counters.shed.items():
            shed[str(step)] += count
    return {
        "limitBytes": sum(report.memory.limit for report in reports),
        "usedBytes": sum(report.memory.used for report in reports),
        "peakBytes": sum(report.memory.peak for report in reports),
        "waiting": sum(report.memory.waiting for report in reports),
        "shed": shed,
    }


def _cluster(
    member: KnownMember, counts: Counter[object], shown: Mapping[tuple[str, str], CertificateRecord]
) -> Status:
    settings, error = member.plan.settings, member.last_error
    tls = settings.tls
    from_cache = counts["hit"] + counts["stale"]
    answers = from_cache + counts["miss"]
    why_unknown = next(
        filter(
            None, (endpoint_probe.kubernetes_fault for endpoint_probe in member.endpoint_probes)
        ),
        None,
    )
    return {
        "name": settings.name,
        "health": member.health,
        "kubernetesVersion": member.kubernetes or None,
        "kubernetesVersionError": None if member.kubernetes else why_unknown,
        "translation": settings.translate.mode,
        "auth": settings.auth.mode,
        "credentialError": member.credential_fault or None,
        "policy": {
            "minVersion": tls.min_version.value,
            "maxVersion": tls.max_version.value,
            "cipherSuites": tls.cipher_suites and [suite.name for suite in tls.cipher_suites],
            "securityLevel": tls.security_level,
            "verifies": not tls.insecure_skip_verify,
        },
        "endpoints": [
            _endpoint(each, shown.get((settings.name, each.server))) for each in member.endpoints
        ],
        "connections": sum(endpoint.connections for endpoint in member.endpoints),
        "requests": counts["request"],
        "watches": counts["watch"],
        "streams": counts["stream"],
        "cache": {
            "hits": counts["hit"],
            "stale": counts["stale"],
            "misses": counts["miss"],
            "hitRate": round(from_cache / answers, 4) if answers else None,
        },
        "memoryBytes": counts["memory"],
        "heldBack": _held_back(member, counts),
        "writes": {verdict: counts[verdict] for verdict in VERDICTS},
        "recentWrites": [_write(each) for each in member.recent_writes],
        "lastError": error and {"time": _timestamp(error[0]), "message": error[1]},
        "hints": member.hints,
        "lastLook": member.probe and _timestamp(member.probe.taken),
    }


def _held_back(member: KnownMember, counts: Counter[object]) -> Status:
    last = member.last_held_back
    totals = {action.value: counts["held back", action.value] for action in HeldBack}
    return {**totals, "last": last and {"time": _timestamp(last[0]), "caller": last[1]}}


def _endpoint(endpoint: KnownEndpoint, record: CertificateRecord | None) -> Status:
    negotiated = endpoint.negotiated
    return {
        "server": endpoint.server,
        "health": endpoint.health,
        "error": endpoint.fault or None,
        "connections": endpoint.connections,
        "negotiated": negotiated
        and {
            "version": negotiated.tls,
            "suite": negotiated.cipher,
            "protocol": negotiated.protocol,
        },
        "certificate": record
        and {"state": record.state, "notAfter": record.info and record.info.not_after},
    }


def _write(write: RecentWrite) -> Status:
    return {
        "time": _timestamp(write.last_time),
        "verdict": write.verdict,
        "count": write.count,
        "group": write.group,
        "version": write.version,
        "resource": write.resource,
        "namespace": write.namespace,
        "name": write.name,
        "fields": write.fields,
    }


def _timestamp(unix_time: float) -> str:
    return timestamp(datetime.fromtimestamp(unix_time, UTC))
