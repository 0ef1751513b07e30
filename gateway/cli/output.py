"""What the commands share when they print a result."""

import enum
import json
from typing import Annotated

import typer


class Format(enum.StrEnum):
    TEXT = "text"
    JSON = "json"


FormatOption = Annotated[
    Format, typer.Option("--output", "-o", case_sensitive=False, help="How to print the result.")
]


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))
