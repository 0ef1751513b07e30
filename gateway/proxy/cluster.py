"""One cluster's chain of handlers, from translation down to its member."""

from gateway.credentials.cache import CredentialSource
from gateway.http.stream import Handler
from gateway.kube.discovery import Discovery, SchemaChanges, Store
from gateway.kube.streaming_lists import StreamingLists
from gateway.kube.translate.handler import Translator
from gateway.members.dial import DialContext
from gateway.members.member import Member
from gateway.plan.model import ClusterPlan
from gateway.proxy.authenticator import Authenticator
from gateway.proxy.recent_writes import RecentWrites


class ServedCluster:
    def __init__(
        self,
        plan: ClusterPlan,
        dial_context: DialContext,
        store: Store,
        changes: SchemaChanges,
        credentials: CredentialSource,
    ) -> None:
        settings = plan.settings
        self.plan = plan
        self.name = settings.name
        self.holds_credential = settings.auth.mode != "passthrough"
        self.last_error: tuple[float, str] | None = None  # when, and what
        self.recent_writes = RecentWrites()
        self.account = dial_context.budget.account(self.name)
        self.member = Member(plan, dial_context)
        self.streaming_lists = StreamingLists(self.member.handle)
        self._discovery = Discovery(
            self.name,
            self.streaming_lists.handle,
            store,
            changes,
            ttl=settings.discovery.ttl,
            stale_if_error=settings.discovery.stale_if_error,
            interrupted_at=self.member.interrupted_at,
        )
        self.handle: Handler = self._discovery.handle
        if settings.translate.active:
            self.handle = Translator(settings, self.handle, self._discovery).handle
        self.authenticator = Authenticator(plan, self.handle, self.member, credentials)

    def close(self) -> None:
        self._discovery.close()
        self.member.close()
