"""Reading a message, a request or a response in any known format."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import cache, lru_cache
from typing import Any

from ...patterns import regex
from ...values import as_text, dig, items_of, structured
from ..chat import ROLES, ChatMessage, LlmReply, Prompt, Request, Thought, reply_of, result_of, role_of
from ..definitions import Finish, MessageFormat, Part, PartReader, installed
from . import ai_sdk, anthropic, bedrock, gemini, generic, langchain, openai, otel
from .generic import content_text, first, mapping
from .text_calls import called_in

__all__ = ["content_text", "finish_of", "finish_reason_in", "from_provider", "is_message", "prompt_in", "reply_in"]

_CONTENT_KEYS = ("content", "parts", "blocks", "refusal")
_CALL_KEYS = ("tool_calls", "toolCalls", "function_call", "functionCall")
_KNOWN_KEYS = {*_CONTENT_KEYS, *_CALL_KEYS, "tools", "tool_call_ids", "toolInvocations"}
_FINISH_KEYS = ("finish_reason", "finishReason", "stop_reason", "stopReason", "done_reason")
_PRINTED_RESPONSE = regex(r'"?\w{0,40}(?:Response|Completion|Message|Result|Output)\((?:\\n|\s){0,20}\w{1,40}=')


@cache
def _formats() -> list[MessageFormat]:
    own = (openai, anthropic, gemini, bedrock, ai_sdk, langchain, otel, generic)
    return [*installed(MessageFormat), *(module.FORMAT for module in own)]


@lru_cache(maxsize=512)
def _typed_reader(kind: str) -> PartReader | None:
    known = [pair for one in _formats() for pair in one.parts.items()]
    exact = next((read for name, read in known if name == kind), None)
    return exact or next((read for name, read in known if fnmatchcase(kind, name)), None)


@cache
def _untyped_readers() -> list[tuple[str, PartReader]]:
    return [pair for one in _formats() for pair in one.untyped_parts.items()]


@lru_cache(maxsize=256)
def finish_of(reason: str) -> Finish:
    """What a provider's finish reason says went wrong, if anything."""
    word = reason.lower().rpartition(".")[2].replace("-", "_").removeprefix("finish_reason_")
    return next((one.finish_reasons[word] for one in _formats() if word in one.finish_reasons), "")


def finish_reason_in(raw: dict[str, Any]) -> Any:
    """That of a message or a response. An item of the Responses API has only a status."""
    status = raw.get("status") == "incomplete" and (dig(raw, "incomplete_details.reason") or "incomplete")
    return first(_with_role(raw), *_FINISH_KEYS) or status or None


def _with_role(raw: dict[str, Any]) -> dict[str, Any]:
    if raw.get("role"):
        return raw
    return next((found for one in _formats() if one.message and (found := one.message(raw))), raw)


def is_message(raw: Any) -> bool:
    if not isinstance(raw, dict):
        return False
    if "role" in _with_role(raw):
        return True
    # The Responses API lists calls and their results beside its messages.
    return "type" in raw and any(isinstance(part, Request | ChatMessage) for part in _parts([raw], []))


def from_provider(raw: Any, unread: list[str] | None = None) -> list[ChatMessage]:
    """One recorded message. Each tool result in it becomes its own. What is not understood is named in `unread`."""
    unread = [] if unread is None else unread
    if not isinstance(raw, dict):
        unread.append("a message that is not an object")
        return []
    raw = _with_role(raw)
    role = role_of(raw.get("role"))
    content = _content(raw, role, unread) if role else [raw]
    parts: list[Part] = [content] if type(content) is str else list(_parts(content, [] if role == "tool" else unread))
    if role == "tool" and not any(isinstance(part, ChatMessage) for part in parts):
        error = raw.get("error")
        failed = bool(error) or first(raw, "is_error", "isError") is True or raw.get("status") == "error"
        call_id = first(raw, "tool_call_id", "toolCallId")
        if not (call_id or any(parts)) and isinstance(content, list):
            return []  # only bookkeeping, such as an approval
        return [result_of(call_id, content_text(content or error or content), raw.get("name"), failed=failed)]
    for key in _CALL_KEYS:
        if listed := raw.get(key):
            calls = [listed] if isinstance(listed, dict) else items_of(listed)
            parts = [*(_call(call) for call in calls if isinstance(call, dict)), *parts]
    if role == "assistant" and len(raw) > 2 and not any(isinstance(part, Request) for part in parts):
        unread += [f"the key {key[:40]!r}" for key in raw if key not in _KNOWN_KEYS and _has_call(raw[key])]
    if reasoning := raw.get("reasoning_content"):
        parts.insert(0, Thought(as_text(reasoning)))
    return _messages(role or "assistant", parts)


def _content(raw: dict[str, Any], role: str, unread: list[str]) -> Any:
    if role not in ROLES:
        unread.append(f"the role {role[:40]!r}")
    content = raw.get("content")
    if len(raw) == 2 and content is not None:
        return content
    for key in raw.keys() - _KNOWN_KEYS:
        if raw[key] and isinstance(raw[key], dict | list) and any(word in key.lower() for word in ("tool", "call")):
            unread.append(f"the key {key[:40]!r}")
    if isinstance(content, str) and items_of(raw.get("parts")):  # the AI SDK's older UI messages have both
        return raw["parts"]
    if invocations := items_of(raw.get("toolInvocations")):
        return [*({"type": "tool-invocation", "toolInvocation": one} for one in invocations), content]
    if content is None:
        content = raw.get("parts") or raw.get("blocks") or raw.get("refusal") or dig(raw, "audio.transcript")
        if raw.keys().isdisjoint(_KNOWN_KEYS) and not content:
            unread.append("a message with no `content`")
    return content


