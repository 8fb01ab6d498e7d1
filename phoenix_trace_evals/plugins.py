"""What installed packages add through entry points: rules, conventions and file formats."""

import sys
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from .errors import ConfigError

foreign_modules: set[str] = set()  # those loaded so far that are not this package's own


def entry_points(group: str) -> list[Any]:
    return sorted(_scanned(tuple(sys.path)).select(group=group), key=lambda entry: entry.name)


def load(group: str, read: Callable[[Any], Any] = lambda target: target) -> list[tuple[str, Any]]:
    """Each entry point's name, with what `read` makes of the object that it names."""
    loaded = []
    for entry in entry_points(group):
        if entry.module.partition(".")[0] != __package__:
            foreign_modules.add(entry.module)
        try:
            loaded.append((entry.name, read(entry.load())))
        except Exception as error:
            raise ConfigError(f"the plugin {entry.value} does not load: {type(error).__name__}: {error}") from error
    return loaded


@lru_cache(maxsize=1)
def _scanned(folders: tuple[str, ...]) -> Any:
    """A scan opens a file of every installed package, so one serves all the groups."""
    from importlib import metadata  # `--help` need not wait for it

    return metadata.entry_points()
