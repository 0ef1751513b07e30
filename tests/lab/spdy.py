"""As much of a SPDY/3.1 server as Kubernetes streaming uses. Its clients keep no flow control."""

import asyncio
import contextlib
import struct
import zlib

SYN_STREAM, SYN_REPLY, RST_STREAM, PING = 1, 2, 3, 6
CONTROL_FRAME_V3 = 0x8003_0000
FIN = 0x01


def _length_prefixed(word):
    return struct.pack("!I", len(word)) + word


# The protocol fixes this zlib dictionary for header blocks (SPDY draft 3.1, section 2.6.10.1).
_WORDS = (
    b"options,head,post,put,delete,trace,accept,accept-charset,accept-encoding,accept-language,"
    b"accept-ranges,age,allow,authorization,cache-control,connection,content-base,"
    b"content-encoding,content-language,content-length,content-location,content-md5,"
    b"content-range,content-type,date,etag,expect,expires,from,host,if-match,if-modified-since,"
    b"if-none-match,if-range,if-unmodified-since,last-modified,location,max-forwards,pragma,"
    b"proxy-authenticate,proxy-authorization,range,referer,retry-after,server,te,trailer,"
    b"transfer-encoding,upgrade,user-agent,vary,via,warning,www-authenticate,method,get,status,"
    b"200 OK,version,HTTP/1.1,url,public,set-cookie,keep-alive,origin"
)
DICTIONARY = b"".join(map(_length_prefixed, _WORDS.split(b","))) + (
    b"100101201202205206300302303304305306307402405406407408409410411412413414415416417502504505"
    b"203 Non-Authoritative Information204 No Content301 Moved Permanently400 Bad Request"
    b"401 Unauthorized403 Forbidden404 Not Found500 Internal Server Error501 Not Implemented"
    b"503 Service UnavailableJan Feb Mar Apr May Jun Jul Aug Sept Oct Nov Dec 00:00:00 "
    b"Mon, Tue, Wed, Thu, Fri, Sat, Sun, GMTchunked,text/html,image/png,image/jpg,image/gif,"
    b"application/xml,application/xhtml+xml,text/plain,text/javascript,publicprivatemax-age="
    b"gzip,deflate,sdchcharset=utf-8charset=iso-8859-1,utf-,*,enq=0."
)


class Stream:
    def __init__(self, session, number, headers):
        self.headers = headers
        self.received = asyncio.Queue(maxsize=16)
        self._session = session
        self._number = number

    async def read(self):
        """The next piece that the client sent, or b"" at the end."""
        return await self.received.get()

    async def write(self, data):
        await self._session.send(self._number, data)

    async def close(self):
        await self._session.send(self._number, b"", FIN)


class Session:
    """While run() reads frames, accept() hands out the streams that the client opens."""

    def __init__(self, reader, writer):
        self._reader = reader
        self._writer = writer
        self._inflater = zlib.decompressobj(zdict=DICTIONARY)
        self._deflater = zlib.compressobj(zdict=DICTIONARY)
        self._streams = {}
        self._opened = asyncio.Queue()

    async def accept(self):
        return await self._opened.get()

    async def send(self, first_word, payload, flags=0):
        self._writer.write(struct.pack("!II", first_word, flags << 24 | len(payload)) + payload)
        await self._writer.drain()

    async def run(self):
        """Returns when the client hangs up."""
        with contextlib.suppress(asyncio.IncompleteReadError):
            while True:
                first_word, second_word = struct.unpack("!II", await self._reader.readexactly(8))
                payload = await self._reader.readexactly(second_word & 0xFF_FFFF)
                await self._receive(first_word, payload, is_last=second_word >> 24 & FIN)

    async def _receive(self, first_word, payload, is_last):
        if first_word == CONTROL_FRAME_V3 | SYN_STREAM:
            await self._open(payload[:4], header_block=payload[10:])
        elif first_word == CONTROL_FRAME_V3 | RST_STREAM:
            await self._end(int.from_bytes(payload[:4]))
        elif first_word == CONTROL_FRAME_V3 | PING:
            await self.send(first_word, payload)
        elif stream := self._streams.get(first_word):
            if payload:
                await stream.received.put(payload)
            if is_last:
                await self._end(first_word)

    async def _open(self, stream_id, header_block):
        number = int.from_bytes(stream_id)
        stream = Stream(self, number, _parse_headers(self._inflater.decompress(header_block)))
        self._streams[number] = stream
        no_headers = self._deflater.compress(bytes(4)) + self._deflater.flush(zlib.Z_SYNC_FLUSH)
        await self.send(CONTROL_FRAME_V3 | SYN_REPLY, stream_id + no_headers)
        self._opened.put_nowait(stream)

    async def _end(self, number):
        if stream := self._streams.pop(number, None):
            await stream.received.put(b"")


def _parse_headers(block):
    strings, offset = [], 4
    while offset < len(block):
        (length,) = struct.unpack_from("!I", block, offset)
        offset += 4 + length
        strings.append(block[offset - length : offset].decode())
    return dict(zip(strings[::2], strings[1::2], strict=True))
