from collections.abc import Iterator
from functools import partial

from rapidfuzz import fuzz

from phoenix_trace_evals import Message, Needs, Severity, Trace, quote
from phoenix_trace_evals.engine.turns import Chat, turn_rule
from phoenix_trace_evals.language.text import sentences, tokens
from phoenix_trace_evals.language.vocabulary import ENGLISH

_TELLING = ("wants_a_person", "persons", "complaints", "poor", "corrections", "meaning")
_BESIDE = ("talking", "the_service", "negations", "refusing", "insisting")
_WANTS_A_PERSON = "asks for a person"
_OPENING = 1000  # a longer message goes on with what the user pasted
_SHORTEST_REQUEST = 4  # in words
_SAME = 72


@turn_rule(Severity.INFO, needs=Needs.PROMPTS)
def user_friction(chat: Chat) -> Iterator[tuple[Message | Trace, str]]:
    """The user repeats themselves, corrects the agent, complains or asks for a person.

    Why it matters: it is the nearest thing to a rating that most chats get, and the judge reads these traces first.
    Fix: read the turn before it.
    Known limits: it is no verdict, since users also complain of what the agent did rightly. A complaint that opens the
    chat does not count, and only a message's first 1,000 characters are read.
    """
    words = tokens(text := chat.turn.user[:_OPENING])
    has_spoken = bool(chat.earlier and chat.earlier[-1].user and chat.earlier[-1].messages)
    is_first = not has_spoken and not (chat.trace.hidden or chat.conversation.lacking)
    entries = ("wants_a_person", "persons") if is_first else _TELLING
    for sentence in sentences(text) if chat.settings.words.lexicon(*entries).matches(words) else ():
        sign = _sign_in(tokens(sentence), text, chat)
        if sign == _WANTS_A_PERSON or (sign and has_spoken):
            yield next(iter(chat.replies), chat.trace), f'the user {sign}: "{quote(sentence)}"'
            return
        if sign:
            chat.need_all(Needs.MESSAGES)
    if has_spoken and len(words) >= _SHORTEST_REQUEST and _is_a_repeat(text, words, chat):
        yield next(iter(chat.replies), chat.trace), f'the user repeats themselves: "{quote(text)}"'
    elif words and not chat.language_of(text, words):
        chat.need_language()


def _sign_in(words: list[str], message: str, chat: Chat) -> str:
    """A phrase may tell by itself, or two words together: "worst" and "support", or "no" and "I meant"."""
    cues = chat.settings.words.lexicon(*_TELLING, "no_friction").tags(words)
    if not cues - {"no_friction"}:
        return ""
    lexicon = partial(chat.settings.reader.lexicon, chat.language_of(message, words) or ENGLISH)
    beside = {entry for entry in _BESIDE if lexicon(entry).matches(words)}
    if "wants_a_person" in cues or ("persons" in cues and ("talking" in beside or len(tokens(message)) <= 2)):
        return _WANTS_A_PERSON
    if chat.cues(message, "greetings", "persisting") == {"greetings"}:
        return ""  # thanks, with no "but"
    if "complaints" in cues or ("poor" in cues and "the_service" in beside):
        return "complains"
    corrects = "corrections" in cues or ("meaning" in cues and beside & {"negations", "refusing", "insisting"})
    return "corrects the agent" if corrects and not _mends_their_own_slip(message, chat) else ""


def _mends_their_own_slip(text: str, chat: Chat) -> bool:
    """They give a new value, with an apology or after a call turned the old one down."""
    earlier = chat.earlier[-3:]
    if all(any(one.text in turn.user for turn in earlier) for one in chat.settings.reader.figures(text)):
        return False
    return bool(chat.cues(text, "apologies")) or any(call.failed for turn in earlier[-1:] for call in turn.tool_calls)


def _is_a_repeat(text: str, words: list[str], chat: Chat) -> bool:
    """It adds no word that matters. The same yes to a second question is none, nor is "the next page"."""
    for turn in chat.earlier[-3:]:
        if not fuzz.ratio(text, turn.user[:_OPENING], score_cutoff=_SAME):
            continue
        earlier = set(tokens(turn.user[:_OPENING]))
        if not all(word.isalpha() or "'" in word for word in earlier.symmetric_difference(words)):
            continue  # it is about another order
        common = chat.settings.reader.detector.common_in(chat.language_of(text, words) or ENGLISH)
        found = chat.scan(text, "persisting", "fillers", "assent", "answers", "greetings")
        new = set(words).difference(earlier, common, *(words[start:end] for start, end, _ in found))
        is_an_answer = any(start == 0 and tags & {"assent", "answers", "greetings"} for start, _, tags in found)
        results = {call.tool: call.result for call in turn.tool_calls if call.succeeded}
        moves_on = any(results.get(call.tool, call.result) != call.result for call in chat.turn.tool_calls)
        if not (new or is_an_answer or moves_on):
            return True
    return False
