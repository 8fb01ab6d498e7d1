from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from click import Group

from ...errors import ConfigError
from ...output.console import Format, counted, no_traces, present, show, tell
from .. import options
from ..commands import Argument, Option, command
from ..judge import command as judging

_PROGRESS = partial(counted, doing="Reading paths")


def paths(
    files: options.Files = None,
    project: options.Project = None,
    since: options.Since = None,
    until: options.Until = None,
    where: options.Where = None,
    outcomes: options.Outcomes = None,
    annotation: options.OutcomeAnnotation = None,
    golden: options.GoldenFile = None,
    config: options.ConfigFile = None,
    select: options.Select = None,
    ignore: options.Ignore = None,
    output: Annotated[Format, options.format_option(Format.CSV, Format.MARKDOWN)] = Format.TEXT,
    judge: judging.Asked = None,
    judge_sample: judging.Sample = None,
    judge_budget: judging.Budget = None,
    html: options.Html = None,
    csv: Annotated[Path | None, Option(metavar="FILE", help="Also write the table of runs as CSV.")] = None,
    every: Annotated[bool, Option("--all", help="List every run in text and Markdown, however many.")] = False,
) -> None:
    """Show how repeated runs of tasks went: each run's type of path, and each task's clusters and diversity.

    A step is neighbouring calls of one tool, or for shells and file tools with one action. It is anomalous if it
    failed, has an error or a warning, or counts towards a type. A cluster is runs with the same type and writes, whose
    paths are 70% alike. Diversity is the chance that two runs differ. A task is unstable if its runs both pass and
    fail, or if no cluster holds most of three or more.

    A run with over a quarter of its calls masked has no type. Long coding runs are the hardest to type, since following
    a chain of calls can look like needless reading.

    An outcome is a word such as true, pass, yes or good, its opposite, 1 or 0. A blank is unknown, and two values that
    disagree are an error. JSON may be rows, {"KEY": true}, or SWE-bench's resolved_ids and unresolved_ids.

    A run is doubtful if other effects are at least as common as its own, and it is not known to have passed.
    """
    from ..evaluation import Evaluation, read
    from .api import PathFinder

    source = read(*files or (), project=project, since=since, until=until, where=where, keep_going=True)
    chosen, ignored = options.listed(select) or None, options.listed(ignore)
    evaluation = Evaluation(
        source, config, chosen, ignored, outcomes=outcomes, annotation=annotation, golden=golden, progress=_PROGRESS
    )
    finder = PathFinder(evaluation)
    if chosen_judge := judging.judge_for(evaluation.plan, judge, judge_sample, judge_budget):
        from ..judge.api import path_scores

        scores = path_scores(chosen_judge, evaluation, finder.add)
    else:
        scores = None
        for traces, report in evaluation:
            finder.add(traces, report)
    result = finder.paths(scores)
    result.lists_every_run = every
    if not result.by_task and not result.problems:
        tell(no_traces(source, is_window=not files))
    present(result, output, html=html, csv=csv)


Task = Annotated[str | None, Option(metavar="ID", help="Only this task. It may hold *.")]


def save(
    files: options.Files = None,
    project: options.Project = None,
    since: options.Since = None,
    until: options.Until = None,
    where: options.Where = None,
    to: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="The file to add to. [default: the config's, or golden.toml]"),
    ] = None,
    trace: Annotated[
        str | None, Option(metavar="ID", help="Save this run. [default: each task's best cluster]")
    ] = None,
    task: Task = None,
    any_task: Annotated[bool, Option("--any-task", help="Expect the path of every task's runs.")] = False,
    mode: Annotated[
        Literal["strict", "in_order", "any_order", "subset", "superset"] | None,
        Option(help="How runs are to match. [default: in_order; for effects, any_order]"),
    ] = None,
    on: Annotated[
        Literal["tools", "actions", "nodes", "effects"] | None,
        Option(help="What a step is. Effects allow any route. [default: actions for coding, or tools]"),
    ] = None,
    scope: Annotated[
        Literal["trace", "session"] | None, Option(help="What a run is. [default: trace; for effects, session]")
    ] = None,
    arguments: Annotated[
        Literal["ignore", "partial", "exact"] | None,
        Option(help="partial keeps no ids or free text, and exact all but secrets. [default: exact for effects]"),
    ] = None,
    outcomes: options.Outcomes = None,
    annotation: options.OutcomeAnnotation = None,
    config: options.ConfigFile = None,
) -> None:
    """Save one run, or each task's best cluster, to a golden file. Paths that are already in the file stay.

    It prefers clusters that passed, then precise, reliable and large ones. It never picks a run that failed, gave up,
    has an error, or passed by a stub or a weakened test. A digest stands for a user's words, and "<any>" for a secret.
    """
    from msgspec.structs import replace

    from ...engine.config import load_config
    from ...engine.expected_paths import extended
    from ...output.text import plural
    from ...toml_files import write_whole
    from ..evaluation import Evaluation, read
    from .golden import USUAL_FILE, PathRecorder, chosen_paths

    source = read(*files or (), project=project, since=since, until=until, where=where)
    settings = load_config(config)
    file = to or settings.golden or USUAL_FILE
    if file.is_dir() or not (file.suffix or file.exists()):
        file /= USUAL_FILE
    unchecked = replace(settings, golden=None)  # a good run may well be off the paths that are saved so far
    evaluation = Evaluation(source, unchecked, outcomes=outcomes, annotation=annotation, progress=_PROGRESS)
    chosen, notes = chosen_paths(evaluation, PathRecorder(mode, on, scope, arguments), trace, task)
    text, added = extended(file, [replace(path, task="*") for path in chosen] if any_task else chosen)
    if added:
        write_whole(file, text)
    for note in notes:
        tell(f"note: {note}")
    tell(f"Added {plural(added, 'path')} to {file}." if added else f"{file} already has every path.")
    if not settings.golden:
        tell(f'To check runs against it, put golden = "{file.as_posix()}" at the top of trace-evals.toml.')


def outline(
    file: Annotated[Path | None, Argument(help="A golden file. [default: the config's, or golden.toml]")] = None,
    task: Task = None,
    config: options.ConfigFile = None,
) -> None:
    """Print expected paths as a workflow, in Markdown, for the agent's prompt."""
    from ...engine.config import load_config
    from ...engine.expected_paths import load
    from ...golden import outline
    from ...names_in_text import fits
    from .golden import USUAL_FILE

    file = file or load_config(config).golden or USUAL_FILE
    saved = load(file)
    paths = saved if task is None else [path for path in saved if fits(task, path.task)] or saved.of(task)
    if not paths:
        raise ConfigError(f"{file} has no path for the task {task!r}")
    show(outline(paths))


golden = Group(
    "golden",
    [
        command(save, "Save one run, or each task's best cluster, to a golden file."),
        command(outline, "Print expected paths as a workflow for the agent's prompt."),
    ],
    short_help="Save good runs as expected paths, and outline them for a prompt.",
    help="Save good runs as expected paths, and turn them into an outline for a prompt.",
)
