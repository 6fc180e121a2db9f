"""HTML pieces. Anything that is not `Markup` is text, and is escaped."""

import io
from collections.abc import Iterable, Sequence
from html import escape

from matplotlib.figure import Figure

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1d2430; background: #fff; max-width: 62rem;
       margin: 2rem auto; padding: 0 1rem; }
h2 { margin-top: 2.2rem; border-bottom: 1px solid #d7dbe2; font-size: 1.2rem; }
.scroll { overflow: auto; max-height: 32rem; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: .2rem .7rem; text-align: left; border-bottom: 1px solid #eceef2;
         vertical-align: top; }
th { color: #566074; font-weight: 600; }
.headline { font-size: 1.5rem; margin: 0; }
.warning { background: #fff6dd; border-left: 4px solid #e0a100; padding: .5rem .8rem; }
.shade { display: block; margin: -.2rem -.7rem; padding: .2rem .7rem; }
svg { max-width: 100%; height: auto; }
"""


class Markup(str):
    """Already HTML."""


def _shown(value: object) -> str:
    if isinstance(value, Markup):
        return value
    if isinstance(value, float):
        return f"{value:.4g}"
    return "–" if value is None else escape(str(value))


def tag(name: str, *children: object, css: str = "") -> Markup:
    attributes = f' class="{css}"' if css else ""
    return Markup(f"<{name}{attributes}>{''.join(map(_shown, children))}</{name}>")


def table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> Markup:
    head = tag("tr", *(tag("th", cell) for cell in header))
    body = (tag("tr", *(tag("td", cell) for cell in row)) for row in rows)
    return tag("div", tag("table", head, *body), css="scroll")


def shaded(value: object, strength: float, warm: bool = False) -> Markup:
    """A cell tinted by a strength from 0 to 1."""
    colour = f"rgba({'214,69,65' if warm else '43,108,196'},{0.5 * min(strength, 1):.2f})"
    return Markup(f'<span class="shade" style="background:{colour}">{_shown(value)}</span>')


def drawing(figure: Figure) -> Markup:
    text = io.StringIO()
    figure.savefig(
        text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
    )
    return Markup("<svg" + text.getvalue().partition("<svg")[2])


def document(title: str, *body: object) -> str:
    head = Markup(
        '<meta charset="utf-8"><meta name="viewport" content="width=device-width">'
        f"{tag('title', title)}<style>{_STYLE}</style>"
    )
    return f'<!doctype html><html lang="en">{tag("head", head)}{tag("body", *body)}</html>\n'
