"""`Session` reaches into jh2. An upgrade that renames something there must not go unnoticed."""

import inspect
import re

import pytest
from hyperframe import frame
from hypothesis import example, given, settings
from hypothesis import strategies as st
from jh2 import events
from jh2.connection import H2Connection
from jh2.exceptions import H2Error
from jh2.stream import H2Stream

from gateway.http.http2.session import Session

OVERRIDDEN = re.findall(r"def (_\w+)", inspect.getsource(Session).split("In place of jh2's own")[1])


@pytest.mark.parametrize("name", OVERRIDDEN)
def test_each_private_method_that_we_override_is_there_and_called(name):
    ours, theirs = (inspect.signature(getattr(each, name)) for each in (Session, H2Connection))
    assert list(ours.parameters) == list(theirs.parameters)
    assert f"self.{name}" in inspect.getsource(H2Connection)


def test_the_other_private_names_that_we_use_are_there():
    connection = H2Connection()
    assert isinstance(connection._closed_streams, dict)
    assert isinstance(connection._frame_dispatch_table, dict)
    assert connection.incoming_buffer._headers_buffer == []
    assert isinstance(connection._data_to_send, bytearray)
    assert connection._inbound_flow_control_window_manager.current_window_size == 65535
    assert H2Stream(1, connection.config, 10, 20)._inbound_window_manager.current_window_size == 10
    assert callable(connection._prepare_for_sending)
    assert "self.MAX_CLOSED_STREAMS" in inspect.getsource(H2Connection)
    assert "self._initialize_content_length(" in inspect.getsource(H2Stream)


class LongWay(Session):
    """Gives every frame that it receives to jh2."""

    def _try_debit_windows(self, *_):
        return False

    def _awaits_response(self, stream_id):
        return False

    def _try_control(self, kind, stream_id, payload):
        return None

    def _may_open(self, stream_id):
        return False


class Transcript(list):
    def __init__(self, is_client):
        self.closed, self._is_client = False, is_client

    def body_received(self, stream_id, data, *, ended):
        self.append(("body", stream_id, data))
        if ended:
            self.append(("StreamEnded", stream_id, 0, 0))

    def request_received(self, stream_id, block, *, ended):
        self.append(("request", stream_id, [tuple(field) for field in block]))
        self.closed = self._is_client  # a client hangs up on a server that opens a stream
        if ended:
            self.append(("StreamEnded", stream_id, 0, 0))

    def event_received(self, event):
        if type(event) is events.DataReceived:
            self.body_received(event.stream_id, event.data, ended=False)
        elif type(event) is events.RequestReceived:
            self.request_received(event.stream_id, event.headers, ended=False)
        else:
            numbers = [getattr(event, name, 0) for name in ("stream_id", "error_code", "delta")]
            self.append((type(event).__name__, *numbers))
            self.extend(map(tuple, getattr(event, "headers", ())))


GET, OK, CONTINUE = b"\x82\x87\x84", b"\x88", b"\x08\x03100"
WHOLE = ["END_HEADERS", "END_STREAM"]
HEAD = frame.HeadersFrame(3, OK, flags=["END_HEADERS"])
IDS = st.sampled_from([1, 3, 3, 4, 5, 5, 7])
BLOCKS = st.sampled_from(
    [GET, GET, OK, OK, CONTINUE, GET + b"\x40\x01a\x01b", GET + b"\xbe", b"\x40\x05"]
)
FRAMES = st.one_of(
    st.builds(frame.HeadersFrame, IDS, BLOCKS, flags=st.just(WHOLE)),
    st.builds(frame.HeadersFrame, IDS, BLOCKS, flags=st.sampled_from([["END_HEADERS"], []])),
    st.builds(frame.ContinuationFrame, IDS, flags=st.just(["END_HEADERS"])),
    st.builds(frame.DataFrame, IDS, st.sampled_from([b"", b"event", bytes(2**14)])),
    st.builds(frame.DataFrame, IDS, flags=st.sampled_from([["END_STREAM"], ["PADDED"]])),
    st.builds(frame.RstStreamFrame, IDS, st.sampled_from([0, 8, 8])),
    st.builds(frame.WindowUpdateFrame, st.just(0) | IDS, st.sampled_from([0, 1, 2**31 - 1])),
    st.builds(frame.SettingsFrame, settings=st.sampled_from([{4: 0}, {4: 100}])),
)


def outcome(kind, is_client, frames, read_size):
    """With a `read_size` of 0, each frame is a read."""
    session = kind(client=is_client, max_streams=10, max_head_bytes=1000, max_fields=10)
    transcript, data = Transcript(is_client), frame.SettingsFrame().serialize()
    if is_client:
        for last in (False, True, True):
            session.send_head(session.open_stream(), [(b":method", b"GET")], last=last)
    else:
        data = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + data
    first = frame.HeadersFrame(1, OK if is_client else GET, flags=["END_HEADERS"])
    reads = [data, *(each.serialize() for each in (first, *frames))]
    if read_size:
        data = b"".join(reads)
        reads = [data[start : start + read_size] for start in range(0, len(data), read_size)]
    try:
        for read in reads:
            may_be_lone = is_client and not transcript.closed
            if may_be_lone and (piece := session.take_lone_piece(memoryview(read), len(read))):
                transcript.body_received(*piece, ended=False)
            else:
                session.receive(read, transcript)
    except H2Error as error:
        transcript.append(type(error))
    streams = [
        (vars(each.state_machine), each.inbound_flow_control_window, session.room(number))
        for number, each in session.streams.items()
    ]
    return transcript, streams, session.inbound_flow_control_window, session.data_to_send()


@settings(max_examples=500, deadline=None, derandomize=True)
@given(st.booleans(), st.lists(FRAMES, max_size=6), st.sampled_from([0, 7, 1000, 2**20]))
@example(True, [frame.DataFrame(1, bytes(2**14))] * 17, 2**20)  # one more than the window takes
@example(True, [HEAD, frame.DataFrame(3, b"last", flags=["END_STREAM"])], 2**20)
@example(True, [frame.HeadersFrame(3, CONTINUE, flags=["END_HEADERS"]), HEAD, HEAD], 2**20)
def test_the_short_way_has_the_same_outcome_as_jh2(is_client, frames, read_size):
    short, long = (outcome(kind, is_client, frames, read_size) for kind in (Session, LongWay))
    assert short == long


def test_a_stream_that_we_open_and_reset_takes_the_states_that_jh2_would_give_it():
    ours, theirs = (
        Session(client=True, max_streams=10, max_head_bytes=1000, max_fields=10) for _ in range(2)
    )
    ours.send_head(ours.open_stream(), [(b":method", b"GET")], last=True)
    theirs.send_headers(1, [(b":method", b"GET")], end_stream=True)
    for each in (ours, theirs):
        each.clear_outbound_data_buffer()  # only jh2 compresses the head
    assert vars(ours.streams[1].state_machine) == vars(theirs.streams[1].state_machine)
    assert ours.state_machine.state == theirs.state_machine.state
    assert ours.room(1) == theirs.room(1)

    ours.forget(1, 8)
    theirs.reset_stream(1, 8)
    theirs.forget(1, None)
    assert ours._closed_streams == theirs._closed_streams
    assert ours.data_to_send() == theirs.data_to_send()
