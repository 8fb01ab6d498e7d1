import re
from collections import Counter
from collections.abc import Iterator

from rapidfuzz import fuzz

from phoenix_trace_evals import Needs, Severity, ToolCall, quote
from phoenix_trace_evals.engine.turns import Chat, turn_rule
from phoenix_trace_evals.language.text import name_tokens, stem, tokens
from phoenix_trace_evals.model.records import Conversation, Turn
from phoenix_trace_evals.patterns import regex
from phoenix_trace_evals.values import canonical, leaves

_NEEDS = Needs.TOOL_CALLS | Needs.ARGUMENTS | Needs.OUTCOMES
_DEDUPLICATED = regex(r"already|duplicate|idempoten|no[ -_]?op\b|unchanged|重复", re.IGNORECASE)
_SETTING = {"update", "save", "cancel", "deploy"}
_AGAIN = ("repeats", "not_received", "greetings", "durations")  # the last two hide the likes of "hello again"
_SAME_TEXT = 70


def _may_repeat(conversation: Conversation, turn: Turn) -> bool:
    writes = turn.tool_calls and [call for call in turn.tool_calls if call.side_effect]
    return len(writes) > (0 if conversation.earlier or conversation.lacking or turn is not conversation.own[0] else 1)


@turn_rule(Severity.WARNING, needs=_NEEDS, when=_may_repeat)
def duplicate_effect(chat: Chat) -> Iterator[tuple[ToolCall, str]]:
    """A call with a side effect succeeded twice, with the same arguments or only its reason reworded.

    The first may be in an earlier turn. It is no repeat if the user asked for it, if it was undone in between, if it
    has an idempotency key, or if it only sets a value.

    Why it matters: the customer is charged, refunded, booked or emailed twice.
    Fix: give the tool an idempotency key, and keep its result in the agent's context.
    Known limits: side effects are told from tool names unless `side_effect` is set in the config.
    """
    own = [call for call in chat.turn.tool_calls if call.span_id and _adds_up(call, chat)]
    if not own:
        return
    chat.kept = dict(_repeats(chat)) if chat.kept is None else chat.kept
    repeats = [(call, chat.kept[id(call)]) for call in own if id(call) in chat.kept]
    for call, first in repeats:
        if not (_was_ignored(call, first) or _was_asked_for(call, first, chat)):
            how = "the same arguments" if call.signature == first.signature else "only its reason reworded"
            yield call, f"{call.tool} succeeded again with {how}: {quote(call.arguments)}"
    if len(repeats) < len(own):
        chat.need_all(_NEEDS)


def _adds_up(call: ToolCall, chat: Chat) -> bool:
    """It worked, and to do it twice would be worse than once, as it is not to set a value."""
    if not (call.side_effect and call.succeeded) or call.lacks(_NEEDS):
        return False
    name = chat.settings.names[call.tool]
    only_sets = (
        name.actions and name.actions <= _SETTING and not chat.settings.words.says(name.verb, "cumulative_verbs")
    )
    return bool(chat.settings.tool(call.tool).side_effect or not only_sets)


def _repeats(chat: Chat) -> Iterator[tuple[int, ToolCall]]:
    """The `id` of each of the trace's calls that did what an earlier one did, and that one, unless it was undone."""
    calls = chat.conversation.tool_calls
    times = Counter(call.tool for call in calls if call.side_effect)
    tools = {call.tool for call in chat.trace.tool_calls if times.get(call.tool, 0) > 1 and _adds_up(call, chat)}
    done: dict[str, tuple[ToolCall, int]] = {}  # each with the number of cancellations before it
    cancellations: list[ToolCall] = []
    for call in calls if tools else ():
        if call.succeeded and call.role == "shell":
            done = {}
        elif call.succeeded and "cancel" in chat.settings.names[call.tool].actions:
            cancellations.append(call)
        if call.tool in tools and _adds_up(call, chat):
            facts = _split(call, chat)[0]
            keys = call.signature, f"{call.tool} {canonical(facts)}" if facts else call.signature
            earlier = (done[key] for key in keys if key in done)
            first = next((one for one, since in earlier if not _is_undone(one, cancellations[since:], chat)), None)
            done |= dict.fromkeys(keys, (call, len(cancellations)))
            if first and call.span_id and _is_the_same(call, first, chat):
                yield id(call), first


