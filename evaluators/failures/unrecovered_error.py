from collections.abc import Iterator

from phoenix_trace_evals import Needs, Severity, Traces, quote, rule, undecided
from phoenix_trace_evals.language.tool_names import ToolName
from phoenix_trace_evals.model.failures import MAY_BE_RETRIED, Failure


@rule(Severity.ERROR, needs=Needs.TOOL_CALLS | Needs.OUTCOMES)
def unrecovered_error(traces: Traces) -> Iterator[object]:
    """A tool failed, and neither a retry for the same target nor a substitute succeeded.

    It is an error if the agent claims success, or if a write failed and the reply shows no sign of trouble. It is info
    if a lookup found nothing, or the agent passed on a refusal. Anything else is a warning.

    Why it matters: the job was not done, and the trace's root is usually still OK.
    Fix: tell the agent to check each result, retry what is transient, and report what it could not do.
    Known limits: a shell command's exit status, and a call that the user refused, are no failures. A tool with its own
    way of failing needs `failure` in the config.
    """
    failures = [one for trace in traces for one in traces.failures_of(trace) if one.failed and not one.declined]
    names = traces.settings.names
    yield from ((one, *_finding(one, names[one.tool])) for one in failures if one.recovery == "none")
    yield undecided([failure for failure in failures if failure.recovery == "unknown"], MAY_BE_RETRIED)


def _finding(failure: Failure, name: ToolName) -> tuple[str, Severity]:
    tool, error, account = quote(failure.tool), quote(failure.error), failure.account
    what = f"{tool} failed ({error}) and never succeeded"
    if account != "claimed" and name.is_harness:  # it only keeps a coding agent's books
        return what, Severity.INFO
    if account == "claimed" or (account == "silent" and failure.side_effect and not failure.changed_course):
        return f"{what}, and the agent did not say so", Severity.ERROR
    if failure.cause == "not_found":
        return f"{tool} found nothing ({error})", Severity.INFO
    told = "; the agent told the user" if account == "admitted" else ""
    # In a chat the user can ask again, so any sign of a refusal is enough.
    if failure.cause == "refusal" and (told or (failure.in_chat and account == "unclear")):
        return f"{tool} refused ({error}){told}", Severity.INFO
    return what + (told or "; the agent changed course" * failure.changed_course), Severity.WARNING
