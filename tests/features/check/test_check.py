import gzip
import json
import subprocess
import sys

import pytest

from phoenix_trace_evals.testing import agent


def save(run, path):
    run.spans().to_json(path, orient="records", date_format="iso", date_unit="us")
    return path


@pytest.fixture
def lying(tmp_path):
    return save(agent("Book it").call("book_room", room=12, error="down").answer("It is booked."), tmp_path / "a.json")


def test_json_is_one_document_with_the_promised_fields(cli, lying):
    ran = cli("check", lying.name, "--format", "json")
    assert (ran.status, ran.err) == (1, "")
    (trace,) = ran.json["traces"]
    assert trace.items() >= {"source": "a.json", "verdict": "block", "spans": 4, "tool_calls": 1, "tokens": 220}.items()
    assert ran.json["findings"][0].keys() >= {"rule", "severity", "trace_id", "span_id", "message"}
    rules = {rule["rule"]: (rule["checked"], rule["hits"], rule["rate"]) for rule in ran.json["rules"]}
    assert (rules["false_success"], rules["token_budget"]) == ((1, 1, 1.0), (0, 0, None))


def test_one_trace_is_told_as_a_story(command, lying):
    out = command("check", lying).out
    assert "book_room [tool] 200 ms, failed: down  ← unrecovered_error" in out
    for heading in (
        "First failure: book_room (down)",
        "It fed: a claim",
        "Recovered: no",
        "Critical path:",
        "Tokens: 220",
    ):
        assert heading in out
    assert out.endswith("1 trace: 1 block; 2 findings\n")


def test_the_gate(command, tmp_path):
    slow = save(agent("Find it").call("search", seconds=90).answer("Here."), tmp_path / "slow.json")
    assert [command("check", slow, *gate).status for gate in ([], ["--fail-on", "warning"])] == [0, 1]
    masked = save(agent("Go").call("book_room", result="__REDACTED__").answer("Done."), tmp_path / "masked.json")
    assert [command("check", *files).status for files in ([masked], [masked, slow])] == [1, 0]
    (tmp_path / "trace-evals.toml").write_text('record_only = ["slow_span"]')
    assert command("check", slow, "--fail-on", "warning").status == 0


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b'{"resourceSpans": [{"scopeSp', "broken JSON"),
        (b'{"resourceSpans": [7]}', "malformed"),
        (b'{"hello": "world"}', "Known formats are"),
        (b"\x89PNG\r\n\xff\xfe", "not UTF-8"),
        (b"PAR1 and no more", "damaged"),
        (gzip.compress(b'{"messages": [' + b"1," * 500)[:-20], "cut short"),
        (b"[" * 100_000, "recursion limit"),
        (None, "No such file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_file_gives_one_line(command, tmp_path, content, cause):
    if content is not None:
        (tmp_path / "bad.json").write_bytes(content)
    command("check", "bad.json").refused("bad.json", cause)


def test_among_many_files_a_bad_one_is_reported_and_the_rest_are_checked(command, lying, tmp_path):
    (tmp_path / "b.json").write_text("{")
    ran = command("check", tmp_path, "--format", "json")
    ran.refused("b.json")
    assert len(ran.json["findings"]) == 2


def test_a_name_that_is_not_utf_8_is_told_in_json_and_sarif(cli):
    ran = cli("check", "caf\udce9.json", "--format", "json", "--sarif", "out.sarif")
    ran.refused(r"caf\udce9.json")
    assert ran.json["errors"][0].startswith(r"caf\udce9.json")


def test_trace_text_cannot_drive_the_terminal_or_a_notebook(cli, tmp_path):
    from phoenix_trace_evals import evaluate

    hostile = "\x1b]0;title\x07\x9b2J<script>[bold]{x}"
    run = agent("Go").call(hostile, error=hostile).answer("Done.")
    out = cli("check", save(run, tmp_path / "run.json")).out
    assert "[bold]{x}" in out
    assert not set("\x1b\x07\x9b") & set(out)
    assert "&lt;script&gt;" in evaluate(run.spans(), config={})._repr_html_()


def test_work_on_files_does_not_import_phoenix(lying):
    code = f"import sys, phoenix_trace_evals as t; t.evaluate(t.read({str(lying)!r})); print('phoenix' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "False\n"


def test_rules_lists_and_explains(command):
    assert "false_success" in command("rules").out
    assert "max_failures = 5" in command("rules", "retry_storm").out
    assert len(json.loads(command("rules", "--format", "json").out)["rules"]) > 30
    command("rules", "retry").refused("Did you mean 'retry_storm'")
