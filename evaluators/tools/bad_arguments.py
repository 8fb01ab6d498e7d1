import json
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NoReturn

import jiter

from phoenix_trace_evals import Needs, Severity, ToolCall, Traces, quote, rule, undecided
from phoenix_trace_evals.values import beginning_of, structured


@rule(Severity.WARNING, needs=Needs.TOOL_CALLS | Needs.ARGUMENTS)
def bad_arguments(traces: Traces) -> Iterator[object]:
    """The model wrote arguments that are not JSON, or that break the tool's schema as the trace records it.

    Why it matters: the call fails, or the tool guesses at what was meant.
    Fix: turn on strict or structured tool calling, and give the schema descriptions and examples.
    Known limits: a trace with a call whose schema is not recorded is not checked, unless another call is at fault.
    `format` is not enforced, and `null` passes for an optional argument.
    """
    unknown = []
    for call in traces.records(ToolCall):
        if problem := _problem(call, traces):
            yield call, f"{quote(call.tool)} was called with {quote(problem)}"
        elif problem is None:
            unknown.append(call)
    for trace in traces:
        for llm, request in trace.unanswered:
            if _is_malformed(request.arguments or ""):
                problem = f"malformed JSON: {request.arguments}"
                yield llm.asking_for(request), f"{quote(request.tool)} was called with {quote(problem)}"
    yield undecided(unknown, "the trace does not record tool schemas")


def _problem(call: ToolCall, traces: Traces) -> str | None:
    """What is wrong, nothing, or None if there is no telling."""
    args, schema = call.args, traces.schema(call)
    if not schema and not call.failed and isinstance(args, dict):
        return None
    # A span has the arguments as the framework repaired them, so the model's own text is what is judged.
    if call.requested and not call.requested.isspace():
        try:
            args = jiter.from_json(call.requested.encode("utf-8", "replace"), cache_mode="keys")
        except ValueError:
            if call.cut:
                return None
            # A tool may take free text, such as a patch, and some instrumentors print a dict as Python does.
            if call.requested.lstrip().startswith("{") and (call.failed or not isinstance(call.args, dict)):
                return f"malformed JSON: {call.requested}"
    validator = _validator(schema) if schema else None
    if validator is None or (not isinstance(args, dict) and call.requested is None) or isinstance(args, str):
        return None
    if validator.is_valid(args):
        return ""
    if isinstance(args, dict):
        args = {key: value for key, value in args.items() if value is not None}
    return "; ".join(
        f"{'.'.join(map(str, error.instance_path)) or 'bad arguments'}: {error.message}"
        for error in validator.iter_errors(args)
    )


def _is_malformed(arguments: str) -> bool:
    """For a call that never ran. JSON that only stops short may have been cut when it was recorded."""
    return arguments.lstrip().startswith("{") and structured(arguments) is arguments and beginning_of(arguments) is None


def _fetch_nothing(uri: str) -> NoReturn:
    raise LookupError(f"a schema in a trace may not make this tool open {uri}")


@lru_cache(maxsize=1024)
def _validator(schema: str) -> Any:
    """None for a schema that is not valid JSON Schema. Its patterns run in linear time."""
    import jsonschema_rs

    try:
        return jsonschema_rs.validator_for(
            _lower_types(json.loads(schema)),
            retriever=_fetch_nothing,
            validate_formats=False,
            mask="the value",  # which may be a secret, and has lost its label here
            pattern_options=jsonschema_rs.RegexOptions(),
        )
    except (ValueError, jsonschema_rs.ReferencingError):
        return None


def _lower_types(schema: Any) -> Any:
    """Gemini writes `"type": "STRING"`."""
    if isinstance(schema, list):
        return [_lower_types(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    return {
        key: value.lower() if key == "type" and isinstance(value, str) else _lower_types(value)
        for key, value in schema.items()
    }
