"""What the schema cannot see: settings that contradict each other or cannot take effect."""

import contextlib
import functools
import ipaddress
import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from gateway.config.files import Files
from gateway.config.problems import KeyPath, Problem
from gateway.config.schema import (
    Auth,
    Ca,
    Cluster,
    ClusterDefaults,
    Config,
    ListenerSettings,
    ListenerTls,
    MemberTls,
)
from gateway.config.values import EVERY_INTERFACE, Address, Server, is_ip
from gateway.tls.authority import parse_authority
from gateway.tls.certificates import Bundle, KeyPair, parse_key_pair, parse_trust, weakness
from gateway.tls.engines import unsupported_settings
from gateway.tls.policy import CAN_CHOOSE_TLS13_SUITES, Policy

P256_SECURITY_LEVEL = 3


def _warning(key: KeyPath, message: str) -> Problem:
    return Problem(key, message, is_warning=True)


def _paired(section: KeyPath, holder: Auth | Ca | ListenerTls) -> Iterator[Problem]:
    if bool(holder.cert_file) != bool(holder.key_file):
        given, missing = ("certFile", "keyFile") if holder.cert_file else ("keyFile", "certFile")
        yield Problem((*section, given), f"needs {missing} beside it; add that")


def check_policy(tls: ListenerTls | MemberTls, key_type: str = "") -> Iterator[Problem]:
    policy = tls.policy
    if policy.lowest > policy.highest:
        key = "maxVersion" if "max_version" in tls.model_fields_set else "minVersion"
        message = f"minVersion {policy.lowest} is above maxVersion {policy.highest}"
        yield Problem(("tls", key), f"{message}, so nothing can be negotiated; change one")
    else:
        yield from _suite_problems(policy, key_type, are_listed=bool(tls.cipher_suites))


@functools.lru_cache(maxsize=64)  # a fleet has many clusters and few policies
def _suite_problems(policy: Policy, key_type: str, *, are_listed: bool) -> tuple[Problem, ...]:
    return tuple(_check_suites(policy, key_type, are_listed))


def _check_suites(policy: Policy, key_type: str, are_listed: bool) -> Iterator[Problem]:
    obstacles = {version: policy.obstacle(version, key_type) for version in policy.versions}
    some_work = None in obstacles.values()
    if "securityLevel" in obstacles.values():
        message = "OpenSSL allows TLS 1.0 and 1.1 only at securityLevel 0; set that, or raise this"
        yield Problem(("tls", "minVersion"), message, some_work)
    if lacking := [version for version, why in obstacles.items() if why == "cipherSuites"]:
        with_key = f" and the issued {key_type} certificate" if key_type else ""
        message = f"no suite here works with TLS {' or '.join(lacking)}{with_key}; add one"
        yield Problem(("tls", "cipherSuites"), f"{message}, or change the versions", some_work)

    listed = policy.suites if are_listed else ()
    idle = [s.name for s in listed if not any(map(s.works_with, policy.versions))]
    if idle and some_work:
        yield _warning(("tls", "cipherSuites"), f"{', '.join(idle)}: no effect under {policy}")
    if (absent := [s.name for s in listed if not policy.admits(s)]) and some_work:
        message = f"{', '.join(absent)}: not in this OpenSSL at this securityLevel; remove them"
        yield _warning(("tls", "cipherSuites"), message)
    if 0 < sum(suite.is_tls13 for suite in listed) < 3 and not CAN_CHOOSE_TLS13_SUITES:
        message = "TLS 1.3 suites cannot be restricted before Python 3.15, so all three stay on"
        yield _warning(("tls", "cipherSuites"), message)


def _check_trust(key: KeyPath, files: Files, source: Path | bytes | None) -> Iterator[Problem]:
    try:
        bundle = files.load(parse_trust, source) if isinstance(source, Path) else source
    except ValueError as error:
        yield Problem(key, str(error))
        return
    if isinstance(bundle, Bundle) and bundle.skipped:
        which = ", ".join(map(str, bundle.skipped[:10]))
        message = f"unreadable certificates are skipped (number {which} in it)"
        yield _warning(key, f"{message}; remove them, or export them again")


def check_ca_files(cluster: ClusterDefaults, files: Files) -> Iterator[Problem]:
    yield from _check_trust(("tls", "caFile"), files, cluster.tls.ca_file)
    yield from _check_trust(("tls", "caData"), files, cluster.tls.ca_data)
    yield from _check_trust(("proxyCAFile",), files, cluster.proxy_ca_file)


