"""The result of `paths`, and how it reads."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

from ...model.effects import EffectDiff
from ...names_in_text import first_few
from ...output import document as doc
from ...output.document import Block, Break, Cell, Medium, Section, Styled, Text, Tone, bold, code, dim, joined
from ...output.result import Result
from ...output.text import csv, number, percent, phoenix_link, plural
from ...privacy import quote
from ...values import printable
from .runs import RunSummary
from .tables import PathTables, TaskRuns

_NO_TASK = "(no task)"
_MOST_RUNS = {Medium.TERMINAL: 300, Medium.MARKDOWN: 300, Medium.NOTEBOOK: 40, Medium.PAGE: None}
_MOST_ACTIONS, _MOST_CLUSTERS, _MOST_TRUSTED, _MOST_DOUBTFUL = 5, 20, 10, 8
_CSV_COLUMNS = [
    *("task", "round", "passed", "path_type", "description", "reasonableness", "intent", "main_problem"),
    *("cluster", "trace_id", "source", "agreement", "doubt"),
]
_TYPES = {
    "precise": (Tone.DIM, "None of the types below. It says how the run went, and not that its result is right."),
    "over_exploration": (Tone.INFO, "A third or more of its calls were searches and reads that led nowhere."),
    "error_driven": (Tone.WARN, "It went from error to error, with nothing looked up in between."),
    "detour": (Tone.INFO, "It tried something, and dropped it."),
    "gave_up": (Tone.BAD, "It said that it could not do the job, or ended on a failure."),
    "doubtful": (Tone.WARN, "In place of precise, if other effects are as common as its own and it has no known pass."),
}
_TERMS = {
    "Effects": "What a run changed: its successful calls with side effects, and their arguments.",
    "Agreement": "The share of its task's other runs that had the same effects.",
    "Round": "Which of its task's runs it is.",
    "Step": "Neighbouring calls of one tool, or with one action such as reading.",
    "Anomalous step": "One that failed, has an error or a warning, or counts towards a type other than precise.",
    "Path": "A run's tools in order, with repeats merged.",
    "Cluster": "A task's runs that have the same type, the same tools with side effects, and much the same path.",
    "Diversity": "The chance, from 0 to 1, that two runs of a task differ in path or type.",
    "Unstable task": "Some of its runs passed and some failed, or no cluster holds most of them.",
    "Main problem": "A run's worst error or warning, or else the reason for its type, or for doubting it.",
}
_OUTCOMES = {True: ("passed", "yes", Tone.GOOD), False: ("failed", "no", Tone.BAD), None: ("–", "–", Tone.DIM)}

_Listed = list[tuple[TaskRuns, list[RunSummary]]]


class Paths(PathTables, Result):
    """How repeated runs of tasks went. `runs`, `tasks`, `clusters`, `anomalies` and `slowest` are dataframes."""

    source = ""  # what was read
    phoenix_url: str | None = None
    lists_every_run = False

    def json_fields(self) -> dict[str, Any]:
        names = ("runs", "tasks", "clusters", "types", "steps", "anomalous_share", "anomalies", "slowest")
        return {name: getattr(self, name) for name in names}

    def to_csv(self) -> str:
        """It may be printed, so it holds no terminal escape."""
        return csv(self.runs[_CSV_COLUMNS].map(lambda cell: printable(cell) if isinstance(cell, str) else cell))

    def document(self, medium: Medium) -> doc.Document:
        listed, left_out = self._listed(None if self.lists_every_run else _MOST_RUNS[medium])
        runs = [*self._task_entries(listed)] if medium is Medium.TERMINAL else [*self._task_sections(listed)]
        runs += [f"… and {plural(left_out, 'more run')}: --all, CSV and the dataframe have them."] * bool(left_out)
        overview = doc.Columns([self._types(), *self._anomalies()])
        blocks = [overview, *runs] if medium.is_html else [*runs, overview]
        blocks = [*self._doubtful(listed), *blocks, *self._slowest(), *[_glossary()] * medium.is_html] if listed else []
        return doc.Document(self._headline(), blocks, [dim(f"Source: {self.source}")])

    def _headline(self) -> str:
        runs = self.every_run
        parts = [f"{plural(len(runs), 'run')} of {plural(len(self.by_task), 'task')}"]
        if doubtful := sum(bool(run.doubt) for run in runs):
            parts.append(f"{doubtful:,} doubtful")
        if passes := [run for run in runs if run.passed]:
            trusted = sum(map(_is_trusted, passes))
            parts.append(f"{len(passes):,} passed, {trusted:,} of them precisely and with no finding")
        if any(len(task.runs) > 1 for task in self.by_task):
            parts.append(f"{plural(sum(bool(task.instability) for task in self.by_task), 'task')} unstable")
        if untyped := sum(run.path_type is None for run in runs):
            parts.append(f"{plural(untyped, 'run')} too masked to type")
        return "; ".join(parts) + "."

    def _listed(self, most: int | None) -> tuple[_Listed, int]:
        """The runs to list, by task, and how many are left out. Odd runs and unstable tasks are the last to be."""
        ranked = [(task, run) for task in self.by_task for run in task.runs]
        ranked.sort(key=lambda pair: (not pair[1].doubt, _is_trusted(pair[1]), not pair[0].instability))
        kept = {run.trace_id for _, run in ranked[:most]}
        tasks = ((task, [run for run in task.runs if run.trace_id in kept]) for task in self.by_task)
        return [(task, runs) for task, runs in tasks if runs], len(ranked) - len(kept)

    def _doubtful(self, listed: _Listed) -> Iterator[Block]:
        """Those that differ from the most runs come first."""
        doubtful = [run for _, runs in listed for run in runs if run.doubt]
        accord = self.runs.groupby("task").agreement.max().to_dict()
        entries = []
        for run in sorted(doubtful, key=lambda run: (run.agreement, -accord[run.task])):
            done = first_few(EffectDiff(run.effects or frozenset(), frozenset()).shown()[0], _MOST_ACTIONS)
            facts = code(quote(done, 240)) if done else "It changed nothing.", Break(), self._place(run)
            entries.append(doc.ListItem((bold(run.task), f" round {run.round}: {run.doubt}"), [facts]))
        if entries:
            yield Section("Doubtful runs", doc.at_most(_MOST_DOUBTFUL, entries, "doubtful run"))

    def _task_entries(self, listed: _Listed) -> Iterator[Block]:
        """For a terminal, whose lines are too short for a table of runs."""
        for task, runs in listed:
            lines: list[Block] = []
            for run in runs:
                kind = _type(run), " " * (16 - len(_type(run).text))
                lines.append((f"{run.round:>3}  {_OUTCOMES[run.passed][0]:6}  ", kind, f"  {run.description}"))
                scores = f"reasonableness {number(run.reasonableness)}, intent {number(run.intent)}"
                judged = scores if run.reasonableness >= 0 or run.intent >= 0 else ""
                details: list[Text] = [dim(line) for line in (run.main_problem, judged) if line]
                details += [self._place(run)] if run.main_problem else []
                lines += [(" " * 13, detail) for detail in details]
            yield doc.ListItem(_title(task), lines)

    def _task_sections(self, listed: _Listed) -> Iterator[Block]:
        """Unstable tasks come first. Runs that have no others to be compared with share the last table."""
        repeated = [(task, runs) for task, runs in listed if task.is_repeated]
        for task, runs in sorted(repeated, key=lambda pair: not pair[0].instability):
            clusters: list[Block] = []
            for place, (path, own) in enumerate(task.clusters[:_MOST_CLUSTERS], 1):
                title = f"{place}. {plural(len(own), 'run')}, {own[0].path_type or 'not typed'}: "
                clusters.append((title, code(" → ".join(path) or "no tools")))
            clusters += [doc.More(more, "cluster")] if (more := len(task.clusters) - len(clusters)) else []
            tables = self._run_tables(runs, {"Cluster": lambda run: str(run.cluster)})
            yield Section(_title(task), [*tables, Section("Clusters", clusters, folded=True)])
        if single := [run for task, runs in listed if not task.is_repeated for run in runs]:
            tables = self._run_tables(single, {"Task": lambda run: run.task or _NO_TASK})
            yield Section("Other runs" if repeated else "Runs", tables)

    def _run_tables(self, runs: list[RunSummary], first: dict[str, Cell]) -> list[Block]:
        """Among many runs, those with nothing to look into are folded away."""
        columns: dict[str, Cell] = {
            "Round": lambda run: str(run.round),
            **first,
            "Passed": lambda run: "" if run.passed is None else Styled(*_OUTCOMES[run.passed][1:]),
            "Path type": _type,
            "Agreement": lambda run: "" if math.isnan(run.agreement) else f"{run.agreement:.0%}",
            "Description": lambda run: (run.description, Break(), self._place(run)),
            "Reasonableness": lambda run: number(run.reasonableness),
            "Intent": lambda run: number(run.intent),
            "Main problem": lambda run: joined(Break(), dict.fromkeys([run.main_problem, run.reason, run.doubt])),
        }
        trusted = [run for run in runs if _is_trusted(run) and run.passed is not False]
        if len(trusted) <= _MOST_TRUSTED:
            return [doc.table_of(runs, columns)]
        others = [run for run in runs if not _is_trusted(run) or run.passed is False]
        title = f"{plural(len(trusted), 'precise run')} with no problem"
        return [doc.table_of(others, columns), Section(title, [doc.table_of(trusted, columns)], folded=True)]

    def _place(self, run: RunSummary) -> Text:
        return doc.trace_link(run.trace_id, run.source, self.phoenix_url)

    def _types(self) -> Section:
        counts = Counter((_type(run).text, run.passed) for run in self.every_run)
        rows: list[list[Text]] = []
        for name, (tone, meaning) in _TYPES.items():
            passed, failed, unknown = (counts[name, outcome] for outcome in (True, False, None))
            total = passed + failed + unknown
            share = doc.Bars([doc.Bar(0, total / len(self.every_run), tone)] if total else [])
            rows.append([Styled(name, tone, hint=meaning), f"{total:,}", f"{passed:,}", f"{failed:,}", share])
        return Section("Path types", [doc.Table(["type", "runs", "passed", "failed", ""], rows)])

    def _anomalies(self) -> Iterator[Block]:
        columns: dict[str, Cell] = {
            "action": lambda row: row.action,
            "anomalous": lambda row: f"{row.anomalous:,}",
            "steps": lambda row: f"{row.steps:,}",
            "share": lambda row: percent(row.share),
            "how": lambda row: dim(", ".join(f"{count:,} {kind}" for kind, count in row.kinds.items())),
        }
        title = f"{percent(self.anomalous_share)} of {plural(self.steps, 'step')} are anomalous"
        return doc.titled_table(title, self.anomalies, columns, most=_MOST_ACTIONS)

    def _slowest(self) -> Iterator[Block]:
        url = self.phoenix_url
        columns: dict[str, Cell] = {
            "seconds": lambda row: number(row.seconds),
            "task": lambda row: row.task or _NO_TASK,
            "round": lambda row: str(row.round),
            "step": lambda row: Styled(str(row.step), link=url and phoenix_link(url, "spans", row.span_id)),
            "action": lambda row: (row.action, f" ×{row.calls}" * (row.calls > 1), " ", code(row.target)),
        }
        return doc.titled_table("Slowest steps", self.slowest, columns)


def _is_trusted(run: RunSummary) -> bool:
    return run.path_type == "precise" and not run.main_problem


def _type(run: RunSummary) -> Styled:
    """`precise` is green only where nothing says that the run went wrong."""
    if run.path_type != "precise":
        return Styled(run.path_type, _TYPES[run.path_type][0]) if run.path_type else dim("not typed")
    if run.doubt:
        return Styled("doubtful", Tone.WARN)
    return Styled("precise", Tone.PLAIN if run.main_problem or run.passed is False else Tone.GOOD)


def _title(task: TaskRuns) -> Text:
    paths = f", {plural(task.distinct_paths, 'path')} in {plural(len(task.clusters), 'cluster')}"
    spread = plural(len(task.runs), "run") + f"{paths}, diversity {task.diversity:.2f}" * task.is_repeated
    instability = Styled(f"unstable: {task.instability}", Tone.WARN) if task.instability else None
    return joined("  ", [bold(task.name or _NO_TASK), dim(spread), instability])


def _glossary() -> Section:
    types = [(bold(name, tone), f": {meaning}") for name, (tone, meaning) in _TYPES.items()]
    terms = [(bold(name), f": {meaning}") for name, meaning in _TERMS.items()]
    return Section("What the terms mean", [*types, *terms])
