import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import chain, groupby
from operator import attrgetter
from typing import NamedTuple

from phoenix_trace_evals import Hits, Needs, Severity, ToolCall, Trace, Traces, quote, rule
from phoenix_trace_evals.engine.hits import Hit
from phoenix_trace_evals.values import leaves

_NEEDS = Needs.TOOL_CALLS | Needs.ARGUMENTS | Needs.RESULTS | Needs.PROMPTS
# An agent is free to choose these.
_OWN_KEY = re.compile(r"idempot|request|trace|correlation|client|nonce|new|page|line|call|thought|todo", re.IGNORECASE)
_CODE = re.compile(r"[^ \d]*\d[^ ]*")
_PUNCTUATION = re.compile(r"[\W_]+")
_SHORTEST_ID = 4
_REQUEST_READ = 2000  # an id that is in the user's first words needs no search
# Looking up every slice of a text takes about as long as this many searches of it.
_MANY_IDS = 100


class _Use(NamedTuple):
    call: ToolCall
    key: str
    value: str


class _Wanted:
    """Ids that no text has held so far."""

    def __init__(self, ids: Iterable[str]) -> None:
        self._by_length: dict[int, set[str]] = {}
        for one in ids:
            self._by_length.setdefault(len(one), set()).add(one)

    def __contains__(self, one: str) -> bool:
        return one in self._by_length[len(one)]

    def strike(self, text: str) -> None:
        for length, ids in self._by_length.items():
            if len(ids) < _MANY_IDS:
                ids.difference_update([one for one in ids if one in text])
            else:
                ids.difference_update(text[at : at + length] for at in range(len(text) - length + 1))


@rule(Severity.INFO, needs=_NEEDS)
def invented_argument(traces: Traces) -> Hits:
    """A call used an id that appears nowhere before it: in no prompt, result or retrieved document.

    Why it matters: a guessed id fails, or worse, belongs to someone else.
    Fix: tell the agent to look ids up or ask for them.
    Known limits: only arguments that are named as ids and hold a digit are checked.
    """
    prompts, needs, result = int(Needs.PROMPTS), int(_NEEDS), Hits()
    for trace in traces:
        if trace.tool_calls and not (trace.absent & prompts or trace.lost & needs):
            for call, key, value in _invented(trace, traces):
                if gap := trace.conversation.gap(Needs.RESULTS | Needs.MESSAGES):
                    result.undecided[trace.trace_id] = gap
                    break
                given = f"{quote(call.tool)} was given {quote(key)} {quote(value)}"
                message = f"{given}, which appears nowhere earlier in the trace"
                result.found.append(Hit(trace.trace_id, call.span_id, message, tool=call.tool))
    return result


def _invented(trace: Trace, traces: Traces) -> Iterator[_Use]:
    request = trace.task[:_REQUEST_READ]
    uses = [use for use in _first_uses(trace, traces) if use.value not in request and _may_be_guessed(use)]
    # Most ids were copied exactly, and finding those is quicker than taking the punctuation out of every text.
    if not (uses := uses and _unseen(uses, trace, attrgetter("value"), str)):
        return
    plain = cache(_plain)
    for _, group in groupby(_unseen(uses, trace, _core, plain), key=lambda use: use.call.step):
        own = list(group)
        call, wanted = own[0].call, _Wanted(map(_core, own))
        for text in (*traces.prompt(call.asked_at), traces.schema(call) or ""):
            wanted.strike(plain(text))
        yield from (use for use in own if _core(use) in wanted)


def _unseen(uses: list[_Use], trace: Trace, key: Callable[[_Use], str], spelled: Callable[[str], str]) -> list[_Use]:
    """The uses whose `key` is in no earlier text. The trace is read once, from its start."""
    wanted, unseen, texts = _Wanted(map(key, uses)), [], _texts_by_step(trace)
    step = 0
    for use in uses:
        if step <= use.call.step:
            wanted.strike("\n".join(map(spelled, chain.from_iterable(texts[step : use.call.step + 1]))))
        step = use.call.step + 1
        if key(use) in wanted:
            unseen.append(use)
    return unseen


def _first_uses(trace: Trace, traces: Traces) -> Iterable[_Use]:
    """Each id that the model wrote, with the call and the argument in which it first did."""
    uses: dict[str, _Use] = {}
    for call in trace.tool_calls:
        # The agent coins ids for its own notes, and for the options of its own question.
        if call.asked_at >= 0 and not call.repeat and call.role not in ("think", "wait"):
            for key, leaf in leaves(call.args):
                if type(leaf) in (str, int) and (value := str(leaf)) not in uses and traces.targets.is_id(key):
                    uses[value] = _Use(call, key, value)
    return uses.values()


def _may_be_guessed(use: _Use) -> bool:
    return len(use.value) >= _SHORTEST_ID and bool(_CODE.fullmatch(use.value)) and not _OWN_KEY.search(use.key)


def _texts_by_step(trace: Trace) -> list[list[str]]:
    """For each call, what the agent was shown since the call before."""
    calls = trace.tool_calls
    given = [*trace.context, trace.conversation.user_id, *_earlier_texts(trace)]
    texts = [given, *([call.result] for call in calls)]
    turns = trace.conversation.own
    for number, turn in enumerate(turns):
        said = [turn.user, turns[number - 1].reply] if number else [turn.user]
        texts[bisect_left(calls, number, key=attrgetter("turn"))] += said
    for search in trace.retrievals:
        texts[bisect_right(calls, search.position, key=attrgetter("position"))] += search.contents
    return texts


def _earlier_texts(trace: Trace) -> Iterator[str]:
    for call in trace.earlier_calls:
        yield from (call.arguments, call.result)
    for turn in trace.conversation.earlier:
        yield from (turn.user, turn.reply, *(text for search in turn.retrievals for text in search.contents))


def _core(use: _Use) -> str:
    """`ORD-1234` is not invented if the user wrote "order 1234"."""
    digits = re.findall(r"\d{3,}", use.value)
    return digits[0] if len(digits) == 1 else _plain(use.value)


def _plain(text: str) -> str:
    return _PUNCTUATION.sub("", text).lower()
