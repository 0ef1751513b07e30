"""Ending on a signal as any process does, also as the first process of a container."""

import os
import signal


def end_on(number: signal.Signals) -> None:
    """The kernel gives process 1 no default action, and drops a signal that has no handler."""
    if os.getpid() == 1:
        signal.signal(number, lambda *_: os._exit(128 + number))
    else:
        signal.signal(number, signal.SIG_DFL)
