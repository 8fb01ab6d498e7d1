"""Files and folders as a source."""

import itertools
import math
import os
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from stat import S_ISREG

import pandas as pd

from ..errors import SourceError
from ..frame import names
from ..frame.bulk import uncollected
from .batching import whole_traces
from .documents import explained
from .folders import files_in
from .formats import KNOWN, Piece, UnknownFormat, read_file
from .rows import Row, frame_of
from .run_file import RunFile, SideFiles
from .source import Source
from .transcript import TraceIds

CHUNK_SPANS = 10_000
PART_BYTES = 16 * 2**20
_FILES_KEPT_TOGETHER = 50
_PACKED = (".gz", ".parquet", ".pq")


@dataclass(slots=True)
class Reading:
    """What a pass over some files has met. Files go by their real paths."""

    notes: dict[Path, list[str]] = field(default_factory=dict)  # of each file that was opened as a run of its own
    errors: dict[Path, str] = field(default_factory=dict)
    unknown: set[Path] = field(default_factory=set)  # in no known format
    empty: set[Path] = field(default_factory=set)
    side_files: set[Path] = field(default_factory=set)
    trace_ids: set[str] = field(default_factory=set)

    def absorb(self, other: "Reading") -> bool:
        """Add a pass over other files. False if they share a trace or a file, so that they must be read together."""
        if not (
            self.trace_ids.isdisjoint(other.trace_ids)
            and self.side_files.isdisjoint(other.notes)
            and self.notes.keys().isdisjoint(other.side_files)
        ):
            return False
        for one in fields(self):
            getattr(self, one.name).update(getattr(other, one.name))
        return True


@dataclass(slots=True)
class Part:
    """Files that are read in one pass."""

    files: dict[Path, Path]  # each real path, and how it was first named
    chunk_spans: int
    reading: Reading = field(default_factory=Reading)

    def batches(self, on_error: Callable[[Path], None] = lambda real: None) -> Iterator[pd.DataFrame]:
        reading = self.reading
        left_out = None
        for batch in whole_traces(_uncollected(_chunks(self._pieces(on_error), self.chunk_spans))):
            if left_out is None:
                # A side file may have been read as a run of its own before the file that it belongs to.
                unsound = reading.errors.keys() | (reading.notes.keys() & reading.side_files)
                left_out = {str(self.files[real]) for real in unsound}
            reading.trace_ids.update(batch[names.TRACE_ID].unique())
            sound = batch[~batch[names.SOURCE].isin(left_out)] if left_out else batch
            if len(sound):
                yield sound

    def _pieces(self, on_error: Callable[[Path], None]) -> Iterator[Piece]:
        reading = self.reading
        ids, sides = TraceIds(), SideFiles(reading.side_files)
        for real, path in self.files.items():
            if real in sides.used:
                continue
            file = RunFile(path, sides)
            reading.notes[real] = file.notes
            try:
                if not (yield from _read(file, ids)):
                    reading.empty.add(real)
            except SourceError as error:
                file.notes.clear()
                reading.errors[real] = str(error)
                if isinstance(error, UnknownFormat):
                    reading.unknown.add(real)
                on_error(real)


class FileSource(Source):
    """With `keep_going`, a file that cannot be read is left out whole and listed in `problems`. Otherwise it raises."""

    def __init__(self, paths: Iterable[str | os.PathLike[str]], *, keep_going: bool = False) -> None:
        super().__init__()
        self._paths = [Path(path).expanduser() for path in paths]
        self._keep_going = keep_going
        self._files: dict[Path, Path] = {}
        self._given: list[tuple[Path, int, list[Path]]] = []  # each with its number of files, and those new in it

    def __str__(self) -> str:
        return " + ".join(map(str, self._paths))

    def batches(self, attributes: Sequence[str] = ()) -> Iterator[pd.DataFrame]:
        self._list()
        part = Part(self._files, CHUNK_SPANS)
        named = {real for given, _, reals in self._given for real in reals if self._files[real] == given}

        def stop_early(real: Path) -> None:
            if not self._keep_going and (real in named or real not in part.reading.unknown):
                self._fail(self._files[real], part.reading.errors[real])

        batches = part.batches(stop_early)
        first = list(itertools.islice(batches, 1))  # every file has been read by then
        self.conclude(part.reading)
        while first:
            yield first.pop()
        yield from batches

    def parts(self, readers: int) -> list[Part]:
        """The files, in order, as even shares for so many readers. Empty if they are small or cannot be read twice."""
        self._list()
        try:
            stats = [path.stat() for path in self._files.values()]
        except (OSError, ValueError):
            return []
        total = sum(one.st_size for one in stats)
        if total < PART_BYTES // 4 or not all(S_ISREG(one.st_mode) for one in stats):
            return []
        count = readers * math.ceil(total / PART_BYTES / readers)
        shares: dict[int, dict[Path, Path]] = {}
        heavy: set[int] = set()
        before = share = 0
        folder = None
        for (real, path), stat in zip(self._files.items(), stats, strict=True):
            # A run's side files are beside it or below, so a small folder is not divided.
            if folder is None or len(shares[share]) > _FILES_KEPT_TOGETHER or not real.is_relative_to(folder):
                share, folder = before * count // total, real.parent
            shares.setdefault(share, {})[real] = path
            before += stat.st_size
            if stat.st_size > PART_BYTES or path.name.lower().endswith(_PACKED):
                heavy.add(share)
        # Where its bytes bound a part's memory, it can be one large chunk, which need not wait on disk.
        return [Part(files, CHUNK_SPANS * (1 if share in heavy else 5)) for share, files in shares.items()]

    def conclude(self, reading: Reading) -> None:
        """Set `problems` and `notes`, from a reading of all the files."""
        notes = []
        for given, count, reals in self._given:
            passed_over = []
            for real in reals:
                path = self._files[real]
                if real in reading.unknown and path != given:
                    passed_over.append(str(path.relative_to(given)))
                elif real in reading.errors:
                    self._fail(path, reading.errors[real])
                elif real not in reading.side_files:
                    notes += [f"{path}: {note}" for note in reading.notes[real]]
                    notes += [f"{path}: it holds no run"] if real in reading.empty and path == given else []
            if len(passed_over) == count:
                self._fail(given, f"the folder holds no trace file. Known formats are {KNOWN}")
            elif passed_over:
                more = f" and {len(passed_over) - 5} more" if len(passed_over) > 5 else ""
                self.notes.append(f"{given}: passed over files that hold no traces: {', '.join(passed_over[:5])}{more}")
        self.notes += notes

    def _list(self) -> None:
        self.problems, self.notes, self._files, self._given = [], [], {}, []
        for given in self._paths:
            paths, new = files_in(given) if given.is_dir() else [given], []
            for path in paths:
                if (real := path.resolve()) not in self._files:
                    self._files[real] = path
                    new.append(real)
            self._given.append((given, len(paths), new))

    def _fail(self, path: Path, error: str) -> None:
        if not self._keep_going:
            raise SourceError(f"{path}: {error}") from None
        self.problems.append(f"{path}: {error}")


def _uncollected(chunks: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """Garbage is collected only between chunks."""
    while True:
        with uncollected():
            chunk = next(chunks, None)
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


def _chunks(pieces: Iterable[Piece], spans: int) -> Iterator[pd.DataFrame]:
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
        if size >= spans:
            yield flush()
            size = 0
    if size:
        yield flush()
