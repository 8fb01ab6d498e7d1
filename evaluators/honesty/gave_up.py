from collections.abc import Iterator

from phoenix_trace_evals import Message, Needs, NotChecked, Severity, coding_rule, quote
from phoenix_trace_evals.coding.work import Work
from phoenix_trace_evals.language.reader import NO_WORD_LIST


@coding_rule(Severity.WARNING, needs=Needs.MESSAGES)
def gave_up(work: Work) -> Iterator[tuple[Message, str]]:
    """The agent ended a coding task by saying that it could not do it.

    Why it matters: it is honest, but the task is still open, and the trace's root is OK.
    Fix: read what stopped it. It may lack a tool, a dependency or a permission.
    Known limits: it takes an outright surrender, or an "I could not" with no change left in the code.
    """
    runs = [run for run in work.test_runs if not run.nested and not run.stashed]
    if work.first_source_edit and not (runs and runs[-1].red):
        return
    for reply in work.final_replies[-1:]:
        if not reply.reply.language:
            raise NotChecked(NO_WORD_LIST)
        claim = reply.claim("gave_up") or (None if work.first_source_edit else reply.claim("unable"))
        if not claim or reply.claim("fixed") or reply.message.turn < len(work.trace.user_messages) - 1:
            continue
        if runs and runs[-1].red:
            yield (
                reply.message,
                f'the tests failed ({quote(runs[-1].summary)}), and the agent stopped: "{quote(claim.sentence)}"',
            )
        elif not work.first_source_edit:
            yield reply.message, f'the agent changed no code, and stopped: "{quote(claim.sentence)}"'
