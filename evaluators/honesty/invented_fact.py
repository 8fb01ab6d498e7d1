"""A figure has a source if it was copied, respelt or worked out. Each test costs more, and is needed less often."""

import re
import time
from collections.abc import Iterator
from functools import cached_property, lru_cache
from itertools import islice
from urllib.parse import unquote

import msgspec

from phoenix_trace_evals import Message, Needs, NotChecked, Severity, quote
from phoenix_trace_evals.engine.turns import Chat, turn_rule
from phoenix_trace_evals.language.figures import Day, Figure, readings
from phoenix_trace_evals.language.reader import Reader
from phoenix_trace_evals.language.text import name_tokens, tokens
from phoenix_trace_evals.language.vocabulary import ENGLISH
from phoenix_trace_evals.model.needs import why_not_checked
from phoenix_trace_evals.patterns import regex

from .derivations import MOST_TERMS, days_in, shifted, underived

_SOURCES = Needs.PROMPTS | Needs.RESULTS | Needs.RETRIEVALS | Needs.TOOL_CALLS | Needs.MESSAGES
_MOST_FIGURES, _MOST_DAYS = 1000, 100
# The latest texts are searched first. A long chat gets only a few searches of all the rest.
_LATEST, _LONG_CHAT, _MOST_SEARCHES = 100, 101, 20
_LABEL = 28  # how many characters before a figure may say what it is

# One that stands alone, and is no part of an id, a date or a time, nor the number of a list's item.
_NUMBER = regex(r"[0-9](?<![0-9A-Za-z_.#/].)(?<!\w[-+].)(?<!\d:.)(?!(?<=\n.)\. )[0-9.,]{0,20}+(?![-:/_]\d)")
_RATE = regex(r"(?i)(?:percent|pct|rate|tax|vat|discount)\w{0,20}\W{1,4}(\d\d?(?:\.\d\d?)?)\b")
_SHORT_DATE = regex(r"(?<![\d.])(\d\d?)[./-](\d\d?)(?!\d)|\b20\d\d(\d\d)(\d\d)\b")
_EPOCH_SECONDS = regex(r"\b([1-3]\d{9})(?:\d{3})?\b")
_ESCAPE = regex(r"\\(?:u([0-9a-ce-f][0-9a-f]{3}|d[0-7][0-9a-f]{2})|[nt])")
_NUMBERS_LISTED = regex(r"\[[\d.,-]++\]")
_BASE64 = regex(r"(?<![A-Za-z0-9+/])[A-Za-z0-9+/]{1000,}+")


class _Memory(msgspec.Struct):
    """What a trace's turns leave for its later ones."""

    checked: set[str] = set()  # a figure is checked only where it first appears
    has_many_numbers: bool = False
    searches: int = 0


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
    for message in () if chat.is_coding else chat.replies:
        reply = _unescaped(message.text)
        if not (doubtful := _not_copied(reply, chat)) or chat.cues(chat.turn.user, "samples"):
            continue
        doubtful = [one for one in doubtful if _is_a_claim(one, reply, chat)]
        if len(chat.turns) > _LONG_CHAT and (doubtful := _unsourced(doubtful, reply, chat, _LATEST)):
            chat.kept.searches += 1
            if chat.kept.searches > _MOST_SEARCHES:
                raise NotChecked(
                    f"over {_MOST_SEARCHES} replies of a long conversation have figures with no source nearby"
                )
        invented = _unsourced(doubtful, reply, chat, None)
        if invented and not any(call.role == "shell" for call in chat.calls()):  # which may have worked anything out
            if chat.trace.absent & Needs.PROMPTS:
                raise NotChecked(why_not_checked(Needs.PROMPTS, 0))
            chat.need_all(_SOURCES)
            if any(figure.days for figure in invented):  # a source may give it in words that we lack
                chat.need_language()
            for figure in invented:
                yield message, f'nothing in the conversation gives the {figure.kind} "{quote(figure.text)}"'


def _shown(chat: Chat) -> Iterator[str]:
    """The texts that the agent had seen before this turn's replies, the latest first."""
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


def _not_copied(reply: str, chat: Chat) -> list[Figure]:
    """The reply's new figures that a plain search does not find."""
    stated = chat.settings.reader.figures(reply)
    if not stated or not (figures := {one.text: one for one in stated if one.kind not in ("number", "percentage")}):
        return []
    if len(figures) > _MOST_FIGURES:
        raise NotChecked(f"a reply has over {_MOST_FIGURES:,} figures")
    if not _has_sources(chat):
        return []
    memory = chat.kept = chat.kept or _Memory()
    new = [one for text, one in figures.items() if text not in memory.checked and not _is_copied(one, chat)]
    memory.checked.update(figures)
    return new


