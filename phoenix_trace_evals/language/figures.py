"""The links, contacts, references, amounts and dates that a text holds, however they are written."""

import re
import unicodedata
from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import Literal

import msgspec

from ..patterns import Literals, regex
from .text import tokens
from .vocabulary import Vocabulary

Kind = Literal["link", "email address", "phone number", "reference", "amount", "date", "number", "percentage"]
Day = tuple[int, int]  # the month, and the day of it

_EDGE = "A-Za-z0-9"
_IN_A_LINK = "[!#-&+-;=?-Z_a-z~]"
_DAY = r"(?:3[01]|[12]\d|0?[1-9])"
_MONTH = r"(?:1[0-2]|0?[1-9])"
_DIALLED = r"(?:\d{1,8}|\(\d{1,5}\))"  # a part of a phone number
_FIGURE = regex(
    rf"""(?<![{_EDGE}])(?:
      (?P<link>(?:https?://|www\.){_IN_A_LINK}{{3,500}})
    | (?<![._+-])(?P<email>[{_EDGE}._+-]{{1,64}}+@[{_EDGE}-]{{1,63}}(?:\.[{_EDGE}-]{{1,63}}){{1,5}})
    | (?=[\d(+])(?:
        (?P<date>\d{{4}}[-/.]{_MONTH}[-/.]{_DAY}(?!\d)(?:T[\d:.+-]{{5,30}}Z?)? | {_MONTH}\ ?[月월]\ ?{_DAY}\ ?[日号일]
          | {_DAY}[-/.]{_DAY}[-/.](?:19|20)\d\d(?!\d) | (?<!/)(?=\d\d/\d\d){_DAY}/{_MONTH}(?:/\d\d)?(?![\d/]))
      | \d\d?:\d\d(?::\d\d)?  # a time of day, which is passed over
      | (?P<phone>(?:\+\d{{1,3}}[ .-]?{_DIALLED}|(?=[(0]|\d{{3}}-|1-|8\ 800){_DIALLED})
          (?:[ .-](?!\d\b){_DIALLED}){{2,5}} | \+\d{{9,14}} | 1[5-8](?:44|66|77|88|99)-\d{{4}})(?!\d)
      | (?P<number>\d{{1,3}}(?:[ ']\d{{3}}(?!\d)){{1,4}}(?:[.,]\d\d?)?|\d{{1,20}}(?:[.,]\d{{1,12}}){{0,4}})
          (?![\d_]|-?[A-Z]{{1,9}}\d))
    | (?<![_-])(?P<code>(?=[A-Za-z_-]{{0,30}}+\d)[{_EDGE}]{{1,40}}(?:[_-][{_EDGE}]{{1,40}}){{0,6}})
    | (?P<site>[a-z][a-z0-9-]{{1,40}}(?:\.[a-z0-9-]{{2,40}}){{0,3}}\.[a-z]{{2,7}}/[a-z]{_IN_A_LINK}{{1,200}})
    ) | \s  # which ends the search of a word""",
    re.VERBOSE,
)
# Every figure holds one of these signs. They become "0", and what cannot open a figure a space, for a quick search.
_SIGNS = re.sub(rb"[^\w.:(+-]", b" ", re.sub(rb"[\d@/]", b"0", bytes(range(256))))
_A_SIGN, _A_SPACE = b"0 "
_FULL_WIDTH = "０１２３４５６７８９＠％＄￥"
_LOOK_ALIKES = {"\u00a0": " ", "\u202f": " ", "\u2009": " ", "\u2011": "-"}
_RARE_SIGNS = Literals(["www.", *_FULL_WIDTH, *_LOOK_ALIKES])  # one search for all saves a pass for each
# "1. Mai" is a date, and "1. May 20" an item of a list.
_MONTH_AFTER = regex(r"(?:st|nd|rd|th|er|[oº°]|-?го|\.(?! May| \w{3,12} \d\d?\b))?[ -](?:[a-z]{2} )?([^\W\d_]{3,12})")
_ANOTHER_DAY = regex(r" \d\d?\b(?!:)")
_WORD_AFTER = regex(r"(?:,[-–])? ?([万萬만千천億亿억]|[^\W\d_]{1,12}+|[^\w\s])")
_UNIT_AFTER_SCALE = regex(r"\.? ?(?:de |di )?([^\W\d_]{1,12}|\S)")
_LAST_WORD = regex(r"(?s).*(?:\b([^\W\d_]{2,12}+)\.?|([^\w\s.]))\Z")
_LARGER_PART = regex(r"(\d{1,4})([万萬만千천億亿억]) ?\Z")
_LEAD = 18  # how many characters before a number may say what it is
_SHORTEST_PHONE, _SHORTEST_REFERENCE = 8, 5
_IN_A_REFERENCE = regex(r"\d{4}|[A-Z]\d{3}|[A-Z]\d+[A-Z]+\d|\d[A-Z]+\d+[A-Z]|^[A-Z]{2,3}\d\d?[A-Z]{2,3}$")


