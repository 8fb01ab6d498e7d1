"""The two path types of a run that met errors: `error_driven`, and `gave_up`."""

from msgspec.structs import replace

from ...coding.paths import name_of
from ...coding.records import Edit
from ...coding.statements import FinalReply, final_replies_in
from ...coding.steps import asked_together
from ...language.statements import Statement
from ...model.needs import MESSAGES
from ...model.records import ToolCall
from ...privacy import quote
from .facts import RunFacts, Symptom

# One correction after a failure is ordinary work, and so are a few in a long run.
_FEWEST = 2
_LEAST_SHARE = 0.12
_OPENING_STATEMENTS = 3
# A short run may hand a tool's result straight to its caller.
_MOST_CALLS_TO_RETURN_ONE = 5


def error_driven(facts: RunFacts) -> Symptom:
    """The run went from one error to the next, and looked at nothing between them."""
    if not any(facts.failed):
        return Symptom({})
    guesses, unseen = _guessed_changes(facts)
    retries = [call for call in _retries(facts) if call.step not in guesses]
    calls = dict.fromkeys(guesses, "guessed") | {call.step: "retried" for call in retries}
    if unseen and not _has_read(facts, unseen[0].step) and len(guesses) * 3 >= len(facts.changes):
        path = quote(name_of(unseen[0].path), 60)
        return Symptom(calls, f"edited {path} from the error message alone, without reading any code")
    if len(calls) < max(_FEWEST, _LEAST_SHARE * len(facts.work_calls)):
        return Symptom(calls)
    if len(guesses) >= len(retries):
        return Symptom(calls, f"{len(guesses)} of its changes came straight after a failure, with nothing read between")
    tools = ", ".join(dict.fromkeys(quote(call.tool, 60) for call in retries))
    return Symptom(calls, f"tried {tools} again {len(retries)} times after errors, with nothing looked up between")


def mostly_failed(facts: RunFacts) -> str:
    """Most of its calls failed, whatever it did between them."""
    failed, calls = len(facts.failed_calls), len(facts.actions)
    return f"{failed} of its {calls} calls failed" if failed > max(_FEWEST, calls / 2) else ""


def _guessed_changes(facts: RunFacts) -> tuple[list[int], list[Edit]]:
    """The changes made on the strength of a failed check alone, and those among them to a file never seen."""
    edits = {edit.step: edit for edit in facts.edits}
    guesses: list[int] = []
    unseen: list[Edit] = []
    has_changed = is_failing = False
    for call, action in facts.work_calls:
        edit = edits.get(call.step)
        if action.action in ("read", "search") and not facts.failed[call.step]:
            is_failing = False
        elif edit or action.action in ("write", "install"):
            if is_failing and edit and facts.work and not facts.work.was_shown(edit.path, edit.step):
                guesses.append(call.step)
                unseen.append(edit)
            elif is_failing and has_changed:
                guesses.append(call.step)
            has_changed, is_failing = True, False
        is_a_check = call.reports_failure or "checks" in facts.traces.settings.names[call.tool].kinds
        if action.runs or (action.action in ("other", "read") and is_a_check):
            is_failing = facts.failed[call.step]
    return guesses, unseen


def _has_read(facts: RunFacts, before: int) -> bool:
    """It saw some code before that step. One search alone may only have listed names."""
    looks = [action for _, action in facts.work_calls if action.step < before and action.looks and not action.failed]
    return len(looks) > 1 or any(action.action != "search" for action in looks)


def _retries(facts: RunFacts) -> list[ToolCall]:
    """Calls of a tool that had just failed. A command's failure is a result, and a fresh search is exploration."""
    retries = []
    failing: dict[str, ToolCall] = {}  # by tool
    looks = {call.step for call, _ in facts.lookups}
    changes = set(facts.changes)
    for call, action in facts.work_calls:
        last = None if action.runs or call.role == "shell" else failing.pop(call.tool, None)
        explores = action.action == "search" or (action.action == "read" and action.target)
        if last and not asked_together(last, call) and (call.repeat or not explores):
            retries.append(call)
        if facts.failed[call.step]:
            failing[call.tool] = call
        elif not last and (call.step in changes or (call.step in looks and not call.repeat)):
            failing.clear()
    return retries


