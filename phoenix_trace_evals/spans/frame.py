"""Read access to any Phoenix span dataframe, however its attributes are laid out."""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import repeat
from operator import is_
from typing import Any

import numpy as np
import numpy.typing as npt
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.extensions import ExtensionArray

from ..errors import SourceError
from ..values import as_text, dig, encodable, fold, splits, structured
from . import names
from .times import micros

Rows = npt.NDArray[np.intp]
Mask = npt.NDArray[np.bool_]

# pandas 3's own type for text, on pandas 2 too. It is stored in Arrow, and its comparisons give plain booleans.
TEXT = pd.StringDtype("pyarrow_numpy") if pd.__version__.startswith("2.2") else pd.StringDtype("pyarrow", np.nan)

_STRING = pa.large_string()
_EMPTY, _ERROR = pa.scalar("", _STRING), pa.scalar("ERROR", _STRING)
_ID_SPELLINGS = {names.TRACE_ID: (names.TRACE_ID, "trace_id"), names.SPAN_ID: (names.SPAN_ID, "span_id")}


class _Column:
    """One column's cells as Python values, converted only for the rows that are asked for."""

    def __init__(self, array: ExtensionArray) -> None:
        self.filled: Mask = ~np.asarray(array.isna())
        self.array = array

    @cached_property
    def _cells(self) -> Any:
        if isinstance(self.array, pd.arrays.ArrowExtensionArray):
            return _in_one_piece(pa.array(self.array))
        return np.asarray(self.array, dtype=object)

    def take(self, rows: Rows) -> list[Any]:
        cells = self._cells
        if isinstance(cells, np.ndarray):
            taken = cells[rows]
            taken[~self.filled[rows]] = None
            return [encodable(cell) if type(cell) is str and not cell.isascii() else cell for cell in taken.tolist()]
        return listed(cells.take(rows))

    def at(self, row: int) -> Any:
        if not self.filled[row]:
            return None
        cell = self._cells[row]
        return cell if isinstance(self._cells, np.ndarray) else cell.as_py()


class Derived:
    """An attribute that sits inside a column of dicts, is spread over several columns or is worked out."""

    def __init__(
        self, columns: "Sequence[_Column | Attribute]", of_cells: Callable[..., Any], filled: Mask | None = None
    ) -> None:
        self.filled: Mask = np.logical_or.reduce([column.filled for column in columns]) if filled is None else filled
        self._columns = columns
        self._of_cells = of_cells

    def take(self, rows: Rows) -> list[Any]:
        filled = self.filled[rows]
        values = map(self._of_cells, *(column.take(rows[filled]) for column in self._columns))
        if filled.all():
            return list(values)
        return [next(values) if has_one else None for has_one in filled.tolist()]

    def at(self, row: int) -> Any:
        return self._of_cells(*[column.at(row) for column in self._columns]) if self.filled[row] else None


