"""The events of one Claude Code agent, main or sub, as a transcript."""

import re
from typing import Any

from ...conventions.chat import ChatMessage, Request
from ...conventions.messages import content_text, from_provider
from ...conventions.messages.anthropic import without_hosted
from ...patterns import regex
from ...values import structured
from ..transcript import Entry, SpanEntry, Transcript, compaction
from .entries import SplitReplies, count_tokens, failed_reply, mapping, micros, result, said, split_tagged, user_turn

_EXIT_CODE = regex(r"Exit code (\d+)")
# The log does not show a wait for approval, so a wait is the tool's own only where none can have been asked for.
_NEVER_ASK = {"Read", "Glob", "Grep", "LS", "TodoWrite", "TodoRead", "BashOutput", "TaskOutput", "ToolSearch"}
_ALWAYS_ASK = {"AskUserQuestion", "ExitPlanMode", "EnterPlanMode"}

_LOCAL_OUTPUT = ("<local-command-stdout>", "<local-command-stderr>")
# The prompt of the subagents that Claude Code starts by itself, to fill the cache.
WARM_UP = "Warmup"

_INJECTED = (
    "system-reminder",
    "task-notification",
    "local-command-caveat",
    "local-command-stdout",
    "local-command-stderr",
    "bash-input",
    "bash-stdout",
    "bash-stderr",
    "bash-notification",
    "ide_opened_file",
    "ide_selection",
    "ide_diagnostics",
    "user-prompt-submit-hook",
    "user-memory-input",
)
_NOTICES = (
    "Caveat: The messages below",
    "[Request interrupted by user",
    "Stop hook feedback:",
    "Base directory for this skill:",
    "<task-notification>",
)
_SUMMARY = "This session is being continued from a previous conversation"
_COMMAND = regex(r"<command-name>([^<]*)</command-name>")
_ARGUMENTS = regex(r"\A(?>.*?<command-args>)(.*)</command-args>", re.DOTALL)
_LOCAL_COMMANDS = {"/clear", "/compact", "/exit", "/model", "/resume", "/login", "/config", "/cost", "/context"}


