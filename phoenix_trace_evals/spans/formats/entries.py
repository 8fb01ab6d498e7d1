"""Transcript entries from the fields that many formats spell alike."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

from ...conventions.chat import ChatMessage, Request, merged
from ...conventions.messages.generic import mapping as mapping
from ...patterns import Literals, regex
from ...values import as_text, items_of
from ..transcript import Entry

# What each harness leaves where it dropped part of a result. Only a result with one of the words is searched for it.
_CUT_WORDS = Literals(["truncated", "elided_chars", "<response clipped>", "<persisted-output>", " omitted "])
_CUT_NOTICE = regex(
    r"\[\d+ (?:lines|characters|chars) truncated\]|\[\.\.\. Observation truncated|…\d+ (?:tokens|chars) truncated…"
    r"|\[(?:\.\.\. ?)?(?:[Oo]utput )?truncated[ :-]+\d+|\(output truncated\)|^Warning: truncated output"
    r"|\[(?:FILE|OUTPUT) TRUNCATED|\[Output truncated|\.\.\. diff truncated \.\.\."
    r'|<elided_chars>\s*\d+|"elided_chars": \d+|<response clipped>\s*<NOTE>|\A\s*<persisted-output>'
    r"|\[\.\.\. (?:omitted \d+ of \d+ lines|output limited to \d+ bytes)",
    re.MULTILINE,
)


def micros(stamp: Any) -> int | None:
    """An ISO time, or seconds or milliseconds since the epoch. A time with no zone is taken as UTC."""
    if not stamp:
        return None
    if isinstance(stamp, int | float):
        return round(stamp * (1e3 if stamp > 1e11 else 1e6))
    try:
        moment = datetime.fromisoformat(stamp)
    except ValueError:
        return None  # a scrubbed log: its spans are marked as having made-up times
    return round((moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp() * 1e6)


def without_none(**facts: Any) -> dict[str, Any]:
    return {key: value for key, value in facts.items() if value is not None}


def request(call_id: Any, tool: Any, arguments: Any) -> Request:
    return Request(as_text(call_id), as_text(tool), "{}" if arguments is None else as_text(arguments))


def said(role: str, text: str, time: int | None = None) -> Entry:
    return Entry(ChatMessage(role, text), time)


def result(
    call_id: Any, text: str, time: int | None = None, *, failed: bool = False, exit_code: Any = None, timed: bool = True
) -> Entry:
    message = ChatMessage("tool", text, (), as_text(call_id), "", failed)
    cut = bool(_CUT_WORDS.found_in(text) and _CUT_NOTICE.search(text))
    return Entry(message, time, timed=timed, exit_code=as_int(exit_code), cut=cut)


def failed_reply(error: str, time: int | None = None) -> Entry:
    return Entry(ChatMessage("assistant"), time, error=error or "no reason recorded")


class SplitReplies:
    """Replies that were recorded in pieces. Each shows only its first until `join`, which copies their text once."""

    def __init__(self) -> None:
        self._later: dict[int, tuple[Entry, list[ChatMessage]]] = {}

    def add(self, reply: Entry, piece: ChatMessage) -> None:
        self._later.setdefault(id(reply), (reply, []))[1].append(piece)

    def join(self) -> None:
        while self._later:
            reply, pieces = self._later.popitem()[1]
            reply.message = merged([reply.message, *pieces])


def first_choice(response: dict[str, Any]) -> dict[str, Any]:
    """Of a chat completion."""
    return mapping(next(iter(items_of(response.get("choices"))), None))


def as_int(value: Any) -> int | None:
    """A count or a code, which a converter may have written as 2.0 or as text. None for anything else."""
    if value is None or isinstance(value, bool):
        return None
    try:
        return int(float(value))
    except (ValueError, TypeError, OverflowError):
        return None


def total(*counts: Any) -> int:
    return sum([as_int(count) or 0 for count in counts])


def count_tokens(reply: Entry, usage: Any) -> None:
    """OpenAI's input count includes cached tokens. Anthropic's leaves them out."""
    usage = mapping(usage)
    prompt = usage.get("prompt_tokens")
    cached = usage.get("cache_read_input_tokens") or 0
    if prompt is None:
        prompt = total(usage.get("input_tokens"), cached, usage.get("cache_creation_input_tokens"))
    completion = usage.get("completion_tokens") or usage.get("output_tokens") or 0
    if prompt or completion:
        details = mapping(usage.get("prompt_tokens_details") or usage.get("input_tokens_details"))
        reply.prompt_tokens, reply.completion_tokens = total(prompt), total(completion)
        reply.cached_tokens = cached or details.get("cached_tokens") or usage.get("cached_input_tokens")


def split_tagged(text: str, tags: Iterable[str]) -> tuple[str, str]:
    """The text outside the elements with these tags, and the elements."""
    inside = []
    for tag in tags:
        kept, at = [], 0
        while (start := text.find(f"<{tag}>", at)) >= 0 and (end := text.find(f"</{tag}>", start)) >= 0:
            kept.append(text[at:start])
            at = end + len(tag) + 3
            inside.append(text[start:at])
        text = "".join(kept) + text[at:]
    return text.strip(), "\n".join(inside)


def split_between(text: str, before: str, after: str) -> tuple[str, str]:
    """The task that a prompt template put between two phrases, and the rest of the prompt."""
    start, end = text.find(before), text.rfind(after)
    if start < 0 or end < start + len(before):
        return text, ""
    start += len(before)
    return text[start:end].strip(), (text[:start] + text[end:]).strip()


def user_turn(own: str, injected: str, time: int | None = None) -> list[Entry]:
    """What the harness added to a user's message is the system speaking."""
    return [said(role, text, time) for role, text in (("system", injected), ("user", own)) if text]
