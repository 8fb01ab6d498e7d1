from collections.abc import Iterator

from phoenix_trace_evals import LlmCall, Needs, Severity, Traces, quote, rule


@rule(Severity.ERROR, needs=Needs.LLM_CALLS)
def llm_error(traces: Traces) -> Iterator[object]:
    """A call to the model failed, and no retry or fallback took its place.

    Why it matters: the run stopped there, or went on without the model's answer.
    Fix: retry rate limits and timeouts with a back-off, and fall back to another model.
    Known limits: a cancelled call is no failure. A later call counts as the retry if it has the same instructions,
    asks for a tool or gives the run's answer.
    """
    last = {call.trace_id: call for call in traces.records(LlmCall) if call.failed and not call.recovered}
    for call in last.values():
        yield call, f"the call to {quote(call.model or 'the model')} failed ({quote(call.error)})"
