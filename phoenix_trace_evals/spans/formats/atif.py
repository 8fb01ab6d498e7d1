"""The Agent Trajectory Interchange Format, versions 1.0 to 1.8."""

import re
from typing import Any

from ...conventions.chat import ChatMessage, Request
from ...conventions.messages import content_text
from ...errors import SourceError
from ...patterns import regex
from ...privacy import quote
from ...values import dig, items_of, structured
from ..transcript import Entry, SpanEntry, Transcript, compaction
from . import claude_thread
from .entries import SplitReplies, mapping, micros, request, result, said, split_between, total, user_turn, without_none
from .run_file import RunFile

_SESSION = regex(r'\A(?=.*?"ATIF-v).*?"session_id": ?"([^"]+)"', re.DOTALL)
_COMPACTED = regex(r"context (?:summari[sz]ation|compaction)", re.IGNORECASE)

# What Harbor's converters put in a file that the agent never said or saw, by the agent's name.
_CAPTIONS = {
    "claude-code": regex(r"Executed \S+(?: \S+)?\Z"),
    "codex": regex(r"Executed \S+(?: \S+)?\Z"),
    "openhands": regex(
        r"I edited the file |Running command: |Reading file: |Running Python code interactively: |I am thinking\.\.\."
        r"|All done! What's next on the agenda\?"
    ),
}
_PROMPTS = {
    "terminus": ("Task Description:", "Current terminal state:"),
    "mini-swe-agent": ("Please solve this issue:", "You can execute bash commands"),
}
_CODEX_CONTEXT = ("<environment_context>", "<user_instructions>", "# AGENTS.md instructions")


def recognises(document: Any) -> bool:
    return isinstance(document, dict) and str(document.get("schema_version")).startswith("ATIF")


def transcript(document: Any, file: RunFile) -> Transcript:
    return _Trajectory(document, file, {}).read()


def bundled(document: Any, file: RunFile) -> list[Transcript] | None:
    """The runs in an object whose values are trajectories, some of them subagents of others. None if it is not one."""
    if not (isinstance(document, dict) and document and all(map(recognises, document.values()))):
        return None
    unread = _by_id(document.values())
    referenced = {
        _id(reference)
        for trajectory in document.values()
        for step in trajectory["steps"]
        for observation in _results(step)
        for reference in observation.get("subagent_trajectory_ref") or ()
    }
    roots = [one for one in document.values() if _id(one) not in referenced] or list(document.values())[:1]
    return [_Trajectory(root, file, unread).read() for root in roots]


def _id(holder: dict[str, Any]) -> Any:
    return holder.get("trajectory_id") or holder.get("session_id")


def _by_id(trajectories: Any) -> dict[str, Any]:
    return {_id(trajectory): trajectory for trajectory in trajectories or ()}


def _results(step: dict[str, Any]) -> list[dict[str, Any]]:
    return (step.get("observation") or {}).get("results") or []


