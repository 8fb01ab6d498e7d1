"""Which call of one run answers to which call of the other, and how the two differ."""

import re
from collections import defaultdict, deque
from collections.abc import Hashable, Iterator, Sequence
from itertools import groupby
from operator import attrgetter
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np
from rapidfuzz.distance import Indel
from rapidfuzz.process import cdist

from ...model.needs import ARGUMENTS, RESULTS
from ...model.records import ToolCall
from ...privacy import redact_both
from ...values import as_text
from .differences import MISSING, differing_values, stretches
from .incidental import Inputs, is_commentary, same_result, steady_arguments

# Weighing every call against every other takes their product in time and memory. Longer runs are first cut at the
# calls that they have in common.
_MOST_CELLS = 300 * 300
_CHARACTERS_WEIGHED = 250
# An equal call outweighs several that are only alike. Outcomes decide between tries, and results between polls.
_SAME_TOOL, _SAME_ACTION, _ALIKE, _SAME_CALL, _SAME_OUTCOME, _SAME_RESULT = 10, 10, 40, 160, 8, 1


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
    batch: int = 0  # calls that were made in parallel share one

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
    # It is `unknown` if nothing is seen to differ, but arguments or outcomes are masked.
    change: Literal["same", "changed", "added", "removed", "unknown"]
    a: ComparedCall | None
    b: ComparedCall | None
    arguments: list[Difference] = []
    outcome_differs: bool = False
    result_differs: bool = False  # for the same arguments and outcome

    @property
    def incidental(self) -> bool:
        """It changed only in clocks, generated ids, the agent's commentary and values that the runs were given."""
        only_arguments = self.change == "changed" and not (self.outcome_differs or self.result_differs)
        return only_arguments and all(one.incidental for one in self.arguments)

    @property
    def kind(self) -> str:
        return "incidental" if self.incidental else self.change

    @property
    def diverges(self) -> bool:
        return self.change not in ("same", "unknown") and not self.incidental

    @property
    def call(self) -> ComparedCall:
        call = self.b or self.a
        assert call is not None
        return call


class _Keys(NamedTuple):
    """A call, with a number for each thing in which it may agree with another."""

    call: ComparedCall
    arguments: str
    attempt: int  # the call and its outcome
    signature: int
    tool: int
    action: int
    outcome: int
    result: int


_Match = tuple[_Keys | None, _Keys | None]


def aligned_steps(a: Sequence[ComparedCall], b: Sequence[ComparedCall], inputs: Inputs) -> list[AlignedStep]:
    """Only calls of one tool are paired. Each run keeps its order, except among calls that were made in parallel."""
    numbers: defaultdict[Hashable, int] = defaultdict(lambda: len(numbers))
    shared = {call.record.signature for call in a} & {call.record.signature for call in b}
    runs = [[_keys(call, shared, numbers) for call in calls] for calls in (a, b)]
    matches = list(_matches(runs[0], runs[1]))
    for side in (1, 0):
        ordered = list(_in_the_others_order(matches, side))
        if any(one is not other for one, other in zip(ordered, runs[side], strict=True)):
            runs[side] = ordered
            matches = list(_matches(runs[0], runs[1]))
    return [_step(one and one.call, other and other.call, inputs) for one, other in matches]


def _step(a: ComparedCall | None, b: ComparedCall | None, inputs: Inputs) -> AlignedStep:
    if not (a and b):
        return AlignedStep("removed" if a else "added", a, b)
    old, new = a.record, b.record
    step = AlignedStep("same", a, b)
    is_masked, is_unsettled = a.is_masked or b.is_masked, "unknown" in (a.outcome, b.outcome)
    if not is_masked and old.arguments != new.arguments:
        step.arguments = list(_differences(old, new, inputs))
    step.outcome_differs = a.outcome != b.outcome and not is_unsettled
    if not (is_masked or step.outcome_differs or old.lacks(RESULTS) or new.lacks(RESULTS)):
        asked_alike = all(is_commentary(old, one.path) for one in step.arguments) or (
            all(one.incidental for one in step.arguments) and steady_arguments(old) == steady_arguments(new)
        )
        step.result_differs = asked_alike and old.role != "think" and not same_result(old, new)
    if step.arguments or step.outcome_differs or step.result_differs:
        step.change = "changed"
    elif is_masked or is_unsettled:
        step.change = "unknown"
    return step


