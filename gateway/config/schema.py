"""Every setting, with its default. The docstrings also make the JSON Schema for editors."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, ClassVar, Literal

from pydantic import (
    BeforeValidator,
    Field,
    PlainValidator,
    ValidationInfo,
    WithJsonSchema,
    field_validator,
)

from gateway.config import fields as f
from gateway.config.fields import AnyCase, OneOrMany, Section
from gateway.config.karmada import Karmada
from gateway.config.translate import Translate
from gateway.config.values import Address
from gateway.tls.policy import Policy
from gateway.tls.suites import default_suites
from gateway.tls.versions import Version

DEFAULT_STATE_DIR = "~/.local/state/skewgate"


class _Tls(Section):
    min_version: f.TlsVersion
    max_version: f.TlsVersion = Version.TLS1_3
    """The newest TLS version to use."""
    cipher_suites: f.Suites = None
    """Suites by IANA, Go or OpenSSL name. Default: forward-secret AEAD."""
    security_level: Annotated[int, Field(ge=0, le=5)] = 2
    """OpenSSL's level: 1 admits 1024-bit keys, 0 also SHA-1 and TLS 1.0 and 1.1."""

    @property
    def policy(self) -> Policy:
        suites = self.cipher_suites or default_suites(self.min_version)
        return Policy(self.min_version, self.max_version, suites, self.security_level)


class CertificateFiles(Section):
    cert_file: f.FilePath
    """A serving certificate and its chain."""
    key_file: f.FilePath
    """Its key."""


def _split_protocols(value: object) -> object:
    return value.replace(",", " ").split() if isinstance(value, str) else value


class ListenerTls(_Tls):
    min_version: f.TlsVersion = Version.TLS1_3
    """The oldest TLS version that callers may use."""
    alpn: Annotated[
        tuple[Annotated[Literal["h2", "http/1.1"], AnyCase], ...],
        BeforeValidator(_split_protocols),
        Field(min_length=1),
    ] = ("h2", "http/1.1")
    """The HTTP versions to offer, in our order of preference."""
    cert_file: f.FilePath | None = None
    """The serving certificate and its chain. Default: issued by the gateway's CA."""
    key_file: f.FilePath | None = None
    """The key of certFile."""
    certificates: tuple[CertificateFiles, ...] = ()
    """Further serving certificates, chosen by SNI."""
    hosts: f.Hosts = ()
    """Names and addresses for the issued certificate, besides loopback and the clusters' hosts."""
    client_ca_file: f.FilePath | None = None
    """The CAs that callers' certificates are verified against."""
    engine: Annotated[Literal["openssl", "boringssl"], AnyCase] = "openssl"
    """The TLS library. boringssl is faster, and needs the extra of that name."""
    session_tickets: bool = False
    """Let callers resume sessions. Karmada never does, and tickets cost CPU."""

    @property
    def given_pairs(self) -> list[tuple[Path, Path]]:
        first = [(self.cert_file, self.key_file)] if self.cert_file and self.key_file else []
        return first + [(pair.cert_file, pair.key_file) for pair in self.certificates]


class ProxyProtocol(Section):
    # A template that renders no addresses must not quietly turn the section off.
    never_blank: ClassVar = ("from",)

    balancers: Annotated[tuple[f.Network, ...], OneOrMany, Field(alias="from", min_length=1)]
    """The addresses or CIDR ranges of the load balancers. These, and no others, send a header."""


class ListenerSettings(Section):
    address: f.Address = Address("127.0.0.1", 8443)
    """Where callers connect: host:port, [IPv6]:port, or :port for every interface."""
    mode: Annotated[Literal["reverse", "connect", "transparent", "stream"], AnyCase] = "reverse"
    """How callers name a cluster: by path or SNI, by CONNECT, by a redirect, or not at all."""
    cluster: f.ClusterName | None = None
    """The one cluster that it leads to. Mode stream needs it, and reverse then serves it at /."""
    tls: ListenerTls = ListenerTls()
    """TLS between callers and the gateway."""
    proxy_protocol: ProxyProtocol | None = None
    """Take callers' addresses from the PROXY header (v1 or v2) of a load balancer."""

    @property
    def intercepts(self) -> bool:
        """Whether callers take this listener for the member itself."""
        return self.mode in ("connect", "transparent")

    @property
    def streamed_cluster(self) -> str | None:
        return self.cluster if self.mode == "stream" else None


