"""Who a request is sent as. This is the only place that gives out the gateway's credential.

Anyone with a token, and anyone without a certificate, goes to the member as they came. So only a
verified caller can make a plug-in run, and only a 401 for our own credential runs it again.
"""

import functools
import time
from collections.abc import Callable

from gateway.credentials.cache import CredentialSource
from gateway.credentials.credential import Credential
from gateway.credentials.plugins import PluginError
from gateway.http.failures import Cause, Failure
from gateway.http.held import HeldRequest
from gateway.http.messages import Header, Request, Response, header
from gateway.http.stream import CLOSED, Handler, Relay, Reply, Stream
from gateway.members.member import Member
from gateway.plan.model import ClusterPlan
from gateway.proxy import impersonation
from gateway.proxy.identity import Identity, check_caller, refusal

# How long a plug-in's answer is used before we ask for it again. The cache may be in the parent
# process, and this is how a worker learns of a rerun that a SIGHUP or another worker caused.
REUSE_SECONDS = 1


class Authenticator:
    """The first handler of a cluster whose auth.mode is lend or impersonate."""

    def __init__(
        self, plan: ClusterPlan, inner: Handler, member: Member, source: CredentialSource
    ) -> None:
        self._plan = plan
        self._auth = plan.settings.auth
        self._inner = inner
        self._member = member
        self._source = source
        self._answer: Credential | None = None
        self._reuse_until = 0.0

    def handle(self, caller: Identity | None, request: Request, reply: Reply) -> Stream:
        if caller is None or header(request.headers, b"authorization") is not None:
            return self._inner(request, reply)
        try:
            check_caller(caller, self._auth)
            credential, subjects = self._cached_credential(), self._subjects(request)
            if subjects or credential is None:
                return self._hold(caller, subjects, request, reply)
        except Failure as failure:
            reply.abort(failure)
            return CLOSED
        return self._send(credential, caller, request, reply)

    async def credential(self) -> Credential:
        """Runs the plug-in if that is needed. Raises Failure."""
        if credential := self._cached_credential():
            return credential
        assert self._plan.credential
        try:
            self._answer = answer = await self._source.get(self._plan.credential)
        except PluginError as error:
            raise _no_credential(str(error)) from None
        self._reuse_until = time.monotonic() + min(REUSE_SECONDS, answer.expires - time.time())
        self._member.use_client_certificate(answer.key_pair)
        return answer

    def _cached_credential(self) -> Credential | None:
        credential = self._plan.credential
        if credential is None:
            raise _no_credential(self._plan.credential_fault)
        if credential.plugin is None:
            return credential
        return self._answer if time.monotonic() < self._reuse_until else None

    def _reject(self, credential: Credential) -> None:
        self._reuse_until = 0
        self._source.reject(credential)

    def _subjects(self, request: Request) -> list[impersonation.Subject]:
        """What the caller asks to impersonate, if the member must be asked about it first."""
        asked = [each for each in request.headers if each[0].lower().startswith(b"impersonate-")]
        if not asked:
            return []
        if self._auth.mode == "impersonate":
            if self._auth.allow_impersonation:
                return impersonation.subjects_of(asked)
            fix = "use a token for --as, or set auth.allowImpersonation"
        elif self._plan.credential and self._plan.credential.impersonation:
            fix = "use a token for --as"
        else:
            return []  # a lent credential comes with all of its rights
        raise refusal(403, f"a client certificate cannot impersonate here; {fix}")

    def _hold(
        self,
        caller: Identity,
        subjects: list[impersonation.Subject],
        request: Request,
        reply: Reply,
    ) -> Stream:
        async def decide(held: HeldRequest) -> None:
            credential = await self.credential()
            if not subjects:
                held.forward(functools.partial(self._send, credential, caller))
                return
            try:
                await impersonation.authorize(caller, subjects, credential, self._member.handle)
            except impersonation.ReviewFailed as failure:
                if failure.member_status == 401:
                    self._reject(credential)
                raise
            held.forward(functools.partial(self._send, credential, None))

        return HeldRequest(request, reply, decide)

    def _send(
        self, credential: Credential, caller: Identity | None, request: Request, reply: Reply
    ) -> Stream:
        """`caller` is None where the request's own Impersonate-* headers have been authorized."""
        # If our certificate were a front proxy's, the member would believe X-Remote-User.
        kept = [each for each in request.headers if not each[0].lower().startswith(b"x-remote-")]
        request.headers = kept + credential.headers
        if caller and self._auth.mode == "impersonate":
            request.headers += _impersonating(caller)
        request.privileged = True
        if credential.plugin:
            reply = _WatchFor401(reply, lambda: self._reject(credential))
        return self._inner(request, reply)


def _no_credential(why: str) -> Failure:
    return Failure(f"the gateway has no credential: {why}", 503, cause=Cause.CREDENTIAL)


def _impersonating(caller: Identity) -> list[Header]:
    names = caller.groups
    if not names and caller.user.startswith("system:serviceaccount:"):
        names = ("system:authenticated",)  # given none, a member adds that account's own groups
    groups = [(b"Impersonate-Group", group.encode()) for group in names]
    return [(b"Impersonate-User", caller.user.encode()), *groups]


class _WatchFor401(Relay):
    """The caller still gets the 401, as with client-go: the request may be a write."""

    def __init__(self, reply: Reply, rejected: Callable[[], None]) -> None:
        super().__init__(reply)
        self._reply = reply
        self._rejected = rejected

    def start(self, response: Response) -> None:
        if response.status == 401:
            self._rejected()
        self._reply.start(response)
