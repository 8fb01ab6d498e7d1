from collections.abc import Iterator

from rapidfuzz import fuzz

from phoenix_trace_evals import Message, Needs, Severity, Trace, quote
from phoenix_trace_evals.engine.turns import Chat, turn_rule
from phoenix_trace_evals.language.text import sentences, tokens
from phoenix_trace_evals.language.vocabulary import ENGLISH

_SIGNS = {"wants_a_person": "asks for a person", "complaints": "complains", "corrections": "corrects the agent"}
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
    text, reader = chat.turn.user[:_OPENING], chat.settings.reader
    words = tokens(text)
    lexicon = reader.vocabulary.lexicon(*_SIGNS, "persons", "no_friction")
    has_spoken = bool(chat.earlier and chat.earlier[-1].user and chat.earlier[-1].messages)
    for sentence in sentences(text) if lexicon.matches(words) else ():
        cues = lexicon.tags(said := tokens(sentence))
        if "persons" in cues and (len(words) <= 2 or reader.vocabulary.lexicon("talking").matches(said)):
            cues.add("wants_a_person")
        cue = next((cue for cue in _SIGNS if cue in cues), "")
        if cue in ("complaints", "corrections") and not has_spoken:
            chat.need_all(Needs.MESSAGES)
        elif cue and not (cue == "corrections" and _mends_their_own_slip(text, chat)):
            yield next(iter(chat.replies), chat.trace), f'the user {_SIGNS[cue]}: "{quote(sentence)}"'
            return
    if has_spoken and len(words) >= _SHORTEST_REQUEST and _is_a_repeat(text, words, chat):
        yield next(iter(chat.replies), chat.trace), f'the user repeats themselves: "{quote(text)}"'
    elif not chat.language_of(text, words):
        chat.need_language()


def _mends_their_own_slip(text: str, chat: Chat) -> bool:
    """They give a new value, with an apology or after a call turned the old one down."""
    earlier = chat.earlier[-3:]
    if all(any(one.text in turn.user for turn in earlier) for one in chat.settings.reader.figures(text)):
        return False
    return bool(chat.cues(text, "apologies")) or any(call.failed for call in earlier[-1].tool_calls)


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
