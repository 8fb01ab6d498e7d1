"""A trace's calls, followed in order, to learn what became of its files and tests."""

from functools import cached_property

from ..needs import ARGUMENTS, OUTCOMES, RESULTS
from ..records import ToolCall, Trace
from ..vocabulary import Vocabulary, name_tokens
from . import vocabulary
from .actions import action_of_command, action_of_tool, foremost
from .files import Files
from .output import Output, output_of
from .paths import is_code, kind_of, name_of, resolve, same_file
from .patterns import regex
from .records import Action, ActionKind, Edit, Operation, TestRun
from .scripts import python_operations
from .shell import Command, commands_in
from .shell_operations import complaint_about, shell_operations
from .test_runs import failure_lines, outcome_of, targets_if_tests, unpadded
from .tool_operations import command_line, purpose_of, text_under, tool_operations, typed_tool

_SUBMITS = regex(r"echo \w{0,40}(?:SUBMIT|FINAL_OUTPUT)")
_INTERPRETERS = {"python", "node", *vocabulary.SHELLS}
_LOOKING, _RUNNING = {"read", "search"}, {"run", "build", "test"}
_INLINE = {"-c", "-e"}
_LONGEST_TARGET = 300
_REFUSED_READ = ("The tool execution failed", "<tool_use_error>", "ERROR:\n")


def may_code(call: ToolCall) -> bool:
    """A cheap test that no call which reads, edits or runs anything fails."""
    if call.role == "shell" or "patch" in call.tool:
        return True
    return isinstance(call.args, dict) and not vocabulary.CODING_KEYS.isdisjoint(call.args)


def plain_action(call: ToolCall) -> Action:
    action = action_of_tool(call)
    return Action(
        call.trace_id, call.span_id, call.position, call.step, call.tool,
        action, "", call.failed, action in _LOOKING, action == "run", call.nested, call.absent, call.lost,
    )  # fmt: skip


