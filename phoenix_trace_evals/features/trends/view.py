"""The result of `trends`, and how it reads: on a page, in a terminal and in an alert."""

import math
from collections.abc import Iterator
from datetime import datetime, time
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from ...engine.verdict import VERDICT
from ...names_in_text import first_few
from ...output.document import (
    Block,
    Cell,
    Chart,
    Columns,
    Document,
    Entry,
    Link,
    Medium,
    Point,
    Table,
    Text,
    Tone,
    bold,
    code,
    dim,
    joined,
    table_of,
)
from ...output.json import dumps, records
from ...output.result import Result
from ...output.text import csv, percent, phoenix_link, plural
from ...privacy import quote
from .counts import Change
from .hit_rates import CHECKED, NO_TRACES, Anomaly, HitRates
from .limits import Breach
from .silence import Silence
from .spikes import Spike
from .traits import Shared

_RULES_NAMED = 4
_WIDEST_SPARKLINE = 60
_PLOT_KEY = (
    "Blue: the hit rate and its 95% interval. Red: a spike. Grey: traces that were not evaluated, or not checked by "
    "the rule. Blank: no traces. Dashed: a change of config."
)


class Trends(HitRates, Result):
    """Each rule's hit rate over time, as the dataframes `rules` and `buckets`, and what stands out.

    `spikes`, `breaches` (of the config's limits) and `changes` (of the config) are lists. `silence` is set if the
    project has stopped sending traces.
    """

    alert_sent = False

    def document(self, medium: Medium) -> Document:
        period = f"from {when(self.since)} to {when(self.until)} {self.until:%Z}"
        source = bold(quote(self.title, 300)), f": {plural(self.traces, 'trace')} {period}, every {self.every}"
        events: list[Block] = [self._anomaly(one, medium) for one in self.anomalies]
        events += [(bold("config", Tone.WARN), f" {_changed(one)}") for one in self.changes]
        quiet = [dim(f"no hits: {', '.join(self.never_hit)}")] if self.never_hit else []
        blocks = [*events, *self._plots(), *quiet] if medium.is_html else [*self._sparklines(), *quiet, *events]
        return Document(self._headline(), blocks, [source])

    def to_json(self) -> str:
        def linked(one: Any) -> dict[str, Any]:
            return _timed(one) | {"examples": [{"trace_id": key, "where": example(key, self)} for key in one.examples]}

        document = {
            "source": self.title,
            "since": self.since.isoformat(),
            "until": self.until.isoformat(),
            "every": self.every,
            "traces": self.traces,
            "spikes": list(map(linked, self.spikes)),
            "breaches": list(map(linked, self.breaches)),
            "silence": self.silence and _timed(self.silence),
            "changes": list(map(_timed, self.changes)),
            "rules": records(self.rules),
            "buckets": records(_with_iso_times(self.buckets)),
            "errors": self.troubles,
            "notes": self.notes,
            "alert_sent": self.alert_sent,
        }
        return dumps(document)

    def to_csv(self) -> str:
        return csv(_with_iso_times(self.buckets))

    def __repr__(self) -> str:
        return f"<Trends: {self.traces} traces, {len(self.rules)} series every {self.every}, {self._headline()}>"

    def _headline(self) -> str:
        parts = ["traces have stopped"] if self.silence else []
        parts += [plural(len(self.spikes), "spike")] if self.spikes else []
        parts += [f"{plural(len(self.breaches), 'limit')} passed"] if self.breaches else []
        rules = list(dict.fromkeys(one.rule for one in self.anomalies if not isinstance(one, Silence)))
        return (", ".join(parts) or "0 spikes") + f": {first_few(rules, _RULES_NAMED)}" * bool(rules)

    def _anomaly(self, anomaly: Anomaly, medium: Medium) -> Entry:
        is_quiet = isinstance(anomaly, Spike) and not anomaly.decides
        label = bold(anomaly.kind, Tone.INFO if is_quiet else Tone.BAD)
        leads = anomaly.shared if isinstance(anomaly, Spike) else []
        examples = [self._example(key) for key in getattr(anomaly, "examples", ())]
        links = [(dim("Examples: "), joined(", ", examples))] if examples and medium.is_html else examples
        details = [*lead_blocks(leads, medium), *links]
        return Entry((label, f" {sentence(anomaly, self)}", dim(" (never alerts)") if is_quiet else ""), details)

    def _example(self, trace_id: str) -> Text:
        place = example(trace_id, self)
        return Link(place, trace_id[:8]) if self.phoenix_url else code(place, Tone.DIM)

    def _plots(self) -> Iterator[Block]:
        plots = []
        for rule in self.rules[self.rules.hits > 0].itertuples():
            counts = _fraction(rule.hits, rule.checked, estimated=rule.estimated) + ", record-only" * rule.record_only
            changes = [one for one in self.changes if rule.rule in one.rules]
            events = [((one.time - self.since) / self.counts.buckets.step, _changed(one)) for one in changes]
            points = list(map(_point, self.buckets_of(rule.rule).itertuples()))
            chart = Chart(f"The hit rate of {rule.rule} over time", points, events)
            plots.append(Entry((bold(rule.rule), f" {percent(rule.rate)} ", dim(counts)), [chart]))
        if plots:
            yield Columns(plots)
            yield dim(_PLOT_KEY)

    def _sparklines(self) -> Iterator[Block]:
        fired = list(self.rules[self.rules.hits > 0].itertuples())
        together = math.ceil(self.buckets.time.nunique() / _WIDEST_SPARKLINE)
        points = {rule.rule: _merged(self.buckets_of(rule.rule), together) for rule in fired}
        columns: dict[str, Cell] = {
            "rule": lambda rule: (rule.rule, dim(" (record-only)") if rule.record_only else ""),
            "rate over time": lambda rule: Chart(rule.rule, points[rule.rule]),
            "peak": lambda rule: percent(np.nanmax([point.value for point in points[rule.rule]])),
            "rate": lambda rule: percent(rule.rate),
            "95% interval": lambda rule: f"{percent(rule.low)}–{percent(rule.high)}",
            "hits": lambda rule: _count(rule.hits, estimated=rule.estimated),
            "checked": lambda rule: _count(rule.checked, estimated=rule.estimated),
        }
        key = "▁ no hits, █ the peak, · no traces, ? not checked" + f"; a character is {together} buckets" * (
            together > 1
        )
        if fired:
            yield table_of(fired, columns)
            yield dim(key)


