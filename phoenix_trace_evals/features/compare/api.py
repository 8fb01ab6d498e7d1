"""Comparing two sources, or splitting one source's runs into two groups."""

import json
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from ...engine.config import ConfigLike, refuse_unknown
from ...engine.plan import Plan, make_plan
from ...engine.rule import Rule
from ...engine.runner import Progress
from ...errors import ConfigError, SourceError
from ...names_in_text import first_few, natural_key
from ...output.text import plural
from ...privacy import distinct_name, quote
from ...spans.source import Source
from ...spans.times import Moment, moment
from ...spans.transcript import MADE_UP_EPOCH
from ...values import as_text
from ..evaluation import Spans, as_source, warn_of, with_outcomes
from .groups import Group, GroupComparison
from .pair import Comparison
from .prompts import MOST_TEMPLATES, TOO_MANY, Templates
from .sources import Summaries, source_of, spelled

# Made-up starts are a minute apart, so a million runs of one file take two years.
_LAST_MADE_UP = datetime.fromtimestamp(MADE_UP_EPOCH / 1e6, UTC) + timedelta(days=730)


def compare(
    a: Spans,
    b: Spans,
    *,
    config: ConfigLike = None,
    select: Sequence[str | Rule] | None = None,
    ignore: Sequence[str] = (),
    client: Any = None,
) -> Comparison | GroupComparison:
    """How `b` differs from `a`: step by step if each is one trace or session, and otherwise as two groups of runs.

    Each is a span dataframe, what `read` gives, a file, folder, glob or store URL, `"runs.jsonl#TRACE_ID"` for one
    trace in those, or the id of a trace or a span in Phoenix, or a link to one. `client` is a `phoenix.client.Client`.
    """
    sources = source_of(a, client), source_of(b, client)
    comparison = compare_sources(sources, make_plan(with_outcomes(config, *sources), select, ignore, may_be_empty=True))
    warn_of(comparison.errors)
    return comparison


def compare_groups(
    source: Spans,
    *,
    by: str | None = None,
    at: Moment | None = None,
    values: Sequence[object] = (),
    config: ConfigLike = None,
    select: Sequence[str | Rule] | None = None,
    ignore: Sequence[str] = (),
) -> GroupComparison:
    """Split one source's runs in two, and compare the groups.

    `at` is a time. `by` is an attribute such as `"metadata.prompt_version"`, or `"prompt"` for the system prompt's own
    text. `values` names A and B, where there are more than two or their order matters.
    """
    runs = as_source(source)
    plan = make_plan(with_outcomes(config, runs), select, ignore, may_be_empty=True)
    comparison = split_source(runs, plan, by, at, values)
    warn_of(comparison.errors)
    return comparison


def compare_sources(
    sources: Sequence[Source], plan: Plan, progress: Progress = iter, options: Sequence[str] = ()
) -> Comparison | GroupComparison:
    """`options` are for the command that opens a pair of runs."""
    templates = Templates()
    a, b = [Summaries(source, plan.showing_costs(), templates, progress) for source in sources]
    notes = [*a.source.notes, *b.source.notes]
    acting_a, acting_b = a.acting_runs(), b.acting_runs()
    if len(acting_a) == len(acting_b) == 1 and len(pair := [*a.in_full(acting_a), *b.in_full(acting_b)]) == 2:
        if idle := len(a.runs) + len(b.runs) - 2:
            notes.append(f"passed over {plural(idle, 'trace')} with no LLM call, tool call or retrieval")
        comparison = Comparison(*pair)
        comparison.notes, comparison.errors = notes, a.errors | b.errors
        return comparison
    label_a, label_b = (a.name, b.name) if a.name != b.name else (str(a.source), str(b.source))
    return GroupComparison(Group(label_a, a.runs, a), Group(label_b, b.runs, b), notes, options)