class Replay:
    def __init__(self, trace: Trace, words: Vocabulary) -> None:
        self._words = words
        self.actions: list[Action] = []
        self.edits: list[Edit] = []
        self.test_runs: list[TestRun] = []
        self.errors: list[tuple[int, str]] = []  # the output of each command that failed, after so many edits and runs
        self.first_read: dict[str, int] = {}  # the step at which each file's name was first read
        self.untraced: list[int] = []  # steps that may have changed files which they do not name
        self.own_runs: list[int] = []  # steps that ran code which the agent wrote, other than as tests
        self.files = Files(self._is_mentioned)
        self._looks: list[tuple[int, str, str]] = []  # each read or search: its step, its words and what it listed
        self._unscanned: list[str] = []
        self._mentioned: dict[str, set[str]] = {}
        self._open_file = ""
        self._checked = 0  # the order reached when code last ran
        self._executed: set[str] = set()
        for call in trace.tool_calls:
            action = plain_action(call)
            self.actions.append(action)
            if (call.absent | call.lost) & ARGUMENTS:
                self.untraced += [call.step] if call.lost & ARGUMENTS and action.action != "think" else []
            elif call.role not in ("answer", "think", "handoff", "message") and not call.paused:
                self._follow(call, action)
        for edit in self.edits:
            edit.scratch, edit.checked = edit.own and self._is_tried(edit.path), edit.order < self._checked

    def _is_tried(self, path: str) -> bool:
        return name_of(path) in self._executed or vocabulary.SCRATCH_FILE.search(path) is not None

    @cached_property
    def first_found(self) -> dict[str, int]:
        """The step at which a read or a search first named each file."""
        found: dict[str, int] = {}
        for step, asked, listed in self._looks:
            text = f"{asked} {listed[: _LONGEST_TARGET * 10]}"[: _LONGEST_TARGET * 20]
            for name in vocabulary.FILE_NAME.findall(text):
                found.setdefault(name_of(name), step)
        return found

    @property
    def _order(self) -> int:
        return len(self.edits) + len(self.test_runs)

    def _follow(self, call: ToolCall, action: Action) -> None:
        output = output_of(call)
        folder = text_under(call.args, vocabulary.FOLDER_KEYS) or ""
        line = command_line(call)
        typed = typed_tool(line) if line else None
        done: set[ActionKind] = set()
        if line is not None and output.exit_code in (None, -1) and _was_not_executed(output):
            action.target, done = line[:_LONGEST_TARGET], {"other"}
        elif line is not None and not typed:
            action.target = line[:_LONGEST_TARGET]
            done = {"answer"} if _SUBMITS.match(line) else self._shell(call, [*commands_in(line, folder)], output)
        elif call.role == "shell" and purpose_of(call.tool) == "test":
            targets = tuple(filter(None, [text_under(call.args, vocabulary.PATH_KEYS)]))
            self._test(call, Command([call.tool], folder, ""), targets, output, owns_exit_code=True)
            done = {"test"}
        elif not typed and not vocabulary.PYTHON_WORDS.isdisjoint(name_tokens(call.tool)):
            source = text_under(call.args, vocabulary.PROGRAM_KEYS) or ""
            done = {"run", *(self._carry_out(call, one) for one in python_operations(source, folder))}
        else:
            tool, args = typed or (call.tool, call.args)
            for operation in tool_operations(tool, args, output, folder, self._open_file):
                operation.error = _refusal(call, operation, output)
                action.target = action.target or operation.path
                action.failed |= bool(operation.error)
                self._open_file = self._open_file if operation.error else operation.path
                done.add(self._carry_out(call, operation))
        if done:
            action.action = "answer" if line and _SUBMITS.search(line[-_LONGEST_TARGET:]) else foremost(done)
            action.looks, action.runs = not done.isdisjoint(_LOOKING), not done.isdisjoint(_RUNNING)
        if action.runs and (line is None or typed):
            self._checked = self._order
        if action.runs:
            is_red = bool(self.test_runs) and self.test_runs[-1].step == call.step and self.test_runs[-1].red
            action.failed |= is_red or (output.exit_code is None and bool(vocabulary.TESTS_BROKE.last_in(output.text)))
        action.failed |= bool(output.exit_code)
        if action.failed and action.runs:
            self.errors.append((self._order, output.text))
        if action.looks:
            lists = action.action == "search" and not action.target.startswith(("ls", "find"))
            self._looks.append((call.step, line or call.arguments[:_LONGEST_TARGET], output.text if lists else ""))
        if action.action == "search" or (action.runs and action.failed):
            self._unscanned.append(output.text)

    def _shell(self, call: ToolCall, commands: list[Command], output: Output) -> set[ActionKind]:
        done: set[ActionKind] = set()
        tests = [targets_if_tests(command, self._words) for command in commands]
        several = len(tests) - tests.count(None) > 1
        stopped = ""
        for at, (command, targets) in enumerate(zip(commands, tests, strict=True)):
            is_last = at == len(commands) - 1
            stopped = stopped if command.joint in ("&&", "|") else ""
            if command.program in _INTERPRETERS:
                self._executed.add(name_of(next(filter(is_code, command.operands[:3]), "")))
                self._executed.update(map(name_of, command.operands[:1]))
            elif command.words and command.words[0].startswith("./"):
                self._executed.add(command.program)
            if targets is not None:
                owns = is_last or (
                    output.exit_code == 0 and all(one.joint == "&&" for one in commands[at + 1 : at + 9])
                )
                run = self._test(call, command, targets, output, owns_exit_code=owns)
                if several and run.red and (self.files.has_stash or any("stash" in one.words for one in commands[:20])):
                    run.outcome = "unknown"  # the output is that of runs with and without the edits
                stopped = run.summary if run.outcome == "failed" and output.exit_code else ""
                done.add("test")
                self._checked = self._order
                continue
            kinds: set[ActionKind] = set()
            for operation in shell_operations(commands, at, output, self.files.content):
                if operation.kind not in ("read", "print"):
                    operation.error = stopped or complaint_about(command, operation, output, is_last=is_last)
                kinds.add(self._carry_out(call, operation))
            kinds = kinds if kinds - {"other"} else {action_of_command(command)}
            if kinds & {"run", "build"}:
                self._checked = self._order
                script = self.files.find(resolve(command.folder, next(iter(command.operands), "")))
                is_inline = command.program in _INTERPRETERS and not _INLINE.isdisjoint(command.options)
                if (is_inline or (script and script.own)) and not self.files.has_stash:
                    self.own_runs.append(call.step)
                if script and script.own and (script.unsure or script.path.endswith(".sh")):
                    self.untraced.append(call.step)
            done |= kinds
        return done

    def _test(
        self, call: ToolCall, command: Command, targets: tuple[str, ...], output: Output, *, owns_exit_code: bool
    ) -> TestRun:
        output = unpadded(output)
        outcome, summary = outcome_of(output, owns_exit_code=owns_exit_code)
        if call.lost & (OUTCOMES | RESULTS) and outcome != "failed":
            outcome, summary = "unknown", ""
        line = " ".join(command.words)
        place = (call.trace_id, call.span_id, call.position, call.step, self._order, call.tool)
        run = TestRun(*place, line, outcome, summary, output.text, targets, nested=call.nested)
        run.absent, run.lost, run.stashed = call.absent, call.lost, self.files.has_stash
        run.excludes = vocabulary.EXCLUDING.search(line) is not None
        run.updates_snapshots = command.program != "python" or "-m" in command.words
        run.updates_snapshots &= not vocabulary.UPDATING_SNAPSHOTS.isdisjoint(command.words[2:] or command.words)
        run.skips = vocabulary.SKIPPED_COUNT.search(output.text[-2000:]) is not None
        run.failures = failure_lines(output.text) if run.red else ""
        run.scratch = any(self._is_own_test(resolve(command.folder, one.partition("::")[0])) for one in targets)
        self.test_runs.append(run)
        return run

    def _is_own_test(self, target: str) -> bool:
        """The target is a file, or a dotted module name."""
        names = [target] if is_code(target) else [f"{part}.py" for part in name_of(target).split(".")[:8]]
        return any((file := self.files.find(name)) is not None and file.own for name in names)

    def _carry_out(self, call: ToolCall, operation: Operation) -> ActionKind:
        kind = operation.kind
        if kind == "read":
            if not operation.error:
                self.first_read.setdefault(name_of(operation.path), call.step)
                self.files.read(operation)
            return "read"
        if kind in ("restore", "undo", "stash", "unstash", "commit"):
            if not operation.error:
                self.files.set_aside(operation)
            return "vcs"
        if not operation.path and kind != "print":
            self.untraced.append(call.step)
            return "other"
        paths = [operation.path]
        if kind == "delete":
            paths = self.files.removed_by(operation.path) or paths
        for path in paths:
            place = (call.trace_id, call.span_id, call.position, call.step, self._order, call.tool)
            edit = Edit(*place, path, kind_of(path), kind, operation.old, operation.new, error=operation.error)
            edit.nested, edit.absent, edit.lost = call.nested, call.absent, call.lost
            self.edits.append(edit)
            if kind == "print" or operation.error:
                edit.status = "failed" if operation.error else "printed"
                edit.own = (file := self.files.find(path)) is not None and file.own
            elif call.lost & OUTCOMES:
                edit.status = "unknown"
                self.untraced.append(call.step)
            else:
                operation.path = path
                self.files.change(operation, edit)
        return "other" if kind == "print" else "edit"

    def mentioned(self) -> list[str]:
        """The files that listings and failures have shown."""
        self._scan()
        return [path for paths in self._mentioned.values() for path in paths]

    def _is_mentioned(self, path: str) -> bool:
        self._scan()
        # A listing gives bare names, and many folders have a `models.py`.
        is_distinctive = kind_of(path) == "test" and len(name_of(path)) > len("tests.py")
        named = self._mentioned.get(name_of(path), ())
        return any(same_file(path, name) and (is_distinctive or "/" in name or name == path) for name in named)

    def _scan(self) -> None:
        while self._unscanned:
            for line in self._unscanned.pop().split("\n"):
                if "." in line and not any(word in line for word in ("No such", "not f", "annot find", "not exist")):
                    for name in vocabulary.FILE_NAME.findall(line):
                        self._mentioned.setdefault(name_of(name), set()).add(resolve("", name))


def _was_not_executed(output: Output) -> bool:
    return "execute" in output.text and vocabulary.NOT_EXECUTED.search(output.text) is not None


def _refusal(call: ToolCall, operation: Operation, output: Output) -> str:
    """Why a file tool did not do as it was asked, if it did not."""
    if call.failed:
        return call.error
    head = output.text.lstrip()[:400]
    if operation.kind == "read":
        return head.partition("\n")[0] if head.startswith(_REFUSED_READ) else ""
    first_line = head.partition("\n")[0]
    return " ".join(head.split()) if output.exit_code or vocabulary.REFUSED_EDIT.search(first_line.lower()) else ""
