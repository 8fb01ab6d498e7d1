"""Differences that are not the agent's doing: clocks, generated ids, and values that only one run was given."""

import re
import string
from itertools import zip_longest

from ...model.progress import state_after
from ...model.records import ToolCall, Trace

_HIDDEN = "\0"
_NAMES = (
    r"(?:request|req|trace|span|run|session|thread|correlation|call|tool_?use|conversation)[_-]?id|idempotency[_-]?key"
    r"|nonce|timestamp|ts|now|(?:created|updated|sent|requested|generated)[_-]?at"
)
_FRESH_NAME = re.compile(_NAMES, re.IGNORECASE)
_FRESH_FIELD = re.compile(rf'"(?:{_NAMES})":(?:"[^"]*"|[\d.]+)', re.IGNORECASE)
# A time on the minute, or at the end of a day, was chosen. Any other was read from a clock.
_FRESH = re.compile(
    r"""(?<![0-9A-Za-z])(?:
        [0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}
      | (?=[0-9]*[a-f])(?=[a-f]*[0-9])[0-9a-f]{12,}
      | \d{4}-\d\d-\d\d[T ](?!23:59:59)\d\d:\d\d:(?!00(?!\.0*[1-9]))\d\d(?:\.\d+)?
      | 20\d{6}[T_-]\d{6} | 1[6-9]\d{8}(?:\d{3}){0,3}(?:\.\d+)?
      | (?<=/)(?:tmp[a-z0-9_]{8}|tmp\.\w{10}|pytest-\d+)
    )(?![0-9a-z])""",
    re.VERBOSE,
)
# What a tool made up is new on every call, whatever its form.
_MADE_BY_A_TOOL = re.compile(
    r"""(?:(?<![a-z])id|Id|ID)"?[:=]\ ?"?[\w-]+ | \b(?=[\w-]{0,40}\d)(?=[\w-]{0,40}[A-Za-z])\w[\w-]{5,}
      | \b\d\d:\d\d(?::\d\d)?\b | \b\d+(?:\.\d+)?\ ?(?:ms|s|seconds)\b""",
    re.VERBOSE,
)
_WORD = re.compile(r"\w+(?:[-.@]\w+)*", re.ASCII)
_DIGIT_OR_AT = re.compile(r"[\d@]")
_DECIMAL = re.compile(r"\d+\.\d+")
_IN_WORDS = (string.ascii_letters + string.digits + "_-.@").encode()
_ONLY_WORDS = bytes(byte if byte in _IN_WORDS else ord(" ") for byte in range(256))


def steady_arguments(call: ToolCall) -> str:
    """The arguments, less clocks and generated ids."""
    return _FRESH.sub(_HIDDEN, _FRESH_FIELD.sub(_HIDDEN, call.arguments))


def same_result(a: ToolCall, b: ToolCall) -> bool:
    if (a.result, a.error) == (b.result, b.error):
        return True
    lines = zip_longest(state_after(a).splitlines(), state_after(b).splitlines(), fillvalue="")
    return all(one == other or _steady_result(one) == _steady_result(other) for one, other in lines)


class Given:
    """The words that a run has been given so far, by its user and its tools. It is asked in the order of the calls."""

    def __init__(self, trace: Trace) -> None:
        self._calls = trace.tool_calls
        self._read = 0
        self._told = set(_words("\n".join([*trace.context, *trace.user_messages])))
        self._shown: set[bytes] = set()

    def has(self, word: str, step: int) -> bool:
        """Any word of the prompt counts. Of results, only ids, amounts and addresses do."""
        spellings = {word.encode()}
        if _DECIMAL.fullmatch(word):
            spellings |= {f"{float(word):{form}}".encode() for form in ("", ".2f", ".15g")}
        if not spellings.isdisjoint(self._told):
            return True
        if not _DIGIT_OR_AT.search(word):
            return False
        for call in self._calls[self._read : step]:
            self._shown.update(_words(call.result))
        self._read = max(self._read, step)
        return not spellings.isdisjoint(self._shown)


class Inputs:
    """What each of two runs was given."""

    def __init__(self, a: Trace, b: Trace) -> None:
        self._a, self._b = Given(a), Given(b)

    def explain(self, name: str, a: str, b: str, steps: tuple[int, int]) -> bool:
        """Two values of an argument differ only in clocks, generated ids, and what just that run was given.

        If one run saw both values, it chose between them, and that is a real difference.
        """
        if _FRESH_NAME.fullmatch(name):
            return True
        words_a, words_b = set(_WORD.findall(a)), set(_WORD.findall(b))
        only_a, only_b = words_a - words_b, words_b - words_a
        inherited = set()
        for word in only_a | only_b:
            in_a, in_b = self._a.has(word, steps[0]), self._b.has(word, steps[1])
            if in_b if word in only_a else in_a:
                if _FRESH.search(word):
                    return False
            elif in_a or in_b:
                inherited.add(word)
        if inherited:
            a, b = (_WORD.sub(lambda word: _HIDDEN if word[0] in inherited else word[0], text) for text in (a, b))
        return _FRESH.sub(_HIDDEN, a) == _FRESH.sub(_HIDDEN, b)


def _words(text: str) -> list[bytes]:
    return (text.encode(errors="replace").translate(_ONLY_WORDS) + b" ").replace(b". ", b" ").split()


def _steady_result(text: str) -> str:
    return _MADE_BY_A_TOOL.sub(_HIDDEN, _FRESH.sub(_HIDDEN, _FRESH_FIELD.sub(_HIDDEN, text)))
