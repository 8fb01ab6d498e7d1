"""`review`: which rules earn their place, and which faults to fix first."""

import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import pandas as pd

from ...distributions import interval
from ...engine.config import ConfigLike
from ...engine.hits import RANKS, Severity
from ...engine.plan import Plan, make_plan
from ...engine.report import Finding
from ...engine.rule import Rule
from ...engine.runner import Progress, Tally
from ...output.document import Block, Cell, CodeBlock, Document, Link, ListItem, Medium, Section, level, titled_table
from ...output.result import Result
from ...output.text import number, percent, phoenix_link, plural
from ...privacy import quote
from ...server.annotations import Annotations
from ...server.review_labels import OPINIONS, RIGHT, UNCLEAR, WRONG, opinions
from ...server.schema import FINDING_REVIEW, Results
from ...server.source import PhoenixSource
from ...values import to_json
from ..evaluation import Evaluation, Spans, as_source
from ..problems.problem import Problem, fix_of, grouped, ranked
from ..problems.sources import Traffic, of_reports, stored
from ..problems.view import mute_advice
from .history import CALIBRATED

_FEWEST_LABELS = 5
_LONGEST_MESSAGE = 400
NOISY_RATE = 0.2
NOISY, IMPRECISE, FINE, NEVER_FIRED, NEVER_CHECKED = "noisy", "imprecise", "fine", "never_fired", "never_checked"
_PROBLEMS_SHOWN = 10
_ADVICE = {NOISY: f"over {NOISY_RATE:.0%}", IMPRECISE: "mostly wrong"}


@dataclass(kw_only=True, repr=False, eq=False)
class Review(Result):
    """How often each rule fires, how often people say it is right, and which to prune."""

    traces: int
    rules: pd.DataFrame
    faults: pd.DataFrame
    prune: list[str]  # config lines that deal with every noisy or imprecise rule at once
    mute: list[str]  # a line of advice for each problem that is mostly marked wrong
    phoenix_url: str | None = None

    def document(self, medium: Medium) -> Document:
        return Document(blocks=_blocks(self) if self.traces else ["No evaluated traces."])


def review(
    spans: Spans,
    *,
    config: ConfigLike = None,
    select: Sequence[str | Rule] | None = None,
    ignore: Sequence[str] = (),
    progress: Progress = iter,
) -> Review:
    """Noisy and silent rules, their precision, and the worst faults, as `trace-evals review` prints them.

    Given `read(project=...)` it reads what `annotate` stored and what people marked. Anything else is evaluated.
    """
    source = as_source(spans)
    if isinstance(source, PhoenixSource):
        found = stored(source, make_plan(config, select, ignore), history=timedelta())
        counts: Tally = _stored_counts(source, found)
    else:
        counts = Evaluation(source, config, select, ignore, progress=progress)
        found = of_reports(counts.plan, (report for _, report in counts), source)
        found.add_caveats(counts)
    plan, judged, problems = found.plan, opinions(found.findings, found.labels), grouped(found)
    # It covers the plan's rules, and any stored rule that is not installed here.
    foreign = () if plan.narrowed else counts.checked.keys() - plan.known.keys()
    severities = dict.fromkeys(foreign, "") | {one.name: one.severity.value for one in plan.rules}
    rules = _rule_table(severities, counts, found, Counter((one.rule, opinion) for one, opinion in judged.items()))
    doubtful = [
        rule
        for rule, status in zip(rules.rule, rules.status, strict=True)
        if status == NOISY or (status == IMPRECISE and not _muting_will_do(rule, problems, judged))
    ]
    rules["prune"] = ["".join(_prune_lines(plan, [name] if name in doubtful else [])) for name in rules.rule]
    result = Review(
        traces=counts.traces,
        rules=rules,
        faults=_fault_table(ranked(problems), plan),
        prune=_prune_lines(plan, doubtful),
        mute=[mute_advice(one) for one in problems if one.is_mostly_wrong],
        phoenix_url=source.phoenix_url,
    )
    result.add_caveats(found)
    result.notes += _notes_on_labels(found, judged)
    return result


