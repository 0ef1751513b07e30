"""A document's bytes. They are hashed as they arrive and kept in pieces, so no step is long."""

import hashlib
from dataclasses import dataclass

from gateway.http.coroutines import BUFFER_BYTES
from gateway.net.budget import SMALL_BYTES, Account


@dataclass(frozen=True, slots=True, weakref_slot=True, eq=False)
class DocumentBody:
    pieces: tuple[bytes, ...]  # at least one, and each small enough to write at once
    size: int
    sha256: bytes

    @classmethod
    def of(cls, content: bytes) -> "DocumentBody":
        builder = BodyBuilder()
        builder.add(content)
        return builder.finish()

    def __bytes__(self) -> bytes:
        return b"".join(self.pieces)


class BodyBuilder:
    def __init__(self) -> None:
        self.size = 0
        self._pieces: list[bytes] = []
        self._rest = bytearray()
        self._hash = hashlib.sha256()

    def add(self, data: bytes) -> None:
        self.size += len(data)
        self._hash.update(data)
        self._rest += data
        while len(self._rest) > BUFFER_BYTES:
            self._pieces.append(bytes(self._rest[:BUFFER_BYTES]))
            del self._rest[:BUFFER_BYTES]

    def finish(self) -> DocumentBody:
        return DocumentBody((*self._pieces, bytes(self._rest)), self.size, self._hash.digest())


class OptionalMemory:
    """Memory for work that can be skipped under pressure. Leaving the `with` block releases it."""

    def __init__(self, account: Account) -> None:
        self.size = 0
        self._account = account

    def __enter__(self) -> "OptionalMemory":
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    def release(self) -> None:
        self._account.release(self.size)

    def grow_to(self, size: int) -> bool:
        """False if there is no room. Small documents save most requests, so they give way last."""
        if size > self.size:
            if size <= SMALL_BYTES and not self._account.budget.exhausted:
                self._account.charge(size - self.size)
            elif not self._account.try_charge(size - self.size):
                return False
            self.size = size
        return True