def _is_the_same(call: ToolCall, first: ToolCall, chat: Chat) -> bool:
    """Where the remark is all that tells two tickets apart, it must also say much the same."""
    if call.signature == first.signature:
        return True
    moves_something = bool(chat.settings.names[call.tool].actions & {"pay", "refund", "book"})
    remarks = [_split(one, chat)[1].lower() for one in (call, first)]
    numbers = [re.findall(r"\d+", remark) for remark in remarks]  # the printers on floors 2 and 3
    is_alike = remarks[0] == remarks[1] or fuzz.token_set_ratio(remarks[0], remarks[1]) >= _SAME_TEXT
    return not chat.is_coding and (moves_something or (is_alike and numbers[0] == numbers[1]))


def _split(call: ToolCall, chat: Chat) -> tuple[dict[str, object], str]:
    """Its arguments that say what is done, and the free text that says why."""
    args, remarks = call.args if isinstance(call.args, dict) else {}, chat.settings.words.lexicon("remarks")
    free = [key for key, value in args.items() if isinstance(value, str) and remarks.matches(name_tokens(key)[-1:])]
    facts = {key: _gist(key, value, chat) for key, value in args.items() if key not in free}
    return facts, " ".join(args[key][:500] for key in free)


def _gist(key: str, value: object, chat: Chat) -> object:
    """A title's words may come in any order: "Printer jammed", "Jam in the printer"."""
    if not isinstance(value, str) or not chat.settings.words.lexicon("titles").matches(name_tokens(key)[-1:]):
        return value
    return sorted(set(map(stem, set(tokens(value)) - chat.settings.reader.detector.common_in("en")))) or value


def _was_asked_for(call: ToolCall, first: ToolCall, chat: Chat) -> bool:
    request, settings = chat.turn.user, chat.settings
    # A complaint that came before the first call is no reason for the second.
    is_new_request = not any(one is first for one in chat.turn.tool_calls)
    only_sends = is_new_request and settings.names[call.tool].actions == {"send"}
    said = settings.words.says(request[:2000], *_AGAIN)
    if "repeats" in said or (only_sends and "not_received" in said):
        return True
    if (
        is_new_request
        and chat.cues(request, "assent")
        and "repeats" in settings.words.says(chat.last_reply[-300:], *_AGAIN)
    ):
        return True  # "Shall I send it again?" "Yes."
    is_a_question = request.rstrip().endswith(("?", "？"))
    if only_sends and chat.cues(request, "words:send") and (not is_a_question or chat.cues(request, "ordering")):
        return True  # "I deleted it. Please send it over."
    # "And 50 for the taxi": the user gave the new reason, with the amount.
    new = set(map(stem, tokens(_split(call, chat)[1]))) - set(map(stem, tokens(f"{first.tool} {first.arguments}")))
    new -= settings.reader.detector.common_in("en")
    is_an_order = not is_a_question and not chat.cues(request, "not_received", "unchanged")
    return is_an_order and not new.isdisjoint(map(stem, tokens(request)))


def _was_ignored(call: ToolCall, first: ToolCall) -> bool:
    """It has an idempotency key, or the tool's answer says, as its first did not, that it saw the repeat."""
    has_key = any("idempoten" in key.lower() for key, _ in leaves(call.args))
    return has_key or (bool(_DEDUPLICATED.search(call.result[:300])) and not _DEDUPLICATED.search(first.result[:300]))


def _is_undone(call: ToolCall, cancellations: list[ToolCall], chat: Chat) -> bool:
    targets = (chat.traces.targets.of(one).values() for one in cancellations)
    return any(not ids or any(one in call.arguments or one in call.result for one in ids) for ids in targets)
