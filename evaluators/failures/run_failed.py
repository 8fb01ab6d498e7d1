from collections.abc import Iterator

from msgspec.structs import replace

from phoenix_trace_evals import Severity, Traces, quote, rule
from phoenix_trace_evals.patterns import regex

# Someone stopped the run on purpose. `guardrail_hit` reports a tripwire.
_STOPPED = regex(
    r"(?i)cancell?ed(?:error|exception)|cancellation|keyboardinterrupt|aborterror|clientdisconnect|tripwire"
    r"|^\W*(?:the )?(?:(?:run|task|request|operation|this operation|user)\W*(?:was )?)?(?:cancell?ed|aborted|interrupt)"
    r"|(?:cancell?ed|aborted|interrupted|stopped) by (?:the )?user|user_?interrupt"
)


@rule(Severity.ERROR, whole_trace=True)
def run_failed(traces: Traces) -> Iterator[object]:
    """The run ended in an exception or at its limit on turns, with no answer.

    Why it matters: the user got an error or nothing, and whatever the agent had begun was left half done.
    Fix: catch the exception and tell the user what was done. At a limit, look for the loop before raising the limit.
    Known limits: a pause, a cancellation and a guardrail's tripwire are no failures.
    """
    for trace in traces:
        if trace.error and not _STOPPED.search(trace.error):
            yield replace(trace, span_id=trace.error_span_id), f"the run ended with no answer ({quote(trace.error)})"
