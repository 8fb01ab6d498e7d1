import itertools
import re
from pathlib import Path

import pandas as pd
import pytest
from features.paths.import_error import ClaudeCode, Shell, blind, five_runs, precise
from hypothesis import given
from hypothesis import strategies as st

from phoenix_trace_evals import ConfigError, Traces, evaluate, golden, read
from phoenix_trace_evals.engine.config import load_config
from phoenix_trace_evals.engine.expected_paths import extended
from phoenix_trace_evals.engine.path_matching import departure
from phoenix_trace_evals.features.paths.golden import PathRecorder
from phoenix_trace_evals.testing import agent, findings, outcome

PAGE = (Path(__file__).parents[3] / "docs" / "paths.md").read_text()
MODES = ["strict", "in_order", "any_order", "subset", "superset"]
KEY = "sk-" + "Zq8Lm3Xv9Tb2Nc7Rw5Ky1Hd4"


def table(first):
    lines = re.search(rf"^\| {first} \|.*\n(\|.*\n)+", PAGE, re.MULTILINE)[0].splitlines()
    heading, _, *rows = ([cell.strip(" `") for cell in line.strip("|").split("|")] for line in lines)
    return [(row[0], dict(zip(heading[1:], row[1:], strict=True))) for row in rows]


def modelled(builder):
    traces = Traces(builder.spans())
    return traces, next(iter(traces))


def calling(*tools, task="refund-1", **metadata):
    run = agent("Go", metadata={"task_id": task, **metadata})
    for tool in tools:
        run.call(*([tool] if isinstance(tool, str) else tool))
    return run.answer("Done")


def answer(path, run):
    found = departure([path], run[0], run[1:])
    return "yes" if found is None else "no" if found.certain else "not checked"


@pytest.mark.parametrize(("tools", "row"), table("The run"))
def test_the_truth_table_of_modes(tools, row):
    run = modelled(calling(*tools.replace("nothing", "").split()))
    assert {mode: answer(golden.expected(["a", "b"], mode=mode), run) for mode in MODES} == row


@pytest.mark.parametrize(("arguments", "row"), table("The call"))
def test_the_truth_table_of_arguments(arguments, row):
    run = modelled(calling(("refund", arguments)))
    for mode in MODES:
        paths = {how: golden.expected([("refund", {"amount": 5})], mode=mode, arguments=how) for how in row}
        assert {how: answer(path, run) for how, path in paths.items()} == row


ARGUMENTS = st.lists(st.dictionaries(st.sampled_from("xy"), st.integers(0, 1)), min_size=1, max_size=3)


@given(ARGUMENTS, ARGUMENTS)
def test_a_pairing_is_found_whenever_one_exists(wanted, made):
    exists = any(
        all(step.items() <= call.items() for step, call in zip(wanted, calls, strict=True))
        for calls in itertools.permutations(made, len(wanted))
    )
    path = golden.expected([("t", step) for step in wanted], mode="superset")
    assert (golden.mismatch(path, *modelled(calling(*(("t", call) for call in made)))) is None) == exists


def test_a_loose_step_does_not_take_the_call_of_a_tight_one():
    path = golden.expected(["t", ("t", {"x": 1})], mode="any_order")
    assert golden.mismatch(path, *modelled(calling(("t", {"x": 1}), ("t", {"x": 2})))) is None


@pytest.mark.parametrize(
    ("mode", "tools", "reason"),
    [
        ("strict", "a x", "step 2 is x, where b was expected"),
        ("strict", "a b x", "the run went on past the expected path, with x"),
        ("in_order", "b a", "expected b after a, but none followed"),
        ("any_order", "x a", "the run lacks b, and has an extra x"),
    ],
)
def test_the_reason_says_where_the_run_left(mode, tools, reason):
    assert golden.mismatch(golden.expected(["a", "b"], mode=mode), *modelled(calling(*tools.split()))) == reason


def test_only_a_star_is_special_in_a_task():
    paths = golden.Golden([golden.expected(["a"], task=task) for task in ("why? [1]*", "*a" * 30 + "*b")])
    assert [len(paths.of(task)) for task in ("why? [1] again", "whys 1 again", "a" * 200)] == [1, 0, 0]


