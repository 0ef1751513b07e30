"""Watch bodies in both encodings."""

import json

from hypothesis import strategies as st

JSON = (b"Content-Type", b"application/json")
PROTOBUF = (b"Content-Type", b"application/vnd.kubernetes.protobuf;stream=watch")

json_events = st.text('a\n"{}\\', max_size=8).map(lambda x: json.dumps({"a": x}).encode() + b"\n")
protobuf_events = (st.binary(max_size=8) | st.just(b"\n\0" * 150)).map(
    lambda payload: len(payload).to_bytes(4) + payload
)
watches = st.tuples(st.just(JSON), st.lists(json_events, max_size=5)) | st.tuples(
    st.just(PROTOBUF), st.lists(protobuf_events, max_size=5)
)
