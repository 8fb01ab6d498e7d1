from phoenix_trace_evals import Hits, Needs, NotChecked, Severity, Trace, Traces, rule
from phoenix_trace_evals.engine.hits import Hit
from phoenix_trace_evals.engine.path_matching import departure, paths_for
from phoenix_trace_evals.engine.runs import sessions_in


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
    result, sessions = Hits(), sessions_in(traces)
    for trace in traces:
        attempt = traces.attempt(trace)
        turns, paths = sessions[trace.trace_id], paths_for(traces.settings.expected_paths, traces, trace)
        if not paths:
            result.undecided[trace.trace_id] = "the task has no expected path"
        elif any(path.scope == "session" for path in paths) and _is_unfinished(traces, trace):
            result.undecided[trace.trace_id] = "a session's path is checked when it has ended"
        elif only_passes and attempt.passed is None:
            result.undecided[trace.trace_id] = "the run's outcome is not known"
        elif (attempt.passed or not only_passes) and (
            found := departure(paths, traces, turns if trace is turns[-1] else [trace])
        ):
            if found.certain:
                result.found.append(Hit(trace.trace_id, found.span_id, f"{opening}: {found.reason}", tool=found.tool))
            else:
                result.undecided[trace.trace_id] = found.reason
    return result


def _is_unfinished(traces: Traces, trace: Trace) -> bool:
    """The session has a later trace, or has no outcome and waits for the user. "Anything else?" waits for nothing."""
    conversation, reader = trace.conversation, traces.settings.reader
    if conversation.goes_on or not conversation.session_id or traces.attempt(trace).passed is not None:
        return conversation.goes_on
    asked = [one for one in reader.read(trace.answer).statements if "questions" in one.cues]
    return trace.ending == "paused" or any(
        "others" not in one.cues
        and ("offers" not in one.cues or reader.lexicon(one.language, "asks_for_yes").matches(one.words))
        for one in asked
    )
