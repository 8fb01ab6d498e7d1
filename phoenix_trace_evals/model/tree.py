"""The span tree of a batch, in an order that does not depend on the order of its rows, and its spans' errors."""

import re
from functools import cached_property
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ..language.vocabulary import Vocabulary
from ..spans import names
from ..spans.fields import Fields
from ..spans.frame import Mask, Rows, SpanFrame, listed
from ..spans.times import NO_TIME
from ..values import as_text, dig, items_of

_LONGEST_HEADLINE = 2000
_PREFIX = re.compile(r"(?:<tool_use_error>|(?:error|错误)\s*[:：]\s*)+", re.IGNORECASE)
_CONSTRUCTOR = re.compile(r"""([\w.]+)\((["'])(.*)\2\)""")


class GraphNode(NamedTuple):
    """One visit to a node of an agent's graph."""

    span_id: str
    name: str
    id: str


class SpanTree:
    """Arrays with one entry a span, sorted by trace and then by start. An index into them is a span's position."""

    def __init__(self, frame: SpanFrame) -> None:
        self.frame = frame
        self.fields = Fields(frame)
        trace_ids, span_ids = (frame.arrow_text(frame.id_column(name)) for name in (names.TRACE_ID, names.SPAN_ID))
        parent_ids, span_names, sources = map(frame.arrow_text, (names.PARENT_ID, names.NAME, names.SOURCE))
        start, end = frame.times(names.START), frame.times(names.END)
        distinct = trace_ids.unique().sort()
        trace = pc.index_in(trace_ids, distinct).to_numpy().astype(np.intp)
        self.trace_ids = listed(distinct)
        codes = pa.concat_arrays([span_ids, parent_ids]).dictionary_encode().indices.to_numpy().reshape(2, -1)
        own, parents = codes + trace * codes.size

        # A span that was exported twice counts once, and the copy that ended last is the fuller one.
        keys = {"trace": trace, "start": start, "end": end, "id": span_ids}
        ties = {"ok": ~frame.errored, "name": span_names, "parent": parent_ids, "source": sources}
        table = pa.table(keys | ties)
        rows = _sorted(table, ["trace", "-end", "start", "id", *ties])
        rows = rows[~pd.Index(own[rows]).duplicated()]

        parent = pd.Index(own[rows]).get_indexer(parents[rows])
        orphan = frame.has_parent[rows] & (parent < 0)
        depth, in_cycle = _depths(parent)

        table = table.select(list(keys)).take(rows).append_column("depth", pa.array(depth))
        order = _sorted(table, ["trace", "start", "depth", "end", "id"])
        position = np.empty(len(order) + 1, dtype=np.intp)
        position[order], position[-1] = np.arange(len(order)), -1

        self.rows: Rows = rows[order]
        self.size = len(order)
        self.parent: Rows = position[parent[order]]
        self.depth: Rows = depth[order]
        self.orphan: Mask = orphan[order]
        self.in_cycle: Mask = in_cycle[order]
        self.trace: Rows = trace[self.rows]
        self.bounds: Rows = np.searchsorted(self.trace, np.arange(len(self.trace_ids) + 1))
        self.kind = self.fields.kinds[self.rows]
        self.start, self.end = start[self.rows], end[self.rows]
        self.name = span_names.take(self.rows)
        self.span_ids, self.span_names = listed(span_ids.take(self.rows)), listed(self.name)
        self.errored: Mask = self.fields.errored[self.rows]
        self.timed: Mask = ~self.has(names.MADE_UP_TIMES) & (self.start != NO_TIME) & (self.end != NO_TIME)
        self.seconds: npt.NDArray[np.float64] = np.where(self.timed, (self.end - self.start) / 1e6, np.nan)

    @cached_property
    def compactions(self) -> list[int]:
        """The positions at which the context was replaced by a summary."""
        return np.flatnonzero(self.has(names.COMPACTION)).tolist()

    @cached_property
    def children(self) -> Rows:
        return np.bincount(self.parent[self.parent >= 0], minlength=self.size)

    @cached_property
    def roots(self) -> Rows:
        """Each trace's root: its first span with no parent id, or else its first orphan."""
        rank = (self.parent >= 0) * 2 + (self.orphan | self.in_cycle)
        return np.lexsort((rank, self.trace))[self.bounds[:-1]]

    @cached_property
    def trace_seconds(self) -> npt.NDArray[np.float64]:
        """How long each trace took. NaN if the times of any of its spans are missing or made up."""
        if not self.size:
            return self.seconds
        firsts = self.bounds[:-1]
        seconds = (np.maximum.reduceat(self.end, firsts) - self.start[firsts]) / 1e6
        return np.where(np.logical_and.reduceat(self.timed, firsts), seconds, np.nan)

    @cached_property
    def nested(self) -> Mask:
        """Spans that work for the main agent: a subagent called as a tool, a summary of its context, a guardrail."""
        nested: Mask = self.nearest_above(self.of_kind("TOOL") | self.has(names.COMPACTION)) >= 0
        if (is_check := self.of_kind("GUARDRAIL", "EVALUATOR")).any():
            checking = self.nearest_above(is_check) >= 0
            # Some guardrails wrap the agent's own calls. Then the trace has no others.
            nested |= checking & np.isin(self.trace, self.trace[self.of_kind("LLM") & ~checking & ~nested])
        return nested

    @cached_property
    def graph_nodes(self) -> dict[str, list[GraphNode]]:
        """By trace. A span inside a visit to the same node is part of it. Names like `__start__` are internal."""
        marked = self.fields["node"].present()[self.rows]
        positions = np.flatnonzero(marked)
        rows = self.rows[positions]
        labels, ids, visits = (self.fields[key].texts(rows) for key in ("node", "node_id", "node_visit"))
        named = dict(zip(positions.tolist(), labels, strict=True))
        above = self.nearest_above(marked)[positions].tolist()
        found: dict[str, list[GraphNode]] = {}
        seen = set()
        for (position, name), node_id, visit, outer in zip(named.items(), ids, visits, above, strict=True):
            trace_id = self.trace_ids[self.trace[position]]
            is_new = named.get(outer) != name if visit is None else (trace_id, name, visit) not in seen
            seen.add((trace_id, name, visit))
            if name and is_new and not name.startswith("__"):
                found.setdefault(trace_id, []).append(GraphNode(self.span_ids[position], name, node_id or name))
        return found

    def of_kind(self, *kinds: str) -> Mask:
        return self.fields.of_kind(*kinds)[self.rows]

    def has(self, *keys: str) -> Mask:
        """The spans that have any of these attributes."""
        return self.frame.attribute(*keys).present()[self.rows]

    def nearest_above(self, marked: Mask) -> Rows:
        """Each span's closest ancestor among `marked`, or -1. Pointers double, so depth costs only its logarithm."""
        above = self.parent.copy()
        while len(open_ := np.flatnonzero((above >= 0) & ~marked[above])):
            above[open_] = above[above[open_]]
        return above

    def has_below(self, marked: Mask) -> Mask:
        found = np.zeros(self.size + 1, dtype=bool)
        found[self.parent[marked]] = True
        jump = np.append(self.parent, -1)
        while (jump >= 0).any():
            found[jump[found]] = True
            jump = jump[jump]
        return found[:-1]