class Attribute:
    """The first value that a span has under any of some keys."""

    def __init__(self, carriers: Sequence[_Column | Derived], size: int) -> None:
        self.carriers = carriers
        self._size = size

    def __bool__(self) -> bool:
        return bool(self.carriers)

    @cached_property
    def filled(self) -> Mask:
        """The spans that may have a value. `present` is exact, and slower."""
        return np.logical_or.reduce([np.zeros(self._size, dtype=bool), *(one.filled for one in self.carriers)])  # type: ignore[no-any-return]

    def take(self, rows: Rows) -> list[Any]:
        if not self.carriers or not len(rows):
            return [None] * len(rows)
        found = self.carriers[0].take(rows)
        for carrier in self.carriers[1:]:
            gaps = np.flatnonzero(carrier.filled[rows] & np.fromiter(map(is_, found, repeat(None)), bool))
            for at, value in zip(gaps.tolist(), carrier.take(rows[gaps]) if len(gaps) else (), strict=True):
                found[at] = value
        return found

    def texts(self, rows: Rows) -> list[str | None]:
        values = self.take(rows)
        if set(map(type, values)) <= {str, type(None)}:
            return values
        return [None if value is None else as_text(value) for value in values]

    def numbers(self, rows: Rows) -> npt.NDArray[np.float64]:
        if not self.carriers:
            return np.full(len(rows), np.nan)
        only = self.carriers[0] if len(self.carriers) == 1 else None
        if isinstance(only, _Column) and pd.api.types.is_numeric_dtype(only.array.dtype):
            numbers = only.array.to_numpy(float, na_value=np.nan)[rows]
        else:
            numbers = pd.to_numeric(np.fromiter(self.take(rows), object), errors="coerce").astype(float)
        return np.where(np.isfinite(numbers), numbers, np.nan)

    def at(self, row: int) -> Any:
        for carrier in self.carriers:
            value = carrier.at(row)
            if value is not None:
                return value
        return None

    def has_content(self, rows: Rows) -> Mask:
        if not self.carriers:
            return np.zeros(len(rows), dtype=bool)
        return np.array([one != "" if type(one) is str else one is not None for one in self.take(rows)], dtype=bool)

    def present(self, among: Mask | None = None) -> Mask:
        found = np.zeros(self._size, dtype=bool)
        for carrier in self.carriers:
            candidates = carrier.filled & ~found if among is None else carrier.filled & ~found & among
            if isinstance(carrier, Derived):
                rows = np.flatnonzero(candidates)
                candidates[rows] = [value is not None for value in carrier.take(rows)]
            found |= candidates
        return found


