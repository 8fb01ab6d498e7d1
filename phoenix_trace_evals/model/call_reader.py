"""What a tool call's recorded arguments and result mean."""

import re

from msgspec.structs import replace

from ..conventions.chat import ChatMessage, Request, is_masked
from ..conventions.results import (
    Unwrapped,
    at_a_limit,
    is_no_such_tool,
    mentions_no_such_tool,
    unwrap_arguments,
    unwrap_result,
)
from ..patterns import regex
from ..values import beginning_of, canonical
from .call_status import FINE, CallStatus, status_reader
from .needs import ARGUMENTS, OUTCOMES, RESULTS
from .records import ToolCall
from .settings import Settings, ToolSettings
from .tree import headline

# Failures announce themselves early, so this much of a cut result tells how the call went.
_ENOUGH_TO_TELL = 200
_EXIT_CODE = regex(r"exit(?:ed)?[ _](?:with )?(?:code|status)|returncode|non-zero exit", re.IGNORECASE)


class CallReader:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._read: dict[object, ToolCall] = {}
        self._statuses = status_reader(settings.words)

    def arguments(self, call: ToolCall, text: str | None) -> None:
        if text is None:
            call.absent |= ARGUMENTS
        elif is_masked(text):
            call.lost |= ARGUMENTS
        else:
            call.args = args = unwrap_arguments(text) if text.strip() else {}
            call.arguments = canonical(args)
            if args is text and at_a_limit(text) and beginning_of(text) is not None:
                call.lost |= ARGUMENTS
                call.cut = True

    def results(self, calls: list[ToolCall], recorded: list[tuple[str | None, str | None]]) -> None:
        """Each call's output, and the error that its span itself recorded, if it did."""
        unwrapped = [None if text is None or is_masked(text) else unwrap_result(text) for text, _ in recorded]
        for call, (text, raised), inside in zip(calls, recorded, unwrapped, strict=True):
            self._result(call, text, inside, raised)

    def _result(self, call: ToolCall, text: str | None, unwrapped: Unwrapped | None, raised: str | None) -> None:
        configured = self._settings.tool(call.tool)
        call.signature = f"{call.tool} {call.arguments}"
        call.role = "handoff" if call.delegated else self._settings.names.role(call.tool, call.args)
        call.side_effect = call.role in ("write", "message")
        if configured.side_effect not in (None, call.side_effect):
            call.side_effect = not call.side_effect
            call.role = "write" if call.side_effect else "read"
        status = FINE
        if call.unanswered:
            call.lost |= 0 if call.role in ("answer", "handoff", "think", "wait") else OUTCOMES | RESULTS
        elif text is None:
            # Some tools return nothing. With no arguments either, it is the content that was not recorded.
            call.absent |= RESULTS
            call.lost |= OUTCOMES if call.lacks(ARGUMENTS) and call.role not in ("handoff", "think") else 0
        elif unwrapped is None:  # it is masked
            call.lost |= OUTCOMES | RESULTS
        else:
            call.result, call.value = unwrapped.text, unwrapped.value
            if unwrapped.cut and not call.shortened:
                call.cut = True
                call.lost |= RESULTS if len(call.result) >= _ENOUGH_TO_TELL else RESULTS | OUTCOMES
            if unwrapped.flagged and raised is None:
                raised = ""
            status = self._status(call, configured, is_cut=unwrapped.cut)
        if status is not FINE or raised is not None or call.paused:
            _note_trouble(call, status, raised)

    def from_messages(
        self, trace_id: str, span_id: str, position: int, request: Request, result: ChatMessage | None
    ) -> ToolCall:
        """A call that has no span of its own."""
        # Each turn of a chat repeats the calls of all the turns before it.
        key = request.tool, request.arguments, result and result.text, result and result.is_error
        if (call := self._read.get(key)) is None:
            call = self._read[key] = ToolCall("", "", -1, request.tool)
            call.requested, call.unanswered = request.arguments, result is None
            self.arguments(call, request.arguments)
            self.results([call], [(result.text, "" if result.is_error else None) if result else (None, None)])
        call = replace(call, trace_id=trace_id, span_id=span_id, call_id=request.id)
        call.position = call.asked_at = position
        return call

    def _status(self, call: ToolCall, configured: ToolSettings, *, is_cut: bool) -> CallStatus:
        result = call.result
        if configured.failure and re.search(configured.failure, result):
            return CallStatus(True, error=result)
        if configured.success:
            return FINE if is_cut or re.search(configured.success, result) else CallStatus(True, error=result)
        if type(call.value) is str and is_no_such_tool(result, call.tool):
            return CallStatus(True, error=result)
        if call.role in ("shell", "think", "answer") or (call.delegated and type(call.value) is str):
            return FINE
        return self._statuses.of(call, self._settings.names.as_used(call.tool, call.args))


def _note_trouble(call: ToolCall, status: CallStatus, raised: str | None) -> None:
    if call.role == "shell" and raised is not None and (call.result or _EXIT_CODE.search(raised)):
        raised = None  # the command ran, and its exit status is its result
    call.failed = not call.paused and (status.failed or raised is not None)
    call.reports_failure = status.reports_failure and not call.failed
    if call.failed or call.paused:
        call.lost &= ~OUTCOMES
        call.absent &= ~RESULTS
    if call.failed or call.reports_failure:
        call.error = headline(status.error or raised or call.result)
        call.no_such_tool = call.failed and mentions_no_such_tool(call.error)
