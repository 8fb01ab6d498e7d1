"""How the comparison of two groups of runs reads."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import TYPE_CHECKING

from ...output import document as doc
from ...output.document import Block, CodeBlock, Diff, DiffLine, Medium, Section, Styled, Text, Tone, bold, dim
from ...output.text import number, percent, period, plural
from ...privacy import quote
from . import pair_view
from .measures import Measure
from .pair import Comparison
from .pair_view import LABELS, MOST_DIFF_LINES, amount, effect_lines, shift, signed
from .statistics import Interval

if TYPE_CHECKING:
    from .groups import GroupComparison

_MOST_TASKS = {Medium.TERMINAL: 40, Medium.MARKDOWN: 20, Medium.NOTEBOOK: 20, Medium.PAGE: 100}
_NAMES = LABELS | {"passed": "pass rate", "flagged": "any error or warning"}
_OPENINGS = {"regressed": "Regression", "improved": "Improvement", "changed": "Change"}
_TONES = {"regressed": Tone.BAD, "worse": Tone.BAD, "improved": Tone.GOOD, "better": Tone.GOOD}


def document(result: GroupComparison, medium: Medium) -> doc.Document:
    names = " and ".join(dict.fromkeys(quote(group.summaries.name, 200) for group in result.groups))
    source: list[Block] = [dim(f"Source: {names}{period(result.runs.start[result.runs.timed])}")]
    for letter, side in (("A", result.a), ("B", result.b)):
        size = f"{plural(side.runs, 'run')} of {plural(side.tasks, 'task')}"
        source.append((bold(letter), f"  {quote(side.label, 200)} ", dim(f"({size})")))
    blocks: list[Block] = []
    if result.changed:
        kinds = list(_kinds_of_change(result, medium))
        blocks += [Section(_ending(result), kinds)] if medium is Medium.TERMINAL else kinds
    elif result.paired:
        blocks.append(dim(f"No task ends differently, of the {result.tasks.compared:,} compared."))
    blocks += [_table("More than noise", result.moved), dim(_method(result))]
    if result.prompt_diff:
        blocks.append(Section("System prompt", [Diff(result.prompt_diff, MOST_DIFF_LINES)]))
    if result.pair:
        blocks.append(Section("Two runs that show it", _pair_blocks(result.pair, result.command, medium)))
    title = Styled(headline(result), _TONES.get(result.verdict, Tone.PLAIN))
    return doc.Document(title, [*blocks, *_unchanged(result, medium)], source)


def headline(result: GroupComparison) -> str:
    if result.verdict == "too_few_runs":
        return f"Too few {'runs' if result.paired else 'tasks'} to tell a change from noise"
    caveat = ", but too few runs could be checked" if result.is_inconclusive and not result.regressed else ""
    if result.verdict == "no_change":
        return f"No change is more than noise{caveat}"
    parts = [_ending(result)] if result.changed else []
    if result.lost_effects and not result.reason:
        parts.append("B lost effects more often than noise explains")
    elif result.reason or not parts:
        parts.append(_move(result.reason or result.moved[0]))
    return f"{_OPENINGS[result.verdict]}: {'; '.join(parts)}{caveat}"


def _ending(result: GroupComparison) -> str:
    count = len(result.tasks.changed)
    return f"{count:,} of {plural(result.tasks.compared, 'task')} now {'ends' if count == 1 else 'end'} differently"


def _kinds_of_change(result: GroupComparison, medium: Medium) -> Iterator[Block]:
    """The tasks that end differently. On a page each opens on its pair of runs, and elsewhere the first of a kind."""
    counts = Counter(task.kind for task in result.tasks.changed)
    shown = result.tasks.changed[: _MOST_TASKS[medium]]
    pairs = iter(result.pairs([task.rows for task in shown]) if medium.is_html else ())
    for kind, group in groupby(shown, lambda task: task.kind):
        tasks = list(group)
        blocks: list[Block] = []
        for name, diff, _, rows in tasks:
            lines = effect_lines(diff)
            if pair := next(pairs, None):
                title = bold(name), "".join(f"; {change.words()}" for change in diff.changes[1:])
                inside = _pair_blocks(pair, result.command_for(rows), medium, f"divergence-{rows[0]}")
                blocks.append(Section(title, [lines, *inside], folded=True))
            else:
                blocks.append(Diff([DiffLine(sign, f"{name}  {text}") for sign, text in lines.shortened()]))
        if not medium.is_html and (command := result.command_for(tasks[0].rows)):
            blocks.append(CodeBlock(command, "sh"))
        tone = Tone.BAD if tasks[0].diff.is_loss else Tone.WARN
        yield doc.ListItem((bold(kind, tone), dim(f" ({plural(counts[kind], 'task')})")), blocks)
    if more := counts.total() - len(shown):
        yield doc.More(more, "task")


def _method(result: GroupComparison) -> str:
    unmatched = result.a.unmatched + result.b.unmatched
    if result.paired:
        how = f"Runs are compared task by task, on {plural(result.shared_tasks, 'shared task')}"
        how += f", which leaves out {plural(unmatched, 'run')} of other tasks." if unmatched else "."
    else:
        how = f"The groups share {'few' if result.shared_tasks else 'no'} tasks, so a change may come from the tasks."
    if result.paired and result.changed:
        how += " Tokens, cost and latency are those of tasks with the same effects."
    if tested := sum(measure.change != "unknown" for measure in result.measures):
        how += f" Each 95% interval, in brackets, stands alone; the verdicts allow for all {tested} measures."
    return how


def _unchanged(result: GroupComparison, medium: Medium) -> Iterator[Block]:
    """The measures that did not move. A rule that raised is left out, since it is among the errors."""
    rest = [one for one in result.measures[len(result.moved) :] if one.kind != "rule" or one.name not in result.errors]
    shown = [one for one in rest if one.a.value > 0 or one.b.value > 0 or (one.kind == "outcome" and one.a.runs)]
    is_brief = medium is Medium.TERMINAL and (result.moved or result.changed)  # or the table would bury the answer
    if shown and not is_brief:
        yield Section("Other measures", [_table("", shown)], folded=medium is Medium.MARKDOWN)
    elif noise := [_name(measure) for measure in shown if measure.change == "noise"]:
        yield dim(f"Within noise: {', '.join(noise)}.")
    rules = [measure for measure in rest if measure.kind == "rule"]
    if clean := sum(rule.a.value == rule.b.value == 0 for rule in rules):
        yield dim(f"{plural(clean, 'rule')} fired in neither group.")
    if only_b := [_name(measure) for measure in rest if measure.b.runs and not measure.a.runs]:
        yield dim(f"Not compared, since A does not record what they need: {', '.join(only_b)}.")
    if only_a := [_name(measure) for measure in rest if measure.a.runs and not measure.b.runs]:
        yield dim(f"Not compared, since B does not record what they need: {', '.join(only_a)}.")
    if unchecked := sum(not (rule.a.runs or rule.b.runs) for rule in rules):
        yield dim(f"{plural(unchecked, 'rule')} could check no run of either.")


def _pair_blocks(pair: Comparison, command: str | None, medium: Medium, anchor: str = "divergence") -> list[Block]:
    blocks: list[Block] = [pair_view.headline(pair), pair_view.sides(pair)]
    if medium is not Medium.TERMINAL:
        blocks += [*pair_view.step_blocks(pair, medium, anchor), *pair_view.finding_blocks(pair)]
    return [*blocks, CodeBlock(command, "sh")] if command else blocks


def _move(measure: Measure) -> str:
    """As in "tokens rose from 900 to 1,200", unless the means went the other way than the tasks did."""
    rises = measure.difference.value > 0
    opening = f"{_name(measure)} {'rose' if rises else 'fell'}"
    if rises == (measure.b.value > measure.a.value):
        return f"{opening} from {_value(measure, measure.a.value)} to {_value(measure, measure.b.value)}"
    return f"{opening} by {_change(measure, measure.difference.value, ' points').lstrip('+−')} on the same tasks"


def _table(title: str, measures: Sequence[Measure]) -> doc.Table:
    """The tested difference is taken task by task. Where that is not B less A, each gets a column."""
    is_same = all(_change(one, one.b.value - one.a.value) == _change(one, one.difference.value) for one in measures)

    def tested(measure: Measure) -> Text:
        value, low, high, _ = measure.difference
        ends = f" ({_change(measure, low)} to {_change(measure, high)})" if _has_width(measure.difference) else ""
        return _change(measure, value, " pts", measure.a.value if is_same else 0), dim(ends)

    columns: dict[str, doc.Cell] = {
        title: lambda measure: Styled(_name(measure), bold=measure.is_judged),
        "A": lambda measure: _mean(measure, measure.a),
        "B": lambda measure: _mean(measure, measure.b),
        "B − A": tested if is_same else lambda one: _change(one, one.b.value - one.a.value, " pts", one.a.value),
        "task by task": lambda measure: "" if is_same else tested(measure),
        "change": _judgement,
    }
    return doc.table_of(measures, columns)


def _name(measure: Measure) -> str:
    if measure.kind == "tool":
        return f"calls of {quote(measure.name, 60)}"
    return measure.name if measure.kind == "rule" else _NAMES.get(measure.name, measure.name)


def _mean(measure: Measure, side: Interval) -> Text:
    ends = "–".join(f"{100 * end:.1f}" if measure.is_rate else number(end) for end in (side.low, side.high))
    return _value(measure, side.value), dim(f" ({ends})") if _has_width(side) else ""


def _judgement(measure: Measure) -> Styled:
    if measure.change in ("noise", "unknown"):
        return dim("within noise" if measure.change == "noise" else "not compared")
    chance = "< 0.001" if measure.p < 0.001 else f"= {measure.p:.3f}"
    return Styled(f"{measure.change} (p {chance})", _TONES.get(measure.change, Tone.INFO))


def _value(measure: Measure, mean: float) -> str:
    if measure.is_rate and not math.isnan(mean):
        return percent(mean)
    return amount(measure.name if measure.kind == "metric" else "", mean)


def _change(measure: Measure, difference: float, unit_of_rates: str = "", before: float = 0) -> str:
    if measure.is_rate and not math.isnan(difference):
        return signed(f"{100 * abs(difference):.1f}", difference) + unit_of_rates
    return shift(measure.name if measure.kind == "metric" else "", difference, before)


def _has_width(interval: Interval) -> bool:
    return not (math.isnan(interval.low) or math.isclose(interval.low, interval.high))
