"""What a run counted, and which conditions held."""

import shutil
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class Verdict:
    lines: list = field(default_factory=list)
    failures: list = field(default_factory=list)

    def note(self, text):
        self.lines.append(f"      {text}")

    def require(self, holds, text):
        self.lines.append(f"{'ok  ' if holds else 'FAIL'}  {text}".rstrip())
        if not holds:
            self.failures.append(text)

    def extend(self, other):
        self.lines += other.lines
        self.failures += other.failures

    def __str__(self):
        return "\n".join(self.lines)


def listed(counts):
    return ", ".join(f"{what} {count}" for what, count in counts.items())


def run_and_exit(run):
    """Gives run(folder) a folder, which is kept only if something fails."""
    folder = Path(tempfile.mkdtemp(prefix="skewgate-soak-"))
    print(f"The logs are in {folder}, and stay there after a failure.", flush=True)
    verdict = run(folder)
    print(verdict)
    if verdict.failures:
        sys.exit(f"Conditions that failed: {len(verdict.failures)}.")
    shutil.rmtree(folder)
