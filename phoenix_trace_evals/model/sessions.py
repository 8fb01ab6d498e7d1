"""Each trace's place in its session: the turns before it, from earlier traces and from its prompt's history."""

import hashlib
import itertools
from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from operator import attrgetter

import msgspec
from msgspec.structs import replace

from ..conventions.chat import ChatMessage, is_masked
from ..language.text import tokens
from ..language.vocabulary import Vocabulary
from ..patterns import regex
from ..spans.sessions import session_tags, trace_values
from .needs import ARGUMENTS, EARLIER_TURNS, MESSAGES, OUTCOMES, PROMPTS, RESULTS, TOOL_CALLS
from .prompts import Prompts, opening_of, united
from .records import Conversation, Message, ToolCall, Trace, Turn, position_of
from .tree import SpanTree

# A trace is judged with so many of the traces before it, each in a summary of at most so many characters.
EARLIER_TRACES, SUMMARY_CHARACTERS = 100, 100_000
# One more is recalled, to tell that there are more.
RECALLED = EARLIER_TRACES + 1
_CONTENT = TOOL_CALLS | ARGUMENTS | OUTCOMES | RESULTS | MESSAGES
_SHORT_TEXT, _SHORT_ANSWER, _PASTE_READ = 1000, 20, 2000  # characters
# Earlier turns, as text in the user's message. A pattern that begins with fixed characters is many times quicker.
_AFTER_A_USER = "|".join(f"(?<={name}: )" for name in ("user", "human", "customer", "employee", "client", "guest"))
_PASTED_TURN = regex(rf"(?i): (?:{_AFTER_A_USER})[^\n]{{0,2000}}+\n(?:assistant|ai|agent|bot|you): ")
_in_order = attrgetter("start", "trace_id")


class Content(msgspec.Struct, gc=False):
    """What later turns see of one trace. It depends on that trace alone, and by default says that it was not read."""

    turns: list[Turn] = []
    tools: dict[str, str | None] = {}
    lacking: int = _CONTENT  # the needs that it cannot meet
    size: int = 0  # in characters
    instructions: str = ""  # their opening


class Summary(msgspec.Struct, gc=False):
    """One of a session's traces. With no id, it stands for those that are known to exist and are not at hand."""

    trace_id: str
    start: int  # in microseconds
    spans: int = 0
    follows: bool = False  # its prompt shows an earlier exchange
    continues: bool = False  # it goes on with a turn that another trace began
    greeting: str = ""  # what its prompt shows the agent to have said before the user first spoke
    source: Content | Callable[[], Content] = Content

    @property
    def content(self) -> Content:
        """Nothing asks for that of a session's last trace, so it is copied only now, and the trace is let go."""
        if not isinstance(self.source, Content):
            self.source = self.source()
        return self.source


Summaries = Mapping[str, Sequence[Summary]]  # by session
# From a batch's summaries to those of the same sessions' other traces.
Recall = Callable[[Summaries], Summaries]


def out_of_reach(own: Summaries) -> Summaries:
    """For a trace that comes alone, and so may be any turn."""
    return {session: [Summary("", summaries[0].start - 1)] for session, summaries in own.items()}


class LastBatch:
    """For batches that bring each session's traces together and in order, as those of files do."""

    def __init__(self) -> None:
        self._kept: Summaries = {}

    def __call__(self, own: Summaries) -> Summaries:
        earlier = {session: self._kept.get(session, ()) for session in own}
        going_on = {session: some[:-1] for session, some in own.items() if not some[-1].trace_id}
        self._kept = {
            session: [replace(one, source=one.content) for one in [*earlier[session], *some][-RECALLED:]]
            for session, some in going_on.items()
        }
        return earlier


def earlier_digests(traces: Iterable[tuple[str, int]]) -> list[str]:
    """From a session's trace ids and span counts, in order, a digest of what each but the first is judged with."""
    numbers = (int.from_bytes(hashlib.sha256(repr(trace).encode()).digest()[:4]) for trace in traces)
    sums = [0, *itertools.accumulate(numbers)]
    return [f"{sums[at] - sums[max(at - RECALLED, 0)]:x}" if at else "" for at in range(len(sums) - 1)]


