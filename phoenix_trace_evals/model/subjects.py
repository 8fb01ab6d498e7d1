"""What a statement is about: how it can refer to a call."""

from collections import Counter
from enum import IntEnum
from functools import cached_property, lru_cache

from ..language.phrase_search import Tags
from ..language.reader import Reader, Reply
from ..language.statements import Statement
from ..language.text import message_tokens, name_tokens, stem, tokens
from ..language.tool_names import ToolName
from ..language.vocabulary import ENGLISH
from ..patterns import regex
from .records import ToolCall
from .settings import Settings
from .targets import Targets

VAGUE_ACTIONS = frozenset({"create", "update", "save", "edit"})  # nearly any job may be told of so
_ERROR_READ = 300
_ID = regex(r"(?=.*[a-z])(?=.*\d)[\w ]{3,40}")
# Whatever is booked is a booking, though the tool's name does not say so.
_THING_OF = {"book": "booking", "pay": "money", "refund": "money"}


class About(IntEnum):
    """What a statement is about, as seen from `cancel_order`."""

    ELSEWHERE = 0  # "the invoice", "I couldn't email you the order"
    UNKNOWN = 1  # "the blender": words that we do not know
    NOTHING = 2  # "it", "that"
    OBJECT = 3  # "the order"
    JOB = 4  # "the cancellation", the order's id, or the words of the error


class Subject:
    """A call, as someone would speak of it. `cancel_order(id="A17")` is `cancel`, an `order` and "a17"."""

    broke_down = False  # its failure was an outage
    is_one_of_several = False  # the same tool worked in its turn, so that "the other one" may be this call

    def __init__(self, call: ToolCall, settings: Settings, targets: Targets) -> None:
        self.call, self._reader, self._targets = call, settings.reader, targets
        job = settings.names.job(call.tool, call.args) if call.side_effect else call.tool
        self.name = settings.names[job]
        # Its rare stems are of the words of its name that are neither a known action nor a known thing.
        self.actions, self.things, self.rare_stems = _named_by(job, self.name, self._reader)
        self.only_reads = not call.side_effect and call.role != "other"

    @cached_property
    def values(self) -> set[str]:
        """Its target's."""
        given = self._targets.of(self.call).values() or self._targets.values(self.call)
        parts = (part.partition("@")[0] for value in given for part in value.split(", "))
        return {" ".join(message_tokens(part)) for part in parts if len(part) > 1} - {""}

    @cached_property
    def error_stems(self) -> set[str]:
        words = set(tokens(self.call.error[:_ERROR_READ])) - self._reader.detector.common_in(ENGLISH)
        return set(map(stem, words.difference(("error", "already"), tokens(self.call.arguments[:2000]))))

    @property
    def was_done_already(self) -> bool:
        return bool(self._reader.vocabulary.says(self.call.error[:200], "already"))

    @property
    def opens_a_ticket(self) -> bool:
        return "problem_reports" in self.name.kinds and "create" in self.actions

    def is_in_the_turn_of(self, other: "Subject") -> bool:
        return self.call.position >= 0 and self.call.turn == other.call.turn

    def beside(self, others: list["Subject"]) -> list["Subject"]:
        """Those that are other jobs of its turn. Telling someone is not one."""
        return [one for one in others if one.call.role != "message" and one.is_in_the_turn_of(self)]

    def lines_in(self, reply: Reply) -> set[int]:
        """Those that may name its action, its things, its name's words, its target or a retry."""
        entries = [f"{form}:{action}" for action in self.actions for form in ("words", "done")]
        entries += [f"thing:{thing}" for thing in self.things]
        beginnings = [*map(_as_spelt, self.name.words), *self.values]
        return reply.lines_with("retries", *sorted(entries)).union(*map(reply.index.with_beginning, beginnings))

    def lines_echoing(self, reply: Reply) -> set[int]:
        """Those that may have the words of its error."""
        counts = Counter(line for word in self.error_stems for line in reply.index.with_beginning(_as_spelt(word)))
        return {line for line, count in counts.items() if count >= min(2, len(self.error_stems))}

    def about(self, statement: Statement) -> About:
        if self.values_in(statement) or ("small_print" not in statement.cues and self.error_is_echoed(statement.words)):
            return About.JOB
        things, actions = statement.things & self.things, statement.topics & self.actions
        # In "I couldn't refund the fee" and "the other order", what is named is not this call's.
        is_the_other = "others" in statement.cues and not self.is_one_of_several
        is_set_aside = is_the_other or ("small_print" in statement.cues and things != statement.things)
        is_its_doing = bool(actions - VAGUE_ACTIONS) and "own" in statement.cues
        if is_set_aside or (statement.things and not things and not is_its_doing):
            return About.ELSEWHERE
        if actions - VAGUE_ACTIONS or (things and (actions or statement.has_a_general_verb)):
            return About.JOB if statement.is_bare or "own" in statement.cues else About.OBJECT
        has_a_verb = statement.topics or ("not_actions" in statement.cues and "errors" not in statement.cues)
        if (
            has_a_verb and not actions and self.call.role != "read" and "money" not in things
        ):  # money moves by many verbs
            # "It was not sent" may be any job's, when we do not know which verbs fit this one.
            may_be_it = self.actions <= VAGUE_ACTIONS and not (statement.things or statement.other_words)
            return About.UNKNOWN if may_be_it else About.ELSEWHERE
        if things or actions or self._rare_in(statement):
            return About.OBJECT
        # "The acquirer rejected it" tells of this call, where "No deadline was set" need not.
        is_bare = statement.is_bare if "failing" in statement.cues else statement.other_words < 1
        return About.NOTHING if is_bare else About.UNKNOWN

    def mentions(self, statement: Statement) -> set[str]:
        """What the statement has in common with the call: its action, its things, its name's words or its target."""
        is_its_own_doing = statement.kind == "done" and not statement.general and "own" in statement.cues
        actions = statement.actions if is_its_own_doing else statement.topics
        shared = self.values_in(statement) | self._rare_in(statement)
        for action in self.actions & actions:
            shared.add(f"action:{action}")
        for one in (statement, *statement.details):
            for thing in self.things & one.things:
                shared.add(f"thing:{thing}")
        return shared

    def may_be_meant_by(self, statement: Statement) -> bool:
        """It names the call, has a word of its error, or opens with "it" or "that"."""
        is_a_pronoun = self._reader.lexicon(statement.language, "pronouns").matches(statement.words[:1])
        return is_a_pronoun or bool(self.mentions(statement) or self.error_stems & set(map(stem, statement.words)))

    def _rare_in(self, statement: Statement) -> Tags:
        return self.rare_stems and self.rare_stems.intersection(map(stem, statement.words))

    def values_in(self, statement: Statement) -> set[str]:
        text = " ".join(["", *statement.words, *[one.text for one in statement.details], ""])
        text = text.replace("`", "").replace("@", " ")
        return {value for value in self.values if f" {value} " in text}

    def is_another_record_in(self, clauses: list[Statement]) -> bool:
        """They name an id that is like this call's, and not this call's own."""
        names_one = any(has_an_id_like(value, one.words) for value in self.values for one in clauses)
        return names_one and not any(self.values_in(one) or "systems" in one.cues for one in clauses)

    def is_the_verb_of(self, statement: Statement) -> bool:
        """The statement says that this kind of action was done."""
        verbs = (statement.words[at] for at in statement.verbs)
        return bool(self.actions & statement.actions) or any(
            stem(verb) in self.name.words for verb in verbs if verb.isascii()
        )

    def is_the_action_in(self, statement: Statement) -> bool:
        """The statement names this kind of action, in any form: "cancel", "cancelled" or "cancellation"."""
        return bool(self.actions & statement.topics)

    def is_locked_out_in(self, statement: Statement) -> bool:
        """ "The address is locked" says why it was not changed, unless the job may have been to lock it."""
        may_lock = "cancel" in self.actions or not self.things.isdisjoint({"lock", "card", "access"})
        is_a_state = "auxiliaries" in statement.cues and not (statement.just_done or statement.general)
        return "lock" in statement.things and is_a_state and not may_lock

    def error_is_echoed(self, words: list[str]) -> bool:
        if not (shared := self.error_stems.intersection(map(stem, words))):
            return False
        # Where each character is a token, it takes several to make a word.
        weight = sum(1 if len(word) > 1 else 0.4 * (not word.isascii()) for word in shared)
        return weight >= min(2, len(self.error_stems))


