"""Did the agent get the job done after a call failed?"""

from collections.abc import Sequence
from typing import Literal

from ..language.text import name_tokens, tokens
from ..values import leaves
from . import workspace
from .needs import ARGUMENTS, OUTCOMES
from .records import ToolCall, Trace
from .settings import Settings
from .substitutes import PLACES, Job, say_the_same, stands_in
from .targets import Target, Targets, plain

Recovery = Literal["retry", "substitute", "verified", "unknown", "none"]
_Changed = dict[str, tuple[str, str]]  # for each argument, its old value and its new one

_NEARBY = 40  # how many earlier calls or messages a failure is weighed against
_LONG_TEXT = 12  # characters: two calls do not share so many words by chance


class FailedJob(Job):
    def __init__(self, call: ToolCall, trace: Trace, settings: Settings, targets: Targets) -> None:
        super().__init__(call, settings, targets)
        self._trace, self._settings, self._targets = trace, settings, targets
        self._error, self._substitutes = call.error[:300], settings.tool(call.tool).substitutes
        self._earlier = trace.tool_calls[max(call.step - _NEARBY, 0) : call.step]
        self._request = "".join(trace.user_messages[call.turn : call.turn + 1])

    def _error_says(self, *entries: str) -> bool:
        return bool(self._settings.words.says(self._error, *entries))

    def _request_says(self, entry: str) -> bool:
        return entry in self._settings.words.says(self._request[:2000], "totals", "choices")

    def recovery(self, later: Sequence[ToolCall], *, explores: bool) -> tuple[Recovery, ToolCall | None]:
        """How it was done, and by which of the later calls. An agent with files and a shell `explores`."""
        failed = self.call
        if write := self._reason_for_absence(later):
            return "verified", write
        is_unknown = self._was_asked_again()
        was_asked_for = any(_name_in(one) in self._request for one in self.target.values())
        for call in later:
            if call.failed or call.paused or call.reports_failure:
                continue
            how = self._done_by(call)
            may_move_on = how == "none" and explores and not failed.lacks(ARGUMENTS)
            if may_move_on and workspace.explores_on(failed, self.name, call, was_asked_for=was_asked_for):
                how = "retry" if call.tool == failed.tool else "substitute"
            if how not in ("none", "unknown") and not call.lacks(OUTCOMES):
                return how, call
            is_unknown = is_unknown or how != "none"
        return "unknown" if is_unknown else "none", None

    def _done_by(self, call: ToolCall) -> Recovery:
        failed, is_a_retry = self.call, call.tool == self.call.tool
        if failed.lacks(ARGUMENTS) or call.lacks(ARGUMENTS):
            return "unknown" if is_a_retry or self._can_stand_in(call) else "none"
        if workspace.reaches_the_file(failed, call):
            return "retry" if is_a_retry else "substitute"
        if is_a_retry:
            return "retry" if self.is_retried_by(call) else "none"
        is_elsewhere = _differing(self.target, self._targets.of(call)) or workspace.on_two_files(failed, call)
        if not is_elsewhere and self._can_stand_in(call):
            return "substitute"
        return "verified" if self._is_shown_done_by(call) else "none"

    def _was_asked_again(self) -> bool:
        """The model asked for the same job later, and the trace does not show what came of that."""
        tools = {self.call.tool, *self._substitutes}
        return self._trace.ending != "paused" and any(
            request.tool in tools or self.name.actions & self._settings.names[request.tool].actions
            for llm, request in self._trace.unanswered[-_NEARBY:]
            if llm.replied_at > self.call.position
        )

    def _reason_for_absence(self, later: Sequence[ToolCall]) -> ToolCall | None:
        """Not finding a thing is the answer to a lookup that follows its deletion or comes before its creation."""
        nouns, target = self.name.nouns, set(map(str.lower, self.target.values()))
        if self.call.role != "read" or not (nouns and target and self._error_says("absent")):
            return None
        for action, calls in (("cancel", self._earlier), ("create", later)):
            for call in calls:
                name = self._settings.names[call.tool]
                is_that_action = call.succeeded and action in name.actions and nouns >= name.nouns
                if is_that_action and target <= self._targets.values(call):
                    return call
        return None

    # By the same tool

    def is_retried_by(self, call: ToolCall) -> bool:
        failed = self.call
        if call.signature == failed.signature or (isinstance(failed.args, str) and failed.args.startswith("{")):
            return True
        if failed.side_effect and call.role == "read":
            return False  # a tool for SQL or HTTP both writes and reads
        # An argument that is not named as a target may still be one: `door="garage"`.
        retargeted = _differing(self.target, self._targets.of(call))
        changed = retargeted or _differing(self._targets.choices(failed), self._targets.choices(call))
        if changed and failed.asked_at == call.asked_at >= 0:
            return False  # asked for together, so the second is no answer to the first
        is_offered = any(new in self._error for _, new in changed.values())  # "WEB is archived. Active projects: ENG"
        if self._asks_for_less(call) or (is_offered and self._makes_the_same(call)):
            return True
        names_a_key = any(len(name_tokens(key)) > 1 and key in self._error for key in changed)
        if names_a_key or self._error_says("bad_input", "unexplained"):
            return self._makes_the_same(call) or self._is_left_open(call) or not self._are_two_jobs(changed, call)
        if retargeted:
            # Another page or file can give a reader the same information. Another order cannot.
            is_free = all(key.lower().endswith(PLACES) for key in changed) and not failed.side_effect
            was_asked_for = any(_name_in(old) in self._trace.task for old, _ in changed.values())
            return is_free and not was_asked_for and not _together(changed, self._requests_until(call))
        if changed and self._is_left_open(call):
            return True
        is_the_next = changed and (self._request_says("totals") or self._are_two_jobs(changed, call))
        # Two writes that name no target are two jobs, unless they say much the same.
        return not is_the_next and (not failed.side_effect or bool(self.target) or say_the_same(failed, call))

    def _is_left_open(self, call: ToolCall) -> bool:
        """The user let the agent choose, or has spoken since."""
        return call.turn > self.call.turn or self._request_says("choices")

    def _are_two_jobs(self, changed: _Changed, call: ToolCall) -> bool:
        """Two values from one request or one list are two jobs. Otherwise the second corrects the first."""
        listed = [one.result for one in self._earlier if not one.failed]
        return _together(changed, [*self._requests_until(call), *listed])

    def _requests_until(self, call: ToolCall) -> Sequence[str]:
        return self._trace.user_messages[max(call.turn - _NEARBY, 0) : call.turn + 1]

    def _asks_for_less(self, call: ToolCall) -> bool:
        """The call was refused, and the next leaves items out or lowers a number, and adds nothing.

        After an outage that is no correction: what was left out is still to do.
        """
        was, now, is_id = leaves(self.call.args), leaves(call.args), self._targets.is_id
        amounts_were, amounts = (
            [(key, n) for key, n in values if type(n) in (int, float) and key not in self.target and not is_id(key)]
            for values in (was, now)
        )
        adds_nothing = {*now} - {*amounts} <= {*was}
        is_lower = sum(value for _, value in amounts) < sum(value for _, value in amounts_were)
        return adds_nothing and (len(now) < len(was) or is_lower) and not self._error_says("breakdowns")

    def _makes_the_same(self, call: ToolCall) -> bool:
        """A thing that is yet to be made has no id. It is known by its title, wherever it is filed."""
        first, second = (workspace.text_under(one.args, ("title", "summary")) or "" for one in (self.call, call))
        creates = self.call.role == "write" and "create" in self.name.actions
        return creates and len(first) >= _LONG_TEXT and first == second

    # By another tool

    def _can_stand_in(self, call: ToolCall) -> bool:
        other = Job(call, self._settings, self._targets)
        return call.tool in self._substitutes or stands_in(other, self, was_there=self._error_says("already"))

    def _is_shown_done_by(self, call: ToolCall) -> bool:
        """A write that timed out may have happened all the same, and a later read can show that it did."""
        if not self.call.side_effect or call.role != "read":
            return False
        name, target, fields = self.name, set(map(str.lower, self.target.values())), leaves(call.value)
        shown = {str(value).lower() for _, value in fields if value is not False}
        if target and not target & (shown | self._targets.values(call)):
            return False
        written = self.values - target
        if "update" in name.actions and written and written <= shown:
            return True
        states = [*(value for value in shown if len(value) < 40), *(key for key, value in fields if value is True)]
        tags = {
            tag
            for state in states
            for tag in self._settings.words.lexicon("done:", "good_statuses").exactly(tokens(state))
        }
        actions = name.actions - {"create"} or name.actions
        is_about_it = bool(name.words & self._settings.names[call.tool].words & {name.verb, *actions})
        return any(f"done:{action}" in tags for action in actions) or (is_about_it and "good_statuses" in tags)


def _name_in(target: str) -> str:
    """A user names a file without its folder, and a page by its whole address."""
    return target if "://" in target else target.rstrip("/").rpartition("/")[2] or target


def _differing(mine: Target, theirs: Target) -> _Changed:
    return {key: (old, theirs[key]) for key, old in mine.items() if key in theirs and plain(old) != plain(theirs[key])}


def _together(changed: _Changed, texts: Sequence[str]) -> bool:
    """Some text names both the old value and the new one."""
    pairs = [[value.lower().partition("@")[0] for value in pair] for pair in changed.values()]
    distinct = [(old, new) for old, new in pairs if old not in new and new not in old]
    return any(old in text and new in text for old, new in distinct for text in map(str.lower, texts))
