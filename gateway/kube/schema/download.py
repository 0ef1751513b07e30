"""Reading a member's OpenAPI document as it arrives. With CRDs it can be 100 MB.

It is never held whole, and never parsed in one call: a C parser would keep the GIL, and so stall
the event loop from a thread too.
"""

import asyncio
import weakref
from collections.abc import Awaitable, Callable
from typing import Any

from gateway.http.compression import pieces_for
from gateway.http.coroutines import IncomingResponse
from gateway.http.messages import Response
from gateway.kube.codec.documents import Malformed
from gateway.kube.codec.streams import SectionRewriter
from gateway.kube.schema.member import Definitions, Schemas, may_be_built_in
from gateway.net.budget import Account, Budget
from gateway.net.threads import run_in_thread

MAX_OPENAPI_BYTES = 128 * 1024 * 1024
RESERVED_BYTES = 2 * 1024 * 1024  # for each download, so that a whole fleet's do not run at once

_in_use: weakref.WeakValueDictionary[tuple[Budget, bytes], Schemas] = weakref.WeakValueDictionary()
_parsing: weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Lock]
_parsing = weakref.WeakKeyDictionary()


async def download_schemas(head: Response, body: IncomingResponse, account: Account) -> Schemas:
    """Members whose built-in kinds are the same get the same object, which is charged once."""
    definitions = Definitions()

    def wanted(section: str, name: str) -> bool:
        return section == "definitions" and may_be_built_in(name)

    def collect(section: str, name: str, value: Any) -> bytes:
        if isinstance(value, dict):
            definitions.add(name, value)
        return b""

    parser = SectionRewriter(collect, wanted=wanted)

    async def parse(piece: bytes) -> int:
        parser.feed(piece)
        return max(0, parser.held + definitions.size - RESERVED_BYTES)

    async with account.reserve(RESERVED_BYTES):
        await read_paced(head, body, account, parse)
        parser.close()
        return await _shared(definitions, account)


async def read_paced(
    head: Response,
    body: IncomingResponse,
    account: Account,
    take: Callable[[bytes], Awaitable[int]],
) -> None:
    """Give `take` the decompressed body in pieces. It returns how many bytes it holds by then.

    Each iteration of the event loop gets one piece, however many documents are being read.
    """
    pieces = pieces_for(head.headers)
    size = charged = 0
    try:
        async for chunk in body:
            with account.holding(len(chunk)):
                await _own_iteration()
                for piece in pieces.split(chunk):
                    size += len(piece)
                    if size > MAX_OPENAPI_BYTES:
                        raise Malformed(f"it is larger than {MAX_OPENAPI_BYTES} bytes")
                    held = await take(piece)
                    account.charge(held - charged)
                    charged = held
                    await _own_iteration()
    finally:
        account.release(charged)
    pieces.close()


async def _shared(definitions: Definitions, account: Account) -> Schemas:
    key = (account.budget, definitions.digest)
    async with _parsing_lock():
        schemas = _in_use.get(key)
        if schemas is None:
            schemas = _in_use[key] = await run_in_thread(account.name, definitions.link)
            charge_while_alive(schemas, schemas.size, account.budget)
    return schemas


async def _own_iteration() -> None:
    """Wait for an iteration of the event loop in which no other document is parsed."""
    async with _parsing_lock():
        await asyncio.sleep(0)


def _parsing_lock() -> asyncio.Lock:
    return _parsing.setdefault(asyncio.get_running_loop(), asyncio.Lock())


def charge_while_alive(holder: object, size: int, budget: Budget) -> None:
    budget.shared.charge(size)
    weakref.finalize(holder, budget.shared.release, size)
