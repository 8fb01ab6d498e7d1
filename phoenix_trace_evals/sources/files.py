"""Files and folders as a source."""

import itertools
import math
import os
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from stat import S_ISREG
from typing import Any

import pandas as pd

from ..errors import SourceError
from . import limits
from .folders import files_in
from .formats import KNOWN
from .parts import Part, Reading
from .source import Source
from .stored_path import StoredPath, shown
from .stores import is_everywhere, is_in_memory, named_by

CHUNK_SPANS = 10_000
PART_BYTES = 16 * limits.MB
# However small a file is, it takes as long as this many more bytes would.
_FILE_BYTES = 4096
_FILES_KEPT_TOGETHER = 50
_PACKED = (".gz", ".parquet", ".pq")


class FileSource(Source):
    """With `keep_going`, a file that cannot be read is left out whole and listed in `problems`. Otherwise it raises."""

    def __init__(self, paths: Iterable[str | os.PathLike[str]], *, keep_going: bool = False) -> None:
        super().__init__()
        self._names = [os.fspath(path) for path in paths]
        self._keep_going = keep_going
        self._files: dict[Path, Path] = {}
        self._given: list[tuple[Path, int, list[Path]]] = []  # each with its number of files, and those new in it

    def __str__(self) -> str:
        return " + ".join(map(shown, self._names))

    def batches(self, attributes: Sequence[str] = ()) -> Iterator[pd.DataFrame]:
        self._list()
        reading = Reading()
        named = {real for given, _, reals in self._given for real in reals if self._files[real] == given}

        def stop_early(real: Path) -> None:
            if not self._keep_going and (real in named or real not in reading.unknown):
                self._fail(f"{self._files[real]}: {reading.errors[real]}")

        batches = Part(self._files, CHUNK_SPANS).batches(reading, stop_early)
        first = list(itertools.islice(batches, 1))
        self.conclude(reading)
        while first:
            yield first.pop()
        yield from batches

    def parts(self, readers: int, *, far: bool = False) -> list[Part]:
        """The files, in order, as even shares for so many processes, which are on other machines if `far`.

        Empty if the files are small, cannot be read twice, or are out of those processes' reach.
        """
        if any(map(is_in_memory, self._names)) or (far and not all(map(is_everywhere, self._names))):
            return []
        self._list()
        sizes = [_size(path) for path in self._files.values()]
        if min(sizes, default=-1) < 0 or (total := sum(sizes) + _FILE_BYTES * len(sizes)) < PART_BYTES // 4:
            return []
        count = readers * math.ceil(total / PART_BYTES / readers)
        shares: dict[int, dict[Path, Path]] = {}
        heavy: set[int] = set()
        before = share = 0
        folder: tuple[str, ...] | None = None
        for (real, path), size in zip(self._files.items(), sizes, strict=True):
            # A run's side files are beside it or below, so a small folder is not divided.
            if folder is None or len(shares[share]) > _FILES_KEPT_TOGETHER or real.parts[: len(folder)] != folder:
                share, folder = before * count // total, real.parts[:-1]
            shares.setdefault(share, {})[real] = path
            before += size + _FILE_BYTES
            if size > PART_BYTES or path.name.lower().endswith(_PACKED):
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
                    self._fail(f"{path}: {reading.errors[real]}")
                elif real not in reading.side_files:
                    notes += [f"{path}: {note}" for note in reading.notes[real]]
                    notes += [f"{path}: it holds no run"] if real in reading.empty and path == given else []
            if len(passed_over) == count:
                self._fail(f"{given}: the folder holds no trace file. Known formats are {KNOWN}")
            elif passed_over:
                more = f" and {len(passed_over) - 5} more" if len(passed_over) > 5 else ""
                self.notes.append(f"{given}: passed over files that hold no traces: {', '.join(passed_over[:5])}{more}")
        for trace_id in sorted(reading.too_large):
            self._fail(f"the trace {trace_id[:64]} has over {limits.TRACE_SPANS:,} spans, which is the limit")
        self.notes += notes

    def _list(self) -> None:
        self.problems, self.notes, self._files, self._given = [], [], {}, []
        real_folder = cache(Path.resolve)  # thousands of files may share one
        for name in self._names:
            try:
                for given in named_by(name):
                    paths, new = files_in(given) if given.is_dir() else [given], []
                    for path in paths:
                        is_plain = isinstance(path, Path) and not path.is_symlink()
                        real = real_folder(path.parent) / path.name if is_plain else path.resolve()
                        if real not in self._files:
                            self._files[real] = path
                            new.append(real)
                    self._given.append((given, len(paths), new))
            except (OSError, RuntimeError) as error:  # the latter is how pathlib tells of links that go in a circle
                self._fail(f"{shown(name)}: {getattr(error, 'strerror', None) or error}")

    def _fail(self, problem: str) -> None:
        if not self._keep_going:
            raise SourceError(problem) from None
        self.problems.append(problem)


def _size(path: Any) -> int:
    """Negative for a pipe. Whoever reads a missing file reports it."""
    try:
        if isinstance(path, StoredPath):
            return path.size()
        stat = path.stat()
    except (OSError, ValueError):
        return 0
    return int(stat.st_size) if S_ISREG(stat.st_mode) else -1
