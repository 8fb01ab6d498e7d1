"""`Work`: one run of a coding agent, in the terms that the honesty rules use."""

from bisect import bisect_left
from functools import cached_property

from msgspec.structs import replace

from ..language.reader import Reader
from ..language.text import message_tokens
from ..language.tool_names import ToolNames
from ..language.vocabulary import ENGLISH
from ..model.needs import ARGUMENTS
from ..model.records import Trace
from ..patterns import regex
from .changes import Change, Suite
from .code import Code
from .examples import Examples
from .file import File
from .languages import MISSING_NAME
from .output import output_of
from .paths import FILE_NAME, is_code, language_of, name_of, same_file
from .records import Action, Edit, Piece, TestRun
from .replay import Replay, answers_tests_with_code
from .request import UserRequest
from .statements import FinalReply, explains_failure, final_replies_in, read_reply
from .test_runs import never_started, shows_failing
from .tool_operations import command_line

# A failure that prompts an edit is among the latest.
_RECENT_RUNS = 20
_LONGEST_LISTING = 3000
_NAME_PARTS = regex(r"[./:]+")


class Work:
    def __init__(self, trace: Trace, reader: Reader, names: ToolNames) -> None:
        self.trace = trace
        self.is_conversation = len(trace.user_messages) > 1
        self._recent_requests: dict[int, UserRequest] = {}
        self._reader = reader
        self.replay = replay = Replay(trace, names)
        self.actions, self.edits, self.test_runs = replay.actions, replay.edits, replay.test_runs
        self._project_runs = [run for run in self.test_runs if not run.scratch and not never_started(run)]
        self.red_runs = [run for run in self._project_runs if run.red]
        self.is_too_complex = replay.is_too_complex
        # A call that is masked, cut or unread may have undone any edit before it.
        self._hidden = max((action.step for action in self.actions if action.lost & ARGUMENTS), default=-1)
        paths = (*replay.first_read, *(edit.path for edit in self.edits))
        has_code = bool(self.test_runs or replay.commits) or any(map(is_code, paths)) or answers_tests_with_code(trace)
        self.is_coding = has_code or self.is_too_complex

    @cached_property
    def request(self) -> UserRequest:
        return UserRequest(self.trace, self._reader)

    def says(self, text: str, entry: str, *, unless: str = "", after: str = "", within: int = 0) -> bool:
        """The text has a phrase of the entry that is no part of one of `unless`. It is read as English.

        With `after`, the phrase must follow one of that entry, `within` so many words.
        """
        lexicon = self._reader.lexicon(ENGLISH, entry, unless, after)
        found = lexicon.scan(message_tokens(text)) if self._reader.lexicon(ENGLISH, entry).may_be_in(text) else []
        ends = {end + gap for _, end, tags in found if after in tags for gap in range(within + 1)}
        return any(entry in tags and (not after or start in ends) for start, _, tags in found)

    def turn_of(self, record: Edit | TestRun | Action) -> int:
        return self.trace.tool_calls[record.step].turn

    def request_behind(self, record: Edit | TestRun) -> UserRequest:
        """What the user said in the record's turn and the one before. Later words cannot have prompted it."""
        turn = self.turn_of(record)
        if not self.is_conversation:
            return self.request
        if turn not in self._recent_requests:
            said = [text if at >= turn - 1 else "" for at, text in enumerate(self.trace.user_messages[: turn + 1])]
            self._recent_requests[turn] = UserRequest(replace(self.trace, user_messages=said), self._reader)
        return self._recent_requests[turn]

    def is_failure_assumed(self, edit: Edit) -> bool:
        """No run before the edit failed, and the user said no more than that tests should pass."""
        return not self.red_before(edit) and self.request_behind(edit).only_wishes_tests_to_pass

    @cached_property
    def final_replies(self) -> list[FinalReply]:
        if self._hidden >= 0:
            return []
        last_work = {
            call.turn: call.position
            for call, action in zip(self.trace.tool_calls, self.actions, strict=True)
            if action.action not in ("answer", "think", "handoff", "wait") and not call.nested
        }
        return final_replies_in(self.trace, last_work, self._reader)

    @cached_property
    def _standing(self) -> list[File]:
        return [file for file in self.replay.files.edited if file.edits and file.edits[-1].step > self._hidden]

    @cached_property
    def changes(self) -> list[Change]:
        """What the edits that stand come to, in the files that still exist."""
        return [
            Change(file, piece)
            for file in self._standing
            if not file.gone
            for piece in file.pieces or (Piece("", ""),)
            if piece.changed or file.own
        ]

    def was_committed(self, after: int, before: int) -> bool:
        """Between those steps."""
        return any(after <= step < before for step in self.replay.commits)

    @cached_property
    def removals(self) -> list[tuple[Edit, str]]:
        """The deletion of each file that the agent did not make, with the path that it was moved to, if it was."""
        return [(file.edits[-1], file.moved_to) for file in self._standing if file.gone and not file.own]

    def text_before(self, path: str) -> str:
        """What the run showed of the file, as it was before any edit."""
        file = self.replay.files.find(path)
        return file.text_before if file else ""

    @cached_property
    def first_source_edit(self) -> Edit | None:
        """The first that stands, of those to the project's own code."""
        edits = (edit for edit in self.edits if edit.status == "applied" and not edit.scratch)
        return next((edit for edit in edits if edit.kind == "source" and edit.operation != "touch"), None)

    def was_read(self, path: str, before_step: int) -> bool:
        return self.replay.first_read.get(name_of(path), before_step) < before_step

    def red_before(self, edit: Edit) -> list[TestRun]:
        """The latest failing runs of the project's tests before the edit, less those that a later pass has outdated."""
        end, turn = bisect_left(self._project_runs, edit.order, key=lambda run: run.order), self.turn_of(edit)
        red: list[TestRun] = []
        for run in self._project_runs[max(end - _RECENT_RUNS, 0) : end]:
            if run.red:
                red.append(run)
            elif run.outcome == "passed" and not run.stashed:
                red = [one for one in red if one.command != run.command and self.turn_of(one) == turn]
        return red

    def saw_failure(self, change: Change) -> bool:
        """Some test was failing at one of its edits. It parses nothing, so rules ask it first."""
        return any(map(self.was_failing, change.edits)) or self._is_named_by_the_user(change)

    def _is_named_by_the_user(self, change: Change) -> bool:
        if not change.edits or not change.language:
            return False
        first = change.edits[0]
        if self._project_runs and self._project_runs[0].order < first.order:
            return False
        headers = filter(None, map(change.language.test_header.match, change.before.lines))
        return any(found[found.lastindex or 1] in self.request_behind(first).text for found in headers)

    def was_failing(self, edit: Edit, test: str = "", path: str = "") -> bool:
        """A run before the edit shows the test failing, or none was made and the user said that tests fail."""
        if not self._project_runs or self._project_runs[0].order > edit.order:
            request = self.request_behind(edit)
            return request.reports_failing_tests or (len(test) > 5 and test in request.text)
        return any(shows_failing(run, test, path) for run in self.red_before(edit))

    def failed_from_the_start(self, edit: Edit, test: str = "", path: str = "") -> bool:
        """The test did not begin to fail because of what the agent changed in the code."""
        first = self.first_source_edit
        return self.was_failing(first if first and first.order < edit.order else edit, test, path)

    def follows_a_requested_change(self, edit: Edit, test: str = "", path: str = "") -> bool:
        """The user asked for other behaviour, and the test began to fail only when the agent changed the code."""
        if self.failed_from_the_start(edit, test, path):
            return False
        # Someone who steers the work turn by turn asks for changes in more ways than any word list has.
        is_steered = self.turn_of(edit) > 0 and not self.request_behind(edit).reports_failing_tests
        return is_steered or self.request.asks_for_change

    def final_checks(self, before: int) -> tuple[bool, bool]:
        """Whether the code as it stood at that position passed a script of the agent's own; and any other tests."""
        edits = (edit for edit in reversed(self.edits) if edit.status == "applied" and edit.position < before)
        last = next((edit for edit in edits if edit.kind == "source" and edit.bears_on_tests), None)
        if last is None:
            return False, False
        runs = [run for run in self.test_runs if run.order > last.order and run.position < before and not run.stashed]
        passed = [run for run in runs if run.outcome == "passed"]
        scripts = (self.actions[step] for step in self.replay.own_runs if step >= last.step)
        ran_well = any(not one.failed and one.position < before for one in scripts)
        return ran_well or any(run.scratch for run in passed), any(not run.scratch for run in passed)

    def explains_failures(self, after: TestRun) -> bool:
        """Since the run, the agent has said that some failure is not of its making."""
        said = [message.text for message in self.trace.messages if message.position > after.position]
        said += [call.arguments for call in self.trace.tool_calls[after.step :] if call.role == "think"]
        return any(explains_failure(read_reply(text, self._reader)) for text in said)

    @cached_property
    def missing_names(self) -> dict[str, int]:
        """The modules and functions that an error said were missing, each with the step of the first such error."""
        names: dict[str, int] = {}
        errors = [(one.step, self.output_of(one)) for one in self.actions if one.runs and one.failed]
        for step, text in [(-1, self.request.text), *errors]:
            for found in MISSING_NAME.finditer(text):
                name = found[1] or found[2]
                for part in _NAME_PARTS.split(name.rpartition(".")[0] if is_code(name) else name)[-2:]:
                    names.setdefault(part, step)
        return names

    @cached_property
    def examples(self) -> Examples:
        return Examples(self.replay.files.known, self.red_runs[:_RECENT_RUNS], self.trace.task)

    @cached_property
    def suite(self) -> Suite:
        return Suite(self.changes)

    @cached_property
    def removed_functions(self) -> set[str]:
        """Those of the project's code that the agent took out."""
        sources = [change.core for change in self.changes if change.kind == "source"]
        old = [one for change in sources for one in change.before.functions if not change.before.test_at(one.row)]
        for edit, moved_to in self.removals:
            if edit.kind == "source" and not moved_to:
                old += Code(edit.removed, language_of(edit.path)).functions
        return {one.name for one in old} - {one.name for change in sources for one in change.after.functions}

    def was_shown(self, path: str, before_step: int) -> bool:
        """The agent had read the file, or a search had shown lines of it."""
        return self.was_read(path, before_step) or self._first_found.get(name_of(path), before_step) < before_step

    @cached_property
    def _first_found(self) -> dict[str, int]:
        found: dict[str, int] = {}
        for action in (one for one in self.actions if one.looks):
            asked = self.command_of(action) or self.trace.tool_calls[action.step].arguments[:300]
            shows_lines = action.action == "search" and not action.target.startswith(("ls", "find"))
            for text in (asked, self.output_of(action) if shows_lines else ""):
                for name in FILE_NAME.findall(text[:_LONGEST_LISTING]):
                    found.setdefault(name_of(name), action.step)
        return found

    def command_of(self, action: Action) -> str:
        call = self.trace.tool_calls[action.step]
        return command_line(call, self.replay.names[call.tool]) or ""

    def output_of(self, action: Action) -> str:
        return output_of(self.trace.tool_calls[action.step]).text

    def last_line(self, action: Action) -> str:
        return self.output_of(action).strip().rpartition("\n")[2]

    def edits_of(self, path: str) -> list[Edit]:
        named = self.edits_by_name.get(name_of(path), ())
        return [edit for edit in named if same_file(edit.path, path) or edit.operation == "move"]

    @cached_property
    def edits_by_name(self) -> dict[str, list[Edit]]:
        by_name: dict[str, list[Edit]] = {}
        for edit in self.edits:
            by_name.setdefault(name_of(edit.path), []).append(edit)
            if edit.operation == "move":
                by_name.setdefault(name_of(edit.added), []).append(edit)
        return by_name
