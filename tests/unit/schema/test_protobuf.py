import pytest

from gateway.kube.codec.documents import Malformed
from gateway.kube.codec.wire import text_field as field
from gateway.kube.schema import protobuf


def wire(*fields, kind=b"DeleteOptions", api_version=b"v1"):
    return protobuf.MAGIC + field(1, field(1, api_version), field(2, kind)) + field(2, *fields)


def test_a_zero_is_kept_where_it_differs_from_absence():
    options = protobuf.decode(wire(b"\x08\x00", field(5, b"All")), "DeleteOptions")
    assert (options["gracePeriodSeconds"], options["dryRun"]) == (0, ["All"])


def test_negative_numbers_are_read():
    minus_one = b"\x08" + b"\xff" * 9 + b"\x01"
    assert protobuf.decode(wire(minus_one), "DeleteOptions")["gracePeriodSeconds"] == -1


def test_an_unknown_field_is_refused_unless_it_is_empty():
    assert protobuf.decode(wire(field(99)), "DeleteOptions")["kind"] == "DeleteOptions"
    with pytest.raises(protobuf.UnknownField, match="field 99 of DeleteOptions"):
        protobuf.decode(wire(field(99, b"x")), "DeleteOptions")


@pytest.mark.parametrize(
    "body",
    [
        b"{}",
        wire(kind=b"Pod"),
        wire(field(5, b"All"))[:-1],
        wire(b"\x08" + b"\xff" * 11),
        wire(field(1, b"text")),
        wire(b"\x28\x01"),
        wire(field(5) * 200_001),
    ],
    ids=range(7),
)
def test_bad_protobuf_is_refused(body):
    with pytest.raises(Malformed):
        protobuf.decode(body, "DeleteOptions")


def test_an_unknown_field_that_is_false_is_refused():
    """Like `hostUsers: false`, it may mean something else than absence."""
    with pytest.raises(protobuf.UnknownField, match="field 15 of DeleteOptions"):
        protobuf.decode(wire(b"\x78\x00"), "DeleteOptions")


def test_a_version_newer_than_the_table_is_refused():
    with pytest.raises(protobuf.UnknownField, match="version of Pod"):
        protobuf.decode(wire(kind=b"Pod", api_version=b"v2"), "Pod")


def test_a_schema_that_contains_itself_is_read_only_so_deep():
    schema = b""
    for _ in range(1000):
        schema = field(28, schema)  # not
    spec = field(2, field(7, field(4, field(1, schema))))
    body = wire(spec, kind=b"CustomResourceDefinition", api_version=b"apiextensions.k8s.io/v1")
    with pytest.raises(Malformed, match="nested"):
        protobuf.decode(body, "CustomResourceDefinition")
