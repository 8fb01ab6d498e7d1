"""What a run did: the facts that its path type depends on, and its path as labels and as a line of text."""

import re
from collections import Counter
from functools import cached_property, lru_cache
from typing import NamedTuple

from ...coding.paths import FILE_NAME, SCRATCH_FILE, is_code, name_of
from ...coding.records import Action, Edit
from ...coding.steps import went_wrong
from ...engine.path_matching import action_visits
from ...engine.traces import Traces
from ...model.needs import MESSAGES
from ...model.records import ToolCall, Trace
from ...privacy import quote

BOOKKEEPING = {"think", "answer", "wait"}
_COMPUTING = {"calcul", "calc", "comput"}
_GIT_GLANCE = re.compile(r"\bgit (?:--no-pager )?(?:status|diff|log)\b")
_MOST_PARTS = 9
_MOST_FILES = 3
_PAST_TENSES = {"search": "searched", "run": "ran code", "build": "built", "install": "installed", "vcs": "used git"}
_NOUNS = {"run": "run of code", "test": "test run", "vcs": "git command"}
_NOUNS |= {action: action for action in ("search", "read", "edit", "build", "install")}
_ODD_PLURALS = {"search": "searches", "run": "runs of code"}
_RESULTS = {"passed": "tests passed", "failed": "tests failed", "error": "tests failed"}
_ENDINGS = {"error": "ended in an error", "paused": "paused"}


class Symptom(NamedTuple):
    """What a run shows of one path type."""

    calls: dict[int, str]  # each call that shows it, by its `step`, with a word on how
    reason: str = ""  # set if there is enough of it to give the run its type


class Stretch(NamedTuple):
    """Neighbouring calls with one label. A run's path is the labels of its stretches."""

    label: str
    steps: set[int]  # each call's `step`


class RunFacts:
    """What several of the path types need to know of one trace. A call's `step` is its place in the trace."""

    def __init__(self, traces: Traces, trace: Trace) -> None:
        self.traces = traces
        self.trace = trace
        self.steps = traces.steps(trace)
        self.actions = [action for step in self.steps for action in step.actions]
        work = traces.work_of(trace)
        self.work = work if work and (work.is_coding or work.edits) else None
        calls = list(zip(trace.tool_calls, self.actions, strict=True))
        self.failed = [went_wrong(call, action) or call.reports_failure for call, action in calls]
        self.labels = [self._label(call, action) for call, action in calls]
        self.tests = [run for run in self.work.test_runs if not run.stashed] if self.work else []
        self.checks = [action.step for action in self.actions if action.runs]  # that ran, built or tested code
        # The calls that do some of the work, unlike a note to itself or a `cd`.
        self.work_calls = [
            (call, action)
            for call, action in calls
            if action.action not in BOOKKEEPING and not (action.action == "other" and action.target)
        ]

    def _label(self, call: ToolCall, action: Action) -> str:
        """What a shell or a file tool did, so that agents with different tools compare. For other tools, their name."""
        is_generic = action.target or call.role == "shell" or (self.work and action.action in ("search", "test"))
        return action.action if is_generic else _tool_name(call.tool)

    @cached_property
    def edits(self) -> list[Edit]:
        """The edits to the project, and not to the scripts and tests that the agent made to try things with."""
        made = [edit for edit in self.work.edits if edit.status != "printed"] if self.work else []
        deleted = {name_of(edit.path) for edit in made if edit.operation == "delete"}
        made = [edit for edit in made if is_code(edit.path) or name_of(edit.path) not in deleted]
        lasting = [edit for edit in made if not (edit.own and name_of(edit.path) in deleted)]
        to_project = [edit for edit in lasting if not edit.own or (edit.kind == "source" and not edit.scratch)]
        # A program that is written and then run looks like a script to try things with.
        return to_project or [edit for edit in lasting if not SCRATCH_FILE.search(edit.path)]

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


