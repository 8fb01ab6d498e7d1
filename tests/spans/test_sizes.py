"""Batches are bounded by bytes, however a file stores its spans."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from phoenix_trace_evals import SourceError, read
from phoenix_trace_evals.spans import limits, rows, tables
from phoenix_trace_evals.spans.formats import parquet as reader

KB = 1024
OUTPUT = "attributes.output.value"


@pytest.fixture(autouse=True)
def small_budgets(monkeypatch):
    monkeypatch.setattr(rows, "PIECE_BYTES", 100 * KB)
    monkeypatch.setattr(tables, "CHUNK_BYTES", 200 * KB)
    monkeypatch.setattr(reader, "_MOST_ROWS", 4)


def spans(outputs, per_trace=1):
    numbers = range(len(outputs))
    ids = {"trace_id": [f"t{number // per_trace}" for number in numbers], "span_id": [f"s{one}" for one in numbers]}
    return pa.table(ids | {"start_time": ["2026-03-01T12:00:00Z"] * len(outputs), OUTPUT: outputs})


def repeated(count, size):
    return pa.DictionaryArray.from_arrays(np.zeros(count, "int32"), ["x" * size])


def in_last_row(values, rows):
    messages = pa.StructArray.from_arrays([values], ["message.content"])
    return pa.ListArray.from_arrays([0] * rows + [len(values)], messages)


LATE = ["short"] * 200 + ["long " * 10_000] * 40
RUNS = [[{"role": "user", "content": "Hi"}, {"role": "assistant", "content": text}] for text in LATE[200:]]
WRITERS = {
    "parquet": lambda path: parquet.write_table(spans(LATE), path),
    "categorical parquet": lambda path: parquet.write_table(spans(pa.array(LATE).dictionary_encode()), path),
    "parquet of prefixes": lambda path: parquet.write_table(
        spans(LATE), path, use_dictionary=False, column_encoding={OUTPUT: "DELTA_BYTE_ARRAY"}
    ),
    "nested parquet": lambda path: parquet.write_table(spans([[{"text": text}] for text in LATE]), path),
    "csv": lambda path: spans(LATE).to_pandas().to_csv(path),
    "json lines": lambda path: spans(LATE).to_pandas().to_json(path, orient="records", lines=True),
    "runs": lambda path: path.write_text("\n".join(map(json.dumps, RUNS))),
}


@pytest.mark.parametrize("way", WRITERS)
def test_long_spans_come_few_at_a_time_even_after_short_ones(way):
    WRITERS[way](Path("spans"))
    long = [sum(len(str(cell)) >= 50_000 for cell in batch[OUTPUT]) for batch in read("spans")]
    assert sum(long) == 40
    assert max(long) <= 8


def test_long_spans_come_few_at_a_time_when_traces_cross_chunks():
    spans(["short"] * 2000 + LATE[200:], per_trace=2).to_pandas().iloc[1:].to_csv("spans.csv")
    long = [int((batch[OUTPUT] != "short").sum()) for batch in read("spans.csv")]
    assert sum(long) == 40
    assert max(long) <= 8


@pytest.mark.parametrize("categorical", [False, True])
@pytest.mark.parametrize(
    ("outputs", "message"),
    [
        (repeated(2000, limits.MB), "repeated values come to over 100 times its size"),
        (in_last_row(repeated(600, 20 * KB), 2000), "a span is over 8 MB"),
    ],
    ids=["in every row", "in one row"],
)
def test_a_huge_value_that_parquet_stores_once_is_refused(monkeypatch, outputs, message, categorical):
    monkeypatch.setattr(limits, "DOCUMENT_BYTES", 8 * limits.MB)
    monkeypatch.setattr(limits, "ANY_REPEATS_BYTES", 16 * limits.MB)
    monkeypatch.setattr(limits, "PARQUET_RATIO", 100)
    parquet.write_table(spans(outputs), "bomb", store_schema=categorical, write_statistics=False)
    with pytest.raises(SourceError, match=message):
        list(read("bomb"))


def test_a_parquet_row_of_countless_nulls_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "ANY_RATIO_BYTES", limits.MB)
    parquet.write_table(spans(in_last_row(pa.nulls(10**6, pa.int8()), 1)), "bomb")
    with pytest.raises(SourceError, match="unpacks to over 10,000 times"):
        list(read("bomb"))


@pytest.mark.parametrize("place", [0, 99])
def test_one_huge_row_among_small_ones_is_refused(monkeypatch, place):
    outputs = [""] * 100
    outputs[place] = "a" * 2 * limits.MB
    parquet.write_table(spans(outputs), "spans", use_dictionary=False)
    assert sum(map(len, read("spans"))) == 100
    monkeypatch.setattr(limits, "DOCUMENT_BYTES", limits.MB)
    with pytest.raises(SourceError, match="a span is over 1 MB"):
        list(read("spans"))


def test_a_prompt_in_every_span_may_shrink_thousands_of_times(monkeypatch):
    monkeypatch.setattr(limits, "ANY_RATIO_BYTES", limits.MB)
    table = spans(["Answer briefly. " * 5000] * 100)
    parquet.write_table(table, "spans", use_dictionary=False, compression="zstd")
    assert table.nbytes > 2500 * Path("spans").stat().st_size
    assert sum(map(len, read("spans"))) == 100


def test_a_trace_of_too_many_bytes_costs_only_itself(monkeypatch):
    monkeypatch.setattr(limits, "TRACE_BYTES", limits.MB)
    spans(LATE, per_trace=40).to_pandas().to_csv("spans.csv")
    source = read("spans.csv", keep_going=True)
    assert set(pd.concat(source)["context.trace_id"]) == {"t0", "t1", "t2", "t3", "t4"}
    assert source.problems == ["the trace t5 has over 200,000 spans or 1 MB, which is the limit"]


@pytest.mark.parametrize("store_schema", [False, True])
def test_text_is_measured_in_any_kind_of_column(store_schema):
    text = pa.string()
    kinds = {
        "map": pa.array([[("a", "b")], None], pa.map_(text, text)),
        "large": pa.array([["a"], []], pa.large_list(pa.large_string())),
        "fixed": pa.array([["a", "b"], ["c", None]], pa.list_(text, 2)),
        "deep": pa.array([{"a": [{"b": ["c"], "d": 1}, None]}, None]),
        "bytes": pa.array([b"\xff", None]),
        "nulls": pa.nulls(2, text),
        "empty": pa.array([[], None], pa.list_(text)),
    }
    table = spans(["a", "b"])
    for name, cells in kinds.items():
        table = table.append_column(name, cells)
    parquet.write_table(table, "spans", store_schema=store_schema, row_group_size=1)
    (batch,) = read("spans")
    assert {name: pa.array(batch[name]).to_pylist() for name in kinds} == pa.table(kinds).to_pydict()
