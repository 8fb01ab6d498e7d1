"""The files of a run, as far as its calls show them: what each held at first, and what it holds now."""

from collections.abc import Callable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from itertools import compress, count
from operator import ne
from typing import NamedTuple

import msgspec

from .paths import name_of, same_file
from .records import Edit, Operation

_BACKUP_ENDINGS = (".bak", ".orig", ".backup", ".old", "~")
_WILD = set("*?[")
_MOST_VIEWS = 12
_MOST_UNDOS = 10
_MOST_NAMESAKES = 50
_LONGEST_TEXT = 2_000_000


class Piece(msgspec.Struct, frozen=True, gc=False):
    """A stretch of a file."""

    before: str
    after: str
    first: int = 0  # the number of its first line now, or 0 if unknown
    whole: bool = False

    @property
    def changed(self) -> bool:
        return self.before != self.after


@dataclass(slots=True, eq=False)
class File:
    path: str
    pieces: tuple[Piece, ...] = ()
    edits: list[Edit] = field(default_factory=list)  # those that stand
    own: bool = False
    gone: bool = False
    moved_to: str = ""
    unsure: bool = False  # something changed it in a way that could not be followed
    history: list[tuple[Piece, ...]] = field(default_factory=list)  # its pieces before each of its latest edits
    backup_of: "tuple[File, _State] | None" = None
    committed: "_State | None" = None

    @property
    def text(self) -> str | None:
        return self.pieces[0].after if self.pieces and self.pieces[0].whole and not self.gone else None


class _State(NamedTuple):
    """A file at some moment, to which it may be put back."""

    pieces: tuple[Piece, ...]
    edits: list[Edit]