class MemberTls(_Tls):
    min_version: f.TlsVersion = Version.TLS1_2
    """The oldest TLS version to offer the member."""
    ca_file: f.FilePath | None = None
    """The CAs that the member is verified against. Default: the system's roots."""
    ca_data: f.BundleData | None = None
    """The same as PEM, or as PEM in base64."""
    server_name: f.Host | None = None
    """The name to send and verify, if not the server's host."""
    allow_common_name: bool = False
    """Accept a certificate that has its name in the subject and no SAN."""
    insecure_skip_verify: bool = False
    """Accept any certificate. Whoever is on the path can then read callers' tokens."""
    allow_legacy_server: bool = False
    """Accept a TLS front that lacks secure renegotiation (RFC 5746). We never renegotiate."""

    @field_validator("insecure_skip_verify")
    @classmethod
    def _not_beside_a_ca(cls, skips: bool, info: ValidationInfo) -> bool:
        if skips and (info.data.get("ca_file") or info.data.get("ca_data")):
            raise ValueError("a CA is given too, which this would ignore; remove one of them")
        return skips

    @property
    def policy(self) -> Policy:
        return replace(super().policy, legacy_server=self.allow_legacy_server)


class Auth(Section):
    # A template that renders no names must not come to mean every name.
    never_blank: ClassVar = ("allowedNames",)

    mode: Annotated[Literal["passthrough", "impersonate", "lend"], AnyCase] = "passthrough"
    """What becomes of a caller with a verified client certificate."""
    token_file: f.FilePath | None = None
    """A file with the gateway's token."""
    cert_file: f.FilePath | None = None
    """The gateway's client certificate."""
    key_file: f.FilePath | None = None
    """The key of certFile."""
    kubeconfig: f.FilePaths = ()
    """A kubeconfig whose user is the gateway's credential."""
    context: str | None = None
    """The context of that kubeconfig. Default: its current one."""
    allowed_names: Annotated[tuple[str, ...], OneOrMany, Field(min_length=1)] | None = None
    """The common names that may use the credential. Default: every verified caller."""
    allow_impersonation: bool = False
    """For mode impersonate: allow a caller's --as, where the member says that it may."""


class DiscoverySettings(Section):
    ttl: f.Duration = 30
    """How long a discovery document is served from the cache. 0 turns the cache off."""
    stale_if_error: f.Duration = 300
    """How long the last good document is served while the member fails."""


class PoolSettings(Section):
    max_idle: Annotated[int, Field(ge=0)] = 128
    """Idle HTTP/1.1 connections kept per endpoint."""
    idle_timeout: f.Timeout = 50
    """How long one stays idle: less than an API server's 90 s, so that we close first."""
    http2: Annotated[Literal["streams", "always", "never"], AnyCase] = "streams"
    """Which requests use HTTP/2 where the member has it."""


class Timeouts(Section):
    connect: f.Timeout = 10
    """For DNS, TCP, the proxy and the TLS handshake together."""
    request: f.Timeout = 90
    """How long a request may make no progress. Watches, logs and tunnels have no limit."""


class MemberLimits(Section):
    max_requests: f.Count = 2000
    """Requests in flight, per worker."""
    max_streams: f.Count = 20000
    """Watches, logs and tunnels, per worker."""
    requests_per_second: f.Count = 50000
    """The sustained rate, and the size of a burst, per worker."""


class HealthSettings(Section):
    interval: f.Timeout = 10
    """How often endpoints are checked and their names resolved again."""
    timeout: f.Timeout = 5
    """How long one check may take."""

    @property
    def silence_timeout(self) -> float:
        """How long a connection may be silent before it is probed. Twice that, and it is dead."""
        return self.interval + self.timeout


class ClusterDefaults(Section):
    tls: MemberTls = MemberTls()
    """TLS between the gateway and the member."""
    proxy_url: f.Proxy | None = None
    """An http, https or socks5 proxy to reach the member through."""
    proxy_from_environment: bool = False
    """Without proxyURL, follow HTTPS_PROXY and NO_PROXY as kubectl does."""
    proxy_headers: dict[f.HeaderName, f.SecretHeaderValue] = Field(default={}, repr=False)
    """Headers for the CONNECT request to an http or https proxy."""
    proxy_ca_file: f.FilePath | None = None
    """The CAs of an https proxy. Default: the system's roots and the member's CAs."""
    auth: Auth = Auth()
    """Whose credential the member sees."""
    discovery: DiscoverySettings = DiscoverySettings()
    """The cache of discovery documents."""
    translate: Translate = Translate()
    """Translation between API versions."""
    pool: PoolSettings = PoolSettings()
    """Connections to the member."""
    timeouts: Timeouts = Timeouts()
    """How long the member may take."""
    limits: MemberLimits = MemberLimits()
    """The load that is sent to this member. Beyond it callers get 429."""
    health: HealthSettings = HealthSettings()
    """Checks of the member's endpoints."""