class _Trajectory:
    def __init__(self, document: dict[str, Any], file: RunFile, embedded: dict[str, Any]) -> None:
        self._document = document
        self._file = file
        self._embedded = embedded
        self._agent = mapping(document.get("agent"))
        self._name = str(self._agent.get("name") or "agent")
        self._run = Transcript(self._name, tools=self._agent.get("tool_definitions") or [])
        self._split = SplitReplies()
        self._reply: Entry | None = None  # of the step before

    def read(self) -> Transcript:
        run, part = self._run, self._document
        extra = mapping(part.get("extra"))
        run.session = part.get("session_id")
        run.metadata = without_none(task_id=extra.get("task_id"), passed=extra.get("passed"))
        run.metadata |= mapping(extra.get("metadata") or part.get("metadata"))
        while part:
            if not isinstance(part.get("steps"), list):
                raise SourceError("an ATIF trajectory needs a list of steps")
            self._embedded |= _by_id(part.get("subagent_trajectories"))
            self._steps(part["steps"], continued=part is not self._document)
            totals = mapping(part.get("final_metrics"))
            run.cost = totals.get("total_cost_usd")
            run.tokens = total(totals.get("total_prompt_tokens"), totals.get("total_completion_tokens"))
            part = self._continuation(part)
        return run

    def _continuation(self, part: dict[str, Any]) -> dict[str, Any]:
        if not part.get("continued_trajectory_ref"):
            return {}
        session, _, number = str(part.get("session_id")).partition("-cont-")
        following = f"{session}-cont-{int(number) + 1 if number.isdecimal() else 1}"
        return self._load(part["continued_trajectory_ref"], following)

    def _load(self, path: str | None, session: str | None) -> dict[str, Any]:
        """A file that was renamed is still known by its session id."""
        file = self._file
        found = file.beside(path) if path else None
        if found is None and len(named := file.index("*.json*", _SESSION).get(session or "", [])) == 1:
            found = named[0]
        document = next(iter(file.load(found)), None)
        if not recognises(document):
            file.notes.append(f"read without the trajectory {path or session!r}, which is not in its folder")
            return {}
        return mapping(document)

    def _subagents(self, observation: dict[str, Any]) -> list[Transcript]:
        found = []
        for reference in observation.get("subagent_trajectory_ref") or ():
            document = self._embedded.pop(_id(reference), None)
            if document := document or self._load(reference.get("trajectory_path"), _id(reference)):
                found.append(_Trajectory(document, self._file, self._embedded).read())
        return found

    def _steps(self, steps: list[Any], *, continued: bool) -> None:
        entries = self._run.entries
        chains: list[list[Any]] = []
        if self._name == "claude-code":
            steps, chains = _split_sidechains(_in_order(steps))
        for step in steps:
            step["source"] = step["source"].strip().lower()
        has_task = continued or any(s.get("source") == "user" and not s.get("is_copied_context") for s in steps)
        for step in steps:
            source, time = step["source"], micros(step.get("timestamp"))
            text = _text(step.get("message"))
            if step.get("is_copied_context") and (has_task or source != "user"):
                continue
            if source in ("agent", "assistant"):
                self._agent_step(step, text, time, last=step is steps[-1])
                continue
            if step.get("tool_calls") and source not in ("user", "system"):
                raise SourceError(
                    f"a step with tool calls has the source {quote(source, 40)!r}, where ATIF has 'agent'"
                )
            self._reply = None
            if source == "user" and not (self._name.startswith("terminus") and has_task and entries):
                has_task = True
                entries += _user_entries(self._name, text, time)
            else:  # after its task, all that Terminus is told as the user comes from its own harness
                self._system_step(step, text, time)
        self._split.join()
        if chains:
            self._nest_sidechains(chains)

    def _system_step(self, step: dict[str, Any], text: str, time: int | None) -> None:
        observations = _results(step)
        shown = "\n".join(filter(None, (_text(observation.get("content")) for observation in observations)))
        subagents = [subagent for observation in observations for subagent in self._subagents(observation)]
        if dig(step, "extra.context_management") or (step["source"] == "system" and _COMPACTED.search(text[:60])):
            chain = compaction(shown or text, time)
            chain.timed, chain.subagents = False, subagents
            self._run.entries.append(chain)
            return
        self._run.entries.append(said("system", f"{text}\n{shown}".strip(), time))
        self._add_uncalled_subagents(subagents)

    def _add_uncalled_subagents(self, subagents: list[Transcript]) -> None:
        if subagents:
            self._run.entries.append(SpanEntry("subagents", "CHAIN", subagents=subagents))

    def _agent_step(self, step: dict[str, Any], text: str, time: int | None, *, last: bool) -> None:
        calls = tuple(map(_request, step.get("tool_calls") or ()))
        metrics = step.get("metrics") or {}
        captioned = bool(calls) and self._name in _CAPTIONS and _CAPTIONS[self._name].match(text)
        message = ChatMessage(
            "assistant", "" if captioned else text, calls, reasoning=step.get("reasoning_content") or ""
        )
        if not calls and self._name.startswith("terminus"):
            _unpack_terminus(message, len(self._run.entries))
        counted = metrics.get("prompt_tokens") or metrics.get("completion_tokens")
        if not (last or counted or text or calls or message.reasoning or _results(step)):
            return  # a reply that broke off before it began
        reply = self._reply
        # Claude Code's converter gives each call of one reply a step of its own.
        is_lone_call = self._name == "claude-code" and captioned and not metrics
        if reply and is_lone_call and (reply.time == time or _results(step)):
            self._split.add(reply, ChatMessage("assistant", "", calls))
        else:
            reply = self._reply = self._new_reply(step, message, time)
            reply.scripted = step.get("llm_call_count") == 0 and bool(calls)
            self._run.entries.append(reply)
        self._observe(step, reply, [call.id for call in message.requests])

    def _new_reply(self, step: dict[str, Any], message: ChatMessage, time: int | None) -> Entry:
        metrics = step.get("metrics") or {}
        # One time stands for the reply and its calls together, so it is the duration of neither.
        reply = Entry(message, time, step.get("model_name") or self._agent.get("model_name"), timed=False)
        reply.finish_reason, reply.cost = mapping(step.get("extra")).get("stop_reason"), metrics.get("cost_usd")
        prompt, completion = metrics.get("prompt_tokens"), metrics.get("completion_tokens")
        if prompt or completion:
            reply.prompt_tokens, reply.completion_tokens = prompt, completion
            reply.cached_tokens = metrics.get("cached_tokens")
        return reply

    def _observe(self, step: dict[str, Any], reply: Entry, call_ids: list[str]) -> None:
        entries, observations = self._run.entries, _results(step)
        named = {observation.get("source_call_id") for observation in observations}
        free = [call_id for call_id in call_ids if not call_id or call_id not in named]
        # A terminal shows one screen for all of a step's commands. It goes to the last of them.
        if len(observations) == 1 and not observations[0].get("source_call_id"):
            entries += [result(call_id, "") for call_id in free[:-1]]
            free = free[-1:]
        for observation in observations:
            call_id = observation.get("source_call_id") or (free.pop(0) if free else None)
            subagents = self._subagents(observation) if observation.get("subagent_trajectory_ref") else []
            if call_id is None:
                entries.append(said("system", _text(observation.get("content"))))
                self._add_uncalled_subagents(subagents)
                continue
            entries.append(_result(call_id, observation, mapping(step.get("extra")) if len(observations) == 1 else {}))
            for subagent in subagents:
                reply.nest(call_id, subagent)

    def _nest_sidechains(self, chains: list[list[Any]]) -> None:
        tasks = ((entry, call.id, claude_thread.task_given(call)) for entry, call in self._run.calls)
        starts = [start for start in tasks if start[2] is not None]
        for chain in chains:
            run = _Trajectory({"agent": self._agent, "steps": chain}, self._file, {}).read()
            run.name, run.tools = "subagent", []
            if starts:
                at = next((at for at, start in enumerate(starts) if start[2] == run.task), 0)
                reply, call_id, _ = starts.pop(at) if len(starts) > 1 else starts[0]
                reply.nest(call_id, run)
            else:
                self._file.notes.append("passed over a subagent that no call in the trajectory started")


