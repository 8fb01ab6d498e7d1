"""`calibrate`: thresholds from history, and the baseline file that holds them."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, groupby
from pathlib import Path
from typing import Any

import msgspec
import pandas as pd
import tomlkit

from ...engine.baseline import FILE_NAME, FORMAT, Baseline, Key, Threshold, read_baseline, usual_place
from ...engine.config import ConfigLike, load_config
from ...engine.plan import Plan, make_plan
from ...engine.runner import Progress, Tally
from ...errors import ConfigError, SourceError, TraceEvalsError, crashes
from ...model.settings import by_name
from ...names_in_text import first_few
from ...output.document import Block, Cell, CodeBlock, Document, Medium, Section, titled_table
from ...output.result import Result
from ...output.text import dollars, number, percent, plural, seconds
from ...privacy import quote
from ...spans.batching import Packed, Place, Spool, spooling
from ...toml_files import write_whole
from ...values import to_json
from ..evaluation import PathLike, Spans, as_source
from .history import CALIBRATED, STUCK_RULES, TOO_FEW, History

_UNITS = {"max_seconds": seconds, "max_cost": dollars}
_MOST_THRESHOLDS, _MOST_NAMED = 60, 30
_HEADER = """\
# Thresholds that `trace-evals calibrate` learned from {origin}. Commit this file.
# Each table sets one option of one rule. An option in your config wins over it.
# Only `value` counts. If you change it, or add a line such as `my_tool = 30`, the next calibration keeps that.
format = {format}
"""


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
    min_samples: int = 30,
    dry_run: bool = False,
    progress: Progress = iter,
) -> Calibration:
    """Learn thresholds by tool and model, and write them to the `baseline` file, as `trace-evals calibrate` does.

    By default that is the file that the config names, or `trace-evals.baseline.toml` beside the config. A threshold
    needs `min_samples` traces.
    """
    if min_samples < 1:
        raise ConfigError("min_samples must be at least 1")
    settings, source = load_config(config), as_source(spans)
    found_at = settings.baseline or usual_place(settings)
    path = Path(baseline or found_at or FILE_NAME)
    earlier = read_baseline(path) if path.exists() and path.stat().st_size else Baseline()

    plan = make_plan(settings, sorted(CALIBRATED | STUCK_RULES), baseline=earlier).showing_costs()
    with spooling() as spool:
        history, (first_pass, second_pass) = History(), _twice(source.batches(plan.attributes), spool)
        before = after = Tally(plan, source, progress, first_pass)
        for traces, report in before:
            history.add(traces, report)
        if source.problems:
            raise SourceError(f"nothing was learned, since part of the history is unreadable: {source.problems[0]}")
        learned = history.learn(plan.known, min_samples)
        thresholds = _with_edits(learned.thresholds, earlier.thresholds)
        if has_learned := not all(one.edited for one in thresholds.values()):
            calibrated = make_plan(settings, sorted(CALIBRATED), baseline=Baseline(thresholds))
            after = Tally(calibrated, source, progress, second_pass).finished()
    if crashed := crashes(before.errors | after.errors):
        raise TraceEvalsError(f"nothing was learned, since {crashed[0]}")
    if written := has_learned and not dry_run:
        write_whole(path, baseline_text(thresholds, plural(before.traces, "trace")))

    unlearned = make_plan(settings, baseline=Baseline())
    rates = pd.DataFrame({"rule": sorted(CALIBRATED & {one.name for one in unlearned.rules})})
    for when, tally in (("before", before), ("after", after)):
        checked, hits = rates.rule.map(tally.checked), rates.rule.map(tally.hits)
        rates = rates.assign(**{f"checked_{when}": checked, f"hits_{when}": hits, f"rate_{when}": hits / checked})
    return Calibration(
        traces=before.traces,
        thresholds=_threshold_table(thresholds, learned.set_aside),
        left_out=pd.DataFrame(sorted(learned.left_out), columns=[*Key._fields, "traces", "reason"]),
        hit_rates=rates,
        min_samples=min_samples,
        path=path,
        written=written,
        in_use=found_at is not None and found_at.resolve() == path.resolve(),
        notes=[*source.notes, *sorted(set(_overruled(unlearned, thresholds)))],
    )


def _twice(batches: Iterable[pd.DataFrame], spool: Spool) -> tuple[Iterator[pd.DataFrame], Iterator[pd.DataFrame]]:
    """Two passes, one after the other. The second has the very same traces, and asks nothing more of Phoenix."""
    places: list[Place] = []
    latest: list[pd.DataFrame] = []  # stays in memory, so that a lone dataframe is never copied

    def first_pass() -> Iterator[pd.DataFrame]:
        for batch in batches:
            places.extend(spool.put(Packed.of(earlier)) for earlier in latest)
            latest[:] = [batch]
            yield batch

    return first_pass(), chain((spool.get(place).frame() for place in places), latest)


def _with_edits(learned: dict[Key, Threshold], earlier: Mapping[Key, Threshold]) -> dict[Key, Threshold]:
    """The values that a person set stay."""
    kept = {}
    for key, old in earlier.items():
        if old.edited:
            new = learned.get(key, old)
            # With no `learned`, it stays the person's even if a later calibration comes to the same figure.
            figure = None if new.learned == old.value else new.learned
            kept[key] = Threshold(old.value, figure, new.p95, new.p99, new.traces)
    return learned | kept


def _overruled(plan: Plan, keys: Iterable[Key]) -> Iterator[str]:
    rules = {one.name: one for one in plan.rules}
    for rule, option, scope, name in keys:
        if configured := rules.get(rule):
            scoped = {"tools": configured.by_tool, "models": configured.by_model}.get(scope, {})
            if option in configured.options:
                yield f"the config sets {option} of {rule}, which wins over the baseline"
            elif option in (by_name(scoped, name) or {}):
                yield f"the config sets {option} of {rule} for {name}, which wins over the baseline"


def _threshold_table(thresholds: Mapping[Key, Threshold], set_aside: Mapping[Key, int]) -> pd.DataFrame:
    rows = []
    for key, one in sorted(thresholds.items()):
        origin = (99, one.p99) if one.p99 is not None else (95, one.p95) if one.p95 is not None else (None, None)
        rows.append((*key[:3], quote(key.name), one.value, *origin, one.traces, set_aside.get(key), one.edited))
    return pd.DataFrame(
        rows, columns=[*Key._fields, "value", "percentile", "observed", "traces", "set_aside", "edited"]
    )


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
    cells: dict[str, Cell] = {
        "rule": lambda row: row.rule,
        "for": lambda row: row.name,
        "option": lambda row: row.option,
        "value": lambda row: _UNITS.get(row.option, number)(row.value),
        "from": _origin,
        "traces": lambda row: number(row.traces),
        "set aside": lambda row: number(row.set_aside) if row.set_aside else "",
    }
    title = f"Thresholds from {plural(done.traces, 'trace')}"
    aside = "Set aside: traces with a loop, and calls that failed, stalled or came in a bad spell."
    remark = aside if done.thresholds.set_aside.any() else ""
    yield from titled_table(title, done.thresholds, cells, remark, most=_MOST_THRESHOLDS)
    if len(done.left_out):
        yield Section("Left out", list(_left_out(done)))

    path = done.path.relative_to(Path.cwd()) if done.path.is_relative_to(Path.cwd()) else done.path
    if done.thresholds.edited.all():
        yield f"Nothing was learned, so {path} was not written. Give more history, such as --since 14d."
        return
    yield from _hit_rates(done.hit_rates)
    if not done.written:
        yield f"Would write {plural(len(done.thresholds), 'threshold')} to {path}."
    elif done.in_use:
        yield f"Wrote {path}. From now on check and annotate use it, beneath your config's own options. Commit it."
    else:
        yield f"Wrote {path}. To use it, put this at the top of the config:"
        yield CodeBlock(f"baseline = {to_json(str(done.path.resolve()))}", "toml")


def _origin(row: Any) -> str:
    observed = "" if pd.isna(row.observed) else f"P{row.percentile:.0f} {_UNITS.get(row.option, number)(row.observed)}"
    return f"your edit ({observed or 'not learned'})" if row.edited else observed


def _left_out(done: Calibration) -> Iterator[str]:
    for (reason, rule), rows in done.left_out.groupby(["reason", "rule"]):
        counts = rows.groupby("name").traces.max()
        names = [f"{name} ({traces})" if reason == TOO_FEW else name for name, traces in counts.items()]
        why = f"under {plural(done.min_samples, 'usable trace')}" if reason == TOO_FEW else f"since {reason}"
        rest = "; JSON and the dataframes have them all" if len(names) > _MOST_NAMED else ""
        yield f"{rule}, {why}: {first_few(names, _MOST_NAMED)}{rest}" if any(names) else f"{rule}, {why}"


def _hit_rates(rates: pd.DataFrame) -> Iterator[Block]:
    def rate(hits: int, checked: int) -> str:
        return f"{percent(hits / checked):>6} ({hits:,} of {checked:,})" if checked else "not checked"

    cells: dict[str, Cell] = {
        "rule": lambda row: row.rule,
        "before": lambda row: rate(row.hits_before, row.checked_before),
        "after": lambda row: rate(row.hits_after, row.checked_after),
    }
    is_checked = rates.checked_before + rates.checked_after > 0
    idle = ", ".join(rates.rule[~is_checked])
    lacking = idle and f"Not checked, for want of real times, token counts, prices or samples: {idle}"
    return titled_table("Hit rates on these traces", rates[is_checked], cells, lacking)
