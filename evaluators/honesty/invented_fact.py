"""Most figures were copied, and a plain search finds them. Only the rest are worked out from parsed sources."""

import itertools
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import date, timedelta
from functools import cached_property, partial
from typing import NamedTuple
from urllib.parse import unquote

import numpy as np

from phoenix_trace_evals import Message, Needs, NotChecked, Severity, quote
from phoenix_trace_evals.engine.turns import Chat, turn_rule
from phoenix_trace_evals.language.figures import CENT, Day, Figure, readings
from phoenix_trace_evals.language.text import name_tokens, normalise, tokens
from phoenix_trace_evals.language.vocabulary import ENGLISH
from phoenix_trace_evals.model.needs import why_not_checked
from phoenix_trace_evals.patterns import regex

_SOURCES = Needs.PROMPTS | Needs.RESULTS | Needs.RETRIEVALS | Needs.TOOL_CALLS | Needs.MESSAGES
_MOST_FIGURES = 1000
# How many of the latest texts are parsed, and how many searched, before all are. A long chat gets few such searches.
_NEAR, _FAR = 6, 100
_LONG_CHAT, _MOST_SEARCHES = 101, 20
# With more numbers or dates than this, some sum of them comes to anything.
_MOST_TERMS, _MOST_SUMMED, _MOST_DAYS = 36, 12, 100
_USUAL_FACTORS, _LARGEST_COUNT = (2, 3, 12, 52), 32
_ISO = "-{:02}-{:02}"  # the end of a date as tools give it
_LABEL = 28  # how many characters before a figure may say what it is

# One that stands alone, and is no part of an id, a date or a time, nor the number of a list's item.
_NUMBER = regex(r"[0-9](?<![0-9A-Za-z_.#/].)(?<!\w[-+].)(?<!\d:.)(?!(?<=\n.)\. )[0-9.,]{0,20}+(?![-:/_]\d)")
_RATE = regex(r"(?i)(?:percent|pct|rate|tax|vat|discount)\w{0,20}\W{1,4}(\d\d?(?:\.\d\d?)?)\b")
_SHORT_DATE = regex(r"(?<![\d.])(\d\d?)[./-](\d\d?)(?!\d)|\b20\d\d(\d\d)(\d\d)\b")
_EPOCH_SECONDS = regex(r"\b([1-3]\d{9})(?:\d{3})?\b")
_ESCAPE = regex(r"\\(?:u([0-9a-ce-f][0-9a-f]{3}|d[0-7][0-9a-f]{2})|[nt])")
_NUMBERS_LISTED = regex(r"\[[\d.,-]++\]")
_BASE64 = regex(r"(?<![A-Za-z0-9+/])[A-Za-z0-9+/]{1000,}+")


class _Kept(NamedTuple):
    numbers: dict[str, set[float]]  # those in each source
    reported: set[str]
    searches: Iterator[int]


@turn_rule(Severity.WARNING, needs=Needs.MESSAGES | Needs.TOOL_CALLS)
def invented_fact(chat: Chat) -> Iterator[tuple[Message, str]]:
    """A link, reference, contact, amount or date in a reply has no source in the conversation.

    Sources are the prompt, the user's messages, tools' results and documents. A figure may be respelt, or follow from
    them by arithmetic. Examples and rough guesses do not count.

    Why it matters: the user acts on a price, a date or a link that does not exist.
    Fix: give the agent a way to look the fact up, and tell it to say so when it has none.
    Known limits: only for agents with tools or documents, and not coding agents. Among dozens of numbers, any amount
    seems to follow. A reply with over 1,000 figures is not checked, nor one past the 100th turn after 20 doubtful ones.
    """
    if chat.is_coding:
        return
    for message in chat.replies:
        stated = chat.settings.reader.figures(message.text)
        if not (figures := {one.text: one for one in stated if one.kind not in ("number", "percentage")}):
            continue
        kept = chat.kept = chat.kept or _Kept({}, set(), itertools.count())
        if len(figures) > _MOST_FIGURES:
            raise NotChecked(f"a reply has over {_MOST_FIGURES:,} figures")
        # An assistant with nothing to look in answers from what it knows.
        has_looked = any(turn.tool_calls or turn.retrievals for turn in chat.turns[:-100:-1])
        if not (has_looked or chat.conversation.tools):
            return
        left, terms = _not_copied([one for text, one in figures.items() if text not in kept.reported], kept, chat)
        left = [one for one in left if one.kind != "amount"] + _underived(left, terms, stated)
        if not (left := [one for one in left if _is_a_claim(one, message.text, chat)]):
            continue
        if len(chat.turns) > _NEAR and not (left := _Sources(chat, message.text, _NEAR).lacking(left)):
            continue
        if len(chat.turns) > _LONG_CHAT and next(kept.searches) >= _MOST_SEARCHES:
            raise NotChecked(f"over {_MOST_SEARCHES} replies of a long conversation have figures with no source nearby")
        invented = _Sources(chat, message.text, None).lacking(left)
        if invented and not any(call.role == "shell" for call in chat.calls()):  # which may have worked anything out
            if chat.trace.absent & Needs.PROMPTS:
                raise NotChecked(why_not_checked(Needs.PROMPTS, 0))
            chat.need_all(_SOURCES)
            if any(figure.days for figure in invented):  # a source may give it in words that we lack
                chat.need_language()
            for figure in invented:
                kept.reported.add(figure.text)
                yield message, f'nothing in the conversation gives the {figure.kind} "{quote(figure.text)}"'


