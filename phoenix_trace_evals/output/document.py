"""What a result says, apart from how it is drawn.

A view builds a `Document` of plain, unescaped text. `as_terminal`, `as_markdown` and `as_html` each draw it, and are
the only places that escape. They do not redact: a view passes trace text through `quote` or `redact` first.
"""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from enum import Enum, StrEnum, auto
from typing import Any, NamedTuple, TypeAlias

import pandas as pd
from msgspec import Struct

from .text import plural, where_is

_HEIGHTS = "▁▂▃▄▅▆▇█"
_LONGEST_LINE = 240
_NUMBER = re.compile(r"[-+−–~$\d.,%×/ ]*(?:m?s|min|pts)?")


class Medium(Enum):
    """Where a document is going. A view may use it to choose how much to show."""

    TERMINAL = auto()
    MARKDOWN = auto()
    PAGE = auto()
    NOTEBOOK = auto()

    @property
    def is_html(self) -> bool:
        return self in (Medium.PAGE, Medium.NOTEBOOK)


class Tone(StrEnum):
    PLAIN = ""
    DIM = "dim"
    GOOD = "good"
    BAD = "bad"
    WARN = "warn"
    INFO = "info"


class Styled(Struct, frozen=True):
    """A piece of a line. A terminal leaves out its `link`, and only HTML has a `badge` or a `hint` to hover over."""

    text: str
    tone: Tone = Tone.PLAIN
    bold: bool = False
    code: bool = False
    badge: bool = False
    link: str | None = None
    hint: str = ""


class Link(Struct, frozen=True):
    """A link that a terminal must show too, where it is printed as its address."""

    url: str
    label: str


class Markdown(Struct, frozen=True):
    """Documentation that is written in Markdown, such as a rule's docstring. Never trace text."""

    text: str


class Bar(NamedTuple):
    start: float  # from 0 to 1, as is the width
    width: float
    tone: Tone
    hint: str = ""


class Bars(Struct, frozen=True):
    """A share, or a lane of a waterfall. HTML only."""

    bars: Sequence[Bar]


class Point(NamedTuple):
    value: float  # NaN if there is none
    low: float = math.nan
    high: float = math.nan
    is_unknown: bool = False  # there was something to measure, and it was not measured
    is_spike: bool = False
    label: str = ""  # its time
    hint: str = ""


class Chart(Struct, frozen=True):
    """Rates or counts at even steps of time: a plot in HTML, and a sparkline of a character a point elsewhere."""

    title: str
    points: Sequence[Point]
    events: Sequence[tuple[float, str]] = ()  # each at a number of steps from the start
    is_rate: bool = True

    @property
    def peak(self) -> float:
        return max((point.value for point in self.points if not math.isnan(point.value)), default=0)

    def sparkline(self) -> tuple[Styled, ...]:
        peak = self.peak or 1
        return tuple(
            dim("?" if point.is_unknown else "·")
            if math.isnan(point.value)
            else Styled(_HEIGHTS[math.ceil(point.value / peak * 7)], Tone.BAD if point.is_spike else Tone.PLAIN)
            for point in self.points
        )


class Break(Struct, frozen=True):
    """A new line in HTML, and a space elsewhere."""


Piece: TypeAlias = str | Styled | Link | Markdown | Bars | Chart | Break
Text: TypeAlias = "Piece | tuple[Text, ...]"
Cell: TypeAlias = Callable[[Any], Text]  # makes a table's cell from a row of data


class Table(Struct, frozen=True):
    """Columns of numbers go to the right. On a phone, each row of a wide table becomes a card."""

    heading: Sequence[str]
    rows: Sequence[Sequence[Text]]

    def numeric_columns(self) -> list[bool]:
        columns = ([plain(row[at]) for row in self.rows] for at in range(len(self.heading)))
        return [any(cells) and all(map(_NUMBER.fullmatch, cells)) for cells in columns]


class DiffLine(NamedTuple):
    sign: str  # one character: `+`, `-`, `~` for changed, `…` for lines left out, or any other for context
    text: str


class Diff(Struct, frozen=True):
    """HTML has all of it. Other media have the `most` lines, if that is set: a comment on GitHub is limited."""

    lines: Sequence[DiffLine]
    most: int | None = None

    def shortened(self) -> list[DiffLine]:
        kept = [
            DiffLine(sign, text[:_LONGEST_LINE] + "…" * (len(text) > _LONGEST_LINE))
            for sign, text in self.lines[: self.most]
        ]
        more = len(self.lines) - len(kept)
        return [*kept, DiffLine("…", f"and {plural(more, 'more line')}; --html has them all")] if more else kept


