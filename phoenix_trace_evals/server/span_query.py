"""Phoenix's span query endpoint, which is many times faster when it is told which columns to give."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any

import jiter
import numpy as np
import pandas as pd
import pyarrow as pa
from openinference.semconv.trace import SpanAttributes

from ..spans import limits, names
from ..spans.bulk import chunks
from ..spans.fields import Fields, groups_read, rare_groups
from ..spans.frame import Mask, SpanFrame
from ..spans.times import timestamps
from ..values import dig
from .connection import Oversized, Project, Unreachable

FIELDS = (
    *(names.PARENT_ID, names.NAME, names.KIND),
    *(names.START, names.END, names.STATUS, names.STATUS_MESSAGE),
)
# On SQLite, a query for more than a few traces passes over all of the project's, so each asks about many.
TRACES_AT_ONCE = 2_000
# The endpoint has no way to say "no limit".
_NO_LIMIT = 2**31 - 1
_MOST_BYTES = 128 * limits.MB
_DEPTH_LIMIT = "190 levels of nested attributes"  # jiter stops at 200, of which the table takes a few
# Phoenix cannot tell a span's size. The best sign of it is its prompt's tokens, which have a column of their own.
_TOKENS = "cumulative_llm_token_count_prompt"
_LONG_PROMPT = f"span_kind == 'LLM' and {_TOKENS} > 2000"
_GRAPHQL_PAGE = 1_000
_COSTS = """query($id: ID!, $filter: String!, $first: Int!) { node(id: $id) { ... on Project {
    spans(first: $first, filterCondition: $filter) { edges { node { spanId costSummary { total { cost } } } } } } } }"""
_END_OF_ARROW = b"\xff\xff\xff\xff\0\0\0\0"
_KEPT_NESTED = {names.PREFIX + SpanAttributes.METADATA, names.PREFIX + SpanAttributes.TOOL_PARAMETERS}


def among(field: str, ids: Iterable[str]) -> str:
    """A filter, which is Python syntax, so `repr` keeps any id a string."""
    return f"{field} in {list(ids)!r}"


def traces_with(condition: str, trace_ids: Iterable[str]) -> str:
    """A filter for the spans of those traces that meet a condition."""
    return f"{among('trace_id', trace_ids)} and ({condition}\n)"


def is_always_read(key: str) -> bool:
    """Whether whole spans have that attribute without being asked for it."""
    return key != names.PHOENIX_COST and key.partition(".")[0] in set(groups_read()).difference(rare_groups())


def trace_of(spans: pd.DataFrame) -> dict[str, str]:
    """Each span's trace id, by its own."""
    return dict(zip(spans[names.SPAN_ID].tolist(), spans[names.TRACE_ID].tolist(), strict=True))


