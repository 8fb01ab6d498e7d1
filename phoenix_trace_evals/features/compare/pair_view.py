"""How the comparison of two runs reads, as a document and as JSON."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby, islice
from typing import TYPE_CHECKING, Any

import pandas as pd
from rapidfuzz.distance import Prefix

from ...model.effects import EffectDiff
from ...model.progress import state_after
from ...names_in_text import first_few
from ...output import document as doc
from ...output.document import Block, Diff, DiffLine, Medium, Section, Styled, Text, Tone, bold, code, dim, joined
from ...output.text import number, phoenix_link, plural, records
from ...privacy import quote, redact, redact_both, redact_value
from ...values import canonical, whole
from .differences import MISSING, text_diff
from .steps import AlignedStep, ComparedCall, Difference, Timing

if TYPE_CHECKING:
    from .pair import ComparedRun, Comparison

LABELS = {"tool_calls": "tool calls", "llm_calls": "LLM calls", "seconds": "latency"}
MOST_DIFF_LINES = 40

_SIGNS = {"same": " ", "changed": "~", "added": "+", "removed": "-", "unknown": "?", "incidental": "≈"}
_KEY = "+ only in B, - only in A, ~ changed, ≈ alike but for ids and inputs, ? masked. "
_TITLES = {"prompt": "System prompt", "task": "Task", "answer": "Answer"}
_TONES = {"removed": Tone.BAD, "added": Tone.GOOD, "changed": Tone.WARN, "new": Tone.BAD, "fixed": Tone.GOOD}
_UNITS = {"cost": "${}", "seconds": "{} s"}
_WORKED = {"ok": "worked", "failed": "failed"}
_STEPS_AROUND = 2
_LONGEST_VALUE = 70
_MOST_STEP_LINES = 120
_MOST_LINES_A_STEP = 16


def document(pair: Comparison, medium: Medium) -> doc.Document:
    blocks: list[Block] = []
    if pair.regressed:
        blocks.append((bold("Regression:", Tone.BAD), f" {'; '.join(pair.regressions)}."))
    blocks += [_effects(pair), Section("Steps", [_totals(pair), *step_blocks(pair, medium)]), *finding_blocks(pair)]
    blocks += [Section(_TITLES[name], [Diff(lines, MOST_DIFF_LINES)]) for name, lines in pair.diffs.items() if lines]
    metrics = [
        [LABELS.get(name, name), amount(name, a), amount(name, b), shift(name, difference, a)]
        for name, a, b, difference in pair.metrics.itertuples(index=False)
    ]
    return doc.Document(headline(pair), [*blocks, doc.Table(["", "A", "B", "B − A"], metrics)], [sides(pair)])


def headline(pair: Comparison) -> str:
    if blind := " and ".join(pair.blind_sides):
        return f"The steps cannot be compared: {blind} may have calls that were not recorded"
    if (row := pair.first_divergence) is not None:
        return f"First divergence at step {row + 1}: {_what_happened(pair, row)}"
    if unknown := pair.counts["unknown"]:
        return f"The same tools in the same order, but {plural(unknown, 'call')} cannot be compared: data is masked"
    text = "The same calls" if pair.aligned else "Neither run calls a tool"
    if pair.counts["incidental"]:
        text += ", but for ids and the values that each run was given"
    return f"{text}; the answer differs" if pair.diffs["answer"] else text


def sides(pair: Comparison) -> doc.Columns:
    entries = []
    for letter, run in (("A", pair.a), ("B", pair.b)):
        session = f"a session of {run.turns:,} traces from " if run.turns > 1 else ""
        outcome = {True: "passed its task", False: "failed its task", None: ""}[run.passed]
        facts = ", ".join(filter(None, [f"{session}trace {run.trace.trace_id}", quote(run.model, 60), outcome]))
        title = bold(letter), "  ", doc.level(run.verdict), f" {quote(run.label, 200)} ", dim(facts)
        entries.append(doc.ListItem(title, [doc.Link(url, "Open in Phoenix")] if (url := _link(run)) else []))
    return doc.Columns(entries)


def _effects(pair: Comparison) -> Block:
    if pair.effect_diff:
        changes = first_few([change.words() for change in pair.effect_diff.changes], 6)
        return Section(f"B ends differently: it {changes}", [effect_lines(pair.effect_diff)])
    if pair.has_unknown_effects:
        return dim("Their effects cannot be compared, since not all their calls show.")
    return dim("Both runs have the same effects." if pair.a.effects else "Neither run changes anything.")


def _totals(pair: Comparison) -> str:
    names = {"incidental": "alike but for ids and inputs", "unknown": "not comparable"}
    parts = [f"{pair.counts[kind]:,} {names.get(kind, kind)}" for kind in _SIGNS if pair.counts[kind]]
    changes = [finding.change for finding in pair.compared_findings]
    steps = plural(len(pair.aligned), "step") + (f": {', '.join(parts)}" if parts else "")
    return f"{steps}; {plural(changes.count('new'), 'new finding')}, {changes.count('fixed')} fixed"


def finding_blocks(pair: Comparison) -> Iterator[Block]:
    items: list[Block] = []
    for finding in pair.compared_findings:
        unchecked = "in A; B not checked" if finding.side == "a" else "in B; A not checked"
        both = f"in both ({finding.was} in A)" if finding.was else "in both"
        label = {"unknown": unchecked, "both": both}.get(finding.change, finding.change)
        severity = Styled(finding.severity, doc.tone_of(finding.severity))
        rule = Styled(finding.rule, bold=True, link=_link(pair.a if finding.side == "a" else pair.b, finding.span_id))
        title = joined(" ", [bold(label, _TONES.get(finding.change, Tone.PLAIN)), severity, rule])
        why = dim(f" ({finding.not_checked})") if finding.not_checked else ""
        items.append(doc.ListItem((title, f": {finding.message}", why)))
    if items:
        yield Section("Findings", doc.at_most(30, items, "finding"))


def step_blocks(pair: Comparison, medium: Medium, anchor: str = "divergence") -> list[Block]:
    """Waterfalls in HTML, and elsewhere the lines of a patch."""
    if medium.is_html:
        return list(_waterfalls(pair, anchor))
    lines = _step_lines(pair)
    shown = list(islice(lines, _MOST_STEP_LINES))
    return [Diff([*shown, DiffLine("…", "and more; --html has them all")] if next(lines, None) else shown)]


def _folds(pair: Comparison) -> Iterator[tuple[str | None, list[int]]]:
    """The steps' rows, in stretches. A long one with nothing to see has a title to fold it under."""
    with_findings = {finding.span_id for finding in pair.compared_findings if finding.change in ("new", "fixed")}
    shown: set[int] = set()
    for row, step in enumerate(pair.aligned):
        if step.diverges or any(call.record.span_id in with_findings for call in (step.a, step.b) if call):
            shown.update(range(row - _STEPS_AROUND, row + _STEPS_AROUND + 1))
    for is_shown, group in groupby(range(len(pair.aligned)), shown.__contains__):
        rows = list(group)
        unknown = sum(pair.aligned[row].kind == "unknown" for row in rows)
        news = f"{unknown:,} not comparable" if unknown else "no divergence"
        is_folded = not is_shown and len(rows) > 2 * _STEPS_AROUND
        yield f"steps {rows[0] + 1:,} to {rows[-1] + 1:,}: {news}" if is_folded else None, rows


