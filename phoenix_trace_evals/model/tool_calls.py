"""One `ToolCall` for each real call that has a span."""

import re
from typing import Any

import numpy as np
from openinference.semconv.trace import SpanAttributes, ToolCallAttributes

from ..frame import names
from ..frame.spanframe import Rows, SpanFrame
from ..frame.values import beginning_of, canonical, structured, without_nulls
from .needs import ARGUMENTS, OUTCOMES, RESULTS
from .outcomes import FINE, Outcome, Outcomes
from .records import ToolCall
from .results import at_a_limit, is_masked, unwrap_arguments, unwrap_result
from .settings import Settings
from .span_errors import SpanErrors, headline
from .tree import SpanTree

# ADK adds this span beside the real ones of parallel calls.
_PHANTOM = "(merged"
# Failures announce themselves early, so this much of a cut result tells how the call went.
_ENOUGH_TO_TELL = 200
_NO_SUCH_TOOL = re.compile(
    r"(?:unknown|no such|unrecognized|invalid) (?:tool|function)\b(?!,| (?:arg|input|call|param))|not a valid tool"
    r"|\b(?:tool|function) (?:named )?\S{0,80} ?(?:is |was )?(?:not found|does not exist|not registered|not defined)"
    r"|\btool \S{1,80} is not (?:available|supported|recognized)|no (?:tool|function) (?:named|called)"
    r"|未知的?工具|工具.{0,40}不存在",
    re.IGNORECASE,
)
_EXIT_CODE = re.compile(r"exit(?:ed)?[ _](?:with )?(?:code|status)|returncode|non-zero exit", re.IGNORECASE)


