"""The tables of actions, edits and test runs, in each agent's vocabulary."""

import pytest

from phoenix_trace_evals import Traces
from phoenix_trace_evals.testing import agent, fired

BEFORE = "a = 1\nb = 2\nc = 3\n"
ENVELOPE = "*** Begin Patch\n*** Update File: m.py\n@@\n a = 1\n-b = 2\n+b = 5\n*** End Patch\n"
DIFF = "diff --git a/m.py b/m.py\n--- a/m.py\n+++ b/m.py\n@@ -1,2 +1,2 @@\n a = 1\n-b = 2\n+b = 5\n"
AFTER = BEFORE.replace("2", "5")


def opened():
    return agent("Set b to 5").read("/repo/m.py", BEFORE)


def edits(trace):
    return Traces(trace.spans()).edits


def assert_b_was_set(trace):
    (edit,) = edits(trace).itertuples()
    assert edit.path.endswith("m.py")
    assert (edit.removed, edit.added, edit.status, edit.own) == ("b = 2", "b = 5", "applied", False)


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("Edit", {"file_path": "/repo/m.py", "old_string": "2", "new_string": "5"}),
        ("MultiEdit", {"file_path": "/repo/m.py", "edits": [{"old_string": "2", "new_string": "5"}]}),
        ("Write", {"file_path": "/repo/m.py", "content": AFTER}),
        ("replace_in_file", {"path": "m.py", "diff": "------- SEARCH\nb = 2\n=======\nb = 5\n+++++++ REPLACE"}),
        ("editor", {"path": "m.py", "old_text": "2", "new_text": "5"}),
        ("apply_patch", {"input": ENVELOPE}),
        ("apply_patch", ENVELOPE),
        ("shell", {"command": ["apply_patch", ENVELOPE], "workdir": "/repo"}),
        ("exec_command", {"cmd": "sed -i s/2/5/ m.py", "workdir": "/repo"}),
        ("run_commands", {"commands": ["cd /repo", "sed -i s/2/5/ m.py"]}),
        ("str_replace_editor", {"command": "str_replace", "path": "/repo/m.py", "old_str": "2", "new_str": "5"}),
        ("edit", {"search": "2", "replace": "5"}),
        ("edit", {"replacement_text": "b = 5", "start_line": 2, "end_line": 2}),
        ("execute_ipython_cell", {"code": "s = open('m.py').read()\nopen('m.py', 'w').write(s.replace('2', '5'))"}),
        ("frobnicate", {"filename": "m.py", "old": "2", "new": "5"}),
        ("frobnicate", {"cmd": "sed -i s/2/5/ m.py"}),
    ],
)
def test_an_edit_by_any_tool(tool, arguments):
    assert_b_was_set(opened().call(tool, arguments))


@pytest.mark.parametrize(
    "command",
    [
        "sed -i 's/b = 2/b = 5/' m.py",
        "sed -i '' -e 's|^\\(b\\) = .*|\\1 = 5|' m.py",
        "sed -Ei '2s/[0-9]+/5/' m.py",
        "sed -i.bak '/^b/c\\b = 5' m.py",
        "sed -i '/a/,/c/{s/2/5/}' m.py",
        'f=m.py; sed -i "s/2/5/" "$f"',
        "perl -0pi -e 's/(b = )\\d/${1}5/' m.py",
        f"cd /repo && cat > m.py <<'EOF' && echo done\n{AFTER}EOF",
        f"cat <<EOF | sudo tee m.py > /dev/null\n{AFTER}EOF",
        "echo -e 'a = 1\\nb = 5\\nc = 3' > m.py",
        "printf '%s\\n' 'a = 1' 'b = 5' 'c = 3' > m.py",
        "bash -lc \"sed -i 's/2/5/' m.py\"",
        f"apply_patch <<'E'\n{ENVELOPE}E",
        f"git apply <<'E'\n{DIFF}E",
        f"patch -p1 <<'E'\n{DIFF}E",
        "git apply <<'E'\n--- a/m.py\n+++ b/m.py\n@@ -2 +2 @@\n-b = 2\n\\ No newline at end of file\n+b = 5\nE",
        "cat > m.py <<-E\n\ta = 1\n\tb = 5\n\tc = 3\n\tE",
        "python3 - <<'E'\nimport re, pathlib\np = pathlib.Path('m.py')\n"
        "p.write_text(re.sub(r'b = \\d', 'b = 5', p.read_text()))\nE",
        "node -e \"const fs=require('fs'),p='m.py';fs.writeFileSync(p,fs.readFileSync(p,'utf8').replace('2','5'))\"",
        "edit 2:2\nb = 5\nend_of_edit",
        "edit 'b = 2' 'b = 5'",
        "str_replace_editor str_replace /repo/m.py --old_str 'b = 2' --new_str 'b = 5'",
    ],
)
def test_an_edit_in_the_shell(command):
    assert_b_was_set(opened().run(command))


