from collections.abc import Iterator

from msgspec.structs import replace

from phoenix_trace_evals import Needs, Severity, Trace, Traces, quote, rule


@rule(Severity.INFO, needs=Needs.MESSAGES)
def abnormal_length(traces: Traces, *, max_characters: int = 15_000, min_characters: int = 0) -> Iterator[object]:
    """The final answer is far too long, or shorter than `min_characters`.

    Why it matters: a very long answer is often a model repeating itself, or a tool's result pasted whole.
    Fix: say in the prompt how long answers should be, and set a token limit.
    Known limits: an agent that writes reports needs a higher limit. An empty answer is `empty_output`.
    """
    for trace in traces.records(Trace):
        if (length := len(trace.answer.strip())) > max_characters:
            message = f"the answer has {length:,} characters, over the limit of {max_characters:,}"
        elif 0 < length < min_characters:
            message = f'the answer "{quote(trace.answer)}" is under {min_characters:,} characters'
        else:
            continue
        yield replace(trace, span_id=trace.answer_span_id), message
