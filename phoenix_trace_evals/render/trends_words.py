"""Spikes, breaches, changes and silence as plain sentences, for the terminal, the page and alerts."""

from datetime import datetime, time

from ..analysis.trends.limits import Breach
from ..analysis.trends.result import Trends, Trouble
from ..analysis.trends.series import Change
from ..analysis.trends.silence import Silence
from ..analysis.trends.traits import Shared
from ..engine.verdict import VERDICT
from .text import percent, phoenix_link, plural

_RULES_NAMED = 4


def when(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d}" if moment.time() == time() else f"{moment:%Y-%m-%d %H:%M}"


def heading(trends: Trends) -> str:
    period = f"from {when(trends.since)} to {when(trends.until)} UTC"
    return f"{plural(trends.traces, 'trace')} {period}, every {trends.every}"


def kind(trouble: Trouble) -> str:
    return "silence" if isinstance(trouble, Silence) else "limit" if isinstance(trouble, Breach) else "spike"


def sentence(trouble: Trouble, trends: Trends) -> str:
    if isinstance(trouble, Silence):
        usual = f", where about {trouble.expected:,} are usual" if trouble.expected else ""
        return f"no traces since {when(trouble.time)} UTC{usual}"
    is_over = trouble.until < trends.until
    period = f"from {when(trouble.time)} to {when(trouble.until)}" if is_over else f"since {when(trouble.time)}"
    rows = trends.buckets[trends.buckets.rule == trouble.rule]
    about = "~" * bool(rows.estimated[rows.time.between(trouble.time, trouble.until, "left")].any())
    counts = f"{percent(trouble.rate)} of traces ({about}{trouble.hits:,} of {about}{trouble.checked:,})"
    if isinstance(trouble, Breach):
        return f"{trouble.rule} passed its limit of {percent(trouble.limit)} {period} UTC, and hit {counts} at worst"
    usual = f"against the usual {percent(trouble.usual_rate)}" if trouble.usual_rate else "and none at other times"
    return f"{trouble.rule} hit {counts} {period} UTC, {usual}"


def shares(shared: Shared) -> str:
    groups = ((shared.hits, "of hits"), (shared.clean, "of clean traces then"), (shared.earlier, "earlier"))
    return ", ".join(f"{share:.0%} {words}" for share, words in groups if share is not None)


def changed(change: Change) -> str:
    rules = [rule for rule in change.rules if rule != VERDICT] or ["the set of rules"]
    more = f" and {len(rules) - _RULES_NAMED} more" if len(rules) > _RULES_NAMED else ""
    period = f"between {when(change.time)} and {when(change.until)}" if change.until > change.time else None
    return f"{', '.join(rules[:_RULES_NAMED])}{more} changed {period or f'at {when(change.time)}'} UTC"


def example(trace_id: str, trends: Trends) -> str:
    """Where to find a trace."""
    if trends.phoenix_url:
        return phoenix_link(trends.phoenix_url, "traces", trace_id)
    return f"{trends.sources.get(trace_id, '')} trace {trace_id}".strip()
