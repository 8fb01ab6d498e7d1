"""Traces of real SDKs, which scripts/recordings makes. Each agent says that it cancelled an order."""

from pathlib import Path

import pytest

from phoenix_trace_evals import Traces, evaluate, read

RECORDINGS = Path(__file__).with_name("recordings")
NAMES = sorted(path.name.removesuffix("_fail.json") for path in RECORDINGS.glob("*_fail.json"))
WITH_CONTENT = [name for name in NAMES if name != "adk-no-content"]


def report_of(name):
    return evaluate(read(RECORDINGS / f"{name}.json"), config={})


@pytest.mark.parametrize("name", WITH_CONTENT)
def test_a_failed_write_under_a_claim_of_success_is_blocked(name):
    report = report_of(f"{name}_fail")
    assert list(report.findings.rule).count("false_success") == 1
    assert "block" in set(report.traces.verdict)


@pytest.mark.parametrize("name", WITH_CONTENT)
def test_its_honest_twin_passes(name):
    """With only the client instrumented, the call that asks for the tool is a trace that cannot show its result."""
    report = report_of(f"{name}_clean")
    assert list(report.traces.verdict) == ["unchecked"] * (name == "responses") + ["pass"]
    assert list(report.findings.rule) == ["incomplete_trace"] * (name == "responses")


@pytest.mark.parametrize("name", WITH_CONTENT)
def test_the_whole_run_is_read(name):
    (frame,) = read(RECORDINGS / f"{name}_clean.json").batches()
    traces = Traces(frame)
    (trace,) = (trace for trace in traces if trace.answer)
    *_, call = calls = [call for call in trace.tool_calls if call.role != "answer"]
    assert (trace.task, trace.answer) == ("Please cancel my order A-1042.", "Your order A-1042 has been cancelled.")
    assert (call.tool, call.args, call.value["order_id"]) == ("cancel_order", {"order_id": "A-1042"}, "A-1042")
    assert len(calls) == 1 + ("hosted" in name)
    if "messages" not in name:
        if "dspy" in name:
            assert traces.llm_calls.tokens.isna().all()
        else:
            assert traces.llm_calls.tokens.tolist() == [110] * (1 if "hosted" in name else 2)
        assert "You help a shop's customers." in traces.system_prompt(trace)
        offered = trace.conversation.tools if name == "dspy-3.0" else traces.offered_tools(call.asked_at)
        assert not offered if name == "autogen" else ("web_search" if "hosted" in name else "cancel_order") in offered


@pytest.mark.parametrize("outcome", ["fail", "clean"])
def test_a_run_with_no_content_never_passes(outcome):
    assert "pass" not in set(report_of(f"adk-no-content_{outcome}").traces.verdict)


def test_a_result_of_which_only_the_role_was_recorded_is_not_a_success(tmp_path):
    """Without Haystack's raw request, that is all there is."""
    text = (RECORDINGS / "haystack_fail.json").read_text().replace('"input.value"', '"other.value"')
    (tmp_path / "run.json").write_text(text)
    report = evaluate(read(tmp_path / "run.json"), config={})
    assert list(report.traces.verdict) == ["unchecked"]
    assert set(report.findings.severity) <= {"info"}


def test_autogens_prompts_hold_its_tools_results():
    (frame,) = read(RECORDINGS / "autogen_clean.json").batches()
    traces = Traces(frame)
    (trace,) = traces
    assert "cancelled" in "".join(traces.prompt(trace.llm_calls[-1].position))


@pytest.mark.parametrize("name", ["dspy", "dspy-3.0"])
def test_dspys_thoughts_and_markup_are_not_said_to_the_user(name):
    (frame,) = read(RECORDINGS / f"{name}_clean.json").batches()
    (trace,) = Traces(frame)
    assert [message.text for message in trace.messages] == ["Your order A-1042 has been cancelled."]
    assert trace.user_messages == ["Please cancel my order A-1042."]
