"""One `LlmCall` for each real call to a model."""

import math
from functools import lru_cache

import numpy as np

from ..conventions.chat import NOT_A_CALL, is_masked
from ..conventions.definitions import Finish
from ..conventions.messages import finish_of
from ..conventions.messages.prompted import spoken_reply_in
from ..conventions.spans.generic import first_item
from ..spans import names
from ..values import as_text
from .needs import COST, MESSAGES, TOKENS
from .records import LlmCall
from .settings import Settings
from .tree import SpanErrors, SpanTree, headline

_USAGE = ("prompt_tokens", "completion_tokens", "tokens", "cost")


def llm_calls(tree: SpanTree, errors: SpanErrors, settings: Settings) -> list[LlmCall]:
    positions = np.flatnonzero(tree.of_kind("LLM"))
    rows = tree.rows[positions]
    fields = tree.fields
    prompt, completion, given, cost = (fields[name].numbers(rows) for name in _USAGE)
    summed = np.where(np.isnan(prompt), completion, prompt + np.nan_to_num(completion))
    made = map(
        LlmCall,
        map(tree.trace_ids.__getitem__, tree.trace[positions].tolist()),
        map(tree.span_ids.__getitem__, positions.tolist()),
        positions.tolist(),
        [model or "" for model in fields["model"].texts(rows)],
        *(column.tolist() for column in (tree.seconds[positions], tree.nested[positions], prompt, completion)),
        np.where(np.isnan(given), summed, given).tolist(),
        cost.tolist(),
    )
    calls: dict[int, LlmCall] = {}
    replies, reasons = fields.read("reply", spoken_reply_in).take(rows), fields["finish_reason"].texts(rows)
    for call, reply, reason in zip(made, replies, reasons, strict=True):
        if reply is NOT_A_CALL:
            continue
        call.replied_at = position = call.position
        calls[position] = call
        if reason := reason or (reply and reply.finish_reason):
            call.finish_reason, call.finish = _finish(reason)
        if position in errors.raised:
            call.failed, call.error = True, headline(errors.raised[position])
        elif call.finish == "error":
            call.failed, call.error = True, f"finish reason {call.finish_reason}"
        if reply:
            call.requests, call.hosted, call.unread = reply.requests, reply.hosted, reply.unread
            call.text, call.lost = ("", MESSAGES) if reply.text and is_masked(reply.text) else (reply.text, 0)
        elif not call.failed and fields["reply"].at(tree.rows[position]) is None:
            call.absent = MESSAGES
        elif not call.failed:
            call.lost, call.unread = MESSAGES, "a reply that is cut short or of an unknown shape"

    found = _each_once(calls, tree, errors)
    _place_replies(calls, tree)
    if settings.prices or tree.frame.attribute(names.PHOENIX_COST):
        _price(found, tree, settings)
    uncounted = set(positions[np.isnan(given) & np.isnan(prompt) & ~np.isnan(completion)].tolist())  # only a floor
    for call in found:
        if not call.failed:
            is_counted = not math.isnan(call.tokens) and call.position not in uncounted
            call.absent |= (0 if is_counted else TOKENS) | (COST if math.isnan(call.cost) else 0)
    return found


@lru_cache(maxsize=256)
def _finish(recorded: str) -> tuple[str, Finish]:
    reason = as_text(first_item(recorded)).lower()
    return reason, finish_of(reason)


def _price(calls: list[LlmCall], tree: SpanTree, settings: Settings) -> None:
    """A cost that the span records comes first, then the config's prices, then what Phoenix worked out."""
    rows = tree.rows[[call.position for call in calls]]
    reads, writes = (np.nan_to_num(tree.fields[name].numbers(rows)) for name in ("cached_tokens", "cache_write_tokens"))
    worked_out = tree.frame.attribute(names.PHOENIX_COST).numbers(rows)
    for call, read, written, cost in zip(calls, reads.tolist(), writes.tolist(), worked_out.tolist(), strict=True):
        if math.isnan(call.cost) and (price := settings.price(call.model)):
            call.cost = price.of(call.prompt_tokens, call.completion_tokens, read, written)
        if math.isnan(call.cost):
            call.cost = cost


def _place_replies(calls: dict[int, LlmCall], tree: SpanTree) -> None:
    """Some frameworks run their whole loop in one LLM span, so its text follows the tool spans under it."""
    tools = np.flatnonzero(tree.of_kind("TOOL"))
    above = tree.nearest_above(tree.of_kind("LLM", "TOOL"))[tools]
    within = (above >= 0) & tree.of_kind("LLM")[above]
    last = {call.trace_id: position for position, call in calls.items() if not call.nested} if within.any() else {}
    for tool, position in zip(tools[within].tolist(), above[within].tolist(), strict=True):
        if (call := calls.get(position)) is None:
            continue
        # A streamed step also has its tools under it, but it stops in order to call them.
        is_a_step = "tool" in call.finish_reason if call.finish_reason else position != last.get(call.trace_id)
        if not (call.requests and is_a_step):
            call.replied_at = tool + 1


def _each_once(calls: dict[int, LlmCall], tree: SpanTree, errors: SpanErrors) -> list[LlmCall]:
    """Two instrumentors record one call twice: one span inside the other, or side by side. The inner one is kept."""
    positions = np.fromiter(calls, np.intp, len(calls))
    outer = tree.nearest_above(~tree.of_kind("UNKNOWN"))[positions]
    before = np.append(-1, positions[:-1])[: len(positions)]
    is_beside = (
        (before >= 0) & (tree.start[positions] < tree.end[before]) & (tree.trace[positions] == tree.trace[before])
    )
    maybe = is_beside | ((outer >= 0) & tree.of_kind("LLM")[outer])
    dropped = errors.paused & calls.keys()
    for position, above, previous, beside in zip(
        *(column[maybe].tolist() for column in (positions, outer, before, is_beside)), strict=True
    ):
        call, twin = calls[position], calls.get(above)
        if twin is None and beside and _alike(calls[previous], call, tree):
            call, twin = (calls[previous], call) if call.absent > calls[previous].absent else (call, calls[previous])
        if twin is not None:
            dropped.add(twin.position)
            if not call.failed:
                _complete(call, twin)
    return [call for position, call in calls.items() if position not in dropped]


def _alike(first: LlmCall, second: LlmCall, tree: SpanTree) -> bool:
    if not tree.timed[second.position] or tree.span_names[first.position] == tree.span_names[second.position]:
        return False
    if (first.absent ^ second.absent) & MESSAGES:  # a client's own span has only the usage
        return first.tokens == second.tokens
    return (
        tree.end[second.position] <= tree.end[first.position]
        and first.text == second.text
        and [request.tool for request in first.requests] == [request.tool for request in second.requests]
        and not first.tokens > second.tokens  # either may be NaN
    )


def _complete(call: LlmCall, twin: LlmCall) -> None:
    if (call.absent | call.lost) & MESSAGES:
        call.text, call.requests, call.hosted = twin.text, twin.requests, twin.hosted
        call.absent, call.lost, call.unread = twin.absent, twin.lost, twin.unread
    if math.isnan(call.tokens):
        call.prompt_tokens, call.completion_tokens = twin.prompt_tokens, twin.completion_tokens
        call.tokens = twin.tokens
        twin.tokens = twin.prompt_tokens = twin.completion_tokens = math.nan
    if math.isnan(call.cost):
        call.cost, twin.cost = twin.cost, math.nan
    call.model = call.model or twin.model
    if not call.finish_reason:
        call.finish_reason, call.finish = twin.finish_reason, twin.finish
