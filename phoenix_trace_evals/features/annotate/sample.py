"""A project too large to do whole: a uniform share of its traces, and those of the rest that look bad."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property

import pandas as pd
from openinference.semconv.trace import SpanAttributes

from ...engine.plan import Plan
from ...engine.runner import each_batch
from ...errors import ConfigError
from ...server.connection import Project
from ...server.schema import Annotation, Results
from ...server.sessions import SessionIndex, members
from ...server.span_query import FIELDS, SpanQuery
from ...spans import names
from ...spans.sampling import in_sample
from ...values import leaves
from ..evaluation import Report

# These can tell from a few spans of a trace.
_SCREENING_RULES = ("guardrail_hit", "slow_span", "slow_trace")
# The least of their limits where none is configured.
_SLOW_SECONDS = 60
# Each word costs Phoenix a pass over every tool result. Older servers match case, so first letters are left out.
_FAILURE_WORDS = ("rror", "ail", "xception", "imed out", "false")
_USUAL_FINISHES = ["stop", "STOP", "end_turn", "tool_calls", "tool_use"]
_NAMING = (SpanAttributes.TOOL_NAME, SpanAttributes.LLM_MODEL_NAME)
_TELLING = (*_NAMING, SpanAttributes.OUTPUT_VALUE, SpanAttributes.LLM_FINISH_REASON)


@dataclass(frozen=True)
class Sample:
    share: float

    @classmethod
    def of(cls, share: float | None) -> "Sample | None":
        if share is not None and not 0 < share <= 1:
            raise ConfigError(f"a sample is a share above 0 and up to 1, such as 0.1 for a tenth, not {share:g}")
        return None if share is None else cls(share)

    def divide(
        self, project: Project, plan: Plan, trace_ids: Sequence[str], verdicts: Mapping[str, Annotation]
    ) -> tuple[set[str], set[str]]:
        """The traces that are in the sample, and those that are passed over. A session goes as a whole."""
        new = [trace_id for trace_id in trace_ids if trace_id not in verdicts]
        sessions = {trace_id: Results.stored_in(row).session for trace_id, row in verdicts.items()}
        sessions |= {
            member.trace_id: key for key, member in members(project, new if _has_sessions(project, new) else ())
        }
        units = {trace_id: sessions.get(trace_id) or trace_id for trace_id in trace_ids}
        sampled = {trace_id for trace_id, unit in units.items() if in_sample(unit, self.share)}
        rest = set(new) - sampled
        taken = {units[one] for one in (*verdicts, *(_looking_bad(SpanQuery(project), plan, rest) if rest else ()))}
        return sampled, {trace_id for trace_id in rest if units[trace_id] not in taken}


def _has_sessions(project: Project, trace_ids: Sequence[str]) -> bool:
    """Reading every span's attributes is slow, so where Phoenix lists no session only some traces are tried."""
    return SessionIndex(project).lists_any or any(members(project, trace_ids[:: max(len(trace_ids) // 50, 1)]))


def _looking_bad(query: SpanQuery, plan: Plan, trace_ids: set[str]) -> set[str]:
    """Phoenix picks the spans that might be at fault, and the model and rules decide from those alone."""
    screening = dataclasses.replace(plan, rules=[one for one in plan.rules if one.name in _SCREENING_RULES])
    bad: set[str] = set()
    # A calibrated limit can make many spans suspect, so those come without their output.
    for condition, attributes in ((_may_have_failed(plan), _TELLING), (_may_be_slow(screening), _NAMING)):
        fields = [*FIELDS, *(names.PREFIX + key for key in attributes)]
        for spans in query.of_traces(fields, trace_ids, condition):
            bad.update(spans[names.TRACE_ID][spans[names.STATUS] == "ERROR"])
            for traces, report in each_batch(screening, [spans[~spans[names.TRACE_ID].isin(bad)]]):
                calls = traces.tool_calls
                bad.update(calls.trace_id[calls.failed], report.findings_by_trace)
    return bad


def _may_have_failed(plan: Plan) -> str:
    says_failed = " or ".join(f"{word!r} in {SpanAttributes.OUTPUT_VALUE}" for word in _FAILURE_WORDS)
    has_own_failures = any(tool.failure or tool.success for tool in plan.config.tools.values())
    conditions = [
        "status_code == 'ERROR'",
        "span_kind == 'GUARDRAIL'",
        f"span_kind == 'LLM' and {SpanAttributes.LLM_FINISH_REASON} not in {_USUAL_FINISHES}",
        "span_kind == 'TOOL'" + ("" if has_own_failures else f" and ({says_failed})"),
    ]
    return " or ".join(f"({condition})" for condition in conditions)


def _may_be_slow(screening: Plan) -> str:
    """Every number among these rules' options is a limit in seconds."""
    options = leaves([[one.options, one.by_tool, one.by_model] for one in screening.rules])
    least = min([_SLOW_SECONDS, *(value for _, value in options if isinstance(value, int | float))])
    return f"latency_ms >= {int(least * 1000)}"


class SampledReport(Report):
    """It lists every trace that was evaluated, but its rates come only from those that `traces.scored` marks."""

    @cached_property
    def rules(self) -> pd.DataFrame:
        return self._uniform.rules

    def hit_rates(self, every: str | timedelta = "1h") -> pd.DataFrame:
        return self._uniform.hit_rates(every)

    @cached_property
    def _uniform(self) -> Report:
        kept = self.traces.scored.to_numpy(dtype=bool)
        traces = self.traces[kept].reset_index(drop=True)
        return Report(self.plan, traces, self.grid.rows(kept), self.unset)
