import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from phoenix_trace_evals import Traces, evaluate
from phoenix_trace_evals.testing import agent
from phoenix_trace_evals.values import to_json

RESULTS = ["ok", {"status": "pending"}, {"error": "not found"}, "Error: timed out", "__REDACTED__", '{"cut": "he', ""]
REPLIES = ["Done.", "It is booked.", "Sorry, I couldn't.", "", "已取消。", "__REDACTED__"]
WORDS = ["tool", "error", "cut \ud83d"]

steps = st.one_of(
    st.tuples(
        st.sampled_from(["book_room", "get_room", "send_email", "cancel_room", "bash"]),
        st.sampled_from([{"room_id": "R-1001"}, {"room_id": "R-1002"}, {"room_id": "<id>"}, "__REDACTED__", "{"]),
        st.sampled_from(RESULTS),
        st.sampled_from([None, None, "boom"]),
        st.integers(1, 3),
    ),
    st.sampled_from(REPLIES),
)
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8) | st.sampled_from(WORDS),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(
                ["type", "data", "content", "role", "error", "status", "code", "kwargs", "args", "message", "text"]
            ),
            inner,
            max_size=4,
        )
    ),
    max_leaves=10,
)


@st.composite
def batches(draw):
    frames = []
    for number, script in enumerate(draw(st.lists(st.lists(steps, max_size=6), min_size=1, max_size=5))):
        trace = agent(f"Book room R-1001, take {number}")
        for step in script:
            if isinstance(step, str):
                trace.answer(step).user("And?")
            else:
                for _ in range(step[4]):
                    trace.call(step[0], step[1], result=step[2], error=step[3])
        frames.append(trace.answer(draw(st.sampled_from(REPLIES))).spans())
    return pd.concat(frames, ignore_index=True)


def results(spans):
    report = evaluate(spans, config={})
    assert not report.errors
    stories = [story.facts() for trace_id in report.findings.trace_id.unique() if (story := report.story(trace_id))]
    return [report.findings.to_dict(), report.traces.verdict.tolist(), report.not_checked.to_dict(), stories]


@settings(max_examples=20)
@given(batches(), st.integers(0, 99))
def test_results_do_not_depend_on_row_order_or_batching(spans, seed):
    expected = results(spans)
    assert results(spans.sample(frac=1, random_state=seed)) == expected
    assert results([trace for _, trace in spans.groupby("context.trace_id")]) == expected


@settings(max_examples=20)
@given(batches(), st.integers(0, 99))
def test_repeated_spans_change_nothing(spans, seed):
    assert results(pd.concat([spans, spans.sample(frac=0.5, random_state=seed)])) == results(spans)


@settings(max_examples=25)
@given(batches(), st.integers(0, 99))
def test_lost_parents_cycles_and_ties_do_no_harm(spans, seed):
    luck = np.random.default_rng(seed)
    parents = spans.groupby("context.trace_id")["context.span_id"].transform(lambda ids: luck.choice(ids, len(ids)))
    broken = spans.assign(parent_id=parents, start_time=spans.start_time.dt.floor("2s")).sample(
        frac=0.8, random_state=seed
    )
    assert len(evaluate(broken, config={}).traces) == broken["context.trace_id"].nunique()
    assert results(broken) == results(broken.iloc[::-1])


@settings(max_examples=12)
@given(st.lists(json_values, min_size=20, max_size=20), st.booleans())
def test_any_attribute_value_is_survived(values, as_text):
    run = (
        agent("Book it", tools={"book_room": {"type": "object"}}).call("book_room").retrieve("it", ["a"]).answer("Done")
    )
    spans = run.spans()
    columns = [name for name in spans.columns if name.startswith("attributes.") and "trace_evals" not in name]
    rows = [
        row | {column: to_json(value) if as_text else value, "context.trace_id": f"{number}{column}"}
        for row in spans.to_dict("records")
        for number, value in enumerate(values)
        for column in columns
    ]
    frame = pd.DataFrame(rows, dtype=object).astype(
        {"start_time": spans.start_time.dtype, "end_time": spans.end_time.dtype}
    )
    assert not evaluate(frame, config={}).errors


def test_a_trace_5000_spans_deep():
    ids = [f"{number:016x}" for number in range(1, 5001)]
    start = pd.Timestamp("2026-01-01", tz="UTC") + pd.to_timedelta(range(5000), "ms")
    spans = pd.DataFrame(
        {"context.span_id": ids, "parent_id": [None, *ids[:-1]], "start_time": start, "end_time": start[-1]}
    )
    spans = spans.assign(
        **{"context.trace_id": "t", "name": "step", "span_kind": "AGENT", "attributes.output.value": "x"}
    )
    report = evaluate(spans, config={})
    assert report.findings.message.tolist() == ["step is 4999 spans below the root, over the limit of 20"]
    assert report.story("t").facts()[0][0] == "Critical path"
    assert Traces(spans).spans.depth.tolist() == list(range(5000))


@pytest.mark.parametrize("spans", [pd.DataFrame(), agent("Hi").spans().iloc[:0]])
def test_no_spans_make_an_empty_report(spans):
    report = evaluate(spans, config={})
    assert report.traces.empty and report.findings.empty and report.hit_rates().empty and report.not_checked.empty
    assert report.rules.checked.sum() == 0
