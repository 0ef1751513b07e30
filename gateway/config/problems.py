"""What is wrong with a configuration, and where."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from gateway.errors import UsageError
from gateway.text import printable

KeyPath = tuple[str | int, ...]

MAX_PROBLEMS = 100


def _step(part: str | int) -> str:
    if isinstance(part, int):
        return f"[{part}]"
    # With a space or a colon missing, a value ends up in its key, and it may be a secret.
    word = re.match(r"[\w$-]{1,32}(?=\Z|[\s:=])", part)
    if word is None:
        return ".(hidden)"
    return f".{part}" if word[0] == part else f".{word[0]}..."


@dataclass(frozen=True, slots=True)
class Problem:
    key: KeyPath
    message: str
    is_warning: bool = False
    place: str = ""  # file:line

    def __str__(self) -> str:
        key = "".join(map(_step, self.key)).removeprefix(".")
        return printable(": ".join(filter(None, (self.place, key, self.message))))

    def under(self, *prefix: str | int) -> "Problem":
        return Problem((*prefix, *self.key), self.message, self.is_warning, self.place)


class ConfigError(UsageError):
    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = tuple(problems)
        lines = [str(problem) for problem in self.problems[:MAX_PROBLEMS]]
        if len(self.problems) > MAX_PROBLEMS:
            lines.insert(0, f"the first {MAX_PROBLEMS} problems in the configuration:")
        elif len(lines) > 1:
            lines.insert(0, f"{len(lines)} problems in the configuration:")
        super().__init__("\n  ".join(lines))
