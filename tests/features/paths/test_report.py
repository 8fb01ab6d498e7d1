import csv
import io
import itertools
import random

import pandas as pd
import pytest
from features.paths.import_error import five_runs
from msgspec.structs import replace

from phoenix_trace_evals import paths
from phoenix_trace_evals.features.paths import tables, view
from phoenix_trace_evals.output.document import Medium
from phoenix_trace_evals.testing import agent

NUMBERS = itertools.count()
HOSTILE = '=1+1 <img src=x onerror="alert(1)"> | \x1b[2J'


def spans(runs):
    return pd.concat([run.spans() for run in runs], ignore_index=True)


def run_of(task, tools, passed=None, seconds=0.2):
    run = agent(f"{task} {next(NUMBERS)}", metadata={"task_id": task, "passed": passed})
    for tool in tools.split():
        run.call(tool, seconds=seconds)
    return run.answer("Done")


@pytest.fixture(scope="module")
def story():
    return paths(spans(five_runs()), config={})


@pytest.fixture(scope="module")
def hostile():
    run = agent("Go", metadata={"task_id": HOSTILE}).call(HOSTILE, error=HOSTILE).answer("Sorry, that failed.")
    return paths(spans([run, run_of(HOSTILE, "a")]), config={})


def test_diversity_clusters_and_instability():
    runs = [run_of("alone", "get_a")]
    runs += [run_of("same", tools, True) for tools in ("get_a pay_b", "get_a get_a pay_b", "get_a pay_b")]
    runs += [run_of("flaky", "get_a", passed) for passed in (True, False)]
    runs += [run_of("near", f"get_a get_b get_c {end}") for end in ("send_x", "get_d send_x", "cancel_y")]
    runs += [run_of("scattered", tool) for tool in ("get_a", "get_b", "get_c")]
    tasks = paths(spans(runs), config={}).tasks.set_index("task").fillna(-1)
    assert tasks[["runs", "distinct_paths", "clusters", "diversity", "unstable"]].T.to_dict("list") == {
        "alone": [1, 1, 1, -1, False],
        "same": [3, 1, 1, 0, False],
        "flaky": [2, 1, 1, 0, True],
        "near": [3, 3, 2, 1, False],
        "scattered": [3, 3, 3, 1, True],
    }


def test_anomalous_and_slow_steps():
    failing = agent("Pay").call("get_a").call("pay_b", error="down", seconds=9).answer("Sorry, it failed.")
    found = paths(spans([failing, run_of("t", "get_a pay_b")]), config={})
    assert found.anomalous_share == 0.25
    assert found.anomalies[["action", "steps", "anomalous"]].to_numpy().tolist() == [["pay_b", 2, 1]]
    assert found.slowest.iloc[0][["task", "step", "action", "seconds"]].tolist() == ["Pay", 2, "pay_b", 9]


def test_masked_steps_are_not_counted_as_ordinary():
    masked = agent("Pay").call("pay_b", "__REDACTED__", result="__REDACTED__").answer("Done")
    assert paths(masked.spans(), config={}).anomalous_share is None


def test_rounds_may_be_text_and_tasks_come_as_people_count():
    tried = [("2b", "7"), ("10a", 1), ("2b", "3")]
    runs = paths(spans(agent("Go", metadata={"task_id": task, "trial": n}) for task, n in tried), config={}).runs
    assert runs[["task", "round"]].to_numpy().tolist() == [["2b", 3], ["2b", 7], ["10a", 1]]


def test_the_order_and_the_batches_of_the_runs_do_not_matter(story):
    assert paths((run.spans() for run in five_runs()[::-1]), config={}).to_json() == story.to_json()


def test_ten_thousand_different_runs_of_one_task_are_not_all_compared(story, monkeypatch):
    compared, extract = [], tables.process.extractOne
    monkeypatch.setattr(
        tables.process, "extractOne", lambda *given, **more: compared.append(len(given[1])) or extract(*given, **more)
    )
    chance, model = random.Random(1), story.by_task[0].runs[0]
    tools = [f"tool_{number}" for number in range(40)]
    runs = [replace(model, trace_id=str(number), path=tuple(chance.choices(tools, k=8))) for number in range(10_000)]
    (task,) = tables.Paths(runs).by_task
    assert task.distinct_paths == sum(len(cluster.runs) for cluster in task.clusters) == 10_000
    assert 0 < sum(compared) <= 64 * 10_000