def _differences(old: ToolCall, new: ToolCall, inputs: Inputs) -> Iterator[Difference]:
    for path, one, other in differing_values(old.args, new.args):
        name = path.rpartition(".")[2]
        is_commented = is_commentary(old, name)
        if is_commented or one is MISSING or other is MISSING:
            yield Difference(path, one, other, is_commented)
        else:
            a, b = as_text(one), as_text(other)  # equal if only the type differs
            yield Difference(path, one, other, a != b and inputs.explain(name, a, b, (old, new)))


def _keys(call: ComparedCall, shared: set[str], numbers: defaultdict[Hashable, int]) -> _Keys:
    record = call.record
    # An id that both runs use is no noise: it tells one call from the next.
    arguments = record.arguments if record.signature in shared else steady_arguments(record)
    signature = record.tool, arguments
    keys = (signature, call.outcome), signature, record.tool, call.action, call.outcome, record.result
    return _Keys(call, arguments[:_CHARACTERS_WEIGHED], *(numbers[key] for key in keys))


def _matches(
    a: list[_Keys], b: list[_Keys], anchors: tuple[str, ...] = ("attempt", "signature", "tool")
) -> Iterator[_Match]:
    if not a or not b or not anchors:
        yield from ((one, None) for one in a)
        yield from ((None, one) for one in b)
    elif len(a) == len(b) == 1 and a[0].tool == b[0].tool:
        yield a[0], b[0]
    elif len(a) * len(b) <= _MOST_CELLS:
        yield from _best_matches(a, b)
    else:
        for is_equal, in_a, in_b in stretches(*([getattr(one, anchors[0]) for one in run] for run in (a, b))):
            yield from zip(a[in_a], b[in_b], strict=True) if is_equal else _matches(a[in_a], b[in_b], anchors[1:])


def _best_matches(a: list[_Keys], b: list[_Keys]) -> Iterator[_Match]:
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


def _weights(a: list[_Keys], b: list[_Keys]) -> Any:
    compared = attrgetter("signature", "tool", "action", "outcome", "result")
    left, right = (np.array(list(map(compared, run))).T for run in (a, b))
    signature, tool, action, outcome, result = left[:, :, None] == right[:, None, :]
    alike = cdist([one.arguments for one in a], [one.arguments for one in b], scorer=Indel.normalized_similarity)
    bonus = _SAME_CALL * signature + _SAME_ACTION * action + _SAME_OUTCOME * outcome + _SAME_RESULT * result
    return tool * (_SAME_TOOL + bonus + (_ALIKE * alike**2).astype(np.int32))


def _in_the_others_order(matches: list[_Match], side: int) -> Iterator[_Keys]:
    """One run's calls, with each parallel batch in the order of the calls that stand across from it."""
    others = [other for match in matches if (other := match[1 - side])]
    placed = []
    passed = free = 0  # the other run's calls so far, and the first after the last one that was paired
    for match in matches:
        passed += match[1 - side] is not None
        if own := match[side]:
            placed.append((own, free, passed))
            free = passed if all(match) else free
    for _, group in groupby(placed, lambda place: place[0].call.batch):
        batch, starts, ends = zip(*group, strict=True)
        reach = len(batch)
        yield from _ordered(batch, others[max(starts[0], ends[0] - reach) : ends[-1] + reach]) if reach > 1 else batch


def _ordered(batch: Sequence[_Keys], across: list[_Keys]) -> list[_Keys]:
    """A call with no like across from it stays behind the one before it."""
    places: dict[int, int] = {}
    for key in ("attempt", "signature", "tool"):
        taken = set(places.values())
        free: defaultdict[int, deque[int]] = defaultdict(deque)
        for place, other in enumerate(across):
            if place not in taken:
                free[getattr(other, key)].append(place)
        for at, own in enumerate(batch):
            if at not in places and free[getattr(own, key)]:
                places[at] = free[getattr(own, key)].popleft()
    for at in range(len(batch)):
        places.setdefault(at, places.get(at - 1, -1))
    return [batch[at] for at in sorted(range(len(batch)), key=places.__getitem__)]
