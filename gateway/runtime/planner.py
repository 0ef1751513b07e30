"""From settings to a plan: reads their files, and issues our own certificates.

Planning blocks, so the gateway does it in a thread.
"""

import functools
import ssl
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import timedelta
from typing import NamedTuple

from gateway.config.files import Files
from gateway.config.problems import ConfigError
from gateway.config.schema import Auth, Cluster, Config, ListenerSettings, ListenerTls
from gateway.config.values import EVERY_INTERFACE
from gateway.credentials.credential import Credential
from gateway.plan.load import credential_of
from gateway.plan.model import ClusterPlan, ListenerPlan, Plan
from gateway.runtime.state import StateFolder
from gateway.tls import certificates
from gateway.tls.authority import Authority, parse_authority
from gateway.tls.certificates import KeyPair, parse_trust
from gateway.tls.engines import context_class
from gateway.tls.policy import Policy, server_context

LOOPBACK = ("localhost", "127.0.0.1", "::1")
CLOCK_STEP_SECONDS = 60  # a smaller step back is covered by the backdating of certificates


def open_authority(config: Config, files: Files, *, create: bool = True) -> Authority:
    """The CA that was given as files, or else our own, which is made on first use."""
    if config.ca.cert_file and config.ca.key_file:
        return files.load(parse_authority, config.ca.cert_file, config.ca.key_file)
    state = StateFolder(config.state_dir)
    try:
        return state.open(create=create)
    finally:  # after a failure too, or its repair would go unnoticed
        for path in state.paths:
            files.watch(path)


def given_certificates(tls: ListenerTls, files: Files) -> tuple[list[KeyPair], list[str]]:
    """The usable ones, and what is wrong with each of the others."""
    usable, faults = [], []
    for cert_file, key_file in tls.given_pairs:
        try:
            usable.append(
                files.load(_serving_pair_parser(tls.policy, tls.engine), cert_file, key_file)
            )
        except ValueError as error:
            faults.append(str(error))
    return usable, faults


@functools.cache
def _serving_pair_parser(policy: Policy, engine: str) -> Callable[[str, str], KeyPair]:
    def parse(cert_text: str, key_text: str) -> KeyPair:
        pair = certificates.parse_key_pair(cert_text, key_text)
        certificates.refuse_out_of_date(pair.leaf)
        key_type = "RSA" if certificates.describe_key(pair.leaf).startswith("RSA") else "ECDSA"
        if all(policy.obstacle(version, key_type) for version in policy.versions):
            raise ValueError(f"no suite in tls.cipherSuites works with its {key_type} key; add one")
        try:
            server_context(policy, pair)
        except ssl.SSLError as error:
            fix = "replace it, or lower tls.securityLevel"
            raise ValueError(f"OpenSSL refuses it ({error.reason}); {fix}") from None
        if engine != "openssl":  # which alone knows security levels, so it is always asked
            try:
                context_class(engine)(policy, pair)
            except ssl.SSLError as error:
                fix = "replace it, or set tls.engine to openssl"
                raise ValueError(f"BoringSSL refuses it ({error.reason}); {fix}") from None
        return pair

    return parse


class _Issued(NamedTuple):
    pair: KeyPair
    issued_at: float  # Unix time
    renew_at: float


class Planner:
    def __init__(self, files: Files) -> None:
        self._files = files
        self._issued: dict[object, _Issued] = {}
        self._credentials: dict[Auth, Credential | None] = {}
        self._planned: Config | None = None
        self._has_opened_own_ca = False

    def renewal_is_due(self) -> bool:
        return any(map(_needs_renewal, self._issued.values()))

    def authority(self, config: Config) -> Authority | None:
        """None if nothing needs it, so that given certificates need no writable folder."""
        needed = any(
            not each.tls.given_pairs or each.tls.client_ca_file == config.ca_cert_file
            for each in config.listeners
        )
        if not needed:
            return None
        # Callers trust the CA that we have used, so a folder that vanishes gets no new one.
        authority = open_authority(config, self._files, create=not self._has_opened_own_ca)
        self._has_opened_own_ca |= config.ca.cert_file is None
        return authority

    def plan(
        self,
        config: Config,
        authority: Authority | None,
        more: Sequence[Cluster],
        rejected: Mapping[str, str],
    ) -> Plan:
        """`more` are clusters from Karmada. One in the file wins over one of the same name."""
        clusters = {cluster.name: cluster for cluster in config.clusters}
        for cluster in more:
            clusters.setdefault(cluster.name, cluster)

        known, self._issued = self._issued, {}
        lifetime = config.ca.certificate_lifetime

        def issue(hosts: Iterable[str]) -> KeyPair:
            assert authority
            names = tuple(dict.fromkeys(hosts))
            key = (authority.certificate, lifetime, names)
            issued = self._issued.get(key) or known.get(key)
            if issued is None or _needs_renewal(issued):
                now, pair = time.time(), authority.issue_server(names, timedelta(seconds=lifetime))
                issued = _Issued(pair, now, now + lifetime * 2 / 3)
            self._issued[key] = issued
            return issued.pair

        listeners = tuple(self._listener(each, issue) for each in config.listeners)
        hosts = _hosts_to_issue_for(config.listeners, clusters.values())
        issued = {host: issue([host]) for host in hosts}

        reloaded, self._planned = config is not self._planned, config
        plans = {name: self._cluster(each, reloaded) for name, each in clusters.items()}
        self._credentials = {each.auth: self._credentials[each.auth] for each in clusters.values()}
        refused = {name: why for name, why in rejected.items() if name not in clusters}
        own_ca = authority.bundle if authority else None
        return Plan(config, listeners, plans, refused, issued, own_ca)

    def _listener(
        self, listener: ListenerSettings, issue: Callable[[list[str]], KeyPair]
    ) -> ListenerPlan:
        tls, bound = listener.tls, listener.address.host
        pairs, faults = given_certificates(tls, self._files)
        if not tls.given_pairs:
            own = [] if bound in EVERY_INTERFACE else [bound]
            pairs = [issue([*tls.hosts, *own, *LOOPBACK])]
        trust = self._files.load(parse_trust, tls.client_ca_file) if tls.client_ca_file else None
        return ListenerPlan(listener, tuple(pairs), trust, tuple(faults))

    def _cluster(self, cluster: Cluster, reloaded: bool) -> ClusterPlan:
        known = self._credentials.get(cluster.auth)
        try:
            credential, fault = credential_of(cluster, self._files), ""
        except ConfigError as error:  # a reload reports it, and renewals must go on meanwhile
            credential, fault = known, "" if known else str(error)
        # A context that now leads elsewhere must wait for a reload, or the old server gets its key.
        if known and credential and credential.server != known.server and not reloaded:
            credential = known
        self._credentials[cluster.auth] = credential
        return ClusterPlan.read(cluster, self._files, credential, fault)


def _needs_renewal(issued: _Issued) -> bool:
    """Also when the clock has been set back, since the certificate is then not yet valid."""
    return not issued.issued_at - CLOCK_STEP_SECONDS <= time.time() < issued.renew_at


def _hosts_to_issue_for(
    listeners: Sequence[ListenerSettings], clusters: Iterable[Cluster]
) -> list[str]:
    """Each gets a certificate of its own: one for all would grow every handshake."""
    if all(listener.tls.given_pairs for listener in listeners):
        return []
    intercepts = any(listener.intercepts for listener in listeners)
    hosts: list[str] = []
    for cluster in clusters:
        hosts += cluster.hosts
        if intercepts:
            hosts += [server.host for server in cluster.server]
    return hosts
