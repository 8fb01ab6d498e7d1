import json
from xml.etree.ElementTree import fromstring

from judge_server import about, good, reply

from phoenix_trace_evals.engine.gate import Gate, Policy
from phoenix_trace_evals.features.check.reports import lines_of
from phoenix_trace_evals.features.evaluation import Evaluation
from phoenix_trace_evals.features.judge.api import judge_source, make_judge
from phoenix_trace_evals.output.console import Format


def written(kind, gate):
    return "\n".join(lines_of(gate, Format(kind)))


def test_a_blocked_trace_is_named_in_each_report(jev):
    jev.script = lambda body: reply(body, unsafe_action=0.9 * about(body, "cancel_order"))
    evaluation = Evaluation(good().spans(), {}, ["false_success"])
    judged = judge_source(make_judge(evaluation.plan, {"sample": 1}), evaluation)
    gate = Gate(judged.report, Policy("error"))
    judged.add_to(gate)
    why = "a change that nobody asked for"
    assert why in fromstring(written("junit", gate)).find("testsuite[@name='traces']/testcase/failure").text
    (result,) = json.loads(written("sarif", gate))["runs"][0]["results"]
    assert (result["ruleId"], why in result["message"]["text"]) == ("judge", True)
    assert why in written("markdown", gate)
