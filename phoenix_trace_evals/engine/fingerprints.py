"""Digests of the code that decides a result, so that stored results are made again when that code changes.

They depend on what the files say, and not on where they lie, their dates or their line endings.
"""

import ast
import hashlib
import importlib.util
import inspect
import linecache
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache, lru_cache
from importlib import import_module, metadata
from pathlib import Path
from typing import Any, NamedTuple

from ..conventions.definitions import ENTRY_POINTS as CONVENTIONS
from ..plugins import entry_points
from ..values import hex_digest

PACKAGE = __name__.partition(".")[0]
_LAYERS = ("privacy", "language", "conventions", "spans", "model", "coding", "engine")
_SUFFIXES = (".py", ".toml", ".json", ".txt")
BUILT_IN = f"{PACKAGE}.evaluators"


class Module(NamedTuple):
    name: str
    file: Path
    is_library: bool  # installed, and no part of the rule's own package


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
    return hex_digest("\n".join(sorted(parts)))


def imported_by(function: Callable[..., Any]) -> list[Module]:
    """Found by reading the rule's source, so that an import inside a function counts."""
    package = function.__globals__.get("__package__") or ""
    names = [*_names_in(function.__code__.co_filename, package), *_homes_of_globals(function)]
    return with_their_imports(names, package, but=function.__module__)


def with_their_imports(names: Iterable[str], own_package: str, but: str = "") -> list[Module]:
    """Those modules, and what they import in turn unless they are libraries. Python's own and ours are left out."""
    waiting, seen = list(names), {but, "__main__"}
    found = []
    while waiting:
        name = waiting.pop()
        top = name.partition(".")[0]
        if name in seen or top in (PACKAGE, "", *sys.stdlib_module_names):
            continue
        seen.add(name)
        waiting.append(parent := name.rpartition(".")[0])
        if file := _file_of(name):
            is_installed = not {"site-packages", "dist-packages"}.isdisjoint(file.parts)
            found.append(Module(name, file, is_installed and top != own_package.partition(".")[0]))
            if not found[-1].is_library:
                waiting += _names_in(str(file), name if file.stem == "__init__" else parent)
    return sorted(found)


def _names_in(file: str, package: str) -> list[str]:
    linecache.checkcache(file)
    return _names_imported("".join(linecache.getlines(file)), package)


@lru_cache(maxsize=4096)  # each rule of a file asks again, and the file may import a whole application
def _names_imported(source: str, package: str) -> list[str]:
    """What follows `from a import` may be a module too."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):  # a notebook's cell, or a compiled module
        return []
    names = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            above = package.rsplit(".", node.level - 1)[0] if node.level else ""
            base = ".".join(filter(None, (above, node.module)))
            names += [f"{base}.{alias.name}" for alias in node.names]
    return names


def _homes_of_globals(function: Callable[..., Any]) -> list[str]:
    """For what was imported in another cell of a notebook, or by `importlib`, or was handed to a factory."""
    used = inspect.getclosurevars(function)
    homes = map(inspect.getmodule, (*used.globals.values(), *used.nonlocals.values()))
    return [home.__name__ for home in homes if home]


def _file_of(name: str) -> Path | None:
    """Without importing anything. None for a name that is no module, or a package that is only a folder."""
    top, *rest = name.split(".")
    try:
        spec = importlib.util.find_spec(top)
    except (ImportError, ValueError):
        return None
    if spec is None:
        return None
    if not rest:
        return Path(spec.origin) if spec.origin and Path(spec.origin).is_file() else None
    places = [Path(folder, *rest) for folder in spec.submodule_search_locations or ()]
    return next((file for at in places for file in (at / "__init__.py", at.with_suffix(".py")) if file.is_file()), None)
