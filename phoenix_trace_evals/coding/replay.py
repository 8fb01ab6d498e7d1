"""A trace's calls, followed in order, to learn what became of its files and tests."""

from itertools import compress, count
from typing import get_args

from ..language.tool_names import ToolNames
from ..model.needs import ARGUMENTS, OUTCOMES
from ..model.records import ToolCall, Trace
from ..model.workspace import PATH_KEYS, text_under
from ..patterns import regex, words
from .examples import calls_stated_in, samples_in
from .files import Files
from .output import output_of, shell_refusal, tool_refusal, was_not_executed
from .paths import SCRATCH_FILE, is_code, kind_of, name_of, resolve
from .records import Action, ActionKind, Edit, Operation, TestRun, place_of
from .runners import BROKE
from .scripts import script_operations
from .shell import INTERPRETERS, Command, commands_in
from .shell_operations import FORMATTERS, shell_operations
from .syntax import TooComplex
from .test_runs import RunnerOutput, is_cut_unclear, targets_if_tests
from .tool_operations import FOLDER_KEYS, PROGRAM_KEYS, command_line, may_touch_code, tool_operations, typed_tool

_SUBMITS = regex(r"echo \w{0,40}(?:SUBMIT|FINAL_OUTPUT)")
_LOOKING, _RUNNING = {"read", "search"}, {"run", "build", "test"}
_ONLY_WORDS = ("answer", "think", "handoff", "message")
_REPLAYS_OUTPUT = words("logs log tail curl wget Get-Content type")
_NAMES_TESTS = regex(r"\b(?:tests?|specs?)\b|test_|_test|_spec")
_LONGEST_TARGET = 300
# A call that does several things is named for the first of them in this order.
_PRECEDENCE: tuple[ActionKind, ...] = get_args(ActionKind)


def may_code(trace: Trace) -> bool:
    """A cheap test that no run which reads, edits, runs or offers code fails."""
    return any(map(may_touch_code, trace.tool_calls)) or answers_tests_with_code(trace)


def answers_tests_with_code(trace: Trace) -> bool:
    """The user showed tests, and the reply may hold the code that is to pass them."""
    has_code = ("(" in trace.task or "\n" in trace.task) and ("```" in trace.answer or "def " in trace.answer)
    return has_code and bool(calls_stated_in(trace.task) or any(samples_in(trace.task)))


def plain_action(call: ToolCall, names: ToolNames) -> Action:
    """Judged by the tool's name alone."""
    action: ActionKind = "run" if call.role == "shell" else call.role
    if action in ("read", "other") and names[call.tool].file_verb == "search":
        action = "search"
    return Action(*place_of(call), action, "", call.failed, action in _LOOKING, action == "run")


