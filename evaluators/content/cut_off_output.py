from collections.abc import Iterator

from phoenix_trace_evals import LlmCall, Needs, Severity, Traces, quote, rule, undecided

# A classifier is often allowed only a token or two, on purpose.
_FEWEST_TOKENS = 5


@rule(Severity.WARNING, needs=Needs.LLM_CALLS)
def cut_off_output(traces: Traces) -> Iterator[object]:
    """The model ran out of tokens in the middle of its last reply, or of a tool call.

    Why it matters: the user gets half an answer, or a tool gets half its arguments.
    Fix: raise the token limit, or ask the model to continue.
    Known limits: a reply that the model then continued is not flagged. It needs the finish reason to be recorded.
    """
    calls = [call for call in traces.records(LlmCall) if not call.failed]
    last = {(call.trace_id, call.turn): call for call in calls}
    for call in calls:
        is_cut = call.finish == "cut" and not call.completion_tokens <= _FEWEST_TOKENS  # the count may be NaN
        if is_cut and (call.requests or last[call.trace_id, call.turn] is call):
            yield call, f"the reply was cut off at the token limit (finish reason {quote(call.finish_reason)})"
    yield undecided((one for one in last.values() if not one.finish_reason), "the trace does not record finish reasons")
