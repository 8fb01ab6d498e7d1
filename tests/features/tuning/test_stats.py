import json
import math
import random

import numpy as np
import pandas as pd
import pytest
from features.tuning.tuning_runs import begin, frame, span, transcript

from phoenix_trace_evals import read, stats

TABLES = ["tools", "models", "kinds", "per_trace", "long_tails", "critical_paths", "first_failures", "tool_scores"]


@pytest.fixture(scope="module")
def timed():
    luck = random.Random(1)
    times = [round(luck.lognormvariate(0, 1.5), 3) for _ in range(40)]
    runs = [
        begin(number, model="large" if number % 2 else "small")
        .call("get_order", id=number, seconds=seconds, error="timed out" if number < 4 else None)
        .answer("Sorry.", tokens=(900, 90))
        for number, seconds in enumerate(times)
    ]
    return times, frame(runs)


def test_percentiles_equal_numpys_however_the_traces_are_batched(timed):
    times, spans = timed
    config = {"prices": {"large": {"prompt": 10, "completion": 100}}}
    whole = stats(spans, config=config)
    tool = whole.tools.iloc[0]
    assert [tool.p50, tool.p95, tool.p99] == pytest.approx(np.percentile(times, [50, 95, 99]), abs=1e-9)
    assert (tool.calls, tool.errors, tool.error_rate, tool.tokens) == (40, 4, 0.1, 40 * 110)
    models = whole.models.set_index("model")
    assert (models.tokens["large"], models.cost["large"]) == (20 * 1100, pytest.approx(20 * 0.02))
    assert math.isnan(models.cost["small"]) and models.unpriced["small"] == 40
    assert whole.kinds.tokens.sum() == 40 * 1100
    assert whole.long_tails.name.tolist() == ["get_order"]
    assert whole.long_tails["max"].item() == pytest.approx(max(times))

    shuffled = spans.sample(frac=1, random_state=1)
    parts = stats([shuffled[:70], shuffled[70:]], config=config)
    for name in TABLES:
        pd.testing.assert_frame_equal(getattr(parts, name), getattr(whole, name))


def test_what_is_not_recorded_is_unknown(tmp_path):
    found = stats(read(transcript(tmp_path / "run.json")), config={})
    document = json.loads(found.to_json())
    (tool,) = document["tools"]
    assert (tool["calls"], tool["timed"], tool["p50"], tool["tokens"], tool["cost"]) == (1, 0, None, None, None)
    assert document["tool_scores"][0]["bad_arguments"] is None
    assert document["critical_paths"] == []

    masked = frame([begin(1).call("get_order", id=1, result="__REDACTED__").answer("Hm.")])
    found = stats(masked, config={})
    assert math.isnan(found.tools.error_rate.item()) and math.isnan(found.tool_scores.score.item())


def test_a_call_that_two_instrumentors_recorded_counts_once():
    llm = {"llm__model_name": "m", "llm__token_count__prompt": 100, "llm__token_count__completion": 10}
    tool = {"tool__name": "get_order", "input__value": "{}", "output__value": "ok"}
    spans = [
        span("t", "root", "AGENT", 0, 4, None),
        span("t", "outer", "LLM", 0, 2, **llm),
        span("t", "inner", "LLM", 0.1, 1.9, "outer", **llm),
        span("t", "client", "TOOL", 2, 4, **tool),
        span("t", "server", "TOOL", 2.1, 3.9, "client", **tool),
    ]
    kinds = stats(pd.DataFrame(spans), config={}).kinds.set_index("kind")
    assert kinds.calls.to_dict() == {"AGENT": 1, "LLM": 1, "TOOL": 1}
    assert kinds.tokens["LLM"] == 110


def test_only_the_later_of_parallel_calls_is_on_the_critical_path():
    spans = [
        span("t", "root", "AGENT", 0, 10, None),
        span("t", "quick", "TOOL", 0, 2),
        span("t", "slow", "TOOL", 0, 6),
        span("t", "think", "LLM", 7, 10, llm__model_name="m"),
    ]
    paths = stats(pd.DataFrame(spans), config={}).critical_paths
    assert dict(zip(paths.name, paths.share, strict=True)) == pytest.approx(
        {"slow": 0.6, "m": 0.3, "between calls": 0.1}
    )


def test_first_failures_and_recovery():
    runs = [
        begin(1).call("get_user", id=1).call("pay", id=1, error="down").call("pay", id=1).answer("Paid."),
        begin(2).call("get_user", id=2).call("pay", id=2, error="down").call("ship", id=2, error="no").answer("No."),
        begin(3).answer("", error="rate limit").answer("Hello."),
        begin(4).answer("Hello."),
    ]
    crash = [span("t", "root", "AGENT", 0, 2, None, "KeyError"), span("t", "parse", "CHAIN", 0, 1, error="KeyError")]
    found = stats([frame(runs), pd.DataFrame(crash)], config={})
    first = found.first_failures.set_index("name")[["traces", "recovered", "not_recovered", "step"]]
    assert first.T.to_dict("list") == {"pay": [2, 1, 1, 2], "test-model": [1, 1, 0, 1], "parse": [1, 0, 1, 1]}
    assert found.recoveries.set_index("name").not_recovered["ship"] == 1


def test_tools_and_retrievers_are_scored_as_components():
    schema = {"type": "object", "properties": {"id": {"type": "integer"}}}
    run = begin(1, tools={"get_order": schema}).call("get_order", id=1).call("get_order", id=1)
    run.call("get_order", id="two").call("get_order", id=3, error="down")
    run.retrieve("a", ["x", "y"], [0.9, 0.5]).retrieve("b", ["x", "y"], [0.2, 0.1]).retrieve("c").retrieve("d", ["x"])
    found = stats(run.answer("Hm.").spans(), config={})
    assert found.tool_scores.iloc[0][["score", "error_rate", "bad_arguments", "repeated"]].tolist() == [0.25] * 4
    assert found.retrieval_scores.iloc[0][["score", "empty", "weak", "documents"]].tolist() == [0.5, 0.25, 0.5, 1.25]


def test_names_stay_text_and_keep_no_secret():
    secret = "sk-" + "aB3dE6gH9jK2mN5pQ8sT1vW4"
    odd = begin(99).call(f"<img src=x>\x1b[2J {secret}").answer("Hm.").spans()
    found = stats(odd, config={})
    assert "\x1b" not in repr(found) and secret not in repr(found) + found.to_json()
    assert ">&lt;img src=x&gt;" in found._repr_html_() and "<img" not in found._repr_html_()


def test_no_traces(timed):
    found = stats(timed[1][:0], config={})
    assert repr(found) == "No traces."
    assert json.loads(found.to_json())["tools"] == []


def test_the_command_reports_what_it_could_read(command, tmp_path):
    (tmp_path / "broken.json").write_text('{"messages": [')
    ran = command("stats", transcript(tmp_path / "run.json"), "broken.json", "--format", "json")
    assert (ran.status, ran.json["traces"]) == (2, 1)
    assert "broken.json" in ran.err and len(ran.err.splitlines()) == 1
