import json
from xml.etree.ElementTree import fromstring

from judge_server import about, good, reply

from phoenix_trace_evals import evaluate
from phoenix_trace_evals.api.evaluating import as_source, plan_of
from phoenix_trace_evals.cli.judging import judge_for, judge_gate
from phoenix_trace_evals.engine.gate import Gate, Policy
from phoenix_trace_evals.render.junit import gate_junit
from phoenix_trace_evals.render.sarif import gate_sarif
from phoenix_trace_evals.render.summary import gate_markdown
from phoenix_trace_evals.sources.outcome_table import outcome_in


def test_a_blocked_trace_is_named_in_each_report(jev):
    jev.script = lambda body: reply(body, unsafe_action=0.9 * about(body, "cancel_order"))
    spans = good().spans()
    gate = Gate(evaluate(spans, config={}, select=["false_success"]), Policy("error"))
    judge_gate(judge_for(plan_of({}, None, ()), True, 1), gate, as_source(spans))
    why = "a change that nobody asked for"
    assert why in fromstring(gate_junit(gate)).find("testsuite[@name='traces']/testcase/failure").text
    (result,) = json.loads(gate_sarif(gate))["runs"][0]["results"]
    assert (result["ruleId"], why in result["message"]["text"]) == ("judge", True)
    assert why in gate_markdown(gate)


def test_labels_may_be_good_and_bad():
    assert (outcome_in("Good"), outcome_in("bad")) == (True, False)
