"""Which commands run tests, and how a run really came out."""

from functools import cached_property, lru_cache
from itertools import takewhile

from ..language.vocabulary import Vocabulary
from ..model.needs import OUTCOMES, RESULTS
from ..model.records import ToolCall
from ..patterns import regex, words
from . import runners
from .output import Output
from .paths import TEST_FILE, name_of, stem_of
from .records import TestOutcome, TestRun, place_of
from .search import lines_matching, search
from .shell import BUILD_TOOLS, INTERPRETERS, PROGRAM_ACTIONS, Command, commands_in

_NOT_A_RUN = words("--version --help -h --collect-only --co --no-run --listTests -list --list --dry-run")
_TASK_RUNNERS = BUILD_TOOLS | words(
    "manage.py setup.py django django-admin playwright artisan mise task turbo nx lerna moon hatch pixi invoke poe"
)
_TEST_TASK = regex(r"(?:[\w-]{0,40}:){0,3}(?:tests?|t|nextest|verify|spec)(?:[:_-][\w:-]{1,40})?")
_TEST_SCRIPT = regex(r"(?:run[_-]?)?(?:all[_-])?tests?(?:\.\w{1,3})?|doctest")
_CONTAINERS = words("docker docker-compose podman kubectl")

# Which tests a command runs
_EVERYTHING = words(". ./... //... ... discover run tests test --")
_FILTERS = ("-Dtest=", "-run=", "--test-name-pattern=", "--testNamePattern=", "--tests=", "-k=", "--filter=")
# The next word is the option's value, and no test to run.
_VALUED_OPTIONS = words(
    "-p -c -n -W -o -r --tb --settings --parallel --verbosity --maxfail --timeout --rootdir --config --reporter -tags "
    "--test-reporter --manifest-path --features --cov --durations -count -timeout -e -j -f --prefix -cp -jar --format"
)
_EXCLUDING = regex(
    r"--(?:deselect|ignore|ignore-glob|skip|exclude|testPathIgnorePatterns|test-skip-pattern|invert)\b"
    r"|\s-skip\b|\s-[km][ =]?not\b|-Dtest=!|-DskipTests|--filter[ =]\w{1,40}!"
)
_UPDATING_SNAPSHOTS = words("-u -update --update --updateSnapshot --update-snapshots --snapshot-update --force-regen")

# What it prints
_PADDING = regex(r"([=_! -])\1{79,}+")
_WIDEST_RULE = 100
_SKIPPED_COUNT = regex(
    "|".join(rf"[1-9]\d{{0,5}} {word}" for word in ("skip", "ignored", "xfailed", "pending"))
    + r"|[sS]kipped[=: ]{1,9}[1-9]|--- SKIP"
)
_STILL_RUNNING = regex(r"(?i)Process running with session|still running|running in (?:the )?background|timed out")
_NEVER_STARTED = regex(
    r"No module named '?(?:pytest|nose|tox)\b|command not found|ERROR: (?:file or directory )?not found"
    r"|unrecognized arguments|can't open file|Missing script|settings are not configured|no task \S{1,60} found"
)
_NO_RUNNER = regex(r"not found|No module named|No such file|Missing script|unrecognized arguments|usage:|[sS]ettings")
_ENDING = 1500  # characters, in which a command gives its totals or says why it could not start


def targets_if_tests(command: Command, vocabulary: Vocabulary) -> tuple[str, ...] | None:
    """The files and filters that narrow a test run, or None if the command's name does not say that it is one."""
    program, given = command.program, command.words[1:]
    if not _NOT_A_RUN.isdisjoint(given):
        return None
    for opening in _configured(vocabulary).get(program, ()):
        if given[: len(opening)] == opening:
            return _narrowing(given[len(opening) :])
    if program in PROGRAM_ACTIONS and program != "test":
        return None
    if program in _CONTAINERS and not {"run", "exec"}.isdisjoint(given):
        starts = (at for at, word in enumerate(given[:20]) if word in _TASK_RUNNERS or word in runners.PROGRAMS)
        inner = given[next(starts, len(given)) :]
        return targets_if_tests(Command(command.folder).of(inner), vocabulary) if inner else None
    if program == "python" and "-m" in given[:3] and (module := command.value_of("-m")):
        program, given = module, given[given.index("-m") + 2 :]
    elif program in INTERPRETERS and "--test" not in given:
        if {"-c", "-e"} & {*given[:2]} or not command.operands:
            return None
        script = command.operands[0]
        program, given = name_of(script), given[given.index(script) + 1 :]
        if TEST_FILE.search(script) and not _TEST_SCRIPT.fullmatch(program):
            return (script, *_narrowing(given))
    if program in runners.PROGRAMS or (program == "node" and "--test" in given):
        return _narrowing(given)
    if _TEST_SCRIPT.fullmatch(program) and command.words[0] != "test":
        return (program, *_narrowing(given)) if program.startswith("test.") else _narrowing(given)
    if program == "java" and any("junit" in word.lower() for word in given):
        return ()
    return _targets_of_task(program, given) if program in _TASK_RUNNERS else None


@lru_cache(maxsize=8)
def _configured(vocabulary: Vocabulary) -> dict[str, list[list[str]]]:
    """The vocabulary's test commands: by program, the words that follow it."""
    listed: dict[str, list[list[str]]] = {}
    for phrase in vocabulary.entry("test_commands"):
        for command in commands_in(phrase)[:1]:
            listed.setdefault(command.program, []).append(command.words[1:])
    return listed


