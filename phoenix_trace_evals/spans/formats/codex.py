"""Codex CLI: the rollout files that it stores, and what `codex exec --json` prints."""

import itertools
import re
from collections.abc import Iterable, Iterator
from typing import Any

from ...conventions.chat import ChatMessage
from ...conventions.messages import content_text, from_provider
from ...patterns import regex
from ...values import as_text, dig, items_of, structured
from ..transcript import Entry, Transcript, compaction
from .entries import SplitReplies, count_tokens, failed_reply, mapping, micros, request, result, said, total, user_turn
from .run_file import RunFile

_LINES = ("session_meta", "response_item", "event_msg", "turn_context", "compacted")
_INJECTED = regex(
    r"^\s*(?:# AGENTS\.md instructions|Warning: (?:apply_patch was requested|The maximum number of unified exec)|</?(?:"
    r"environment_context|user_instructions|user_shell_command|user_action|turn_aborted|skill|image|codex_\w+"
    r"|subagent_notification|goal_context|hook_prompt|recommended_plugins|\w+[ _]instructions)[ >])"
)
_IDE_REQUEST = "## My request for Codex:"
_EXIT_CODE = regex(r"^(?:Exit code:|Process exited with code) (-?\d+)$", re.MULTILINE)
_WALL_TIME = regex(r"^Wall time: (\d+(?:\.\d+)?) seconds$", re.MULTILINE)
_THREAD_ID = regex(r"([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})\.jsonl")
# A printed item's tool, and the fields that are its arguments.
_ACTIONS = {
    "command_execution": ("shell", ("command",)),
    "file_change": ("apply_patch", ("changes",)),
    "web_search": ("web_search", ("query",)),
    "todo_list": ("update_plan", ("items",)),
    "collab_tool_call": ("", ("prompt", "receiver_thread_ids")),
    "mcp_tool_call": ("", ()),
}


def is_first_event(event: dict[str, Any]) -> bool:
    kind = event.get("type")
    if kind == "thread.started" or (kind in _LINES and isinstance(event.get("payload"), dict)):
        return True
    return {"id", "timestamp", "instructions"} <= event.keys() or event.get("record_type") == "state"


def transcripts(events: Iterator[Any], file: RunFile) -> Iterable[Transcript]:
    first = next(events)
    events = itertools.chain([first], events)
    return _printed(events) if first.get("type") == "thread.started" else [_Rollout(file).read(events)]


class _Rollout:
    """`response_item` lines are the conversation, and `event_msg` lines only add detail."""

    def __init__(self, file: RunFile, inherited: frozenset[str] = frozenset()) -> None:
        self._file = file
        self._inherited = inherited  # a forked subagent's file begins with its parent's calls
        self._run = Transcript("codex")
        self._model: str | None = None
        self._asks = True
        self._open: Entry | None = None  # the reply that further items belong to
        self._split = SplitReplies()
        self._uncounted: Entry | None = None
        self._early_usage: Any = None
        self._total: Any = None
        self._calls: dict[str, Entry] = {}
        self._ends: dict[str, dict[str, Any]] = {}
        self._spawned: dict[str, str] = {}

    def read(self, events: Iterable[Any]) -> Transcript:
        for event in events:
            kind, time = event.get("type"), micros(event.get("timestamp"))
            payload = mapping(event.get("payload"))
            if kind == "session_meta":
                self._run.session = self._run.session or payload.get("id")
            elif kind == "turn_context":
                self._model = payload.get("model") or self._model
                self._asks = payload.get("approval_policy") != "never"
            elif kind == "compacted":
                self._open = None
                self._run.entries.append(compaction(as_text(payload.get("message")), time))
            elif kind == "event_msg":
                self._event(payload, time)
            elif kind == "response_item" or not payload:  # the first versions wrote bare items
                self._item(payload or event, time)
        self._split.join()
        self._nest()
        return self._run

    def _event(self, event: dict[str, Any], time: int | None) -> None:
        kind = event.get("type")
        if kind == "token_count":
            self._count(mapping(event.get("info")))
        elif kind == "error":
            self._open = None
            self._run.entries.append(failed_reply(as_text(event.get("message")), time))
        elif kind == "collab_agent_spawn_end" and event.get("new_thread_id"):
            self._spawned[event["new_thread_id"]] = event["call_id"]
        elif kind in ("exec_command_end", "patch_apply_end", "mcp_tool_call_end"):
            self._ends[event["call_id"]] = event

    def _count(self, info: dict[str, Any]) -> None:
        """The count is sent again whenever the rate limits change."""
        if not info or info.get("total_token_usage", info) == self._total:
            return
        self._total = info.get("total_token_usage", info)
        if not dig(info, "last_token_usage.input_tokens"):  # an estimate of the context, after a compaction
            return
        if self._uncounted:
            count_tokens(self._uncounted, info["last_token_usage"])
            self._open = self._uncounted = None
        else:
            self._early_usage = info["last_token_usage"]

    def _item(self, item: dict[str, Any], time: int | None) -> None:
        kind = str(item.get("type"))
        call_id = item.get("call_id") or item.get("id")
        if item.get("call_id") in self._inherited:
            self._run.entries.clear()
            self._open = self._uncounted = self._early_usage = None
        elif kind == "reasoning":
            parts = items_of(item.get("summary")) or items_of(item.get("content"))
            self._say(ChatMessage("assistant", reasoning="\n".join(as_text(part.get("text")) for part in parts)), time)
        elif item.get("role") == "assistant":
            self._say(from_provider(item)[-1], time)
        elif kind in ("message", "agent_message"):
            self._open = None
            self._run.entries += _user_entries(item, time)
        elif kind in ("web_search_call", "image_generation_call"):
            self._hosted(kind.removesuffix("_call"), item)
        elif kind.endswith("_call"):
            arguments = item.get("arguments", item.get("action"))
            if kind == "custom_tool_call":  # free text, such as a patch
                arguments = mapping(structured(item.get("input"))) or {"input": item.get("input")}
            call = request(call_id, item.get("name") or kind.removesuffix("_call"), arguments)
            self._calls[call.id] = self._say(ChatMessage("assistant", "", (call,)), time)
        elif kind.endswith("_output"):
            self._open = None
            self._run.entries.append(self._result(as_text(call_id), item.get("output", item.get("tools")), time))

    def _say(self, piece: ChatMessage, time: int | None) -> Entry:
        if self._open:
            self._split.add(self._open, piece)
            self._open.time = time
            return self._open
        reply = self._open = self._uncounted = Entry(piece, time, self._model)
        if self._early_usage:
            # Some versions write a turn's items only once its tools have run, so their times are not their own.
            count_tokens(reply, self._early_usage)
            reply.timed, self._uncounted, self._early_usage = False, None, None
        self._run.entries.append(reply)
        return reply

    def _hosted(self, tool: str, item: dict[str, Any]) -> None:
        """The provider runs these in the middle of a reply, and keeps their results to itself."""
        call = request(f"{tool}_{len(self._run.entries)}", tool, item.get("action"))
        at = len(self._run.entries) - bool(self._open)
        self._run.entries[at:at] = [
            Entry(ChatMessage("assistant", "", (call,)), scripted=True),
            result(call.id, as_text(item.get("status")), failed=item.get("status") == "failed"),
        ]

    def _result(self, call_id: str, output: Any, time: int | None) -> Entry:
        detail = mapping(output)
        text = content_text(detail.get("content", detail.get("text", output)))
        parsed = mapping(structured(text))
        header = text[:300].partition("Output:")[0]
        code, wall = _EXIT_CODE.search(header), _WALL_TIME.search(header)
        end = self._ends.pop(call_id, {})
        failed = (
            False in (detail.get("success"), end.get("success"))
            or end.get("status") == "declined"
            or "Err" in mapping(end.get("result"))
            or dig(end, "result.Ok.isError") is True
        )
        exit_code = int(code[1]) if code else mapping(parsed.get("metadata")).get("exit_code", end.get("exit_code"))
        entry = result(call_id, text, time, failed=failed, exit_code=exit_code)
        entry.seconds = float(wall[1]) if wall else dig(parsed, "metadata.duration_seconds")
        entry.timed = not self._asks and call_id in self._calls and self._calls[call_id].timed
        if isinstance(parsed.get("agent_id"), str):
            self._spawned.setdefault(parsed["agent_id"], call_id)
        return entry

    def _nest(self) -> None:
        for thread, call_id in self._spawned.items():
            paths = self._file.index("rollout-*", _THREAD_ID).get(thread)
            if not paths:
                self._file.notes.append(f"the log of the subagent {thread} is not beside it")
            elif call_id in self._calls and (events := self._file.load(paths[0])):
                self._calls[call_id].nest(call_id, _Rollout(self._file, frozenset(self._calls)).read(events))


