"""How two texts, and two sets of arguments, differ."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import groupby, pairwise
from operator import itemgetter
from typing import Any

from rapidfuzz.distance import Indel, Opcode

from ...output.document import DiffLine
from ...patterns import regex
from ...privacy import redact_both

Items = Sequence[Hashable]

MISSING: Any = object()

# An exact diff keeps a bit for every pair of items, so longer sequences are compared a window at a time.
MOST_PAIRS = 20_000 * 20_000
_WINDOW = 2000
_LINES_AROUND = 2
_LONGEST_LINE = 200
_SENTENCE_END = regex(r"(?<=[.!?]) (?=\S)|(?<=[。！？])(?=\S)")


def stretches(a: Items, b: Items) -> Iterator[tuple[bool, slice, slice]]:
    """Two sequences, cut into stretches: whether each is equal, and its place in both. It takes about linear time."""
    if len(a) * len(b) <= MOST_PAIRS:
        edits: Iterable[Opcode] = Indel.opcodes(a, b)
    else:
        cuts = [(0, 0), *_anchors(a, b), (len(a), len(b))]
        edits = (edit for start, stop in pairwise(cuts) for edit in _by_window(a, b, start, stop))
    for is_equal, group in groupby(edits, lambda edit: edit.tag == "equal"):
        run = list(group)
        yield is_equal, slice(run[0].src_start, run[-1].src_end), slice(run[0].dest_start, run[-1].dest_end)


def _anchors(a: Items, b: Items) -> list[tuple[int, int]]:
    """Where to cut, as in patience diff: at the longest chain of items that each has once, and in the same order."""
    in_a, in_b = Counter(a), Counter(b)
    places = {item: at for at, item in enumerate(b) if in_a[item] == in_b[item] == 1}
    ends: list[tuple[int, int]] = []  # of the best chain of each length
    before: dict[tuple[int, int], tuple[int, int] | None] = {}
    for pair in ((at, places[item]) for at, item in enumerate(a) if item in places):
        length = bisect_left(ends, pair[1], key=itemgetter(1))
        before[pair] = ends[length - 1] if length else None
        ends[length : length + 1] = [pair]
    chain = ends[-1:]
    while chain and (earlier := before[chain[-1]]):
        chain.append(earlier)
    return chain[::-1]


def _by_window(a: Items, b: Items, start: tuple[int, int], stop: tuple[int, int]) -> Iterator[Opcode]:
    """What differs at a window's end may match just beyond it, so the next window starts there."""
    at_a, at_b = start
    while (at_a, at_b) != stop:
        end_a, end_b = min(at_a + _WINDOW, stop[0]), min(at_b + _WINDOW, stop[1])
        parts = list(stretches(a[at_a:end_a], b[at_b:end_b]))
        is_equal, in_a, in_b = parts[-1]
        if (end_a, end_b) != stop and not is_equal and max(in_a.start, in_b.start) > _WINDOW // 4:
            parts.pop()
        for is_equal, in_a, in_b in parts:
            tag = "equal" if is_equal else "replace"
            yield Opcode(tag, at_a + in_a.start, at_a + in_a.stop, at_b + in_b.start, at_b + in_b.stop)
        at_a, at_b = at_a + in_a.stop, at_b + in_b.stop


def text_diff(a: str, b: str) -> list[DiffLine]:
    """A redacted diff, which is empty if they are equal. A paragraph on one line goes sentence by sentence."""
    old, new = map(_lines, redact_both(a, b))
    if old == new:
        return []
    lines: list[DiffLine] = []
    for is_equal, in_a, in_b in stretches(old, new):
        if not is_equal:
            lines += [*(DiffLine("-", text) for text in old[in_a]), *(DiffLine("+", text) for text in new[in_b])]
            continue
        same = [DiffLine(" ", text) for text in old[in_a]]
        head = _LINES_AROUND if lines else 0
        tail = 0 if (in_a.stop, in_b.stop) == (len(old), len(new)) else _LINES_AROUND
        if (skipped := len(same) - head - tail) > 1:
            same[head : head + skipped] = [DiffLine("…", f"{skipped:,} equal lines")]
        lines += same
    return lines


def differing_values(a: Any, b: Any, path: str = "") -> Iterator[tuple[str, Any, Any]]:
    """The path and both values wherever parsed arguments differ. One that a side does not have is `MISSING`."""
    if isinstance(a, dict) and isinstance(b, dict):
        for key in a | b:
            yield from differing_values(a.get(key, MISSING), b.get(key, MISSING), f"{path}.{key}" if path else str(key))
    elif isinstance(a, list) and isinstance(b, list) and len(a) == len(b):
        for at in range(len(a)):
            yield from differing_values(a[at], b[at], f"{path}[{at}]")
    elif not _is_same(a, b):
        yield path, a, b


def _is_same(a: Any, b: Any) -> bool:
    """Unlike in Python, NaN is NaN and True is not 1."""
    both_nan = a != a and b != b
    return both_nan or (a == b and isinstance(a, bool) == isinstance(b, bool))


def _lines(text: str) -> list[str]:
    lines = (line.rstrip() for line in text.strip().splitlines())
    return [part for line in lines for part in (_SENTENCE_END.split(line) if len(line) > _LONGEST_LINE else [line])]
