"""One source's runs, divided into two groups."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import pandas as pd

from ...engine.config import refuse_unknown
from ...errors import ConfigError, SourceError
from ...model.secrets import quote
from ...sources.transcript import MADE_UP_EPOCH
from .prompts import MOST_TEMPLATES, TOO_MANY, Templates

_VALUES_LISTED = 8
# Made-up starts are a minute apart, so a million runs of one file take two years.
_LAST_MADE_UP = datetime.fromtimestamp(MADE_UP_EPOCH / 1e6, UTC) + timedelta(days=730)


@dataclass(frozen=True)
class Group:
    label: str
    runs: pd.DataFrame


def at_time(runs: pd.DataFrame, at: datetime, source: str) -> tuple[Group, Group]:
    """A transcript with no clock is on neither side."""
    dated = runs[runs.timed | (runs.start > _LAST_MADE_UP)]
    if dated.empty:
        raise SourceError(f"{source} does not record when its runs were made, so it cannot be split at a time")
    is_after = dated.start >= at
    if is_after.all() or not is_after.any():
        raise SourceError(
            f"no run of {source} starts {'before' if is_after.all() else 'after'} {_time(at)}: "
            f"they go from {_time(dated.start.min())} to {_time(dated.start.max())}"
        )
    return Group(f"before {_time(at)}", dated[~is_after]), Group(f"after {_time(at)}", dated[is_after])


def by_attribute(runs: pd.DataFrame, key: str, values: Sequence[str], source: str) -> tuple[Group, Group]:
    if runs.value.isna().all():
        hint = "" if "." in key else f". Did you mean metadata.{key}?"
        raise SourceError(f"no trace of {source} has the attribute {key}{hint}")
    counts = runs.value.value_counts().sort_index(key=lambda names: names.map(_natural))
    listed = [f"{quote(value, 40)} ({_runs(count)})" for value, count in counts.iloc[:_VALUES_LISTED].items()]
    chosen = _chosen(counts.index.tolist(), values, listed, f"value of {key}", source)
    a, b = (Group(f"{key} = {quote(value, 60)}", runs[runs.value == value]) for value in chosen)
    return (b, a) if not values and _came_before(b, a) else (a, b)


def by_prompt(runs: pd.DataFrame, templates: Templates, values: Sequence[str], source: str) -> tuple[Group, Group]:
    """Prompts are numbered from 1, in the order in which they were first used."""
    if (runs.prompt == TOO_MANY).any():
        raise SourceError(
            f"{source} has over {MOST_TEMPLATES} system prompts that differ in more than a filled-in value. "
            "Narrow it, or split it by an attribute or at a time"
        )
    texts = prompts_of(runs.sort_values(["start", "source", "trace_id"]), templates.versions())
    if texts.empty:
        raise SourceError(f"no trace of {source} shows its system prompt")
    used = {str(number): runs.loc[texts.index[texts == text]] for number, text in enumerate(texts.unique(), 1)}
    listed = [
        f'{name} ({_runs(len(group))} from {_time(group.start.min())}: "{quote(texts[group.index[0]], 40)}")'
        for name, group in list(used.items())[:_VALUES_LISTED]
    ]
    a, b = (Group(f"prompt {name}", used[name]) for name in _chosen(list(used), values, listed, "prompt", source))
    return a, b


def prompts_of(runs: pd.DataFrame, versions: list[str]) -> pd.Series:
    """The template of each run that shows one."""
    known = runs.prompt[runs.prompt >= 0]
    return pd.Series([versions[number] for number in known.tolist()], index=known.index, dtype=object)


def _chosen(found: list[str], values: Sequence[str], listed: list[str], what: str, source: str) -> Sequence[str]:
    if values:
        refuse_unknown(values, found, what)
        return values
    if len(found) == 2:
        return found
    if len(found) == 1:
        raise SourceError(f"{source} has only one {what}: {listed[0]}")
    more = f" and {len(found) - len(listed):,} more" if len(found) > len(listed) else ""
    raise ConfigError(f"there is more than one {what} to compare: {', '.join(listed)}{more}. Name two with --values")


def _came_before(first: Group, second: Group) -> bool:
    """One took over from the other. Values that were in use side by side stay in the order of their names."""
    are_timed = first.runs.timed.all() and second.runs.timed.all()
    return bool(are_timed and first.runs.start.quantile(0.9) < second.runs.start.quantile(0.1))


def _natural(name: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)


def _runs(count: int) -> str:
    return f"{count:,} run{'s' * (count != 1)}"


def _time(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M} UTC"
