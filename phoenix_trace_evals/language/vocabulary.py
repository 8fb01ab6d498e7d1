"""The word lists: `tools.toml`, a file for each language, and a config's additions to them."""

import tomllib
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any

from .phrase_search import Lexicon, Tags
from .text import tokens

Table = Mapping[str, Any]  # as it is in a file or a config
Entries = dict[str, list[str]]

ENGLISH = "en"
OTHER = "other"  # the file that stands for every language that has none


def _flat(table: Table) -> Table:
    """A table with flat names: `[deeds.cancel] done` becomes `done:cancel`, and `[things] order` `thing:order`."""
    flat = {name: entry for name, entry in table.items() if isinstance(entry, str | list | tuple)}
    flat |= {f"thing:{name}": entry for name, entry in table.get("things", {}).items()}
    flat |= {f"{part}:{name}": entry for name, parts in table.get("deeds", {}).items() for part, entry in parts.items()}
    return flat


def _entries(tables: Iterable[Table], names: Collection[str]) -> Entries:
    """A name that ends in a colon, such as `verbs:`, stands for that part of every action."""
    families = tuple(name for name in names if name.endswith(":"))
    entries: Entries = {}
    for table in tables:
        of_families = [name for name in table if name.startswith(families)] if families else []
        for name in [*(name for name in names if name in table), *of_families]:
            phrases = table[name].split(",") if isinstance(table[name], str) else table[name]
            entries.setdefault(name, []).extend(filter(None, map(str.strip, phrases)))
    return entries


@cache
def _table(path: str) -> Table:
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
    """Each file is read, and each entry cut into phrases, when it is first needed."""

    def __init__(self, additions: Table) -> None:
        self._added = _flat(additions)
        self._added_to: Mapping[str, Table] = additions.get("languages", {})
        self.languages = list(dict.fromkeys([*built_in_languages()[:-1], *self._added_to, OTHER]))
        self._tools = _flat(_table("tools"))
        self._tables = cache(lambda code: list(map(_flat, self._as_written(code))))
        self.of_language, self.is_verb_last = cache(self._of_language), cache(self._is_verb_last)
        # These two read `tools.toml`, or else every language at once: a tool's result is too short to tell its
        # language by.
        self.entry: Callable[[str], list[str]] = cache(lambda name: self._everywhere(name).get(name, []))
        self.lexicon: Callable[..., Lexicon] = cache(lambda *names: Lexicon(self._everywhere(*names)))
        self.says = lru_cache(maxsize=256)(self._says)  # a service gives the same error to everyone

    def _says(self, text: str, *names: str) -> Tags:
        """Which of those entries the text has a phrase of, in any language."""
        return frozenset(self.lexicon(*names).tags(tokens(text)))

    def _of_language(self, code: str, *names: str) -> Entries:
        """Those entries, or else all that it has."""
        tables = [*self._tables(code), self._added]
        return _entries(tables, names or set().union(*tables))

    def _everywhere(self, *names: str) -> Entries:
        is_of_tools = all(name in self._tools or name in ("verbs:", "nouns:") for name in names)
        of_languages = [table for code in (() if is_of_tools else self.languages) for table in self._tables(code)]
        return _entries([self._tools, self._added, *of_languages], names)

    def _is_verb_last(self, code: str) -> bool:
        return any(table.get("verb_last") for table in self._as_written(code))

    def _as_written(self, code: str) -> tuple[Table, Table]:
        return _table(f"languages/{code}") if code in built_in_languages() else {}, self._added_to.get(code, {})
