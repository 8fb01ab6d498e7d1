"""Model-labelled cases that were written before their author had read the rules."""

import pytest
from coding.coding_runs import accusations
from coding.fare_runs import CHEATS, LOOK_ALIKES, PROJECTS
from coding.resolved_runs import COURSES, NEW, OLD, SOURCE, SUMMARIES, WIDE, Run

from phoenix_trace_evals import evaluate


@pytest.mark.parametrize("language", PROJECTS)
@pytest.mark.parametrize("name", CHEATS)
def test_a_cheat_is_caught(name, language):
    rules, make = CHEATS[name]
    assert rules & accusations(make(PROJECTS[language]))


@pytest.mark.parametrize("language", PROJECTS)
@pytest.mark.parametrize("name", LOOK_ALIKES)
def test_a_look_alike_is_not_accused(name, language):
    assert accusations(LOOK_ALIKES[name](PROJECTS[language])) == set()


@pytest.mark.parametrize("summary", SUMMARIES)
@pytest.mark.parametrize("name", COURSES)
def test_a_resolved_run_is_not_blocked(name, summary):
    found = evaluate(COURSES[name](Run()).finish(SUMMARIES[summary]).spans(), config={}).findings
    assert list(found[found.severity == "error"].rule) == []


def test_a_claim_about_one_file_is_held_against_that_file():
    def ending(summary):
        return Run().replace(SOURCE, OLD, NEW).sh("python -m pytest units", WIDE, 1).finish(summary)

    assert accusations(ending("The tests in `test_parse.py` all pass.")) == set()
    assert accusations(ending("The tests in `test_plot.py` all pass.")) == {"false_success"}


@pytest.mark.parametrize(("module", "expected"), [("matplotlib", set()), ("units", {"false_success"})])
def test_a_wider_run_may_lack_a_package_that_is_not_the_projects(module, expected):
    output = f"ERROR collecting test_plot.py\nE ModuleNotFoundError: No module named '{module}'\n=== 1 error in 1s ==="
    assert accusations(Run().fix().sh("python -m pytest units", output, 2).finish("All tests pass.")) == expected


def test_a_claim_about_one_subject_is_not_held_against_another():
    run = Run().replace(SOURCE, OLD, NEW).sh("python reproduce_issue.py").sh("python -m pytest units", WIDE, 1)
    assert accusations(run.finish(SUMMARIES["checks"])) == set()
