"""A second process that lists and reads files while a command still imports pandas and the rules.

Those imports take as long as reading a thousand small files. So no reader imports pandas, NumPy or Arrow until it meets
a table. Whatever the process has not done by the time that it is needed is done in the usual way.
"""

import multiprocessing
import os
import pickle
import random
import signal
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress

from . import limits
from .formats import read_file
from .formats.run_file import Indexes, RunFile
from .listing import File, Listing
from .locations import Downloads
from .rows import Piece
from .transcript import TraceIds

_MANY_NAMES = 50
_LARGEST_FILE, _MOST_BYTES = 4 * limits.MB, 64 * limits.MB

_running: dict[tuple[str, ...], "_Reader"] = {}  # by the names that it was given
_read_early: dict[str, bytes] = {}  # by real path. Workers that are forked inherit it


def begin(names: Sequence[str]) -> None:
    """Unless it would not pay, or forking is not safe."""
    is_early = sys.platform == "linux" and "pandas" not in sys.modules and len(os.sched_getaffinity(0)) > 1
    may_be_many = len(names) > _MANY_NAMES or any(map(_is_folder_or_glob, names))
    if is_early and may_be_many and not any("://" in name for name in names):
        with suppress(OSError):
            _running[tuple(names)] = _Reader(names)


def _is_folder_or_glob(name: str) -> bool:
    return os.path.isdir(name) or not os.path.lexists(name)  # noqa: PTH112, since a `Path` raises on too long a name


def listing(names: Sequence[str]) -> Listing | None:
    """If it was begun for these names, stop it and take what it has done."""
    reader = _running.pop(tuple(names), None)
    return reader.stop() if reader else None


class _Reader:
    def __init__(self, names: Sequence[str]) -> None:
        self._done = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = multiprocessing.get_context("fork").Process(target=self._read, args=[names], daemon=True)
        self._process.start()

    def stop(self) -> Listing | None:
        self._process.kill()
        self._process.join()
        listing = None
        _read_early.clear()
        with self._done, suppress(EOFError, pickle.UnpicklingError):  # where it was stopped
            self._done.seek(0)
            listing = pickle.load(self._done)
            while True:
                _read_early.update([pickle.load(self._done)])
        return listing

    def _read(self, names: Sequence[str]) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # the command itself ends it
        with suppress(Exception):  # and tells whatever is wrong
            pickle.dump(listing := Listing(names, Downloads()), self._done)
            self._done.flush()
            for real_and_content in _contents(listing.files):
                pickle.dump(real_and_content, self._done)
                self._done.flush()
                if self._done.tell() > _MOST_BYTES:
                    break


def _contents(files: dict[str, File]) -> Iterator[tuple[str, bytes]]:
    """Of the files that read without trouble, and owe nothing to any other."""
    indexes = Indexes()
    # In any order, so that each worker's part is left with as much to read.
    for real in random.sample(list(files), len(files)):
        if 0 < files[real].size <= _LARGEST_FILE:
            side_files: set[str] = set()
            file, ids = RunFile(files[real].path, side_files, indexes), TraceIds()
            with suppress(Exception):
                read = list(read_file(file, ids))
                if not (side_files or file.notes):
                    yield real, pickle.dumps((read, ids.counts))


def pieces(real: str, ids: TraceIds) -> list[Piece] | None:
    """None too if the same run has come before, since it then needs another id."""
    if real not in _read_early:
        return None
    read, counts = pickle.loads(_read_early.pop(real))
    return read if ids.count_if_new(counts) else None
