"""What the judge found, and how it reads."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec
import pandas as pd

from ...engine.config_tables import JudgeSettings
from ...engine.gate import Gate
from ...engine.report import RuleResults
from ...engine.verdict import BLOCK, PASS, REVIEW
from ...output.console import show, show_document, tell
from ...output.document import Block, Document, Link, ListItem, Section, Text, at_most, bold, dim, joined, level
from ...output.text import dollars, phoenix_link, places_of, plural, records

OK, ANOMALY, INVALID, UNJUDGED = "ok", "anomaly", "invalid", "unjudged"
TIERS = (BLOCK, REVIEW, PASS, UNJUDGED)
STEP_SCORES = ("reasonableness", "consistency", "intent")
TRACE_SCORES = (*STEP_SCORES, "meets_request", "support")
_MOST_SHOWN = 20
_NOT_SHOWN = ("steps", "spans", "final")


class StepJudgement(msgspec.Struct, kw_only=True):
    trace_id: str
    span_id: str
    step: int  # from 1
    tool: str
    status: str  # ok, recovered, failed or unknown: from the trace, not from the judge
    label: str  # ok, anomaly, invalid or unjudged
    scores: dict[str, float] = {}  # from 0 to 10, which is best
    faults: dict[str, float] = {}  # the probability of each kind of anomaly
    anomalies: list[str] = []  # the likely ones, likeliest first
    risk: float | None = None  # the worst answer, from 0 to 1
    cut: bool = False
    explanation: str = ""
    raw: str | None = None  # the last reply, if it was invalid


class Judgement(msgspec.Struct, kw_only=True):
    trace_id: str
    tier: str = UNJUDGED
    faulted: bool = False  # its tier comes from the judge's answers, and not only from a lack of them
    verdict: str  # the rules'
    rules: list[str]
    sampled: bool
    scored: bool = False  # its scores can go into a mean that stands for all traces
    score: float | None = None
    scores: dict[str, float] = {}
    faults: dict[str, float] = {}
    anomalies: list[str] = []  # of the trace and of its steps
    risk: float | None = None
    block_risk: float | None = None  # the worst of the answers that can block
    weakest_step: int | None = None
    weakest_span_id: str | None = None
    cause: str | None = None
    path: str = ""
    parts: int = 0
    cut: bool = False
    invalid: bool = False  # one of its answers was invalid
    gaps: list[str] = []  # why it was not judged in full
    final: bool = True  # another run has nothing to add
    explanation: str = ""
    raw: str | None = None
    spans: int = 0
    steps: list[StepJudgement] = []


class Estimate(msgspec.Struct):
    """What a run is about to send. Tokens are reckoned from the size of the text."""

    endpoint: str
    model: str
    price: float
    budget: float
    max_requests: int
    traces: int = 0
    flagged: int = 0
    unhappy: int = 0  # traces that were not flagged, and whose user was unhappy
    requests: int = 0
    tokens: int = 0
    cost: float = 0
    cached: int = 0  # requests that were answered before
    over_budget: int = 0  # traces
    over_budget_requests: int = 0
    over_budget_cost: float = 0


class Usage(msgspec.Struct):
    requests: int = 0  # every try counts
    tokens: int = 0
    cost: float = 0


@dataclass(eq=False, repr=False)
class Judgements:
    each: list[Judgement]
    estimate: Estimate
    usage: Usage
    notes: list[str]
    stopped: str | None  # why the run ended early
    settings: JudgeSettings
    digest: str  # of all that decides the answers

    def __post_init__(self) -> None:
        self.each.sort(key=lambda one: (TIERS.index(one.tier), -(one.risk or 0), one.trace_id))

    @cached_property
    def traces(self) -> pd.DataFrame:
        """One row for each chosen trace, worst first, with a column for each score."""
        return _table(self.each, Judgement, TRACE_SCORES)

    @cached_property
    def steps(self) -> pd.DataFrame:
        return _table([step for one in self.each for step in one.steps], StepJudgement, STEP_SCORES)

    @cached_property
    def disagreements(self) -> pd.DataFrame:
        """Traces that the rules flagged and the judge passed, or that the rules passed and the judge faulted."""
        rows = [
            (one.trace_id, one.verdict, one.rules, one.tier, one.explanation)
            for one in self.each
            if (one.tier == PASS and one.verdict in (BLOCK, REVIEW)) or (one.faulted and one.verdict == PASS)
        ]
        return pd.DataFrame(rows, columns=["trace_id", "verdict", "rules", "tier", "explanation"])

    @property
    def tiers(self) -> dict[str, int]:
        counts = Counter(one.tier for one in self.each)
        return {tier: counts[tier] for tier in TIERS if counts[tier]}

    @property
    def gaps(self) -> dict[str, int]:
        """Each reason for which traces were not judged in full, with how many."""
        return dict(Counter(gap for one in self.each for gap in one.gaps).most_common())

    def objections(self, level: str) -> list[str]:
        """Why the judge fails a run with that `--fail-on`."""
        if not (tiers := self._failing_tiers(level)):
            return []
        reasons = [f"the judge gave {tier} to {plural(n, 'trace')}" for tier, n in self.tiers.items() if tier in tiers]
        is_blind = self.usage.requests and not self.stopped and all(one.risk is None for one in self.each)
        return [*reasons, "the judge gave no valid answer"] if is_blind else reasons

    def add_to(self, gate: Gate) -> None:
        """A judge that had to stop becomes one of the report's problems, so the command ends with status 2."""
        gate.report.problems += filter(None, [self.stopped])
        gate.objections += self.objections(gate.policy.fail_on)
        failing = [one for one in self.each if one.tier in self._failing_tiers(gate.policy.fail_on)]
        gate.judged = {one.trace_id: " ".join([f"{one.tier}:", *one.explanation.split()]) for one in failing}

    def _failing_tiers(self, level: str) -> tuple[str, ...]:
        """`--fail-on never` turns off the judge's part in the gate too."""
        tier = self.settings.fail_on or (BLOCK if level == "error" else REVIEW)
        return () if "never" in (level, tier) else (BLOCK, tier)

    def for_json(self) -> dict[str, Any]:
        return {
            "traces": [_flat(one, TRACE_SCORES) for one in self.each],
            "steps": [_flat(step, STEP_SCORES) for one in self.each for step in one.steps],
            "disagreements": records(self.disagreements),
            "unjudged": [{"trace_id": one.trace_id, "reasons": one.gaps} for one in self.each if one.gaps],
            "estimate": self.estimate,
            "usage": self.usage,
            "notes": self.notes,
            "stopped": self.stopped,
        }


