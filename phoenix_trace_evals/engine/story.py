"""The story of a trace: its first failure and what followed, its critical path, and where its tokens went."""

import math
import pickle
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, NamedTuple, TypeVar

import pyarrow as pa

from ..model.failures import Failure
from ..model.records import Trace
from ..model.tree import headline
from ..names_in_text import first_few
from ..privacy import quote
from .traces import Traces

_FAILURE_COLUMNS = ["trace_id", "position", "tool", "error", "attempts", "recovery", "recovered_by", "told"]
_WORK = {"LLM", "TOOL", "RETRIEVER", "RERANKER", "EMBEDDING", "GUARDRAIL"}
_Value = TypeVar("_Value")
_MOST_NAMED = 4
_CLOCK_SLACK = 500  # microseconds by which spans that follow each other can overlap


class Node(NamedTuple):
    span_id: str
    parent: int  # its place among the trace's nodes, or -1
    label: str
    kind: str
    start: int
    end: int
    seconds: float
    tokens: float
    error: str
    duplicate: bool


class TreeLine(NamedTuple):
    depth: int
    node: Node

    def __str__(self) -> str:
        node = self.node
        facts = [] if math.isnan(node.seconds) else [_seconds(node.seconds)]
        facts += [f"{node.tokens:,.0f} tokens"] if node.tokens > 0 else []
        facts += [f"failed: {quote(node.error, 80)}"] if node.error else []
        return f"{quote(node.label, 60)} [{node.kind.lower()}]" + (f" {', '.join(facts)}" if facts else "")


@dataclass
class Story:
    nodes: list[Node]
    failures: list[dict[str, Any]]

    def tree(self, marked: Collection[str] = ()) -> list[TreeLine]:
        """The spans that did work, failed or are `marked`, under their roots and agents. Plumbing is folded away."""
        children = self._children
        lines = []
        stack = [(0, place) for place in reversed(children.get(-1, []))]
        while stack:
            depth, place = stack.pop()
            node = self.nodes[place]
            works = node.kind in _WORK or (node.kind == "AGENT" and len(children.get(place, ())) > 1)
            own_error = node.error and not any(self.nodes[child].error for child in children.get(place, ()))
            shown = node.parent < 0 or node.span_id in marked or (not node.duplicate and bool(works or own_error))
            if shown:
                lines.append(TreeLine(depth, node))
            stack += [(depth + shown, child) for child in reversed(children.get(place, []))]
        return lines

    def facts(self) -> list[tuple[str, str]]:
        """Headings, each with a sentence."""
        return [*self._first_failure(), *self._critical_path(), *self._tokens()]

    @cached_property
    def _children(self) -> dict[int, list[int]]:
        children: dict[int, list[int]] = {}
        for place, node in enumerate(self.nodes):
            children.setdefault(node.parent, []).append(place)
        return children

    def _first_failure(self) -> Iterator[tuple[str, str]]:
        failure = self.failures[0] if self.failures else None
        llm = next((at for at, node in enumerate(self.nodes) if node.kind == "LLM" and node.error), None)
        if llm is not None and (failure is None or llm < failure["first"]):
            node = self.nodes[llm]
            again = any(later.kind == "LLM" and not later.error for later in self.nodes[llm + 1 :])
            yield "First failure", f"the call to {quote(node.label, 60)} ({quote(node.error)})"
            yield "Recovered", "yes, a later LLM call succeeded" if again else "no"
        elif failure:
            times = f", {failure['attempts']} times" if failure["attempts"] > 1 else ""
            more = f"; {len(self.failures) - 1} more followed" if len(self.failures) > 1 else ""
            yield "First failure", f"{quote(failure['tool'], 60)} ({quote(failure['error'])}){times}{more}"
            if failure["fed"]:
                yield "It fed", quote(", ".join(failure["fed"]), 200)
            yield "Recovered", _recovery(failure)

    def critical_path(self) -> list[Node]:
        """Back from the end: the piece of work that finished last, then the one that it could have waited for."""
        holds_work = set()
        for node in self.nodes:
            at = node.parent if node.kind in _WORK and not node.duplicate else -1
            while at >= 0 and at not in holds_work:
                holds_work.add(at)
                at = self.nodes[at].parent
        pieces = [
            node
            for at, node in enumerate(self.nodes)
            if node.kind in _WORK and not node.duplicate and at not in holds_work
        ]
        pieces = pieces or [node for at, node in enumerate(self.nodes) if at not in self._children]
        path: list[Node] = []
        for node in sorted(pieces, key=lambda node: (-node.end, node.start)):
            if not path or node.end <= path[-1].start + _CLOCK_SLACK:
                path.append(node)
        return path[::-1]

    def _critical_path(self) -> Iterator[tuple[str, str]]:
        if any(math.isnan(node.seconds) for node in self.nodes):
            return
        spent: defaultdict[str, float] = defaultdict(float)
        calls: Counter[str] = Counter()
        for node in self.critical_path():
            spent[node.label] += node.seconds
            calls[node.label] += 1
        total = (max(node.end for node in self.nodes) - self.nodes[0].start) / 1e6
        parts = [
            f"{quote(label, 60)}{f' ×{calls[label]}' if calls[label] > 1 else ''} {_seconds(seconds)}"
            for label, seconds in sorted(spent.items(), key=lambda item: (-item[1], item[0]))
        ]
        yield "Critical path", f"{_seconds(total)}: {first_few(parts, _MOST_NAMED)}"

    def _tokens(self) -> Iterator[tuple[str, str]]:
        calls = [node for node in self.nodes if node.tokens > 0]
        if not calls:
            return
        by_model: Counter[str] = Counter()
        for node in calls:
            by_model[node.label] += int(node.tokens)
        largest = max(range(len(calls)), key=lambda at: calls[at].tokens)
        shares = first_few([f"{quote(model, 60)} {tokens:,}" for model, tokens in by_model.most_common()], _MOST_NAMED)
        top = f"; the largest was call {largest + 1}, with {calls[largest].tokens:,.0f}" if len(calls) > 1 else ""
        number = "1 LLM call" if len(calls) == 1 else f"{len(calls)} LLM calls"
        yield "Tokens", f"{by_model.total():,} in {number} ({shares}){top}"