@lru_cache(maxsize=1024)
def _tool_name(tool: str) -> str:
    return quote(tool, 80)


def stretches_of(facts: RunFacts) -> list[Stretch]:
    stretches: list[Stretch] = []
    for visit in action_visits(facts.trace, facts.actions, facts.traces.work_of(facts.trace)):
        if (call := visit.call) and visit.name not in BOOKKEEPING:
            label = facts.labels[call.step] if visit.name == facts.actions[call.step].action else visit.name
            if not stretches or stretches[-1].label != label:
                stretches.append(Stretch(label, set()))
            stretches[-1].steps.add(call.step)
    return stretches


def description(facts: RunFacts, stretches: list[Stretch]) -> str:
    """The run in one line: what it did in turn or, if that is long, how often it did each thing."""
    if len(stretches) <= _MOST_PARTS:
        text = " → ".join(_described(facts, label, steps) for label, steps in stretches) or "used no tools"
    else:
        text = _totals(facts, stretches)
    if facts.trace.ending in _ENDINGS:
        return f"{text}; {_ENDINGS[facts.trace.ending]}"
    return f"{text}; no answer" if facts.is_silent else text


def repeated(label: str, times: int) -> str:
    return f"{label} ×{times}" if times > 1 else label


def _described(facts: RunFacts, label: str, steps: set[int]) -> str:
    if label == "test" and (runs := [run for run in facts.tests if run.step in steps]):
        return _RESULTS.get(runs[-1].outcome, "ran tests")
    edits = [edit for edit in facts.work.edits if edit.step in steps and edit.status != "printed"] if facts.work else []
    if label == "edit" and edits:
        return f"{_edit_verb(edits)} {_files([edit.path for edit in edits])}"
    failures = sum(facts.failed[step] for step in steps)
    if label == "read" and not failures:
        targets = [facts.actions[step].target for step in sorted(steps)]
        files_read = [FILE_NAME.findall(target) if " " in target else [target] for target in targets]
        if all(targets) and all(files_read):
            return f"read {_files([path for paths in files_read for path in paths])}"
    text = repeated(_PAST_TENSES.get(label, label), len(steps))
    if not failures:
        return text
    return f"{text} (failed)" if failures == len(steps) else f"{text} ({failures} failed)"


def _edit_verb(edits: list[Edit]) -> str:
    if all(edit.status == "failed" for edit in edits):
        return "failed to edit"
    if all(edit.operation == "delete" for edit in edits):
        return "deleted"
    is_new = all(edit.own and edit.operation in ("create", "write", "touch") for edit in edits)
    return "wrote" if is_new else "edited"


def _totals(facts: RunFacts, stretches: list[Stretch]) -> str:
    counts = Counter(label for label, steps in stretches for _ in steps)
    listed = [_counted(label, count) for label, count in counts.most_common(_MOST_PARTS)]
    if len(counts) > _MOST_PARTS:
        listed.append(f"{len(counts) - _MOST_PARTS} other tools")
    parts = [", ".join(listed)]
    if changed := [edit.path for edit in facts.edits if edit.status == "applied"]:
        parts.append(f"changed {_files(changed)}")
    if facts.tests:
        parts.append(f"at the end, {_RESULTS.get(facts.tests[-1].outcome, 'tests were inconclusive')}")
    elif failures := sum(facts.failed):
        parts.append(f"{failures} failed")
    return "; ".join(parts)


def _counted(label: str, count: int) -> str:
    if label not in _NOUNS:
        return repeated(label, count)
    return f"1 {_NOUNS[label]}" if count == 1 else f"{count} {_ODD_PLURALS.get(label, _NOUNS[label] + 's')}"


def _files(paths: list[str]) -> str:
    names = list(dict.fromkeys(map(name_of, paths)))
    if not names or len(names) > _MOST_FILES:
        return f"{len(names) or 'some'} files"
    return ", ".join(quote(name, 60) for name in names)
