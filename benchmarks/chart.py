"""results.json as an SVG: a panel of bars for each of the main rows."""

from collections.abc import Iterator
from html import escape

from benchmarks.results import Json
from benchmarks.tables import label, number
from benchmarks.toolchain import GATEWAY

_MARGIN, _TOP, _COLUMNS = 20, 66, 2
_PANEL, _LABEL, _BARS, _LINE = 440, 148, 160, 21

# The chart paints its own background: a page's theme need not match the system's.
_STYLE = """
text { font: 12px Helvetica, Arial, sans-serif; fill: #1f2328 }
.title { font-size: 16px; font-weight: bold }
.heading { font-size: 13px; font-weight: bold }
.note { fill: #59636e }
.paper { fill: #ffffff; stroke: #d1d9e0 }
.ours { fill: #2f7de1 } .ours-too { fill: #93bdf2 } .peer { fill: #a5aeb8 }
.spread { stroke: #1f2328; stroke-width: 1.2 }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 } .note { fill: #9aa4af } .spread { stroke: #e6edf3 }
  .paper { fill: #0d1117; stroke: #3d444d } .ours-too { fill: #27548f } .peer { fill: #59636e }
}
"""


def render(results: Json) -> str:
    rows = [row for row in results["rows"] if row["table"] == "peers"]
    panel_height = _LINE * (max((len(row["figures"]) for row in rows), default=0) + 2)
    width = 2 * _MARGIN + _COLUMNS * _PANEL
    height = _TOP + -(-len(rows) // _COLUMNS) * panel_height
    title = "What a proxy spends on each operation: shorter is better"
    note = "CPU time on one core, or memory, and the ratio to nginx. Lines span 95% confidence."
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" role="img">',
        f"<title>{title}</title><style>{_STYLE}</style>",
        f'<rect class="paper" x="0.5" y="0.5" width="{width - 1}" height="{height - 1}" rx="8"/>',
        _text(_MARGIN, 30, title, "title"),
        _text(_MARGIN, 49, note, "note"),
    ]
    for index, row in enumerate(rows):
        line, column = divmod(index, _COLUMNS)
        parts += _panel(row, _MARGIN + column * _PANEL, _TOP + line * panel_height)
    return "\n".join([*parts, "</svg>", ""])


def _panel(row: Json, left: int, top: int) -> Iterator[str]:
    yield _text(left, top + 16, row["title"], "heading")
    values = [figure["value"] for figure in row["figures"].values() if figure["value"]]
    scale = _BARS / max((value["high"] for value in values), default=1)
    for line, (proxy, figure) in enumerate(row["figures"].items(), 1):
        x, y = left + _LABEL, top + 4 + line * _LINE
        yield _text(left, y + 12, label(proxy))
        if not (value := figure["value"]):
            yield _text(x, y + 12, "failed", "note")
            continue
        kind = "ours" if proxy == GATEWAY else "ours-too" if proxy.startswith(GATEWAY) else "peer"
        low, median, high = (max(0, value[name]) * scale for name in ("low", "median", "high"))
        yield f'<rect class="{kind}" x="{x}" y="{y}" width="{median:.1f}" height="15" rx="2"/>'
        yield f'<path class="spread" d="M{x + low:.1f} {y + 7.5}H{x + high:.1f}"/>'
        ratio = f", {number(figure['ratio']['median'])}x" if figure["ratio"] else ""
        yield _text(x + high + 6, y + 12, f"{number(value['median'])} {row['unit']}{ratio}")


def _text(x: float, y: float, content: str, kind: str = "") -> str:
    style = f' class="{kind}"' if kind else ""
    return f'<text{style} x="{x:.0f}" y="{y:.0f}">{escape(content)}</text>'
