"""The conventions of spans. A span may be in several, and each field comes from the first that has it."""

from functools import cache

from ..definitions import SPAN_EVENTS, SPAN_KIND, SPAN_NAME, Computed, Convention, installed
from . import (
    any_agent,
    crewai,
    generic,
    google_adk,
    langfuse,
    mastra,
    mlflow,
    openinference,
    openllmetry,
    otel_genai,
    pydantic_ai,
    smolagents,
    spring_ai,
    strands,
    vercel_ai,
)

# Phoenix adds OpenInference attributes to `gen_ai` spans, and loses tool results on the way, so those come later.
# Events come later still, because they are fetched only for spans whose attributes have no content.
_IN_ORDER = (
    *(one.CONVENTION for one in (vercel_ai, mlflow, langfuse, spring_ai, any_agent, google_adk, openllmetry)),
    *(mastra.CONVENTION, pydantic_ai.CONVENTION, otel_genai.CONVENTION),
    *(crewai.CONVENTION, smolagents.CONVENTION, openinference.BEEAI, openinference.CONVENTION),
    *(strands.CONVENTION, otel_genai.IN_EVENTS, generic.CONVENTION),
)
COMMON = (openinference.CONVENTION, otel_genai.CONVENTION, generic.CONVENTION)


@cache
def conventions() -> list[Convention]:
    return [*installed(Convention), *_IN_ORDER]


@cache
def attribute_groups(convention: Convention) -> frozenset[str]:
    """The top-level attributes that it reads."""
    fields = vars(convention).keys() - {"name", "advice"}
    sources = [source for name in fields for source in convention.sources(name)]
    keys = {key for source in sources for key in (source.keys if isinstance(source, Computed) else [source])}
    return frozenset(key.partition(".")[0] for key in keys - {SPAN_NAME, SPAN_KIND, SPAN_EVENTS})
