"""Run reads, writes, watches and tunnels through the gateway while things break around it."""

import argparse

from tests.soak.run import soak
from tests.soak.verdict import run_and_exit

parser = argparse.ArgumentParser(prog="python -m tests.soak", description=__doc__)
parser.add_argument("--seconds", type=int, default=600, help="of load (default: %(default)s)")
seconds = parser.parse_args().seconds
print(f"Soaking for {seconds} s.", flush=True)
run_and_exit(lambda folder: soak(folder, seconds))
