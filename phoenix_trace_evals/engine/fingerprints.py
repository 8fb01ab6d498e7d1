"""Digests of the code that decides a result, so that stored results are made again when that code changes.

They depend on what the files say, and not on where they lie, their dates or their line endings.
"""

import hashlib
import inspect
import linecache
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from importlib import import_module, metadata
from pathlib import Path
from typing import Any

from ..conventions.definitions import ENTRY_POINTS as CONVENTIONS
from ..plugins import entry_points
from .imports import PACKAGE, Module, imported_by, with_their_imports

_LAYERS = ("privacy", "language", "conventions", "spans", "model", "coding", "engine")
_SUFFIXES = (".py", ".toml", ".json", ".txt")
BUILT_IN = f"{PACKAGE}.evaluators"


@cache
def own_digest() -> str:
    """Of our readers, model, language data, engine and rules, and of the conventions that other packages add."""
    home, rules = (Path(import_module(name).__path__[0]) for name in (PACKAGE, BUILT_IN))
    files = {path.name: path for path in home.glob("*.py") if path.name != "cli.py"}
    files |= {path.relative_to(home).as_posix(): path for layer in _LAYERS for path in (home / layer).rglob("*")}
    files |= {f"rules/{path.relative_to(rules).as_posix()}": path for path in rules.rglob("*")}
    wanted = (name for name, path in files.items() if path.suffix in _SUFFIXES and not path.name.startswith("."))
    ours = [f"{name} {_file_digest(files[name])}" for name in wanted if not name.startswith("rules/judge/")]
    added = [entry.module for entry in entry_points(CONVENTIONS)]
    return _digest([*ours, *(_module_digest(one) for name in added for one in with_their_imports([name], name))])


def rule_digest(function: Callable[..., Any]) -> str:
    """Of its whole file, since a helper or a table beside it is part of the rule, and of what that file imports."""
    if function.__module__.startswith(f"{BUILT_IN}."):
        return function.__name__
    code = function.__code__
    linecache.checkcache(code.co_filename)
    source = "".join(linecache.getlines(code.co_filename))
    constants = [value for value in code.co_consts if isinstance(value, str | int | float)]
    # What a factory built into the rule. Other objects print their address, which differs from run to run.
    bound = inspect.getclosurevars(function).nonlocals.values()
    built_in = [value for value in bound if isinstance(value, str | int | float | tuple | list | dict)]
    text = (source or f"{code.co_code!r}{constants}{code.co_names}") + repr(built_in)
    return _digest([text, *map(_module_digest, imported_by(function))])


def with_files_read(options: Any) -> Any:
    """A rule's options, in which a file stands for what it holds."""
    if isinstance(options, dict):
        return {name: with_files_read(value) for name, value in options.items()}
    if isinstance(options, list | tuple):
        return list(map(with_files_read, options))
    return _file_digest(options) if isinstance(options, Path) and options.is_file() else options


def _module_digest(module: Module) -> str:
    """An installed library is not followed further, so its version stands for the rest of it."""
    version = ""
    if module.is_library:
        with suppress(metadata.PackageNotFoundError):
            version = metadata.version(module.name.partition(".")[0])
    return f"{module.name} {version} {_file_digest(module.file)}"


def _file_digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest()


def _digest(parts: Iterable[str]) -> str:
    return hashlib.sha256("\n".join(sorted(parts)).encode(errors="replace")).hexdigest()
