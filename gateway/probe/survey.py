"""Examining one endpoint: its versions, suites, protocols, certificates and release."""

import asyncio
from dataclasses import dataclass, field

from cryptography import x509

from gateway.config.schema import MemberTls
from gateway.members.diagnose import is_legacy_server
from gateway.members.inspection import HandshakeResult, receive, send
from gateway.probe.endpoint import ProbedEndpoint, Unreachable
from gateway.probe.hello import HelloReply, client_hello, read_answer
from gateway.tls import explain
from gateway.tls.explain import Explanation
from gateway.tls.policy import available_suites
from gateway.tls.records import NotTls
from gateway.tls.suites import SUITES, Suite
from gateway.tls.versions import Version

PROTOCOLS = ("h2", "http/1.1")


@dataclass
class VersionAnswers:
    """The server's answers to offers of one TLS version."""

    suites: list[Suite] = field(default_factory=list)  # accepted, in the order the server chose
    refusal: str = ""  # how it refused the other suites
    timed_out: bool = False  # so `suites` may be incomplete
    usable: bool = False  # this machine's OpenSSL can finish a handshake

    @property
    def usable_suites(self) -> list[Suite]:
        return [suite for suite in self.suites if self.usable and suite in available_suites()]


@dataclass
class Findings:
    endpoint: ProbedEndpoint
    fault: str = ""  # why it is not known to speak TLS
    offers: dict[Version, VersionAnswers] = field(default_factory=dict)
    protocols: list[str] = field(default_factory=list)
    chain: list[x509.Certificate] = field(default_factory=list)
    verify_failure: Explanation | None = None  # why the chain does not verify
    client_certificate: str | None = None  # notAsked, optional or required
    kubernetes: str = ""
    kubernetes_fault: str = ""
    failure: Explanation | None = None  # why the settings as given do not connect

    @property
    def versions(self) -> list[Version]:
        return [version for version, offer in self.offers.items() if offer.suites]

    @property
    def best(self) -> Version | None:
        """The newest version that both the server and this machine have."""
        return max((v for v, offer in self.offers.items() if offer.usable), default=None)


async def survey(endpoint: ProbedEndpoint) -> Findings:
    found = Findings(endpoint, offers={version: VersionAnswers() for version in Version})
    try:
        async with asyncio.TaskGroup() as scans:
            for version, offer in found.offers.items():
                scans.create_task(_scan(endpoint, version, offer))
        if found.best:
            await _examine(found, found.best)
        elif not found.versions:
            found.fault = _why_no_tls(found.offers[Version.TLS1_2], endpoint)
    except* Unreachable as group:
        found = Findings(endpoint, str(group.exceptions[0]))
    except* NotTls:
        found = Findings(endpoint, explain.not_tls().text)
    return found


def _why_no_tls(offer: VersionAnswers, endpoint: ProbedEndpoint) -> str:
    if offer.timed_out:
        what = f"it takes the connection, and does not answer TLS in {endpoint.timeout:g}s"
        return f"{what}; check the port, or raise --timeout"
    what = f"it takes no TLS version or suite that skewgate knows (it {offer.refusal})"
    return f"{what}; check the port and the server name"


async def _scan(endpoint: ProbedEndpoint, version: Version, offer: VersionAnswers) -> None:
    """Offer every suite, take out the one that the server chose, and ask again."""
    remaining = [suite for suite in SUITES if suite.works_with(version)]
    while remaining:
        answer = await _send_hello(endpoint, version, remaining)
        if answer is None or answer.suite is None:
            offer.refusal, offer.timed_out = answer.refusal if answer else "", answer is None
            break
        offer.suites.append(answer.suite)
        remaining.remove(answer.suite)
    if available_suites().intersection(offer.suites):
        offer.usable = (await endpoint.handshake(_unverified(endpoint, version))).passed


