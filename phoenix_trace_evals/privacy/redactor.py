"""Trace text and values with a placeholder, such as `[email]`, in place of each secret and personal detail."""

import json
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import Any

from ..patterns import Literals, regex
from ..values import hex_digest, printable
from .credentials import credentials
from .labels import kind_of_field, labelled_values
from .personal import identity, personal_details
from .search import Found, plain

# How far past a cut the text is read, and then to the end of a word, since a value may be known only by how it ends.
_MARGIN = 48
_REST_OF_WORD = regex(r"\S{0,400}")
_LONGEST_CACHED = 1000
# These fields hold what the field above them names, and so does every field under a name for several secrets.
_VAGUE_FIELDS = {"value", "number", "code", "home", "work", "office", "primary", "day", "month", "year"}
_SEVERAL_SECRETS = {"cookies", "secrets", "passwords", "api_keys"}
_NAME, _DIGIT = regex(r"[\w-]{1,40}"), regex(r"\d")
_IDENTIFIER, _CAPITALISED = regex(r"[!-~]{0,80}"), regex(r"(?:[A-Z]'?[a-z]+[._-]?){1,4}")
_DIGEST = regex(r"(?:^| )#([0-9a-f]{8})$")
_LAST_VALUE = regex(r"[\d\s()+.-]{0,40}\S{0,200}$")
_PLACEHOLDER = regex(r"\[[a-z ]{2,10}(?: \d+)?\]")
# Shorter values, and plain words, turn up by chance in other text.
_SHORTEST_REMEMBERED, _LONGEST_REMEMBERED, _LONGEST_CHANCE_WORD = 4, 200, 8
_FEWEST_DIGITS = {"phone": 7, "card": 12, "account": 6, "id": 3}


class Redactor:
    """Numbers its placeholders, as in `[email 2]`, so that a reader can follow a detail through a trace.

    `patterns` are the user's own. A value that a label gives away somewhere in `context` is hidden wherever it occurs.
    """

    def __init__(
        self, patterns: Iterable[str | re.Pattern[str]] = (), context: Any = None, *, numbers_secrets: bool = False
    ) -> None:
        self._numbers_secrets = numbers_secrets
        self._patterns = [re.compile(pattern) for pattern in patterns]
        self._numbers: dict[str, dict[str, int]] = {}
        self._found: dict[str, list[Found]] = {}
        known = {text: kind for text, kind in self._private_in(context, "") if _is_distinctive(text)}
        self._known, self._kinds = Literals(known), list(known.values())

    def text(self, text: str) -> str:
        found = self._find(text)
        if self._patterns or self._kinds:
            own = (one for pattern in self._patterns for one in pattern.finditer(text) if one[0])
            found = [*(Found(*one.span(), "private") for one in own), *found, *self._repeats_in(text)]
        if not found:
            return text
        pieces, done = [], 0
        for start, end, kind, value in sorted(found, key=lambda one: (one.start, -one.end)):
            if start >= done:
                pieces += [text[done:start], self._placeholder(kind, value or plain(text[start:end]))]
            done = max(done, end)
        return "".join([*pieces, text[done:]])

    def value(self, value: Any, field: str = "") -> Any:
        """Text, or parsed JSON, whose shape is kept. A field's name can show what its bare value is."""
        if isinstance(value, dict):
            hidden: dict[str, Any] = {}
            for name, (meaning, item) in zip(value, _named(value, field), strict=True):
                key = self.text(str(name))
                hidden[f"{key} ({len(hidden) + 1})" if key in hidden else key] = self.value(item, meaning)
            return hidden
        if isinstance(value, list | tuple):
            return [self.value(item, meaning) for meaning, item in _named(value, field)]
        if value is None or isinstance(value, bool) or value == "":
            return value
        text = str(value)
        if kind := "private" if self._matches_with_name(field, value) else _kind_by_name(field, text):
            return self._placeholder(kind, text)
        redacted = self.text(text)
        return value if redacted == text else redacted

    def _find(self, text: str) -> list[Found]:
        if text not in self._found:
            self._found[text] = _find_in_long(text) if len(text) > _LONGEST_CACHED else _find_in_short(text)
        return self._found[text]

    def _private_in(self, value: Any, field: str) -> Iterator[tuple[str, str]]:
        if isinstance(value, dict | list | tuple):
            for meaning, item in _named(value, field):
                yield from self._private_in(item, meaning)
        elif value is not None and not isinstance(value, bool):
            text = str(value)
            yield from ((text[one.start : one.end], one.kind) for one in self._find(text) if one.kind != "email")
            if kind := _kind_by_name(field, text):
                yield text, kind

    def _repeats_in(self, text: str) -> Iterator[Found]:
        for number, start, end in self._known.places_in(text):
            around = text[max(start - 1, 0) : start] + text[end : end + 1]
            if end - start > _LONGEST_CHANCE_WORD or not any(one.isascii() and one.isalnum() for one in around):
                yield Found(start, end, self._kinds[number])

    def _matches_with_name(self, field: str, value: Any) -> bool:
        """A user's pattern may span a field's name and its value, as they were before the JSON was parsed."""
        if not field or not self._patterns:
            return False
        name, written = json.dumps(field, ensure_ascii=False), json.dumps(value, ensure_ascii=False, default=str)
        spellings = (f"{name}: {written}", f"{name}:{written}", f"{field!r}: {value!r}")
        return any(
            not (pattern.search(field) or pattern.search(str(value))) and any(map(pattern.search, spellings))
            for pattern in self._patterns
        )

    def _placeholder(self, kind: str, value: str) -> str:
        seen = self._numbers.setdefault(kind, {})
        same = value if kind in ("email", "private", "secret") else identity(kind, value)
        number = seen.setdefault(same, len(seen) + 1)
        return "[secret]" if kind == "secret" and (number == 1 or not self._numbers_secrets) else f"[{kind} {number}]"


