"""What a team tells the model about its own tools, models and words."""

import re
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache
from typing import Any, TypeVar

import msgspec

from ..language.reader import Reader
from ..language.tool_names import ToolNames
from ..language.vocabulary import Vocabulary
from ..values import canonical, structured
from .task_outcomes import OutcomeTable, read_outcomes
from .tasks import TaskSettings

_T = TypeVar("_T")


class ToolSettings(msgspec.Struct, frozen=True):
    side_effect: bool | None = None
    failure: str | None = None  # a result that matches is a failure
    success: str | None = None  # a result that matches is not, and one that does not match is
    confirm: bool | None = None  # whether it needs the user's yes, whatever the prompt says
    after: tuple[str, ...] = ()
    forbidden: bool | str | None = None
    substitutes: tuple[str, ...] = ()
    effect_arguments: list[str] | None = None  # those that say what a call changed

    def __post_init__(self) -> None:
        for pattern in (self.failure, self.success, self.forbidden):
            if isinstance(pattern, str):
                try:
                    re.compile(pattern)
                except re.error as error:
                    raise ValueError(f"{pattern!r} is not a regular expression ({error})") from None


class Price(msgspec.Struct, frozen=True):
    """Dollars for a million tokens."""

    prompt: float
    completion: float
    cache_read: float | None = None  # both default to the price of other prompt tokens
    cache_write: float | None = None

    def of(self, prompt: float, completion: float, read: float, written: float) -> float:
        """Most instrumentors count cached tokens among the prompt's. A count too small to hold them leaves them out."""
        fresh = prompt - read - written if prompt >= read + written else prompt
        cached = read * (self.prompt if self.cache_read is None else self.cache_read)
        cached += written * (self.prompt if self.cache_write is None else self.cache_write)
        return (fresh * self.prompt + cached + completion * self.completion) / 1e6


_NO_SETTINGS = ToolSettings()


class Settings(msgspec.Struct, dict=True, kw_only=True):
    tools: dict[str, ToolSettings] = {}
    prices: dict[str, Price] = {}
    vocabulary: dict[str, Any] = {}
    tasks: TaskSettings = TaskSettings()

    @property
    def fingerprint(self) -> str:
        """Changes when the model could read the same trace differently."""
        return canonical([self.tools, self.prices, self.vocabulary])

    @cached_property
    def outcomes(self) -> OutcomeTable:
        return read_outcomes(self.tasks.outcomes, self.tasks.column) if self.tasks.outcomes else OutcomeTable()

    @property
    def attributes(self) -> list[str]:
        """Span attributes that these settings name."""
        return [self.tasks.id, self.tasks.passed]

    def tool(self, name: str) -> ToolSettings:
        """Every entry that matches applies, so that a tool's own does not lift a pattern's ban."""
        if not self.tools:
            return _NO_SETTINGS
        if name not in self._merged:
            keys = sorted(
                (key for key in self.tools if key == name or fnmatchcase(name, key)),
                key=lambda key: (key == name, len(key)),
            )
            given = {
                field: value
                for key in keys
                for field, value in msgspec.structs.asdict(self.tools[key]).items()
                if value not in (None, ())
            }
            self._merged[name] = ToolSettings(**given)
        return self._merged[name]

    @cached_property
    def _merged(self) -> dict[str, ToolSettings]:
        return {}

    def price(self, model: str) -> Price | None:
        return by_name(self.prices, model)

    @cached_property
    def words(self) -> Vocabulary:
        return self.reader.vocabulary

    @cached_property
    def reader(self) -> Reader:
        return _reader(canonical(self.vocabulary))

    @cached_property
    def names(self) -> ToolNames:
        return ToolNames(self.words)


def by_name(table: dict[str, _T], name: str) -> _T | None:
    """The entry of that exact name, or else of the longest pattern (`gpt-4o*`) that matches it."""
    if not table or name in table:
        return table.get(name)
    pattern = max((key for key in table if fnmatchcase(name, key)), key=len, default=None)
    return None if pattern is None else table[pattern]


@lru_cache(maxsize=8)
def _reader(additions: str) -> Reader:
    return Reader(Vocabulary(structured(additions)))