class SpanQuery:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._arrow_failed = False
        self._has_rare_groups = False
        self._kinds_tried: list[str] = []  # for rare groups, in the traces that are about to be read
        self._bytes = 0
        self.last_bytes = 0  # the size of the latest read of whole spans

    def select(
        self,
        fields: Sequence[str],
        condition: str | None = None,
        *,
        start: datetime | None = None,
        end: datetime | None = None,
        limit: int = _NO_LIMIT,
        most_bytes: float = math.inf,
        index: str = names.SPAN_ID,
    ) -> pd.DataFrame:
        """`fields` are columns of a span dataframe, and so is `index`, which always comes too. Raises `Oversized`."""
        query = _query(fields, condition) | {"index": {"key": index}}
        body = {"queries": [query], "start_time": start, "end_time": end, "limit": limit}
        retrying = self._project.phoenix.retrying
        has_attributes = any(field.startswith(names.PREFIX) for field in fields)
        frame = None
        if not (has_attributes and self._arrow_failed):
            frame = retrying(partial(self._as_arrow_if_it_can, body, most_bytes))
        if frame is None:
            self._arrow_failed |= has_attributes
            rows = retrying(partial(self._as_json, body, most_bytes))
            frame = pd.DataFrame(rows, columns=list(dict.fromkeys([index, *fields])), dtype=object)
        return frame.assign(**{name: timestamps(frame[name]) for name in (names.START, names.END) if name in frame})

    def of_traces(
        self,
        fields: Sequence[str],
        trace_ids: Iterable[str],
        condition: str | None = None,
        *,
        start: datetime | None = None,
        end: datetime | None = None,
    ) -> Iterator[pd.DataFrame]:
        """Those traces' spans that meet the condition, with their trace ids. No trace is split between frames.

        Of a trace that is over the limit on spans, only one span more than the limit comes. The condition must not
        name an annotation: Phoenix would then ignore the ids, and take time for each pair of span and trace.
        """
        waiting = list(chunks(list(trace_ids), TRACES_AT_ONCE))[::-1]
        while waiting:
            asked = waiting.pop()
            try:
                spans = self.select(
                    [names.TRACE_ID, *fields],
                    traces_with(condition, asked) if condition else among("trace_id", asked),
                    start=start,
                    end=end,
                    limit=limits.TRACE_SPANS + 1,
                    most_bytes=_MOST_BYTES if len(asked) > 1 else math.inf,
                )
            except Oversized:
                if len(asked) == 1:
                    raise
                waiting += _halves(asked)
                continue
            if len(spans) <= limits.TRACE_SPANS or len(asked) == 1:
                yield spans
            else:  # the largest goes alone, or a giant would be read again in every half
                largest = spans[names.TRACE_ID].mode()[0]
                waiting += [*_halves([one for one in asked if one != largest]), [largest]]

    def long_prompts(self, trace_ids: Iterable[str]) -> Counter[str]:
        """The tokens of those traces' long prompts, before they are read.

        It also tries their spans of no kind, such as web requests, for rare groups, which saves a query for each batch.
        """
        tokens: Counter[str] = Counter()
        condition = f"({_LONG_PROMPT}) or ({_with_rare_group(['UNKNOWN'])})"
        for spans in self.of_traces([_TOKENS, names.KIND], trace_ids, condition):
            is_llm = spans[names.KIND] == "LLM"
            tokens.update(spans[is_llm].groupby(names.TRACE_ID)[_TOKENS].sum().to_dict())
            self._has_rare_groups |= not is_llm.all()
        self._kinds_tried = ["UNKNOWN"]
        return tokens

    def whole_spans(self, condition: str, attributes: Sequence[str] = (), most_bytes: float = math.inf) -> pd.DataFrame:
        """With all that the model reads, and `attributes` besides."""
        usual = [group for group in groups_read() if self._has_rare_groups or group not in rare_groups()]
        groups = dict.fromkeys([*usual, *(key.partition(".")[0] for key in attributes)])
        columns = [names.TRACE_ID, *FIELDS, *(names.PREFIX + group for group in groups)]
        frame = self.select(columns, condition, most_bytes=most_bytes)
        self.last_bytes = self._bytes
        fields = Fields(SpanFrame(frame))
        if not self._has_rare_groups and self._finds_rare_groups(frame[fields.sparse]):
            self._has_rare_groups = True
            return self.whole_spans(condition, attributes, most_bytes)
        if names.PHOENIX_COST in attributes:
            frame[names.PREFIX + names.PHOENIX_COST] = self._costs(frame, fields)
        return frame.assign(**{names.EVENTS: self._events(frame, fields)})

    def _finds_rare_groups(self, sparse: pd.DataFrame) -> bool:
        """Each column slows every span's read, so the rarer conventions' are asked for only once a span has one."""
        sparse = sparse[~sparse[names.KIND].isin(self._kinds_tried)]
        condition = traces_with(_with_rare_group(sparse[names.KIND].unique()), sparse[names.TRACE_ID].unique())
        return not (sparse.empty or self.select([names.NAME], condition, limit=1).empty)

    def _costs(self, frame: pd.DataFrame, fields: Fields) -> np.ndarray:
        """What Phoenix worked out for each LLM span that records no cost. Only GraphQL gives it."""
        costs = np.full(len(frame), np.nan)
        unpriced = (fields.kinds == "LLM") & ~fields["cost"].present()
        for place, condition in _by_span_id(frame, unpriced, _GRAPHQL_PAGE):
            reply = self._project.phoenix.graphql(_COSTS, id=self._project.id, filter=condition, first=len(place))
            for span in (edge["node"] for edge in reply["node"]["spans"]["edges"]):
                costs[place[span["spanId"]]] = dig(span, "costSummary.total.cost")
        return costs

    def _events(self, frame: pd.DataFrame, fields: Fields) -> np.ndarray:
        """Only a query with no projection gives events, at six times the cost a span, so few spans get theirs."""
        events = np.full(len(frame), None, dtype=object)
        for place, condition in _by_span_id(frame, fields.needing_events, TRACES_AT_ONCE):
            body = {"queries": [_query((), condition)], "limit": _NO_LIMIT}
            for span in self._project.phoenix.retrying(partial(self._as_json, body, math.inf)):
                events[place[span[names.SPAN_ID]]] = span.get(names.EVENTS)
        return events

    def _download(self, body: dict[str, Any], most_bytes: float, **headers: str) -> bytes:
        options = {"params": {"project_name": self._project.name}, "headers": headers, "json": body}
        content = self._project.phoenix.download_once("POST", "v1/spans", most_bytes, **options)
        self._bytes = len(content)
        return content

    def _as_arrow_if_it_can(self, body: dict[str, Any], most_bytes: float) -> pd.DataFrame | None:
        """Phoenix drops the connection when an attribute's type differs between spans. JSON can carry that."""
        with suppress(Unreachable, pa.ArrowException, OSError):
            content = self._download(body, most_bytes)
            if content.endswith(_END_OF_ARROW):  # a stream that is cut between batches reads as a short one
                return _flat_frame(pa.ipc.open_stream(content).read_all())
        return None

    def _as_json(self, body: dict[str, Any], most_bytes: float) -> list[dict[str, Any]]:
        content = self._download(body, most_bytes, accept="application/json")
        try:
            # A multipart body with one part, whose columns are numbered: `3_name`.
            rows = jiter.from_json(content[content.index(b"{") : content.rindex(b"}") + 1])["data"]
        except (ValueError, KeyError) as error:
            if "recursion limit" in str(error):
                raise Oversized(f"a span in {self._project.name} has over {_DEPTH_LIMIT}", _DEPTH_LIMIT) from None
            raise Unreachable(f"Phoenix at {self._project.phoenix.url} answered a span query with no table") from None
        labels = {key: key.partition("_")[2] for key in (rows[0] if rows else ())}
        return [{labels[key]: value for key, value in row.items()} for row in rows]