class _Unnumbered(Redactor):
    """Keeps nothing from one text to the next."""

    def _find(self, text: str) -> list[Found]:
        return _find(text) if len(text) > _LONGEST_CACHED else _find_in_short(text)

    def _placeholder(self, kind: str, value: str) -> str:
        return f"[{kind}]"


def redact(text: str) -> str:
    """The whole text. Different details get the same placeholder, so compare and group by the raw text."""
    return _UNNUMBERED.text(text)


def redact_value(value: Any, field: str = "") -> Any:
    """As `redact`, for parsed JSON or the value of the named field."""
    return _UNNUMBERED.value(value, field)


def redact_both(a: Any, b: Any, field: str = "") -> tuple[Any, Any]:
    """Two texts or values that are shown side by side. Details that differ get different placeholders."""
    redactor = Redactor(numbers_secrets=True)
    return redactor.value(a, field), redactor.value(b, field)


def without_cut_value(text: str) -> str:
    """For text that was cut before it could be redacted: half an address or a number is not recognised as one."""
    return _LAST_VALUE.sub(" …", text, count=1)


def quote(text: object, limit: int = 120) -> str:
    """Trace text fit for a message: one line, no secrets or personal details, and cut with `…` if it is long."""
    whole, read = str(text), limit + _MARGIN + 1
    # Redact before cutting, since half a key no longer looks like one.
    while len(line := " ".join(redact(_start_of(whole, read)).split())) < limit + _MARGIN and read < len(whole):
        read *= 2
    line = printable(line)
    return line if len(line) <= limit else line[: limit - 1].rstrip() + "…"


def distinct_name(text: str, limit: int = 120) -> str:
    """As `quote`, but different texts stay different: one that has lost anything ends in its digest."""
    name = quote(text, limit)
    return name if name == text else f"{name} #{digest(text)}"


