from phoenix_trace_evals import Hits, Severity, Traces, hits, rule


@rule(Severity.WARNING)
def deep_trace(traces: Traces, *, max_depth: int = 20) -> Hits:
    """Spans are nested very deeply.

    Why it matters: agents are calling each other without end, or a span is never closed and adopts all that follow.
    Fix: cap the depth of delegation, and end each span before the next step starts.
    Known limits: frameworks add three to six levels for each agent, so several layers of agents need a higher limit.
    """
    if not (is_deep := traces.tree.depth > max_depth).any():
        return Hits()
    deepest = traces.spans[is_deep].sort_values("depth", kind="stable").drop_duplicates("trace_id", keep="last")
    return hits(deepest, "{name} is {depth} spans below the root, over the limit of {limit}", limit=max_depth)
