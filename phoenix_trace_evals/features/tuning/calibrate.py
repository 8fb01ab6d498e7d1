"""`calibrate`: thresholds from history, and the baseline file that holds them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import msgspec
import pandas as pd
import tomlkit

from ...engine.baseline import FILE_NAME, FORMAT, Baseline, Key, Threshold, read_baseline, usual_place
from ...engine.config import ConfigLike, load_config
from ...engine.plan import Plan, make_plan
from ...engine.rule import Rule
from ...engine.tally import Progress, Tally
from ...errors import ConfigError, SourceError, TraceEvalsError, crashes
from ...model.settings import by_name
from ...names_in_text import first_few
from ...output.document import Block, Code, Document, Medium, Section, titled_table
from ...output.result import Result
from ...output.text import dollars, number, percent, plural, seconds
from ...privacy import quote, redact
from ...spans.batching import Packed, Place, Spool, spooling
from ...toml_files import write_whole
from ...values import to_json
from ..evaluation import PathLike, Spans, as_source
from .history import CALIBRATED, SPAN_SECONDS, STUCK_RULES, History, Measure, Samples

FEWEST_TRACES = 30

_HEADER = """\
# Thresholds that `trace-evals calibrate` learned from {origin}. Commit this file.
# Each table sets one option of one rule. An option in your config wins over it.
# Only `value` counts. If you change it, or add a line such as `my_tool = 30`, the next calibration keeps that.
format = {format}
"""

_TOO_FEW = "too few traces"
_UNITS = {"max_seconds": seconds, "max_cost": dollars}
_MOST_THRESHOLDS, _MOST_NAMED = 60, 30


@dataclass(kw_only=True, repr=False, eq=False)
class Calibration(Result):
    traces: int
    thresholds: pd.DataFrame  # rule, option, scope, name, value, percentile, observed, traces, set_aside, edited
    left_out: pd.DataFrame  # rule, option, scope, name, traces, reason
    hit_rates: pd.DataFrame  # rule, and checked, hits and rate, each _before and _after
    min_samples: int
    path: Path
    written: bool
    in_use: bool  # the same config finds the file unaided

    def document(self, medium: Medium) -> Document:
        return Document(blocks=_blocks(self) if self.traces else ["No traces, so nothing was learned or written."])


def calibrate(
    spans: Spans,
    *,
    config: ConfigLike = None,
    baseline: PathLike | None = None,
    min_samples: int = FEWEST_TRACES,
    dry_run: bool = False,
    progress: Progress = iter,
) -> Calibration:
    """Learn thresholds by tool and model, and write them to the `baseline` file, as `trace-evals calibrate` does.

    By default that is the file that the config names, or `trace-evals.baseline.toml` beside the config. A threshold
    needs `min_samples` traces.
    """
    if min_samples < 1:
        raise ConfigError("min_samples must be at least 1")
    settings = load_config(config)
    found_at = settings.baseline or usual_place(settings)
    path = Path(baseline or found_at or FILE_NAME)
    earlier = read_baseline(path) if path.exists() and path.stat().st_size else Baseline()
    source = as_source(spans)

    plan = make_plan(settings, sorted(CALIBRATED | STUCK_RULES), baseline=earlier).showing_costs()
    with spooling() as spool:
        history, replay = History(), _Replay(spool)
        before = after = Tally(plan, source, progress, replay.keeping(source.batches(plan.attributes)))
        for traces, report in before:
            history.add(traces, report)
        if source.problems:
            raise SourceError(f"nothing was learned, since part of the history is unreadable: {source.problems[0]}")
        learned = _Learned(history, plan.known, min_samples, earlier.thresholds)
        if learned.has_learned:
            calibrated = make_plan(settings, sorted(CALIBRATED), baseline=Baseline(learned.thresholds))
            after = Tally(calibrated, source, progress, replay).finished()
    if crashed := crashes(before.errors | after.errors):
        raise TraceEvalsError(f"nothing was learned, since {crashed[0]}")
    if written := learned.has_learned and not dry_run:
        write_whole(path, baseline_text(learned.thresholds, plural(before.traces, "trace")))

    unlearned = make_plan(settings, baseline=Baseline())
    running = sorted(CALIBRATED & {one.name for one in unlearned.rules})
    return Calibration(
        traces=before.traces,
        thresholds=learned.threshold_table(),
        left_out=learned.left_out_table(),
        hit_rates=_hit_rate_table(running, before, after),
        min_samples=min_samples,
        path=path,
        written=written,
        in_use=found_at is not None and found_at.resolve() == path.resolve(),
        notes=[*source.notes, *_overruled(unlearned, learned)],
    )


class _Replay:
    """Keeps batches for a second pass, which so has the very same traces, and asks nothing more of Phoenix."""

    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._places: list[Place] = []
        self._latest: list[pd.DataFrame] = []  # stays in memory, so that a lone dataframe is never copied

    def keeping(self, batches: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        for batch in batches:
            self._places += [self._spool.put(Packed.of(earlier)) for earlier in self._latest]
            self._latest = [batch]
            yield batch

    def __iter__(self) -> Iterator[pd.DataFrame]:
        yield from (self._spool.get(place).frame() for place in self._places)
        yield from self._latest


class _Learned:
    """What a history teaches. Thresholds that a person set in the `earlier` baseline stay."""

    def __init__(
        self, history: History, rules: Mapping[str, Rule], fewest: int, earlier: Mapping[Key, Threshold]
    ) -> None:
        self._fewest = fewest
        self.thresholds: dict[Key, Threshold] = {}
        self._set_aside: dict[Key, int] = {}
        self._left_out: list[tuple[str, str, str, str, int, str]] = []
        for (measure, scope, name), samples in history.samples.items():
            key = Key(measure.rule, measure.option, scope, name)
            floor = rules[key.rule].defaults[key.option] if measure.only_loosens else None
            is_shell = measure is SPAN_SECONDS and scope == "tools" and name in history.shells
            self._learn(key, measure, samples, floor, is_shell=is_shell)
        for key, old in earlier.items():
            if old.edited:
                self._keep(key, old)

    def _learn(self, key: Key, measure: Measure, samples: Samples, floor: int | None, *, is_shell: bool) -> None:
        """A threshold that is no higher than the `floor` is dropped without a word."""
        if floor is not None and measure.factor * max(samples.values, default=0) <= floor:
            return
        values = samples.in_order()
        usual = measure.usual(values)
        traces = samples.traces - (len(values) - len(usual))
        if floor is not None and measure.threshold(usual, traces).value <= floor:
            return
        if reason := _unfit(key.name, is_shell=is_shell) or (_TOO_FEW if traces < self._fewest else ""):
            self._left_out.append((*key[:3], quote(key.name), traces, reason))
        else:
            self.thresholds[key] = measure.threshold(usual, traces)
            self._set_aside[key] = samples.traces + samples.set_aside - traces

    def _keep(self, key: Key, edited: Threshold) -> None:
        new = self.thresholds.get(key, edited)
        # With no `learned`, it stays the person's even if a later calibration comes to the same figure.
        learned = None if new.learned == edited.value else new.learned
        self.thresholds[key] = Threshold(edited.value, learned, new.p95, new.p99, new.traces)

    @property
    def has_learned(self) -> bool:
        return any(not one.edited for one in self.thresholds.values())

    def threshold_table(self) -> pd.DataFrame:
        rows = [
            (*key[:3], quote(key.name), one.value, *_percentile(one), one.traces, self._set_aside.get(key), one.edited)
            for key, one in sorted(self.thresholds.items())
        ]
        columns = [*Key._fields, "value", "percentile", "observed", "traces", "set_aside", "edited"]
        return pd.DataFrame(rows, columns=columns)

    def left_out_table(self) -> pd.DataFrame:
        return pd.DataFrame(sorted(self._left_out), columns=[*Key._fields, "traces", "reason"])


def _overruled(plan: Plan, learned: _Learned) -> list[str]:
    rules = {one.name: one for one in plan.rules}
    notes = set()
    for rule, option, scope, name in learned.thresholds:
        if configured := rules.get(rule):
            scoped = {"tools": configured.by_tool, "models": configured.by_model}.get(scope, {})
            if option in configured.options:
                notes.add(f"the config sets {option} of {rule}, which wins over the baseline")
            elif option in (by_name(scoped, name) or {}):
                notes.add(f"the config sets {option} of {rule} for {name}, which wins over the baseline")
    return sorted(notes)


def _hit_rate_table(rules: Sequence[str], before: Tally, after: Tally) -> pd.DataFrame:
    table = pd.DataFrame({"rule": rules})
    for when, tally in (("before", before), ("after", after)):
        checked, hits = table.rule.map(tally.checked), table.rule.map(tally.hits)
        table = table.assign(**{f"checked_{when}": checked, f"hits_{when}": hits, f"rate_{when}": hits / checked})
    return table


def _unfit(name: str, *, is_shell: bool) -> str:
    if not name:
        return "no model is named"
    if redact(name) != name or not name.isprintable():
        return "the name is not fit for a file"
    return "a shell's time depends on the command" if is_shell else ""


def _percentile(threshold: Threshold) -> tuple[int | None, float | None]:
    if threshold.p99 is not None:
        return 99, threshold.p99
    return None if threshold.p95 is None else 95, threshold.p95


def baseline_text(thresholds: Mapping[Key, Threshold], origin: str) -> str:
    """A line for each threshold, in a fixed order, so that a diff shows what changed."""
    lines = [_HEADER.format(origin=origin, format=FORMAT)]
    for table, keys in groupby(sorted(thresholds), lambda key: key[:3]):
        entries = tomlkit.document()
        for key in keys:
            entry = tomlkit.inline_table()
            entry.update(msgspec.to_builtins(thresholds[key]))
            entries.add(key.name, entry)
        lines.append(f"[rules.{'.'.join(table)}]\n{entries.as_string()}")
    return "\n".join(lines)


def _blocks(done: Calibration) -> Iterator[Block]:
    yield from _thresholds(done)
    if len(done.left_out):
        yield Section("Left out", list(_left_out(done)))
    if not done.thresholds.edited.all():
        yield from _hit_rates(done.hit_rates)
    yield from _outcome(done)


def _thresholds(done: Calibration) -> Iterator[Block]:
    cells = {
        "rule": lambda row: row.rule,
        "for": lambda row: row.name,
        "option": lambda row: row.option,
        "value": lambda row: _UNITS.get(row.option, number)(row.value),
        "from": _origin,
        "traces": lambda row: number(row.traces),
        "set aside": lambda row: number(row.set_aside) if row.set_aside else "",
    }
    aside = "Set aside: traces with a loop, and calls that failed, stalled or came in a bad spell."
    title = f"Thresholds from {plural(done.traces, 'trace')}"
    lines = [aside] if done.thresholds.set_aside.any() else []
    yield from titled_table(title, done.thresholds, cells, *lines, most=_MOST_THRESHOLDS)


def _hit_rates(rates: pd.DataFrame) -> Iterator[Block]:
    cells = {
        "rule": lambda row: row.rule,
        "before": lambda row: _rate(row.hits_before, row.checked_before),
        "after": lambda row: _rate(row.hits_after, row.checked_after),
    }
    is_checked = rates.checked_before + rates.checked_after > 0
    idle = ", ".join(rates.rule[~is_checked])
    lacking = idle and f"Not checked, for want of real times, token counts, prices or samples: {idle}"
    yield from titled_table("Hit rates on these traces", rates[is_checked], cells, lacking)


def _origin(row: Any) -> str:
    observed = "" if pd.isna(row.observed) else f"P{row.percentile:.0f} {_UNITS.get(row.option, number)(row.observed)}"
    return f"your edit ({observed or 'not learned'})" if row.edited else observed


def _rate(hits: int, checked: int) -> str:
    return f"{percent(hits / checked):>6} ({hits:,} of {checked:,})" if checked else "not checked"


def _left_out(done: Calibration) -> Iterator[str]:
    for (reason, rule), rows in done.left_out.groupby(["reason", "rule"]):
        counts = rows.groupby("name").traces.max()
        if reason == _TOO_FEW:
            names = [f"{name} ({traces})" for name, traces in counts.items()]
            yield f"{rule}, under {plural(done.min_samples, 'usable trace')}: {_some(names)}"
        else:
            yield f"{rule}, since {reason}" + (f": {_some(list(counts.index))}" if any(counts.index) else "")


def _some(names: list[str]) -> str:
    return first_few(names, _MOST_NAMED) + "; JSON and the dataframes have them all" * (len(names) > _MOST_NAMED)


def _outcome(done: Calibration) -> Iterator[Block]:
    path = done.path.relative_to(Path.cwd()) if done.path.is_relative_to(Path.cwd()) else done.path
    if done.thresholds.edited.all():
        yield f"Nothing was learned, so {path} was not written. Give more history, such as --since 14d."
    elif not done.written:
        yield f"Would write {plural(len(done.thresholds), 'threshold')} to {path}."
    elif done.in_use:
        yield f"Wrote {path}. From now on check and annotate use it, beneath your config's own options. Commit it."
    else:
        yield f"Wrote {path}. To use it, put this at the top of the config:"
        yield Code(f"baseline = {to_json(str(done.path.resolve()))}", "toml")
