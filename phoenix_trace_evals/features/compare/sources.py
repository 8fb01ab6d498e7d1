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
        found, missing = [], set(self._trace_ids)
        for spans in self._where_they_are(attributes):
            ids = SpanFrame(spans).ids(names.TRACE_ID)
            if (is_wanted := ids.isin(missing).to_numpy()).any():
                found.append(spans[is_wanted])
                if not (missing := missing - set(ids[is_wanted])):
                    break
        if missing:
            raise SourceError(f"{self._source} has no trace {min(missing)}")
        self.notes = self._source.notes
        yield pd.concat(found)


def source_of(given: Spans, client: Any = None) -> Source:
    """A file's name wins over any other reading of it."""
    if not isinstance(given, str) or _exists(given):
        return as_source(given)
    path, _, trace_ids = given.rpartition("#")
    if is_in_phoenix(given):
        from ...server.lookup import look_up

        first, *others = given.split(",")
        found = look_up(first, client)
        return SomeTraces(found, [found.trace_id, *others]) if others else found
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
    """A row for each of a source's runs. Any of them can be had whole, from the last batch or by reading it again.

    Each rule has a column of 1 for a hit, 0 for clean and NaN for not checked. `value` is that of the `attribute`.
    """

    def __init__(
        self, source: Source, plan: Plan, templates: Templates, progress: Progress, attribute: str = ""
    ) -> None:
        self.source, self.plan, self.templates, self._attribute = source, plan, templates, attribute
        self._project = getattr(source, "project", None)
        self.name: str = self._project.name if self._project else str(source)
        self.error_rules: set[str] = set()  # those that have given an error
        self._paths: dict[Any, Any] = {}  # each is kept once
        runs, parts = Runs(), []
        tally = Tally(plan, source, progress, source.batches([*plan.attributes, *filter(None, [attribute])]))
        for traces, report in tally:
            parts.append(self._rows(traces, report))
            runs.add(traces, parts[-1].value.tolist())
            self._last_batch = traces, report
        if source.problems or not parts:
            raise SourceError(next(iter(source.problems), f"there is nothing to compare: {source} holds no trace"))
        table = pd.concat(parts, ignore_index=True)
        folded = runs.joined()
        self.errors = tally.errors
        self.runs: pd.DataFrame = (table if len(folded) == len(table) else _by_session(table, folded)).assign(
            task=[run.task.name for run in folded],
            passed=np.array([run.passed for run in folded], dtype=np.float32),
            effects=pd.Series([run.effects for run in folded], dtype=object),
        )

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
            "flagged": _share(table.verdict.isin([BLOCK, REVIEW]), table.verdict != UNCHECKED),
        }
        rules = [RULE + rule.name for rule in self.plan.rules]
        outcomes = pd.DataFrame(_share(report.is_hit, report.is_checked), columns=rules)
        return pd.concat([pd.DataFrame(about), metrics_of(traces), outcomes], axis=1)

    def whole(self, runs: pd.DataFrame) -> list[ComparedRun]:
        """Of rows of `runs`, each with a `label`. Empty if they cannot be read again, as from a stream."""
        each = [ids.split(",") for ids in runs.trace_ids]
        wanted, url = sorted(set(chain(*each))), self.source.phoenix_url
        for traces, report in chain([self._last_batch], self._again(wanted, runs.source.unique())):
            if all(one in traces for one in wanted):
                found = [ComparedRun(traces, report, *run, url) for run in zip(each, runs.label, strict=True)]
                if sum(run.metrics["spans"] for run in found) >= runs.spans.sum():  # a run can be in several files
                    return found
        return []

    def _again(self, trace_ids: list[str], files: Collection[str]) -> Iterator[tuple[Traces, RuleResults]]:
        """From the quickest place first."""
        places: list[Source] = [SomeTraces(self.source, trace_ids)]
        if isinstance(self.source, FileSource):
            is_pipe = any(Path(one).is_fifo() for one in self.runs.source.unique())
            places = [] if is_pipe else [SomeTraces(FileSource(list(files)), trace_ids), *places]
        for place in places:
            with suppress(SourceError):
                yield from each_batch(self.plan, place.batches(self.plan.attributes), self.source)

    def argument(self, run: Any) -> str:
        """What names a row of `runs` to the command, if anything. Names joined with ` + ` are no one argument."""
        if self._project:
            from ...server.connection import has_address_in_environment

            first, comma, others = str(run.trace_ids).partition(",")
            link = phoenix_link(self._project.phoenix.url, "traces", first)  # it works where no endpoint is set
            return (first if has_address_in_environment() else link) + comma + others
        for name in (str(self.source), run.source) if isinstance(self.source, FileSource) else ():
            if (_exists(name) and not Path(name).is_fifo()) or (_URL_OR_GLOB.search(name) and " + " not in name):
                return f"{name}#{run.trace_ids}"
        return ""


def _by_session(table: pd.DataFrame, runs: list[Run]) -> pd.DataFrame:
    """A session has a hit if any turn has. Its latency is its turns' own, without the time that the user took."""
    turns = table.iloc[[row for run in runs for row in run.rows]]
    grouped = turns.groupby(np.repeat(np.arange(len(runs)), [len(run.rows) for run in runs]))
    folded = grouped.first()
    hits = ["acts", "blind", "flagged", *(name for name in table if name.startswith(RULE))]
    folded[hits], folded[list(METRICS)] = grouped[hits].max(), grouped[list(METRICS)].sum(skipna=False)
    folded["flagged"] = folded.flagged.where((folded.flagged == 1) | (grouped.flagged.count() == grouped.size()))
    ids, paths = table.trace_ids.tolist(), table.path.tolist()
    folded["trace_ids"] = [",".join(ids[row] for row in run.rows) for run in runs]
    folded["path"] = [tuple(call for row in run.rows for call in paths[row]) for run in runs]
    return folded


def _share(hit: Any, checked: Any) -> Any:
    return np.where(checked, hit, np.nan).astype(np.float32)


def spelled(value: Any) -> str | None:
    """An attribute's value, as the name of a group."""
    text = as_text(whole(value))
    return sys.intern(text) if text else None
