"""The status as one self-contained page.

The template escapes all text. Should that ever fail, the policy below still lets nothing load, and
no script or style run but our own two.
"""

import base64
import hashlib
from importlib import resources

import jinja2
from markupsafe import Markup

from gateway.admin.summary import CERTIFICATE_COLUMNS, WRITE_COLUMNS, Summary
from gateway.text import printable

FEW_CLUSTERS = 8


def _read(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text("utf-8")


def _hashed(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def _without_control_characters(value: object) -> object:
    return value if isinstance(value, Markup) else printable(str(value))


_STYLE, _SCRIPT = Markup(_read("page.css")), Markup(_read("page.js"))
_TEMPLATE = jinja2.Environment(
    autoescape=True,
    finalize=_without_control_characters,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
).from_string(_read("page.html"))

CONTENT_SECURITY_POLICY = (
    f"default-src 'none'; style-src {_hashed(_STYLE)}; script-src {_hashed(_SCRIPT)}; "
    "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)


def render(summary: Summary) -> str:
    return _TEMPLATE.render(
        summary=summary,
        style=_STYLE,
        script=_SCRIPT,
        few_clusters=FEW_CLUSTERS,
        titles={"Conns": "Connections", "Cache": "Cache hits"},
        write_columns=WRITE_COLUMNS,
        certificate_columns=CERTIFICATE_COLUMNS,
    )
