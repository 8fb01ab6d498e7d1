"""The files that the user's paths, globs and URLs stand for. A file goes by its real path."""

import os
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple

from . import locations
from .folders import files_in
from .locations import display_name


class File(NamedTuple):
    name: str  # for the user, and the path of a local file
    size: int
    is_named: bool  # and not just found in a folder, where other files may lie too
    stored_at: Path | None  # a download, or a `UPath`, which has the same methods

    @property
    def path(self) -> Path:
        return self.stored_at or Path(self.name)


class Given(NamedTuple):
    """A file or folder that the user named."""

    name: str
    file_count: int
    new_files: list[str]  # those that nothing given earlier holds


class Listing:
    def __init__(self, names: Iterable[str], downloads: locations.Downloads) -> None:
        self.files: dict[str, File] = {}
        self.given: list[Given] = []
        self.problems: list[str] = []
        real_folder = cache(os.path.realpath)  # thousands of files may share one
        for name in names:
            try:
                for given, files in _expanded(name, downloads):
                    new = []
                    for file in files:
                        if (real := locations.real_path(file.path, real_folder)) not in self.files:
                            self.files[real] = file
                            new.append(real)
                    self.given.append(Given(given, len(files), new))
            except OSError as error:
                self.problems.append(f"{display_name(name)}: {error.strerror or error}")


def _expanded(name: str, downloads: locations.Downloads) -> Iterable[tuple[str, list[File]]]:
    """Each file or folder that the name stands for, with its files."""
    with locations.store_errors(name):
        if locations.is_on_the_web(name):
            copy, shown = downloads[name], display_name(name)
            yield shown, [File(shown, locations.size_of(copy), True, copy)]
            return
        for given in locations.expanded(name):
            is_folder, is_local = given.is_dir(), isinstance(given, Path)
            sizes = files_in(given) if is_folder else [(given, locations.size_of(given))]
            files = [File(display_name(path), size, not is_folder, None if is_local else path) for path, size in sizes]
            yield display_name(given), files
