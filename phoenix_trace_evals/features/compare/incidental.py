"""Differences that are not the agent's doing: clocks, generated ids, and values that only one run was given."""

import re
import string
from itertools import zip_longest
from typing import NamedTuple

from ...model.effects import CLOCKS, GENERATED_NAMES, RANDOM_IDS
from ...model.progress import state_after
from ...model.records import ToolCall, Trace
from ...patterns import regex

_HIDDEN = "\0"
_COMMENTARY = {"thought", "thoughts", "reasoning", "rationale", "explanation", "justification"}
_FRESH_NAME = regex(GENERATED_NAMES, re.IGNORECASE)
_FRESH_FIELD = regex(rf'"(?:{GENERATED_NAMES})":(?:"[^"]*"|[\d.]+)', re.IGNORECASE)
_TEMPORARY_NAMES = r"(?<=/)(?:tmp[a-z0-9_]{8}|tmp\.\w{10}|pytest-\d+)"
_EPOCHS = r"1[6-9]\d{8}(?:\d{3}){0,3}(?:\.\d+)?"
_ALONE = r"(?<![0-9A-Za-z])(?:{})(?![0-9a-z])"
_NEVER_CHOSEN = regex(_ALONE.format(f"{CLOCKS}|{_TEMPORARY_NAMES}"), re.VERBOSE)
_FRESH = regex(_ALONE.format(f"{RANDOM_IDS}|{CLOCKS}|{_EPOCHS}|{_TEMPORARY_NAMES}"), re.VERBOSE)
_TEMPORARY_PATH = regex(r"[/\\](?:te?mp|var/folders)[/\\]\S+", re.IGNORECASE)
_PLACE_OR_TIME = regex(r"cursor|(?:page|next)_?token|time|epoch|(?:^|_)(?:at|ts|since|until)$", re.IGNORECASE)
# What a tool made up is new on every call, whatever its form.
_MADE_BY_A_TOOL = regex(
    r"""(?:(?<![a-z])id|Id|ID)"?[:=]\ ?"?[\w-]+ | \b(?=[\w-]{0,40}\d)(?=[\w-]{0,40}[A-Za-z])\w[\w-]{5,}
      | \b\d\d:\d\d(?::\d\d)?\b | \b\d+(?:\.\d+)?\ ?(?:ms|s|seconds)\b""",
    re.VERBOSE,
)
_WORD = regex(r"\w+(?:[-.@]\w+)*", re.ASCII)
_DIGIT_OR_AT = regex(r"[\d@]")
_SHORTEST_VALUE = 3
_SHORTEST_ID = 5
_DECIMAL = regex(r"\d+\.\d+")
_IN_WORDS = (string.ascii_letters + string.digits + "_-.@").encode()
_ONLY_WORDS = bytes(byte if byte in _IN_WORDS else ord(" ") for byte in range(256))


def steady(text: str) -> str:
    """Arguments or a result, less clocks and generated ids."""
    return _FRESH.sub(_HIDDEN, _FRESH_FIELD.sub(_HIDDEN, text))


def is_commentary(call: ToolCall, name: str) -> bool:
    """The argument says what the agent thinks, and no two runs word that alike."""
    return name in _COMMENTARY or (call.role, name) == ("shell", "description") or call.role == "think"


def same_result(a: ToolCall, b: ToolCall) -> bool:
    if (a.result, a.error) == (b.result, b.error):
        return True
    lines = zip_longest(state_after(a).splitlines(), state_after(b).splitlines(), fillvalue="")
    changed = ((steady(old), steady(new)) for old, new in lines if old != new)
    return all(_MADE_BY_A_TOOL.sub(_HIDDEN, old) == _MADE_BY_A_TOOL.sub(_HIDDEN, new) for old, new in changed)


class Inputs:
    """The words that a run had been given before a call. It must be asked in the order of the calls."""

    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self._steps_read = self._turns_read = 0
        self._in_context = set(_words("\n".join(trace.context)))
        self._in_requests: set[bytes] = set()
        self._in_results: set[bytes] = set()

    def has_seen(self, word: str, call: ToolCall) -> bool:
        return self.supplied(word, call) or not _spellings(word).isdisjoint(self._in_context)

    def supplied(self, word: str, call: ToolCall) -> bool:
        """The word is one of the user's, a value in a result, or an id or a date in the system prompt.

        The prompt's other words do not count: an agent that follows a new instruction has changed its behaviour.
        """
        spellings = _spellings(word)
        for message in self.trace.user_messages[self._turns_read : call.turn + 1]:
            self._in_requests.update(_words(message))
            self._turns_read += 1
        if not spellings.isdisjoint(self._in_requests):
            return True
        if len(word) < _SHORTEST_VALUE or not _DIGIT_OR_AT.search(word):
            return False
        for earlier in self.trace.tool_calls[self._steps_read : call.step]:
            self._in_results.update(_words(earlier.result))
            self._steps_read += 1
        is_id_in_prompt = len(word) >= _SHORTEST_ID and word.encode() in self._in_context
        return is_id_in_prompt or not spellings.isdisjoint(self._in_results)


class Argument(NamedTuple):
    text: str
    call: ToolCall
    inputs: Inputs  # of the call's run


def is_incidental(name: str, a: Argument, b: Argument) -> bool:
    """Two values of an argument differ only in clocks, generated ids, and what just that run was given.

    If one run saw both values, it chose between them, and that is a real difference. On one task, so is an id that
    nothing supplied, unless the argument's name says that it is generated.
    """
    is_generated = _FRESH_NAME.fullmatch(name) is not None
    words_a, words_b = set(_WORD.findall(a.text)), set(_WORD.findall(b.text))
    supplied = set()
    for word in words_a ^ words_b:
        owner, other = (a, b) if word in words_a else (b, a)
        if other.inputs.has_seen(word, other.call):
            if _FRESH.search(word) or (is_generated and word == owner.text):
                return False
        elif owner.inputs.supplied(word, owner.call):
            supplied.add(word)
    if is_generated:
        return True
    are_ids_chosen = a.inputs.trace.task == b.inputs.trace.task and not _PLACE_OR_TIME.search(name)

    def remainder(text: str) -> str:
        if supplied:
            text = _WORD.sub(lambda word: _HIDDEN if word[0] in supplied else word[0], text)
        if not are_ids_chosen:
            return _FRESH.sub(_HIDDEN, text)
        return _NEVER_CHOSEN.sub(_HIDDEN, _TEMPORARY_PATH.sub(lambda path: _FRESH.sub(_HIDDEN, path[0]), text))

    return remainder(a.text) == remainder(b.text)


def _spellings(word: str) -> set[bytes]:
    """A tool's 45.3 is a message's 45.30."""
    amounts = [f"{float(word):{form}}" for form in ("", ".2f", ".15g")] if _DECIMAL.fullmatch(word) else []
    return {text.encode() for text in (word, *amounts)}


def _words(text: str) -> list[bytes]:
    return (text.encode(errors="replace").translate(_ONLY_WORDS) + b" ").replace(b". ", b" ").split()
