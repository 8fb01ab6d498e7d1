"""OpenHands: a list of events, a folder with a file for each, or a benchmark's `output.jsonl`.

Before version 1, events are actions, and observations that name them as their `cause`. Since then, and in its agent
SDK, they have a `kind`.
"""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from ...conventions.chat import ChatMessage, Request
from ...conventions.messages import content_text, from_provider
from ...errors import SourceError
from ...values import as_text, dig, items_of
from ..transcript import Entry, Transcript, compaction
from .entries import (
    SplitReplies,
    as_int,
    count_tokens,
    first_choice,
    mapping,
    micros,
    request,
    result,
    said,
    total,
    without_none,
)
from .run_file import RunFile

_EVENT_FILE = re.compile(r"(?:event[-_])?(\d+)(?:[-_][\w-]+)?\.json(?:\.gz)?")
_LISTS = ("history", "trajectory", "events", "items")
# What the benchmark harness answers in the user's place.
_NUDGES = ("Please continue working on the task on whatever approach", "Please continue on whatever approach")
# For an action that was not a function call: the tool that does the same, and the arguments that the model chose.
_TOOLS = {
    "run": ("execute_bash", ("command",)),
    "run_ipython": ("execute_ipython_cell", ("code",)),
    "read": ("read", ("path",)),
    "write": ("write", ("path", "content")),
    "edit": ("edit", ("path", "command", "content", "file_text", "old_str", "new_str", "insert_line")),
    "think": ("think", ("thought",)),
}
_BOOKKEEPING = ("null", "change_agent_state", "recall", "condensation_request", "initialize", "start")
_FAILURES = ("error", "user_rejected")


def is_first_event(event: dict[str, Any]) -> bool:
    if "source" not in event:
        return False
    return ("timestamp" in event and "kind" in event) or (
        ("action" in event and "args" in event) or ("observation" in event and "extras" in event)
    )


def transcripts(events: Iterable[Any], file: RunFile) -> Iterator[Transcript]:
    listed = list(events)
    state = None
    if len(listed) == 1 and _EVENT_FILE.fullmatch(file.path.name):
        listed = _from_folder(file)
        saved = file.path.absolute().parent.parent / "base_state.json"
        state = file.extra(saved) if saved.is_file() else None
    yield _read(listed, mapping(state))


def recognises(document: Any) -> bool:
    events = _events(document) if isinstance(document, dict) else None
    # A benchmark's instance that failed to start has no history.
    return (
        is_first_event(mapping(events[0]))
        if events
        else {"instance_id", "history", "test_result"} <= mapping(document).keys()
    )


def transcript(document: Any, file: RunFile) -> Transcript:
    metrics = mapping(document.get("metrics"))
    run = _read(_events(document), {"stats": {"usage_to_metrics": {"agent": metrics}}})
    passed = dig(document, "report.resolved")
    passed = dig(document, "test_result.report.resolved") if passed is None else passed
    run.metadata = without_none(task_id=document.get("instance_id"), passed=passed)
    run.cost = metrics.get("accumulated_cost") or run.cost
    run.error = document.get("error") or run.error
    return run


def _events(document: dict[str, Any]) -> list[Any]:
    """The oldest histories are pairs of an action and its observation."""
    listed: list[Any] = next((document[key] for key in _LISTS if isinstance(document.get(key), list)), [])
    return [event for item in listed for event in (item if isinstance(item, list) else [item])]


def _read(events: list[Any], state: dict[str, Any]) -> Transcript:
    return _read_v1(events, state) if events and "kind" in events[0] else _read_v0(events)


def _from_folder(file: RunFile) -> list[Any]:
    numbered: list[tuple[int, Path]] = sorted(
        (int(found[1]), path) for path in file.matching("*.json*") if (found := _EVENT_FILE.fullmatch(path.name))
    )
    for _, path in numbered:
        file.claim(path)
    events = []
    for _, path in numbered:
        try:
            events += file.read(path)
        except SourceError as error:
            if path != numbered[-1][1] or "EOF" not in str(error):
                raise
            file.notes.append(f"{path.name} is only half written, so the run was read up to there")
    # An exported conversation numbers its files, but not always in the order of their events.
    return sorted(events, key=lambda event: event["timestamp"]) if "event_" in file.name else events


def _user_entry(text: str, time: int | None) -> Entry:
    return said("system" if text.startswith(_NUDGES) else "user", text, time)


def _exit_code(code: Any) -> int | None:
    """-1 stands for a command that is still running."""
    return None if as_int(code) == -1 else as_int(code)


