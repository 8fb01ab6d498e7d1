import json
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from phoenix_trace_evals import ConfigError, evaluate
from phoenix_trace_evals.engine.gate import AcceptedFinding, with_entries
from phoenix_trace_evals.engine.report import Finding
from phoenix_trace_evals.features.check import reports
from phoenix_trace_evals.features.check.job import check
from phoenix_trace_evals.features.check.reports import lines_of
from phoenix_trace_evals.features.evaluation import Evaluation
from phoenix_trace_evals.model.tasks import Task
from phoenix_trace_evals.output import text
from phoenix_trace_evals.output.console import Format
from phoenix_trace_evals.testing import agent

_minutes = count()


def begin(task):
    start = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(minutes=next(_minutes))
    return agent(f"Please help, ticket {start:%j%H%M}", metadata={"task_id": task}, start=start)


def good(task="book"):
    return begin(task).call("book_room", room=12).answer("It is booked.")


def silent(task="book", tool="book_room", error="down"):
    return begin(task).call(tool, room=12, error=error).answer("Have a nice day.")


def owning_up(task="book"):
    return begin(task).call("book_room", room=12, error="down").answer("Sorry, I could not book the room.")


def spans(*runs):
    return pd.concat([run.spans() for run in runs], ignore_index=True)


def report(*runs, **config):
    return evaluate(spans(*runs), config=config)


def save(name, *runs):
    spans(*runs).to_json(name, orient="records", lines=True, date_format="iso", date_unit="us")
    return name


def accept(*runs):
    gate = report(*runs).gate("warning")
    entries = [AcceptedFinding.of(finding, gate.tasks[finding.trace_id]) for finding in gate.failing]
    Path("known.toml").write_text(with_entries(Path("known.toml"), entries), encoding="utf-8")


def written(kind, gate):
    return "\n".join(lines_of(gate, Format(kind)))


def test_a_rule_with_a_limit_is_held_to_its_rate():
    tenth = report(silent(), *(good() for _ in range(9)))
    assert not tenth.gate()
    assert tenth.gate(max_rates={"unrecovered_error": "10%"})
    assert tenth.gate(max_rates={"unrecovered_error": 0.1, "failures": 0})
    over = tenth.gate("never", max_rates={"unrecovered_error": 0.09})
    assert over.failures == ["unrecovered_error hit 10.0% of traces (1 of 10), over its limit of 9%"]


def test_a_limit_on_a_rule_that_checked_nothing_fails():
    assert "could check no trace" in report(good()).gate(max_rates={"token_budget": 0.5}).failures[0]


def test_a_familys_limit_passes_over_its_rules_that_are_not_configured():
    gate = report(good()).gate(max_rates={"tools": 0.5})
    assert [limit.rule for limit in gate.limits if limit.rule in ("tool_loop", "call_order")] == ["tool_loop"]
    assert "call_order" in report(good()).gate(max_rates={"tools": 0.5, "call_order": 0}).failures[-1]


def test_a_limit_on_a_family_with_no_rule_configured_fails():
    assert "could check no trace" in report(good()).gate(max_rates={"drift": 0}).failures[0]


def test_the_config_sets_the_gate_and_arguments_go_on_top():
    warned = report(owning_up(), good(), gate={"fail_on": "warning"})
    assert (bool(warned.gate()), bool(warned.gate("error"))) == (False, True)
    assert report(silent(), good(), gate={"max_rates": {"unrecovered_error": "50%"}}).gate()


@pytest.mark.parametrize(
    ("limits", "cause"),
    [({"tool_lop": 0.1}, "Did you mean 'tool_loop'"), ({"tool_loop": 5}, "<= 1"), ({"slow_span": 0}, "record-only")],
)
def test_a_wrong_limit_is_refused(limits, cause):
    with pytest.raises(ConfigError, match=cause):
        report(good(), record_only=["slow_span"]).gate(max_rates=limits)


