"""The kit that every page is built from. Users' text is escaped here, and nowhere else.

>>> text("<b>x</b>")
'<p>&lt;b&gt;x&lt;/b&gt;</p>'
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NewType

import msgspec
import polars as pl

from raterwatch.findings.wording import Finding, url

Html = NewType("Html", str)
Json = dict[str, Any]  # a Plotly trace or layout; a Polars series may stand for a list

BLUE, ORANGE, GREEN, RED, GREY = "#2563a8", "#d9730d", "#2e8b6a", "#c0322b", "#77808c"
MOST_ROWS = 20_000
_STATIC = Path(__file__).parent / "static"


def assets() -> dict[str, Path]:
    spec = find_spec("plotly")  # finding its script is far quicker than importing it
    plotly = Path(spec.origin or "").parent if spec else Path()
    return {
        "page.css": _STATIC / "page.css",
        "plotly.js": plotly / "package_data/plotly.min.js",
        "page.js": _STATIC / "page.js",
    }


def standalone(title: str, blocks: Iterable[Html]) -> str:
    """One file that needs no network, with a list of its sections."""
    body = "".join(blocks)
    style, *scripts = (path.read_text(encoding="utf-8") for path in assets().values())
    menu = "".join(f'<a href="#{anchor}">{name}</a>' for anchor, name in re.findall('<h2 id="(.*?)">(.*?)</h2>', body))
    head = f"<style>{style}</style>"
    return _document(title, head, menu, body, "".join(f"<script>{script}</script>" for script in scripts))


def served(title: str, blocks: Iterable[Html], menu: Mapping[str, str]) -> str:
    """A page of the console, which refreshes itself."""
    head = '<link rel="stylesheet" href="static/page.css">'
    scripts = '<script src="static/plotly.js"></script><script src="static/page.js" data-live></script>'
    return _document(title, head, "".join(link(name, url) for name, url in menu.items()), "".join(blocks), scripts)


def section(title: str, *blocks: Html) -> Html:
    """Left out if it has nothing in it."""
    anchor = re.sub(r"\W+", "-", title.lower())
    return Html(f'<section><h2 id="{anchor}">{escape(title)}</h2>{"".join(blocks)}</section>' if any(blocks) else "")


def text(words: str) -> Html:
    return Html(f"<p>{escape(words)}</p>" if words else "")


def link(words: str, url: str, button: bool = False) -> Html:
    return Html(f'<a {"class=button " if button else ""}href="{escape(url)}">{escape(words)}</a>')


def facts(values: Mapping[str, str]) -> Html:
    """A row of headline figures."""
    cells = (f"<div><dt>{escape(name)}</dt><dd>{escape(value)}</dd></div>" for name, value in values.items())
    return Html(f"<dl>{''.join(cells)}</dl>")


def findings(found: Iterable[Finding], linked: bool = False) -> Html:
    def one(finding: Finding) -> str:
        headline = (
            link(finding.headline, url(finding.subject)) if linked and finding.subject else escape(finding.headline)
        )
        step = f"<p><em>Next:</em> {escape(finding.step)}</p>" if finding.step else ""
        return f'<li class="{finding.level}"><strong>{headline}</strong>{text(finding.detail)}{step}</li>'

    return Html(f'<ol class="findings">{"".join(map(one, found))}</ol>')


def table(
    title: str, rows: pl.DataFrame, columns: Mapping[str, str], note: str = "", links: pl.Expr | None = None
) -> Html:
    """A sortable table that exports as CSV. `columns` maps columns to headings; `links` gives each row's URL."""
    if rows.is_empty():
        return Html("")
    if rows.height > MOST_ROWS:
        note += f" These are the first {MOST_ROWS:,} of {rows.height:,} rows; --tables writes them all."
    rows = rows.head(MOST_ROWS)
    data = {
        "title": title,
        "headings": list(columns.values()),
        "kinds": [
            "real" if kind.is_float() else "whole" if kind.is_integer() else "text"
            for kind in rows.select(*columns).dtypes
        ],
        "columns": list(rows.select(*columns)),
        "links": None if links is None else rows.select(links).to_series(),
    }
    return _widget("table", title, note, data)


def chart(title: str, traces: Sequence[Json], layout: Json, note: str = "") -> Html:
    return _widget("chart", title, note, {"traces": _inert(traces), "layout": _inert(layout)})


def chooser(
    title: str, label: str, choices: Mapping[str, Sequence[Json]], traces: Sequence[Json], layout: Json, note: str = ""
) -> Html:
    """One chart for many subjects. Each choice holds only what it adds to each of the shared `traces`."""
    data = {"label": label, "names": list(choices), "choices": _inert(list(choices.values()))}
    return (
        _widget("chart", title, note, data | {"traces": _inert(traces), "layout": _inert(layout)})
        if choices
        else Html("")
    )


def _document(title: str, head: str, menu: str, body: str, scripts: str) -> str:
    return (
        '<!doctype html><html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1"><link rel="icon" href="data:,">'
        f"<title>{escape(title)}</title>{head}</head><body><header><nav>{menu}</nav></header>"
        f'<p id="stale" role="alert" hidden></p><main><h1>{escape(title)}</h1>{body}</main>{scripts}</body></html>'
    )


def _widget(kind: str, title: str, note: str, data: Json) -> Html:
    packed = msgspec.json.encode(data, enc_hook=_values).decode().replace("<", "\\u003c")
    return Html(
        f'<figure class="{kind}"><figcaption><h3>{escape(title)}</h3>{text(note.strip())}</figcaption>'
        f'<script type="application/json">{packed}</script></figure>'
    )


def _values(column: Any) -> Any:
    if isinstance(column, pl.Series) and column.dtype.is_float():
        column = column.round(6)
    elif isinstance(column, pl.Series) and column.dtype == pl.Datetime:
        column = column.dt.to_string("%Y-%m-%d %H:%M:%S")
    return column.to_list() if isinstance(column, pl.Series) else column.tolist()


def _inert(value: Any) -> Any:
    """Plotly reads a few HTML tags in any label, links among them."""
    if isinstance(value, pl.Series) and value.dtype == pl.String:
        value = value.to_list()
    if isinstance(value, dict):
        return {key: inner if key.endswith("template") else _inert(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple) and not (value and isinstance(value[0], float | int)):
        return list(map(_inert, value))
    return escape(value, quote=False) if isinstance(value, str) else value
