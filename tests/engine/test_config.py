import os
import re
from pathlib import Path

import pytest

from phoenix_trace_evals import ConfigError, Severity, evaluate, golden, trace_rule
from phoenix_trace_evals.engine.baseline import read_baseline
from phoenix_trace_evals.engine.config import load_config
from phoenix_trace_evals.engine.gate import Accepted
from phoenix_trace_evals.engine.plan import make_plan
from phoenix_trace_evals.testing import agent


def running():
    return [one.name for one in make_plan().rules]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("recordonly = []", "unknown key 'recordonly'. Did you mean 'record_only'?"),
        ('ignore = ["tool_lop"]', "Did you mean 'tool_loop'?"),
        ('ignore = "tool_loop"', "ignore: Expected `array`, got `str`"),
        ("[rules.slow_spn]", "Did you mean 'slow_span'?"),
        ("[rules.slow_span]\nmax-seconds = 1", "Did you mean 'max_seconds'?"),
        ('[rules.slow_span]\nmax_seconds = "1"', "rules.slow_span.max_seconds: Expected `float | null`"),
        ("[rules.slow_span.tools.a]\nseconds = 1", "Did you mean 'max_seconds'?"),
        ('[rules.slow_span]\nseverity = "warn"', "Did you mean 'warning'?"),
        ("[tools.a]\nside_effects = true", "Did you mean 'side_effect'?"),
        ('[tools.a]\nfailure = "("', "not a regular expression"),
        ('[rules.banned_text]\npatterns = ["("]', "not a regular expression"),
        ('[[suppress]]\nrule = "tool_loop"', "missing required field `reason`"),
        ("[vocabulary]\ndones = []", "Did you mean 'done'?"),
        ('evaluators = ["gone.py"]', "gone.py is not a Python file"),
        ("[tool.book_room]\nside_effect = true", "unknown key 'tool'. Did you mean 'tools'?"),
        ('file = "other.toml"', "unknown key 'file'"),
        ("tool = 3", "Did you mean 'tools'?"),
        pytest.param("select = " + "[" * 5000, "nested too deeply", id="deep"),
        ("select = [", "trace-evals.toml: "),
    ],
)
def test_a_wrong_config_names_its_fault(tmp_path, text, message):
    (tmp_path / "trace-evals.toml").write_text(text)
    with pytest.raises(ConfigError, match=re.escape(message)):
        running()


@pytest.mark.parametrize("table", ["[tool.trace-evals]", '[tool."trace-evals"]', "[tool.trace_evals]"])
def test_the_config_and_its_baseline_are_found_in_a_parents_pyproject(tmp_path, monkeypatch, table):
    (tmp_path / "trace-evals.baseline.toml").write_text("format = 1")
    (inner := tmp_path / "project" / "inner").mkdir(parents=True)
    (inner / "pyproject.toml").write_text('[project]\ndependencies = ["phoenix-trace-evals"]')
    (inner.parent / "pyproject.toml").write_text(f'\ufeff{table}\r\nselect = ["tool_loop"]\r\n')
    monkeypatch.chdir(inner)
    assert (running(), make_plan().baseline) == (["tool_loop"], None)


FILES = [
    ('[tools."café"]\nside_effect = true\n', lambda path: next(iter(load_config(path).tools))),
    (
        'format = 1\n[rules.slow_span.max_seconds.tools]\n"café" = 3\n',
        lambda path: next(iter(read_baseline(path).thresholds)).name,
    ),
    ('format = 1\n[[path]]\nsteps = ["café"]\n', lambda path: golden.load(path)[0].steps[0].name),
    (
        '[[accepted]]\nrule = "tool_loop"\ntask = "café"\n',
        lambda path: Accepted.load(path, ["tool_loop"]).entries[0].task,
    ),
]


@pytest.mark.parametrize(("text", "name_in"), FILES, ids=["config", "baseline", "golden", "accepted"])
def test_every_kind_of_file_reads_as_people_save_it(text, name_in):
    path = Path("file.toml")
    for encoding, newline in (("utf-8", "\r"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-16-be", "\n")):
        path.write_text(text, encoding, newline=newline)
        assert name_in(path) == "café"
    path.write_text(text, "cp1252")
    with pytest.raises(ConfigError, match=r"^file\.toml: not UTF-8 or UTF-16 text"):
        name_in(path)


PLANTED = {
    "trace-evals.toml": 'select = ["tool_loop"]',
    "pyproject.toml": '[tool.trace-evals]\nselect = ["tool_loop"]',
    "trace-evals.baseline.toml": "format = 1",
}


@pytest.mark.parametrize("name", PLANTED)
@pytest.mark.parametrize("make_mark", [Path.mkdir, Path.touch], ids=["clone", "worktree"])
def test_the_search_stops_at_the_repositorys_root(tmp_path, monkeypatch, name, make_mark):
    (tmp_path / name).write_text(PLANTED[name])
    (inner := tmp_path / "repository" / "inner").mkdir(parents=True)
    make_mark(inner.parent / ".git")
    monkeypatch.chdir(inner)
    assert (make_plan().config.file, make_plan().baseline) == (None, None)
    (tmp_path / name).rename(inner.parent / name)
    assert inner.parent / name in (make_plan().config.file, make_plan().baseline)


@pytest.mark.parametrize("name", PLANTED)
@pytest.mark.parametrize("fault", ["others can write it", "another user owns it"])
def test_a_found_file_that_is_not_the_users_alone_is_refused_until_it_is_named(tmp_path, name, fault):
    (path := tmp_path / name).write_text(PLANTED[name])
    if fault == "others can write it":
        path.chmod(0o646)
    elif os.geteuid() == 0:
        os.chown(path, 54321, -1)
    else:
        pytest.skip("only root can give a file away")
    with pytest.raises(ConfigError, match=f"{name}: not used, because {fault}.*--config"):
        make_plan()
    assert make_plan(baseline=path).baseline if "baseline" in name else make_plan(path).config.file


@pytest.mark.parametrize(
    "text", ['select = ["nope"]', "[rules.nope]", 'charts = ["nope"]', "gate.max_rates.nope = 0.1"]
)
def test_an_unknown_rule_names_the_config_file(tmp_path, text):
    (tmp_path / "trace-evals.toml").write_text(text)
    with pytest.raises(ConfigError, match=r"trace-evals\.toml: unknown rule 'nope'"):
        make_plan()


def test_a_rules_path_option_is_relative_to_the_config(tmp_path):
    @trace_rule(Severity.WARNING)
    def recites(trace, *, words: Path | None = None):
        """Says what a file holds."""
        yield words.read_text()

    (folder := tmp_path / "evals").mkdir()
    (folder / "words.txt").write_text("beside the config")
    (folder / "my.toml").write_text('[rules.recites]\nwords = "words.txt"')
    report = evaluate(agent("Hi").answer("Hello").spans(), config="evals/my.toml", select=[recites])
    assert report.findings.message.tolist() == ["beside the config"]