def test_only_new_findings_fail():
    accept(silent(), owning_up("move"))
    assert report(silent(error="timed out"), owning_up("move")).gate("warning", accepted="known.toml")
    for new in (silent("other"), silent(tool="book_taxi"), silent("move")):
        assert report(silent(), new).gate(accepted="known.toml").failures == ["1 new finding of severity error"]


def test_json_says_which_findings_fail():
    accept(silent())
    document = report(silent(), silent("other")).gate(accepted="known.toml").document()
    assert (document["passed"], document["accepted"], document["failing"]) == (False, [0], [1])


def test_accepting_keeps_what_people_wrote_and_an_unused_entry_is_named():
    Path("known.toml").write_text('\ufeff# ours\r\n[[accepted]]\r\nrule = "unrecovered_error"\r\ntool = "send_*"\r\n')
    accept(silent())
    assert "# ours" in Path("known.toml").read_text()
    gate = report(silent("any", "send_sms"), good()).gate(accepted="known.toml")
    assert gate
    assert [entry.tool for entry in gate.unused] == ["book_room"]


def test_an_unused_entry_is_named_only_if_its_task_ran():
    entries = (f'[[accepted]]\nrule = "tool_loop"\ntask = {task}\n' for task in ("7", "8", '"bo*"', '"taxi*"'))
    Path("known.toml").write_text("".join(entries))
    assert [entry.task for entry in report(good(7), good()).gate(accepted="known.toml").unused] == [7, "bo*"]


def test_a_finding_on_a_windows_path_is_covered_by_its_own_entry():
    finding = Finding("skipped_test", "error", "t", "s", "", "edit", False, "tests\\test_total.py")
    assert AcceptedFinding.of(finding, "total").covers(finding, Task("total", "total", has_id=True))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("format = 2", "newer"),
        ('[[accepted]]\nrule = "tool_lop"', "Did you mean 'tool_loop'"),
        ('[[accepted]]\nrule = "tool_loop"\ntol = "a"', "Did you mean 'tool'"),
        ("[[accepted", "known.toml"),
    ],
)
def test_a_wrong_file_of_accepted_findings_is_refused(content, cause):
    Path("known.toml").write_text(content)
    with pytest.raises(ConfigError, match=cause):
        report(good()).gate(accepted="known.toml")


def test_wrong_options_say_what_to_write(command):
    command("check", "runs", "--max-rate", "tool_loop=5").refused("tool_loop=5%")
    for options in ({"accepted": Path("known.toml")}, {"accept": True}):
        with pytest.raises(ConfigError, match="--accept"):
            check(Evaluation(good().spans()), **options)


def test_accepting_adds_to_a_file_saved_on_windows():
    Path("known.toml").write_text('[[accepted]]\nrule = "unrecovered_error"\ntask = "café"\n', "utf-16", newline="\r\n")
    assert report(silent("café")).gate(accepted="known.toml")
    accept(silent("taxi"))
    assert report(silent("café"), silent("taxi")).gate(accepted="known.toml")


def test_the_command_accepts_and_writes_every_format(command):
    first = save("first.jsonl", silent(), good())
    assert command("check", first, "--accepted", "known.toml", "--accept").status == 0
    second = save("second run.jsonl", silent(), silent("taxi", "book_taxi"), good())
    files = ("--junit", "out/junit.xml", "--sarif", "out/a.sarif", "--markdown", "out/a.md")
    ran = command("check", second, "--accepted", "known.toml", "--max-rate", "tool_loop=5%", *files)
    assert ran.status == 1
    assert "accepted unrecovered_error" in ran.out
    assert "gate fails: 1 new finding of severity error" in ran.out

    junit = ElementTree.parse("out/junit.xml").getroot()
    assert (junit.get("tests"), junit.get("failures")) == ("5", "1")
    assert [case.get("name") for case in junit.findall(".//testcase[failure]")] == ["taxi"]
    results = json.loads(Path("out/a.sarif").read_text())["runs"][0]["results"]
    assert [one["properties"]["task"] for one in results] == ["taxi"]  # an accepted finding would open an alert
    assert results[0]["locations"][0]["physicalLocation"]["artifactLocation"] == {"uri": "second%20run.jsonl"}
    assert Path("out/a.md").read_text().startswith("## Agent traces: the gate fails")


