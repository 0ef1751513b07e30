"""When the gateway's own credential for Karmada runs out."""

import base64
import contextlib
from datetime import UTC, datetime, timedelta

import orjson

from gateway.karmada.client.api import Api
from gateway.karmada.model.problems import MemberProblem
from gateway.tls.certificates import timestamp

# Notice is given for half of a credential's lifetime, within these bounds.
MIN_NOTICE = timedelta(minutes=30)
MAX_NOTICE = timedelta(days=14)
NEW_TOKEN = "kubectl create token skewgate -n karmada-system --duration 8760h"


def credential_problem(api: Api) -> MemberProblem | None:
    """Raises ConfigError. An exec plug-in renews its own answer, so it never has this problem."""
    user, credential, now = api.context().user, api.credential(), datetime.now(UTC)
    periods = [_token_period(credential.token, now)]
    if pair := credential.key_pair:
        periods.append((pair.leaf.not_valid_before_utc, pair.leaf.not_valid_after_utc))
    for start, end in filter(None, periods):
        notice = min(max((end - start) / 2, MIN_NOTICE), MAX_NOTICE)
        if user and "tokenFile" in user.values and end - start < timedelta(days=1):
            notice = timedelta()  # a projected token, which the kubelet renews late in its life
        if end - now <= notice:
            return MemberProblem(
                "credentialExpiring",
                f"the credential for karmada-apiserver {'expires' if now < end else 'expired'} at "
                f"{timestamp(end)}; without it the gateway misses changes to Clusters, and "
                "starts with none",
                f"{NEW_TOKEN}  # and put it in the gateway's kubeconfig",
            )
    return None


def _token_period(token: str, now: datetime) -> tuple[datetime, datetime] | None:
    """From its claims, if this is a JWT that expires. Its signature is the server's to check."""
    with contextlib.suppress(ValueError, LookupError, TypeError, OverflowError, OSError):
        claims = orjson.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
        end = datetime.fromtimestamp(claims["exp"], UTC)
        issued = claims.get("iat")
        return datetime.fromtimestamp(issued, UTC) if issued else now - 2 * MAX_NOTICE, end
    return None
