"""Files and folders as a source, read in one pass or in parts for workers."""

import itertools
import math
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import pandas as pd

from ..errors import SourceError
from ..names_in_text import first_few
from . import head_start, limits, locations, names
from .batching import whole_traces
from .bulk import uncollected
from .formats import KNOWN, UNKNOWN_FORMAT, read_file
from .formats.run_file import Indexes, RunFile
from .listing import File, Given, Listing
from .locations import display_name
from .rows import Piece
from .source import Source
from .tables import as_frames
from .text import as_source_errors
from .transcript import TraceIds

PART_BYTES = 16 * limits.MB
# However small a file is, it takes as long as this many more bytes would.
_FILE_BYTES = 4096
_FILES_KEPT_TOGETHER = 50
_NAMES_SHOWN = 5


@dataclass(slots=True)
class ReadSummary:
    """What a pass over some files has met."""

    notes: dict[str, list[str]] = field(default_factory=dict)  # of each file that was opened as a run of its own
    errors: dict[str, str] = field(default_factory=dict)
    side_files: set[str] = field(default_factory=set)
    runs: dict[bytes, int] = field(default_factory=dict)  # how often each transcript came, by its digest
    too_large: set[str] = field(default_factory=set)


class Part(NamedTuple):
    """Some files, and what they must know of the other parts, to be read as one pass over all of them would."""

    files: dict[str, File]
    taken: frozenset[str] = frozenset()  # its files that are side files of an earlier part's runs
    claimed: frozenset[str] = frozenset()  # or of a later part's
    earlier_runs: dict[bytes, int] = {}  # how often its transcripts came in earlier parts

    def batches(self, summary: ReadSummary, *, keep_going: bool = True) -> Iterator[pd.DataFrame]:
        """Every file has been read, and `summary` tells how that went, by the time that the first batch comes."""
        chunks = as_frames(self._pieces(summary, keep_going))
        left_out = None
        for batch in whole_traces(_without_gc(chunks), summary.too_large):
            if left_out is None:
                # A side file may have been read as a run of its own before the file that it belongs to.
                unsound = summary.errors.keys() | (summary.notes.keys() & (summary.side_files | self.claimed))
                left_out = {self.files[real].name for real in unsound}
            sound = batch[~batch[names.SOURCE].isin(left_out)] if left_out else batch
            if len(sound):
                yield sound

    def _pieces(self, summary: ReadSummary, keep_going: bool) -> Iterator[Piece]:
        ids, indexes = TraceIds(self.earlier_runs), Indexes()
        summary.runs = ids.counts
        for real, listed in self.files.items():
            if real in summary.side_files or real in self.taken:
                continue
            file = RunFile(listed.path, summary.side_files, indexes)
            summary.notes[real] = file.notes
            try:
                yield from _with_source(head_start.pieces(real, ids) or read_file(file, ids), listed, file.notes)
            except SourceError as error:
                summary.errors[real] = str(error)
                if not keep_going and (listed.is_named or not str(error).endswith(UNKNOWN_FORMAT)):
                    raise SourceError(f"{listed.name}: {error}") from None


def informed(parts: Iterable[Part], summaries: list[ReadSummary]) -> Iterator[Part]:
    """Each part with what it should have known, going by how all of them were read."""
    side_files = {real for summary in summaries for real in summary.side_files}
    earlier: set[str] = set()
    runs: Counter[bytes] = Counter()
    for part, summary in zip(parts, summaries, strict=True):
        taken = frozenset(earlier & part.files.keys())
        claimed = frozenset(side_files & part.files.keys()) - taken - summary.side_files
        yield Part(part.files, taken, claimed, {digest: runs[digest] for digest in summary.runs if digest in runs})
        earlier |= summary.side_files
        runs.update(summary.runs)


