"""Look-ups that concurrent callers share.

The gateway may hold no credential, so it looks things up as whichever caller comes first. Callers
that come meanwhile wait for that answer. An error is shared only with callers that send the same
headers: the others ask for themselves, so that a stranger cannot make them fail.
"""

import asyncio
import contextlib
from collections.abc import Callable, Coroutine, Hashable
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

from gateway.http.failures import Cause, Failure
from gateway.http.messages import Request
from gateway.kube.api.subrequests import Refusal
from gateway.kube.codec.documents import Malformed

T = TypeVar("T")

TIMEOUT_SECONDS = 60  # or a stream of new callers would keep a hung look-up alive for ever

LOOKUP_ERRORS = (Failure, Malformed, Refusal)


def is_denial(error: Exception) -> bool:
    return isinstance(error, Refusal) and error.response.status in (401, 403)


@dataclass(eq=False)
class _Running(Generic[T]):
    task: asyncio.Task[T]
    waiting: int = 0


class SharedLookup(Generic[T]):
    def __init__(self, look_up: Callable[[Request], Coroutine[Any, Any, T]]) -> None:
        self._look_up = look_up
        self._running: dict[Hashable, _Running[T]] = {}  # by caller, oldest first

    async def result(self, caller: Request) -> T:
        identity = (caller.privileged, *caller.headers)
        if self._running and identity not in self._running:
            with contextlib.suppress(*LOOKUP_ERRORS):
                return await self._wait(next(iter(self._running)))
        if identity not in self._running:
            self._running[identity] = _Running(asyncio.create_task(self._run(identity, caller)))
        return await self._wait(identity)

    async def result_from_now(self, caller: Request) -> T:
        """The result of a look-up that begins after this call."""
        if self._running:
            await asyncio.wait([running.task for running in self._running.values()])
        return await self.result(caller)

    async def _run(self, identity: Hashable, caller: Request) -> T:
        running = self._running[identity]
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                return await self._look_up(caller)
        except TimeoutError:
            message = f"the member did not answer a look-up in {TIMEOUT_SECONDS} s; try again"
            raise Failure(message, 504, cause=Cause.TIMEOUT) from None
        finally:
            self._forget(identity, running)

    async def _wait(self, identity: Hashable) -> T:
        """The look-up goes on for as long as anybody waits for it, and its errors go to them."""
        running = self._running[identity]
        running.waiting += 1
        try:
            return await asyncio.shield(running.task)
        except Refusal as refusal:  # each caller's response gets headers of its own on its way out
            raise Refusal(replace(refusal.response, headers=[*refusal.response.headers])) from None
        finally:
            running.waiting -= 1
            if not running.waiting:
                running.task.cancel()
                self._forget(identity, running)

    def _forget(self, identity: Hashable, running: _Running[T]) -> None:
        if self._running.get(identity) is running:
            del self._running[identity]
