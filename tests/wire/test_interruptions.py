"""Which ends of a connection may mean that an API server has restarted.

Behind a load balancer, one server restarts while the connections to the others stay open.
"""

import pytest

from tests.lab.processes import eventually
from tests.wire.peers import OK, head


@pytest.fixture
def under_way(stand, member):
    """Two requests, each with its caller and its own connection to the member."""
    pairs = []
    for _ in range(2):
        caller = stand.connect()
        caller.send(head("GET", "/clusters/m/x"))
        pairs.append((caller, member.asked()))
    return pairs


def test_the_members_close_of_one_idle_connection_is_an_interruption(stand, under_way):
    (caller, far), _ = under_way
    before = stand.interrupted_at()
    far.send(OK)
    caller.read_message()
    assert stand.interrupted_at() == before
    far.close()
    eventually(lambda: stand.interrupted_at() > before)


def test_so_is_an_answer_that_closes_its_connection(stand, under_way):
    (caller, far), _ = under_way
    before = stand.interrupted_at()
    far.send(b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 0\r\n\r\n")
    caller.read_message()
    assert stand.interrupted_at() > before


def test_our_own_close_is_none_until_no_connection_is_left(stand, member, under_way):
    before = stand.interrupted_at()
    for caller, far in under_way:
        caller.close()
        assert far.is_closed()
    assert stand.interrupted_at() == before
    stand.connect().send(head("GET", "/clusters/m/x"))
    member.asked()
    assert stand.interrupted_at() > before
