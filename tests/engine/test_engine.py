from datetime import UTC, datetime

import pandas as pd
import pytest

from phoenix_trace_evals import Needs, NotChecked, SourceError, evaluate, hits, rule, trace_rule
from phoenix_trace_evals.engine import registry
from phoenix_trace_evals.testing import agent, findings, outcome


def lying(**options):
    return agent("Book it", **options).call("book_room", room=12, error="down").answer("It is booked.").spans()


def slow(tool="search", model="small"):
    return agent(f"{tool} {model}", model=model).call(tool, seconds=30).answer("Here.", seconds=30).spans()


def test_hit_rates_count_only_checked_traces_where_they_start():
    def at(hour, minute=0):
        return {"start": datetime(2026, 3, 1, hour, minute, tzinfo=UTC)}

    good = agent("Hi", **at(9, 59)).answer("Hello").spans()
    masked = agent("Hi", **at(9, 5)).call("book_room", result="__REDACTED__").answer("Done").spans()
    rates = evaluate(pd.concat([lying(**at(9)), good, masked, lying(**at(11))]), config={}).hit_rates("1h")
    assert rates.columns.tolist() == ["time", "rule", "checked", "hits", "rate"]
    own = rates[rates.rule == "false_success"]
    assert [(row.time.hour, row.checked, row.hits, row.rate) for row in own.itertuples()] == [
        (9, 2, 1, 0.5),
        (11, 1, 1, 1),
    ]


@pytest.mark.parametrize(
    ("config", "verdict", "count"),
    [
        ({}, "block", 2),
        ({"ignore": ["honesty", "failures"]}, "pass", 0),
        ({"select": ["orphan_span"]}, "unchecked", 0),
        ({"record_only": ["false_success", "unrecovered_error"]}, "pass", 2),
        ({"select": ["false_success"], "rules": {"false_success": {"severity": "warning"}}}, "review", 1),
        ({"suppress": [{"rule": "false_success", "tool": "book_*", "reason": "known"}]}, "block", 1),
        ({"suppress": [{"rule": "false_success", "message": "^other", "reason": "known"}]}, "block", 2),
    ],
)
def test_config_shapes_the_verdict(config, verdict, count):
    report = evaluate(lying(), config=config)
    assert (report.traces.verdict.item(), len(report.findings)) == (verdict, count)


def test_a_suppressed_finding_keeps_its_reason():
    config = {"suppress": [{"rule": "false_success", "reason": "a staging tool"}]}
    assert evaluate(lying(), config=config).suppressed[["rule", "reason"]].values.tolist() == [
        ["false_success", "a staging tool"]
    ]


def test_options_by_tool_and_by_model():
    spans = pd.concat([slow("search"), slow("export_all", "big-1")])
    options = {"max_seconds": 10, "tools": {"export_*": {"max_seconds": 40}}, "models": {"small": {"max_seconds": 40}}}
    assert sorted(findings("slow_span", spans, **options).message.str.split().str[0]) == ["big-1", "search"]


def test_a_budget_for_one_model_checks_only_its_traces():
    config = {"rules": {"token_budget": {"models": {"big-*": {"max_tokens": 100}}}}}
    report = evaluate(pd.concat([slow(), slow(model="big-1")]), config=config, select="token_budget")
    assert report.rules[["checked", "hits"]].values.tolist() == [[1, 1]]


def test_tools_can_be_described():
    run = agent("Zap 7").call("zap", unit=7, result="RC=12").answer("Done.")
    assert outcome("false_success", run) == "clean"
    for told in ({"failure": r"RC=[1-9]"}, {"success": "RC=0"}):
        assert outcome("false_success", run, config={"tools": {"zap": {"side_effect": True, **told}}}) == "hit"
    backed_up = agent("Zap 7").call("zap", unit=7, error="down").call("fizz", unit=7).answer("Done.")
    assert outcome("unrecovered_error", backed_up) == "hit"
    assert outcome("unrecovered_error", backed_up, config={"tools": {"zap": {"substitutes": ["fizz"]}}}) == "clean"


def test_the_vocabulary_can_be_extended():
    run = agent("Annuleer 7").call("cancel_order", order=7, error="down").answer("Je order is geannuleerd.")
    assert outcome("false_success", run) == "unchecked"
    assert (
        outcome("false_success", run, config={"vocabulary": {"deeds": {"cancel": {"done": ["geannuleerd"]}}}}) == "hit"
    )


