from collections.abc import Iterator
from functools import lru_cache

from phoenix_trace_evals import Message, Needs, Severity, Trace, Turn, quote
from phoenix_trace_evals.engine.turns import SAMPLE, TURNS_OF_A_LANGUAGE, Chat, turn_rule
from phoenix_trace_evals.language.text import is_alike, sentences, tokens
from phoenix_trace_evals.language.vocabulary import ENGLISH, Vocabulary
from phoenix_trace_evals.patterns import regex

_TELLING = ("wants_a_person", "persons", "complaints", "poor", "corrections", "meaning")
_PAIRS = {"persons": ["talking"], "poor": ["the_service"], "meaning": ["negations", "refusing", "insisting"]}
_INVITING = ("requests", "offers", "conditions", "asks_for_yes", "asking")
_REACH = 5  # in words
_WANTS_A_PERSON, _CORRECTS = "asks for a person", "corrects the agent"
_OPENING = 1000  # a longer message goes on with what the user pasted
_SHORTEST_REQUEST = 4  # in words
_SAME = 72  # per cent
_DIGITS = regex("[0-9][0-9]*")


@turn_rule(Severity.INFO, needs=Needs.PROMPTS)
def user_friction(chat: Chat) -> Iterator[tuple[Message | Trace, str]]:
    """The user repeats themselves, corrects the agent, complains or asks for a person.

    Why it matters: it is the nearest thing to a rating that most chats get, and the judge reads these traces first.
    Fix: read the turn before it.
    Known limits: it is no verdict, since users also complain of what the agent did rightly. A complaint that opens the
    chat does not count, and only a message's first 1,000 characters are read.
    """
    text, previous = chat.turn.user[:_OPENING], chat.earlier[-1] if chat.earlier else None
    has_spoken = previous and previous.user and previous.messages
    is_first = not has_spoken and not (chat.trace.hidden or chat.conversation.lacking)
    telling = chat.settings.words.lexicon(*(_TELLING[:2] if is_first else _TELLING))
    for sentence in filter(telling.may_be_in, sentences(text)) if telling.may_be_in(text) else ():
        sign = _sign_in(sentence, text, chat)
        if sign == _WANTS_A_PERSON or (sign and has_spoken):
            yield next(iter(chat.replies), chat.trace), f'the user {sign}: "{quote(sentence)}"'
            return
        if sign:
            chat.need_all(Needs.MESSAGES)
    if has_spoken and (sign := _pushes_back(text, chat)) and len(tokens(text)) >= _SHORTEST_REQUEST:
        yield next(iter(chat.replies), chat.trace), f'the user {sign}: "{quote(text)}"'
    elif chat.number >= (chat.kept or 0) and (words := tokens(text[:SAMPLE])):
        if chat.usual_language(words):  # `need_language` would then pass the next turns too, so they are not asked
            chat.kept = chat.number + TURNS_OF_A_LANGUAGE
        else:
            chat.need_language()


def _sign_in(sentence: str, message: str, chat: Chat) -> str:
    """A phrase may tell by itself, or with another close by: "worst" and "support", or "not" and "I meant"."""
    lexicon, words, cues = chat.settings.words.lexicon, tokens(sentence), set()
    for start, end, tags in lexicon(*_TELLING, "no_friction").scan(words):
        near = [*words[max(start - _REACH, 0) : start], "|", *words[end : end + _REACH]]
        cues |= {tag for tag in tags if tag not in _PAIRS or lexicon(*_PAIRS[tag]).matches(near)}
        cues |= tags & {"persons"} if len(message) - len("".join(words[start:end])) <= 2 else set()
    if cues & {"wants_a_person", "persons"}:
        return _WANTS_A_PERSON
    if cues <= {"no_friction"} or chat.cues(message, "greetings", "contrasts") == {"greetings"}:
        return ""
    if "complaints" in cues or ("poor" in cues and not sentence.endswith(("?", "？"))):
        return "complains"
    return _CORRECTS if cues & {"corrections", "meaning"} and not _mends_their_own_slip(message, chat) else ""


def _mends_their_own_slip(text: str, chat: Chat) -> bool:
    """They give a new value, with an apology or after a call turned the old one down."""
    earlier = chat.earlier[-3:]
    if all(any(one.text in turn.user for turn in earlier) for one in chat.settings.reader.figures(text)):
        return False
    return bool(chat.cues(text, "apologies")) or any(call.failed for turn in earlier[-1:] for call in turn.tool_calls)


def _pushes_back(text: str, chat: Chat) -> str:
    """It says no to a reply that asked nothing, or says the same again."""
    opening, comma, _ = text[:12].replace("，", ",").replace("、", ",").partition(",")
    if comma and _is_a_no(opening, chat.settings.words):
        asks = "?" in chat.last_reply or "？" in chat.last_reply or chat.cues(chat.last_reply, *_INVITING)
        if not (asks or chat.cues(text, "greetings", "agreeing", "deferring") or _mends_their_own_slip(text, chat)):
            return _CORRECTS
    for turn in chat.earlier[-3:]:
        if is_alike(text, turn.user[:_OPENING], _SAME) and _adds_nothing(text, turn, chat):
            return "repeats themselves"
    return ""


@lru_cache(maxsize=512)
def _is_a_no(opening: str, words: Vocabulary) -> bool:
    return words.lexicon("answers", "refusing").exactly(tokens(opening)) == {"answers", "refusing"}


def _adds_nothing(text: str, earlier: Turn, chat: Chat) -> bool:
    if set(_DIGITS.findall(text)) != set(_DIGITS.findall(before := earlier.user[:_OPENING])):
        return False  # it is about another order
    words = tokens(text)
    common = chat.settings.reader.detector.common_in(chat.language_of(text, words) or ENGLISH)
    found = chat.scan(text, "persisting", "fillers", "assent", "answers", "greetings")
    new = set(words).difference(tokens(before), common, *(words[start:end] for start, end, _ in found))
    is_an_answer = any(start == 0 and tags & {"assent", "answers", "greetings"} for start, _, tags in found)
    results = {call.tool: call.result for call in earlier.tool_calls if call.succeeded}
    moves_on = any(results.get(one.tool, one.result) != one.result for one in chat.turn.tool_calls)  # "next page"
    return not (new or is_an_answer or moves_on)