def _with_rare_group(kinds: Iterable[str]) -> str:
    has_one = " or ".join(f"{key_of(names.PREFIX + group)} is not None" for group in rare_groups())
    return f"{among(names.KIND, kinds)} and ({has_one})"


def _by_span_id(frame: pd.DataFrame, wanted: Mask, at_once: int) -> Iterator[tuple[dict[str, int], str]]:
    """Some of the wanted spans' rows by their ids, with a filter for them."""
    for rows in chunks(np.flatnonzero(wanted).tolist(), at_once):
        place = dict(zip(frame[names.SPAN_ID].iloc[list(rows)], rows, strict=True))
        # Given span ids alone, SQLite would pass over every span of the project.
        yield place, traces_with(among("span_id", place), frame[names.TRACE_ID].iloc[list(rows)].unique())


def _flat_frame(table: pa.Table) -> pd.DataFrame:
    """A column for each attribute that some span has."""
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
    frame: pd.DataFrame = pa.table(filled).to_pandas(types_mapper=pd.ArrowDtype)
    return frame


def _halves(trace_ids: Sequence[str]) -> list[Sequence[str]]:
    """The later one first, for a stack."""
    return list(chunks(trace_ids, math.ceil(len(trace_ids) / 2)))[::-1]


def _query(fields: Sequence[str], condition: str | None) -> dict[str, Any]:
    return {
        "select": {field: {"key": key_of(field)} for field in fields} or None,
        "filter": {"condition": condition} if condition else None,
    }


def key_of(field: str) -> str:
    if not field.startswith(names.PREFIX):
        return field
    return "attributes" + "".join(f"[{part!r}]" for part in field.removeprefix(names.PREFIX).split("."))