def _read_v0(events: list[Any]) -> Transcript:
    agents = [_Agent("openhands")]
    for event in events:
        if event.get("observation") == "delegate" and len(agents) > 1:
            agents.pop()
        agent = agents[-1]
        time = micros(event.get("timestamp"))
        if "action" not in event:
            agent.observe(event, time)
        elif (asked := agent.act(event, time)) and event["action"] == "delegate":
            # A delegate's events follow in the same stream, up to the observation that ends it.
            agents.append(_Agent(dig(event, "args.agent") or "delegate"))
            reply, call_id = asked
            reply.nest(call_id, agents[-1].run)
        if cost := dig(event, "llm_metrics.accumulated_cost"):
            agents[0].run.cost = cost
    return agents[0].run


class _Agent:
    def __init__(self, name: str) -> None:
        self.run = Transcript(name)
        self._calls: dict[Any, str] = {}  # by the action's id
        self._waiting: dict[str, Entry] = {}
        self._confirmed: set[str] = set()
        self._response: tuple[Any, Entry] | None = None
        self._latest = ""

    def act(self, event: dict[str, Any], time: int | None) -> tuple[Entry, str] | None:
        """Returns the reply and the call's id, if the action is a call."""
        action, args, entries = event["action"], mapping(event.get("args")), self.run.entries
        text = as_text(args.get("content"))
        if action == "system":
            self.run.tools = items_of(args.get("tools"))
            entries.append(said("system", text))
        elif action == "condensation":
            entries.append(compaction(as_text(args.get("summary")), time))
        elif action == "message":
            self.run.error = None
            entries.append(_user_entry(text, time) if event.get("source") == "user" else said("assistant", text, time))
        elif action not in _BOOKKEEPING and event.get("source") == "agent":
            return self._call(event, args, time)
        return None

    def _call(self, event: dict[str, Any], args: dict[str, Any], time: int | None) -> tuple[Entry, str]:
        about = mapping(event.get("tool_call_metadata"))
        confirmation = args.get("confirmation_state", args.get("is_confirmed"))
        call_id = about.get("tool_call_id") or f"action_{event.get('id')}"
        if not about and self._latest in self._confirmed and self._latest in self._waiting:
            call_id = self._latest
        self._calls[event.get("id")] = self._latest = call_id
        if call_id in self._confirmed and call_id in self._waiting:  # logged again, with the person's answer
            return self._waiting[call_id], call_id
        if confirmation == "awaiting_confirmation":
            self._confirmed.add(call_id)
        response = mapping(about.get("model_response"))
        choice = first_choice(response)
        whole = next(iter(from_provider(choice.get("message"))), ChatMessage("assistant"))
        call = next((one for one in whole.requests if one.id == call_id), None) or _request(call_id, event, args)
        if self._response and response.get("id") == self._response[0] and about.get("total_calls_in_response") != 1:
            reply = self._response[1]
            reply.message.requests += (call,)
        else:
            text = whole.text if choice or event["action"] in ("think", "finish") else as_text(args.get("thought"))
            reply = Entry(
                ChatMessage("assistant", text, (call,), reasoning=whole.reasoning), time, response.get("model")
            )
            reply.finish_reason = choice.get("finish_reason")
            count_tokens(reply, response.get("usage"))
            self.run.entries.append(reply)
            self._response = (response["id"], reply) if response.get("id") else None
        self._waiting[call_id] = reply
        return reply, call_id

    def observe(self, event: dict[str, Any], time: int | None) -> None:
        kind, extras = event.get("observation"), mapping(event.get("extras"))
        text = as_text(extras.get("formatted_output_and_error") or event.get("content"))
        if kind == "agent_state_changed" and extras.get("agent_state") == "error":
            self.run.error = extras.get("reason") or "the agent stopped with an error"
        if kind in ("null", "agent_state_changed"):
            return
        call_id = self._calls.get(event.get("cause")) or dig(event, "tool_call_metadata.tool_call_id")
        if call_id is None and event.get("cause") is None and kind != "recall":
            call_id = self._latest
        if self._waiting.pop(call_id, None) is None:
            self.run.entries.append(said("system", text or as_text(extras), time))
            return
        code = mapping(extras.get("metadata")).get("exit_code", extras.get("exit_code"))
        failed = kind in _FAILURES or extras.get("error") is True
        text = text or as_text(extras.get("outputs"))
        timed = call_id not in self._confirmed
        self.run.entries.append(result(call_id, text, time, failed=failed, exit_code=_exit_code(code), timed=timed))


