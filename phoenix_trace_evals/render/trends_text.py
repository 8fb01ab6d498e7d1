"""Trends for a terminal, and as JSON and CSV."""

from collections.abc import Iterator, Mapping
from typing import Any

import msgspec
import numpy as np
import pandas as pd
from typer import style

from ..analysis.trends.result import NO_TRACES, Trends, Trouble
from ..analysis.trends.silence import Silence
from ..analysis.trends.spikes import Spike
from ..frame.values import printable
from . import trends_words as words
from .json import dumps, records
from .text import columns, csv, percent, plural

_BARS = "▁▂▃▄▅▆▇█"
_EMPTY, _GAP = "·", "?"
_WIDEST = 60


def trends_lines(trends: Trends) -> Iterator[str]:
    yield f"{style(printable(trends.title), bold=True)}: {words.heading(trends)}"
    fired = trends.rules[trends.rules.hits > 0]
    if len(fired):
        together = -(-len(trends.buckets) // len(trends.rules) // _WIDEST)
        rows = [_row(rule, trends.buckets[trends.buckets.rule == rule.rule], together) for rule in fired.itertuples()]
        yield ""
        yield from columns(["rule", "rate over time", "peak", "rate", "95% interval", "hits", "checked"], rows)
        merged = f"; a mark is {together} buckets" if together > 1 else ""
        yield style(
            f"{_BARS[0]} no hits, {_BARS[-1]} the peak, {_EMPTY} no traces, {_GAP} not checked{merged}", dim=True
        )
    if clean := trends.rules.rule[(trends.rules.hits == 0) & (trends.rules.checked > 0)].tolist():
        yield style(f"no hits: {printable(', '.join(clean))}", dim=True)
    for trouble in trends.troubles:
        yield ""
        yield from _trouble_lines(trouble, trends)
    yield ""
    for change in trends.changes:
        yield f"{style('config', fg='blue', bold=True)} {printable(words.changed(change))}"
    limits = f", {plural(len(trends.breaches), 'limit')} passed" if trends.breaches else ""
    yield style(plural(len(trends.spikes), "spike") + limits, bold=True)


def trends_json(trends: Trends, extra: Mapping[str, Any]) -> str:
    def linked(one: Any) -> dict[str, Any]:
        examples = [{"trace_id": key, "where": words.example(key, trends)} for key in one.examples]
        return _timed(one) | {"examples": examples}

    document = {
        "source": trends.title,
        **{"since": trends.since.isoformat(), "until": trends.until.isoformat(), "every": trends.every},
        "traces": trends.traces,
        "spikes": list(map(linked, trends.spikes)),
        "breaches": list(map(linked, trends.breaches)),
        "silence": trends.silence and _timed(trends.silence),
        "changes": list(map(_timed, trends.changes)),
        "rules": records(trends.rules),
        "buckets": records(_with_iso_times(trends.buckets)),
        "errors": trends.failures,
        "notes": trends.notes,
    }
    return dumps(document | dict(extra))


def trends_csv(trends: Trends) -> str:
    return csv(_with_iso_times(trends.buckets)).removesuffix("\n")


def _with_iso_times(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(time=table.time.map({time: time.isoformat() for time in table.time.unique()}))


def _timed(one: Any) -> dict[str, Any]:
    return dict(msgspec.to_builtins(one), time=one.time.isoformat(), until=one.until.isoformat())


def _row(rule: Any, buckets: pd.DataFrame, together: int) -> list[str]:
    marks = (
        buckets.assign(busy=buckets.status != NO_TRACES)[["hits", "checked", "busy", "spike"]]
        .groupby(np.arange(len(buckets)) // together)
        .sum()
    )
    rates = marks.hits / marks.checked.where(marks.checked > 0)
    heights = np.ceil(rates / rates.max() * (len(_BARS) - 1))
    line = "".join(
        style(_GAP if busy else _EMPTY, dim=True)
        if np.isnan(height)
        else style(_BARS[int(height)], fg="red" if spike else None)
        for height, busy, spike in zip(heights, marks.busy, marks.spike, strict=True)
    )
    name = printable(rule.rule) + style(" (record-only)", dim=True) * bool(rule.record_only)
    counts = (f"{'~' * bool(rule.estimated)}{count:,}" for count in (rule.hits, rule.checked))
    return [name, line, percent(rates.max()), percent(rule.rate), f"{percent(rule.low)}–{percent(rule.high)}", *counts]


def _trouble_lines(trouble: Trouble, trends: Trends) -> Iterator[str]:
    is_quiet = isinstance(trouble, Spike) and not trouble.decides
    label = style(words.kind(trouble), fg="blue" if is_quiet else "red", bold=True)
    yield f"{label} {printable(words.sentence(trouble, trends))}{style(' (never alerts)', dim=True) * is_quiet}"
    for shared in trouble.shared if isinstance(trouble, Spike) else ():
        yield f"  {style(shared.attribute, bold=True)} = {shared.value} {style(f'({words.shares(shared)})', dim=True)}"
    for trace_id in () if isinstance(trouble, Silence) else trouble.examples:
        yield style(f"  {printable(words.example(trace_id, trends))}", dim=True)
