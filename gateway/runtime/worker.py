"""The data path of one process: serves a plan, swaps it for the next, and drains."""

import asyncio
import os
import resource
import socket
import ssl
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from gateway import log
from gateway.config.schema import LimitSettings
from gateway.counters import Counters
from gateway.credentials.cache import CredentialSource, PluginCache
from gateway.http import connection
from gateway.kube.discovery import SchemaChanges, Store
from gateway.listeners.caller import Caller
from gateway.listeners.contexts import Contexts, trusts_less
from gateway.listeners.listener import Listener
from gateway.members.dial import DialContext
from gateway.net import cgroup
from gateway.net.accepting import accept_on
from gateway.net.budget import Budget
from gateway.net.sockets import limit_unsent
from gateway.net.timing import Deadlines
from gateway.plan.model import ListenerPlan, Plan
from gateway.proxy.callers import Callers
from gateway.proxy.cluster import ServedCluster
from gateway.proxy.observer import Observer
from gateway.proxy.reports import Report, report_cluster
from gateway.proxy.routes import Routes
from gateway.proxy.state import Work, WorkerState
from gateway.tasks import in_slices

BACKLOG = 4096
DEFAULT_MEMORY_BYTES = 512 * 2**20  # for each worker, where no cgroup sets a limit
SPARE_DESCRIPTORS = 64  # for the admin port, reloads and name lookups


class Worker:
    def __init__(
        self,
        plan: Plan,
        changes: SchemaChanges,
        workers: int = 1,
        credentials: CredentialSource | None = None,
    ) -> None:
        """`workers`: how many processes share the memory budget."""
        limits = plan.config.limits
        self.clusters_built = 0
        self._plan = plan
        self._changes = changes
        self._credentials = credentials or PluginCache()
        self._workers = workers
        deadlines, counters = Deadlines(), Counters()
        budget = Budget(_memory_share(limits, workers), counters.shed)
        self._store = Store(limits.discovery_cache_bytes, budget.shared)
        self._dial_context = DialContext(deadlines, counters, budget, _own_certificates(plan))
        self._state = WorkerState(
            deadlines,
            counters,
            Observer(counters, deadlines),
            budget,
            Callers(budget.shared),
            Routes({}, {}),
            _http_limits(limits, budget),
        )
        self._listeners = [
            Listener(self._state, Contexts(each, plan.issued)) for each in plan.listeners
        ]
        self._servers: list[asyncio.Server] = []
        self.apply(plan)

    async def listen(self, sockets: Sequence[socket.socket]) -> None:
        for listener, sock in zip(self._listeners, sockets, strict=True):
            limit_unsent(sock)
            self._servers.append(await accept_on(sock, listener.accept, BACKLOG))

    def apply(self, plan: Plan) -> None:
        """All at once, for the first plan. A reload uses `update`."""
        for _ in self._apply_in_steps(plan):
            pass

    async def update(self, plan: Plan) -> None:
        """Like `apply`, but requests go on while a large fleet is rebuilt. One call at a time."""
        await in_slices(self._apply_in_steps(plan))

    def _apply_in_steps(self, plan: Plan) -> Iterator[None]:
        state, config = self._state, plan.config
        previous, self._plan = self._plan, plan
        state.limits = _http_limits(config.limits, state.budget)
        state.budget.set_limit(_memory_share(config.limits, self._workers))
        state.handshake_timeout = config.limits.handshake_timeout
        descriptors = _descriptors_per_side()
        self._dial_context.descriptors.set_limit(descriptors, len(plan.clusters))
        state.callers.limit = min(config.limits.max_connections, descriptors)
        state.observer.flush()
        state.observer.access_log = log.access_writer() if config.log.access else None
        reissued = plan.issued != previous.issued
        if reissued or plan.listeners != previous.listeners:
            self._dial_context.own_certificates = _own_certificates(plan)
        yield from self._swap_clusters(plan)
        for listener, wanted in zip(self._listeners, plan.listeners, strict=True):
            old = listener.contexts.plan
            if wanted != old or reissued:
                listener.contexts = Contexts(wanted, plan.issued)
            if trusts_less(wanted, old):
                self._disconnect_verified_callers(old)

    def _swap_clusters(self, plan: Plan) -> Iterator[None]:
        old, new = self._state.routes.clusters, {}
        for name, wanted in plan.clusters.items():
            if (kept := old.get(name)) and kept.plan is wanted:
                new[name] = kept
                continue
            if kept and kept.plan == wanted:
                new[name] = kept
            else:
                new[name] = ServedCluster(
                    wanted, self._dial_context, self._store, self._changes, self._credentials
                )
                self.clusters_built += 1
            yield
        # A cluster that lends its certificate to a stream listener is on no route, so that
        # callers whom another listener has verified cannot borrow it.
        streamed = (new[one] for each in plan.config.listeners if (one := each.streamed_cluster))
        reserved = {
            each.name: "it is for its stream listener" for each in streamed if each.holds_credential
        }
        self._state.routes = Routes(
            new,
            plan.rejected | reserved,
            awaiting_karmada=plan.awaiting_karmada,
            previous=self._state.routes,
        )
        if not old.keys() <= new.keys():
            self._state.observer.flush()
            self._state.counters.keep_only(set(new))
            self._state.budget.keep_only(set(new))

        outdated: set[str] = set()
        for name, cluster in old.items():
            if (successor := new.get(name)) is not cluster:
                cluster.close()
                if not successor or _stream_settings(cluster) != _stream_settings(successor):
                    outdated.add(name)
                yield
        if outdated:
            work = self._state.work
            # Work that has begun on a successor since the swap is left alone.
            self._phase_out(
                each
                for each in work
                if (used := each.cluster)
                and used.name in outdated
                and new.get(used.name) is not used
            )

    def _disconnect_verified_callers(self, listener: ListenerPlan) -> None:
        """Their certificates may be from the CA that was removed, so they must show them again."""
        for caller in self._state.callers:
            if (
                isinstance(caller, Caller)
                and caller.listener.settings.address == listener.settings.address
                and (caller.caller_info is None or caller.caller_info.identity)
            ):
                caller.abort()

    def _phase_out(self, work: Iterable[Work]) -> None:
        """End watches now, and whatever else is left after the grace period."""
        ending = list(work)
        for each in ending:
            each.wind_down()

        def terminate() -> None:
            for each in self._state.work.intersection(ending):
                each.terminate()

        if ending:
            asyncio.get_running_loop().call_later(self._plan.config.shutdown.grace, terminate)

    async def drain(self) -> None:
        state, loop = self._state, asyncio.get_running_loop()
        state.draining = True
        for server in self._servers:
            server.close()
        for caller in state.callers:
            caller.drain()
        for each in list(state.work):
            each.wind_down()
        give_up = loop.time() + self._plan.config.shutdown.grace
        while state.callers and loop.time() < give_up:
            await asyncio.sleep(0.02)
        for each in list(state.work):
            each.terminate()
        await asyncio.sleep(0)
        for caller in state.callers:
            caller.abort()
        for cluster in state.routes.clusters.values():
            cluster.close()
        await asyncio.sleep(0)  # for the aborted callers' exchanges to end
        state.observer.flush()

    def report(self) -> Report:
        state = self._state
        state.observer.flush()
        state.counters.dropped_log_lines[("",)] = log.dropped_lines()
        return Report(
            state.counters,
            len(state.callers),
            len(asyncio.all_tasks()),
            Counter((each.cluster.name, each.kind) for each in state.work if each.cluster),
            {name: report_cluster(cluster) for name, cluster in state.routes.clusters.items()},
            os.getpid(),
            state.budget.report(),
        )


