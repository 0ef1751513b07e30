"""From an offer to OpenSSL's settings."""

import ssl
import warnings
from typing import NoReturn

from gateway.bench.groups import is_post_quantum
from gateway.bench.plan import TlsOffer
from gateway.errors import UsageError
from gateway.tls.suites import Suite, default_suites
from gateway.tls.versions import Version


def openssl_config(offer: TlsOffer) -> str | None:
    """A file for OPENSSL_CONF, if the offer names groups or TLS 1.3 suites.

    Before Python 3.15 these two can be set in no other way, and only as a process starts.
    """
    settings = []
    if suites := [suite.openssl for suite in offer.suites if suite.is_tls13]:
        settings.append(f"Ciphersuites = {':'.join(suites)}")
    if groups := list(offer.groups):
        if is_post_quantum(groups[0]):
            # A star asks for a key share. Like Go, send a second for servers that lack the first.
            groups[:2] = [f"*{group}" for group in groups[:2]]
        settings.append(f"Groups = {':'.join(groups)}")
    if not settings:
        return None
    sections = ["openssl_conf = init", "[init]", "ssl_conf = ssl", "[ssl]", "system_default = tls"]
    return "\n".join([*sections, "[tls]", *settings, ""])


def client_context(offer: TlsOffer) -> ssl.SSLContext:
    if any(map(is_post_quantum, offer.groups)) and ssl.OPENSSL_VERSION_INFO < (3, 5):
        raise UsageError(
            f"post-quantum groups need a Python with OpenSSL 3.5; this has {ssl.OPENSSL_VERSION}"
        )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # old versions are there to measure
        context.minimum_version = offer.lowest.wire
        context.maximum_version = offer.highest.wire
    _set_suites(context, offer)
    context.set_alpn_protocols(offer.alpn)
    _set_trust(context, offer)
    _set_identity(context, offer)
    return context


def can_offer(suite: Suite) -> bool:
    """Builds of OpenSSL leave out different suites."""
    try:
        if not suite.is_tls13:
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).set_ciphers(suite.openssl)
    except ssl.SSLError:
        return False
    return True


def _set_suites(context: ssl.SSLContext, offer: TlsOffer) -> None:
    for suite in offer.suites:
        if not can_offer(suite):
            raise UsageError(f"{ssl.OPENSSL_VERSION} lacks {suite.name}; take it out of --suites")
    names = [s.openssl for s in offer.suites or default_suites(offer.lowest) if not s.is_tls13]
    if offer.lowest < Version.TLS1_2:
        names.append("@SECLEVEL=0")  # these versions sign with SHA-1, which no other level allows
    if names:
        context.set_ciphers(":".join(names))


def _set_trust(context: ssl.SSLContext, offer: TlsOffer) -> None:
    if offer.insecure:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
        return
    if offer.ca_file is None:
        context.load_default_certs()
        return
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # as in Go, an intermediate will do
    try:
        context.load_verify_locations(offer.ca_file)
    except ssl.SSLError:
        raise UsageError(f"--ca-file {offer.ca_file} holds no PEM certificate") from None
    except OSError as error:
        raise UsageError(f"--ca-file {offer.ca_file}: {error.strerror}") from None


def _set_identity(context: ssl.SSLContext, offer: TlsOffer) -> None:
    def refuse_to_prompt() -> NoReturn:
        raise UsageError("the client key is encrypted; decrypt it with `openssl pkey`")

    if offer.cert_file is None:
        return
    files = f"{offer.cert_file} and {offer.key_file}" if offer.key_file else offer.cert_file
    try:
        context.load_cert_chain(offer.cert_file, offer.key_file, refuse_to_prompt)
    except ssl.SSLError:
        raise UsageError(
            f"found no PEM certificate with its key in {files}; check --cert-file and --key-file"
        ) from None
    except OSError as error:
        raise UsageError(f"cannot read {files}: {error.strerror}") from None
