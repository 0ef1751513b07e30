"""Reading and writing gzip bodies a piece at a time, so that a small input cannot fill memory."""

import zlib
from collections.abc import Iterator

from gateway.http.bodies import Malformed, Rewriter
from gateway.http.messages import Headers
from gateway.http.negotiation import content_coding

PIECE_BYTES = 64 * 1024  # how much is worked on before other requests get to run
GZIP = 16 + zlib.MAX_WBITS


class Pieces:
    """Cuts a body into small pieces, however well it was compressed."""

    def __init__(self, *, gzipped: bool) -> None:
        self._inflater = zlib.decompressobj(GZIP) if gzipped else None

    def split(self, data: bytes) -> Iterator[bytes]:
        if self._inflater is None:
            yield from (data[at : at + PIECE_BYTES] for at in range(0, len(data), PIECE_BYTES))
            return
        try:
            while piece := self._inflater.decompress(data, PIECE_BYTES):
                yield piece
                data = self._inflater.unconsumed_tail
        except zlib.error:
            raise Malformed("its gzip encoding is corrupt") from None
        if self._inflater.unused_data:
            raise Malformed("more follows the end of its gzip encoding")

    def close(self) -> None:
        if self._inflater and not self._inflater.eof:
            raise Malformed("its gzip encoding is cut short")


class Gzipped:
    """Compresses another rewriter's output, holding none of it back."""

    def __init__(self, inner: Rewriter) -> None:
        self._inner = inner
        self._deflater = zlib.compressobj(1, wbits=GZIP)

    def feed(self, data: bytes) -> bytes:
        output = self._inner.feed(data)
        return output and self._deflater.compress(output) + self._deflater.flush(zlib.Z_SYNC_FLUSH)

    def close(self) -> bytes:
        return self._deflater.compress(self._inner.close()) + self._deflater.flush()


def pieces_for(headers: Headers) -> Pieces:
    coding = content_coding(headers)
    if coding not in ("", "gzip"):
        raise Malformed("its Content-Encoding is not gzip")
    return Pieces(gzipped=bool(coding))
