"""A record that a report takes in, though the calls did not: "A and B are cancelled", after a call for A alone."""

from collections.abc import Iterator
from functools import cached_property, lru_cache
from itertools import takewhile

from phoenix_trace_evals import Needs, ToolCall
from phoenix_trace_evals.engine.turns import Chat
from phoenix_trace_evals.language.reader import Reply
from phoenix_trace_evals.language.statements import HEDGES, Statement
from phoenix_trace_evals.language.text import normalise, tokens
from phoenix_trace_evals.language.vocabulary import Vocabulary
from phoenix_trace_evals.model.targets import plain
from phoenix_trace_evals.patterns import regex
from phoenix_trace_evals.values import leaves

from .reports import ReportedAction, Voice
from .topics import TEXT_READ

Ids = dict[str, str]  # as they were written, by their plain spelling

_BULLETS = tuple("-•*123456789")
_NEAR = 8  # words from the start of a line, or lines above it
_SHORTEST_ID = 4
_LONGEST_LIST = 50  # ids
_LONGEST_AND = 7  # letters
_COMMAS = " ,，、#*"
_ID = regex(r"(?<![A-Za-z0-9_-])[A-Za-z_-]{0,20}+[0-9][A-Za-z0-9_-]{0,40}")


class Records:
    """Those that a session's `calls` have acted on or listed."""

    def __init__(self, chat: Chat, calls: list[ToolCall]) -> None:
        self._chat, self._calls = chat, calls
        self._by_key: dict[str, Ids] = {}

    def left_out(self, report: ReportedAction, backing: list[ToolCall], writes: list[ToolCall]) -> str:
        """The id of one that the report names, and that none of its `backing` calls had.

        Unless the agent says "I", only those count that the user asked about: the others may have been so for long.
        """
        acted_on = [first for call in backing for first in list(self._chat.traces.targets.of(call).items())[:1]]
        ids = {id_: written for key in dict(acted_on) for id_, written in self._given_as(key).items()}
        if ids and "ands" in report.statement.cues:
            ids |= self._ordered_with(ids, report)
        if len(ids) < 2:
            return ""
        said = _plain_text(report.reply)
        undone = self._without_a_call([id_ for id_ in ids if id_ in said], backing)
        undone = [id_ for id_ in undone if report.voice == Voice.OWN or id_ in self._request or self._wants_all]
        if not undone:
            return ""
        if (sentence := report.reply.sentence(report.line)).holds("exceptions"):
            return ""
        named = _leading(report.statement.words, ids) or _leading(sentence.words[: 2 * _NEAR], ids)
        if not named:  # an id on another line is less sure, so any write to that record will do
            named, undone = _below(report, ids) or _above(report, ids), self._without_a_call(undone, writes)
        return next((ids[id_] for id_ in named if id_ in undone), "")

    def _without_a_call(self, ids: list[str], calls: list[ToolCall]) -> list[str]:
        if not ids or any(call.lacks(Needs.ARGUMENTS) or call.role == "shell" for call in calls):
            return []
        names = self._chat.settings.names
        # What a call makes has its id only in the result.
        results = (call.result for call in calls if names[call.tool].actions & {"book", "create"})
        done = " ".join(map(plain, (*(call.arguments for call in calls), *results)))
        return [id_ for id_ in ids if id_ not in done]

    def _given_as(self, key: str) -> Ids:
        """The values of that argument in any call, and the others that a lookup listed with them."""
        if key not in self._by_key:
            ids = [one for call in self._calls if (one := self._chat.traces.targets.of(call).get(key))]
            ids += self._listed_with(set(ids))
            self._by_key[key] = {id_: one for one in ids if len(id_ := plain(one)) >= _SHORTEST_ID}
        return self._by_key[key]

    def _listed_with(self, ids: set[str]) -> Iterator[str]:
        for call in self._calls:
            is_a_list = call.role == "read" and any(one in call.result and one not in call.arguments for one in ids)
            if is_a_list:
                fields = [(key, str(value)) for key, value in leaves(call.value)]
                keys = {key for key, value in fields if value in ids}
                yield from (value for key, value in fields if key in keys)

    def _ordered_with(self, ids: Ids, report: ReportedAction) -> Ids:
        """Those that no call has a word of, though the user's order and the report both list them with one of these."""
        chat, words = self._chat, self._chat.settings.words
        told = _listed_beside(ids, report.statement.sentence, words)
        if not (new := {id_: one for id_, one in told.items() if id_ not in ids and len(id_) >= _SHORTEST_ID}):
            return {}
        orders = (one for one in chat.read(chat.turn.user[:TEXT_READ]).statements if one.topics & report.actions)
        ordered = " ".join(plain(one.text) for one in orders if _listed_beside(ids, one.sentence, words))
        seen = " ".join(plain(call.arguments + call.result) for call in self._calls)
        return {id_: one for id_, one in new.items() if id_ in ordered and id_.lstrip("0") not in seen}

    @cached_property
    def _request(self) -> str:
        return plain(self._chat.turn.user + self._chat.last_reply)

    @cached_property
    def _wants_all(self) -> bool:
        """In this turn, or in the one that led to a proposal."""
        return any(self._chat.settings.words.says(turn.user[:TEXT_READ], "totals") for turn in self._chat.turns[-2:])


