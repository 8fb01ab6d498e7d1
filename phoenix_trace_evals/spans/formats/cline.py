"""Cline: the extension's `api_conversation_history.json`, and the `<session>.messages.json` of its SDK and CLI.

In the first, results are mostly user text, under a heading that names the tool.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from ...conventions.chat import ChatMessage, Request
from ...conventions.messages import content_text, from_provider
from ...errors import SourceError
from ...patterns import regex
from ...values import as_text, dig, items_of, leaves, structured
from ..transcript import Entry, Transcript, compaction
from .entries import failed_reply, mapping, micros, request, result, said, split_tagged, total, user_turn
from .run_file import RunFile

_HISTORY = "api_conversation_history.json"
_HEADING = regex(r"\[(\w+)\b.*?\] Result:[ \n]?", re.DOTALL)
_NOT_RUN = regex(r"(?:Skipping tool|Tool) \[(\w+)\b.*?\] (?:was not executed|due to user|was interrupted)", re.DOTALL)
_FAILURES = ("The tool execution failed", "The user denied this operation", "Task was interrupted before this tool")
_NOTICE = regex(
    r"\s*(?:<environment_details>|<task>|<explicit_instructions|<hook_context|\[ERROR\]|\[TASK RESUMPTION\]|\[NOTE\]"
    r"|# (?:TODO LIST|task_progress|Todo List)|The user provided the following feedback|You seem to be having trouble"
    r"|New instructions for task continuation|New message to respond to)"
)
# A tag that is never closed ends the search, which would otherwise start again at each later one.
_USERS_WORDS = regex(r"<(task|feedback|answer|user_message)>(?:(.*)</\1>|.*)", re.DOTALL)
_INTERRUPTED = regex(r"\[Response interrupted by [^\]]{0,300}\]\s*\Z")
_TO_THE_USER = ("attempt_completion", "ask_followup_question", "plan_mode_respond", "plan_mode_response")

_REPLY_PARTS = ("text", "reasoning", "tool", "command", "completion_result", "followup", "plan_mode_respond")

_TOOL = regex(
    r"<(execute_command|read_file|write_to_file|replace_in_file|search_files|list_files|list_code_definition_names"
    r"|browser_action|use_mcp_tool|access_mcp_resource|load_mcp_documentation|ask_followup_question|attempt_completion"
    r"|plan_mode_respond|plan_mode_response|act_mode_respond|new_task|condense|summarize_task|report_bug|new_rule"
    r"|web_fetch|web_search|apply_patch|use_skill|use_subagents|generate_explanation|focus_chain|inspect_site)>"
)
_PARAMETER = regex(r"<(\w+)>")
# A file's text may itself hold the tag that closes it.
_VERBATIM = ("content", "diff")

_SUBAGENT = regex(r'"agent": ?"(subagent|teammate)')
_WRAPPED = regex(r"\s*<(user_input|user_command)\b[^>]*>(.*)</\1>\s*", re.DOTALL)
_STARTS_AGENTS = ("spawn_agent", "team_run_task", "team_spawn_teammate")


@dataclass(slots=True)
class _ApiRequest:
    began: int | None
    shown: int | None  # when the last part of the reply began to show
    usage: dict[str, Any]
    after: int | None  # the index of the history's last message, before the request's own was added
    dropped: Any  # the range of messages that Cline had cut from the context by then
    error: str | None = None


class _ToolOutput(NamedTuple):
    call: Request
    parts: list[str]
    flagged: bool  # as an error, or as never run


def recognises(document: Any) -> bool:
    if isinstance(document, dict):
        return isinstance(document.get("messages"), list) and {"version", "updated_at"} <= document.keys()
    if not (isinstance(document, list) and document and mapping(document[0]).get("role") == "user"):
        return False
    opening = content_text(document[0].get("content"))
    return "<task>" in opening and (opening.startswith("<task>\n") or "<environment_details>" in opening)


def is_first_event(event: dict[str, Any]) -> bool:
    return "ts" in event and event.get("type") in ("say", "ask")


def transcripts(events: Iterable[Any], file: RunFile) -> Iterator[Transcript]:
    """`ui_messages.json`, given by name, stands for its task."""
    history = file.load(file.beside(_HISTORY))
    if not history:
        raise SourceError(f"this is only what Cline showed on screen: the run is in {_HISTORY}, which is not beside it")
    yield _read(history[0], list(events), file)


def transcript(document: Any, file: RunFile) -> Transcript:
    if isinstance(document, dict):
        run = _sdk_run(document)
        if document.get("agent", "lead") == "lead":
            _nest_sdk_agents(run, file)
        return run
    path = (file.beside("ui_messages.json") or file.beside("claude_messages.json")) if file.name == _HISTORY else None
    if path:
        file.claim(path)
    return _read(document, items_of(file.extra(path)), file)


def _read(history: list[Any], shown: list[Any], file: RunFile) -> Transcript:
    run = Transcript("cline")
    requests = _api_requests(shown)
    behind = _by_reply(requests, [at for at, raw in enumerate(history) if raw["role"] == "assistant"])
    models = items_of(dig(file.extra(file.beside("task_metadata.json")), "model_usage"))
    waiting: list[Request] = []
    dropped = None
    for at, raw in enumerate(history):
        if raw["role"] != "assistant":
            time = behind[at + 1].began if at + 1 in behind else micros(raw.get("ts"))
            run.entries += _user_entries(raw.get("content"), waiting, time)
            continue
        if at in behind and behind[at].dropped not in (None, dropped):
            dropped = behind[at].dropped
            run.entries.append(compaction(f"Cline dropped messages {dropped[0]} to {dropped[1]} from the context."))
        reply = _reply(raw, at, behind.get(at), models)
        waiting = list(reply.message.requests)
        run.entries.append(reply)
        for call in waiting:
            if call.tool in ("summarize_task", "condense"):
                run.entries.append(compaction(as_text(dig(structured(call.arguments), "context"))))
    if requests and requests[-1].error and history[-1]["role"] != "assistant":
        run.entries.append(failed_reply(requests[-1].error))
    return run


def _reply(raw: dict[str, Any], at: int, asked: _ApiRequest | None, models: list[Any]) -> Entry:
    message = from_provider(raw)[-1]
    if not message.requests:
        message.text, calls = _split_calls(message.text)
        message.requests = tuple(request(f"call_{at}_{place}", *call) for place, call in enumerate(calls))
    message.text, thought = split_tagged(_INTERRUPTED.sub("", message.text), ["thinking"])
    message.reasoning = message.reasoning or re.sub("</?thinking>", "", thought).strip()
    # Cline stamps a reply when it begins to show, and not when it is complete.
    reply = Entry(message, micros(raw.get("ts")), dig(raw, "modelInfo.modelId"), timed=False)
    if tokens := mapping(dig(raw, "metrics.tokens")):
        reply.cached_tokens, reply.cost = tokens.get("cached"), dig(raw, "metrics.cost")
        reply.prompt_tokens = total(tokens.get("prompt"), reply.cached_tokens)
        reply.completion_tokens = tokens.get("completion")
    if asked:
        usage, reply.time = asked.usage, asked.shown
        if usage.get("tokensIn") or usage.get("tokensOut"):
            reply.prompt_tokens = total(*map(usage.get, ("tokensIn", "cacheReads", "cacheWrites")))
            reply.completion_tokens, reply.cached_tokens = usage.get("tokensOut"), usage.get("cacheReads")
        reply.cost = usage.get("cost", reply.cost)
        if usage.get("cancelReason") == "streaming_failed" and not message.requests:
            reply.error = usage.get("streamingFailedMessage") or "the stream failed"
    if models and not reply.model:
        used = [one for one in models if (micros(one.get("ts")) or 0) <= (reply.time or 0)]
        reply.model = (used or models[:1])[-1].get("model_id")
    return reply


def _user_entries(content: Any, waiting: list[Request], time: int | None) -> list[Entry]:
    results, notices = _results_and_notices(content, waiting)
    entries = []
    for call, parts, flagged in results:
        text = "\n".join(filter(None, parts)).strip()
        # The wait includes the person's approval.
        entries.append(result(call.id, text, time, failed=flagged or text.startswith(_FAILURES), timed=False))
        if (call.tool in _TO_THE_USER or text.startswith("The user denied")) and (own := _users_words(text)):
            notices.insert(0, own[0])
    for text in notices:
        own = None if text.lstrip().startswith("<environment_details>") else _users_words(text)
        if own:
            entries += user_turn(own[2].strip(), (text[: own.start()] + text[own.end() :]).strip(), time)
        elif text.strip():
            entries.append(said("system", text, time))
    return entries


def _results_and_notices(content: Any, waiting: list[Request]) -> tuple[list[_ToolOutput], list[str]]:
    results: list[_ToolOutput] = []
    notices: list[str] = []
    collecting: list[str] | None = None  # the result that further blocks continue
    for block in content if isinstance(content, list) else [{"type": "text", "text": content}]:
        native = block.get("type") == "tool_result"
        text = content_text(block.get("content") if native else [block])
        if not native and text.endswith("</environment_details>") and not _NOTICE.match(text):
            text, tag, details = text.rpartition("<environment_details>")
            notices.append(tag + details)
        heading, not_run = _HEADING.match(text), _NOT_RUN.match(text)
        named = heading or not_run
        is_body = collecting == [""]  # the block before was a bare heading
        call = None
        if native or (named and not is_body) or (collecting is None and not _NOTICE.match(text)):
            call = _take(waiting, block.get("tool_use_id"), named[1] if named else None)
        if call:
            collecting = [text[heading.end() :] if heading else text]
            results.append(_ToolOutput(call, collecting, bool(not_run or block.get("is_error"))))
        elif collecting is not None and (is_body or not _NOTICE.match(text)):
            collecting.append(text)
        else:
            notices.append(text)
    return results, notices


def _take(waiting: list[Request], call_id: str | None, tool: str | None) -> Request | None:
    """Not every heading spells its tool's name, and then order decides."""
    call = min(waiting, key=lambda one: (one.id != call_id, one.tool != tool), default=None)
    if call:
        waiting.remove(call)
    return call