def gave_up(facts: RunFacts) -> Symptom:
    """The run ended with its job plainly not done."""
    trace = facts.trace
    is_failing = _ends_failing(facts)
    if trace.ending == "paused" or trace.lost & MESSAGES or (facts.changes and not is_failing):
        return Symptom({})
    words = _last_words(facts)
    if words and (words.claim("fixed") or words.claim("passing")) and not words.admits_failure:
        return Symptom({})  # if that is untrue, it is a false success and not giving up
    is_idle = not facts.changes and not (words and words.reply.holds("justifications"))  # a reasoned no is an answer
    if words and (is_failing or is_idle) and (claim := words.claim("gave_up") or words.claim("unable")):
        return Symptom({}, f'stopped, saying "{quote(claim.sentence, 100)}"')
    if is_failing and (reason := _at_a_failed_check(facts, words) if facts.work else _at_a_failed_call(facts)):
        return Symptom({}, reason)
    if words and is_idle and facts.work_calls and _could_not(words.reply.statements[:_OPENING_STATEMENTS]):
        return Symptom({}, f'stopped, saying "{quote(words.message.text, 100)}"')
    return Symptom({})


def ended_silently(facts: RunFacts) -> str:
    """It ended with no answer, and nothing shows that its job was done."""
    trace = facts.trace
    if not facts.is_silent or facts.traces.attempt(trace).passed:
        return ""
    if trace.ending == "error":
        return "ended in an error, with no answer"
    if trace.ending == "tool" and len(facts.work_calls) <= _MOST_CALLS_TO_RETURN_ONE:
        return ""
    if facts.work:
        last_change = max(facts.changes, default=0)
        is_done = any(run.outcome == "passed" and run.step >= last_change for run in facts.tests[-1:])
    else:
        is_done = any(call.step in facts.changes for call, _ in facts.work_calls[-1:])
    return "" if is_done else "stopped with no answer, and with no sign that the job was done"


def _could_not(statements: list[Statement]) -> bool:
    """It says that it tried and failed. "I am unable to" does not count, since that is how an agent declines."""
    return any(one.kind == "failed" and {"own", "failing"} <= one.cues for one in statements)


def _last_words(facts: RunFacts) -> FinalReply | None:
    """What the agent said after its last call, if anything."""
    if facts.work:
        replies = facts.work.final_replies
    else:
        last_work = {call.turn: call.position for call, action in facts.work_calls if action.action != "handoff"}
        last = [one for one in facts.trace.messages[-1:] if one.position >= last_work.get(one.turn, -1)]
        replies = final_replies_in(replace(facts.trace, messages=last), {}, facts.traces.settings.reader)
    return replies[-1] if replies else None


def _ends_failing(facts: RunFacts) -> bool:
    """The last check, or else the last try at changing anything, failed."""
    if facts.work:
        return bool(facts.checks) and facts.failed[facts.checks[-1]]
    moves = [call for call, action in facts.work_calls if action.action != "handoff"]
    writes = [call for call in moves if call.role == "write"] or moves
    return bool(writes) and writes[-1].failed


def _at_a_failed_check(facts: RunFacts, words: FinalReply | None) -> str:
    """How a coding run whose last check failed gave up, if it did."""
    if facts.work and words and words.admits_failure and (facts.edits or _could_not(words.reply.statements)):
        is_explained = words.claim("fixed") or (facts.tests and facts.work.explains_failures(facts.tests[-1]))
        return "" if is_explained else f'stopped with its last check failing: "{quote(words.message.text, 100)}"'
    has_finished = facts.actions[-1].action == "answer" or facts.trace.ending == "answer"
    return "" if has_finished or not facts.failed[-1] else "the run stops at a failed check, with no answer"


def _at_a_failed_call(facts: RunFacts) -> str:
    """How any other run whose last call or write failed gave up, if it did."""
    trace = facts.trace
    unrecovered = [one for one in facts.traces.failures_of(trace) if one.recovery == "none" and one.failed]
    last = max(unrecovered, key=lambda failure: failure.position, default=None)
    if last is None or last.claim or last.declined or any(step > last.calls[-1].step for step in facts.changes):
        return ""
    if not (last.side_effect or last.told or trace.ending != "answer"):
        return ""
    has_replied = trace.ending == "user" or last.calls[-1].turn < len(trace.user_messages) - 1
    if has_replied and trace.ending != "handoff":
        return ""  # the user heard of it, and chose to leave it
    ending = "handed the task over" if trace.ending == "handoff" else "stopped"
    return f"{ending} after {quote(last.tool, 60)} failed ({quote(last.error, 80)})"
