"""Claude Code: the session log that it stores, with its subagents' files, and what `stream-json` prints."""

import glob
import re
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

from ...conventions.chat import Request
from ...errors import SourceError
from ...values import structured
from ..transcript import Entry, SpanEntry, Transcript
from .claude_thread import WARM_UP, Thread, task_given
from .entries import mapping
from .run_file import RunFile
from .third_party import NOT_READ

_SESSION = re.compile(r'"sessionId": ?"([^"]+)"')
# Other agents print a stream that opens as Claude Code's does, and has their calls in these events.
_NOT_CLAUDES = ("tool_call", "tool_result", "message", "completion")
# The agents that Claude Code starts by itself leave side files too.
_BACKGROUND_AGENTS = ("acompact", "aprompt_suggestion", "aside_question")


def is_first_event(event: dict[str, Any]) -> bool:
    kind = event.get("type")
    if not isinstance(kind, str) or "messages" in event:
        return False
    if kind in ("user", "assistant"):
        return "role" in mapping(event.get("message"))
    if kind in ("system", "result", "stream_event", "rate_limit_event") and (
        "session_id" in event or "subtype" in event
    ):
        return True
    return "sessionId" in event or "leafUuid" in event or kind in ("file-history-snapshot", "queue-operation")


def transcripts(events: Iterable[Any], file: RunFile) -> Iterator[Transcript]:
    session = _Session(file)
    for event in events:
        if event.get("type") in _NOT_CLAUDES:
            raise SourceError(
                f"its {event['type']} events mark the stream of an agent such as Cursor or Droid, {NOT_READ}"
            )
        # Printed streams may be appended to one file.
        if event.get("subtype") == "init" and session.id not in (None, event.get("session_id")):
            yield from session.finished()
            session = _Session(file)
        session.add(event)
    yield from session.finished()


class _Session:
    def __init__(self, file: RunFile) -> None:
        self.id: str | None = None
        self._file = file
        self._main = Thread("claude-code")
        self._subagents: dict[str, Thread] = {}
        self._branches = _Branches()
        self._owners: dict[str, str] = {}  # the subagent that each event belongs to, by uuid

    def add(self, event: dict[str, Any], owner: str = "") -> None:
        uuid = event.get("uuid")
        if uuid in self._owners:  # a resumed session writes earlier events again
            return
        if not owner:
            self.id = event.get("sessionId") or event.get("session_id") or self.id
            owner = event.get("parent_tool_use_id") or ""
        if not owner and event.get("isSidechain"):
            owner = event.get("agentId") or self._owners.get(event.get("parentUuid", "")) or uuid or "sidechain"
        if uuid:
            self._owners[uuid] = owner
        if owner and owner not in self._subagents:
            self._subagents[owner] = Thread("subagent")
        if owner:
            self._subagents[owner].add(event)
        else:
            known = len(self._main.run.entries)
            self._main.add(event)
            self._branches.add(event, self._main.run.entries[known:])

    def finished(self) -> Iterator[Transcript]:
        if self._main.run.entries:
            self._nest(self._load_side_files())
            self._drop_rewound()
            threads = [self._main]
        else:  # a subagent's file, given without its session
            threads = list(self._subagents.values())
        for thread in threads:
            run = thread.finished()
            run.session = self.id
            if run.task != WARM_UP:
                yield run

    def _drop_rewound(self) -> None:
        if rewound := self._branches.rewound():
            dropped = {id(entry) for turn in rewound for entry in turn}
            run = self._main.run
            start = run.start
            run.entries = [entry for entry in run.entries if id(entry) not in dropped]
            run.keep_start(start)
            self._file.notes.append(f"left out the turns that the user rewound: {len(rewound)}")

    def _load_side_files(self) -> dict[str, str]:
        """Returns the calls that the files' descriptions name as their start."""
        file, started = self._file, {}
        paths = list(file.index("agent-*.jsonl*", _SESSION).get(self.id or "", ()))
        for folder in dict.fromkeys((file.name.removesuffix(".jsonl"), self.id or "")):
            if re.fullmatch(r"\w[\w.-]*", folder):
                paths += file.matching(f"{glob.escape(folder)}/subagents/**/agent-*.jsonl*")
        for path in paths:
            stem = path.name.partition(".jsonl")[0]
            agent = stem.removeprefix("agent-")
            for event in file.load(path):
                self.add(event, agent)
            described = file.beside(str(path.with_name(f"{stem}.meta.json").relative_to(file.path.parent)))
            if call_id := mapping(file.extra(described)).get("toolUseId"):
                started[agent] = call_id
        return started

    def _nest(self, started: dict[str, str]) -> None:
        calls: dict[str, tuple[Entry, Request]] = {}
        for thread in (*self._subagents.values(), self._main):
            calls |= thread.calls
            started |= thread.agents
        # A call that has no result yet, or comes from an old version, names no agent. Its prompt is the agent's task.
        by_prompt: dict[str, deque[str]] = {}
        taken = {*started.values(), *self._subagents}
        for call_id, (_, call) in calls.items():
            if call_id not in taken and (prompt := task_given(call)) is not None:
                by_prompt.setdefault(prompt, deque()).append(call_id)
        for agent, thread in self._subagents.items():
            run = thread.finished()
            call_id = started.get(agent, agent)
            if call_id not in calls and by_prompt.get(run.task):
                call_id = by_prompt[run.task].popleft()
            if call_id in calls:
                reply, call = calls[call_id]
                run.name = str(mapping(structured(call.arguments)).get("subagent_type") or run.name)
                reply.nest(call_id, run)
            elif run.entries and run.task != WARM_UP and not agent.startswith(_BACKGROUND_AGENTS):
                self._file.notes.append(f"passed over the subagent {agent}, which no call in the log started")


class _Branches:
    """Each event names its parent. After a rewind, the next prompt's parent is an event from before the undone turns.

    Parallel calls fork the tree too, but within a turn, so only whole turns are compared.
    """

    def __init__(self) -> None:
        self._turns: list[list[Entry | SpanEntry]] = [[]]  # the first holds what comes before any prompt
        self._follows = [0]  # the turn that each one continues
        self._turn_of: dict[str, int] = {}  # by the event's uuid
        self._is_linked = False  # some event has named an earlier one

    def add(self, event: dict[str, Any], entries: list[Entry | SpanEntry]) -> None:
        parent, latest = event.get("parentUuid") or event.get("logicalParentUuid") or "", len(self._turns) - 1
        turn = self._turn_of.get(parent, latest)
        self._is_linked |= parent in self._turn_of
        if any(isinstance(entry, Entry) and entry.message.role == "user" for entry in entries):
            if self._is_linked and event.get("parentUuid", "") is None:  # the very first prompt was rewound
                turn = 0
            # A message typed while the agent works joins its turn, and one with results goes where they do.
            is_prompt = event.get("type") == "user" and not any(map(_is_result, entries))
            if is_prompt:
                self._follows.append(turn)
                self._turns.append([])
                turn = latest + 1
        self._turns[turn] += entries
        if uuid := event.get("uuid"):
            self._turn_of[uuid] = turn

    def rewound(self) -> list[list[Entry | SpanEntry]]:
        """The turns that the last one does not follow from."""
        kept, turn = {0}, len(self._turns) - 1
        while turn:
            kept.add(turn)
            turn = self._follows[turn]
        return [entries for turn, entries in enumerate(self._turns) if turn not in kept]


def _is_result(entry: Entry | SpanEntry) -> bool:
    return isinstance(entry, Entry) and entry.message.role == "tool"
