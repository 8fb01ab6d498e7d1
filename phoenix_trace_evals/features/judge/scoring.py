"""`judge score`: how well the judge agrees with labels. A faulty run is the positive class."""

from collections.abc import Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from msgspec.structs import replace

from ...distributions import interval, ranking
from ...engine.config import ConfigLike, load_config
from ...engine.config_tables import JudgeSettings
from ...engine.verdict import BLOCK, REVIEW
from ...errors import ConfigError, JudgeError
from ...model.tasks import TaskSettings
from ...output.document import Block, CodeBlock, Document, Section, Table
from ...output.text import number, percent, plural
from ...spans.source import Source
from ..evaluation import Evaluation, read
from .api import Judged, judge_source, make_judge
from .results import Judgement
from .run import SelectedTrace

_FEWEST_OF_EACH = 10
_BLOCK_PRECISION = 0.9
_BINS = 5
_SIGNIFICANT = 0.05
_NO_ATTRIBUTE = "trace_evals.no_outcome"
_FLAGGED_BY = {"review": "judge: review or block", "block": "judge: block", "rules": "rules alone"}


def score(
    source: Source | None, config: ConfigLike, settings: dict[str, Any], labels: Path | None, annotation: str | None
) -> tuple[dict[str, Any], Judged]:
    """Judge the labelled runs, and say how well that agrees with their labels. With no source, the built-in set."""
    loaded = load_config(config)
    if source is None:
        source = read(str(files("phoenix_trace_evals.evaluators.judge") / "labelled.jsonl"))
        loaded = replace(loaded, tasks=TaskSettings())
    elif labels or annotation:  # they are not mixed with outcomes from elsewhere
        loaded = replace(loaded, tasks=TaskSettings(loaded.tasks.id, passed=_NO_ATTRIBUTE, column=loaded.tasks.column))
    evaluation = Evaluation(source, loaded, outcomes=labels, annotation=annotation)
    judge = make_judge(evaluation.plan, settings | {"sample": 1}, quiet=False)
    passed: dict[str, bool] = {}

    def is_labelled(candidate: SelectedTrace) -> bool:
        if (outcome := candidate.traces.attempt(candidate.trace).passed) is not None:
            passed[candidate.trace.trace_id] = outcome
        return outcome is not None

    judged = judge_source(judge, evaluation, admits=is_labelled)
    report = judged.report
    if not passed:
        hint = "check the ids or names in the labels" if labels or annotation else "give --labels or --annotation"
        raise ConfigError(next(iter(report.troubles), f"none of the {len(report.traces):,} traces has a label: {hint}"))
    whole = [one for one in judged.each if one.risk is not None and not one.gaps]
    if judged.stopped or not whole:
        raise JudgeError(judged.stopped or "no labelled run was judged in full, so there is nothing to score")
    if unlabelled := len(report.traces) - len(passed):
        report.notes.append(f"{unlabelled:,} of {len(report.traces):,} traces have no label, and were not judged")
    return agreement(whole, passed, judge.settings), judged


