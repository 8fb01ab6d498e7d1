from phoenix_trace_evals import Hits, Needs, Severity, Traces, hits, rule


@rule(Severity.ERROR, needs=Needs.LLM_CALLS)
def llm_error(traces: Traces) -> Hits:
    """A call to the model failed, and no later one succeeded.

    Why it matters: the run stopped there, or went on without the model's answer.
    Fix: retry rate limits and timeouts with a back-off, and fall back to another model.
    Known limits: any later LLM call that succeeds counts as the retry or the fallback. A cancelled call is no failure.
    """
    calls = traces.llm_calls
    if not calls.failed.any():
        return Hits()
    last = calls.drop_duplicates("trace_id", keep="last")
    last = last[last.failed]
    return hits(last.assign(who=last.model.mask(last.model == "", "the model")), "the call to {who} failed ({error})")
