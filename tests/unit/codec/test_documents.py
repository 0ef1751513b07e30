import pytest

from gateway.kube.codec.documents import MAX_DEPTH, MAX_VALUES, Malformed, load_bounded


def nested(depth):
    return b"[" * depth + b'"]]]\\n"' + b"]" * depth


def test_a_small_document_just_within_the_depth_is_read():
    assert load_bounded(nested(MAX_DEPTH - 1))


@pytest.mark.parametrize("depth", [MAX_DEPTH, 300])
def test_a_small_document_cannot_nest_too_deeply(depth):
    with pytest.raises(Malformed, match="nested more than"):
        load_bounded(nested(depth))


@pytest.mark.parametrize("text", [b'"]"', b'"\\\\"', b'"\\"]"', b'"\\\\\\"]}"', b'""'])
def test_brackets_in_strings_hide_no_depth(text):
    def nested_after_text(depth):
        return (b"[" + text + b",") * depth + text + (b"," + text + b"]") * depth

    assert load_bounded(nested_after_text(MAX_DEPTH - 1))
    with pytest.raises(Malformed, match="nested more than"):
        load_bounded(nested_after_text(MAX_DEPTH))


def test_a_flat_document_cannot_have_too_many_values():
    assert load_bounded(b"[" + b"0," * (MAX_VALUES - 1) + b"0]")
    with pytest.raises(Malformed, match="values"):
        load_bounded(b"[" + b"0," * MAX_VALUES + b"0]")
