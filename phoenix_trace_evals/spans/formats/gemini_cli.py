"""Gemini CLI's saved sessions: one JSON document, or a heading and then a record a line."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from ...conventions.chat import ChatMessage
from ...values import as_text, dig, items_of
from ..transcript import Entry, Transcript
from .entries import failed_reply, mapping, micros, request, result, said, total
from .run_file import RunFile

# The shell tool's report ends with a few such lines.
_EXIT_CODE = re.compile(r"^Exit Code: ?(\d+)$", re.MULTILINE)


def is_first_event(event: dict[str, Any]) -> bool:
    return {"sessionId", "projectHash"} <= event.keys()


def transcripts(events: Iterable[Any], file: RunFile) -> Iterator[Transcript]:
    session = start = None
    messages: dict[Any, dict[str, Any]] = {}  # a message is written again when its tokens or results arrive
    for event in events:
        if is_first_event(event) and event["sessionId"] != session:
            yield _run(session, messages.values(), start)
            session, messages, start = event["sessionId"], {}, None
        if "$rewindTo" in event:
            start = start or next((entry.time for entry in _run(session, messages.values()).entries), None)
            while event["$rewindTo"] in messages:
                messages.popitem()
        elif (listed := mapping(event.get("$set") or event).get("messages")) is not None:
            messages = {message.get("id", place): message for place, message in enumerate(listed)}
        elif "type" in event:
            messages[event.get("id", len(messages))] = event
    yield _run(session, messages.values(), start)


def _run(session: str | None, messages: Iterable[dict[str, Any]], start: int | None = None) -> Transcript:
    run = Transcript("gemini-cli", session=session)
    for message in messages:
        kind, text, time = message["type"], _text(message.get("content")), micros(message.get("timestamp"))
        if kind == "gemini":
            run.entries += _reply(message, text, time)
        elif kind == "error" and text.startswith("[API Error"):
            run.entries.append(failed_reply(text, time))
        elif kind == "user" and text:
            run.entries.append(said("user", text, time))
    run.keep_start(start)
    return run


def _text(content: Any) -> str:
    if isinstance(content, list):
        return "\n".join(filter(None, map(_text, content)))
    return as_text(content.get("text") if isinstance(content, dict) else content)


def _reply(message: dict[str, Any], text: str, time: int | None) -> list[Entry]:
    calls, tokens = items_of(message.get("toolCalls")), mapping(message.get("tokens"))
    requests = tuple(request(call.get("id"), call["name"], call.get("args")) for call in calls)
    thoughts = "\n".join(as_text(thought.get("description")) for thought in items_of(message.get("thoughts")))
    # The time is when the reply began, and the log does not show a wait for approval.
    reply = Entry(ChatMessage("assistant", text, requests, reasoning=thoughts), time, message.get("model"), timed=False)
    if tokens:
        reply.prompt_tokens, reply.cached_tokens = total(tokens.get("input")), total(tokens.get("cached"))
        reply.completion_tokens = total(tokens.get("output"), tokens.get("thoughts"))
    return [reply, *(_result(call) for call in calls if call.get("result") or call.get("status") == "error")]


def _result(call: dict[str, Any]) -> Entry:
    response = mapping(dig(next(iter(items_of(call.get("result"))), None), "functionResponse.response"))
    text = as_text(response.get("error") or response.get("output", response or call.get("resultDisplay")))
    codes = _EXIT_CODE.findall(text) if call["name"] == "run_shell_command" else []
    failed, time = call.get("status") == "error", micros(call.get("timestamp"))
    return result(call.get("id"), text, time, failed=failed, exit_code=codes[-1] if codes else None, timed=False)
