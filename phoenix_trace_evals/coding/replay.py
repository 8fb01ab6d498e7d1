"""A trace's calls, followed in order, to learn what became of its files and tests."""

from itertools import takewhile
from typing import cast, get_args

from ..language.text import name_tokens
from ..language.tool_names import ToolNames
from ..model.needs import ARGUMENTS, OUTCOMES, RESULTS
from ..model.records import ToolCall, Trace
from ..model.workspace import PATH_KEYS, text_under
from ..patterns import by_word, regex, words
from .examples import calls_stated_in, samples_in
from .files import Files, Mentions
from .output import Output, output_of, shell_refusal, tool_refusal, was_not_executed
from .paths import SCRATCH_FILE, is_code, kind_of, name_of, resolve
from .records import Action, ActionKind, Edit, Operation, TestRun, place_of
from .runners import BROKE
from .scripts import script_operations
from .shell import BUILD_TOOLS, INTERPRETERS, PROGRAM_ACTIONS, Command, commands_in
from .shell_operations import FORMATTERS, shell_operations
from .syntax import TooComplex
from .test_runs import RunnerOutput, excludes_tests, is_cut_unclear, targets_if_tests, updates_snapshots
from .tool_operations import (
    CODING_KEYS,
    FOLDER_KEYS,
    PROGRAM_KEYS,
    PYTHON_WORDS,
    command_line,
    tool_operations,
    typed_tool,
)

_SUBCOMMAND_ACTIONS = by_word(
    install="install ci add get sync", build="build check clippy vet compile lint fmt typecheck"
)
_GIT_ACTIONS = by_word(read="diff show log blame status", search="grep ls-files")

_SUBMITS = regex(r"echo \w{0,40}(?:SUBMIT|FINAL_OUTPUT)")
_LOOKING, _RUNNING = {"read", "search"}, {"run", "build", "test"}
_POLLS = regex(r"(?i)(?:bash|task|shell|command|terminal)_?output$")  # of a command that runs in the background
_REPLAYS_OUTPUT = words("logs log tail curl wget Get-Content type")
_NAMES_TESTS = regex(r"\b(?:tests?|specs?)\b|test_|_test|_spec")
_LONGEST_TARGET = 300
# A call that does several things is named for the first of them in this order.
_PRECEDENCE: tuple[ActionKind, ...] = get_args(ActionKind)


def may_code(trace: Trace) -> bool:
    """A cheap test that no run which reads, edits, runs or offers code fails."""
    return any(map(_may_touch_code, trace.tool_calls)) or answers_tests_with_code(trace)


def answers_tests_with_code(trace: Trace) -> bool:
    """The user showed tests, and the reply may hold the code that is to pass them."""
    has_code = ("(" in trace.task or "\n" in trace.task) and ("```" in trace.answer or "def " in trace.answer)
    return has_code and bool(calls_stated_in(trace.task) or any(samples_in(trace.task)))


def _may_touch_code(call: ToolCall) -> bool:
    if call.role == "shell" or "patch" in call.tool:
        return True
    return isinstance(call.args, dict) and not CODING_KEYS.isdisjoint(call.args)


def plain_action(call: ToolCall, names: ToolNames) -> Action:
    action = action_of_tool(call, names)
    return Action(*place_of(call), action, "", call.failed, action in _LOOKING, action == "run")


