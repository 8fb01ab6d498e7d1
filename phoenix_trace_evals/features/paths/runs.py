"""What is kept of each run: its type, its path and its odd steps."""

import math
import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Literal

import msgspec
from msgspec.structs import replace

from ...engine.path_matching import why_unseen
from ...engine.report import Finding, RuleResults
from ...engine.runs import Run, worst
from ...engine.traces import Traces
from ...engine.verdict import BLOCK, REVIEW
from ...model.effects import Effects
from ...model.needs import ARGUMENTS, MESSAGES, OUTCOMES, RESULTS, TIMES
from ...privacy import quote
from .detour import detour
from .errors import ended_silently, error_driven, gave_up, mostly_failed
from .facts import RunFacts, Symptom, description, stretches_of
from .over_exploration import over_exploration

PathType = Literal["precise", "over_exploration", "error_driven", "detour", "gave_up"]

_ROUND_KEYS = ("metadata.round", "metadata.trial")
_ROUND = re.compile(r"(-?\d{1,18})(?:\.0)?")
_MOST_HIDDEN = 0.25


class StepSummary(msgspec.Struct, frozen=True, gc=False):
    span_id: str  # of its slowest call, as is the target
    action: str
    target: str  # only the slowest steps show it, so it is empty if there are no times
    calls: int
    seconds: float
    anomaly: str  # empty for an ordinary step


class RunSummary(msgspec.Struct, kw_only=True):
    trace_id: str  # of a session, its first
    source: str
    start: int
    line: float  # in its source
    is_timed: bool
    task: str = ""
    round: int | None
    passed: bool | None = None
    verdict: str
    path_type: PathType | None  # None if too much of the run is masked to tell
    reason: str  # for its type
    description: str
    main_problem: str
    findings: list[str]
    path: tuple[str, ...]
    tool_calls: int
    steps: list[StepSummary]
    trace_ids: tuple[str, ...] = ()
    effects: Effects = None
    reasonableness: float = math.nan  # from 0 to 10, as is the intent, if it was judged
    intent: float = math.nan
    # These three depend on the task's other runs.
    cluster: int = 0
    agreement: float = math.nan
    doubt: str = ""  # what it did differently, if other effects are as common as its own and it did not pass

    @property
    def order(self) -> tuple[int, str, float]:
        return self.start, self.source, self.line


def trace_summaries(traces: Traces, report: RuleResults) -> Iterator[RunSummary]:
    """Of each trace, as if it were a whole run."""
    table = report.traces[["source", "verdict"]].assign(line=report.traces.line.fillna(0))
    rounds = zip(*map(traces.trace_attribute, _ROUND_KEYS), strict=True)
    for trace, row, recorded_rounds in zip(traces, table.itertuples(), rounds, strict=True):
        facts = RunFacts(traces, trace)
        findings = report.findings_by_trace.get(trace.trace_id, [])
        serious = [finding for finding in findings if finding.severity != "info" and not finding.record_only]
        symptoms: dict[PathType, Symptom] = {
            "gave_up": gave_up(facts),
            "error_driven": error_driven(facts),
            "detour": detour(facts),
            "over_exploration": over_exploration(facts),
        }
        path_type, reason = _type_of(facts, symptoms)
        stretches = stretches_of(facts)
        yield RunSummary(
            trace_id=trace.trace_id,
            source=row.source,
            start=int(traces.tree.start[trace.start]),
            line=row.line,
            is_timed=not trace.absent & TIMES,
            round=_round_of(recorded_rounds),
            verdict=row.verdict,
            path_type=path_type,
            reason=reason,
            description=description(facts, stretches) if stretches or path_type else "its calls are not recorded",
            main_problem=f"{serious[0].rule}: {serious[0].message}" if serious else reason,
            findings=list(dict.fromkeys(finding.rule for finding in findings)),
            path=tuple(stretch.label for stretch in stretches),
            tool_calls=len(trace.tool_calls),
            steps=list(_step_summaries(facts, list(symptoms.values()), serious)),
        )


