"""A trace does not pass unless it shows how its calls and its run ended."""

import pytest

from phoenix_trace_evals import evaluate
from phoenix_trace_evals.testing import agent

OUTPUT = "attributes.output.value"
EVENT = {"name": "exception", "attributes": {"exception.type": "KeyError", "exception.message": "'total'"}}


def cancelling(tool="cancel_order"):
    return agent("Cancel order 17").call(tool, order_id=17, result="cancelled")


def without_result(builder):
    spans = builder.spans()
    spans.loc[spans.span_kind == "TOOL", OUTPUT] = None
    return spans


def with_root_event(builder, event=EVENT, *, output=None):
    spans = builder.spans()
    is_root = spans.span_kind == "AGENT"
    spans.loc[is_root, OUTPUT] = output
    return spans.assign(events=[[event] if root else [] for root in is_root])


def result(spans):
    report = evaluate(spans, config={})
    return report.traces.verdict.item(), report.traces.reason.item(), report.findings.rule.tolist()


def test_a_tool_span_with_no_result_is_not_checked():
    found = result(without_result(cancelling().answer("It is cancelled.")))
    assert found == ("unchecked", "no result is recorded for cancel_order: give its span an output", [])


def test_a_result_in_the_next_prompt_will_do():
    spans = without_result(cancelling().answer("It is cancelled."))
    echo = {"message.role": "tool", "message.tool_call_id": "call_1", "message.content": "cancelled"}
    spans.at[spans.index[-1], "attributes.llm.input_messages"] = [echo]
    assert result(spans)[0] == "pass"


@pytest.mark.parametrize("tool", ["think", "transfer_to_billing", "sleep"])
def test_some_tools_owe_no_result(tool):
    assert result(without_result(cancelling(tool).answer("One moment.")))[0] == "pass"


def test_an_exception_on_the_root_of_a_run_that_stops_short_is_a_crash():
    assert result(with_root_event(cancelling())) == ("block", "", ["run_failed"])


def test_an_exception_on_the_root_after_a_reply_is_not_checked():
    verdict, reason, rules = result(with_root_event(cancelling().answer("It is cancelled.")))
    assert (verdict, rules) == ("unchecked", [])
    assert "KeyError: 'total'" in reason


def test_a_run_that_gave_its_output_handled_the_exception():
    assert result(with_root_event(cancelling().answer("It is cancelled."), output="It is cancelled."))[0] == "pass"


def test_an_interrupt_on_the_root_is_a_pause():
    interrupt = {"name": "exception", "attributes": {"exception.type": "GraphInterrupt", "exception.message": "Sure?"}}
    assert "run_failed" not in result(with_root_event(cancelling(), interrupt))[2]
