"""results.json as Markdown: the generated parts of docs/performance.md."""

from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from benchmarks.results import Json
from benchmarks.rows import OLDER
from benchmarks.toolchain import BORINGSSL, GATEWAY
from gateway.errors import CommandError

END = "<!-- end of results -->"

_FAILED = "**failed**"
_LABELS = {BORINGSSL: "skewgate, boringssl", "haproxy": "HAProxy", "traefik": "Traefik"}


def label(proxy: str) -> str:
    return _LABELS.get(proxy, proxy)


def number(value: float) -> str:
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2 if value >= 0.2 else 3}f}"


def parts(results: Json) -> dict[str, str]:
    """Each table by its name. One with no rows is empty."""
    versions = [[label(name), text] for name, text in results["versions"].items()]
    return {
        "goals": _goals(results),
        "peers": _peers(results),
        "others": _others(results),
        "versions": _table([results["date"], results["machine"]], versions),
    }


def start_marker(name: str) -> str:
    return f"<!-- results, {name}: `make bench` rewrites this part -->"


def splice(page: str, generated: dict[str, str]) -> str:
    for name, text in generated.items():
        before, start, rest = page.partition(start_marker(name))
        _, end, after = rest.partition(END)
        if not (start and end):
            raise CommandError(f"the page needs the lines {start_marker(name)} and {END}")
        page = f"{before}{start}\n\n{text}\n\n{end}{after}"
    return page


def _goals(results: Json) -> str:
    lines = []
    for row in results["rows"]:
        for goal in row["goals"]:
            versus = results["baseline"] if goal["versus"] == OLDER.label else goal["versus"]
            line = [_title(row, goal["subject"]), _value(row, goal["subject"]), versus]
            ratio = goal["ratio"]
            line += [_with_spread(ratio, "x") if ratio else _FAILED, str(_rounds(ratio))]
            lines.append([*line, *(_verdict(goal[each], ratio) for each in ("must", "aim"))])
    return _table(["Work", "Cost", "Against", "Ratio", "Rounds", "Must reach", "Aim"], lines)


def _verdict(goal: Json | None, ratio: Json | None) -> str:
    if goal is None:
        return ""
    limit = f"{'<' * goal['strictly']}{goal['limit']:g}x"
    return f"{limit}: {'met' if goal['met'] else '**missed**'}" if ratio else limit


def _peers(results: Json) -> str:
    rows = [row for row in results["rows"] if row["table"] == "peers"]
    shown = [name for name in results["proxies"] if any(name in row["figures"] for row in rows)]
    lines = [[row["title"], *(_value_and_ratio(row, name) for name in shown)] for row in rows]
    return _table(["Work", *map(label, shown)], lines)


def _others(results: Json) -> str:
    lines = [
        [_title(row, name), _value(row, name), row["versus"] or "", _ratio(figure)]
        for row in results["rows"]
        if row["table"] == "others"
        for name, figure in row["figures"].items()
    ]
    return _table(["Work", "Cost", "Against", "Ratio"], lines)


def _title(row: Json, subject: str) -> str:
    return str(row["title"]) + label(subject).removeprefix(GATEWAY)


def _value(row: Json, proxy: str) -> str:
    value = row["figures"][proxy]["value"]
    return f"{number(value['median'])} {row['unit']}" if value else _FAILED


def _ratio(figure: Json) -> str:
    return _with_spread(figure["ratio"], "x") if figure["ratio"] else ""


def _value_and_ratio(row: Json, proxy: str) -> str:
    ratio = row["figures"][proxy]["ratio"]
    return _value(row, proxy) + (f", {number(ratio['median'])}x" if ratio else "")


def _rounds(spread: Json | None) -> int:
    return len(spread["rounds"]) if spread else 0


def _with_spread(spread: Json, unit: str) -> str:
    median = number(spread["median"]) + unit
    if len(spread["rounds"]) == 1:
        return median
    return f"{median} ({number(spread['low'])}-{number(spread['high'])})"


def _table(header: list[str], lines: Sequence[list[str]]) -> str:
    if not lines:
        return ""
    table, console = Table(*header, box=box.MARKDOWN), Console(width=10_000, color_system=None)
    for line in lines:
        table.add_row(*map(Text, line))
    with console.capture() as capture:
        console.print(table)
    return capture.get().strip()
