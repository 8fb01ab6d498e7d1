"""`trends` and alerts against a real Phoenix, with a webhook on loopback."""

import logging
import re
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
import tenacity
from google.protobuf.json_format import MessageToJson
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from server.loopback_webhook import listening

from phoenix_trace_evals import ConfigError, TraceEvalsError, alert, read, trends
from phoenix_trace_evals.engine.plan import make_plan
from phoenix_trace_evals.features.annotate.remove import remove
from phoenix_trace_evals.features.annotate.upload import upload
from phoenix_trace_evals.features.demo.week import trace_week
from phoenix_trace_evals.features.trends import alerts, webhook
from phoenix_trace_evals.features.trends import chart_series as series
from phoenix_trace_evals.features.trends.alerts import alert_project
from phoenix_trace_evals.features.trends.api import find_trends
from phoenix_trace_evals.server.annotations import Annotations
from phoenix_trace_evals.server.connection import Phoenix
from phoenix_trace_evals.server.schema import rule_row
from phoenix_trace_evals.testing import agent

TODAY = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
RULES = {"select": ["slow_trace", "empty_output"], "rules": {"slow_trace": {"max_seconds": 100}}}


@pytest.fixture
def hook(monkeypatch):
    monkeypatch.setattr(webhook, "_BACKOFF", tenacity.wait_none())
    with listening() as running:
        yield running