def score_of(risk: float) -> float:
    return round(10 - 10 * risk, 2)


def risk_of(score: float) -> float:
    return round(1 - score / 10, 4)


def fields_of(record: Judgement | StepJudgement, names: str) -> dict[str, Any]:
    fields = msgspec.structs.asdict(record)
    return {name: fields[name] for name in names.split()}


def _flat(record: Judgement | StepJudgement, usual_scores: tuple[str, ...]) -> dict[str, Any]:
    """The fields that users see, with each score as a field of its own."""
    fields: dict[str, Any] = {}
    for name, value in msgspec.structs.asdict(record).items():
        fields |= dict.fromkeys(usual_scores) | value if name == "scores" else {name: value}
    return {name: value for name, value in fields.items() if name not in _NOT_SHOWN}


def _table(judged: list[Any], kind: type[msgspec.Struct], usual_scores: tuple[str, ...]) -> pd.DataFrame:
    scores = list(dict.fromkeys([*usual_scores, *(name for record in judged for name in record.scores)]))
    columns = [name for name in kind.__struct_fields__ if name not in _NOT_SHOWN]
    columns[columns.index("scores") : columns.index("scores") + 1] = scores
    rows = [_flat(record, usual_scores) for record in judged]
    return pd.DataFrame(rows, columns=columns).astype(dict.fromkeys(scores, float))