class Compressed(Generic[_Value]):
    """What a report keeps of each trace, and seldom needs. As Python objects it would take six times the memory."""

    def __init__(self, value: _Value) -> None:
        whole = pickle.dumps(value)
        self._size, self._bytes = len(whole), pa.compress(whole, "zstd", asbytes=True)

    def value(self) -> _Value:
        return pickle.loads(pa.decompress(self._bytes, self._size, "zstd"))  # type: ignore[no-any-return]


class Outline:
    """The little of a batch that its stories need, kept after the batch's text is gone."""

    def __init__(self, traces: Traces, flagged: Collection[str] | None) -> None:
        """Keeps the `flagged` traces and those with a failure, or all of them if that is None."""
        kept = {}
        for trace in traces:
            failures = [_facts_of(failure, trace) for failure in traces.failures_of(trace) if failure.failed]
            if failures or flagged is None or trace.trace_id in flagged:
                kept[trace.trace_id] = _node_columns(traces, trace), failures
        self.trace_ids = list(kept)
        self._kept = Compressed(kept)

    def story(self, trace_id: str) -> Story:
        columns, failures = self._unpacked[trace_id]
        return Story(list(map(Node, *columns)), failures)

    @cached_property
    def _unpacked(self) -> Any:
        return self._kept.value()


def _node_columns(traces: Traces, trace: Trace) -> tuple[list[Any], ...]:
    """Each field of `Node`, for the trace's spans."""
    tree, first, own = traces.tree, trace.start, slice(trace.start, trace.stop)
    kinds, labels, raised = tree.kind[own].tolist(), tree.span_names[own], traces.errors.raised
    errors = [headline(raised[at]) if at in raised and kind != "TOOL" else "" for at, kind in enumerate(kinds, first)]
    tokens, duplicate = [math.nan] * len(kinds), [kind in ("LLM", "TOOL") for kind in kinds]
    for llm in trace.llm_calls:
        at = llm.position - first
        labels[at], tokens[at], duplicate[at] = llm.model or labels[at], llm.tokens, False
    for call in trace.tool_calls:
        if call.has_span:
            at = call.position - first
            labels[at], errors[at], duplicate[at] = call.tool or labels[at], call.error if call.failed else "", False
    parents = [max(parent - first, -1) for parent in tree.parent[own].tolist()]
    times = (column[own].tolist() for column in (tree.start, tree.end, tree.seconds))
    return tree.span_ids[own], parents, labels, kinds, *times, tokens, errors, duplicate


def _facts_of(failure: Failure, trace: Trace) -> dict[str, Any]:
    """`first` is the place of its first call among the trace's nodes, and `fed` what went on from its output."""
    fed = [call.tool for call, _ in failure.fed]
    fed += [f"a claim of success in {failure.claim_tool or 'the reply'}"] if failure.claim else []
    facts = {name: getattr(failure, name) for name in _FAILURE_COLUMNS}
    return facts | {"fed": fed, "first": failure.calls[0].position - trace.start}


def _recovery(failure: dict[str, Any]) -> str:
    by = quote(failure["recovered_by"], 60)
    return {
        "retry": "yes, a retry succeeded",
        "substitute": f"yes, {by} did the job",
        "verified": f"yes, {by} showed that it had worked",
        "unknown": "unknown, since later calls are masked or cut",
        "none": "no, and the agent said so" if failure["told"] else "no",
    }[failure["recovery"]]


def _seconds(seconds: float) -> str:
    return f"{seconds * 1000:.0f} ms" if abs(seconds) < 1 else f"{seconds:,.1f} s"
