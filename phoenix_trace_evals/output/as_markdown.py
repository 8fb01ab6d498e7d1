"""A document as GitHub's Markdown. No text in it can make markup, a link or a mention."""

import re
from collections.abc import Iterable, Iterator
from html import escape
from urllib.parse import quote as url_quote

from ..patterns import regex
from ..values import printable
from . import document as doc
from .document import Block, Document, Styled, Text, caveats, pieces, plain

_MARKUP = regex(r"[\\`*\[\]<>|~&$!]|(?<![^\W_])_|_(?![^\W_])|^[#+=-]")
# GitHub makes links of these even when they are escaped, and a mention notifies someone.
_LINKING = regex(r"@(?=\w)|#(?=\d)|:(?=//)|\bwww(?=\.)")
_SPACES = regex(r"\s+")
_SAFE_AS_CODE = regex(r"[\w./-]+")


def markdown_lines(document: Document, *, depth: int = 2) -> Iterator[str]:
    """`depth` is the level of the headline's heading."""
    headline = [doc.Section(document.headline, [])] if document.headline else []
    yield from _each(headline, depth)
    yield from _each([*document.source, *document.blocks, *caveats(document)], depth + 1, has_begun=bool(headline))


def _each(blocks: Iterable[Block], depth: int, *, has_begun: bool = False) -> Iterator[str]:
    for block in blocks:
        if lines := list(_lines(block, depth)):
            yield from ["", *lines] if has_begun else lines
            has_begun = True


def _lines(block: Block, depth: int) -> Iterator[str]:
    match block:
        case doc.ListItem(title, blocks):
            yield f"- {_line(title)}"
            yield from (line and f"  {line}" for line in _each(blocks, depth, has_begun=True))
        case doc.Section(title, blocks, folded=True):
            summary = _LINKING.sub(r"\g<0>&#8203;", escape(printable(plain(title)), quote=False))
            yield from (f"<details><summary>{summary}</summary>", "", *_each(blocks, depth + 1), "", "</details>")
        case doc.Section(title, blocks):
            yield f"{'#' * depth} {_line(plain(title))}"
            yield from _each(blocks, depth + 1, has_begun=True)
        case doc.Columns(blocks):
            yield from _each(blocks, depth)
        case doc.More():
            yield str(block)
        case doc.SideBySide():
            pass
        case doc.Table(heading, rows):
            first, *rest = (f"| {' | '.join(map(_line, row))} |" for row in (heading, *rows))
            yield from (first, "|" + "---|" * len(heading), *rest) if rest else ()
        case doc.Diff():
            yield from _fenced([f"{sign} {text}" for sign, text in block.shortened()], "diff")
        case doc.CodeBlock(text, language):
            yield from _fenced(text.splitlines(), language)
        case _:
            yield from filter(None, [_line(block)])


def _line(text: Text) -> str:
    return "".join(map(_piece, pieces(text))).strip()


def _piece(piece: Text) -> str:
    match piece:
        case str():
            return _LINKING.sub(r"\g<0>&#8203;", _MARKUP.sub(r"\\\g<0>", printable(_SPACES.sub(" ", piece))))
        case Styled(text):
            shown = f"`{text}`" if piece.code and _SAFE_AS_CODE.fullmatch(text) else _piece(text)
            shown = f"**{shown}**" if piece.bold and shown and shown == shown.strip() else shown
            return f"[{shown}]({url_quote(printable(piece.link), safe=':/#?&=%')})" if piece.link else shown
        case doc.Link(url, label):
            return _piece(Styled(label, link=url))
        case doc.Markdown(text):
            return text
        case doc.Chart():
            return plain(piece.sparkline())
    return " " if isinstance(piece, doc.Break) else ""


def _fenced(lines: list[str], language: str) -> list[str]:
    fence = "`" * max(3, *(len(ticks) + 1 for ticks in re.findall("`*", " ".join(lines))))
    return [fence + language, *(printable(line.expandtabs(4)) for line in lines), fence] if lines else []