class Cluster(ClusterDefaults):
    name: f.ClusterName
    """Served at /clusters/NAME/."""
    server: Annotated[tuple[f.Server, ...], OneOrMany, Field(min_length=1)]
    """The member's URL, or a list of equivalent ones. in-cluster: that of the pod's own cluster."""
    hosts: f.Hosts = ()
    """Also served at / for callers that send one of these SNI names."""


class ContextCluster(Cluster):
    """One that --kubeconfig made from a context."""


class Admin(Section):
    address: f.Address = Address("127.0.0.1", 9090)
    """Plain HTTP with no authentication."""


def _level_name(value: object) -> object:
    return "warning" if value == "warn" else value


class Log(Section):
    level: Annotated[
        Literal["debug", "info", "warning", "error"], BeforeValidator(_level_name), AnyCase
    ] = "info"
    """The least important events that are logged."""
    access: bool = True
    """One line per request, whatever the level."""


class Ca(Section):
    cert_file: f.FilePath | None = None
    """A CA to issue from, shared by replicas. Default: the gateway makes one in stateDir."""
    key_file: f.FilePath | None = None
    """The key of certFile."""
    certificate_lifetime: f.Lifetime = 30 * 86400
    """Of the serving certificates that we issue. They renew when a third is left."""


class Shutdown(Section):
    delay: f.Duration = 0
    """How long to keep accepting after readiness fails, for load balancers to notice."""
    grace: f.Duration = 25
    """How long requests, logs and tunnels may then take to finish."""


class LimitSettings(Section):
    max_connections: f.Count = 30000
    """Callers' connections, per worker."""
    max_streams_per_connection: f.Count = 1000
    """Concurrent requests on one HTTP/2 connection."""
    max_header_bytes: f.HeadSize = 256 * 1024
    """All the headers of one request. Beyond it: 431."""
    max_headers: f.Count = 4096
    """The header lines of one request. Beyond it: 431."""
    max_url_bytes: f.HeadSize = 64 * 1024
    """A request's path and query. Beyond it: 414."""
    handshake_timeout: f.Timeout = 10
    """For a caller's TLS handshake."""
    header_timeout: f.Timeout = 30
    """For a request's head to arrive."""
    idle_timeout: f.Timeout = 120
    """How long a connection stays idle: more than Go's 90 s, so that callers close first."""
    discovery_cache_bytes: f.Size = 256 * 2**20
    """The discovery cache of all clusters, per worker."""
    memory_bytes: f.Size | None = None
    """All that is buffered and cached, over all workers. Default: half of the cgroup's limit."""


def _workers(value: object) -> int | str:
    text = str(value).strip().lower().removesuffix(".0")
    if text != "auto" and not (text.isdecimal() and len(text) < 4 and 1 <= int(text) <= 256):
        raise ValueError("use a number from 1 to 256, or auto")
    return text if text == "auto" else int(text)


class Config(Section):
    state_dir: f.FilePath = Field(default=DEFAULT_STATE_DIR, validate_default=True)
    """Where the gateway keeps its own CA. Callers trust stateDir/ca.crt."""
    workers: Annotated[
        int | Literal["auto"],
        PlainValidator(_workers),
        WithJsonSchema({"anyOf": [{"type": "integer", "minimum": 1}, {"const": "auto"}]}),
    ] = 1
    """Processes that share the listeners. auto: one per core, as far as the memory limit allows."""
    admin: Admin = Admin()
    """The port for health, metrics and status."""
    log: Log = Log()
    """What goes to stderr."""
    ca: Ca = Ca()
    """The CA that issues the gateway's certificates."""
    shutdown: Shutdown = Shutdown()
    """What follows SIGTERM."""
    limits: LimitSettings = LimitSettings()
    """Bounds on what callers may use."""
    listeners: Annotated[tuple[ListenerSettings, ...], Field(min_length=1)] = (ListenerSettings(),)
    """The ports that callers connect to."""
    cluster_defaults: ClusterDefaults = ClusterDefaults()
    """Settings for each cluster that does not give its own."""
    clusters: tuple[Cluster, ...] = ()
    """The members."""
    karmada: Karmada | None = None
    """Also take clusters from Karmada's Cluster objects."""

    @property
    def ca_cert_file(self) -> Path:
        return self.ca.cert_file or self.state_dir / "ca.crt"
