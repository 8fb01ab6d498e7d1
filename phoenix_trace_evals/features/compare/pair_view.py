"""The result of comparing two runs, and how it reads."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby, islice
from typing import Any

from rapidfuzz.distance import Prefix

from ...model.effects import EffectDiff
from ...model.progress import state_after
from ...names_in_text import first_few
from ...output import document as doc
from ...output.document import Block, Diff, DiffLine, Medium, Section, Styled, Text, Tone, bold, code, dim, joined
from ...output.result import Result
from ...output.text import number, phoenix_link, plural, records
from ...privacy import quote, redact, redact_both, redact_value
from ...values import canonical, whole
from .differences import MISSING, text_diff
from .pair import ComparedRun, RunPair
from .steps import AlignedStep, ComparedCall, Difference, Timing

LABELS = {"tool_calls": "tool calls", "llm_calls": "LLM calls", "seconds": "latency"}
MOST_DIFF_LINES = 40

_SIGNS = {"same": " ", "changed": "~", "added": "+", "removed": "-", "unknown": "?", "incidental": "≈"}
_KEY = "+ only in B, - only in A, ~ changed, ≈ alike but for ids and inputs, ? masked. "
_TITLES = {"prompt": "System prompt", "task": "Task", "answer": "Answer"}
_TONES = {"removed": Tone.BAD, "added": Tone.GOOD, "changed": Tone.WARN, "new": Tone.BAD, "fixed": Tone.GOOD}
_BAR_TONES = {"llm": Tone.DIM, "retrieval": Tone.GOOD, "tool": Tone.INFO}
_WORKED = {"ok": "worked", "failed": "failed"}
_STEPS_AROUND = 2
_VALUE_SHOWN, _BEFORE_THE_DIFFERENCE = 70, 20
_MOST_STEP_LINES, _MOST_LINES_A_STEP, _MOST_FINDINGS = 120, 16, 30


class Comparison(RunPair, Result):
    """How run `b` differs from run `a`. `errors` maps each rule that raised to its exception.

    In JSON, a step's `arguments` have the `name`, `a` and `b` of each that differs, and a diff's lines begin with `+`,
    `-` or a space.
    """

    def document(self, medium: Medium) -> doc.Document:
        blocks: list[Block] = []
        if self.regressed:
            blocks.append((bold("Regression:", Tone.BAD), f" {'; '.join(self.regressions)}."))
        blocks += [self._effects(), Section("Steps", [self._totals(), *self.step_blocks(medium)])]
        blocks += self.finding_blocks()
        for name, title in _TITLES.items():
            blocks += [Section(title, [Diff(lines, MOST_DIFF_LINES)])] if (lines := self.diffs[name]) else []
        metrics = [
            [LABELS.get(name, name), amount(name, a), amount(name, b), shift(name, difference, a)]
            for name, a, b, difference in self.metrics.itertuples(index=False)
        ]
        return doc.Document(self.headline(), [*blocks, doc.Table(["", "A", "B", "B − A"], metrics)], [self.sides()])

    def headline(self) -> str:
        if sides := " and ".join(self.blind_sides):
            return f"The steps cannot be compared: {sides} may have calls that were not recorded"
        if (row := self.first_divergence) is not None:
            return f"First divergence at step {row + 1}: {_what_happened(self, row)}"
        if unknown := self.counts["unknown"]:
            return f"The same tools in the same order, but {plural(unknown, 'call')} cannot be compared: data is masked"
        calls = "The same calls" if self.aligned else "Neither run calls a tool"
        calls += ", but for ids and the values that each run was given" * bool(self.counts["incidental"])
        return calls + "; the answer differs" * bool(self.diffs["answer"])

    def sides(self) -> doc.Columns:
        entries = []
        for letter, run in (("A", self.a), ("B", self.b)):
            session = f"a session of {run.traces:,} traces from " * (run.traces > 1)
            outcome = {True: "passed its task", False: "failed its task", None: ""}[run.passed]
            facts = ", ".join(filter(None, [f"{session}trace {run.trace.trace_id}", quote(run.model, 60), outcome]))
            title = bold(letter), "  ", doc.level(run.verdict), f" {quote(run.label, 200)} ", dim(facts)
            entries.append(doc.ListItem(title, [doc.Link(url, "Open in Phoenix")] if (url := _link(run)) else []))
        return doc.Columns(entries)

    def _effects(self) -> Block:
        if self.effect_diff:
            changes = first_few([change.words() for change in self.effect_diff.changes], 6)
            return Section(f"B ends differently: it {changes}", [effect_lines(self.effect_diff)])
        if self.has_unknown_effects:
            return dim("Their effects cannot be compared, since not all their calls show.")
        return dim("Both runs have the same effects." if self.a.effects else "Neither run changes anything.")

    def _totals(self) -> str:
        names = {"incidental": "alike but for ids and inputs", "unknown": "not comparable"}
        parts = [f"{self.counts[kind]:,} {names.get(kind, kind)}" for kind in _SIGNS if self.counts[kind]]
        changes = [one.change for one in self.compared_findings]
        steps = plural(len(self.aligned), "step") + (f": {', '.join(parts)}" if parts else "")
        return f"{steps}; {plural(changes.count('new'), 'new finding')}, {changes.count('fixed')} fixed"

    def finding_blocks(self) -> Iterator[Block]:
        lines: list[Block] = []
        for one in self.compared_findings:
            label: str = one.change
            if label == "unknown":
                label = f"in {one.side.upper()}; {'B' if one.side == 'a' else 'A'} not checked"
            elif label == "both":
                before = self.severity_in_a(one)
                label = "in both" + f" ({before} in A)" * (before != one.severity)
            severity = Styled(one.severity, doc.tone_of(one.severity))
            rule = Styled(one.rule, bold=True, link=_link(getattr(self, one.side), one.span_id))
            title = joined(" ", [bold(label, _TONES.get(one.change, Tone.PLAIN)), severity, rule])
            lines.append(
                doc.ListItem((title, f": {one.message}", dim(f" ({one.not_checked})") if one.not_checked else ""))
            )
        if lines:
            yield Section("Findings", doc.at_most(_MOST_FINDINGS, lines, "finding"))

    def step_blocks(self, medium: Medium, anchor: str = "divergence") -> list[Block]:
        """Waterfalls in HTML, and elsewhere the lines of a patch."""
        if medium.is_html:
            return list(self._waterfalls(anchor))
        lines = self._step_lines()
        shown = list(islice(lines, _MOST_STEP_LINES))
        return [Diff([*shown, DiffLine("…", "and more; --html has them all")] if next(lines, None) else shown)]

    def _stretches(self) -> Iterator[tuple[str, list[int]]]:
        """The rows, in stretches. A long one with nothing to see has a title to fold it under."""
        with_findings = {one.span_id for one in self.compared_findings if one.change in ("new", "fixed")}
        shown: set[int] = set()
        for row, step in enumerate(self.aligned):
            if step.diverges or any(call.record.span_id in with_findings for call in (step.a, step.b) if call):
                shown.update(range(row - _STEPS_AROUND, row + _STEPS_AROUND + 1))
        for is_shown, group in groupby(range(len(self.aligned)), shown.__contains__):
            rows = list(group)
            unknown = sum(self.aligned[row].change == "unknown" for row in rows)
            news = f"{unknown:,} not comparable" if unknown else "no divergence"
            is_folded = not is_shown and len(rows) > 2 * _STEPS_AROUND
            yield f"steps {rows[0] + 1:,} to {rows[-1] + 1:,}: {news}" * is_folded, rows

    def _step_lines(self) -> Iterator[DiffLine]:
        width = len(str(len(self.aligned)))
        for folded, rows in self._stretches():
            if folded:
                yield DiffLine("…", folded)
                continue
            for row in rows:
                step, call = self.aligned[row], self.aligned[row].call
                text = f"{row + 1:>{width}} {_tool(call)} {_arguments(call, 80)}".rstrip()
                text += f"  ✗ {_failure(call)}" if call.outcome == "failed" and not step.outcome_differs else ""
                yield DiffLine(_SIGNS[step.kind], text + "  ← first divergence" * (row == self.first_divergence))
                for sign, detail in Diff(list(_details(step)), _MOST_LINES_A_STEP).shortened():
                    yield DiffLine(sign, " " * (width + 3) + detail)

    def _waterfalls(self, anchor: str) -> Iterator[Block]:
        """Each step of A beside the same step of B, with their spans on one scale of time."""
        longest = max((run.metrics["seconds"] for run in (self.a, self.b) if run.metrics["seconds"] > 0), default=0)
        a, b = _Lane(self.a, longest), _Lane(self.b, longest)

        def drawn(row: int) -> Block:
            step, is_first = self.aligned[row], row == self.first_divergence
            tone, details = _TONES.get(step.kind, Tone.PLAIN), list(_details(step))
            label = dim(f"{row + 1} "), Styled(_SIGNS[step.kind], tone, bold=True, hint=step.kind)
            below: list[Block] = [Diff(details)] if details else []
            if len(details) > (_MOST_LINES_A_STEP if is_first else 3):
                below = [Section("What differs", below, folded=True)]
            return doc.SideBySide(label, a.call(step.a), b.call(step.b), below, tone, anchor * is_first)

        for folded, rows in self._stretches():
            yield from [Section(folded, list(map(drawn, rows)), folded=True)] if folded else map(drawn, rows)
        yield doc.SideBySide("", a.answer(), b.answer())
        bars = Styled("■ LLM ", Tone.DIM), Styled("■ tool ", Tone.INFO), Styled("■ failed", Tone.BAD)
        scale = bars, dim(f", on one scale of {amount('seconds', longest)}.")
        yield dim(_KEY), scale if longest else dim("These traces do not record real times.")

    def json_fields(self) -> dict[str, Any]:
        return {"format": 1} | self.as_json()

    def as_json(self) -> dict[str, Any]:
        return {
            "kind": "traces",
            "summary": self.headline(),
            **{name: getattr(self, name) for name in ("regressed", "regressions", "changed", "effects")},
            "a": _run_json(self.a),
            "b": _run_json(self.b),
            "first_divergence": self.first_divergence,
            "steps": list(map(_step_json, self.aligned)),
            "metrics": [{key: whole(value) for key, value in row.items()} for row in records(self.metrics)],
            "findings": [one._asdict() for one in self.compared_findings],
            **{f"{name}_diff": diff_json(lines) for name, lines in self.diffs.items()},
        }


class _Lane:
    """One run's side of the waterfalls."""

    def __init__(self, run: ComparedRun, longest: float) -> None:
        self._run, self._longest = run, longest
        self._badges: dict[str | None, list[Text]] = {}
        for one in run.findings:
            badge = Styled(one.rule, doc.tone_of(one.severity), badge=True, hint=one.message)
            self._badges.setdefault(one.span_id, []).append(badge)

    def call(self, call: ComparedCall | None) -> list[Block]:
        if call is None:
            return []
        record, has_failed = call.record, call.outcome == "failed"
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
        def bar(kind: str, start: float, seconds: float) -> doc.Bar:
            tone = Tone.BAD if has_failed and kind == "tool" else _BAR_TONES[kind]
            return doc.Bar(start / self._longest, seconds / self._longest, tone, f"{kind}: {number(seconds)} s")

        return doc.Bars([bar(*one) for one in timings if one.seconds >= 0]) if self._longest else ""


