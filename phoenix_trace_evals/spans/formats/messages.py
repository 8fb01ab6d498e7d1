"""Lists of messages, in any format that `conventions` knows."""

from typing import Any

from ...conventions.chat import ChatMessage
from ...conventions.messages import content_text, finish_reason_in, from_provider, is_message
from ...values import as_text, items_of
from .. import names
from ..transcript import Entry, SpanEntry, Transcript
from .entries import SplitReplies, count_tokens, mapping


def recognises(document: Any) -> bool:
    messages = _listed(document) if isinstance(document, dict) else document
    return isinstance(messages, list) and bool(messages) and is_message(messages[0])


def _listed(run: dict[str, Any]) -> Any:
    return run.get("messages") or run.get("contents")  # the second is Gemini's name


def transcript(document: Any, file: object = None) -> Transcript:
    run = document if isinstance(document, dict) else {"messages": document}
    found = Transcript(tools=items_of(run.get("tools")), metadata=mapping(run.get("metadata")))
    if run.get("system"):
        found.entries.append(Entry(ChatMessage("system", content_text(run["system"]))))
    split = SplitReplies()
    unread: list[str] = []
    reply, has_thought, has_acted = None, False, False
    for raw in _listed(run):
        for message in from_provider(raw, unread):
            # The Responses API lists a reply's reasoning, text and calls as separate items.
            if reply and message.role == "assistant" and ("role" not in raw or (has_thought and not has_acted)):
                split.add(reply, message)
            else:
                found.entries.append(entry := _entry(message, raw, run))
                reply, has_thought, has_acted = entry if message.role == "assistant" else None, False, False
            has_thought |= bool(message.reasoning)
            has_acted |= bool(message.text or message.requests)
    split.join()
    unread += _stray_results(found)
    if unread:
        found.entries.append(SpanEntry("unread message", "UNKNOWN", {names.UNREAD: unread[0]}, timed=False))
    return found


def _stray_results(run: Transcript) -> list[str]:
    """If a tool answered and no message calls one, the calls are written in some way that we did not notice."""
    is_stray = not run.calls and any(entry.message.role == "tool" for entry in run.said)
    return ["a tool's result with no call"] if is_stray else []


def _entry(message: ChatMessage, raw: dict[str, Any], run: dict[str, Any]) -> Entry:
    entry = Entry(
        message,
        model=as_text(raw.get("model") or run.get("model")) or None,
        finish_reason=finish_reason_in(raw),
    )
    if "usage" in raw:
        count_tokens(entry, raw["usage"])
    return entry