def test_actions_match_across_tools_and_within_a_command():
    path = golden.expected(["read", "edit", "test"], mode="strict", on="actions")
    chained = agent("Fix").run("cd a").run("cat a.py").run("sed -i s/a/b/ a.py && pytest", "1 passed")
    assert [golden.mismatch(path, *modelled(run)) for run in (precise(Shell), precise(ClaudeCode), chained)] == [
        None
    ] * 3
    assert golden.mismatch(path, *modelled(blind(Shell))) == "step 1 is test, where read was expected"


def test_a_graph_with_no_tools():
    run = agent("Go").span("x", attributes={"graph.node.id": "n1", "graph.node.name": "plan"})
    run.span("y", attributes={"metadata": {"langgraph_node": "write", "langgraph_step": 2}})
    run = modelled(run.span("z", attributes={"metadata": {"langgraph_node": "write", "langgraph_step": 2}}))
    for steps, result in ((["plan", "write"], "yes"), (["n1", "write"], "yes"), (["write", "plan"], "no")):
        assert answer(golden.expected(steps, mode="strict", on="nodes"), run) == result
    assert answer(golden.expected(["plan"], on="nodes"), modelled(calling("a"))) == "not checked"


def test_a_real_langgraph_run(data):
    (spans,) = read(data / "frameworks" / "langgraph_raise_clean.json")
    traces = Traces(spans)
    assert [node.name for node in traces.nodes(next(iter(traces)))] == ["agent", "tools"] * 3 + ["agent"]


@pytest.fixture
def config(tmp_path):
    (tmp_path / "golden.toml").write_text(re.findall(r"```toml\n(.*?)```", PAGE, re.DOTALL)[1])
    return {"golden": "golden.toml"}


GOOD = ("lookup_order", ("issue_refund", {"currency": "EUR", "amount": 9}))


@pytest.mark.parametrize(
    ("run", "drift", "unexpected"),
    [
        (calling(*GOOD, passed=True), "clean", "clean"),
        (calling("lookup_user", "transfer_to_human", passed=True), "clean", "clean"),
        (calling(GOOD[1], passed=True), "hit", "hit"),
        (calling(GOOD[1], passed=False), "hit", "clean"),
        (calling(GOOD[1]), "hit", "unchecked"),
        (calling(GOOD[1], task="other", passed=True), "unchecked", "unchecked"),
        (calling("lookup_order", ("issue_refund", "__REDACTED__"), passed=True), "unchecked", "unchecked"),
        (calling(("issue_refund", "__REDACTED__"), passed=True), "hit", "hit"),
    ],
)
def test_the_rules(config, run, drift, unexpected):
    assert [outcome(rule, run, config=config) for rule in ("golden_drift", "unexpected_path")] == [drift, unexpected]


def test_the_rules_wait_to_be_configured():
    assert evaluate(calling(passed=True).spans(), config={}, select=["drift"]).rules.checked.tolist() == [0, 0]


def test_a_finding_names_the_nearest_path_and_no_secret(config):
    run = calling("lookup_order", ("issue_refund", {"currency": KEY}), passed=True)
    (found,) = findings("unexpected_path", run, config=config).itertuples()
    assert found.tool == "issue_refund"
    assert found.message.endswith(
        'but got issue_refund {"currency":"[secret]"} (the nearest of 2 paths, "a plain refund")'
    )


