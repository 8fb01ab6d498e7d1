"""Two runs side by side: what differs in their steps, effects, findings and totals."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from msgspec.structs import replace

from ...coding.records import Action
from ...conventions.chat import is_masked
from ...engine.hits import RANKS
from ...engine.report import RuleResults
from ...engine.runs import effects_of, session_task, united, worst
from ...engine.traces import Traces
from ...engine.verdict import BLOCK, CLEAN, HIT, REVIEW, UNCHECKED
from ...model.effects import EffectDiff, comparable
from ...model.needs import COST, LLM_CALLS, MESSAGES, OUTCOMES, TOKENS, TOOL_CALLS
from ...model.records import LlmCall, Retrieval, ToolCall, Trace, position_of
from ...output.document import DiffLine, Document, Medium
from ...output.result import Result
from ...spans.bulk import uncollected
from . import pair_view
from .differences import text_diff
from .incidental import Inputs
from .steps import ComparedCall, Timing, aligned_steps

# Each with what a trace must have recorded for it to be known. A sum over only some of its calls is no total.
METRICS = {"spans": 0, "tool_calls": TOOL_CALLS, "llm_calls": LLM_CALLS, "tokens": TOKENS, "cost": COST, "seconds": 0}
_CHANGES = ("new", "fixed", "unknown", "both")


def metrics_of(traces: Traces) -> pd.DataFrame:
    """A row a trace, with NaN for what is not known."""
    runs = traces.runs
    lacking = runs["absent"].to_numpy() | runs["lost"].to_numpy()
    return pd.DataFrame({name: np.where(lacking & needs, np.nan, runs[name]) for name, needs in METRICS.items()})


class ComparedRun:
    """One side of a pair: a trace, or the traces of a session, which are given in order."""

    def __init__(self, traces: Traces, report: RuleResults, trace_ids: list[str], label: str, url: str | None) -> None:
        turns = [traces[trace_id] for trace_id in trace_ids]
        rows = pd.Index(report.traces.trace_id).get_indexer(pd.Index(trace_ids))
        metrics = metrics_of(traces).iloc[rows]
        self.label, self.phoenix_url = label, url
        self.turns = len(turns)
        self.trace = _as_one_trace(turns)
        self.task = session_task(traces, turns[0]).name if len(turns) > 1 else traces.attempt(turns[0]).task
        self.system_prompt = traces.system_prompt(turns[0])
        self.metrics: dict[str, float] = metrics.sum(skipna=False).to_dict()
        self.effects = united(*(effects_of(traces, turn) for turn in turns))
        outcomes = [traces.attempt(turn).passed for turn in turns]
        self.passed = min((passed for passed in outcomes if passed is not None), default=None)
        self.verdict = worst(report.traces.verdict.iloc[rows])
        self.findings = [finding for trace_id in trace_ids for finding in report.findings_by_trace.get(trace_id, [])]
        by_rule = zip(report.plan.rules, report.outcomes[rows].T.tolist(), strict=True)
        # Each is `hit`, `clean`, or why the rule could not check the run.
        self.rule_results = {rule.name: CLEAN if CLEAN in results else results[0] for rule, results in by_rule}
        self.model = turns[0].model
        *timings, self.closing_timings = _timings(traces, turns, metrics.seconds)
        actions = [action for turn in turns for action in traces.actions_of(turn)]
        self.calls = list(map(partial(_compared_call, Inputs(self.trace)), self.trace.tool_calls, actions, timings))
        for before, call in pairwise(self.calls):
            call.batch = before.batch if _are_parallel(before, call) else before.batch + 1

    @property
    def answer(self) -> str | None:
        """None if it is masked, or was not recorded."""
        trace = self.trace
        is_unseen = is_masked(trace.answer) if trace.answer else (trace.absent | trace.lost) & MESSAGES
        return None if is_unseen else trace.answer


def _as_one_trace(turns: list[Trace]) -> Trace:
    """With all their calls and requests, and the last one's answer."""
    whole = replace(turns[-1], trace_id=turns[0].trace_id, context=turns[0].context, tool_calls=[], user_messages=[])
    for turn in turns:
        for step, call in enumerate(turn.tool_calls, len(whole.tool_calls)):
            whole.tool_calls.append(replace(call, step=step, turn=call.turn + len(whole.user_messages)))
        whole.user_messages += turn.user_messages
        whole.absent |= turn.absent
        whole.lost |= turn.lost
    return whole


def _timings(traces: Traces, turns: list[Trace], latencies: pd.Series) -> list[list[Timing]]:
    """For each tool call, the spans that led up to it and then its own. Last come those after the last call."""
    timings: list[list[Timing]] = [[]]
    starts, seconds = traces.tree.start, traces.tree.seconds
    for turn, elapsed in zip(turns, np.nan_to_num(latencies.cumsum() - latencies), strict=True):
        records: list[LlmCall | Retrieval | ToolCall] = [*turn.llm_calls, *turn.retrievals, *turn.tool_calls]
        for record in sorted(records, key=position_of):
            start = float((starts[record.position] - starts[turn.start]) / 1e6 + elapsed)
            if isinstance(record, ToolCall):
                timings[-1].append(Timing("tool", start, record.seconds))
                timings.append([])
            else:
                kind = "llm" if isinstance(record, LlmCall) else "retrieval"
                timings[-1].append(Timing(kind, start, float(seconds[record.position])))
    return timings


