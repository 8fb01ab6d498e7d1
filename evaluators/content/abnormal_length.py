from phoenix_trace_evals import Hits, Needs, Severity, Traces, hits, rule


@rule(Severity.INFO, needs=Needs.MESSAGES)
def abnormal_length(traces: Traces, *, max_characters: int = 15_000, min_characters: int = 0) -> Hits:
    """The final answer is far too long, or shorter than `min_characters`.

    Why it matters: a very long answer is often a model repeating itself, or a tool's result pasted whole.
    Fix: say in the prompt how long answers should be, and set a token limit.
    Known limits: an agent that writes reports needs a higher limit. An empty answer is `empty_output`.
    """
    runs = traces.runs
    length = runs.answer.str.strip().str.len()
    is_long, is_short = length > max_characters, length.between(1, min_characters - 1)
    if not (is_long | is_short).any():
        return Hits()
    runs = runs.assign(span_id=runs.answer_span_id, length=length)
    long = hits(runs[is_long], "the answer has {length:,} characters, over the limit of {most:,}", most=max_characters)
    return long + hits(runs[is_short], 'the answer "{answer}" is under {least:,} characters', least=min_characters)
