"""Formats that are not built in: those that other packages add, as docs/formats.md shows, and logs that we refuse."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import IO, Any

from ... import plugins
from ...errors import SourceError
from ...privacy import quote
from .entries import mapping

ENTRY_POINTS = "phoenix_trace_evals.formats"
NOT_READ = "which is not read. Convert it to ATIF or to a list of OpenAI messages, or install a reader for it"


@cache
def installed() -> dict[str, Any]:
    """Each has `recognises` and `read`, and may have `SUFFIXES`."""
    return dict(plugins.load(ENTRY_POINTS))


def suffixes() -> list[str]:
    """Of the files to look at in a folder."""
    return [suffix.lower() for one in installed().values() for suffix in getattr(one, "SUFFIXES", ())]


def documents(head: bytes, file: IO[bytes]) -> Iterator[Any] | None:
    """None if no installed format recognises the file."""
    for name, one in installed().items():
        with _blamed_on(name):
            if one.recognises(head):
                return _read(name, one, file)
    return None


def _read(name: str, one: Any, file: IO[bytes]) -> Iterator[Any]:
    with _blamed_on(name):
        yield from one.read(file)


@contextmanager
def _blamed_on(name: str) -> Iterator[None]:
    try:
        yield
    except SourceError:
        raise
    except Exception as error:
        raise SourceError(f"the reader of {name} raised {type(error).__name__}: {quote(error, 200)}") from error


def _is_opencode(record: dict[str, Any]) -> bool:
    """One message of its store, or what `opencode export` writes."""
    listed = record.get("messages")
    info = mapping(mapping(listed[0]).get("info")) if isinstance(listed, list) and listed else record.get("info")
    return {"role", "sessionID"} <= (mapping(info) or record).keys()


# Some would pass for another format and lose their calls, so each is named. It is known by its first record.
_LOGS: dict[str, Callable[[dict[str, Any]], bool]] = {
    "Cursor": lambda first: (
        first.keys() & {"role", "content", "type"} == {"role"} and "content" in mapping(first.get("message"))
    ),
    "opencode": _is_opencode,
    "Qwen Code": lambda first: (
        "sessionId" in first and ("systemPayload" in first or "parts" in mapping(first.get("message")))
    ),
    "Droid": lambda first: (
        (first.get("type") == "session_start" and "owner" in first)
        or (first.get("type") == "message" and {"session_id", "text"} <= first.keys())
    ),
    "GitHub Copilot CLI": lambda first: first.get("type") == "session.start" and "data" in first,
    "Kimi Code": lambda first: first.get("type") == "metadata" and "protocol_version" in first,
    "pi or OpenClaw": lambda first: first.get("type") == "session" and {"cwd", "version"} <= first.keys(),
    "Grok CLI": lambda first: first.get("type") == "system" and str(first.get("content")).startswith("You are Grok"),
    "Antigravity": lambda first: {"step_index", "source", "status"} <= first.keys(),
    "an unknown agent": lambda first: first.keys() & {"role", "content", "parts"} == {"role"} and "message" in first,
}


def refuse(first: Any) -> None:
    for agent, is_its_log in _LOGS.items():
        if is_its_log(mapping(first)):
            raise SourceError(f"it is a log of {agent}, {NOT_READ}")
