"""OpenInference's instrumentor for smolagents, which gives a managed agent no tool span."""

from typing import Any

from openinference.semconv.trace import SpanAttributes as Span

from ...patterns import regex
from ...values import as_text
from ..definitions import Convention, computed
from .openinference import CONVENTION as OPENINFERENCE

_MANAGED = regex(r"""\{"task": "You're a helpful agent named '([^']{1,80})'\.\\nYou have been submitted this task""")


def _name(given: Any) -> str | None:
    found = _MANAGED.match(as_text(given))
    return found[1] if found else None


# It applies to every span, since fetching its own attributes would make each read from Phoenix slower.
CONVENTION = Convention(OPENINFERENCE.name, marks=[], tool=computed(_name, Span.INPUT_VALUE))
