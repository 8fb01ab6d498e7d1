"""The result of comparing two groups of runs, and how it reads."""

import math
import shlex
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import groupby
from typing import Any

import pandas as pd

from ...output import document as doc
from ...output.document import Block, CodeBlock, Diff, DiffLine, Medium, Section, Styled, Text, Tone, bold, dim
from ...output.result import Result
from ...output.text import number, percent, period, plural
from ...privacy import quote
from .groups import Group, Groups, Measured
from .pair import effects_table
from .pair_view import LABELS, MOST_DIFF_LINES, Comparison, amount, diff_json, effect_lines, shift, signed
from .statistics import Interval

_MOST_TASKS = {Medium.TERMINAL: 40, Medium.MARKDOWN: 20, Medium.NOTEBOOK: 20, Medium.PAGE: 100}
_NAMES = LABELS | {"passed": "pass rate", "flagged": "any error or warning"}
_OPENINGS = {"regressed": "Regression", "improved": "Improvement", "changed": "Change"}
_TONES = {"regressed": Tone.BAD, "worse": Tone.BAD, "improved": Tone.GOOD, "better": Tone.GOOD}


class GroupComparison(Groups, Result):
    """How group `b` differs from group `a`.

    `pair` is the `Comparison` of the two runs that best show the first of the `changes`, and `command` opens it.
    `errors` maps each rule that raised to its exception.
    """

    def __init__(self, a: Group, b: Group, notes: Sequence[str], options: Sequence[str]) -> None:
        super().__init__(a, b)
        self._options, example = options, self.example()
        self.notes += notes
        self.pair = next(iter(self._pairs([example])), None) if example else None
        self.command = self._command(example) if example else None
        if example and not self.pair:
            ids = " and ".join(self.runs.trace_ids[list(example)])
            self.notes.append(f"the traces that show it best are {ids}, but they could not be read a second time")

    def _pairs(self, rows: Sequence[tuple[int, int]]) -> list[Comparison]:
        """Of rows of `runs`. A source that holds both groups is read once."""
        runs = self.runs.iloc[[pair[side] for side in (0, 1) for pair in rows]]
        runs = runs.assign(label=[self.groups[in_b].label for in_b in runs.in_b])
        a, b = (group.summaries for group in self.groups)
        whole = a.whole(runs) if a is b else [*a.whole(runs[~runs.in_b]), *b.whole(runs[runs.in_b])]
        return list(map(Comparison, whole, whole[len(rows) :])) if len(whole) == len(runs) else []

    def _command(self, rows: tuple[int, int]) -> str | None:
        given = [group.summaries.argument(self.runs.iloc[row]) for group, row in zip(self.groups, rows, strict=True)]
        return shlex.join(["trace-evals", "compare", *given, *self._options]) if all(given) else None

    @cached_property
    def effects(self) -> pd.DataFrame:
        """task, only_a, only_b, changes, command: a row for each shared task whose usual effects differ"""
        table = effects_table((one.task, one.diff) for one in self.tasks.changed)
        return table.assign(command=pd.Series([self._command(one.rows) for one in self.tasks.changed], dtype=object))

    def json_fields(self) -> dict[str, Any]:
        names = ("verdict", "regressed", "changed", "lost_effects", "paired", "shared_tasks", "command")
        return {
            "format": 1,
            "kind": "groups",
            "summary": self._headline(),
            "a": self.a._asdict(),
            "b": self.b._asdict(),
            **{name: getattr(self, name) for name in (*names, "effects", "changes", "rules", "metrics", "tools")},
            "prompt_diff": diff_json(self.prompt_diff),
            "pair": self.pair and self.pair.as_json(),
        }

    def document(self, medium: Medium) -> doc.Document:
        names = " and ".join(dict.fromkeys(quote(group.summaries.name, 200) for group in self.groups))
        source: list[Block] = [dim(f"Source: {names}{period(self.runs.start[self.runs.timed])}")]
        for letter, side in (("A", self.a), ("B", self.b)):
            size = f"{plural(side.runs, 'run')} of {plural(side.tasks, 'task')}"
            source.append((bold(letter), f"  {quote(side.label, 200)} ", dim(f"({size})")))
        blocks = [*self._effects(medium), _table("More than noise", self.moved), dim(self._method())]
        if self.prompt_diff:
            blocks.append(Section("System prompt", [Diff(self.prompt_diff, MOST_DIFF_LINES)]))
        if self.pair:
            blocks.append(Section("Two runs that show it", _pair_blocks(self.pair, self.command, medium)))
        headline = Styled(self._headline(), _TONES.get(self.verdict, Tone.PLAIN))
        return doc.Document(headline, [*blocks, *self._unchanged(medium)], source)

    def _headline(self) -> str:
        if self.verdict == "too_few_runs":
            return f"Too few {'runs' if self.paired else 'tasks'} to tell a change from noise"
        caveat = ", but too few runs could be checked" if self.is_inconclusive and not self.regressed else ""
        if self.verdict == "no_change":
            return f"No change is more than noise{caveat}"
        parts = [self._ending()] if self.changed else []
        if self.lost_effects and not self.reason:
            parts.append("B lost effects more often than noise explains")
        elif self.reason or not parts:
            parts.append(_move(self.reason or self.moved[0]))
        return f"{_OPENINGS[self.verdict]}: {'; '.join(parts)}{caveat}"

    def _ending(self) -> str:
        count = len(self.tasks.changed)
        return f"{count:,} of {plural(self.tasks.compared, 'task')} now end{'s' * (count == 1)} differently"

    def _effects(self, medium: Medium) -> Iterator[Block]:
        """By kind of change. On a page each task opens on its pair of runs, and elsewhere the first of a kind."""
        changed = self.tasks.changed
        if not changed:
            yield from [dim(f"No task ends differently, of the {self.tasks.compared:,} compared.")] * self.paired
            return
        shown = changed[: _MOST_TASKS[medium]]
        pairs = iter(self._pairs([one.rows for one in shown]) if medium.is_html else ())
        kinds: list[Block] = []
        for kind, group in groupby(shown, lambda one: one.kind):
            tasks = list(group)
            blocks: list[Block] = []
            for task, diff, _, rows in tasks:
                lines = effect_lines(diff)
                if pair := next(pairs, None):
                    title = bold(task), "".join(f"; {change.words()}" for change in diff.changes[1:])
                    inside = _pair_blocks(pair, self._command(rows), medium, f"divergence-{rows[0]}")
                    blocks.append(Section(title, [lines, *inside], folded=True))
                else:
                    blocks.append(Diff([DiffLine(sign, f"{task}  {text}") for sign, text in lines.shortened()]))
            if not medium.is_html and (command := self._command(tasks[0].rows)):
                blocks.append(CodeBlock(command, "sh"))
            count = dim(f" ({plural(sum(one.kind == kind for one in changed), 'task')})")
            kinds.append(doc.ListItem((bold(kind, Tone.BAD if tasks[0].diff.is_loss else Tone.WARN), count), blocks))
        kinds += [doc.More(len(changed) - len(shown), "task")] if len(changed) > len(shown) else []
        yield from kinds if medium is not Medium.TERMINAL else [Section(self._ending(), kinds)]

    def _method(self) -> str:
        unmatched = self.a.unmatched + self.b.unmatched
        if self.paired:
            how = f"Runs are compared task by task, on {plural(self.shared_tasks, 'shared task')}"
            how += f", which leaves out {plural(unmatched, 'run')} of other tasks." if unmatched else "."
        else:
            how = f"The groups share {'few' if self.shared_tasks else 'no'} tasks, so a change may come from the tasks."
        if self.paired and self.changed:
            how += " Tokens, cost and latency are those of tasks with the same effects."
        if tested := sum(one.change != "unknown" for one in self.results):
            how += f" Each 95% interval, in brackets, stands alone; the verdicts allow for all {tested} measures."
        return how

    def _unchanged(self, medium: Medium) -> Iterator[Block]:
        """A rule that raised is among the errors."""
        results = [one for one in self.results[len(self.moved) :] if one.kind != "rule" or one.name not in self.errors]
        shown = [one for one in results if one.a.value > 0 or one.b.value > 0 or (one.kind == "outcome" and one.a.runs)]
        is_brief = medium is Medium.TERMINAL and (self.moved or self.changed)  # or the table would bury the answer
        if shown and not is_brief:
            yield Section("Other measures", [_table("", shown)], folded=medium is Medium.MARKDOWN)
        elif noise := [_name(one) for one in shown if one.change == "noise"]:
            yield dim(f"Within noise: {', '.join(noise)}.")
        rules = [one for one in results if one.kind == "rule"]
        if clean := sum(one.a.value == one.b.value == 0 for one in rules):
            yield dim(f"{plural(clean, 'rule')} fired in neither group.")
        for side, other in ("ab", "ba"):
            if blind := [_name(one) for one in results if not getattr(one, side).runs and getattr(one, other).runs]:
                yield dim(f"Not compared, since {side.upper()} does not record what they need: {', '.join(blind)}.")
        if unchecked := sum(not (one.a.runs or one.b.runs) for one in rules):
            yield dim(f"{plural(unchecked, 'rule')} could check no run of either.")


