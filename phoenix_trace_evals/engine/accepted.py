"""The file of findings that a team has accepted. Every run has new ids, so an entry says what was found, and where."""

import json
import re
import tomllib
from collections.abc import Collection, Iterable
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Literal

import msgspec

from ..errors import ConfigError
from .config import convert, refuse_unknown
from .hits import Severity
from .report import Finding

FORMAT = 1

_HEADING = f"""\
# Findings that do not fail `trace-evals check`. Delete an entry once its fault is fixed.
# A field that is left out matches anything, and so does a * within one. `reason` is for people.
format = {FORMAT}
"""


class Entry(msgspec.Struct, frozen=True, omit_defaults=True):
    rule: str
    task: str | int | None = None
    tool: str | None = None
    path: str | None = None
    severity: Literal["error", "warning", "info"] | None = None  # a finding that has grown worse is a new one
    reason: str = ""

    @classmethod
    def of(cls, finding: Finding, task: str) -> "Entry":
        level = None if finding.severity == Severity.ERROR else finding.severity
        # A run's working folder is often a new one each time.
        is_absolute = PurePosixPath(finding.path).is_absolute() or PureWindowsPath(finding.path).is_absolute()
        path = PureWindowsPath(finding.path).name if is_absolute else finding.path
        return cls(finding.rule, task, None if path else finding.tool, path or None, level)  # type: ignore[arg-type]

    def covers(self, finding: Finding, task: str) -> bool:
        path = finding.path.replace("\\", "/")
        return (
            self.rule == finding.rule
            and _matches(self.task, task)
            and _matches(self.tool, finding.tool)
            and (_matches(self.path, path) or _matches(f"*/{self.path}", path))
            and Severity(finding.severity).rank >= Severity(self.severity or "error").rank
        )


class _File(msgspec.Struct):
    format: int = FORMAT
    accepted: list[Entry] = []


class Accepted:
    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self.entries = list(entries)
        self._by_task: dict[tuple[str, str | None], list[Entry]] = {}
        for entry in self.entries:
            task = None if entry.task is None or "*" in str(entry.task) else str(entry.task)
            self._by_task.setdefault((entry.rule, task), []).append(entry)

    @classmethod
    def load(cls, path: Path, rules: Collection[str]) -> "Accepted":
        try:
            table = tomllib.loads(_text_of(path))
            if isinstance(table.get("format"), int) and table["format"] > FORMAT:
                raise ConfigError("it was written by a newer phoenix-trace-evals: upgrade this one")
            entries = convert(table, _File, "").accepted
            refuse_unknown((entry.rule for entry in entries), rules, "rule")
        except FileNotFoundError:
            raise ConfigError(f"{path}: there is no such file. `check --accept` writes it") from None
        except (OSError, UnicodeError, tomllib.TOMLDecodeError, ConfigError) as error:
            raise ConfigError(f"{path}: {getattr(error, 'strerror', None) or error}") from None
        return cls(entries)

    def covering(self, finding: Finding, task: str) -> list[Entry]:
        near = (*self._by_task.get((finding.rule, task), ()), *self._by_task.get((finding.rule, None), ()))
        return [entry for entry in near if entry.covers(finding, task)]


def with_entries(path: Path, entries: Iterable[Entry]) -> str:
    """The file's text with those entries added. What people wrote in it stays."""
    import tomlkit

    document = tomlkit.parse(_text_of(path) if path.exists() else _HEADING)
    for entry in sorted(set(entries), key=lambda one: (one.rule, str(one.task), one.path or one.tool or "")):
        document.setdefault("accepted", tomlkit.aot()).append(msgspec.to_builtins(entry))
    return document.as_string()


def _text_of(path: Path) -> str:
    return path.read_text(json.detect_encoding(path.read_bytes()))


def _matches(pattern: str | int | None, value: str) -> bool:
    if pattern is None:
        return True
    first, *rest = map(re.escape, str(pattern).split("*"))
    # Atomic groups keep a pattern with many stars linear.
    middle = "".join(f"(?>.*?{part})" for part in rest[:-1])
    return re.fullmatch(first + middle + "".join(f".*{last}" for last in rest[-1:]), value, re.DOTALL) is not None
