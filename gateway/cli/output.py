"""What the commands share when they print a result, a note or an error."""

import contextlib
import enum
import json
import sys
from collections.abc import Iterator
from typing import Annotated

import typer

from gateway.errors import UsageError
from gateway.text import printable


class Format(enum.StrEnum):
    TEXT = "text"
    JSON = "json"


FormatOption = Annotated[
    Format, typer.Option("--output", "-o", case_sensitive=False, help="How to print the result.")
]


def note(message: str) -> None:
    print(f"note: {printable(message)}", file=sys.stderr)


@contextlib.contextmanager
def blaming(option: str) -> Iterator[None]:
    """Turns a ValueError into wrong usage of this option."""
    try:
        yield
    except ValueError as error:
        raise UsageError(printable(f"{option}: {error}")) from None


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))
