"""No pattern may take more than linear time on text that is made to hurt it."""

import importlib
import pkgutil
import re
import time
from collections import deque
from pathlib import Path
from re import _parser

import pytest

from phoenix_trace_evals.model.coding.lines import Lines
from phoenix_trace_evals.model.coding.patterns import Deferred

PACKAGES = ["phoenix_trace_evals.model", "phoenix_trace_evals.evaluators", "phoenix_trace_evals.sources.agents"]
CHARACTERS = "a 1\n.A_-/=(\\\"'<`测"
ANCHORED = (".match", ".fullmatch")
LONGEST = 10_000


def modules():
    for name in PACKAGES:
        for found in pkgutil.walk_packages(importlib.import_module(name).__path__, name + "."):
            if ".judge" not in found.name:
                yield importlib.import_module(found.name)


def patterns():
    """Each pattern, and whether the source only ever matches it at one place."""
    source = "\n".join(Path(module.__file__).read_text() for module in modules())
    searched = {name for name, use in re.findall(r"\b([A-Z_]{3,})\b(?! = )(\.\w+)?", source) if use not in ANCHORED}
    found = {}
    for module in modules():
        for name, value in vars(module).items():
            held = value._patterns if isinstance(value, Lines) else value.values() if type(value) is dict else [value]
            for number, pattern in enumerate(one for one in held if isinstance(one, re.Pattern | Deferred)):
                found.setdefault(pattern, (f"{module.__name__}.{name}.{number}", name not in searched))
    return [pytest.param(pattern, anchored, id=name) for pattern, (name, anchored) in found.items()]


def fits(kind, value, character):
    one = _parser.SubPattern(_parser.State(), [(kind, value)])
    return re._compiler.compile(one, re.UNICODE).match(character)


def sample(tree, before, loops):
    """Some text that fits the tree. `loops` gains, for each unbounded repeat, what leads up to it and one round."""
    text = ""
    for kind, value in tree:
        if kind.name == "LITERAL":
            text += chr(value)
        elif kind.name in ("IN", "ANY", "NOT_LITERAL"):
            listed = [chr(one[1]) for one in value if one[0].name == "LITERAL"] if kind.name == "IN" else []
            text += next((one for one in (*CHARACTERS, *listed) if fits(kind, value, one)), "")
        elif kind.name == "BRANCH":
            text += [sample(branch, before + text, loops) for branch in value[1]][0]  # noqa: RUF015
        elif kind.name in ("SUBPATTERN", "ASSERT", "ASSERT_NOT"):
            inner = sample(value[-1], before + text, loops)
            text += inner if kind.name == "SUBPATTERN" else ""
        elif kind.name.endswith("_REPEAT"):
            least, most, body = value
            once = sample(body, before + text, loops)
            if most == _parser.MAXREPEAT:
                loops.add((before + text, once))
            text += once * least
    return text


def hostile(pattern):
    """Pairs of an opening and something to repeat after it. A pattern with only bounded repeats needs none."""
    loops = set()
    sample(_parser.parse(pattern.pattern, pattern.flags), "", loops)
    pairs = {pair for lead, once in loops for pair in ((lead, once), ("", lead + once), ("", lead), (lead, " "))}
    return sorted(pair for pair in pairs if pair[1])


def work(pattern, anchored, opening, unit, length):
    """In CPU time, which other programs do not add to."""
    text = opening + unit * (length // len(unit)) + "\0"
    began = time.thread_time()
    pattern.fullmatch(text) if anchored else deque(pattern.finditer(text), 0)
    return time.thread_time() - began


def grows_too_fast(pattern, anchored, opening, unit):
    """The text grows until it takes a measurable time, so that a very bad pattern does not hang the test."""
    length = 100
    while work(pattern, anchored, opening, unit, length) < 0.002:
        if (length := length * 3) > LONGEST:
            return False

    def once():
        short, long = (work(pattern, anchored, opening, unit, size) for size in (length, length * 4))
        return long > short * 10

    # A square would grow 16 times. Noise does not strike three times running.
    return all(once() for _ in range(3))


@pytest.mark.parametrize(("pattern", "anchored"), patterns())
def test_a_pattern_takes_linear_time(pattern, anchored):
    assert next((pair for pair in hostile(pattern) if grows_too_fast(pattern, anchored, *pair)), None) is None


def test_a_pattern_that_does_not_is_noticed():
    pattern = re.compile(r"key=[^;]*;")
    assert any(grows_too_fast(pattern, False, *pair) for pair in hostile(pattern))
