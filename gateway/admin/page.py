"""The status as one self-contained page.

Text enters it only through `_tag`, which escapes it. Should that ever fail, the policy below still
lets nothing load, and no script or style run but our own two.
"""

import base64
import hashlib
import html
from collections.abc import Sequence
from importlib import resources

from gateway.admin.summary import CERTIFICATE_COLUMNS, CLUSTER_COLUMNS, Cell, Row, Summary
from gateway.text import printable

FEW_CLUSTERS = 8

_STYLE = resources.files(__package__).joinpath("page.css").read_text("utf-8")
_SCRIPT = resources.files(__package__).joinpath("page.js").read_text("utf-8")
_TITLES = {"Expires": "Certificate expires", "Conns": "Connections", "Cache": "Cache hits"}


def _hashed(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


CONTENT_SECURITY_POLICY = (
    f"default-src 'none'; style-src {_hashed(_STYLE)}; script-src {_hashed(_SCRIPT)}; "
    "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)


class _Markup(str):
    """Safe as it is."""


def _tag(name: str, *children: str, **attributes: object) -> _Markup:
    """An attribute may end in an underscore, as in class_. Empty ones are left out."""
    written = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{html.escape(str(value))}"'
        for key, value in attributes.items()
        if value
    )
    inside = "".join(c if isinstance(c, _Markup) else html.escape(printable(c)) for c in children)
    return _Markup(f"<{name}{written}>" + ("" if name == "input" else f"{inside}</{name}>"))


def render(summary: Summary) -> str:
    readiness = summary.readiness
    body = _tag(
        "main",
        _tag(
            "header",
            _tag("h1", "skewgate ", _tag("small", summary.version)),
            _pill(readiness),
            _tag("p", f"as of {summary.time} · ", _tag("a", "JSON", href="status")),
        ),
        _tag("dl", *(_tag("div", _tag("dt", f.detail), _tag("dd", f.text)) for f in summary.facts)),
        *(_tag("p", each.text, class_=f"notice {each.tone}") for each in summary.notices),
        _clusters(summary),
        _certificates(summary),
    )
    return (
        '<!doctype html><html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<link rel="icon" href="data:,">{_tag("title", f"skewgate: {readiness.text}")}'
        f"<style>{_STYLE}</style></head><body>{body}<script>{_SCRIPT}</script></body></html>"
    )


def _clusters(summary: Summary) -> _Markup:
    heading = [_tag("h2", "Clusters"), *map(_pill, summary.tally)]
    if len(summary.clusters) > FEW_CLUSTERS:
        words = "Filter by name, health, version or error"
        heading.append(
            _tag("input", id="filter", type="search", placeholder=words, aria_label=words)
        )
    titles = [_TITLES.get(name, name) for name in CLUSTER_COLUMNS]
    table = _table(titles, summary.clusters, "Health")
    empty = _tag("p", "There is no cluster to serve yet.", class_="quiet")
    content = table if summary.clusters else empty
    return _tag("section", _tag("header", *heading), content, id="clusters")


def _certificates(summary: Summary) -> _Markup:
    parts = [_table(CERTIFICATE_COLUMNS, summary.certificates, "State")]
    if more := summary.more_certificates:
        label = _tag("summary", f"{len(more)} more, all valid")
        parts.append(_tag("details", label, _table(CERTIFICATE_COLUMNS, more, "State")))
    return _tag("section", _tag("header", _tag("h2", "Certificates")), *parts, id="certificates")


def _table(titles: Sequence[str], rows: Sequence[Row], pill_column: str) -> _Markup:
    head = _tag("thead", _tag("tr", *(_tag("th", title, scope="col") for title in titles)))
    bodies = (_row(row, titles.index(pill_column)) for row in rows)
    return _tag("div", _tag("table", head, *bodies), class_="card")


def _row(row: Row, pill_index: int) -> _Markup:
    """A tbody, so that a row and its notes are ruled off and filtered together."""
    cells = (
        _tag("td", _pill(cell)) if index == pill_index else _cell(cell)
        for index, cell in enumerate(row.cells)
    )
    lines = [_tag("tr", *cells)]
    if row.notes:
        notes = (_tag("p", note.text, class_=note.tone) for note in row.notes)
        lines.append(_tag("tr", _tag("td", *notes, colspan=len(row.cells)), class_="notes"))
    return _tag("tbody", *lines)


def _cell(cell: Cell) -> _Markup:
    return _tag("td", cell.text, cell.detail and _tag("small", cell.detail), class_=cell.tone)


def _pill(cell: Cell) -> _Markup:
    return _tag("span", cell.text, class_=f"pill {cell.tone}")