class CallReader:
    """Fills in what a call's recorded arguments and result mean."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._outcomes = Outcomes(settings.words)

    def arguments(self, call: ToolCall, text: str | None) -> None:
        call.absent &= ~ARGUMENTS
        call.lost &= ~ARGUMENTS
        if text is None:
            call.absent |= ARGUMENTS
        elif is_masked(text):
            call.lost |= ARGUMENTS
        else:
            call.args = unwrap_arguments(text) if text.strip() else {}
            call.arguments = canonical(call.args)
            if call.args is text and at_a_limit(text) and beginning_of(text) is not None:
                call.lost |= ARGUMENTS
                call.cut = True

    def result(self, call: ToolCall, text: str | None, raised: str | None) -> None:
        """`raised` is the error that the span itself recorded, if it did."""
        settings = self._settings
        configured = settings.tool(call.tool)
        call.signature = f"{call.tool} {call.arguments}"
        call.role = settings.names.role(call.tool, call.args)
        if configured.side_effect is not None and configured.side_effect != (call.role in ("write", "message")):
            call.role = "write" if configured.side_effect else "read"
        call.side_effect = call.role in ("write", "message")
        outcome = FINE
        if call.unanswered:
            call.lost |= 0 if call.role in ("answer", "handoff", "think", "wait") else OUTCOMES | RESULTS
        elif is_masked(text):
            call.lost |= OUTCOMES | RESULTS
        elif text is None:
            # Some tools return nothing. With no arguments either, it is the content that was not recorded.
            call.absent |= RESULTS
            call.lost |= OUTCOMES if call.lacks(ARGUMENTS) and call.role not in ("handoff", "think") else 0
        else:
            unwrapped = unwrap_result(text)
            call.result, call.value = unwrapped.text, unwrapped.value
            if unwrapped.cut and not call.shortened:
                call.cut = True
                call.lost |= RESULTS if len(call.result) >= _ENOUGH_TO_TELL else RESULTS | OUTCOMES
            if unwrapped.flagged and raised is None:
                raised = ""
            if configured.failure and re.search(configured.failure, call.result):
                outcome = Outcome(True, error=call.result)
            elif configured.success:
                worked = unwrapped.cut or re.search(configured.success, call.result)
                outcome = FINE if worked else Outcome(True, error=call.result)
            elif (
                isinstance(call.value, str)
                and _NO_SUCH_TOOL.match(call.result[:300].removeprefix(f"{call.tool} is "))
                and len(call.result) < 300
            ):
                outcome = Outcome(True, error=call.result)
            elif call.role not in ("shell", "think", "answer"):
                outcome = self._outcomes.of(call, settings.names[call.tool])
        if call.role == "shell" and raised is not None and (call.result or _EXIT_CODE.search(raised)):
            raised = None  # the command ran, and its exit status is its result
        call.failed = not call.paused and (outcome.failed or raised is not None)
        call.reports_failure = outcome.reports_failure and not call.failed
        if call.failed or call.paused:
            call.lost &= ~OUTCOMES
            call.absent &= ~RESULTS
        if call.failed or call.reports_failure:
            call.error = headline(outcome.error or raised or call.result) or "no reason recorded"
            call.no_such_tool = call.failed and _NO_SUCH_TOOL.search(call.error[:300]) is not None


class ToolSpans:
    """The batch's tool spans. Their results are read once their requests have supplied the arguments."""

    def __init__(self, tree: SpanTree, errors: SpanErrors, reader: CallReader) -> None:
        frame = tree.frame
        is_tool = tree.kind == "TOOL"
        positions = np.flatnonzero(is_tool)
        rows = tree.rows[positions]
        above = tree.nearest_above(is_tool)
        tools = frame.attribute(SpanAttributes.TOOL_NAME, names.GEN_AI_TOOL_NAME).texts(rows)
        ids = frame.attribute(SpanAttributes.TOOL_ID, ToolCallAttributes.TOOL_CALL_ID, names.GEN_AI_TOOL_CALL_ID)
        inputs = frame.attribute(SpanAttributes.INPUT_VALUE, names.GEN_AI_TOOL_ARGUMENTS, names.ADK_ARGUMENTS).texts(
            rows
        )
        outputs = frame.attribute(SpanAttributes.OUTPUT_VALUE, names.GEN_AI_TOOL_RESULT, names.ADK_RESULT).texts(rows)
        parameters = frame.attribute(SpanAttributes.TOOL_PARAMETERS)
        raised_below = _raised_below(tree, errors, above)

        self._reader = reader
        self._recorded: dict[int, tuple[str | None, str | None]] = {}
        self.calls: dict[int, ToolCall] = {}
        by_id: dict[tuple[str, str], ToolCall] = {}
        for position, tool, call_id, given, output, unanswered, outer, trace, seconds in zip(
            positions.tolist(),
            tools,
            ids.texts(rows),
            inputs,
            outputs,
            frame.attribute(names.NO_RESULT).take(rows),
            above[positions].tolist(),
            tree.trace[positions].tolist(),
            tree.seconds[positions].tolist(),
            strict=True,
        ):
            tool = tool or tree.name[position].removeprefix("execute_tool ")
            if tool.startswith(_PHANTOM):
                continue
            call = ToolCall(tree.trace_ids[trace], tree.span_ids[position], position, tool, call_id or "")
            call.seconds, call.nested, call.unanswered = seconds, outer >= 0, unanswered is not None
            call.paused = position in errors.paused
            if given is None:
                given = _arguments_in(parameters.at(tree.rows[position]))
            reader.arguments(call, given)
            raised = errors.raised.get(position, raised_below.get(position))
            twin = self.calls.get(outer) or by_id.get((call.trace_id, call.call_id))
            if twin and _same_call(tree, twin, call):
                kept_output, kept_raised = self._recorded[twin.position]
                self._recorded[twin.position] = (kept_output or output, raised if kept_raised is None else kept_raised)
                continue
            if call_id:
                by_id[call.trace_id, call_id] = call
            self.calls[position] = call
            self._recorded[position] = (output, raised)
        self._read_marks(frame, positions, rows)

    def _read_marks(self, frame: SpanFrame, positions: Rows, rows: Rows) -> None:
        codes = frame.attribute(names.EXIT_CODE).numbers(rows)
        known = ~np.isnan(codes)
        for position, code in zip(positions[known].tolist(), codes[known].tolist(), strict=True):
            if position in self.calls:
                self.calls[position].exit_code = int(code)
        for position in positions[frame.attribute(names.CUT_RESULT).has_content(rows)].tolist():
            if position in self.calls:
                self.calls[position].shortened = True

    def finish(self, call: ToolCall, echoed: str | None = None) -> None:
        """`echoed` is the result as the next prompt repeated it, for a span that did not record its own."""
        output, raised = self._recorded[call.position]
        self._reader.result(call, echoed if output is None else output, raised)

    def has_result(self, call: ToolCall) -> bool:
        return self._recorded[call.position][0] is not None

    def has_outcome(self, call: ToolCall) -> bool:
        return self._recorded[call.position] != (None, None)


def _raised_below(tree: SpanTree, errors: SpanErrors, above: Rows) -> dict[int, str]:
    """Over MCP the tool span is OK, and only the protocol's span under it says that the call failed."""
    return {
        int(above[position]): error
        for position, error in errors.raised.items()
        if above[position] >= 0 and tree.kind[position] == "UNKNOWN" and "tools/call" in tree.name[position]
    }


def _same_call(tree: SpanTree, first: ToolCall, second: ToolCall) -> bool:
    """Two instrumentors, or a client and a server, each recorded it."""
    inside = tree.parent[second.position] == first.position or (
        tree.timed[second.position] and tree.start[second.position] < tree.end[first.position]
    )
    alike = first.arguments == second.arguments or first.lacks(ARGUMENTS) or second.lacks(ARGUMENTS)
    bare = isinstance(first.args, str) != isinstance(second.args, str)
    return bool(inside) and first.tool == second.tool and (alike or bare)


def _arguments_in(parameters: Any) -> str | None:
    """`tool.parameters` is the tool's schema for some instrumentors, and the call's arguments for others."""
    value = structured(parameters)
    if not isinstance(value, dict):
        return None
    value = without_nulls(value)
    is_schema = "properties" in value or any(isinstance(inner, dict) and "type" in inner for inner in value.values())
    return None if is_schema else canonical(value)
