import gzip

import pytest

from gateway.http.bodies import Malformed
from gateway.http.compression import PIECE_BYTES, Pieces


def test_a_gzip_bomb_is_opened_a_piece_at_a_time():
    sizes = [len(piece) for piece in Pieces(gzipped=True).split(gzip.compress(bytes(10**7)))]
    assert (max(sizes), sum(sizes)) == (PIECE_BYTES, 10**7)


@pytest.mark.parametrize(
    "data", [b"plain", gzip.compress(b"{}")[:-1], gzip.compress(b"{}") + b"x"], ids=range(3)
)
def test_broken_gzip_is_refused(data):
    def inflate():
        pieces = Pieces(gzipped=True)
        list(pieces.split(data))
        pieces.close()

    with pytest.raises(Malformed):
        inflate()
