"""Probing targets, and what was found as the document that `-o json` prints."""

import ssl
from collections.abc import Sequence
from typing import Any

import trio

from gateway.probe.entry import Suggestion, suggest
from gateway.probe.route import ProbeRoute
from gateway.probe.survey import Findings, Offer, survey
from gateway.probe.targets import ProbeTarget
from gateway.tls import certificates
from gateway.tls.certificate_info import CertificateInfo
from gateway.tls.versions import Version

TARGETS_AT_ONCE = 8

Report = dict[str, Any]

_CANNOT = "Karmada's cluster proxy cannot reach this server"


async def probe_all(targets: Sequence[ProbeTarget], timeout: float) -> list[Report]:
    reports: list[Report] = [{} for _ in targets]
    turns = trio.CapacityLimiter(TARGETS_AT_ONCE)

    async def probe_into(report: Report, target: ProbeTarget) -> None:
        async with turns:
            report.update(await _probe(target, timeout))

    async with trio.open_nursery() as nursery:
        for report, target in zip(reports, targets, strict=True):
            nursery.start_soon(probe_into, report, target)
    return reports


async def _probe(target: ProbeTarget, timeout: float) -> Report:
    if target.plan:
        plan = target.plan
        endpoints = [await survey(ProbeRoute(each, plan, timeout)) for each in plan.settings.server]
        first, *others = map(_describe, endpoints)
        suggestion = await suggest(target, endpoints)
    else:
        first, others, suggestion = _nothing_found(None, target.fault), [], Suggestion()
    return {
        "name": target.name,
        **first,
        "otherEndpoints": others,
        "entry": suggestion.entry,
        "notes": suggestion.notes,
        "openssl": ssl.OPENSSL_VERSION,
    }


def _nothing_found(server: str | None, fault: str) -> Report:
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
    }


def _describe(found: Findings) -> Report:
    report = _nothing_found(str(found.route.server), found.fault)
    if found.fault:
        return report
    report["versions"] = [str(version) for version in found.versions]
    report["offers"] = {str(v): _describe_offer(offer) for v, offer in found.offers.items()}
    report["verdict"] = _verdict(found)
    if not found.best:
        what = "this machine's OpenSSL cannot offer anything that the server accepts"
        return report | {"connectError": f"{what}; turn on a newer suite on the server"}
    return report | {
        "alpn": found.protocols,
        "chain": [CertificateInfo.of(certificate).describe() for certificate in found.chain],
        "verifies": found.distrust is None,
        "verifyError": found.distrust and found.distrust.text,
        "clientCertificate": found.client_certificate,
        "kubernetesVersion": found.kubernetes or None,
        "kubernetesVersionError": found.kubernetes_fault or None,
        "connects": found.failure is None,
        "connectError": found.failure and found.failure.text,
    }


def _describe_offer(offer: Offer) -> Report:
    refused = not offer.suites and not offer.silent
    return {
        "result": "refused" if refused else "accepted" if offer.suites else "noAnswer",
        "reason": f"the server {offer.refusal}" if refused else None,
        "suites": [suite.name for suite in offer.suites],
        "cannotOffer": [suite.name for suite in offer.suites if suite not in offer.usable_suites],
        "complete": not offer.silent,
    }


def _verdict(found: Findings) -> str:
    """The cluster proxy demands TLS 1.3, sends no certificate, and verifies as Go does."""
    newest = found.versions[-1]
    if newest < Version.TLS1_3:
        if found.offers[Version.TLS1_3].silent:
            return f"{_CANNOT}: it does not answer TLS 1.3"
        return f"{_CANNOT}: it stops at TLS {newest}"
    if found.client_certificate == "required":
        return f"{_CANNOT}: it demands a client certificate"

    cause = found.distrust.cause if found.distrust else ""
    if found.chain and not certificates.alternative_names(found.chain[0]):
        return f"{_CANNOT}: its certificate has no SAN"
    if cause == "expired":
        return f"{_CANNOT}: a certificate of its chain is out of date"
    if cause == "name":
        return f"{_CANNOT}: its certificate is not for {found.route.name}"
    if cause:
        return (
            "This server has TLS 1.3, so Karmada's cluster proxy can reach it if its chain verifies"
        )
    if found.route.name != found.route.server.host:
        name = found.route.name
        return f"Karmada's cluster proxy can reach this server by the name {name}: it has TLS 1.3"
    return "Karmada's cluster proxy can reach this server: it has TLS 1.3"
