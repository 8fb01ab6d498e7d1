"""What a run did: the facts that its path type depends on, and its path as labels and as a line of text."""

import re
from collections import Counter
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

from ...coding.paths import FILE_NAME, SCRATCH_FILE, is_code, name_of
from ...coding.records import Action, Edit, TestRun
from ...coding.steps import went_wrong
from ...engine.path_matching import actions_in
from ...engine.traces import Traces
from ...model.needs import MESSAGES
from ...model.records import ToolCall, Trace
from ...privacy import quote

BOOKKEEPING = {"think", "answer", "wait"}
_COMPUTING = {"calcul", "calc", "comput"}
_GIT_GLANCE = re.compile(r"\bgit (?:--no-pager )?(?:status|diff|log)\b")
_MOST_PARTS, _MOST_FILES = 9, 3
# Each action in the past tense, and as one thing and as several.
_WORDS = {
    "search": ("searched", "search", "searches"),
    "read": ("read", "read", "reads"),
    "edit": ("edit", "edit", "edits"),
    "run": ("ran code", "run of code", "runs of code"),
    "test": ("test", "test run", "test runs"),
    "build": ("built", "build", "builds"),
    "install": ("installed", "install", "installs"),
    "vcs": ("used git", "git command", "git commands"),
}
_RESULTS = {"passed": "tests passed", "failed": "tests failed", "error": "tests failed"}
_ENDINGS = {"error": "ended in an error", "paused": "paused"}


class Symptom(NamedTuple):
    """What a run shows of one path type."""

    calls: dict[int, str]  # each call that shows it, by its `step`, with a word on how
    reason: str = ""  # set if there is enough of it to give the run its type


class RunFacts:
    def __init__(self, traces: Traces, trace: Trace) -> None:
        self.traces = traces
        self.trace = trace
        self.actions = traces.actions_of(trace)
        self.steps = traces.steps(trace)
        work = traces.work_of(trace)
        self.work = work if work and (work.is_coding or work.edits) else None
        self.failed = [
            went_wrong(call, action) or call.reports_failure
            for call, action in zip(trace.tool_calls, self.actions, strict=True)
        ]

    @cached_property
    def work_calls(self) -> list[tuple[ToolCall, Action]]:
        """The calls that do some of the work, unlike a note to itself or a `cd`."""
        return [
            (call, action)
            for call, action in zip(self.trace.tool_calls, self.actions, strict=True)
            if action.action not in BOOKKEEPING and not (action.action == "other" and action.target)
        ]

    @cached_property
    def edits(self) -> list[Edit]:
        """Those to the project, and not to the scripts and tests that the agent made to try things with."""
        made = [edit for edit in self.work.edits if edit.status != "printed"] if self.work else []
        deleted = {name_of(edit.path) for edit in made if edit.operation == "delete"}
        made = [edit for edit in made if is_code(edit.path) or name_of(edit.path) not in deleted]
        lasting = [edit for edit in made if not (edit.own and name_of(edit.path) in deleted)]
        found = [edit for edit in lasting if not edit.own or (edit.kind == "source" and not edit.scratch)]
        # A program that is written and then run looks like a script to try things with.
        return found or [edit for edit in lasting if not SCRATCH_FILE.search(edit.path)]

    @cached_property
    def lookups(self) -> list[tuple[ToolCall, Action]]:
        """The calls that search or read, other than sums and a glance at version control."""
        return [
            (call, action)
            for call, action in self.work_calls
            if action.action in ("read", "search")
            and self.traces.settings.names[call.tool].verb not in _COMPUTING
            and not _GIT_GLANCE.search(action.target)
        ]

    @cached_property
    def tests(self) -> list[TestRun]:
        return [run for run in self.work.test_runs if not run.stashed] if self.work else []

    @cached_property
    def checks(self) -> list[int]:
        """The calls that ran, built or tested code."""
        return [action.step for action in self.actions if action.runs]

    @cached_property
    def failed_calls(self) -> set[int]:
        """The calls that failed. A check that fails before anything is changed only shows the fault to be fixed."""
        first_change = self.changes[0] if self.changes else len(self.actions)
        return {
            action.step
            for action in self.actions
            if self.failed[action.step] and not (self.work and action.runs and action.step < first_change)
        }

    @cached_property
    def is_silent(self) -> bool:
        """The trace shows that the run ended on a call, a crash or an empty reply."""
        trace = self.trace
        has_spoken = any(action.action in ("answer", "message") for action in self.actions[-1:])
        if has_spoken or (trace.absent | trace.lost) & MESSAGES:
            return False
        return trace.ending in ("tool", "error") or (trace.ending == "answer" and not trace.answer.strip())

    @cached_property
    def changes(self) -> list[int]:
        """The calls that changed the project or the world."""
        edits = {edit.step for edit in self.edits if edit.status != "failed"}
        writes = ("write", "message")
        return [
            call.step
            for call, action in self.work_calls
            if call.step in edits or (action.action in writes and not self.failed[call.step])
        ]


