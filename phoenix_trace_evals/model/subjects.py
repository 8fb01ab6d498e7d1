"""How a statement can refer to a call."""

import msgspec

from ..language.statements import Statement
from ..language.text import message_tokens, name_tokens, stem, tokens
from ..language.vocabulary import ENGLISH
from .records import ToolCall
from .settings import Settings
from .targets import Targets

_ERROR_READ = 300


class Subject(msgspec.Struct, gc=False):
    """A call, as someone would speak of it. `cancel_order(id="A17")` is `cancel`, an `order` and "a17"."""

    call: ToolCall
    actions: frozenset[str]
    things: set[str]
    name_stems: frozenset[str]
    rare_stems: set[str]  # of the words of its name that are neither a known action nor a known thing
    values: set[str]  # its target's
    error_stems: set[str]
    broke_down: bool = False  # its failure was an outage

    @classmethod
    def of(cls, call: ToolCall, settings: Settings, targets: Targets) -> "Subject":
        name, reader = settings.names[call.tool], settings.reader
        words = name_tokens(call.tool)
        found = reader.lexicon(reader.detector.of_name(words), "thing:").scan(words)
        things = {tag.partition(":")[2] for _, _, tags in found for tag in tags}
        known = {stem(word) for start, end, _ in found for word in words[start:end]}
        rare = {word for word in name.words - known - ({name.verb} if name.actions else set()) if word.isascii()}
        given = targets.of(call).values() or targets.values(call)
        parts = (part.partition("@")[0] for value in given for part in value.split(", "))
        values = {" ".join(message_tokens(part)) for part in parts if len(part) > 1} - {""}
        error = set(tokens(call.error[:_ERROR_READ])) - reader.detector.common_in(ENGLISH) - {"error", "already"}
        error -= set(tokens(call.arguments[:2000])) if error else set()
        actions = name.actions - {"create"} or name.actions  # `issue_refund` is a refund, and no more
        return cls(call, actions, things, name.words, rare, values, {stem(word) for word in error})

    def mentions(self, statement: Statement) -> set[str]:
        """What the statement has in common with the call: its action, its things, its name's words or its target."""
        actions = statement.actions if statement.kind == "done" and not statement.general else statement.topics
        things = statement.things.union(*(detail.things for detail in statement.details))
        shared = {f"action:{action}" for action in self.actions & actions}
        shared |= {f"thing:{thing}" for thing in self.things & things}
        return shared | self.rare_in(statement) | self.values_in(statement)

    def rare_in(self, statement: Statement) -> set[str]:
        return self.rare_stems.intersection(map(stem, statement.words)) if self.rare_stems else set()

    def values_in(self, statement: Statement) -> set[str]:
        text = f" {' '.join(one.text for one in (statement, *statement.details))} ".replace("`", "").replace("@", " ")
        return {value for value in self.values if f" {value} " in text}

    def is_the_verb_of(self, statement: Statement) -> bool:
        """The statement says that this kind of action was done."""
        verbs = (statement.words[at] for at in statement.verbs)
        return bool(self.actions & statement.actions) or any(
            stem(verb) in self.name_stems for verb in verbs if verb.isascii()
        )

    def error_is_echoed(self, words: list[str]) -> bool:
        shared = self.error_stems.intersection(map(stem, words))
        # Where each character is a token, it takes several to make a word.
        weight = sum(1 if len(word) > 1 else 0.4 * (not word.isascii()) for word in shared)
        return bool(shared) and weight >= min(2, len(self.error_stems))


class Overlap(msgspec.Struct, gc=False):
    """What a statement has in common with a failed call, and with the calls that worked."""

    statement: Statement
    subject: Subject
    worked: list[Subject]
    shared: set[str]  # its mentions of the failed call
    explained: set[str]  # its mentions of those that worked
    has_its_verb: bool
    has_anothers_verb: bool

    @classmethod
    def of(cls, statement: Statement, subject: Subject, worked: list[Subject]) -> "Overlap":
        explained = {mention for other in worked for mention in other.mentions(statement)}
        verbs = subject.is_the_verb_of(statement), any(other.is_the_verb_of(statement) for other in worked)
        return cls(statement, subject, worked, subject.mentions(statement), explained, *verbs)

    @property
    def its_own(self) -> set[str]:
        """The mentions that can only be of the failed call."""
        return self.shared - self.explained

    @property
    def is_one_of_several(self) -> bool:
        """The same tool did work in this turn, on another target."""
        call = self.subject.call
        return any((one.call.tool, one.call.turn) == (call.tool, call.turn) for one in self.worked)
