"""`python -m benchmarks`: measure, print the tables, and write them into the docs."""

import argparse
import contextlib
import json
import math
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Collection, Iterator
from datetime import UTC, datetime
from pathlib import Path

from benchmarks import chart, members, tables, toolchain
from benchmarks.results import Json, summarize
from benchmarks.rounds import measure_batch
from benchmarks.rows import BATCHES, DEFAULT_ROWS, EXTRA_BATCHES, ROWS, Batch
from benchmarks.stage import Stage
from benchmarks.toolchain import BASELINE, PROXIES, ROOT
from gateway.bench.worker import allow_many_sockets
from gateway.errors import CommandError, UsageError
from tests.lab.programs import program

MAX_ROUNDS = 100


def main() -> None:
    options = _parse_arguments()
    if not shutil.which("micromamba"):
        raise CommandError("put micromamba on PATH: it installs the peers from conda-forge")
    if options.install:
        install()
        return
    is_whole = options.only == DEFAULT_ROWS and options.proxies == list(PROXIES)
    writes = is_whole and not (options.no_write or options.smoke)
    if not is_whole:
        print("Nothing is written: the docs take their figures from a whole run.", file=sys.stderr)
    results: Json = {}
    try:
        for results in measure(options):
            if writes:  # after each batch, so that a run that is cut short keeps its rows
                write(results, ROOT)
    finally:
        if results:
            print(*filter(None, tables.parts(results).values()), sep="\n\n")
    if failures := results["failures"]:
        raise CommandError(f"{len(failures)} measurements failed; the first: {failures[0]}")


def install() -> None:
    for name in (*PROXIES, "wrk"):
        print(name, toolchain.version(name), file=sys.stderr)
    program("etcd", "3.4.16")
    for release in (members.FLEET_RELEASE, members.OLD_RELEASE, members.REAL_RELEASE):
        program("kube-apiserver", release)


def measure(options: argparse.Namespace) -> Iterator[Json]:
    """Yields the results so far after each batch."""
    proxies = options.proxies + [BASELINE] * bool(options.baseline)
    batches = [
        Batch(batch.seconds, *rows)
        for batch in BATCHES + EXTRA_BATCHES
        if (rows := [row for row in batch.rows if row.key in options.only and row.cases(proxies)])
    ]
    if not batches:
        raise UsageError("these rows measure only the gateway; add skewgate to --proxies")
    programs = [*proxies, *(name for key in options.only for name in ROWS[key].work.programs)]
    toolchain.image_python()  # the generator runs on it, for its newer OpenSSL
    allow_many_sockets()
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="skewgate-bench-")))
        baseline = options.baseline and toolchain.baseline_checkout(options.baseline, folder)
        versions = {name: toolchain.version(name, baseline) for name in programs}
        results: Json = {
            "date": datetime.now(UTC).date().isoformat(),
            "machine": toolchain.machine(),
            "baseline": baseline and f"{options.baseline} ({versions.pop(BASELINE).split(',')[0]})",
            "versions": versions,
            "seconds": options.seconds,
            "proxies": proxies,
            "rows": [],
            "failures": [],
        }
        stage, started = Stage(folder, stack, baseline, options.smoke), time.monotonic()
        end = math.inf if options.rounds else started + sum(batch.seconds for batch in batches)
        for index, batch in enumerate(batches):
            rows, now = list(batch.rows), time.monotonic()
            print(f"{now - started:4.0f} s  {', '.join(row.key for row in rows)}", file=sys.stderr)
            deadline = now + (end - now) * batch.seconds / sum(b.seconds for b in batches[index:])
            rounds = options.rounds or MAX_ROUNDS
            found = measure_batch(stage, rows, proxies, rounds, options.seconds, deadline)
            results["rows"] += [summarize(row, proxies, found) for row in rows]
            results["failures"] += [f"{c.subject}: {why}" for c, why in found.failures.items()]
            yield results
    print(f"{time.monotonic() - started:4.0f} s  done", file=sys.stderr)


def write(results: Json, root: Path) -> None:
    (root / "benchmarks/results.json").write_text(json.dumps(results, indent=1) + "\n")
    (root / "docs/performance.svg").write_text(chart.render(results))
    page = root / "docs/performance.md"
    page.write_text(tables.splice(page.read_text(), tables.parts(results)))


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description="See docs/performance.md.")
    for flag, choices, default in (("--only", ROWS, DEFAULT_ROWS), ("--proxies", PROXIES, PROXIES)):
        parser.add_argument(
            flag,
            type=_some_of(choices),
            default=list(default),
            metavar="NAME,...",
            help=", ".join(choices),
        )
    parser.add_argument(
        "--baseline", metavar="REV|DIR", help="also measure this git revision or checkout"
    )
    parser.add_argument("--rounds", type=int, help="default: as many as each row has time for")
    parser.add_argument(
        "--seconds", type=float, default=0.25, help="a sample; default: %(default)s"
    )
    parser.add_argument("--install", action="store_true", help="only install what a run needs")
    parser.add_argument("--no-write", action="store_true", help="only print the tables")
    parser.add_argument(
        "--smoke", action="store_true", help="one tiny round, to see that the rows work"
    )
    options = parser.parse_args()
    if options.smoke:
        options.rounds, options.seconds = options.rounds or 1, 0.05
    if options.rounds not in (None, *range(1, MAX_ROUNDS + 1)) or not 0.05 <= options.seconds <= 60:
        parser.error(f"--rounds takes 1 to {MAX_ROUNDS}, and --seconds 0.05 to 60")
    return options


def _some_of(choices: Collection[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        names = text.lower().split(",")
        if unknown := [name for name in names if name not in choices]:
            raise argparse.ArgumentTypeError(f"{unknown[0]!r} is not one of {', '.join(choices)}")
        return [name for name in choices if name in names]

    return parse


if __name__ == "__main__":
    try:
        main()
    except CommandError as error:
        print(f"benchmarks: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
    except KeyboardInterrupt:
        sys.exit(130)
