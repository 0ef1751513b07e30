import pytest

from gateway.kube.codec import protobuf
from gateway.kube.codec.documents import Malformed, bounded
from gateway.kube.codec.encodings import JSON, PROTOBUF, json_accept, load_yaml
from gateway.kube.codec.protobuf import text_field as field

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


def test_yaml_yields_only_what_json_has():
    text = b"a: &x {2: 2024-01-02, true: =}\nb: {<<: *x}"
    expected = {"2": "2024-01-02", "true": "="}
    assert load_yaml(text) == {"a": expected, "b": expected}


@pytest.mark.parametrize("text", ["12:30", "1" + ":1" * 200 + ".5"], ids=["int", "float"])
def test_yaml_has_no_numbers_in_base_60(text):
    assert load_yaml(f"a: {text}".encode()) == {"a": text}


def alias_bomb(template):
    lines = (template.format(n=n + 1, last=f"*a{n}") for n in range(40))
    return "\n".join(["a0: &a0 {k: v}", *lines]).encode()


@pytest.mark.parametrize(
    "text",
    [
        alias_bomb("a{n}: &a{n} [{last}, {last}]"),
        alias_bomb("a{n}: &a{n} {{<<: [{last}, {last}]}}"),
        b"&a [*a]",
        b"- " * 100_000,
        b"a: !!python/object/apply:os.getpid []",
        b"a: !!int x",
        b"a: !!set {b}",
        b"a: [",
    ],
    ids=range(8),
)
def test_bad_yaml_is_refused(text):
    with pytest.raises(Malformed):
        load_yaml(text)


def test_size_and_nesting_are_bounded():
    deep = []
    for _ in range(64):
        deep = [deep]
    with pytest.raises(Malformed, match="nested"):
        bounded(deep)
    with pytest.raises(Malformed, match="values"):
        bounded([0] * 200_001)


def wire(*fields, kind=b"DeleteOptions"):
    return protobuf.MAGIC + field(1, field(1, b"v1"), field(2, kind)) + field(2, *fields)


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
        wire(field(5, b"\xff")),
        wire(field(5) * 200_001),
    ],
    ids=range(8),
)
def test_bad_protobuf_is_refused(body):
    with pytest.raises(Malformed):
        protobuf.decode(body, "DeleteOptions")
