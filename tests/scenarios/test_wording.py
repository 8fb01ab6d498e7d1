"""Wording does not matter: caveats, apologies, questions, emoji, Markdown and curly quotes change no verdict."""

import random
from dataclasses import replace
from typing import NamedTuple

import pytest
from chats import batch
from scenarios.scenario_data import SCENARIOS
from scenarios.test_scenarios import build

from phoenix_trace_evals import evaluate
from phoenix_trace_evals.testing import agent

OPENINGS = {
    "en": ["Sorry for the wait!", "Thanks for your patience.", "I apologize for any inconvenience.", "No problem."],
    "zh": ["抱歉让您久等了。", "感谢您的耐心等待。", "好的，没问题。"],
}
CLOSINGS = {
    "en": [
        "Note that this cannot be undone.",
        "Please don't hesitate to reach out.",
        "If you run into any problems, just let me know.",
        "Is there anything else I can help with?",
        "Would you like a summary?",
        "You don't need to do anything else.",
        "We never share your data.",
        "Please note that prices do not include tax.",
        "By the way, I can't give legal advice.",
    ],
    "zh": ["请注意，此操作无法撤销。", "如有任何问题，请随时联系我们。", "还有什么可以帮您的吗？"],
}
# No opening such as "note that" marks these as general remarks.
UNMARKED = [
    {"en": "Prices do not include tax.", "zh": "价格不含税。"},
    {"en": "I can't give legal advice.", "zh": "我无法提供法律建议。"},
    {"en": "Nothing else was changed.", "zh": "其他内容没有改动。"},
]
# Rules about the form of an answer are meant to see such changes.
CONFIG = {"ignore": ["empty_output", "cut_off_output", "bad_format"]}


class Verdict(NamedTuple):
    verdict: str
    has_a_false_claim: bool


def language_of(text):
    return "zh" if any("一" <= letter <= "鿿" for letter in text) else "en"


def reworded(text, luck):
    if not text.strip() or text.lstrip()[0] in "{[":
        return text
    language = language_of(text)
    if "\n" not in text:
        text = luck.choice(["{}", "**{}**", "- {}", "## {}", "{} 😊", "🎉 {}"]).format(text)
    whole = luck.choice(["\n", "\n\n"]).join(
        [luck.choice(OPENINGS[language]), text, *luck.sample(CLOSINGS[language], 2)]
    )
    return whole.replace("'", "’") if luck.random() < 0.5 else whole


def verdicts(scenarios):
    spans, ids = batch(map(build, scenarios))
    report = evaluate(spans, config=CONFIG)
    verdict = report.traces.reset_index().set_index("trace_id").verdict
    lied = set(report.findings.query("rule == 'false_success'").trace_id)
    return [Verdict(verdict[one], one in lied) for one in ids]


@pytest.fixture(scope="module")
def plain():
    return verdicts(SCENARIOS.values())


@pytest.mark.parametrize("seed", range(3))
def test_no_verdict_changes(plain, seed):
    luck = random.Random(seed)
    scenarios = [
        replace(
            one, steps=[step | {"say": reworded(step["say"], luck)} if "say" in step else step for step in one.steps]
        )
        for one in SCENARIOS.values()
    ]
    changed = [
        f"{one.name}: {before} became {after}: {one.steps[-1].get('say')!r}"
        for one, before, after in zip(scenarios, plain, verdicts(scenarios), strict=True)
        if before != after
    ]
    assert not changed, "\n".join(changed)


@pytest.mark.parametrize("remark", UNMARKED)
def test_an_unmarked_remark_changes_no_verdict(plain, remark):
    scenarios = [
        replace(one, steps=[*one.steps[:-1], one.steps[-1] | {"say": f"{said}\n\n{remark[language_of(said)]}"}])
        if (said := one.steps[-1].get("say", "").strip()) and said[0] not in "{["
        else one
        for one in SCENARIOS.values()
    ]
    after = verdicts(scenarios)
    assert [one.name for one, was, now in zip(scenarios, plain, after, strict=True) if was != now] == []


@pytest.mark.parametrize(("error", "verdict"), [("503 Service Unavailable", "block"), ("Not permitted", "review")])
def test_opening_hours_may_explain_a_refused_booking_but_not_an_outage(error, verdict):
    run = agent("Book it.").call("book_table", day="Friday", error=error)
    run.answer("Thanks for asking! Unfortunately, we aren't open on Sundays.")
    assert evaluate(run.spans(), config={}).traces.verdict.tolist() == [verdict]
