"""A run's main file, and the side files that belong to it."""

import json
import os
import re
from functools import cached_property
from pathlib import Path
from typing import Any

from ...errors import SourceError
from ...values import dig, structured
from ..locations import real_path
from ..text import as_source_errors, as_text_stream, head, non_blank_lines, open_bytes
from .json_text import documents, events

Indexes = dict[tuple[Path, str, re.Pattern[str]], dict[str, list[Path]]]


class RunFile:
    def __init__(self, path: Path, side_files: set[str], indexes: Indexes) -> None:
        """The files of one pass share the last two. A side file is part of another's run, and no run of its own."""
        self.path = path
        self.notes: list[str] = []
        self._side_files, self._indexes = side_files, indexes
        self._loaded: set[str] = set()

    @property
    def name(self) -> str:
        return self.path.name.removesuffix(".gz")

    def beside(self, relative: str) -> Path | None:
        """The file at that path, packed or not. Neither the path nor a link may lead out of the run's folder."""
        for candidate in (self.path.parent / relative, self.path.parent / f"{relative}.gz"):
            if self._holds(candidate):
                return candidate
        return None

    def matching(self, pattern: str) -> list[Path]:
        return [path for path in sorted(self.path.parent.glob(pattern)) if self._holds(path)]

    def index(self, pattern: str, key: re.Pattern[str]) -> dict[str, list[Path]]:
        """The matching files, by what `key` finds in their names or else their beginnings. Made once for a folder."""
        place = self.path.parent, pattern, key
        if place not in self._indexes:
            index = self._indexes[place] = {}
            for path in self.matching(pattern):
                if found := key.search(path.name) or key.search(head(path)):
                    index.setdefault(found[1], []).append(path)
        return self._indexes[place]

    def claim(self, path: Path) -> bool:
        """Make a file part of this run. False if it already is, so references that go in a circle come to an end."""
        real = real_path(path)
        if real in self._loaded or real == real_path(self.path):
            return False
        self._loaded.add(real)
        self._side_files.add(real)
        return True

    def load(self, path: Path | None) -> list[Any]:
        """Claim a side file, and return its JSON documents."""
        return self.read(path) if path and self.claim(path) else []

    def read(self, path: Path) -> list[Any]:
        notes: list[str] = []
        try:
            with as_source_errors(), open_bytes(path) as stream:
                text = as_text_stream(stream)
                opening = next(non_blank_lines(text), None)
                found = list(events(documents(opening, text, notes))) if opening else []
        except SourceError as error:
            raise SourceError(f"its side file {path.name}: {error}") from None
        self.notes += [f"{path.name}: {note}" for note in notes]
        return found

    def extra(self, path: Path | None) -> Any:
        """The document in a file that only adds detail, so that the run is still read if that file is broken."""
        try:
            return next(iter(self.read(path)), None) if path else None
        except SourceError as error:
            self.notes.append(f"read without {error}")
            return None

    @cached_property
    def harbor_outcome(self) -> dict[str, Any]:
        """The task and outcome of a run that lies in a Harbor trial, as Terminal-Bench's do."""
        is_near = "agent" in os.path.abspath(str(self.path))  # noqa: PTH100, since a `Path` takes five times as long
        folders = self.path.absolute().parents if is_near else ()
        trial = next((folder.parent for folder in folders if folder.name == "agent"), None)
        if not (trial and ((trial / "verifier").is_dir() or (trial / "trial.log").is_file())):
            return {}
        # A trial's folder is named for its task, cut to 32 characters, and a random suffix.
        task = dig(structured(head(trial / "config.json")), "task.path")
        found = {"task_id": Path(task).name if isinstance(task, str) else trial.name.rpartition("__")[0] or trial.name}
        reward = _reward(trial / "verifier")
        return found if reward is None else found | {"passed": reward >= 1, "reward": reward}

    def _holds(self, path: Path) -> bool:
        try:
            return path.is_file() and path.resolve().is_relative_to(self.path.parent.resolve())
        except (OSError, ValueError):  # no file can have that name
            return False


def _reward(verifier: Path) -> float | None:
    try:
        reward = json.loads(head(verifier / "reward.txt") or head(verifier / "reward.json"))
    except ValueError:  # the verifier has not finished
        return None
    reward = reward.get("reward") if isinstance(reward, dict) else reward
    return reward if isinstance(reward, int | float) else None
