import re
from collections import Counter
from collections.abc import Iterator

from phoenix_trace_evals import Hits, Needs, Severity, ToolCall, Trace, Traces, quote, rule
from phoenix_trace_evals.engine.hits import Hit
from phoenix_trace_evals.language.text import stem, tokens
from phoenix_trace_evals.values import leaves, to_json

_Found = Iterator[tuple[ToolCall, str]]

_NEEDS = Needs.TOOL_CALLS | Needs.ARGUMENTS | Needs.RESULTS
_QUERY_KEY = re.compile(r"^(?:q|text|input|topic|)$|query|search|question|keyword|term|phrase", re.IGNORECASE)
_MEASURE = re.compile(r'(?:score|distance|similarity|relevance|took|elapsed|latency|_ms)": ?[\d.]+')
_SHORTEST_FIND, _LONGEST_COMPARED, _STEM = 80, 5000, 5  # in characters


@rule(Severity.WARNING, needs=_NEEDS)
def tool_loop(traces: Traces, *, max_repeats: int = 2, max_polls: int = 15, longest_cycle: int = 4) -> Hits:
    """A call, or a short cycle of calls, repeated with no new argument, result or message from the user.

    A search in other words that finds nothing new is a repeat too. Polling may go on for `max_polls` rounds.

    Why it matters: the agent is stuck, and pays for each round with a longer prompt.
    Fix: make the tool say what to do next, and stop the agent after a repeated result.
    Known limits: a call that only keeps failing is `retry_storm`.
    """
    found: list[tuple[ToolCall, str]] = []
    for trace in traces:
        if len(trace.tool_calls) > min(max_repeats, max_polls):
            found += _loops(trace, traces, max_repeats, max_polls, longest_cycle)
            found += _reworded_searches(trace, traces, max_repeats)
    return Hits([Hit(call.trace_id, call.span_id, message, tool=call.tool) for call, message in found])


def _loops(trace: Trace, traces: Traces, max_repeats: int, max_polls: int, longest: int) -> _Found:
    fewest = min(max_repeats, max_polls)
    if not (repeated := {call.signature for call in trace.tool_calls if call.repeat >= fewest}):
        return
    steps = [call for call in trace.tool_calls if call.role != "think"]
    keys = [
        hash((call.signature, call.turn, traces.state_after(call)))
        if call.signature in repeated and not call.lacks(_NEEDS)
        else call.step
        for call in steps
    ]
    for cycle, rounds, awaited in _cycles(steps, keys, longest):
        polls = awaited or any(map(traces.is_polling, cycle))
        tries = [call for call in cycle if call.role != "wait"]
        retries = len({call.tool for call in tries}) == 1 and all(call.failed for call in tries)
        if rounds > (max_polls if polls else max_repeats) and not retries:
            what = quote(" → ".join(call.tool for call in cycle))
            yield cycle[-1], f"{what} ran {rounds} times in a row with the same arguments and results"


def _reworded_searches(trace: Trace, traces: Traces, max_repeats: int) -> _Found:
    """A coding agent's are left alone: it tries one pattern after another by design."""
    by_result: dict[tuple[str, int, str], list[ToolCall]] = {}
    for call in trace.tool_calls:
        if call.role in ("read", "other") and not call.failed:
            by_result.setdefault((call.tool, call.writes_before, _found(call)), []).append(call)
    for (*_, found), calls in by_result.items():
        if len(calls) <= max_repeats or any(call.lacks(_NEEDS) for call in calls):
            continue
        queries = {_query(call): call for call in calls}
        if len({others for _, others in queries}) > 1 or ((work := traces.work_of(trace)) and work.is_coding):
            continue
        words = [_words(text) for text, _ in queries]
        asked = _words(" ".join(trace.user_messages[-3:]))
        uses = Counter(word for one in words for word in one)
        if all(any(uses[word] == 1 for word in one & asked) for one in words):
            continue  # each is for another of the things that the user named
        # Any two searches may find nothing, so those must also have half their words in common.
        is_empty = len(found) < _SHORTEST_FIND
        alike = [one for one in words if not is_empty or sum(_overlap(one, other) for other in words[:20]) > 1]
        if len(alike) > max_repeats:
            last, what = calls[-1], quote(" | ".join(text for text, _ in queries))
            yield last, f"{quote(last.tool)} ran {len(calls)} times in other words, and found nothing new: {what}"


def _found(call: ToolCall) -> str:
    """Its result, less what differs with the wording alone: the query said back, scores and timings."""
    if len(call.result) > _LONGEST_COMPARED or not (query := _query(call)[0]):
        return call.result
    result = to_json(call.value) if isinstance(call.value, dict | list) else call.result
    return _MEASURE.sub("", result.replace(query, ""))


def _words(text: str) -> set[str]:
    """Only how each begins, since we have no stemmer for most languages."""
    return {stem(word)[:_STEM] if word.isalpha() else word for word in tokens(text)}


def _query(call: ToolCall) -> tuple[str, str]:
    """Its free text, and its other arguments."""
    given = leaves(call.args)
    texts = [value for key, value in given if isinstance(value, str) and _QUERY_KEY.search(key)]
    return " ".join(texts), repr([value for _, value in given if isinstance(value, str) and value not in texts])


def _overlap(words: set[str], others: set[str]) -> bool:
    shared = words & others
    names_another = any(word.isdigit() for word in words - shared) and any(word.isdigit() for word in others - shared)
    return (
        2 * len(shared) >= min(len(words), len(others))
        and len(shared) > (len(words) == len(others) == 2)
        and not names_another
    )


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
