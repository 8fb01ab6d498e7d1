"""What a call acts on."""

import re
from typing import Any

from ..language.text import name_tokens
from ..language.vocabulary import Vocabulary
from ..patterns import regex
from ..values import leaves
from .records import ToolCall

Target = dict[str, str]

_ID_LIKE = re.compile(r"(?=\S*[0-9@/])(?=\S*[A-Za-z])\S{3,200}")
_DATE = re.compile(r"\d{4}-\d\d-\d\d|\d\d?(:\d\d)?\s?[ap]m$", re.IGNORECASE)
_LONGEST = 200
_PUNCTUATION = regex(r"\W+")
_ASCII_PUNCTUATION = bytes(code for code in range(128) if not chr(code).isalnum())


def plain(value: str) -> str:
    """`#A-1001` and `a1001` are one id."""
    text = value.casefold().encode(errors="replace").translate(None, _ASCII_PUNCTUATION).decode()
    return text if text.isascii() else _PUNCTUATION.sub("", text)


class Targets:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self._lexicon = vocabulary.lexicon("ids", "targets", "means")
        self._id_keys: dict[str, bool] = {}
        self._keys: dict[str, bool | None] = {}

    def of(self, call: ToolCall) -> Target:
        """The arguments that say which thing is meant, as opposed to how, how much or why."""
        if call.target is None:
            call.target = self._in(call.args)
        return call.target

    def is_id(self, key: str) -> bool:
        """An argument of that name holds an id: `order_id`, `flightNumber`."""
        if key not in self._id_keys:
            words = name_tokens(key)
            self._id_keys[key] = any(end == len(words) and "ids" in tags for _, end, tags in self._lexicon.scan(words))
        return self._id_keys[key]

    def _in(self, args: Any) -> Target:
        if isinstance(args, str):
            return {"": args} if len(args) <= _LONGEST and " " not in args else {}
        if not isinstance(args, dict):
            return {}
        if len(args) == 1 and isinstance(only := next(iter(args.values())), dict):
            args = only
        target: Target = {}
        means: Target = {}
        for key, value in args.items():
            if isinstance(value, list) and not any(isinstance(item, dict | list) for item in value):
                value = ", ".join(sorted(map(str, value)))
            if type(value) in (str, int) and 0 < len(text := str(value)) <= _LONGEST:
                names_it = self._names_a_target(key)
                if names_it or (names_it is None and _ID_LIKE.fullmatch(text) and not _DATE.match(text)):
                    target[key] = text
                elif names_it is False and name_tokens(key)[0] in ("payment", "card"):
                    means[key] = text
        # The card that pays for an order is a means. The card that is frozen is the target.
        return target or {key: text for key, text in means.items() if "method" not in key}

    def choices(self, call: ToolCall) -> Target:
        """Its one-word text arguments, other than the means. Free text may be reworded in a retry, and these not."""
        args = call.args if isinstance(call.args, dict) else {}
        return {
            key: value
            for key, value in args.items()
            if isinstance(value, str)
            and 0 < len(value) <= 40
            and " " not in value
            and (self._names_a_target(key) is None or len(args) == 1)
        }

    @staticmethod
    def values(call: ToolCall) -> set[str]:
        """Its short argument values, in lower case."""
        return {
            text.lower()
            for _, value in leaves(call.args)
            if type(value) in (str, int, float) and 1 < len(text := str(value)) <= _LONGEST
        }

    def _names_a_target(self, key: str) -> bool | None:
        if key not in self._keys:
            words = name_tokens(key)
            found = self._lexicon.scan(words)
            if any("means" in tags for _, _, tags in found):
                self._keys[key] = False
            else:
                self._keys[key] = True if found and found[-1][1] == len(words) else None
        return self._keys[key]
