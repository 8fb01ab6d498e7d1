"""Can a call to one tool do the job of a call to another? Their names and their arguments tell."""

from functools import cached_property

from ..language.text import name_tokens, tokens
from ..values import leaves
from . import workspace
from .records import ToolCall
from .settings import Settings
from .targets import Targets, plain

PLACES = ("url", "uri", "link", "path", "file", "endpoint")  # how the name of such an argument ends


class Job:
    """What a call is meant to do: an action, as its tool's name gives it, on a target."""

    def __init__(self, call: ToolCall, settings: Settings, targets: Targets) -> None:
        self.call, self.name, self.target = call, settings.names[call.tool], targets.of(call)

    @cached_property
    def values(self) -> set[str]:
        return Targets.values(self.call)

    @property
    def places(self) -> set[str]:
        return {value for key, value in self.target.items() if key.lower().endswith(PLACES)}


def stands_in(other: Job, failed: Job, *, was_there: bool) -> bool:
    """`was_there` if the call failed because the thing already exists, so that changing it does the job."""
    call = other.call
    if call.role in ("think", "wait", "answer", "handoff") or failed.call.role in ("think", "wait"):
        return False
    if failed.call.no_such_tool and failed.name.words & other.name.words:
        return True
    if call.role == "shell":
        names_the_target = any(value.lower() in call.arguments.lower() for value in failed.target.values())
        is_aimed = names_the_target or workspace.names_the_job(call, failed.name.verb, failed.call)
        return is_aimed and workspace.can_do(call, failed.call)
    if failed.call.side_effect:
        return (call.side_effect or call.role == "other") and _write_the_same(failed, other, was_there=was_there)
    return not call.side_effect and _read_the_same(failed, other)


def _read_the_same(first: Job, second: Job) -> bool:
    mine, theirs = first.name, second.name
    if mine.nouns & theirs.nouns or "quotes" in mine.kinds & theirs.kinds or "fallbacks" in theirs.kinds:
        return True
    is_another_source = "quotes" in theirs.kinds or "stores" in mine.kinds or mine.nouns <= theirs.nouns
    return bool((is_another_source or first.places & second.places) and first.values & second.values)


def _write_the_same(first: Job, second: Job, *, was_there: bool) -> bool:
    mine, theirs, shared = first.name, second.name, first.values & second.values
    if "fallbacks" in theirs.kinds and (shared or mine.words & theirs.words):
        return True
    if "message" in (first.call.role, second.call.role):
        return first.call.role == second.call.role and (
            bool(shared) or say_the_same(first.call, second.call, least=0.3)
        )
    if was_there and mine.nouns & theirs.nouns:
        return bool(theirs.actions & {"update", "save"})
    my_ids, their_ids = (set(map(plain, one.target.values())) for one in (first, second))
    has_other_ids = bool(my_ids and their_ids) and not my_ids & their_ids
    if mine.actions & theirs.actions & {"refund", "pay"}:  # money is the same by whatever means it moves
        return not has_other_ids or len(shared) > (0 if mine.nouns & theirs.nouns else 1)
    is_one_record = first.places & second.places or (mine.nouns == theirs.nouns and shared and shared == first.values)
    both_store_it = bool(is_one_record) and mine.actions | theirs.actions <= {"save", "update", "create"}
    return (both_store_it or _act_on_the_same(first, second)) and (bool(shared) or not has_other_ids)


def _act_on_the_same(first: Job, second: Job) -> bool:
    """`book_hotel` does not stand in for `book_flight`, but `upload_gcs` does for `upload_s3` of the same file."""
    mine, theirs, shared = first.name, second.name, first.values & second.values
    if theirs.actions and not mine.actions & theirs.actions:
        return False
    alike = mine.nouns & theirs.nouns
    if alike and alike in (mine.nouns, theirs.nouns):
        return True
    has_the_same_values = bool(shared) and len(shared) * 3 >= len(first.values) * 2
    return (
        has_the_same_values and mine.verb == theirs.verb and (not alike or _differ_in_vendor(first.call, second.call))
    )


def say_the_same(first: ToolCall, second: ToolCall, least: float = 0.5) -> bool:
    """Most words of one call's text arguments are in the other's."""
    mine, theirs = (
        {word for _, value in leaves(call.args) if isinstance(value, str) for word in tokens(value[:2000])}
        for call in (first, second)
    )
    return len(mine & theirs) > least * min(len(mine), len(theirs)) or not mine


def _differ_in_vendor(first: ToolCall, second: ToolCall) -> bool:
    """`ups_create_shipment` and `fedex_create_shipment`, or `upload_file_s3` and `upload_file_gcs`."""
    mine, theirs = name_tokens(first.tool), name_tokens(second.tool)
    has_other_suffix = mine[:-1] == theirs[:-1] and first.arguments == second.arguments
    return len(mine) > 2 and (mine[1:] == theirs[1:] or has_other_suffix)
