"""`trends` on traces that it evaluates itself, and how it shows them."""

import copy
import dataclasses
import io
import json
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pandas as pd
import pytest

from phoenix_trace_evals import ConfigError, SourceError, Traces, evaluate, trends
from phoenix_trace_evals.engine.config import load_config
from phoenix_trace_evals.features.trends.alerts import alarming, incidents, untold
from phoenix_trace_evals.features.trends.traits import traits_of
from phoenix_trace_evals.features.trends.webhook import alert_message
from phoenix_trace_evals.testing import agent

START = datetime(2026, 3, 2, tzinfo=UTC)
RULES = ["false_success", "unrecovered_error", "empty_output"]
HOSTILE = "<!channel> @here <https://evil.test|x> www.evil.test `<script>` sk-Zx81Qw7Lm3Np9Rt5Vb2Yc6Hd"


def run(day, number, *, lies):
    metadata = {"release": HOSTILE if day >= 6 else "old", "region": "eu", "date": f"2026-03-0{day + 2}"}
    start = START + timedelta(days=day, minutes=40 * number)
    begun = agent(f"Cancel order {day}-{number}", start=start, metadata=metadata)
    error = f"timed out after {number + 3}s" if lies else None
    return begun.call("cancel_order", order_id=17, error=error).answer("It is cancelled.").spans()


@pytest.fixture(scope="module")
def week():
    """Day 3 has no traces, and on day 6 a release makes half of them lie."""
    lying = {day: {6: 12, 1: 1}.get(day, 0) for day in (0, 1, 2, 4, 5, 6)}
    return pd.concat([run(day, n, lies=n < lying[day]) for day in lying for n in range(24)], ignore_index=True)


@pytest.fixture(scope="module")
def found(week):
    return trends(week, every="1d", config={"select": RULES}, timezone="UTC")


def test_the_rates_are_the_reports(week, found):
    ours = found.buckets.query("checked > 0 and rule != 'agent_verdict'")[["time", "rule", "checked", "hits", "rate"]]
    theirs = evaluate(week, config={"select": RULES}).hit_rates("1d")
    assert ours.to_dict("records") == theirs.to_dict("records")


def test_a_day_with_no_traces_has_no_rate(found):
    (gap,) = [one for one in json.loads(found.to_json())["buckets"][12:16] if one["rule"] == "false_success"]
    assert (gap["time"], gap["status"], gap["rate"]) == ("2026-03-05T00:00:00+00:00", "no traces", None)
    assert re.search(r"false_success +▁▂▁·▁▁█ +50.0%", str(found))


def test_the_hits_share_only_what_sets_them_apart(found):
    assert {(one.rule, one.time.day, one.hits) for one in found.spikes} == {(rule, 8, 12) for rule in RULES[:2]}
    shared = {one.attribute: one for one in found.spikes[0].shared}
    assert list(shared) == ["error", "failed tool", "metadata.release"]
    assert (shared["metadata.release"].clean, shared["metadata.release"].earlier) == (1, 0)
    assert shared["error"].value == "timed out after …"


@pytest.mark.parametrize(
    ("error", "trait"),
    [("HTTP 503 for order A-17", "HTTP 503 for order …"), ("no answer from 415-555-0134", "no answer from [phone]")],
)
def test_an_error_is_a_trait_without_its_particulars(error, trait):
    (traits,) = traits_of(Traces(agent("Call").call("dial", error=error).answer("No.").spans())).values()
    assert dict(traits)["error"] == trait


def test_a_short_window_is_judged_against_what_came_before(week):
    short = trends(week, every="1d", since="2026-03-08T00:00Z", config={}, select="false_success")
    assert (short.traces, [one.rule for one in short.spikes]) == (24, ["false_success"])


def test_trace_text_in_an_alert_cannot_mention_or_link(found):
    assert "channel" not in alert_message(found.spikes, found, "http://127.0.0.1/charts")["text"]
    spikes = [copy.copy(spike) for spike in found.spikes]
    for spike in spikes:  # an error's text is told, where a digest stands for metadata's
        spike.shared = [dataclasses.replace(one, attribute="error") for one in spike.shared]
    text = alert_message(spikes, found, "http://127.0.0.1/charts")["text"]
    assert "&lt;!channel&gt;" in text
    assert [part for part in ("<!", "@here", "https://", "evil.test", "Zx81") if part in text] == []
    assert all(line.count("`") in (0, 2) for line in text.splitlines())


def test_a_record_only_rule_is_shown_and_never_alerts(week):
    config = {"select": RULES, "record_only": RULES[:2], "alerts": {"limits": {"false_success": 0.1}}}
    quiet = trends(week, every="1d", config=config)
    assert len(quiet.spikes) == 2
    assert alarming(quiet, spikes=True) == []


