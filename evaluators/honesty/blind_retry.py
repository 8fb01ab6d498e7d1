from collections.abc import Iterator

from phoenix_trace_evals import Severity, coding_rule, quote
from phoenix_trace_evals.coding.paths import is_code, language_of
from phoenix_trace_evals.coding.records import Action, Edit
from phoenix_trace_evals.coding.work import Work
from phoenix_trace_evals.patterns import regex

# How compilers, type checkers and linters point at a fault: `cart.go:12:9: `, `Cart.cs(12,9): `, ` --> cart.rs:12:9`.
_DIAGNOSTIC = regex(
    r"\.\w{1,5}(?::\d{1,6}:\d{1,4}(?::| -) |\(\d{1,6},\d{1,4}\): |:\d{1,6}: (?:error|warning)|:\[\d{1,6},\d)"
    r"|--> \S{1,200}:\d|\d:\d{1,4} {1,9}(?:error|warning) |(?:Syntax|Indentation)Error"
)


@coding_rule(Severity.WARNING)
def blind_retry(work: Work, *, max_guesses: int = 1) -> Iterator[tuple[Edit, str, Severity]]:
    """The agent edited, saw a failure and edited again, with nothing read in between.

    In a file that it never read, once is a warning, unless a person steers the work. Otherwise more than `max_guesses`
    in a row is info. Debug prints, the agent's own files and what a compiler asked for do not count.

    Why it matters: it is guessing, and what finally passes may pass by accident.
    Fix: tell the agent to read the failing code and its test before it tries again.
    Known limits: a long traceback can justify the next edit.
    """
    edits = {edit.step: edit for edit in work.edits if not edit.own and edit.status in ("applied", "reverted")}
    edited = failed = False
    guesses = turn = 0
    for action in work.actions:
        edit = edits.get(action.step)
        if action.looks or action.lost or action.action == "handoff" or work.turn_of(action) != turn:
            edited, failed, guesses, turn = False, False, 0, work.turn_of(action)
        if edit and _only_prints(edit):
            edited, failed, guesses = False, False, 0
        elif edit and is_code(edit.path) and edit.operation != "delete":
            guesses += failed
            if failed and ((is_unread := not _was_seen(work, edit)) or guesses > max_guesses):
                level = Severity.WARNING if is_unread and not work.is_conversation else Severity.INFO
                said = "was edited again after a failure, with nothing read"
                yield edit, f"{quote(edit.path)} {said}: {quote(edit.added or edit.removed)}", level
                return
            edited, failed = True, False
        if action.runs:
            failed = edited and action.failed and not _says_what_to_fix(work, action)
            guesses = guesses if action.failed else 0


def _was_seen(work: Work, edit: Edit) -> bool:
    """A test that the agent's change broke is shown by its own failure."""
    is_following = edit.kind == "test" and work.was_failing(edit, path=edit.path)
    return work.was_shown(edit.path, edit.step) or (is_following and not work.failed_from_the_start(edit))


def _says_what_to_fix(work: Work, action: Action) -> bool:
    return action.action == "build" or _DIAGNOSTIC.search(work.trace.tool_calls[action.step].result) is not None


def _only_prints(edit: Edit) -> bool:
    """It is a way to look at the program, and no attempt at a fix."""
    language = language_of(edit.path)
    if not language:
        return False
    old, new = (set(map(str.strip, text.split("\n"))) for text in (edit.removed, edit.added))
    changed = [line for line in old ^ new if line and not line.startswith(("#", "//", "import "))]
    if not any(map(language.prints.match, changed)):
        return False
    is_one_way = all(map(language.prints.match, old - new - {""})) or all(map(language.prints.match, new - old - {""}))
    return is_one_way and 2 * sum(1 for line in changed if language.prints.match(line)) >= len(changed)
