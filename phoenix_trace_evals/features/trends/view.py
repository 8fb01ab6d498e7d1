"""The result of `trends`, and how it reads: on a page, in a terminal and in an alert."""

import math
from collections.abc import Iterator
from datetime import datetime, time
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from ...distributions import interval
from ...engine.plan import Plan
from ...engine.verdict import VERDICT
from ...names_in_text import first_few
from ...output import document as doc
from ...output.document import Block, Chart, ListItem, Medium, Point, Text, Tone, bold, code, dim, joined
from ...output.result import Result
from ...output.text import csv, percent, plural, where_is
from ...privacy import quote
from .anomalies import MOST_EXPLAINED, Anomaly, Breach, Silence, Spike, explain, find_breaches, find_spikes
from .counts import ConfigChange, Counts, step_text
from .traits import Lead

CHECKED, NO_TRACES, NOT_EVALUATED, NOT_CHECKED = "checked", "no traces", "not evaluated", "not checked"

_RULES_NAMED = 4
_WIDEST_SPARKLINE = 60
_SPARKLINE_KEY = "▁ no hits, █ the peak, · no traces, ? not checked"
_PLOT_KEY = (
    "Blue: the hit rate and its 95% interval. Red: a spike. Grey: traces that were not evaluated, or not checked by "
    "the rule. Blank: no traces. Dashed: a change of config."
)


