"""Short HTML for notebooks. Colours are inherited or translucent, for any theme."""

import html
import re
from collections.abc import Iterable, Sequence
from typing import Any

_GOOD, _BAD, _UNSURE = ("✓", "0,158,115"), ("✗", "213,94,0"), ("?", "230,159,0")
_BADGES = {
    "optimal": _GOOD,
    "holds": _GOOD,
    "fails": _BAD,
    "infeasible": _BAD,
    "unbounded": _BAD,
    "not_applicable": ("–", "128,128,128"),
}


def plain_zeros(words: str) -> str:
    return re.sub(r"(?<![\d.])0(\.0)?e\+00", "0", words)


def card(title: str, state: str, aside: str, *parts: str) -> str:
    sign, rgb = _BADGES.get(state, _UNSURE)
    badge = f"background:rgba({rgb},.25);border-radius:1em;padding:.1em .7em;margin:0 .6em"
    frame = f"border-left:3px solid rgb({rgb});padding:.1em .8em;margin:.6em 0;overflow-x:auto"
    return (
        f'<div class="tex2jax_ignore mathjax_ignore" style="{frame}">'
        f'<div style="margin-bottom:.4em"><strong>{_escape(title)}</strong> '
        f'<span style="{badge}">{sign} {_escape(state)}</span> '
        f'<span style="opacity:.75">{_escape(aside)}</span></div>{"".join(parts)}</div>'
    )


def line(words: str, faint: bool = False) -> str:
    return f'<div style="margin:.3em 0;opacity:{0.75 if faint else 1}">{_escape(words)}</div>'


def table(
    header: Sequence[str] | None, lines: Iterable[Sequence[Any]], numeric: Sequence[int] = ()
) -> str:
    """Without a header, the first column names each line."""

    def row(cells: Sequence[Any], headings: int) -> str:
        written = []
        for i, cell in enumerate(cells):
            tag, side = "th" if i < headings else "td", "right" if i in numeric else "left"
            style = f"text-align:{side};padding:.15em .6em;max-width:none"
            written.append(f'<{tag} style="{style}">{_escape(cell)}</{tag}>')
        return f'<tr style="background:none">{"".join(written)}</tr>'

    head = f"<thead>{row(header, len(header))}</thead>" if header else ""
    body = "".join(row(cells, 0 if header else 1) for cells in lines)
    style = "margin:.3em 0;table-layout:auto;width:auto;font-variant-numeric:tabular-nums"
    return f'<table style="{style}">{head}<tbody>{body}</tbody></table>'


def _escape(value: Any) -> str:
    # Not every front end honours the ignore classes, but none finds TeX across an element's edge.
    escaped = html.escape(str(value))
    return escaped.replace("$", "<span>$</span>").replace("\\", "<span>\\</span>")
