from phoenix_trace_evals import Hits, Needs, Severity, Traces, hits, rule


@rule(Severity.INFO, needs=Needs.TIMES)
def misplaced_span(traces: Traces, *, slack_seconds: float = 1) -> Hits:
    """A span ran outside its parent's time, ended before it began, or is its own ancestor.

    Why it matters: the tree, and every duration read from it, is wrong.
    Fix: pass the trace's context to threads and tasks, and keep the clocks of your machines in step.
    Known limits: a span that starts within its parent and outlives it, as streaming and background work do, is fine.
    """
    tree, parent = traces.tree, traces.tree.parent
    placed = tree.timed & (parent >= 0) & tree.timed[parent]
    early, late = (tree.start[parent] - tree.start) * placed / 1e6, (tree.start - tree.end[parent]) * placed / 1e6
    if not ((early > slack_seconds) | (late > slack_seconds) | (tree.seconds < 0) | tree.in_cycle).any():
        return Hits()
    spans = traces.spans.assign(early=early, late=late)
    return (
        hits(spans[spans.early > slack_seconds], "{name} started {early:,.1f} s before its parent")
        + hits(spans[spans.late > slack_seconds], "{name} started {late:,.1f} s after its parent had ended")
        + hits(spans[spans.seconds < 0], "{name} ended before it began")
        + hits(spans[spans.in_cycle], "{name} is its own ancestor")
    )