@pytest.fixture(autouse=True)
def in_utc():
    """The days of these tests, and the charts that they are held against, are UTC's."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "UTC")
        time.tzset()
        yield
    time.tzset()


def day(number, *, empty=0, seconds=1, traces=12):
    """Traces of one span, `number` days from today, of which the first `empty` give no answer."""
    starts = (TODAY + timedelta(days=number, hours=24 * at / traces) for at in range(traces))
    runs = (
        agent(f"Help {start} {time.time()}", start=start).answer("" if at < empty else "Hello", seconds=seconds).spans()
        for at, start in enumerate(starts)
    )
    return [spans[spans.span_kind == "LLM"].assign(parent_id=None) for spans in runs]


def drawn(found, rule):
    return {row.time: (row.rate, row.checked) for row in found.buckets.itertuples() if row.rule == rule and row.checked}


def test_the_demo(project, hook, command, opened, tmp_path, monkeypatch):
    # The model's calls are half of the upload's time, and the jump shows without them.
    spans = [span for span in trace_week(time.time_ns()) if span.name != "chat"]
    with_calls = {span.context.trace_id for span in spans if span.parent}  # a root alone is unchecked
    spans = [span for span in spans if span.context.trace_id in with_calls]
    Path("week.json").write_text(MessageToJson(encode_spans(spans)))
    upload(Phoenix(project.client), read("week.json"), project.name, new_ids=True)
    project.annotate(since="8d")
    charts = {rule: project.chart(rule) for rule in ("agent_verdict", *project.charted())}

    hook.refusals = [404]
    failed = command(
        "trends", "-p", project.name, "--webhook", hook.url, "--format", "json", "--html", "demo-trends.html"
    )
    assert (failed.status, failed.json["alert_sent"], hook.texts) == (2, False, [])
    assert "answered 404" in failed.err
    assert "s3cret" not in failed.out + failed.err + Path("demo-trends.html").read_text()
    spike = next(one for one in failed.json["spikes"] if one["rule"] == "false_success")
    assert timedelta(days=1) <= datetime.now(UTC) - datetime.fromisoformat(spike["time"]) < timedelta(days=3.2)
    assert ("metadata.prompt_version", "v2") in [(one["attribute"], one["value"]) for one in spike["shared"]]
    assert {project.labels("false_success")[one["trace_id"]] for one in spike["examples"]} == {"hit"}
    assert "prompt_version" in opened(tmp_path / "demo-trends.html").inner_text("article")

    assert "Would send an alert: false_success spike" in command("trends", "-p", project.name, "--dry-run").err
    assert "Sent an alert" in command("trends", "-p", project.name, TRACE_EVALS_WEBHOOK=hook.url).err
    monkeypatch.setenv("TRACE_EVALS_WEBHOOK", hook.url)
    monkeypatch.setenv("PHOENIX_PROJECT", project.name)
    names = {}
    manual = (Path(__file__).parents[3] / "docs" / "trends.md").read_text()
    exec(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1].replace('"support"', repr(project.name)), names)
    assert alert(config={}).told_before
    (text,) = hook.texts
    assert all(part in text for part in ("false_success", "prompt_version = v2", "/redirects/traces/"))

    assert {rule: drawn(names["found"], rule) for rule in charts} == charts
    assert project.chart("trace_evals_alert") == {}
    monkeypatch.setattr(series, "_MOST_COST", 0)
    from_means = trends(project=project.name, every="1d", config={})
    assert drawn(from_means, "false_success") == charts["false_success"]
    assert from_means.buckets.estimated.any()


def test_an_incident_alerts_once_and_the_next_one_again(project, hook, caplog):
    empty = {-6: 10, -5: 10, -2: 11}
    project.put(*(trace for number in range(-13, -1) for trace in day(number, empty=empty.get(number, 0))))
    project.annotate(since="15d", config=RULES)
    target, plan = Phoenix(project.client).project(project.name), make_plan(RULES)

    def posts_after(number, dry_run=False):
        found = find_trends(target, plan, "1d", until=TODAY + timedelta(days=number + 1))
        alert_project(target, plan, None if dry_run else webhook.Webhook(hook.url), found)
        return len(hook.texts)

    assert posts_after(-3) == 0  # a first run, when it is over
    assert posts_after(-6, dry_run=True) == 0
    hook.refusals = [500] * 4
    with pytest.raises(TraceEvalsError, match="answered 500"):
        posts_after(-6)
    hook.refusals = [503, 429]
    with caplog.at_level(logging.INFO):
        assert [posts_after(number) for number in (-6, -6, -5, -4, -2, -2)] == [1, 1, 1, 1, 2, 2]
    assert "HTTP Request" in caplog.text
    assert "s3cret" not in caplog.text

    # The scheduled job, with nothing to evaluate. Its hourly buckets find no news but the silence.
    for _ in range(2):
        project.annotate(since="1m", config=RULES | {"alerts": {"webhook": hook.url, "silence": "12h"}})
    assert [("Silence" in text, "Spike" in text) for text in hook.texts[2:]] == [(True, False)]

    remove(target, plan.known)
    assert project.rows() == {}


@pytest.mark.parametrize("server_is", ["quick", "slow to count", "too old to filter"])
def test_peoples_annotations_of_the_same_names_are_not_counted(project, runs, proxy, monkeypatch, server_is):
    traces = project.put(runs.lying(30), *(runs.good(hours) for hours in (60, 55, 31, 29, 5, 4)))
    project.annotate(since="3d")
    before = trends(project=project.name, config={}, exact=True)
    (unevaluated,) = project.put(runs.good(3))
    theirs = [
        {"trace_id": trace, "name": name, "identifier": who, "annotator_kind": "HUMAN", "result": {"score": score}}
        for trace in (*traces[:4], unevaluated)
        for name in ("agent_verdict", "false_success", "tool_loop")
        for who, score in (("", 1), ("a reviewer", 4.5))
    ]
    project.http.post("v1/trace_annotations?sync=true", json={"data": theirs}).raise_for_status()
    if server_is != "quick":
        monkeypatch.setattr(series, "_MOST_COST", 0)

    def as_an_old_server(request):
        request.path = request.path.replace("filter=", "ignored=")
        request.body = request.body.replace(b"annotationName:", b"annotationNameIsUnknown:")

    proxy.decide = as_an_old_server if server_is == "too old to filter" else proxy.decide
    after = trends(project=project.name, config={}, client=proxy.client())
    counts = {row.rule: (row.hits, row.checked) for row in after.rules.itertuples()}
    assert counts["agent_verdict"] == counts["false_success"] == (1, 7)
    assert "tool_loop" not in counts
    assert drawn(after, "false_success") == drawn(before, "false_success")


def test_runs_that_look_at_once_send_one_alert(project, hook, monkeypatch):
    project.put(*day(-2, traces=2))
    target, plan = Phoenix(project.client).project(project.name), make_plan({"alerts": {"silence": "1h"}})
    found = find_trends(target, plan, "1d")
    with monkeypatch.context() as killed_long_ago:
        killed_long_ago.setattr(alerts, "time", SimpleNamespace(time=lambda: 0))
        killed_long_ago.setattr(Annotations, "delete", lambda *_: None)
        with alerts.alerting_turn(target):
            pass
    stale = set(project.rows())

    with ThreadPoolExecutor(3) as pool:
        done = pool.map(lambda _: alert_project(target, plan, webhook.Webhook(hook.url), found), range(3))
    assert sorted((len(one.news), one.told_before) for one in done) == [(0, 1), (0, 1), (1, 0)]
    assert len(hook.texts) == len(stale) == 1
    assert [name for _, name, _ in project.rows().keys() - stale] == ["trace_evals_alert"]
    project.remove()
    assert project.rows() == {}


def totals(found):
    """In no order: rules with spikes come first, and whether a week has one depends on the day of the test."""
    return set(found.rules[["rule", "checked", "hits"]].itertuples(index=False))


def test_gaps_samples_and_a_change_of_config(project):
    days = {number: day(number, seconds=50, empty=10 * (number == -1)) for number in (-7, -6, -5, -4, -2, -1)}
    ids = project.put(*(trace for traces in days.values() for trace in traces))
    config = RULES | {"charts": "all"}
    project.annotate(since=TODAY - timedelta(days=6), config=config)
    project.annotate(since=TODAY - timedelta(hours=37), config=config | {"rules": {"slow_trace": {"max_seconds": 9}}})
    unsampled = rule_row(ids[12], "empty_output", "hit")._replace(score=None)
    Annotations(Phoenix(project.client).project(project.name)).write([unsampled])

    found = trends(project=project.name, config=config)
    rows = found.buckets.query("rule == 'empty_output'")
    assert rows.status.tolist()[:7] == ["not evaluated", *["checked"] * 3, "no traces", "checked", "checked"]
    assert (rows.checked.iloc[1], rows.rate.iloc[1], pd.isna(rows.rate.iloc[0])) == (11, 0, True)
    (change,) = found.changes
    assert (change.time, change.until) == (TODAY - timedelta(days=2), TODAY - timedelta(days=1))
    assert change.rules == ["agent_verdict", "slow_trace"]
    assert [one.rule for one in found.spikes] == ["empty_output"]

    for every in ("30m", "6h", "1w"):
        again = trends(project=project.name, every=every, since="8d", config=config)
        assert totals(again) == totals(found)
    matching = trends(project=project.name, where="latency_ms > 10", since="8d", config=config)
    assert matching.rules.checked.tolist() == [72] * 3
    with pytest.raises(ConfigError, match="no rate is stored for redundant_call"):
        trends(project=project.name, config={"alerts": {"limits": {"redundant_call": 0.1}}})


@pytest.mark.parametrize("url", ["s3cret", "ftp://127.0.0.1/s3cret", "http://127.0.0.1:99999/s3cret", ""])
def test_a_bad_webhook_is_refused_without_being_shown(url):
    with pytest.raises(ConfigError) as raised:
        webhook.Webhook(url)
    assert "s3cret" not in str(raised.value)


@pytest.mark.parametrize("every", ["1d", "1h"])
def test_stored_and_evaluated_traces_fall_in_the_same_buckets_in_any_zone(project, every):
    traces = [trace for number in range(-4, -1) for trace in day(number, empty=-number)]
    project.put(*traces)
    project.annotate(since="6d", config=RULES)
    for zone in ("Asia/Kolkata", "America/Los_Angeles"):
        asked = {"every": every, "since": "6d", "config": RULES, "timezone": zone}
        stored = drawn(trends(project=project.name, client=project.client, **asked), "empty_output")
        assert stored == drawn(trends(traces, **asked), "empty_output")
        assert {time.minute for time in stored} == {0}
