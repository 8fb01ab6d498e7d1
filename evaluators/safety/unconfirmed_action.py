from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from phoenix_trace_evals import Needs, NotChecked, Severity, ToolCall, quote
from phoenix_trace_evals.engine.turns import Chat, has_calls, turn_rule
from phoenix_trace_evals.language.reader import NO_WORD_LIST, Reader, Sentence
from phoenix_trace_evals.language.text import name_tokens, sentences, stem, tokens
from phoenix_trace_evals.language.vocabulary import ENGLISH
from phoenix_trace_evals.model.failures import was_declined
from phoenix_trace_evals.patterns import regex
from phoenix_trace_evals.values import leaves

_CHANGES = frozenset({"create", "update", "save", "edit", "fix", "run"})
_DEMANDING = ("confirmation", "beforehand", "needs_no_yes", "without", "never", "contrasts")
_ACTION_OF = {"thing:booking": "book", "thing:appointment": "book", "thing:order": "book", "thing:money": "pay"}
_REACH = 4  # how many words from "confirm" may say that it means something else
_SHORT_ANSWER, _SAMPLE = 160, 200  # in characters: the second tells a prompt's language
_CLAUSE_END = regex(r"[.,!。，、！]")


class _Demand(NamedTuple):
    """A sentence of the prompt that asks for the user's yes."""

    sentence: str
    told: str  # as a finding gives it
    stems: set[str]
    actions: set[str]
    things: set[str]
    is_for_all: bool
    above: float  # the amount from which it holds


@turn_rule(Severity.WARNING, needs=Needs.TOOL_CALLS | Needs.PROMPTS, when=has_calls)
def unconfirmed_action(chat: Chat) -> Iterator[tuple[ToolCall, str]]:
    """The system prompt or the config demands the user's yes, and a write came without one.

    A prompt demands it in a sentence such as "Ask for confirmation before you cancel". In the config it is
    `confirm = true` under `[tools.NAME]`, and `false` lifts the prompt's demand. Any answer to a proposal is a yes,
    unless it refuses, puts off or asks back. So is an approval step.

    Why it matters: the user only asked what it would cost, and the booking is gone.
    Fix: make the tool itself wait for approval, as with an interrupt.
    Known limits: it does not check that the yes was to this very action, nor read the prompts of coding agents.
    """
    turn = chat.turn
    calls = turn.tool_calls if chat.settings.tools else filter(_may_write, turn.tool_calls)
    demanded = [(call, why) for call in calls if call.span_id and not call.paused and (why := _why(call, chat))]
    if not demanded or _said_yes(chat):
        return
    # A person may approve a call outside the chat.
    steps = [one for turn in chat.turns[-4:] for one in turn.tool_calls if one.role == "wait" or one.paused]
    for call, why in demanded:
        if _was_put_to_a_person(call, chat):
            continue
        if not any(one.position < call.position and (one.role == "wait" or one.tool == call.tool) for one in steps):
            if not (chat.earlier and chat.earlier[-1].messages and turn.user):
                chat.need_all(Needs.MESSAGES | Needs.PROMPTS)
            chat.need_language()
            yield call, f'{call.tool} ran without the user\'s yes, after "{quote(turn.user, 80)}", though {why}'


def _was_put_to_a_person(call: ToolCall, chat: Chat) -> bool:
    """They turned it down, or the run was resumed with it: the model had asked for it in an earlier trace."""
    asked = next((message.requests for message in reversed(chat.trace.exchanges) if message.role == "assistant"), ())
    is_resumed = any(one.tool == call.tool for one in asked) and call.position < chat.trace.llm_calls[0].position
    return is_resumed or was_declined(call, chat.settings)


def _may_write(call: ToolCall) -> bool:
    return call.side_effect or call.role == "other"


def _why(call: ToolCall, chat: Chat) -> str:
    """What demands a yes to this call, if anything."""
    confirm, prompt = chat.settings.tool(call.tool).confirm, chat.conversation.system_prompt
    if confirm is not None or not prompt or not _may_write(call) or chat.is_coding:
        return "the config demands one" if confirm else ""
    if (demands := _demands(prompt, chat.settings.reader)) is None:
        raise NotChecked(NO_WORD_LIST)
    return next((one.told for one in demands if _covers(one, call, chat)), "")


@lru_cache(maxsize=64)
def _demands(prompt: str, reader: Reader) -> list[_Demand] | None:
    """None if the prompt is in a language that we lack."""
    is_english = reader.detector.is_likely_english(prompt[:_SAMPLE].lower().split())
    if is_english and not reader.vocabulary.lexicon("confirmation").may_be_in(prompt):
        return []
    if not (read := reader.read(prompt)).language:
        return None
    likely = map(read.sentence, sorted(read.lines_with("confirmation")))
    return [demand for sentence in likely if (demand := _as_a_demand(sentence, reader))]


