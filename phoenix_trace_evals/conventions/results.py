"""A tool's arguments and result, out of their wrappers, and the documents that a retriever returned."""

import math
import re
from functools import cache
from typing import Any, NamedTuple

import msgspec
from openinference.semconv.trace import DocumentAttributes

from ..patterns import regex
from ..values import as_text, beginning_of, dig, fields_in, structured
from .definitions import Inside, Wrapper, installed
from .wrappers import WRAPPERS

_DEEPEST_WRAPPING = 8
_NUMBER = (float, int)
_SCORE_KEYS = ("score", "relevance_score", "similarity", "distance", "_distance")
_SHORT_ERROR = 300
# How frameworks answer a call to a tool that the agent does not have.
_NO_SUCH_TOOL = regex(
    r"(?:unknown|no such|unrecognized|invalid) (?:tool|function)\b(?!,| (?:arg|input|call|param))|not a valid tool"
    r"|\b(?:tool|function) (?:named )?\S{0,80} ?(?:is |was )?(?:not found|does not exist|not registered|not defined)"
    r"|\btool \S{1,80} is not (?:available|supported|recognized)|no (?:tool|function) (?:named|called)"
    r"|未知的?工具|工具.{0,40}不存在",
    re.IGNORECASE,
)


class Unwrapped(msgspec.Struct, gc=False):
    text: str
    value: Any
    flagged: bool  # a wrapper says that the call failed
    cut: bool


class _Known(NamedTuple):
    wrappers: list[Wrapper]
    keys: frozenset[str]
    reprs: tuple[str, ...]


@cache
def _known() -> _Known:
    wrappers = [*installed(Wrapper), *WRAPPERS]
    keys = frozenset(key for wrapper in wrappers for key in wrapper.keys)
    return _Known(wrappers, keys, tuple(start for wrapper in wrappers for start in wrapper.reprs))


def unwrap_result(text: str) -> Unwrapped:
    _, keys, reprs = _known()
    if text[:1].isalnum() and not text.startswith(reprs):  # plain text, as most results are
        return Unwrapped(text, text, False, False)
    value: Any = text
    flagged = cut = False
    for _ in range(_DEEPEST_WRAPPING):
        inside = None
        if isinstance(value, str):
            text, value = value, structured(value)
            if value is text and text.startswith(reprs):
                inside = _inside(fields_in(text))
            elif value is text and (beginning := beginning_of(text)) is not None:
                value, cut = beginning, True
        if type(value) is dict and keys.isdisjoint(value):
            break
        if (inside := inside or _inside(value)) is None:
            break
        text, value, flagged = "", inside.value, flagged or inside.failed
    return Unwrapped(text or as_text(value), value, flagged, cut)


def _inside(value: Any) -> Inside | None:
    if type(value) is dict:
        for wrapper in _candidates(value):
            if wrapper.result and (inside := wrapper.result(value)):
                return Inside(*inside)
    elif isinstance(value, list) and value and all(map(_is_text, value)):
        return Inside("\n".join(as_text(part.get("text")) for part in value))
    return None


def _is_text(part: Any) -> bool:
    return isinstance(part, dict) and (part.get("type") == "text" or part.keys() == {"text"})


def _candidates(value: dict[str, Any]) -> list[Wrapper]:
    return [wrapper for wrapper in _known().wrappers if not value.keys().isdisjoint(wrapper.keys)]


def unwrap_arguments(text: str) -> Any:
    """A dict where the instrumentor recorded names. A lone value, or JSON that does not parse, stays text."""
    args = structured(text)
    for wrapper in _candidates(args) if type(args) is dict and not _known().keys.isdisjoint(args) else ():
        if wrapper.arguments and (inner := wrapper.arguments(args)) is not None:
            return inner
    return args


def is_no_such_tool(result: str, tool: str) -> bool:
    """The whole result says that there is no such tool, although nothing marks it as an error."""
    return len(result) < _SHORT_ERROR and _NO_SUCH_TOOL.match(result.removeprefix(f"{tool} is ")) is not None


def mentions_no_such_tool(error: str) -> bool:
    """The error says, somewhere, that there is no such tool."""
    start = error[:_SHORT_ERROR].lower()
    return ("tool" in start or "function" in start or "工具" in start) and _NO_SUCH_TOOL.search(start) is not None


def at_a_limit(text: str) -> bool:
    """Exporters cut values at a round length and leave no mark."""
    return len(text) >= 32 and (len(text) % 32 == 0 or len(text) % 50 == 0)


def documents_in(output: str | None) -> list[Any] | None:
    value = structured(output or "[]")
    if isinstance(value, dict):
        value = next((inner for inner in value.values() if isinstance(inner, list)), None)
    return value if isinstance(value, list) else None


def scores_of(documents: list[Any]) -> tuple[float, ...]:
    """Empty, unless every document has one."""
    scores = []
    for document in documents:
        score = dig(document, DocumentAttributes.DOCUMENT_SCORE)
        if not isinstance(score, _NUMBER):
            score = _other_score(document)
        if math.isnan(score):
            return ()
        scores.append(float(score))
    return tuple(scores)


def _other_score(document: Any) -> float:
    """LangChain's documents have no score of their own, so retrievers put one in the metadata."""
    metadata = structured(dig(document, DocumentAttributes.DOCUMENT_METADATA))
    candidates = dig(document, "score"), *(dig(metadata, key) for key in _SCORE_KEYS)
    return next((value for value in candidates if isinstance(value, _NUMBER)), math.nan)