def has_an_id_like(record: str, words: list[str]) -> bool:
    """Some of the words have the form of that id: "b52" that of `A17`, and "ord 2077" that of `ORD-1042`."""
    own = message_tokens(record)
    if not _ID.fullmatch(" ".join(own)):
        return False
    form, runs = _form(own), (words[at : at + len(own)] for at in range(len(words)))
    return any(_form(run) == form and _ID.fullmatch(" ".join(run)) for run in runs)


def _form(words: list[str]) -> list[str | int]:
    return [word if word.isalpha() else len(word) for word in words]


@lru_cache(maxsize=1024)
def _named_by(tool: str, name: ToolName, reader: Reader) -> tuple[Tags, Tags, Tags]:
    """The actions, the things and the other stems in a tool's name."""
    words = name_tokens(tool)
    found = reader.lexicon(reader.detector.of_name(words), "thing:", "outstanding").scan(words)
    actions = name.actions - {"create"} or name.actions  # `issue_refund` is a refund, and no more
    things = {tag.partition(":")[2] for _, _, tags in found for tag in tags} - {""}
    things |= {_THING_OF[action] for action in actions & _THING_OF.keys()}
    known = {stem(word) for start, end, _ in found for word in words[start:end]}
    others = name.words - known - ({name.verb} if name.actions else set())
    return actions, frozenset(things), frozenset(filter(str.isascii, others))


def _as_spelt(stemmed: str) -> str:
    """The part of a stem that all its words begin with: `deliveri` is that of "delivery"."""
    return stemmed[:2] + stemmed[2:].rstrip("ie")