def amount(metric: str, value: float) -> str:
    return (
        "unknown" if math.isnan(value) else {"cost": "${}", "seconds": "{} s"}.get(metric, "{}").format(number(value))
    )


def signed(text: str, value: float) -> str:
    return text if not text.strip("0.$ s%") else f"{'+' if value > 0 else '−'}{text}"


def shift(metric: str, difference: float, before: float = 0) -> str:
    """Also as a share of what it was `before`, if that is given."""
    if math.isnan(difference):
        return "–"
    share = (
        f", {signed(f'{abs(difference) / before:,.0%}', difference)}"
        if before and round(100 * difference / before)
        else ""
    )
    return signed(amount(metric, abs(difference)), difference) + share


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


def _what_happened(pair: RunPair, row: int) -> str:
    step = pair.aligned[row]
    name = _tool(step.call)
    if step.a and step.b:
        if real := [quote(one.path, 40) for one in step.arguments if not one.incidental]:
            return f"B calls {name} with a different {first_few(real, 3) or 'input'}"
        if step.outcome_differs:
            return f"{name} {_WORKED[step.a.outcome]} in A and {_WORKED[step.b.outcome]} in B"
        return f"{name} gives B a different result"
    calls, own, other = (pair.a.calls, "A", "B") if step.a else (pair.b.calls, "B", "A")
    before = calls[step.call.record.step - 1] if step.call.record.step else None
    if before and before.record.tool == step.call.record.tool and before.outcome == "failed":
        return f"{own} retries {name} after it failed, and {other} does not"
    if before and before.record.signature == step.call.record.signature and not before.is_masked:
        return f"{own} repeats {name}, and {other} does not"
    after = next(((one.a, one.b) for one in pair.aligned[row:] if one.a and one.b), ())
    if step.call.outcome == "failed" and {(_tool(call), call.outcome) for call in after} == {(name, "ok")}:
        return f"{own} retries {name} after it failed, and in {other} it works at once"
    instead = next((one for one in pair.aligned[row:] if (one.b if step.a else one.a)), None)
    if instead and not (instead.a and instead.b):
        return f"{own} calls {name} where {other} calls {_tool(instead.call)}"
    if any(call.record.tool == step.call.record.tool for call in (pair.b if step.a else pair.a).calls):
        return f"{own} calls {name} here, and {other} only at another step"
    return f"{own} calls {name}, and {other} does not"


