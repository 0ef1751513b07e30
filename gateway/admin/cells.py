"""What a summary is made of."""

from dataclasses import dataclass, field
from typing import Any, Literal

Status = dict[str, Any]
Tone = Literal["", "quiet", "good", "hint", "warn", "bad"]

_URGENCY = {"bad": 0, "warn": 1, "hint": 2}


@dataclass(frozen=True, slots=True)
class Cell:
    text: str
    tone: Tone = ""
    detail: str = ""


@dataclass(slots=True)
class Row:
    cells: list[Cell]
    notes: list[Cell] = field(default_factory=list)

    @property
    def urgency(self) -> int:
        return min(_URGENCY.get(cell.tone, len(_URGENCY)) for cell in (*self.cells, *self.notes))
