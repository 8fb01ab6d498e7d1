"""OpenInference's instrumentor for smolagents, which gives a managed agent no tool span."""

from typing import Any

from openinference.semconv.trace import SpanAttributes as Span

from ...patterns import regex
from ...values import as_text
from ..definitions import SPAN_NAME, Convention, computed
from .openinference import CONVENTION as OPENINFERENCE

_MANAGED = regex(r"""\{"task": "You're a helpful agent named '([^']{1,80})'\.\\nYou have been submitted this task""")


def _name(given: Any) -> str | None:
    found = _MANAGED.match(as_text(given))
    return found[1] if found else None


CONVENTION = Convention(
    OPENINFERENCE.name,
    # Its own attributes would make every read from Phoenix slower.
    marks=computed(lambda name: as_text(name).endswith(".run") or None, SPAN_NAME),
    advice=OPENINFERENCE.advice,
    tool=computed(_name, Span.INPUT_VALUE),
)
