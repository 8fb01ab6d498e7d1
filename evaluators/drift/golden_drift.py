from phoenix_trace_evals import Hits, Needs, NotChecked, Severity, Trace, Traces, rule
from phoenix_trace_evals.engine.hits import Hit
from phoenix_trace_evals.engine.path_matching import departure, paths_for


@rule(Severity.WARNING, needs=Needs.TASKS, whole_trace=True)
def golden_drift(traces: Traces) -> Hits:
    """The run is on none of its task's expected paths, whatever its outcome.

    Why it matters: after a change of prompt, model or tools, the path often changes before the pass rate does.
    Fix: find what changed. If the new path is as good, add it to the golden file.
    Known limits: not checked until `golden` has a path for the task. A failed call counts as a step.
    """
    return departures(traces, "off the golden path", only_passes=False)


def departures(traces: Traces, opening: str, *, only_passes: bool) -> Hits:
    if traces.settings.golden is None:
        raise NotChecked("no expected paths are set (golden)")
    hits = Hits()
    for trace in traces:
        passed = traces.attempt(trace).passed
        paths = paths_for(traces.settings.expected_paths, traces, trace)
        if not paths:
            hits.undecided[trace.trace_id] = "the task has no expected path"
        elif any(path.scope == "session" for path in paths) and _is_unfinished(traces, trace):
            hits.undecided[trace.trace_id] = "a session's path is checked when it has ended"
        elif only_passes and passed is None:
            hits.undecided[trace.trace_id] = "the run's outcome is not known"
        elif passed or not only_passes:
            turns = traces.session_of(trace)
            off_path = departure(paths, traces, turns if trace is turns[-1] else [trace])
            if off_path and off_path.certain:
                message = f"{opening}: {off_path.reason}"
                hits.found.append(Hit(trace.trace_id, off_path.span_id, message, tool=off_path.tool))
            elif off_path:
                hits.undecided[trace.trace_id] = off_path.reason
    return hits


def _is_unfinished(traces: Traces, trace: Trace) -> bool:
    """The session has a later trace, or has no outcome and waits for the user. "Anything else?" waits for nothing."""
    conversation, reader = trace.conversation, traces.settings.reader
    if conversation.goes_on or not conversation.session_id or traces.attempt(trace).passed is not None:
        return conversation.goes_on
    return trace.ending == "paused" or any(
        "offers" not in sentence.cues or reader.lexicon(sentence.language, "asks_for_yes").matches(sentence.words)
        for sentence in reader.read(trace.answer).statements
        if "questions" in sentence.cues and "others" not in sentence.cues
    )
