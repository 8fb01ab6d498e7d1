"""Giving runs their golden paths and their outcomes, from a file or from an annotation in Phoenix."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd
from msgspec.structs import replace

from ..engine.baseline import config_with_baseline
from ..engine.config import Config, ConfigLike
from ..errors import ConfigError
from ..sources.source import Source

if TYPE_CHECKING:
    from ..server.connection import Project

_NAMED = 3


def with_outcomes(
    config: ConfigLike,
    *sources: "Source | Project",
    file: str | os.PathLike[str] | None = None,
    annotation: str | None = None,
) -> Config:
    """The config, with that outcomes file, and with what the annotation says of the sources' traces.

    Either defaults to the config's own. An annotation that only the config names is passed over for files.
    """
    loaded = config_with_baseline(config)
    tasks = loaded.tasks if file is None else replace(loaded.tasks, outcomes=Path(file).expanduser())
    if name := annotation or tasks.annotation:
        from ..server.connection import Project
        from ..server.outcomes import annotated_outcomes
        from ..server.source import PhoenixSource

        for source in sources:
            if isinstance(source, PhoenixSource | Project):
                project, window = (source, None) if isinstance(source, Project) else (source.project, source.window)
                said = annotated_outcomes(project, name, window)
                tasks = replace(tasks, annotation=name, by_trace=said | tasks.by_trace)
            elif annotation:
                raise ConfigError("outcomes from an annotation need a Phoenix project, and not files or a dataframe")
    return loaded if tasks == loaded.tasks else replace(loaded, tasks=tasks)


def with_golden(config: Config, golden: str | os.PathLike[str] | None) -> Config:
    return config if golden is None else replace(config, golden=Path(golden).expanduser())


def outcome_notes(config: Config, runs: pd.DataFrame) -> list[str]:
    """How many of the runs, such as `report.traces`, the outcomes file or the annotation says nothing of."""
    tasks = config.tasks
    places = [str(tasks.outcomes)] * bool(tasks.outcomes) + [f"the annotation {tasks.annotation}"] * bool(
        tasks.annotation
    )
    if not places:
        return []
    missed = [
        (task, Path(source).name or trace_id)
        for trace_id, source, task in zip(runs.trace_id, runs.source, runs.task, strict=True)
        if trace_id not in tasks.by_trace and config.outcomes.of(trace_id, source, task) is None
    ]
    if not missed:
        return []
    named = ", ".join(f"{name} (task {task})" if task else name for task, name in missed[:_NAMED])
    more = f" and {len(missed) - _NAMED:,} more" if len(missed) > _NAMED else ""
    counted = ", so they count as unresolved" if config.outcomes.only_passes else ""
    return [
        f"{len(missed):,} of {len(runs):,} runs matched no outcome in {' or '.join(places)}{counted}: {named}{more}"
    ]