def test_the_fingerprint_follows_the_paths_and_not_the_comments(config, tmp_path):
    file, before = tmp_path / "golden.toml", load_config(config).tasks_fingerprint
    file.write_bytes(("# Reviewed.\n" + file.read_text()).replace("\n", "\r\n").encode("utf-16"))
    assert load_config(config).tasks_fingerprint == before != load_config({}).tasks_fingerprint
    file.write_text(file.read_text("utf-16").replace("EUR", "USD"))
    assert load_config(config).tasks_fingerprint != before


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("format = 2", "newer"),
        ('[[path]]\nsteps = ["a"]', "format = 1"),
        ("format = 1", r"no \[\[path"),
        ('format = 1\n[[path]]\nstep = ["a"]', "path 1: unknown key 'step'. Did you mean 'steps'"),
        ('format = 1\n[[path]]\nmode = "inorder"\nsteps = ["a"]', "Did you mean 'in_order'"),
        ('format = 1\n[[path]]\non = "actions"\nsteps = ["tests"]', "Did you mean 'test'"),
        ("format = 1\n[[path]]\nsteps = []", "every run would match"),
        ("format = 1\n[[path]]\nsteps = [3]", "a step is a name"),
        ("format = 1\n[[path]\n", "line 2"),
    ],
)
def test_a_bad_file(tmp_path, text, words):
    (tmp_path / "g.toml").write_text(text)
    with pytest.raises(ConfigError, match=f"g.toml: .*{words}"):
        golden.load("g.toml")


@pytest.mark.parametrize("arguments", ["ignore", "partial", "exact"])
def test_a_run_is_on_the_path_saved_from_it(tmp_path, arguments):
    given_ = {"order_id": "A1001", "api_key": "hunter22", "note": f"use {KEY}", "odd key": ['\x1b"\\e\n', None]}
    run = agent("Refund order A1001 for kim@shop.test").call("issue_refund", given_, error="timed out")
    run = modelled(run.call("issue_refund", given_, amount=5, via="card", gift=None).answer("Done"))
    for mode in MODES:
        file = tmp_path / f"{mode}.toml"
        file.write_text(text := extended(file, [PathRecorder(mode, None, None, arguments).path_of(run[0], run[1:])])[0])
        assert golden.mismatch(golden.load(file), *run) is None
        assert not re.search(f"{KEY}|hunter22|kim@", text)
        assert ("A1001" in text, "card" in text) == (arguments == "exact", arguments != "ignore")
    other = modelled(agent("Refund order A1002 for kim@shop.test").answer("No"))
    assert "no expected path" in golden.mismatch(golden.load(file), *other)


def test_saving_the_best_cluster_and_checking_against_it(command, tmp_path):
    pd.concat([run.spans() for run in five_runs()]).to_json(
        "runs.jsonl", orient="records", lines=True, date_format="iso"
    )
    (tmp_path / "trace-evals.toml").write_text('golden = "golden.toml"')
    assert command("golden", "save", "runs.jsonl").status == 0
    (path,) = golden.load("golden.toml")
    assert (path.task, [step.name for step in path.steps]) == ("import-error", ["read", "edit", "test"])
    assert evaluate("runs.jsonl", select=["unexpected_path"]).rules.hits.tolist() == [2]
    assert "1. Read what is relevant.\n2. Edit the code.\n3. Run the tests." in command("golden", "outline").out


def test_saving_again_keeps_what_a_person_wrote(config, tmp_path):
    file = tmp_path / "golden.toml"
    text, added = extended(file, [*golden.load(file), golden.expected(["x"])])
    assert added == 1
    assert text.startswith(file.read_text())


def test_the_outline(config):
    text = golden.outline(golden.load("golden.toml"))
    assert '1. Call `lookup_order`. Check that it was delivered.\n2. Call `issue_refund` with currency = "EUR".' in text
    assert "### Option 2" in text


def test_the_python_examples_run(tmp_path):
    (tmp_path / "runs").mkdir()
    calling("a").spans().to_json("runs/a.jsonl", orient="records", lines=True, date_format="iso")
    (tmp_path / "results.csv").write_text("task_id,passed\nrefund-1,yes")
    (tmp_path / "trace-evals.toml").write_text(re.findall(r"```toml\n(.*?)```", PAGE, re.DOTALL)[0])
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)), names)
    assert names["found"].runs.passed.tolist() == [True]


def test_a_path_that_is_added_after_matching_counts():
    paths, run = golden.Golden([golden.expected(["x"], task="refund-1")]), modelled(calling("a"))
    assert golden.mismatch(paths, *run) == "the run skipped x (step 1 of 1)"
    paths.append(golden.expected(["a"], task="refund-1"))
    assert golden.mismatch(paths, *run) is None
