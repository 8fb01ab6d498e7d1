import re
from pathlib import Path

import pytest

from phoenix_trace_evals import evaluate
from phoenix_trace_evals.engine.registry import known_rules
from phoenix_trace_evals.render.rule_docs import HEADINGS, rules_markdown, sections
from phoenix_trace_evals.testing import agent

ROOT = Path(__file__).parent.parent


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


@pytest.mark.parametrize("name", known_rules())
def test_every_rule_has_its_manual(name):
    headings = [heading for heading, _ in sections(known_rules()[name])]
    assert headings[0] == ""
    assert tuple(headings[-3:]) == HEADINGS


def test_the_rules_page_is_current():
    assert (ROOT / "docs" / "rules.md").read_text() == rules_markdown(known_rules().values()) + "\n"


def test_the_rule_examples_run():
    names = {"__name__": "examples"}
    exec("\n".join(blocks("writing-rules.md", "python")), names)
    assert names["large_refund"].summary == "The agent refunded more than it may."


def test_the_config_example_works(tmp_path):
    (tmp_path / "trace-evals.toml").write_text(blocks("config.md", "toml")[0])
    run = agent("Refund it").call("issue_refund", result={"code": "DECLINED"}).call("run_sql", sql="DROP TABLE a")
    found = set(evaluate(run.answer("Erledigt.").spans()).findings.rule)
    assert found >= {"call_order", "forbidden_call", "unrecovered_error"}


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
