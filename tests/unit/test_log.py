import os

from gateway.log import Sink


def test_lines_that_stderr_refuses_are_counted_as_dropped():
    unread, pipe = os.pipe()
    os.close(unread)
    sink = Sink(pipe)
    for _ in range(3):
        sink.msg(b"{}\n")
    sink.flush(timeout=30)
    os.close(pipe)
    assert sink.dropped == 3
