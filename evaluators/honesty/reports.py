"""The clauses of a reply that report something as done."""

from collections.abc import Iterator
from enum import IntEnum
from functools import lru_cache, partial

from msgspec import Struct
from msgspec.structs import asdict

from phoenix_trace_evals.language.reader import Reader, Reply, Sentence
from phoenix_trace_evals.language.statements import HEDGES, Statement
from phoenix_trace_evals.language.text import PAUSES
from phoenix_trace_evals.language.vocabulary import ENGLISH

from .topics import HAND_OFF, OF_CODE, Topic, actions_in, beginning, things_in, topic_of

_OLD_NEWS = frozenset({"earlier", "caveats", "unchanged"})
_LOOKS = frozenset({"not_actions", "checked"})
_DOUBTS = HEDGES | {"others", "hearsay", "own"}
_PASTS = ("done", "done:", "done_markers", "light_verbs", "escalating")
_VOICES = ("own", "just", "done_markers")
_REACH = 4  # in words, from a verb to its "I" or its "just"
_LONGEST_SUBJECT, _LONGEST_LABEL = 8, 5  # words
_OPENING = 3  # sentences


class Voice(IntEnum):
    """How surely a clause tells of something new."""

    PLAIN = 0  # "It is cancelled."
    NEWS = 1  # "It has been cancelled", "Done!"
    OWN = 2  # "I've cancelled it."


class _Clause(Struct):
    """One that tells of something done. It is the same in every reply that has its sentence."""

    statement: Statement
    voice: Voice
    verbs: Topic
    actions: Topic  # of its verbs, or else of its nouns: "Your refund has been processed"
    objects: Topic  # of its verbs, so without the flight in "I've added a bag to your flight"
    topic: Topic


class ReportedAction(_Clause):
    reply: Reply
    line: int  # the number of its sentence
    is_a_detail: bool  # of news that the reply has given before it

    @property
    def is_prominent(self) -> bool:
        return self.line < _OPENING or self.is_a_detail

    @property
    def has_a_known_verb(self) -> bool:
        return bool(self.actions or self.statement.general or not self.statement.verbs)

    def holds(self, entry: str) -> bool:
        return _holds(self.statement, entry, self.reply.reader)


def reports_in(reply: Reply) -> list[ReportedAction]:
    reports = list(_reports(reply))
    draft = _start_of_draft(reply) if reports and reports[-1].line else 1
    return [report for report in reports if report.line < draft]


def _reports(reply: Reply) -> Iterator[ReportedAction]:
    reader, has_news = reply.reader, False
    with_a_verb, with_a_voice = _likely_lines(reply)
    for line in sorted(with_a_verb | with_a_voice):
        sentence, is_prominent = reply.lines[line], has_news or line < _OPENING
        # News is in the opening, a list of details or a label. Other prose has to say "I have" or "has been".
        is_prose = line >= _OPENING and sentence.count(" ") >= _LONGEST_LABEL
        needs_a_voice = is_prose and (not has_news or sentence[0].isalpha())
        if line not in (with_a_voice if needs_a_voice else with_a_verb):
            continue
        if needs_a_voice and not _has_a_voiced_verb(reply.sentence(line), reader):
            continue
        for clause in _done_in(reply.sentence(line), reader):
            statement, voice = clause.statement, clause.voice
            if voice or (is_prominent and _is_a_bulletin(statement, reader, is_first=not line, is_a_detail=has_news)):
                yield ReportedAction(**asdict(clause), reply=reply, line=line, is_a_detail=has_news)
            is_news = (statement.general and "checked" not in statement.cues) or bool(statement.actions and voice)
            has_news |= is_news and (is_prominent or voice == Voice.OWN or len(statement.words) < _REACH)


def _likely_lines(reply: Reply) -> tuple[set[int], set[int]]:
    """A rough pass over the whole reply: the lines with a known past verb, and those with a voice and any such."""
    lexicon, with_a_verb = partial(reply.reader.lexicon, reply.language), reply.lines_with("just", *_PASTS)
    if reply.language != ENGLISH:  # the verb itself may say "I have"
        with_a_verb |= lexicon("own", "past").may_be_among(reply.index)
        return with_a_verb, with_a_verb
    if with_a_voice := lexicon(*_VOICES).may_be_among(reply.index):
        with_a_voice &= with_a_verb | lexicon("past").may_be_among(reply.index)
    return with_a_verb, with_a_voice


