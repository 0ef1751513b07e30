"""What is wrong with a configuration, and where."""

from collections.abc import Iterable
from dataclasses import dataclass

from gateway.errors import UsageError
from gateway.text import printable

KeyPath = tuple[str | int, ...]


@dataclass(frozen=True, slots=True)
class Problem:
    key: KeyPath
    message: str
    is_warning: bool = False
    place: str = ""  # file:line

    def __str__(self) -> str:
        key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in self.key)
        return printable(": ".join(filter(None, (self.place, key.lstrip("."), self.message))))

    def under(self, *prefix: str | int) -> "Problem":
        return Problem((*prefix, *self.key), self.message, self.is_warning, self.place)


class ConfigError(UsageError):
    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = tuple(problems)
        lines = [str(problem) for problem in self.problems]
        if len(lines) > 1:
            lines.insert(0, f"{len(lines)} problems in the configuration:")
        super().__init__("\n  ".join(lines))
