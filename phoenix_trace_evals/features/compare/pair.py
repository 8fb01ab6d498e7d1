"""Two runs side by side: what differs in their steps, effects, findings and totals."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from msgspec.structs import replace

from ...conventions.chat import is_masked
from ...engine.hits import RANKS
from ...engine.report import RuleResults
from ...engine.runs import effects_of, session_task, united, worst
from ...engine.traces import Traces
from ...engine.verdict import BLOCK, CLEAN, HIT, REVIEW, UNCHECKED
from ...model.effects import EffectDiff, comparable
from ...model.needs import COST, LLM_CALLS, MESSAGES, OUTCOMES, TOKENS, TOOL_CALLS
from ...model.records import LlmCall, Retrieval, ToolCall, Trace, position_of
from ...output.document import DiffLine
from ...spans.bulk import uncollected
from .differences import text_diff
from .incidental import Inputs
from .steps import ComparedCall, Timing, aligned_steps

# Each with what a trace must have recorded for it to be known. A sum over only some of its calls is no total.
METRICS = {"spans": 0, "tool_calls": TOOL_CALLS, "llm_calls": LLM_CALLS, "tokens": TOKENS, "cost": COST, "seconds": 0}


def metrics_of(traces: Traces) -> pd.DataFrame:
    """A row a trace, with NaN for what is not known."""
    runs = traces.runs
    lacking = runs["absent"].to_numpy() | runs["lost"].to_numpy()
    return pd.DataFrame({name: np.where(lacking & needs, np.nan, runs[name]) for name, needs in METRICS.items()})


class ComparedRun:
    """One trace, or a session's, which are given in order."""

    def __init__(self, traces: Traces, report: RuleResults, trace_ids: list[str], label: str, url: str | None) -> None:
        turns = [traces[trace_id] for trace_id in trace_ids]
        rows = pd.Index(traces.runs.trace_id).get_indexer(pd.Index(trace_ids))
        metrics = metrics_of(traces).iloc[rows]
        self.label, self.phoenix_url, self.traces = label, url, len(turns)
        self.task = session_task(traces, turns[0]).name if len(turns) > 1 else traces.attempt(turns[0]).task
        self.model: str = traces.runs.model.iloc[rows[0]]
        self.system_prompt = traces.system_prompt(turns[0])
        self.metrics: dict[str, float] = metrics.sum(skipna=False).to_dict()
        self.effects = united(*(effects_of(traces, trace) for trace in turns))
        self.passed = min((passed for one in turns if (passed := traces.attempt(one).passed) is not None), default=None)
        self.verdict = worst(report.traces.verdict.iloc[rows])
        self.findings = [one for trace_id in trace_ids for one in report.findings_by_trace.get(trace_id, [])]
        by_rule = zip(report.plan.rules, report.outcomes[rows].T.tolist(), strict=True)
        # Each is `hit`, `clean`, or why the rule could not check the run.
        self.rule_results = {rule.name: CLEAN if CLEAN in own else own[0] for rule, own in by_rule}

        # All the turns' calls and requests, as if they were one trace.
        self.trace = replace(
            turns[-1], trace_id=trace_ids[0], context=turns[0].context, tool_calls=[], user_messages=[]
        )
        self.calls: list[ComparedCall] = []
        self.closing_timings: list[Timing] = []  # of what came after the last call
        for trace, offset in zip(turns, np.nan_to_num(metrics.seconds.cumsum() - metrics.seconds), strict=True):
            self._add_turn(traces, trace, offset)
        for before, call in pairwise(self.calls):
            call.batch = before.batch + (not _are_parallel(before, call))

    def _add_turn(self, traces: Traces, trace: Trace, offset: float) -> None:
        whole, spans = self.trace, traces.spans.iloc[trace.start : trace.stop]
        starts = ((spans.start - spans.start.iloc[0]) / pd.Timedelta(seconds=1) + offset).tolist()
        seconds, actions = spans.seconds.tolist(), iter(traces.actions_of(trace))
        records: list[LlmCall | Retrieval | ToolCall] = [*trace.llm_calls, *trace.retrievals, *trace.tool_calls]
        for one in sorted(records, key=position_of):
            at = one.position - trace.start
            if not isinstance(one, ToolCall):
                kind = "llm" if isinstance(one, LlmCall) else "retrieval"
                self.closing_timings.append(Timing(kind, starts[at], seconds[at]))
                continue
            action, timings = next(actions), [*self.closing_timings, Timing("tool", starts[at], one.seconds)]
            outcome = "failed" if action.failed else "unknown" if one.lacks(OUTCOMES) else "ok"
            whole.tool_calls.append(replace(one, step=len(self.calls), turn=one.turn + len(whole.user_messages)))
            self.calls.append(ComparedCall(whole.tool_calls[-1], action.action, outcome, timings))
            self.closing_timings = []
        whole.user_messages += trace.user_messages
        whole.absent, whole.lost = whole.absent | trace.absent, whole.lost | trace.lost

    @property
    def answer(self) -> str | None:
        """None if it is masked, or was not recorded."""
        trace = self.trace
        is_unseen = is_masked(trace.answer) if trace.answer else (trace.absent | trace.lost) & MESSAGES
        return None if is_unseen else trace.answer


