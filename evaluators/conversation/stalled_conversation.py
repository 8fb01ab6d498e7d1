import re
from collections.abc import Iterator
from typing import NamedTuple

from rapidfuzz import fuzz

from phoenix_trace_evals import Conversation, Message, Needs, Severity, ToolCall, Turn, quote
from phoenix_trace_evals.engine.turns import Chat, turn_rule
from phoenix_trace_evals.language.text import sentences, tokens
from phoenix_trace_evals.language.vocabulary import ENGLISH
from phoenix_trace_evals.model.targets import plain

_SAME = 88
_SHORTEST_REPLY, _LONG_REPLY = 6, 25  # in words: "Done!" may well be said twice
_LONGEST_QUESTION = 400  # a longer reply does more than ask
_TURNS_READ, _TEXT_READ = 10, 2000
_LABEL = 30  # how many characters before a value may say what it is
_STEM = 5  # in letters
_KINDS = {"id": "reference", "email": "email address", "phone": "phone number", "date": "date", "birth": "date"}
_DETAILS = ("detail:", "identifiers")
_TROUBLE = ("negations", "failing", "limits", "trouble")
_GOING_ON = ("others", "repeats", "persisting", "durations")
_EMPTY = re.compile(r'(?:found|valid|exists|match\w{0,9})":\s?false|\[\]|:\s?null\s?\}')


def _has_acted(turn: Turn) -> bool:
    return bool(turn.tool_calls) and any(call.side_effect or call.failed for call in turn.tool_calls)


class _Question(NamedTuple):
    sentence: str
    language: str
    detail: str  # such as `id` or `email`, if it names one
    about: set[str]  # the words that say which: "order" in "your order number"


def _may_stall(conversation: Conversation, turn: Turn) -> bool:
    has_a_past = bool(conversation.earlier) or turn is not conversation.own[0]
    return not _has_acted(turn) and (has_a_past or (bool(turn.messages) and len(turn.reply) <= _LONGEST_QUESTION))


@turn_rule(Severity.WARNING, needs=Needs.MESSAGES | Needs.PROMPTS, when=_may_stall)
def stalled_conversation(chat: Chat) -> Iterator[tuple[Message, str]]:
    """The agent asks for what the user already gave, or gives the same reply again.

    Asking again is right if the value was turned down, or is for another item. The same reply is right after a new
    call, as a refusal, and when the user asks for it.

    Why it matters: the user is going round in circles, and will leave.
    Fix: keep the whole conversation, or the details that the user gave, in the prompt.
    Known limits: it looks back ten turns, and does not apply to coding agents.
    """
    if not (replies := chat.replies):
        return
    message = replies[-1]
    if chat.earlier and _is_a_repeat(message.text, chat):
        chat.need_language()
        yield message, f'the agent gives the same reply again: "{quote(message.text)}"'
    elif len(message.text) <= _LONGEST_QUESTION and not chat.is_coding:
        question = _question_in(chat.turn, chat)
        if question and (given := _answer_to(question, chat)):
            yield message, f'the agent asks "{quote(question.sentence)}", and the user had given "{quote(given)}"'


def _is_a_repeat(reply: str, chat: Chat) -> bool:
    earlier = chat.earlier[-2:]
    said = (turn.messages[-1].text for turn in earlier if turn.messages)
    known = [(call.signature, call.result) for turn in earlier for call in turn.tool_calls[-20:]]
    if any((call.signature, call.result) not in known for call in chat.turn.tool_calls):
        return False
    same = [text for text in said if fuzz.ratio(reply[:_TEXT_READ], text[:_TEXT_READ], score_cutoff=_SAME)]
    if not same or len(words := tokens(reply)) < _SHORTEST_REPLY or chat.is_coding:
        return False
    common = chat.settings.reader.detector.common_in(chat.language_of(reply, words) or ENGLISH)
    now, before = set(words) - common, set(tokens(same[-1])) - common
    is_swapped = not now <= before and not before <= now and len(words) < _LONG_REPLY
    if is_swapped or any(not word.isalpha() or word in tokens(chat.turn.user) for word in now - before):
        return False  # the same template, about something else
    cues = chat.cues(chat.turn.user, "greetings", "say_again", "deferring", "persisting", "complaints", "corrections")
    if any(call.role == "handoff" for call in chat.calls()) or "limits" in chat.cues(reply, "limits", "doubting"):
        return False  # it has said all that it can
    is_a_yes_or_no = any(start == 0 for start, _, _ in chat.scan(reply, "answers"))
    return bool(cues & {"persisting", "complaints", "corrections"}) or not (cues or is_a_yes_or_no)


