import pytest

from gateway.kube.codec.documents import MAX_DEPTH, Malformed, load_bounded


def nested(depth):
    return b"[" * depth + b'"]]]\\n"' + b"]" * depth


def test_a_small_document_just_within_the_depth_is_read():
    assert load_bounded(nested(MAX_DEPTH - 1))


@pytest.mark.parametrize("depth", [MAX_DEPTH, 300])
def test_a_small_document_cannot_nest_too_deeply(depth):
    with pytest.raises(Malformed, match="nested more than"):
        load_bounded(nested(depth))
