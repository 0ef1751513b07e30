"""Probing targets, and what was found as the document that `-o json` prints."""

import asyncio
import ssl
from collections.abc import Sequence
from typing import Any

from gateway.probe import verdicts
from gateway.probe.endpoint import ProbedEndpoint
from gateway.probe.entry import Suggestion, suggest
from gateway.probe.survey import Findings, VersionAnswers, survey
from gateway.probe.targets import ProbeTarget
from gateway.tls.certificate_info import CertificateInfo

TARGETS_AT_ONCE = 8

Report = dict[str, Any]


async def probe_all(targets: Sequence[ProbeTarget], timeout: float) -> list[Report]:
    slots = asyncio.Semaphore(TARGETS_AT_ONCE)

    async def probe_in_turn(target: ProbeTarget) -> Report:
        async with slots:
            return await _probe(target, timeout)

    return await asyncio.gather(*map(probe_in_turn, targets))


async def _probe(target: ProbeTarget, timeout: float) -> Report:
    if target.plan:
        plan = target.plan
        endpoints = [
            await survey(ProbedEndpoint(each, plan, timeout)) for each in plan.settings.server
        ]
        first, *others = map(_describe, endpoints)
        suggestion = await suggest(target, endpoints)
    else:
        first, others, suggestion = _empty_report(None, target.fault), [], Suggestion()
    return {
        "name": target.name,
        **first,
        "otherEndpoints": others,
        "entry": suggestion.entry,
        "notes": suggestion.notes,
        "openssl": ssl.OPENSSL_VERSION,
    }


def _empty_report(server: str | None, fault: str) -> Report:
    return {
        "server": server,
        "error": fault or None,
        "versions": [],
        "offers": {},
        "alpn": [],
        "chain": [],
        "verifies": None,
        "verifyError": None,
        "clientCertificate": None,
        "kubernetesVersion": None,
        "kubernetesVersionError": None,
        "connects": False,
        "connectError": fault or None,
        "verdict": f"This server cannot be probed: {fault}",
        "ignoresStreamingLists": None,
        "readiness": None,
        "needsGateway": None,
    }


def _describe(found: Findings) -> Report:
    report = _empty_report(str(found.endpoint.server), found.fault)
    if found.fault:
        return report
    report["versions"] = [str(version) for version in found.versions]
    report["offers"] = {str(v): _describe_offer(offer) for v, offer in found.offers.items()}
    report["verdict"] = verdicts.cluster_proxy_verdict(found)
    report["ignoresStreamingLists"] = verdicts.ignores_streaming_lists(found)
    report["readiness"] = verdicts.readiness_verdict(found)
    report["needsGateway"] = verdicts.needs_gateway(found)
    if not found.best:
        what = "this machine's OpenSSL cannot offer widest that the server accepts"
        return report | {"connectError": f"{what}; turn on a newer suite on the server"}
    return report | {
        "alpn": found.protocols,
        "chain": [CertificateInfo.of(certificate).describe() for certificate in found.chain],
        "verifies": found.verify_failure is None,
        "verifyError": found.verify_failure and found.verify_failure.text,
        "clientCertificate": found.client_certificate,
        "kubernetesVersion": found.kubernetes or None,
        "kubernetesVersionError": found.kubernetes_fault or None,
        "connects": found.failure is None,
        "connectError": found.failure and found.failure.text,
    }


def _describe_offer(offer: VersionAnswers) -> Report:
    refused = not offer.suites and not offer.timed_out
    return {
        "result": "refused" if refused else "accepted" if offer.suites else "noAnswer",
        "reason": f"the server {offer.refusal}" if refused else None,
        "suites": [suite.name for suite in offer.suites],
        "cannotOffer": [suite.name for suite in offer.suites if suite not in offer.usable_suites],
        "complete": not offer.timed_out,
    }