def _step_lines(pair: Comparison) -> Iterator[DiffLine]:
    width = len(str(len(pair.aligned)))
    for title, rows in _folds(pair):
        if title:
            yield DiffLine("…", title)
            continue
        for row in rows:
            step = pair.aligned[row]
            text = f"{row + 1:>{width}} {_tool(step.call)} {_arguments(step.call, 80)}".rstrip()
            if step.call.outcome == "failed" and not step.outcome_differs:
                text += f"  ✗ {_failure(step.call)}"
            yield DiffLine(_SIGNS[step.kind], f"{text}  ← first divergence" if row == pair.first_divergence else text)
            for sign, detail in Diff(list(_details(step)), _MOST_LINES_A_STEP).shortened():
                yield DiffLine(sign, " " * (width + 3) + detail)


def _waterfalls(pair: Comparison, anchor: str) -> Iterator[Block]:
    """Each step of A beside the same step of B, with their spans on one scale of time."""
    longest = max((run.metrics["seconds"] for run in (pair.a, pair.b) if run.metrics["seconds"] > 0), default=0)
    a, b = _Lane(pair.a, longest), _Lane(pair.b, longest)

    def drawn(row: int) -> Block:
        step = pair.aligned[row]
        is_first = row == pair.first_divergence
        tone = _TONES.get(step.kind, Tone.PLAIN)
        label = dim(f"{row + 1} "), Styled(_SIGNS[step.kind], tone, bold=True, hint=step.kind)
        below: list[Block] = [Diff(details)] if (details := list(_details(step))) else []
        if len(details) > (_MOST_LINES_A_STEP if is_first else 3):
            below = [Section("What differs", below, folded=True)]
        return doc.SideBySide(label, a.call(step.a), b.call(step.b), below, tone, anchor if is_first else "")

    for title, rows in _folds(pair):
        yield from [Section(title, list(map(drawn, rows)), folded=True)] if title else map(drawn, rows)
    yield doc.SideBySide("", a.answer(), b.answer())
    bars = Styled("■ LLM ", Tone.DIM), Styled("■ tool ", Tone.INFO), Styled("■ failed", Tone.BAD)
    scale = bars, dim(f", on one scale of {amount('seconds', longest)}.")
    yield dim(_KEY), scale if longest else dim("These traces do not record real times.")


