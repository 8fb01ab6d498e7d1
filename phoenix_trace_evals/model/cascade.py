"""Which later calls were built on a failed call's output."""

from collections.abc import Iterator, Sequence

from ..values import leaves
from .records import ToolCall, Trace
from .settings import Settings
from .targets import Targets

_SHORTEST_ERROR = 12
_SHORTEST_RESULT = 6


class Cascades:
    def __init__(self, settings: Settings, targets: Targets) -> None:
        self._names = settings.names
        self._targets = targets
        self._words = settings.words

    def fed_by(self, failed: ToolCall, later: Sequence[ToolCall], trace: Trace) -> Iterator[tuple[ToolCall, str]]:
        """Each later call that failed or had a side effect, with the value that it took from the failure."""
        candidates = [call for call in later if self._may_suffer(failed, call)]
        if not candidates:
            return
        fresh = self._fresh_values(failed, trace)
        for call in candidates:
            texts = [value.strip() for _, value in leaves(call.args) if isinstance(value, str)]
            target = self._targets.of(call).values()
            taken = [text for text in texts if failed.failed and self._passes_off(text, failed)]
            if call.role != "message":
                taken += [value for value in target if value in fresh or value.lower() in self._words.entry("no_value")]
                if failed.failed and len(failed.error) >= _SHORTEST_ERROR:
                    taken += [
                        text for text in texts if failed.error in text and len(text) < 2 * len(failed.result) + 80
                    ]
                if failed.reports_failure and "deploy" in self._names[call.tool].actions:
                    taken += [value for value in target if value in self._targets.of(failed).values()]
            if taken:
                yield call, taken[0]

    def _passes_off(self, text: str, failed: ToolCall) -> bool:
        """The error stands where a value should. Quoting it with a word of warning is honest."""
        raw = failed.result.strip()
        if len(raw) < _SHORTEST_RESULT or raw not in text:
            return text == failed.error
        return not self._words.says(text.replace(raw, " ")[:2000], "failing", "trouble")

    def _may_suffer(self, failed: ToolCall, call: ToolCall) -> bool:
        handles_it = call.role in ("handoff", "think") or self._names[call.tool].kinds & {"problem_reports", "cleanups"}
        return (call.failed or call.side_effect) and call.tool != failed.tool and not handles_it

    @staticmethod
    def _fresh_values(failed: ToolCall, trace: Trace) -> set[str]:
        """Ids that the agent can have only from the failure, unless the error offered them as the way out."""
        given = {
            value
            for key, value in leaves(failed.value)
            if isinstance(value, str)
            and key.lower().endswith("id")
            and len(value) > 2
            and value not in failed.arguments
        }
        known = [*trace.user_messages, *(call.result for call in trace.tool_calls[: failed.step])] if given else []
        return {value for value in given if value not in failed.error and not any(value in text for text in known)}
