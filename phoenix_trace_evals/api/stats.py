"""Percentiles, critical paths, failures and component scores."""

from dataclasses import replace

from ..analysis.calls import COMPONENT_RULES
from ..analysis.result import Progress
from ..analysis.stats import Ledger, Stats
from ..engine.config import ConfigLike
from ..engine.plan import make_plan
from ..engine.runner import each_batch
from .evaluating import Spans, as_source


def stats(spans: Spans, *, config: ConfigLike = None, progress: Progress = iter) -> Stats:
    """Where time, tokens and money go and where runs fail, as `trace-evals stats` prints it.

    `spans` is a span dataframe, a path or what `read` gives. The config supplies prices and says what a failure is.
    """
    plan = make_plan(config)
    plan = replace(plan, rules=[one for one in plan.rules if one.name in COMPONENT_RULES])
    source, ledger = as_source(spans), Ledger()
    errors: dict[str, str] = {}
    for traces, report in each_batch(plan, progress(source.batches(plan.attributes))):
        ledger.add(traces, report)
        errors = report.errors | errors
    return ledger.stats(phoenix_url=source.phoenix_url, notes=source.notes, problems=source.problems, errors=errors)