def _are_parallel(before: ComparedCall, call: ComparedCall) -> bool:
    """One reply asked for both or, where no reply is recorded, they overlap in time."""
    if call.record.asked_at >= 0:
        return call.record.asked_at == before.record.asked_at
    first, second = before.timings[-1], call.timings[-1]
    return second.start + 1e-7 < first.start + first.seconds and call.record.nested == before.record.nested


class ComparedFinding(NamedTuple):
    change: Literal["new", "fixed", "both", "unknown"]  # `unknown` if the other trace was not checked
    side: Literal["a", "b"]
    rule: str
    severity: str
    message: str
    span_id: str
    record_only: bool
    not_checked: str | None  # why the other trace was not


class RunPair:
    """`first_divergence` is the row of `steps` at which they first differ in more than ids, clocks and inputs."""

    def __init__(self, a: ComparedRun, b: ComparedRun) -> None:
        super().__init__()
        self.a, self.b = a, b
        with uncollected():
            self.aligned = aligned_steps(a.calls, b.calls, Inputs(a.trace, b.trace))
        sides = {"A": a.trace, "B": b.trace}
        # Those that do not show whether they called any tool.
        self.blind_sides = [side for side, trace in sides.items() if (trace.absent | trace.lost) & TOOL_CALLS]
        for step in self.aligned if self.blind_sides else ():
            step.change = "unknown"
        self.counts = Counter(step.kind for step in self.aligned)
        self.first_divergence = next((row for row, step in enumerate(self.aligned) if step.diverges), None)

        found = [*_findings(b, a, "b"), *(one for one in _findings(a, b, "a") if one.change != "both")]
        self.compared_findings = sorted(found, key=lambda one: ("new", "fixed", "unknown", "both").index(one.change))

        old, new = comparable([a.effects, b.effects])
        called = {call.tool for call in a.trace.tool_calls}, {call.tool for call in b.trace.tool_calls}
        self.effect_diff = None if old is None or new is None or old == new else EffectDiff(old, new, called)
        self.changed = self.effect_diff is not None
        self.has_unknown_effects = old is None or new is None
        # With no rules to run, effects will do.
        self.is_inconclusive = b.verdict == UNCHECKED if b.rule_results else self.has_unknown_effects

    @cached_property
    def steps(self) -> pd.DataFrame:
        """change, tool, a, b (the call's number in each trace), incidental, arguments (the names that differ)"""
        rows = []
        for step in self.aligned:
            a, b = (call and call.record.step + 1 for call in (step.a, step.b))
            rows.append(
                (step.change, step.call.record.tool, a, b, step.incidental, [one.path for one in step.arguments])
            )
        table = pd.DataFrame(rows, columns=["change", "tool", "a", "b", "incidental", "arguments"])
        return table.astype({"a": "Int64", "b": "Int64"})

    @cached_property
    def metrics(self) -> pd.DataFrame:
        """name, a, b, difference. What a trace does not record is NaN."""
        rows = [(name, self.a.metrics[name], self.b.metrics[name]) for name in METRICS]
        table = pd.DataFrame(rows, columns=["name", "a", "b"])
        return table.assign(difference=table.b - table.a)

    @cached_property
    def findings(self) -> pd.DataFrame:
        """change, side, rule, severity, message, span_id, record_only, not_checked"""
        return pd.DataFrame(self.compared_findings, columns=ComparedFinding._fields)

    @property
    def effects(self) -> pd.DataFrame:
        """task, only_a, only_b, changes: one row if their effects differ"""
        return effects_table([(self.a.task, self.effect_diff)] if self.effect_diff else [])

    @cached_property
    def diffs(self) -> dict[str, list[DiffLine] | None]:
        """Of the `prompt`, the `task` and the `answer`: empty if they are equal, and None if either is not known."""
        a, b = self.a, self.b
        texts = {
            "prompt": (a.system_prompt, b.system_prompt),
            "task": (a.trace.task or None, b.trace.task or None),
            "answer": (a.answer, b.answer),
        }
        return {
            name: None if old is None or new is None or is_masked(old) or is_masked(new) else text_diff(old, new)
            for name, (old, new) in texts.items()
        }

    def severity_in_a(self, finding: ComparedFinding) -> str:
        """Of the same rule's findings about the same tool: this one's own if A has that too, or else the worst."""
        tools = {one.tool for one in self.b.findings if (one.rule, one.span_id) == (finding.rule, finding.span_id)}
        severities = {one.severity for one in self.a.findings if one.rule == finding.rule and one.tool in tools}
        return finding.severity if finding.severity in severities else min(severities, key=RANKS.__getitem__)

    def _is_worse(self, finding: ComparedFinding) -> bool:
        if finding.change == "both":
            return RANKS[finding.severity] < RANKS[self.severity_in_a(finding)]
        return finding.change == "new" and finding.severity != "info"

    @property
    def regressions(self) -> list[str]:
        """Each way in which `b` is worse, in words."""
        a, b, findings = self.a, self.b, self.compared_findings
        rules = sorted({one.rule for one in findings if not one.record_only and self._is_worse(one)})
        has_lost_effect = self.effect_diff and self.effect_diff.is_loss and a.task == b.task
        was_right_to = b.passed or any(one.change == "fixed" and one.severity != "info" for one in findings)
        reasons = {
            "B failed a task that A passed": (a.passed, b.passed) == (True, False),
            "B lost an effect that A had": has_lost_effect and not was_right_to,
            f"B has a new or more severe finding of {', '.join(rules)}": rules,
            "B's verdict is block, and A's review": not rules and (a.verdict, b.verdict) == (REVIEW, BLOCK),
        }
        return [reason for reason, holds in reasons.items() if holds]

    @property
    def regressed(self) -> bool:
        return bool(self.regressions)


def effects_table(diffs: Iterable[tuple[str, EffectDiff]]) -> pd.DataFrame:
    rows = [(task, *diff.shown(), [change.words() for change in diff.changes]) for task, diff in diffs]
    return pd.DataFrame(rows, columns=["task", "only_a", "only_b", "changes"])


def _findings(run: ComparedRun, other: ComparedRun, side: Literal["a", "b"]) -> Iterator[ComparedFinding]:
    """Ids and wording differ from run to run, so findings are matched by rule and tool."""
    theirs = {(one.rule, one.tool) for one in other.findings}
    for one in run.findings:
        result = other.rule_results[one.rule]
        about = side, one.rule, one.severity, one.message, one.span_id, one.record_only
        if (one.rule, one.tool) in theirs:
            yield ComparedFinding("both", *about, None)
        elif result in (HIT, CLEAN):
            yield ComparedFinding("new" if side == "b" else "fixed", *about, None)
        else:
            yield ComparedFinding("unknown", *about, result)