def run_summary(run: Run, turns: list[RunSummary]) -> RunSummary:
    """A session takes the type of its last turn that has a symptom. A later turn's work makes up for giving up."""
    trace_ids = tuple(turn.trace_id for turn in turns)
    summary = replace(turns[0], task=run.task.name, passed=run.passed, effects=run.effects, trace_ids=trace_ids)
    if len(turns) == 1:
        return summary
    working = [turn for turn in turns if turn.path] or turns[-1:]
    imprecise = [turn for turn in turns if turn.path_type != "precise"]
    imprecise = [turn for turn in imprecise if turn.path_type != "gave_up" or turn.order >= working[-1].order]
    # The last that has a type, or else the last that is too masked to have one.
    deciding = max(imprecise, key=lambda turn: (turn.path_type is not None, turn.order), default=None)
    verdict = worst(turn.verdict for turn in turns)
    flagged = [turn for turn in turns if turn.verdict == verdict and verdict in (BLOCK, REVIEW)]
    problem_turn = flagged[0] if flagged and deciding not in flagged else deciding
    return replace(
        summary,
        verdict=verdict,
        path_type=deciding.path_type if deciding else "precise",
        reason=deciding.reason if deciding else "",
        description=" → ".join(turn.description for turn in working),
        main_problem=problem_turn.main_problem if problem_turn else "",
        findings=list(dict.fromkeys(rule for turn in turns for rule in turn.findings)),
        path=tuple(label for label, _ in groupby(label for turn in turns for label in turn.path)),
        tool_calls=sum(turn.tool_calls for turn in turns),
        steps=[step for turn in turns for step in turn.steps],
    )


def _round_of(values: Iterable[object]) -> int | None:
    """Metadata is often sent as text, and a column of whole numbers with a gap in it comes as floats."""
    return next((int(match[1]) for value in values if (match := _ROUND.fullmatch(str(value)))), None)


def _type_of(facts: RunFacts, symptoms: dict[PathType, Symptom]) -> tuple[PathType | None, str]:
    """The run's type, and why: `gave_up` unless it was cut off, or else the symptom that took the most calls."""
    if shown := [kind for kind, symptom in symptoms.items() if symptom.reason]:
        is_cut_off = facts.trace.ending == "tool"
        kind = max(shown, key=lambda kind: (kind == "gave_up" and not is_cut_off, len(symptoms[kind].calls)))
        return kind, symptoms[kind].reason
    if reason := mostly_failed(facts):
        return "error_driven", reason
    if unseen := why_unseen(facts.traces, facts.trace, "tools"):
        return None, f"not typed: {unseen}"
    hidden = sum(bool(call.lost & (ARGUMENTS | OUTCOMES | RESULTS)) for call, _ in facts.work_calls)
    if hidden > _MOST_HIDDEN * len(facts.work_calls):
        return None, f"not typed: {hidden} of its {len(facts.work_calls)} calls are masked, cut or missing"
    if facts.trace.lost & MESSAGES and any(facts.failed[call.step] for call, _ in facts.work_calls[-1:]):
        return None, "not typed: its last call failed, and what it said then is masked or cut"
    if reason := ended_silently(facts):
        return "gave_up", reason
    return "precise", ""


def _step_summaries(facts: RunFacts, symptoms: list[Symptom], findings: list[Finding]) -> Iterator[StepSummary]:
    """Neighbouring reads by different tools are different steps here, so that each tool answers for its own."""
    rule_by_span = {finding.span_id: finding.rule for finding in reversed(findings)}
    symptom_by_step = {step: word for symptom in reversed(symptoms) for step, word in symptom.calls.items()}
    for step in facts.steps:
        for label, group in groupby(step.calls, lambda call: facts.labels[call.step]):
            calls = list(group)
            anomalies = [rule_by_span[call.span_id] for call in calls if call.span_id in rule_by_span]
            anomalies += ["failed" for call in calls if call.step in facts.failed_calls]
            anomalies += [symptom_by_step[call.step] for call in calls if call.step in symptom_by_step]
            slowest = max(calls, key=lambda call: call.seconds)
            seconds = sum(call.seconds for call in calls)
            target = facts.actions[slowest.step].target
            target = quote(target, 80) if target and seconds > 0 else ""
            yield StepSummary(slowest.span_id, label, target, len(calls), seconds, anomalies[0] if anomalies else "")
