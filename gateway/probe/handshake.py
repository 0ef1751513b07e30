"""One real handshake, made as the gateway would make it, and what it showed."""

import ssl
from collections.abc import Sequence
from dataclasses import dataclass, field

import trio
from cryptography import x509

from gateway.config.schema import MemberTls
from gateway.config.values import is_ip
from gateway.credentials.credential import Credential
from gateway.members.version import VersionAnswer, version_request
from gateway.probe.route import ProbeRoute
from gateway.tls import certificates, explain
from gateway.tls.explain import Explanation
from gateway.tls.layer import peer_chain
from gateway.tls.policy import client_context
from gateway.tls.versions import Version

_HANDSHAKE = 22
_TICKET, _CERTIFICATE, _CERTIFICATE_REQUEST = 4, 11, 13


@dataclass
class Handshake:
    error: BaseException | None = None
    wrong_name: bool = False  # by our own check, which is for addresses in a common name
    version: str = ""
    protocol: str | None = None
    chain: list[x509.Certificate] = field(default_factory=list)
    answer: VersionAnswer = field(default_factory=VersionAnswer)
    _tls: ssl.SSLObject | None = None
    _messages: set[tuple[str, int]] = field(default_factory=set)

    @property
    def asked_for_certificate(self) -> bool:
        return ("read", _CERTIFICATE_REQUEST) in self._messages

    @property
    def refused_us(self) -> bool:
        """We accepted the server, and it ended the connection over our certificate, or its lack."""
        if ("write", _CERTIFICATE) not in self._messages or isinstance(self.error, TimeoutError):
            return False
        if self.version == Version.TLS1_3:  # here the client is done before the server has judged
            welcomed = self.answer.size or ("read", _TICKET) in self._messages
            return self.answer.done and not welcomed
        return self.error is not None

    @property
    def passed(self) -> bool:
        """Whether we accepted the server."""
        return (self.error is None or self.refused_us) and not self.wrong_name

    def record(
        self, tls: ssl.SSLObject, way: str, _: int, kind: int, message: int, __: bytes
    ) -> None:
        self._tls = tls
        if kind == _HANDSHAKE:
            self._messages.add((way, message))

    def explain_certificate(
        self, chain: Sequence[x509.Certificate], tls: MemberTls, route: ProbeRoute
    ) -> Explanation | None:
        """None if the certificate was not the trouble. OpenSSL keeps no chain that it refuses."""
        name = tls.server_name or route.server.host
        if self.wrong_name and self.chain:
            return explain.explain_name(self.chain[0], name)
        if not isinstance(self.error, ssl.SSLCertVerificationError):
            return None
        trust = tls.ca_data or route.plan.trust
        trusted = x509.load_pem_x509_certificates(trust) if trust else []
        return explain.explain_certificate(self.error, chain, trusted, name, tls.security_level)


async def shake_hands(
    route: ProbeRoute,
    tls: MemberTls,
    *,
    alpn: Sequence[str] = (),
    ask: bool = False,
    credential: Credential | None = None,
) -> Handshake:
    """With `ask`, go on to ask for the Kubernetes version. Raises Unreachable."""
    verify = not tls.insecure_skip_verify
    if not verify:
        credential = None
    name = tls.server_name or route.server.host
    we_check_name = verify and tls.allow_common_name and is_ip(name)
    seen = Handshake()
    try:
        context = client_context(
            tls.policy,
            tls.ca_data or route.plan.trust,
            verify=verify,
            check_name=not we_check_name,
            allow_common_name=tls.allow_common_name,
            identity=credential.key_pair if credential else None,
            alpn=alpn,
        )
    except ssl.SSLError as error:
        return Handshake(error)
    # Python has no public way to learn that a server asked for a certificate.
    context._msg_callback = seen.record  # type: ignore[attr-defined]

    async with route.connect() as raw:
        stream = trio.SSLStream(raw, context, server_hostname=name, https_compatible=True)
        try:
            with trio.fail_after(route.timeout):
                await stream.do_handshake()
        except trio.TooSlowError:
            seen.error = TimeoutError()
        except trio.BrokenResourceError as error:
            seen.error = error.__cause__ or error
        seen.chain = peer_chain(seen._tls) if seen._tls else []
        seen.wrong_name = we_check_name and seen.passed and name not in _names(seen.chain)
        if seen.error is None:
            seen.version = (stream.version() or "").removeprefix("TLSv")
            seen.protocol = stream.selected_alpn_protocol()
            if ask and not seen.wrong_name:
                request = version_request(route.server, credential.headers if credential else ())
                await _ask(stream, request, seen.answer, route.timeout)
    return seen


def _names(chain: Sequence[x509.Certificate]) -> list[str]:
    if not chain:
        return []
    return certificates.alternative_names(chain[0]) or [certificates.common_name(chain[0])]


async def _ask(
    stream: trio.abc.Stream, request: bytes, answer: VersionAnswer, timeout: float
) -> None:
    with trio.move_on_after(timeout):
        try:
            await stream.send_all(request)
            while not answer.done:
                answer.feed(bytes(await stream.receive_some()))
        except trio.BrokenResourceError:
            answer.feed(b"")
