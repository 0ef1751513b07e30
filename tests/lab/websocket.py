"""The server's side of v4.channel.k8s.io: WebSocket messages that start with a channel number."""

import asyncio
import base64
import contextlib
import hashlib
import itertools
import struct

PROTOCOL = "v4.channel.k8s.io"
CHANNELS = ("stdin", "stdout", "stderr", "error")
FINAL, TEXT, BINARY, CLOSE = 0x80, 0x1, 0x2, 0x8


def accept_key(key):
    """RFC 6455, section 4.2.2."""
    digest = hashlib.sha1(f"{key}258EAFA5-E914-47DA-95CA-C5AB0DC85B11".encode()).digest()
    return base64.b64encode(digest).decode()


class Channel:
    def __init__(self, session, number):
        self.received = asyncio.Queue(maxsize=16)
        self._session = session
        self._number = number

    async def read(self):
        return await self.received.get()

    async def write(self, data):
        await self._session.send(BINARY, bytes([self._number]) + data)

    async def close(self):
        """v4 cannot end one channel, so the last one, which bears the exit status, ends all."""
        if CHANNELS[self._number] == "error":
            await self._session.send(CLOSE, struct.pack("!H", 1000))


class Session:
    def __init__(self, reader, writer):
        self._reader = reader
        self._writer = writer
        self.channels = {name: Channel(self, number) for number, name in enumerate(CHANNELS)}

    async def send(self, opcode, payload):
        if len(payload) < 126:
            head = struct.pack("!BB", FINAL | opcode, len(payload))
        else:
            head = struct.pack("!BBH", FINAL | opcode, 126, len(payload))
        self._writer.write(head + payload)
        await self._writer.drain()

    async def run(self):
        """Returns when the client hangs up."""
        with contextlib.suppress(asyncio.IncompleteReadError):
            while True:
                opcode, payload = await self._read_frame()
                if opcode == CLOSE:
                    return
                if opcode in (TEXT, BINARY) and payload[1:]:
                    await self.channels[CHANNELS[payload[0]]].received.put(payload[1:])

    async def _read_frame(self):
        read = self._reader.readexactly
        first, second = await read(2)
        length = second & 0x7F
        if length >= 126:
            length = int.from_bytes(await read(2 if length == 126 else 8))
        mask = itertools.cycle(await read(4))
        return first & 0x0F, bytes(byte ^ next(mask) for byte in await read(length))
