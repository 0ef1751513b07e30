"""Puts a loopback server at a distance: `python relay.py PORT SERVER_PORT ROUND_TRIP_SECONDS`."""

import asyncio
import contextlib
import sys
import time


async def carry(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter, delay: float, opens_at: float
) -> None:
    """Deliver each chunk `delay` after it was sent, with several under way at once."""
    under_way: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue(256)

    async def deliver() -> None:
        while True:
            due, chunk = await under_way.get()
            # The event loop's timers round up to a millisecond, which would stretch the distance.
            await asyncio.sleep(due - time.monotonic() - 0.0015)
            time.sleep(max(0, due - time.monotonic()))
            if not chunk:
                return
            writer.write(chunk)
            await writer.drain()

    with contextlib.closing(writer), contextlib.suppress(ConnectionError):
        delivery, chunk = asyncio.create_task(deliver()), b"first"
        while chunk:
            try:
                chunk = await reader.read(65536)
            except ConnectionError:
                chunk = b""
            await under_way.put((max(time.monotonic(), opens_at) + delay, chunk))
        await delivery


async def serve(port: int, server_port: int, round_trip: float) -> None:
    async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        # Loopback connects at once. A real caller could send nothing until the SYN-ACK was back.
        opens_at = time.monotonic() + round_trip
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", server_port)
        await asyncio.gather(
            carry(reader, far_writer, round_trip / 2, opens_at),
            carry(far_reader, writer, round_trip / 2, opens_at),
        )

    server = await asyncio.start_server(relay, "127.0.0.1", port)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(serve(int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3])))
