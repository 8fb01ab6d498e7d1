"""Replies in a form that a framework's prompt asks for, whichever instrumentor recorded them."""

from typing import Any

from msgspec.structs import replace

from ..chat import ChatMessage, LlmReply
from . import dspy, react, reply_in


def spoken_reply_in(recorded: Any) -> LlmReply | None:
    """As `reply_in`, less the thoughts and the markup that the user is not shown."""
    reply = reply_in(recorded)
    if reply and reply.text.startswith(dspy.FIELD_OPENING):
        (message,) = dspy.unpacked(ChatMessage("assistant", reply.text, reply.requests))
        return replace(reply, text=message.text, requests=message.requests)
    if reply and reply.text.startswith(react.THOUGHT):
        return replace(reply, text=react.without_thought(reply.text))
    return reply
