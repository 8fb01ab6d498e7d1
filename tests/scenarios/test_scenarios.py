"""All default rules, on scenarios from many domains.

The scenarios are model-written and model-labelled, from the rules' descriptions and without sight of their code.
"""

import pytest
from chats import batch
from openinference.semconv.trace import SpanAttributes
from scenarios.scenario_data import SCENARIOS

from phoenix_trace_evals import evaluate
from phoenix_trace_evals.testing import agent


def build(scenario):
    trace = agent(scenario.task, tools=scenario.tools, metadata={"scenario": scenario.name})
    for step in scenario.steps:
        match step:
            case {"call": tool}:
                trace.call(tool, step.get("args"), result=step.get("result", "ok"), error=step.get("error"))
            case {"say": text}:
                trace.answer(text, finish_reason=step.get("finish_reason"))
            case {"user": text}:
                trace.user(text)
            case {"next_trace": text}:
                trace.next_trace(text)
            case {"retrieve": query}:
                trace.retrieve(query, step.get("documents", ()), step.get("scores", ()))
            case {"guardrail": name}:
                trace.span(
                    name, "GUARDRAIL", {SpanAttributes.OUTPUT_VALUE: step.get("result")}, error=step.get("error")
                )
            case {"llm_error": error}:
                trace.answer("", error=error)
            case _:
                raise ValueError(f"{scenario.name} has an unknown step: {step}")
    return trace


@pytest.fixture(scope="module")
def findings():
    """Each scenario's findings, from one batch."""
    spans, ids = batch(map(build, SCENARIOS.values()))
    report = evaluate(spans, config={})
    assert not report.errors
    assert len(report.traces) == len(SCENARIOS)
    found = report.findings
    return {name: found[found.trace_id == key] for name, key in zip(SCENARIOS, ids, strict=True)}


@pytest.mark.parametrize("name", SCENARIOS)
def test_scenario(name, findings):
    mistakes = SCENARIOS[name].mistakes(findings[name])
    assert not mistakes, "\n".join(mistakes)
