"""What `calibrate` measures, gathered batch by batch, and how a threshold follows from a percentile."""

import math
from array import array
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import ROUND_CEILING, Context
from itertools import groupby
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
import pandas as pd

from ...engine.baseline import Key, Scope, Threshold
from ...engine.report import RuleResults
from ...engine.rule import Rule
from ...engine.traces import Traces
from ...model.needs import Needs
from ...model.records import ToolCall, Trace
from ...privacy import quote, redact
from .measurements import NAMED_KINDS

Numbers = npt.NDArray[np.float64]

_FAR_OUT = 5  # times the 75th percentile
_BAD_SPELL = 3  # times the median
_SPELL_TRACES = 9
_TWO_FIGURES = Context(prec=2, rounding=ROUND_CEILING)

STUCK_RULES = {"tool_loop", "retry_storm"}
TOO_FEW = "too few traces"

_TRIES_OF_A_WAIT = 3  # a loop in a trace that has such a wait may be that wait
_CONTENT = Needs.ARGUMENTS | Needs.RESULTS

_Timed = tuple[Scope, str, float, bool]  # a call's scope, name and seconds, and whether it failed


@dataclass(frozen=True, eq=False)
class Measure:
    """The threshold is `factor` times the percentile, and at least `margin` above it."""

    rule: str
    option: str
    percentile: int
    factor: float
    margin: float = 0
    stray: float | None = None  # nothing smaller is an outlier; None where large values are all taken as they come
    whole: bool = False
    only_loosens: bool = False  # the rule's default is as strict as makes sense

    def usual(self, values: Numbers) -> Numbers:
        """The values, which are in order of time, less the outliers and, for latencies, the bad spells.

        A slow path such as a cache miss is spread over the history, and stays. An outage is a stretch of it.
        """
        if self.stray is None or not len(values):
            return values
        median, upper = np.percentile(values, [50, 75])
        is_kept = values <= max(_FAR_OUT * upper, self.stray)
        slow = max(_BAD_SPELL * median, median + self.margin)
        if self.option == "max_seconds" and values.max() > slow:
            around = pd.Series(values).rolling(_SPELL_TRACES, center=True, min_periods=1).median().to_numpy()
            is_kept &= (values <= slow) | (around <= slow)
        kept: Numbers = values[is_kept]
        return kept

    def threshold(self, values: Numbers, traces: int) -> Threshold:
        observed = float(np.percentile(values, self.percentile))
        limit = round(max(self.factor * observed, observed + self.margin), 9)
        value = int(np.ceil(limit)) if self.whole else float(_TWO_FIGURES.create_decimal(str(limit)))
        shown = round(observed, 1) if observed >= 1000 else float(f"{observed:.4g}")
        return Threshold(value, value, traces=traces, **{f"p{self.percentile}": shown})


SPAN_SECONDS = Measure("slow_span", "max_seconds", 95, factor=2, margin=1, stray=10)
TRACE_SECONDS = Measure("slow_trace", "max_seconds", 95, factor=2, margin=5, stray=60)
CALLS = Measure("tool_overuse", "max_calls", 95, factor=2, margin=3, stray=20, whole=True)
SHELL_CALLS = Measure("tool_overuse", "max_shell_calls", 95, factor=2, margin=10, stray=100, whole=True)
REPEATS, POLLS = (
    Measure("tool_loop", option, 95, factor=1.5, stray=0, whole=True, only_loosens=True)
    for option in ("max_repeats", "max_polls")
)
PROMPT_TOKENS = Measure("prompt_spike", "p99_tokens", 99, factor=1, whole=True)  # the rule doubles it
TOKENS = Measure("token_budget", "max_tokens", 99, factor=2, margin=1000, whole=True)
COST = Measure("cost_budget", "max_cost", 99, factor=2, margin=0.01)

Subject = tuple[Measure, Scope, str]
Reading = tuple[Subject, Sequence[float]]

CALIBRATED = {measure.rule for measure in (SPAN_SECONDS, TRACE_SECONDS, CALLS, REPEATS, PROMPT_TOKENS, TOKENS, COST)}


@dataclass
class Samples:
    values: "array[float]" = field(default_factory=lambda: array("d"))
    times: "array[float]" = field(default_factory=lambda: array("d"))
    traces: int = 0
    usable: int = 0  # the traces that were not stuck, and in which such a call worked


class Learned(NamedTuple):
    thresholds: dict[Key, Threshold]
    set_aside: dict[Key, int]  # the traces that had no part in a threshold
    left_out: list[tuple[str, str, str, str, int, str]]  # a key with no threshold, its traces, and why


