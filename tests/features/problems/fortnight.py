"""Two weeks of a shop's traffic, with a problem of each status planted in it."""

import random
from datetime import timedelta

from chats import rows_of

from phoenix_trace_evals.spans.tables import frame_of
from phoenix_trace_evals.testing import agent

# By tool: its error, the days on which it fails (0 is the last), and its status.
PLANTED = {
    "issue_refund": ("HTTP 502 Bad Gateway (request {n:x})", {0}, "new"),
    "send_invoice": ("the mail server timed out after {n} ms", set(range(14)), "ongoing"),
    "book_slot": ("HTTP 503 for slot S-{n}", {13, 12, 11, 10}, "gone"),
    "update_address": ("could not reach 10.0.0.{n}", {13, 12, 11, 1, 0}, "returned"),
}
STATUSES = {tool: status for tool, (_, _, status) in PLANTED.items()}


def trace(*arguments, **options):
    return frame_of(_rows(*arguments, **options))


def _rows(start, tool="cancel_order", error=None, user="ana", version="v1", answer="Done, it went through."):
    begun = agent(f"Please {tool} at {start}", start=start, metadata={"prompt_version": version})
    root, *others = rows_of(begun.call(tool, order_id="A-1", error=error).answer(answer))
    return [root | {"attributes.user.id": user, "attributes.session.id": f"chat {start}"}, *others]


def fortnight(end, seed=0, quiet_days=()):
    """On a quiet day only two traces come, and both are fine."""
    luck, rows = random.Random(seed), []
    for day in range(14):
        failing = [tool for tool, (_, days, _) in PLANTED.items() if day in days for _ in range(3)]
        tools = [None] * 2 if day in quiet_days else failing + [None] * (14 - len(failing))
        for number, tool in enumerate(luck.sample(tools, len(tools))):
            start = end - timedelta(days=day, hours=1 + 1.5 * number)
            error = tool and PLANTED[tool][0].format(n=luck.randrange(100, 999))
            version = "v2" if day == 0 else "v1"
            rows += _rows(start, tool or "cancel_order", error, f"user-{luck.randrange(12)}", version)
    return frame_of(rows)