def _details(step: AlignedStep) -> Iterator[DiffLine]:
    """What differs within a step."""
    for one in step.arguments:
        if not one.incidental:
            yield from _two_values(quote(one.path, 60) or "arguments", *one.shown())
    if step.a and step.b and step.outcome_differs:
        a, b = (_WORKED[call.outcome] + (f" ({why})" if (why := _failure(call)) else "") for call in (step.a, step.b))
        yield DiffLine(" ", f"outcome: {a} → {b}")
    if step.a and step.b and step.result_differs:
        yield from _two_values("result", *redact_both(state_after(step.a.record), state_after(step.b.record)), str)


def _two_values(name: str, a: Any, b: Any, as_text: Any = canonical) -> list[DiffLine]:
    """A diff if they have several lines. Otherwise both, from just before where they differ."""
    if isinstance(a, str) and isinstance(b, str) and "\n" in a + b and (lines := text_diff(a, b)):
        return [DiffLine(" ", f"{name}:"), *lines]
    a, b = ("(not given)" if value is MISSING else as_text(value) for value in (a, b))
    start = max(Prefix.similarity(a, b) - _BEFORE_THE_DIFFERENCE, 0) if max(len(a), len(b)) > _VALUE_SHOWN else 0
    stop = start + _VALUE_SHOWN
    a, b = ("…" * (start > 0) + text[start:stop] + "…" * (len(text) > stop) for text in (a, b))
    return [DiffLine(" ", f"{name}: {a} → {b}")]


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
        "incidental": step.incidental,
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
    given = {side: value for side, value in zip("ab", difference.shown(), strict=True) if value is not MISSING}
    return {"name": redact(difference.path), **given, "incidental": difference.incidental}