def converse(
    tree: SpanTree, prompts: Prompts, traces: list[Trace], words: Vocabulary, recall: Recall | None, goes_on: str
) -> Summaries:
    """Give each trace its `conversation`. Returns all that is known of their sessions, in order.

    `goes_on` is the session that has more traces in the next batch, if any.
    """
    tags, users = session_tags(tree.frame), trace_values(tree.fields["user"], tree.rows, tree.trace)
    own: defaultdict[str, list[Summary]] = defaultdict(list)
    for number, (trace, start) in enumerate(zip(traces, tree.start[tree.bounds[:-1]].tolist(), strict=True)):
        trace.conversation = _from_prompt(trace, prompts)
        trace.conversation.user_id = users.get(number, "")
        if tag := tags.get(trace.trace_id):
            trace.conversation.session_id = tag.session
            trace.conversation.own[0].user = "\n".join([*_said_before_the_task(trace), trace.task])
            own[tag.session].append(_summary(trace, start))
    known = {session: sorted(summaries, key=_in_order) for session, summaries in own.items()}
    if going_on := known.get(goes_on):
        going_on.append(Summary("", going_on[-1].start + 1))
    for session, others in (recall(known) if recall and known else {}).items():
        if others:
            known[session] = sorted({one.trace_id: one for one in (*others, *known[session])}.values(), key=_in_order)
    by_id = {trace.trace_id: trace for trace in traces} if known else {}
    for summaries in known.values():
        _link(summaries, by_id, words)
    return known


def _link(summaries: list[Summary], traces: Mapping[str, Trace], words: Vocabulary) -> None:
    """Join each of a session's traces to those before it.

    A turn whose history was trimmed away looks just like a first turn, so the first trace at hand is taken for the
    start unless it shows otherwise. It is known to be the start only once a prompt shows history: a hello of the
    agent's, or the turns before a later trace.
    """
    is_from_start = len(summaries) > 1 and not summaries[0].trace_id and _is_a_hello(summaries[1].greeting, words)
    first, *later = summaries = summaries[is_from_start:]
    opening = (
        traces[first.trace_id].task
        if first.trace_id in traces
        else "".join(one.user for one in first.content.turns[:1])
    )
    is_cut_off = first.follows or (not first.greeting and _is_only_a_yes(opening, words))
    digests = earlier_digests((one.trace_id, one.spans) for one in summaries) if later else [""]
    for place, summary in enumerate(summaries):
        is_from_start |= summary.follows
        if trace := traces.get(summary.trace_id):
            if place or is_cut_off:
                before = summaries[max(place - EARLIER_TRACES, 0) : place]
                _join(trace, summary, before, unreached=is_cut_off or place > EARLIER_TRACES)
            chat = trace.conversation
            chat.digest, chat.is_from_start, chat.goes_on = digests[place], is_from_start, place < len(later)


def _is_a_hello(text: str, words: Vocabulary) -> bool:
    return words.lexicon("hellos").matches(tokens(text[:_SHORT_ANSWER]))


def _is_only_a_yes(text: str, words: Vocabulary) -> bool:
    said = tokens(text) if len(text) <= _SHORT_ANSWER else []
    found = words.lexicon("assent").scan(said) if said else []
    return bool(found) and found[0][0] == 0 and len(said) - sum(end - start for start, end, _ in found) <= 1


