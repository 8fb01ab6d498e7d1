import re
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import chain

import pandas as pd

from phoenix_trace_evals import Hits, Needs, Severity, ToolCall, Trace, Traces, hits, leaves, rule

_NEEDS = Needs.TOOL_CALLS | Needs.ARGUMENTS | Needs.RESULTS | Needs.PROMPTS
_ID_KEY = re.compile(r"(^|_)(ids?|uuid|sku|number|no|ref|reference)$|[a-z](Ids?|ID|Number)$")
# An agent is free to choose these.
_OWN_KEY = re.compile(r"idempot|request|trace|correlation|client|nonce|new|page|line|call|thought|todo", re.IGNORECASE)
_PUNCTUATION = re.compile(r"[\W_]+")
_SHORTEST_ID = 4


@rule(Severity.INFO, needs=_NEEDS)
def invented_argument(traces: Traces) -> Hits:
    """A call used an id that appears nowhere before it: in no prompt, result or retrieved document.

    Why it matters: a guessed id fails, or worse, belongs to someone else.
    Fix: tell the agent to look ids up or ask for them.
    Known limits: only arguments that are named as ids and hold a digit are checked. A trace whose prompts or results
    are masked or cut is not checked.
    """
    prompts, needs = int(Needs.PROMPTS), int(_NEEDS)
    rows = [
        (trace.trace_id, call.span_id, call.tool, key, value)
        for trace in traces
        if trace.tool_calls and not (trace.absent & prompts or trace.lost & needs)
        for call, key, value in _invented(trace, traces)
    ]
    found = pd.DataFrame(rows, columns=["trace_id", "span_id", "tool", "key", "value"])
    return hits(found, "{tool} was given {key} {value}, which appears nowhere earlier in the trace")


def _invented(trace: Trace, traces: Traces) -> Iterator[tuple[ToolCall, str, str]]:
    unseen = [
        (call, key, value)
        for value, (call, key) in _first_uses(trace).items()
        if not any(value in text for text in _seen_before(call, trace))
        and not (_OWN_KEY.search(key) or " " in value)
        and any(map(str.isdigit, value))
    ]
    if not unseen:
        return
    plain = cache(_plain)
    for call, key, value in unseen:
        # `ORD-1234` is not invented if the user wrote "order 1234".
        digits = re.findall(r"\d{3,}", value)
        core = digits[0] if len(digits) == 1 else _plain(value)
        known = chain(_seen_before(call, trace), traces.prompt(call.asked_at), [traces.schema(call) or ""])
        if not any(core in plain(text) for text in known):
            yield call, key, value


def _first_uses(trace: Trace) -> dict[str, tuple[ToolCall, str]]:
    """Each id that the model wrote, with the call and the argument in which it first did."""
    uses: dict[str, tuple[ToolCall, str]] = {}
    for call in trace.tool_calls:
        if call.asked_at >= 0 and call.role != "think":
            for key, leaf in leaves(call.args):
                if _is_an_id(key) and type(leaf) in (str, int) and len(value := str(leaf)) >= _SHORTEST_ID:
                    uses.setdefault(value, (call, key))
    return uses


@lru_cache(maxsize=1024)
def _is_an_id(key: str) -> bool:
    return _ID_KEY.search(key) is not None


def _seen_before(call: ToolCall, trace: Trace) -> Iterator[str]:
    yield from trace.user_messages[: call.turn + 1]
    yield from (trace.tool_calls[step].result for step in range(call.step - 1, -1, -1))
    yield from trace.context
    yield from (earlier.arguments for earlier in trace.earlier_calls)
    yield from (text for search in trace.retrievals if search.position < call.position for text in search.contents)


def _plain(text: str) -> str:
    return _PUNCTUATION.sub("", text).lower()