class Thread:
    def __init__(self, name: str) -> None:
        self.run = Transcript(name)
        self.calls: dict[str, tuple[Entry, Request]] = {}
        self.agents: dict[str, str] = {}  # the call that started each subagent
        self._waiting: set[str] = set()
        self._replies: dict[str, Entry] = {}
        self._split = SplitReplies()
        self._withdrawn: dict[int, Request] = {}  # by identity, since the second try has the same call id
        self._broken_off: set[int] = set()  # the replies that went no further after that
        self._boundary: SpanEntry | None = None
        self._asks = True

    def add(self, event: dict[str, Any]) -> None:
        time = micros(event.get("timestamp"))
        kind, subtype = event.get("type"), event.get("subtype")
        if "permissionMode" in event:
            self._asks = event["permissionMode"] != "bypassPermissions"
        if kind == "assistant":
            self._reply(event, time)
        elif kind == "user":
            self._user(event, time)
        elif kind == "result":
            self._end(event)
        elif subtype == "compact_boundary":
            self._boundary = compaction("", time)
            self._boundary.timed = False
            self.run.entries.append(self._boundary)
        elif subtype == "local_command":
            self._mark_local_command(content_text(event.get("content")))
        elif (attached := mapping(event.get("attachment"))).get("type") == "queued_command":
            self.run.entries += user_entries(content_text(attached.get("prompt")), time)
        elif (agent := mapping(event.get("data")).get("agentId")) and event.get("parentToolUseID"):
            self.agents.setdefault(agent, event["parentToolUseID"])

    def finished(self) -> Transcript:
        self._split.join()
        for entry in self.run.said if self._withdrawn else ():
            message = entry.message
            message.requests = tuple(call for call in message.requests if id(call) not in self._withdrawn)
            if message.requests or entry.prompt_tokens:
                self._broken_off.discard(id(entry))
        self.run.entries = [entry for entry in self.run.entries if id(entry) not in self._broken_off]
        # Each part of a reply is a line of its own, so a log that is saved in the middle of one can end in a thought.
        last = self._last("assistant")
        if last and last.message.reasoning and not (last.finish_reason or last.message.text or last.message.requests):
            self.run.entries.pop()
        return self.run

    def _last(self, role: str) -> Entry | None:
        """The latest entry, if it is a message of that role."""
        last = self.run.entries[-1] if self.run.entries else None
        return last if isinstance(last, Entry) and last.message.role == role else None

    def _reply(self, event: dict[str, Any], time: int | None) -> None:
        raw = event["message"]
        piece = from_provider({"role": "assistant", "content": without_hosted(raw.get("content"))})[-1]
        if event.get("isApiErrorMessage") or event.get("error"):
            self.run.entries.append(failed_reply(piece.text, time))
            return
        if raw.get("model") == "<synthetic>":
            return
        self._boundary = None
        for call in piece.requests:
            if call.id in self._waiting:
                self._withdraw(*self.calls[call.id])
        reply = self._replies.get(raw.get("id"))
        if reply is None:
            reply = Entry(piece, time, raw.get("model"))
            self.run.entries.append(reply)
            if raw.get("id"):
                self._replies[raw["id"]] = reply
        else:
            self._split.add(reply, piece)
            self._broken_off.discard(id(reply))
            if reply is self.run.entries[-1]:
                reply.time = time
        # Each line of a reply repeats its usage, and the last has the final count.
        count_tokens(reply, raw.get("usage"))
        reply.finish_reason = raw.get("stop_reason") or reply.finish_reason
        reply.cost = event.get("costUSD", reply.cost)
        for call in piece.requests:
            self.calls[call.id] = reply, call
            self._waiting.add(call.id)

    def _withdraw(self, reply: Entry, call: Request) -> None:
        """When a stream breaks, Claude Code asks again. Both tries are printed, and only the second is run."""
        self._withdrawn[id(call)] = call
        self._broken_off.add(id(reply))

    def _user(self, event: dict[str, Any], time: int | None) -> None:
        for message in from_provider(event["message"] | {"role": "user"}):
            if message.role == "tool":
                self._result(message, mapping(event.get("toolUseResult") or event.get("tool_use_result")), time)
            elif event.get("isCompactSummary"):
                self._add_user_entries([compaction(message.text, time)])
            elif event.get("isMeta"):
                self._add_user_entries([said("system", message.text, time)])
            else:
                self._mark_local_command(message.text)
                self._add_user_entries(user_entries(message.text, time))

    def _add_user_entries(self, entries: list[Entry] | list[SpanEntry]) -> None:
        for entry in entries:
            if isinstance(entry, SpanEntry):
                entry.timed = False
                if self._boundary:  # the summary follows the boundary that announced it
                    self._boundary.attributes, self._boundary = entry.attributes, None
                    continue
            self.run.entries.append(entry)

    def _mark_local_command(self, text: str) -> None:
        """A slash command that printed something ran in the terminal, and asked the model for nothing."""
        if text.startswith(_LOCAL_OUTPUT) and (last := self._last("user")) and last.message.text.startswith("/"):
            last.message.role = "system"

    def _result(self, message: ChatMessage, detail: dict[str, Any], time: int | None) -> None:
        code = _EXIT_CODE.match(message.text) if message.is_error else None
        entry = result(message.call_id, message.text, time, failed=message.is_error, exit_code=code and int(code[1]))
        tool = self.calls[message.call_id][1].tool if message.call_id in self.calls else ""
        entry.timed = tool in _NEVER_ASK or not (self._asks or tool in _ALWAYS_ASK)
        entry.cut = entry.cut or detail.get("truncated") is True
        if isinstance(measured := detail.get("durationMs", detail.get("totalDurationMs")), int | float):
            entry.seconds = measured / 1e3
        if detail.get("agentId"):
            self.agents.setdefault(detail["agentId"], message.call_id)
        self._waiting.discard(message.call_id)
        self.run.entries.append(entry)

    def _end(self, event: dict[str, Any]) -> None:
        self.run.cost = event.get("total_cost_usd", event.get("cost_usd"))
        stopped = str(event.get("subtype")).startswith("error")
        self.run.error = event["subtype"] if stopped else None
        # An empty reply is printed nowhere else, and `--output-format json` prints only this event.
        if isinstance(text := event.get("result"), str) and not stopped and not self._last("assistant"):
            self.run.entries.append(failed_reply(text) if event.get("is_error") else said("assistant", text))


def user_entries(text: str, time: int | None) -> list[Entry] | list[SpanEntry]:
    """A user message, with what Claude Code itself wrote into it set apart."""
    if text.startswith(_SUMMARY):
        return [compaction(text, time)]
    if text.startswith(_NOTICES):
        return [said("system", text, time)]
    if text.startswith("<command-") and (command := _COMMAND.search(text)):
        arguments = _ARGUMENTS.search(text)
        typed = f"{command[1]} {arguments[1] if arguments else ''}".strip()
        return [said("system" if command[1] in _LOCAL_COMMANDS else "user", typed, time)]
    return user_turn(*split_tagged(text, _INJECTED), time)


def task_given(call: Request) -> str | None:
    """The prompt of a call that starts a subagent. None for any other call."""
    return str(mapping(structured(call.arguments)).get("prompt")).strip() if call.tool in ("Task", "Agent") else None