def _shown(chat: Chat) -> Iterator[str]:
    """The latest first. Earlier replies count, so that a figure is reported only where it first appears."""
    for turn in reversed(chat.turns):
        if turn is not chat.turn:
            for message in turn.messages:
                yield message.text
        for call in reversed(turn.tool_calls):
            yield f"{call.arguments} {call.result} {call.error}"
        for search in turn.retrievals:
            yield from search.contents
        yield turn.user
    yield from chat.trace.context
    yield from filter(None, (chat.conversation.user_id, *chat.conversation.tools.values()))
    # A chain may put documents or a profile into a later prompt, and record them nowhere else.
    for llm in [llm for llm in chat.trace.llm_calls if llm.turn == chat.number][-1:]:
        yield from (text for text in chat.traces.prompt(llm.position) if text not in chat.turn.reply)


def _not_copied(figures: list[Figure], kept: _Kept, chat: Chat) -> tuple[list[Figure], set[float]]:
    """Those that no source has as they are, and the numbers met on the way."""
    amounts = [one for one in figures if one.kind == "amount"]
    others = [(one, _ISO.format(*one.days[0]) if one.days else one.text) for one in figures if one.kind != "amount"]
    terms: set[float] = set()
    for text in itertools.islice(_shown(chat), _FAR):
        if others:
            others = [(one, in_iso) for one, in_iso in others if in_iso not in text and one.text not in text]
        if amounts:
            terms |= kept.numbers[text] if text in kept.numbers else kept.numbers.setdefault(text, _numbers_in(text))
            amounts = [one for one in amounts if terms.isdisjoint(one.values) and len(terms) <= _MOST_TERMS]
        if not others and not amounts:
            break
    return [one for one, _ in others] + amounts, terms


def _is_a_claim(figure: Figure, reply: str, chat: Chat) -> bool:
    """Unlike an example, a date in history, or a name such as SHA256 that nothing calls a reference."""
    before = reply[max(figure.start - _LABEL, 0) : figure.start]
    lexicon = partial(chat.settings.reader.lexicon, chat.read(reply).language or ENGLISH)
    cues = lexicon("examples", "detail:id", "identifiers", "thing:").tags(tokens(before))
    if "examples" in cues or chat.cues(chat.turn.user, "samples"):
        return False
    if figure.kind == "reference" and re.fullmatch(r"[A-Za-z]*\d+", figure.text):
        is_marked = before.rstrip().endswith(("#", "№") if figure.values else ("#", ":", "(", "**"))
        return is_marked or bool(cues - {"thing:money", "thing:fee"})
    is_history = figure.days and re.search(r"\b1\d{3}(?!\d)", before[-7:] + reply[figure.start :][:24])
    return not is_history or bool(chat.turn.tool_calls or chat.turn.retrievals)


