"""A figure has a source if it was copied, respelt or worked out. Each test costs more, and is needed less often."""

import re
import time
from collections.abc import Iterator
from functools import lru_cache, reduce
from itertools import islice
from urllib.parse import unquote

import msgspec

from phoenix_trace_evals import Message, Needs, NotChecked, Severity, quote
from phoenix_trace_evals.engine.turns import Chat, turn_rule
from phoenix_trace_evals.language.figures import Day, Figure, readings
from phoenix_trace_evals.language.reader import Reader
from phoenix_trace_evals.language.text import name_tokens, normalise, tokens
from phoenix_trace_evals.language.vocabulary import ENGLISH
from phoenix_trace_evals.model.needs import why_not_checked
from phoenix_trace_evals.model.targets import plain
from phoenix_trace_evals.patterns import regex

from .derivations import MOST_TERMS, lengths_of, shifted, underived

_SOURCES = Needs.PROMPTS | Needs.RESULTS | Needs.RETRIEVALS | Needs.TOOL_CALLS | Needs.MESSAGES
_MOST_FIGURES, _MOST_DAYS, _MOST_PROMPTS = 1000, 100, 20
_LATEST = 400  # how many texts a plain search goes back
_LONG_CHAT, _MOST_SEARCHES = 101, 20  # a long chat gets only so many searches of all that went before
_LABEL = 28  # how many characters before a figure may say what it is

# One that stands alone, and is no part of an id, a date or a time, nor the number of a list's item.
_NUMBER = regex(
    r"[0-9](?<![0-9A-Za-z_.#/].)(?<!\w[-+].)(?<!\d:.)(?!(?<=\n.)\. |[0-9a-f]{7}-)[0-9.,]{0,20}+(?![-:/_]\d)"
)
_RATE = regex(r"(?i)(?:percent|pct|rate|tax|vat|discount)\w{0,20}\W{1,4}(\d\d?(?:\.\d\d?)?)\b")
_SHORT_DATE = regex(r"(?<![\d.])(\d\d?)[./-](\d\d?)(?!\d)|\b20\d\d(\d\d)(\d\d)\b")
_EPOCH_SECONDS = regex(r"\b([1-3]\d{9})(?:\d{3})?\b")
_ESCAPE = regex(r"\\(?:u([0-9a-ce-f][0-9a-f]{3}|d[0-7][0-9a-f]{2})|[nt])")
_NUMBERS_LISTED = regex(r"\[[\d.,-]++\]")
_UUID = regex(r"\b[0-9a-f]{8}-[0-9a-f-]{27}")
_BASE64 = regex(r"(?<![A-Za-z0-9+/])[A-Za-z0-9+/]{1000,}+")


class _Memory(msgspec.Struct):
    """What a trace's turns leave for its later ones."""

    checked: set[str] = set()  # a figure is checked only where it first appears
    numbers: set[float] = set()  # those met so far in its sources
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
    if not _has_sources(chat) or chat.is_coding:
        return
    for message in chat.replies:
        reply = _unescaped(message.text)
        if not (doubtful := _not_copied(reply, chat)) or chat.cues(chat.turn.user, "samples"):
            continue
        chat.kept.searches += len(chat.turns) > _LONG_CHAT
        if chat.kept.searches > _MOST_SEARCHES:
            raise NotChecked(f"over {_MOST_SEARCHES} replies of a long conversation have figures with no source nearby")
        claims = [one for one in doubtful if _is_a_claim(one, reply, chat)]
        invented = claims and _unsourced(claims, reply, chat)
        if invented and not any(call.role == "shell" for call in chat.calls()):  # which may have worked anything out
            if chat.trace.absent & Needs.PROMPTS:
                raise NotChecked(why_not_checked(Needs.PROMPTS, 0))
            chat.need_all(_SOURCES)
            if any(figure.days for figure in invented):  # a source may give it in words that we lack
                chat.need_language()
            for figure in invented:
                yield message, f'nothing in the conversation gives the {figure.kind} "{quote(figure.text)}"'


def _has_sources(chat: Chat) -> bool:
    """An assistant with nothing to look in answers from what it knows."""
    lookups = (turn.tool_calls or turn.retrievals for turn in chat.turns[:-100:-1])
    return bool(chat.kept or any(lookups) or chat.conversation.tools)


def _shown(chat: Chat) -> Iterator[str]:
    """The texts that the agent had seen before this turn's replies, the latest first."""
    for turn in reversed(chat.turns):
        if turn is not chat.turn:
            for message in turn.messages:
                yield message.text
        for call in reversed(turn.tool_calls):
            is_a_report = call.delegated and call.span_id and isinstance(call.value, str)
            if call.role != "answer" and not is_a_report:  # which only carry an agent's words
                yield f"{call.arguments} {call.result} {call.error}"
        for search in turn.retrievals:
            yield from search.contents
        yield turn.user
    yield from chat.trace.context
    yield from filter(None, (chat.conversation.user_id, *chat.conversation.tools.values()))


