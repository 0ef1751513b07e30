"""Which requests count as one caller's, when a cluster's limits have to be shared.

A flow has three levels. Each level only divides the share of the one above it, so nothing that a
caller can invent gets it more:

1. The credential: a token that the member has accepted, or a client certificate that we verified.
   All other requests are strangers', and together they count as one caller.
2. The address. Karmada and a stranger may have the same one.
3. The impersonated user, under a credential. Karmada's proxy sends one token for all its users.

Hazards:
- A member accepts many spellings of one token, and serves any other Authorization as anonymous.
- A front may answer /healthz or /version whatever the token, so only resources prove one.
"""

import functools
import hashlib
from collections import OrderedDict
from ipaddress import ip_network
from typing import NamedTuple

from gateway.http.messages import Request, header

MAX_TOKENS = 4096  # for each cluster
MAX_USER_BYTES = 256

STRANGERS = b""  # as a credential


class Flow(NamedTuple):
    credential: bytes  # a token's digest, or a certificate's name
    network: str
    user: bytes

    def __str__(self) -> str:
        """For the status page, so without even the digest."""
        if self.credential == STRANGERS:
            who = "a caller with no accepted credential"
        else:
            who = f'user "{self.user.decode(errors="replace")}"' if self.user else "a known caller"
        return f"{who} at {self.network}" if self.network else who


class Flows:
    """Tells a request's flow, by the tokens that one member has accepted."""

    def __init__(self) -> None:
        self._accepted: OrderedDict[bytes, None] = OrderedDict()  # digests, the latest last

    def of(self, request: Request) -> Flow:
        sender = request.caller
        network = _network(sender.address) if sender else ""
        if (credential := token_digest(request)) not in self._accepted:
            if not (sender and sender.verified_name):
                return Flow(STRANGERS, network, b"")
            credential = b"CN=" + sender.verified_name.encode()
        user = header(request.headers, b"impersonate-user") or b""
        return Flow(credential, network, user[:MAX_USER_BYTES])

    def accept(self, request: Request) -> bool:
        """The member has served a resource to this request. False if it has no token."""
        if digest := token_digest(request):
            self._accepted[digest] = None
            self._accepted.move_to_end(digest)
            if len(self._accepted) > MAX_TOKENS:
                self._accepted.popitem(last=False)
        return bool(digest)

    def reject(self, request: Request) -> None:
        self._accepted.pop(token_digest(request), None)


def token_digest(request: Request) -> bytes:
    """Of the caller's own bearer token, read as an API server reads it. Empty if there is none."""
    value = b"" if request.privileged else header(request.headers, b"authorization") or b""
    # Go also trims Unicode's spaces, and would take a token of nothing else for no token.
    scheme, _, rest = value.decode(errors="replace").strip().partition(" ")
    token = rest.partition(" ")[0]
    return hashlib.sha256(token.encode()).digest() if token and scheme.lower() == "bearer" else b""


@functools.lru_cache(maxsize=1024)
def _network(address: str) -> str:
    """Whoever has one IPv6 address usually has its whole /64."""
    return str(ip_network((address.partition("%")[0], 64), False)) if ":" in address else address
