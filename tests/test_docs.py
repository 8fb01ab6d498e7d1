"""What can be checked of the manual without running it. `server/test_manual.py` runs its examples."""

import re
import shlex

import msgspec
import pytest
from manual import LINES_NOT_RUN, NOT_RUN, PAGES, ROOT, RUN, blocks, prose

from phoenix_trace_evals import evaluate
from phoenix_trace_evals.cli import app
from phoenix_trace_evals.engine.config import KEYS, Config
from phoenix_trace_evals.engine.registry import known_rules
from phoenix_trace_evals.engine.rule import HEADINGS
from phoenix_trace_evals.features.check.rule_docs import manual
from phoenix_trace_evals.testing import agent

MANUAL = "\n".join(page.read_text() for page in PAGES)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def keys_of(kind):
    if isinstance(kind, msgspec.inspect.StructType):
        for field in kind.fields:
            yield field.name
            yield from keys_of(field.type)
    for inner in (getattr(kind, "item_type", None), getattr(kind, "value_type", None), *getattr(kind, "types", ())):
        if inner:
            yield from keys_of(inner)


def options_of(command):
    yield from (option for parameter in command.params for option in (*parameter.opts, *parameter.secondary_opts))
    for inner in getattr(command, "commands", {}).values():
        yield from options_of(inner)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("name", known_rules())
def test_every_rule_has_its_manual(name):
    headings = [heading for heading, _ in known_rules()[name].paragraphs]
    assert headings[0] == ""
    assert tuple(headings[-3:]) == HEADINGS


def test_the_rules_page_is_current():
    assert (ROOT / "docs" / "rules.md").read_text() == manual(config={}).to_markdown() + "\n"


@each_page
def test_every_block_is_of_a_kind_that_is_run_or_listed(page):
    found = blocks(page.read_text())
    assert 2 * len(found) == page.read_text().count("```")
    assert {block.language for block in found} <= {*RUN, *NOT_RUN}


def test_the_list_of_lines_that_are_not_run_is_current():
    lines = "".join(block.text for block in blocks(MANUAL) if block.language == "sh")
    assert [part for part in LINES_NOT_RUN if part not in lines] == []


def test_every_command_parses_even_if_it_is_not_run():
    lines = re.findall(r"(?:trace-evals|scripts/run) ([a-z][^`>\n]*)", MANUAL)
    assert any("--scheduler" in line for line in lines)
    for line in lines:
        command, words = app, shlex.split(line, comments=True)
        while words and hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        command.make_context(line, words)


def test_every_option_that_is_named_exists():
    named = set(re.findall(r"`(--[a-z-]+)", prose(MANUAL)))
    assert named - set(options_of(app)) == {"--help", "--no-verify"}  # the second is git's


def test_every_config_key_is_in_the_manual():
    keys = set(keys_of(msgspec.inspect.type_info(Config)))
    assert {"select", "max_rates", "substitutes", "trace_id", "blocks"} <= keys
    shown = "".join(block.text for block in blocks(MANUAL) if block.language == "toml")
    named = re.findall(r"`\[*(\w+)", prose(MANUAL)) + re.findall(r"[\n\[.](\w+)(?= =|[.\]])", shown)
    assert keys - set(named) <= set(Config.__struct_fields__) - set(KEYS)


def test_the_config_example_does_what_it_says(tmp_path):
    (tmp_path / "trace-evals.toml").write_text(blocks((ROOT / "docs" / "config.md").read_text())[0].text)
    run = agent("Refund it").call("issue_refund", result={"code": "DECLINED"}).call("run_sql", sql="DROP TABLE a")
    found = set(evaluate(run.answer("Done.").spans()).findings.rule)
    assert found >= {"call_order", "forbidden_call", "unrecovered_error"}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page.read_text())):
        target = page.parent / file if file else page
        assert target.exists()
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"](docs/{page.name}) |" not in PAGES[0].read_text()] == []
