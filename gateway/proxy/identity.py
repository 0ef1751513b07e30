"""Who a request is sent as. This is the only place that gives out the gateway's credential."""

import functools
import time
from dataclasses import dataclass

from cryptography import x509

from gateway.config.schema import Auth
from gateway.credentials.credential import Credential
from gateway.http.failures import Cause, Failure
from gateway.http.messages import Header, Request, header
from gateway.plan.model import ClusterPlan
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


def earned_credential(caller: Identity, plan: ClusterPlan) -> Credential:
    check_caller(caller, plan.settings.auth)
    if plan.credential is None:
        message = f"the gateway has no credential: {plan.credential_fault}"
        raise Failure(message, 503, cause=Cause.CREDENTIAL)
    return plan.credential


def act_for(caller: Identity | None, request: Request, plan: ClusterPlan) -> None:
    """Give the request our credential if its caller has earned it. Raises Failure.

    Anyone with a token, and anyone without a certificate, goes to the member as they came.
    """
    if caller is None or header(request.headers, b"authorization") is not None:
        return
    credential = earned_credential(caller, plan)
    added = credential.headers
    if plan.settings.auth.mode == "impersonate":
        added += _impersonation(caller)

    names = [name.lower() for name, _ in request.headers]
    is_narrowed = plan.settings.auth.mode == "impersonate" or credential.impersonation
    if is_narrowed and any(name.startswith(b"impersonate-") for name in names):
        # The member would judge this by the gateway's rights, not by the caller's.
        raise refusal(403, "a client certificate cannot impersonate here; use a token for --as")
    # If our certificate were a front proxy's, the member would believe X-Remote-User.
    own = zip(names, request.headers, strict=True)
    request.headers = [field for name, field in own if not name.startswith(b"x-remote-")] + added
    request.privileged = True


def _impersonation(caller: Identity) -> list[Header]:
    groups = [(b"Impersonate-Group", group.encode()) for group in caller.groups]
    return [(b"Impersonate-User", caller.user.encode()), *groups]