def stand_in(text: str) -> str:
    """For a file that people commit, or an alert: an id, a path or a choice stays, and a digest stands for the rest.

    Names and addresses cannot be recognised, so whatever could be a person's own words is left out.
    """
    is_code = _IDENTIFIER.fullmatch(text) and not _CAPITALISED.fullmatch(text) and redact(text) == text
    return text if is_code else f"#{digest(text)}"


def digest(text: str) -> str:
    """Stands for text that must be matched later and not be kept. Files that people commit hold these."""
    return hex_digest(text)[:8]


def digest_in(name: str) -> str:
    """The digest of the text that a `distinct_name` or a `stand_in` was made of."""
    return found[1] if (found := _DIGEST.search(name)) else digest(name)


def _start_of(text: str, length: int) -> str:
    rest = _REST_OF_WORD.match(text, length) if len(text) > length else None
    return text[: rest.end()] if rest else text


def _find(text: str) -> list[Found]:
    text = plain(text)
    secrets, details = credentials(text), personal_details(text)
    if secrets:  # in `user:password@host`, the last two look like an email
        starts = {one.start for one in secrets}
        details = [one for one in details if one.start not in starts]
    return secrets + details + labelled_values(text)


_find_in_short = lru_cache(maxsize=4096)(_find)
_find_in_long = lru_cache(maxsize=64)(_find)  # traces share a system prompt, and a session its earlier turns


def _kind_by_name(field: str, text: str) -> str | None:
    kind = "secret" if field in _SEVERAL_SECRETS else kind_of_field(field)
    if kind is None or _PLACEHOLDER.fullmatch(text):
        return None
    # `"passport": "expired"` and `"phone": "iPhone 15"` hold no number.
    return kind if len(_DIGIT.findall(text)) >= _FEWEST_DIGITS.get(kind, 0) else None


def _is_distinctive(text: str) -> bool:
    is_word = text.isalpha() and len(text) <= _LONGEST_CHANCE_WORD
    is_year = len(text) == 4 and text.startswith(("19", "20"))
    return _SHORTEST_REMEMBERED <= len(text) <= _LONGEST_REMEMBERED and not is_word and not is_year


def _named(values: dict[Any, Any] | list[Any] | tuple[Any, ...], field: str) -> Iterator[tuple[str, Any]]:
    """Each item, with the name that says what it is. That may stand beside it, as in `{"name": …, "value": …}`."""
    if isinstance(values, dict):
        label = values.get("name") or values.get("key") or values.get("field")
        box = str(values.get("selector") or values.get("element") or values.get("locator") or "")
        for name, item in values.items():
            if name in ("text", "value") and "passw" in box.lower():
                yield "password", item
            elif field in _SEVERAL_SECRETS and name != "name":
                yield field, item
            elif name in _VAGUE_FIELDS and isinstance(label, str) and kind_of_field(label):
                yield label, item
            elif name in _VAGUE_FIELDS and kind_of_field(field):
                yield field, item
            else:
                # With no user beside it, `pass` is as likely to be a test's result.
                yield "password" if name == "pass" and values.keys() & {"user", "username"} else str(name), item
        return
    if all(isinstance(item, str) for item in values) and any(item.startswith("-") for item in values):
        yield from _words_of_command(values, field)
        return
    for before, item in zip([None, *values], values, strict=False):
        is_pair = isinstance(before, str) and isinstance(item, str) and _NAME.fullmatch(before) and _DIGIT.search(item)
        yield str(before) if is_pair and kind_of_field(before) else field, item


def _words_of_command(words: Sequence[str], field: str) -> Iterator[tuple[str, str]]:
    """In `["curl", "-u", "bo:hunter2"]`, only the whole line shows which word is a secret."""
    starts = list(accumulate((len(word) + 1 for word in words), initial=0))
    secrets = {bisect_right(starts, one.start) - 1 for one in _find(" ".join(words)) if one.kind == "secret"}
    return (("password" if at in secrets else field, word) for at, word in enumerate(words))


_UNNUMBERED = _Unnumbered()