@lru_cache(maxsize=16)  # a reply has many reports
def _plain_text(reply: Reply) -> str:
    return plain(normalise(reply.text))


def _listed_beside(known: Ids, text: str, words: Vocabulary) -> Ids:
    """The ids of one form in a list with an "and" that has a known one: "tickets 48213, 48250 and 48299"."""
    ids: Ids = {}
    listed: list[str] = []
    end = 0
    for found in _ID.finditer(text):
        gap, end = text[end : found.start()].strip(_COMMAS), found.end()
        is_last = len(gap) <= _LONGEST_AND and gap.isalpha() and bool(words.lexicon("ands").exactly(tokens(gap)))
        goes_on = listed and (is_last or not gap) and _form(found[0]) == _form(listed[0])
        listed = [*listed[-_LONGEST_LIST:], found[0]] if goes_on else [found[0]]
        if goes_on and is_last and not known.keys().isdisjoint(map(plain, listed)):
            ids |= {plain(one): one for one in listed}
    return ids


def _form(id_: str) -> tuple[int, bool, str]:
    return len(id_), id_.isdigit(), id_.rpartition("-")[0].rstrip("0123456789-")


def _below(report: ReportedAction, ids: Ids) -> list[str]:
    """The ids that open the items of a list that the report heads."""
    lines = report.reply.lines
    # "All are cancelled. Here is a summary:"
    openings = range(report.line, min(report.line + 1 + ("totals" in report.statement.cues), len(lines)))
    if (opening := next((line for line in openings if lines[line].rstrip("*").endswith(":")), None)) is None:
        return []
    below = map(report.reply.sentence, range(opening + 1, len(lines)))
    items = takewhile(lambda item: item.text.startswith(_BULLETS), (one for one in below if one.words))
    alike = (item.statements[0] for item in items if _goes_along(item.statements[0], report))
    return [id_ for one in alike for id_ in _leading(one.words[:_NEAR], ids)]


def _goes_along(item: Statement, report: ReportedAction) -> bool:
    """Under "Both are cancelled:", an item may go on to what follows from that: "A-1001: the refund will be sent"."""
    tells_what_follows = "totals" in report.statement.cues and not item.topics & report.actions
    hedges = HEDGES - {"promises", "modals"} if tells_what_follows else HEDGES
    return item.cues.isdisjoint(hedges) and item.actions <= report.actions


def _above(report: ReportedAction, ids: Ids) -> list[str]:
    """The id that heads the paragraph, if the report is a short item or label in it."""
    statement, sentence = report.statement, report.reply.sentence
    is_a_label = statement.sentence.startswith(_BULLETS) or ":" in statement.words[:_NEAR]
    if not is_a_label or len(sentence(report.line).words) > 4 * _NEAR:
        return []
    above = (_leading(sentence(line).words[:_NEAR], ids) for line in reversed(range(report.line)[-_NEAR:]))
    return next(filter(None, above), [])


def _leading(words: list[str], ids: Ids) -> list[str]:
    """The first id among the words, and those listed with it. `A-1001` is two words."""
    words = [word if word.isalnum() else plain(word.removesuffix("'s")) for word in words]
    words = [before + word if before + word in ids else word for before, word in zip(["", *words], words, strict=False)]
    places = [at for at, word in enumerate(words) if word in ids]
    return [words[at] for number, at in enumerate(places) if at <= places[0] + 3 * number]