async def _send_hello(
    endpoint: ProbedEndpoint, version: Version, suites: list[Suite]
) -> HelloReply | None:
    """None: no answer in time."""
    with endpoint.inspector() as inspector:
        async with inspector.connect() as connection:
            send(connection, client_hello(version, suites, endpoint.name))
            received = b""
            try:
                async with asyncio.timeout(endpoint.timeout):
                    while not (reply := read_answer(received, version, suites)):
                        received += await receive(connection)
            except ConnectionError:
                return HelloReply(refusal="closes the connection")
            except TimeoutError:
                return None
            return reply


def _unverified(endpoint: ProbedEndpoint, version: Version) -> MemberTls:
    wide = {"min_version": version, "max_version": version, "cipher_suites": SUITES}
    unverified = {"security_level": 0, "insecure_skip_verify": True, "allow_legacy_server": True}
    return endpoint.plan.settings.tls.model_copy(update=wide | unverified)


async def _examine(found: Findings, best: Version) -> None:
    endpoint = found.endpoint
    widest = _unverified(endpoint, best)
    for protocol in PROTOCOLS:
        if (await endpoint.handshake(widest, alpn=[protocol])).protocol:
            found.protocols.append(protocol)

    result = await endpoint.handshake(widest, ask_version=True)
    found.chain = result.chain
    found.kubernetes, found.kubernetes_fault = result.answer.version, result.answer.fault
    if result.refused_us:
        found.client_certificate = "required"
        found.kubernetes_fault = "it demands a client certificate"
    else:
        found.client_certificate = "optional" if result.asked_for_certificate else "notAsked"

    found.verify_failure = await _verify(found, widest)
    await _connect_as_given(found, needs_credential=result.answer.status in (401, 403))


async def _verify(found: Findings, widest: MemberTls) -> Explanation | None:
    """Verify the chain alone, by the given CA, name and level, whatever the version and suite."""
    endpoint = found.endpoint
    # TLS 1.0, or a small key exchange, stops a handshake short of the chain at any other level.
    for level in dict.fromkeys((endpoint.plan.settings.tls.security_level, 0)):
        tls = widest.model_copy(update={"security_level": level, "insecure_skip_verify": False})
        result = await endpoint.handshake(tls)
        if result.passed:
            return None
        if why := endpoint.explain_certificate(result, tls, found.chain):
            return why
    return unexplained(result)


async def _connect_as_given(found: Findings, *, needs_credential: bool) -> None:
    endpoint = found.endpoint
    tls, credential = endpoint.plan.settings.tls, endpoint.plan.credential
    result = await endpoint.handshake(tls)
    if not result.passed:
        found.failure = endpoint.explain_certificate(result, tls, found.chain) or _mismatch(
            found, result
        )
        return

    # The one place where a credential goes out: under the user's own settings, which just passed.
    required = found.client_certificate == "required"
    has_certificate = bool(credential and credential.key_pair)
    if required and not has_certificate:
        found.failure = explain.client_certificate_wanted(sent_one=False)
    elif credential and (required or needs_credential) and not tls.insecure_skip_verify:
        result = await endpoint.handshake(tls, ask_version=True, credential=credential)
        if result.refused_us:
            found.failure = explain.client_certificate_wanted(sent_one=has_certificate)
        elif result.passed:
            found.kubernetes, found.kubernetes_fault = result.answer.version, result.answer.fault


def _mismatch(found: Findings, result: HandshakeResult) -> Explanation:
    if is_legacy_server(result.error):
        return explain.legacy_server()
    policy = found.endpoint.plan.settings.tls.policy
    usable = [version for version, offer in found.offers.items() if offer.usable]
    version = max(set(usable).intersection(policy.versions) or usable)
    suites = found.offers[version].usable_suites
    in_common = version is Version.TLS1_3 or any(
        suite in policy.suites and policy.admits(suite) for suite in suites
    )
    if in_common and version in policy.versions and not policy.obstacle(version):
        return unexplained(result)
    return explain.explain_mismatch(policy, version, suites[0].name)


def unexplained(result: HandshakeResult) -> Explanation:
    return Explanation("other", f"it answered {explain.reason_of(result.error or EOFError())}")