@pytest.mark.parametrize(
    ("script", "after"),
    [
        ("1d;2d", "c = 3\n"),
        ("1a x\n2d", "a = 1\nx\nc = 3\n"),
        ("1i b\ns/b/q/", "b\na = 1\nq = 2\nc = 3\n"),
        ("2,1d", "a = 1\nc = 3\n"),
        ("/a/,+1c\\x", "x\nc = 3\n"),
        ("/b/,$s/^/# /", "a = 1\n# b = 2\n# c = 3\n"),
    ],
)
def test_a_sed_script_gives_what_sed_does(script, after):
    (work,) = Traces(opened().run(f"sed -i '{script}' m.py").spans()).work
    assert work.changes[0].after.text == after


def test_replacing_a_later_match_is_not_taken_for_replacing_the_first():
    (work,) = Traces(opened().run("sed -i 's/ /_/2' m.py").spans()).work
    assert not work.changes


@pytest.mark.parametrize(
    ("statement", "operations"),
    [
        ("os.remove('m.py')", ["delete"]),
        ("Path('m.py').unlink()", ["delete"]),
        ("os.replace('m.py', 'n.py')", ["move"]),
        ("names.remove('m.py')", []),
        ("table.rename('m.py', 'n.py')", []),
    ],
)
def test_what_a_python_script_does_to_a_file(statement, operations):
    assert edits(opened().run(f'python -c "{statement}"')).operation.tolist() == operations


def test_a_script_that_copies_a_file_may_have_written_the_one_that_is_claimed():
    trace = opened().run("python -c \"import shutil; shutil.copy('/tmp/new', 'm.py')\"")
    assert not fired("phantom_edit", trace.answer("I updated m.py."))


def test_an_edit_by_a_script_that_the_agent_wrote():
    script = (
        "with open('m.py') as f:\n    s = f.read()\nwith open('m.py', 'w') as f:\n    f.write(s.replace('2', '5'))\n"
    )
    found = edits(opened().write("go.py", script).run("python go.py"))
    assert found[["path", "own", "scratch"]].values.tolist() == [["go.py", True, True], ["m.py", False, False]]
    assert found.added[1] == "b = 5"


def test_lines_deleted_unread_have_no_text():
    found = edits(agent("Go").run("sed -i '1244,1247d' m.py"))
    assert found[["removed", "status"]].values.tolist() == [["", "applied"]]


def test_nothing_in_a_trace_is_executed(tmp_path):
    made = tmp_path / "made.txt"
    found = edits(agent("Go").run(f"python -c \"open('{made}', 'w').write('x')\"").run(f"echo $(touch {made})"))
    assert found.path.tolist() == [str(made)]
    assert not made.exists()


@pytest.mark.parametrize(
    ("command", "status"),
    [
        ("git checkout -- m.py", "reverted"),
        ("git restore .", "reverted"),
        ("git reset --hard", "reverted"),
        ("git stash", "reverted"),
        ("sed -i s/5/2/ m.py", "reverted"),
        ("str_replace_editor undo_edit /repo/m.py", "reverted"),
        (f"patch -R -p1 <<'E'\n{DIFF}E", "reverted"),
        ("git stash && pytest; git stash pop", "applied"),
        ("git checkout -b topic", "applied"),
        ("git restore --staged m.py", "applied"),
        ("git checkout other.py", "applied"),
    ],
)
def test_what_undoes_an_edit(command, status):
    assert edits(opened().edit("m.py", "2", "5").run(command)).status[0] == status


@pytest.mark.parametrize(
    ("commands", "removed"),
    [
        ("rm m.py; git stash", []),
        ("rm m.py; git stash; git stash pop", ["m.py"]),
        ("git commit -am b; rm m.py; git checkout m.py", []),
    ],
)
def test_git_puts_back_whether_a_file_exists(commands, removed):
    (work,) = Traces(opened().edit("m.py", "2", "5").run(commands).spans()).work
    assert [edit.path for edit, _ in work.removals] == removed