def _from_prompt(trace: Trace, prompts: Prompts) -> Conversation:
    """The conversation as far as this trace shows it."""
    if len(trace.user_messages) == 1:
        own = [Turn(trace.trace_id, trace.user_messages[0], trace.messages, trace.tool_calls, trace.retrievals)]
    else:
        own = [Turn(trace.trace_id, text, [], [], []) for text in trace.user_messages]
        for message in trace.messages:
            own[message.turn].messages.append(message)
        for call in trace.tool_calls:
            own[call.turn].tool_calls.append(call)
        for search in trace.retrievals:
            following = bisect_left(trace.llm_calls, search.position, hi=len(trace.llm_calls) - 1, key=position_of)
            own[trace.llm_calls[following].turn].retrievals.append(search)
    systems = [message.text for message in trace.history if message.role == "system"]
    system = None if not trace.history or any(map(is_masked, systems)) else "\n".join(systems)
    # Not the trace itself, which would make a cycle that is never collected.
    offered = partial(prompts.offered_in, trace.llm_calls, range(trace.start, trace.stop), system)
    conversation = Conversation([], own, system_prompt=system, offered=offered)
    if trace.exchanges:
        *conversation.earlier, begun = _turns_in(trace.history, trace.earlier_calls)
        if begun.tool_calls or begun.messages:
            own[0].messages = begun.messages + own[0].messages
            own[0].tool_calls = begun.tool_calls + own[0].tool_calls
        if any(is_masked(message.text) for message in trace.history if message.role != "system"):
            conversation.lacking = _CONTENT
    elif trace.history and _PASTED_TURN.search(trace.history[-1].text[:_PASTE_READ]):
        conversation.lacking = TOOL_CALLS
    return conversation


def _said_before_the_task(trace: Trace) -> list[str]:
    """People send several messages in a row. One that is long or marked up is context that the program put there."""
    said = []
    for message in reversed(trace.history):
        if message.role == "user":
            said.append(message.text)
        elif said:
            break
    return [text for text in said[:0:-1] if len(text) <= _SHORT_TEXT and not text.startswith(("<", "[", "{", "#", "_"))]


def _turns_in(history: list[ChatMessage], calls: list[ToolCall]) -> list[Turn]:
    """The last is the turn that the prompt is in the middle of."""
    waiting: defaultdict[tuple[str, str, str | None], deque[ToolCall]] = defaultdict(deque)
    for call in calls:
        waiting[call.call_id, call.tool, call.requested].append(call)
    turns = [Turn("", "", [], [], [])]
    for message in history:
        turn = turns[-1]
        if message.role == "user":
            if turn.messages or turn.tool_calls:
                turns.append(Turn("", message.text, [], [], []))
            else:
                turn.user = f"{turn.user}\n{message.text}" if turn.user else message.text
        elif message.role == "assistant":
            if message.text:
                turn.messages.append(Message("", "", -1, message.text, 0))
            for request in message.requests:
                if found := waiting.get((request.id, request.tool, request.arguments)):
                    turn.tool_calls.append(found.popleft())
    return turns


def _summary(trace: Trace, start: int) -> Summary:
    alone = trace.conversation
    summary = Summary(trace.trace_id, start, trace.stop - trace.start, source=partial(_content, trace, alone))
    if trace.exchanges:
        shown, roles = alone.earlier, [message.role for message in trace.history if message.role != "system"]
        summary.follows = roles[0] == "tool" or len(shown) > 1 or any(turn.user or turn.tool_calls for turn in shown)
        summary.continues = roles[-1] == "tool"
        summary.greeting = shown[0].reply if shown and not summary.follows else ""
    return summary


def _content(trace: Trace, alone: Conversation) -> Content:
    """Its records have no span, as those of a prompt's history have none: a finding cannot go on them."""
    if trace.only_sets_up:
        return Content(lacking=0)
    lacking = trace.hidden & _CONTENT | trace.absent & (TOOL_CALLS | MESSAGES)
    lacking |= MESSAGES if trace.lost & PROMPTS and not trace.task else 0
    turns = [
        Turn(
            trace.trace_id,
            turn.user,
            [replace(one, span_id="", position=-1, turn=0) for one in turn.messages if one.span_id],
            [replace(one, span_id="", position=-1, asked_at=-1, turn=0) for one in turn.tool_calls if one.span_id],
            [replace(one, span_id="", position=-1, recorded=list(one.contents)) for one in turn.retrievals],
        )
        for turn in alone.own
    ]
    size = _size(turns)
    if size > SUMMARY_CHARACTERS:
        lacking |= RESULTS
        for turn in turns:
            turn.retrievals = []
            for call in turn.tool_calls:
                if len(call.result) > _SHORT_TEXT:
                    call.result, call.value, call.lost = "", None, call.lost | RESULTS
        if (size := _size(turns)) > SUMMARY_CHARACTERS:
            turns, lacking, size = [], _CONTENT, 0
    return Content(turns, alone.tools, lacking, size, opening_of(alone.system_prompt or ""))


