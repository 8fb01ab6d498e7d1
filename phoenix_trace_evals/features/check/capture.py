"""What the pytest fixture gives: an agent's spans, and assertions on them."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
from opentelemetry import trace
from opentelemetry.sdk.trace import ReadableSpan, SpanLimits, TracerProvider
from opentelemetry.sdk.trace.sampling import ALWAYS_ON

from ... import golden
from ...engine.config import ConfigLike, load_config
from ...engine.rule import Rule
from ...engine.traces import Traces
from ...errors import ConfigError
from ...model.records import Trace
from ...output.report import report_lines
from ...privacy import quote
from ...spans.formats.otlp import span_row
from ...spans.tables import frame_of
from ..evaluation import Evaluation, Report

# The SDK's own limit of 128 drops the start of any long chat.
_MOST_ATTRIBUTES = 100_000


class Capture:
    """`config` is the nearest config file, until a test sets it to another file or a dict.

    `tracer_provider` is for instrumentors. It is also made the global provider if there is none.
    """

    def __init__(self) -> None:
        self.config: ConfigLike = None
        limits = SpanLimits(max_span_attributes=_MOST_ATTRIBUTES)
        self.tracer_provider = TracerProvider(ALWAYS_ON, shutdown_on_exit=False, span_limits=limits)
        self.tracer = self.tracer_provider.get_tracer(__name__)
        self._spans: list[ReadableSpan] = []
        if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
            trace.set_tracer_provider(self.tracer_provider)

    def add(self, span: ReadableSpan) -> None:
        self._spans.append(span)

    def clear(self) -> None:
        self._spans.clear()

    @property
    def spans(self) -> pd.DataFrame:
        """As a Phoenix span dataframe."""
        __tracebackhide__ = True
        if not self._spans:
            raise AssertionError("no span ended during this test: is the agent instrumented with OpenTelemetry?")
        return frame_of_spans(self._spans)

    def report(self, *, select: Sequence[str | Rule] | None = None, ignore: Sequence[str] = ()) -> Report:
        __tracebackhide__ = True
        return Evaluation(self.spans, self.config, select, ignore).report()

    def assert_passes(
        self,
        fail_on: str | None = None,
        *,
        ignore: Sequence[str] = (),
        max_rates: Mapping[str, float | str] | None = None,
        accepted: str | os.PathLike[str] | None = None,
    ) -> None:
        """The same gate as `trace-evals check`."""
        __tracebackhide__ = True
        report = self.report(ignore=ignore)
        gate = report.gate(fail_on, max_rates=max_rates, accepted=accepted)
        if not gate:
            raise _failure("; ".join([*gate.failures, *report.troubles]), report)

    def assert_clean(self, rule: str | Rule, *more: str | Rule) -> None:
        """These rules or families find nothing. A rule that is named must have checked every trace."""
        __tracebackhide__ = True
        report = self.report(select=[rule, *more])
        if len(report.findings):
            raise _failure(f"{', '.join(report.findings.rule.unique())} found a fault", report)
        named = [getattr(one, "name", one) for one in (rule, *more)]
        for skipped in report.not_checked[report.not_checked.rule.isin(named)].itertuples():
            raise _failure(f"{skipped.rule} could not check the run: {skipped.reason}", report)
        if report.troubles or not report.rules.checked.any():
            raise _failure("; ".join(report.troubles) or "no rule could check the run", report)

    def assert_finding(self, rule: str | Rule, match: str = "") -> None:
        """The rule finds something, with a message in which the regular expression `match` is found."""
        __tracebackhide__ = True
        report = self.report(select=[rule])
        if not any(re.search(match, message) for message in report.findings.message):
            raise _failure(f"{getattr(rule, 'name', rule)} found nothing" + f" like {match!r}" * bool(match), report)

    def assert_path(self, steps: Sequence[Any] | str | os.PathLike[str], **how: str) -> None:
        """Every trace, or with `scope="session"` every session, follows the steps or a golden file.

        `mode`, `on`, `scope` and `arguments` are `golden.expected`'s.
        """
        __tracebackhide__ = True
        if how and isinstance(steps, str | os.PathLike):
            raise ConfigError(f"a golden file says its own {' and '.join(how)}")
        path = golden.load(steps) if isinstance(steps, str | os.PathLike) else golden.expected(steps, **how)
        traces = Traces(self.spans, load_config(self.config))
        # The test's own database and HTTP calls may be traced too.
        runs = [one for one in traces if one.tool_calls or one.llm_calls] or list(traces)
        paths = path if isinstance(path, list) else [path]
        if is_session := any(one.scope == "session" for one in paths):
            runs = [traces[last] for last in dict.fromkeys(traces.session_of(run)[-1].trace_id for run in runs)]
        for run in runs:
            if reason := golden.mismatch(path, traces, run):
                raise AssertionError("\n".join([reason, "", *_call_lines(run, is_session)]))


def frame_of_spans(spans: Sequence[ReadableSpan]) -> pd.DataFrame:
    return frame_of([span_row(_as_otlp(span)) for span in spans])


def _as_otlp(span: ReadableSpan) -> dict[str, Any]:
    return {
        "traceId": span.context and trace.format_trace_id(span.context.trace_id),
        "spanId": span.context and trace.format_span_id(span.context.span_id),
        "parentSpanId": span.parent and trace.format_span_id(span.parent.span_id),
        "name": span.name,
        "startTimeUnixNano": span.start_time,
        "endTimeUnixNano": span.end_time,
        "status": {"code": span.status.status_code.name, "message": span.status.description},
        "attributes": _plain(span.attributes),
        "events": [
            {"name": event.name, "timeUnixNano": event.timestamp, "attributes": _plain(event.attributes)}
            for event in span.events
        ],
        "droppedAttributesCount": span.dropped_attributes,
        "droppedEventsCount": span.dropped_events,
    }


def _plain(attributes: Mapping[str, Any] | None) -> dict[str, Any]:
    return {key: list(value) if isinstance(value, tuple) else value for key, value in (attributes or {}).items()}


def _call_lines(run: Trace, is_session: bool) -> list[str]:
    made = [*run.earlier_calls, *run.tool_calls] if is_session else run.tool_calls
    calls = [f"  {quote(call.tool)} {quote(call.arguments)}{' failed' * call.failed}" for call in made]
    return ["Its calls:", *calls] if calls else ["It made no call."]


def _failure(reason: str, report: Report) -> AssertionError:
    return AssertionError("\n".join([reason, "", *report_lines(report, colour=False)]))
