from phoenix_trace_evals import Hits, Severity, Traces, hits, rule


@rule(Severity.INFO)
def wide_fanout(traces: Traces, *, max_children: int = 50) -> Hits:
    """One span started very many others in one go.

    A long conversation under one root is no fan-out: the count starts again at each call to the model.

    Why it matters: a burst of calls meets rate limits, and is often a loop over items that one call could take.
    Fix: batch the calls, or limit how many run at once.
    Known limits: a deliberate map over many items looks the same. Spans of no kind do not count.
    """
    spans = traces.spans
    if not (is_wide := spans.children > max_children).any():
        return Hits()
    is_child = spans.parent.isin(spans.position[is_wide]) & (spans.kind != "UNKNOWN")
    children = spans.loc[is_child, ["parent", "start", "end", "kind", "has_llm_below"]]
    siblings = children.groupby("parent")
    follows = ~(children.start < siblings.end.shift())
    asks_the_model = ((children.kind == "LLM") | children.has_llm_below) & follows
    burst = asks_the_model.groupby(children.parent).cumsum()
    widest = children.groupby([children.parent, burst]).size().groupby("parent").max()
    if not (widest > max_children).any():
        return Hits()
    parents = spans.assign(width=spans.position.map(widest))
    message = "{name} started {width:.0f} spans in one go, over the limit of {limit}"
    return hits(parents[parents.width > max_children], message, limit=max_children)