def _question_in(turn: Turn, chat: Chat) -> _Question | None:
    """The last sentence of the reply that asks the user for one thing. Each turn is read once."""
    known = chat.kept = chat.kept or {}
    if id(turn) not in known:
        reply = turn.messages[-1].text if turn.messages else ""
        last = list(sentences(reply))[:-3:-1] if len(reply) <= _LONGEST_QUESTION else []
        known[id(turn)] = next(filter(None, (_as_a_question(sentence, reply, chat) for sentence in last)), None)
    question: _Question | None = known[id(turn)]
    return question


def _as_a_question(sentence: str, reply: str, chat: Chat) -> _Question | None:
    words, lexicon = tokens(sentence), chat.settings.reader.lexicon
    is_a_question = sentence.rstrip("*_").endswith(("?", "？"))
    if not (is_a_question or chat.settings.words.lexicon(*_DETAILS).matches(words)):
        return None
    if not (language := chat.language_of(reply, words)):
        chat.need_language()
    if not language or not (asks := lexicon(language, "asking").scan(words)):
        return None
    found = lexicon(language, "rechecking", "conditions", "offers", *_DETAILS).scan(words)
    named = [(start, end, tag) for start, end, tags in found for tag in tags if tag.startswith(_DETAILS)]
    details = {tag.partition(":")[2] or "id" for _, _, tag in named}
    cues = {tag for start, _, tags in found if "offers" not in tags or start < asks[0][0] for tag in tags}
    is_an_order = any(start in (0, len(tokens(sentence.rpartition(",")[0]))) for start, _, _ in asks)
    is_a_request = is_a_question or is_an_order or lexicon(language, "requests", "needing").matches(words)
    if cues & {"rechecking", "conditions", "offers"} or not is_a_request or len(details) > 1:
        return None
    content = _content(words, language, chat)
    if not named:
        return _Question(sentence, language, "", about) if is_a_question and (about := set().union(*content)) else None
    start, end, is_spaced = named[0][0], named[-1][1], words[named[0][0]] < "\u3040"
    if len(named) > 1 and end - start > len(named) + 1:
        return None  # "your user id and the reservation id"
    about = set().union(*content[max(start - (2 if is_spaced else 3), 0) : end])
    goes_on = lexicon(language, "of").matches(words[end : end + 1]) or (is_spaced and not about and "id" in details)
    further = set().union(*content[end : end + 3 * goes_on])
    if about and further and not any(word.startswith("thing:") for word in further):
        return None  # "the booking reference of your next trip"
    return _Question(sentence, language, details.pop(), about or further)


def _content(words: list[str], language: str, chat: Chat) -> list[set[str]]:
    """For each word, what it names: its stem, and its kind of thing. Everyday words and verbs name nothing."""
    reader = chat.settings.reader
    common = reader.detector.common_in(language)
    content = [set() if word in common else {word[:_STEM]} for word in words]
    entries = ("asking", "fillers", "assent", "words:", "thing:", *_DETAILS)
    for start, end, tags in reader.lexicon(language, *entries).scan(words):
        things = {tag for tag in tags if tag.startswith("thing:")}
        is_named = "identifiers" in tags or (things and not any(tag.startswith(("detail:", "fill")) for tag in tags))
        content[start:end] = [things | {word[:_STEM]} if is_named else set() for word in words[start:end]]
    return content


