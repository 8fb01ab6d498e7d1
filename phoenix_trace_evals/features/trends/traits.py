"""Traits of traces, such as their model or prompt version, and those that set a rule's hits apart."""

import hashlib
import re
from collections import Counter
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from statistics import fmean
from typing import Any, NamedTuple

from openinference.semconv.trace import SpanAttributes

from ...distributions import interval
from ...engine.traces import Traces
from ...model.records import Trace
from ...patterns import regex
from ...privacy import distinct_name, kind_of_field, quote, redact_value
from ...values import as_text, flatten, structured, whole, without_nulls

_LEAST_SHARE, _LEAST_GAP = 0.5, 0.35
_LEAST_COMPARED = 5
_MOST_TOLD = 5
_LONGEST_VALUE = 80
# Whole words with a digit in them, such as ids and amounts, but no HTTP status.
_VARYING = regex(r"(?<![\w-])(?![1-5]\d\d(?![\w-]))(?=[\w-]*\d)[\w-]+(?:\.\d+\w*)*")
_WORDS = regex(r"([^\W\d_\u2e80-\ud7ff]+|[\u2e80-\ud7ff])")
_DATE = regex(r"\d{4}-\d\d-\d\d")
_NAMES_A_TIME = regex(r"(?:^|[._])(?:date|day|time|timestamp|at)$", re.IGNORECASE)

Trait = tuple[str, str]  # such as ("model", "small-1") or ("metadata.prompt_version", "v2")
Traits = tuple[Trait, ...]  # a trace's, each once


class Groups(NamedTuple):
    """The ids of the traces that are compared to explain a rise in hits."""

    hits: list[str]
    clean: list[str]  # of the same time
    earlier: list[str]  # clean too


@dataclass(frozen=True)
class Lead:
    """The shares of a spike's hits, of the clean traces of its time, and of earlier clean traces, that have a trait."""

    attribute: str
    value: str
    hits: float
    clean: float | None
    earlier: float | None
    sampled: tuple[int, ...] | None = None  # how many of each were read, unless that was all of them


class _Frequencies:
    """How many traces of a group have each trait. Those whose traits were not read are left out."""

    def __init__(self, trace_ids: Sequence[str], traits: Mapping[str, Traits]) -> None:
        read = [traits[trace_id] for trace_id in trace_ids if trace_id in traits]
        self.size = len(read)
        self.counts = Counter(chain.from_iterable(read))

    def share(self, trait: Trait) -> float | None:
        return self.counts[trait] / self.size if self.size else None

    def has_clearly_less(self, trait: Trait, hits: "_Frequencies") -> bool:
        here, there = self.counts[trait], hits.counts[trait]
        is_gap_wide = self.size >= _LEAST_COMPARED and there / hits.size - here / self.size >= _LEAST_GAP
        return is_gap_wide and interval(here, self.size)[1] < interval(there, hits.size)[0]


def traits_of(traces: Traces) -> dict[str, Traits]:
    keys = [SpanAttributes.METADATA, SpanAttributes.LLM_PROMPT_TEMPLATE_VERSION, *traces.settings.attributes]
    traits = {trace.trace_id: set(_of_calls(trace)) for trace in traces}
    for key in keys:
        for trace, value in zip(traces, traces.trace_attribute(key), strict=True):
            if value is not None:
                traits[trace.trace_id].update(_of_attribute(key, value))
    return {trace_id: tuple(distinct) for trace_id, distinct in traits.items()}


def leads(groups: Groups, traits: Mapping[str, Traits], *, is_sample: bool, known: Container[Trait] = ()) -> list[Lead]:
    """The traits that most hits have, and clearly fewer clean traces of the same or an earlier time, but for `known`.

    A trait that is new is always kept. If the clean traces of the same time have it too, it comes last.
    """
    hits, clean, earlier = (_Frequencies(trace_ids, traits) for trace_ids in groups)
    sampled = (hits.size, clean.size, earlier.size) if is_sample else None
    candidates = [
        Lead(*trait, count / hits.size, clean.share(trait), earlier.share(trait), sampled)
        for trait, count in hits.counts.items()
        if count / hits.size >= _LEAST_SHARE and trait not in known
        if clean.has_clearly_less(trait, hits) or earlier.has_clearly_less(trait, hits)
    ]
    failed_tools = {lead.value for lead in candidates if lead.attribute == "failed tool"}
    candidates = [lead for lead in candidates if lead.attribute != "tool" or lead.value not in failed_tools]
    best = sorted(candidates, key=_most_telling_first)[:_MOST_TOLD]
    return sorted(best, key=lambda lead: lead.clean is not None and lead.hits - lead.clean < _LEAST_GAP)


def _most_telling_first(lead: Lead) -> tuple[bool, float, str, str]:
    elsewhere = fmean(share for share in (lead.clean, lead.earlier) if share is not None)
    is_new = lead.earlier is not None and (lead.clean is None or lead.clean - lead.earlier >= _LEAST_GAP)
    return not is_new, elsewhere - lead.hits, lead.attribute, lead.value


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


def _of_attribute(attribute: str, value: Any) -> Iterator[Trait]:
    flat: dict[str, Any] = {}
    flatten(without_nulls(structured(value)), attribute, flat)
    for key, leaf in flat.items():
        text = as_text(whole(leaf))
        is_a_time = _DATE.match(text) and _NAMES_A_TIME.search(key)  # each day has its own, which explains nothing
        is_private = kind_of_field(key) and redact_value(text, key) != text  # by its name alone, as a PIN is
        if text and not is_a_time and not is_private:
            yield _trait(key, text)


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
    """A line without its dates and ids. A prompt with a date is new in each trace, but most of its lines are not."""
    return _VARYING.sub("", line).encode(errors="replace")
