"""One file, as far as a run's calls show it: what it held at first, and what it holds now."""

from functools import cached_property
from itertools import compress, count
from operator import ne
from typing import NamedTuple

from rapidfuzz.distance import Postfix, Prefix

from .records import LONGEST_TEXT, Edit, Operation, Piece

_MOST_VIEWS = 12
_MOST_LOOSE_EDITS = 120


def whole(before: str, after: str) -> tuple[Piece]:
    """The pieces of a file of which everything is known."""
    return (Piece(before, after, 1, True),)


class State(NamedTuple):
    """A file at some moment, to which it may be put back."""

    pieces: tuple[Piece, ...]
    edits: list[Edit]
    gone: bool = False
    moved_to: str = ""


class File:
    own = gone = False
    moved_to = ""
    unsure = False  # something changed it in a way that could not be followed
    history: tuple[tuple[Piece, ...], ...] = ()  # its pieces before each of its latest edits
    backup_of: "tuple[File, State] | None" = None
    committed: State | None = None

    def __init__(self, path: str) -> None:
        self.path = path
        self.edits: list[Edit] = []  # those that stand
        self._reads: list[Operation] = []

    @cached_property
    def pieces(self) -> tuple[Piece, ...]:
        """Most files are only read, and no rule asks what they hold. So reads wait until now."""
        self.pieces = ()
        for operation in self._reads:
            self.read(operation, while_stashed=False)
        return self.pieces

    @property
    def text(self) -> str | None:
        return self.pieces[0].after if self.pieces and self.pieces[0].whole and not self.gone else None

    @property
    def text_before(self) -> str:
        """What the run showed of it, as it was before any edit."""
        return "\n".join(piece.before for piece in self.pieces)

    def state(self) -> State:
        return State(self.pieces, list(self.edits), self.gone, self.moved_to)

    def read(self, operation: Operation, *, while_stashed: bool) -> None:
        if "pieces" not in vars(self):
            self._reads.append(operation)
            return
        if self.gone or not operation.view or not (seen := operation.view()):
            return
        text, changed = seen.after, [piece for piece in self.pieces if piece.changed]
        if seen.whole:
            before = changed[0].before if changed and changed[0].whole else _undone(text, changed)
            if before is not None and not (while_stashed and changed):
                self.pieces, self.unsure = whole(before, text), False
        elif self.text is None and not any(piece.after in text or text in piece.after for piece in changed):
            views = [piece for piece in self.pieces if not piece.changed]
            self.pieces = (*changed, seen, *views[:_MOST_VIEWS])

    def overwrite(self, text: str, edit: Edit) -> None:
        known = self.pieces[0] if self.pieces and self.pieces[0].whole else None
        before = known.before if known else self.text_before
        edit.removed, edit.added = difference(known.after if known else before, text)
        self.pieces, self.unsure = whole(before, text), False

    def alter(self, operation: Operation, edit: Edit) -> None:
        """Change the piece that the operation is about, or else add one that holds only the operation's own text."""
        for piece in self.pieces:
            after = _applied(operation, piece)
            if after is None or len(after) > LONGEST_TEXT:
                continue
            if after != piece.after:
                edit.removed, edit.added = difference(piece.after, after)
                self.pieces = (Piece(piece.before, after, piece.first, piece.whole), *self._unnumbered(but=piece))
                return
            if piece.whole and operation.kind == "rewrite" and not self.unsure:
                edit.status, edit.error = "failed", "its pattern matches nothing in the file"
                return
        self.unsure |= self.text is not None or not operation.old
        if self.text is None:
            self.pieces = (Piece(operation.old, operation.new), *self._unnumbered()[:_MOST_LOOSE_EDITS])
        elif operation.kind == "replace":
            # The tool found text that the known copy lacks, so something unseen, such as a formatter, has changed it.
            self.pieces = (*self.pieces[:_MOST_LOOSE_EDITS], Piece(operation.old, operation.new))

    def _unnumbered(self, but: Piece | None = None) -> list[Piece]:
        """The changed pieces, whose lines a new edit may have moved."""
        return [Piece(one.before, one.after) for one in self.pieces if one.changed and one is not but]


def _undone(text: str, changed: list[Piece]) -> str | None:
    for piece in changed:
        if not piece.after.strip() or text.count(piece.after) != 1:
            return None
        text = text.replace(piece.after, piece.before)
    return text


def _applied(operation: Operation, piece: Piece) -> str | None:
    """The piece after the operation, or None if it is not the piece that the operation is about."""
    text = piece.after
    if operation.rewrite:
        return operation.rewrite(text, piece.first)
    if operation.kind == "append":
        return text + operation.new if piece.whole else None
    if operation.kind == "lines":
        lines = text.splitlines(keepends=True)
        start, stop = operation.first - piece.first, operation.last - piece.first + 1
        if not piece.first or start < 0 or (stop > len(lines) and not piece.whole):
            return None
        return "".join([*lines[:start], operation.new.removesuffix("\n") + "\n", *lines[stop:]])
    if not operation.old or (at := text.find(operation.old)) < 0:
        return None
    if operation.everywhere and text.count(operation.old) * len(operation.new) <= LONGEST_TEXT:
        return text.replace(operation.old, operation.new)
    return text[:at] + operation.new + text[at + len(operation.old) :]


def difference(before: str, after: str) -> tuple[str, str]:
    """The lines of each, from the first that differs to the last."""
    # Most of a long file is the same, and need not be cut into lines.
    start = before.rfind("\n", 0, Prefix.similarity(before, after)) + 1
    shared = min(Postfix.similarity(before, after), len(before) - start, len(after) - start)
    shared = len(before) - (before.find("\n", len(before) - shared) + 1 or len(before))
    old, new = before[start : len(before) - shared].splitlines(), after[start : len(after) - shared].splitlines()
    head, tail = same_ends(old, new)
    return "\n".join(old[head : len(old) - tail]), "\n".join(new[head : len(new) - tail])


def same_ends(old: list[str], new: list[str]) -> tuple[int, int]:
    """How many lines the two share at the start, and how many more at the end."""
    shortest = min(len(old), len(new))
    head = next(compress(count(), map(ne, old, new)), shortest)
    tail = next(compress(count(), map(ne, reversed(old), reversed(new))), shortest)
    return head, min(tail, shortest - head)