class Files:
    def __init__(self, is_mentioned: Callable[[str], bool]) -> None:
        """`is_mentioned` tells whether some output so far has named a file."""
        self._is_mentioned = is_mentioned
        self._by_name: dict[str, list[File]] = {}
        self._by_part: dict[str, list[File]] = {}  # by each name in their paths
        self._edited: dict[File, None] = {}
        self._stashes: list[list[tuple[File, _State]]] = []

    @property
    def edited(self) -> list[File]:
        return list(self._edited)

    @property
    def known(self) -> list[File]:
        return [file for namesakes in self._by_name.values() for file in namesakes]

    @property
    def has_stash(self) -> bool:
        return any(self._stashes)

    def find(self, path: str) -> File | None:
        alike = None
        for file in self._by_name.get(name_of(path), [])[-_MOST_NAMESAKES:]:
            if file.path == path:
                return file
            # Of two that a short path could mean, the agent is likelier to mean its own.
            if (alike is None or (file.own and not file.gone)) and same_file(file.path, path):
                alike = file
        return alike

    def content(self, path: str) -> str | None:
        return file.text if (file := self.find(path)) else None

    def under(self, path: str) -> list[File]:
        """The known files that a folder or a pattern covers."""
        if not path:
            return self.edited
        if "*" not in path and "." in name_of(path):
            return [file] if (file := self.find(path)) else []
        part = next((part for part in path.split("/")[:0:-1] if part and not _WILD.intersection(part)), "")
        part = part if "*" in path else name_of(path.rstrip("/"))
        return [
            file
            for file in (self._by_part.get(part, ()) if part else self.known)
            if f"/{path.strip('/')}/" in f"/{file.path}/"
            or (path.count("*") < 4 and fnmatchcase(file.path, f"*{path}"))
        ]

    def removed_by(self, path: str) -> list[str]:
        """The shell's folder is not known, so a pattern that fits some of the agent's own files means only those."""
        files = [file for file in self.under(path) if not file.gone and ("*" in path or "." not in name_of(path))]
        if "*" in path:
            files = [file for file in files if _matches(file.path, path)]
        own = [file for file in files if file.own]
        is_placed = path.startswith("/") or "/" in path.partition("*")[0]
        return [file.path for file in (files if is_placed else own or files)]

    def read(self, operation: Operation) -> None:
        file = self._file(operation.path)
        text = operation.new
        if not text.strip() or file.gone:
            return
        changed = [piece for piece in file.pieces if piece.changed]
        if operation.first == 1 and not operation.last:
            before = changed[0].before if changed and changed[0].whole else _undone(text, changed)
            if before is not None and not (self.has_stash and changed):
                file.pieces, file.unsure = (Piece(before, text, 1, True),), False
        elif file.text is None and not any(piece.after in text or text in piece.after for piece in changed):
            views = [piece for piece in file.pieces if not piece.changed]
            file.pieces = (*changed, Piece(text, text, operation.first), *views[:_MOST_VIEWS])

    def set_aside(self, operation: Operation) -> None:
        """Carry out a `restore`, `undo`, `stash`, `unstash` or `commit`."""
        kind = operation.kind
        if kind == "unstash":
            for file, stashed in self._stashes.pop() if self._stashes else ():
                since = file.edits[len(file.committed.edits) if file.committed else 0 :]
                self._put_back(file, _State(stashed.pieces, stashed.edits + since))
            return
        files = [file for file in self.under(operation.path) if kind == "undo" or not file.own]
        # With nothing to put aside, git makes no stash.
        if kind == "stash" and (changed := [(one, _State(one.pieces, one.edits)) for one in files if one.edits]):
            self._stashes.append(changed)
        for file in files:
            if kind == "commit":
                file.committed = _State(file.pieces, list(file.edits))
            elif kind == "undo":
                _mark(file.edits[-1:], reverted=True)
                file.pieces, file.edits = file.history.pop() if file.history else (), file.edits[:-1]
            elif file.committed and not operation.everywhere:
                self._put_back(file, file.committed)
            else:
                original = tuple(Piece(one.before, one.before, 1, True) for one in file.pieces if one.whole)
                self._put_back(file, _State(original, []))
                file.gone, file.moved_to, file.unsure, file.committed = False, "", False, None

    def _put_back(self, file: File, state: _State) -> None:
        _mark(file.edits, reverted=True)
        _mark(state.edits, reverted=False)
        file.pieces, file.edits = state.pieces, list(state.edits)
        if file.edits:
            self._edited[file] = None
        else:
            self._edited.pop(file, None)

    def change(self, operation: Operation, edit: Edit) -> None:
        """Carry out an edit, and fill in what it removed and added."""
        is_new = self.find(operation.path) is None
        file = self._file(operation.path)
        kind = operation.kind
        is_new |= kind == "create" and not (file.pieces or file.edits)  # it was only looked for
        if is_new and kind in ("create", "write", "touch"):
            file.own = kind == "create" or not self._is_mentioned(operation.path)
            if file.own:
                file.pieces = (Piece("", "", 1, True),)
        earlier, previous = file.history[-1] if file.history else (), file.pieces
        file.history = [*file.history[1 - _MOST_UNDOS :], previous]
        file.backup_of = file.backup_of if kind in ("move", "copy") else None
        if kind in ("move", "copy"):
            self._carry(file, operation, edit, is_unseen=is_new)
            if kind == "copy" or edit.status == "reverted":
                return
        elif kind == "delete":
            edit.removed = file.text or ""
            file.gone = True
        elif kind == "unknown":
            file.unsure = True
        elif kind != "touch":
            file.gone = False
            _rewrite(file, operation, edit)
        edit.own = file.own
        is_inverse = file.edits and kind in ("replace", "rewrite") and file.pieces == earlier != previous
        if edit.status == "applied" and is_inverse:
            _mark([file.edits.pop(), edit], reverted=True)
        elif edit.status == "applied":
            self._stand(file, edit)

    def _stand(self, file: File, edit: Edit) -> None:
        file.edits.append(edit)
        self._edited[file] = None
        is_back = not (file.own or file.gone or file.unsure or any(piece.changed for piece in file.pieces))
        if is_back and len(file.edits) > 1:
            _mark(file.edits, reverted=True)
            file.edits = []

    def _carry(self, source: File, operation: Operation, edit: Edit, *, is_unseen: bool) -> None:
        is_new = self.find(operation.new) is None
        target = self._file(operation.new)
        moves = operation.kind == "move"
        if is_new:
            target.own = source.own or not moves
            target.pieces = source.pieces if moves or source.text is None else (Piece("", source.text, 1, True),)
            target.edits = list(source.edits) if moves else []
            target.backup_of = source, _State(source.pieces, list(source.edits))
        elif source.backup_of and source.backup_of[0] is target:
            self._put_back(target, source.backup_of[1])
            edit.status = "reverted"
        elif is_unseen and name_of(source.path).removeprefix(name_of(target.path)) in _BACKUP_ENDINGS:
            self.set_aside(Operation("restore", target.path))
            edit.status = "reverted"
        elif source.text is not None:
            _rewrite(target, Operation("write", target.path, new=source.text), edit)
        else:
            target.pieces, target.unsure = (), True
        target.gone, target.moved_to = False, ""
        if moves and target is not source:
            source.gone, source.moved_to = True, target.path
        else:
            edit.path, edit.own = target.path, target.own
        if edit.status == "applied":
            self._stand(target, edit)

    def _file(self, path: str) -> File:
        if (file := self.find(path)) is None:
            self._by_name.setdefault(name_of(path), []).append(file := File(path))
            for part in set(path.split("/")):
                self._by_part.setdefault(part, []).append(file)
        return file


