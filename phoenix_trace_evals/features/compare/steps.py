"""Which call of one run answers to which call of the other, and how the two differ."""

import re
from collections import defaultdict, deque
from collections.abc import Hashable, Iterator, Sequence
from itertools import groupby
from typing import Any, Literal, NamedTuple, cast

import msgspec
import numpy as np
from rapidfuzz.distance import Indel
from rapidfuzz.process import cdist

from ...model.needs import ARGUMENTS, RESULTS
from ...model.records import ToolCall
from ...privacy import redact_both
from ...values import as_text
from .differences import MISSING, differing_values, stretches
from .incidental import Argument, Inputs, is_commentary, is_incidental, same_result, steady

# Weighing every call against every other takes their product in time and memory. Longer runs are first cut at the
# calls that they have in common.
_MOST_CELLS = 300 * 300
_CHARACTERS_WEIGHED = 250
# An equal call outweighs several that are only alike. Outcomes decide between tries, and results between polls.
_WEIGHTS = {"tool": 10, "action": 10, "signature": 160, "outcome": 8, "result": 1}
_WEIGHT_OF_LIKENESS = 40
# Ways in which two calls can be the same, from the strictest. An attempt is a signature with its outcome.
_SAMENESSES = ("attempt", "signature", "tool")


class Timing(NamedTuple):
    """A span in a waterfall. Its times are seconds from the start of the run, and NaN if they are not recorded."""

    kind: str  # llm, retrieval or tool
    start: float
    seconds: float


class ComparedCall(msgspec.Struct, gc=False):
    record: ToolCall
    action: str
    outcome: str  # ok, failed or unknown
    timings: list[Timing]  # of what led up to it, and then its own
    inputs: Inputs  # of its run
    batch: int = 0  # calls that were made in parallel share one
    keys: dict[str, int] = {}  # a number for each thing in which it may agree with a call of the other run
    text: str = ""  # the start of its arguments, less clocks and generated ids

    @property
    def is_masked(self) -> bool:
        return self.record.lacks(ARGUMENTS)


class Difference(msgspec.Struct, gc=False):
    """One argument's two values, as recorded. `shown` gives them redacted."""

    path: str
    a: Any
    b: Any
    incidental: bool

    def shown(self) -> tuple[Any, Any]:
        a, b = redact_both(self.a, self.b, re.sub(r"\[\d+\]", "", self.path))
        return (MISSING if self.a is MISSING else a), (MISSING if self.b is MISSING else b)


class AlignedStep(msgspec.Struct, gc=False):
    # It is `incidental` if it changed only in clocks, generated ids, the agent's commentary and the runs' inputs.
    # It is `unknown` if nothing is seen to differ, but arguments or outcomes are masked.
    kind: Literal["same", "incidental", "changed", "added", "removed", "unknown"]
    a: ComparedCall | None
    b: ComparedCall | None
    arguments: list[Difference] = []
    outcome_differs: bool = False
    result_differs: bool = False  # for the same arguments and outcome

    @property
    def change(self) -> str:
        return "changed" if self.kind == "incidental" else self.kind

    @property
    def diverges(self) -> bool:
        return self.kind in ("changed", "added", "removed")

    @property
    def call(self) -> ComparedCall:
        return cast(ComparedCall, self.b or self.a)


_Calls = list[ComparedCall]
_Match = tuple[ComparedCall | None, ComparedCall | None]


def aligned_steps(a: _Calls, b: _Calls) -> list[AlignedStep]:
    """Only calls of one tool are paired. Each run keeps its order, except among calls that were made in parallel."""
    numbers: defaultdict[Hashable, int] = defaultdict(lambda: len(numbers))
    shared = {call.record.signature for call in a} & {call.record.signature for call in b}
    for call in a + b:
        record = call.record
        # An id that both runs use is no noise: it tells one call from the next.
        arguments = record.arguments if record.signature in shared else steady(record.arguments)
        facts = {"tool": record.tool, "action": call.action, "outcome": call.outcome, "result": record.result}
        signatures = {"signature": (record.tool, arguments), "attempt": (record.tool, arguments, call.outcome)}
        call.keys = {key: numbers[value] for key, value in (facts | signatures).items()}
        call.text = arguments[:_CHARACTERS_WEIGHED]
    matches = list(_matches(a, b))
    if (ordered_b := _reordered([(right, left) for left, right in matches])) != b:
        matches = list(_matches(a, ordered_b))
    if (ordered_a := _reordered(matches)) != a:
        matches = list(_matches(ordered_a, ordered_b))
    return [_step(left, right) for left, right in matches]


