"""`Session` reaches into jh2. An upgrade that renames something there must not go unnoticed."""

import inspect

import pytest
from jh2.connection import H2Connection
from jh2.stream import H2Stream

from gateway.http.http2.session import Session

OVERRIDDEN = [name for name in vars(Session) if name.startswith("_") and not name.endswith("__")]


@pytest.mark.parametrize("name", OVERRIDDEN)
def test_each_private_method_that_we_override_is_there_and_called(name):
    ours, theirs = (inspect.signature(getattr(each, name)) for each in (Session, H2Connection))
    assert list(ours.parameters) == list(theirs.parameters)
    assert f"self.{name}" in inspect.getsource(H2Connection)


def test_the_other_private_names_that_we_use_are_there():
    connection = H2Connection()
    assert isinstance(connection._closed_streams, dict)
    assert isinstance(connection._frame_dispatch_table, dict)
    assert len(connection.incoming_buffer._data) == 0
    assert connection.incoming_buffer._headers_buffer == []
    assert isinstance(connection._data_to_send, bytearray)
    assert callable(connection._inbound_flow_control_window_manager.window_consumed)
    assert callable(H2Stream(1, connection.config, 10, 10)._inbound_window_manager.window_consumed)
    assert callable(connection._prepare_for_sending)
    assert "self.MAX_CLOSED_STREAMS" in inspect.getsource(H2Connection)
    assert "self._initialize_content_length(" in inspect.getsource(H2Stream)