def _mark(edits: list[Edit], *, reverted: bool) -> None:
    for edit in edits:
        edit.status = "reverted" if reverted else "applied"


def _matches(path: str, pattern: str) -> bool:
    """As in a shell, where `*` does not cross folders. What is in a matching folder matches."""
    names, wanted = path.split("/"), pattern.split("/")
    starts = range(len(names) - len(wanted) + 1)
    return any(all(map(fnmatchcase, names[start:], wanted)) for start in starts)


def _undone(text: str, changed: list[Piece]) -> str | None:
    for piece in changed:
        if not piece.after.strip() or text.count(piece.after) != 1:
            return None
        text = text.replace(piece.after, piece.before)
    return text


def _rewrite(file: File, operation: Operation, edit: Edit) -> None:
    edit.removed, edit.added = operation.old, operation.new
    if operation.kind in ("create", "write"):
        known = file.pieces[0] if file.pieces and file.pieces[0].whole else None
        seen = "\n".join(piece.before for piece in file.pieces)
        edit.removed, edit.added = _difference(known.after if known else seen, operation.new)
        file.pieces, file.unsure = (Piece(known.before if known else seen, operation.new, 1, True),), False
        return
    for piece in file.pieces:
        after = _applied(operation, piece)
        if after is None or len(after) > _LONGEST_TEXT:
            continue
        if after != piece.after:
            edit.removed, edit.added = _difference(piece.after, after)
            others = [Piece(one.before, one.after) for one in file.pieces if one.changed and one is not piece]
            file.pieces = (Piece(piece.before, after, piece.first, piece.whole), *others)
            return
        if piece.whole and operation.kind == "rewrite" and not file.unsure:
            edit.status, edit.error = "failed", "its pattern matches nothing in the file"
            return
    file.unsure |= file.text is not None or not operation.old
    if file.text is None:
        others = [Piece(one.before, one.after) for one in file.pieces if one.changed]
        file.pieces = (Piece(operation.old, operation.new), *others[: _MOST_VIEWS * 10])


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
    if not operation.old or operation.old not in text:
        return None
    is_huge = text.count(operation.old) * len(operation.new) > _LONGEST_TEXT
    return text.replace(operation.old, operation.new, -1 if operation.everywhere and not is_huge else 1)


def _difference(before: str, after: str) -> tuple[str, str]:
    """The lines from the first that differs to the last."""
    old, new = before.splitlines(), after.splitlines()
    head, tail = same_ends(old, new)
    return "\n".join(old[head : len(old) - tail]), "\n".join(new[head : len(new) - tail])


def same_ends(old: list[str], new: list[str]) -> tuple[int, int]:
    """How many lines the two share at the start, and how many more at the end."""
    shortest = min(len(old), len(new))
    head = next(compress(count(), map(ne, old, new)), shortest)
    tail = next(compress(count(), map(ne, reversed(old), reversed(new))), shortest)
    return head, min(tail, shortest - head)
