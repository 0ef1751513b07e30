"""A listener's TLS contexts: one per certificate, made when first needed."""

import functools
import ssl

from cryptography import x509

from gateway.plan.model import ListenerPlan
from gateway.tls.certificates import KeyPair, alternative_names
from gateway.tls.policy import server_context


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
    def default(self) -> ssl.SSLContext:
        """For a listener that learns the caller's SNI name only during the handshake."""
        context = self._new_context(self.plan.certificates[0], self.plan.settings.tls.alpn)
        context.sni_callback = self._note_name
        return context

    def named(self, name: str, alpn: tuple[str, ...] | None = None) -> ssl.SSLContext:
        pair = self._pair_for(name) or self.plan.certificates[0]
        return self._build(pair, self.plan.settings.tls.alpn if alpn is None else alpn)

    def _pair_for(self, name: str) -> KeyPair | None:
        return self._by_name.get(name) or self._by_name.get(f"*.{name.partition('.')[2]}")

    def _note_name(self, tls: ssl.SSLObject, sent: str | None, _: ssl.SSLContext) -> None:
        if sent:
            name = sent.lower().removesuffix(".")
            tls.sni = name  # type: ignore[attr-defined]
            if self._pair_for(name):
                tls.context = self.named(name)

    def _new_context(self, pair: KeyPair, alpn: tuple[str, ...]) -> ssl.SSLContext:
        settings = self.plan.settings
        return server_context(
            settings.tls.policy,
            pair,
            alpn=alpn,
            client_trust=self.plan.client_trust,
            require_client=settings.mode == "stream",
            tickets=settings.tls.session_tickets,
        )


def trusts_less(new: ListenerPlan, old: ListenerPlan) -> bool:
    """Whether a CA that vouched for callers has been taken out."""
    kept, had = (
        set(x509.load_pem_x509_certificates(plan.client_trust)) if plan.client_trust else set()
        for plan in (new, old)
    )
    return not had <= kept
