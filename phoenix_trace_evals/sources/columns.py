"""Keep a table of spans narrow."""

import itertools
from collections import Counter

from ..frame import names
from ..frame.values import fold
from .rows import Row

_MOST_COLUMNS = 1_000
_OWN = {
    *(names.TRACE_ID, names.SPAN_ID, names.PARENT_ID, names.NAME, names.KIND, names.START, names.END),
    *(names.STATUS, names.STATUS_MESSAGE, names.EVENTS, names.SOURCE, names.LINE),
}


def narrowed(rows: list[Row]) -> list[Row]:
    """If each span had a key of its own, the table would grow with the square of their number.

    So the rarest attributes share one column of dicts, where the model finds them as well.
    """
    if len(set().union(*rows)) <= _MOST_COLUMNS:
        return rows
    rows = [fold(row) for row in rows]
    common = {key for key, _ in Counter(itertools.chain.from_iterable(rows)).most_common(_MOST_COLUMNS)}
    for row in rows:
        rare = {key: row.pop(key) for key in row.keys() - common - _OWN}
        if rare:
            row[names.ATTRIBUTES] = {key.removeprefix(names.PREFIX): rare[key] for key in sorted(rare)}
    return rows
