"""What sets the traces of a spike apart."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from openinference.semconv.trace import SpanAttributes

from ...distributions import interval
from ...engine.traces import Traces
from ...model.records import Trace
from ...privacy import distinct_name, kind_of_field, quote, redact_value
from ...values import as_text, flatten, structured, without_nulls
from .counts import Trait, Traits

_LEAST_SHARE, _LEAST_GAP = 0.5, 0.35
_LEAST_COMPARED = 5
_MOST_TOLD = 5
_LONGEST_VALUE = 80
# Whole words with a digit in them, such as ids and amounts, but no HTTP status.
_VARYING = re.compile(r"(?<![\w-])(?![1-5]\d\d(?![\w-]))(?=[\w-]*\d)[\w-]+(?:\.\d+\w*)*")
_WORDS = re.compile(r"([^\W\d_\u2e80-\ud7ff]+|[\u2e80-\ud7ff])")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_NAMES_A_TIME = re.compile(r"(?:^|[._])(?:date|day|time|timestamp|at)$", re.IGNORECASE)


@dataclass(frozen=True)
class Lead:
    """The shares of a spike's hits, of the clean traces of its time, and of earlier clean traces, that have a trait."""

    attribute: str
    value: str
    hits: float
    clean: float | None
    earlier: float | None
    sampled: tuple[int, ...] | None = None  # how many of each were read, unless that was all of them


def traits_of(traces: Traces) -> dict[str, Traits]:
    keys = [SpanAttributes.METADATA, SpanAttributes.LLM_PROMPT_TEMPLATE_VERSION, *traces.settings.attributes]
    values = zip(*map(traces.trace_attribute, keys), strict=True)
    return {
        trace.trace_id: tuple({*_of_calls(trace), *_of_attributes(dict(zip(keys, own, strict=True)))})
        for trace, own in zip(traces, values, strict=True)
    }


def leads(hits: Sequence[Traits], clean: Sequence[Traits], earlier: Sequence[Traits], *, is_sample: bool) -> list[Lead]:
    """What most hits have, and clearly fewer clean traces of the same or an earlier time.

    What is new is always kept. If the clean traces of the same time have it too, it comes last.
    """
    groups = [(Counter(trait for traits in group for trait in traits), len(group)) for group in (clean, earlier)]
    sampled = (len(hits), len(clean), len(earlier)) if is_sample else None
    found = []
    for trait, count in Counter(trait for traits in hits for trait in traits).items():
        if (share := count / len(hits)) < _LEAST_SHARE:
            continue
        least = interval(count, len(hits))[0]
        if any(
            size >= _LEAST_COMPARED
            and share - counts[trait] / size >= _LEAST_GAP
            and least > interval(counts[trait], size)[1]
            for counts, size in groups
        ):
            of_clean, of_earlier = (counts[trait] / size if size else None for counts, size in groups)
            found.append(Lead(*trait, share, of_clean, of_earlier, sampled))
    failed = {one.value for one in found if one.attribute == "failed tool"}
    kept = sorted((one for one in found if one.attribute != "tool" or one.value not in failed), key=_order)[:_MOST_TOLD]
    return sorted(kept, key=lambda one: one.clean is not None and one.hits - one.clean < _LEAST_GAP)


def _order(one: Lead) -> tuple[bool, float, str, str]:
    others = [share for share in (one.clean, one.earlier) if share is not None]
    is_new = one.earlier is not None and (one.clean is None or one.clean - one.earlier >= _LEAST_GAP)
    return not is_new, float(np.mean(others)) - one.hits, one.attribute, one.value


def _of_calls(trace: Trace) -> Iterator[Trait]:
    yield _trait("root span", trace.name)
    if trace.context:
        yield _prompt(trace.context[0])
    for llm in trace.llm_calls:
        if llm.model:
            yield _trait("model", llm.model)
        if llm.error:
            yield _error(llm.error, trace)
    for call in trace.tool_calls:
        yield _trait("tool", call.tool)
        if call.failed:
            yield _trait("failed tool", call.tool)
        if call.failed and call.error:
            yield _error(call.error, trace)


def _of_attributes(attributes: dict[str, Any]) -> Iterator[Trait]:
    flat: dict[str, Any] = {}
    for key, value in attributes.items():
        flatten(without_nulls(structured(value)), key, flat)
    for key, value in flat.items():
        # A column of whole numbers with a gap in it comes as floats.
        text = as_text(int(value) if isinstance(value, float) and value.is_integer() else value)
        # Each day has a date of its own, which explains nothing.
        is_a_time = _NAMES_A_TIME.search(key) and _DATE.match(text)
        if text and not is_a_time and not _is_private(key, text):
            yield _trait(key, text)


def _is_private(key: str, text: str) -> bool:
    """Its name alone says so, as for a PIN or a birth date."""
    return kind_of_field(key) is not None and redact_value(text, key) != text


@lru_cache(maxsize=4096)
def _trait(attribute: str, value: str) -> Trait:
    return quote(attribute, _LONGEST_VALUE), distinct_name(value, _LONGEST_VALUE)


def _error(text: str, trace: Trace) -> Trait:
    return "error", quote(_VARYING.sub("…", _without_users_words(text, trace)), _LONGEST_VALUE)


def _without_users_words(text: str, trace: Trace) -> str:
    """An error often repeats a name or an address that the user gave, and a lead goes into alerts."""
    said = "\n".join(trace.user_messages)
    words = _WORDS.split(quote(text, 2 * _LONGEST_VALUE))  # those at odd places are words
    repeated = {at for at in range(1, len(words), 2) if at > 1 and words[at].istitle() and words[at] in said}
    for at in range(1, len(words) - 2, 2):
        if "".join(words[at : at + 3]) in said:
            repeated |= {at, at + 2}
    return "".join("…" if at in repeated else word for at, word in enumerate(words))


@lru_cache(maxsize=64)
def _prompt(text: str) -> Trait:
    """Two versions often begin alike, so a digest tells them apart. Dates and ids in a prompt make no new version."""
    digest = hashlib.sha256(b"".join(map(_steady_part, text.splitlines(keepends=True)))).hexdigest()[:6]
    return "system prompt", f"#{digest} {_VARYING.sub('…', quote(text, _LONGEST_VALUE))}"


@lru_cache(maxsize=1024)
def _steady_part(line: str) -> bytes:
    """By the line, since a prompt with a date in it is new in each trace, and most of its lines are not."""
    return _VARYING.sub("", line).encode(errors="replace")