def _compared_call(inputs: Inputs, call: ToolCall, action: Action, timings: list[Timing]) -> ComparedCall:
    outcome = "failed" if action.failed else "unknown" if call.lacks(OUTCOMES) else "ok"
    return ComparedCall(call, action.action, outcome, timings, inputs)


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
    not_checked: str | None = None  # why the other trace was not
    was: str = ""  # its severity in A, if that was another


class Comparison(Result):
    """How run `b` differs from run `a`. `errors` maps each rule that raised to its exception.

    `first_divergence` is the row of `steps` at which they first differ in more than ids, clocks and inputs. In JSON, a
    step's `arguments` have the `name`, `a` and `b` of each that differs, and a diff's lines begin with `+`, `-` or a
    space.
    """

    def __init__(self, a: ComparedRun, b: ComparedRun) -> None:
        super().__init__()
        self.a, self.b = a, b
        with uncollected():
            self.aligned = aligned_steps(a.calls, b.calls)
        sides = {"A": a.trace, "B": b.trace}
        # Those that do not show whether they called any tool.
        self.blind_sides = [side for side, trace in sides.items() if (trace.absent | trace.lost) & TOOL_CALLS]
        if self.blind_sides:
            self.aligned = [replace(step, kind="unknown") for step in self.aligned]
        self.counts: Counter[str] = Counter(step.kind for step in self.aligned)
        self.first_divergence = next((row for row, step in enumerate(self.aligned) if step.diverges), None)

        findings = [*_findings(b, a, "b"), *(one for one in _findings(a, b, "a") if one.change != "both")]
        self.compared_findings = sorted(findings, key=lambda one: _CHANGES.index(one.change))

        old, new = comparable([a.effects, b.effects])
        called = {call.tool for call in a.trace.tool_calls}, {call.tool for call in b.trace.tool_calls}
        self.effect_diff = None if old is None or new is None or old == new else EffectDiff(old, new, called)
        self.changed = self.effect_diff is not None
        self.has_unknown_effects = old is None or new is None
        # With no rules to run, effects will do.
        self.is_inconclusive = b.verdict == UNCHECKED if b.rule_results else self.has_unknown_effects

    def document(self, medium: Medium) -> Document:
        return pair_view.document(self, medium)

    def json_fields(self) -> dict[str, Any]:
        return {"format": 1} | pair_view.as_json(self)

    @cached_property
    def steps(self) -> pd.DataFrame:
        """change, tool, a, b (the call's number in each trace), incidental, arguments (the names that differ)"""
        rows = []
        for step in self.aligned:
            numbers = [call and call.record.step + 1 for call in (step.a, step.b)]
            names = [argument.path for argument in step.arguments]
            rows.append((step.change, step.call.record.tool, *numbers, step.kind == "incidental", names))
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
        return pd.DataFrame(self.compared_findings, columns=ComparedFinding._fields).drop(columns="was")

    @property
    def effects(self) -> pd.DataFrame:
        """task, only_a, only_b, changes: one row if their effects differ"""
        return pair_view.effects_table([(self.a.task, self.effect_diff)] if self.effect_diff else [])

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

    @property
    def regressions(self) -> list[str]:
        """Each way in which `b` is worse, in words."""
        a, b, findings = self.a, self.b, self.compared_findings
        rules = sorted({finding.rule for finding in findings if _is_worse(finding) and not finding.record_only})
        has_lost_effect = self.effect_diff and self.effect_diff.is_loss and a.task == b.task
        was_right_to = b.passed or any(one.change == "fixed" and one.severity != "info" for one in findings)
        reasons = {
            "B failed a task that A passed": a.passed and b.passed is False,
            "B lost an effect that A had": has_lost_effect and not was_right_to,
            f"B has a new or more severe finding of {', '.join(rules)}": rules,
            "B's verdict is block, and A's review": not rules and a.verdict == REVIEW and b.verdict == BLOCK,
        }
        return [reason for reason, holds in reasons.items() if holds]

    @property
    def regressed(self) -> bool:
        return bool(self.regressions)


def _findings(run: ComparedRun, other: ComparedRun, side: Literal["a", "b"]) -> Iterator[ComparedFinding]:
    """A run's findings, set against the other's. Ids and wording differ, so they are matched by rule and tool."""
    their_severities: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
    for finding in other.findings:
        their_severities[finding.rule, finding.tool].add(finding.severity)
    for finding in run.findings:
        about = side, finding.rule, finding.severity, finding.message, finding.span_id, finding.record_only
        if theirs := their_severities[finding.rule, finding.tool]:
            was = "" if finding.severity in theirs else min(theirs, key=RANKS.__getitem__)
            yield ComparedFinding("both", *about, was=was)
        elif other.rule_results[finding.rule] in (HIT, CLEAN):
            yield ComparedFinding("new" if side == "b" else "fixed", *about)
        else:
            yield ComparedFinding("unknown", *about, not_checked=other.rule_results[finding.rule])


def _is_worse(finding: ComparedFinding) -> bool:
    if finding.was:
        return RANKS[finding.severity] < RANKS[finding.was]
    return finding.change == "new" and finding.severity != "info"
