"""The long run of the judge. It exits 1 if a law is broken."""

import argparse
import math
import secrets
import sys
import tempfile
import textwrap
import time
from contextlib import contextmanager
from pathlib import Path

from tests.lab.cluster import ApiServer, Lab
from tests.lab.programs import RELEASES
from tests.laws.court import CURRENT, open_courts, parts_by_kind
from tests.laws.docket import Docket
from tests.laws.parts import rules_not_in
from tests.laws.sequences import Sequence


@contextmanager
def courts_for(release, lab, executable):
    member = ApiServer(lab.folder / release, release, lab.etcd).start()
    try:
        folder = lab.folder / f"gateway-{release}"
        with open_courts(lab.member(CURRENT), member, folder, executable) as courts:
            yield courts
    finally:
        member.kill()


def arguments():
    parser = argparse.ArgumentParser(prog="python -m tests.laws", description=__doc__)
    add = parser.add_argument
    add("--operations", type=int, default=20_000, help="to draw, shared among the releases")
    add("--releases", nargs="+", default=RELEASES, metavar="RELEASE")
    add("--seed", default=secrets.token_hex(4), help="default: a new one")
    add("--gateway", type=Path, help="a skewgate executable to judge in place of this checkout")
    add("--replay", type=Path, metavar="FILE", help="play only this sequence, from a report")
    add("--no-shorten", action="store_true", help="report each sequence as it was drawn")
    return parser.parse_args()


def judge(lab, options):
    parts = {} if options.replay else parts_by_kind(lab.member(CURRENT))
    if parts:
        drawn = [part for each in parts.values() for part in each]
        print(f"seed {options.seed}, {len(drawn)} parts. Rules that need a sample or a kind:")
        print(textwrap.fill(" ".join(rules_not_in(drawn)), 100), flush=True)
    share = math.ceil(options.operations / len(options.releases))
    executable = options.gateway and options.gateway.absolute()
    operations = faults = 0
    for release in options.releases:
        with courts_for(release, lab, executable) as courts:
            docket, start = Docket(courts), time.monotonic()
            if options.replay:
                docket.hear([Sequence.from_json(options.replay.read_text())])
            else:
                docket.hear_drawn(parts, share, f"{options.seed}/{release}")
                docket.hear_handovers(parts, f"{options.seed}/{release}")
            accepted = sum(count for (_, ok), count in docket.outcomes.items() if ok)
            print(
                f"\n== {release}: {docket.operations} operations ({accepted} accepted) "
                f"in {time.monotonic() - start:.0f} s, {len(docket.faults)} distinct faults"
            )
            print(docket.report(shorten=not options.no_shorten), flush=True)
        operations, faults = operations + docket.operations, faults + len(docket.faults)
    print(f"\n{operations} operations, {faults} faults, seed {options.seed}")
    return faults


def main():
    options = arguments()
    with tempfile.TemporaryDirectory(prefix="laws-") as folder:
        lab = Lab(Path(folder))
        try:
            return 1 if judge(lab, options) else 0
        finally:
            lab.stop()


if __name__ == "__main__":
    sys.exit(main())