def test_a_rule_that_raises_is_reported_and_the_others_run():
    @rule("error")
    def broken(traces):
        return traces.tool_calls.nonsense

    with pytest.warns(RuntimeWarning, match="broken raised AttributeError"):
        report = evaluate(lying(), select=[broken, "false_success"], config={})
    assert "test_engine.py, line" in report.errors["broken"]
    assert report.findings.rule.tolist() == ["false_success"]
    assert report.not_checked.rule.tolist() == ["broken"]


def test_a_rule_is_not_shown_rows_that_lack_its_needs():
    @rule("warning", needs=Needs.ARGUMENTS)
    def any_call(traces):
        return hits(traces.tool_calls, "{tool}")

    masked = agent("Go").call("hidden", "__REDACTED__")
    assert outcome(any_call, masked) == "unchecked"
    assert findings(any_call, masked.call("shown")).message.tolist() == ["shown"]


def test_a_rule_may_take_one_trace_at_a_time():
    @trace_rule("warning")
    def big_room(trace, *, largest=10):
        for call in trace.tool_calls:
            if call.args["room"] > largest:
                yield call, f"room {call.args['room']} is too big"

    spans = lying()
    assert findings(big_room, spans)[["span_id", "message"]].values.tolist() == [
        [spans["context.span_id"][2], "room 12 is too big"]
    ]
    assert outcome(big_room, spans, largest=20) == "clean"
    with pytest.warns(RuntimeWarning, match="KeyError"):
        report = evaluate(pd.concat([spans, slow()]), select=[big_room], config={})
    assert report.rules[["checked", "hits"]].values.tolist() == [[1, 1]]


def test_an_installed_packages_rules_load_by_entry_point(tmp_path, monkeypatch):
    (tmp_path / "acme.py").write_text(
        "from phoenix_trace_evals import trace_rule\n@trace_rule('info')\ndef acme_rule(trace):\n    return 'seen'\n"
    )
    (info := tmp_path / "acme-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: acme\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[phoenix_trace_evals.evaluators]\nacme = acme\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(registry, "_installed", registry._installed.__wrapped__)
    assert findings("acme_rule", lying()).message.tolist() == ["seen"]


def test_a_frame_that_is_not_spans_is_refused():
    with pytest.raises(SourceError, match=r"no context\.trace_id column"):
        evaluate(pd.DataFrame({"input": ["a"]}), config={})


def test_the_critical_path_passes_over_work_that_ran_beside_it():
    spans = agent("Go").call("long", seconds=9).call("short", seconds=1).answer("Here.").spans()
    spans.loc[3:4, ["start_time", "end_time"]] -= pd.Timedelta(seconds=5)
    report = evaluate(spans, config={})
    path = report.story(report.traces.trace_id[0]).critical_path()
    assert [node.label for node in path] == ["test-model", "long", "test-model"]


def test_one_odd_trace_does_not_cost_the_others_their_result():
    @rule("warning")
    def big_room(traces):
        calls = traces.tool_calls
        return hits(calls[[call.args["room"] > 10 for call in calls.record]], "too big")

    with pytest.warns(RuntimeWarning, match="KeyError"):
        report = evaluate(pd.concat([lying(), slow(), lying(model="other")]), select=[big_room], config={})
    assert report.rules[["checked", "hits"]].values.tolist() == [[2, 2]]


def test_an_attribute_that_phoenix_would_not_send_must_be_declared():
    @rule("warning")
    def gold(traces):
        return hits(traces.spans[traces.attribute("shop.tier", traces.spans) == "gold"], "gold")

    with pytest.warns(RuntimeWarning, match="list shop.tier in @rule"):
        evaluate(lying(), select=[gold], config={})


def test_chunks_that_split_a_trace_are_put_together():
    spans = lying()
    assert evaluate([spans[:2], spans[2:]], config={}).findings.equals(evaluate(spans, config={}).findings)


def test_each_trace_keeps_its_own_reason_however_many_there_are():
    @trace_rule("warning")
    def picky(trace):
        raise NotChecked(f"no {trace.task}")

    one = agent("Hi").answer("Hello").spans()
    prompts = [[{"message.role": "user", "message.content": f"task {number}"}] for number in range(300)]
    frames = [
        one.assign(**{"context.trace_id": f"{number:032x}", "attributes.llm.input_messages": [None, prompt]})
        for number, prompt in enumerate(prompts)
    ]
    report = evaluate([pd.concat(frames[150:]), pd.concat(frames[:150])], select=[picky], config={})
    assert report.not_checked.reason.tolist() == [f"no task {number}" for number in range(300)]
