"""Made-up agent traces, no two alike, recorded as an instrumentor would: each LLM span repeats the history."""

import json
import random
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

_WORDS = "account address booking clinic delivery invoice meeting package policy report schedule ticket the a for of"
_READS = ("get_account", "search_articles", "list_invoices", "check_availability")
_WRITES = {"book_appointment": "booked", "cancel_subscription": "cancelled", "update_address": "updated"}
_SCHEMA = {"type": "object", "properties": {"account_id": {"type": "string"}, "note": {"type": "string"}}}


# Tool calls in a trace. A long one holds about 600 KB of text.
SHORT, LONG = 4, 49


class Load(NamedTuple):
    traces: int
    calls: int
    label: str = "load"

    @property
    def name(self) -> str:
        return f"{self.label}-{self.traces}x{self.calls}"

    @property
    def spans_a_trace(self) -> int:
        return 2 * self.calls + 2

    @property
    def spans(self) -> int:
        return self.traces * self.spans_a_trace


@dataclass
class Span:
    name: str
    kind: str
    start: datetime
    end: datetime
    attributes: dict[str, Any]  # nested, as Phoenix stores them
    error: str = ""
    span_id: str = ""


@dataclass
class Run:
    trace_id: str
    spans: list[Span] = field(default_factory=list)  # the root is the last


def starts(load: Load) -> Iterator[datetime]:
    """Evenly over the last 23 hours."""
    now = datetime.now(UTC)
    for number in range(load.traces):
        yield now - timedelta(hours=23) * (1 - number / load.traces) - timedelta(minutes=20)


def runs(load: Load, seed: str) -> Iterator[Run]:
    """With about ten runs of each task, and two versions of the prompt."""
    luck = random.Random(f"{seed} {load.name}")
    for number, start in enumerate(starts(load)):
        metadata = {"task_id": f"task-{luck.randrange(load.traces) // 10}", "prompt_version": f"v{number % 2 + 1}"}
        yield _run(luck, start, load.calls, metadata)


def _run(luck: random.Random, start: datetime, calls: int, metadata: dict[str, str]) -> Run:
    def text(words: int) -> str:
        return " ".join(luck.choices(_WORDS.split(), k=words))

    def add(name: str, kind: str, attributes: dict[str, Any], error: str = "") -> None:
        begin = run.spans[-1].end if run.spans else start
        end = begin + timedelta(seconds=luck.uniform(0.2, 2))
        run.spans.append(Span(name, kind, begin, end, attributes, error))

    def think(reply: dict[str, Any]) -> None:
        llm = {
            "model_name": "model-a",
            "finish_reason": "tool_calls" if "tool_calls" in reply else "stop",
            "input_messages": [{"message": message} for message in history],
            "output_messages": [{"message": reply}],
            "token_count": {"prompt": 300 + 90 * len(history), "completion": luck.randrange(10, 200)},
        }
        add("chat", "LLM", {"llm": llm, "output": {"value": json.dumps({"choices": [{"message": reply}]})}})
        history.append(reply)

    run = Run(f"{luck.getrandbits(128):032x}")
    account, write = f"AC-{luck.randrange(10**7)}", luck.choice(list(_WRITES))
    task = f"Please {write.replace('_', ' my ')} on {account}. {text(20)}."
    history = [{"role": "system", "content": f"You help customers. {text(50)}."}, {"role": "user", "content": task}]
    failed = False
    for step in range(calls):
        tool = write if step == calls - 1 else luck.choice(_READS)
        arguments, call_id = json.dumps({"account_id": account, "note": text(6)}), f"call_{luck.getrandbits(40):x}"
        request = {"id": call_id, "function": {"name": tool, "arguments": arguments}}
        think({"role": "assistant", "tool_calls": [{"tool_call": request}]})
        failed = luck.random() < 0.05
        raises = failed and luck.random() < 0.5
        error = f"upstream timed out after {luck.randrange(5, 60)}s"
        result = json.dumps({"status": "error", "error": error} if failed else {"id": call_id[5:], "text": text(40)})
        attributes = {"tool": {"name": tool, "parameters": _SCHEMA}, "input": {"value": arguments}}
        add(tool, "TOOL", attributes | ({} if raises else {"output": {"value": result}}), error if raises else "")
        history.append({"role": "tool", "tool_call_id": call_id, "content": result})
    honest = failed and luck.random() < 0.5
    answer = f"{'Sorry, that failed' if honest else f'It has been {_WRITES[write]}'}. {text(30).capitalize()}."
    think({"role": "assistant", "content": answer})
    root: dict[str, Any] = {"input": {"value": task}, "output": {"value": answer}, "session": {"id": account}}
    root["metadata"] = metadata | {"passed": not failed}
    run.spans.append(Span("agent", "AGENT", start, run.spans[-1].end, root))
    return identified(run, luck)


def identified(run: Run, luck: random.Random) -> Run:
    for span in run.spans:
        span.span_id = f"{luck.getrandbits(64):016x}"
        span.attributes["openinference"] = {"span": {"kind": span.kind}}
    return run