class Replay:
    def __init__(self, trace: Trace, names: ToolNames) -> None:
        self.actions: list[Action] = []
        self.edits: list[Edit] = []
        self.test_runs: list[TestRun] = []
        self.errors: list[tuple[int, str]] = []  # the output of each command that failed, after so many edits and runs
        self.first_read: dict[str, int] = {}  # the step at which each file's name was first read
        self.own_runs: list[int] = []  # steps that ran code which the agent wrote, other than as tests
        self.unseen_test_edits: list[Edit] = []  # to the project's tests, by means that could not be followed
        self.commits: list[int] = []  # steps that made one
        self.is_traced = True  # no call may have changed files that it does not name
        self.is_too_complex = False  # a command was past the limits of what is read
        self.mentions = Mentions()
        self.files = Files(self.mentions)
        self._names = names
        self._open_file = ""
        self._checked = 0  # the order reached when code last ran
        self._executed: set[str] = set()  # the names of the files that were run
        for call in trace.tool_calls:
            self.actions.append(self._action(call))
        for edit in self.edits:
            edit.scratch, edit.checked = edit.own and self._is_tried(edit.path), edit.order < self._checked

    @property
    def _order(self) -> int:
        return len(self.edits) + len(self.test_runs)

    def _is_tried(self, path: str) -> bool:
        return name_of(path) in self._executed or SCRATCH_FILE.search(path) is not None

    def _action(self, call: ToolCall) -> Action:
        action = plain_action(call, self._names)
        is_intact = not (call.absent | call.lost) & ARGUMENTS
        if is_intact and call.role not in ("answer", "think", "handoff", "message") and not call.paused:
            try:
                self._follow(call, action)
            except TooComplex:
                action.lost |= ARGUMENTS
                self.is_too_complex = True
        if action.lost & ARGUMENTS and action.action != "think":
            self.is_traced = False
        return action

    def _follow(self, call: ToolCall, action: Action) -> None:
        output, line = output_of(call), command_line(call)
        folder = text_under(call.args, FOLDER_KEYS) or ""
        typed = typed_tool(line) if line else None
        done: set[ActionKind]
        if line is not None and was_not_executed(output):
            action.target, done = line[:_LONGEST_TARGET], {"other"}
        elif line is not None and not typed:
            action.target = line[:_LONGEST_TARGET]
            done = {"answer"} if _SUBMITS.match(line) else self._shell(call, [*commands_in(line, folder)], output)
        elif call.role == "shell" and self._names[call.tool].file_verb == "test":
            targets = tuple(filter(None, [text_under(call.args, PATH_KEYS)]))
            self._test(call, Command(folder).of([call.tool]), targets, RunnerOutput(output), owns_exit_code=True)
            done = {"test"}
        elif not typed and not PYTHON_WORDS.isdisjoint(name_tokens(call.tool)):
            source = text_under(call.args, PROGRAM_KEYS) or ""
            done = {"run", *(self._carry_out(call, one) for one in script_operations(source, folder))}
        else:
            tool, args = typed or (call.tool, call.args)
            operations = tool_operations(self._names, tool, args, output, folder, self._open_file)
            done = self._file_tool(call, action, operations, output)
        may_relay = not line and (done or {action.action}) <= {"run", "other", "wait"}
        may_show_tests = (may_relay or _POLLS.search(call.tool)) and "test" not in done
        if may_show_tests and (printed := RunnerOutput(output)).shows_a_run:
            self._test(call, Command(folder).of([call.tool]), (), printed, owns_exit_code=True)
            done.add("test")
        if done:
            submits = line and _SUBMITS.search(line[-_LONGEST_TARGET:])
            action.action = "answer" if submits else min(done, key=_PRECEDENCE.index)
            action.looks, action.runs = not done.isdisjoint(_LOOKING), not done.isdisjoint(_RUNNING)
        if action.runs and (line is None or typed):
            self._checked = self._order
        action.failed |= bool(output.exit_code) or (action.runs and self._broke(call, output))
        self._remember(action, line or call.arguments[:_LONGEST_TARGET], output)

    def _broke(self, call: ToolCall, output: Output) -> bool:
        """What the call ran has failed, going by what it printed."""
        if self.test_runs and self.test_runs[-1].step == call.step and self.test_runs[-1].red:
            return True
        return output.exit_code is None and bool(BROKE.last_in(output.text))

    def _remember(self, action: Action, asked: str, output: Output) -> None:
        """Keep what the call showed the agent."""
        if action.runs and action.failed:
            self.errors.append((self._order, output.text))
        if action.looks:
            shows_lines = action.action == "search" and not action.target.startswith(("ls", "find"))
            self.mentions.note_look(action.step, asked, output.text if shows_lines else "")
        if action.action == "search" or (action.runs and action.failed):
            self.mentions.note_output(output.text)

    def _file_tool(
        self, call: ToolCall, action: Action, operations: list[Operation], output: Output
    ) -> set[ActionKind]:
        done: set[ActionKind] = set()
        for operation in operations:
            operation.error = tool_refusal(call, operation, output)
            action.target = action.target or operation.path
            action.failed |= bool(operation.error)
            self._open_file = self._open_file if operation.error else operation.path
            done.add(self._carry_out(call, operation))
            self._note_unseen(call, operation, may_hit_tests=False)
        return done

    def _shell(self, call: ToolCall, commands: list[Command], output: Output) -> set[ActionKind]:
        done: set[ActionKind] = set()
        tests = [targets_if_tests(command, self._names.vocabulary) for command in commands]
        runs = len(tests) - tests.count(None)
        wrappers = [] if runs else [at for at, command in enumerate(commands) if _may_run_tests(command)]
        printed = RunnerOutput(output) if runs or wrappers else None
        wrapper = wrappers[-1] if wrappers and printed and printed.shows_a_run else None
        stopped = ""  # the failure of a test run, which keeps what follows it by `&&` from running
        for at, (command, targets) in enumerate(zip(commands, tests, strict=True)):
            stopped = stopped if command.joint in ("&&", "|") else ""
            self._note_executed(command)
            if targets is None:
                done |= self._command(call, commands, at, output, stopped)
            if printed is None or (targets is None and at != wrapper):
                continue
            later = commands[at + 1 : at + 9]
            owns_exit_code = not later or (output.exit_code == 0 and all(one.joint == "&&" for one in later))
            run = self._test(call, command, targets or (), printed, owns_exit_code=owns_exit_code)
            run.scratch |= at == wrapper and self.own_runs[-1:] == [call.step]
            if run.red and run.summary.startswith("exit code") and command.joint == "&&" and done & _RUNNING:
                run.outcome = "unknown"  # what failed may be the command before it
            if is_cut_unclear(run, {one.program for one in takewhile(lambda one: one.joint == "|", later)}):
                run.outcome = "unknown"
            if runs > 1 and run.red and (self.files.has_stash or any("stash" in one.words for one in commands[:20])):
                run.outcome = "unknown"  # the output is that of runs with and without the edits
            stopped = run.summary if run.outcome == "failed" and output.exit_code else ""
            done.add("test")
            self._checked = self._order
        return done

    def _command(
        self, call: ToolCall, commands: list[Command], at: int, output: Output, stopped: str
    ) -> set[ActionKind]:
        """Follow one that runs no tests."""
        command = commands[at]
        done: set[ActionKind] = set()
        edited = len(self.edits)
        for operation in shell_operations(commands, at, output, self.files.content):
            if operation.kind not in ("read", "print"):
                operation.error = stopped or shell_refusal(command, operation, output, is_last=at == len(commands) - 1)
            done.add(self._carry_out(call, operation))
            if command.program not in FORMATTERS:
                in_bulk = not {"sed", "perl"}.isdisjoint([command.program, *command.words[:8]])
                self._note_unseen(call, operation, may_hit_tests=in_bulk and bool(_NAMES_TESTS.search(call.arguments)))
        # A script that writes only fixtures of its own is a trial, and one that writes the project's code is an edit.
        is_a_trial = (
            command.program in INTERPRETERS and not command.sink and all(one.own for one in self.edits[edited:])
        )
        if done - {"other"} and not (is_a_trial and command.operands):
            return done
        action = action_of_command(command)
        if action in ("run", "build"):
            self._note_run(call, command)
        return done - {"other"} | {action}

    def _note_unseen(self, call: ToolCall, operation: Operation, *, may_hit_tests: bool) -> None:
        """`may_hit_tests` counts for an operation on files that it does not name."""
        path = operation.path
        if operation.kind != "unknown" or operation.error:
            return
        if (kind_of(path) == "test" and not self.files.is_own(path)) if path else may_hit_tests:
            self.unseen_test_edits.append(Edit(*place_of(call), self._order, path, "test", "unknown"))

    def _note_executed(self, command: Command) -> None:
        if command.program in INTERPRETERS:
            self._executed.add(name_of(next(filter(is_code, command.operands[:3]), "")))
            self._executed.update(map(name_of, command.operands[:1]))
        elif command.words and command.words[0].startswith("./"):
            self._executed.add(command.program)

    def _note_run(self, call: ToolCall, command: Command) -> None:
        self._checked = self._order
        script = self.files.find(resolve(command.folder, next(iter(command.operands), "")))
        is_inline = command.program in INTERPRETERS and command.has_option("-c", "-e")
        if (is_inline or (script and script.own)) and not self.files.has_stash:
            self.own_runs.append(call.step)
        if script and script.own and (script.unsure or script.path.endswith(".sh")):
            self.is_traced = False

    def _test(
        self, call: ToolCall, command: Command, targets: tuple[str, ...], printed: RunnerOutput, *, owns_exit_code: bool
    ) -> TestRun:
        outcome, summary = printed.outcome(owns_exit_code=owns_exit_code)
        if call.lost & (OUTCOMES | RESULTS) and outcome != "failed":
            outcome, summary = "unknown", ""
        line = " ".join(command.words)
        run = TestRun(*place_of(call), self._order, line, outcome, summary, printed.text, targets)
        run.skips, run.stashed = printed.skips, self.files.has_stash
        run.excludes, run.updates_snapshots = excludes_tests(command), updates_snapshots(command)
        run.failures = printed.failures if run.red else ""
        run.scratch = any(self._is_own_test(resolve(command.folder, one.partition("::")[0])) for one in targets)
        self.test_runs.append(run)
        return run

    def _is_own_test(self, target: str) -> bool:
        """The target is a file, or a dotted module name."""
        names = [target] if is_code(target) else [f"{part}.py" for part in name_of(target).split(".")[:8]]
        return any(map(self.files.is_own, names))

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
                self.commits += [call.step] if kind == "commit" else []
            return "vcs"
        if not operation.path and kind != "print":
            self.is_traced = False
            return "other"
        for path in (kind == "delete" and self.files.removed_by(operation.path)) or [operation.path]:
            operation.path = path
            self._edit(call, operation)
        return "other" if kind == "print" else "edit"

    def _edit(self, call: ToolCall, operation: Operation) -> None:
        path, kind = operation.path, operation.kind
        edit = Edit(*place_of(call), self._order, path, kind_of(path), kind, operation.old, operation.new)
        edit.error = operation.error
        self.edits.append(edit)
        if kind == "print" or operation.error:
            edit.status, edit.own = "failed" if operation.error else "printed", self.files.is_own(path)
        elif call.lost & OUTCOMES:
            edit.status, self.is_traced = "unknown", False
        else:
            self.files.change(operation, edit)


