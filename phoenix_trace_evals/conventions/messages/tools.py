"""The definitions of the tools that a model is offered, in any provider's format."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from openinference.semconv.trace import ToolAttributes

from ...values import canonical, dig, structured, without_nulls
from .generic import first, mapping

_LISTS = ("function", "function_declarations", "functionDeclarations", "toolSpec")
_SCHEMAS = ("parameters", "input_schema", "inputSchema", "parameters_json_schema", "parametersJsonSchema")


def schemas_in(definition: Any) -> Iterator[tuple[str, str | None]]:
    """Each tool's name and JSON schema, with its description. An empty name says that some could not be listed."""
    if isinstance(definition, str):
        yield from _in_text(definition)
    elif isinstance(definition := structured(definition), list):
        for item in definition:
            yield from schemas_in(item)
    elif not isinstance(definition, dict) or definition.get("type") == "mcp":
        yield "", None
    elif (inner := first(definition, *_LISTS)) is not None:
        yield from schemas_in(inner)
    elif definition.keys() & {"tool", ToolAttributes.TOOL_JSON_SCHEMA, ToolAttributes.TOOL_NAME}:
        yield from _in_openinference(definition)
    else:
        schema = first(definition, *_SCHEMAS)
        schema = mapping(schema).get("json", schema)  # Bedrock
        if isinstance(schema, dict) and isinstance(definition.get("description"), str):
            schema = schema | {"description": definition["description"]}
        built_in = definition.get("type") if definition.get("type") != "object" else None  # such as `web_search`
        yield str(definition.get("name") or built_in or ""), _as_json(schema)


@lru_cache(maxsize=512)
def _in_text(text: str) -> list[tuple[str, str | None]]:
    value = structured(text)
    if value is not text:
        return list(schemas_in(value))
    name = text.strip('"')
    return [(name if name.replace("-", "_").isidentifier() else "", None)]


def _in_openinference(tool: dict[str, Any]) -> list[tuple[str, str | None]]:
    """pydantic-ai keeps a tool's name apart from its schema."""
    definition, name = dig(tool, ToolAttributes.TOOL_JSON_SCHEMA), dig(tool, ToolAttributes.TOOL_NAME)
    found = list(schemas_in(definition))
    return [(str(name), _as_json(structured(definition)))] if name and "" in dict(found) else found


def _as_json(schema: Any) -> str | None:
    return canonical(schema) if isinstance(schema, dict) else None


def schema_in(parameters: str | None) -> str | None:
    """What a tool's span records as its parameters, if that is a schema and not the call's arguments."""
    value = structured(parameters)
    value = mapping(value).get("json", value)
    return canonical(without_nulls(value)) if isinstance(mapping(value).get("properties"), dict) else None


def forced_name(choice: Any) -> str | None:
    """The tool that a request's `tool_choice` makes the model call."""
    given = mapping(structured(choice))
    name = first(mapping(given.get("function")) or mapping(given.get("tool")) or given, "name", "toolName")
    return name if isinstance(name, str) else None
