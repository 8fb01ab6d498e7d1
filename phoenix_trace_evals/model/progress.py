"""Did a repeated call get anywhere?"""

from typing import Any

from ..language.text import name_tokens, tokens
from ..patterns import regex
from ..values import canonical, leaves
from .records import ToolCall
from .settings import Settings

# Fields that differ on every reply and say nothing of progress.
_VOLATILE_KEYS = {
    *("timestamp", "time", "ts", "now", "requestid", "traceid", "nonce", "latency", "latencyms", "took", "tookms"),
    *("elapsed", "elapsedms", "duration", "durationms", "checkedat", "fetchedat", "retrievedat", "generatedat"),
}
_CLOCK, _DURATION = r"\d{3}-\d\d-\d\d[T ]\d\d:\d\d:\d\d[\d.]{0,10}", r"\d{0,5}(?:\.\d{1,9})? ?(?:ms|s|seconds)\b"
# With their first digit in common, a search can skip from digit to digit.
_VOLATILE_TEXT = regex(rf"\d(?:{_CLOCK}|(?<!\w\d){_DURATION})")
_POLLING_NAMES = {"poll", "wait", "status", "stdin", "output", "progress", "health", "watch"}


def state_after(call: ToolCall) -> str:
    if call.failed:
        return call.error
    if isinstance(call.value, dict):
        return canonical(_steady(call.value))
    return _VOLATILE_TEXT.sub("", call.result) if len(call.result) > 40 else call.result


def shows_the_same(call: ToolCall, other: ToolCall) -> bool:
    is_identical = call.result == other.result and call.error == other.error and call.failed == other.failed
    return is_identical or state_after(call) == state_after(other)


def is_polling(call: ToolCall, settings: Settings) -> bool:
    if call.role == "wait" or (call.role == "shell" and "sleep " in call.arguments):
        return True
    if call.role == "shell" and isinstance(call.args, dict) and call.args.get("command") == "":  # it waits for output
        return True
    if call.failed or call.side_effect:
        return False
    pending = settings.words.lexicon("pending")
    for key, value in leaves(call.value):
        if isinstance(value, str) and len(value) <= 120 and pending.scan(tokens(value)):
            return True
        if value is False and key in ("done", "ready", "complete", "completed", "finished"):
            return True
    return call.role == "shell" and bool(_POLLING_NAMES.intersection(name_tokens(call.tool)))


def _steady(value: Any) -> Any:
    if not isinstance(value, dict) or len(value) == 1:
        return value
    return {key: _steady(inner) for key, inner in value.items() if "".join(name_tokens(key)) not in _VOLATILE_KEYS}
