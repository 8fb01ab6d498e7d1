"""The builder that users test their rules with."""

import pandas as pd
import pytest

from phoenix_trace_evals import Traces, evaluate
from phoenix_trace_evals.testing import agent


def test_a_trace_has_its_session_and_user():
    first = agent("Cancel order 17", session="chat-1", user="u7").call("cancel_order", id=17).answer("Cancelled.")
    other = agent("Cancel order 17", session="chat-2").call("cancel_order", id=17).answer("Cancelled.")
    report = evaluate(pd.concat([first.spans(), other.spans()]), config={})
    assert sorted(zip(report.traces.session, report.traces.user, strict=True)) == [("chat-1", "u7"), ("chat-2", "")]
    assert len(report.sessions) == 2


@pytest.mark.parametrize(
    "tools",
    [{"find": None}, ["find"], ("find",), "find", [{"type": "function", "function": {"name": "find"}}]],
)
def test_tools_may_be_a_table_or_a_list(tools):
    traces = Traces(agent("Look", tools=tools).answer("Done.").spans())
    assert list(traces.offered_tools(traces.llm_calls.position[0])) == ["find"]
