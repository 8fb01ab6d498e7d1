"""Two groups of runs: which tasks end differently, which measures changed, and the verdict."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...engine.hits import Severity
from ...model.effects import EffectDiff, Effects, comparable, usual
from ...names_in_text import natural_key
from ...output.document import DiffLine, Document, Medium
from ...output.result import Result
from ...privacy import redact
from . import group_view, pair_view
from .differences import text_diff
from .measures import MOST_TOOLS, Measure, Rank, counts_by_tool, runs_showing
from .pair import METRICS, Comparison
from .sources import RULE, Summaries
from .statistics import Design, adjusted_p_values, is_rare_split

# Only a loss of effects fails the gate, so chance does that half as often as this.
_EFFECTS_LEVEL = 0.05
_STANDING = {"worse": 0, "better": 1, "higher": 2, "lower": 2, "noise": 3, "unknown": 4}
_INTERVALS = [f"{name}{part}" for name in ("a", "b", "difference") for part in ("", "_low", "_high", "_runs")]


class Group(NamedTuple):
    label: str
    runs: pd.DataFrame
    summaries: Summaries  # that those are rows of


class Side(NamedTuple):
    label: str
    runs: int
    tasks: int
    unmatched: int  # runs of tasks that the other group did not run


def _side(group: Group, design: Design, rows: Any) -> Side:
    return Side(group.label, len(group.runs), len(np.unique(design.task[rows])), int((~design.shared[rows]).sum()))


class ChangedTask(NamedTuple):
    name: str
    diff: EffectDiff
    kind: str  # its main change, in words
    rows: tuple[int, int]  # of a run of A and a run of B that show it


class TaskEffects:
    """`changed` has the shared tasks whose usual effects differ: losses first, then the commonest kinds of change."""

    def __init__(self, runs: pd.DataFrame, design: Design) -> None:
        self._paths = runs.path.tolist()
        self.of_run: list[Effects] = runs.effects.tolist()
        self.changed: list[ChangedTask] = []
        self.compared = 0  # the shared tasks whose effects are known in both groups
        self.is_alike = ~design.shared  # of each run: it has its task's commonest effects, and both groups have them
        self.is_excused = ~design.shared  # of each run: its task is not shared, or most of B's runs of it passed
        passed = runs.passed.to_numpy() == 1
        for task, rows in runs.groupby(runs.task.where(design.shared)).indices.items():
            a, b = rows[~design.in_b[rows]].tolist(), rows[design.in_b[rows]].tolist()
            for row, effects in zip(a + b, comparable([self.of_run[row] for row in a + b]), strict=True):
                self.of_run[row] = effects
            self._compare(task, a, b)
            self.is_excused[rows] = passed[b].sum() > len(b) / 2
        kinds = Counter(task.kind for task in self.changed)
        self.changed.sort(key=lambda one: (not one.diff.is_loss, -kinds[one.kind], one.kind, natural_key(one.name)))

    def _compare(self, task: str, a: list[int], b: list[int]) -> None:
        of_run = self.of_run
        in_a, in_b = Counter(of_run[row] for row in a), Counter(of_run[row] for row in b)
        if shared := [effects for effects in in_a if effects in in_b]:
            commonest = max(shared, key=lambda effects: in_a[effects] + in_b[effects])
            self.is_alike[[row for row in a + b if of_run[row] == commonest]] = True
        del in_a[None], in_b[None]
        if not (in_a and in_b):
            return
        self.compared += 1
        before = usual(in_a.elements())
        after = max(in_b, key=lambda effects: (in_b[effects], in_a[effects]))
        if before is None or after is None or in_b[before] == in_b[after]:
            return
        # If A did that too at times, it is news only if it is far commoner now.
        if not in_a[after] or is_rare_split(in_a[after], in_a.total(), in_b[after], in_b.total()):
            row_a = next(row for row in a if of_run[row] == before)
            row_b = next(row for row in b if of_run[row] == after)
            called = {tool for tool, _ in self._paths[row_a]}, {tool for tool, _ in self._paths[row_b]}
            diff = EffectDiff(before, after, called)
            self.changed.append(ChangedTask(task, diff, diff.changes[0].words(), (row_a, row_b)))


class GroupComparison(Result):
    """How group `b` differs from group `a`. `errors` maps each rule that raised to its exception.

    `rules`, `metrics`, `tools` and `changes`, which are those that moved by more than noise, have a row a measure: its
    kind, name, change and p; and a, b and difference, each also with _low, _high and _runs. `pair` is the `Comparison`
    of the two runs that best show the main change, and `command` opens it.
    """

    def __init__(self, a: Group, b: Group, notes: Sequence[str] = (), options: Sequence[str] = ()) -> None:
        super().__init__(errors=a.summaries.errors | b.summaries.errors)
        self.groups = a, b
        self._options = options
        # In an order of their own, so that the shuffles do not depend on how the runs were read.
        runs = pd.concat([a.runs.assign(in_b=False, label=a.label), b.runs.assign(in_b=True, label=b.label)])
        self.runs = runs = runs.sort_values(["task", "trace_ids", "in_b"], ignore_index=True)
        self._design = design = Design(runs.task, runs.in_b.to_numpy())
        self.a, self.b = _side(a, design, ~design.in_b), _side(b, design, design.in_b)
        self.paired, self.shared_tasks = bool(design.is_paired), design.shared_tasks
        self.tasks = TaskEffects(runs, design)
        self.changed = bool(self.tasks.changed)
        self.has_unknown_effects = self.tasks.compared < max(self.shared_tasks, 1)
        self.measures = list(self._measures())
        self._test()
        self._tabulate()
        if unknown := int(runs.effects.isna().sum()):
            self.notes.append(f"the effects of {unknown:,} of {len(runs):,} runs are unknown: not all their calls show")
        self.notes += notes
        rows = self._example()
        self.pair = next(iter(self.pairs([rows])), None) if rows else None
        self.command = self.command_for(rows) if rows else None
        if rows and not self.pair:
            ids = " and ".join(runs.trace_ids[list(rows)])
            self.notes.append(f"the traces that show it best are {ids}, but they could not be read a second time")

    def _measures(self) -> Iterator[Measure]:
        runs = self.runs
        error_rules = {rule for group in self.groups for rule in group.summaries.error_rules}
        for rule in self.groups[0].summaries.plan.rules:
            rank = Rank.ERROR_RULE if rule.name in error_rules else Rank.WARNING_RULE
            if rule.record_only or rule.severity is Severity.INFO:
                rank = Rank.OTHER_RULE
            yield Measure("rule", rule.name, runs[RULE + rule.name].to_numpy(float), rank)
        yield Measure("outcome", "passed", runs.passed.to_numpy(float), Rank.PASSED)
        yield Measure("outcome", "flagged", runs.flagged.to_numpy(float), Rank.FLAGGED)
        for name in METRICS:
            if name in ("tokens", "cost", "seconds"):  # a run that does less costs less
                yield Measure("metric", name, np.where(self.tasks.is_alike, runs[name], np.nan), Rank.SPENT)
            else:
                yield Measure("metric", name, runs[name].to_numpy(float), Rank.OTHER_METRIC)
        by_tool, rare = counts_by_tool([[tool for tool, _ in path] for path in runs.path])
        for tool, uses in by_tool.items():
            yield Measure("tool", tool, np.where(runs.tool_calls.isna(), np.nan, uses), Rank.TOOL)
        if rare:
            self.notes.append(f"only the {MOST_TOOLS} most used tools are compared, and not the other {rare:,}")

    def _test(self) -> None:
        """Find the measures that `moved` by more than noise, whether B `lost_effects`, and the verdict's `reason`."""
        of_run = self.tasks.of_run
        # The number of all a run's effects, and then that of each tool's.
        total = np.array([np.nan if effects is None else len(effects) for effects in of_run])
        by_tool, _ = counts_by_tool([[effect.tool for effect in effects or ()] for effects in of_run])
        counts = [total, *(np.where(np.isnan(total), np.nan, count) for count in by_tool.values())]
        unexcused = [np.where(self.tasks.is_excused, np.nan, count) for count in counts]
        scaled = [measure.scaled() for measure in self.measures]
        of_measures, *of_counts = adjusted_p_values(self._design, scaled, counts, unexcused)
        for measure, p, z in zip(self.measures, *of_measures, strict=True):
            measure.conclude(self._design, p, z)
        self.measures.sort(key=lambda one: (_STANDING[one.change], one.rank, -round(abs(one.z), 6), one.name))
        self.moved = [measure for measure in self.measures if measure.change not in ("noise", "unknown")]
        moves, unexcused_moves = [np.where(p <= _EFFECTS_LEVEL, z, 0) for p, z in of_counts]
        passes_more = any(measure.change == "better" and measure.rank is Rank.PASSED for measure in self.moved)
        # Tasks that B failed are likely to lack an effect even by chance, so the loss must show in all tasks too.
        self.lost_effects = bool(((moves < 0) & (unexcused_moves < 0)).any()) and not passes_more
        self.reason = self._reason(does_more=moves[0] > 0, does_less=moves.min() < 0)

    def _reason(self, *, does_more: bool, does_less: bool) -> Measure | None:
        """The measure that decides the verdict. What runs cost never outweighs how well they do, or how much."""
        judged = [measure for measure in self.moved if measure.is_judged]
        if quality := [measure for measure in judged if measure.rank is not Rank.SPENT]:
            return None if self.lost_effects and quality[0].change == "better" else quality[0]
        if not judged or self.lost_effects:
            return None
        is_outweighed = does_more if judged[0].change == "worse" else self.changed or does_less
        return None if is_outweighed else judged[0]

    def _tabulate(self) -> None:
        rows = [(m.kind, redact(m.name), m.change, m.p, *m.a, *m.b, *m.difference) for m in self.measures]
        table = pd.DataFrame(rows, columns=["kind", "name", "change", "p", *_INTERVALS])
        self.changes = table.iloc[: len(self.moved)]
        self.rules = table[table.kind == "rule"].reset_index(drop=True)
        self.metrics = table[table.kind.isin(["outcome", "metric"])].reset_index(drop=True)
        self.tools = table[table.kind == "tool"].reset_index(drop=True)

    def _example(self) -> tuple[int, int] | None:
        """A run of A and a run of B, as rows of `runs`, which show the main change."""
        if self.changed and not any(measure.is_judged and measure.rank is not Rank.SPENT for measure in self.moved):
            return self.tasks.changed[0].rows
        return runs_showing(self.reason or self.moved[0], self.runs, self._design) if self.moved else None

    def pairs(self, rows: Sequence[tuple[int, int]]) -> list[Comparison]:
        """Compare pairs of rows of `runs` step by step. A source that holds both groups is read once."""
        runs = self.runs.iloc[[row for row, _ in rows] + [row for _, row in rows]]
        a, b = self.groups[0].summaries, self.groups[1].summaries
        full = a.in_full(runs) if a is b else [*a.in_full(runs[~runs.in_b]), *b.in_full(runs[runs.in_b])]
        return list(map(Comparison, full[: len(rows)], full[len(rows) :])) if len(full) == len(runs) else []

    def command_for(self, rows: tuple[int, int]) -> str | None:
        sides = [group.summaries.argument(self.runs.iloc[row]) for group, row in zip(self.groups, rows, strict=True)]
        return shlex.join(["trace-evals", "compare", *sides, *self._options]) if all(sides) else None

    @property
    def verdict(self) -> str:
        if self.reason:
            return "regressed" if self.reason.change == "worse" else "improved"
        if self.lost_effects:
            return "regressed"
        if self.moved or self.changed:
            return "changed"
        return "no_change" if self._design.has_enough_runs else "too_few_runs"

    @property
    def regressed(self) -> bool:
        return self.verdict == "regressed"

    @property
    def is_inconclusive(self) -> bool:
        """There are too few runs, or too few that have a verdict. With the rules turned off, effects will do."""
        is_unjudged = any(one.change == "unknown" for one in self.measures if one.rank is Rank.FLAGGED)
        is_blind = self.runs.blind.any() or self.runs.effects.isna().groupby(self.runs.in_b).all().any()
        return not self._design.has_enough_runs or (is_unjudged and bool(is_blind))

    @cached_property
    def prompt_diff(self) -> list[DiffLine] | None:
        """Between the prompts that two thirds of each group's runs had. None if a group has no such prompt."""
        versions = dict(enumerate(self.groups[0].summaries.templates.versions()))
        prompts = []
        for group in self.groups:
            counts = group.runs.prompt.map(versions).value_counts()
            if counts.empty or 3 * counts.iloc[0] < 2 * len(group.runs):
                return None
            prompts.append(counts.index[0])
        return text_diff(*prompts)

    @cached_property
    def effects(self) -> pd.DataFrame:
        """task, only_a, only_b, changes, command: a row for each shared task whose usual effects differ"""
        changed = self.tasks.changed
        table = pair_view.effects_table((task.name, task.diff) for task in changed)
        return table.assign(command=pd.Series([self.command_for(task.rows) for task in changed], dtype=object))

    def document(self, medium: Medium) -> Document:
        return group_view.document(self, medium)

    def json_fields(self) -> dict[str, Any]:
        names = ("verdict", "regressed", "changed", "lost_effects", "paired", "shared_tasks", "command")
        return {
            "format": 1,
            "kind": "groups",
            "summary": group_view.headline(self),
            "a": self.a._asdict(),
            "b": self.b._asdict(),
            **{name: getattr(self, name) for name in (*names, "effects", "changes", "rules", "metrics", "tools")},
            "prompt_diff": pair_view.diff_json(self.prompt_diff),
            "pair": self.pair and pair_view.as_json(self.pair),
        }
