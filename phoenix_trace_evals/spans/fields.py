"""What spans say, in whichever conventions they are written."""

from collections.abc import Callable, Iterable
from functools import cache, cached_property
from typing import Any

import numpy as np
import numpy.typing as npt

from ..conventions.definitions import SPAN_EVENTS, SPAN_KIND, SPAN_NAME, Computed, Convention, Source, installed
from ..conventions.spans import COMMON, attribute_groups, conventions
from ..conventions.spans.generic import is_request
from . import names
from .frame import Attribute, Derived, Mask, Rows, SpanFrame

_COLUMNS = {SPAN_NAME: names.NAME, SPAN_KIND: names.KIND, SPAN_EVENTS: names.EVENTS}


@cache
def groups_read() -> list[str]:
    """The top-level attributes that the model reads. Each makes a read from Phoenix about 3% slower."""
    unneeded = {"openinference"}  # the kind is also a column
    return sorted({names.OURS}.union(*map(attribute_groups, conventions())) - unneeded)


@cache
def rare_groups() -> list[str]:
    """Those that only a built-in convention other than OpenInference and OpenTelemetry's reads."""
    common = [*installed(Convention), *COMMON]
    return sorted(set(groups_read()).difference({names.OURS}, *map(attribute_groups, common)))


class Fields:
    """Each field of `Convention`, for every span of a frame. A convention that no span is in costs no more time."""

    def __init__(self, frame: SpanFrame) -> None:
        self._frame = frame
        self._fields: dict[tuple[str, object], Attribute] = {}
        self.used: list[tuple[Convention, Mask | None]] = []  # each with its spans, or None if it applies to all
        for convention in conventions():
            if not (marks := convention.sources("marks")):
                self.used.append((convention, None))
            elif (signs := self._first([self._source(one) for one in marks])) and (marked := signs.present()).any():
                self.used.append((convention, marked))

    def __getitem__(self, name: str) -> Attribute:
        return self.read(name, None)

    def read(self, name: str, parse: Callable[[Any], Any] | None) -> Attribute:
        """A value that `parse` makes None of gives way to the next convention's."""
        if (name, parse) not in self._fields:
            sources = [self._source(one, spans) for used, spans in self.used for one in used.sources(name)]
            if parse:
                sources = [self._derived([one], parse, one.filled) for one in sources if one]
            self._fields[name, parse] = self._first(sources)
        return self._fields[name, parse]

    @cached_property
    def kinds(self) -> npt.NDArray[np.object_]:
        """Each span's OpenInference kind."""
        codes, labels = self._coded_kinds
        return np.array(list(labels), dtype=object)[codes]

    def of_kind(self, *kinds: str) -> Mask:
        codes, labels = self._coded_kinds
        return np.array([label in kinds for label in labels], dtype=bool)[codes]

    @cached_property
    def _coded_kinds(self) -> tuple[Rows, dict[str, int]]:
        """A number for each span, and the kinds that they stand for. Comparing numbers is many times quicker."""
        labels = {"UNKNOWN": 0, "AGENT": 1, "TOOL": 2}

        def coded(kinds: Iterable[str | None]) -> Rows:
            return np.array([labels.setdefault((kind or "UNKNOWN").upper(), len(labels)) for kind in kinds], np.intp)

        declared = self._frame.arrow_text(names.KIND).dictionary_encode()
        codes = coded(declared.dictionary.to_pylist())[declared.indices.to_numpy()]
        rows = np.flatnonzero((codes == labels["UNKNOWN"]) | self.marked)
        codes[rows] = coded(self["kind"].texts(rows) if len(rows) else ())
        # LangChain gives kind AGENT to a tool with "agent" in its name.
        codes[self["tool"].present(codes <= labels["AGENT"])] = labels["TOOL"]
        return codes, labels

    @cached_property
    def marked(self) -> Mask:
        """The spans that are in a convention other than OpenInference."""
        return self._any([spans for _, spans in self.used if spans is not None])

    @cached_property
    def errored(self) -> Mask:
        errored = self._frame.errored | self["error"].present()
        return errored & ~self["succeeded"].present(errored)

    @cached_property
    def unexplained(self) -> Mask:
        """Spans whose outcome only their events can tell: a tool or a run with no output, and an error with no text."""
        frame = self._frame
        is_run = ~frame.has_parent & self.of_kind("AGENT", "CHAIN", "UNKNOWN")
        silent = is_run | self.of_kind("TOOL")
        silent &= ~self["output"].present(silent)
        # A web request's span has no output, and its instrumentor does set the status.
        roots = np.flatnonzero(silent & is_run)
        silent[roots] = [not is_request(name or "") for name in frame.cells(names.NAME).texts(roots)]
        return silent | (self.errored & frame.is_blank(names.STATUS_MESSAGE))

    @property
    def sparse(self) -> Mask:
        """Spans that say so little that they may be in a convention whose attributes were not read."""
        is_llm = self.of_kind("LLM")
        bare = (
            self.marked & ~self["reply"].present(self.marked & is_llm) & ~self["output"].present(self.marked & ~is_llm)
        )
        bare |= is_llm & ~self["reply"].filled & ~self.errored
        return bare | self.of_kind("UNKNOWN") | (self.of_kind("AGENT", "CHAIN") & ~self._in_traces_with(is_llm))

    def _in_traces_with(self, spans: Mask) -> Mask:
        trace_ids = self._frame.ids(names.TRACE_ID)
        return trace_ids.isin(trace_ids[spans].unique()).to_numpy()  # type: ignore[no-any-return]

    @property
    def needing_events(self) -> Mask:
        """Events are slow to fetch, so that is done only for spans whose attributes leave something out."""
        may_have = self._any([spans for used, spans in self.used if spans is not None and _reads_events(used)])
        if not may_have.any():
            return self.unexplained
        is_llm, is_agent = may_have & self.of_kind("LLM"), may_have & self.of_kind("AGENT")
        has_reply = self["reply"].present(is_llm)
        bare: Mask = (is_llm & ~has_reply) | (is_agent & ~self._in_traces_with(has_reply))
        return self.unexplained | bare

    def _source(self, source: Source, among: Mask | None = None) -> Attribute:
        function, keys, only_with_others = source if isinstance(source, Computed) else (None, (source,), False)
        if not (leading := self._attribute(keys[0])):
            return leading
        if only_with_others and not any(map(self._attribute, keys[1:])):
            function, keys = None, keys[:1]
        filled = leading.filled if among is None else leading.filled & among
        if function is None and (among is None or np.array_equal(filled, leading.filled)):
            return leading
        if function is None or any(isinstance(carrier, Derived) for carrier in leading.carriers):
            function = _unless_none(function)  # only a plain column knows exactly where it is filled
        return self._derived(list(map(self._attribute, keys)), function, filled)

    def _attribute(self, key: str) -> Attribute:
        return self._frame.cells(_COLUMNS[key]) if key in _COLUMNS else self._frame.attribute(key)

    def _derived(self, given: list[Attribute], function: Callable[..., Any], filled: Mask) -> Attribute:
        return Attribute([Derived(given, function, filled)] if filled.any() else [], self._frame.size)

    def _first(self, attributes: list[Attribute]) -> Attribute:
        return Attribute([carrier for attribute in attributes for carrier in attribute.carriers], self._frame.size)

    def _any(self, masks: list[Mask]) -> Mask:
        return np.logical_or.reduce([np.zeros(self._frame.size, dtype=bool), *masks])  # type: ignore[no-any-return]


def _unless_none(function: Callable[..., Any] | None) -> Callable[..., Any]:
    if function is None:
        return lambda value: value
    return lambda value, *others: None if value is None else function(value, *others)


def _reads_events(convention: Convention) -> bool:
    return any(isinstance(one, Computed) and SPAN_EVENTS in one.keys for one in convention.sources("reply"))