class CodeBlock(Struct, frozen=True):
    text: str
    language: str = ""


class ListItem(Struct, frozen=True):
    """One of several things, such as a trace with its findings: an indented block, a list item or a card."""

    title: Text
    blocks: Sequence["Block"] = ()


class Section(Struct, frozen=True):
    """One that is `folded` opens on a click, except in a terminal."""

    title: Text
    blocks: Sequence["Block"]
    folded: bool = False


class More(Struct, frozen=True):
    """The rest of a list. HTML folds its blocks away, and other media only count them."""

    count: int
    noun: str
    blocks: Sequence["Block"] = ()

    def __str__(self) -> str:
        return f"… and {plural(self.count, f'more {self.noun}')}"


class Columns(Struct, frozen=True):
    """Blocks that stand beside one another where there is room."""

    blocks: Sequence["Block"]


class SideBySide(Struct, frozen=True):
    """A row of a listing of A beside B. One with an `anchor` is outlined, and `#anchor` links to it. HTML only."""

    label: Text
    a: Sequence["Block"]
    b: Sequence["Block"]
    below: Sequence["Block"] = ()
    tone: Tone = Tone.PLAIN
    anchor: str = ""


# Text by itself is a paragraph.
Block: TypeAlias = "Text | Table | Diff | CodeBlock | ListItem | Section | More | Columns | SideBySide"


class Document(Struct):
    """The `headline` answers the reader's question: it opens a page, and closes a terminal's output.

    `source` says what was read. `blocks` may be a generator, so that a long report is printed as it is made.
    """

    headline: Text = ""
    blocks: Iterable[Block] = ()
    source: Sequence[Block] = ()
    notes: Sequence[str] = ()
    errors: Sequence[str] = ()


_LEVELS = {"error": Tone.BAD, "block": Tone.BAD, "warning": Tone.WARN, "review": Tone.WARN}
_LEVELS |= {"info": Tone.INFO, "pass": Tone.GOOD}


def tone_of(severity_or_verdict: str) -> Tone:
    return _LEVELS.get(severity_or_verdict, Tone.PLAIN)


def level(severity_or_verdict: str) -> Styled:
    return Styled(severity_or_verdict, tone_of(severity_or_verdict), bold=True)


def bold(text: str, tone: Tone = Tone.PLAIN) -> Styled:
    return Styled(text, tone, bold=True)


def dim(text: str) -> Styled:
    return Styled(text, Tone.DIM)


def code(text: str, tone: Tone = Tone.PLAIN) -> Styled:
    return Styled(text, tone, code=True)


def trace_link(trace_id: str, source: str, phoenix_url: str | None) -> Text:
    place = where_is(trace_id, source, phoenix_url)
    return Link(place, trace_id[:8]) if phoenix_url else code(place, Tone.DIM)


def joined(separator: Text, parts: Iterable["Text | None"]) -> Text:
    """Empty parts are left out."""
    return tuple(piece for part in parts if part and part != dim("") for piece in (separator, part))[1:]


def pieces(text: Text) -> Iterator[Piece]:
    if isinstance(text, tuple):
        for part in text:
            yield from pieces(part)
    else:
        yield text


def plain(text: Text) -> str:
    """Its words alone, unescaped."""
    return "".join(
        piece if isinstance(piece, str) else piece.label if isinstance(piece, Link) else getattr(piece, "text", "")
        for piece in pieces(text)
    )


def at_most(most: int, blocks: Sequence[Block], noun: str) -> list[Block]:
    rest = blocks[most:]
    return [*blocks[:most], More(len(rest), noun, rest)] if rest else list(blocks)


def table_of(rows: Iterable[Any], columns: Mapping[str, Cell]) -> Table:
    """A column with nothing in it is left out."""
    listed = list(rows)
    cells = {heading: [cell(row) for row in listed] for heading, cell in columns.items()}
    shown = {heading: column for heading, column in cells.items() if any(cell not in ("", "–") for cell in column)}
    return Table(list(shown), list(zip(*shown.values(), strict=True)))


def titled_table(
    title: str, frame: pd.DataFrame, columns: Mapping[str, Cell], *remarks: str, most: int = 25
) -> Iterator[Section]:
    """The first rows of a dataframe, or nothing if it has none."""
    more = [More(len(frame) - most, "row")] if len(frame) > most else []
    if len(frame):
        yield Section(title, [table_of(frame.head(most).itertuples(), columns), *more, *filter(None, remarks)])


def caveats(document: Document) -> list[Styled]:
    """Its errors, and then its notes."""
    errors = [Styled(f"error: {error}", Tone.BAD) for error in document.errors]
    return errors + [dim(f"note: {note}") for note in document.notes]
