import csv
import gzip
import json

import pandas as pd
import pytest

from phoenix_trace_evals import SourceError, evaluate, read
from phoenix_trace_evals.spans import rows, tables
from phoenix_trace_evals.testing import agent
from phoenix_trace_evals.values import flatten


@pytest.fixture(scope="module")
def spans():
    lying = agent("取消订单 17").call("cancel_order", order_id=17, error='timed out,\n"twice"').answer("订单已取消。")
    slow = agent("Find it").call("search", query="it", seconds=90).answer("Here it is.")
    return pd.concat([lying.spans(), slow.spans()]).set_index("context.span_id", drop=False)


def same(path, spans):
    expected, found = evaluate(spans, config={}), evaluate(read(path), config={})
    assert sorted(expected.findings.rule) == ["false_success", "slow_span", "unrecovered_error"]
    assert found.findings.equals(expected.findings)
    assert found.rules.equals(expected.rules)
    assert found.traces.drop(columns="source").equals(expected.traces.drop(columns="source"))


ISO = {"date_format": "iso", "date_unit": "us"}
WRITERS = {
    "parquet": lambda spans, path: spans.drop(columns="events").to_parquet(path),
    "gzipped parquet": lambda spans, path: path.write_bytes(gzip.compress(spans.drop(columns="events").to_parquet())),
    "csv": lambda spans, path: spans.to_csv(path),
    "csv with a byte-order mark and CRLF": lambda spans, path: spans.to_csv(
        path, encoding="utf-8-sig", lineterminator="\r\n"
    ),
    "csv with semicolons": lambda spans, path: spans.to_csv(path, sep=";", index=False),
    "tab-separated UTF-16": lambda spans, path: spans.to_csv(path, sep="\t", encoding="utf-16"),
    "csv with spaces after commas": lambda spans, path: path.write_text(
        spans.to_csv(sep="|", quoting=csv.QUOTE_ALL).replace('"|"', '", "')
    ),
    "csv with padded keywords": lambda spans, path: spans.assign(
        status_code=spans.status_code + " ", span_kind=spans.span_kind + " "
    ).to_csv(path),
    "csv under a title": lambda spans, path: path.write_text("Spans\n\n" + spans.to_csv() + ",,\n\n"),
    **{
        f"csv with {blank} for nothing": lambda spans, path, blank=blank: spans.to_csv(path, na_rep=blank)
        for blank in ("NA", "NULL", "NaN")
    },
    "joined csv files": lambda spans, path: path.write_bytes(
        b"".join(part.to_csv(quoting=csv.QUOTE_ALL).encode("utf-8-sig") for part in (spans[:3], spans[3:]))
    ),
    "joined json lines files": lambda spans, path: path.write_bytes(
        b"".join(
            part.to_json(orient="records", lines=True, **ISO).encode("utf-8-sig") for part in (spans[:3], spans[3:])
        )
    ),
    "gzipped csv": lambda spans, path: path.write_bytes(gzip.compress(spans.to_csv().encode())),
    "json lines": lambda spans, path: spans.to_json(path, orient="records", lines=True, **ISO),
    "json with NaN": lambda spans, path: path.write_text(json.dumps(spans.to_dict("records"), default=str, indent=1)),
    **{
        f"json by {orient}": lambda spans, path, orient=orient: spans.to_json(path, orient=orient, **ISO)
        for orient in ("records", "columns", "index", "split")
    },
    "json as a table": lambda spans, path: spans.reset_index(drop=True).to_json(path, orient="table", **ISO),
}


@pytest.mark.parametrize("way", WRITERS)
def test_an_export_reads_as_its_dataframe_does(spans, tmp_path, way):
    WRITERS[way](spans, tmp_path / "export")
    same(tmp_path / "export", spans)


@pytest.mark.parametrize("unit", ["us", "ns"])
def test_epoch_times(spans, tmp_path, unit):
    numbers = {name: spans[name].dt.as_unit(unit).astype("int64") for name in ("start_time", "end_time")}
    spans.assign(**numbers).to_json(tmp_path / "export.json", orient="records")
    same(tmp_path / "export.json", spans)


def test_the_rest_apis_spans_and_fully_flat_columns(spans, tmp_path):
    nested, flat = [], []
    for row in spans.to_dict("records"):
        plain = {key: str(value) for key, value in row.items() if "." not in key and pd.notna(value) is True}
        attributes = {}
        for key, value in row.items():
            if key.startswith("attributes.") and value == value:
                flatten(value, key.removeprefix("attributes."), attributes)
        ids = {name: row[f"context.{name}"] for name in ("trace_id", "span_id")}
        nested.append(plain | {"context": ids, "attributes": attributes})
        flat.append(plain | ids | {f"attributes.{key}": value for key, value in attributes.items()})
    for listed in ({"data": nested}, flat):
        (tmp_path / "spans.json").write_text(json.dumps(listed))
        same(tmp_path / "spans.json", spans)


def test_traces_split_across_files_and_chunks_come_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "CHUNK_SPANS", 10)
    monkeypatch.setattr(rows, "PIECE_SPANS", 5)
    runs = [agent(f"Task {number}").call("get_it").answer("Here.").spans() for number in range(30)]
    shuffled = pd.concat(runs).sample(frac=1, random_state=1)
    for number in range(3):
        shuffled.iloc[number::3].to_csv(tmp_path / f"{number}.csv")
    batches = list(read(tmp_path))
    assert sum(map(len, batches)) == 120
    assert max(map(len, batches)) <= 16
    assert all(batch.groupby("context.trace_id").size().eq(4).all() for batch in batches)


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("context.span_id", "1.23457E+15", "a spreadsheet has turned ids into numbers"),
        ("start_time", "01/02/2026 10:00", "not an ISO 8601 time"),
        ("context.trace_id", None, "no context.trace_id column"),
    ],
)
def test_a_damaged_table_is_refused_with_the_cause(spans, tmp_path, column, value, message):
    spans.assign(**{column: value}).to_csv(tmp_path / "spans.csv", index=False)
    with pytest.raises(SourceError, match=f"spans.csv: .*{message}"):
        evaluate(read(tmp_path / "spans.csv"))


@pytest.mark.parametrize(("packing", "name"), [("zip", "a ZIP archive or a workbook"), ("xz", "xz"), ("bz2", "bzip2")])
def test_another_archive_than_gzip_is_named(spans, tmp_path, packing, name):
    spans.to_csv(tmp_path / "spans", compression=packing)
    with pytest.raises(SourceError, match=f"it is .*{name}: unpack it"):
        list(read(tmp_path / "spans"))


def test_json_under_a_title_is_not_taken_for_a_csv(spans, tmp_path):
    (tmp_path / "spans").write_text("Spans\n" + spans.to_json(orient="records", lines=True, **ISO))
    with pytest.raises(SourceError, match="text stands above the JSON on line 2, so it is not a known trace format"):
        list(read(tmp_path / "spans"))


def test_real_exports(data):
    report = evaluate(read(data / "formats" / "phoenix-export"), config={})
    assert report.traces.llm_calls.min() > 0
    assert not report.errors


def test_parquet_files_whose_metadata_differ_in_shape_keep_their_values(tmp_path):
    metadata = [{"task_id": ["a", "b"]}, {"task_id": 2**60 + 1}]
    for number, own in enumerate(metadata):
        spans = agent(f"Task {number}").answer("Done.").spans().drop(columns="events")
        spans.assign(**{"attributes.metadata": [own, None]}).to_parquet(tmp_path / f"{number}.parquet")
    assert set(evaluate(read(tmp_path), config={}).traces.task) == {'["a","b"]', str(2**60 + 1)}