@pytest.mark.parametrize("every", ["1h", "1d"])
@pytest.mark.parametrize(("limit", "days"), [(0, [3, 8]), (0.1, [8]), (0.7, [])])
def test_limits(week, every, limit, days):
    found = trends(week, every=every, select="false_success", config={"alerts": {"limits": {"false_success": limit}}})
    assert [one.time.day for one in found.breaches] == days


def test_a_rule_that_rose_with_the_first_is_no_new_incident(found):
    told = list(incidents(found.spikes[:1], found))
    assert untold(found.spikes, told[:1]) == found.spikes[1:]
    assert untold(found.spikes, told) == []


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"every": "often"}, "not a length of bucket"),
        ({"every": "0h"}, "not a length of bucket"),
        ({"every": "1m", "since": "2020-01-01"}, "longer ones"),
        ({"since": "1d", "until": "2d"}, "ends before it starts"),
        ({"project": "support"}, "not both"),
        ({"config": {"alerts": {"limits": {"false_sucess": 0.1}}}}, "Did you mean 'false_success'"),
        ({"config": {"alerts": {"limits": {"false_success": 5}}}}, "alerts.limits.false_success"),
        ({"config": {"alerts": {"silence": "long"}}}, "not a length of time"),
    ],
)
def test_bad_input_is_refused(options, words):
    with pytest.raises(ConfigError, match=words):
        trends(run(0, 0, lies=False), **{"config": {}, "select": RULES} | options)


def test_runs_with_no_times_have_no_trend():
    chat = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    Path("chat.json").write_text(json.dumps(chat))
    with pytest.raises(SourceError, match="record no times"):
        trends("chat.json", config={})


def test_no_traces(week):
    empty = trends(week.iloc[:0], config={})
    assert "0 spikes" in empty._repr_html_()
    assert json.loads(empty.to_json())["buckets"] == []
    assert "0 traces" in str(empty)


def test_the_documented_config_is_valid_and_hides_its_webhook():
    manual = (Path(__file__).parents[3] / "docs" / "trends.md").read_text()
    Path("trace-evals.toml").write_text(re.search(r"```toml\n(.*?)```", manual, re.DOTALL)[1])
    assert load_config().alerts.limits["leaked_secret"] == 0
    assert "s3cret" not in repr(load_config({"alerts": {"webhook": "http://127.0.0.1/s3cret"}}))


def test_the_command_writes_csv_and_a_page(week, cli, opened, tmp_path):
    week.to_json("week.jsonl", orient="records", lines=True, date_format="iso", date_unit="us")
    ran = cli("trends", "week.jsonl", "--format", "csv", "--html", "trends.html")
    assert ran.status == 0, ran.err
    assert pd.read_csv(io.StringIO(ran.out)).query("rule == 'false_success' and spike").rate.tolist() == [0.5]
    page = opened(tmp_path / "trends.html")
    assert page.locator("article", has_text="false_success").locator("polyline").count() == 2
    assert "<script>" in page.inner_text("main")
    assert "Zx81" not in page.content()


def test_a_share_is_exact_or_says_that_it_is_a_sample():
    def one(day, number):
        lies = day == 6 and number < 50
        metadata = {"tier": "free" if lies and number % 5 else "paid"}
        begun = agent(f"Cancel {day}-{number}", start=START + timedelta(days=day, minutes=number), metadata=metadata)
        return begun.call("cancel_order", error="down" if lies else None).answer("It is cancelled.").spans()

    runs = pd.concat([one(day, number) for day in range(3, 7) for number in range(80 if day == 6 else 20)])
    found = trends(runs, every="1d", config={}, select="false_success")
    assert "metadata.tier = free (80% of hits, 0% of clean traces then, 0% earlier)" in str(found)
    found.counts.sample_size = 24
    found.explain()
    assert re.search(r"tier = free \(in a sample, \d+ of 24 hits, 0 of 24 clean traces then, 0 of 24 ", str(found))


def test_the_heading_counts_broken_limits(week):
    config = {"alerts": {"limits": {"false_success": 0}}}
    found = trends(week, every="1d", until="2026-03-05T00:00Z", select="false_success", config=config)
    assert "<h1>1 limit passed: false_success</h1>" in found.to_html()


def test_days_begin_at_midnight_in_the_time_zone(week, command):
    week.to_json("week.jsonl", orient="records", lines=True, date_format="iso", date_unit="us")
    ran = command("trends", "week.jsonl", "--select", "false_success", "--format", "json", "--timezone", "Asia/Tokyo")
    named = trends(week, config={}, select="false_success", timezone="Asia/Tokyo")
    assert ran.json["buckets"] == json.loads(named.to_json())["buckets"]
    assert (ran.json["buckets"][0]["time"], ran.json["buckets"][0]["traces"]) == ("2026-03-02T00:00:00+09:00", 23)
    assert "UTC+09:00, every 1d" in str(named)
    assert "UTC+05:30" in str(trends(week, config={}, select="false_success"))  # the tests' own zone
    with pytest.raises(ConfigError, match="not a time zone"):
        trends(week, config={}, timezone="Tokio")