def agreement(judged: Sequence[Judgement], passed: Mapping[str, bool], settings: JudgeSettings) -> dict[str, Any]:
    """Measure the judge on runs that it judged in full. `auc` is how often a faulty run outranks a good one."""
    rows = [(one.trace_id, not passed[one.trace_id], one.risk, one.block_risk, one.verdict) for one in judged]
    runs = pd.DataFrame(rows, columns=["trace_id", "faulty", "risk", "block_risk", "verdict"])
    faulty, risk, block_risk = runs.faulty, runs.risk, runs.block_risk
    flagged = {
        REVIEW: risk >= settings.review_at,
        BLOCK: block_risk >= settings.block_at,
        "rules": runs.verdict.isin([BLOCK, REVIEW]),
    }
    fewest = min(faulty.sum(), (~faulty).sum())
    auc, chance = ranking(risk, faulty.to_numpy()) if fewest else (None, 1)
    thresholds = {}
    if fewest < _FEWEST_OF_EACH:
        advice = f"No thresholds are suggested: that takes at least {_FEWEST_OF_EACH} good and as many faulty runs."
    elif chance > _SIGNIFICANT:
        advice = "No thresholds are suggested: on these runs the judge cannot be told from chance."
    else:
        review_at = max(_thresholds(risk), key=lambda least: (_f1(risk >= least, faulty), least))
        sure = [least for least in _thresholds(block_risk) if faulty[block_risk >= least].mean() >= _BLOCK_PRECISION]
        thresholds = {"review_at": review_at, "block_at": max(min(sure, default=1), review_at)}
        flagged |= {"suggested review": risk >= review_at, "suggested block": block_risk >= thresholds["block_at"]}
        advice = "They are fitted to these runs, so expect a little less on others."
        advice += "" if sure else f" No block_at reached a precision of {_BLOCK_PRECISION:.0%}."
    by_risk = runs.groupby((risk * _BINS).astype(int).clip(upper=_BINS - 1))
    bins = by_risk.agg(runs=("risk", "size"), risk=("risk", "mean"), faulty=("faulty", "mean"))
    return {
        "labelled": len(passed),
        "judged": len(runs),
        "faulty": int(faulty.sum()),
        "tallies": {name: _tally(is_flagged, faulty) for name, is_flagged in flagged.items()},
        "auc": auc,
        "brier": float(((risk - faulty) ** 2).mean()),
        "calibration_error": float(np.average((bins.risk - bins.faulty).abs(), weights=bins.runs)),
        "calibration": bins.assign(low=bins.index / _BINS, high=(bins.index + 1) / _BINS),
        "thresholds": thresholds,
        "advice": advice,
        "missed": runs.trace_id[faulty & ~flagged[REVIEW]].tolist(),
        "false_alarms": runs.trace_id[~faulty & flagged[REVIEW]].tolist(),
    }


def _tally(flagged: pd.Series, faulty: pd.Series) -> dict[str, Any]:
    """The precision and recall of one way to flag runs. The ranges are 95% intervals."""
    right = int((flagged & faulty).sum())
    tally: dict[str, Any] = {"flagged": int(flagged.sum()), "right": right}
    for name, total in (("precision", int(flagged.sum())), ("recall", int(faulty.sum()))):
        tally[name] = right / total if total else None
        tally[f"{name}_range"] = list(map(float, interval(right, total))) if total else None
    return tally


def _f1(flagged: pd.Series, faulty: pd.Series) -> float:
    return float(2 * (flagged & faulty).sum() / (flagged.sum() + faulty.sum()))


def _thresholds(risk: pd.Series) -> list[float]:
    """Those worth trying: halfway between neighbouring risks, so that each has a margin on both sides."""
    seen = np.unique(np.append(risk, 0))
    return [least for least in np.unique(((seen[:-1] + seen[1:]) / 2).round(3)).tolist() if 0 < least <= seen[-1]]


def score_document(result: dict[str, Any]) -> Document:
    def share(tally: dict[str, Any], name: str) -> list[str]:
        ends = tally[f"{name}_range"]
        return [percent(tally[name]), f"{ends[0]:.0%}–{ends[1]:.0%}" if ends else "–"]

    tallies = [
        [_FLAGGED_BY.get(name, name), f"{tally['flagged']:,}", *share(tally, "precision"), *share(tally, "recall")]
        for name, tally in result["tallies"].items()
    ]
    bins = [
        [f"{one.low:.1f}–{one.high:.1f}", f"{one.runs:,}", percent(one.risk), percent(one.faulty)]
        for one in result["calibration"].itertuples()
    ]
    auc, error, brier = number(result["auc"]), number(result["calibration_error"]), number(result["brier"])
    runs = plural(result["labelled"], "labelled run")
    blocks: list[Block] = [
        f"{result['judged']:,} of {runs} were judged in full, and {result['faulty']:,} of those are faulty.",
        Table(["", "flagged", "precision", "95% range", "recall", "95% range"], tallies),
        Table(["risk", "runs", "judge's mean", "really faulty"], bins),
        f"AUC {auc} (chance is 0.5), calibration error {error}, Brier score {brier}",
    ]
    if settings := [f"{name} = {value:g}" for name, value in result["thresholds"].items()]:
        blocks.append(Section("Suggested thresholds", [CodeBlock("\n".join(["[judge]", *settings]), "toml")]))
    return Document(result["advice"], blocks)