def _pair_blocks(pair: Comparison, command: str | None, medium: Medium, anchor: str = "divergence") -> list[Block]:
    blocks: list[Block] = [pair.headline(), pair.sides()]
    if medium is not Medium.TERMINAL:
        blocks += [*pair.step_blocks(medium, anchor), *pair.finding_blocks()]
    return [*blocks, CodeBlock(command, "sh")] if command else blocks


def _move(one: Measured) -> str:
    rises = one.difference.value > 0
    if rises == (one.b.value > one.a.value):
        move = f"from {_value(one, one.a.value)} to {_value(one, one.b.value)}"
    else:
        move = f"by {_change(one, one.difference.value).lstrip('+−')}{' points' * one.is_rate} on the same tasks"
    return f"{_name(one)} {'rose' if rises else 'fell'} {move}"


def _table(title: str, results: Sequence[Measured]) -> doc.Table:
    """The tested difference is taken task by task. Where that is not B less A, each gets a column."""
    is_same = all(_change(one, one.b.value - one.a.value) == _change(one, one.difference.value) for one in results)

    def moved(one: Measured, difference: float, before: float) -> str:
        return _change(one, difference, before) + " pts" * (one.is_rate and not math.isnan(difference))

    def tested(one: Measured) -> Text:
        value, low, high, _ = one.difference
        ends = f" ({_change(one, low)} to {_change(one, high)})" if _has_width(one.difference) else ""
        return moved(one, value, one.a.value * is_same), dim(ends)

    columns: dict[str, doc.Cell] = {
        title: lambda one: Styled(_name(one), bold=one.is_judged),
        "A": lambda one: _mean(one, one.a),
        "B": lambda one: _mean(one, one.b),
        "B − A": tested if is_same else lambda one: moved(one, one.b.value - one.a.value, one.a.value),
        "task by task": lambda one: "" if is_same else tested(one),
        "change": _judgement,
    }
    return doc.table_of(results, columns)