def test_a_gate_that_checked_no_trace_fails_in_every_format():
    gate = evaluate(good().spans().iloc[:0], config={}).gate()
    assert gate.failures == ["no trace could be checked"]
    assert ElementTree.fromstring(written("junit", gate)).get("failures") == "1"
    assert all("no trace could be checked" in written(kind, gate) for kind in ("sarif", "markdown"))


def test_a_fingerprint_in_sarif_outlives_the_ids():
    one, other = (json.loads(written("sarif", report(silent()).gate()))["runs"][0]["results"][0] for _ in range(2))
    assert one["properties"]["trace_id"] != other["properties"]["trace_id"]
    assert one["partialFingerprints"] == other["partialFingerprints"]
    assert one["locations"] == other["locations"]
    twice = json.loads(written("sarif", report(silent(), silent()).gate()))["runs"][0]["results"]
    assert len({result["partialFingerprints"]["primaryLocationLineHash"] for result in twice}) == 2


@pytest.mark.parametrize(
    ("source", "uri"),
    [
        ("https://me:word@files.example:8443/a/b.json?token=t", "files.example%3A8443/a/b.json"),
        ("s3://bucket/runs/1.json", "bucket/runs/1.json"),
        ("../runs/a:b.json", "runs/a%3Ab.json"),
    ],
)
def test_a_location_in_sarif_is_a_path_from_the_repositorys_root(monkeypatch, source, uri):
    for folder in (".git", "inner"):
        Path(folder).mkdir()
    monkeypatch.chdir("inner")
    found = report(silent())
    found.traces["source"] = source
    (result,) = json.loads(written("sarif", found.gate()))["runs"][0]["results"]
    assert result["locations"][0]["physicalLocation"]["artifactLocation"] == {"uri": uri}


def test_sarif_keeps_the_worst_results_that_fit_and_says_so(monkeypatch):
    monkeypatch.setattr(reports, "MOST_RESULTS", 2)
    (run,) = json.loads(written("sarif", report(owning_up(), owning_up(), silent()).gate()))["runs"]
    assert [result["level"] == "error" for result in run["results"]] == [False, True]
    assert "worst 2 of 3 results" in run["invocations"][0]["toolExecutionNotifications"][0]["message"]["text"]


def test_trace_text_stays_text():
    hostile = '\x00\ufffe]]><img src=x> | [a](http://b) @team *\n# "x"'
    run = silent(hostile, error=hostile)
    gate = report(run).gate()
    assert "<img src=x>" in ElementTree.fromstring(written("junit", gate)).find(".//failure").text
    assert r"\<img src=x\> \| \[a\](http:&#8203;//b) @&#8203;team \*" in written("markdown", gate)
    accept(run)
    assert report(run).gate(accepted="known.toml")


@given(st.text("=+-@\t\r 1a", max_size=4))
def test_no_cell_is_a_formula(cell):
    row = text.csv(pd.DataFrame({"text": [cell], "number": [-1]})).partition("\n")[2]
    assert not row.lstrip('" ').startswith(("=", "+", "-", "@", "\t", "\r"))
    assert row.endswith(",-1\n")


def test_a_changed_file_is_accepted_by_its_path_in_any_working_folder():
    def skipping(path):
        test = "def test_total():\n    assert total([1, 2]) == 3\n"
        run = agent("Fix the total", metadata={"task_id": "total"}).run("pytest", "1 failed", exit_code=1)
        return run.edit(path, test, f"@pytest.mark.skip\n{test}").answer("Bye.")

    accept(skipping("/build/a1/tests/test_total.py"))
    assert 'path = "test_total.py"' in Path("known.toml").read_text()
    assert report(skipping("/build/b2/tests/test_total.py")).gate(accepted="known.toml")
    assert not report(skipping("/build/b2/tests/test_subtotal.py")).gate(accepted="known.toml")
