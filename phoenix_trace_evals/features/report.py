"""The `Report` that users get: the engine's, with the parts that need Phoenix and the views."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

from ..engine import report
from ..engine.verdict import BLOCK, REVIEW, UNCHECKED, verdict

if TYPE_CHECKING:
    from ..server.writeback import Written


class Report(report.Report):
    __doc__ = report.Report.__doc__

    @classmethod
    def of(cls, results: report.Report) -> Self:
        made = cls.__new__(cls)
        vars(made).update(vars(results))
        return made

    def suppress(self, is_unwanted: Callable[[report.Finding], bool], reason: str) -> None:
        """Take findings out of the verdicts and rates of a new report, whose tables have not been read yet."""
        unwanted = list(filter(is_unwanted, self._findings))
        self._suppressed += [(finding, reason) for finding in unwanted]
        self._findings = [finding for finding in self._findings if not is_unwanted(finding)]
        left: dict[str, list[report.Finding]] = {finding.trace_id: [] for finding in unwanted}
        for finding in self._findings:
            left.get(finding.trace_id, []).append(finding)
        traces, grid = self.traces, self.grid
        for place, trace_id in traces.trace_id[traces.trace_id.isin(list(left))].items():
            fired, codes = {finding.rule for finding in left[trace_id]}, grid.codes[place]
            codes[(codes == report.HIT_CODE) & [one.name not in fired for one in self.plan.rules]] = report.CLEAN_CODE
            if traces.verdict[place] in (BLOCK, REVIEW):
                severities = {finding.severity for finding in left[trace_id] if not finding.record_only}
                label = verdict(severities, checked=True, blind=bool(grid.blind[place].any()))
                why = grid.labels[codes[grid.blind[place]][0]] if label == UNCHECKED else ""
                traces.loc[place, ["verdict", "reason"]] = label, why

    def log(self, project: str | None = None, *, client: Any = None, dry_run: bool = False) -> "Written":
        """Write the results to Phoenix. Traces that Phoenix has more or fewer spans of are left out, with a warning.

        `client` is a `phoenix.client.Client`. Without one, Phoenix's environment variables give the endpoint and key.
        """
        from ..server.connection import Phoenix
        from ..server.watermark import send_back
        from ..server.writeback import log

        written = log(self, project, client, dry_run=dry_run)
        if written.rows and not dry_run:  # they may have taken the place of a job's results
            send_back(Phoenix(client).project(project), None, self.traces.start.min().to_pydatetime())
        return written

    def _repr_html_(self) -> str:
        from ..output.report import report_html

        return report_html(self)