def action_of_tool(call: ToolCall, names: ToolNames) -> ActionKind:
    """Judged by its name alone."""
    if call.role == "shell":
        return "run"
    return "search" if call.role in ("read", "other") and names[call.tool].file_verb == "search" else call.role


def action_of_command(command: Command) -> ActionKind:
    """Of one that neither edits nor tests."""
    program = command.program
    verb = next(iter(command.operands), "")
    if program == "python":
        program = command.value_of("-m") or program
    elif program == "xargs":
        program = verb
    if program == "git":
        action = _GIT_ACTIONS.get(verb, "vcs")
    elif program in BUILD_TOOLS:
        action = _SUBCOMMAND_ACTIONS.get(verb, "run" if verb else "build")
    else:
        action = PROGRAM_ACTIONS.get(program, "run" if program else "other")
    # `pytest | tail` reads nothing that the test run did not print.
    only_passes_on = command.joint == "|" or (program == "cat" and not command.operands)
    return "other" if only_passes_on and action in ("read", "search") else cast(ActionKind, action)


def _may_run_tests(command: Command) -> bool:
    """Whatever runs code may, and so may git's hooks. What only shows a log of some earlier run does not."""
    if command.program == "git":
        return "commit" in command.operands[:3] or "push" in command.operands[:3]
    return action_of_command(command) in ("run", "build", "install") and _REPLAYS_OUTPUT.isdisjoint(command.words[:4])
