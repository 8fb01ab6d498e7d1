import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import chain, groupby
from operator import attrgetter
from typing import NamedTuple

from phoenix_trace_evals import Needs, Severity, ToolCall, Trace, Traces, quote, rule, undecided
from phoenix_trace_evals.model.needs import PROMPTS
from phoenix_trace_evals.model.targets import plain
from phoenix_trace_evals.patterns import Literals, regex
from phoenix_trace_evals.values import leaves

_NEEDS = Needs.TOOL_CALLS | Needs.ARGUMENTS | Needs.RESULTS | Needs.PROMPTS
# An agent is free to choose these.
_OWN_KEY = regex(r"idempot|request|trace|correlation|client|nonce|new|page|line|call|thought|todo", re.IGNORECASE)
_CODE = regex(r"[^ \d]*\d[^ ]*")
_NUMBER = regex(r"\d{3,}")
_SHORTEST_ID = 4
_RECENT_TEXTS, _RECENT_CHARACTERS = 30, 30_000


class _Use(NamedTuple):
    call: ToolCall
    key: str
    value: str


@rule(Severity.INFO, needs=_NEEDS)
def invented_argument(traces: Traces) -> Iterator[object]:
    """A call used an id that appears nowhere before it: in no prompt, result or retrieved document.

    Why it matters: a guessed id fails, or worse, belongs to someone else.
    Fix: tell the agent to look ids up or ask for them.
    Known limits: only arguments that are named as ids and hold a digit are checked.
    """
    needs, is_id = int(_NEEDS), cache(traces.targets.is_id)
    for trace in traces:
        uses = trace.tool_calls and not (trace.absent & PROMPTS or trace.lost & needs) and _not_copied(trace, is_id)
        for call, key, value in _unseen(uses, trace, traces) if uses else ():
            if gap := trace.conversation.gap(Needs.RESULTS | Needs.MESSAGES):
                yield undecided([trace], gap)
                break
            given = f"{quote(call.tool)} was given {quote(key)} {quote(value)}"
            yield call, f"{given}, which appears nowhere earlier in the trace"


def _not_copied(trace: Trace, is_id: Callable[[str], bool]) -> list[_Use]:
    """The first use of each id, unless it was copied exactly from a recent message or result, as most are."""
    uses, used, shown, turns = [], set(), list[str](), 0
    for call in trace.tool_calls:
        if call.turn >= turns:
            shown += trace.user_messages[turns : call.turn + 1]
            turns = call.turn + 1
        # The agent coins ids for its own notes, and for the options of its own question.
        if call.asked_at >= 0 and not call.repeat and call.role not in ("think", "wait"):
            recent = ""
            for key, leaf in leaves(call.args):
                if is_id(key) and type(leaf) in (str, int) and (value := str(leaf)) not in used:
                    used.add(value)
                    recent = recent or " ".join(shown[-_RECENT_TEXTS:])[-_RECENT_CHARACTERS:]
                    if value not in recent and _may_be_guessed(key, value):
                        uses.append(_Use(call, key, value))
        shown.append(call.result)
    return uses


def _may_be_guessed(key: str, value: str) -> bool:
    return len(value) >= _SHORTEST_ID and bool(_CODE.fullmatch(value)) and not _OWN_KEY.search(key)


def _unseen(uses: list[_Use], trace: Trace, traces: Traces) -> Iterator[_Use]:
    """Those that no earlier text holds in any spelling. Each text is searched once, for all the ids."""
    cores = list({_core(use.value) for use in uses})
    search, searched, seen = Literals(cores), set[str](), set[str]()

    def without_those_in(texts: Iterable[str], uses: list[_Use]) -> list[_Use]:
        new = set(texts) - searched
        searched.update(new)
        seen.update(cores[number] for number, _, _ in search.places_in(" ".join(map(plain, new))))
        return [use for use in uses if _core(use.value) not in seen]

    shown, done = _texts_by_step(trace), 0
    for step, own in groupby(uses, key=lambda use: use.call.step):
        call, texts, done = trace.tool_calls[step], chain(*shown[done : step + 1]), step + 1
        if unseen := without_those_in(texts, list(own)):  # only then is the prompt parsed
            yield from without_those_in((*traces.prompt(call.asked_at), traces.schema(call) or ""), unseen)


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


def _core(value: str) -> str:
    """`ORD-1234` is not invented if the user wrote "order 1234"."""
    numbers: list[str] = _NUMBER.findall(value)
    return numbers[0] if len(numbers) == 1 else plain(value)