def _text(content: Any) -> str:
    """A message or a result is text, or a list of parts. A picture or a recording is only a path."""
    if isinstance(content, list) and any(mapping(part).get("type") == "audio" for part in content):
        content = [{"type": "text", "text": "[audio]"} if part.get("type") == "audio" else part for part in content]
    return content_text(content)


def _request(call: dict[str, Any]) -> Request:
    return request(call.get("tool_call_id"), call["function_name"], call.get("arguments"))


def _result(call_id: str, observation: dict[str, Any], step_extra: dict[str, Any]) -> Entry:
    """ATIF has no error flag or exit code, so converters keep them in `extra`."""
    if not (step_extra or observation.get("extra")):
        return result(call_id, _text(observation.get("content")))
    extra = step_extra | mapping(observation.get("extra"))
    detail = mapping(extra.get("tool_result_metadata") or extra.get("tool_metadata"))
    # Claude Code's converter adds its own notes to the content, and keeps what the agent saw here.
    seen = mapping(detail.get("raw_tool_result")) or observation
    failed = True in (extra.get("tool_result_is_error"), extra.get("is_error"), seen.get("is_error"))
    exit_code = extra.get("exit_code", extra.get("returncode", detail.get("exit_code")))
    return result(call_id, _text(seen.get("content")), failed=failed, exit_code=exit_code)


def _user_entries(agent: str, text: str, time: int | None) -> list[Entry] | list[SpanEntry]:
    if agent == "claude-code":
        return claude_thread.user_entries(text, time)
    if agent == "codex" and text.startswith(_CODEX_CONTEXT):
        return user_turn("", text, time)
    for name, phrases in _PROMPTS.items():
        if agent.startswith(name):
            return user_turn(*split_between(text, *phrases), time)
    return user_turn(text, "", time)


def _unpack_terminus(reply: ChatMessage, step_id: Any) -> None:
    """With `raw_content`, Terminus leaves its commands in the JSON that the model wrote."""
    plan = mapping(structured(reply.text))
    if "commands" in plan:
        calls = [("bash_command", command) for command in items_of(plan["commands"])]
        calls += [("mark_task_complete", {})] if plan.get("task_complete") else []
        reply.requests = tuple(request(f"call_{step_id}_{place}", *call) for place, call in enumerate(calls))
        reply.text = f"Analysis: {plan.get('analysis', '')}\nPlan: {plan.get('plan', '')}"


def _in_order(steps: list[Any]) -> list[Any]:
    """Claude Code's converter moves the calls that never got a result to the end, after the final answer."""
    times = [micros(step.get("timestamp")) or 0 for step in steps]
    return [steps[at] for at in sorted(range(len(steps)), key=times.__getitem__)] if all(times) else steps


def _split_sidechains(steps: list[Any]) -> tuple[list[Any], list[list[Any]]]:
    """Claude Code's subagents are mixed into the steps. Each begins with its prompt."""
    main, chains = [], []
    latest: dict[Any, list[Any]] = {}
    for step in steps:
        extra = mapping(step.get("extra"))
        if not extra.get("is_sidechain"):
            main.append(step)
            continue
        agent = extra.get("agent_id")
        if agent not in latest or (agent is None and step.get("source") == "user"):
            latest[agent] = []
            chains.append(latest[agent])
        latest[agent].append(step)
    return (
        (main, [chain for chain in chains if chain[0].get("message") != claude_thread.WARM_UP]) if main else (steps, [])
    )
