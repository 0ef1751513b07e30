"""results.json as Markdown, and its place in docs/performance.md."""

from collections.abc import Sequence

from benchmarks.results import Json
from benchmarks.toolchain import GATEWAY, IMAGE_PYTHON
from gateway.errors import CommandError

START, END = "<!-- results: `make bench` rewrites this part -->", "<!-- end of results -->"

_LABELS = {GATEWAY: f"skewgate, Python {IMAGE_PYTHON}", "haproxy": "HAProxy", "traefik": "Traefik"}


def label(proxy: str) -> str:
    return _LABELS.get(proxy) or proxy.replace("skewgate-", "skewgate, Python ")


def number(value: float) -> str:
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def render(results: Json) -> str:
    rows, proxies = results["rows"], results["proxies"]
    gateways = [name for name in proxies if name.startswith(GATEWAY)]
    beside_peers = [row for row in rows if row["versus"] == "nginx"]
    costs = [row for row in rows if row not in beside_peers]
    sections = {
        "Goals": _goals(rows, gateways),
        "Beside the peers": _table(
            ["Work (ratio to nginx)", *map(label, proxies)],
            [[row["title"], *(_cell(row, name) for name in proxies)] for row in beside_peers],
        ),
        "Each proxy against itself": _costs(costs, proxies),
        "Hardware and versions": _table(
            ["Part", "Measured with"],
            [
                ["Machine", results["machine"]],
                ["Run", f"{results['date']}, {results['rounds']} rounds of {results['seconds']} s"],
                *([label(name), text] for name, text in results["versions"].items()),
            ],
        ),
    }
    return "\n\n".join(f"### {title}\n\n{table}" for title, table in sections.items() if table)


def splice(page: str, generated: str) -> str:
    before, start, rest = page.partition(START)
    _, end, after = rest.partition(END)
    if not (start and end):
        raise CommandError(f"the page needs the lines {START} and {END}")
    return f"{before}{START}\n\n{generated}\n\n{END}{after}"


def _goals(rows: list[Json], gateways: list[str]) -> str:
    lines = [
        [
            row["title"] if index == 0 else "",
            f"{kind}: {goal['goal']}",
            *(_verdict(goal, name) for name in gateways),
        ]
        for row in rows
        for index, (kind, goal) in enumerate(
            [("target", each) for each in row["targets"]] + [("aim", each) for each in row["aims"]]
        )
    ]
    return _table(["Work", "Goal", *map(label, gateways)], lines) if gateways else ""


def _verdict(goal: Json, gateway: str) -> str:
    if (verdict := goal["verdicts"].get(gateway)) is None:
        return "not measured"
    return f"{'met' if verdict['met'] else '**missed**'}: {_with_spread(verdict, goal['unit'])}"


def _costs(rows: list[Json], proxies: list[str]) -> str:
    shown = [name for name in proxies if any(name in row["figures"] for row in rows)]
    lines = [
        [row["title"], row["versus"] or "", *(_cell(row, name) for name in shown)] for row in rows
    ]
    return _table(["Work", "Ratio to", *map(label, shown)], lines)


def _cell(row: Json, proxy: str) -> str:
    if (figure := row["figures"].get(proxy)) is None:
        return ""
    if figure["value"] is None:
        return "**failed**"
    median = figure["value"]["median"]
    parts = [f"{number(median)} {row['unit']}"]
    if row["perSecond"]:
        parts.append(f"{round(1e6 / median, -1):,.0f}/s")
    if figure["ratio"]:
        parts.append(_with_spread(figure["ratio"], "x"))
    if row["key"] == "post-quantum":
        parts.append("chose " + " and ".join(figure["groups"]))
    return ", ".join(parts)


def _with_spread(spread: Json, unit: str) -> str:
    median = number(spread["median"]) + unit
    if len(spread["rounds"]) == 1:
        return median
    return f"{median} ({number(spread['low'])} to {number(spread['high'])})"


def _table(header: list[str], lines: Sequence[list[str]]) -> str:
    if not lines:
        return ""
    widths = [max(map(len, column)) for column in zip(header, *lines, strict=True)]
    rule = ["-" * width for width in widths]
    return "\n".join(
        f"| {' | '.join(map(str.ljust, cells, widths))} |" for cells in (header, rule, *lines)
    )
