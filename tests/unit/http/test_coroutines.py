import asyncio

import pytest

from gateway.http.coroutines import fetch, fetch_whole, serve
from gateway.http.failures import Failure, caller_left
from gateway.http.messages import Request, Response
from gateway.net.budget import Budget
from tests.unit.http.circuit import Heard


def answering(response, stream):
    def handler(request, reply):
        reply.start(response)
        return stream

    return handler


async def test_fetch_fails_on_a_101_and_ends_the_exchange():
    stream = Heard()
    handler = answering(Response(101, [], complete=False, upgrade=b"SPDY/3.1"), stream)
    with pytest.raises(Failure, match="switched protocols"):
        async with asyncio.timeout(30):
            await fetch_whole(handler, Request(b"GET", b"/", []), 100)
    assert len(stream) == 1


async def test_a_fetched_body_is_charged_until_it_is_read_or_left():
    account = Budget(2**30).shared
    handler = answering(Response(200, [], bytes(1000), complete=False), Heard())
    async with fetch(handler, Request(b"GET", b"/", [], account=account)):
        assert account.used == 1000
    assert account.used == 0


async def test_a_body_that_is_being_collected_is_charged_until_its_caller_leaves():
    account, reply = Budget(2**30).shared, Heard()
    request = Request(b"POST", b"/", [], bytes(1000), complete=False, account=account)
    stream = serve(request, reply, lambda caller: caller.read(2**20, Failure("too large")))
    for _ in range(2):
        await asyncio.sleep(0)
        stream.write(bytes(500))
    assert account.used == 2000
    stream.abort(caller_left())
    await asyncio.wait([stream.task])
    assert account.used == 0


async def test_work_that_finds_no_room_gets_a_429():
    account, reply = Budget(2**20).shared, Heard()

    async def answer(caller):
        async with account.reserve(2**21):
            pass

    await serve(Request(b"GET", b"/", [], account=account), reply, answer).task
    assert [(each.status, each.side) for each in reply] == [(429, "gateway")]
    assert "limits.memoryBytes" in reply[0].message
