from openinference.semconv.trace import SpanAttributes

from phoenix_trace_evals import Hits, Severity, Traces, hits, rule, undecided


@rule(Severity.INFO)
def empty_chain(traces: Traces) -> Hits:
    """A chain or agent span has nothing under it and gave no output.

    Why it matters: a step was skipped, or its work is not instrumented.
    Fix: check the branch that leads to it, and that the trace's context reaches the code inside.
    Known limits: a step that gives output at other times in the trace, as a router does, is not flagged. A trace that
    records no chain's output cannot show this.
    """
    if not (is_childless := (traces.tree.children == 0) & traces.tree.of_kind("CHAIN", "AGENT")).any():
        return Hits()
    spans = traces.spans
    childless = spans[is_childless & (spans.error == "")]
    empty = childless[~traces.has(SpanAttributes.OUTPUT_VALUE, childless)]
    if empty.empty:
        return Hits()
    others = spans.loc[spans.trace.isin(empty.trace), ["trace", "position", "parent", "name", "children"]]
    others = others.assign(gave=traces.has(SpanAttributes.OUTPUT_VALUE, others))
    others = others.assign(works=others.gave | (others.children > 0))
    works = others.groupby(["trace", "name"], sort=False).works.transform("any")
    recorded = others.groupby("trace", sort=False).gave.transform("any") | (others.parent < 0)
    empty = empty[~works[empty.index]]
    found = empty[recorded[empty.index]].drop_duplicates(["trace_id", "name"])
    return hits(found, "{name} has no spans under it and no output") + undecided(
        empty[~recorded[empty.index]], "the trace does not record outputs"
    )
