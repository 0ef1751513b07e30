"""`python -m benchmarks`: measure, print the tables, and write them into the docs."""

import argparse
import contextlib
import json
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Collection
from datetime import UTC, datetime
from pathlib import Path

from benchmarks import chart, tables, toolchain
from benchmarks.results import Json, summarize
from benchmarks.rounds import measure_batch
from benchmarks.rows import BATCHES, ROWS
from benchmarks.stage import Stage
from benchmarks.toolchain import PROXIES, ROOT
from gateway.bench.worker import allow_many_sockets
from gateway.errors import CommandError, UsageError


def main() -> None:
    options = _parse_arguments()
    results = measure(options.only, options.proxies, options.rounds, options.seconds)
    print(tables.render(results))
    if len(options.only) < len(ROWS) or len(options.proxies) < len(PROXIES):
        print("Nothing written: the docs take their figures from one whole run.", file=sys.stderr)
    elif not options.no_write:
        write(results, ROOT)
    if failures := results["failures"]:
        raise CommandError(f"{len(failures)} measurements failed; the first: {failures[0]}")


def measure(keys: list[str], proxies: list[str], rounds: int, seconds: float) -> Json:
    if not shutil.which("micromamba"):
        raise CommandError("put micromamba on PATH: it installs the peers from conda-forge")
    if not any(ROWS[key].cases(proxies) for key in keys):
        raise UsageError("these rows measure only the gateway; add skewgate to --proxies")
    programs = [*proxies, *(name for key in keys for name in ROWS[key].work.programs)]
    results: Json = {
        "date": datetime.now(UTC).date().isoformat(),
        "machine": toolchain.machine(),
        "versions": {name: toolchain.version(name) for name in dict.fromkeys(programs)},
        "rounds": rounds,
        "seconds": seconds,
        "proxies": proxies,
        "rows": [],
        "failures": [],
    }
    toolchain.image_python()  # the generator runs on it, for its newer OpenSSL
    allow_many_sockets()
    started = time.monotonic()
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="skewgate-benchmarks-"))
        stage = Stage(Path(folder), stack)
        for batch in BATCHES:
            if rows := [row for row in batch if row.key in keys and row.cases(proxies)]:
                names = ", ".join(row.key for row in rows)
                print(f"{time.monotonic() - started:4.0f} s  {names}", file=sys.stderr)
                found = measure_batch(stage, rows, proxies, rounds, seconds)
                results["rows"] += [summarize(row, proxies, found) for row in rows]
                results["failures"] += [f"{c.subject}: {why}" for c, why in found.failures.items()]
    print(f"{time.monotonic() - started:4.0f} s  done", file=sys.stderr)
    return results


def write(results: Json, root: Path) -> None:
    (root / "benchmarks/results.json").write_text(json.dumps(results, indent=1) + "\n")
    (root / "docs/performance.svg").write_text(chart.render(results))
    page = root / "docs/performance.md"
    picture = "![CPU and memory per operation, beside the peers](performance.svg)"
    page.write_text(tables.splice(page.read_text(), f"{picture}\n\n{tables.render(results)}"))


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description="See docs/performance.md.")
    for flag, choices in (("--only", ROWS), ("--proxies", PROXIES)):
        parser.add_argument(
            flag,
            type=_some_of(choices),
            default=list(choices),
            metavar="NAME,...",
            help=", ".join(choices),
        )
    parser.add_argument("--rounds", type=int, default=21, help="default: %(default)s")
    parser.add_argument("--seconds", type=float, default=0.25, help="a round; default: %(default)s")
    parser.add_argument("--no-write", action="store_true", help="only print the tables")
    options = parser.parse_args()
    if not (1 <= options.rounds <= 100 and 0.05 <= options.seconds <= 60):
        parser.error("--rounds takes 1 to 100, and --seconds 0.05 to 60")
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
