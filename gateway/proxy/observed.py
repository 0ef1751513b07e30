"""What is known of an exchange, and of the connection that it came on."""

from dataclasses import dataclass
from typing import Protocol

from gateway.http.messages import Negotiated, Request, Response
from gateway.kube.api.request_info import RequestInfo
from gateway.members.admission import Admission
from gateway.proxy.cluster import ServedCluster
from gateway.proxy.identity import Identity
from gateway.proxy.routes import Site


@dataclass(slots=True, eq=False)
class CallerInfo:
    """What we know of the connection that a request came on."""

    address: str
    negotiated: Negotiated
    server_name: str = ""
    site: Site | str | None = None  # the member that the caller takes us for, or its cluster's name
    identity: Identity | None = None
    has_proven_token: bool = False  # a member has accepted one that it sent
    noted_by: Admission | None = None  # which has learned what it can from this connection

    @property
    def verified_name(self) -> str:
        return self.identity.user if self.identity else ""


class Observed(Protocol):
    """An exchange, as far as metrics and the access log need to know it."""

    caller_info: CallerInfo
    cluster: ServedCluster | None
    request: Request
    info: RequestInfo
    response: Response | None
    began: float
