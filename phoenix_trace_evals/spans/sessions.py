"""Which session each trace is a turn of, which can be told without modelling the trace."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ..conventions.definitions import Computed, Source
from ..conventions.spans import conventions
from ..values import as_text, whole
from . import names
from .frame import Attribute, Derived, Rows, SpanFrame

# In the `attrs` of a batch that has only part of a session: the session that goes on in the next batch, or "".
CUT = "session_is_cut"


class SessionTag(NamedTuple):
    """A span's word on its trace's session. The least counts, which is the root's or else the earliest."""

    has_parent: bool
    start: int
    session: str


@cache
def _sources() -> list[Source]:
    listed = [source for convention in conventions() for source in convention.sources("session")]
    return list(dict.fromkeys(["session.id", "gen_ai.conversation.id", *listed]))


def session_keys() -> list[str]:
    """The attributes that `session_tags` reads."""
    keys = (key for one in _sources() for key in (one.keys if isinstance(one, Computed) else [one]))
    return list(dict.fromkeys([*keys, names.WHOLE_SESSION]))


def session_tags(frame: SpanFrame) -> dict[str, SessionTag]:
    """By trace id. An agent's log holds its whole conversation, so it is no turn of one, whatever id it has."""
    sessions = Attribute([carrier for one in _sources() for carrier in _attribute(frame, one).carriers], frame.size)
    rows = np.flatnonzero(sessions.filled & ~frame.attribute(names.WHOLE_SESSION).present(sessions.filled))
    if not len(rows) or not len(rows := rows[sessions.has_content(rows)]):
        return {}
    has_parent, starts = frame.has_parent[rows], frame.times(names.START)[rows]
    trace_ids = frame.arrow_text(frame.id_column(names.TRACE_ID)).take(rows)
    traces = trace_ids.dictionary_encode().indices.to_numpy()
    order = np.lexsort((starts, has_parent, traces))
    least = order[np.searchsorted(traces[order], traces)]  # for each span, the one that comes first in its trace
    firsts = np.flatnonzero((has_parent == has_parent[least]) & (starts == starts[least]))
    ids = map(_as_id, sessions.take(rows[firsts]))
    tags = map(SessionTag, has_parent[firsts].tolist(), starts[firsts].tolist(), ids)
    pairs = sorted(zip(tags, trace_ids.take(firsts).to_pylist(), strict=True), reverse=True)
    return {trace_id: tag for tag, trace_id in pairs if tag.session}


def trace_values(ids: Attribute, rows: Rows, traces: Rows) -> dict[int, str]:
    """By the number that `traces` gives each row's trace, the id on the first of `rows` that has one."""
    places = np.flatnonzero(ids.has_content(rows))
    numbers, firsts = np.unique(traces[places], return_index=True)
    return dict(zip(numbers.tolist(), map(_as_id, ids.take(rows[places[firsts]])), strict=True))


def _attribute(frame: SpanFrame, source: Source) -> Attribute:
    if not isinstance(source, Computed):
        return frame.attribute(source)
    function, given = source[0], [frame.attribute(key) for key in source.keys]
    derived = Derived(given, lambda value, *rest: None if value is None else function(value, *rest), given[0].filled)
    return Attribute([derived] if given[0] else [], frame.size)


def _as_id(value: Any) -> str:
    """As Phoenix has it."""
    return as_text(whole(value)).strip()
