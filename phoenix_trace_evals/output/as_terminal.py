"""A document as lines for a terminal. No text in it can move the cursor or set a colour."""

from collections.abc import Iterable, Iterator

from ..values import printable
from . import document as doc
from .document import Block, Document, Styled, Text, Tone

_BOLD = "\x1b[1m"
_CODES = {Tone.DIM: 2, Tone.BAD: 31, Tone.GOOD: 32, Tone.WARN: 33, Tone.INFO: 34}
_TONES = {Tone.PLAIN: ""} | {tone: f"\x1b[{number}m" for tone, number in _CODES.items()}
_DIFF_TONES = {"+": Tone.GOOD, "-": Tone.BAD, "~": Tone.WARN, "≈": Tone.DIM, "…": Tone.DIM}
_SET_APART = (doc.Table, doc.Diff, doc.CodeBlock, doc.ListItem, doc.Section)


def terminal_lines(document: Document, *, colour: bool = True) -> Iterator[str]:
    """Without its notes and errors, which a command sends to stderr."""
    terminal = _Terminal(colour)
    yield from terminal.lines(doc.Columns(document.source))
    has_begun = wants_gap = bool(document.source)
    for block in _flat(document.blocks):
        is_apart = isinstance(block, _SET_APART)
        if has_begun and (is_apart or wants_gap):
            yield ""
        yield from terminal.lines(block)
        has_begun, wants_gap = True, is_apart
    if document.headline:
        if wants_gap:
            yield ""
        yield terminal.text(document.headline, bold=True)


def _flat(blocks: Iterable[Block]) -> Iterator[Block]:
    for block in blocks:
        yield from block.blocks if isinstance(block, doc.Columns) else [block]


class _Terminal:
    def __init__(self, colour: bool) -> None:
        self._colour = colour

    def lines(self, block: Block) -> Iterator[str]:
        match block:
            case doc.ListItem(title, blocks):
                yield self.text(title)
                yield from (line and f"  {line}" for line in self._each(blocks))
            case doc.Section(title, blocks):
                yield self.text(title, bold=True)
                yield from self._each(blocks)
            case doc.Columns(blocks):
                yield from self._each(blocks)
            case doc.More():
                yield f"{block}; --format json has them all"
            case doc.SideBySide():
                pass
            case doc.Table():
                yield from self._table(block)
            case doc.Diff():
                for sign, text in block.shortened():
                    yield self.text(Styled(f"  {sign} {text.expandtabs(4)}", _DIFF_TONES.get(sign, Tone.PLAIN)))
            case doc.CodeBlock(text):
                yield from (f"  {printable(line)}" for line in text.splitlines())
            case _:
                yield self.text(block)

    def text(self, text: Text, *, bold: bool = False) -> str:
        match text:
            case str():
                return self._styled(text, Tone.PLAIN, bold)
            case Styled():
                return self._styled(text.text, text.tone, bold or text.bold)
            case tuple():
                return "".join([self.text(part, bold=bold) for part in text])
            case doc.Link(url):
                return self._styled(url, Tone.DIM, bold=False)
            case doc.Markdown(words):
                return self._styled(words, Tone.PLAIN, bold)
            case doc.Chart():
                return self.text(text.sparkline())
        return " " if isinstance(text, doc.Break) else ""

    def _styled(self, text: str, tone: Tone, bold: bool) -> str:
        if self._colour and (tone or bold):
            return f"{_TONES[tone]}{_BOLD * bold}{printable(text)}\x1b[0m"
        return printable(text)

    def _each(self, blocks: Iterable[Block]) -> Iterator[str]:
        for block in blocks:
            yield from self.lines(block)

    def _table(self, table: doc.Table) -> Iterator[str]:
        from rich.cells import cell_len

        if not table.rows:
            return
        rows = [list(map(doc.dim, table.heading)), *table.rows] if any(table.heading) else table.rows
        bare = _Terminal(colour=False)
        lengths = [[cell_len(bare.text(cell)) for cell in row] for row in rows]
        widths, numeric = list(map(max, zip(*lengths, strict=True))), table.numeric_columns()
        for row, used in zip(rows, lengths, strict=True):
            cells = (
                " " * (width - length) + self.text(cell) if is_numeric else self.text(cell) + " " * (width - length)
                for cell, length, width, is_numeric in zip(row, used, widths, numeric, strict=True)
                if width
            )
            yield "  ".join(cells).rstrip()
