"""A plan as one zip file, for a Dask worker that has only this package: with the rules and files that it names."""

import importlib
import os
import pickle
import re
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import IO, Any
from zipfile import ZipFile

import cloudpickle  # type: ignore[import-untyped]
import msgspec

from ...errors import ConfigError
from ..config import Config
from ..fingerprints import imported_by
from ..plan import Plan
from ..registry import known_rules
from ..rule import Rule

_MOST_BYTES = 32 * 2**20
_PLAN, _RULE_FILES = "plan.pickle", "rule-files.pickle"
_FOLDER = "trace-evals-plan-"
_IN_FOLDER = re.compile(rf"(?<![^\s('\"])[^\s('\"]*{_FOLDER}\w+")
# Settings of work that only the client does. They may hold a secret, or name a large cache.
_KEPT_BACK = ("gate", "judge", "alerts", "file")


def pack(plan: Plan, to: Path, *, with_files: bool) -> None:
    """The files are left out for workers that have the same disk."""
    blank = Config()
    config = msgspec.structs.replace(plan.config, **{name: getattr(blank, name) for name in _KEPT_BACK})
    evaluators = list(map(_absolute, config.evaluators))
    own = set(plan.loadable) - set(known_rules().values())
    modules = {one.name: one.file for rule in own for one in imported_by(rule.function) if not one.is_library}
    with ZipFile(to, "w", strict_timestamps=False) as bundle:
        bundle.writestr(_RULE_FILES, pickle.dumps((evaluators, list(modules), with_files)))
        with bundle.open(_PLAN, "w") as file:
            packer = _Packer(file, plan.loadable)
            try:
                packer.dump(replace(plan, config=config))
            except (pickle.PicklingError, TypeError) as error:
                raise ConfigError(
                    f"a rule cannot be sent to workers ({error}): name its file in `evaluators`"
                ) from None
        if with_files:
            _add_files(bundle, [*packer.paths, *map(_absolute, modules.values())])


def unpack(bundle: Path) -> tuple[Plan, object]:
    """The plan, and what keeps its files on this disk for as long as it is held."""
    folder = tempfile.TemporaryDirectory(prefix=_FOLDER)
    with ZipFile(bundle) as opened:
        opened.extractall(folder.name)
    evaluators, modules, with_files = pickle.loads(Path(folder.name, _RULE_FILES).read_bytes())

    def here(path: str | Path) -> Path:
        return Path(folder.name, *Path(path).parts[1:]) if with_files else Path(path)

    # A worker outlives a run, and must not keep an earlier one's version of a module.
    for name in modules:
        sys.modules.pop(name, None)
    sys.path[:] = [entry for entry in sys.path if _FOLDER not in entry]
    importlib.invalidate_caches()
    rules = known_rules(map(here, evaluators))

    class Unpacker(pickle.Unpickler):
        def persistent_load(self, key: tuple[str, str]) -> Any:
            if key[0] == "rule" and key[1] not in rules:
                raise ConfigError(f"the package that has the rule {key[1]} is not installed on a worker")
            return rules[key[1]] if key[0] == "rule" else here(key[1])

    try:
        with Path(folder.name, _PLAN).open("rb") as file:
            return Unpacker(file).load(), folder
    except ImportError as error:
        raise ConfigError(f"a rule needs what a worker does not have: {error}") from None


def with_own_paths(message: str) -> str:
    """A worker's message, naming the user's files and not its copies of them."""
    return _IN_FOLDER.sub("", message)


class _Packer(cloudpickle.Pickler):  # type: ignore[misc]
    """A rule that the worker can load goes by its name. One from a script or a notebook goes as code."""

    def __init__(self, file: IO[bytes], loadable: list[Rule]) -> None:
        super().__init__(file)
        self.paths: list[Path] = []
        self._loadable = loadable

    def persistent_id(self, value: object) -> tuple[str, str] | None:
        if isinstance(value, Path):
            self.paths.append(_absolute(value))
            return "path", str(self.paths[-1])
        return ("rule", value.name) if isinstance(value, Rule) and value in self._loadable else None


def _absolute(path: str | Path) -> Path:
    """With no `..`, which would lead out of a worker's folder, and with a link's own name, which a rule goes by."""
    return Path(os.path.abspath(path))  # noqa: PTH100


def _add_files(bundle: ZipFile, paths: list[Path]) -> None:
    """A folder stands for what it holds, apart from hidden files."""
    inside = (one for path in paths for one in path.rglob("*") if "/." not in f"/{one.relative_to(path).as_posix()}")
    size = 0
    for file in filter(Path.is_file, dict.fromkeys((*paths, *inside))):
        if (size := size + file.stat().st_size) > _MOST_BYTES:
            raise ConfigError(f"with {file}, the config names over {_MOST_BYTES >> 20} MB to send to workers")
        try:
            bundle.write(file)
        except OSError as error:
            raise ConfigError(f"{file}: {error.strerror}") from None
