"""Why an exchange broke, and whose fault that is. Retries, health and metrics depend on both."""

import enum
from collections.abc import Callable

import structlog

log = structlog.get_logger()


class Side(enum.StrEnum):
    CALLER = "caller"
    MEMBER = "member"  # or a proxy on the way to it
    GATEWAY = "gateway"


class Cause(enum.StrEnum):
    """The values appear in metrics and logs, so they never change."""

    BAD_REQUEST = "bad_request"
    CALLER_LEFT = "caller_left"
    CLIENT_CERTIFICATE = "client_certificate"  # ours cannot be loaded
    CLOSED = "closed"
    CREDENTIAL = "credential"
    HTTP = "http"
    IDENTITY = "identity"
    INTERNAL = "internal"
    NO_ENDPOINT = "no_endpoint"
    NOT_MEMBER = "not_member"
    OVERLOAD = "overload"
    PROXY = "proxy"
    REFUSED = "refused"
    SHUTDOWN = "shutdown"
    SLOW_CALLER = "slow_caller"
    TIMEOUT = "timeout"
    TOO_LARGE = "too_large"
    TRANSLATE = "translate"
    UNKNOWN_CLUSTER = "unknown_cluster"
    UNREACHABLE = "unreachable"

    # A failed handshake with a member: "tls_" and the cause of its `tls.explain.Explanation`.
    TLS_CERTIFICATE = "tls_certificate"
    TLS_CIPHER = "tls_cipher"
    TLS_CLIENT_CERTIFICATE = "tls_client_certificate"
    TLS_CLOSED = "tls_closed"
    TLS_EXPIRED = "tls_expired"
    TLS_LOOP = "tls_loop"
    TLS_NAME = "tls_name"
    TLS_NOT_TLS = "tls_not_tls"
    TLS_OTHER = "tls_other"
    TLS_UNKNOWN_CA = "tls_unknown_ca"
    TLS_VERSION = "tls_version"
    TLS_WEAK = "tls_weak"

    @property
    def is_tls(self) -> bool:
        return self.startswith("tls_")


_GATEWAY_CAUSES = frozenset(
    {
        Cause.CLIENT_CERTIFICATE,
        Cause.CREDENTIAL,
        Cause.INTERNAL,
        Cause.OVERLOAD,
        Cause.SHUTDOWN,
        Cause.UNKNOWN_CLUSTER,
    }
)


class Failure(Exception):
    """The message is for users, so it never holds a credential.

    A message with particulars of the fleet, such as an address, a path or anything from a
    certificate, needs a `public` one beside it: the cause and the setting, for any caller to read.
    """

    def __init__(
        self,
        message: str,
        status: int = 502,
        *,
        cause: Cause = Cause.HTTP,
        unprocessed: bool = False,
        public: str = "",
    ) -> None:
        super().__init__(message)
        self.message = message
        self.public = public or message
        self.status = status
        self.cause = cause
        self.unprocessed = unprocessed  # the member provably did not act on the request

    def reworded(self, change: Callable[[str], str]) -> "Failure":
        """A copy if anything changes, since several requests may share one failure."""
        message, public = change(self.message), change(self.public)
        if (message, public) == (self.message, self.public):
            return self
        return Failure(
            message, self.status, cause=self.cause, unprocessed=self.unprocessed, public=public
        )

    @property
    def side(self) -> Side:
        """Who is at fault. Something too large is the caller's with a 4xx, else the member's."""
        if self.cause in _GATEWAY_CAUSES:
            return Side.GATEWAY
        return Side.CALLER if self.status < 500 else Side.MEMBER


def perhaps_done(message: str) -> str:
    """For a write that broke after it was sent."""
    return f"{message}. It may have taken effect, so it was not sent again"


def caller_left() -> Failure:
    return Failure("the caller went away", 499, cause=Cause.CALLER_LEFT)


def out_of_memory() -> Failure:
    message = "the gateway's memory budget is used up; try again, or raise limits.memoryBytes"
    return Failure(message, 429, cause=Cause.OVERLOAD)


def internal_error() -> Failure:
    """Logs the exception that is being handled."""
    log.exception("request failed inside the gateway")
    return Failure("an internal error; see the gateway's log", 500, cause=Cause.INTERNAL)
