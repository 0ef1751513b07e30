"""results.json as Markdown: the generated parts of docs/performance.md, and the goals."""

from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from benchmarks.results import Json
from benchmarks.toolchain import BASELINE, BORINGSSL
from gateway.errors import CommandError

END = "<!-- end of results -->"

_LABELS = {BORINGSSL: "skewgate, boringssl", "haproxy": "HAProxy", "traefik": "Traefik"}
_HEADINGS = {"summary": "CPU for one", "fleet": "With 100 members", "peers": "Work"}


def label(proxy: str) -> str:
    return _LABELS.get(proxy, proxy)


def number(value: float) -> str:
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def without_baseline(results: Json) -> Json:
    """Another checkout's figures are for whoever made the run, not for the docs."""

    def others(by_proxy: Json) -> Json:
        return {name: value for name, value in by_proxy.items() if name != BASELINE}

    return results | {
        "proxies": [name for name in results["proxies"] if name != BASELINE],
        "versions": others(results["versions"]),
        "rows": [row | {"figures": others(row["figures"])} for row in results["rows"]],
    }


def parts(results: Json) -> dict[str, str]:
    """Each table by its name. One with no rows is empty."""
    tables = {name: _figures(results, name) for name in (*_HEADINGS, "features")}
    tables["versions"] = _table(
        ["Part", "Measured with"],
        [
            ["Machine", results["machine"]],
            ["Run", f"{results['date']}, with samples of {results['seconds']} s"],
            *([label(name), text] for name, text in results["versions"].items()),
        ],
    )
    return tables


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


def goals(results: Json) -> str:
    lines = [
        [row["title"], label(subject), f"{kind}: {goal['goal']}", _verdict(verdict, goal["unit"])]
        for row in results["rows"]
        for kind in ("target", "aim")
        for goal in row[f"{kind}s"]
        for subject, verdict in goal["verdicts"].items()
    ]
    return _table(["Work", "Proxy", "Goal", "Result"], lines)


def _verdict(verdict: Json | None, unit: str) -> str:
    if verdict is None:
        return "not measured"
    return f"{'met' if verdict['met'] else '**missed**'}: {_with_spread(verdict, unit)}"


def _figures(results: Json, table: str) -> str:
    rows = [row for row in results["rows"] if row["table"] == table]
    shown = [name for name in results["proxies"] if any(name in row["figures"] for row in rows)]
    columns = {_HEADINGS.get(table, "Work"): [row["title"] for row in rows]}
    if table == "features":
        columns["Ratio to"] = [row["versus"] or "" for row in rows]
    columns |= {label(name): [_cell(row, name) for row in rows] for name in shown}
    if table != "fleet":
        columns["Rounds"] = [str(_rounds(row)) for row in rows]
    return _table(list(columns), [list(line) for line in zip(*columns.values(), strict=True)])


def _rounds(row: Json) -> int:
    values = (figure["value"] for figure in row["figures"].values())
    return max((len(value["rounds"]) for value in values if value), default=0)


def _cell(row: Json, proxy: str) -> str:
    if (figure := row["figures"].get(proxy)) is None:
        return ""
    if figure["value"] is None:
        return "**failed**"
    if row["versus"] is None:
        return _with_spread(figure["value"], f" {row['unit']}")
    pieces = [f"{number(figure['value']['median'])} {row['unit']}"]
    if figure["ratio"]:
        pieces.append(_with_spread(figure["ratio"], "x"))
    if row["key"] == "post-quantum":
        pieces.append("chose " + " and ".join(figure["groups"]))
    return ", ".join(pieces)


def _with_spread(spread: Json, unit: str) -> str:
    median = number(spread["median"]) + unit
    if len(spread["rounds"]) == 1:
        return median
    return f"{median} ({number(spread['low'])} to {number(spread['high'])})"


def _table(header: list[str], lines: Sequence[list[str]]) -> str:
    if not lines:
        return ""
    table, console = Table(*header, box=box.MARKDOWN), Console(width=10_000, color_system=None)
    for line in lines:
        table.add_row(*map(Text, line))
    with console.capture() as capture:
        console.print(table)
    return capture.get().strip()
