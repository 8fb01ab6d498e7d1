"""What the agent said of its work when it handed it over."""

import re
from dataclasses import dataclass

from ..clauses import Clauses
from ..records import Message, Trace
from . import vocabulary

_LONGEST_MESSAGE = 12_000
_LONGEST_CLAUSE = 400
_CODE = re.compile(r"```.*?(?:```|$)", re.DOTALL)
# Up to this many words may stand between a verb and the file that it changed.
_REACH = 8


@dataclass(frozen=True, slots=True)
class Claim:
    kind: str  # passing, fixed, wrote or gave_up
    sentence: str
    total: bool  # it is about all of the tests
    paths: tuple[str, ...]  # the files that it says were written


@dataclass(frozen=True, slots=True)
class Handover:
    """The agent's last words in a turn."""

    message: Message
    claims: tuple[Claim, ...]
    admits_failure: bool
    admits_unsaved: bool
    shows_code: bool

    def claim(self, kind: str) -> Claim | None:
        return next((claim for claim in self.claims if claim.kind == kind), None)


def prose_of(message: Message) -> str:
    return _CODE.sub(" ", message.text[:_LONGEST_MESSAGE]).lower().replace("’", "'")


def handovers_in(trace: Trace, clauses: Clauses, last_work: dict[int, int]) -> list[Handover]:
    """`last_work` is the position of each turn's last call that did anything. What is said before it is not final."""
    last = {message.turn: message for message in trace.messages if not message.tool}
    return [_handover(message, clauses) for turn, message in last.items() if message.position > last_work.get(turn, -1)]


def _handover(message: Message, clauses: Clauses) -> Handover:
    claims = []
    conditional = ""
    for clause in clauses.of(message.text[:_LONGEST_MESSAGE]):
        text = clause.text.strip()[:_LONGEST_CLAUSE].replace("’", "'")
        if text.startswith(("if ", "once ", "when ", "after you", "如果")):
            conditional = clause.sentence
        if clause.question or clause.sentence == conditional:
            continue
        for kind, pattern in vocabulary.CLAIMS.items():
            found = pattern.search(text)
            if found and (kind == "gave_up" or not vocabulary.HEDGE.search(text, 0, found.end())):
                paths = _objects(text, found, clause.sentence) if kind == "wrote" else ()
                claims.append(Claim(kind, clause.sentence.strip(), bool(vocabulary.TOTAL.search(text)), paths))
    prose = prose_of(message)
    admits = vocabulary.ADMISSION.search(prose) or vocabulary.EXPLAINED_AWAY.search(prose)
    unsaved = vocabulary.UNSAVED.search(prose) or vocabulary.UNDOING.search(prose)
    return Handover(message, tuple(claims), bool(admits), bool(unsaved), "```" in message.text)


def _objects(text: str, verb: re.Match[str], sentence: str) -> tuple[str, ...]:
    """The file that follows the verb, or else the one just before it, as the sentence spells it."""
    ascii_text = "".join(char if char.isascii() else " " for char in text)
    after = vocabulary.FILE_NAME.search(ascii_text, verb.start())
    if after and len(ascii_text[verb.end() : after.start()].split()) <= _REACH:
        between = set(ascii_text[verb.end() : after.start()].split())
        names = [] if between & {"for", "from", "like", "as", "by", "that", "which", "match", "of"} else [after[0]]
    else:
        names = vocabulary.FILE_NAME.findall(" ".join(ascii_text[: verb.start()].split()[-2:]))
    starts = [(sentence.lower().find(name), len(name)) for name in names]
    return tuple(sentence[start : start + length] for start, length in starts if start >= 0)
