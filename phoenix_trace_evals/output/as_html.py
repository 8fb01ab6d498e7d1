"""A document as a page or a notebook's cell. All text is escaped, and a page can run no script and load nothing."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from html import escape
from importlib.resources import files
from itertools import groupby

from ..values import printable
from ..version import VERSION
from . import document as doc
from .document import Block, Document, Styled, Text, caveats, pieces, plain

_PAGE = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="referrer" content="no-referrer">
<title>{title}</title>
<style>
{style}body {{ margin: 0; background: light-dark(#fff, #14161a); color-scheme: light dark; }}
</style>
</head>
<body>
<main class="trace-evals">
{body}
<footer>phoenix-trace-evals {version}</footer>
</main>
</body>
</html>
"""
_PHONE_CHARACTERS = 46
_SHORT_CELL = 24
_LONG_WORD = re.compile(r"\S{33,}")
_AFTER_PUNCTUATION = re.compile(r"(?<=[/,:=|\\])(?![/,:=|\\])")
_HYPHENATED = re.compile(r"(?<![\w-])(?=[\w-]{3,28}(?![\w-]))\w+(?:-\w+)+", re.ASCII)
_LINKABLE = re.compile(r"https?://|#")
_WORDS = re.compile(r"\w+|\W")
_ALIKE_LINES = 0.6
_LONGEST_HIGHLIGHTED = 2000
_DIFF_CLASSES = {"+": "plus", "-": "minus", "…": "dim"}
_WIDTH, _HEIGHT = 350, 90  # of a chart
_MOST_DOTS = 200


def html_page(document: Document) -> str:
    """One file, which works offline."""
    title = _safe(plain(document.headline))
    return _PAGE.format(title=title, style=_style(), body=_body(document), version=VERSION)


def notebook_cell(document: Document) -> str:
    # The last two classes keep a notebook from reading "$42 … $5" as mathematics.
    return f"<style>{_style()}</style>\n" + _tag("div", _body(document), "trace-evals tex2jax_ignore mathjax_ignore")


def _style() -> str:
    return (files(__package__) / "page.css").read_text(encoding="utf-8")


def _body(document: Document) -> str:
    """Errors come first, since they say that the rest is incomplete."""
    headline = _tag("h1", _text(document.headline)) if document.headline else ""
    remarks, errors = caveats(document), len(document.errors)
    return headline + _each([*document.source, *remarks[:errors], *document.blocks, *remarks[errors:]])


def _tag(name: str, inside: str, classes: str = "", **attributes: str | None) -> str:
    """`inside` is HTML already."""
    given = {"class": classes.strip(), **attributes}
    written = "".join(f' {key.replace("_", "-")}="{_safe(value)}"' for key, value in given.items() if value)
    return f"<{name}{written}>{inside}</{name}>"


def _each(blocks: Iterable[Block]) -> str:
    return "\n".join(map(_block, blocks))


def _block(block: Block) -> str:
    match block:
        case doc.ListItem(title, blocks):
            return _tag("article", _each([title, *blocks]))
        case doc.Section(title, blocks, folded=True):
            return _tag("details", _tag("summary", _text(title)) + _each(blocks))
        case doc.Section(title, blocks):
            return _tag("section", _tag("h2", _text(title)) + _each(blocks))
        case doc.More(blocks=blocks):
            return _block(doc.Section(str(block), blocks, folded=True) if blocks else f"{block}; the JSON has them all")
        case doc.Columns(blocks):
            return _tag("div", _each(blocks), "columns")
        case doc.SideBySide(label, a, b, below, tone, anchor):
            parts = {"label": [label], "a": a, "b": b} | ({"below": below} if below else {})
            inside = "".join(_tag("div", _each(blocks), name) for name, blocks in parts.items())
            return _tag("div", inside, "sides", id=anchor, data_tone=tone)
        case doc.Table():
            return _table(block) if block.rows else ""
        case doc.Diff(lines):
            return _tag("div", "\n".join(_diff(lines)), "diff")
        case doc.CodeBlock(text):
            return _tag("pre", "\n".join(map(_escaped, text.splitlines())), "code")
    return _tag("p", inside) if (inside := _text(block)) else ""


def _text(text: Text) -> str:
    return "".join(map(_piece, pieces(text)))


def _piece(piece: Text) -> str:
    match piece:
        case str(text) | doc.Markdown(text):
            return _escaped(text)
        case Styled(text):
            name = "code" if piece.code else "b" if piece.bold else "span"
            classes = f"{piece.tone} badge" if piece.badge else piece.tone
            inside = _tag(name, _escaped(text), classes, title=piece.hint) if text else ""
            return _tag("a", inside, href=piece.link) if _LINKABLE.match(piece.link or "") else inside
        case doc.Link(url, label):
            return _piece(Styled(label, link=url))
        case doc.Bars(bars):
            return _tag("span", "".join(map(_bar, bars)), "bars")
        case doc.Chart(title, points):
            shapes, box = _shapes(piece) if points else (), f"-42 -10 {_WIDTH + 48} {_HEIGHT + 32}"
            return _tag("svg", "".join(shapes), "chart", viewBox=box, role="img", aria_label=title)
    return "<br>"


def _escaped(text: str) -> str:
    """A long path or JSON may wrap at its punctuation, and a date or a name may not wrap at its hyphens."""
    escaped = escape(printable(text), quote=False)
    wrapping = _LONG_WORD.sub(lambda word: _AFTER_PUNCTUATION.sub("<wbr>", word[0]), escaped)
    return _HYPHENATED.sub(r'<span class="whole">\g<0></span>', wrapping) if "-" in text else wrapping


def _bar(bar: doc.Bar) -> str:
    return _tag("i", "", bar.tone, title=bar.hint, style=f"left: {bar.start:.2%}; width: {bar.width:.2%}")