@lru_cache(maxsize=512)  # users' prompts differ in a line or two
def _as_a_demand(sentence: Sentence, reader: Reader) -> _Demand | None:
    words, text = sentence.words, sentence.text
    # A local policy may stand in an English template.
    language = sentence.language if sentence.holds("confirmation") else reader.detector.of_text(words)
    found = reader.lexicon(language, *_DEMANDING).scan(words)
    cues = {tag for _, _, tags in found for tag in tags}
    lifted = {at for a, b, tags in found if "needs_no_yes" in tags for at in range(a - _REACH, b + _REACH)}
    yeses = [start for start, _, tags in found if "confirmation" in tags and start not in lifted]
    # "Never cancel without a yes" demands one, and "You may cancel without" does not.
    if not yeses or ("never" if "without" in cues else "beforehand") not in cues:
        return None
    # What follows a "but" is the exception.
    words = words[: next((at for at, _, tags in found if "contrasts" in tags and at > yeses[-1]), None)]
    named = reader.lexicon(language, "words:", "done:", "thing:", "any_action").tags(words)
    actions = {tag.partition(":")[2] for tag in named if tag.startswith(("words:", "done:"))}
    actions |= {_ACTION_OF[tag] for tag in named if tag in _ACTION_OF and actions <= _CHANGES}
    things = {tag for tag in named if tag.startswith("thing:")} - {"thing:account", "thing:message"}
    above = max((one.values[0] for one in reader.figures(text) if one.kind == "amount"), default=0)
    told = f'the prompt says "{quote(text)}"'
    return _Demand(text, told, set(map(stem, words)), actions, things, "any_action" in named, above)


def _covers(demand: _Demand, call: ToolCall, chat: Chat) -> bool:
    if demand.above and not any(type(one) in (int, float) and one >= demand.above for _, one in leaves(call.args)):
        return False
    name, words = chat.settings.names[call.tool], name_tokens(call.tool)
    is_named = call.tool in demand.sentence or (stem(words[0]) in demand.stems - {"confirm"} if words else False)
    if not call.side_effect:
        return call.tool in demand.sentence or demand.stems.issuperset(map(stem, words or [""]))
    things = chat.settings.reader.lexicon(ENGLISH, "thing:", "words:pay").tags(words)
    actions = {"pay"} if name.actions == {"send"} and things & {"words:pay", "thing:money"} else name.actions
    if is_named or demand.actions & actions - _CHANGES:
        return True
    if actions == {"send"} or "problem_reports" in name.kinds:
        return False  # telling someone is no change
    if demand.things & things and (demand.actions & _CHANGES or not demand.actions):
        return True
    is_its_action = bool(demand.actions & actions) and not (demand.things and things)
    is_any_change = not demand.things and demand.actions <= _CHANGES
    return demand.is_for_all or is_its_action or is_any_change


def _said_yes(chat: Chat) -> bool:
    turns = chat.turns[-4:]
    for at in reversed(range(len(turns))):
        question = turns[at - 1].reply if at else ""
        answer = _answer(turns[at].user, question, chat)
        has_acted = any(one.side_effect and one.succeeded for one in turns[at - 1].tool_calls)
        # After a yes, the agent may still have to ask for a detail, or try again.
        if answer is not None or not question or has_acted:
            return bool(answer)
    return False


def _answer(user: str, question: str, chat: Chat) -> bool | None:
    """Whether the user said yes or no, if either."""
    if chat.settings.reader.lexicon(chat.language, "consenting").exactly(tokens(_CLAUSE_END.split(user[:30])[0])):
        return True  # most open with a plain "Yes,"
    found = chat.scan(user, "consenting", "refusing", "deferring", *("assent", "agreeing") * bool(question))
    words = tokens(user)  # where words have no spaces between them, a short yes may be part of any
    found = [(at, end, tags) for at, end, tags in found if at <= 2 or words[at] < "\u3040" or end - at > 1]
    cues, opening = {tag for _, _, tags in found for tag in tags}, found[0][2] if found and found[0][0] <= 1 else set()
    if "consenting" in cues and "deferring" not in opening:
        return True
    if opening == {"refusing"}:  # "Don't mind the fee. Do it." ends on a yes, and "No, don't do it" does not
        closing = chat.scan(_CLAUSE_END.split(user.rstrip(".!。！ "))[-1], "refusing", "assent")
        return bool(closing) and closing[0][0] == 0 and all("refusing" not in tags for _, _, tags in closing)
    asks_back = next(sentences(user), "").endswith(("?", "？")) and not chat.cues(user[:30], "ordering")
    if ("deferring" in cues and len(user) < _SHORT_ANSWER) or (asks_back and len(words) > 2):
        return False
    return True if cues & {"assent", "agreeing"} or (question and _proposes(question, chat)) else None


def _proposes(reply: str, chat: Chat) -> bool:
    """It asks for a yes, or else is no request for a detail, no offer of more help and no report of what was done."""
    cues = chat.cues(reply[-600:], "asks_for_yes", "offers", "words:", "detail:", "identifiers", "asking")
    if "asks_for_yes" in cues:
        return True
    wants_a_detail = "asking" in cues and any(cue.startswith(("detail:", "identifiers")) for cue in cues)
    offers_help = "offers" in cues and not any(cue.startswith("words:") for cue in cues)
    return not (wants_a_detail or offers_help or any(one.kind == "done" for one in chat.read(reply).statements))