def _muting_will_do(rule: str, problems: Sequence[Problem], judged: Mapping[Finding, str]) -> bool:
    """With its mostly wrong problems muted, an imprecise rule would still have findings, and be precise enough."""
    left = [one for problem in problems if not problem.is_mostly_wrong for one in problem.every_finding]
    labels = Counter(judged.get(one) for one in left if one.rule == rule)
    return bool(labels) and labels[WRONG] <= labels[RIGHT]


def _rule_table(
    severities: Mapping[str, str], results: Tally, found: Traffic, labels: Counter[tuple[str, str]]
) -> pd.DataFrame:
    rows = [
        (name, severity, results.checked[name], results.hits[name], *(labels[name, one] for one in OPINIONS))
        for name, severity in severities.items()
    ]
    rules = pd.DataFrame(rows, columns=["rule", "severity", "checked", "hits", *OPINIONS])
    labelled = rules.right + rules.wrong
    for name, part, whole in (("rate", rules.hits, rules.checked), ("precision", rules.right, labelled)):
        rules[name] = part / whole
        rules[f"{name}_low"], rules[f"{name}_high"] = interval(part, whole)
    is_silent = (rules.hits == 0) & ~rules.rule.isin({one.rule for one in found.findings})
    status = pd.Series(FINE, index=rules.index).case_when(
        [
            (is_silent & (rules.checked == 0), NEVER_CHECKED),
            (is_silent, NEVER_FIRED),
            (rules.rate > NOISY_RATE, NOISY),
            ((labelled >= _FEWEST_LABELS) & (rules.precision < 0.5), IMPRECISE),
        ]
    )
    rules.insert(2, "status", status)
    return rules.sort_values(["rate", "rule"], ascending=[False, True], ignore_index=True)


def _prune_lines(plan: Plan, rules: Iterable[str]) -> list[str]:
    """A rule is first taken out of verdicts. One that is in none already can only be switched off."""
    harmless = {one.name for one in plan.rules if one.record_only or one.severity is Severity.INFO}
    lists = {
        "record_only": (plan.config.record_only, [rule for rule in rules if rule not in harmless]),
        "ignore": (plan.config.ignore, [rule for rule in rules if rule in harmless]),
    }
    return [
        f"{key} = [{', '.join(map(to_json, dict.fromkeys([*present, *added])))}]"
        for key, (present, added) in lists.items()
        if added
    ]


def _fault_table(problems: Sequence[Problem], plan: Plan) -> pd.DataFrame:
    """A row for each rule of each problem."""
    rows = []
    for problem in problems:
        for rule in problem.rules:
            own = [one for one in problem.findings if one.rule == rule]
            newest, severity = own[0], min((one.severity for one in own), key=RANKS.__getitem__)
            texts = quote(problem.cause.pattern, _LONGEST_MESSAGE), quote(newest.message, _LONGEST_MESSAGE)
            traces, place = len({one.trace_id for one in own}), (newest.trace_id, newest.span_id)
            rows.append((rule, severity, traces, *texts, *place, fix_of(rule, plan), problem.id))
    columns = ["rule", "severity", "traces", "pattern", "example", "trace_id", "span_id", "fix", "problem"]
    return pd.DataFrame(rows, columns=columns)


def _notes_on_labels(found: Traffic, judged: Mapping[Finding, str]) -> list[str]:
    notes = []
    if unclear := {one.span_id for one, opinion in judged.items() if opinion == UNCLEAR}:
        notes.append(
            f"marked spans with findings of several rules: {len(unclear):,}, such as {min(unclear)}. "
            "Such a mark counts once its explanation names a rule"
        )
    if stray := {label.span_id for label in found.labels} - {one.span_id for one in found.findings}:
        notes.append(f"marked spans with no finding, which count for no rule: {len(stray):,}, such as {min(stray)}")
    if others := sum(label.is_right is None for label in found.labels):
        notes.append(f"{FINDING_REVIEW} marks that are not a person's right or wrong: {others:,}")
    return notes


