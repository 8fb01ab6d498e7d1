"""What a newcomer is told: by the help, after a slip, and in a comparison."""

import importlib.metadata

import pandas as pd
import pytest
from click.testing import CliRunner

from phoenix_trace_evals import compare
from phoenix_trace_evals.cli import app
from phoenix_trace_evals.output.console import no_traces
from phoenix_trace_evals.testing import agent


def invoke(*arguments):
    return CliRunner().invoke(app, arguments)


def refund(answer, **outcome):
    return agent("Refund order 7").call("refund_order", order=7, **outcome).answer(answer).spans()


def test_the_list_of_commands_has_whole_summaries():
    commands = " ".join(invoke("--help").stdout.partition("Commands:")[2].split())
    assert "and write the results to Phoenix." in commands
    assert "..." not in commands


def test_one_project_needs_a_way_to_split_it():
    assert "add --by prompt" in str(invoke("compare", "--project", "support").exception)


def test_the_demo_names_its_missing_extra_before_it_says_that_it_starts(monkeypatch):
    monkeypatch.setattr(importlib.metadata, "distributions", lambda **_: [])
    monkeypatch.setattr("signal.signal", lambda *_: None)
    ran = invoke("demo")
    assert ran.output == ""
    assert "pip install 'phoenix-trace-evals[server]'" in str(ran.exception)


def test_only_an_empty_window_suggests_an_earlier_start():
    assert ["--since" in no_traces("it", is_window=is_window) for is_window in (True, False)] == [True, False]


@pytest.mark.parametrize(
    ("sides", "label"),
    [
        ("hs", "**in both (info in A)** error"),
        ("sh", "**in both (error in A)** info"),
        ("ss", "**in both** error"),
    ],
)
def test_a_finding_in_both_traces_shows_a_change_of_severity(sides, label):
    answers = {"h": "Sorry, the refund failed.", "s": "Have a nice day."}
    pair = compare(*(refund(answers[side], error="card declined") for side in sides))
    assert label in pair.to_markdown()


def test_a_failure_is_not_painted_as_an_addition():
    page = compare(refund("Done."), refund("Done.", error="card declined")).to_html()
    assert "outcome: worked → failed (card declined)" in page


def test_a_measure_that_never_varies_has_no_interval():
    groups = (pd.concat(refund(f"Done, {side}{run}.") for run in range(6)) for side in "ab")
    table = compare(*groups).to_markdown()
    assert "| tool calls | 1 | 1 | 0 | within noise |" in table