class _Lane:
    """One run's side of the waterfalls."""

    def __init__(self, run: ComparedRun, longest: float) -> None:
        self._run, self._longest = run, longest
        self._badges: dict[str | None, list[Text]] = {}
        for finding in run.findings:
            badge = Styled(finding.rule, doc.tone_of(finding.severity), badge=True, hint=finding.message)
            self._badges.setdefault(finding.span_id, []).append(badge)

    def call(self, call: ComparedCall | None) -> list[Block]:
        if call is None:
            return []
        record = call.record
        has_failed = call.outcome == "failed"
        name = Styled(_tool(call), bold=True, link=_link(self._run, record.span_id))
        time = dim(amount("seconds", record.seconds)) if record.seconds >= 0 else None
        return [
            (self._bars(call.timings, has_failed), joined(" ", [name, time, *self._badges.get(record.span_id, ())])),
            code(_arguments(call, 160), Tone.DIM),
            code(f"✗ {_failure(call)}", Tone.BAD) if has_failed else "",
        ]

    def answer(self) -> list[Block]:
        run = self._run
        title = joined(" ", [bold("answer"), *self._badges.get(run.trace.answer_span_id, ())])
        text = "(masked, or not recorded)" if run.answer is None else quote(run.answer, 160) or "(none)"
        return [(self._bars(run.closing_timings, has_failed=False), title), dim(text)]

    def _bars(self, timings: Sequence[Timing], has_failed: bool) -> Text:
        if not self._longest:
            return ""
        tones = {"llm": Tone.DIM, "retrieval": Tone.GOOD, "tool": Tone.BAD if has_failed else Tone.INFO}
        bars = [
            doc.Bar(start / self._longest, seconds / self._longest, tones[kind], f"{kind}: {number(seconds)} s")
            for kind, start, seconds in timings
            if seconds >= 0
        ]
        return doc.Bars(bars)


def amount(metric: str, value: float) -> str:
    return "unknown" if math.isnan(value) else _UNITS.get(metric, "{}").format(number(value))


def signed(text: str, value: float) -> str:
    """An amount with the value's sign, unless it was rounded to 0."""
    return text if not text.strip("0.$ s%") else f"{'+' if value > 0 else '−'}{text}"


def shift(metric: str, difference: float, before: float = 0) -> str:
    """A change in a metric, and its share of what the metric was `before`, if that is given."""
    if math.isnan(difference):
        return "–"
    text = signed(amount(metric, abs(difference)), difference)
    share = abs(difference) / before if before else 0
    return f"{text}, {signed(f'{share:,.0%}', difference)}" if round(100 * share) else text


def effects_table(diffs: Iterable[tuple[str, EffectDiff]]) -> pd.DataFrame:
    rows = [(task, *diff.shown(), [change.words() for change in diff.changes]) for task, diff in diffs]
    return pd.DataFrame(rows, columns=["task", "only_a", "only_b", "changes"])


def effect_lines(diff: EffectDiff) -> Diff:
    only_a, only_b = diff.shown(brief=True)
    return Diff([*(DiffLine("-", one) for one in only_a), *(DiffLine("+", one) for one in only_b)], MOST_DIFF_LINES)


def _link(run: ComparedRun, span_id: str | None = None) -> str | None:
    url = run.phoenix_url
    return url and phoenix_link(url, "spans" if span_id else "traces", span_id or run.trace.trace_id)


def _tool(call: ComparedCall) -> str:
    return quote(call.record.tool, 60)


def _arguments(call: ComparedCall, limit: int) -> str:
    if call.is_masked:
        return "(arguments not recorded)"
    return "" if call.record.args == {} else quote(call.record.arguments, limit)


def _failure(call: ComparedCall) -> str:
    return quote(call.record.error or call.record.result, 120) if call.outcome == "failed" else ""


