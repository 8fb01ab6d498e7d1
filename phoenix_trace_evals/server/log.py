"""`Report.log`: write back results that were worked out from a dataframe or from files."""

import warnings
from datetime import timedelta
from typing import Any

from ..engine.report import Report
from .connection import Phoenix
from .source import Window, census
from .span_query import SpanQuery
from .writeback import WriteBack, Written

_NAMED = 5


def log(report: Report, project_name: str | None, client: Any, *, dry_run: bool) -> Written:
    project = Phoenix(client).project(project_name)
    if not dry_run:
        project.phoenix.check_right_to_write()
    trace_ids = report.traces.trace_id.tolist()
    stored = census(SpanQuery(project), trace_ids)
    places, left_out = [], {}
    for place, (trace_id, spans) in enumerate(zip(trace_ids, report.traces.spans.tolist(), strict=True)):
        trace = stored.get(trace_id)
        if trace is None:
            left_out[trace_id] = f"not in the project {project.name}"
        elif trace.spans != spans:
            left_out[trace_id] = f"{spans} spans were evaluated, and Phoenix has {trace.spans}"
        elif not trace.ready:
            left_out[trace_id] = "still running"
        else:
            places.append(place)
    written = Written()
    if places:
        starts = [stored[trace_ids[place]].start for place in places]
        window = Window(min(starts), max(starts) + timedelta(seconds=1))
        writer = WriteBack(project, report.plan, window, dry_run=dry_run, partial=True)
        writer.write(report, places, {})
        written = writer.written
    left_out = written.left_out = left_out | written.left_out
    if left_out:
        named = "; ".join(f"{trace_id} ({why})" for trace_id, why in list(left_out.items())[:_NAMED])
        more = "; the rest are in the result's left_out" if len(left_out) > _NAMED else ""
        warnings.warn(f"left out {len(left_out)} of {len(trace_ids)} traces: {named}{more}", stacklevel=3)
    return written
