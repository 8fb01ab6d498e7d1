"""Files and folders as a source."""

import gc
import os
from collections.abc import Generator, Iterable, Iterator, Sequence
from pathlib import Path

import pandas as pd

from ..errors import SourceError
from ..frame import names
from .batching import whole_traces
from .documents import explained
from .folders import files_in
from .formats import KNOWN, Piece, UnknownFormat, read_file
from .rows import Row, frame_of
from .run_file import RunFile, SideFiles
from .source import Source
from .transcript import TraceIds

CHUNK_SPANS = 10_000


class FileSource(Source):
    """With `keep_going`, a file that cannot be read is left out whole and listed in `problems`. Otherwise it raises."""

    def __init__(self, paths: Iterable[str | os.PathLike[str]], *, keep_going: bool = False) -> None:
        super().__init__()
        self._paths = [Path(path).expanduser() for path in paths]
        self._keep_going = keep_going
        self._left_out: set[str] = set()

    def __str__(self) -> str:
        return " + ".join(map(str, self._paths))

    def batches(self, attributes: Sequence[str] = ()) -> Iterator[pd.DataFrame]:
        self.problems, self.notes, self._left_out = [], [], set()
        for batch in whole_traces(_uncollected(_chunks(self._pieces()))):
            sound = batch[~batch[names.SOURCE].isin(self._left_out)] if self._left_out else batch
            if len(sound):
                yield sound

    def _pieces(self) -> Iterator[Piece]:
        ids, sides = TraceIds(), SideFiles()
        seen: dict[Path, RunFile] = {}
        for given in self._paths:
            paths = files_in(given) if given.is_dir() else [given]
            passed_over = []
            for path in paths:
                if (real := path.resolve()) in seen or real in sides.used:
                    continue
                seen[real] = file = RunFile(path, sides)
                try:
                    if not (yield from _read(file, ids)) and path == given:
                        file.notes.append("it holds no run")
                except SourceError as error:
                    file.notes.clear()
                    if isinstance(error, UnknownFormat) and path != given:
                        passed_over.append(str(path.relative_to(given)))
                    else:
                        self._fail(path, error)
            if len(passed_over) == len(paths):
                self._fail(given, SourceError(f"the folder holds no trace file. Known formats are {KNOWN}"))
            elif passed_over:
                more = f" and {len(passed_over) - 5} more" if len(passed_over) > 5 else ""
                self.notes.append(f"{given}: passed over files that hold no traces: {', '.join(passed_over[:5])}{more}")
        for real, file in seen.items():
            if real in sides.used:  # it was read as a run of its own before the file that it belongs to
                self._left_out.add(str(file.path))
            else:
                self.notes += [f"{file.path}: {note}" for note in file.notes]

    def _fail(self, path: Path, error: SourceError) -> None:
        if not self._keep_going:
            raise SourceError(f"{path}: {error}") from None
        self._left_out.add(str(path))
        self.problems.append(f"{path}: {error}")


def _uncollected(chunks: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """Readers make many small objects and no cycles, so garbage is collected only between chunks."""
    while True:
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            chunk = next(chunks, None)
        finally:
            if was_collecting:
                gc.enable()
        if chunk is None:
            return
        yield chunk


def _read(file: RunFile, ids: TraceIds) -> Generator[Piece, None, int]:
    """Returns the number of spans."""
    source, count = str(file.path), 0
    with explained():
        for piece in read_file(file, ids):
            count += len(piece)
            if isinstance(piece, list):
                for row in piece:
                    row[names.SOURCE] = source
                yield piece
            else:
                yield piece.assign(**{names.SOURCE: source})
    return count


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