def _step(a: ComparedCall | None, b: ComparedCall | None) -> AlignedStep:
    if not (a and b):
        return AlignedStep("removed" if a else "added", a, b)
    old, new = a.record, b.record
    is_masked = a.is_masked or b.is_masked
    lacks_outcome = "unknown" in (a.outcome, b.outcome)
    step = AlignedStep("unknown" if is_masked or lacks_outcome else "same", a, b)
    if not is_masked and old.arguments != new.arguments:
        step.arguments = list(_differences(a, b))
    is_alike = all(argument.incidental for argument in step.arguments)
    step.outcome_differs = a.outcome != b.outcome and not lacks_outcome
    if is_alike and not (is_masked or step.outcome_differs or old.lacks(RESULTS) or new.lacks(RESULTS)):
        only_commentary = all(is_commentary(old, argument.path) for argument in step.arguments)
        asked_the_same = only_commentary or steady(old.arguments) == steady(new.arguments)
        step.result_differs = asked_the_same and old.role != "think" and not same_result(old, new)
    if not is_alike or step.outcome_differs or step.result_differs:
        step.kind = "changed"
    elif step.arguments:
        step.kind = "incidental"
    return step


def _differences(a: ComparedCall, b: ComparedCall) -> Iterator[Difference]:
    for path, in_a, in_b in differing_values(a.record.args, b.record.args):
        name = path.rpartition(".")[2]
        incidental = is_commentary(a.record, name)
        if not incidental and in_a is not MISSING and in_b is not MISSING:
            old, new = Argument(as_text(in_a), a.record, a.inputs), Argument(as_text(in_b), b.record, b.inputs)
            incidental = old.text != new.text and is_incidental(name, old, new)  # equal texts differ in their type
        yield Difference(path, in_a, in_b, incidental)


def _matches(a: _Calls, b: _Calls, level: int = 0) -> Iterator[_Match]:
    """Long runs are cut where their calls are the same in the way of that `level`, and each gap goes to the next."""
    if not a or not b or level == len(_SAMENESSES):
        yield from ((call, None) for call in a)
        yield from ((None, call) for call in b)
    elif len(a) == len(b) == 1 and a[0].record.tool == b[0].record.tool:
        yield a[0], b[0]
    elif len(a) * len(b) <= _MOST_CELLS:
        yield from _best_matches(a, b)
    else:
        for is_equal, in_a, in_b in stretches(_keys(a, _SAMENESSES[level]), _keys(b, _SAMENESSES[level])):
            yield from zip(a[in_a], b[in_b], strict=True) if is_equal else _matches(a[in_a], b[in_b], level + 1)


def _keys(calls: _Calls, key: str) -> list[int]:
    return [call.keys[key] for call in calls]


def _best_matches(a: _Calls, b: _Calls) -> Iterator[_Match]:
    """The pairing of the greatest weight. Of equal ones it takes the earliest, so an extra repeat is the last."""
    weights = _weights(a, b)
    best = np.zeros((len(a) + 1, len(b) + 1), dtype=np.int32)
    for row in reversed(range(len(a))):
        reached = np.maximum(best[row + 1, :-1], best[row + 1, 1:] + weights[row])
        best[row, :-1] = np.maximum.accumulate(reached[::-1])[::-1]
    row = column = 0
    while row < len(a) and column < len(b):
        if weights[row, column] and best[row, column] == best[row + 1, column + 1] + weights[row, column]:
            yield a[row], b[column]
            row, column = row + 1, column + 1
        elif best[row, column] == best[row + 1, column]:
            yield a[row], None
            row += 1
        else:
            yield None, b[column]
            column += 1
    yield from _matches(a[row:], b[column:])


def _weights(a: _Calls, b: _Calls) -> Any:
    """How much each call of one run has in common with each of the other. It is 0 for different tools."""
    is_same = {key: np.equal.outer(_keys(a, key), _keys(b, key)) for key in _WEIGHTS}
    alike = cdist([call.text for call in a], [call.text for call in b], scorer=Indel.normalized_similarity)
    in_common = sum(weight * is_same[key] for key, weight in _WEIGHTS.items())
    return np.where(is_same["tool"], in_common + (_WEIGHT_OF_LIKENESS * alike**2).astype(np.int32), 0)


def _reordered(matches: list[_Match]) -> _Calls:
    """The left run's calls, with each parallel batch in the order of the right run's calls that are near it."""
    rights = [right for _, right in matches if right]
    placed = []
    passed = paired = 0  # how many of the right's calls have gone by, and how many had at the last pair
    for left, right in matches:
        passed += 1 if right else 0
        if left:
            placed.append((left, paired, passed))
        if left and right:
            paired = passed
    calls: _Calls = []
    for _, group in groupby(placed, lambda place: place[0].batch):
        batch, starts, ends = zip(*group, strict=True)
        reach = len(batch)
        calls += _ordered(batch, rights[max(starts[0], ends[0] - reach) : ends[-1] + reach]) if reach > 1 else batch
    return calls


def _ordered(batch: Sequence[ComparedCall], model: _Calls) -> _Calls:
    """The batch in the order of the same calls in the model. A call that has none stays behind the one before it."""
    places: dict[int, int] = {}
    for key in _SAMENESSES:
        taken = set(places.values())
        free: defaultdict[int, deque[int]] = defaultdict(deque)
        for place, call in enumerate(model):
            if place not in taken:
                free[call.keys[key]].append(place)
        for at, call in enumerate(batch):
            if at not in places and free[call.keys[key]]:
                places[at] = free[call.keys[key]].popleft()
    for at in range(len(batch)):
        places.setdefault(at, places.get(at - 1, -1))
    return [batch[at] for at in sorted(range(len(batch)), key=places.__getitem__)]