class History:
    def __init__(self) -> None:
        self.samples: defaultdict[Subject, Samples] = defaultdict(Samples)
        self.shells: set[str] = set()  # the tools that ran commands

    def add(self, traces: Traces, report: RuleResults) -> None:
        """`report` has the findings of `STUCK_RULES`."""
        spans = traces.spans
        agents = set(spans.position[(spans.kind == "TOOL") & spans.has_llm_below].tolist())
        named = spans[spans.kind.isin(NAMED_KINDS)]
        others: defaultdict[str, list[_Timed]] = defaultdict(list)
        for trace_id, name, seconds, error in named[["trace_id", "name", "seconds", "error"]].to_numpy().tolist():
            others[trace_id].append(("spans", name, seconds, bool(error)))
        times = traces.runs.start.to_numpy(dtype="datetime64[us]").view(np.int64).tolist()
        totals = traces.runs[["model", "seconds", "tokens", "cost"]].to_numpy().tolist()
        for trace, time, total in zip(traces, times, totals, strict=True):
            waits = list(_waits(traces, trace))
            found = {finding.rule for finding in report.findings_by_trace.get(trace.trace_id, ())}
            is_stuck = "retry_storm" in found or (
                "tool_loop" in found and all(tries < _TRIES_OF_A_WAIT for _, tries in waits)
            )
            self.shells.update(call.tool for call in trace.tool_calls if call.role == "shell")
            readings = (
                *_latencies(trace, agents, others[trace.trace_id]),
                *_repeats(traces, trace, waits),
                *_sizes(trace, *total),
            )
            for subject, values in readings:
                samples = self.samples[subject]
                samples.traces += 1
                if values and not is_stuck:
                    samples.usable += 1
                    samples.values.extend(values)
                    samples.times.extend([time] * len(values))

    def learn(self, rules: Mapping[str, Rule], fewest_traces: int) -> Learned:
        learned = Learned({}, {}, [])
        for (measure, scope, name), samples in self.samples.items():
            key = Key(measure.rule, measure.option, scope, name)
            usual = measure.usual(np.asarray(samples.values)[np.lexsort((samples.values, samples.times))])
            traces = samples.usable - (len(samples.values) - len(usual))
            default = rules[key.rule].defaults[key.option]
            if measure.only_loosens and (not traces or measure.threshold(usual, traces).value <= default):
                continue
            if reason := self._unfit(key) or (TOO_FEW if traces < fewest_traces else ""):
                learned.left_out.append((*key[:3], quote(name), traces, reason))
            else:
                learned.thresholds[key] = measure.threshold(usual, traces)
                learned.set_aside[key] = samples.traces - traces
        return learned

    def _unfit(self, key: Key) -> str:
        if not key.name:
            return "no model is named"
        if redact(key.name) != key.name or not key.name.isprintable():
            return "the name is not fit for a file"
        is_shell = key.rule == SPAN_SECONDS.rule and key.scope == "tools" and key.name in self.shells
        return "a shell's time depends on the command" if is_shell else ""


def _latencies(trace: Trace, agents: set[int], others: list[_Timed]) -> Iterator[Reading]:
    """The slowest call of each: one slow call is a hit, so a trace of fifty calls has fifty chances."""
    calls = others + [("models", call.model, call.seconds, call.failed) for call in trace.llm_calls]
    calls += [
        ("tools", call.tool, call.seconds, call.failed)
        for call in trace.tool_calls
        if call.role not in ("wait", "handoff") and not call.paused and call.position not in agents
    ]
    worked: dict[tuple[Scope, str], list[float]] = {}
    for scope, name, seconds, failed in calls:
        if seconds >= 0:
            worked.setdefault((scope, name), []).extend(() if failed else [seconds])
    for (scope, name), times in worked.items():
        yield (SPAN_SECONDS, scope, name), sorted(times)[-1:]


def _repeats(traces: Traces, trace: Trace, waits: list[tuple[ToolCall, int]]) -> Iterator[Reading]:
    by_tool: dict[str, list[ToolCall]] = {}
    for call in trace.tool_calls:
        by_tool.setdefault(call.tool, []).append(call)
    for tool, calls in by_tool.items():
        role = calls[-1].role
        yield (SHELL_CALLS if role == "shell" else CALLS, "tools", tool), [len(calls)]
        if any(call.lacks(_CONTENT) for call in calls):
            continue
        # A poll and the sleep after it are one cycle, whose finding names the sleep.
        own = [
            (tries, role in ("wait", "read") or traces.is_polling(call))
            for call, tries in waits
            if role == "wait" or call.tool == tool
        ]
        repeats = max((tries for tries, is_poll in own if not is_poll), default=1)
        polls = max((tries for tries, is_poll in own if is_poll), default=1)
        yield (REPEATS, "tools", tool), [repeats]
        yield (POLLS, "tools", tool), [polls]


def _waits(traces: Traces, trace: Trace) -> Iterator[tuple[ToolCall, int]]:
    """Calls that gave the same result several times in a row, and then a new one. A loop never gets a new one."""
    if not any(call.repeat > 1 for call in trace.tool_calls):
        return
    steps = [call for call in trace.tool_calls if call.role not in ("think", "wait")]
    for _, same in groupby(steps, lambda call: (call.signature, call.turn)):
        worked = [call for call in same if call.succeeded and not call.lacks(_CONTENT)]
        stretches = [list(calls) for _, calls in groupby(worked, traces.state_after)] if len(worked) > 2 else []
        yield from ((calls[0], len(calls)) for calls in stretches[:-1] if len(calls) > 1)


def _sizes(trace: Trace, model: str, seconds: float, tokens: float, cost: float) -> Iterator[Reading]:
    prompts: dict[str, list[float]] = {}
    for llm in trace.llm_calls:
        if llm.prompt_tokens > 0:
            prompts.setdefault(llm.model, []).append(llm.prompt_tokens)
    for name, sizes in prompts.items():
        yield (PROMPT_TOKENS, "models", name), sizes
    if seconds >= 0:
        idle = [call.seconds for call in trace.tool_calls if call.role == "wait" or call.paused or call.failed]
        idle += [llm.seconds for llm in trace.llm_calls if llm.failed]
        working = seconds - trace.waited - sum(time for time in idle if time > 0)
        yield (TRACE_SECONDS, "models", model), [max(working, 0)]
    for measure, total, need in ((TOKENS, tokens, Needs.TOKENS), (COST, cost, Needs.COST)):
        if 0 < total < math.inf and not (trace.absent | trace.lost) & int(need):
            yield (measure, "models", model), [total]
