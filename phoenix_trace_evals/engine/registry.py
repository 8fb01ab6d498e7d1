"""Finding rules: in installed packages, and in the files that a config names."""

import importlib
import importlib.util
import pkgutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import ModuleType

from .. import plugins
from ..errors import ConfigError
from .fingerprints import imported_by
from .rule import Rule

ENTRY_POINTS = "phoenix_trace_evals.evaluators"
# It holds no rule, and what it imports is optional and slow.
_JUDGE = f"{ENTRY_POINTS}.judge"
# The modules that rule files have imported from beside them, each with its file as it was then.
_imported: dict[str, tuple[Path, bytes]] = {}


def known_rules(files: Iterable[Path] = ()) -> dict[str, Rule]:
    rules: dict[str, Rule] = {}
    for found in (*_installed(), *(one for path in files for one in _in_file(path))):
        first = rules.setdefault(found.name, found)
        if first is not found:
            places = " and ".join(one.function.__code__.co_filename for one in (first, found))
            raise ConfigError(f"two rules are named {found.name}: {places}")
    return dict(sorted(rules.items()))


@cache
def _installed() -> list[Rule]:
    return [rule for _, rules in plugins.load(ENTRY_POINTS, lambda one: list(_rules_in(one))) for rule in rules]


def _rules_in(target: object) -> Iterator[Rule]:
    """An entry point names a rule, a module of rules, or a package of such modules."""
    if isinstance(target, Rule):
        yield target
    elif isinstance(target, ModuleType):
        yield from (value for value in vars(target).values() if isinstance(value, Rule))
        for module in pkgutil.iter_modules(getattr(target, "__path__", ()), target.__name__ + "."):
            if module.name != _JUDGE:
                yield from _rules_in(importlib.import_module(module.name))


def _in_file(path: Path) -> list[Rule]:
    name = "trace_evals_rules_" + path.stem.replace(".", "_")
    plugins.foreign_modules.add(name)
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or not path.is_file():
        raise ConfigError(f"evaluators: {path} is not a Python file")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    folder = path.absolute().parent
    if str(folder) not in sys.path:  # as for a script, so that it can import a module beside it
        sys.path.append(str(folder))
    _forget_edited_modules()
    try:
        # Compiled afresh: cached bytecode would miss an edit that keeps the file's size and second.
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    except Exception as error:
        raise ConfigError(f"evaluators: {path} does not load: {type(error).__name__}: {error}") from error
    if rules := list(_rules_in(module)):
        beside = [one for rule in rules for one in imported_by(rule.function) if one.file.is_relative_to(folder)]
        _imported.update({one.name: (one.file, one.file.read_bytes()) for one in beside if not one.is_library})
        return rules
    raise ConfigError(f"evaluators: {path} has no function marked with @rule, @trace_rule or @coding_rule")


def _forget_edited_modules() -> None:
    """Or a notebook would store an old module's results under the fingerprint of the new one."""
    if any(not file.is_file() or file.read_bytes() != content for file, content in _imported.values()):
        for name, (file, _) in _imported.items():
            sys.modules.pop(name, None)
            with suppress(OSError):
                Path(importlib.util.cache_from_source(str(file))).unlink()
        _imported.clear()
        importlib.invalidate_caches()