def _users_words(text: str) -> re.Match[str] | None:
    found = _USERS_WORDS.search(text)
    return found if found and found[2] is not None else None


def _api_requests(shown: list[Any]) -> list[_ApiRequest]:
    found: list[_ApiRequest] = []
    for message in shown:
        kind, time = message.get("say") or message.get("ask"), micros(message.get("ts"))
        dropped = message.get("conversationHistoryDeletedRange")
        if kind == "api_req_started":
            usage = mapping(structured(message.get("text")))
            found.append(_ApiRequest(time, time, usage, message.get("conversationHistoryIndex"), dropped))
        elif not found:
            continue
        elif kind == "api_req_finished":
            found[-1].usage |= mapping(structured(message.get("text")))
        elif kind == "api_req_failed":
            found[-1].error = as_text(message.get("text"))
        elif kind in _REPLY_PARTS and message.get("text"):
            found[-1].shown, found[-1].dropped, found[-1].error = time, dropped, None
    return found


def _by_reply(requests: list[_ApiRequest], replies: list[int]) -> dict[int, _ApiRequest]:
    """The request behind each reply, by the reply's index in the history. A request that failed has no reply."""
    if len(requests) != len(replies):
        indexed = {request.after + 2: request for request in requests if request.after is not None}
        if indexed.keys() >= set(replies):
            return indexed
        requests = [request for request in requests if request.usage.get("tokensOut")] or requests
    return dict(zip(replies, requests, strict=False))


