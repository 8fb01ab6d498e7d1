"""Percentiles, critical paths, failures and component scores."""

from dataclasses import replace

from ..analysis.calls import COMPONENT_RULES
from ..analysis.result import Progress
from ..analysis.stats import Ledger, Stats
from ..analysis.tally import Tally
from ..engine.config import ConfigLike
from ..engine.plan import make_plan
from .evaluating import Spans, as_source


def stats(spans: Spans, *, config: ConfigLike = None, progress: Progress = iter) -> Stats:
    """Where time, tokens and money go and where runs fail, as `trace-evals stats` prints it.

    `spans` is a span dataframe, a path or what `read` gives. The config supplies prices and says what a failure is.
    """
    plan = make_plan(config)
    plan = replace(plan, rules=[one for one in plan.rules if one.name in COMPONENT_RULES])
    tally, ledger = Tally(plan, as_source(spans), progress), Ledger()
    for traces, report in tally:
        ledger.add(traces, report)
    found = ledger.stats(tally.source.phoenix_url)
    found.add_caveats(tally)
    return found