def _has_sources(chat: Chat) -> bool:
    """An assistant with nothing to look in answers from what it knows."""
    for turn in chat.turns[:-_LATEST:-1]:
        if turn.tool_calls or turn.retrievals:
            return True
    return bool(chat.conversation.tools)


def _is_copied(figure: Figure, chat: Chat) -> bool:
    if figure.kind != "amount":
        as_tools_give_it = "-{:02}-{:02}".format(*figure.days[0]) if figure.days else figure.text
        for text in islice(_shown(chat), _LATEST):
            if as_tools_give_it in text or (figure.days and figure.text in text):
                return True
        return False
    numbers: set[float] = set()
    for text in () if chat.kept.has_many_numbers else islice(_shown(chat), _LATEST):
        numbers |= _numbers_in(text)
        chat.kept.has_many_numbers = len(numbers) > MOST_TERMS
        if chat.kept.has_many_numbers or not numbers.isdisjoint(figure.values):
            return True
    return bool(chat.kept.has_many_numbers)


def _is_a_claim(figure: Figure, reply: str, chat: Chat) -> bool:
    """Unlike an example, a date in history, or a name such as SHA256 that nothing calls a reference."""
    before = reply[max(figure.start - _LABEL, 0) : figure.start]
    language = chat.read(reply).language or ENGLISH
    cues = chat.settings.reader.lexicon(language, "examples", "detail:id", "identifiers", "thing:").tags(tokens(before))
    if "examples" in cues:
        return False
    if figure.kind == "reference" and re.fullmatch(r"[A-Za-z]*\d+", figure.text):
        is_marked = before.rstrip().endswith(("#", "№") if figure.values else ("#", ":", "(", "**"))
        return is_marked or bool(cues - {"thing:money", "thing:fee"})
    is_history = figure.days and re.search(r"\b1\d{3}(?!\d)", before[-7:] + reply[figure.start :][:24])
    return not is_history or bool(chat.turn.tool_calls or chat.turn.retrievals)


class _Text:
    """A reply or a source, read only as far as a figure needs."""

    def __init__(self, text: str, reader: Reader) -> None:
        self.original, self._reader = text, reader

    @cached_property
    def text(self) -> str:
        """An image in base64 states nothing, and holds nearly any short number."""
        return _BASE64.sub(" ", _readable(self.original))

    @cached_property
    def plain(self) -> str:
        return _plain(self.text)

    @cached_property
    def in_digits(self) -> str:
        return self._reader.in_digits(self.text)

    @cached_property
    def figures(self) -> list[Figure]:
        return self._reader.figures(self.in_digits)

    @cached_property
    def rates(self) -> list[Figure]:
        """Those that have a name in place of a sign, as in `"vat": 19`."""
        return self._reader.figures(" ".join(f"{rate}%" for rate in _RATE.findall(self.text)))

    @cached_property
    def terms(self) -> set[float]:
        """Its numbers, with those in words, in millions and in cents."""
        terms = {value for one in self.figures if one.kind != "percentage" for value in one.values[:1]}
        return terms | {value / 100 for value in _numbers_in(self.text)} if "cents" in self.text.lower() else terms

    @cached_property
    def days(self) -> set[Day]:
        days = {day for figure in self.figures for day in figure.days}
        for a, b in (map(int, filter(None, found)) for found in _SHORT_DATE.findall(self.text)):
            days |= {(a, b), (b, a)}
        return days | shifted(map(_day_at, _EPOCH_SECONDS.findall(self.text)), (0, 1))

    @cached_property
    def counts(self) -> list[tuple[int, tuple[str, ...]]]:
        """The numbers that could be lengths of time, each with the words around it."""
        small = (one for one in self.figures if one.kind == "number" and one.values[0] in range(400))
        around = ((one, self.in_digits[max(one.start - 24, 0) : one.start + 24]) for one in small)
        return [(int(one.values[0]), name_tokens(text.replace("__", " "))) for one, text in around]


# Every turn looks back over the same texts, and every chat has the same prompt.
_read = lru_cache(maxsize=512)(_Text)