def _stored_counts(source: PhoenixSource, found: Traffic) -> Tally:
    """A trace that `--sample` took because it looked bad would bias the rates, so its rules are named with 0."""
    totals = Tally(found.plan, source)
    unjudged = unsampled = 0
    for trace_ids in source.slices():
        verdicts = Annotations(source.project).verdicts(trace_ids)
        unjudged += len(trace_ids) - len(verdicts)
        totals.traces += len(verdicts)
        for results in map(Results.stored_in, verdicts.values()):
            unsampled += bool(results.unscored)
            totals.checked.update(results.checked.keys() - results.unscored)
            totals.checked.update(dict.fromkeys([*results.unchecked, *results.unscored], 0))
            totals.hits.update({rule: int(rule not in results.unscored) for rule in results.hit})
    if unjudged:
        found.notes.append(f"traces left out, since `trace-evals annotate` has not evaluated them: {unjudged:,}")
    if unsampled:
        found.notes.append(
            f"traces that `annotate --sample` took for looking bad, which are in faults but in no rate: {unsampled:,}"
        )
    return totals


def _blocks(review: Review) -> Iterator[Block]:
    rules = review.rules
    cells = {
        "rule": lambda row: row.rule,
        "severity": lambda row: row.severity,
        "rate": lambda row: percent(row.rate),
        "hits": lambda row: f"{row.hits:,}/{row.checked:,}",
        "precision (95% interval)": _precision,
        **{opinion: _count(opinion) for opinion in OPINIONS},
        "doubt": lambda row: _ADVICE.get(row.status, ""),
    }
    hint = "" if rules.precision.notna().any() else "No precision yet: in Phoenix, mark findings with finding_review."
    title = f"Rules that fired in {plural(review.traces, 'trace')}"
    fired = rules[~rules.status.isin([NEVER_FIRED, NEVER_CHECKED])]
    yield from titled_table(title, fired, cells, hint, most=len(rules))
    if review.mute:
        yield Section("To mute", review.mute)
    if review.prune:
        yield Section("To prune", list(_pruning(review)))
    for status, title in (
        (NEVER_FIRED, "Never fired"),
        (NEVER_CHECKED, "Never checked, for want of data or a setting"),
    ):
        names = [
            f"{row.rule}\xa0(0/{row.checked:,})" if 0 < row.checked < review.traces else row.rule
            for row in rules[rules.status == status].itertuples()
        ]
        if names:
            yield Section(title, [line.replace("\xa0", " ") for line in textwrap.wrap(", ".join(names), 110)])
    if len(review.faults):
        yield Section("Worst faults", list(_faults(review)))
    else:
        yield f"No faults in {plural(review.traces, 'trace')}."


def _count(column: str) -> Cell:
    return lambda row: number(count) if (count := getattr(row, column)) else ""


def _precision(row: Any) -> str:
    if not row.right + row.wrong:
        return ""
    return f"{row.precision:4.0%} ({row.precision_low:.0%} to {row.precision_high:.0%})"


def _pruning(review: Review) -> Iterator[Block]:
    doubtful = review.rules[review.rules.prune != ""]
    if confirmed := doubtful.rule[doubtful.precision_low > 0.5].tolist():
        yield f"People found {', '.join(confirmed)} mostly right, so fix the agent rather than prune."
    if tunable := [rule for rule in doubtful.rule if rule in CALIBRATED]:
        yield f"`trace-evals calibrate` can fit the limits of {', '.join(tunable)} to your traffic."
    yield "If the findings are not worth acting on, set this at the top of the config:"
    yield CodeBlock("\n".join(review.prune), "toml")


def _faults(review: Review) -> Iterator[Block]:
    firsts = review.faults.drop_duplicates("problem")
    for fault in firsts.head(_PROBLEMS_SHOWN).itertuples():
        rules = review.faults[review.faults.problem == fault.problem]
        counts = ", ".join(f"{one.rule} in {plural(one.traces, 'trace')}" for one in rules.itertuples())
        url = review.phoenix_url
        link = [Link(phoenix_link(url, "spans", fault.span_id), "Open in Phoenix")] if url else []
        fix = [f"Fix: {fault.fix}"] if fault.fix else []
        yield ListItem((level(fault.severity), f" {fault.problem} {counts}"), [fault.example, *fix, *link])
    if len(firsts) > _PROBLEMS_SHOWN:
        yield f"… and {len(firsts) - _PROBLEMS_SHOWN:,} more; `trace-evals problems` lists them"
