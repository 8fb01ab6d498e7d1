"""Phoenix's span query endpoint, which is many times faster when it is told which columns to give."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any

import jiter
import numpy as np
import pandas as pd
import pyarrow as pa
from openinference.semconv.trace import SpanAttributes

from ..frame import names
from ..frame.bulk import chunks
from ..frame.spanframe import SpanFrame
from ..frame.times import timestamps
from .connection import Project, Unreachable

FIELDS = (
    *(names.TRACE_ID, names.PARENT_ID, names.NAME, names.KIND),
    *(names.START, names.END, names.STATUS, names.STATUS_MESSAGE),
)
# The endpoint has no way to say "no limit".
_NO_LIMIT = 2**31 - 1
_IDS_AT_ONCE = 2_000
_END_OF_ARROW = b"\xff\xff\xff\xff\0\0\0\0"
_KEPT_NESTED = {names.PREFIX + SpanAttributes.METADATA, names.PREFIX + SpanAttributes.TOOL_PARAMETERS}


def among(field: str, ids: Iterable[str]) -> str:
    """A filter, which is Python syntax, so `repr` keeps any id a string."""
    return f"{field} in {list(ids)!r}"


def traces_with(condition: str, trace_ids: Iterable[str]) -> str:
    """A filter for the spans of those traces that meet a condition. Phoenix finds them by index."""
    return f"{among('trace_id', trace_ids)} and ({condition}\n)"


class SpanQuery:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._arrow_failed = False
        self.last_bytes = 0  # the size of the latest read of whole traces
        self._bytes = 0

    def select(
        self,
        fields: Sequence[str],
        condition: str | None = None,
        *,
        start: datetime | None = None,
        end: datetime | None = None,
        limit: int = _NO_LIMIT,
    ) -> pd.DataFrame:
        """`fields` are columns of a span dataframe. The span id always comes too."""
        body = {"queries": [_query(fields, condition)], "start_time": start, "end_time": end, "limit": limit}
        retrying = self._project.phoenix.retrying
        has_attributes = any(field.startswith(names.PREFIX) for field in fields)
        if not (has_attributes and self._arrow_failed):
            if (frame := retrying(partial(self._as_arrow_if_it_can, body))) is not None:
                return frame
            self._arrow_failed |= has_attributes
        frame = pd.DataFrame(retrying(partial(self._as_json, body)), columns=[names.SPAN_ID, *fields], dtype=object)
        return frame.assign(**{name: timestamps(frame[name]) for name in (names.START, names.END) if name in frame})

    def whole_traces(self, trace_ids: Sequence[str], attributes: Sequence[str] = ()) -> pd.DataFrame:
        groups = dict.fromkeys([*names.MODEL_GROUPS, *(key.partition(".")[0] for key in attributes)])
        frame = self.select([*FIELDS, *(names.PREFIX + group for group in groups)], among("trace_id", trace_ids))
        self.last_bytes = self._bytes
        # Only a query with no projection gives events, at six times the cost a span.
        rows = np.flatnonzero(SpanFrame(frame).unexplained)
        place = dict(zip(frame[names.SPAN_ID].iloc[rows], rows, strict=True))
        events = np.full(len(frame), None, dtype=object)
        for span_ids in chunks(list(place), _IDS_AT_ONCE):
            body = {"queries": [_query((), among("span_id", span_ids))], "limit": _NO_LIMIT}
            for span in self._project.phoenix.retrying(partial(self._as_json, body)):
                events[place[span[names.SPAN_ID]]] = span.get(names.EVENTS)
        return frame.assign(**{names.EVENTS: events})

    def _as_arrow_if_it_can(self, body: dict[str, Any]) -> pd.DataFrame | None:
        """Phoenix drops the connection when an attribute's type differs between spans. JSON can carry that."""
        with suppress(Unreachable, pa.ArrowException, OSError):
            return self._as_arrow(body)
        return None

    def _as_arrow(self, body: dict[str, Any]) -> pd.DataFrame:
        params = {"project_name": self._project.name}
        response = self._project.phoenix.request_once("POST", "v1/spans", params=params, json=body)
        self._bytes = len(response.content)
        if not response.content.endswith(_END_OF_ARROW):  # a stream that is cut between batches reads as a short one
            raise Unreachable(f"Phoenix at {self._project.phoenix.url} answered a span query with part of a table")
        table = pa.ipc.open_stream(response.content).read_all()
        columns = dict(zip(table.column_names, table.columns, strict=True))
        while nested := [name for name in columns.keys() - _KEPT_NESTED if pa.types.is_struct(columns[name].type)]:
            for name in nested:
                column = columns.pop(name)
                inner = zip(column.type, column.flatten(), strict=True)
                columns |= {f"{name}.{field.name}": values for field, values in inner}
        filled = {
            name: column.cast(pa.string()) if pa.types.is_null(column.type) else column
            for name, column in sorted(columns.items())
            if not (name.startswith(names.PREFIX) and pa.types.is_null(column.type))
        }
        frame = pa.table(filled).to_pandas(types_mapper=pd.ArrowDtype)
        return frame.assign(**{name: timestamps(frame[name]) for name in (names.START, names.END) if name in frame})

    def _as_json(self, body: dict[str, Any]) -> list[dict[str, Any]]:
        phoenix = self._project.phoenix
        options = {"params": {"project_name": self._project.name}, "headers": {"accept": "application/json"}}
        content = phoenix.request_once("POST", "v1/spans", json=body, **options).content
        self._bytes = len(content)
        try:
            # A multipart body with one part, whose columns are numbered: `3_name`.
            rows = jiter.from_json(content[content.index(b"{") : content.rindex(b"}") + 1])["data"]
        except (ValueError, KeyError):
            raise Unreachable(f"Phoenix at {phoenix.url} answered a span query with no table") from None
        labels = {key: key.partition("_")[2] for key in (rows[0] if rows else ())}
        return [{labels[key]: value for key, value in row.items()} for row in rows]


def _query(fields: Sequence[str], condition: str | None) -> dict[str, Any]:
    return {
        "select": {field: {"key": _key(field)} for field in fields} or None,
        "filter": {"condition": condition} if condition else None,
    }


def _key(field: str) -> str:
    if not field.startswith(names.PREFIX):
        return field
    return "attributes" + "".join(f"[{part!r}]" for part in field.removeprefix(names.PREFIX).split("."))