def split_source(
    source: Source,
    plan: Plan,
    by: str | None,
    at: Moment | None,
    values: Sequence[object],
    progress: Progress = iter,
    options: Sequence[str] = (),
) -> GroupComparison:
    if bool(by) == (at is not None):
        raise ConfigError("to split one source, give either --by (an attribute, or prompt) or --at (a time)")
    chosen = [as_text(value) for value in ([values] if isinstance(values, str) else values)]
    if chosen and (not by or len(chosen) != 2 or chosen[0] == chosen[1]):
        raise ConfigError("--values goes with --by, and names two different values: A's, and then B's")
    time = None if at is None else moment(at, datetime.now(UTC))
    key = by.removeprefix("attributes.") if by and by != "prompt" else ""
    summaries = Summaries(source, plan.showing_costs(), Templates(), progress, key)
    if time:
        a, b = _at_time(summaries, time)
    else:
        a, b = _by_attribute(summaries, key, chosen) if key else _by_prompt(summaries, chosen)
    notes = list(source.notes)
    if others := len(summaries.runs) - len(a.runs) - len(b.runs):
        notes.append(f"left out {others:,} of {len(summaries.runs):,} runs, which are in neither group")
    return GroupComparison(a, b, notes, options)


def _at_time(summaries: Summaries, at: datetime) -> list[Group]:
    """A transcript with no clock is on neither side."""
    runs, source = summaries.runs, summaries.source
    dated = runs[runs.timed | (runs.start > _LAST_MADE_UP)]
    if dated.empty:
        raise SourceError(f"{source} does not record when its runs were made, so it cannot be split at a time")
    sides = {f"before {_time(at)}": dated[dated.start < at], f"after {_time(at)}": dated[dated.start >= at]}
    if empty := [label for label, side in sides.items() if side.empty]:
        first, last = _time(dated.start.min()), _time(dated.start.max())
        raise SourceError(f"no run of {source} starts {empty[0]}: they go from {first} to {last}")
    return [Group(label, side, summaries) for label, side in sides.items()]


def _by_attribute(summaries: Summaries, key: str, values: Sequence[str]) -> list[Group]:
    runs = summaries.runs
    if runs.value.isna().all():
        hint = "" if "." in key else f". Did you mean metadata.{key}?"
        raise SourceError(f"no trace of {summaries.source} has the attribute {key}{hint}")
    counts = runs.value.value_counts().sort_index(key=lambda names: names.map(natural_key))
    described = {value: f"{distinct_name(value, 40)} ({plural(count, 'run')})" for value, count in counts.items()}
    values = [value if value in described else _respelled(value) for value in values]
    chosen = _chosen(described, values, f"value of {key}", summaries.source)
    a, b = [Group(f"{key} = {distinct_name(value, 60)}", runs[runs.value == value], summaries) for value in chosen]
    # If one took over from the other, it is B. Values that were in use side by side stay in the order of their names.
    are_timed = a.runs.timed.all() and b.runs.timed.all()
    return [b, a] if not values and are_timed and b.runs.start.quantile(0.9) < a.runs.start.quantile(0.1) else [a, b]


def _by_prompt(summaries: Summaries, values: Sequence[str]) -> list[Group]:
    """Prompts are numbered from 1, in the order in which they were first used."""
    runs = summaries.runs.sort_values(["start", "source", "trace_ids"])
    if (runs.prompt == TOO_MANY).any():
        raise SourceError(
            f"{summaries.source} has over {MOST_TEMPLATES} system prompts that differ in more than a filled-in value. "
            "Narrow it, or split it by an attribute or at a time"
        )
    by_text = runs.groupby(runs.prompt.map(dict(enumerate(summaries.templates.versions()))), sort=False)
    described, groups = {}, {}
    for number, (text, its_runs) in enumerate(by_text, 1):
        since = _time(its_runs.start.min())
        described[str(number)] = f'{number} ({plural(len(its_runs), "run")} from {since}: "{quote(text, 40)}")'
        groups[str(number)] = Group(f"prompt {number}", its_runs, summaries)
    if not groups:
        raise SourceError(f"no trace of {summaries.source} shows its system prompt")
    return [groups[name] for name in _chosen(described, values, "prompt", summaries.source)]


def _chosen(described: dict[str, str], values: Sequence[str], what: str, source: Source) -> Sequence[str]:
    """The values that the user named, or else the only two that there are."""
    refuse_unknown(values, described, what)
    if values or len(described) == 2:
        return values or list(described)
    listed = first_few(list(described.values()), 8)
    if len(described) == 1:
        raise SourceError(f"{source} has only one {what}: {listed}. Add earlier runs, as with --since")
    raise ConfigError(f"there is more than one {what} to compare: {listed}. Name two with --values")


def _respelled(value: str) -> str:
    """A user's `0.70`, `1.0` or `True` is the attribute's `0.7`, `1` or `true`."""
    with suppress(ValueError):
        if isinstance(parsed := json.loads(value.lower()), int | float):
            return spelled(parsed) or value
    return value


def _time(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M} UTC"
