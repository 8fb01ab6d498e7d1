"""Records and spans as dataframes."""

from collections.abc import Sequence
from functools import cache
from typing import Any, Literal, get_origin

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa

from ..model.records import Trace
from ..model.tree import SpanErrors, SpanTree, headline
from ..spans import names
from ..spans.frame import TEXT
from ..values import encodable


def text_column(values: Sequence[str]) -> Any:
    try:
        cells = pa.array(values, pa.large_string())
    except UnicodeEncodeError:
        cells = pa.array(encodable(values), pa.large_string())
    return TEXT.__from_arrow__(cells)


def table(records: Sequence[msgspec.Struct], kind: type[msgspec.Struct]) -> pd.DataFrame:
    return pd.DataFrame(_columns(records, kind), copy=False)


def runs_table(tree: SpanTree, traces: list[Trace]) -> pd.DataFrame:
    columns = _columns(traces, Trace) | run_totals(tree, traces)
    del columns["stop"]
    columns["position"] = tree.bounds[:-1]
    columns["model"] = text_column([trace.model for trace in traces])
    columns["task"] = text_column([trace.task for trace in traces])
    return pd.DataFrame(columns, copy=False)


def run_totals(tree: SpanTree, traces: list[Trace]) -> dict[str, Any]:
    """The columns that `Traces.runs` and `Report.traces` share."""
    rows = tree.rows[tree.roots]
    llm_calls = np.array([len(trace.llm_calls) for trace in traces], dtype=int)
    owners = np.repeat(np.arange(len(traces)), llm_calls)

    def total(figures: list[float]) -> Any:
        """NaN for a trace none of whose calls has the figure."""
        values = np.array(figures, dtype=float)
        known = np.bincount(owners, ~np.isnan(values), len(traces))
        return np.where(known, np.bincount(owners, np.nan_to_num(values), len(traces)), np.nan)

    return {
        "start": _times(tree.start[tree.bounds[:-1]]),
        "seconds": tree.trace_seconds,
        "spans": np.diff(tree.bounds),
        "tool_calls": np.array([len(trace.tool_calls) for trace in traces], dtype=int),
        "llm_calls": llm_calls,
        "tokens": total([llm.tokens for trace in traces for llm in trace.llm_calls]),
        "cost": total([llm.cost for trace in traces for llm in trace.llm_calls]),
        "source": text_column([source or "" for source in tree.frame.cells(names.SOURCE).texts(rows)]),
        "line": tree.frame.cells(names.LINE).numbers(rows),
    }


def spans_table(tree: SpanTree, raised: SpanErrors, traces: list[Trace]) -> pd.DataFrame:
    errors, tools, models = ([""] * tree.size for _ in range(3))
    for position, error in raised.raised.items():
        errors[position] = headline(error)
    duplicate = tree.of_kind("LLM", "TOOL")
    for trace in traces:
        for llm in trace.llm_calls:
            models[llm.position], duplicate[llm.position] = llm.model, False
        for call in trace.tool_calls:
            if call.has_span:
                tools[call.position], duplicate[call.position] = call.tool, False
    columns = {
        "trace_id": text_column(tree.trace_ids).take(tree.trace),
        "span_id": text_column(tree.span_ids),
        "trace": tree.trace,
        "parent_id": tree.frame.text(names.PARENT_ID).array.take(tree.rows),
        "position": np.arange(tree.size),
        "parent": tree.parent,
        "name": text_column(tree.span_names),
        "kind": text_column(tree.kind),
        "tool": text_column(tools),
        "model": text_column(models),
        "start": _times(tree.start),
        "end": _times(tree.end),
        "seconds": tree.seconds,
        "error": text_column(errors),
        "depth": tree.depth,
        "children": tree.children,
        "orphan": tree.orphan,
        "in_cycle": tree.in_cycle,
        "duplicate": duplicate,
        "has_llm_below": tree.has_below(tree.of_kind("LLM")),
    }
    return pd.DataFrame(columns)


def _columns(records: Sequence[msgspec.Struct], kind: type[msgspec.Struct]) -> dict[str, Any]:
    """A column for each text, number and flag of `kind`, and `record` for the record itself."""
    columns = {}
    fields = dict(zip(kind.__struct_fields__, zip(*map(msgspec.structs.astuple, records), strict=True), strict=False))
    for name, dtype in _scalar_fields(kind):
        values = fields.get(name, ())
        columns[name] = text_column(values) if dtype is str else np.fromiter(values, dtype, len(records))
    return columns | {"record": np.fromiter(records, dtype=object, count=len(records))}


@cache
def _scalar_fields(kind: type[msgspec.Struct]) -> list[tuple[str, type]]:
    fields = [(one.name, str if get_origin(one.type) is Literal else one.type) for one in msgspec.structs.fields(kind)]
    return [(name, dtype) for name, dtype in fields if dtype in (str, int, float, bool)]


def _times(micros: Any) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(micros.view("datetime64[us]"), tz="UTC")