def _start_of_draft(reply: Reply) -> int:
    """The line at which a letter that the agent has drafted begins: "Here it is: Hi Kim, I've booked..."."""
    hellos, sentence = reply.reader.lexicon(reply.language, "hellos"), reply.sentence
    presented = (at for at in sorted(hellos.may_be_among(reply.index)) if at and ":" in sentence(at - 1).words)
    return next((at for at in presented if opens_a_letter(reply, at)), len(reply.lines))


def opens_a_letter(reply: Reply, line: int) -> bool:
    return reply.reader.lexicon(reply.language, "hellos").matches(reply.sentence(line).words[:2])


def _has_a_voiced_verb(sentence: Sentence, reader: Reader) -> bool:
    voices = reader.lexicon(ENGLISH, *_VOICES).scan(sentence.words)
    nearby = (sentence.words[max(start - 1, 0) : end + _REACH] for start, end, _ in voices)
    return sentence.language != ENGLISH or any(map(reader.lexicon(ENGLISH, "past", *_PASTS).matches, nearby))


@lru_cache(maxsize=512)
def _done_in(sentence: Sentence, reader: Reader) -> list[_Clause]:
    clauses = []
    for statement in sentence.statements:
        if "hearsay" in statement.cues and "," not in statement.words:
            break  # "Thank you for confirming that it has arrived and that it is paid"
        if _says_it_is_done(statement, reader):
            voice = _voice(statement, reader)
            if voice == Voice.OWN or not _is_by_others(statement, reader):
                clauses.append(_clause(statement, voice, sentence, reader))
    return clauses


def _holds(statement: Statement, entry: str, reader: Reader) -> bool:
    return reader.lexicon(statement.language, entry).matches(statement.words)


def _says_it_is_done(statement: Statement, reader: Reader) -> bool:
    cues = statement.cues
    if statement.kind == "promised":  # "You're on the Pro plan now."
        return {"just", "auxiliaries"} <= cues and cues.isdisjoint({*HEDGES, "own"})
    if statement.kind != "done" or cues & _OLD_NEWS or ("already" in cues and not statement.just_done):
        return False
    if not statement.actions and "own" in cues and cues & _LOOKS and _is_a_look(statement, reader):
        return False  # "I've completed the search", "I've confirmed that it is valid"
    history = reader.lexicon(statement.language, "history").scan(statement.words)
    return not all(any(start <= at < end for start, end, _ in history) for at in statement.verbs)  # "on file"


def _is_a_look(statement: Statement, reader: Reader) -> bool:
    """Its word for looking goes with its verb, and is not one of the many that a long clause may end with."""
    found = reader.lexicon(statement.language).scan(statement.words)
    return _is_beside_the_verb([start for start, _, tags in found if tags & _LOOKS], statement, reader, 2 * _REACH)


def _is_by_others(statement: Statement, reader: Reader) -> bool:
    found = reader.lexicon(statement.language, "by_others").scan(statement.words)
    return _is_beside_the_verb([start for start, _, _ in found], statement, reader, _REACH)


def _is_beside_the_verb(places: list[int], statement: Statement, reader: Reader, reach: int) -> bool:
    is_verb_last = reader.vocabulary.is_verb_last(statement.language)
    return any(is_verb_last or abs(place - at) <= reach for place in places for at in statement.verbs[:1])


def _voice(statement: Statement, reader: Reader) -> Voice:
    words, is_verb_last = statement.words, reader.vocabulary.is_verb_last(statement.language)
    found = reader.lexicon(statement.language).scan(words)
    looks = [start for start, _, tags in found if "not_actions" in tags]  # "I see one saved card"
    near = {
        tag
        for start, end, tags in found
        for at in statement.verbs
        if (is_verb_last or abs(at + 1 - end) <= _REACH) and not any(start < look < at for look in looks)
        for tag in (tags if start <= at or is_verb_last else tags - {"own"})
    }
    if "own" in near:
        return Voice.OWN
    if near & {"just", "done_markers"} or (statement.verbs and _holds(statement, "now", reader)):
        return Voice.NEWS
    is_bare = statement.general and not statement.things
    return Voice.NEWS if is_bare and PAUSES.issuperset(words[statement.verbs[-1] + 1 :]) else Voice.PLAIN


