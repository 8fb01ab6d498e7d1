"""Chats with a trace a turn, made from lists of OpenAI messages."""

import json
import secrets
from datetime import UTC, datetime, timedelta

import pandas as pd

from phoenix_trace_evals.spans import transcript
from phoenix_trace_evals.spans.formats import messages as message_lists
from phoenix_trace_evals.spans.tables import frame_of

SYSTEM = {"role": "system", "content": "You look after the customers of a furniture shop."}
TOOLS = [{"type": "function", "function": {"name": name}} for name in ("get_order", "charge_card", "issue_refund")]
MONDAY = datetime(2026, 3, 2, 9, tzinfo=UTC)


def turn(said, reply, *calls):
    """Each call is a tool, its arguments and its result."""
    messages = [{"role": "user", "content": said}]
    for tool, arguments, result in calls:
        request = {"id": secrets.token_hex(4), "function": {"name": tool, "arguments": json.dumps(arguments)}}
        messages.append({"role": "assistant", "tool_calls": [request]})
        messages.append({"role": "tool", "tool_call_id": request["id"], "content": json.dumps(result)})
    return [*messages, {"role": "assistant", "content": reply}]


def payment(said="Please take the deposit for order 4471."):
    return turn(said, "The deposit is paid.", ("charge_card", {"order_id": 4471, "amount": 80}, {"status": "paid"}))


def small_talk(number=0):
    return turn(f"Are you open on day {number}?", f"On day {number} we open at nine.")


def paid_twice():
    return [SYSTEM, *payment(), *small_talk(), *payment("Is everything in order with my sofa?")]


def whole(messages, tools=TOOLS):
    return _frame(message_lists.transcript({"messages": messages, "tools": tools}))


def split(messages, session, *, kept=None, tools=TOOLS, start=MONDAY, apart=timedelta(minutes=1), key="session.id"):
    """A dataframe for each turn, whose prompt has the system message and the `kept` messages before it, or all."""
    return [frame_of(rows) for rows in split_rows(messages, session, kept, tools, start, apart, key)]


def split_rows(messages, session, kept=None, tools=TOOLS, start=MONDAY, apart=timedelta(minutes=1), key="session.id"):
    entries = message_lists.transcript({"messages": messages}).entries
    roles = [entry.message.role for entry in entries]
    cuts = [at for at, role in enumerate(roles) if role == "user" and roles[at - 1 : at] != ["user"]]
    if roles[-1] == "user" and len(cuts) > 1:  # last words that no agent was run for
        del entries[cuts.pop() :]
    system = [entry.message for entry in entries[: cuts[0]] if entry.message.role == "system"]
    for number, (first, stop) in enumerate(zip(cuts, [*cuts[1:], len(entries)], strict=True)):
        oldest = len(system) if kept is None else max(first - kept, len(system))
        history = system + [entry.message for entry in entries[oldest:first]]
        run = transcript.Transcript(tools=tools, history=history, entries=entries[first:stop])
        rows = transcript.spans(run, secrets.token_hex(16))
        shift = int((start + number * apart).timestamp() * 1e6) - rows[0]["start_time"]
        for row in rows:
            row["start_time"] += shift
            row["end_time"] += shift
        rows[0][f"attributes.{key}"] = session
        yield rows


def joined(frames):
    return pd.concat(frames, ignore_index=True)


def rows_of(builder):
    """The rows of `builder.spans()`. Making and joining hundreds of dataframes takes longer than evaluating them."""
    return transcript.spans(builder._run, transcript.TraceIds().of(builder._run))


def batch(builders):
    """The traces as one dataframe, and their ids."""
    traces = list(map(rows_of, builders))
    return frame_of([row for rows in traces for row in rows]), [rows[0]["context.trace_id"] for rows in traces]


def trace_id(frame):
    return frame["context.trace_id"].iloc[0]


def _frame(run):
    return frame_of(transcript.spans(run, secrets.token_hex(16)))
