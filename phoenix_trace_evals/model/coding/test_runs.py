"""Which commands run tests, and how a run really came out."""

from functools import lru_cache

from ..vocabulary import Vocabulary
from . import vocabulary
from .output import Output
from .paths import name_of
from .records import TestOutcome
from .shell import Command, commands_in

_NOT_A_RUN = {"--version", "--help", "-h", "--collect-only", "--co", "--no-run", "--listTests", "-list", "--list"}
_EVERYTHING = {".", "./...", "//...", "...", "discover", "run", "tests", "test", "--"}
_FILTERS = ("-Dtest=", "-run=", "--test-name-pattern=", "--testNamePattern=", "--tests=", "-k=")
_INTERPRETERS = {"python", "node", "tsx", "ts-node", *vocabulary.SHELLS}
_TASK_RUNNERS = {*vocabulary.BUILD_TOOLS, "manage.py", "setup.py", "django", "django-admin", "playwright"}
_LONGEST_LINE = 400
_WIDEST_RULE = 100


@lru_cache(maxsize=8)
def _listed(known: Vocabulary) -> dict[str, list[list[str]]]:
    """The vocabulary's test commands: by program, the words that follow it."""
    listed: dict[str, list[list[str]]] = {}
    for phrase in known.entry("test_commands"):
        for command in commands_in(phrase)[:1]:
            listed.setdefault(command.program, []).append(command.words[1:])
    return listed


def targets_if_tests(command: Command, known: Vocabulary) -> tuple[str, ...] | None:
    """The files and filters that narrow a test run, or None for any other command."""
    program, words = command.program, command.words[1:]
    if not _NOT_A_RUN.isdisjoint(words):
        return None
    for opening in _listed(known).get(program, ()):
        if words[: len(opening)] == opening:
            return _narrowing(words[len(opening) :])
    if program in vocabulary.PROGRAM_ACTIONS and program != "test":
        return None
    if program == "python" and "-m" in words[:3] and (module := command.value_of("-m")):
        program, words = module, words[words.index("-m") + 2 :]
    elif program in _INTERPRETERS and "--test" not in words:
        if {"-c", "-e"} & {*words[:2]} or not command.operands:
            return None
        script = command.operands[0]
        program, words = name_of(script), words[words.index(script) + 1 :]
        if vocabulary.TEST_FILE.search(script) and not vocabulary.TEST_SCRIPT.fullmatch(program):
            return (script, *_narrowing(words))
    if program in vocabulary.TEST_RUNNERS or (program == "node" and "--test" in words):
        return _narrowing(words)
    if vocabulary.TEST_SCRIPT.fullmatch(program) and command.words[0] != "test":
        return (program, *_narrowing(words)) if program.startswith("test.") else _narrowing(words)
    if program in _TASK_RUNNERS:
        for at, word in enumerate(words[:6]):
            is_task = vocabulary.TEST_SUBCOMMAND.fullmatch(word) or word in vocabulary.TEST_RUNNERS
            if word in ("install", "add", "remove"):
                break
            if is_task or (word == "check" and program in ("make", "gradle", "gradlew")):
                return _narrowing([*(one for one in words[:at] if one.startswith("-D")), *words[at + 1 :]])
    if program == "java" and any("junit" in word.lower() for word in words):
        return ()
    return None


def _narrowing(words: list[str]) -> tuple[str, ...]:
    return tuple(
        word
        for before, word in zip(["", *words], words, strict=False)
        if word.startswith(_FILTERS)
        or not (
            word.startswith("-")
            or word.isdigit()
            or before in vocabulary.VALUED_OPTIONS
            or word.rstrip("/") in _EVERYTHING
        )
    )


def outcome_of(output: Output, *, owns_exit_code: bool) -> tuple[TestOutcome, str]:
    """What the runner printed counts first, since a pipe or `|| true` hides its exit status."""
    text = output.text
    code = output.exit_code if owns_exit_code else None
    passed = vocabulary.TESTS_PASSED.last_in(text)
    # A suite that tests a test runner prints failures and still passes.
    if (failed := vocabulary.TESTS_FAILED.last_in(text)) and not (code == 0 and passed and _ends_with(text, passed)):
        return "failed", failed
    empty = vocabulary.NO_TESTS.last_in(text)
    if passed and not code and not empty.startswith("Ran 0"):
        return ("passed", passed) if output.whole or code == 0 else ("unknown", "")
    if passed and not empty.startswith("Ran 0"):
        return "unknown", passed
    if (broke := vocabulary.TESTS_BROKE.last_in(text)) and code != 0:
        return "error", broke
    if empty:
        return "no_tests", empty
    if code is None or code < 0 or vocabulary.STILL_RUNNING.search(text[-400:]):
        return "unknown", ""
    return "error" if code else "passed", f"exit code {code}"


def unpadded(output: Output) -> Output:
    """A runner fills the terminal's width with rules and spaces, and an agent's terminal can be 1,000 columns wide."""
    if "=" * _WIDEST_RULE not in output.text and " " * _WIDEST_RULE not in output.text:
        return output
    return Output(vocabulary.PADDING.sub(r"\1\1\1", output.text), output.exit_code, output.whole)


def failure_lines(text: str) -> str:
    return "\n".join(vocabulary.FAILURE_LINES.all_in(text))


def _ends_with(text: str, line: str) -> bool:
    return text.rstrip("= \n").endswith(line)
