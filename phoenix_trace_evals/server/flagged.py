"""The traces of a window that may have a finding of some rules."""

from collections.abc import Collection, Iterator

import pandas as pd

from ..engine.plan import Plan
from .annotations import Annotations
from .scheme import Results, fingerprint
from .source import PhoenixSource, census


def suspects(source: PhoenixSource, plan: Plan, rules: Collection[str]) -> Iterator[pd.DataFrame]:
    """Batches of whole traces. One whose stored verdict is up to date and clears it of `rules` is not read."""
    annotations = Annotations(source.project)
    digests = {one.name: one.digest for one in plan.rules if one.name in rules}
    running = 0
    source.start_pass()
    for sizes in source.slices():
        traces = census(source.query, sizes)
        verdicts = annotations.verdicts(list(traces))
        due = {}
        for trace_id in filter(traces.__contains__, sizes):
            trace, results = traces[trace_id], Results.stored_in(verdicts.get(trace_id))
            running += not trace.ready
            is_cleared = all(
                rule not in results.hit and results.fingerprint(rule) == fingerprint(digest, trace.spans)
                for rule, digest in digests.items()
            )
            if trace.ready and not is_cleared:
                due[trace_id] = trace.spans
        yield from source.read(due, plan.attributes)
    source.note_running(running)