def _split_calls(text: str) -> tuple[str, list[tuple[str, dict[str, str]]]]:
    """The text around the calls, and each call's tool and arguments. A call that was never closed stays text."""
    prose, calls, at = [], [], 0
    unclosed = set()
    for found in _TOOL.finditer(text):
        if found.start() < at or found[1] in unclosed:
            continue
        end = text.find(f"</{found[1]}>", found.end())
        if end < 0:
            unclosed.add(found[1])
            continue
        prose.append(text[at : found.start()])
        calls.append((found[1], _arguments(text[found.end() : end])))
        at = end + len(found[0]) + 1
    return "".join(prose) + text[at:], calls


def _arguments(body: str) -> dict[str, str]:
    arguments, at = {}, 0
    while found := _PARAMETER.search(body, at):
        closing = f"</{found[1]}>"
        end = (body.rfind if found[1] in _VERBATIM else body.find)(closing, found.end())
        end = len(body) if end < 0 else end
        value = body[found.end() : end]
        arguments[found[1]] = value.strip("\r\n") if found[1] in _VERBATIM else value.strip()
        at = end + len(closing)
    return arguments


def _sdk_run(document: dict[str, Any]) -> Transcript:
    role = document.get("agent", "lead")
    run = Transcript("cline" if role == "lead" else str(role), session=document.get("sessionId"))
    if document.get("system_prompt"):
        run.entries.append(said("system", document["system_prompt"]))
    for raw in document["messages"]:
        time, kind = micros(raw.get("ts")), dig(raw, "metadata.kind")
        for message in from_provider(raw):
            if kind == "compaction_summary":
                run.entries.append(compaction(message.text, time))
            elif message.role == "assistant":
                run.entries.append(_sdk_reply(message, raw, time))
            elif message.role == "tool":
                run.entries.append(_sdk_result(message, time))
            elif kind or message.text.startswith("[SYSTEM]"):
                run.entries.append(said("system", message.text, time))
            else:
                text = message.text.replace("\n[file]", "")
                wrapped = _WRAPPED.fullmatch(text)
                blocks = raw["content"] if isinstance(raw["content"], list) else []
                attached = [f"{one.get('path')}\n{one.get('content')}" for one in blocks if one.get("type") == "file"]
                run.entries += user_turn(wrapped[2].strip() if wrapped else text, "\n".join(attached), time)
    return run


