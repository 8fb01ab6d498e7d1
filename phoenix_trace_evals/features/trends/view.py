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
from .counts import ConfigChange, Counts, spelled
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
        self.counts, self.title, self.phoenix_url = counts, title, phoenix_url
        self.since, self.until, self.every = counts.buckets.since, counts.buckets.until, spelled(counts.buckets.step)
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
        counts, shown = self.counts, self.counts.buckets.shown
        series, times = sorted(counts.series, key=lambda one: one.rule), counts.buckets.times[shown]
        hits, checked, estimated = (
            np.array([getattr(one, name)[shown] for one in series]).reshape(len(series), len(times)).T
            for name in ("hits", "checked", "estimated")
        )
        traces = counts.traces[shown, None]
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
        shown, spiking = self.counts.buckets.shown, {spike.rule for spike in self.spikes}
        series = sorted(
            self.counts.series,
            key=lambda one: (one.rule != VERDICT, one.rule not in spiking, -one.hits[shown].sum(), one.rule),
        )
        sums = (np.array([getattr(one, name)[shown].sum() for one in series]) for name in ("hits", "checked"))
        about = {name: [getattr(one, name) for one in series] for name in ("rule", "severity", "record_only")}
        return pd.DataFrame(about | _rates(*sums) | {"estimated": [bool(one.estimated[shown].any()) for one in series]})

    def where_is(self, trace_id: str) -> str:
        return where_is(trace_id, self.sources.get(trace_id, ""), self.phoenix_url)

    def json_fields(self) -> dict[str, Any]:
        def linked(one: Any) -> dict[str, Any]:
            return _timed(one) | {"examples": [{"trace_id": key, "where": self.where_is(key)} for key in one.examples]}

        return {
            "source": self.title,
            "since": self.since.isoformat(),
            "until": self.until.isoformat(),
            "every": self.every,
            "traces": self.traces,
            "spikes": list(map(linked, self.spikes)),
            "breaches": list(map(linked, self.breaches)),
            "silence": self.silence and _timed(self.silence),
            "changes": list(map(_timed, self.changes)),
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
        fired = [(rule, self._buckets_of(rule.rule)) for rule in self.rules[self.rules.hits > 0].itertuples()]
        rates = ([*self._plots(fired)] if medium.is_html else [*_sparklines(fired)]) if fired else []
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
        rules = list(dict.fromkeys(one.rule for one in self.anomalies if not isinstance(one, Silence)))
        return (", ".join(parts) or "0 spikes") + f": {first_few(rules, _RULES_NAMED)}" * bool(rules)

    def _anomaly(self, anomaly: Anomaly, medium: Medium) -> ListItem:
        is_quiet = isinstance(anomaly, Spike) and not anomaly.decides
        label = bold(anomaly.kind, Tone.INFO if is_quiet else Tone.BAD)
        leads = anomaly.shared if isinstance(anomaly, Spike) else []
        keys = getattr(anomaly, "examples", ())
        examples = [doc.trace_link(key, self.sources.get(key, ""), self.phoenix_url) for key in keys]
        links = [(dim("Examples: "), joined(", ", examples))] if examples and medium.is_html else examples
        details = [*lead_blocks(leads, medium), *links]
        return ListItem((label, f" {self.sentence(anomaly)}", dim(" (never alerts)") if is_quiet else ""), details)

    def _plots(self, fired: list[tuple[Any, pd.DataFrame]]) -> Iterator[Block]:
        plots = []
        for rule, buckets in fired:
            changes = [one for one in self.changes if rule.rule in one.rules]
            events = [((one.time - self.since) / self.counts.buckets.step, _changed(one)) for one in changes]
            chart = Chart(f"The hit rate of {rule.rule} over time", list(map(_point, buckets.itertuples())), events)
            counts = _fraction(rule.hits, rule.checked, rule.estimated) + ", record-only" * rule.record_only
            plots.append(ListItem((bold(rule.rule), f" {percent(rule.rate)} ", dim(counts)), [chart]))
        yield doc.Columns(plots)
        yield dim(_PLOT_KEY)


def _sparklines(fired: list[tuple[Any, pd.DataFrame]]) -> Iterator[Block]:
    together = math.ceil(len(fired[0][1]) / _WIDEST_SPARKLINE)
    rows: list[list[Text]] = []
    for rule, buckets in fired:
        counts = buckets[["hits", "checked", "spike"]].assign(busy=buckets.status != NO_TRACES)
        merged = counts.groupby(np.arange(len(buckets)) // together).sum().eval("rate = hits / checked")
        points = [Point(one.rate, is_unknown=one.busy > 0, is_spike=one.spike > 0) for one in merged.itertuples()]
        name, chart = (rule.rule, dim(" (record-only)") if rule.record_only else ""), Chart(rule.rule, points)
        rates = percent(chart.peak), percent(rule.rate), f"{percent(rule.low)}–{percent(rule.high)}"
        rows.append([name, chart, *rates, _fraction(rule.hits, rule.checked, rule.estimated)])
    yield doc.Table(["rule", "rate over time", "peak", "rate", "95% interval", "hits"], rows)
    yield dim(_SPARKLINE_KEY + f"; a character is {together} buckets" * (together > 1))


def when(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d}" if moment.time() == time() else f"{moment:%Y-%m-%d %H:%M}"


def shares(lead: Lead) -> str:
    names = ("hits", "clean traces then", "earlier") if lead.sampled else ("of hits", "of clean traces then", "earlier")
    parts = [f"{share} {name}" for share, name in zip(_shares(lead), names, strict=True) if share]
    return "in a sample, " * bool(lead.sampled) + ", ".join(parts)


def _shares(lead: Lead) -> list[str]:
    """A sample gives counts, since its percentages would look exact."""
    sizes = zip((lead.hits, lead.clean, lead.earlier), lead.sampled or (0, 0, 0), strict=True)
    return ["" if one is None else f"{round(one * size)} of {size}" if size else f"{one:.0%}" for one, size in sizes]


def lead_blocks(leads: list[Lead], medium: Medium) -> list[Block]:
    if not (medium.is_html and leads):
        return [(bold(one.attribute), f" = {one.value} ", dim(f"({shares(one)})")) for one in leads]
    title = "What sets the hits apart" + ", in a sample" * any(one.sampled for one in leads)
    rows: list[list[Text]] = [[(f"{one.attribute} = ", code(one.value)), *_shares(one)] for one in leads]
    return [doc.Table([title, "hits", "clean, same time", "clean, earlier"], rows)]


def _changed(change: ConfigChange) -> str:
    rules = [rule for rule in change.rules if rule != VERDICT] or ["the set of rules"]
    first, last = when(change.time), when(change.until)
    period = f"between {first} and {last}" if change.until > change.time else f"at {first}"
    return f"{first_few(rules, _RULES_NAMED)} changed {period} {change.time:%Z}"


def _fraction(hits: int, checked: int, is_estimated: bool) -> str:
    return f"~{hits:,} of ~{checked:,}" if is_estimated else f"{hits:,} of {checked:,}"


def _point(bucket: Any) -> Point:
    counts, label = _fraction(bucket.hits, bucket.checked, bucket.estimated), when(bucket.time)
    hint = f"{label}: {percent(bucket.rate)}, {counts} ({percent(bucket.low)} to {percent(bucket.high)})"
    is_unknown = bucket.status not in (CHECKED, NO_TRACES)
    return Point(bucket.rate, bucket.low, bucket.high, is_unknown, bucket.spike, label, hint)


def _rates(hits: np.ndarray, checked: np.ndarray) -> dict[str, np.ndarray]:
    low, high = interval(hits, checked)
    rate = hits / np.where(checked > 0, checked, np.nan)
    return {"checked": checked.astype(int), "hits": hits.round().astype(int), "rate": rate, "low": low, "high": high}


def _with_iso_times(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(time=table.time.map({time: time.isoformat() for time in table.time.unique()}))


def _timed(one: Any) -> dict[str, Any]:
    return dict(msgspec.to_builtins(one), time=one.time.isoformat(), until=one.until.isoformat())