class Figure(msgspec.Struct, gc=False):
    kind: Kind
    text: str
    start: int
    values: tuple[float, ...] = ()  # "1.250" is two numbers, depending on the country
    days: tuple[Day, ...] = ()  # and "03/04/2027" two dates
    scale: int = 1  # a million in "4.2 million"


class _Word(msgspec.Struct, gc=False):
    """One that stands beside a number."""

    text: str = ""
    month: int = 0
    currency: str = ""  # the part of it that names one
    is_a_currency_sign: bool = False  # as $ and USD are, which may come before their amount, and "dollars" is not
    is_a_scale: bool = False  # "million"


class Figures:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self._listed = vocabulary.entry
        # A chat's every turn looks back over the same texts.
        self.of, self.in_digits = lru_cache(maxsize=512)(self._in), lru_cache(maxsize=512)(self._in_digits)
        self._meaning, self._ending = (
            lru_cache(maxsize=4096)(self._meaning_of),
            lru_cache(maxsize=4096)(self._last_word),
        )

    def _in_digits(self, text: str) -> str:
        """The text with "twenty five" as 25, and "五百" as 500."""

        def total(found: re.Match[str]) -> str:
            parts: list[int] = []
            for value in (self._numbers.get(one.lower(), 0) for one in re.findall(word, found[0])):
                smaller = [part for part in parts if part < value and value % 10 == 0]
                parts = [*parts[: len(parts) - len(smaller)], value * (sum(smaller) or 1)]
            return str(sum(parts))

        spelt = [rf"\b{one}\b" for one in self._numbers.keys() & tokens(text) if len(one) > 1]
        spelt += [] if text.isascii() else self._unspaced_numbers.found_in(text)
        word = f"(?i:{'|'.join(sorted(set(spelt), reverse=True))})"
        return re.sub(rf"(?<!\d)(?<!\d ){word}(?:(?:[ -]| and | [ye] )?{word}){{0,9}}", total, text) if spelt else text

    @cached_property
    def _numbers(self) -> dict[str, int]:
        rows = map(str.split, self._listed("numbers"))
        return {word: int(row[0]) for row in rows if row[0].isdecimal() for word in row[1:]}

    @cached_property
    def _unspaced_numbers(self) -> Literals:
        return Literals(word for word in self._numbers if word >= "\u3040")

    @cached_property
    def _months(self) -> dict[str, int]:
        return {name: at % 12 + 1 for at, names in enumerate(self._listed("months")) for name in names.split()}

    @cached_property
    def _currencies(self) -> set[str]:
        return set(map(str.lower, self._listed("currencies")))

    def _in(self, text: str) -> list[Figure]:
        figures = []
        if has_a_rare_sign := bool(_RARE_SIGNS.found_in(text)):
            text = _in_usual_characters(text)
        signs = text.encode("ascii", "replace").translate(_SIGNS)
        for found in _matches(text, signs.replace(b"www.", b"www0") if has_a_rare_sign else signs):
            kind, whole, start = found.lastgroup, found[0], found.start()
            if kind == "number":
                figures.append(self._number(text, whole, start))
            elif kind == "code" and len(whole) >= _SHORTEST_REFERENCE and _IN_A_REFERENCE.search(whole):
                figures.append(Figure("reference", whole, start))
            elif kind == "date":
                figures.append(Figure("date", whole, start, days=_days(whole)))
            elif kind in ("link", "site"):
                figures.append(Figure("link", whole.rstrip(".,;:!?_"), start))
            elif kind == "email":
                figures.append(Figure("email address", whole, start))
            elif kind == "phone" and sum(map(str.isdigit, whole)) >= _SHORTEST_PHONE:
                figures.append(Figure("phone number", whole, start))
        return figures

    def _number(self, text: str, digits: str, start: int) -> Figure:
        """The words on either side of a number say what it is."""
        number = Figure("number", digits, start, readings(digits))
        after = _WORD_AFTER.match(text, start + len(digits))
        if after and self._meaning(after[1]).is_a_scale:
            after = self._scale(number, after)
        if not text.isascii():
            self._add_larger_parts(number, text)
        start, end = number.start, number.start + len(number.text)
        lead = text[max(start - _LEAD, 0) : start].removesuffix(" ").removesuffix(" the")
        before = self._ending(lead.rpartition(" ")[2])
        if after and after[1] == "%":
            number.kind, end = "percentage", after.end()
        elif before.is_a_currency_sign:
            number.kind, start = "amount", text.rfind(before.text, 0, start)
        elif after and (currency := self._meaning(after[1]).currency):
            number.kind, end = "amount", after.start(1) + len(currency)
        elif end - start <= 2 and 1 <= number.values[0] <= 31:
            return self._date(number, text, before) or number
        else:
            number.kind = _kind_by_digits(number.text, before.text)
        number.text, number.start = text[start:end], start
        return number

    def _date(self, day: Figure, text: str, before: _Word) -> Figure | None:
        start, end, month = day.start, day.start + len(day.text), before.month
        after = _MONTH_AFTER.match(text, end)
        # In "May 28 to June 3", the month after the number has a day of its own.
        if after and (later := self._meaning(after[1]).month) and not (month and _ANOTHER_DAY.match(text, after.end())):
            month, end = later, after.end()
        elif month:
            start = text.rfind(before.text, 0, start)
        return Figure("date", text[start:end], start, days=((month, int(day.values[0])),)) if month else None

    def _scale(self, number: Figure, word: re.Match[str]) -> re.Match[str] | None:
        """Take in the "million" of "4.2 million euros", and return the word after it."""
        unscaled = number.values if word[1].isascii() else ()  # a table may be in millions
        number.text, number.scale = number.text + word[0], self._numbers[word[1].lower()]
        number.values = tuple(value * number.scale for value in number.values) + unscaled
        return _UNIT_AFTER_SCALE.match(word.string, word.end())

    def _add_larger_parts(self, number: Figure, text: str) -> None:
        """The "2千" of "1万2千" is 12,000."""
        while larger := _LARGER_PART.search(text, max(number.start - 6, 0), number.start):
            number.values = (number.values[0] + int(larger[1]) * self._numbers[larger[2]], *number.values)
            number.text, number.start = larger[0] + number.text, larger.start()

    def _last_word(self, text: str) -> _Word:
        return self._meaning(found[1] or found[2]) if (found := _LAST_WORD.match(text)) else _Word()

    def _meaning_of(self, word: str) -> _Word:
        currency, month = self._currency_in(word), self._months.get(word) or self._months.get(word.lower(), 0)
        is_a_sign = bool(currency) and not (word.islower() or word.istitle())
        return _Word(word, month, currency, is_a_sign, self._numbers.get(word.lower(), 1) >= 1000)

    def _currency_in(self, word: str) -> str:
        if word[0] >= "\u3040":  # the next word follows with no space
            return next((word[:length] for length in (3, 2, 1) if word[:length] in self._currencies), "")
        return word if word.lower() in self._currencies or unicodedata.category(word[0]) == "Sc" else ""


