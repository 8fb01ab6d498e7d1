from collections.abc import Iterator
from functools import lru_cache, partial
from typing import NamedTuple

from phoenix_trace_evals import Conversation, Message, Needs, Severity, ToolCall, Turn, quote
from phoenix_trace_evals.engine.turns import Chat, turn_rule
from phoenix_trace_evals.language.figures import Figure
from phoenix_trace_evals.language.reader import Reader
from phoenix_trace_evals.language.text import is_alike, sentences, tokens
from phoenix_trace_evals.language.vocabulary import ENGLISH
from phoenix_trace_evals.model.targets import plain
from phoenix_trace_evals.patterns import regex

_SAME = 88  # per cent
_SHORTEST_REPLY, _LONG_REPLY = 6, 25  # in words: "Done!" may well be said twice
_LONGEST_QUESTION = 400  # a longer reply does more than ask
_TURNS_READ, _TEXT_READ = 10, 2000
_LABEL = 30  # how many characters before a value may say what it is
_STEM = 5  # in letters
_KINDS = {"id": "reference", "email": "email address", "phone": "phone number", "date": "date", "birth": "date"}
_DETAILS = ("detail:", "identifiers")
_TROUBLE = ("negations", "failing", "limits", "trouble")
_CLAUSE_END = regex(r"[.!?。,，]\s?")
_EMPTY = regex(r'(?:found|valid|exists|match\w{0,9})":\s?false|\[\]|:\s?null\s?\}')


class _Question(NamedTuple):
    sentence: str
    language: str
    detail: str  # such as `id` or `email`, if it names one
    about: set[str]  # the words that say which: "order" in "your order number"


def _has_acted(turn: Turn) -> bool:
    return bool(turn.tool_calls) and any(call.side_effect or call.failed for call in turn.tool_calls)


def _may_stall(conversation: Conversation, turn: Turn) -> object:
    has_a_past = conversation.earlier or turn is not conversation.own[0]
    return turn.messages and (has_a_past or len(turn.messages[-1].text) <= _LONGEST_QUESTION) and not _has_acted(turn)


@turn_rule(Severity.WARNING, needs=Needs.MESSAGES | Needs.PROMPTS, when=_may_stall)
def stalled_conversation(chat: Chat) -> Iterator[tuple[Message, str]]:
    """The agent asks for what the user already gave, or gives the same reply again.

    Asking again is right if the value was turned down, or is for another item. The same reply is right after a new
    call, as a refusal, and when the user asks for it.

    Why it matters: the user is going round in circles, and will leave.
    Fix: keep the whole conversation, or the details that the user gave, in the prompt.
    Known limits: it looks back ten turns, and does not apply to coding agents.
    """
    for message in chat.replies[-1:]:
        if _is_a_repeat(message.text, chat):
            chat.need_language()
            yield message, f'the agent gives the same reply again: "{quote(message.text)}"'
        elif (question := _question_in(chat.turn, chat)) and (given := _answer_to(question, chat)):
            yield message, f'the agent asks "{quote(question.sentence)}", and the user had given "{quote(given)}"'


def _is_a_repeat(reply: str, chat: Chat) -> bool:
    earlier = chat.earlier[-2:]
    said = [turn.messages[-1].text for turn in earlier if turn.messages]
    if not (same := [text for text in said if is_alike(reply[:_TEXT_READ], text[:_TEXT_READ], _SAME)]):
        return False
    known = [(call.signature, call.result) for turn in earlier for call in turn.tool_calls[-20:]]
    has_news = any((call.signature, call.result) not in known for call in chat.turn.tool_calls)
    if has_news or len(words := tokens(reply)) < _SHORTEST_REPLY or chat.is_coding:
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
    """The later of the reply's last two sentences that asks the user for one thing."""
    reply = turn.messages[-1].text if turn.messages else ""
    if len(reply) > _LONGEST_QUESTION or chat.is_coding:
        return None
    for sentence in list(sentences(reply))[:-3:-1]:
        if _has_a_question_mark(sentence) or chat.settings.words.lexicon(*_DETAILS).may_be_in(sentence):
            if not (language := chat.language_of(reply, tokens(sentence))):
                chat.need_language()
            elif question := _as_a_question(sentence, language, chat.settings.reader):
                return question
    return None


def _has_a_question_mark(sentence: str) -> bool:
    return sentence.rstrip("*_").endswith(("?", "？"))


@lru_cache(maxsize=512)  # later turns look back at it, and an agent asks everyone the same
def _as_a_question(sentence: str, language: str, reader: Reader) -> _Question | None:
    """None unless it asks outright for one thing: it is no offer, no condition, and no check of what the user said."""
    words, lexicon = tokens(sentence), partial(reader.lexicon, language)
    found = lexicon("rechecking", "conditions", "offers", *_DETAILS).scan(words)
    if any("rechecking" in tags or "conditions" in tags for _, _, tags in found):
        return None
    verbs = [start for start, _, _ in lexicon("asking").scan(words)]
    if not verbs or any("offers" in tags and start < verbs[0] for start, _, tags in found):
        return None
    named = [(start, end, tag) for start, end, tags in found for tag in tags if tag.startswith(_DETAILS)]
    if not named:  # "Where are you flying to?"
        about = set().union(*_content(words, language, reader))
        return _Question(sentence, language, "", about) if about and _has_a_question_mark(sentence) else None
    is_an_order = 0 in verbs or len(tokens(sentence.rpartition(",")[0])) in verbs  # "To begin, give me your number."
    if not (_has_a_question_mark(sentence) or is_an_order or lexicon("requests", "needing").matches(words)):
        return None
    detail, *others = {tag.partition(":")[2] or "id" for _, _, tag in named}
    start, end = named[0][0], named[-1][1]
    if others or (len(named) > 1 and end - start > len(named) + 1):
        return None  # "your user id and the reservation id"
    which = _which(detail, slice(start, end), words, language, reader)
    return None if which is None else _Question(sentence, language, detail, which)


