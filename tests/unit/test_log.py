import json
import os
import re
import socket
import subprocess
import sys

import pytest

from gateway.log import Sink


def test_each_write_holds_whole_lines_and_only_a_long_line_exceeds_the_batch():
    reader, writer = socket.socketpair(type=socket.SOCK_SEQPACKET)  # it keeps writes apart
    with reader, writer:
        reader.settimeout(30)
        sink = Sink(writer.fileno())
        sink.batch_bytes = 8
        sink.msg(b"one\ntwo\nthree\na long line\nend\n")
        writes = [reader.recv(100) for _ in range(4)]
    assert writes == [b"one\ntwo\n", b"three\n", b"a long line\n", b"end\n"]


def test_lines_that_stderr_refuses_are_counted_as_dropped():
    unread, pipe = os.pipe()
    os.close(unread)
    sink = Sink(pipe)
    for _ in range(3):
        sink.msg(b"{}\n")
    sink.flush(timeout=30)
    os.close(pipe)
    assert sink.dropped == 3


FAILING_PROGRAM = """
import asyncio, logging, socket, threading, warnings
import structlog, uvloop
from gateway import log, tasks

SECRET = "Bearer s3" + "cret"

def culprit(*_):
    try:
        raise KeyError(SECRET)
    except KeyError as error:
        raise ValueError(SECRET) from error

async def failing():
    culprit()

async def failing_group():
    async with asyncio.TaskGroup() as group:
        group.create_task(failing())

async def main():
    loop = asyncio.get_running_loop()
    {}
    await asyncio.sleep(0.05)

log.configure("info")
uvloop.run(main())
"""
PLACES = {
    "callback": "loop.call_soon(culprit, SECRET)",
    "protocol": "ours, theirs = socket.socketpair(); theirs.send(b'x'); await loop."
    "create_connection(type('P', (asyncio.Protocol,), {'data_received': culprit}), sock=ours)",
    "owned task": "tasks.spawn('doomed', failing_group())",
    "stray task": "asyncio.create_task(failing())",
    "handled": "try: culprit()\n    except ValueError: structlog.get_logger().exception('failed')",
    "library": "try: culprit()\n    except ValueError: logging.exception(SECRET)",
    "finalizer": "type('F', (), {'__del__': culprit})()",
    "thread": "thread = threading.Thread(target=culprit); thread.start(); thread.join()",
    "main": "culprit()",
}


def logged_by(statement):
    command = [sys.executable, "-c", FAILING_PROGRAM.format(statement)]
    stderr = subprocess.run(command, capture_output=True, text=True).stderr
    assert "s3cret" not in stderr
    return [json.loads(line) for line in stderr.splitlines()]


@pytest.mark.parametrize("place", PLACES)
def test_an_exception_is_logged_as_an_error_with_its_frames_and_without_its_text(place):
    (line,) = [each for each in logged_by(PLACES[place]) if each["level"] == "error"]
    assert re.search(r"(?s)ValueError\n.*in culprit\ncaused by KeyError", line["exception"])


def test_a_librarys_warning_is_logged_without_its_values():
    lines = logged_by("logging.warning('bad header %s', SECRET); warnings.warn(SECRET)")
    assert [line["message"].rpartition(": ")[2] for line in lines] == [
        "bad header %s",
        "UserWarning",
    ]
