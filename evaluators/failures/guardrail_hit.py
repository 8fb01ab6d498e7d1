import json
import re
from collections.abc import Iterator
from typing import Any

from openinference.semconv.trace import SpanAttributes

from phoenix_trace_evals import Hits, LlmCall, Severity, Traces, hits, quote, rule, undecided
from phoenix_trace_evals.conventions.chat import is_masked
from phoenix_trace_evals.patterns import regex
from phoenix_trace_evals.values import leaves

_TRIPPED_KEY = regex(r"(is_?|tripwire_?)?(triggered|tripped|blocked|flagged|violated|violation|unsafe)", re.I)
_PASSED_KEY = regex(r"(is_?|validation_?)?(passed|pass|allowed|safe|valid|ok)", re.I)
_OUTCOME_KEY = regex(r"|action|result|status|verdict|decision|outcome|label|结果|状态", re.I)
_TRIPPED = regex(
    r"\W*(guardrail[_ ])?(block(ed)?|fail(ed)?|flagged|reject(ed)?|den(y|ied)|unsafe|violation|triggered|intervened)\b"
    r"|\W*已?(拦截|拒绝|违规|不通过|未通过)",
    re.I,
)


@rule(Severity.WARNING)
def guardrail_hit(traces: Traces) -> Iterator[object]:
    """A guardrail tripped, or the model's provider filtered a reply.

    Why it matters: either someone is misusing the agent, or a guardrail is turning good requests away.
    Fix: read the input. If it was harmless, loosen the guardrail.
    Known limits: a guardrail's output is understood if it says `blocked`, `failed` or the like, or has a flag such as
    `tripwire_triggered` or `passed`. A bare `true` or a score could mean either, and is no hit.
    """
    for call in traces.records(LlmCall):
        if call.finish == "filtered":
            yield call, f"the provider stopped the reply ({quote(call.finish_reason)})"
    is_stopped = any("tripwire" in error.lower() for error in traces.errors.raised.values())
    if is_stopped or traces.tree.of_kind("GUARDRAIL").any():
        yield _of_guardrails(traces)


def _of_guardrails(traces: Traces) -> Hits:
    spans = traces.spans
    is_guard, is_stopped = spans.kind == "GUARDRAIL", spans.error.str.contains("tripwire", case=False)
    guards = spans[is_guard]
    outputs = traces.attribute(SpanAttributes.OUTPUT_VALUE, guards)
    guards = guards.assign(said=guards.error.mask(guards.error == "", outputs.map(_what_tripped)))
    tripped = guards[guards.said != ""]
    stopped = spans[is_stopped & ~spans.trace_id.isin(tripped.trace_id)].drop_duplicates("trace_id", keep="last")
    return (
        hits(tripped, "the guardrail {name} tripped ({said})")
        + hits(stopped, "a guardrail stopped {name} ({error})")
        + undecided(guards[outputs.map(is_masked).astype(bool)], "a guardrail's output is masked")
    )


def _what_tripped(output: Any) -> str:
    try:
        value = json.loads(output) if isinstance(output, str) else output
    except (ValueError, RecursionError):
        value = output
    for key, leaf in leaves(value):
        is_flag = _TRIPPED_KEY.fullmatch(key) if leaf is True else leaf is False and _PASSED_KEY.fullmatch(key)
        if is_flag or (isinstance(leaf, str) and _OUTCOME_KEY.fullmatch(key) and _TRIPPED.match(leaf)):
            return str(output)
    return ""
