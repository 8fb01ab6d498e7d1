import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby

from phoenix_trace_evals import Needs, Severity, ToolCall, Trace, Traces, quote, rule
from phoenix_trace_evals.language.text import stem, tokens
from phoenix_trace_evals.model.progress import shows_the_same
from phoenix_trace_evals.patterns import regex
from phoenix_trace_evals.values import leaves, to_json

_Found = Iterator[tuple[ToolCall, str]]

_NEEDS = Needs.TOOL_CALLS | Needs.ARGUMENTS | Needs.RESULTS
_QUERY_KEY = regex(r"^(?:q|text|input|topic|)$|query|search|question|keyword|term|phrase", re.IGNORECASE)
_MEASURE = regex(r'(?:score|distance|similarity|relevance|took|elapsed|latency|_ms)": ?[\d.]+')
_SHORTEST_FIND, _LONGEST_COMPARED, _STEM = 80, 5000, 5  # in characters


@rule(Severity.WARNING, needs=_NEEDS)
def tool_loop(traces: Traces, *, max_repeats: int = 2, max_polls: int = 15, longest_cycle: int = 4) -> _Found:
    """A call, or a short cycle of calls, repeated with no new argument, result or message from the user.

    A search in other words that finds nothing new is a repeat too. Polling may go on for `max_polls` rounds.

    Why it matters: the agent is stuck, and pays for each round with a longer prompt.
    Fix: make the tool say what to do next, and stop the agent after a repeated result.
    Known limits: a call that only keeps failing is `retry_storm`.
    """
    fewest = min(max_repeats, max_polls)
    calls = [call for trace in traces if len(trace.tool_calls) > fewest for call in trace.tool_calls]
    for trace_id in dict.fromkeys(call.trace_id for call in calls if call.repeat >= fewest):
        for cycle, rounds, awaited in _cycles(traces[trace_id], fewest, longest_cycle):
            polls = awaited or any(map(traces.is_polling, cycle))
            tries = [call for call in cycle if call.role != "wait"]
            retries = len({call.tool for call in tries}) == 1 and all(call.failed for call in tries)
            if rounds > (max_polls if polls else max_repeats) and not retries:
                what = quote(" → ".join(call.tool for call in cycle))
                yield cycle[-1], f"{what} ran {rounds} times in a row with the same arguments and results"
    for searches in _searches_with_one_result(calls, traces, max_repeats):
        if queries := _rewordings(searches, traces[searches[0].trace_id], max_repeats):
            last, what = searches[-1], quote(" | ".join(queries))
            yield last, f"{quote(last.tool)} ran {len(searches)} times in other words, and found nothing new: {what}"


def _cycles(trace: Trace, fewest: int, longest: int) -> Iterator[tuple[list[ToolCall], int, bool]]:
    """The last round of each stretch that repeats `fewest` times, its rounds, and whether a new result ended it."""
    steps = [call for call in trace.tool_calls if call.role != "think"]
    repeats = [at for at, call in enumerate(steps) if call.repeat]
    for length in range(1, longest + 1):
        matching = [at for at in repeats if at >= length and steps[at - length].signature == steps[at].signature]
        if len(matching) < length * fewest:
            continue
        for start, end in _ranges([at for at in matching if _is_a_repeat(steps[at - length], steps[at])]):
            again, rest = divmod(end - start, length)
            if again >= max(fewest, 1) and _is_shortest(steps[end - length : end]):
                awaited = end < len(steps) and _reads_anew(steps[end - length], steps[end])
                yield steps[end - rest - length : end - rest], again + 1, awaited


def _ranges(numbers: list[int]) -> Iterator[tuple[int, int]]:
    """The start and end of each run of consecutive numbers."""
    for _, group in groupby(enumerate(numbers), key=lambda pair: pair[1] - pair[0]):
        run = [number for _, number in group]
        yield run[0], run[-1] + 1


def _is_a_repeat(before: ToolCall, call: ToolCall) -> bool:
    is_the_same_call = call.signature == before.signature and call.turn == before.turn
    return is_the_same_call and not (call.lacks(_NEEDS) or before.lacks(_NEEDS)) and shows_the_same(before, call)


def _is_shortest(cycle: list[ToolCall]) -> bool:
    return not any(all(map(_is_a_repeat, cycle, cycle[shift:] + cycle[:shift])) for shift in range(1, len(cycle)))


def _reads_anew(before: ToolCall, call: ToolCall) -> bool:
    return call.role == "read" and not call.failed and (call.signature, call.turn) == (before.signature, before.turn)


def _searches_with_one_result(calls: list[ToolCall], traces: Traces, max_repeats: int) -> Iterator[list[ToolCall]]:
    """A coding agent's are left alone: it tries one pattern after another by design."""
    reads = [call for call in calls if call.role in ("read", "other") and not call.failed]
    by_tool: dict[tuple[str, str, int], list[ToolCall]] = {}
    for call in reads:
        by_tool.setdefault((call.trace_id, call.tool, call.writes_before), []).append(call)
    for (trace_id, _, _), same_tool in by_tool.items():
        if len(same_tool) <= max_repeats or ((work := traces.work_of(traces[trace_id])) and work.is_coding):
            continue
        by_result: dict[str, list[ToolCall]] = {}
        for call in filter(_query, same_tool):
            by_result.setdefault(_found(call), []).append(call)
        yield from (searches for searches in by_result.values() if len(searches) > max_repeats)


def _rewordings(searches: list[ToolCall], trace: Trace, max_repeats: int) -> list[str]:
    """Their queries, if too many of them ask for the same thing."""
    if any(call.lacks(_NEEDS) for call in searches) or len(set(map(_filters, searches))) > 1:
        return []
    queries = list(dict.fromkeys(map(_query, searches)))
    words = list(map(_words, queries))
    asked = _words(" ".join(trace.user_messages[-3:]))
    uses = Counter(word for one in words for word in one)
    if all(any(uses[word] == 1 for word in one & asked) for one in words):
        return []  # each is for another of the things that the user named
    if len(_found(searches[0])) < _SHORTEST_FIND:  # any two searches may find nothing, so they must also share words
        words = [one for one in words if sum(_overlap(one, other) for other in words[:20]) > 1]
    return queries if len(words) > max_repeats else []


def _query(call: ToolCall) -> str:
    return " ".join([value for key, value in leaves(call.args) if _is_a_query(key) and isinstance(value, str)])


def _filters(call: ToolCall) -> tuple[str, ...]:
    """Its other text arguments."""
    return tuple(value for key, value in leaves(call.args) if not _is_a_query(key) and isinstance(value, str))


@lru_cache(maxsize=1024)
def _is_a_query(key: str) -> bool:
    return _QUERY_KEY.search(key) is not None


def _found(call: ToolCall) -> str:
    """Its result, less what differs with the wording alone: the query said back, scores and timings."""
    if len(call.result) > _LONGEST_COMPARED:
        return call.result
    result = to_json(call.value) if isinstance(call.value, dict | list) else call.result
    return _MEASURE.sub("", result.replace(_query(call), ""))


def _words(text: str) -> set[str]:
    """Only how each begins, since we have no stemmer for most languages."""
    return {stem(word)[:_STEM] if word.isalpha() else word for word in tokens(text)}


def _overlap(words: set[str], others: set[str]) -> bool:
    shared = words & others
    names_another = any(word.isdigit() for word in words - shared) and any(word.isdigit() for word in others - shared)
    return (
        2 * len(shared) >= min(len(words), len(others))
        and len(shared) > (len(words) == len(others) == 2)
        and not names_another
    )
