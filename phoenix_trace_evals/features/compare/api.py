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
from .group_view import GroupComparison
from .groups import Group
from .pair_view import Comparison
from .prompts import MOST_TEMPLATES, TOO_MANY, Templates
from .sources import Summaries, source_of, spelled

_VALUES_LISTED = 8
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
    """`options` end the command that opens a pair of runs."""
    templates = Templates()
    a, b = (Summaries(source, plan.showing_costs(), templates, progress) for source in sources)
    notes = [*a.source.notes, *b.source.notes]
    # An export of one run can hold other traces in which no agent acts, such as those of MCP's handshake.
    of_a, of_b = (one.runs[one.runs.acts | ~one.runs.acts.any()].assign(label=one.name) for one in (a, b))
    if len(of_a) == len(of_b) == 1 and len(pair := [*a.whole(of_a), *b.whole(of_b)]) == 2:
        if idle := len(a.runs) + len(b.runs) - 2:
            notes.append(f"passed over {plural(idle, 'trace')} with no LLM call, tool call or retrieval")
        comparison = Comparison(*pair)
        comparison.notes, comparison.errors = notes, a.errors | b.errors
        return comparison
    first, second = (Group(str(one.source) if a.name == b.name else one.name, one.runs, one) for one in (a, b))
    return GroupComparison(first, second, notes, options)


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
    read = Summaries(source, plan.showing_costs(), Templates(), progress, key)
    a, b = _at_time(read, time) if time else _by_attribute(read, key, chosen) if key else _by_prompt(read, chosen)
    notes = list(source.notes)
    if others := len(read.runs) - len(a.runs) - len(b.runs):
        notes.append(f"left out {others:,} of {len(read.runs):,} runs, which are in neither group")
    return GroupComparison(a, b, notes, options)


def _at_time(read: Summaries, at: datetime) -> list[Group]:
    """A transcript with no clock is on neither side."""
    dated = read.runs[read.runs.timed | (read.runs.start > _LAST_MADE_UP)]
    if dated.empty:
        raise SourceError(f"{read.source} does not record when its runs were made, so it cannot be split at a time")
    is_after = dated.start >= at
    if is_after.all() or not is_after.any():
        raise SourceError(
            f"no run of {read.source} starts {'before' if is_after.all() else 'after'} {_time(at)}: "
            f"they go from {_time(dated.start.min())} to {_time(dated.start.max())}"
        )
    return [Group(f"before {_time(at)}", dated[~is_after], read), Group(f"after {_time(at)}", dated[is_after], read)]


def _by_attribute(read: Summaries, key: str, values: Sequence[str]) -> list[Group]:
    runs = read.runs
    if runs.value.isna().all():
        hint = "" if "." in key else f". Did you mean metadata.{key}?"
        raise SourceError(f"no trace of {read.source} has the attribute {key}{hint}")
    counts = runs.value.value_counts().sort_index(key=lambda names: names.map(natural_key))
    found = {value: f"{distinct_name(value, 40)} ({plural(count, 'run')})" for value, count in counts.items()}
    chosen = _chosen(
        found, [value if value in found else _respelled(value) for value in values], f"value of {key}", read
    )
    a, b = (Group(f"{key} = {distinct_name(value, 60)}", runs[runs.value == value], read) for value in chosen)
    # If one took over from the other, it is B. Values that were in use side by side stay in the order of their names.
    are_timed = a.runs.timed.all() and b.runs.timed.all()
    return [b, a] if not values and are_timed and b.runs.start.quantile(0.9) < a.runs.start.quantile(0.1) else [a, b]


def _by_prompt(read: Summaries, values: Sequence[str]) -> list[Group]:
    """Prompts are numbered from 1, in the order in which they were first used."""
    if (read.runs.prompt == TOO_MANY).any():
        raise SourceError(
            f"{read.source} has over {MOST_TEMPLATES} system prompts that differ in more than a filled-in value. "
            "Narrow it, or split it by an attribute or at a time"
        )
    runs = read.runs.sort_values(["start", "source", "trace_ids"])
    by_text = runs.groupby(runs.prompt.map(dict(enumerate(read.templates.versions()))), sort=False)
    found, groups = {}, {}
    for number, (text, own) in enumerate(by_text, 1):
        found[str(number)] = f'{number} ({plural(len(own), "run")} from {_time(own.start.min())}: "{quote(text, 40)}")'
        groups[str(number)] = Group(f"prompt {number}", own, read)
    if not found:
        raise SourceError(f"no trace of {read.source} shows its system prompt")
    return [groups[name] for name in _chosen(found, values, "prompt", read)]


def _chosen(found: dict[str, str], values: Sequence[str], what: str, read: Summaries) -> Sequence[str]:
    """`found` has each value with its description."""
    refuse_unknown(values, found, what)
    if values or len(found) == 2:
        return values or list(found)
    listed = first_few(list(found.values()), _VALUES_LISTED)
    if len(found) == 1:
        raise SourceError(f"{read.source} has only one {what}: {listed}. Add earlier runs, as with --since")
    raise ConfigError(f"there is more than one {what} to compare: {listed}. Name two with --values")


def _respelled(value: str) -> str:
    """A user's `0.70`, `1.0` or `True` is the attribute's `0.7`, `1` or `true`."""
    with suppress(ValueError):
        if isinstance(parsed := json.loads(value.lower()), int | float):
            return spelled(parsed) or value
    return value


def _time(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M} UTC"
