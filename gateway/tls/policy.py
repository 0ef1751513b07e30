"""What one hop may negotiate, and the OpenSSL contexts that hold it to that."""

import contextlib
import functools
import os
import ssl
import tempfile
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from gateway.tls.certificates import KeyPair
from gateway.tls.chain_hook import on_peer_chain
from gateway.tls.suites import BY_NAME, SUITES, Suite
from gateway.tls.trust import Purpose, anchors_for
from gateway.tls.versions import Version, describe_range

CAN_CHOOSE_TLS13_SUITES = hasattr(ssl.SSLContext, "set_ciphersuites")  # Python 3.15
CONTEXTS_PER_BUNDLE = 256  # one for each peer certificate that was seen lately
_OP_LEGACY_SERVER_CONNECT = 0x4  # `ssl` names it from Python 3.12


@dataclass(frozen=True, slots=True)
class Policy:
    lowest: Version
    highest: Version
    suites: tuple[Suite, ...]
    security_level: int
    legacy_server: bool = False  # a server may lack RFC 5746

    def __str__(self) -> str:
        return describe_range(self.lowest, self.highest)

    @property
    def versions(self) -> list[Version]:
        return [version for version in Version if self.lowest <= version <= self.highest]

    def obstacle(self, version: Version, key_type: str = "") -> str | None:
        """The setting that keeps this version from ever being negotiated, if one does."""
        if version < Version.TLS1_2 and self.security_level > 0:
            return "securityLevel"
        usable = (s for s in self.suites if s.works_with(version) and self.admits(s, key_type))
        return None if version is Version.TLS1_3 or any(usable) else "cipherSuites"

    def admits(self, suite: Suite, key_type: str = "") -> bool:
        """Whether OpenSSL has this suite, and would use it at our level and with our key."""
        if suite.is_tls13:
            return True
        too_weak = (self.security_level >= 3 and "DHE_" not in suite.name) or (
            self.security_level >= 4 and ("_128_" in suite.name or suite.name.endswith("_SHA"))
        )
        return suite in available_suites() and key_type in suite.name and not too_weak


ANYTHING = Policy(Version.TLS1_0, Version.TLS1_3, SUITES, 0, legacy_server=True)


@functools.cache
def available_suites() -> frozenset[Suite]:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.set_ciphers("ALL:@SECLEVEL=0")
    return frozenset(BY_NAME[c["name"]] for c in context.get_ciphers() if c["name"] in BY_NAME)


def client_context(
    policy: Policy,
    trust: bytes | None,
    *,
    verify: bool = True,
    check_name: bool = True,
    allow_common_name: bool = False,
    identity: KeyPair | None = None,
    alpn: Sequence[str] = (),
    fast: bool = False,
) -> ssl.SSLContext:
    """A context toward a server. With no `trust`, the system's roots are trusted.

    A `fast` one can run on aiofastnet's own engine, and refuses a few chains that Go accepts.
    """

    def build(anchors: bytes | None) -> ssl.SSLContext:
        context = _context(ssl.PROTOCOL_TLS_CLIENT, policy, identity, alpn)
        context.check_hostname = verify and check_name
        context.hostname_checks_common_name = allow_common_name
        if policy.legacy_server:
            context.options |= _OP_LEGACY_SERVER_CONNECT
        if not verify:
            context.verify_mode = ssl.CERT_NONE
        elif anchors is None:
            context.load_default_certs()
        else:
            _load_anchors(context, anchors)
        return context

    if fast or not (verify and trust):
        return build(trust)
    return _verifying_as_go(build, trust, Purpose.SERVER, policy.security_level)


def server_context(
    policy: Policy,
    identity: KeyPair,
    *,
    alpn: Sequence[str] = (),
    client_trust: bytes | None = None,
    require_client: bool = False,
    tickets: bool = False,
) -> ssl.SSLContext:
    def build(anchors: bytes | None) -> ssl.SSLContext:
        context = _context(ssl.PROTOCOL_TLS_SERVER, policy, identity, alpn)
        if anchors:
            context.verify_mode = ssl.CERT_REQUIRED if require_client else ssl.CERT_OPTIONAL
            _load_anchors(context, anchors)
        if policy.lowest is Version.TLS1_3:  # all are sound, and the caller knows the cheapest
            context.options &= ~ssl.OP_CIPHER_SERVER_PREFERENCE
        context.num_tickets = int(tickets)
        if not tickets:
            context.options |= ssl.OP_NO_TICKET
        return context

    if not client_trust:
        return build(None)
    return _verifying_as_go(build, client_trust, Purpose.CLIENT, policy.security_level)


def _verifying_as_go(
    build: Callable[[bytes], ssl.SSLContext], bundle: bytes, purpose: Purpose, level: int
) -> ssl.SSLContext:
    context, cached = build(bundle), functools.lru_cache(CONTEXTS_PER_BUNDLE)(build)
    on_peer_chain(context, lambda chain: cached(anchors_for(chain, bundle, purpose, level)))
    return context


def _load_anchors(context: ssl.SSLContext, anchors: bytes) -> None:
    if anchors.startswith(b"-----BEGIN TRUSTED"):
        with _as_file(anchors) as path:
            context.load_verify_locations(path)
    else:
        context.load_verify_locations(cadata=anchors.decode())


def _context(
    side: ssl._SSLMethod, policy: Policy, identity: KeyPair | None, alpn: Sequence[str]
) -> ssl.SSLContext:
    context = ssl.SSLContext(side)
    # As in Go: any certificate of the bundle is an anchor, and none is held to X509_STRICT.
    context.verify_flags = ssl.VERIFY_X509_PARTIAL_CHAIN | ssl.VERIFY_X509_TRUSTED_FIRST
    context.options |= ssl.OP_NO_RENEGOTIATION

    older = [s.openssl for s in policy.suites if not s.is_tls13 and s in available_suites()]
    # OpenSSL refuses an empty list, so "no suite before 1.3" is said with the version.
    context.set_ciphers(f"{':'.join(older) or 'ECDHE+AESGCM'}:@SECLEVEL={policy.security_level}")
    newer = [suite.openssl for suite in policy.suites if suite.is_tls13]
    if newer and CAN_CHOOSE_TLS13_SUITES:
        context.set_ciphersuites(":".join(newer))  # type: ignore[attr-defined]
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        context.minimum_version = (policy.lowest if older else Version.TLS1_3).wire
        context.maximum_version = policy.highest.wire

    if alpn:
        context.set_alpn_protocols(alpn)
    if identity:
        with _as_file(identity.chain + identity.key) as path:
            context.load_cert_chain(path)
    return context


@contextlib.contextmanager
def _as_file(contents: bytes) -> Iterator[str]:
    """`ssl` loads keys and marked anchors only from files. If it can be, this is in memory."""
    if hasattr(os, "memfd_create") and os.access("/proc/self/fd", os.R_OK):
        with os.fdopen(os.memfd_create("key"), "wb", buffering=0) as memory:
            memory.write(contents)
            yield f"/proc/self/fd/{memory.fileno()}"
    else:
        with tempfile.NamedTemporaryFile(buffering=0) as file:
            file.write(contents)
            yield file.name
