"""The strictest cluster entry that works: start strict, and relax only what fails a handshake.

Verification is never turned off. Each setting that trusts what the server sent gets a note.
"""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from cryptography import x509

from gateway.config.schema import MemberTls
from gateway.config.values import is_ip, parse_host
from gateway.members.diagnose import is_legacy_server
from gateway.probe.endpoint import Unreachable
from gateway.probe.survey import Findings, unexplained
from gateway.probe.targets import ProbeTarget
from gateway.tls import certificates
from gateway.tls.explain import Explanation
from gateway.tls.suites import SUITES, Suite, default_suites
from gateway.tls.versions import Version

MAX_ATTEMPTS = 12

_DEFAULTS = MemberTls()


@dataclass
class Suggestion:
    entry: dict[str, Any] | None = None
    notes: list[str] = field(default_factory=list)  # what to do first, or why there is no entry


async def suggest(target: ProbeTarget, endpoints: Sequence[Findings]) -> Suggestion:
    """One entry for all of a cluster's endpoints that answer."""
    usable = [found for found in endpoints if found.best]
    if not usable:
        return Suggestion()
    search = _Search(usable)
    try:
        obstacle = await search.run()
    except Unreachable as error:
        obstacle = str(error)
    if obstacle:
        return Suggestion(notes=[obstacle])
    suggestion = _write_entry(target, search.tls, usable)
    suggestion.notes += search.notes
    suggestion.notes += [f"Not tried with {e.endpoint.server}." for e in endpoints if not e.best]
    return suggestion


class _Search:
    def __init__(self, endpoints: Sequence[Findings]) -> None:
        self.notes: list[str] = []
        self._endpoints = endpoints
        self._plan = endpoints[0].endpoint.plan
        given = self._plan.settings.tls
        version = min(found.best for found in endpoints if found.best)
        self._first_level = 0 if version < Version.TLS1_2 else max(2, given.security_level)
        self.tls = given
        self._change(
            min_version=version,
            max_version=Version.TLS1_3,
            cipher_suites=_suites_to_list(endpoints, version, given),
            security_level=self._first_level,
            allow_common_name=False,
            allow_legacy_server=False,
            insecure_skip_verify=False,
        )

    async def run(self) -> str:
        """Leaves working settings in `tls`, or returns the fault that no setting fixes."""
        for _ in range(MAX_ATTEMPTS):
            for found in self._endpoints:
                result = await found.endpoint.handshake(self.tls, alpn=["h2", "http/1.1"])
                if not result.passed:
                    break
            else:
                return ""
            untrusted = found.endpoint.explain_certificate(result, self.tls, found.chain)
            why = untrusted or unexplained(result)
            before = self.tls.model_dump(), self.tls.ca_data
            if is_legacy_server(result.error):
                self._change(allow_legacy_server=True)
            else:
                self._relax(why, found)
            if before == (self.tls.model_dump(), self.tls.ca_data):
                break
        return why.text

    def _relax(self, why: Explanation, found: Findings) -> None:
        tls = self.tls
        if why.cause == "unknown_ca" and found.chain and not (self._plan.trust or tls.ca_data):
            self._trust_what_it_sent()
        elif why.cause == "name" and found.chain:
            self._use_its_name(found.chain[0], tls.server_name or found.endpoint.server.host)
        elif why.cause in ("weak", "other") and tls.security_level > 0:
            self._change(security_level=tls.security_level - 1)
        elif why.cause == "other" and tls.max_version > tls.min_version:
            # Some old servers hang up on a version that they do not know.
            self._change(max_version=tls.min_version, security_level=self._first_level)

    def _trust_what_it_sent(self) -> None:
        anchors = list(dict.fromkeys(f.chain[-1] for f in self._endpoints if f.chain))
        self._change(ca_data=certificates.to_pem(anchors))
        self.notes.append(
            "caData is what the server sent, and nothing has vouched for it. Replace it with the "
            "member's CA (--ca-file), or compare it with the member's own copy: SHA-256 "
            + ", ".join(map(certificates.fingerprint, anchors))
        )

    def _use_its_name(self, leaf: x509.Certificate, tried: str) -> None:
        names = certificates.alternative_names(leaf)
        if not names:
            self._change(allow_common_name=True)
            names = [certificates.common_name(leaf)]
        hosts = []
        for name in names:
            with contextlib.suppress(ValueError):
                hosts.append(parse_host(name.replace("*.", "any.", 1)))
        if hosts and tried not in hosts:
            # Every API server has kubernetes.default.svc, so it outlasts a new certificate.
            name = min(hosts, key=lambda host: (host != "kubernetes.default.svc", is_ip(host)))
            self._change(server_name=name)
            self.notes.append(f"The certificate is for {name}, not {tried}: is that this member?")

    def _change(self, **settings: object) -> None:
        self.tls = self.tls.model_copy(update=settings)


def _suites_to_list(
    endpoints: Sequence[Findings], version: Version, given: MemberTls
) -> tuple[Suite, ...] | None:
    """None where the defaults do, unless a list in clusterDefaults might take their place."""

    def weakness(suite: Suite) -> tuple[bool, bool]:
        return "DHE_" not in suite.name, "_CBC_" in suite.name or "RC4" in suite.name

    wanted: set[Suite] = set()
    for found in endpoints:
        if found.best and found.best < Version.TLS1_3:
            accepted = found.offers[found.best].usable_suites
            least = min(map(weakness, accepted))
            wanted.update(suite for suite in accepted if weakness(suite) == least)
    defaults = set(default_suites(version))
    if wanted <= defaults and not given.cipher_suites:
        return None
    return tuple(s for s in SUITES if s in wanted or (s.is_tls13 and not wanted))


def _write_entry(target: ProbeTarget, tls: MemberTls, endpoints: Sequence[Findings]) -> Suggestion:
    """Keeps the cluster's other settings, except for their secrets."""
    assert target.plan
    cluster, notes = target.plan.settings, []
    given = cluster.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude_none=True)
    servers = given.pop("server")
    entry = {"name": given.pop("name"), "server": servers[0] if len(servers) == 1 else servers}

    # A default is written only where it overrides what was given.
    was_given, usual = given.pop("tls", {}), _DEFAULTS.model_dump(mode="json", by_alias=True)
    entry["tls"] = {
        key: value
        for key, value in tls.model_dump(mode="json", by_alias=True, exclude_none=True).items()
        if key == "minVersion" or key in was_given or value != usual[key]
    }
    if tls.ca_data:
        entry["tls"]["caData"] = tls.ca_data.decode()
    if given.pop("proxyHeaders", None):
        notes.append("Put proxyHeaders back: their values are not printed.")
    if cluster.proxy_from_environment:
        given.pop("proxyURL", None)
    elif cluster.proxy_url and cluster.proxy_url.user:
        notes.append("Put the user and password back into proxyURL: they are not printed.")
    entry |= given

    if any(found.client_certificate == "required" for found in endpoints):
        credential = target.plan.credential
        if not (credential and (credential.key_pair or credential.plugin)):
            fix = "add auth with mode lend or impersonate, certFile and keyFile"
            notes.append(f"The server demands a client certificate: {fix}.")
        elif target.auth:
            entry["auth"] = target.auth
    if entry.get("auth", {}).get("mode", "passthrough") != "passthrough":
        notes.append("auth serves verified callers only, so a listener needs tls.clientCAFile.")
    return Suggestion(entry, notes)