def _what_happened(pair: Comparison, row: int) -> str:
    step, rest = pair.aligned[row], pair.aligned[row:]
    call, name = step.call, _tool(step.call)
    if step.a and step.b:
        if real := [quote(argument.path, 40) for argument in step.arguments if not argument.incidental]:
            return f"B calls {name} with a different {first_few(real, 3) or 'input'}"
        if step.outcome_differs:
            return f"{name} {_WORKED[step.a.outcome]} in A and {_WORKED[step.b.outcome]} in B"
        return f"{name} gives B a different result"
    # Only one of the runs made this call.
    caller, other = ("A", "B") if step.a else ("B", "A")
    calls, others_calls = (pair.a.calls, pair.b.calls) if step.a else (pair.b.calls, pair.a.calls)
    before = calls[call.record.step - 1] if call.record.step else None
    if before and before.record.tool == call.record.tool and before.outcome == "failed":
        return f"{caller} retries {name} after it failed, and {other} does not"
    if before and before.record.signature == call.record.signature and not before.is_masked:
        return f"{caller} repeats {name}, and {other} does not"
    next_pair = next(((later.a, later.b) for later in rest if later.a and later.b), ())
    if call.outcome == "failed" and {(_tool(paired), paired.outcome) for paired in next_pair} == {(name, "ok")}:
        return f"{caller} retries {name} after it failed, and in {other} it works at once"
    instead = next((later for later in rest if (later.b if step.a else later.a)), None)
    if instead and not (instead.a and instead.b):
        return f"{caller} calls {name} where {other} calls {_tool(instead.call)}"
    if any(theirs.record.tool == call.record.tool for theirs in others_calls):
        return f"{caller} calls {name} here, and {other} only at another step"
    return f"{caller} calls {name}, and {other} does not"


def _details(step: AlignedStep) -> Iterator[DiffLine]:
    """What differs within a step."""
    for argument in step.arguments:
        if not argument.incidental:
            yield from _two_values(quote(argument.path, 60) or "arguments", *argument.shown(), canonical)
    if step.a and step.b and step.outcome_differs:
        texts = [_WORKED[call.outcome] + (f" ({why})" if (why := _failure(call)) else "") for call in (step.a, step.b)]
        yield DiffLine(" ", f"outcome: {' → '.join(texts)}")
    if step.a and step.b and step.result_differs:
        yield from _two_values("result", *redact_both(state_after(step.a.record), state_after(step.b.record)), str)


def _two_values(name: str, a: Any, b: Any, as_text: Callable[[Any], str]) -> list[DiffLine]:
    """A diff if they have several lines. Otherwise both, from a little before where they differ if they are long."""
    if isinstance(a, str) and isinstance(b, str) and "\n" in a + b and (lines := text_diff(a, b)):
        return [DiffLine(" ", f"{name}:"), *lines]
    texts = ["(not given)" if value is MISSING else as_text(value) for value in (a, b)]
    if max(map(len, texts)) > _LONGEST_VALUE:
        start = max(Prefix.similarity(*texts) - 20, 0)
        stop = start + _LONGEST_VALUE
        texts = [("…" if start else "") + text[start:stop] + ("…" if len(text) > stop else "") for text in texts]
    return [DiffLine(" ", f"{name}: {' → '.join(texts)}")]


def as_json(pair: Comparison) -> dict[str, Any]:
    return {
        "kind": "traces",
        "summary": headline(pair),
        "regressed": pair.regressed,
        "regressions": pair.regressions,
        "changed": pair.changed,
        "effects": pair.effects,
        "a": _run_json(pair.a),
        "b": _run_json(pair.b),
        "first_divergence": pair.first_divergence,
        "steps": list(map(_step_json, pair.aligned)),
        "metrics": [{key: whole(value) for key, value in row.items()} for row in records(pair.metrics)],
        "findings": pair.findings,
        **{f"{name}_diff": diff_json(lines) for name, lines in pair.diffs.items()},
    }


def diff_json(lines: list[DiffLine] | None) -> list[str] | None:
    return None if lines is None else [f"{sign} {text}" for sign, text in lines]


def _run_json(run: ComparedRun) -> dict[str, Any]:
    return {
        "label": redact(run.label),
        "trace_id": run.trace.trace_id,
        "url": _link(run),
        "verdict": run.verdict,
        "passed": run.passed,
        "model": redact(run.model),
        "effects": None if run.effects is None else EffectDiff(run.effects, frozenset()).shown()[0],
    }


def _step_json(step: AlignedStep) -> dict[str, Any]:
    return {
        "change": step.change,
        "a": step.a and _call_json(step.a, with_result=step.result_differs),
        "b": step.b and _call_json(step.b, with_result=step.result_differs),
        "incidental": step.kind == "incidental",
        "arguments": list(map(_difference_json, step.arguments)),
        "outcome_differs": step.outcome_differs,
        "result_differs": step.result_differs,
    }


def _call_json(call: ComparedCall, *, with_result: bool) -> dict[str, Any]:
    record = call.record
    return {
        "number": record.step + 1,
        "tool": redact(record.tool),
        "arguments": None if call.is_masked else redact_value(record.args),
        "outcome": call.outcome,
        "error": _failure(call) or None,
        "seconds": record.seconds,
        "span_id": record.span_id,
    } | ({"result": redact(record.result)} if with_result else {})


def _difference_json(difference: Difference) -> dict[str, Any]:
    values = {side: value for side, value in zip("ab", difference.shown(), strict=True) if value is not MISSING}
    return {"name": redact(difference.path), **values, "incidental": difference.incidental}
