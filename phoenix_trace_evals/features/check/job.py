"""The job of `check`: run the rules, and the judge if it is asked for, and hold the findings to the gate."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from ...engine.gate import Accepted, AcceptedFinding, Gate, Policy, with_entries
from ...engine.workers.evaluating import ProgressBar, no_progress_bar
from ...errors import ConfigError
from ...output.text import plural
from ...spans.files import FileSource
from ...toml_files import write_whole
from ..evaluation import Evaluation, outcome_notes
from ..judge import command as judging

if TYPE_CHECKING:
    from ..judge.api import Judged


def check(
    evaluation: Evaluation,
    *,
    fail_on: str | None = None,
    max_rates: Mapping[str, float | str] | None = None,
    accepted: Path | None = None,
    accept: bool = False,
    judge: bool | None = None,
    judge_sample: float | None = None,
    judge_budget: float | None = None,
    jobs: int | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress_bar: ProgressBar = no_progress_bar,
) -> tuple[Gate, "Judged | None"]:
    """The arguments are the command's options. Whatever is wrong with them is told before any trace is read."""
    plan = evaluation.plan
    accepted = accepted or plan.config.gate.accepted
    if accept and accepted is None:
        raise ConfigError("--accept needs a file to write to: give --accepted FILE, or set gate.accepted in the config")
    is_first_use = accept and accepted and not accepted.exists()
    policy = Policy.of(plan, fail_on, max_rates, Accepted() if is_first_use else accepted)
    chosen = judging.judge_for(plan, judge, judge_sample, judge_budget)

    evaluate = partial(evaluation.report, jobs=jobs, workers=workers, scheduler=scheduler, progress_bar=progress_bar)
    judged = None
    if chosen:
        from ..judge.api import judge_report, judge_source

        if workers is None and scheduler is None and (jobs or 1) == 1:
            judged = judge_source(chosen, evaluation)
        else:
            _refuse_pipes(evaluation.source)
            judged = judge_report(chosen, evaluate(), evaluation.source)
    report = judged.report if judged else evaluate()
    report.notes += outcome_notes(plan.config, report.traces)

    gate = Gate(report, policy)
    if accept and accepted:
        gate = _accepting(gate, accepted)
    if judged:
        judged.add_to(gate)
    return gate, judged


def _accepting(gate: Gate, path: Path) -> Gate:
    """Add the failing findings to the file, and judge the report again."""
    report = gate.report
    entries = {
        AcceptedFinding.of(finding, report.flagged_tasks[finding.trace_id].name_to_commit) for finding in gate.failing
    }
    write_whole(path, with_entries(path, entries))
    report.notes.append(f"Accepted {plural(len(gate.failing), 'finding')} in {path}.")
    return Gate(report, replace(gate.policy, accepted=Accepted.load(path, report.plan.known)))


def _refuse_pipes(source: object) -> None:
    for name in source.names if isinstance(source, FileSource) else ():
        if Path(name).is_fifo():
            raise ConfigError(f"{name} is a pipe, and with workers the judge reads it again: save it to a file")
