"""Trace text without secrets or personal details, for whatever leaves the machine or outlives the trace."""

import re
from collections.abc import Iterable
from typing import Any

from .secrets import CREDENTIAL_NAME, redact

# A value may follow an escape, as in JSON's `\n555-…`.
_START = r"(?:(?<![A-Za-z0-9_.+\\-])|(?<=\\[nrt]))"
_END = r"(?![A-Za-z0-9_]|[.-]\d)"
_NAME_LETTERS = r"A-Za-z0-9À-ɏЀ-ӿ"
_EMAIL = re.compile(
    rf"(?:(?<![{_NAME_LETTERS}._+\\-])|(?<=\\[nrt]))[{_NAME_LETTERS}._+-][{_NAME_LETTERS}._+'-]{{0,127}}(?:@|%40)"
    rf"(?:[{_NAME_LETTERS}-]{{1,63}}\.){{1,8}}[A-Za-zЀ-ӿ]{{2,24}}"
)
_CARD = re.compile(
    r"(?:(?<![\d.])|(?<=\D\.))(?:\d{13,19}|\d{4}([ .\xa0-])(?:\d{4}\1\d{4}\1\d{4}|\d{6}\1\d{4,5}))(?!\d)"
)
_PHONE_WORDS = r"phone|mobile|\btel|\bcell|\bfax|whatsapp|\bsms|(?:call|text|reach)\s(?:me|us|him|her|them)|电话|手机"
_PHONE = re.compile(
    rf"""{_START} (?: \+[1-9](?:[ .\xa0()-]{{0,2}}\d){{7,14}}
                    | (?:1[ .-]?)?(?:\(\d{{3}}\)[ -]?|\d{{3}}[ .-])\d{{3}}[ .-]\d{{4}}
                    | \(?0[1-9]\d{{0,3}}\)?[ /-]\d{{3,4}}[ -]?\d{{3,4}}
                    | 0[1-9](?:[ .]\d\d){{4}} | 0[1-9]\d\d[ ]\d{{3}}[ ]\d{{3}}
                    | 1[3-9]\d[ -]?\d{{4}}[ -]?\d{{4}} ) {_END}
        | (?:{_PHONE_WORDS})[^\d\n\[]{{0,24}}?(?P<value>\(?\+?\d(?:[ .()-]{{0,2}}\d){{6,14}})(?!\d)""",
    re.VERBOSE | re.IGNORECASE,
)
_DIGITS = re.compile(r"\d\d")
_PHONE_KEY = re.compile(_PHONE_WORDS, re.IGNORECASE)
_PHONE_VALUE = re.compile(r"[+(]{0,2}\d(?:[ .()-]{0,2}\d){6,14}")
# `max_tokens` and `token_count` hold no credential.
_CREDENTIAL_KEY = re.compile(rf"(?:{CREDENTIAL_NAME.pattern}|cookie|cvv|cvc)$", re.IGNORECASE)


class Redactor:
    """Equal details get equal marks, such as `[email 2]`, so that a reader can still follow one through a trace.

    Marks are numbered as they are met, so use a new redactor for each trace. `patterns` are the user's own.
    """

    def __init__(self, patterns: Iterable[str | re.Pattern[str]] = ()) -> None:
        self._patterns = [re.compile(pattern) for pattern in patterns]
        self._marks: dict[str, dict[str, int]] = {}

    def text(self, text: str) -> str:
        for pattern in self._patterns:
            text = pattern.sub(lambda found: found[0] and self._mark("private", found[0]), text)
        text = redact(text)
        if "@" in text or "%40" in text:
            text = _EMAIL.sub(lambda found: self._mark("email", found[0].lower()), text)
        return _PHONE.sub(self._phone, _CARD.sub(self._card, text)) if _DIGITS.search(text) else text

    def value(self, value: Any, key: str = "") -> Any:
        """Parsed JSON. A field's name can show what its bare value is."""
        if isinstance(value, dict):
            return {self.text(str(name)): self.value(item, str(name)) for name, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.value(item, key) for item in value]
        if value is None or isinstance(value, bool) or value == "":
            return value
        text = str(value)
        if _CREDENTIAL_KEY.search(key):
            return "[secret]"
        if _PHONE_KEY.search(key) and _PHONE_VALUE.fullmatch(text):
            return self._mark("phone", _digits(text)[-9:])
        hidden = self.text(text)
        return value if hidden == text else hidden

    def _card(self, found: re.Match[str]) -> str:
        digits = _digits(found[0])
        # One bare number in ten passes the check, so times and counts, which begin with 1, are let be.
        is_card = bool(found[1]) or (digits[0] in "23456" and _passes_luhn(digits))
        return self._mark("card", digits) if is_card else found[0]

    def _phone(self, found: re.Match[str]) -> str:
        number = found["value"] or found[0]
        # The last digits are the same with and without a country's code.
        return found[0].removesuffix(number) + self._mark("phone", _digits(number)[-9:])

    def _mark(self, kind: str, value: str) -> str:
        seen = self._marks.setdefault(kind, {})
        return f"[{kind} {seen.setdefault(value, len(seen) + 1)}]"


def _digits(text: str) -> str:
    return "".join(filter(str.isdecimal, text))


def _passes_luhn(digits: str) -> bool:
    return sum(sum(divmod(int(digit) * (1 + at % 2), 10)) for at, digit in enumerate(reversed(digits))) % 10 == 0
