"""Files and folders as a source."""

import csv
import os
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import pandas as pd
import pyarrow as pa

from ..errors import SourceError
from ..frame import names
from .batching import whole_traces
from .formats import KNOWN, Piece, UnknownFormat, read_file
from .rows import Row, frame_of
from .source import Source
from .transcript import TraceIds

CHUNK_SPANS = 10_000

_SUFFIXES = {".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".parquet", ".pq"}


class FileSource(Source):
    """With `keep_going`, a file that cannot be read is left out whole and listed in `problems`. Otherwise it raises."""

    def __init__(self, paths: Iterable[str | os.PathLike[str]], *, keep_going: bool = False) -> None:
        super().__init__()
        self._paths = [Path(path).expanduser() for path in paths]
        self._keep_going = keep_going
        self._broken: set[str] = set()

    def __str__(self) -> str:
        return " + ".join(map(str, self._paths))

    def batches(self, attributes: Sequence[str] = ()) -> Iterator[pd.DataFrame]:
        self.problems, self.notes, self._broken = [], [], set()
        for batch in whole_traces(_chunks(self._pieces())):
            sound = batch[~batch[names.SOURCE].isin(self._broken)] if self._broken else batch
            if len(sound):
                yield sound

    def _pieces(self) -> Iterator[Piece]:
        ids = TraceIds()
        seen: set[Path] = set()
        for given in self._paths:
            paths = _files_in(given) if given.is_dir() else [given]
            passed_over = []
            for path in paths:
                if (real := path.resolve()) in seen:
                    continue
                seen.add(real)
                try:
                    yield from self._read(path, ids)
                except SourceError as error:
                    if isinstance(error, UnknownFormat) and path != given:
                        passed_over.append(str(path.relative_to(given)))
                    else:
                        self._fail(path, error)
            if len(passed_over) == len(paths):
                self._fail(given, SourceError(f"the folder holds no trace file. Known formats are {KNOWN}"))
            elif passed_over:
                more = f" and {len(passed_over) - 5} more" if len(passed_over) > 5 else ""
                self.notes.append(f"{given}: passed over files that hold no traces: {', '.join(passed_over[:5])}{more}")

    def _read(self, path: Path, ids: TraceIds) -> Iterator[Piece]:
        notes: list[str] = []
        source = str(path)
        try:
            for piece in read_file(path, ids, notes):
                if isinstance(piece, list):
                    for row in piece:
                        row[names.SOURCE] = source
                    yield piece
                else:
                    yield piece.assign(**{names.SOURCE: source})
        except SourceError:
            raise
        except UnicodeError:
            raise SourceError("not UTF-8 or UTF-16 text: save it again as UTF-8") from None
        except (EOFError, zlib.error, csv.Error, pa.ArrowException) as error:
            raise SourceError(f"the file is damaged or cut short: {error}") from None
        except OSError as error:
            raise SourceError(error.strerror or str(error)) from None
        except (AttributeError, TypeError, LookupError, ValueError, OverflowError) as error:
            raise SourceError(f"it begins like a known format, but is malformed: {error!r}") from error
        self.notes += [f"{path}: {note}" for note in notes]

    def _fail(self, path: Path, error: SourceError) -> None:
        if not self._keep_going:
            raise SourceError(f"{path}: {error}") from None
        self._broken.add(str(path))
        self.problems.append(f"{path}: {error}")


def _files_in(folder: Path) -> list[Path]:
    found = []
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        found += [
            Path(parent, name)
            for name in sorted(files)
            if not name.startswith(".") and Path(name.lower().removesuffix(".gz")).suffix in _SUFFIXES
        ]
    return found


def _chunks(pieces: Iterable[Piece]) -> Iterator[pd.DataFrame]:
    """Many small files share a frame, since each frame costs some milliseconds whatever its size."""
    rows: list[Row] = []
    frames: list[pd.DataFrame] = []
    size = 0

    def flush() -> pd.DataFrame:
        chunk = pd.concat([*frames, frame_of(rows)] if rows else frames, ignore_index=True)
        rows.clear()
        frames.clear()
        return chunk

    for piece in pieces:
        if isinstance(piece, list):
            rows += piece
        else:
            frames.append(piece)
        size += len(piece)
        if size >= CHUNK_SPANS:
            yield flush()
            size = 0
    if size:
        yield flush()