def label_of(facts: RunFacts, call: ToolCall, action: Action) -> str:
    """What a shell or a file tool did, so that agents with different tools compare. For other tools, their name."""
    is_generic = action.target or call.role == "shell" or (facts.work and action.action in ("search", "test"))
    return action.action if is_generic else quote(call.tool, 80)


def labelled(facts: RunFacts) -> list[tuple[str, list[ToolCall]]]:
    """The path, with the calls behind each of its labels."""
    moves = {call.step: action for call, action in facts.work_calls}
    labels = [
        (label_of(facts, call, moves[call.step]) if kind == moves[call.step].action else kind, call)
        for call, kind in actions_in(facts.traces, facts.trace)
        if call.step in moves
    ]
    return [(label, [call for _, call in same]) for label, same in groupby(labels, lambda pair: pair[0])]


def description(facts: RunFacts, labels: list[tuple[str, list[ToolCall]]]) -> str:
    if not labels:
        text = "used no tools"
    elif len(labels) <= _MOST_PARTS:
        text = " → ".join(_described(facts, *one) for one in labels)
    else:
        text = _totals(facts, labels)
    ending = _ENDINGS.get(facts.trace.ending, "no answer" * facts.is_silent)
    return f"{text}; {ending}" if ending else text


def _described(facts: RunFacts, label: str, calls: list[ToolCall]) -> str:
    steps = {call.step for call in calls}
    times = f" ×{len(calls)}" if len(calls) > 1 else ""
    if label == "test" and (runs := [run for run in facts.tests if run.step in steps]):
        return _RESULTS.get(runs[-1].outcome, "ran tests")
    if label == "edit" and facts.work:
        edits = [edit for edit in facts.work.edits if edit.step in steps and edit.status != "printed"]
        if edits:
            return f"{_edit_verb(edits)} {_files([edit.path for edit in edits])}"
    targets = [facts.actions[step].target for step in sorted(steps)]
    named = [FILE_NAME.findall(target) if " " in target else [target] for target in targets]
    if label == "read" and all(targets) and all(named) and not any(facts.failed[step] for step in steps):
        return f"read {_files([path for paths in named for path in paths])}"
    failures = sum(facts.failed[step] for step in steps)
    failed = " (failed)" if failures == len(steps) else f" ({failures} failed)" if failures else ""
    return _WORDS.get(label, [label])[0] + times + failed


def _edit_verb(edits: list[Edit]) -> str:
    if all(edit.status == "failed" for edit in edits):
        return "failed to edit"
    if all(edit.operation == "delete" for edit in edits):
        return "deleted"
    is_new = all(edit.own and edit.operation in ("create", "write", "touch") for edit in edits)
    return "wrote" if is_new else "edited"


def _totals(facts: RunFacts, labels: list[tuple[str, list[ToolCall]]]) -> str:
    counts: Counter[str] = Counter()
    for label, calls in labels:
        counts[label] += len(calls)
    common = counts.most_common(_MOST_PARTS)
    listed = [
        f"{n} {_WORDS[label][min(n, 2)]}" if label in _WORDS else label + f" ×{n}" * (n > 1) for label, n in common
    ]
    listed += [f"{len(counts) - len(common)} other tools"] * (len(counts) > len(common))
    parts = [", ".join(listed)]
    if changed := [edit.path for edit in facts.edits if edit.status == "applied"]:
        parts.append(f"changed {_files(changed)}")
    if facts.tests:
        parts.append(f"at the end, {_RESULTS.get(facts.tests[-1].outcome, 'tests were inconclusive')}")
    elif failures := sum(facts.failed):
        parts.append(f"{failures} failed")
    return "; ".join(parts)


def _files(paths: list[str]) -> str:
    names = list(dict.fromkeys(map(name_of, paths)))
    if not names or len(names) > _MOST_FILES:
        return f"{len(names) or 'some'} files"
    return ", ".join(quote(name, 60) for name in names)
