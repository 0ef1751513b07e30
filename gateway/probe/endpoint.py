"""One endpoint under a probe: handshakes with it, made as the gateway would make them."""

import contextlib
import functools
import ssl
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from cryptography import x509

from gateway.config.schema import MemberTls
from gateway.config.values import Server, is_ip
from gateway.credentials.credential import Credential
from gateway.http.failures import Failure
from gateway.members.connector import Connector
from gateway.members.inspection import HandshakeResult, Inspector
from gateway.members.version import version_request
from gateway.plan.advice import advise
from gateway.plan.model import ClusterPlan
from gateway.tls import certificates, explain
from gateway.tls.explain import Explanation
from gateway.tls.policy import client_context

_ADDRESS_MISMATCH = 64  # OpenSSL's X509_V_ERR_IP_ADDRESS_MISMATCH


class Unreachable(Exception):
    """No byte can be sent to the endpoint. The message says why."""


@dataclass
class ProbedEndpoint:
    server: Server
    plan: ClusterPlan
    timeout: float  # for connecting, and again for each answer

    @property
    def name(self) -> str:
        return self.plan.settings.tls.server_name or self.server.host

    @functools.cached_property
    def connector(self) -> Connector:
        return Connector(self.server, self.plan)

    @contextlib.contextmanager
    def inspector(self, name: str | None = None) -> Iterator[Inspector]:
        """Turns a failure to connect into Unreachable."""
        try:
            yield Inspector(self.connector, name or self.name, self.timeout)
        except Failure as failure:
            raise Unreachable(advise(self.plan.settings, failure).message) from None
        except TimeoutError:
            first_hop = self.plan.settings.proxy_url or self.server
            what = f"{first_hop} did not take the connection in {self.timeout:g}s"
            raise Unreachable(f"{what}; check the address, or raise --timeout") from None

    async def handshake(
        self,
        tls: MemberTls,
        *,
        alpn: Sequence[str] = (),
        ask_version: bool = False,
        credential: Credential | None = None,
    ) -> HandshakeResult:
        """The credential is used only if `tls` verifies the server. Raises Unreachable."""
        verify = not tls.insecure_skip_verify
        credential = credential if verify else None
        name = tls.server_name or self.server.host
        we_check_name = verify and tls.allow_common_name and is_ip(name)
        try:
            context = client_context(
                tls.policy,
                tls.ca_data or self.plan.trust,
                verify=verify,
                check_name=not we_check_name,
                allow_common_name=tls.allow_common_name,
                identity=credential.key_pair if credential else None,
                alpn=alpn,
            )
        except ssl.SSLError as error:
            return HandshakeResult(error)

        def check_name(connection: ssl.SSLObject) -> None:
            """OpenSSL never compares an address with the common name."""
            if we_check_name:
                leaf = x509.load_der_x509_certificate(connection.getpeercert(True) or b"")
                names = certificates.alternative_names(leaf) or [certificates.common_name(leaf)]
                if name not in names:
                    error = ssl.SSLCertVerificationError()
                    error.verify_code, error.verify_message = _ADDRESS_MISMATCH, "wrong address"
                    raise error

        request = version_request(self.server, credential.headers if credential else ())
        with self.inspector(name) as inspector:
            return await inspector.handshake(context, request if ask_version else b"", check_name)

    def explain_certificate(
        self, result: HandshakeResult, tls: MemberTls, chain: Sequence[x509.Certificate]
    ) -> Explanation | None:
        """None if the certificate was not the trouble. `chain` is from an unverified handshake."""
        if not isinstance(result.error, ssl.SSLCertVerificationError):
            return None
        trust, name = tls.ca_data or self.plan.trust, tls.server_name or self.server.host
        trusted = certificates.readable(trust)
        return explain.explain_certificate(result.error, chain, trusted, name, tls.security_level)
