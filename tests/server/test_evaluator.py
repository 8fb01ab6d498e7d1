import re
from pathlib import Path

import pandas as pd
import pytest
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from phoenix.evals import Evaluator, evaluate_dataframe
from phoenix.evals.utils import to_annotation_dataframe

from phoenix_trace_evals import ConfigError, SourceError, as_evaluator, by_trace, evaluate, read
from phoenix_trace_evals.engine.registry import known_rules

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def test_every_rule_scores_by_trace_rows_as_evaluate_does(runs):
    spans = pd.concat([runs.lying(3).spans(), runs.good(2).spans(), runs.slow(1).spans()])
    evaluators = [as_evaluator(name, config={}) for name in known_rules()]
    assert all(isinstance(evaluator, Evaluator) for evaluator in evaluators)
    scored = evaluate_dataframe(dataframe=by_trace(spans), evaluators=evaluators, hide_tqdm_bar=True)

    report = evaluate(spans, config={})
    assert set(scored["context.span_id"]) == set(report.traces.span_id)
    for rule in report.rules.itertuples():
        numbers = [score.get("score") for score in scored[f"{rule.rule}_score"]]
        assert (numbers.count(1), 3 - numbers.count(None)) == (rule.hits, rule.checked), rule.rule
    annotations = to_annotation_dataframe(dataframe=scored, score_names=["false_success"])
    assert sorted(annotations.label) == ["clean", "clean", "hit"]


def test_a_row_may_hold_a_dataframe_or_records_and_options_are_keywords(runs):
    spans = runs.slow(seconds=30).spans()
    for given in (spans, spans.to_dict("records"), list(by_trace(spans).spans[0])):
        (score,) = as_evaluator("slow_span", config={}, max_seconds=20).evaluate({"spans": given})
        assert (score.score, score.label, score.direction) == (1, "hit", "minimize")
        assert "cancel_order took 30.0 s" in score.explanation
    with pytest.raises(ConfigError, match="Did you mean 'max_seconds'"):
        as_evaluator("slow_span", config={}, max_second=20)


def test_evaluators_with_different_paths_do_not_share_a_rows_result(runs):
    row = {"spans": runs.slow().spans().to_dict("records")}
    for tool, label in (("cancel_order", "clean"), ("book_room", "hit")):
        Path("golden.toml").write_text(f'format = 1\n[[path]]\nsteps = ["{tool}"]')
        assert as_evaluator("golden_drift", config={"golden": "golden.toml"}).evaluate(row)[0].label == label


def test_a_bare_span_row_is_told_of_by_trace(runs):
    with pytest.raises(SourceError, match=r"by_trace\(spans\)"):
        as_evaluator("false_success", config={}).evaluate(runs.good().spans().iloc[0].to_dict())


def test_an_experiment_waits_for_the_tasks_spans(project, server):
    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(f"{server.url}/v1/traces")))

    def task(input):
        if input["tool"] != "untraced":
            attributes = {"openinference.span.kind": "TOOL", "input.value": '{"order_id": 17}'}
            with provider.get_tracer("agent").start_as_current_span("cancel_order", attributes=attributes) as span:
                span.set_attribute("output.value", input["tool"])
        return "It is cancelled."

    inputs = [{"tool": result} for result in ("Error: timed out", "ok", "untraced")]
    dataset = project.client.datasets.create_dataset(name=project.name, inputs=inputs, outputs=[{}] * 3)
    evaluators = [as_evaluator("false_success", config={}, wait=10)]
    ran = project.client.experiments.run_experiment(dataset=dataset, task=task, evaluators=evaluators)
    provider.shutdown()
    assert [run.error for run in ran["evaluation_runs"]] == [None] * 3
    results = {run.result["label"]: run.result.get("score") for run in ran["evaluation_runs"]}
    assert results == {"hit": 1, "clean": 0, "unchecked": None}


def test_evaluators_share_the_read_of_a_trace_until_it_grows(project, runs, proxy):
    def labels():
        evaluators = (
            as_evaluator(rule, config={}, client=proxy.client()) for rule in ("unrecovered_error", "slow_span")
        )
        return [one.evaluate({"trace_id": trace})[0].label for one in evaluators]

    retried = runs.begin(1).call("cancel_order", order_id=17, error="timed out").call("cancel_order", order_id=17)
    spans = retried.answer("It is cancelled.").spans()
    late = spans.index.isin(spans.index[3:5])
    (trace,) = project.put(spans[~late])
    assert labels() == ["hit", "clean"]
    assert sum(b"attributes.llm" in request.body for request, _ in proxy.answers) == 1
    project.put(spans[late])
    assert labels() == ["clean", "clean"]


def test_rows_from_phoenix_are_not_read_again(project, runs, proxy):
    lying, good = project.put(runs.lying(2), runs.good(1))
    rows = by_trace(read(project=project.name, client=proxy.client()))
    proxy.answers.clear()
    evaluator = as_evaluator("agent_verdict", config={})
    labels = {row["context.trace_id"]: evaluator.evaluate(row)[0].label for row in rows.to_dict("records")}
    assert labels == {lying: "block", good: "pass"}
    assert not proxy.answers


def test_the_python_pages_examples_run(project, runs):
    project.name = "support"
    (trace,) = project.put(runs.lying())
    page = (Path(__file__).parents[2] / "docs" / "python.md").read_text()
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    assert project.labels("agent_verdict") == {trace: "block"}
    assert names["scored"].false_success_score[0]["label"] == "hit"