def _size(turns: list[Turn]) -> int:
    return sum(
        len(turn.user)
        + sum(len(message.text) + 50 for message in turn.messages)
        + sum(len(call.arguments) + len(call.result) + 200 for call in turn.tool_calls)
        + sum(len(text) for search in turn.retrievals for text in search.recorded)
        for turn in turns
    )


def _join(trace: Trace, own: Summary, before: list[Summary], *, unreached: bool) -> None:
    alone, contents = trace.conversation, [summary.content for summary in before]
    known: list[Turn] = []
    lacking, agents = 0, {content.instructions for content in contents if content.tools}
    for summary, content in zip(before, contents, strict=True):
        if summary.continues and known and content.turns and known[-1].user == content.turns[0].user:
            known[-1:] = [_merged(known[-1], content.turns[0]), *content.turns[1:]]
        elif not agents or content.instructions in agents or not _is_about(content.turns, known):
            known += content.turns
        lacking |= content.lacking
    turns = list(alone.own)
    if agents and _is_about(turns, known) and not (alone.tools or opening_of(alone.system_prompt or "") in agents):
        turns = [replace(turns[0], user="", messages=[])]
    if own.continues and known and known[-1].user == turns[0].user:
        messages = [message for message in turns[0].messages if message.span_id]
        calls = [call for call in turns[0].tool_calls if call.span_id]
        turns[0] = _merged(known.pop(), replace(turns[0], messages=messages, tool_calls=calls))
    earlier = _aligned(known, alone.earlier)
    trace.conversation = replace(
        alone,
        earlier=earlier,
        own=turns,
        offered=lambda: united([*(one.tools for one in contents), alone.tools]),
        lacking=lacking | (EARLIER_TURNS if unreached else 0),
    )
    trace.earlier_calls = [call for turn in (*earlier, turns[0]) for call in turn.tool_calls if not call.span_id]
    if trace.conversation.gap():
        trace.lost |= EARLIER_TURNS


def _is_about(turns: list[Turn], earlier: list[Turn]) -> bool:
    """It is given the last reply and calls nothing. If it is not the agent, it writes a title or the like."""
    if len(turns) != 1 or turns[0].tool_calls or turns[0].retrievals or not (earlier and earlier[-1].messages):
        return False
    return len(reply := earlier[-1].messages[-1].text) > _SHORT_ANSWER and reply in turns[0].user


def _merged(first: Turn, second: Turn) -> Turn:
    """A turn that took two traces: a run that was resumed, or a client whose every call is a trace."""
    return Turn(
        second.trace_id,
        first.user,
        first.messages + second.messages,
        first.tool_calls + second.tool_calls,
        first.retrievals + second.retrievals,
    )


def _aligned(known: list[Turn], shown: list[Turn]) -> list[Turn]:
    """The turns of earlier traces, and among them those that only the prompt shows. Both are matched from the end."""
    turns: list[Turn] = []
    end = len(known)
    for turn in reversed(shown):
        at = next((at for at in range(end - 1, -1, -1) if _is_same(known[at], turn)), None)
        if at is None:
            turns.append(turn)
        else:
            turns += reversed(known[at:end])
            end = at
    # What comes before the first exchange, such as a greeting, is older than any trace.
    opening = [turns.pop()] if turns and not turns[-1].trace_id and not turns[-1].user else []
    return opening + known[:end] + turns[::-1]


def _is_same(known: Turn, shown: Turn) -> bool:
    """A prompt may have the user's words in a template, and a trimmed one may begin in the middle of a turn."""
    if known.user == shown.user:
        return True
    if known.messages and shown.messages and known.messages[-1].text == shown.messages[-1].text:
        return True
    return any(
        (one.call_id, one.signature) == (call.call_id, call.signature)
        for call in shown.tool_calls[-1:]
        for one in known.tool_calls
        if call.call_id
    )
