"""How the result of `paths` reads."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ...model.effects import EffectDiff
from ...names_in_text import first_few
from ...output import document as doc
from ...output.document import Block, Break, Cell, Medium, Section, Styled, Text, Tone, bold, code, dim, joined
from ...output.text import number, percent, phoenix_link, plural
from ...privacy import quote
from .facts import repeated
from .runs import RunSummary

if TYPE_CHECKING:
    from .tables import Paths, TaskRuns

_NO_TASK = "(no task)"
_MOST_RUNS = {Medium.TERMINAL: 300, Medium.MARKDOWN: 300, Medium.NOTEBOOK: 40, Medium.PAGE: None}
_MOST_ACTIONS = 5
_MOST_CLUSTERS = 20
_MOST_TRUSTED = 10
_MOST_DOUBTFUL = 8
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
_OUTCOMES = {True: "passed", False: "failed", None: "–"}
_PASSED_CELLS: dict[bool | None, Text] = {True: Styled("yes", Tone.GOOD), False: Styled("no", Tone.BAD), None: ""}

_Listed = dict["TaskRuns", list[RunSummary]]


def document(paths: "Paths", medium: Medium) -> doc.Document:
    listed = _listed(paths, None if paths.lists_every_run else _MOST_RUNS[medium])
    url = paths.phoenix_url
    runs = list(_task_entries(listed, url) if medium is Medium.TERMINAL else _task_sections(listed, url))
    if left_out := len(paths.every_run) - sum(map(len, listed.values())):
        runs.append(f"… and {plural(left_out, 'more run')}: --all, CSV and the dataframe have them.")
    overview = doc.Columns([_types(paths.every_run), *_anomalies(paths)])
    if medium.is_html:
        blocks = [*_doubtful(paths, listed), overview, *runs, *_slowest(paths), _glossary()]
    else:
        blocks = [*_doubtful(paths, listed), *runs, overview, *_slowest(paths)]
    return doc.Document(_headline(paths), blocks if listed else [], [dim(f"Source: {paths.source}")])


def _headline(paths: "Paths") -> str:
    runs, tasks = paths.every_run, paths.by_task
    parts = [f"{plural(len(runs), 'run')} of {plural(len(tasks), 'task')}"]
    if doubtful := sum(bool(run.doubt) for run in runs):
        parts.append(f"{doubtful:,} doubtful")
    if passes := [run for run in runs if run.passed]:
        parts.append(f"{len(passes):,} passed, {sum(map(_is_trusted, passes)):,} of them precisely and with no finding")
    if len(runs) > len(tasks):
        parts.append(f"{plural(sum(bool(task.instability) for task in tasks), 'task')} unstable")
    if untyped := sum(run.path_type is None for run in runs):
        parts.append(f"{plural(untyped, 'run')} too masked to type")
    return "; ".join(parts) + "."


def _listed(paths: "Paths", most: int | None) -> _Listed:
    """The runs to list, by task. Odd runs and those of unstable tasks are the last to be left out."""
    unstable = {task.name for task in paths.by_task if task.instability}
    ranked = sorted(paths.every_run, key=lambda run: (not run.doubt, _is_trusted(run), run.task not in unstable))
    kept = {run.trace_id for run in ranked[:most]}
    return {task: runs for task in paths.by_task if (runs := [run for run in task.runs if run.trace_id in kept])}


def _doubtful(paths: "Paths", listed: _Listed) -> Iterator[Block]:
    """Those that differ from the most runs come first."""
    doubtful = [run for runs in listed.values() for run in runs if run.doubt]
    best_agreement = paths.runs.groupby("task").agreement.max().to_dict()
    entries = []
    for run in sorted(doubtful, key=lambda run: (run.agreement, -best_agreement[run.task])):
        effects, _ = EffectDiff(run.effects or frozenset(), frozenset()).shown()
        done = code(quote(first_few(effects, _MOST_ACTIONS), 240)) if effects else "It changed nothing."
        title = bold(run.task), f" round {run.round}: {run.doubt}"
        link = doc.trace_link(run.trace_id, run.source, paths.phoenix_url)
        entries.append(doc.ListItem(title, [(done, Break(), link)]))
    if entries:
        yield Section("Doubtful runs", doc.at_most(_MOST_DOUBTFUL, entries, "doubtful run"))


def _task_entries(listed: _Listed, url: str | None) -> Iterator[Block]:
    """For a terminal, whose lines are too short for a table of runs."""
    indent = " " * 13
    for task, runs in listed.items():
        lines: list[Block] = []
        for run in runs:
            padding = " " * (16 - len(_type(run).text))
            lines.append((f"{run.round:>3}  {_OUTCOMES[run.passed]:6}  ", _type(run), f"{padding}  {run.description}"))
            if run.main_problem:
                lines.append((indent, dim(run.main_problem)))
            if run.reasonableness >= 0 or run.intent >= 0:
                lines.append((indent, dim(f"reasonableness {number(run.reasonableness)}, intent {number(run.intent)}")))
            if run.main_problem:
                lines.append((indent, doc.trace_link(run.trace_id, run.source, url)))
        yield doc.ListItem(_title(task), lines)


def _task_sections(listed: _Listed, url: str | None) -> Iterator[Block]:
    """Unstable tasks come first. Runs that have no others to be compared with share the last table."""
    repeated_tasks = [task for task in listed if task.is_repeated]
    for task in sorted(repeated_tasks, key=lambda task: not task.instability):
        clusters: list[Block] = []
        for place, (path, runs) in enumerate(task.clusters[:_MOST_CLUSTERS], 1):
            title = f"{place}. {plural(len(runs), 'run')}, {runs[0].path_type or 'not typed'}: "
            clusters.append((title, code(" → ".join(path) or "no tools")))
        if more := len(task.clusters) - len(clusters):
            clusters.append(doc.More(more, "cluster"))
        tables = _run_tables(listed[task], {"Cluster": lambda run: str(run.cluster)}, url)
        yield Section(_title(task), [*tables, Section("Clusters", clusters, folded=True)])
    if single := [run for task, runs in listed.items() if not task.is_repeated for run in runs]:
        tables = _run_tables(single, {"Task": lambda run: run.task or _NO_TASK}, url)
        yield Section("Other runs" if repeated_tasks else "Runs", tables)


def _run_tables(runs: list[RunSummary], second_column: dict[str, Cell], url: str | None) -> list[Block]:
    """Among many runs, those with nothing to look into are folded away."""
    columns: dict[str, Cell] = {
        "Round": lambda run: str(run.round),
        **second_column,
        "Passed": lambda run: _PASSED_CELLS[run.passed],
        "Path type": _type,
        "Agreement": lambda run: "" if math.isnan(run.agreement) else f"{run.agreement:.0%}",
        "Description": lambda run: (run.description, Break(), doc.trace_link(run.trace_id, run.source, url)),
        "Reasonableness": lambda run: number(run.reasonableness),
        "Intent": lambda run: number(run.intent),
        "Main problem": lambda run: joined(Break(), dict.fromkeys([run.main_problem, run.reason, run.doubt])),
    }
    trusted = list(filter(_is_trusted, runs))
    if len(trusted) <= _MOST_TRUSTED:
        return [doc.table_of(runs, columns)]
    folded = Section(f"{len(trusted):,} precise runs with no problem", [doc.table_of(trusted, columns)], folded=True)
    return [doc.table_of([run for run in runs if not _is_trusted(run)], columns), folded]


def _types(runs: list[RunSummary]) -> Section:
    counts = Counter((_type(run).text, run.passed) for run in runs)
    rows: list[list[Text]] = []
    for name, (tone, meaning) in _TYPES.items():
        passed, failed = counts[name, True], counts[name, False]
        total = passed + failed + counts[name, None]
        share = doc.Bars([doc.Bar(0, total / len(runs), tone)] if total else [])
        rows.append([Styled(name, tone, hint=meaning), f"{total:,}", f"{passed:,}", f"{failed:,}", share])
    return Section("Path types", [doc.Table(["type", "runs", "passed", "failed", ""], rows)])


def _anomalies(paths: "Paths") -> Iterator[Block]:
    columns: dict[str, Cell] = {
        "action": lambda row: row.action,
        "anomalous": lambda row: f"{row.anomalous:,}",
        "steps": lambda row: f"{row.steps:,}",
        "share": lambda row: percent(row.share),
        "how": lambda row: dim(", ".join(f"{count:,} {kind}" for kind, count in row.kinds.items())),
    }
    title = f"{percent(paths.anomalous_share)} of {plural(paths.steps, 'step')} are anomalous"
    return doc.titled_table(title, paths.anomalies, columns, most=_MOST_ACTIONS)


def _slowest(paths: "Paths") -> Iterator[Block]:
    url = paths.phoenix_url
    columns: dict[str, Cell] = {
        "seconds": lambda row: number(row.seconds),
        "task": lambda row: row.task or _NO_TASK,
        "round": lambda row: str(row.round),
        "step": lambda row: Styled(str(row.step), link=url and phoenix_link(url, "spans", row.span_id)),
        "action": lambda row: (repeated(row.action, row.calls), " ", code(row.target)),
    }
    return doc.titled_table("Slowest steps", paths.slowest, columns)


def _is_trusted(run: RunSummary) -> bool:
    return run.path_type == "precise" and not run.main_problem and run.passed is not False


def _type(run: RunSummary) -> Styled:
    """`precise` is green only where nothing says that the run went wrong."""
    if run.path_type != "precise":
        return Styled(run.path_type, _TYPES[run.path_type][0]) if run.path_type else dim("not typed")
    if run.doubt:
        return Styled("doubtful", Tone.WARN)
    return Styled("precise", Tone.GOOD if _is_trusted(run) else Tone.PLAIN)


def _title(task: "TaskRuns") -> Text:
    spread = plural(len(task.runs), "run")
    if task.is_repeated:
        paths = f"{plural(task.distinct_paths, 'path')} in {plural(len(task.clusters), 'cluster')}"
        spread += f", {paths}, diversity {task.diversity:.2f}"
    instability = Styled(f"unstable: {task.instability}", Tone.WARN) if task.instability else None
    return joined("  ", [bold(task.name or _NO_TASK), dim(spread), instability])


def _glossary() -> Section:
    types = [(bold(name, tone), f": {meaning}") for name, (tone, meaning) in _TYPES.items()]
    terms = [(bold(name), f": {meaning}") for name, meaning in _TERMS.items()]
    return Section("What the terms mean", [*types, *terms])
