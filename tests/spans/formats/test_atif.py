import json
from pathlib import Path

import pytest


def run(session, *steps, agent="coder", **more):
    return {
        "schema_version": "ATIF-v1.7",
        "session_id": session,
        "agent": {"name": agent},
        "steps": list(steps),
        **more,
    }


def says(source, text, **more):
    return {"source": source, "message": text, **more}


def calls(ids, *results, text="", **more):
    asked = [{"tool_call_id": one, "function_name": "bash", "arguments": {"command": one}} for one in ids]
    return says("agent", text, tool_calls=asked, observation={"results": list(results)}, **more)


def delegates(**reference):
    return calls("a", {"source_call_id": "a", "content": "Seen", "subagent_trajectory_ref": [reference]})


TASK = says("user", "Fix it")
CHILD = run("child", says("user", "Look"), says("agent", "Seen"), agent="scout")


def test_steps(write, spans_of):
    metrics = {"prompt_tokens": 100, "cached_tokens": 90, "completion_tokens": 5, "cost_usd": 0.1}
    failed = {
        "source_call_id": "b",
        "content": [{"type": "text", "text": "no"}],
        "extra": {"is_error": True, "exit_code": 3},
    }
    steps = [
        TASK | {"timestamp": "2026-03-01T10:00:00Z"},
        calls(
            "ab", failed, {"content": "yes"}, metrics=metrics, reasoning_content="Hmm", timestamp="2026-03-01T10:00:05Z"
        ),
        says("system", "Shortened", extra={"context_management": {"type": "compaction"}}),
        says("agent", "Done", timestamp="2026-03-01T10:00:09Z"),
    ]
    read = spans_of(write("a.json", run("s", *steps)))
    assert [(tool["output.value"], tool["status_code"], tool["trace_evals.exit_code"]) for tool in read.tools] == [
        ("yes", "OK", None),
        ("no", "ERROR", 3),
    ]
    assert (read.llms[0].tokens, read.llms[0]["llm.cost.total"], read.llms[0].reasoning) == ((100, 5), 0.1, "Hmm")
    assert [span.seconds for span in read.spans] == [9, *[None] * 5]
    assert read.compactions == ["Shortened"]


@pytest.mark.parametrize("kept", ["embedded", "path", "renamed", "bundle"])
def test_a_subagent_goes_under_its_call(write, spans_of, kept):
    if kept == "embedded":
        write(
            "r/z.json",
            run("s", TASK, delegates(trajectory_id="c"), subagent_trajectories=[CHILD | {"trajectory_id": "c"}]),
        )
    elif kept == "bundle":
        write("r/z.json", {"child": CHILD, "parent": run("s", TASK, delegates(session_id="child"))})
    else:
        write("r/z.json", run("s", TASK, delegates(session_id="child", trajectory_path="a.json")))
        write("r/a.json.gz" if kept == "path" else "r/b.json", CHILD)
    read = spans_of("r")
    assert [agent["name"] for agent in read.below(read.tools[0])] == ["scout"]
    assert (len(read.roots), len(read.llms), read.notes) == (1, 2, [])


@pytest.mark.parametrize("way", ["../out.json", "absolute", "link.json", "a.json", "x\0"])
def test_a_reference_never_leaves_the_folder_or_loops(write, spans_of, way):
    outside = write("out.json", CHILD).absolute()
    path = write("r/a.json", run("s", TASK, delegates(trajectory_path=str(outside) if way == "absolute" else way)))
    Path("r/link.json").symlink_to(outside)
    read = spans_of(path)
    assert not read.below(read.tools[0])
    assert "read without the trajectory" in read.notes[0]


def test_a_continuation_is_the_same_run(write, spans_of):
    copied = [step | {"is_copied_context": True} for step in (TASK, calls("a"))]
    write("r/t.json", run("s", TASK, calls("a", {"content": "1"}), continued_trajectory_ref="t.cont-1.json"))
    write("r/t.cont-1.json", run("s", *copied, calls("b", {"content": "2"})))
    for given in ("r", "r/t.json"):
        read = spans_of(given)
        assert (len(read.roots), read.user_turns) == (1, ["Fix it"])
        assert sorted(output for *_, output in read.calls) == ["1", "2"]


def test_terminus_shows_one_screen_for_all_commands(write, spans_of):
    plan = json.dumps({"analysis": "A", "plan": "P", "commands": [{"keystrokes": "ls\n"}, {"keystrokes": "pwd\n"}]})
    steps = [says("user", "Rules\nTask Description:\nFix it\n\nCurrent terminal state:\n$"), says("agent", plan)]
    steps[1]["observation"] = {"results": [{"content": "screen"}]}
    read = spans_of(write("a.json", run("s", *steps, agent="terminus-2")))
    assert read.calls == [
        ("bash_command", {"keystrokes": "ls\n"}, ""),
        ("bash_command", {"keystrokes": "pwd\n"}, "screen"),
    ]
    assert read.user_turns == ["Fix it"]