def when(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d}" if moment.time() == time() else f"{moment:%Y-%m-%d %H:%M}"


def sentence(anomaly: Anomaly, trends: HitRates) -> str:
    start, zone = when(anomaly.time), f"{anomaly.time:%Z}"
    if isinstance(anomaly, Silence):
        usual = f", where about {anomaly.expected:,} are usual" if anomaly.expected else ""
        return f"no traces since {start} {zone}{usual}"
    period = f"from {start} to {when(anomaly.until)}" if anomaly.until < trends.until else f"since {start}"
    rows = trends.buckets_of(anomaly.rule)
    estimated = rows.estimated[rows.time.between(anomaly.time, anomaly.until, "left")].any()
    counts = f"{percent(anomaly.rate)} of traces ({_fraction(anomaly.hits, anomaly.checked, estimated=estimated)})"
    if isinstance(anomaly, Breach):
        limit = percent(anomaly.limit)
        return f"{anomaly.rule} passed its limit of {limit} {period} {zone}, and hit {counts} at worst"
    usual = f"against the usual {percent(anomaly.usual_rate)}" if anomaly.usual_rate else "and none at other times"
    return f"{anomaly.rule} hit {counts} {period} {zone}, {usual}"


def shares(lead: Shared) -> str:
    names = ("hits", "clean traces then", "earlier") if lead.sampled else ("of hits", "of clean traces then", "earlier")
    parts = [f"{share} {name}" for share, name in zip(_shares(lead), names, strict=True) if share]
    return "in a sample, " * bool(lead.sampled) + ", ".join(parts)


def example(trace_id: str, trends: HitRates) -> str:
    """Where to find a trace."""
    if trends.phoenix_url:
        return phoenix_link(trends.phoenix_url, "traces", trace_id)
    return f"{trends.sources.get(trace_id, '')} trace {trace_id}".strip()


def _shares(lead: Shared) -> list[str]:
    """A sample gives counts, since its percentages would look exact."""
    sizes = zip((lead.hits, lead.clean, lead.earlier), lead.sampled or (0, 0, 0), strict=True)
    return ["" if one is None else f"{round(one * size)} of {size}" if size else f"{one:.0%}" for one, size in sizes]


def lead_blocks(leads: list[Shared], medium: Medium) -> list[Block]:
    if not (medium.is_html and leads):
        return [(bold(one.attribute), f" = {one.value} ", dim(f"({shares(one)})")) for one in leads]
    title = "What sets the hits apart" + ", in a sample" * any(one.sampled for one in leads)
    rows: list[list[Text]] = [[(f"{one.attribute} = ", code(one.value)), *_shares(one)] for one in leads]
    return [Table([title, "hits", "clean, same time", "clean, earlier"], rows)]


def _changed(change: Change) -> str:
    rules = [rule for rule in change.rules if rule != VERDICT] or ["the set of rules"]
    first, last = when(change.time), when(change.until)
    period = f"between {first} and {last}" if change.until > change.time else f"at {first}"
    return f"{first_few(rules, _RULES_NAMED)} changed {period} {change.time:%Z}"


def _count(traces: int, *, estimated: bool) -> str:
    return f"~{traces:,}" if estimated else f"{traces:,}"


def _fraction(hits: int, checked: int, *, estimated: bool) -> str:
    return f"{_count(hits, estimated=estimated)} of {_count(checked, estimated=estimated)}"


def _point(bucket: Any) -> Point:
    counts, label = _fraction(bucket.hits, bucket.checked, estimated=bucket.estimated), when(bucket.time)
    hint = f"{label}: {percent(bucket.rate)}, {counts} ({percent(bucket.low)} to {percent(bucket.high)})"
    is_unknown = bucket.status not in (CHECKED, NO_TRACES)
    return Point(bucket.rate, bucket.low, bucket.high, is_unknown, bucket.spike, label, hint)


def _merged(buckets: pd.DataFrame, together: int) -> list[Point]:
    """A point for every so many buckets."""
    counts = buckets[["hits", "checked", "spike"]].assign(busy=buckets.status != NO_TRACES)
    return [
        Point(row.hits / row.checked, is_spike=row.spike > 0) if row.checked else Point(math.nan, is_unknown=row.busy)
        for row in counts.groupby(np.arange(len(buckets)) // together).sum().itertuples()
    ]


def _with_iso_times(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(time=table.time.map({time: time.isoformat() for time in table.time.unique()}))


def _timed(one: Any) -> dict[str, Any]:
    return dict(msgspec.to_builtins(one), time=one.time.isoformat(), until=one.until.isoformat())