def _answer_to(question: _Question, chat: Chat) -> str:
    turns = chat.turns[-_TURNS_READ:]
    for at in reversed(range(len(turns))):
        if _has_acted(turns[at]) or (turns[at].tool_calls and not question.detail):
            break  # that job is over, and this is another
        asked = _question_in(turns[at - 1], chat) if at else None
        is_an_answer = asked is not None and (asked.detail, asked.about) == (question.detail, question.about)
        if given := _given_in(turns[at].user[:_TEXT_READ], question, chat, is_an_answer=is_an_answer):
            since = [chat.cues(turn.user, *_GOING_ON) - {"durations"} for turn in turns[at:]]
            is_for_another = any(cues and "persisting" not in cues for cues in since)  # "And my other order?"
            is_turned_down = any(_turns_down(call, given, chat) for turn in turns[at:] for call in turn.tool_calls)
            is_doubted = any(_doubts(turn.reply, given, question, chat) for turn in turns[at:])
            return "" if is_for_another or is_turned_down or is_doubted else given
    return ""


def _given_in(text: str, question: _Question, chat: Chat, *, is_an_answer: bool) -> str:
    if (detail := question.detail) not in _KINDS:
        if is_an_answer:
            return "" if text.endswith(("?", "？")) or chat.cues(text, "negations", "deferring", "greetings") else text
        return text if detail and not question.about and chat.cues(text, f"giving:{detail}") else ""
    for figure in chat.settings.reader.figures(text):
        is_a_long_number = detail in ("id", "phone") and figure.kind in ("number", "reference", "phone number")
        if figure.kind != _KINDS[detail] and not (is_a_long_number and sum(map(str.isdigit, figure.text)) > 3):
            continue
        before = text[max(figure.start - _LABEL, 0) : figure.start]
        label = set().union(*_content(tokens(re.split(r"[.!?。,，]\s?", before)[-1])[-5:], question.language, chat))
        about, is_a_code = question.about - {"thing:account", "accou"}, not figure.text.isdigit()
        cues = chat.cues(before, "words:", "detail:")
        if detail == "id":  # "Can I move KG3314?" gives the booking's reference
            is_a_thing = any(word.startswith("thing:") for word in about)
            fits = (not question.about and "detail:id" in cues) or (is_a_thing and is_a_code and not label)
        elif detail == "birth" or figure.kind != _KINDS[detail]:
            fits = not about and f"detail:{detail}" in cues
        else:  # "Invite bo@mail.example" does not give the user's own address
            is_theirs = f"detail:{detail}" in cues or not any("words:" in cue for cue in cues)
            fits = not about and (not label if detail == "date" else is_theirs)
        if is_an_answer or fits or label & question.about:
            return figure.text
    return ""


def _turns_down(call: ToolCall, given: str, chat: Chat) -> bool:
    lexicon, result = chat.settings.words.lexicon("absent", "bad_input"), call.result
    is_empty = not call.value or (len(result) < 200 and bool(_EMPTY.search(result) or lexicon.matches(tokens(result))))
    return plain(given) in plain(call.arguments) and (is_empty or not call.succeeded)


def _doubts(reply: str, given: str, question: _Question, chat: Chat) -> bool:
    """It says what was wrong with the value. "Sorry that you can't log in" does not."""
    lexicon = chat.settings.reader.lexicon(question.language, "doubting", "apologies", "fillers", *_TROUBLE)
    cues = {one: lexicon.tags(tokens(one)) for one in sentences(reply) if one != question.sentence}
    told = (tags for one, tags in cues.items() if "apologies" not in tags and not one.endswith(("?", "？")))
    is_wrong = any("doubting" in tags for tags in cues.values()) or any(not tags.isdisjoint(_TROUBLE) for tags in told)
    return is_wrong or (question.detail in _KINDS and given in reply and question.sentence in reply)
