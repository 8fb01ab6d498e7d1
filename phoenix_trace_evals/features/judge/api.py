"""The judge's jobs. Python and the commands both call these."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import msgspec

from ...engine.config import ConfigLike, convert
from ...engine.config_tables import JudgeSettings
from ...engine.plan import Plan, make_plan
from ...engine.report import RuleResults
from ...engine.rule import Rule
from ...engine.traces import Traces
from ...errors import JudgeError
from ...output.as_html import notebook_cell
from ...spans.source import Source
from ..evaluation import Evaluation, Report, Spans, warn_of
from .results import Judgements, estimate_lines, judged_document, tell_totals
from .run import Judge, SelectedTrace, candidates, candidates_in, selections, thumbs_down, unjudged

if TYPE_CHECKING:
    from phoenix.evals import Evaluator

    from ...server.writeback import Written


@dataclass(eq=False, repr=False)
class Judged(Judgements):
    """`traces`, `steps` and `disagreements` are dataframes. `report` is the rules', which the judge never changes."""

    report: Report

    def log(self, project: str | None = None, *, client: Any = None, dry_run: bool = False) -> "Written":
        """Write the `judge_*` annotations to Phoenix. `report.log` writes the rules'."""
        from ...server.connection import Phoenix
        from ...server.source import census
        from ...server.span_query import SpanQuery
        from ...server.writeback import unfit, with_left_out
        from .in_phoenix import write_judgements

        target = Phoenix(client).project(project)
        sizes = {one.trace_id: one.spans for one in self.each}
        left_out = unfit(target, census(SpanQuery(target), sizes), sizes, "judged")
        written = write_judgements(target, self, dry_run=dry_run, but=left_out)
        return with_left_out(written, left_out, len(sizes), depth=3)

    def __repr__(self) -> str:
        tiers = ", ".join(f"{count} {tier}" for tier, count in self.tiers.items())
        return f"<Judged: {len(self.each)} of {len(self.report.traces)} traces ({tiers or 'none'})>"

    def _repr_html_(self) -> str:
        document = judged_document(self, None, None)
        document.blocks = [*(() if self.usage.requests else estimate_lines(self.estimate)), *document.blocks]
        return notebook_cell(document)


def judge(
    spans: Spans,
    *,
    config: ConfigLike = None,
    select: Sequence[str | Rule] | None = None,
    ignore: Sequence[str] = (),
    llm: Any = None,
    dry_run: bool = False,
    **settings: Any,
) -> Judged:
    """Run the rules, and then judge the traces that they flag and a uniform sample. Redacted text is sent to the judge.

    `settings` are keys of `[judge]`, such as `sample=1` or `budget=5`. `llm` is a `phoenix.evals.LLM` to ask in place
    of Jev. With `dry_run` nothing is sent, and the result's `estimate` says what would be.
    """
    evaluation = Evaluation(spans, config, select, ignore)
    judged = judge_source(make_judge(evaluation.plan, settings, llm, dry_run=dry_run), evaluation)
    warn_of(judged.report.errors)
    if judged.stopped:
        raise JudgeError(judged.stopped)
    gaps = [f"{count} traces were not judged in full: {why}" for why, count in judged.gaps.items() if not dry_run]
    for note in (*judged.notes, *gaps):
        warnings.warn(note, stacklevel=2)
    return judged


def judge_evaluator(
    *, config: ConfigLike = None, llm: Any = None, client: Any = None, wait: float = 30, **settings: Any
) -> "Evaluator":
    """The judge as a `phoenix.evals.Evaluator`, for the rows of `by_trace(spans)` or for an experiment."""
    from .evaluator import JudgeEvaluator

    plan = make_plan(config, None, ())
    return JudgeEvaluator(make_judge(plan, settings, llm), plan, client, wait)


def path_scores(
    judge: Judge, evaluation: Evaluation, on_batch: Callable[[Traces, RuleResults], object]
) -> dict[str, tuple[float | None, float | None]]:
    """For `paths --judge`: each trace's reasonableness and intent, if its steps were judged."""
    judged = judge_source(judge, evaluation, on_batch=on_batch)
    if judged.stopped:
        raise JudgeError(judged.stopped)
    tell_totals(judged)
    pairs = {one.trace_id: (one.scores.get("reasonableness"), one.scores.get("intent")) for one in judged.each}
    return {trace_id: pair for trace_id, pair in pairs.items() if pair != (None, None)}


def make_judge(
    plan: Plan, settings: dict[str, Any], llm: Any = None, *, dry_run: bool = False, quiet: bool = True
) -> Judge:
    """`settings` go on top of the config's. It raises if the extra or a key is missing, and sends nothing."""
    table = msgspec.to_builtins(plan.config.judge, enc_hook=lambda pattern: pattern.pattern) | settings
    return Judge(convert(table, JudgeSettings, "judge"), llm, dry_run=dry_run, quiet=quiet)


def judge_source(
    judge: Judge,
    evaluation: Evaluation,
    *,
    admits: Callable[[SelectedTrace], bool] = lambda one: True,
    on_batch: Callable[[Traces, RuleResults], object] = lambda traces, report: None,
) -> Judged:
    """Run the rules and the judge in one pass over the source. `on_batch` sees each batch too."""
    reports = []
    disliked = thumbs_down(evaluation.source)

    def chosen() -> Iterator[SelectedTrace]:
        for traces, report in evaluation:
            reports.append(report)
            on_batch(traces, report)
            yield from filter(admits, candidates(traces, selections(report, judge.settings.sample, disliked)))

    judgements = judge.run(chosen())
    return Judged(**vars(judgements), report=Report.of(RuleResults.joined(evaluation.plan, reports, evaluation.source)))


def judge_report(judge: Judge, report: RuleResults, source: Source) -> Judged:
    """Judge a source that workers have evaluated. From Phoenix, only the chosen traces are read again."""
    plan = report.plan
    chosen = selections(report, judge.settings.sample, thumbs_down(source))
    report.problems, report.notes = list(report.problems), list(report.notes)  # the source's own start afresh
    if source.phoenix_url:
        from ...server.source import PhoenixSource

        assert isinstance(source, PhoenixSource)
        sizes = dict(zip(report.traces.trace_id.tolist(), report.traces.spans.tolist(), strict=True))
        batches = source.read({trace_id: sizes[trace_id] for trace_id in chosen}, plan.attributes)
    else:
        batches = source.batches(plan.attributes) if chosen else iter(())
    missing = dict(chosen)

    def read_again() -> Iterator[SelectedTrace]:
        for candidate in candidates_in(batches, source, plan, chosen):
            if missing.pop(candidate.trace.trace_id, None):
                yield candidate

    judgements = judge.run(read_again())
    judgements.each += [unjudged(*lost, "it could not be read again") for lost in missing.items()]
    return Judged(**vars(judgements), report=Report.of(report))
