"""What any saved table of spans must be."""

import numpy as np
import pandas as pd

from ...errors import SourceError
from .. import limits, names
from ..fields import Fields
from ..frame import TEXT, SpanFrame
from ..rows import status_of
from ..times import timestamps
from .otlp import DROPPED

_OTHER_NAMES = {
    names.TRACE_ID: ("trace_id", "traceId"),
    names.SPAN_ID: ("span_id", "spanId"),
    names.PARENT_ID: ("parent_span_id", "parent.span_id", "parentSpanId", "parentId"),
    names.KIND: ("spanKind",),
    names.START: ("startTime",),
    names.END: ("endTime",),
    names.STATUS: ("status.status_code", "status.code", "statusCode", "status"),
    names.STATUS_MESSAGE: ("status.description", "status.message", "statusMessage"),
    **DROPPED,
}
# How a spreadsheet writes back an id that it took for a number.
_MANGLED_ID = r"[0-9]+([.,][0-9]+)?[eE][+-][0-9]+|[0-9]+([., ][0-9]+)+"
_OTEL_ID = r"[0-9a-fA-F]{16}|[0-9a-fA-F]{32}"


def normalised(frame: pd.DataFrame) -> pd.DataFrame:
    """Give columns, ids, statuses and times one spelling, and refuse a table whose ids or times cannot be trusted."""
    if any(str(label).count(".") > limits.NESTING for label in frame.columns):
        raise SourceError(f"a column's name is nested over {limits.NESTING} levels deep, which is the limit")
    frame = _renamed(frame.loc[:, ~frame.columns.duplicated()].reset_index(drop=True))
    spans = SpanFrame(frame)
    plain = {name: _plain_ids(spans.ids(name)) for name in (names.TRACE_ID, names.SPAN_ID)}
    if blank := [name for name, ids in plain.items() if (ids == "").any()]:
        raise SourceError(f"{blank[0]} is blank in a span")
    plain[names.PARENT_ID] = _plain_ids(spans.text(names.PARENT_ID)).replace("0" * 16, "")
    for name, ids in plain.items():
        if len(mangled := _mangled(ids)):
            raise SourceError(
                f"{name} has {mangled.iloc[0]!r}: a spreadsheet has turned ids into numbers and lost their digits. "
                "Use the export as Phoenix wrote it"
            )
    if names.KIND in frame:
        plain[names.KIND] = spans.text(names.KIND).str.strip()
    if names.STATUS in frame:
        statuses = spans.text(names.STATUS)
        plain[names.STATUS] = statuses.map({one: status_of(one) for one in statuses.unique()}).astype(TEXT)
    for name in (names.START, names.END):
        if (column := spans.series(name)) is not None:
            plain[name] = timestamps(column)
    check_order(frame := frame.assign(**plain))
    return frame


def _plain_ids(ids: pd.Series) -> pd.Series:
    return ids.str.strip().str.removeprefix("0x")


def _mangled(ids: pd.Series) -> pd.Series:
    """Among OpenTelemetry's ids, a shorter number has lost its leading zeros. Other ids may be any whole numbers."""
    is_otel = ids.str.fullmatch(_OTEL_ID)
    odd = ids[~is_otel & (ids != "")]
    if odd.empty:
        return odd
    odd = odd[odd.str.strip("0") != ""]
    return odd[odd.str.fullmatch(f"{_MANGLED_ID}|[0-9]+" if is_otel.sum() > len(odd) else _MANGLED_ID)]


def _renamed(frame: pd.DataFrame) -> pd.DataFrame:
    """Rows from different writers may share a table, so a column is filled from each of its other names."""
    for name, others in _OTHER_NAMES.items():
        for other in [label for label in others if label in frame]:
            if name in frame:
                frame = frame.assign(**{name: frame[name].astype(object).where(frame[name].notna(), frame[other])})
            else:
                frame = frame.rename(columns={other: name})
    return frame


def check_order(spans: pd.DataFrame) -> None:
    """Refuse times so rounded that calls begin and end at one instant.

    Tools may have any order if all worked, or if a model asked for them together. JavaScript's clock has milliseconds.
    """
    if names.START not in spans or names.END not in spans:
        return
    starts = spans[names.START].dropna()
    if not starts.dt.floor("ms").equals(starts):
        return
    frame = SpanFrame(spans)
    kinds = Fields(frame).kinds
    is_call = np.isin(kinds, ("LLM", "TOOL")) & (spans[names.START] == spans[names.END])
    has_a_model = spans[names.TRACE_ID].isin(spans[names.TRACE_ID][kinds == "LLM"])
    calls = spans.assign(decides=(kinds == "LLM") | (frame.errored & ~has_a_model))[is_call]
    calls = calls.drop_duplicates([names.TRACE_ID, names.SPAN_ID])
    if (calls.duplicated([names.TRACE_ID, names.START], keep=False) & calls.decides).any():
        raise SourceError(
            "its times are rounded, so the order of some calls is lost. Use the export as it was first written: "
            "a spreadsheet drops parts of a time, and so does pandas' to_json without date_unit='us'"
        )