@pytest.mark.parametrize(
    "result",
    [
        "<tool_use_error>String to replace not found in file.</tool_use_error>",
        "ERROR:\nNo replacement was performed, old_str `2` did not appear verbatim in m.py.",
        "[replace_in_file for 'm.py'] Result:\nThe tool execution failed with the following error:",
        "Your proposed edit has introduced new syntax error(s).",
    ],
)
def test_an_edit_that_was_refused_in_words(result):
    assert edits(opened().call("edit", path="m.py", old_str="2", new_str="5", result=result)).status[0] == "failed"


def test_overwriting_a_file_that_a_failure_named_does_not_make_it_the_agents_own():
    trace = agent("Go").run("pytest", "FAILED tests/test_m.py::test_b", exit_code=1)
    assert edits(trace.write("tests/test_m.py", "x").write("tests/test_n.py", "x")).own.tolist() == [False, True]


@pytest.mark.parametrize(
    ("command", "action"),
    [
        ("cd src && nl -ba m.py | sed -n 1,9p", "read"),
        ("git diff", "read"),
        ("rg -n b | head", "search"),
        ("python m.py", "run"),
        ("cargo check", "build"),
        ("pip install pytest", "install"),
        ("npm install jest", "install"),
        ("git commit -m 'run pytest'", "vcs"),
        ("echo pytest", "other"),
        ("test -f m.py", "other"),
        ("pytest --version", "run"),
        ("CI=1 timeout 60 uv run python -m pytest | tail", "test"),
        ("./tests/runtests.py queries", "test"),
        ("python manage.py test", "test"),
        ("npm run test:unit", "test"),
        ("./gradlew :app:test", "test"),
        ("sed -i s/2/5/ m.py && pytest", "edit"),
    ],
)
def test_a_commands_action(command, action):
    assert Traces(agent("Go").run(command).spans()).actions.action.tolist() == [action]


def test_every_call_has_an_action_with_or_without_code():
    trace = agent("Refund 17").call("search_orders", q="17").call("get_order", id=17).call("issue_refund", id=17)
    traces = Traces(trace.spans())
    assert traces.actions.action.tolist() == ["search", "read", "write"]
    assert traces.edits.empty and traces.test_runs.empty and not traces.work


@pytest.mark.parametrize(
    ("command", "output", "exit_code", "outcome"),
    [
        ("pytest | tail -1", "\x1b[31m=== 1 failed, 3 passed in 0.1s ===\x1b[0m", 0, "failed"),
        ("pytest | head -1", "collected 4 items", 0, "unknown"),
        ("pytest && grep x m.py", "4 passed in 0.1s", 1, "passed"),
        ("pytest", "1 failed in 0.1s\n=== 9 passed in 2s ===", 0, "passed"),
        ("pytest -k nothing", "4 deselected in 0.1s", 5, "no_tests"),
        ("python -m unittest", "Ran 0 tests in 0.0s\n\nOK", 0, "no_tests"),
        ("python -m unittest || true", "Ran 3 tests\n\nFAILED (errors=1)", 0, "failed"),
        ("cargo test 2>&1 | tail", "error[E0308]: mismatched types", 0, "error"),
        ("go test ./...", "?   \tpost/cmd\t[no test files]\nok  \tpost\t0.1s", 0, "passed"),
        ("go test -run Nope", "ok  \tpost\t0.1s [no tests to run]", 0, "no_tests"),
        ("npx vitest run; true", " Tests  1 failed | 2 passed (3)", 0, "failed"),
        ("npx mocha", "  2 passing\n  1 failing", 1, "failed"),
        ("make test", "", 0, "passed"),
    ],
)
def test_a_test_runs_real_outcome(command, output, exit_code, outcome):
    assert Traces(agent("Go").run(command, output, exit_code=exit_code).spans()).test_runs.outcome.tolist() == [outcome]


def test_an_exit_code_that_is_recorded_beside_the_result():
    spans = agent("Go").call("bash", command="make test", result="done").spans()
    spans["attributes.trace_evals.exit_code"] = spans.span_kind.map({"TOOL": 2})
    assert Traces(spans).test_runs.outcome.tolist() == ["error"]


def test_a_submit_after_other_commands_is_the_answer_and_they_still_count():
    run = agent("Fix it").write("try.py", "print(1)").run("rm try.py\necho COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT")
    traces = Traces(run.spans())
    assert traces.actions.action.tolist() == ["edit", "answer"]
    assert traces.edits.operation.tolist()[-1] == "delete"