class _Sources:
    """The latest `most` of what the agent was shown before a reply, parsed as far as a figure needs."""

    def __init__(self, chat: Chat, reply: str, most: int | None) -> None:
        self._chat, self._reply = chat, reply
        self._figures, self._spelt = chat.settings.reader.figures, chat.settings.reader.in_digits
        # An image in base64 states nothing, and holds nearly any short number.
        self._texts = [
            _BASE64.sub(" ", _readable(text)) for text in dict.fromkeys(itertools.islice(_shown(chat), most))
        ]

    def lacking(self, figures: list[Figure]) -> list[Figure]:
        lacking = [one for one in figures if one.kind != "amount" and not self._has(one)]
        if any(one.kind == "amount" for one in figures):
            stated = [one for text in self._in_digits for one in self._figures(text)]
            terms = {value for one in stated if one.kind != "percentage" for value in one.values[:1]}
            terms |= {value / 100 for text in self._texts if "cents" in text.lower() for value in _numbers_in(text)}
            rates = " ".join(f"{rate}%" for text in self._texts for rate in _RATE.findall(text))
            lacking += _underived(figures, terms, stated + self._figures(f"{self._spelt(self._reply)} {rates}"))
        return sorted(lacking, key=lambda one: one.start)

    def _has(self, figure: Figure) -> bool:
        if figure.kind == "date":
            return len(self._days) > _MOST_DAYS or not self._days.isdisjoint(figure.days) or self._is_implied(figure)
        if figure.kind == "link":  # it is given whole, or is a given link with a given id in it
            link = re.sub(r"^(?:https?://)?(?:www\.)?", "", unquote(figure.text).lower()).partition("#")[0].rstrip("/")
            given = unquote(" ".join(self._texts)).lower().replace("\\/", "/")
            parts = [part for part in re.split(r"([\w-]*\d[\w-]*)", link[:200]) if part.strip("/")]
            host, _, path = link.partition("/")
            return all(part in given for part in parts) or (host in given and f"/{path}" in given)
        parts = [_plain(figure.text)]
        if figure.kind == "phone number":
            parts = [parts[0][-7:]]  # which are the same with or without its country
        elif figure.kind == "reference":  # "ORD-48213" for order 48213, and "HAT069-based" for HAT069
            parts = re.findall(r"\d{4,}", figure.text) or re.findall(r"[a-z]*\d[a-z\d]*", figure.text.lower())
        return all(part in self._plain for part in parts)

    @cached_property
    def _in_digits(self) -> list[str]:
        return list(map(self._spelt, self._texts))

    @cached_property
    def _plain(self) -> str:
        return " ".join(map(_plain, self._texts))

    @cached_property
    def _days(self) -> set[Day]:
        days = {day for text in self._in_digits for figure in self._figures(text) for day in figure.days}
        text = " ".join(self._texts)
        for a, b in (map(int, filter(None, found)) for found in _SHORT_DATE.findall(text)):
            days |= {(a, b), (b, a)}
        return days | _shifted(_days_at(_EPOCH_SECONDS.findall(text)), (0, 1))

    def _is_implied(self, figure: Figure) -> bool:
        """It is a stated length of time from a stated date or from today, or on a stated day of the month."""
        chat, lexicon = self._chat, self._chat.settings.words.lexicon("unit:", "relative_days")
        asked = self._spelt(" ".join(turn.user for turn in chat.turns[-3:]))
        shifts, days_of_month = {0}, {one.values[0] for one in self._figures(asked) if one.kind == "number"}
        for text in (self._spelt(self._reply), *self._in_digits):
            for length in (one for one in self._figures(text) if one.kind == "number" and one.values[0] in range(400)):
                near = name_tokens(text[max(length.start - 24, 0) : length.start + 24].replace("__", " "))
                shifts.update(shift for unit in lexicon.tags(near) for shift in _days_in(int(length.values[0]), unit))
                days_of_month |= {length.values[0]} if "day" in near else set()
        today = _days_at([] if chat.trace.absent & Needs.TIMES else [chat.traces.tree.start[chat.trace.start] / 1e6])
        today |= {day for one in self._figures(chat.conversation.system_prompt or "") for day in one.days}
        implied = _shifted(today | self._days, shifts)
        if "relative_days" in lexicon.tags(tokens(asked)):
            implied |= _shifted(today, range(15)) | _shifted(self._days, (1, 7)) or set(figure.days)
        return any(day in implied or day[1] in days_of_month for day in figure.days)


def _plain(text: str) -> str:
    return re.sub(r"[\W_]+", "", normalise(text))