def _not_copied(reply: str, chat: Chat) -> list[Figure]:
    """The reply's new figures, less those that a plain search finds and the amounts that follow from what it met."""
    stated = chat.settings.reader.figures(reply)
    if not (figures := {one.text: one for one in stated if one.kind not in ("number", "percentage")}):
        return []
    if len(figures) > _MOST_FIGURES:
        raise NotChecked(f"a reply has over {_MOST_FIGURES:,} figures")
    memory = chat.kept = chat.kept or _Memory()
    new = _not_shown([one for text, one in figures.items() if text not in memory.checked], chat)
    memory.checked.update(figures)
    return underived(new, memory.numbers, stated) if new else []


def _not_shown(figures: list[Figure], chat: Chat) -> list[Figure]:
    """It goes back only until each is found."""
    numbers = chat.kept.numbers
    amounts = [one for one in figures if one.kind == "amount" and numbers.isdisjoint(one.values)]
    others = [(_as_tools_give_it(one), one) for one in figures if one.kind != "amount"]
    for text in islice(_shown(chat), _LATEST):
        if len(numbers) > MOST_TERMS:
            amounts = []  # any would seem to follow from so many
        if not (amounts or others):
            return []
        if amounts:
            numbers |= _numbers_in(text)
            amounts = [one for one in amounts if numbers.isdisjoint(one.values)]
        if others:
            others = [(given, one) for given, one in others if given not in text and one.text not in text]
    return amounts + [one for _, one in others]


def _as_tools_give_it(figure: Figure) -> str:
    return "-{:02}-{:02}".format(*figure.days[0]) if figure.days else figure.text


def _is_a_claim(figure: Figure, reply: str, chat: Chat) -> bool:
    """Unlike an example, a date in history, or a name such as SHA256 that nothing calls a reference."""
    before = reply[max(figure.start - _LABEL, 0) : figure.start]
    language = chat.read(reply).language or ENGLISH
    cues = chat.settings.reader.lexicon(language, "examples", "detail:id", "identifiers", "thing:").tags(tokens(before))
    if "examples" in cues:
        return False
    if figure.kind == "reference" and re.fullmatch(r"[A-Za-z]*\d+|[A-Z]+\d\d?[A-Z]+", figure.text):
        is_marked = before.rstrip().endswith(("#", "№") if figure.values else ("#", ":", "(", "**"))
        return is_marked or bool(cues - {"thing:money", "thing:fee"})
    is_history = figure.days and re.search(r"\b1\d{3}(?!\d)", before[-7:] + reply[figure.start :][:24])
    return not is_history or bool(chat.turn.tool_calls or chat.turn.retrievals)


def _unsourced(figures: list[Figure], reply: str, chat: Chat) -> list[Figure]:
    """Those that the sources neither give in another spelling nor lead to."""
    # An image in base64 states nothing, and holds nearly any short number. The quickest to read come first.
    sources = [_BASE64.sub(" ", _readable(text)) for text in sorted({*_shown(chat), *_prompted(chat)}, key=len)]
    amounts, dates = ([one for one in figures if one.kind == kind] for kind in ("amount", "date"))
    others = [one for one in figures if one.kind not in ("amount", "date")]
    left = _not_respelt(others, sources) if others else []
    left += _unsourced_dates(dates, reply, sources, chat) if dates else []
    left += _unsourced_amounts(amounts, reply, sources, chat.settings.reader) if amounts else []
    return sorted(left, key=lambda one: one.start)


def _prompted(chat: Chat) -> Iterator[str]:
    """The prompts behind this turn's replies, its subagents' too, less what those agents had said earlier in it.

    A chain may put documents or a profile into a later prompt, and record them nowhere else.
    """
    calls = [llm for llm in chat.trace.llm_calls if llm.turn == chat.number]
    said: list[str] = []
    for llm in [llm for llm in calls[:-1] if llm.text][-_MOST_PROMPTS:] + calls[-1:]:
        for text in chat.traces.prompt(llm.position):
            yield reduce(lambda rest, words: rest.replace(words, " "), said, text)
        said += [llm.text.strip()] if " " in llm.text.strip() else []


def _not_respelt(figures: list[Figure], sources: list[str]) -> list[Figure]:
    bare = " ".join(plain(normalise(text)) for text in sources)
    links = unquote(" ".join(sources)).lower().replace("\\/", "/")
    return [one for one in figures if not (_has_link(links, one.text) if one.kind == "link" else _has_id(bare, one))]


def _has_link(sources: str, link: str) -> bool:
    """It is given whole, or is a given link with a given id in it."""
    link = re.sub(r"^(?:https?://)?(?:www\.)?", "", unquote(link).lower()).partition("#")[0].rstrip("/")
    parts = [part for part in re.split(r"([\w-]*\d[\w-]*)", link[:200]) if part.strip("/")]
    host, _, path = link.partition("/")
    return all(part in sources for part in parts) or (host in sources and f"/{path}" in sources)


