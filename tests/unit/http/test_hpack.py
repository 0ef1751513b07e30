"""Our header blocks, against an independent implementation."""

import hpack as reference
import pytest
from hyperframe.frame import Frame, SettingsFrame
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.http.http2 import hpack
from gateway.http.http2.session import Session


def new_session():
    return Session(client=True, max_streams=1, max_head_bytes=2**16, max_fields=100)


@pytest.mark.parametrize("size", [1, 126, 127, 128, 254, 255, 256, 16_510, 16_511, 20_000])
def test_names_and_values_of_any_length_arrive(size):
    fields = [(b"a" * size, b"b"), (b"c", b"\xff" * size), (b"empty", b"")]
    assert reference.Decoder().decode(hpack.encode(fields), raw=True) == fields


def test_no_proxy_may_index_a_credential():
    block = hpack.encode([(b"Authorization", b" Bearer x\t"), (b"Accept", b"*/*")])
    fields = reference.Decoder().decode(block, raw=True)
    assert fields == [(b"authorization", b"Bearer x"), (b"accept", b"*/*")]
    assert [field.indexable for field in fields] == [False, True]


def test_a_peer_that_allows_no_table_can_read_our_blocks():
    session, decoder = new_session(), reference.Decoder()
    decoder.max_allowed_table_size = 0
    session.receive_data(SettingsFrame(0, {SettingsFrame.HEADER_TABLE_SIZE: 0}).serialize())
    for _ in range(2):
        session.clear_outbound_data_buffer()
        session.send_head(session.open_stream(), [(b"a", b"b")], last=True)
        frame, _ = Frame.explain(memoryview(session.data_to_send()))
        assert decoder.decode(frame.data) == [("a", "b")]


FIELDS = st.sampled_from([(b":method", b"GET"), (b"a", b"1"), (b"a", b"2"), (b"b", b"x" * 4000)])


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.lists(st.lists(FIELDS, min_size=1, max_size=3), min_size=5, max_size=20))
def test_a_recalled_field_is_the_one_that_its_index_has_now(blocks):
    encoder, decoder = reference.Encoder(), new_session().decoder
    for fields in blocks:
        for _ in range(3):  # as literals, as new indexes, and as known ones
            assert decoder.fields(encoder.encode(fields, huffman=False)) == fields