def _user_entries(item: dict[str, Any], time: int | None) -> list[Entry]:
    blocks = [content_text([block]) for block in items_of(item.get("content"))] or [content_text(item.get("content"))]
    if item.get("role") != "user":
        return [said("system", "\n".join(blocks), time)]
    own, injected = [], []
    for block in blocks:
        context, _, asked = block.rpartition(_IDE_REQUEST)
        if _INJECTED.match(block):
            context, asked = block, ""
        own.append(asked)
        injected.append(context)
    return user_turn("\n".join(own).strip(), "\n".join(injected).strip(), time)


def _printed(events: Iterable[Any]) -> Iterator[Transcript]:
    """Each action is printed once it is done, with no prompt, times or patch text."""
    run = Transcript("codex")
    thought = ""
    started: set[str] = set()
    for event in events:
        kind, item = event.get("type"), event.get("item") or {}
        if kind == "thread.started":
            yield run
            run, started = Transcript("codex", session=event.get("thread_id")), set()
        elif kind == "turn.completed":
            used = total(dig(event, "usage.input_tokens"), dig(event, "usage.output_tokens"))
            run.tokens = (run.tokens or 0) + used
        elif kind == "turn.failed":
            run.entries.append(failed_reply(as_text(dig(event, "error.message"))))
        elif item.get("type") in _ACTIONS:
            if item["id"] not in started:
                started.add(item["id"])
                tool, fields = _ACTIONS[item["type"]]
                arguments = {key: item.get(key) for key in fields} or item.get("arguments")
                call = request(item["id"], tool or item.get("tool"), arguments)
                run.entries.append(Entry(ChatMessage("assistant", "", (call,), reasoning=thought)))
                thought = ""
            if kind == "item.completed":
                run.entries.append(_printed_result(item))
        elif kind == "item.completed" and item.get("type") == "reasoning":
            thought = f"{thought}\n{item['text']}".strip()
        elif kind == "item.completed" and item.get("type") == "agent_message":
            run.entries.append(Entry(ChatMessage("assistant", item["text"], reasoning=thought)))
            thought = ""
    yield run


def _printed_result(item: dict[str, Any]) -> Entry:
    text = item.get(
        "aggregated_output", dig(item, "error.message") or dig(item, "result.content") or item.get("status")
    )
    failed = item.get("status") in ("failed", "declined") and item.get("exit_code") is None
    return result(item["id"], content_text(text), failed=failed, exit_code=item.get("exit_code"))
