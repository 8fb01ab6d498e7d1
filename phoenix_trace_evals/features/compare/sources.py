"""What a side of a comparison can be, and what is kept of each of its runs."""

import os
import re
import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...engine.plan import Plan
from ...engine.report import RuleResults
from ...engine.runner import Progress, Tally, each_batch
from ...engine.runs import Run, Runs
from ...engine.traces import Traces
from ...engine.verdict import BLOCK, REVIEW, UNCHECKED
from ...errors import SourceError
from ...model.needs import TIMES
from ...output.text import phoenix_link
from ...spans import names
from ...spans.bulk import uncollected
from ...spans.files import FileSource
from ...spans.frame import SpanFrame
from ...spans.source import Source
from ...values import as_text, whole
from ..evaluation import Spans, as_source
from .pair import METRICS, ComparedRun, metrics_of
from .prompts import Templates

RULE = "rule:"

_URL_OR_GLOB = re.compile(r"://|[*?[]")
# No page of Phoenix's has an extension.
_FILE_ON_THE_WEB = re.compile(r"https?://[^/]+/[^?#]*\.\w+(?:[?#]|$)", re.IGNORECASE)


class SomeTraces(Source):
    """Traces of a larger source."""

    def __init__(self, source: Source, trace_ids: Sequence[str]) -> None:
        super().__init__()
        self._source, self._trace_ids = source, trace_ids
        self.project, self.phoenix_url = getattr(source, "project", None), source.phoenix_url

    def __str__(self) -> str:
        return f"{self._source}#{self._trace_ids[0]}"

    def _where_they_are(self, attributes: Sequence[str]) -> Iterator[pd.DataFrame]:
        if not self.project:
            return self._source.batches(attributes)
        from ...server.source import EVER, PhoenixSource

        return PhoenixSource(self.project, EVER).read(dict.fromkeys(self._trace_ids, 1), attributes)

    def batches(self, attributes: Sequence[str] = ()) -> Iterator[pd.DataFrame]:
        parts = []
        missing = set(self._trace_ids)
        for spans in self._where_they_are(attributes):
            ids = SpanFrame(spans).ids(names.TRACE_ID)
            if (is_wanted := ids.isin(missing).to_numpy()).any():
                parts.append(spans[is_wanted])
                missing -= set(ids[is_wanted])
            if not missing:
                self.notes = self._source.notes
                yield pd.concat(parts)
                return
        raise SourceError(f"{self._source} has no trace {min(missing)}")


def source_of(given: Spans, client: Any = None) -> Source:
    """What an argument of `compare` stands for. A file's name wins over any other reading of it."""
    if not isinstance(given, str) or _exists(given):
        return as_source(given)
    path, _, trace_ids = given.rpartition("#")
    if is_in_phoenix(given):
        from ...server.lookup import look_up

        first, *others = given.split(",")
        trace = look_up(first, client)
        return SomeTraces(trace, [trace.trace_id, *others]) if others else trace
    if not (_exists(path) or _URL_OR_GLOB.search(given)):
        raise SourceError(f"{given} is not a file or a folder, nor a trace's id or a Phoenix link")
    are_ids = _exists(path) or (path and re.fullmatch(r"[\w,-]+", trace_ids))  # and not the end of `run#2.json`
    return SomeTraces(as_source(path), trace_ids.split(",")) if are_ids else as_source(given)


def is_in_phoenix(given: str) -> bool:
    """It is an id, or a link to Phoenix."""
    if _exists(given.rpartition("#")[0]):
        return False
    from ...server.lookup import is_reference

    return is_reference(given.partition(",")[0]) and not _FILE_ON_THE_WEB.match(given)


def _exists(path: str) -> bool:
    """Any text may come here, and `Path` raises for a long name or an unknown `~user`."""
    return os.path.exists(os.path.expanduser(path))  # noqa: PTH110, PTH111