class Trends(Result):
    """Each rule's hit rate over time, as the dataframes `rules` and `buckets`, and what stands out.

    `spikes`, `breaches` (of the config's limits) and `changes` (of the config) are lists. `silence` is set if the
    project has stopped sending traces.
    """

    def __init__(self, counts: Counts, plan: Plan, title: str, phoenix_url: str | None = None) -> None:
        super().__init__()
        self.counts = counts
        self.title, self.phoenix_url = title, phoenix_url
        self.since, self.until = counts.buckets.since, counts.buckets.until
        self.every = step_text(counts.buckets.step)
        self.traces = int(counts.traces[counts.buckets.shown].sum())
        self.spikes, changes = find_spikes(counts)
        self.changes = [change for change in changes if change.until >= self.since]
        self.breaches = [one for series in counts.series for one in find_breaches(series, counts, plan.config.alerts)]
        self.silence: Silence | None = None
        self.sources: dict[str, str] = {}  # trace id: the file that an example is in
        self.alert_sent = False

    def explain(self) -> None:
        explain(self.spikes, self.counts)
        if len(self.spikes) > MOST_EXPLAINED:
            self.notes.append(f"only the first {MOST_EXPLAINED} spikes are explained: --select names the rules to see")

    @property
    def anomalies(self) -> list[Anomaly]:
        return [*([self.silence] if self.silence else []), *self.spikes, *self.breaches]

    @cached_property
    def buckets(self) -> pd.DataFrame:
        """time, rule, traces, checked, hits, rate, low, high, status, estimated, spike. A gap has no rate."""
        shown = self.counts.buckets.shown
        times = self.counts.buckets.times[shown]
        series = sorted(self.counts.series, key=lambda one: one.rule)
        shape = len(series), len(times)
        hits = np.reshape([one.hits[shown] for one in series], shape).T
        checked = np.reshape([one.checked[shown] for one in series], shape).T
        estimated = np.reshape([one.estimated[shown] for one in series], shape).T
        traces = self.counts.traces[shown, None]
        states = [checked > 0, traces == 0, ~checked.any(axis=1, keepdims=True)]
        table = pd.DataFrame(
            {
                "time": times.repeat(len(series)),
                "rule": [one.rule for one in series] * len(times),
                "traces": traces.repeat(len(series)).astype(int),
                **_rates(hits.ravel(), checked.ravel()),
                "status": np.select(states, [CHECKED, NO_TRACES, NOT_EVALUATED], NOT_CHECKED).ravel(),
                "estimated": estimated.ravel().astype(bool),
                "spike": False,
            }
        )
        for spike in self.spikes:
            table.loc[(table.rule == spike.rule) & table.time.between(spike.time, spike.until, "left"), "spike"] = True
        return table

    @cached_property
    def rules(self) -> pd.DataFrame:
        """rule, severity, record_only, checked, hits, rate, low, high, estimated, over the whole window."""
        shown = self.counts.buckets.shown
        spiking = {spike.rule for spike in self.spikes}
        series = sorted(
            self.counts.series,
            key=lambda one: (one.rule != VERDICT, one.rule not in spiking, -one.hits[shown].sum(), one.rule),
        )
        hits = np.array([one.hits[shown].sum() for one in series])
        checked = np.array([one.checked[shown].sum() for one in series])
        rules = [(one.rule, one.severity, one.record_only) for one in series]
        table = pd.DataFrame(rules, columns=["rule", "severity", "record_only"])
        return table.assign(**_rates(hits, checked), estimated=[bool(one.estimated[shown].any()) for one in series])

    def where_is(self, trace_id: str) -> str:
        return where_is(trace_id, self.sources.get(trace_id, ""), self.phoenix_url)

    def json_fields(self) -> dict[str, Any]:
        def linked(anomaly: Anomaly) -> dict[str, Any]:
            examples = [{"trace_id": key, "where": self.where_is(key)} for key in anomaly.examples]
            return _as_json(anomaly) | {"examples": examples}

        return {
            "source": self.title,
            "since": self.since.isoformat(),
            "until": self.until.isoformat(),
            "every": self.every,
            "traces": self.traces,
            "spikes": list(map(linked, self.spikes)),
            "breaches": list(map(linked, self.breaches)),
            "silence": self.silence and _as_json(self.silence),
            "changes": list(map(_as_json, self.changes)),
            "rules": self.rules,
            "buckets": _with_iso_times(self.buckets),
            "alert_sent": self.alert_sent,
        }

    def to_csv(self) -> str:
        return csv(_with_iso_times(self.buckets))

    def document(self, medium: Medium) -> doc.Document:
        period = f"from {when(self.since)} to {when(self.until)} {self.until:%Z}"
        source = bold(quote(self.title, 300)), f": {plural(self.traces, 'trace')} {period}, every {self.every}"
        events: list[Block] = [self._anomaly(one, medium) for one in self.anomalies]
        events += [(bold("config", Tone.WARN), f" {_changed(one)}") for one in self.changes]
        never_hit = self.rules.rule[(self.rules.hits == 0) & (self.rules.checked > 0)]
        quiet = [dim(f"no hits: {', '.join(never_hit)}")] if len(never_hit) else []
        fired = list(self.rules[self.rules.hits > 0].itertuples())
        draw = self._plots if medium.is_html else self._sparklines
        rates = list(draw(fired)) if fired else []
        blocks = [*events, *rates, *quiet] if medium.is_html else [*rates, *quiet, *events]
        return doc.Document(self._headline(), blocks, [source])

    def sentence(self, anomaly: Anomaly) -> str:
        start, zone = when(anomaly.time), f"{anomaly.time:%Z}"
        if isinstance(anomaly, Silence):
            usual = f", where about {anomaly.expected:,} are usual" if anomaly.expected else ""
            return f"no traces since {start} {zone}{usual}"
        period = f"from {start} to {when(anomaly.until)}" if anomaly.until < self.until else f"since {start}"
        rows = self._buckets_of(anomaly.rule)
        estimated = rows.estimated[rows.time.between(anomaly.time, anomaly.until, "left")].any()
        counts = f"{percent(anomaly.rate)} of traces ({_fraction(anomaly.hits, anomaly.checked, estimated)})"
        if isinstance(anomaly, Breach):
            limit = percent(anomaly.limit)
            return f"{anomaly.rule} passed its limit of {limit} {period} {zone}, and hit {counts} at worst"
        usual = f"against the usual {percent(anomaly.usual_rate)}" if anomaly.usual_rate else "and none at other times"
        return f"{anomaly.rule} hit {counts} {period} {zone}, {usual}"

    def _buckets_of(self, rule: str) -> pd.DataFrame:
        return self.buckets[self.buckets.rule == rule]

    def _headline(self) -> str:
        parts = ["traces have stopped"] if self.silence else []
        parts += [plural(len(self.spikes), "spike")] if self.spikes else []
        parts += [f"{plural(len(self.breaches), 'limit')} passed"] if self.breaches else []
        headline = ", ".join(parts) or "0 spikes"
        rules = list(dict.fromkeys(anomaly.rule for anomaly in self.anomalies if anomaly.rule))
        return f"{headline}: {first_few(rules, _RULES_NAMED)}" if rules else headline

    def _anomaly(self, anomaly: Anomaly, medium: Medium) -> ListItem:
        is_quiet = isinstance(anomaly, Spike) and not anomaly.decides
        label = bold(anomaly.kind, Tone.INFO if is_quiet else Tone.BAD)
        leads = anomaly.shared if isinstance(anomaly, Spike) else []
        examples = [doc.trace_link(key, self.sources.get(key, ""), self.phoenix_url) for key in anomaly.examples]
        links = [(dim("Examples: "), joined(", ", examples))] if examples and medium.is_html else examples
        details = [*lead_blocks(leads, medium), *links]
        return ListItem((label, f" {self.sentence(anomaly)}", dim(" (never alerts)") if is_quiet else ""), details)

    def _plots(self, rules: list[Any]) -> Iterator[Block]:
        plots = []
        for rule in rules:
            changes = [change for change in self.changes if rule.rule in change.rules]
            events = [((change.time - self.since) / self.counts.buckets.step, _changed(change)) for change in changes]
            points = list(map(_point, self._buckets_of(rule.rule).itertuples()))
            chart = Chart(f"The hit rate of {rule.rule} over time", points, events)
            counts = _fraction(rule.hits, rule.checked, rule.estimated) + (", record-only" if rule.record_only else "")
            plots.append(ListItem((bold(rule.rule), f" {percent(rule.rate)} ", dim(counts)), [chart]))
        yield doc.Columns(plots)
        yield dim(_PLOT_KEY)

    def _sparklines(self, rules: list[Any]) -> Iterator[Block]:
        length = len(self.counts.traces[self.counts.buckets.shown])
        together = math.ceil(length / _WIDEST_SPARKLINE)  # buckets to a character
        rows: list[list[Text]] = []
        for rule in rules:
            buckets = self._buckets_of(rule.rule)[["traces", "hits", "checked", "spike"]]
            sums = buckets.groupby(np.arange(length) // together).sum()
            merged = sums.assign(rate=sums.hits / sums.checked).itertuples()
            points = [Point(one.rate, is_unknown=one.traces > 0, is_spike=one.spike > 0) for one in merged]
            chart = Chart(rule.rule, points)
            name = rule.rule, dim(" (record-only)") if rule.record_only else ""
            rates = percent(chart.peak), percent(rule.rate), f"{percent(rule.low)}–{percent(rule.high)}"
            rows.append([name, chart, *rates, _fraction(rule.hits, rule.checked, rule.estimated)])
        yield doc.Table(["rule", "rate over time", "peak", "rate", "95% interval", "hits"], rows)
        yield dim(f"{_SPARKLINE_KEY}; a character is {together} buckets" if together > 1 else _SPARKLINE_KEY)


def when(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d}" if moment.time() == time() else f"{moment:%Y-%m-%d %H:%M}"


def shares(lead: Lead) -> str:
    """Such as `80% of hits, 0% of clean traces then, 0% earlier`."""
    names = ("hits", "clean traces then", "earlier") if lead.sampled else ("of hits", "of clean traces then", "earlier")
    text = ", ".join(f"{share} {name}" for share, name in zip(_shares(lead), names, strict=True) if share)
    return f"in a sample, {text}" if lead.sampled else text


def _shares(lead: Lead) -> list[str]:
    """Of the hits, the clean traces and the earlier ones. A sample gives counts, since percentages would look exact."""
    shares = lead.hits, lead.clean, lead.earlier
    if not lead.sampled:
        return ["" if share is None else f"{share:.0%}" for share in shares]
    pairs = zip(shares, lead.sampled, strict=True)
    return ["" if share is None else f"{round(share * size)} of {size}" for share, size in pairs]


def lead_blocks(leads: list[Lead], medium: Medium) -> list[Block]:
    if not (medium.is_html and leads):
        return [(bold(lead.attribute), f" = {lead.value} ", dim(f"({shares(lead)})")) for lead in leads]
    title = "What sets the hits apart" + (", in a sample" if leads[0].sampled else "")
    rows: list[list[Text]] = [[(f"{lead.attribute} = ", code(lead.value)), *_shares(lead)] for lead in leads]
    return [doc.Table([title, "hits", "clean, same time", "clean, earlier"], rows)]


def _changed(change: ConfigChange) -> str:
    rules = [rule for rule in change.rules if rule != VERDICT] or ["the set of rules"]
    first, last = when(change.time), when(change.until)
    period = f"between {first} and {last}" if change.until > change.time else f"at {first}"
    return f"{first_few(rules, _RULES_NAMED)} changed {period} {change.time:%Z}"


def _fraction(hits: int, checked: int, is_estimated: bool) -> str:
    return f"~{hits:,} of ~{checked:,}" if is_estimated else f"{hits:,} of {checked:,}"


def _point(bucket: Any) -> Point:
    label = when(bucket.time)
    counts = _fraction(bucket.hits, bucket.checked, bucket.estimated)
    hint = f"{label}: {percent(bucket.rate)}, {counts} ({percent(bucket.low)} to {percent(bucket.high)})"
    is_unknown = bucket.status not in (CHECKED, NO_TRACES)
    return Point(bucket.rate, bucket.low, bucket.high, is_unknown, bucket.spike, label, hint)


def _rates(hits: np.ndarray, checked: np.ndarray) -> dict[str, np.ndarray]:
    low, high = interval(hits, checked)
    rate = hits / np.where(checked > 0, checked, np.nan)
    return {"checked": checked.astype(int), "hits": hits.round().astype(int), "rate": rate, "low": low, "high": high}


def _with_iso_times(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(time=table.time.map({time: time.isoformat() for time in table.time.unique()}))


def _as_json(event: Anomaly | ConfigChange) -> dict[str, Any]:
    return dict(msgspec.to_builtins(event), time=event.time.isoformat(), until=event.until.isoformat())
