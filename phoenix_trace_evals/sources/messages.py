"""OpenAI and Anthropic message lists."""

from typing import Any

from ..frame.chat import ChatMessage, content_text, from_provider, is_message, merged
from ..frame.values import as_text, items_of
from .transcript import Entry, Transcript


def recognises(document: Any) -> bool:
    messages = document.get("messages") if isinstance(document, dict) else document
    return isinstance(messages, list) and bool(messages) and is_message(messages[0])


def transcript(document: Any) -> Transcript:
    run = document if isinstance(document, dict) else {"messages": document}
    metadata = run.get("metadata")
    found = Transcript(tools=items_of(run.get("tools")), metadata=metadata if isinstance(metadata, dict) else {})
    if run.get("system"):
        found.entries.append(Entry(ChatMessage("system", content_text(run["system"]))))
    for raw in run["messages"]:
        for message in from_provider(raw):
            last = found.entries[-1] if found.entries else None
            # The Responses API lists a reply's reasoning, text and calls as separate items.
            if (
                isinstance(last, Entry)
                and last.message.role == message.role == "assistant"
                and _continues(raw, last.message)
            ):
                last.message = merged([last.message, message])
            else:
                found.entries.append(_entry(message, raw, run))
    return found


def _continues(raw: dict[str, Any], reply: ChatMessage) -> bool:
    return "role" not in raw or (bool(reply.reasoning) and not reply.text and not reply.requests)


def _entry(message: ChatMessage, raw: dict[str, Any], run: dict[str, Any]) -> Entry:
    usage = raw["usage"] if isinstance(raw.get("usage"), dict) else {}
    return Entry(
        message,
        model=as_text(raw.get("model") or run.get("model")) or None,
        prompt_tokens=usage.get("prompt_tokens") or usage.get("input_tokens"),
        completion_tokens=usage.get("completion_tokens") or usage.get("output_tokens"),
        finish_reason=raw.get("finish_reason") or raw.get("stop_reason"),
    )