def estimate_lines(estimate: Estimate) -> Iterator[str]:
    chosen = f"{plural(estimate.traces, 'trace')} ({estimate.flagged:,} flagged by rules, "
    chosen += f"{estimate.unhappy:,} with an unhappy user, " if estimate.unhappy else ""
    chosen += f"{estimate.traces - estimate.flagged - estimate.unhappy:,} from the sample)"
    cached = f"; {estimate.cached:,} answered before" if estimate.cached else ""
    sending = f"{plural(estimate.requests, 'request')} to {estimate.model} at {estimate.endpoint}{cached}"
    yield f"Judge: {chosen}. Expect {sending}."
    if estimate.requests:
        price = f"at ${estimate.price:g} a million"
        yield f"Expected cost: {dollars(estimate.cost)}, for about {estimate.tokens:,} tokens {price}."
    if estimate.over_budget:
        budget = f"The budget (${estimate.budget:g}, {plural(estimate.max_requests, 'request')})"
        more = f"{plural(estimate.over_budget_requests, 'more request')} and {dollars(estimate.over_budget_cost)}"
        left = plural(estimate.over_budget, "trace")
        yield f"{budget} leaves {left} unjudged, which would take {more}. See --judge-budget and judge.max_requests."


def total_lines(judged: Judgements) -> Iterator[str]:
    for why, count in judged.gaps.items():
        yield f"not judged in full: {plural(count, 'trace')} ({why})"
    yield from (f"note: {note}" for note in judged.notes)
    tiers = ", ".join(f"{count:,} {tier}" for tier, count in judged.tiers.items()) or "no trace to judge"
    usage = judged.usage
    yield f"Judge: {tiers}; {plural(usage.requests, 'request')}, {usage.tokens:,} tokens, {dollars(usage.cost)}"


def judged_document(judged: Judgements, report: RuleResults | None, phoenix_url: str | None) -> Document:
    """The traces that did not pass, and then where the judge and the rules differ."""
    places = {} if report is None else places_of(report.traces, [one.trace_id for one in judged.each])

    def title(trace_id: str) -> Text:
        return joined(" ", [bold(places[trace_id]) if places.get(trace_id) else None, dim(f"trace {trace_id}")])

    def entry(trace: Judgement) -> ListItem:
        lines: list[Block] = [*trace.explanation.splitlines()]
        if trace.steps:
            weakest = f" (weakest step: {trace.weakest_step})" if trace.weakest_step else ""
            lines.append(f"Path: {trace.path}{weakest}")
        if phoenix_url:
            lines.append(Link(phoenix_link(phoenix_url, "traces", trace.trace_id), "Open in Phoenix"))
        return ListItem(("judge: ", level(trace.tier), " ", title(trace.trace_id)), lines)

    def disagreement(row: Any) -> Block:
        rules = f" ({', '.join(row.rules)})" if row.rules else ""
        return "rules ", level(row.verdict), rules, ", judge ", level(row.tier), ": ", title(row.trace_id)

    shown = [one for one in judged.each if one.tier not in (PASS, UNJUDGED) or len(judged.each) == 1]
    blocks = at_most(_MOST_SHOWN, list(map(entry, shown)), "trace")
    if differing := list(map(disagreement, judged.disagreements.itertuples())):
        heading = "The judge and the rules disagree. The rules' findings stand."
        blocks.append(Section(heading, at_most(_MOST_SHOWN, differing, "disagreement")))
    *caveats, totals = total_lines(judged)
    return Document(totals, [*blocks, *caveats])


def show_judged(judged: Judgements, report: RuleResults | None, phoenix_url: str | None) -> None:
    show("")
    show_document(judged_document(judged, report, phoenix_url))


def tell_totals(judged: Judgements) -> None:
    for line in total_lines(judged):
        tell(line)
