"""OpenAI and Anthropic message lists."""

from typing import Any

from ..frame.chat import ChatMessage, content_text, from_provider, is_message, merged
from ..frame.values import as_text, items_of
from .agents.entries import count_tokens, mapping
from .transcript import Entry, Transcript


def recognises(document: Any) -> bool:
    messages = document.get("messages") if isinstance(document, dict) else document
    return isinstance(messages, list) and bool(messages) and is_message(messages[0])


def transcript(document: Any) -> Transcript:
    run = document if isinstance(document, dict) else {"messages": document}
    found = Transcript(tools=items_of(run.get("tools")), metadata=mapping(run.get("metadata")))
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
    entry = Entry(
        message,
        model=as_text(raw.get("model") or run.get("model")) or None,
        finish_reason=raw.get("finish_reason") or raw.get("stop_reason"),
    )
    if "usage" in raw:
        count_tokens(entry, raw["usage"])
    return entry
