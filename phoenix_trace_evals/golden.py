"""`phoenix_trace_evals.golden`: expected paths, matching runs against them, and their outline for a prompt."""

from collections.abc import Iterable, Iterator

from .engine.expected_paths import ANY, Expected, ExpectedStep, Golden, expected, load
from .engine.path_matching import mismatch
from .model.effects import FILE
from .values import printable, to_json

__all__ = ["Golden", "expected", "load", "mismatch", "outline"]

_LEADS = {
    "strict": "Follow these steps in this order, and take no others:",
    "in_order": "Follow these steps in this order. Other steps may come between them:",
    "any_order": "Take all of these steps, in any order, and no others:",
    "subset": "Take only steps from this list, in any order:",
    "superset": "Take all of these steps, in any order. You may take others too:",
}
_EFFECT_LEADS = {
    "any_order": "these changes, and no others",
    "subset": "only these changes",
    "superset": "these changes",
}
_ACTIONS = {
    "search": "Search for what the task concerns",
    "read": "Read what is relevant",
    "edit": "Edit the code",
    "test": "Run the tests",
    "run": "Run the code",
    "build": "Build the project",
    "install": "Install what is missing",
    "vcs": "Use version control",
    "write": "Make the change",
    "message": "Send the message",
    "think": "Plan the next step",
    "wait": "Wait for the answer",
    "handoff": "Hand the task over",
    "answer": "Give the answer",
}


def outline(paths: Expected | Iterable[Expected]) -> str:
    """The paths as Markdown, to paste into a prompt."""
    by_task: dict[str, list[Expected]] = {}
    for path in [paths] if isinstance(paths, Expected) else paths:
        by_task.setdefault(path.task, []).append(path)
    return "\n\n".join(part for task in by_task for part in _section(task, by_task[task]))


def _section(task: str, paths: list[Expected]) -> Iterator[str]:
    yield "## Workflow" if task == "*" else f"## Workflow for: {printable(task)}"
    for number, path in enumerate(paths, 1):
        if len(paths) > 1:
            yield f"### Option {number}: {printable(path.name)}" if path.name else f"### Option {number}"
        lines = [_line(step, path) for step in path.steps]
        is_ordered = path.mode in ("strict", "in_order")
        lines = [f"{at}. {line}" if is_ordered else f"- {line}" for at, line in enumerate(lines, 1)]
        if path.on == "effects":
            yield "\n".join([f"Make {_EFFECT_LEADS[path.mode]}:", *lines]) if lines else "Change nothing."
        else:
            yield "\n".join([_LEADS[path.mode], *lines]) if lines else "Answer without using any tool."


def _line(step: ExpectedStep, path: Expected) -> str:
    line = {
        "tools": f"Call `{step.name}`",
        "effects": "Change the file" if step.name == FILE else f"Call `{step.name}`",
        "nodes": f"Go through `{step.name}`",
        "actions": _ACTIONS.get(step.name, "Use another tool"),
    }[path.on]
    fixed = [f"{key} = {to_json(value)}" for key, value in (step.arguments or {}).items() if value not in (ANY, None)]
    if fixed and path.arguments != "ignore":
        line += f" with {', '.join(fixed)}"
    return printable(f"{line}. {' '.join(step.note.split())}".strip())