def _sorted(table: pa.Table, keys: list[str]) -> Rows:
    order = [(key.lstrip("-"), "descending" if key.startswith("-") else "ascending") for key in keys]
    return pc.sort_indices(table, sort_keys=order).to_numpy().astype(np.intp)  # type: ignore[no-any-return]


def _depths(parent: Rows) -> tuple[Rows, Mask]:
    """Each span's depth, and the spans at which a cycle of parents was cut. `parent` is changed to have none."""
    cut = np.zeros(len(parent), dtype=bool)
    while True:
        jump = np.append(parent, -1)
        depth = (jump >= 0).astype(np.intp)
        first = np.arange(len(jump))
        for _ in range(len(parent).bit_length()):
            if not (jump >= 0).any():
                break
            depth, first, jump = depth + depth[jump], np.minimum(first, first[jump]), jump[jump]
        if not (jump >= 0).any():
            return depth[:-1], cut
        # Whatever is still climbing has gone all the way round its cycle.
        heads = np.unique(first[jump[jump >= 0]])
        parent[heads], cut[heads] = -1, True


def headline(error: str) -> str:
    """An error in one line, without its traceback."""
    before, marker, traceback = error.partition("Traceback (most recent call last)")
    if marker and before.rstrip()[-1:] in ("", ":"):  # what comes first only introduces it
        before = traceback.strip().rpartition("\n")[2]
    line = before.strip()
    if prefix := _PREFIX.match(line):
        line = line[prefix.end() :] or line
    line = line.lstrip().partition("\n")[0][:_LONGEST_HEADLINE].strip().removesuffix("</tool_use_error>")
    found = _CONSTRUCTOR.fullmatch(line)
    return f"{found[1]}: {found[3]}" if found else line or "no reason recorded"


class SpanErrors:
    """`raised` maps a span's position to its error, which may be empty.

    `logged` has the exceptions that a root with no output recorded without failing. It may have handled them.
    """

    def __init__(self, tree: SpanTree, vocabulary: Vocabulary) -> None:
        frame = tree.frame
        unexplained = tree.fields.unexplained[tree.rows]
        positions = np.flatnonzero(tree.errored | unexplained)
        rows = tree.rows[positions]
        events = frame.cells(names.EVENTS)
        pauses = vocabulary.entry("pauses")
        self.raised: dict[int, str] = {}
        self.logged: dict[int, str] = {}
        self.paused: set[int] = set()
        for position, row, message in zip(
            positions.tolist(), rows.tolist(), frame.cells(names.STATUS_MESSAGE).texts(rows), strict=True
        ):
            error = (message or "") if tree.errored[position] else None
            for event in items_of(events.at(row)) if unexplained[position] else ():
                if dig(event, "name") == names.EXCEPTION_EVENT:
                    details = dig(event, "attributes")
                    kind, text = (as_text(dig(details, key)) for key in (names.EXCEPTION_TYPE, names.EXCEPTION_MESSAGE))
                    if not error or any(pause in kind for pause in pauses):
                        error = text if kind.rpartition(".")[2] in text else f"{kind}: {text}"
            if error is None:
                continue
            error = error or as_text(tree.fields["error"].at(row))
            # JavaScript puts the message first and the stack after it. Python's traceback also names earlier errors.
            own = error.partition("Traceback (most recent call last)")[0]
            if any(pause in error[:80] or f"\n{pause}: " in own for pause in pauses):
                self.paused.add(position)
            elif tree.errored[position] or tree.kind[position] == "TOOL":
                self.raised[position] = error
            else:
                self.logged[position] = error
