"""What is kept of each run: its type, its path and its odd steps."""

import math
import re
from collections.abc import Iterable, Iterator
from itertools import count, groupby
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
from .facts import RunFacts, Symptom, description, label_of, labelled
from .over_exploration import over_exploration

PathType = Literal["precise", "over_exploration", "error_driven", "detour", "gave_up"]

_ROUND_KEYS = ("metadata.round", "metadata.trial")
_ROUND = re.compile(r"(-?\d{1,18})(?:\.0)?")
_MOST_HIDDEN = 0.25


class StepSummary(msgspec.Struct, frozen=True, gc=False):
    number: int
    span_id: str  # of its slowest call, as is the target
    action: str
    target: str
    calls: int
    seconds: float
    anomaly: str  # empty for an ordinary step


class RunSummary(msgspec.Struct, kw_only=True):
    trace_id: str  # of a session, its first
    source: str
    order: tuple[int, str, float]  # its start, file and line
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


def traces_in(traces: Traces, report: RuleResults) -> Iterator[RunSummary]:
    table = report.traces
    rounds = zip(*map(traces.trace_attribute, _ROUND_KEYS), strict=True)
    columns = (table.start.astype("int64"), table.source, table.line.fillna(0), table.verdict)
    rows = zip(traces, rounds, *(column.tolist() for column in columns), strict=True)
    for trace, recorded, start, source, line, verdict in rows:
        facts = RunFacts(traces, trace)
        findings = report.findings_by_trace.get(trace.trace_id, [])
        serious = [one for one in findings if one.severity != "info" and not one.record_only]
        symptoms: dict[PathType, Symptom] = {
            "gave_up": gave_up(facts),
            "error_driven": error_driven(facts),
            "detour": detour(facts),
            "over_exploration": over_exploration(facts),
        }
        path_type, reason = _type_of(facts, symptoms)
        labels = labelled(facts)
        odd = {step: how for symptom in reversed(symptoms.values()) for step, how in symptom.calls.items()}
        yield RunSummary(
            trace_id=trace.trace_id,
            source=source,
            order=(start, source, line),
            is_timed=not trace.absent & TIMES,
            round=_round_of(recorded),
            verdict=verdict,
            path_type=path_type,
            reason=reason,
            description=description(facts, labels) if labels or path_type else "its calls are not recorded",
            main_problem=f"{serious[0].rule}: {serious[0].message}" if serious else reason,
            findings=list(dict.fromkeys(one.rule for one in findings)),
            path=tuple(label for label, _ in labels),
            tool_calls=len(trace.tool_calls),
            steps=list(_summaries(facts, odd, serious)),
        )


def summary_of(run: Run, turns: list[RunSummary]) -> RunSummary:
    """A session takes the type of its last turn that has a symptom. A later turn's work makes up for giving up."""
    trace_ids = tuple(turn.trace_id for turn in turns)
    whole = replace(turns[0], task=run.task.name, passed=run.passed, effects=run.effects, trace_ids=trace_ids)
    if len(turns) == 1:
        return whole
    working = [turn for turn in turns if turn.path] or turns[-1:]
    odd = [turn for turn in turns if turn.path_type != "precise"]
    odd = [turn for turn in odd if turn.path_type != "gave_up" or turn.order >= working[-1].order]
    typed = max(odd or turns, key=lambda turn: (turn.path_type is not None, turn.order))
    flagged = min(turns, key=lambda turn: (turn.verdict != BLOCK, turn.verdict != REVIEW, turn is not typed))
    steps = (step for turn in turns for step in turn.steps)
    return replace(
        whole,
        verdict=worst(turn.verdict for turn in turns),
        path_type=typed.path_type if odd else "precise",
        reason=typed.reason if odd else "",
        description=" → ".join(turn.description for turn in working),
        main_problem=flagged.main_problem if odd or flagged.verdict in (BLOCK, REVIEW) else "",
        findings=list(dict.fromkeys(rule for turn in turns for rule in turn.findings)),
        path=tuple(label for label, _ in groupby(label for turn in turns for label in turn.path)),
        tool_calls=sum(turn.tool_calls for turn in turns),
        steps=[replace(step, number=number) for number, step in enumerate(steps, 1)],
    )


def _round_of(recorded: Iterable[object]) -> int | None:
    """Metadata is often sent as text, and a column of whole numbers with a gap in it comes as floats."""
    return next((int(found[1]) for one in recorded if (found := _ROUND.fullmatch(str(one)))), None)


def _type_of(facts: RunFacts, symptoms: dict[PathType, Symptom]) -> tuple[PathType | None, str]:
    """Giving up comes first, unless the run was cut off. Otherwise, the symptom on which it spent the most calls."""
    shown = [kind for kind, symptom in symptoms.items() if symptom.reason]
    if shown:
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


def _summaries(facts: RunFacts, odd: dict[int, str], findings: list[Finding]) -> Iterator[StepSummary]:
    """Neighbouring reads by different tools are different steps here, so that each tool answers for its own."""
    numbers = count(1)
    flagged = {finding.span_id: finding.rule for finding in reversed(findings)}
    for step in facts.steps:
        pairs = zip(step.calls, step.actions, strict=True)
        for label, group in groupby(pairs, lambda pair: label_of(facts, *pair)):
            calls, actions = zip(*group, strict=True)
            anomaly = next((flagged[one.span_id] for one in calls if one.span_id in flagged), "")
            anomaly = anomaly or ("failed" if any(one.step in facts.failed_calls for one in calls) else "")
            anomaly = anomaly or next((odd[one.step] for one in calls if one.step in odd), "")
            times = [call.seconds for call in calls]
            slowest = times.index(max(times))
            target = quote(actions[slowest].target, 80)
            yield StepSummary(next(numbers), calls[slowest].span_id, label, target, len(calls), sum(times), anomaly)
