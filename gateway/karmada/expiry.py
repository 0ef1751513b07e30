"""When the gateway's own credential for Karmada runs out."""

import base64
import contextlib
from datetime import UTC, datetime, timedelta

import orjson

from gateway.karmada.api import Api
from gateway.karmada.problems import MemberProblem
from gateway.tls.certificates import timestamp

NOTICE = timedelta(days=14)
NEW_TOKEN = "kubectl create token skewgate -n karmada-system --duration 8760h"


def credential_problem(api: Api) -> MemberProblem | None:
    """A token file is renewed by whoever writes it, so it counts only once it has expired."""
    context, credential = api.context(), api.credential()
    from_token_file = context.user is not None and "tokenFile" in context.user.values
    expiries = [_token_expiry(credential.token)]
    if credential.key_pair:
        expiries.append(credential.key_pair.leaf.not_valid_after_utc)
    expires, now = min(filter(None, expiries), default=None), datetime.now(UTC)
    if expires is None or expires - now > (timedelta() if from_token_file else NOTICE):
        return None
    tense = "expired" if expires <= now else "expires"
    return MemberProblem(
        "credentialExpiring",
        f"the credential for karmada-apiserver {tense} at {timestamp(expires)}; "
        "without it the gateway misses changes to Clusters, and starts with none",
        f"{NEW_TOKEN}  # and put it in the gateway's kubeconfig",
    )


def _token_expiry(token: str) -> datetime | None:
    """The `exp` claim, if this is a JWT. Its signature is the server's to check."""
    with contextlib.suppress(ValueError, LookupError, TypeError, OverflowError, OSError):
        claims = orjson.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
        return datetime.fromtimestamp(claims["exp"], UTC)
    return None