def test_scores_fill_the_judged_columns(story):
    assert story.runs.reasonableness.isna().all()
    judged = paths(spans(five_runs()), config={}, scores={story.runs.trace_id[0]: (7.5, 9)})
    first, second, *_ = csv.DictReader(io.StringIO(judged.to_csv()))
    assert (first["reasonableness"], first["intent"], second["intent"]) == ("7.5", "9.0", "")
    assert "Reasonableness" in judged._repr_html_()


def test_trace_text_stays_text(hostile):
    rows = list(csv.reader(io.StringIO(hostile.to_csv())))
    assert [cell for row in rows for cell in row if cell.startswith("=")] == []
    assert rows[1][0].startswith("'=1+1")
    assert "\x1b[2J" not in "\n".join([str(hostile), hostile.to_csv()])
    assert " <img" not in "\n".join([hostile.to_markdown(), hostile._repr_html_()])


def test_a_secret_is_not_shown():
    key = "sk-" + "Zq8Lm3Xv9Tb2Nc7Rw5Ky1Hd4"
    found = paths(spans([agent("Go", metadata={"task_id": key}).call("get_a", key=key, error=key)]), config={})
    assert key not in found.to_json() + found.to_html()


def test_no_runs():
    found = paths(pd.DataFrame(), config={})
    assert found.runs.empty
    assert '"runs": []' in found.to_json()
    assert "0 runs" in found.to_html()


def test_the_command_and_its_page(cli, opened, hostile, tmp_path):
    spans(five_runs()).to_json("runs.jsonl", orient="records", lines=True, date_format="iso")
    ran = cli("paths", "runs.jsonl", "--format", "json", "--html", "paths.html", "--csv", "paths.csv")
    assert ran.status == 0, ran.err
    assert {"trace_id", "task", "passed", "path_type"} <= ran.json["runs"][0].keys()
    assert ran.json["tasks"][0].items() >= {"task": "import-error", "runs": 5, "distinct_paths": 5}.items()
    assert pd.read_csv("paths.csv").path_type.tolist() == [run["path_type"] for run in ran.json["runs"]]
    for scheme in ("light", "dark"):
        page = opened(tmp_path / "paths.html", scheme=scheme)
        assert page.locator("td[data-label='Path type']").all_inner_texts() == [
            run["path_type"] for run in ran.json["runs"]
        ]
    (tmp_path / "paths-hostile.html").write_text(hostile.to_html())
    page = opened(tmp_path / "paths-hostile.html")
    assert page.locator("img").count() == 0
    assert '<img src=x onerror="alert(1)">' in page.locator("td[data-label=Description]").first.inner_text()


def test_each_tool_answers_for_its_own_failures_and_time():
    run = agent("Where is order 7?").call("lookup_order", order=7).call("track_parcel", parcel=1, error="down")
    frame = run.call("track_parcel", parcel=1, seconds=105).answer("In Leeds.").spans()
    found = paths(frame, config={})
    assert found.anomalies.action.tolist() == ["track_parcel"]
    slowest = found.slowest.iloc[0]
    assert (slowest.action, slowest.step, slowest.calls) == ("track_parcel", 2, 2)
    assert slowest.span_id == frame[frame.name == "track_parcel"]["context.span_id"].iloc[-1]


def test_the_page_names_each_run_and_explains_its_terms(story):
    page = story.to_html()
    assert all(trace_id in page for trace_id in story.runs.trace_id)
    assert "Diversity</b>: The chance" in page


def test_a_long_report_leaves_out_passing_runs_before_failed_ones(monkeypatch):
    monkeypatch.setitem(view._MOST_RUNS, Medium.TERMINAL, 1)
    text = str(paths(spans([run_of("first", "get_a", True), run_of("second", "get_a", False)]), config={}))
    assert "second  1 run" in text
    assert "first  1 run" not in text