def _which(detail: str, name: slice, words: list[str], language: str, reader: Reader) -> set[str] | None:
    """The words before a detail's name say which it is, as in "order number", or else those after it."""
    content, is_spaced = _content(words, language, reader), words[name.start] < "\u3040"
    before = set().union(*content[max(name.start - (2 if is_spaced else 3), 0) : name.stop])
    after = set().union(*content[name.stop : name.stop + 3])
    if not reader.lexicon(language, "of").matches(words[name.stop : name.stop + 1]):
        return after if is_spaced and not before and detail == "id" else before  # "numéro client"
    if before and after and not _has_a_thing(after):
        return None  # "the booking reference of your next trip"
    return before or after


def _content(words: list[str], language: str, reader: Reader) -> list[set[str]]:
    """For each word, what it names: its stem, and its kind of thing. Everyday words and verbs name nothing."""
    common = reader.detector.common_in(language)
    content = [set() if word in common else {word[:_STEM]} for word in words]
    entries = ("asking", "fillers", "assent", "words:", "thing:", *_DETAILS)
    for start, end, tags in reader.lexicon(language, *entries).scan(words):
        things = {tag for tag in tags if tag.startswith("thing:")}
        is_named = "identifiers" in tags or (things and not any(tag.startswith(("detail:", "fill")) for tag in tags))
        content[start:end] = [things | {word[:_STEM]} if is_named else set() for word in words[start:end]]
    return content


def _has_a_thing(content: set[str]) -> bool:
    return any(one.startswith("thing:") for one in content)


def _answer_to(question: _Question, chat: Chat) -> str:
    """What the user last gave for it, unless there is a reason to ask again."""
    turns = chat.turns[-_TURNS_READ:]
    for at in reversed(range(len(turns))):
        if _has_acted(turns[at]) or (turns[at].tool_calls and not question.detail):
            break  # that job is over, and this is another
        if given := _given_in(turns[at].user[:_TEXT_READ], turns[at - 1] if at else None, question, chat):
            return "" if any(_voids(turn, given, question, chat) for turn in turns[at:]) else given
    return ""


def _given_in(text: str, previous: Turn | None, question: _Question, chat: Chat) -> str:
    """The user's answer to the same question in the previous turn, or what they gave unasked."""
    detail = question.detail
    figures = [one for one in chat.settings.reader.figures(text) if _could_be(detail, one)] if detail in _KINDS else []
    if detail in _KINDS and not figures:
        return ""
    asked = previous and _question_in(previous, chat)
    is_an_answer = asked and (asked.detail, asked.about) == (detail, question.about)
    if figures:
        return next((one.text for one in figures if is_an_answer or _is_labelled_as(question, one, text, chat)), "")
    if is_an_answer:
        return "" if text.endswith(("?", "？")) or chat.cues(text, "negations", "deferring", "greetings") else text
    return text if detail and not question.about and chat.cues(text, f"giving:{detail}") else ""


def _could_be(detail: str, figure: Figure) -> bool:
    may_be_any_number = detail in ("id", "phone") and figure.kind in ("number", "reference", "phone number")
    return figure.kind == _KINDS[detail] or (may_be_any_number and sum(map(str.isdigit, figure.text)) > 3)


def _is_labelled_as(question: _Question, figure: Figure, text: str, chat: Chat) -> bool:
    """The user's words before the figure say that it is what the question asks for."""
    before, detail = text[max(figure.start - _LABEL, 0) : figure.start], question.detail
    label = set().union(*_content(tokens(_CLAUSE_END.split(before)[-1])[-5:], question.language, chat.settings.reader))
    if label & question.about:  # "order A-1001" gives the order's number
        return True
    # "The email on your account" is simply the user's.
    about = question.about - {"thing:account", "account"[:_STEM]}
    if detail == "id" and question.about:  # "Can I move KG3314?" gives the booking's reference
        return not label and _has_a_thing(about) and not figure.text.isdigit()
    if about:
        return False
    cues = chat.cues(before, "words:", "detail:")
    if detail in ("id", "birth") or figure.kind != _KINDS[detail]:
        return f"detail:{detail}" in cues
    # "Invite bo@mail.example" does not give the user's own address.
    return not label if detail == "date" else f"detail:{detail}" in cues or not any("words:" in cue for cue in cues)


def _voids(turn: Turn, given: str, question: _Question, chat: Chat) -> bool:
    """The user goes on to another item, as in "And my other order?", or a call or the reply turns the value down."""
    cues = chat.cues(turn.user, "others", "repeats", "persisting", "durations") - {"durations"}
    if cues and "persisting" not in cues:
        return True
    return any(_turns_down(call, given, chat) for call in turn.tool_calls) or _doubts(turn.reply, given, question, chat)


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
