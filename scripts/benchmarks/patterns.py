"""No pattern may take more than linear time on text that is made to hurt it."""

import importlib
import pkgutil
import re
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import phoenix_trace_evals
from phoenix_trace_evals.coding.languages import Language
from phoenix_trace_evals.coding.search import Lines
from phoenix_trace_evals.patterns import Deferred

from .timing import require, row, table

Pattern = re.Pattern[str]
Attack = tuple[str, str]  # an opening, and something to repeat after it

# Python has no public way to take a pattern apart.
_PARSER, _COMPILER = map(importlib.import_module, ("re._parser", "re._compiler"))
_CHARACTERS = "a 1\n.A_-/=(\\\"'<`测"
_ANCHORED = (".match", ".fullmatch")
_OF_FILE_NAMES = {"_LAYOUTS"}  # which are short
_LONGEST = 10_000


def run() -> None:
    require(_is_slow(re.compile(r"key=[^;]*;"), anchored=False), "a quadratic pattern went unnoticed")
    patterns = _patterns()
    slow = [name for pattern, (name, anchored) in patterns.items() if _is_slow(pattern, anchored=anchored)]
    table("Patterns tried on hostile text", "Slower than linear")
    row(len(patterns), len(slow))
    require(not slow, f"slower than linear: {', '.join(slow)}")


def _patterns() -> dict[Pattern, tuple[str, bool]]:
    """Each with its name, and whether the source only ever matches it at one place."""
    searched_in = {module: _searched_in(module) for module in _modules()}
    anywhere = set().union(*searched_in.values())
    found: dict[Any, tuple[str, bool]] = {}
    for module, here in searched_in.items():
        for name, value in vars(module).items():
            searched = here if name.startswith("_") else anywhere
            for pattern in () if name in _OF_FILE_NAMES else _patterns_in(value):
                found.setdefault(pattern, (f"{module.__name__}.{name}", name not in searched))
    return found


def _patterns_in(value: object) -> Iterator[Pattern | Deferred]:
    if isinstance(value, re.Pattern | Deferred):
        yield value
    held = vars(value) if isinstance(value, Language | Lines) else value
    for inner in held.values() if type(held) is dict else held if isinstance(held, list | tuple) else ():
        yield from _patterns_in(inner)


def _searched_in(module: ModuleType) -> set[str]:
    source = Path(module.__file__ or "").read_text(encoding="utf-8")
    return {name for name, use in re.findall(r"\b([A-Z_]{3,})\b(?! = )(\.\w+)?", source) if use not in _ANCHORED}


def _modules() -> Iterator[ModuleType]:
    for package in (phoenix_trace_evals, importlib.import_module("phoenix_trace_evals.evaluators")):
        for found in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            if not found.name.endswith("__main__"):
                yield importlib.import_module(found.name)


def _is_slow(pattern: Pattern, *, anchored: bool) -> bool:
    """A pattern with only bounded repeats has no attack."""
    loops: set[Attack] = set()
    _sample(_PARSER.parse(pattern.pattern, pattern.flags), "", loops)
    attacks = {one for lead, once in loops for one in ((lead, once), ("", lead + once), ("", lead), (lead, " "))}
    return any(_grows_too_fast(pattern, anchored, attack) for attack in sorted(attacks) if attack[1])


def _sample(tree: Any, before: str, loops: set[Attack]) -> str:
    """Some text that fits the tree. `loops` gains, for each unbounded repeat, what leads up to it and one round."""
    text = ""
    for kind, value in tree:
        if kind.name == "LITERAL":
            text += chr(value)
        elif kind.name in ("IN", "ANY", "NOT_LITERAL"):
            listed = [chr(one[1]) for one in value if one[0].name == "LITERAL"] if kind.name == "IN" else []
            alone = _COMPILER.compile(_PARSER.SubPattern(_PARSER.State(), [(kind, value)]), re.UNICODE)
            text += next(filter(alone.match, (*_CHARACTERS, *listed)), "")
        elif kind.name == "BRANCH":
            branches = [_sample(branch, before + text, loops) for branch in value[1]]
            text += branches[0]
        elif kind.name in ("SUBPATTERN", "ASSERT", "ASSERT_NOT"):
            inner = _sample(value[-1], before + text, loops)
            text += inner if kind.name == "SUBPATTERN" else ""
        elif kind.name.endswith("_REPEAT"):
            least, most, body = value
            once = _sample(body, before + text, loops)
            if most == _PARSER.MAXREPEAT:
                loops.add((before + text, once))
            text += once * least
    return text


def _grows_too_fast(pattern: Pattern, anchored: bool, attack: Attack) -> bool:
    """The text grows until it takes a measurable time, so that a very bad pattern does not hang the benchmark."""
    opening, unit = attack

    def cpu_time(length: int) -> float:
        text = opening + unit * (length // len(unit)) + "\0"
        given: Any = text if isinstance(pattern.pattern, str) else text.encode()
        began = time.thread_time()
        pattern.fullmatch(given) if anchored else deque(pattern.finditer(given), 0)
        return time.thread_time() - began

    length = 100
    while cpu_time(length) < 0.002:
        if (length := length * 3) > _LONGEST:
            return False
    # A square would grow 16 times. Noise does not strike three times running.
    return all(cpu_time(length * 4) > cpu_time(length) * 10 for _ in range(3))
