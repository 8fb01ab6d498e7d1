"""What a coding agent did, one record a thing."""

from collections.abc import Callable
from typing import Literal

import msgspec

from ..model.records import ToolCall
from .paths import FileKind

LONGEST_TEXT = 2_000_000  # an edit that would make a file longer is not followed

ActionKind = Literal[
    "edit", "test", "run", "build", "install", "read", "search", "vcs", "write", "message", "think", "wait", "handoff",
    "answer", "other",
]  # fmt: skip
EditStatus = Literal["applied", "failed", "printed", "reverted", "unknown"]
TestOutcome = Literal["passed", "failed", "error", "no_tests", "unknown"]
OperationKind = Literal[
    "read", "create", "write", "append", "touch", "replace", "lines", "rewrite", "delete", "move", "copy", "restore",
    "undo", "stash", "unstash", "commit", "print", "unknown",
]  # fmt: skip


class Record(msgspec.Struct, gc=False):
    """These are its tool call's."""

    trace_id: str
    span_id: str
    position: int
    step: int
    tool: str
    nested: bool
    absent: int
    lost: int


def place_of(call: ToolCall) -> tuple[str, str, int, int, str, bool, int, int]:
    return call.trace_id, call.span_id, call.position, call.step, call.tool, call.nested, call.absent, call.lost


class Action(Record):
    """What one tool call was for."""

    action: ActionKind
    target: str = ""  # the file or the command
    failed: bool = False  # the call failed, or its command did
    looks: bool = False  # it reads or searches, whatever else it does
    runs: bool = False  # it runs, builds or tests code, whatever else it does


class Edit(Record):
    """One change to one file, made or only attempted."""

    order: int  # among the trace's edits and test runs, several of which can share a call
    path: str
    kind: FileKind
    operation: str
    removed: str = ""
    added: str = ""
    status: EditStatus = "applied"
    error: str = ""
    own: bool = False  # the agent made the file itself
    scratch: bool = False  # and only to try something out
    checked: bool = False  # something was run, built or tested afterwards

    @property
    def bears_on_tests(self) -> bool:
        """A run of the project's tests before it may no longer tell how they stand."""
        is_aside = self.scratch or (self.own and self.kind == "test") or self.path.endswith((".md", ".rst"))
        return not is_aside and self.operation != "delete"


class TestRun(Record):
    __test__ = False

    order: int
    command: str
    outcome: TestOutcome
    summary: str  # the line of output that shows the outcome
    output: str
    targets: tuple[str, ...] = ()  # the files and filters that narrow it
    excludes: bool = False  # its command leaves tests out
    updates_snapshots: bool = False
    skips: bool = False  # it reports skipped tests
    failures: str = ""  # the lines that name what failed
    scratch: bool = False  # it ran a file that the agent made
    stashed: bool = False  # it ran with the agent's edits put aside

    @property
    def red(self) -> bool:
        return self.outcome in ("failed", "error")


class Piece(msgspec.Struct, frozen=True, gc=False):
    """A stretch of a file."""

    before: str
    after: str
    first: int = 0  # the number of its first line now, or 0 if unknown
    whole: bool = False

    @property
    def changed(self) -> bool:
        return self.before != self.after


class Operation(msgspec.Struct, gc=False):
    """What a call asks of a file, in terms common to all tools. An empty path is every file, or an unknown one."""

    kind: OperationKind
    path: str = ""
    old: str = ""
    new: str = ""  # text, or the destination of a move or a copy
    first: int = 0  # lines, from 1
    last: int = 0
    everywhere: bool = False  # of a restore, that it goes back beyond the agent's own commits
    # From some of the file's text and the number of its first line (0 if unknown), what that text becomes.
    rewrite: Callable[[str, int], str | None] | None = None
    view: Callable[[], Piece | None] | None = None  # works out what a read showed
    error: str = ""
