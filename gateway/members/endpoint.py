"""One of a member's URLs: its pools, its load and its health."""

import asyncio
import enum
from collections.abc import MutableMapping
from weakref import WeakValueDictionary

import structlog

from gateway.config.values import Server
from gateway.http.failures import Cause, Failure, Side
from gateway.members.dial import DialContext, Dialer, Undiagnosed
from gateway.members.pool import MAX_DIALS, Pool
from gateway.plan.model import ClusterPlan

log = structlog.get_logger()


class Health(enum.IntEnum):
    """In the order in which endpoints are preferred."""

    UP = 0
    UNREADY = 1  # it answers, and says that it is not ready
    DOWN = 2  # it fails at once, so trying costs little
    SILENT = 3  # trying costs a timeout


class Endpoint:
    def __init__(self, server: Server, plan: ClusterPlan, dial_context: DialContext) -> None:
        self.dialer = Dialer(server, plan, dial_context)
        self.health = Health.UP
        self.fault = self.public_fault = self.cause = ""
        self.load = 0
        self.streams = 0  # of mode stream, which are in no pool
        self.responses = 0  # grows with every response and piece of a body
        self._handshakes = 0
        self.in_doubt = False  # its latest dial failed, so others of equal health go first
        self.needs_check = asyncio.Event()
        self.stream_dials = asyncio.Semaphore(MAX_DIALS)
        self._settings = plan.settings
        self._dial_context = dial_context
        self._is_closed = False
        # By Request.privileged, as only such requests may use a connection with our certificate.
        self.pools: MutableMapping[bool, Pool] = {}

    def pool(self, privileged: bool) -> Pool:
        if (pool := self.pools.get(privileged)) is None:
            pool = Pool(self, self._settings, self._dial_context, privileged=privileged)
            self.pools[privileged] = pool
            if self._is_closed:
                pool.close()
        return pool

    def close(self) -> None:
        """Running requests go on, and a pool is freed with the last of them."""
        # Pools refer to their endpoint, so holding them weakly leaves no cycle.
        self._is_closed, self.pools = True, WeakValueDictionary(self.pools)
        for pool in self.pools.values():
            pool.close()

    def mark(self, health: Health, fault: str = "", cause: str = "") -> None:
        if health != self.health:
            report = log.warning if health else log.info
            server, state = str(self.dialer.server), health.name.lower()
            cluster = self._settings.name
            report("endpoint changed", cluster=cluster, server=server, health=state, why=fault)
            if self.health is Health.UP:
                self.needs_check.set()
            if health is Health.SILENT:
                for pool in self.pools.values():
                    pool.retire()
        self.health, self.fault, self.cause = health, fault, cause

    @property
    def activity(self) -> int:
        """A count that grows while the endpoint answers requests or handshakes."""
        return self.responses + self._handshakes

    def dial_succeeded(self) -> None:
        self._handshakes += 1
        self.in_doubt = False
        if self.health > Health.UNREADY:
            self.mark(Health.UP)

    def dial_failed(self, failure: Failure, activity_before: int) -> None:
        """An endpoint that is answering keeps its health. If it may be, a check decides."""
        if failure.side is not Side.MEMBER:
            return
        self.in_doubt = True
        self.needs_check.set()
        is_connected = self.streams or any(pool.connections for pool in self.pools.values())
        if self.activity == activity_before and not is_connected:
            self.mark_failed(failure)

    def mark_failed(self, failure: Failure) -> None:
        if isinstance(failure, Undiagnosed):
            activity = self.activity

            def mark_unless_recovered(diagnosed: Failure) -> None:
                if self.activity == activity:
                    self.mark_failed(diagnosed)

            failure.when_diagnosed(mark_unless_recovered)
            return
        # A member that demands a client certificate still serves the requests that have one.
        if failure.side is Side.MEMBER and failure.cause is not Cause.TLS_CLIENT_CERTIFICATE:
            health = Health.SILENT if failure.cause is Cause.TIMEOUT else Health.DOWN
            self.mark(health, failure.message, failure.cause)
            self.public_fault = failure.public

    async def follow_name(self) -> None:
        """Retire the connections to addresses that the name no longer has."""
        resolver = self.dialer.connector.resolver
        if resolver.is_fixed:  # the kernel may write the address another way, as it does 0.0.0.0
            return
        current = {info[4][0] for info in await resolver.addresses()}
        for pool in self.pools.values():
            pool.retire(
                lambda c: (c.transport.get_extra_info("peername") or [""])[0] not in current
            )
