from collections.abc import Iterator

import pandas as pd

from phoenix_trace_evals import Hits, Needs, Severity, ToolCall, Traces, hits, rule

_NEEDS = Needs.TOOL_CALLS | Needs.ARGUMENTS | Needs.RESULTS


@rule(Severity.WARNING, needs=_NEEDS)
def tool_loop(traces: Traces, *, max_repeats: int = 2, max_polls: int = 15, longest_cycle: int = 4) -> Hits:
    """A call, or a short cycle of calls, repeated with no progress.

    Progress is a new argument, a new result or a new message from the user. Timestamps and request ids in a result are
    not. Polling, where the result says that something is not ready or a read is repeated until its result changes, may
    go on for `max_polls` rounds.

    Why it matters: the agent is stuck, and pays for each round with a longer prompt.
    Fix: make the tool say what to do next, and stop the agent after a repeated result.
    Known limits: a loop that rewords its arguments is not found. A call that only keeps failing is `retry_storm`.
    """
    fewest = min(max_repeats, max_polls)
    loops = []
    for trace in traces:
        repeated = {call.signature for call in trace.tool_calls if call.repeat >= fewest}
        if not repeated:
            continue
        steps = [call for call in trace.tool_calls if call.role != "think"]
        keys = [
            call.step
            if call.signature not in repeated or call.lacks(_NEEDS)
            else hash((call.signature, call.turn, traces.state_after(call)))
            for call in steps
        ]
        for cycle, rounds, awaited in _cycles(steps, keys, longest_cycle):
            polls = awaited or any(map(traces.is_polling, cycle))
            retries = all(call.failed or call.role == "wait" for call in cycle) and any(call.failed for call in cycle)
            if rounds > (max_polls if polls else max_repeats) and not (retries and len(_tools(cycle)) == 1):
                last = cycle[-1]
                what = " → ".join(call.tool for call in cycle)
                loops.append((trace.trace_id, last.span_id, last.tool, what, rounds))
    found = pd.DataFrame(loops, columns=["trace_id", "span_id", "tool", "what", "rounds"])
    return hits(found, "{what} ran {rounds} times in a row with the same arguments and results")


def _tools(cycle: list[ToolCall]) -> set[str]:
    return {call.tool for call in cycle if call.role != "wait"}


def _is_shortest(cycle: list[int]) -> bool:
    return all(cycle != cycle[shift:] + cycle[:shift] for shift in range(1, len(cycle)))


def _reads_anew(before: ToolCall, call: ToolCall) -> bool:
    return call.role == "read" and not call.failed and (call.signature, call.turn) == (before.signature, before.turn)


def _cycles(steps: list[ToolCall], keys: list[int], longest: int) -> Iterator[tuple[list[ToolCall], int, bool]]:
    """The last round of each stretch that repeats, its number of rounds, and whether a new result ended it."""
    for length in range(1, longest + 1):
        matched = 0
        for at in range(length, len(keys) + 1):
            if at < len(keys) and keys[at] == keys[at - length]:
                matched += 1
                continue
            if matched >= length and _is_shortest(keys[at - length : at]):
                end = at - matched % length
                awaited = at < len(steps) and _reads_anew(steps[at - length], steps[at])
                yield steps[end - length : end], matched // length + 1, awaited
            matched = 0