class SpanFrame:
    """A dataframe of spans.

    An attribute such as `gen_ai.tool.name` may be a column of its own, sit in a column of dicts (`attributes.gen_ai`,
    `attributes`) or be spread over longer columns (`...messages.0.message.role`), as values or as text.
    """

    def __init__(self, frame: pd.DataFrame) -> None:
        self.size = len(frame)
        self._index = frame.index
        self._frame = frame if frame.columns.is_unique else frame.loc[:, ~frame.columns.duplicated()]
        self._labels = {str(label): label for label in frame.columns.tolist()}
        self._columns: dict[str, _Column] = {}
        self._texts: dict[str, pa.Array] = {}
        self._times: dict[str, npt.NDArray[np.int64]] = {}
        self._attributes: dict[tuple[str, ...], Attribute] = {}

    def series(self, name: str) -> pd.Series | None:
        """Numbered from zero, since the labels of rows may repeat."""
        array = self._array(name)
        return None if array is None else pd.Series(array, name=name, dtype=array.dtype, copy=False)

    def _array(self, name: str) -> ExtensionArray | None:
        if name in self._labels:
            return self._frame[self._labels[name]].array
        return self._index.get_level_values(name).array if name in self._index.names else None

    def text(self, name: str) -> pd.Series:
        """A plain column as Arrow text, empty where it is missing."""
        return pd.Series(TEXT.__from_arrow__(self.arrow_text(name)), name=name, copy=False)

    def arrow_text(self, name: str) -> pa.Array:
        if name not in self._texts:
            array = self._array(name)
            cells = pa.nulls(self.size, _STRING) if array is None else _in_one_piece(_as_arrow_text(array))
            self._texts[name] = cells.fill_null(_EMPTY) if cells.null_count else cells
        return self._texts[name]

    def ids(self, name: str) -> pd.Series:
        return self.text(self.id_column(name))

    def id_column(self, name: str) -> str:
        """The label under which every span has that id."""
        labels = (label for label in _ID_SPELLINGS[name] if label in self._labels or label in self._index.names)
        spelling = next(labels, None)
        if spelling is None and self.size:
            raise SourceError(f"not a span dataframe: it has no {name} column")
        if blank := self.is_blank(spelling or name).sum():
            raise SourceError(f"{name} is empty in {blank} of {self.size} spans")
        return spelling or name

    def is_blank(self, name: str) -> Mask:
        return np.asarray(pc.binary_length(self.arrow_text(name)).to_numpy() == 0)

    def times(self, name: str) -> npt.NDArray[np.int64]:
        """In microseconds."""
        if name not in self._times:
            self._times[name] = micros(self.series(name), self.size)
        return self._times[name]

    @cached_property
    def has_parent(self) -> Mask:
        """Some exporters give a root a parent id of zeros."""
        return np.asarray(pc.binary_length(pc.ascii_ltrim(self.arrow_text(names.PARENT_ID), "0")).to_numpy() > 0)

    def cells(self, name: str) -> Attribute:
        return Attribute([self._column(name)] if name in self._labels else [], self.size)

    def attribute(self, *keys: str) -> Attribute:
        if keys not in self._attributes:
            carriers = [carrier for key in keys for carrier in self._carriers(key) if carrier.filled.any()]
            self._attributes[keys] = Attribute(carriers, self.size)
        return self._attributes[keys]

    @cached_property
    def errored(self) -> Mask:
        return np.asarray(pc.equal(pc.ascii_upper(self.arrow_text(names.STATUS)), _ERROR))

    @cached_property
    def _under(self) -> dict[str, list[str]]:
        """The labels that go on from each dotted beginning."""
        under: dict[str, list[str]] = {}
        for label in self._labels:
            for head, _ in splits(label):
                under.setdefault(head, []).append(label)
        return under

    def _column(self, label: str) -> _Column:
        if label not in self._columns:
            self._columns[label] = _Column(self._array(label))
        return self._columns[label]

    def _carriers(self, key: str) -> list[_Column | Derived]:
        full = names.PREFIX + key
        # A frame from `SpanQuery().select(...)` has the keys without the prefix.
        carriers: list[_Column | Derived] = [self._column(label) for label in (full, key) if label in self._labels]
        holders = [(head, rest) for head, rest in reversed(splits(full)) if head in self._labels]
        carriers += [self._inside(self._column(head), rest) for head, rest in holders]
        if longer := self._under.get(full):
            carriers.append(self._spread({label[len(full) :]: self._column(label) for label in longer}))
        return carriers

    @staticmethod
    def _inside(column: _Column, key: str) -> Derived:
        # Most keys that are sought are not there, which shows without parsing. JSON may escape other characters.
        sign = opening if (opening := key.partition(".")[0]).isascii() and opening.isidentifier() else ""

        def value_in(cell: Any) -> Any:
            if type(cell) is dict:
                return dig(cell, key)
            return None if type(cell) is str and sign not in cell else dig(structured(cell), key)

        return Derived([column], value_in)

    @staticmethod
    def _spread(columns: dict[str, _Column]) -> Derived:
        def gather(*cells: Any) -> Any:
            found = fold({tail: cell for tail, cell in zip(columns, cells, strict=True) if cell is not None})
            return found[""] if "" in found else {tail[1:]: value for tail, value in found.items()}

        return Derived(list(columns.values()), gather)


def _as_arrow_text(array: ExtensionArray) -> Any:
    if not pd.api.types.is_object_dtype(array):
        return pa.array(array.astype(TEXT, copy=False), _STRING)
    try:
        return pa.array(np.asarray(array), _STRING, from_pandas=True)
    except (pa.ArrowException, UnicodeEncodeError):
        return pa.array(Attribute([_Column(array)], len(array)).texts(np.arange(len(array))), _STRING)


def _in_one_piece(cells: pa.Array | pa.ChunkedArray) -> pa.Array:
    if not isinstance(cells, pa.ChunkedArray):
        return cells
    return cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()  # which would copy even one


def listed(cells: pa.Array) -> list[Any]:
    """For text, the way through NumPy is several times quicker."""
    values: list[Any] = cells.to_numpy(zero_copy_only=False).tolist() if cells.type == _STRING else cells.to_pylist()
    return values
