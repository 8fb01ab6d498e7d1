import pytest

from phoenix_trace_evals import PhoenixError, paths, read, watch

NAME = "it's resolved"
DRIFT = {"golden": "g.toml", "select": ["drift"], "tasks": {"annotation": NAME}}


def mark(project, target, key, identifier="", **result):
    row = {f"{target}_id": key, "name": NAME, "annotator_kind": "HUMAN", "identifier": identifier, "result": result}
    project.http.post(f"v1/{target}_annotations", params={"sync": True}, json={"data": [row]}).raise_for_status()


def test_outcomes_come_from_the_trace_or_its_root(project, runs):
    frames = [runs.good().spans() for _ in range(3)]
    first, second, third = project.put(*frames)
    mark(project, "trace", first, label="Pass")
    mark(project, "span", frames[1]["context.span_id"][frames[1].parent_id.isna()].item(), score=0)
    mark(project, "span", frames[2]["context.span_id"][frames[2].parent_id.notna()].iloc[0], score=1)
    with pytest.warns(RuntimeWarning, match="1 of 3 runs matched no outcome"):
        found = paths(read(project=project.name), annotation=NAME, config={})
    assert found.runs.set_index("trace_id").passed.to_dict() == {first: True, second: False, third: None}
    assert f"/redirects/traces/{first}" in found.to_html()
    mark(project, "trace", first, "another", label="fail")
    with pytest.raises(PhoenixError, match="both that it passed and that it failed"):
        paths(read(project=project.name), annotation=NAME, config={})


def test_a_trace_whose_root_is_elsewhere_takes_its_top_spans_outcome(project, runs):
    spans = runs.good().spans()
    top = spans.parent_id.isna()
    spans.loc[top, "parent_id"] = "ab" * 8
    project.put(spans)
    mark(project, "span", spans["context.span_id"][top].item(), score=0)
    mark(project, "span", spans["context.span_id"][~top].iloc[0], score=1)
    assert paths(read(project=project.name), annotation=NAME, config={}).runs.passed.tolist() == [False]


def test_annotate_looks_again_when_an_outcome_or_a_path_changes(project, runs, tmp_path):
    (trace_id,) = project.put(runs.good().span("plan", attributes={"graph.node.id": "plan"}))

    def findings(node):
        (tmp_path / "g.toml").write_text(f'format = 1\n[[path]]\non = "nodes"\nsteps = ["{node}"]')
        project.annotate(config=DRIFT)
        return project.findings()

    assert findings("verify") == ["golden_drift"]
    mark(project, "trace", trace_id, score=1)
    assert findings("verify") == ["golden_drift", "unexpected_path"]
    assert findings("plan") == []


def test_a_watch_takes_outcomes_that_come_with_or_after_their_traces(project, runs, tmp_path):
    def planned():
        return runs.good().span("plan", attributes={"graph.node.id": "plan"})

    (tmp_path / "g.toml").write_text('format = 1\n[[path]]\non = "nodes"\nsteps = ["verify"]')
    (first,) = project.put(planned())
    rounds = watch(project.name, config=DRIFT, every="0.01s")
    next(rounds)
    second, disputed = project.put(planned(), planned())
    mark(project, "trace", second, score=1)
    mark(project, "trace", disputed, score=1)
    mark(project, "trace", disputed, "another", score=0)
    (problem,) = next(rounds).report.problems
    assert f"{disputed} says both" in problem
    assert project.labels("unexpected_path") == {second: "hit"}

    mark(project, "trace", first, label="pass")
    assert next(rounds).report.traces.trace_id.tolist() == [first]
    assert project.labels("unexpected_path") == {first: "hit", second: "hit"}
    assert next(rounds).report.traces.empty
