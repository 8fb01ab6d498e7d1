"""The files of a run: which one a path means, which are the agent's own, and which of their edits stand."""

from fnmatch import fnmatchcase

from ..patterns import regex
from .file import File, State, whole
from .paths import FILE_NAME, kind_of, name_of, resolve, same_file
from .records import Edit, Operation

_BACKUP_ENDINGS = (".bak", ".orig", ".backup", ".old", "~")
_WILD = set("*?[")
_MOST_UNDOS = 10
_MOST_OF_ONE_NAME = 50
_DENIAL = regex("No such|not f|annot find|not exist")
_MOST_OUTPUTS = 500  # that are searched for each new file


class Files:
    def __init__(self) -> None:
        self.listings: list[str] = []  # what searches and failures printed, which names files that exist
        self._by_name: dict[str, list[File]] = {}
        self._by_part: dict[str, list[File]] = {}  # by each name in their paths
        self.edited: dict[File, None] = {}  # in order
        self._stashes: list[list[tuple[File, State]]] = []

    @property
    def known(self) -> list[File]:
        return [file for files in self._by_name.values() for file in files]

    @property
    def has_stash(self) -> bool:
        return any(self._stashes)

    def find(self, path: str) -> File | None:
        alike = None
        for file in self._by_name.get(name_of(path), [])[-_MOST_OF_ONE_NAME:]:
            if file.path == path:
                return file
            # Of two that a short path could mean, the agent is likelier to mean its own.
            if (alike is None or (file.own and not file.gone)) and same_file(file.path, path):
                alike = file
        return alike

    def content(self, path: str) -> str | None:
        return file.text if (file := self.find(path)) else None

    def is_own(self, path: str) -> bool:
        return (file := self.find(path)) is not None and file.own

    def under(self, path: str) -> list[File]:
        """The known files that a folder or a pattern covers."""
        if not path:
            return list(self.edited)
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

    def listed(self, holding: str = ".") -> set[str]:
        """The paths on those lines of the listings that hold the text, less any that is said not to exist."""
        listings = (text for text in self.listings[-_MOST_OUTPUTS:] if holding in text)
        lines = {line for text in listings for line in text.split("\n") if holding in line}
        return {resolve("", name) for line in lines if not _DENIAL.search(line) for name in FILE_NAME.findall(line)}

    def _was_listed(self, path: str) -> bool:
        # A listing gives bare names, and many folders have a `models.py`.
        is_distinctive = kind_of(path) == "test" and len(name_of(path)) > len("tests.py")
        named = self.listed(name_of(path))
        return any(same_file(path, name) and (is_distinctive or "/" in name or name == path) for name in named)

    def set_aside(self, operation: Operation) -> None:
        """Carry out a `restore`, `undo`, `stash`, `unstash` or `commit`."""
        kind = operation.kind
        if kind == "unstash":
            for file, stashed in self._stashes.pop() if self._stashes else ():
                since = file.edits[len(file.committed.edits) if file.committed else 0 :]
                self._put_back(file, stashed._replace(edits=stashed.edits + since))
            return
        files = [file for file in self.under(operation.path) if kind == "undo" or not file.own]
        # With nothing to put aside, git makes no stash.
        if kind == "stash" and (changed := [(one, one.state()) for one in files if one.edits]):
            self._stashes.append(changed)
        for file in files:
            if kind == "commit":
                file.committed = file.state()
            elif kind == "undo":
                _set_reverted(file.edits[-1:], reverted=True)
                file.pieces = file.history[-1] if file.history else ()
                file.history, file.edits = file.history[:-1], file.edits[:-1]
            elif file.committed and not operation.everywhere:
                self._put_back(file, file.committed)
            else:
                original = next((whole(one.before, one.before) for one in file.pieces if one.whole), ())
                self._put_back(file, State(original, []))
                file.unsure, file.committed = False, None

    def _put_back(self, file: File, state: State) -> None:
        _set_reverted(file.edits, reverted=True)
        _set_reverted(state.edits, reverted=False)
        file.pieces, file.edits, file.gone, file.moved_to = state.pieces, list(state.edits), state.gone, state.moved_to
        if file.edits:
            self.edited[file] = None
        else:
            self.edited.pop(file, None)

    def change(self, operation: Operation, edit: Edit) -> None:
        """Carry out an edit, and fill in what it removed and added."""
        known, kind = self.find(operation.path), operation.kind
        file = known or self.at(operation.path)
        is_new = not known or (kind == "create" and not (file.pieces or file.edits))  # it was only looked for
        if is_new and kind in ("create", "write", "touch"):
            file.own = kind == "create" or not self._was_listed(operation.path)
            if file.own:
                file.pieces = whole("", "")
        earlier, previous = file.history[-1] if file.history else (), file.pieces
        file.history = (*file.history[1 - _MOST_UNDOS :], previous)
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
        elif kind in ("create", "write"):
            file.gone = False
            file.overwrite(operation.new, edit)
        elif kind != "touch":
            file.gone = False
            file.alter(operation, edit)
        edit.own = file.own
        is_inverse = file.edits and kind in ("replace", "rewrite") and file.pieces == earlier != previous
        if edit.status == "applied" and is_inverse:
            _set_reverted([file.edits.pop(), edit], reverted=True)
        elif edit.status == "applied":
            self._stand(file, edit)

    def _stand(self, file: File, edit: Edit) -> None:
        file.edits.append(edit)
        self.edited[file] = None
        is_back = not (file.own or file.gone or file.unsure or any(piece.changed for piece in file.pieces))
        if is_back and len(file.edits) > 1:
            _set_reverted(file.edits, reverted=True)
            file.edits = []

    def _carry(self, source: File, operation: Operation, edit: Edit, *, is_unseen: bool) -> None:
        is_new = self.find(operation.new) is None
        target = self.at(operation.new)
        moves = operation.kind == "move"
        if is_new:
            target.own = source.own or not moves
            target.pieces = source.pieces if moves or source.text is None else whole("", source.text)
            target.edits = list(source.edits) if moves else []
            target.backup_of = source, source.state()
        elif source.backup_of and source.backup_of[0] is target:
            self._put_back(target, source.backup_of[1])
            edit.status = "reverted"
        elif is_unseen and name_of(source.path).removeprefix(name_of(target.path)) in _BACKUP_ENDINGS:
            self.set_aside(Operation("restore", target.path))
            edit.status = "reverted"
        elif source.text is not None:
            target.overwrite(source.text, edit)
        else:
            target.pieces, target.unsure = (), True
        target.gone, target.moved_to = False, ""
        if moves and target is not source:
            source.gone, source.moved_to = True, target.path
        else:
            edit.path, edit.own = target.path, target.own
        if edit.status == "applied":
            self._stand(target, edit)

    def at(self, path: str) -> File:
        """A new one, if none is known."""
        if (file := self.find(path)) is None:
            self._by_name.setdefault(name_of(path), []).append(file := File(path))
            for part in set(path.split("/")):
                self._by_part.setdefault(part, []).append(file)
        return file


def _set_reverted(edits: list[Edit], *, reverted: bool) -> None:
    for edit in edits:
        edit.status = "reverted" if reverted else "applied"


def _matches(path: str, pattern: str) -> bool:
    """As in a shell, where `*` does not cross folders. What is in a matching folder matches."""
    names, wanted = path.split("/"), pattern.split("/")
    starts = range(len(names) - len(wanted) + 1)
    return any(all(map(fnmatchcase, names[start:], wanted)) for start in starts)