def _has_id(sources: str, figure: Figure) -> bool:
    if figure.kind == "reference":  # "ORD-48213" for order 48213, and "HAT069-based" for HAT069
        parts = re.findall(r"\d{4,}", figure.text) or re.findall(r"[a-z]*\d[a-z\d]*", figure.text.lower())
        return all(part in sources for part in parts)
    # A phone number's last digits are the same with or without its country.
    return plain(figure.text)[-7 if figure.kind == "phone number" else 0 :] in sources


def _unsourced_amounts(amounts: list[Figure], reply: str, sources: list[str], reader: Reader) -> list[Figure]:
    """Unlike the plain search, this reads numbers in words, in millions and in cents, and rates."""
    sources = [_UUID.sub(" ", text) for text in sources]  # or its digits would give other terms in each run
    stated = [one for text in sources for one in reader.figures(reader.in_digits(text))]
    terms = {value for one in stated if one.kind != "percentage" for value in one.values[:1]}
    terms |= {value / 100 for text in sources if "cents" in text.lower() for value in _numbers_in(text)}
    rates = " ".join(f"{rate}%" for text in sources for rate in _RATE.findall(text))
    return underived(amounts, terms, stated + reader.figures(f"{reader.in_digits(reply)} {rates}"))


def _unsourced_dates(dates: list[Figure], reply: str, sources: list[str], chat: Chat) -> list[Figure]:
    """A source may give a date, its day of the month, or the length of time to it from today or from another date."""
    reader, lexicon = chat.settings.reader, chat.settings.words.lexicon("unit:", "relative_days")
    asked = reader.in_digits(" ".join(turn.user for turn in chat.turns[-3:]))
    dates = _on_other_days(dates, {count for count, _ in _counts_in(asked, reader)})  # "on the 27th"
    given: set[Day] = set()
    for text in sources:
        given |= _days_in(text, reader)
        if len(given) > _MOST_DAYS or not (dates := [one for one in dates if given.isdisjoint(one.days)]):
            return []
    today = {day for one in reader.figures(chat.conversation.system_prompt or "") for day in one.days}
    today |= set() if chat.trace.absent & Needs.TIMES else {_day_at(chat.traces.tree.start[chat.trace.start] / 1e6)}
    if "relative_days" in lexicon.tags(tokens(asked)):  # "next Friday"
        soon = shifted(today, range(15)) | shifted(given, (1, 7))
        dates = [one for one in dates if soon and soon.isdisjoint(one.days)]
    counts = {one for text in (reply, *sources) for one in _counts_in(text, reader)} if dates else set()
    lengths = {length for count, near in counts for unit in lexicon.tags(near) for length in lengths_of(count, unit)}
    dates = _on_other_days(dates, {count for count, near in counts if "day" in near})  # "billing_day": 15
    return [one for one in dates if shifted(one.days, {0, *lengths}).isdisjoint(today | given)]


def _on_other_days(dates: list[Figure], days_of_month: set[int]) -> list[Figure]:
    return [one for one in dates if all(day not in days_of_month for _, day in one.days)]


@lru_cache(maxsize=512)
def _days_in(text: str, reader: Reader) -> set[Day]:
    days = {day for figure in reader.figures(reader.in_digits(text)) for day in figure.days}
    for a, b in (map(int, filter(None, found)) for found in _SHORT_DATE.findall(text)):
        days |= {(a, b), (b, a)}
    return days | shifted(map(_day_at, _EPOCH_SECONDS.findall(text)), (0, 1))


def _counts_in(text: str, reader: Reader) -> Iterator[tuple[int, tuple[str, ...]]]:
    """The numbers that could be lengths of time, each with the words around it."""
    for one in reader.figures(text := reader.in_digits(text)):
        if one.kind == "number" and one.values[0] in range(400):
            yield int(one.values[0]), name_tokens(text[max(one.start - 24, 0) : one.start + 24].replace("__", " "))


def _day_at(seconds: float | str) -> Day:
    return time.gmtime(float(seconds))[1:3]


def _unescaped(text: str) -> str:
    """For JSON, in which some agents also answer."""
    return _ESCAPE.sub(lambda found: chr(int(found[1] or "20", 16)), text) if "\\" in text else text


def _readable(text: str) -> str:
    """With spaces in its lists of numbers too, so that `[12,500]` is two."""
    return _unescaped(_NUMBERS_LISTED.sub(lambda found: found[0].replace(",", ", "), text))


@lru_cache(maxsize=512)
def _numbers_in(text: str) -> set[float]:
    return {value for digits in set(_NUMBER.findall(_readable(text))) for value in readings(digits.rstrip(".,"))}