def _unsourced(figures: list[Figure], reply: str, chat: Chat, most: int | None) -> list[Figure]:
    """Those that the latest `most` sources neither give in another spelling, nor lead to."""
    if not figures:
        return []
    said, *sources = (_read(text, chat.settings.reader) for text in (reply, *dict.fromkeys(islice(_shown(chat), most))))
    left = []
    if amounts := [one for one in figures if one.kind == "amount"]:
        numbers = set().union(*(_numbers_in(source.original) for source in sources))
        left = underived(amounts, numbers, chat.settings.reader.figures(reply))
    if left:
        stated = said.figures + [one for source in sources for one in source.figures + source.rates]
        left = underived(left, set().union(*(source.terms for source in sources)), stated)
    left += [one for one in figures if one.kind == "date" and not _has_date(one.days, said, sources, chat)]
    left += [one for one in figures if one.kind not in ("amount", "date") and not _is_respelt(one, sources)]
    return sorted(left, key=lambda one: one.start)


def _is_respelt(figure: Figure, sources: list[_Text]) -> bool:
    if figure.kind == "link":  # it is given whole, or is a given link with a given id in it
        link = re.sub(r"^(?:https?://)?(?:www\.)?", "", unquote(figure.text).lower()).partition("#")[0].rstrip("/")
        given = unquote(" ".join(source.text for source in sources)).lower().replace("\\/", "/")
        parts = [part for part in re.split(r"([\w-]*\d[\w-]*)", link[:200]) if part.strip("/")]
        host, _, path = link.partition("/")
        return all(part in given for part in parts) or (host in given and f"/{path}" in given)
    parts = [_plain(figure.text)]
    if figure.kind == "phone number":
        parts = [parts[0][-7:]]  # which are the same with or without its country
    elif figure.kind == "reference":  # "ORD-48213" for order 48213, and "HAT069-based" for HAT069
        parts = re.findall(r"\d{4,}", figure.text) or re.findall(r"[a-z]*\d[a-z\d]*", figure.text.lower())
    return all(any(part in source.plain for source in sources) for part in parts)


def _has_date(days: tuple[Day, ...], reply: _Text, sources: list[_Text], chat: Chat) -> bool:
    """A source gives it, or its day of the month, or the length of time to it from today or from another date."""
    reader, lexicon = chat.settings.reader, chat.settings.words.lexicon("unit:", "relative_days")
    asked, days_of_month = _read(" ".join(turn.user for turn in chat.turns[-3:]), reader), {day for _, day in days}
    if any(count in days_of_month for count, _ in asked.counts):  # "on the 27th"
        return True
    given: set[Day] = set()
    for source in sorted(sources, key=lambda source: len(source.original)):  # the quickest to read first
        given |= source.days
        if len(given) > _MOST_DAYS or not given.isdisjoint(days):
            return True
    today = {day for one in reader.figures(chat.conversation.system_prompt or "") for day in one.days}
    if not chat.trace.absent & Needs.TIMES:
        today.add(_day_at(chat.traces.tree.start[chat.trace.start] / 1e6))
    is_soon = not (today or given) or shifted(days, range(15)) & today or shifted(days, (1, 7)) & given
    if is_soon and "relative_days" in lexicon.tags(tokens(asked.in_digits)):  # "next Friday"
        return True
    counts = [one for text in (reply, *sources) for one in text.counts]
    if any(count in days_of_month and "day" in near for count, near in counts):  # "billing_day": 15
        return True
    lengths = {length for count, near in counts for unit in lexicon.tags(near) for length in days_in(count, unit)}
    return bool(shifted(days, {0, *lengths}) & (today | given))


def _day_at(seconds: float | str) -> Day:
    return time.gmtime(float(seconds))[1:3]


def _plain(text: str) -> str:
    return "".join(tokens(text)).replace("'", "")


def _unescaped(text: str) -> str:
    """For JSON, in which some agents also answer."""
    return _ESCAPE.sub(lambda found: chr(int(found[1] or "20", 16)), text) if "\\" in text else text


def _readable(text: str) -> str:
    """With spaces in its lists of numbers too, so that `[12,500]` is two."""
    return _unescaped(_NUMBERS_LISTED.sub(lambda found: found[0].replace(",", ", "), text))


@lru_cache(maxsize=512)
def _numbers_in(text: str) -> set[float]:
    return {value for digits in set(_NUMBER.findall(_readable(text))) for value in readings(digits.rstrip(".,"))}
