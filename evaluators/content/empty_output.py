import re
from collections.abc import Iterator

from msgspec.structs import replace

from phoenix_trace_evals import Needs, Severity, Trace, Traces, rule
from phoenix_trace_evals.patterns import regex

_TO_THE_USER = regex("user|reply|respond", re.IGNORECASE)


@rule(Severity.WARNING, needs=Needs.MESSAGES)
def empty_output(traces: Traces) -> Iterator[object]:
    """The run ended with an answer that is empty.

    Why it matters: the user got nothing.
    Fix: retry an empty completion, and check the token limit and the code that extracts the answer.
    Known limits: a run that ends in a handoff, a pause or a message sent with a tool owes no answer.
    """
    for trace in traces.records(Trace):
        if trace.ending == "answer" and not trace.answer.strip() and not _spoke_by_tool(trace):
            yield replace(trace, span_id=trace.answer_span_id), "the run ended with an empty answer"


def _spoke_by_tool(trace: Trace) -> bool:
    ends_in_one = any(call.role in ("handoff", "answer") for call in trace.tool_calls[-1:])
    return ends_in_one or any(_TO_THE_USER.search(message.tool) for message in trace.messages)
