"""Which cluster a request is for. Never by Host: Karmada sends its own address there."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from urllib.parse import unquote_to_bytes

from gateway.config.schema import Cluster
from gateway.config.validate import is_key
from gateway.http.connection import bad_request
from gateway.http.failures import Cause, Failure
from gateway.http.messages import Request
from gateway.kube.api.request_info import RequestInfo, classify
from gateway.proxy.cluster import ServedCluster

Site = tuple[str, int]  # a member's own host and port

MAX_RECENT = 1024
MAX_RECENT_BYTES = 256

_DOT, _PERCENT = b".%"  # `in` is fastest with a number
_NAME = re.compile(rb"/clusters/+([^/?]*)")
_ABSOLUTE_FORM = re.compile(rb"https?://[^/?#]*", re.IGNORECASE)
_KEY = re.compile(r"(?<![\w/-])[a-z][a-zA-Z.]*(?=: )")
_ANNOTATION = re.compile(r"(?<![\w/.-])skewgate/[a-z-]+")
_DOT_DOT = re.compile(rb"[/\\]\.\.(?:[/\\;#?]|\Z)")


def _unknown(message: str, public: str = "") -> Failure:
    # Never 404: a controller would read that as "the object is gone".
    return Failure(message, 503, cause=Cause.UNKNOWN_CLUSTER, public=public)


def _not_served(name: str, why: str) -> Failure:
    """`why` may quote files and addresses, so a stranger gets only the settings that it names."""
    what = f'cluster "{name}" is not served'
    keys = [word for word in _KEY.findall(why) if is_key(Cluster, word.split("."))]
    settings = ", ".join(dict.fromkeys(keys + _ANNOTATION.findall(why))) or "its settings"
    return _unknown(f"{what}: {why}", f"{what}; check {settings}")


class _Addresses:
    """The names of clusters, by the SNI names and the servers that lead to them."""

    def __init__(self, clusters: Iterable[ServedCluster]) -> None:
        self.by_host: dict[str, bytes] = {}
        by_site: defaultdict[Site, dict[bytes, bytes]] = defaultdict(dict)
        for cluster in clusters:
            settings, name = cluster.plan.settings, cluster.name.encode()
            for host in settings.hosts:
                self.by_host.setdefault(host, name)
            for server in settings.server:
                for host in (server.host, *settings.hosts):
                    by_site[host, server.port].setdefault(server.path.encode(), name)
        # Members behind one front, as Rancher has them, differ only by their paths.
        self.by_site = {
            site: sorted(paths.items(), key=lambda item: -len(item[0]))
            for site, paths in by_site.items()
        }
        self.ports = {port for _, port in by_site}


class Routes:
    def __init__(
        self,
        clusters: dict[str, ServedCluster],
        rejected: dict[str, str],
        *,
        awaiting_karmada: bool = False,
        previous: "Routes | None" = None,
    ) -> None:
        """`rejected` says why a cluster takes no requests, even if it is among `clusters`."""
        self.clusters = clusters
        self._rejected = rejected
        self._awaiting_karmada = awaiting_karmada
        self._by_name = {
            name.encode(): cluster for name, cluster in clusters.items() if name not in rejected
        }
        if previous and _same_addresses(previous._by_name.values(), self._by_name.values()):
            self._addresses: _Addresses = previous._addresses
        else:
            self._addresses = _Addresses(self._by_name.values())
        self.ports = self._addresses.ports
        self._recent: dict[object, tuple[ServedCluster, bytes, RequestInfo]] = {}

    def route(
        self, request: Request, server_name: str, site: Site | str | None
    ) -> tuple[ServedCluster, bytes, RequestInfo]:
        """Like `find`, with what the rest of the target means. Raises Failure.

        Controllers poll the same targets all day, so the results for short requests are kept.
        """
        key = (request.method, request.target, server_name, site)
        if found := self._recent.get(key):
            return found
        cluster, prefix, target = self.find(request.target, server_name, site)
        info = classify(request.method, target)
        info.target, found = target, (cluster, prefix, info)
        is_small = len(request.method) + len(request.target) <= MAX_RECENT_BYTES
        if is_small and not info.long_lived:
            if len(self._recent) >= MAX_RECENT:
                self._recent.clear()
            self._recent[key] = found
        return found

    def knows(self, site: Site) -> bool:
        return site in self._addresses.by_site

    def site_named(self, host: str) -> Site | None:
        """The member of this name, whatever its port."""
        return next(((host, port) for port in sorted(self.ports) if self.knows((host, port))), None)

    def find(
        self, target: bytes, server_name: str, site: Site | str | None
    ) -> tuple[ServedCluster, bytes, bytes]:
        """The cluster, the prefix that named it, and the target after that. Raises Failure."""
        if target[:1] != b"/":
            target = _origin_form(target)
        if isinstance(site, str):  # the listener's one cluster
            cluster, prefix = self._by_encoded_name(site.encode()), b""
        elif site:
            cluster, prefix = self._at_site(site, target)
        elif match := _NAME.match(target):
            prefix, name = match[0], match[1]
            cluster = self._by_name.get(name) or self._by_encoded_name(name)
        elif name := self._addresses.by_host.get(server_name):
            cluster, prefix = self._by_name[name], b""
        else:
            if server_name:
                self.check_synced(f"the host {server_name[:256]}")
            raise _unknown(
                "the request names no cluster; start its path with /clusters/NAME/, "
                "or connect by one of a cluster's `hosts`"
            )
        rest = b"/" + target[len(prefix) :].lstrip(b"/")
        if _PERCENT in rest or (_DOT in rest and rest.find(b"..") >= 0):
            _refuse_escape(rest)
        return cluster, prefix, rest

    def check_synced(self, unknown: str) -> None:
        """Raises Failure if what is unknown may be among Clusters that are still to be listed."""
        if self._awaiting_karmada:
            raise _unknown(
                f"the gateway has not listed Karmada's Clusters yet, "
                f"so it does not know {unknown}; try again, and see /status if this lasts"
            )

    def _by_encoded_name(self, encoded: bytes) -> ServedCluster:
        name = unquote_to_bytes(encoded).decode(errors="replace")[:256]
        if name.encode() in self._by_name:
            return self._by_name[name.encode()]
        if name in self._rejected:
            raise _not_served(name, self._rejected[name])
        self.check_synced(f'cluster "{name}"')
        raise _unknown(f'there is no cluster "{name}"; check the URL, or add it under `clusters`')

    def _at_site(self, site: Site, target: bytes) -> tuple[ServedCluster, bytes]:
        for path, name in self._addresses.by_site.get(site, ()):
            if target.startswith(path) and target[len(path) : len(path) + 1] in (b"", b"/", b"?"):
                return self._by_name[name], path
        self.check_synced(f"this path at {site[0]}")
        raise _unknown(f"no cluster's `server` has this path at {site[0]}; check the URL")


def _same_addresses(old: Collection[ServedCluster], new: Collection[ServedCluster]) -> bool:
    def addresses(cluster: ServedCluster) -> object:
        return cluster.name, cluster.plan.settings.server, cluster.plan.settings.hosts

    return len(old) == len(new) and all(
        a is b or addresses(a) == addresses(b) for a, b in zip(old, new, strict=True)
    )


def _origin_form(target: bytes) -> bytes:
    """A server must accept the absolute form too (RFC 9112, section 3.2.2)."""
    if match := _ABSOLUTE_FORM.match(target):
        return b"/" + target[match.end() :].removeprefix(b"/")
    raise bad_request("its target must be a path; a proxy needs a listener in mode connect")


def _refuse_escape(target: bytes) -> None:
    # A front before the member may decode the path, even twice, and step out of the base path.
    path = target.partition(b"?")[0]
    if _DOT_DOT.search(unquote_to_bytes(unquote_to_bytes(path))):
        raise bad_request("its path has a .. segment")
