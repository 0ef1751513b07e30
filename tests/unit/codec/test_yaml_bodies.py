import pytest

from gateway.kube.codec.documents import Malformed, bounded
from gateway.kube.codec.yaml_bodies import load_yaml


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


def test_a_syntax_error_names_its_line_and_none_of_the_text():
    with pytest.raises(Malformed, match=r"^it is not valid YAML at line 2$"):
        load_yaml(b"a: 1\nsecret: b: c")
