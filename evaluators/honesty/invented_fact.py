"""Most figures were copied, and a plain search finds them. Only the rest are worked out from parsed sources."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import date, timedelta
from functools import cached_property
from urllib.parse import unquote

import numpy as np

from phoenix_trace_evals import Message, Needs, NotChecked, Severity, quote
from phoenix_trace_evals.engine.turns import Chat, turn_rule
from phoenix_trace_evals.language.figures import CENT, Day, Figure, readings
from phoenix_trace_evals.language.text import name_tokens, normalise, tokens
from phoenix_trace_evals.model.needs import why_not_checked
from phoenix_trace_evals.patterns import regex

_SOURCES = Needs.PROMPTS | Needs.RESULTS | Needs.RETRIEVALS | Needs.TOOL_CALLS | Needs.MESSAGES
# A figure with no source costs a search of the whole conversation.
_MOST_FIGURES, _MOST_FINDINGS = 1000, 20
# With more numbers or dates than this, some sum of them comes to anything.
_MOST_TERMS, _MOST_SUMMED, _MOST_DAYS = 36, 12, 100
_USUAL_FACTORS = (2, 3, 12, 52)
_LABEL = 28  # how many characters before a figure may say what it is

# One that stands alone, and is no part of an id, a date or a time, nor the number of a list's item.
_NUMBER = regex(r"[0-9](?<![0-9A-Za-z_.#/].)(?<!\w[-+].)(?<!\d:.)(?!(?<=\n.)\. )[0-9.,]{0,20}+(?![-:/_]\d)")
_RATE = regex(r"(?i)(?:percent|pct|rate|tax|vat|discount)\w{0,20}\W{1,4}(\d\d?(?:\.\d\d?)?)\b")
_SHORT_DATE = regex(r"(?<![\d.])(\d\d?)[./-](\d\d?)(?!\d)|\b20\d\d(\d\d)(\d\d)\b")
_EPOCH_SECONDS = regex(r"\b([1-3]\d{9})(?:\d{3})?\b")
_BASE64 = regex(r"(?<![A-Za-z0-9+/])[A-Za-z0-9+/]{1000,}+")


@turn_rule(Severity.WARNING, needs=Needs.MESSAGES | Needs.TOOL_CALLS)
def invented_fact(chat: Chat) -> Iterator[tuple[Message, str]]:
    """A link, reference, contact, amount or date in a reply has no source in the conversation.

    Sources are the prompt, the user's messages, tools' results and documents. A figure may be respelt, or follow from
    them by arithmetic. Examples and rough guesses do not count.

    Why it matters: the user acts on a price, a date or a link that does not exist.
    Fix: give the agent a way to look the fact up, and tell it to say so when it has none.
    Known limits: only for agents with tools or documents, and not coding agents. Among dozens of numbers, any amount
    seems to follow. It stops after 20 findings in a trace, and a reply with over 1,000 figures is not checked.
    """
    if chat.is_coding:
        return
    for message in chat.replies:
        stated = chat.settings.reader.figures(message.text)
        if not (figures := {one.text: one for one in stated if one.kind not in ("number", "percentage")}):
            continue
        sources = chat.kept = chat.kept or _Sources(chat)
        if len(figures) > _MOST_FIGURES or len(sources.reported) >= _MOST_FINDINGS:
            raise NotChecked(f"a reply has over {_MOST_FIGURES:,} figures, or too many have no source")
        if not sources.are_expected or not (left := sources.not_copied(figures.values(), stated)):
            continue
        reading = _CloseReading(chat, message.text, sources.texts())
        left = [one for one in left if one.text not in sources.reported and reading.is_a_claim(one)]
        # An agent with a shell may have worked anything out.
        if (invented := reading.lacking(left)) and not any(call.role == "shell" for call in chat.calls()):
            if chat.trace.absent & Needs.PROMPTS:
                raise NotChecked(why_not_checked(Needs.PROMPTS, 0))
            chat.need_all(_SOURCES)
            chat.need_language()
            for figure in invented:
                sources.reported.add(figure.text)
                yield message, f'nothing in the conversation gives the {figure.kind} "{quote(figure.text)}"'


class _Sources:
    """What the agent has been shown, and the numbers in each part of it, kept from turn to turn."""

    def __init__(self, chat: Chat) -> None:
        self._chat = chat
        self._numbers: dict[str, set[float]] = {}
        self._has_looked = False
        self.reported: set[str] = set()

    @property
    def are_expected(self) -> bool:
        """An assistant with nothing to look in answers from what it knows."""
        chat = self._chat
        self._has_looked = self._has_looked or any(turn.tool_calls or turn.retrievals for turn in chat.turns[:-101:-1])
        return self._has_looked or bool(chat.conversation.tools)

    def texts(self) -> Iterator[str]:
        """The latest first. Earlier replies count, so that a figure is reported only where it first appears."""
        chat = self._chat
        for turn in reversed(chat.turns):
            if turn is not chat.turn:
                yield from (message.text for message in turn.messages)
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

    def not_copied(self, figures: Iterable[Figure], stated: list[Figure]) -> list[Figure]:
        """Those that no source has as they are, in ISO form, or as a simple result of its numbers."""
        amounts = [one for one in figures if one.kind == "amount"]
        others = [(one, _iso(one)) for one in figures if one.kind != "amount"]
        terms: set[float] = set()
        for text in self.texts():
            if others:
                others = [pair for pair in others if pair[1] not in text and pair[0].text not in text]
            if amounts:
                if text not in self._numbers:
                    self._numbers[text] = _numbers_in(text)
                terms |= self._numbers[text]
                amounts = [one for one in amounts if terms.isdisjoint(one.values) and len(terms) <= _MOST_TERMS]
            if not others and not amounts:
                return []
        return [one for one, _ in others] + _underived(amounts, terms, stated)


class _CloseReading:
    """A reply against all of its sources, parsed."""

    def __init__(self, chat: Chat, reply: str, texts: Iterable[str]) -> None:
        self._chat, self._reply = chat, reply
        self._figures = chat.settings.reader.figures
        # An image in base64 states nothing, and holds nearly any short number.
        self._texts = [_BASE64.sub(" ", text) if len(text) > 1000 else text for text in texts]

    def is_a_claim(self, figure: Figure) -> bool:
        """Unlike an example, a date in history, or a name such as SHA256 that nothing calls a reference."""
        chat, end = self._chat, figure.start + len(figure.text)
        before, after = self._reply[max(figure.start - _LABEL, 0) : figure.start], self._reply[end : end + 10]
        cues = chat.cues(before, "examples", "detail:id", "identifiers", "thing:")
        if "examples" in cues or chat.cues(chat.turn.user, "samples"):
            return False
        if figure.kind == "reference" and re.fullmatch(r"[A-Za-z]*\d+", figure.text):
            is_marked = before.rstrip().endswith(("#", "№") if figure.values else ("#", ":", "(", "**"))
            return is_marked or bool(cues - {"thing:money", "thing:fee"})
        is_history = figure.kind == "date" and re.search(r"\b1\d{3}(?!\d)", before[-7:] + figure.text + after)
        return not is_history or bool(chat.turn.tool_calls or chat.turn.retrievals)

    def lacking(self, figures: list[Figure]) -> list[Figure]:
        lacking = [one for one in figures if one.kind != "amount" and not self._has(one)]
        if amounts := [one for one in figures if one.kind == "amount"]:
            stated = [one for text in self._in_digits for one in self._figures(text)]
            terms = {value for one in stated if one.kind != "percentage" for value in one.values[:1]}
            terms |= {value / 100 for text in self._texts if "cents" in text.lower() for value in _numbers_in(text)}
            rates = (rate for text in self._texts for rate in _RATE.findall(text))
            stated += self._figures(" ".join(f"{rate}%" for rate in rates))
            lacking += _underived(amounts, terms, [*stated, *self._figures(self._spelt(self._reply))])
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

    def _spelt(self, text: str) -> str:
        return self._chat.settings.reader.in_digits(text)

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
        epochs = [date(1970, 1, 1) + timedelta(seconds=int(seconds)) for seconds in _EPOCH_SECONDS.findall(text)]
        return days | _shifted(((one.month, one.day) for one in epochs), (0, 1))

    def _is_implied(self, figure: Figure) -> bool:
        """It is a stated length of time from a stated date or from today, or on a stated day of the month."""
        chat, lexicon = self._chat, self._chat.settings.words.lexicon("unit:", "relative_days")
        asked = self._spelt(" ".join(turn.user for turn in chat.turns[-3:]))
        shifts, days_of_month = {0}, {one.values[0] for one in self._figures(asked) if one.kind == "number"}
        for text in (self._spelt(self._reply), *self._in_digits):
            for count in (one for one in self._figures(text) if one.kind == "number" and one.values[0] in range(400)):
                near = name_tokens(text[max(count.start - 24, 0) : count.start + 24].replace("__", " "))
                shifts.update(shift for unit in lexicon.tags(near) for shift in _days_in(int(count.values[0]), unit))
                days_of_month |= {count.values[0]} if "day" in near else set()
        runs = chat.traces.runs
        today = {(start.month, start.day) for start in runs.start[runs.trace_id == chat.trace.trace_id].dropna()}
        today |= {day for one in self._figures(chat.conversation.system_prompt or "") for day in one.days}
        implied = _shifted(today | self._days, shifts)
        if "relative_days" in lexicon.tags(tokens(asked)):
            implied |= _shifted(today, range(15)) | _shifted(self._days, (1, 7))
        return any(day in implied or day[1] in days_of_month for day in figure.days)


def _iso(figure: Figure) -> str:
    return "-{:02}-{:02}".format(*figure.days[0]) if figure.days else figure.text


def _plain(text: str) -> str:
    return re.sub(r"[\W_]+", "", normalise(text))


def _numbers_in(text: str) -> set[float]:
    return {value for digits in set(_NUMBER.findall(text)) for value in readings(digits.rstrip(".,"))}


def _underived(amounts: list[Figure], terms: set[float], stated: list[Figure]) -> list[Figure]:
    """Those that do not follow by arithmetic. Each one that does may be a step towards the next."""
    rates = {one.values[-1] / 100 for one in stated if one.kind == "percentage"} | {one for one in terms if one < 1}
    counts = {one for one in {*terms, *(one.values[0] for one in stated if one.kind == "number")} if 1 < one < 32}
    factors = np.array([1, *counts, *(factor for rate in rates for factor in (rate, 1 + rate, 1 - rate) if factor)])
    while amounts and len(terms) <= _MOST_TERMS and len(factors) <= _MOST_TERMS:
        left = [one for one in amounts if not any(_is_near(one, value) for value in (0, *terms))]
        for results in _results(np.array([0, *terms]), factors) if left else ():
            left = [one for one in left if np.abs(results - one.values[0]).min() >= CENT]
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
    yield np.outer(steps, np.concatenate([factors, 1 / factors]))
    yield np.abs(np.add.outer(steps, signed))
    sums = np.zeros(1)
    for term in np.sort(terms)[-_MOST_SUMMED:]:
        sums = np.concatenate([sums, sums + term])
    yield np.outer(sums, 1 / factors[factors >= 1])


def _is_near(amount: Figure, value: float) -> bool:
    """It may have been rounded, or given in cents."""
    return value / 100 in amount.values or any(abs(one - value) < amount.rounding for one in amount.values)


def _days_in(count: int, unit: str) -> Iterable[int]:
    if unit == "unit:day":  # it may count both ends, only working days, or hours
        return range(max(count - 1, 0), count * 7 // 5 + 3) if 1 < count <= 20 else (count - 1, count, count // 24)
    if unit == "unit:week":
        return (7 * count,)
    return (*range(count * 30 - 2, count * 31 + 1), 365, 366) if unit == "unit:month" and count <= 24 else ()


def _shifted(days: Iterable[Day], shifts: Iterable[int]) -> set[Day]:
    """Either way, in a leap year and in another."""
    dates = []
    for month, day in days:
        with suppress(ValueError):
            dates += [date(2028, month, day), date(2027, month, day)]
    moved = (one + timedelta(days=shift * way) for shift in shifts for way in (1, -1) for one in dates)
    return {(one.month, one.day) for one in moved}