def _has_call(value: Any, depth: int = 4) -> bool:
    """Somewhere in it are a name and arguments."""
    if not (depth and isinstance(value, dict | list)):
        return False
    if isinstance(value, list):
        return any(_has_call(item, depth - 1) for item in value)
    return called_in(value) is not None or any(_has_call(item, depth - 1) for item in value.values())


def _call(call: dict[str, Any]) -> Request:
    return generic.call({"id": call.get("id")} | mapping(call["custom"]) if call.get("custom") else call)


def _parts(content: Any, unread: list[str]) -> Iterator[Part]:
    for part in content if isinstance(content, list) else [content]:
        if not isinstance(part, dict):
            yield as_text(part)
            continue
        kind = part.get("type") or part.get("kind")
        if kind is None:
            read = next((read for key, read in _untyped_readers() if part.get(key) is not None), None)
        else:
            read = _typed_reader(str(kind))
        found = read(part) if read else None
        if found is None:
            unread.append(f"a part of type {str(kind)[:40]!r}" if kind else f"a part with the keys {list(part)[:3]}")
            found = generic.attachment(part) if kind else as_text(part)
        if isinstance(found, dict):
            yield from _parts(found, unread)
        else:
            yield from found if isinstance(found, list) else [found]


def _messages(role: str, parts: list[Part]) -> list[ChatMessage]:
    """A result that follows its call in one message cuts that message in two."""
    if len(parts) == 1 and type(parts[0]) is str:
        return [ChatMessage(role, parts[0])]
    messages: list[ChatMessage] = []
    texts: list[str] = []
    thoughts: list[str] = []
    calls: dict[object, Request] = {}

    def close() -> None:
        text, reasoning = "\n".join(filter(None, texts)), "\n".join(filter(None, thoughts))
        messages.append(ChatMessage(role, text, tuple(calls.values()), reasoning=reasoning))
        for gathered in (texts, thoughts, calls):
            gathered.clear()

    for part in parts:
        if isinstance(part, ChatMessage):
            if calls:
                close()
            messages.append(part)
        elif isinstance(part, Request):
            # LangChain lists a call in `tool_calls` and in the provider's own parts too.
            key = (part.id, part.tool, as_text(structured(part.arguments))) if part.id else len(calls)
            calls.setdefault(key, part)
        elif isinstance(part, Thought):
            thoughts.append(part.text)
        else:
            texts.append(part)
    if calls or any(texts) or not messages:
        close()
    return messages


def prompt_in(recorded: Any) -> Prompt | None:
    """The messages in a list of them or in a whole request. None if there are none that can be read."""
    if recorded is None or isinstance(recorded, Prompt):
        return recorded
    value, system = structured(recorded), None
    if isinstance(value, dict) and not is_message(value):
        system = first(value, "system", "instructions") or dig(value, "config.system_instruction")
        value = first(value, "messages", "contents", "input", "prompt")
    if isinstance(value, str):
        is_cut = value.startswith(("{", "[{", "[["))
        value = None if is_cut else [{"role": "user", "content": value}]
    messages = [value] if isinstance(value, dict) else items_of(value)
    if messages and isinstance(messages[0], list):  # LangChain sends a batch of one
        messages = messages[0]
    if not any(map(is_message, messages)):
        return None
    parts = mapping(system).get("parts", system)
    return Prompt([{"role": "system", "content": parts}, *messages] if system else messages, from_provider)


def reply_in(recorded: Any) -> LlmReply | None:
    """The reply in a model's output. None if that is a structure of no known shape."""
    if recorded is None or isinstance(recorded, LlmReply):
        return recorded
    value = structured(recorded)
    if isinstance(value, str):
        is_unread = value.lstrip().startswith(("{", "[{", "[[")) or _PRINTED_RESPONSE.match(value)
        return None if is_unread else LlmReply(value)
    reasons: list[Any] = []
    unread: list[str] = []
    messages = [message for raw in _replies(value, reasons) for message in from_provider(raw, unread)]
    messages = [message for message in messages if message.role not in ("user", "system")]
    reason = next(filter(None, reasons), "")
    return reply_of(messages, reason, unread) if messages or finish_of(as_text(reason)) else None


def _replies(raw: Any, reasons: list[Any]) -> list[Any]:
    """The messages in a response. The finish reasons that are met on the way are added to `reasons`."""
    if isinstance(raw, list):
        if any(map(is_message, raw)):  # every item counts, so that one of an unknown type is noticed
            reasons += [finish_reason_in(item) for item in raw if isinstance(item, dict)]
            return raw
        return [reply for item in raw for reply in _replies(item, reasons)]
    if not isinstance(raw, dict):
        return []
    raw = _with_role(raw)
    reasons.append(finish_reason_in(raw) or dig(raw, "incomplete_details.reason"))
    if is_message(raw):
        return [raw]
    for key in ("choices", "candidates", "generations"):
        if isinstance(raw.get(key), list):
            return _replies(raw[key][:1], reasons)
    for key in ("output", "message", "content", "response"):
        if isinstance(raw.get(key), dict | list) and (inner := _replies(raw[key], reasons)):
            return inner
    return [{"role": "assistant", "content": raw["text"]}] if raw.get("text") and type(raw["text"]) is str else []
