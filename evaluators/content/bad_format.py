import json
import re
from typing import Any

from phoenix_trace_evals import Hits, Needs, NotChecked, Severity, Traces, hits, rule


@rule(Severity.WARNING, needs=Needs.MESSAGES)
def bad_format(
    traces: Traces,
    *,
    json_only: bool = False,
    schema: dict[str, Any] | None = None,
    pattern: re.Pattern[str] | None = None,
) -> Hits:
    """The final answer is not JSON (`json_only`), breaks a JSON `schema`, or has no match of a `pattern`.

    Why it matters: the code that reads the answer breaks.
    Fix: use the provider's structured output, and retry when parsing fails.
    Known limits: not checked until an option is set. JSON inside a Markdown fence is not JSON.
    """
    if not (json_only or schema or pattern):
        raise NotChecked("no format is required (json_only, schema, pattern)")
    import jsonschema_rs

    validator = jsonschema_rs.validator_for(schema or {}, mask="the value")

    def problem(answer: str) -> str:
        if pattern and not pattern.search(answer):
            return f"does not match {pattern.pattern}"
        if not (json_only or schema):
            return ""
        try:
            value = json.loads(answer)
        except (ValueError, RecursionError) as error:
            return f"is not JSON ({error})"
        for wrong in validator.iter_errors(value):
            return f"breaks the schema at /{'/'.join(map(str, wrong.instance_path))} ({wrong.message})"
        return ""

    runs = traces.runs
    runs = runs[runs.ending == "answer"]
    runs = runs.assign(span_id=runs.answer_span_id, problem=[problem(answer) for answer in runs.answer])
    return hits(runs[runs.problem != ""], "the answer {problem}")