def _kind_by_digits(digits: str, before: str) -> Kind:
    if len(digits) == len("800 123 456") and digits[3::4] == "  " and digits >= "6":
        return "phone number"
    is_long = len(digits) >= _SHORTEST_REFERENCE - (before in ("#", "№", "No"))
    return "reference" if is_long and digits.isdigit() else "number"


def _matches(text: str, signs: bytes) -> Iterator[re.Match[str]]:
    """Only the words that hold a sign are searched, which in prose is a small part."""
    end = 0
    while (at := signs.find(_A_SIGN, end)) >= 0:
        end = max(end, signs.rfind(_A_SPACE, end, at) + 1)
        while end <= at:
            if not (found := _FIGURE.search(text, end)):
                return
            end = found.end()
            yield found


def readings(digits: str) -> tuple[float, ...]:
    if digits.isdigit():
        return (float(digits),)
    *groups, last = re.split(r"[., ']", digits)
    whole, decimal = float("".join((*groups, last))), float(f"{''.join(groups)}.{last}")
    return (whole, decimal) if len(last) == 3 and groups != ["0"] else (decimal,)


def _in_usual_characters(text: str) -> str:
    if any(map(text.__contains__, _FULL_WIDTH)):
        return unicodedata.normalize("NFKC", text).replace("\u2010", "-")
    for odd, usual in _LOOK_ALIKES.items():
        text = text.replace(odd, usual)
    return text


@lru_cache(maxsize=512)
def _days(date: str) -> tuple[Day, ...]:
    a, b = [int(part) for part in re.findall(r"\d+", date) if len(part) <= 2][:2]
    is_month_first = date[:4].isdigit() or not date.isascii()
    return ((a, b),) if is_month_first else ((a, b), (b, a))
