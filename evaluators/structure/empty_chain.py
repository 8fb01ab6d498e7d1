import numpy as np
from openinference.semconv.trace import SpanAttributes

from phoenix_trace_evals import Hits, Severity, Traces, quote, rule
from phoenix_trace_evals.engine.hits import Hit


@rule(Severity.INFO)
def empty_chain(traces: Traces) -> Hits:
    """A chain or agent span has nothing under it and gave no output.

    Why it matters: a step was skipped, or its work is not instrumented.
    Fix: check the branch that leads to it, and that the trace's context reaches the code inside.
    Known limits: a step that gives output at other times in the trace, as a router does, is not flagged. A trace that
    records no chain's output cannot show this.
    """
    tree, result = traces.tree, Hits()
    childless = np.flatnonzero((tree.children == 0) & tree.of_kind("CHAIN", "AGENT"))
    if not len(childless):
        return result
    has_output = tree.frame.attribute(SpanAttributes.OUTPUT_VALUE).has_content
    empty = [one for one in childless[~has_output(tree.rows[childless])].tolist() if one not in traces.errors.raised]
    others = np.flatnonzero(np.isin(tree.trace, tree.trace[empty]))
    gave = has_output(tree.rows[others])
    with_outputs = set(tree.trace[others[gave]].tolist())
    working = others[gave | (tree.children[others] > 0)].tolist()
    passed_over = {(tree.trace[one], tree.span_names[one]) for one in working}
    for position in empty:
        trace, name = tree.trace[position], tree.span_names[position]
        if (trace, name) in passed_over:
            continue
        if trace in with_outputs or tree.parent[position] < 0:
            passed_over.add((trace, name))
            message = f"{quote(name)} has no spans under it and no output"
            result.found.append(Hit(tree.trace_ids[trace], tree.span_ids[position], message))
        else:
            result.undecided[tree.trace_ids[trace]] = "the trace does not record outputs"
    return result
