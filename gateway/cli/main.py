"""The entry point: runs a command, and turns errors into exit codes.

It imports little, so that a SIGTERM is handled from the first moments on.
"""

import contextlib
import os
import signal
import sys
import warnings

from gateway.errors import CommandError
from gateway.signals import end_on


def _fill_closed_streams() -> None:
    """Or the next socket or key file to be opened would take the place of one."""
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:
            descriptor = os.open(os.devnull, os.O_RDWR)  # the lowest that is free
            os.set_inheritable(descriptor, True)
            setattr(sys, name, os.fdopen(descriptor, "r" if name == "stdin" else "w"))


def main() -> None:
    end_on(signal.SIGTERM)
    _fill_closed_streams()
    if not sys.warnoptions:  # they are for developers, who can ask with -W
        warnings.simplefilter("ignore")
    try:
        try:
            from gateway.cli.app import build_app

            build_app()(prog_name="skewgate")
        finally:
            sys.stdout.flush()
    except CommandError as error:
        print(f"skewgate: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
    except KeyboardInterrupt:
        sys.exit(130)
    except OSError as error:
        if not isinstance(error, BrokenPipeError):
            where = f"{error.filename}: " if error.filename else ""
            print(f"skewgate: {where}{error.strerror or error}", file=sys.stderr)
        with contextlib.suppress(OSError):
            sys.stdout.close()  # or Python would try to flush it once more
        sys.exit(1)
