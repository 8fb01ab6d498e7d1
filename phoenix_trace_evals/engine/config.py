"""The config file: finding it, reading it, and refusing what it misspells."""

import os
import re
import stat
import sys
from collections.abc import Collection, Iterable, Mapping
from fnmatch import fnmatchcase
from functools import cached_property, partial
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

import msgspec

from ..errors import ConfigError, unknown
from ..language.vocabulary import entry_names
from ..model.settings import Settings
from ..toml_files import faults_in, table_in, text_in
from ..values import canonical, hex_digest
from .config_tables import AlertsSettings, GateSettings, JudgeSettings
from .expected_paths import Golden, load

FILE_NAME = "trace-evals.toml"

_PROJECT_FILE = "pyproject.toml"
TABLE_NAMES = ("trace-evals", "trace_evals")

Words = str | list[str]
_VOCABULARY_TABLES = {
    "deeds": dict[str, dict[Literal["verbs", "done", "words"], Words]],
    "things": dict[str, Words],
    "languages": dict[str, dict[str, Any]],
    "verb_last": bool,
}
_ROOT_USER = 0


class Suppression(msgspec.Struct, frozen=True):
    """Findings of `rule` that match every other field given."""

    rule: str
    reason: Annotated[str, msgspec.Meta(min_length=1)]
    tool: str | None = None
    model: str | None = None
    trace_id: str | None = None
    message: str | None = None

    def __post_init__(self) -> None:
        try:
            re.compile(self.message or "")
        except re.error as error:
            raise ValueError(f"message is not a regular expression ({error})") from None

    def matches(self, tool: str, model: str, trace_id: str, message: str) -> bool:
        pairs = (self.tool, tool), (self.model, model), (self.trace_id, trace_id)
        has_names = all(pattern is None or fnmatchcase(value, pattern) for pattern, value in pairs)
        return has_names and re.search(self.message or "", message) is not None


class Config(Settings, dict=True, kw_only=True):
    select: list[str] | None = None
    ignore: list[str] = []
    record_only: list[str] = []
    charts: Literal["fired", "all"] | list[str] = "fired"
    evaluators: list[Path] = []
    rules: dict[str, dict[str, Any]] = {}
    suppress: list[Suppression] = []
    baseline: Path | None = None
    golden: Path | None = None  # a file of expected paths, or a folder of them
    gate: GateSettings = GateSettings()
    judge: JudgeSettings = JudgeSettings()
    alerts: AlertsSettings = AlertsSettings()
    # Where it came from. These two are not keys of the file.
    file: Path | None = None
    was_searched_for: bool = False

    @cached_property
    def tasks_fingerprint(self) -> str:
        """Of what the files of outcomes and paths say, and not where they lie, so that every checkout agrees."""
        given = [self.tasks.id, self.tasks.passed, self.tasks.by_trace, self.outcomes, list(self.expected_paths)]
        return hex_digest(canonical(given))

    @cached_property
    def expected_paths(self) -> Golden:
        return load(self.golden) if self.golden else Golden()


KEYS = [name for name in Config.__struct_fields__ if name not in ("file", "was_searched_for")]
ConfigLike = Config | Mapping[str, Any] | str | os.PathLike[str] | None


def load_config(given: ConfigLike = None) -> Config:
    """From a file or a dict, or else from the nearest `trace-evals.toml` or `[tool.trace-evals]` from here upwards."""
    if isinstance(given, Config):
        return given
    if isinstance(given, Mapping):
        return _checked(dict(given), Path.cwd())
    path = Path(given) if given is not None else next(filter(None, map(config_file_in, folders_upwards())), None)
    if path is None:
        return Config(was_searched_for=True)
    with faults_in(path):
        if given is None:
            refuse_untrusted(path, "--config")
        table = _own_table(path)
        if table is None:
            raise ConfigError("it has no [tool.trace-evals] table")
        return msgspec.structs.replace(_checked(table, path.parent), file=path, was_searched_for=given is None)


def config_file_in(folder: Path) -> Path | None:
    own, project = folder / FILE_NAME, folder / _PROJECT_FILE
    if own.is_file():
        return own
    with faults_in(project):
        # Another project's file, which may be broken, is not parsed.
        names_us = project.is_file() and any(name in text_in(project) for name in TABLE_NAMES)
        return project if names_us and _own_table(project) is not None else None


def refuse_unknown(given: Iterable[str], known: Collection[str], what: str) -> None:
    for name in given:
        if name not in known:
            raise unknown(name, known, what)


