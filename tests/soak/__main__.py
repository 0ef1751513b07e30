"""Run reads, writes, watches and tunnels through the gateway while things break around it.

A second phase then overloads a gateway under a memory cap, for a fifth of the time.
"""

import argparse

from tests.soak.overload import run_overload
from tests.soak.run import soak
from tests.soak.verdict import run_and_exit


def both_phases(folder, seconds):
    verdict = soak(folder, seconds)
    verdict.note("overload:")
    (folder / "overload").mkdir()
    verdict.extend(run_overload(folder / "overload", max(30, seconds // 5)))
    return verdict


parser = argparse.ArgumentParser(prog="python -m tests.soak", description=__doc__)
parser.add_argument("--seconds", type=int, default=600, help="of load (default: %(default)s)")
seconds = parser.parse_args().seconds
print(f"Soaking for {seconds} s.", flush=True)
run_and_exit(lambda folder: both_phases(folder, seconds))
