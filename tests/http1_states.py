"""Holds HTTP/1.1 connections to their table of states, in every test that imports the fixture."""

import enum

import pytest

from gateway.http.http1.client import Http1Client
from gateway.http.http1.cycle import Cycle
from gateway.http.http1.server import Http1Server
from gateway.http.http1.states import TRANSITIONS


@pytest.fixture(autouse=True, scope="module")
def only_listed_transitions():
    unlisted = set()  # not raised at once, as that would pass for a parser's error

    def checked_setattr(self, name, value):
        if isinstance(value, enum.Enum):
            old = getattr(self, name, value)
            if old is not value and value not in TRANSITIONS[old]:
                unlisted.add((old, value))
        object.__setattr__(self, name, value)

    with pytest.MonkeyPatch.context() as patch:
        for each in (Http1Server, Cycle, Http1Client):
            patch.setattr(each, "__setattr__", checked_setattr)
        yield
    assert not unlisted
