"""The word lists: `tools.toml`, a file for each language, and a config's additions to them."""

import tomllib
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from importlib.resources import files
from typing import Any

from .phrase_search import Lexicon
from .text import tokens

Entries = dict[str, list[str]]

ENGLISH = "en"
OTHER = "other"  # the file that stands for every language that has none


def _entries(table: Mapping[str, Any]) -> Entries:
    """A table with flat names: `[deeds.cancel] done` becomes `done:cancel`, and `[things] order` `thing:order`."""
    flat = {name: entry for name, entry in table.items() if isinstance(entry, str | list | tuple)}
    flat |= {f"thing:{name}": entry for name, entry in table.get("things", {}).items()}
    flat |= {f"{part}:{name}": entry for name, parts in table.get("deeds", {}).items() for part, entry in parts.items()}
    return {name: _phrases(entry) for name, entry in flat.items()}


def _phrases(entry: str | Iterable[str]) -> list[str]:
    return list(filter(None, map(str.strip, entry.split(",") if isinstance(entry, str) else entry)))


@cache
def _table(path: str) -> dict[str, Any]:
    return tomllib.loads(files(__package__).joinpath(f"{path}.toml").read_text(encoding="utf-8"))


@cache
def built_in_languages() -> list[str]:
    """English comes first and `other` last, since the earlier one wins a tie."""
    codes = (file.name.removesuffix(".toml") for file in files(__package__).joinpath("languages").iterdir())
    return sorted(codes, key=lambda code: (code != ENGLISH, code == OTHER, code))


def entry_names() -> set[str]:
    """The keys that `[vocabulary]` may have. The English file has every key that a language can."""
    return {*_table("tools"), *_table(f"languages/{ENGLISH}")}


class Vocabulary:
    """Each file is read when it is first needed."""

    def __init__(self, additions: Mapping[str, Any]) -> None:
        self._added = _entries(additions)
        self._added_to: Mapping[str, Mapping[str, Any]] = additions.get("languages", {})
        self.languages = list(dict.fromkeys([*built_in_languages()[:-1], *self._added_to, OTHER]))
        self._tools = _entries(_table("tools"))
        self.of_language, self.is_verb_last = cache(self._of_language), cache(self._is_verb_last)
        # These two read `tools.toml`, or else every language at once: a tool's result is too short to tell its
        # language by. A name that ends in a colon, such as `verbs:`, stands for that part of every action.
        self.entry: Callable[[str], list[str]] = cache(lambda name: self._everywhere((name,)).get(name, []))
        self.lexicon: Callable[..., Lexicon] = cache(lambda *names: Lexicon(self._everywhere(names)))

    def says(self, text: str, *names: str) -> set[str]:
        """Which of those entries the text has a phrase of, in any language."""
        return self.lexicon(*names).tags(tokens(text))

    def _of_language(self, code: str) -> Entries:
        return _joined([*map(_entries, self._tables(code)), self._added])

    def _is_verb_last(self, code: str) -> bool:
        return any(table.get("verb_last") for table in self._tables(code))

    def _everywhere(self, names: tuple[str, ...]) -> Entries:
        is_of_tools = all(name in self._tools or name in ("verbs:", "nouns:") for name in names)
        tables = [self._tools, self._added, *map(self.of_language, () if is_of_tools else self.languages)]
        return _joined(only(table, names) for table in tables)

    def _tables(self, code: str) -> tuple[Mapping[str, Any], Mapping[str, Any]]:
        return _table(f"languages/{code}") if code in built_in_languages() else {}, self._added_to.get(code, {})


def only(entries: Entries, names: Iterable[str]) -> Entries:
    wanted = set(names)
    return {name: entry for name, entry in entries.items() if name in wanted or name[: name.find(":") + 1] in wanted}


def _joined(tables: Iterable[Entries]) -> Entries:
    joined: Entries = {}
    for table in tables:
        for name, entry in table.items():
            joined.setdefault(name, []).extend(entry)
    return joined
