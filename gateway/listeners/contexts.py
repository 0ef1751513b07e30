"""A listener's TLS contexts: one per certificate, made when first needed."""

import functools

from gateway.plan.model import ListenerPlan
from gateway.tls.certificates import KeyPair, alternative_names
from gateway.tls.engines import context_class
from gateway.tls.engines.base import ServerContext


class Contexts:
    def __init__(self, plan: ListenerPlan, issued: dict[str, KeyPair]) -> None:
        self.plan = plan
        self._by_name = {} if plan.settings.tls.given_pairs else issued
        if len(plan.certificates) > 1:
            self._by_name = {
                name: pair
                for pair in reversed(plan.certificates)  # the first one listed wins
                for name in alternative_names(pair.leaf)
            }
        self._build = functools.lru_cache(maxsize=2048)(self._new_context)

    @functools.cached_property
    def default(self) -> ServerContext:
        """For a listener that learns the caller's SNI name only during the handshake."""
        context = self._new_context(self.plan.certificates[0], self.plan.settings.tls.alpn)
        if self._by_name:
            context.select_by_name(self._select)
        return context

    def named(self, name: str, alpn: tuple[str, ...] | None = None) -> ServerContext:
        pair = self._pair_for(name) or self.plan.certificates[0]
        return self._build(pair, self.plan.settings.tls.alpn if alpn is None else alpn)

    def _pair_for(self, name: str) -> KeyPair | None:
        return self._by_name.get(name) or self._by_name.get(f"*.{name.partition('.')[2]}")

    def _select(self, name: str) -> ServerContext | None:
        return self.named(name) if self._pair_for(name) else None

    def _new_context(self, pair: KeyPair, alpn: tuple[str, ...]) -> ServerContext:
        settings = self.plan.settings
        return context_class(settings.tls.engine)(
            settings.tls.policy,
            pair,
            alpn=alpn,
            client_trust=self.plan.client_trust,
            require_client=settings.mode == "stream",
            tickets=settings.tls.session_tickets,
        )


def trusts_less(new: ListenerPlan, old: ListenerPlan) -> bool:
    """Whether a CA has been removed from those that callers are verified against."""
    kept, had = (set(_pem_blocks(plan.client_trust)) for plan in (new, old))
    return not had <= kept


def _pem_blocks(bundle: bytes | None) -> list[bytes]:
    """Not parsed, as a bundle may hold a CA that only OpenSSL can read."""
    return (bundle or b"").split(b"-----BEGIN")[1:]