def _without_gc(frames: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """Garbage is collected only between chunks."""
    while True:
        with uncollected():
            chunk = next(frames, None)
        if chunk is None:
            return
        yield chunk


def _with_source(pieces: Iterable[Piece], listed: File, notes: list[str]) -> Iterator[Piece]:
    count = 0
    with as_source_errors():
        for spans, size in pieces:
            limits.check_file_spans(count := count + len(spans))
            for holder in spans if isinstance(spans, list) else [spans]:
                holder[names.SOURCE] = listed.name
            yield spans, size
    if listed.is_named and not count:
        notes.append("it holds no run")


class FileSource(Source):
    """With `keep_going`, a file that cannot be read is left out whole and listed in `problems`. Otherwise it raises."""

    def __init__(self, paths: Iterable[str | os.PathLike[str]], *, keep_going: bool = False) -> None:
        super().__init__()
        self.names = [os.fspath(path) for path in paths]
        self._keep_going = keep_going
        self._downloads = locations.Downloads()

    def __str__(self) -> str:
        return " + ".join(map(display_name, self.names))

    def batches(self, attributes: Sequence[str] = ()) -> Iterator[pd.DataFrame]:
        summary = ReadSummary()
        batches = Part(self._list()).batches(summary, keep_going=self._keep_going)
        first = list(itertools.islice(batches, 1))
        self.conclude(summary)
        while first:
            yield first.pop()
        yield from batches

    def parts(self, readers: int, *, remote: bool = False) -> list[Part]:
        """The files, in order, as even shares for so many processes, which are on other machines if `remote`.

        Empty if the files are small, cannot be read twice, or are out of those processes' reach.
        """
        if not all(locations.is_in_reach(name, remote=remote) for name in self.names):
            return []
        files = self._list()
        sizes = [file.size for file in files.values()]
        if min(sizes, default=-1) < 0 or (total := sum(sizes) + _FILE_BYTES * len(sizes)) < PART_BYTES // 4:
            return []
        count = readers * math.ceil(total / PART_BYTES / readers)
        shares: dict[int, dict[str, File]] = {}
        before = share = 0
        folder = ""
        for real, file in files.items():
            # A run's side files are beside it or below, so a small folder is not divided.
            if not shares or len(shares[share]) > _FILES_KEPT_TOGETHER or not real.startswith(folder):
                share, folder = before * count // total, real.removesuffix(os.path.basename(real))  # noqa: PTH119
            shares.setdefault(share, {})[real] = file
            before += file.size + _FILE_BYTES
        return list(map(Part, shares.values()))

    def conclude(self, summary: ReadSummary) -> None:
        """Set `problems` and `notes`, from the summary of all the files."""
        for given in self._listing.given:
            self._conclude(given, summary)
        for trace_id in sorted(summary.too_large):
            self._fail(
                f"the trace {trace_id[:64]} has over {limits.TRACE_SPANS:,} spans "
                f"or {limits.TRACE_BYTES // limits.MB:,} MB, which is the limit"
            )

    def _conclude(self, given: Given, summary: ReadSummary) -> None:
        passed_over, notes = [], []
        for real in given.new_files:
            file, error = self._listing.files[real], summary.errors.get(real, "")
            name = file.name
            if error.endswith(UNKNOWN_FORMAT) and not file.is_named:
                passed_over.append(name.removeprefix(given.name.rstrip("/") + "/").removeprefix(given.name + os.sep))
            elif error:
                self._fail(f"{name}: {error}")
            elif real not in summary.side_files:
                notes += [f"{name}: {note}" for note in summary.notes[real]]
        if len(passed_over) == given.file_count:
            self._fail(f"{given.name}: the folder holds no trace file. Known formats are {KNOWN}")
        elif passed_over:
            listed = first_few(passed_over, _NAMES_SHOWN)
            self.notes.append(f"{given.name}: passed over files that hold no traces: {listed}")
        self.notes += notes

    def _list(self) -> dict[str, File]:
        """Anew for each pass, since files may have come or gone."""
        self._listing = head_start.listing(self.names) or Listing(self.names, self._downloads)
        self.problems, self.notes = [], []
        for problem in self._listing.problems:
            self._fail(problem)
        return self._listing.files

    def _fail(self, problem: str) -> None:
        if not self._keep_going:
            raise SourceError(problem) from None
        self.problems.append(problem)
