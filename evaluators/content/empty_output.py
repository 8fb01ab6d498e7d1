from phoenix_trace_evals import Hits, Needs, Severity, Traces, hits, rule


@rule(Severity.WARNING, needs=Needs.MESSAGES)
def empty_output(traces: Traces) -> Hits:
    """The run ended with an answer that is empty.

    Why it matters: the user got nothing, and an evaluator that looks for mistakes finds none in it.
    Fix: retry an empty completion, and check the token limit and the code that extracts the answer.
    Known limits: an output that was never recorded is not checked. A run that ends in a handoff, a pause or a message
    sent with a tool owes no answer.
    """
    runs = traces.runs
    is_empty = (runs.ending == "answer") & (runs.answer.str.strip() == "")
    if not is_empty.any():
        return Hits()
    empty = runs[is_empty]
    spoke = [bool(trace.tool_calls) and trace.tool_calls[-1].role in ("handoff", "answer") for trace in empty.record]
    messages = traces.messages
    sent = empty.trace_id.isin(messages.trace_id[messages.tool.str.contains("user|reply|respond", case=False)])
    empty = empty.assign(span_id=empty.answer_span_id, spoke=spoke)
    return hits(empty[~empty.spoke.astype(bool) & ~sent], "the run ended with an empty answer")