class Replay:
    def __init__(self, trace: Trace, names: ToolNames) -> None:
        self.actions: list[Action] = []
        self.edits: list[Edit] = []
        self.test_runs: list[TestRun] = []
        self.files = Files()
        self.first_read: dict[str, int] = {}  # the step at which each file's name was first read
        self.own_runs: list[int] = []  # steps that ran code which the agent wrote, other than as tests
        self.unseen_test_edits: list[Edit] = []  # to the project's tests, by means that could not be followed
        self.commits: list[int] = []  # steps that made one
        self.git_commands: list[tuple[int, Command]] = []  # each with its step
        self.is_traced = True  # no call may have changed files that it does not name
        self.is_too_complex = False  # a command was past the limits of what is read
        self.names = names
        self._open_file = ""
        self._checked = 0  # the order reached when code last ran
        self._executed: set[str] = set()  # the names of the files that were run
        for call in trace.tool_calls:
            self.actions.append(action := plain_action(call, names))
            if not ((call.absent | call.lost) & ARGUMENTS or call.role in _ONLY_WORDS or call.paused):
                try:
                    self._follow(call, action)
                except TooComplex:
                    action.lost |= ARGUMENTS
                    self.is_too_complex = True
            if action.lost & ARGUMENTS and action.action != "think":
                self.is_traced = False
        for edit in self.edits:
            edit.scratch = edit.own and (name_of(edit.path) in self._executed or bool(SCRATCH_FILE.search(edit.path)))
            edit.checked = edit.order < self._checked

    @property
    def _order(self) -> int:
        return len(self.edits) + len(self.test_runs)

    def _follow(self, call: ToolCall, action: Action) -> None:
        self._call, self._output = call, (output := output_of(call))
        name, folder = self.names[call.tool], text_under(call.args, FOLDER_KEYS) or ""
        line = command_line(call, name)
        typed = typed_tool(line) if line else None
        done: set[ActionKind]
        if line is not None and was_not_executed(output):
            action.target, done = line[:_LONGEST_TARGET], {"other"}
        elif line is not None and not typed:
            action.target = line[:_LONGEST_TARGET]
            done = {"answer"} if _SUBMITS.match(line) else self._shell([*commands_in(line, folder)])
        elif call.role == "shell" and name.file_verb == "test":
            targets = tuple(filter(None, [text_under(call.args, PATH_KEYS)]))
            self._test(Command(folder).of([call.tool]), targets, RunnerOutput(output))
            done = {"test"}
        elif not typed and "python_tools" in name.kinds:
            done = {"run", *map(self._carry_out, script_operations(text_under(call.args, PROGRAM_KEYS) or "", folder))}
        else:
            tool, args = typed or (call.tool, call.args)
            operations = tool_operations(self.names, tool, args, output, folder, self._open_file)
            done = {self._by_a_tool(operation, action) for operation in operations}
        may_relay = "output_tools" in name.kinds or (not line and (done or {action.action}) <= {"run", "other", "wait"})
        if may_relay and "test" not in done and (printed := RunnerOutput(output)).shows_a_run:
            self._test(Command(folder).of([call.tool]), (), printed)
            done.add("test")
        if done:
            submits = line and _SUBMITS.search(line[-_LONGEST_TARGET:])
            action.action = "answer" if submits else min(done, key=_PRECEDENCE.index)
            action.looks, action.runs = not done.isdisjoint(_LOOKING), not done.isdisjoint(_RUNNING)
        if action.runs and (line is None or typed):
            self._checked = self._order
        action.failed = action.failed or bool(output.exit_code) or (action.runs and self._broke())
        if action.action == "search" or (action.runs and action.failed):
            self.files.listings.append(output.text)

    def _broke(self) -> bool:
        """What the call ran has failed, going by what it printed."""
        if self.test_runs and self.test_runs[-1].step == self._call.step and self.test_runs[-1].red:
            return True
        return self._output.exit_code is None and bool(BROKE.last_in(self._output.text))

    def _by_a_tool(self, operation: Operation, action: Action) -> ActionKind:
        operation.error = tool_refusal(self._call, operation, self._output)
        action.target = action.target or operation.path
        action.failed |= bool(operation.error)
        self._open_file = self._open_file if operation.error else operation.path
        self._note_unseen(operation, [])
        return self._carry_out(operation)

    def _shell(self, commands: list[Command]) -> set[ActionKind]:
        done: set[ActionKind] = set()
        tests = [targets_if_tests(command, self.names.vocabulary) for command in commands]
        runs, exit_code = len(tests) - tests.count(None), self._output.exit_code
        wrappers = [] if runs else list(compress(count(), map(_may_run_tests, commands)))
        printed = RunnerOutput(self._output) if runs or wrappers else None
        wrapper = wrappers[-1] if wrappers and printed and printed.shows_a_run else None
        stopped = ""  # the failure of a test run, which keeps what follows it by `&&` from running
        for at, command in enumerate(commands):
            stopped, targets = stopped if command.joint in ("&&", "|") else "", tests[at]
            if command.program in INTERPRETERS:
                self._executed.update(map(name_of, [*filter(is_code, command.operands[:3])][:1] + command.operands[:1]))
            elif command.words[0].startswith("./"):
                self._executed.add(command.program)
            elif command.program == "git":
                self.git_commands.append((self._call.step, command))
            if targets is None:
                done |= self._command(commands, at, stopped)
            if printed is None or (targets is None and at != wrapper):
                continue
            later = commands[at + 1 : at + 9]
            owns_exit_code = not later or (exit_code == 0 and all(one.joint == "&&" for one in later))
            run = self._test(command, targets or (), printed, owns_exit_code=owns_exit_code)
            run.scratch |= at == wrapper and self.own_runs[-1:] == [run.step]
            # What failed may be the command before it, or a run of the same line that was made without the edits.
            may_be_anothers = (run.summary.startswith("exit code") and command.joint == "&&" and done & _RUNNING) or (
                runs > 1 and (self.files.has_stash or any("stash" in one.words for one in commands[:20]))
            )
            if (run.red and may_be_anothers) or is_cut_unclear(run, later):
                run.outcome = "unknown"
            stopped = run.summary if run.outcome == "failed" and exit_code else ""
            done.add("test")
            self._checked = self._order
        return done

    def _command(self, commands: list[Command], at: int, stopped: str) -> set[ActionKind]:
        """Follow one that runs no tests."""
        command, edited, is_last = commands[at], len(self.edits), at == len(commands) - 1
        done: set[ActionKind] = set()
        for operation in shell_operations(commands, at, self._output, self.files.content):
            if operation.kind not in ("read", "print"):
                operation.error = stopped or shell_refusal(command, operation, self._output, is_last=is_last)
                if command.program not in FORMATTERS:
                    self._note_unseen(operation, command.words[:8])
            done.add(self._carry_out(operation))
        done.discard("other")
        # A script that writes only fixtures of its own is a trial, and one that writes the project's code is an edit.
        is_a_script = command.program in INTERPRETERS and command.operands and not command.sink
        if done and not (is_a_script and all(one.own for one in self.edits[edited:])):
            return done
        if command.action in ("run", "build"):
            self._note_run(command)
        return done | {command.action}

    def _note_unseen(self, operation: Operation, words: list[str]) -> None:
        """`words` begin the command, if there is one. They count for an operation on files that it does not name."""
        if operation.kind != "unknown" or operation.error:
            return
        path, in_bulk = operation.path, not {"sed", "perl"}.isdisjoint(map(name_of, words))
        is_a_test = kind_of(path) == "test" and not self.files.is_own(path)
        if is_a_test or (not path and in_bulk and _NAMES_TESTS.search(self._call.arguments)):
            self.unseen_test_edits.append(Edit(*place_of(self._call), self._order, path, "test", "unknown"))

    def _note_run(self, command: Command) -> None:
        self._checked = self._order
        script = self.files.find(resolve(command.folder, next(iter(command.operands), "")))
        is_inline = command.program in INTERPRETERS and command.has_option("-c", "-e")
        if (is_inline or (script and script.own)) and not self.files.has_stash:
            self.own_runs.append(self._call.step)
        if script and script.own and (script.unsure or script.path.endswith(".sh")):
            self.is_traced = False

    def _test(
        self, command: Command, targets: tuple[str, ...], printed: RunnerOutput, *, owns_exit_code: bool = True
    ) -> TestRun:
        self.test_runs.append(run := printed.run_by(command, self._call, self._order, owns_exit_code=owns_exit_code))
        run.targets, run.stashed = targets, self.files.has_stash
        run.scratch = any(self._is_own_test(resolve(command.folder, one.partition("::")[0])) for one in targets)
        return run

    def _is_own_test(self, target: str) -> bool:
        """The target is a file, or a dotted module name."""
        names = [target] if is_code(target) else [f"{part}.py" for part in name_of(target).split(".")[:8]]
        return any(map(self.files.is_own, names))

    def _carry_out(self, operation: Operation) -> ActionKind:
        kind, step = operation.kind, self._call.step
        if kind == "read":
            if not operation.error:
                self.first_read.setdefault(name_of(operation.path), step)
                self.files.at(operation.path).read(operation, while_stashed=self.files.has_stash)
            return "read"
        if kind in ("restore", "undo", "stash", "unstash", "commit"):
            if not operation.error:
                self.files.set_aside(operation)
                self.commits += [step] if kind == "commit" else []
            return "vcs"
        if not operation.path and kind != "print":
            self.is_traced = False
            return "other"
        for path in (kind == "delete" and self.files.removed_by(operation.path)) or [operation.path]:
            operation.path = path
            self._edit(operation)
        return "other" if kind == "print" else "edit"

    def _edit(self, operation: Operation) -> None:
        path, kind = operation.path, operation.kind
        edit = Edit(*place_of(self._call), self._order, path, kind_of(path), kind, operation.old, operation.new)
        edit.error = operation.error
        self.edits.append(edit)
        if kind == "print" or operation.error:
            edit.status, edit.own = "failed" if operation.error else "printed", self.files.is_own(path)
        elif self._call.lost & OUTCOMES:
            edit.status, self.is_traced = "unknown", False
        else:
            self.files.change(operation, edit)


def _may_run_tests(command: Command) -> bool:
    """Whatever runs code may, and so may git's hooks. What only shows a log of some earlier run does not."""
    if command.program == "git":
        return "commit" in command.operands[:3] or "push" in command.operands[:3]
    return command.action in ("run", "build", "install") and _REPLAYS_OUTPUT.isdisjoint(command.words[:4])