def check_cluster(cluster: Cluster, files: Files) -> Iterator[Problem]:
    tls = cluster.tls
    yield from check_policy(tls)
    yield from check_ca_files(cluster, files)
    if tls.ca_file and tls.ca_data:
        yield Problem(("tls", "caData"), "caFile is set too; keep one")
    if tls.insecure_skip_verify:
        message = "the member is not verified, so anyone on the path can read callers' tokens"
        yield _warning(("tls", "insecureSkipVerify"), f"{message}; set caFile instead")

    scheme = cluster.proxy_url.scheme if cluster.proxy_url else None
    if cluster.proxy_headers and scheme not in ("http", "https"):
        yield _warning(("proxyHeaders",), "no effect without an http or https proxyURL")
    if cluster.proxy_ca_file and scheme != "https":
        yield _warning(("proxyCAFile",), "no effect without an https proxyURL")

    if not cluster.translate.active:
        given = cluster.translate.model_dump(by_alias=True, exclude_unset=True)
        for key in filter(given.get, ("emulate", "lossy", "allow", "exclude", "reportVersion")):
            message = "no effect while translate.enabled is false"
            yield _warning(("translate", key), message)
    if "stale_if_error" in cluster.discovery.model_fields_set and not cluster.discovery.ttl:
        yield _warning(("discovery", "staleIfError"), "no effect while ttl is 0")
    yield from _check_auth(cluster, files)


def _check_auth(cluster: Cluster, files: Files) -> Iterator[Problem]:
    auth = cluster.auth
    in_files = auth.token_file or auth.cert_file or auth.key_file
    if auth.mode == "passthrough":
        if auth.model_dump(exclude_defaults=True):
            message = "passthrough holds no credential; remove it, or set mode impersonate or lend"
            yield Problem(("auth",), message)
        return
    if bool(in_files) == bool(auth.kubeconfig):
        message = f"{auth.mode} needs one credential: tokenFile, certFile + keyFile, or kubeconfig"
        yield Problem(("auth", "mode"), message)
    if auth.allow_impersonation and auth.mode != "impersonate":
        yield _warning(("auth", "allowImpersonation"), "no effect outside mode impersonate")
    if auth.context and not auth.kubeconfig:
        yield Problem(("auth", "context"), "needs kubeconfig beside it; add that")
    yield from _paired(("auth",), auth)
    if auth.cert_file and auth.key_file:
        try:
            pair = files.load(parse_key_pair, auth.cert_file, auth.key_file)
            refuse_weak(pair, cluster.tls)
        except ValueError as error:
            yield Problem(("auth", "certFile"), str(error))


def refuse_weak(pair: KeyPair | None, tls: MemberTls) -> None:
    if pair and (weak := weakness(pair.leaf, tls.security_level)):
        fix = f"replace it, or set tls.securityLevel to {weak[1]}"
        raise ValueError(f"the client certificate has {weak[0]}; {fix}")


def check_top_level(config: Config, files: Files) -> Iterator[Problem]:
    ca = config.ca
    yield from _paired(("ca",), ca)
    if ca.cert_file and ca.key_file:
        try:
            files.load(parse_authority, ca.cert_file, ca.key_file)
        except ValueError as error:
            yield Problem(("ca", "certFile"), str(error))
    if os.path.isfile(config.state_dir):  # noqa: PTH113 (Path.is_file can raise)
        yield Problem(("stateDir",), f"{config.state_dir} is a file; name a folder")


def _check_issued(level: int, ca: Ca, files: Files) -> Iterator[Problem]:
    """OpenSSL would refuse to serve these, and only when the first caller comes."""
    key = ("tls", "securityLevel")
    if level > P256_SECURITY_LEVEL:
        what = f"the issued certificate has a P-256 key, which passes up to {P256_SECURITY_LEVEL}"
        yield Problem(key, f"{what}; lower this, or give certFile and keyFile")
    elif ca.cert_file and ca.key_file:
        with contextlib.suppress(ValueError):  # reported under `ca`
            signer = files.load(parse_authority, ca.cert_file, ca.key_file).certificate
            if signer.issuer != signer.subject and (weak := weakness(signer, level)):
                what = f"the intermediate CA in ca.certFile has {weak[0]}"
                yield Problem(key, f"{what}; replace it, or lower tls.securityLevel to {weak[1]}")


