"""Learning thresholds."""

from collections.abc import Iterator
from pathlib import Path

from ..analysis.calibration import FEWEST_TRACES, Calibration, Lessons, Tally
from ..analysis.history import STUCK_RULES, History
from ..analysis.measures import CALIBRATED
from ..analysis.result import Progress
from ..engine.baseline import FILE_NAME, Baseline, read_baseline, usual_place
from ..engine.baseline_writing import baseline_text, write_whole
from ..engine.config import ConfigLike, load_config
from ..engine.plan import Plan, make_plan
from ..errors import ConfigError, SourceError, TraceEvalsError
from ..model.settings import by_name
from ..render.text import plural
from .evaluating import PathLike, Spans, as_source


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
    needs `min_samples` traces. The spans are read twice, since the hit rates afterwards are measured.
    """
    if min_samples < 1:
        raise ConfigError("min_samples must be at least 1")
    settings = load_config(config)
    found_at = settings.baseline or usual_place(config)
    path = Path(baseline or found_at or FILE_NAME)
    earlier = read_baseline(path) if path.exists() and path.stat().st_size else Baseline()
    source = as_source(list(spans) if isinstance(spans, Iterator) else spans)

    plan = make_plan(settings, sorted(CALIBRATED | STUCK_RULES), baseline=earlier)
    history = History()
    before = Tally(plan, progress(source.batches(plan.attributes)), history.add)
    if source.problems:
        raise SourceError(f"nothing was learned, since part of the history is unreadable: {source.problems[0]}")
    lessons = Lessons(history, plan.known, min_samples, earlier.thresholds)
    has_learned = any(not one.edited for one in lessons.thresholds.values())
    after = before
    if has_learned:
        plan_after = make_plan(settings, sorted(CALIBRATED), baseline=Baseline(lessons.thresholds))
        after = Tally(plan_after, progress(source.batches(plan.attributes)))
    for rule, error in (before.errors | after.errors).items():
        raise TraceEvalsError(f"nothing was learned, since the rule {rule} raised {error}")
    if has_learned and not dry_run:
        write_whole(path, baseline_text(lessons.thresholds, plural(before.traces, "trace")))

    unlearned = make_plan(settings, baseline=Baseline())
    running = sorted(CALIBRATED & {one.name for one in unlearned.rules})
    rates = before.rates.add_suffix("_before").join(after.rates.add_suffix("_after"), how="inner").loc[running]
    return Calibration(
        traces=before.traces,
        thresholds=lessons.threshold_table(),
        left_out=lessons.left_out_table(),
        hit_rates=rates.reset_index(),
        min_samples=min_samples,
        path=path,
        written=has_learned and not dry_run,
        in_use=found_at is not None and found_at.resolve() == path.resolve(),
        notes=[*source.notes, *_overruled(unlearned, lessons)],
    )


def _overruled(plan: Plan, lessons: Lessons) -> list[str]:
    rules = {one.name: one for one in plan.rules}
    notes = set()
    for rule, option, scope, name in lessons.thresholds:
        if configured := rules.get(rule):
            scoped = {"tools": configured.by_tool, "models": configured.by_model}.get(scope, {})
            if option in configured.options:
                notes.add(f"the config sets {option} of {rule}, which wins over the baseline")
            elif option in (by_name(scoped, name) or {}):
                notes.add(f"the config sets {option} of {rule} for {name}, which wins over the baseline")
    return sorted(notes)
