"""Everything that one endpoint will tell."""

import contextlib
from dataclasses import dataclass, field

import trio
from cryptography import x509

from gateway.config.schema import MemberTls
from gateway.probe.handshake import Handshake, shake_hands
from gateway.probe.hello import HelloReply, client_hello, read_answer
from gateway.probe.route import ProbeRoute, Unreachable
from gateway.tls import explain
from gateway.tls.explain import Explanation
from gateway.tls.policy import available_suites
from gateway.tls.records import NotTls
from gateway.tls.suites import SUITES, Suite
from gateway.tls.versions import Version

PROTOCOLS = ("h2", "http/1.1")


@dataclass
class Offer:
    """What became of offering one version."""

    suites: list[Suite] = field(default_factory=list)  # accepted, in the order the server chose
    refusal: str = ""  # how it took the rest
    silent: bool = False  # no answer is no refusal, so `suites` may be incomplete
    usable: bool = False  # this machine's OpenSSL can finish a handshake

    @property
    def usable_suites(self) -> list[Suite]:
        return [suite for suite in self.suites if self.usable and suite in available_suites()]


@dataclass
class Findings:
    route: ProbeRoute
    fault: str = ""  # why it is not known to speak TLS
    offers: dict[Version, Offer] = field(default_factory=dict)
    protocols: list[str] = field(default_factory=list)
    chain: list[x509.Certificate] = field(default_factory=list)
    distrust: Explanation | None = None  # why the chain does not verify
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


async def survey(route: ProbeRoute) -> Findings:
    found = Findings(route, offers={version: Offer() for version in Version})
    try:
        async with trio.open_nursery() as nursery:
            for version, offer in found.offers.items():
                nursery.start_soon(_scan, route, version, offer)
        if found.best:
            await _examine(found, found.best)
        elif not found.versions:
            found.fault = _why_no_tls(found.offers[Version.TLS1_2], route)
    except* Unreachable as group:
        found = Findings(route, str(group.exceptions[0]))
    except* NotTls:
        found = Findings(route, explain.not_tls().text)
    return found


def _why_no_tls(offer: Offer, route: ProbeRoute) -> str:
    if offer.silent:
        what = f"it takes the connection, and does not answer TLS in {route.timeout:g}s"
        return f"{what}; check the port, or raise --timeout"
    what = f"it takes no TLS version or suite that skewgate knows (it {offer.refusal})"
    return f"{what}; check the port and the server name"


async def _scan(route: ProbeRoute, version: Version, offer: Offer) -> None:
    """Offer every suite, take out the one that the server chose, and ask again."""
    left = [suite for suite in SUITES if suite.works_with(version)]
    while left:
        answer = await _say_hello(route, version, left)
        if answer is None or answer.suite is None:
            offer.refusal, offer.silent = answer.refusal if answer else "", answer is None
            break
        offer.suites.append(answer.suite)
        left.remove(answer.suite)
    if available_suites().intersection(offer.suites):
        offer.usable = (await shake_hands(route, _unverified(route, version))).passed


async def _say_hello(route: ProbeRoute, version: Version, suites: list[Suite]) -> HelloReply | None:
    """None: no answer in time."""
    async with route.connect() as stream:
        with trio.move_on_after(route.timeout):
            with contextlib.suppress(trio.BrokenResourceError):
                await stream.send_all(client_hello(version, suites, route.name))
                received = b""
                async for data in stream:
                    received += data
                    if answer := read_answer(received, version, suites):
                        return answer
            return HelloReply(refusal="closes the connection")
    return None


def _unverified(route: ProbeRoute, version: Version) -> MemberTls:
    wide = {"min_version": version, "max_version": version, "cipher_suites": SUITES}
    unverified = {"security_level": 0, "insecure_skip_verify": True}
    return route.plan.settings.tls.model_copy(update=wide | unverified)


async def _examine(found: Findings, best: Version) -> None:
    route = found.route
    anything = _unverified(route, best)
    for protocol in PROTOCOLS:
        if (await shake_hands(route, anything, alpn=[protocol])).protocol:
            found.protocols.append(protocol)

    seen = await shake_hands(route, anything, ask=True)
    found.chain = seen.chain
    found.kubernetes, found.kubernetes_fault = seen.answer.version, seen.answer.fault
    if seen.refused_us:
        found.client_certificate = "required"
        found.kubernetes_fault = "it demands a client certificate"
    else:
        found.client_certificate = "optional" if seen.asked_for_certificate else "notAsked"

    found.distrust = await _verify(found, anything)
    await _connect_as_given(found, turned_away=seen.answer.status in (401, 403))


async def _verify(found: Findings, anything: MemberTls) -> Explanation | None:
    """Judge the chain alone, by the given CA, name and level, whatever the version and suite."""
    route = found.route
    # TLS 1.0, or a small key exchange, stops a handshake short of the chain at any other level.
    for level in dict.fromkeys((route.plan.settings.tls.security_level, 0)):
        tls = anything.model_copy(update={"security_level": level, "insecure_skip_verify": False})
        seen = await shake_hands(route, tls)
        if seen.passed:
            return None
        if why := seen.explain_certificate(found.chain, tls, route):
            return why
    return unexplained(seen)


async def _connect_as_given(found: Findings, *, turned_away: bool) -> None:
    route = found.route
    tls, credential = route.plan.settings.tls, route.plan.credential
    seen = await shake_hands(route, tls)
    if not seen.passed:
        found.failure = seen.explain_certificate(found.chain, tls, route) or _mismatch(found, seen)
        return

    # The one place where a credential goes out: under the user's own settings, which just passed.
    required = found.client_certificate == "required"
    has_certificate = bool(credential and credential.key_pair)
    if required and not has_certificate:
        found.failure = explain.client_certificate_wanted(sent_one=False)
    elif credential and (required or turned_away) and not tls.insecure_skip_verify:
        seen = await shake_hands(route, tls, ask=True, credential=credential)
        if seen.refused_us:
            found.failure = explain.client_certificate_wanted(sent_one=has_certificate)
        elif seen.passed:
            found.kubernetes, found.kubernetes_fault = seen.answer.version, seen.answer.fault


def _mismatch(found: Findings, seen: Handshake) -> Explanation:
    policy = found.route.plan.settings.tls.policy
    usable = [version for version, offer in found.offers.items() if offer.usable]
    version = max(set(usable).intersection(policy.versions) or usable)
    suites = found.offers[version].usable_suites
    in_common = version is Version.TLS1_3 or any(
        suite in policy.suites and policy.admits(suite) for suite in suites
    )
    if in_common and version in policy.versions and not policy.obstacle(version):
        return unexplained(seen)
    return explain.explain_mismatch(policy, version, suites[0].name)


def unexplained(seen: Handshake) -> Explanation:
    return Explanation("other", f"it answered {explain.reason_of(seen.error or EOFError())}")