def _request(call_id: str, event: dict[str, Any], args: dict[str, Any]) -> Request:
    action = event["action"]
    if action == "finish":
        words = args.get("final_thought") or args.get("thought") or dig(args, "outputs.content")
        return request(call_id, action, without_none(message=words or None))
    tool, keys = _TOOLS.get(action, (action, tuple(key for key in args if key != "thought")))
    return request(
        call_id, dig(event, "tool_call_metadata.function_name") or tool, without_none(**{k: args.get(k) for k in keys})
    )


def _read_v1(events: list[Any], state: dict[str, Any]) -> Transcript:
    """`state` is the conversation's `base_state.json`, which has the usage that its events lack."""
    run = Transcript("openhands", session=state.get("id"))
    replies: dict[str, Entry] = {}
    split = SplitReplies()
    stats = state.get("stats")
    asks = dig(state, "confirmation_policy.kind") not in (None, "NeverConfirm")
    waited = False
    for event in {event.get("id") or place: event for place, event in enumerate(events)}.values():
        kind, time = event.get("kind"), micros(event.get("timestamp"))
        if kind == "SystemPromptEvent":
            run.entries.append(said("system", content_text([event["system_prompt"]])))
        elif kind == "MessageEvent" and event.get("source") != "agent":
            text = content_text(event["llm_message"].get("content"))
            if added := content_text(event.get("extended_content") or None):
                run.entries.append(said("system", added))
            run.entries.append(_user_entry(text, time) if event.get("source") == "user" else said("system", text, time))
            run.error = None
        elif kind in ("MessageEvent", "ActionEvent"):
            piece, response = _piece(event), event.get("llm_response_id")
            if response in replies and replies[response] is run.entries[-1]:
                split.add(replies[response], piece)
            else:
                run.entries.append(reply := Entry(piece, time, dig(state, "agent.llm.model")))
                replies[response or ""] = reply
        elif kind in ("ObservationEvent", "AgentErrorEvent", "UserRejectObservation"):
            run.entries.append(outcome := _result(event, time))
            outcome.timed, waited = not (asks or waited or kind == "UserRejectObservation"), False
        elif kind == "Condensation":
            run.entries.append(compaction(as_text(event.get("summary")), time))
        elif kind == "ConversationErrorEvent":
            run.error = f"{event.get('code')}: {event.get('detail')}"
        elif kind == "ConversationStateUpdateEvent":
            waited = waited or event.get("value") == "waiting_for_confirmation"
            stats = event["value"] if event.get("key") == "stats" and not state else stats
    split.join()
    _count(run, replies, mapping(dig(stats, "usage_to_metrics")))
    return run


def _piece(event: dict[str, Any]) -> ChatMessage:
    if event["kind"] == "MessageEvent":
        return from_provider(event["llm_message"])[-1]
    call = mapping(event.get("tool_call"))
    arguments = mapping(call.get("function") or call).get("arguments")
    if arguments is None:
        arguments = {key: value for key, value in mapping(event.get("action")).items() if key != "kind"}
    text, thought = content_text(event.get("thought") or None), as_text(event.get("reasoning_content"))
    if text.startswith("<think>") and "</think>" in text:
        inline, _, text = text.removeprefix("<think>").partition("</think>")
        thought = thought or inline
    asked = request(event.get("tool_call_id"), event["tool_name"], arguments)
    return ChatMessage("assistant", text.strip(), (asked,), reasoning=thought)


def _result(event: dict[str, Any], time: int | None) -> Entry:
    if event["kind"] != "ObservationEvent":
        text = as_text(event.get("error") or event.get("rejection_reason"))
        return result(event.get("tool_call_id"), text, time, failed=True)
    seen = event["observation"]
    text = content_text(seen.get("content") or seen.get("output") or seen.get("error") or None)
    text = f"{dig(seen, 'metadata.prefix') or ''}{text}{dig(seen, 'metadata.suffix') or ''}"
    failed = bool(seen.get("is_error") or seen.get("error"))
    return result(event.get("tool_call_id"), text, time, failed=failed, exit_code=_exit_code(seen.get("exit_code")))


def _count(run: Transcript, replies: dict[str, Entry], by_purpose: dict[str, Any]) -> None:
    for metrics in by_purpose.values():
        run.cost = (run.cost or 0) + (metrics.get("accumulated_cost") or 0)
        used = mapping(metrics.get("accumulated_token_usage"))
        run.tokens = total(run.tokens, used.get("prompt_tokens"), used.get("completion_tokens"))
        for usage in items_of(metrics.get("token_usages")):
            if usage.get("response_id") and (reply := replies.get(usage["response_id"])):
                reply.prompt_tokens = usage.get("prompt_tokens")
                reply.completion_tokens = usage.get("completion_tokens")
                reply.cached_tokens, reply.model = usage.get("cache_read_tokens"), usage.get("model") or reply.model