def convert(value: Any, kind: Any, where: str, folder: Path = Path()) -> Any:
    """The value as that type, or a `ConfigError` that says `where` it is wrong. Paths are relative to `folder`."""
    _refuse_unknown_keys(value, kind, where)
    try:
        return msgspec.convert(value, kind, dec_hook=partial(_built, folder))
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at `$")
        place = (where + place.rstrip("`")).lstrip(".")
        raise ConfigError(f"{place}: {problem}" if place else problem) from None


def _refuse_unknown_keys(value: Any, kind: Any, where: str) -> None:
    """In tables at any depth. The same walk names the entry that a wrong value is in, which msgspec does not."""
    if isinstance(value, dict) and isinstance(kind, type) and issubclass(kind, msgspec.Struct):
        refuse_unknown(value, kind.__struct_fields__, f"key in {where}:" if where else "key")
        for field in msgspec.structs.fields(kind) if value else ():
            _refuse_unknown_keys(value.get(field.name), field.type, f"{where}.{field.name}".lstrip("."))
    elif isinstance(value, dict) and get_origin(kind) is dict:
        for name, entry in value.items():
            convert(entry, get_args(kind)[1], f"{where}.{name}")
    elif isinstance(value, list) and get_origin(kind) in (list, tuple):
        for entry in value:
            _refuse_unknown_keys(entry, get_args(kind)[0], where)


def _built(folder: Path, kind: Any, value: Any) -> Any:
    """A setting may be typed as a path or as a regular expression."""
    if kind is Path:
        return folder / Path(value).expanduser()
    try:
        return re.compile(value) if re.Pattern in (kind, get_origin(kind)) else value
    except re.error as error:
        raise ValueError(f"{value!r} is not a regular expression ({error})") from None


def _own_table(path: Path) -> Any:
    """`[tool.trace-evals]` if the file has it. Otherwise the whole file is ours, unless it is a `pyproject.toml`."""
    table = table_in(path)
    tools = table.get("tool")
    for name in TABLE_NAMES:
        if isinstance(tools, dict) and name in tools:
            return tools[name]
    return None if path.name == _PROJECT_FILE else table


def _checked(table: dict[str, Any], folder: Path) -> Config:
    refuse_unknown(table if isinstance(table, dict) else (), KEYS, "key")
    config: Config = convert(table, Config, "", folder)
    _check_vocabulary(config.vocabulary, entry_names() | {"languages"})
    for table in config.vocabulary.get("languages", {}).values():
        _check_vocabulary(table, entry_names())
    return config


def _check_vocabulary(table: dict[str, Any], known: set[str]) -> None:
    refuse_unknown(table, known, "vocabulary entry")
    for name, entry in table.items():
        convert(entry, _VOCABULARY_TABLES.get(name, Words), name)


def repository_root() -> Path | None:
    """Of the checkout that the current folder is in."""
    names = (".git", ".hg", ".jj")
    return next((folder for folder in _here_and_above() if any((folder / name).exists() for name in names)), None)


def folders_upwards() -> list[Path]:
    """From the current folder to its repository's root."""
    root = repository_root()
    return [folder for folder in _here_and_above() if root is None or folder.is_relative_to(root)]


def refuse_untrusted(path: Path, option: str) -> None:
    """A config runs Python and says where the judge's key goes, so one that someone else planted must not be used.

    It must be the user's own or root's, and nobody else may write it. Windows has no such owners and modes.
    """
    if sys.platform == "win32":
        return
    file, link = path.stat(), path.lstat()
    if not {file.st_uid, link.st_uid} <= {os.geteuid(), _ROOT_USER}:
        raise ConfigError(f"not used, because another user owns it. If you trust it, name it with {option}")
    if file.st_mode & stat.S_IWOTH or (file.st_mode & stat.S_IWGRP and not _is_own_group(file.st_gid)):
        raise ConfigError(f"not used, because others can write it. Run `chmod go-w` on it, or name it with {option}")


def _here_and_above() -> list[Path]:
    here = Path.cwd()
    return [folder for folder in (here, *here.parents) if os.access(folder, os.X_OK)]


def _is_own_group(group_id: int) -> bool:
    """Ubuntu and Fedora give each user a group of one, and make new files writable by it.

    Root's group is not such a one: containers put every user in it.
    """
    import grp
    import pwd

    try:
        user, group = pwd.getpwuid(os.geteuid()), grp.getgrgid(group_id)
    except KeyError:
        return False
    return user.pw_uid != _ROOT_USER and {group.gr_name, *group.gr_mem} == {user.pw_name}
