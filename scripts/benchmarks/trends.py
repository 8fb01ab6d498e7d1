"""`trace-evals trends` over 30 days of annotated traces, with ten charted rules, two of which jump."""

import json
import os
import random
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec

from phoenix_trace_evals.demo.embedded import EmbeddedPhoenix
from phoenix_trace_evals.engine.plan import make_plan
from phoenix_trace_evals.engine.verdict import CLEAN, HIT
from phoenix_trace_evals.server.scheme import Annotation, Results, fingerprint, rule_row, verdict_row

from .seeding import seed
from .workload import Run, Span

PROJECT = "month"
_DAYS, _DAYS_ON_NEW_PROMPT = 30, 2
_JUMPING = ("false_success", "unrecovered_error")
_STEADY = (
    *("llm_error", "retry_storm", "tool_loop", "bad_arguments"),
    *("slow_span", "empty_output", "cut_off_output", "duplicate_effect"),
)
_INSERT = """insert into trace_annotations
    (trace_rowid, name, identifier, label, score, explanation, metadata, annotator_kind, source)
    values (?, ?, ?, ?, ?, ?, ?, 'CODE', 'API')"""


def measure(folder: Path, traces: int) -> dict[str, float]:
    """Seconds for each size of bucket, start-up included."""
    with EmbeddedPhoenix(folder) as server:
        fill(folder / "phoenix.db", traces)
        return {every: _timed(server.url, every, traces) for every in ("1d", "1h")}


def fill(database: Path, traces: int) -> None:
    luck, now = random.Random("trends"), datetime.now(UTC)
    step = (timedelta(_DAYS) - timedelta(hours=1)) / traces
    change = now - timedelta(_DAYS_ON_NEW_PROMPT)
    starts = [now - step * (traces - number) for number in range(traces)]
    runs = [_run(luck, start, "v2" if start > change else "v1") for start in starts]
    seed(database, PROJECT, runs)
    prints = {one.name: fingerprint(one.digest, 2) for one in make_plan({}).rules}
    with closing(sqlite3.connect(database, timeout=120)) as db, db:
        rowids = dict(db.execute("select trace_id, id from traces"))
        rows = (
            (rowids[run.trace_id], row.name, row.identifier, row.label, row.score, row.explanation, _json(row))
            for run in runs
            for row in _rows(luck, run, prints)
        )
        db.executemany(_INSERT, rows)


def _run(luck: random.Random, start: datetime, version: str) -> Run:
    end, tool = start + timedelta(seconds=2), luck.choice(("issue_refund", "track_parcel", "update_address"))
    error = "gateway timed out" if luck.random() < (0.2 if version == "v2" else 0.03) else ""
    call = {"tool": {"name": tool}, "input": {"value": "{}"}, "output": {"value": error or "ok"}}
    root = {"input": {"value": "Help me"}, "output": {"value": "Done"}, "metadata": {"prompt_version": version}}
    spans = [Span(tool, "TOOL", start, end, call, error), Span("agent", "AGENT", start, end, root)]
    for span in spans:
        span.span_id = f"{luck.getrandbits(64):016x}"
    return Run(f"{luck.getrandbits(128):032x}", spans)


def _rows(luck: random.Random, run: Run, prints: dict[str, str]) -> list[Annotation]:
    hit = [rule for rule in _STEADY if luck.random() < 0.02] + list(_JUMPING if run.spans[0].error else ())
    results = Results(checked=prints, hit=dict.fromkeys(hit, "warning"))
    rows = [rule_row(run.trace_id, rule, HIT if rule in hit else CLEAN) for rule in (*_JUMPING, *_STEADY)]
    return [*rows, verdict_row(run.trace_id, results, [], "")]


def _json(row: Annotation) -> str:
    return msgspec.json.encode(row.metadata or {}).decode()


def _timed(url: str, every: str, traces: int) -> float:
    program = str(Path(sys.executable).with_name("trace-evals"))
    command = [program, "trends", "--project", PROJECT, "--since", f"{_DAYS}d", "--every", every, "--format", "json"]
    began = time.perf_counter()
    ran = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PHOENIX_ENDPOINT": url})
    seconds = time.perf_counter() - began
    if ran.returncode:
        sys.exit(f"trends failed: {ran.stderr}")
    found = json.loads(ran.stdout)
    if {rule["checked"] for rule in found["rules"]} != {traces}:
        sys.exit("trends did not count every trace")
    if not {spike["rule"] for spike in found["spikes"]} >= set(_JUMPING):
        sys.exit("trends missed the jump")
    return seconds


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for size, taken in measure(Path(scratch), 100_000).items():
            print(f"trends --every {size}, 30 days and 100,000 traces: {taken:.1f} s")
