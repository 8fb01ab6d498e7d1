"""One `ToolCall` for each real call that has a span."""

import re

import numpy as np

from ..conventions.spans.generic import tool_in_name
from ..spans import names
from ..spans.frame import Rows, SpanFrame
from .call_reader import CallReader
from .needs import ARGUMENTS
from .records import ToolCall
from .tree import SpanErrors, SpanTree

_SEPARATORS = re.compile(r"[\W_]+")


class ToolSpans:
    """The batch's tool spans. Their results are read once their requests have supplied the arguments."""

    def __init__(self, tree: SpanTree, errors: SpanErrors, reader: CallReader) -> None:
        frame = tree.frame
        is_tool = tree.of_kind("TOOL")
        positions = np.flatnonzero(is_tool)
        rows = tree.rows[positions]
        above = tree.nearest_above(is_tool)
        fields = tree.fields
        raised_below = _raised_below(tree, errors, above)

        self._reader = reader
        self._recorded: dict[int, tuple[str | None, str | None]] = {}
        self.calls: dict[int, ToolCall] = {}
        recorded_as: dict[int, ToolCall] = {}  # by the position of each span that records a call again
        by_id: dict[tuple[str, str], ToolCall] = {}
        for position, tool, call_id, given, output, unanswered, outer, trace, seconds in zip(
            positions.tolist(),
            *(fields[name].texts(rows) for name in ("tool", "call_id", "input", "output")),
            frame.attribute(names.NO_RESULT).take(rows),
            above[positions].tolist(),
            tree.trace[positions].tolist(),
            tree.seconds[positions].tolist(),
            strict=True,
        ):
            tool = tool or tool_in_name(tree.span_names[position])
            call = ToolCall(tree.trace_ids[trace], tree.span_ids[position], position, tool, call_id or "")
            call.seconds, call.nested, call.unanswered = seconds, outer >= 0, unanswered is not None
            call.paused = position in errors.paused
            reader.arguments(call, given)
            raised = errors.raised.get(position, raised_below.get(position))
            twin = self.calls.get(outer) or recorded_as.get(outer) or by_id.get((call.trace_id, call.call_id))
            if twin and _same_call(tree, twin, call, outer):
                recorded_as[position] = twin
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
        if above[position] >= 0 and tree.kind[position] == "UNKNOWN" and "tools/call" in tree.span_names[position]
    }


def _same_call(tree: SpanTree, first: ToolCall, second: ToolCall, outer: int) -> bool:
    """Two instrumentors, or a client and a server, each recorded it. `outer` is the tool span above the second."""
    inside = outer >= first.position or (
        tree.timed[second.position] and tree.start[second.position] < tree.end[first.position]
    )
    alike = first.arguments == second.arguments or first.lacks(ARGUMENTS) or second.lacks(ARGUMENTS)
    bare = isinstance(first.args, str) != isinstance(second.args, str)
    return bool(inside) and (alike or bare) and same_tool(first.tool, second.tool)


def same_tool(first: str, second: str) -> bool:
    """Frameworks change a name's separators, put a server's name before it, or a word such as `tool` after it."""
    if first == second:
        return True
    short, long = sorted((f"_{_SEPARATORS.sub('_', name.lower())}_" for name in (first, second)), key=len)
    return long.endswith(short) or long in (f"{short}tool_", f"{short}use_", f"{short}run_")