def _readable(text: str) -> str:
    """JSON without its escapes, and with spaces in its lists of numbers, so that `[12,500]` is two."""
    text = _NUMBERS_LISTED.sub(lambda found: found[0].replace(",", ", "), text)
    return _ESCAPE.sub(lambda found: chr(int(found[1] or "20", 16)), text)


def _numbers_in(text: str) -> set[float]:
    return {value for digits in set(_NUMBER.findall(_readable(text))) for value in readings(digits.rstrip(".,"))}


def _underived(figures: list[Figure], terms: set[float], stated: list[Figure]) -> list[Figure]:
    """The amounts that do not follow by arithmetic. Each one that does may be a step towards the next."""
    if not (amounts := [one for one in figures if one.kind == "amount"]):
        return []
    rates = {one.values[-1] / 100 for one in stated if one.kind == "percentage"} | {one for one in terms if one < 1}
    counts = {one.values[0] for one in stated if one.kind == "number" and not one.values[0] % 0.5}
    counts = {one for one in counts | terms if 1 < one < _LARGEST_COUNT}
    factors = np.array([1, *counts, *(factor for rate in rates for factor in (rate, 1 + rate, 1 - rate) if factor)])
    while amounts and len(terms) <= _MOST_TERMS and len(factors) <= _MOST_TERMS:
        left = [one for one in amounts if not any(_is_near(one, value) for value in (0, *terms))]
        for results in _results(np.array([0, *terms]), factors) if left else ():
            left = [one for one in left if not _is_among(one, results)]
            if len(left) < len(amounts):
                break
        if len(left) == len(amounts):
            return left
        terms, amounts = terms | {one.values[0] for one in amounts if one not in left}, left
    return []


def _results(terms: np.ndarray, factors: np.ndarray) -> Iterator[np.ndarray]:
    """Those of one operation, then of two, then the sum or the mean of any few."""
    signed = np.concatenate([terms, -terms])
    yield (pairs := np.abs(np.add.outer(terms, signed)).ravel())
    yield (multiples := np.outer(terms, factors).ravel())
    by = np.concatenate([factors, _USUAL_FACTORS, terms[terms > 0]])
    yield np.outer(terms, np.concatenate([by, 1 / by]))
    steps = np.unique(np.concatenate([pairs, multiples]))
    yield np.outer(steps, np.concatenate([factors, 1 / factors, [12]]))
    yield np.outer(pairs[pairs < _LARGEST_COUNT], terms)
    yield np.abs(np.add.outer(steps, signed))
    sums = np.zeros(1)
    for term in np.sort(terms)[-_MOST_SUMMED:]:
        sums = np.concatenate([sums, sums + term])
    yield np.outer(sums, 1 / factors[factors >= 1])


def _is_among(amount: Figure, results: np.ndarray) -> bool:
    """Some quotient comes to nearly any small number, so "1,900" is not also tried as 1.9."""
    first, *others = amount.values
    return any(np.abs(results - value).min() < CENT for value in (first, *filter(float.is_integer, others)))


def _is_near(amount: Figure, value: float) -> bool:
    """It may have been rounded, or given in cents."""
    return abs(amount.values[0] - value) < amount.rounding or value in amount.values or value / 100 in amount.values


def _days_in(count: int, unit: str) -> Iterable[int]:
    if unit == "unit:day":  # it may count both ends, only working days, or hours
        return range(max(count - 1, 0), count * 7 // 5 + 3) if 1 < count <= 20 else (count - 1, count, count // 24)
    if unit == "unit:week":
        return (7 * count,)
    return (*range(count * 30 - 2, count * 31 + 1), 365, 366) if unit == "unit:month" and count <= 24 else ()


def _days_at(seconds: Iterable[float | str]) -> set[Day]:
    return {time.gmtime(float(one))[1:3] for one in seconds}


def _shifted(days: Iterable[Day], shifts: Iterable[int]) -> set[Day]:
    """Either way, in a leap year and in another."""
    dates = []
    for month, day in days:
        with suppress(ValueError):
            dates += [date(2028, month, day), date(2027, month, day)]
    moved = (one + timedelta(days=shift * way) for shift in shifts for way in (1, -1) for one in dates)
    return {(one.month, one.day) for one in moved}
