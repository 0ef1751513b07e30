"""Who a caller's verified certificate says it is, and whether it may use our credential."""

import functools
import time
from dataclasses import dataclass

from cryptography import x509

from gateway.config.schema import Auth
from gateway.http.failures import Cause, Failure
from gateway.tls import certificates


@dataclass(frozen=True, slots=True)
class Identity:
    """What a verified client certificate says, read as an API server reads it."""

    user: str
    groups: tuple[str, ...]
    expires: float


@functools.lru_cache(maxsize=1024)
def read_identity(verified: bytes) -> Identity:
    try:
        certificate = x509.load_der_x509_certificate(verified)
        groups = tuple(certificates.organizations(certificate))
        expires = certificate.not_valid_after_utc.timestamp()
        return Identity(certificates.common_name(certificate), groups, expires)
    except certificates.UNREADABLE:  # OpenSSL reads what cryptography will not
        return Identity("", (), float("inf"))


def refusal(status: int, message: str) -> Failure:
    return Failure(message, status, cause=Cause.IDENTITY)


def is_plain(name: str) -> bool:
    """A header's value loses its outer spaces, and " admin" must not become "admin"."""
    return bool(name) and name.isprintable() and name == name.strip()


def is_authenticated(caller: Identity | None, auth: Auth) -> bool:
    """Whether the gateway itself knows this caller, and lets it use a cluster with this `auth`."""
    if caller is None:
        return False
    try:
        check_caller(caller, auth)
    except Failure:
        return False
    return True


def check_caller(caller: Identity, auth: Auth) -> None:
    """Raises Failure unless this caller may use the gateway's credential."""
    # A connection can outlive the certificate that opened it.
    if caller.expires < time.time():
        raise refusal(401, "the client certificate has expired; get a new one")
    if not all(map(is_plain, (caller.user, *caller.groups))):
        raise refusal(401, "the client certificate's CN or O is empty or not plain; reissue it")
    allowed = auth.allowed_names
    if allowed is not None and caller.user not in allowed:
        raise refusal(403, f'"{caller.user}" is not among auth.allowedNames; add it there')