class Summaries:
    """`runs` has a row for each of a source's runs. Any can be had in full, from the last batch or read anew.

    Each rule has a column of 1 for a hit, 0 for clean and NaN for not checked. `value` is that of the `attribute`,
    `prompt` is a number in the `templates`, and `path` has each call's tool and whether it failed.
    """

    def __init__(
        self, source: Source, plan: Plan, templates: Templates, progress: Progress, attribute: str = ""
    ) -> None:
        self.source, self.plan, self.templates, self._attribute = source, plan, templates, attribute
        self._project = getattr(source, "project", None)
        self.name: str = self._project.name if self._project else str(source)
        self.error_rules: set[str] = set()  # those that have given an error
        self._paths: dict[Any, Any] = {}  # so that runs which took the same path share it
        runs, parts = Runs(), []
        attributes = [*plan.attributes, attribute] if attribute else plan.attributes
        for traces, report in (tally := Tally(plan, source, progress, source.batches(attributes))):
            with uncollected():
                parts.append(self._rows(traces, report))
                runs.add(traces, parts[-1].value.tolist())
            self._last_batch = traces, report
        if source.problems or not parts:
            raise SourceError(next(iter(source.problems), f"there is nothing to compare: {source} holds no trace"))
        self.errors = tally.errors
        self.runs = _by_run(pd.concat(parts, ignore_index=True), runs.joined())

    def _rows(self, traces: Traces, report: RuleResults) -> pd.DataFrame:
        self.error_rules.update(report.findings.rule[report.findings.severity == "error"])
        table = report.traces
        values = traces.trace_attribute(self._attribute) if self._attribute else [None] * len(traces)
        paths = (tuple((action.tool, action.failed) for action in traces.actions_of(trace)) for trace in traces)
        about = {
            "trace_ids": table.trace_id,  # of a session, joined with commas
            "source": table.source,
            "start": table.start,
            "timed": (traces.runs["absent"].to_numpy() & TIMES) == 0,
            "value": pd.Series(list(map(spelled, values)), dtype=object),
            "prompt": [self.templates.add(traces.system_prompt(trace)) for trace in traces],
            "path": pd.Series([self._paths.setdefault(path, path) for path in paths], dtype=object),
            "acts": [bool(trace.llm_calls or trace.tool_calls or trace.retrievals) for trace in traces],
            "blind": report.blind.any(axis=1),
            "flagged": _hit_or_nan(table.verdict.isin([BLOCK, REVIEW]), table.verdict != UNCHECKED),
        }
        rules = [RULE + rule.name for rule in self.plan.rules]
        outcomes = pd.DataFrame(_hit_or_nan(report.is_hit, report.is_checked), columns=rules)
        return pd.concat([pd.DataFrame(about), metrics_of(traces), outcomes], axis=1)

    def acting_runs(self) -> pd.DataFrame:
        """An export of one run can hold other traces in which no agent acts, such as those of MCP's handshake."""
        return (self.runs[self.runs.acts] if self.runs.acts.any() else self.runs).assign(label=self.name)

    def in_full(self, runs: pd.DataFrame) -> list[ComparedRun]:
        """The runs behind some rows, each with a `label`. Empty if they cannot be read again, as from a stream."""
        sessions = [ids.split(",") for ids in runs.trace_ids]
        wanted = sorted(set(chain(*sessions)))
        for traces, report in chain([self._last_batch], self._read_again(wanted, runs.source.unique())):
            if all(trace_id in traces for trace_id in wanted):
                labelled = zip(sessions, runs.label, strict=True)
                full = [ComparedRun(traces, report, ids, label, self.source.phoenix_url) for ids, label in labelled]
                if sum(run.metrics["spans"] for run in full) >= runs.spans.sum():  # a run can be in several files
                    return full
        return []

    def _read_again(self, trace_ids: list[str], files: Collection[str]) -> Iterator[tuple[Traces, RuleResults]]:
        """First from the files that they began in, which is quick, and then from the whole source."""
        places = [self.source]
        if isinstance(self.source, FileSource):
            is_pipe = any(Path(file).is_fifo() for file in self.runs.source.unique())
            places = [] if is_pipe else [FileSource(list(files)), self.source]
        for place in places:
            with suppress(SourceError):
                batches = SomeTraces(place, trace_ids).batches(self.plan.attributes)
                yield from each_batch(self.plan, batches, self.source)

    def argument(self, run: Any) -> str:
        """The argument of `trace-evals compare` that stands for a row of `runs`. Empty if there is none."""
        if self._project:
            from ...server.connection import has_address_in_environment

            first, comma, others = str(run.trace_ids).partition(",")
            link = phoenix_link(self._project.phoenix.url, "traces", first)  # it works where no endpoint is set
            return (first if has_address_in_environment() else link) + comma + others
        for name in (str(self.source), run.source) if isinstance(self.source, FileSource) else ():
            if (_exists(name) and not Path(name).is_fifo()) or (_URL_OR_GLOB.search(name) and " + " not in name):
                return f"{name}#{run.trace_ids}"
        return ""


def _by_run(table: pd.DataFrame, runs: list[Run]) -> pd.DataFrame:
    """From a row for each trace. A session has a hit if any turn has, and its latency leaves out the user's time."""
    if len(runs) < len(table):
        ids, paths = table.trace_ids.tolist(), table.path.tolist()
        hits = ["acts", "blind", "flagged", *(name for name in table if name.startswith(RULE))]
        turns = table.iloc[[row for run in runs for row in run.rows]]
        sessions = turns.groupby(np.repeat(np.arange(len(runs)), [len(run.rows) for run in runs]))
        table = sessions.first()
        table[hits] = sessions[hits].max()
        table[list(METRICS)] = sessions[list(METRICS)].sum(skipna=False)
        table["flagged"] = table.flagged.where((table.flagged == 1) | (sessions.flagged.count() == sessions.size()))
        table["trace_ids"] = [",".join(ids[row] for row in run.rows) for run in runs]
        table["path"] = [tuple(call for row in run.rows for call in paths[row]) for run in runs]
    return table.assign(
        task=[run.task.name for run in runs],
        passed=np.array([run.passed for run in runs], dtype=np.float32),
        effects=pd.Series([run.effects for run in runs], dtype=object),
    )


def _hit_or_nan(hit: Any, checked: Any) -> Any:
    return np.where(checked, hit, np.nan).astype(np.float32)


def spelled(value: Any) -> str | None:
    """An attribute's value, as the name of a group."""
    text = as_text(whole(value))
    return sys.intern(text) if text else None
