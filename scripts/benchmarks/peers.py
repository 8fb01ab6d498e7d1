"""Reading, evaluating and annotating a day of traces, beside the stock client and tracelint."""

import json
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from tracelint import lint_otel_traces

from phoenix_trace_evals import Report, annotate, evaluate, read
from phoenix_trace_evals.features.annotate.upload import upload
from phoenix_trace_evals.server.connection import Phoenix

from .bench import IDS, Bench
from .chats import chats, foreign_chats
from .edits import heavy_edits
from .timing import command, cpu_seconds, require, row, seconds, table, timed, versus
from .workload import LONG, Load, long_answers, searches

_CORE = {
    "select": [
        *("unrecovered_error", "false_success", "retry_storm", "tool_loop"),
        *("slow_span", "token_budget", "empty_output", "orphan_span"),
    ]
}
_AN_HOUR = 3600
_TOOLS = "attributes.llm.tools"


class Stock(NamedTuple):
    spans: pd.DataFrame
    seconds: float  # to read them and run tracelint


def run(bench: Bench, day: Load, copies_of: Path | None, real: Sequence[Path]) -> None:
    table("Work", "Ours", "Peer", "Ratio")
    stock = _read_and_evaluate(bench, day, "short")
    _annotate(bench, bench.project(day), stock)
    _read_and_evaluate(bench, Load(max(day.traces // 50, 30), LONG), "long")
    for label, make, calls in (
        ("600-word answers", long_answers, day.calls),
        ("RAG answers", searches, 1),
        ("turns of chats", chats, 1),
        ("turns of chats in four other languages", foreign_chats, 1),
    ):
        load = Load(max(day.traces // 20, 6) * 5, calls, make.__name__)
        spans = _stock_read(bench.server.client(), bench.project(load, make), load.spans)
        _evaluate(spans, f"{load.traces:,} {label}")
    runs = max(day.traces // 1000, 1)
    _evaluate(heavy_edits(runs, bench.seed), f"{runs:,} coding runs of 200 edits")
    if copies_of:
        _evaluate(_copies(bench.server.client(), copies_of, day.spans), f"copies of {copies_of.name}", core=True)
    for files in real:
        _evaluate(spans := pd.concat(read(files)), files.name)
        if _TOOLS not in spans:
            _evaluate(_with_tools(spans), f"{files.name}, with its tools listed")
    one = bench.folder / "one.json"
    trace_ids = stock.spans["context.trace_id"]
    stock.spans[trace_ids == trace_ids.iloc[0]].to_json(one, date_format="iso", date_unit="us")
    for work, arguments in {"`check` on one file": ["check", str(one)], "`--help`": ["--help"]}.items():
        times = sorted(command(bench.folder, *arguments, statuses=(0, 1)).seconds for _ in range(5))
        row(work, seconds(times[2]), "", "")


def _read_and_evaluate(bench: Bench, load: Load, length: str) -> Stock:
    project, client = bench.project(load), bench.server.client()
    source = read(project=project, since="2d", client=client)
    ours, count = timed(lambda: sum(map(len, source)), 3)
    theirs, spans = timed(lambda: _stock_read(client, project, load.spans))
    require(count == len(spans) == load.spans, f"of {load.spans} spans, we read {count} and the client {len(spans)}")
    versus(f"Read {count:,} spans of {length} traces", ours, "`get_spans_dataframe`", theirs)
    lint, report = _evaluate(spans, f"{load.traces:,} {length} traces", core=load.calls < LONG)
    direct = evaluate(source, config={}).findings
    require(len(direct) and direct.equals(report.findings), "the two reads gave different findings, or none")
    return Stock(spans, theirs + lint)


def _evaluate(spans: pd.DataFrame, what: str, *, core: bool = False) -> tuple[float, Report]:
    lint, _ = timed(lambda: len(lint_otel_traces(spans.to_dict("records"))), 3)
    ours, report = timed(lambda: evaluate(spans, config={}), 5, afresh=True)
    versus(f"`evaluate`, all default rules, {what}", ours, "tracelint", lint)
    if core:
        ours, _ = timed(lambda: evaluate(spans, config=_CORE), 5, afresh=True)
        versus(f"`evaluate`, eight core rules, {what}", ours, "tracelint", lint)
    return lint, report


def _annotate(bench: Bench, project: str, stock: Stock) -> None:
    client, before = bench.server.client(), cpu_seconds(bench.server.pid)
    ours, done = timed(lambda: annotate(project, since="2d", client=client, config={}))
    busy = cpu_seconds(bench.server.pid) - before
    again, redone = timed(lambda: annotate(project, since="2d", client=client, config={}), 3)
    require(done.written.rows and not redone.written.rows, "annotate wrote nothing, or wrote again")
    theirs = stock.seconds + timed(lambda: _stock_write(client, project, stock.spans, done.written.rows))[0]
    versus(f"`annotate` ({done.written.rows:,} rows)", ours, "stock read, tracelint and stock write", theirs)
    row("The same run", seconds(ours), f"the server's CPU time: {seconds(busy)}", f"{ours / busy:.2f} of it")
    versus("`annotate` again, nothing new", again, "that stock run", theirs)


def _stock_read(client: Any, project: str, most: int) -> pd.DataFrame:
    return client.spans.get_spans_dataframe(project_identifier=project, limit=most + 1, timeout=_AN_HOUR)


def _stock_write(client: Any, project: str, spans: pd.DataFrame, rows: int) -> None:
    """As many rows as we wrote, by the client's own method, until the last of them can be read."""
    span_ids = spans.index.tolist()
    chosen = [(span_ids[number % len(span_ids)], f"stock_{number // len(span_ids)}") for number in range(rows)]
    frame = pd.DataFrame(chosen, columns=["span_id", "name"]).assign(score=1.0, label="hit", annotator_kind="CODE")
    client.spans.log_span_annotations_dataframe(dataframe=frame)
    span_id, name = chosen[-1]
    while not client.spans.get_span_annotations(
        span_ids=[span_id], project_identifier=project, include_annotation_names=[name], timeout=_AN_HOUR
    ):
        time.sleep(0.5)


def _with_tools(spans: pd.DataFrame) -> pd.DataFrame:
    """Most instrumentors list them, and only then does `phantom_action` read every reply."""
    called = sorted(spans.loc[spans["span_kind"] == "TOOL", "name"].unique())
    tools = [{"tool.json_schema": json.dumps({"name": name})} for name in called]
    return spans.assign(**{_TOOLS: [tools if kind == "LLM" else None for kind in spans["span_kind"]]})


def _copies(client: Any, files: Path, size: int) -> pd.DataFrame:
    """Those files' spans as the stock client gives them, repeated under new ids."""
    upload(Phoenix(client), read(files), "copies")
    spans = _stock_read(client, "copies", size)
    return pd.concat(
        spans.assign(**{name: spans[name].str[:-4] + f"{number:04x}" for name in IDS})
        for number in range(max(size // len(spans), 1))
    ).set_index("context.span_id", drop=False)
