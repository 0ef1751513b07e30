import pytest

from gateway.kube.codec.media_types import JSON, PROTOBUF, json_accept

TABLE = ";as=Table;v=v1;g=meta.k8s.io"


@pytest.mark.parametrize(
    ("accept", "expected"),
    [
        ("", JSON),
        (f"{PROTOBUF}, */*", JSON),
        (f"{PROTOBUF}{TABLE},{JSON}{TABLE},{JSON}", f"{JSON}{TABLE},{JSON}"),
        (PROTOBUF + TABLE, JSON + TABLE),
        ("application/yaml", None),
    ],
)
def test_the_member_is_asked_for_json(accept, expected):
    assert json_accept([(b"Accept", accept.encode())]) == (expected and expected.encode())