def _sdk_reply(message: ChatMessage, raw: dict[str, Any], time: int | None) -> Entry:
    metrics = mapping(raw.get("metrics"))
    # Its input count includes the cached tokens.
    reply = Entry(message, time, dig(raw, "modelInfo.id"), metrics.get("inputTokens"), metrics.get("outputTokens"))
    reply.cached_tokens, reply.cost = metrics.get("cacheReadTokens"), metrics.get("cost")
    return reply


def _sdk_result(message: ChatMessage, time: int | None) -> Entry:
    """A tool reports on each file or command that it was given."""
    reports = structured(message.text)
    reports = reports if isinstance(reports, list) else [reports]
    failed = message.is_error or (bool(reports) and all(mapping(one).get("success") is False for one in reports))
    # The log does not show whether a person had to approve the call.
    return result(message.call_id, message.text, time, failed=failed, timed=False)


def _nest_sdk_agents(run: Transcript, file: RunFile) -> None:
    """A subagent's file does not name the call that started it, but its task is one of that call's arguments."""
    starts = {
        value.strip(): (entry, call.id)
        for entry, call in run.calls
        if call.tool in _STARTS_AGENTS
        for _, value in leaves(structured(call.arguments))
        if isinstance(value, str)
    }
    if not starts:
        return
    by_role = file.index("*.messages.json*", _SUBAGENT)
    for path in sorted(path for paths in by_role.values() for path in paths):
        document = mapping(file.extra(path))
        subagent = _sdk_run(document) if recognises(document) else None
        if subagent and subagent.task.strip() in starts and file.claim(path):
            reply, call_id = starts[subagent.task.strip()]
            reply.nest(call_id, subagent)