def _table(table: doc.Table) -> str:
    widths = [max(len(plain(cell)) for cell in column) for column in zip(table.heading, *table.rows, strict=True)]
    columns = [
        (name, "number" if is_numeric else "short" if width <= _SHORT_CELL else "long")
        for name, is_numeric, width in zip(table.heading, table.numeric_columns(), widths, strict=True)
    ]
    heading = "".join(_tag("th", _escaped(name), kind) for name, kind in columns) if any(table.heading) else ""
    rows = (
        "".join(_tag("td", _text(cell), kind, data_label=name) for cell, (name, kind) in zip(row, columns, strict=True))
        for row in table.rows
    )
    inside = _tag("thead", heading and _tag("tr", heading)) + _tag("tbody", "\n".join(_tag("tr", row) for row in rows))
    is_wide = sum(widths) + 2 * len(widths) > _PHONE_CHARACTERS
    return _tag("div", _tag("table", inside, "wide" if is_wide else ""), "table")


def _diff(lines: Sequence[doc.DiffLine]) -> Iterator[str]:
    for _, group in groupby(lines, lambda line: line.sign in "+-"):
        signs, texts = zip(*((sign, text.expandtabs(4)) for sign, text in group), strict=True)
        drawn, removed = list(map(_escaped, texts)), signs.count("-")
        for old, new in zip(range(removed), range(removed, len(texts)), strict=False):
            drawn[old], drawn[new] = _highlighted(texts[old], texts[new]) or (drawn[old], drawn[new])
        for sign, inside in zip(signs, drawn, strict=True):
            yield _tag("pre", f"{_escaped(sign)} {inside}", _DIFF_CLASSES.get(sign, ""))


def _highlighted(old: str, new: str) -> tuple[str, str] | None:
    """A line that was reworded, before and after, with the words that changed standing out."""
    from rapidfuzz.distance import Indel

    a, b = _WORDS.findall(old), _WORDS.findall(new)
    if max(len(a), len(b)) > _LONGEST_HIGHLIGHTED or Indel.normalized_similarity(a, b) < _ALIKE_LINES:
        return None

    def drawn(words: list[str], change: str) -> str:
        inside = _escaped("".join(words))
        return _tag("mark", inside) if inside and change != "equal" else inside

    edits = Indel.opcodes(a, b).as_list()
    return (
        "".join(drawn(a[start:stop], change) for change, start, stop, _, _ in edits),
        "".join(drawn(b[start:stop], change) for change, _, _, start, stop in edits),
    )


def _shapes(chart: doc.Chart) -> Iterator[str]:
    """A chart as SVG. Each point has a step of the width, and its interval is a band across that step."""
    points, step = chart.points, _WIDTH / len(chart.points)
    room = chart.peak * 1.15
    top = min(_round_up(max(room, 0.01)), 1) if chart.is_rate else _round_up(max(room, 2))

    def y(value: float) -> float:
        return round(_HEIGHT * (1 - min(value / top, 1)), 1)

    def path(corners: Iterable[tuple[float, float]]) -> str:
        return " ".join(f"{steps * step:.1f},{y(value)}" for steps, value in corners)

    for kind in ("unknown", "spike"):
        for run in _runs([getattr(point, f"is_{kind}") for point in points]):
            yield f'<rect class="{kind}" x="{run[0] * step:.1f}" width="{len(run) * step:.1f}" height="{_HEIGHT}"/>'
    for value in (0, top / 2, top):
        label = f"{100 * value:g}%" if chart.is_rate else f"{value:,g}"
        yield f'<line class="grid" x2="{_WIDTH}" y1="{y(value)}" y2="{y(value)}"/>'
        yield f'<text x="-6" y="{y(value) + 4}" text-anchor="end">{label}</text>'
    last = len(points) - 1
    ticks = {last // 2: ((last // 2 + 0.5) * step, "middle"), last: (_WIDTH, "end"), 0: (0, "start")}
    for at, (x, anchor) in ticks.items():
        yield f'<text x="{x:.1f}" y="{_HEIGHT + 17}" text-anchor="{anchor}">{_safe(points[at].label)}</text>'
    for run in _runs([not math.isnan(point.value) for point in points]):
        if not any(math.isnan(points[at].low) for at in run):
            upper = [(at + edge, points[at].high) for at in run for edge in (0, 1)]
            lower = [(at + edge, points[at].low) for at in run for edge in (0, 1)]
            yield f'<polygon points="{path(upper + lower[::-1])}"/>'
        yield f'<polyline points="{path((at + 0.5, points[at].value) for at in run)}"/>'
        # A point between two gaps has no line, so it always gets a dot.
        for at in run if len(points) <= _MOST_DOTS or len(run) == 1 else ():
            point = points[at]
            place = f'cx="{(at + 0.5) * step:.1f}" cy="{y(point.value)}" r="2.5"'
            tone = "bad" if point.is_spike else ""
            yield f'<circle class="{tone}" {place}><title>{_safe(point.hint)}</title></circle>'
    for steps, hint in chart.events:
        x = round(max(steps, 0) * step, 1)
        yield f'<line class="event" x1="{x}" x2="{x}" y2="{_HEIGHT}"><title>{_safe(hint)}</title></line>'


def _round_up(value: float) -> float:
    """To a number whose half is round too."""
    unit = 10.0 ** math.floor(math.log10(value))
    return next(unit * digit for digit in (1, 2, 4, 6, 8, 10) if unit * digit >= value)


def _runs(flags: Sequence[bool]) -> list[list[int]]:
    """The places of each stretch of true flags."""
    return [list(run) for flag, run in groupby(range(len(flags)), flags.__getitem__) if flag]


def _safe(text: str) -> str:
    return escape(printable(text))