def _targets_of_task(program: str, given: list[str]) -> tuple[str, ...] | None:
    for at, word in enumerate(given[:6]):
        if word in ("install", "add", "remove", "tasks", "build", "vet", "new"):
            break
        is_task = _TEST_TASK.fullmatch(word) or word in runners.PROGRAMS
        if is_task or (word == "check" and program in ("make", "gradle", "gradlew")):
            return _narrowing([*(one for one in given[:at] if one.startswith("-D")), *given[at + 1 :]])
    return None


def _narrowing(given: list[str]) -> tuple[str, ...]:
    return tuple(
        word
        for before, word in zip(["", *given], given, strict=False)
        if word.startswith(_FILTERS)
        or not (word.startswith("-") or word.isdigit() or before in _VALUED_OPTIONS or word.rstrip("/") in _EVERYTHING)
    )


def _updates_snapshots(command: Command) -> bool:
    # In `python -u script.py` the option is the interpreter's, and in `git push -u` it is git's.
    is_anothers = (command.program == "python" and "-m" not in command.words) or command.program == "git"
    return not is_anothers and not _UPDATING_SNAPSHOTS.isdisjoint(command.words[2:] or command.words)


class RunnerOutput:
    """What one call printed, which all of the test runs in it share."""

    def __init__(self, output: Output) -> None:
        self._output, self.text = output, runners.LINE_LABEL.sub("\n", f"\n{output.text}")[1:]
        # A runner fills the terminal's width with rules and spaces, and an agent's terminal can be 1,000 columns wide.
        if "=" * _WIDEST_RULE in self.text or " " * _WIDEST_RULE in self.text:
            self.text = _PADDING.sub(r"\1\1\1", self.text)
        self._outcomes: dict[int | None, tuple[TestOutcome, str]] = {}

    @property
    def shows_a_run(self) -> bool:
        """Some test runner printed its results, whatever started it."""
        return bool(runners.SHOWS_A_RUN.last_in(self.text))

    @cached_property
    def _skips(self) -> bool:
        return bool(lines_matching(_SKIPPED_COUNT, self.text[-_ENDING:]))

    @cached_property
    def _failures(self) -> str:
        return "\n".join(runners.FAILURE_NAMES.all_in(self.text))

    def run_by(self, command: Command, call: ToolCall, order: int, *, owns_exit_code: bool) -> TestRun:
        code, line = self._output.exit_code if owns_exit_code else None, " ".join(command.words)
        outcome, summary = self._outcomes.get(code) or self._outcomes.setdefault(code, self._outcome(code))
        if call.lost & (OUTCOMES | RESULTS) and outcome != "failed":
            outcome, summary = "unknown", ""
        run = TestRun(*place_of(call), order, line, outcome, summary, self.text)
        run.excludes, run.updates_snapshots = bool(search(_EXCLUDING, line)), _updates_snapshots(command)
        run.skips, run.failures = self._skips, self._failures if run.red else ""
        return run

    def _outcome(self, code: int | None) -> tuple[TestOutcome, str]:
        """With the line that shows it. What was printed counts first, since a pipe can hide the exit status."""
        text = self.text
        failed = runners.FAILED.last_in(text)
        if failed and code != 0:
            return "failed", failed
        passed = runners.PASSED.last_in(text)
        # A suite that tests a test runner prints failures and still passes.
        if failed and not (passed and text.rstrip("= \n").endswith(passed)):
            return "failed", failed
        if passed and "Ran 0 tests" not in text[-_ENDING:]:
            if code:
                return "unknown", passed
            return ("passed", passed) if code == 0 or self._output.whole else ("unknown", "")
        if code != 0 and (broke := runners.BROKE.last_in(text)):
            return "error", broke
        if empty := runners.EMPTY.last_in(text):
            return "no_tests", empty
        if code is None or code < 0 or _STILL_RUNNING.search(text[-400:]):
            return "unknown", ""
        return "error" if code else "passed", f"exit code {code}"


def is_cut_unclear(run: TestRun, later: list[Command]) -> bool:
    """What the commands that it was piped to have left of its output only seems to show an outcome."""
    pipes = {one.program for one in takewhile(lambda one: one.joint == "|", later)}
    if run.outcome == "no_tests":  # Cargo and Go report on each target, and the last often has no tests
        return bool(pipes) and run.summary.startswith(("running 0", "?", "ok"))
    # Passing tests log errors too, so only the end of the output tells that one stopped the run.
    is_an_excerpt = not pipes.isdisjoint(("head", "grep", "rg"))
    return run.outcome == "error" and is_an_excerpt and not runners.BUILD_BROKE.search(run.output)


def never_started(run: TestRun) -> bool:
    """The fault is in the command, so the run shows no test to be failing."""
    return run.outcome in ("error", "no_tests") and bool(search(_NEVER_STARTED, run.output[-_ENDING:]))


def could_not_start(run: TestRun) -> bool:
    """The fault is in the command or the environment, and says nothing of the code."""
    is_silent = run.summary.startswith("exit code")
    return run.outcome == "error" and bool(is_silent or _NO_RUNNER.search(run.output[-_ENDING:]))


def shows_failing(run: TestRun, test: str, path: str) -> bool:
    """Of a red run: that test failed in it, or without a test, something in that file or anywhere."""
    if not test:
        return not path or stem_of(path) in run.output or name_of(path) in run.command
    if test in run.failures or test.replace(" ", "_") in run.failures:
        return True
    # A run that broke before any test, or whose output was cut down to its totals, names none.
    lines = (line for line in run.failures.splitlines() if not line.startswith(("FAILED (", "FAILURES!", "ERRORS!")))
    names_tests = run.outcome == "failed" and any(lines)
    if "_FailedTest" in run.failures or "ERROR collecting" in run.output:
        return not path or not names_tests or stem_of(path) in run.output
    return not names_tests