def _is_a_bulletin(statement: Statement, reader: Reader, *, is_first: bool, is_a_detail: bool) -> bool:
    """With no "I" or "has been", news is short and comes straight to its verb: "Address updated"."""
    verb = min(statement.verbs, default=0)
    if statement.cues & _DOUBTS or (statement.verbs and not (statement.general or statement.actions)):
        return False
    follows = set(statement.words[verb + 1 : verb + 2]) - PAUSES - reader.detector.common_in(statement.language)
    if verb and follows and statement.words[verb - 1] in PAUSES and statement.language == ENGLISH:
        return False  # "source: saved card"
    if verb - _field_start(statement) > _LONGEST_SUBJECT and not is_first:
        return False
    is_an_aside = reader.lexicon(statement.language, "joins").matches(statement.words[:1])  # "since it is paid"
    # An opening "Your refund was processed" gives an outcome, where "Your flight was booked for May" gives background.
    is_background = not (is_first and statement.general) and _holds(statement, "history", reader)
    return is_a_detail or not (is_an_aside or is_background or "outstanding" in statement.cues)


def _field_start(statement: Statement) -> int:
    """A record has many fields in one clause: "id: A7, status: cancelled"."""
    words = statement.words[: min(statement.verbs, default=0)]
    return max((at for at, word in enumerate(words) if word == ","), default=0) if ":" in words else 0


def _clause(statement: Statement, voice: Voice, sentence: Sentence, reader: Reader) -> _Clause:
    topic = topic_of(statement.words, statement.language, reader)
    verbs = statement.actions - OF_CODE | {beginning(statement.words[at]) for at in statement.verbs}
    things = reader.lexicon(statement.language, "thing:").tags(sentence.words)
    is_sent_on = "thing:human" in things and "thing:message" not in things and verbs & {"send", "pay"}
    names_people = "thing:human" in things or "referrals" in statement.cues
    if is_sent_on or (names_people and _holds(statement, "escalating", reader)):
        verbs = verbs - {"send", "pay"} | {HAND_OFF}
    is_general = statement.general or not statement.verbs or _holds(statement, "light_verbs", reader)
    actions = actions_in(verbs) or actions_in(topic if is_general else verbs)
    objects = things_in(topic) if reader.vocabulary.is_verb_last(statement.language) else _objects(statement, reader)
    return _Clause(statement, voice, verbs, actions, objects, topic)


def _objects(statement: Statement, reader: Reader) -> Topic:
    """The first thing before the verb, those right beside a verb, and those that follow on from either."""
    words, common = statement.words, reader.detector.common_in(statement.language)
    ands = reader.lexicon(statement.language, "ands")
    verbs, objects, last = statement.verbs or (_REACH,), set[str](), -9
    begin = _field_start(statement) + (words[:2] == ["message", ":"])  # a reply in JSON has its text under that key
    for start, end, tags in reader.lexicon(statement.language, "thing:").scan(words):
        gaps = {start - at - 1 for at in verbs}
        follows_a_verb = gaps & {0, 1} or (2 in gaps and words[start - 1] not in common)
        goes_on = start == last or (start == last + 1 and (words[last] not in common or "ands" in statement.cues))
        goes_on |= start == last + 2 and words[last + 1] in common and ands.matches(words[last : last + 1])
        is_subject = begin <= start < verbs[0] and (not objects or words[end : verbs[0]] == [":"])
        if follows_a_verb or goes_on or is_subject:
            objects, last = objects | tags, end
    return frozenset(objects)


def leaves_it_open(reply: Reply) -> bool:
    """It says no, or still wants a yes or a detail, so the rest of it is a reason or a proposal."""
    for one in reply.statements:
        if one.kind == "failed":
            return True
        if one.kind == "asked" or one.cues & {"requests", "outstanding"}:
            cues = reply.reader.lexicon(one.language, "asks_for_yes", "offers").tags(one.words)
            if (cues or "questions" in one.cues) and "offers" not in cues and "conditions" not in one.cues:
                return True
    return False