def test_a_converted_claude_code_run(write, spans_of):
    seen = {"tool_result_metadata": {"raw_tool_result": {"content": "no"}}, "tool_result_is_error": True}
    steps = [
        (0, TASK),
        (2, says("agent", "Testing")),
        (2, calls("a", {"source_call_id": "a", "content": "no [metadata]"}, text="Executed Bash a", extra=seen)),
        (3, says("agent", "Broken")),
        (1, calls("b", text="Executed Bash b")),
    ]
    timed = [step | {"timestamp": f"2026-03-01T10:00:0{second}Z"} for second, step in steps]
    read = spans_of(write("a.json", run("s", *timed, agent="claude-code")))
    assert [(tool["output.value"], tool["status_code"]) for tool in read.tools] == [(None, "UNSET"), ("no", "ERROR")]
    assert ([llm.text for llm in read.llms], read.root["output.value"]) == (["", "Testing", "Broken"], "Broken")


def test_a_trial_is_one_run_with_its_outcome(write, spans_of):
    write("job/fix-it__Ab1/agent/trajectory.json", run("s", TASK, says("agent", "Done")))
    write(
        "job/fix-it__Ab1/agent/sessions/s.jsonl", [{"type": "user", "message": {"role": "user", "content": "Fix it"}}]
    )
    write("job/fix-it__Ab1/verifier/reward.txt", "1\n")
    for side in ("job.log", "result.json", "fix-it__Ab1/config.json", "fix-it__Ab1/verifier/ctrf.json"):
        write(f"job/{side}", {})
    read = spans_of("job")
    assert (read.root["metadata"], read.notes) == ({"task_id": "fix-it", "passed": True, "reward": 1}, [])


def test_bad_files_are_reported_and_the_rest_checked(write, command):
    write("r/good.json", run("s", TASK, says("agent", "Done")))
    write("r/bad.json", run("s") | {"steps": 3})
    ran = command("check", "r", write("odd.json", {"a": 1}), "--format", "json")
    assert (ran.status, len(ran.json["traces"])) == (2, 1)
    assert all(word in ran.err for word in ("bad.json", "list of steps", "odd.json", "ATIF", "Codex CLI", "Jaeger"))


def test_a_capital_in_a_source_and_counts_as_text_change_nothing(write, spans_of):
    totals = {"total_prompt_tokens": "120", "total_completion_tokens": "13"}
    read = spans_of(write("a.json", run("s", TASK, calls("a") | {"source": "Agent "}, final_metrics=totals)))
    assert len(read.tools) == 1
    assert [llm["llm.token_count.total"] for llm in read.llms] == [133]


@pytest.mark.parametrize(("written", "code"), [(2, 2), (2.0, 2), ("2", 2), ("n/a", None), (True, None)])
def test_an_exit_code_however_a_converter_wrote_it(write, spans_of, written, code):
    steps = TASK, calls("a", {"content": "no", "extra": {"exit_code": written}})
    assert spans_of(write("run.json", run("s", *steps))).tools[0]["trace_evals.exit_code"] == code


def test_calls_from_an_unknown_source_are_not_dropped(write, spans_of):
    (problem,) = spans_of(write("run.json", run("s", TASK, calls("a") | {"source": "model"}))).problems
    assert "has the source 'model'" in problem


def test_audio_parts(write, spans_of):
    audio = {"type": "audio", "source": {"media_type": "audio/wav", "path": "audio/1.wav"}}
    steps = [
        {"source": "user", "message": [{"type": "text", "text": "What is this?"}, audio]},
        {"source": "agent", "message": [audio]},
    ]
    root = spans_of(write("trajectory.json", {"schema_version": "ATIF-v1.8", "steps": steps})).root
    assert (root["input.value"], root["output.value"]) == ("What is this?\n[audio]", "[audio]")


def test_a_converted_claude_code_subagent_goes_under_the_call_with_its_prompt(write, spans_of):
    def starts(call_id, prompt):
        return {"tool_call_id": call_id, "function_name": "Task", "arguments": {"prompt": prompt}}

    aside = {"extra": {"is_sidechain": True, "agent_id": "one"}}
    asking = says("agent", "", tool_calls=[starts("a", "Count"), starts("b", "Look")])
    steps = [TASK, asking, says("user", "Look", **aside), says("agent", "Seen", **aside), says("agent", "Done")]
    found = spans_of(write("run.json", run("s", *steps, agent="claude-code")))
    assert [[span["output.value"] for span in found.below(call)] for call in found.tools] == [[], ["Seen"]]
    assert found.root["output.value"] == "Done"
