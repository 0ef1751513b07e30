"""The status in a terminal. Whatever a peer said goes in as text, never as markup."""

from collections.abc import Sequence

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from gateway.admin.cells import Cell, Row
from gateway.admin.summary import CERTIFICATE_COLUMNS, WRITE_COLUMNS, Summary
from gateway.text import printable

WIDE = 165  # columns that leave room for a suite's name

_STYLES = {"quiet": "dim", "good": "green", "hint": "cyan", "warn": "yellow", "bad": "red"}


def print_summary(console: Console, summary: Summary, *, all_certificates: bool) -> None:
    title = Text(printable(f"skewgate {summary.version}"), "bold")
    console.print(Text(", ").join([title, _text(summary.readiness), *map(_text, summary.tally)]))
    for fact in summary.facts:
        console.print(
            _text(Cell(f"{fact.detail}: {fact.text}", fact.tone or "quiet")), soft_wrap=True
        )
    for notice in summary.notices:
        console.print(_text(notice), soft_wrap=True)

    detailed = "Negotiated" if console.width >= WIDE else ""
    _print_rows(console, summary.cluster_columns, summary.clusters, detailed)
    _print_rows(console, WRITE_COLUMNS, summary.writes, "Object")
    more = summary.more_certificates
    rows = summary.certificates + more if all_certificates else summary.certificates
    _print_rows(console, CERTIFICATE_COLUMNS, rows, "Role")
    if more and not all_certificates:
        console.print(Text(f"{len(more)} more are valid; --all lists them.", "dim"))


def _print_rows(console: Console, names: Sequence[str], rows: Sequence[Row], detailed: str) -> None:
    """The column named `detailed` shows its cells' details too."""
    if not rows:
        return
    columns = [Column(name, overflow="fold") for name in names]
    table = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        cells = zip(names, row.cells, strict=True)
        table.add_row(*(_text(cell, with_detail=name == detailed) for name, cell in cells))
    console.print("", table, sep="\n")
    notes = [(row.cells[0], note) for row in rows for note in row.notes]
    if notes:
        console.print()
    for whose, note in notes:
        console.print(Text.assemble(_text(whose), ": ", _text(note)), soft_wrap=True)


def _text(cell: Cell, *, with_detail: bool = False) -> Text:
    text = Text(printable(cell.text), _STYLES.get(cell.tone, ""))
    if with_detail and cell.detail:
        text.append(f" ({printable(cell.detail)})", "dim")
    return text