def _stream_settings(served: ServedCluster) -> object:
    """The settings that an open stream depends on. Renewed CAs and credentials are not."""
    cluster = served.plan.settings
    tls = cluster.tls.model_copy(update={"ca_data": None})
    return cluster.server, tls.model_dump(), cluster.proxy_url, cluster.auth, cluster.translate


def _own_certificates(plan: Plan) -> frozenset[bytes]:
    listeners = (each for each in plan.listeners if not each.settings.tls.given_pairs)
    pairs = [*plan.issued.values(), *(pair for each in listeners for pair in each.certificates)]
    footer = b"-----END CERTIFICATE-----"
    leaves = (pair.chain.partition(footer)[0] + footer for pair in pairs)
    return frozenset(ssl.PEM_cert_to_DER_cert(leaf.decode()) for leaf in leaves)


def _http_limits(limits: LimitSettings, budget: Budget) -> connection.Limits:
    return connection.Limits(
        limits.max_header_bytes,
        limits.max_headers,
        limits.max_url_bytes,
        limits.max_streams_per_connection,
        limits.header_timeout,
        limits.idle_timeout,
        budget.shared,
    )


def _memory_share(limits: LimitSettings, workers: int) -> int:
    """The other half of a cgroup's limit is for the program itself and the kernel's buffers."""
    total = limits.memory_bytes or (cgroup.memory_limit() or 0) // 2
    return total // workers or DEFAULT_MEMORY_BYTES


def _descriptors_per_side() -> int:
    """Callers get half, and members the other half."""
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return (
        sys.maxsize if limit == resource.RLIM_INFINITY else max(1, (limit - SPARE_DESCRIPTORS) // 2)
    )
