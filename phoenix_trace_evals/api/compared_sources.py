"""What can be compared, and how one of its traces is found again."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from ..errors import SourceError
from ..frame import names
from ..frame.spanframe import SpanFrame
from ..render.text import phoenix_link
from ..server.lookup import TraceSource, is_reference, look_up
from ..server.source import PhoenixSource
from ..sources.files import FileSource
from ..sources.source import Source
from .evaluating import Spans, as_source


class OneTrace(Source):
    """A trace of a larger source. `is_alone` says, once it is read, whether there was no other."""

    def __init__(self, source: Source, trace_id: str) -> None:
        super().__init__()
        self._source, self._trace_id = source, trace_id
        self.phoenix_url = source.phoenix_url
        self.is_alone = False

    def __str__(self) -> str:
        return str(self._source) if self.is_alone else f"{self._source}#{self._trace_id}"

    def batches(self, attributes: Sequence[str] = ()) -> Iterator[pd.DataFrame]:
        batches = iter(self._source.batches(attributes))
        for number, spans in enumerate(batches):
            if (is_its := (SpanFrame(spans).ids(names.TRACE_ID) == self._trace_id).to_numpy(dtype=bool)).any():
                self.is_alone = not number and is_its.all() and next(batches, None) is None
                self.notes = self._source.notes
                yield spans[is_its]
                return
        raise SourceError(f"{self._source} has no trace {self._trace_id}")


def source_of(given: Spans, client: Any = None) -> Source:
    """A file's name wins over any other reading of it."""
    if isinstance(given, str) and not _exists(given):
        if is_reference(given):
            return look_up(given, client)
        path, _, trace_id = given.rpartition("#")
        if path and _exists(path):
            return OneTrace(FileSource([path]), trace_id)
        raise SourceError(f"{given} is not a file or a folder, nor a trace's id or a Phoenix link")
    return as_source(given)


def name_of(source: Source) -> str:
    return source.project.name if isinstance(source, PhoenixSource) else str(source)


def ways_to(source: Source, trace_id: str, file: str, files: Sequence[str]) -> Iterator[Source]:
    """Where a trace may be read again, the quickest first. Its spans may be spread over more `files` than its own."""
    if isinstance(source, PhoenixSource | TraceSource):
        yield TraceSource(source.project, trace_id)
    elif not isinstance(source, FileSource):
        yield OneTrace(source, trace_id)
    elif all(map(os.path.isfile, files)):  # a pipe cannot be read twice
        yield OneTrace(FileSource([file]), trace_id)
        yield OneTrace(source, trace_id)


def argument_for(way: Source) -> str | None:
    """What to give the command, to open that trace. A link works where no endpoint is set."""
    if isinstance(way, TraceSource):
        return phoenix_link(way.project.phoenix.url, "traces", way.trace_id)
    path = str(way).rpartition("#")[0]
    return str(way) if _exists(str(way)) or (path and _exists(path)) else None


def _exists(path: str) -> bool:
    """Any text may come here, and `Path` raises for a long name or an unknown `~user`."""
    return os.path.exists(os.path.expanduser(path))  # noqa: PTH110, PTH111