def _name(one: Measured) -> str:
    if one.kind == "tool":
        return f"calls of {quote(one.name, 60)}"
    return one.name if one.kind == "rule" else _NAMES.get(one.name, one.name)


def _mean(one: Measured, side: Interval) -> Text:
    ends = "–".join(f"{100 * end:.1f}" if one.is_rate else number(end) for end in (side.low, side.high))
    return _value(one, side.value), dim(f" ({ends})") if _has_width(side) else ""


def _judgement(one: Measured) -> Styled:
    if one.change in ("noise", "unknown"):
        return dim("within noise" if one.change == "noise" else "not compared")
    chance = "< 0.001" if one.p < 0.001 else f"= {one.p:.3f}"
    return Styled(f"{one.change} (p {chance})", _TONES.get(one.change, Tone.INFO))


def _value(one: Measured, mean: float) -> str:
    return percent(mean) if one.is_rate and not math.isnan(mean) else amount(one.name * (one.kind == "metric"), mean)


def _change(one: Measured, difference: float, before: float = 0) -> str:
    if one.is_rate and not math.isnan(difference):
        return signed(f"{100 * abs(difference):.1f}", difference)
    return shift(one.name * (one.kind == "metric"), difference, before)


def _has_width(interval: Interval) -> bool:
    return not (math.isnan(interval.low) or math.isclose(interval.low, interval.high))
