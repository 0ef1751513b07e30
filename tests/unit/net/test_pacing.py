import asyncio

from gateway.net.pacing import READS_PER_TURN, ReadPacer


class Reader:
    throttled = False

    def set_throttled(self, throttled):
        self.throttled = throttled


async def test_readers_beyond_the_quota_resume_a_few_in_each_turn():
    pacer, readers = ReadPacer(), [Reader() for _ in range(3 * READS_PER_TURN)]
    for reader in readers:
        pacer.count(reader)
    for turn in (1, 2, 3):
        reading = [each for each in readers if not each.throttled]
        assert reading == readers[: turn * READS_PER_TURN]
        await asyncio.sleep(0)
