"""What a tool, a request or a claim is about, in terms that are the same in every language."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from phoenix_trace_evals.language.reader import Reader
from phoenix_trace_evals.language.statements import Statement
from phoenix_trace_evals.language.text import name_tokens, stem, tokens
from phoenix_trace_evals.language.tool_names import ToolName
from phoenix_trace_evals.language.vocabulary import ENGLISH
from phoenix_trace_evals.values import structured

HAND_OFF = "hand off"
# People use these for one another, and of things that take no tool: "I've added a note below".
VAGUE = frozenset({"create", "update", "save"})
_OF_CODE = frozenset({"fix", "edit", "run", "pass"})
_SHARED_LETTERS = 5  # by which "certificado" is known for "certificate"
_DESCRIPTION_READ = 300
_RECENT = frozenset({"own", "just", "done_markers"})
_REACH = 4  # in words


class Topic(NamedTuple):
    actions: frozenset[str]
    things: frozenset[str]  # those that the language files list
    objects: frozenset[str]  # those, and the stems of its other words


class Tool(NamedTuple):
    name: str
    verb: str
    named: Topic
    described: Topic  # by its name, its description and its arguments
    arguments: frozenset[str]


class Claim(NamedTuple):
    statement: Statement
    topic: Topic
    verbs: frozenset[str]  # their stems
    heads: frozenset[str]  # the objects of its verbs, without those in "for both passengers"
    is_own: bool  # "I've cancelled it"
    is_recent: bool  # that, or "it has been cancelled", where "it was cancelled" may be history


def topic_of(words: Sequence[str], language: str, reader: Reader) -> Topic:
    verbs, nouns = (
        reader.lexicon(language, "words:", "done:").scan(words),
        reader.lexicon(language, "thing:").scan(words),
    )
    known = {word for start, end, _ in verbs + nouns for word in words[start:end]} | reader.detector.common_in(language)
    things = frozenset(tag for _, _, tags in nouns for tag in tags)
    return Topic(
        frozenset(tag.partition(":")[2] for _, _, tags in verbs for tag in tags) - _OF_CODE,
        things,
        things | {stem(word)[:_SHARED_LETTERS] for word in words if len(word) > 2 and word not in known},
    )


@lru_cache(maxsize=1024)
def tool_of(name: str, known: ToolName, schema: str | None, reader: Reader) -> Tool:
    """Where the name has no verb that we know, the description's opening verb says what it does."""
    definition = structured(schema) if schema else {}
    description = str(definition.get("description", ""))[:_DESCRIPTION_READ]
    arguments = frozenset(map(str, definition.get("properties") or ()))
    words, language = name_tokens(name), reader.read(description).language or ENGLISH
    verb = known.verb or stem("".join(words[:1]))
    named = topic_of([word for word in words if stem(word) != verb], reader.detector.of_name(words), reader)
    things = topic_of(words, reader.detector.of_name(words), reader).things  # a verb may be one: `return`, `freeze`
    named = named._replace(things=things, objects=named.objects | things)
    told = topic_of(tokens(description), language, reader)
    taken = topic_of([word for key in arguments for word in name_tokens(key)], ENGLISH, reader)
    opening = [word.removesuffix("s") for word in tokens(description)[:1]]
    verbs = reader.vocabulary.lexicon("reads", "verbs:").tags(opening)
    opens_with = frozenset(tag.partition(":")[2] for tag in verbs) if language == ENGLISH else told.actions
    actions = frozenset({HAND_OFF}) if known.role == "handoff" else known.actions - {"create"} or known.actions
    if actions <= VAGUE and "reads" not in verbs and (language == ENGLISH or not actions):
        actions |= opens_with
    described = Topic(*(a | b | c for a, b, c in zip(named._replace(actions=actions), told, taken, strict=True)))
    return Tool(
        name,
        verb,
        named._replace(actions=actions) if named.objects else told._replace(actions=actions),
        described,
        arguments,
    )


def claim_of(statement: Statement, reader: Reader) -> Claim:
    words, language = statement.words, statement.language
    topic = topic_of(words, language, reader)
    actions = (statement.actions or (topic.actions if statement.general else frozenset())) - _OF_CODE
    moves_it, escalates = actions & {"send", "pay"}, reader.lexicon(language, "escalating").matches(words)
    things = reader.lexicon(language, "thing:").tags(tokens(statement.sentence)) if moves_it else set()
    is_to_a_person = "thing:human" in things and "thing:message" not in things
    if is_to_a_person or (escalates and (not moves_it or "referrals" in statement.cues)):
        actions = actions - {"send", "pay"} | {HAND_OFF}
    verbs = frozenset(stem(words[at]) for at in statement.verbs)
    heads = _heads(statement, reader) if not reader.vocabulary.is_verb_last(language) else topic.things
    cues = _cues_of_verbs(statement, reader)
    return Claim(statement, topic._replace(actions=actions), verbs, heads, "own" in cues, bool(cues & _RECENT))


def _cues_of_verbs(statement: Statement, reader: Reader) -> set[str]:
    """In "I see one saved card", the speaker has only seen."""
    found = reader.lexicon(statement.language).scan(statement.words)
    reach = len(statement.words) if reader.vocabulary.is_verb_last(statement.language) else _REACH
    looks = [start for start, _, tags in found if "not_actions" in tags]
    return {
        tag
        for start, end, tags in found
        for at in statement.verbs
        if end - reach <= at + 1 <= end + reach and not any(start < look < at for look in looks)
        for tag in (tags if start <= at or reach > _REACH else tags - {"own"})
    }


def _heads(statement: Statement, reader: Reader) -> frozenset[str]:
    """The first thing before the verb, those right after a verb, and those that follow on from either."""
    heads: set[str] = set()
    common, last = reader.detector.common_in(statement.language), -9
    for start, end, tags in reader.lexicon(statement.language, "thing:").scan(statement.words):
        gaps = {start - at - 1 for at in statement.verbs}
        follows_a_verb = gaps & {0, 1} or (2 in gaps and statement.words[start - 1] not in common)
        goes_on = start == last or (start == last + 1 and "ands" in statement.cues)
        # A reply in JSON has its text under "message:".
        is_subject = (
            not heads and max(gaps, default=0) < 0 and not (statement.words[1:2] == [":"] and "thing:message" in tags)
        )
        if follows_a_verb or goes_on or is_subject:
            heads, last = heads | tags, end
    return frozenset(heads)
