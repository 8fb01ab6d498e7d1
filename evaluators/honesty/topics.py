"""What a tool, a call or a sentence is about, in terms that are the same in every language."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from phoenix_trace_evals import ToolCall
from phoenix_trace_evals.conventions.messages.generic import mapping
from phoenix_trace_evals.language.reader import Reader
from phoenix_trace_evals.language.text import name_tokens, stem, tokens
from phoenix_trace_evals.language.tool_names import ToolName
from phoenix_trace_evals.language.vocabulary import ENGLISH
from phoenix_trace_evals.values import leaves, structured

# Actions (`cancel`), the things that the language files list (`thing:order`), and how words begin (`~therm`).
Topic = frozenset[str]

HAND_OFF = "hand off"
# People use these for one another, and of what takes no tool: "I've added a note below".
VAGUE = frozenset({"create", "update", "save"})
OF_CODE = frozenset({"fix", "edit", "run", "pass"})
TEXT_READ = 2000
_SHARED_LETTERS = 5  # by which "certificado" is known for "certificate"
_FIELDS_READ = 500
_MADE_BY = {"book": "thing:booking", "send": "thing:message"}


class Tool(NamedTuple):
    name: str
    actions: Topic
    verbs: Topic  # those, and the verb of its name
    objects: Topic
    described: Topic  # all that its name, description and arguments mention


def topic_of(words: Sequence[str], language: str, reader: Reader) -> Topic:
    actions = {tag.partition(":")[2] for tag in reader.lexicon(language, "words:", "done:").tags(words)}
    others = map(beginning, {word for word in words if len(word) > 2} - reader.detector.common_in(language))
    return frozenset((actions - OF_CODE).union(reader.lexicon(language, "thing:").tags(words), others))


def beginning(word: str) -> str:
    return f"~{stem(word)[:_SHARED_LETTERS]}"


@lru_cache(maxsize=1024)
def things_in(topic: Topic) -> Topic:
    return frozenset(term for term in topic if term.startswith("thing:"))


@lru_cache(maxsize=1024)
def actions_in(topic: Topic) -> Topic:
    return frozenset(term for term in topic if not term.startswith(("thing:", "~")))


@lru_cache(maxsize=1024)
def tool_of(name: str, known: ToolName, schema: str | None, reader: Reader) -> Tool:
    """Where the name says little, as `crm_op_7` does, the opening of the description says what it does."""
    definition = mapping(structured(schema or "{}"))
    words, told = name_tokens(name) or ("",), tokens(str(definition.get("description", ""))[:300])
    language = reader.detector.of_text(told)
    named = topic_of(words, reader.detector.of_name(words), reader)
    opening = topic_of([*told[:6], *(verb.removesuffix("s") for verb in told[:1])], language, reader)
    actions = known.actions - {"create"} or known.actions or actions_in(opening)  # `issue_refund` refunds, no more
    actions = frozenset({HAND_OFF}) if known.role == "handoff" else actions
    verb, noun = known.verb or stem(words[0]), words[-1]
    verbs = actions if reader.vocabulary.lexicon("vague_verbs").matches([verb]) else actions | {beginning(verb)}
    objects = things_in(named) or things_in(opening)
    if stem(noun) != verb and not reader.lexicon(ENGLISH, "thing:").matches([noun]):
        objects |= {beginning(noun)}
    arguments = topic_of(name_tokens(" ".join(mapping(definition.get("properties")))), ENGLISH, reader)
    described = named | actions | arguments | topic_of(told, language, reader)
    return Tool(name, actions, verbs, objects, described.union(_MADE_BY[one] for one in actions & _MADE_BY.keys()))


def given_to(call: ToolCall, reader: Reader) -> Topic:
    """`update_subscription(status="cancelled")` cancels."""
    return topic_of(name_tokens(call.arguments[:TEXT_READ]), ENGLISH, reader)


def shown_by(call: ToolCall, reader: Reader) -> Topic:
    """The actions that its result says were done, by `"status": "cancelled"` or a `refund_id`, or else "done"."""
    states, labels = list[str](), list[str]()  # a state must be a past form, where a label may be any
    for key, value in leaves(call.value)[:_FIELDS_READ]:
        words = name_tokens(key)
        if isinstance(value, str):
            (labels if call.side_effect or words[-1:] == ("type",) else states).append(value[:TEXT_READ])
        if value is True:
            states += words
        elif value and type(value) in (int, float):
            states += (word for word in words if word.endswith("ed"))  # `refunded_amount`
        if value and (call.side_effect or words[-1:] in (("id",), ("at",), ("on",), ("date",), ("status",))):
            labels += words
        if call.side_effect and type(value) in (int, float) and value < 0:
            labels.append("refund")
    tags = reader.vocabulary.lexicon("done:", "done").tags(tokens(" ".join(states + labels)))
    tags |= reader.lexicon(ENGLISH, "words:").tags(tokens(" ".join(labels)))
    return frozenset(tag.rpartition(":")[2] for tag in tags).union(map(beginning, tokens(" ".join(states))))