def check_listener(
    listener: ListenerSettings, config: Config | None, files: Files
) -> Iterator[Problem]:
    """`config` is None if the top level has errors of its own."""
    tls = listener.tls
    yield from check_policy(tls, key_type="" if tls.given_pairs else "ECDSA")
    yield from _paired(("tls",), tls)
    are_listed = bool(tls.cipher_suites)
    for key, message in unsupported_settings(tls.engine, tls.policy, suites_listed=are_listed):
        yield Problem(("tls", key), message)
    if not tls.given_pairs:
        yield from _check_issued(tls.security_level, config.ca if config else Ca(), files)
    if config and tls.client_ca_file != config.ca_cert_file:  # which the first start makes
        yield from _check_trust(("tls", "clientCAFile"), files, tls.client_ca_file)
    if listener.mode == "stream" and not listener.cluster:
        yield Problem(("mode",), "a stream leads to one cluster; name it with `cluster`")
    if listener.intercepts and listener.cluster:
        yield Problem(
            ("cluster",), "only modes reverse and stream lead to one cluster; remove this"
        )
    if listener.mode == "stream" and "alpn" in tls.model_fields_set:
        yield _warning(("tls", "alpn"), "no effect: a stream uses the protocol its member picks")
    if listener.mode == "transparent" and listener.proxy_protocol:
        yield Problem(("proxyProtocol",), "no load balancer leads to mode transparent; remove this")
    if listener.intercepts and (tls.given_pairs or tls.hosts):
        message = f"mode {listener.mode} issues a certificate for each member's own name"
        yield Problem(("tls",), f"{message}; remove certFile, certificates and hosts")
    elif tls.given_pairs and tls.hosts:
        yield _warning(("tls", "hosts"), "no effect on a given certificate; remove it")


def _numeric(host: str) -> str:
    return "127.0.0.1" if host == "localhost" else host


def leads_back(server: Server, listener: ListenerSettings) -> bool:
    """Whether this URL is plainly the listener's own."""
    if server.port != listener.address.port:
        return False
    host, bound = _numeric(server.host), _numeric(listener.address.host)
    local = is_ip(host) and ipaddress.ip_address(host).is_loopback
    return host == bound or (bound in EVERY_INTERFACE and (local or host in listener.tls.hosts))


def _collide(one: Address, other: Address) -> bool:
    if one.port != other.port or not one.port:
        return False
    hosts = {_numeric(one.host), _numeric(other.host)}
    all_ipv4 = not any(":" in host for host in hosts)
    return len(hosts) == 1 or bool(hosts & {"", "::"}) or ("0.0.0.0" in hosts and all_ipv4)


def check_addresses(
    admin: Address | None, listeners: Mapping[int, ListenerSettings]
) -> Iterator[Problem]:
    taken = {"the admin port": admin} if admin else {}
    for index, listener in listeners.items():
        if other := next((name for name in taken if _collide(taken[name], listener.address)), None):
            message = f"{other} has the address {taken[other]} too; change one"
            yield Problem(("listeners", index, "address"), message)
        else:
            taken[f"listeners[{index}]"] = listener.address


def check_together(
    listeners: Mapping[int, ListenerSettings], clusters: Mapping[int, Cluster], *, complete: bool
) -> Iterator[Problem]:
    """Without `complete` some entries were invalid, so nothing is concluded from an absence."""
    taken: dict[object, str] = {}

    def once(kind: str, value: object, key: KeyPath) -> Iterator[Problem]:
        here = f"{key[0]}[{key[1]}]"
        if taken.setdefault((kind, value), here) != here:
            yield Problem(key, f"{taken[kind, value]} has the {kind} {value} too; change one")

    by_name = {cluster.name: cluster for cluster in clusters.values()}
    verifies_callers = any(listener.tls.client_ca_file for listener in listeners.values())
    for index, cluster in clusters.items():
        yield from once("name", cluster.name, ("clusters", index, "name"))
        for host in cluster.hosts:
            yield from once("host", host, ("clusters", index, "hosts"))
            if is_ip(host):
                message = f"callers send no SNI for an address such as {host}; use a DNS name"
                yield Problem(("clusters", index, "hosts"), message)
        if any(leads_back(s, listener) for s in cluster.server for listener in listeners.values()):
            message = "this is the gateway's own listener; give the member's address"
            yield Problem(("clusters", index, "server"), message)
        if complete and cluster.auth.mode != "passthrough" and not verifies_callers:
            message = f"{cluster.auth.mode} is for verified callers only; set a listener's"
            yield Problem(("clusters", index, "auth", "mode"), f"{message} tls.clientCAFile")

    for index, listener in listeners.items():
        if listener.cluster in by_name and listener.mode == "stream":
            for problem in _check_stream(listener, by_name[listener.cluster]):
                yield problem.under("listeners", index)
        elif listener.cluster and listener.cluster not in by_name and complete:
            message = "no cluster in this file has that name; add it under clusters"
            yield Problem(("listeners", index, "cluster"), message)


def _check_stream(listener: ListenerSettings, cluster: Cluster) -> Iterator[Problem]:
    if cluster.auth.mode == "impersonate" or cluster.auth.token_file:
        message = "a stream carries no headers; give its cluster mode lend and a certificate"
        yield Problem(("cluster",), message)
    elif cluster.auth.mode == "lend" and not listener.tls.client_ca_file:
        message = f"this would lend {cluster.name}'s certificate to anyone; set tls.clientCAFile"
        yield Problem(("cluster",), message)
