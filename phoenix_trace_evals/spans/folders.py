"""The files of a folder that may hold traces."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from .formats import is_printed_trace, third_party
from .locations import size_of
from .text import head

_SUFFIXES = (".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".parquet", ".pq", ".traj")
_PRINTED = (".txt", ".log", ".out")
_SESSION_LOG = re.compile(r"[0-9a-f-]{36}\.jsonl")

# In a folder that has a name matching each of the first patterns, names that match the last are an agent's side files.
_LAYOUTS = [
    [re.compile(pattern) for pattern in layout]
    for layout in (
        # Harbor: a job, a trial, and the agent's own log beside its ATIF file
        (r"job\.log", r"(config|result|lock)\.json"),
        ("agent", r"verifier|trial\.log|result\.json", r"verifier|artifacts|(config|result|results|lock)\.json"),
        (r"trajectory\.json", r"(claude-code|codex)\.txt"),
        # Claude Code: its home, a project, a session and its subagents
        ("projects", "todos|statsig|shell-snapshots|session-env|file-history", r"(?!projects$).*"),
        (r".*\.jsonl", r"sessions-index\.json|agent-.*\.meta\.json"),
        ("subagents|tool-results", "tool-results"),
        # Codex CLI's home
        ("sessions", r"(auth|version|models_cache)\.json|history\.jsonl", r"(?!(archived_)?sessions$).*"),
        # Cline: its storage, and a task
        ("tasks", "state|checkpoints", "state|settings|cache|checkpoints|puppeteer"),
        (
            r"api_conversation_history\.json",
            r"(ui_messages|claude_messages|task_metadata|context_history|settings|conversation_history_.*)\.json"
            "|checkpoints",
        ),
        (r".*\.messages\.json", r".*\.compaction\.json|.*hooks\.jsonl"),
        # OpenHands: a conversation, and a benchmark's output
        (
            "events",
            r"base_state\.json|metadata\.json|meta\.json|event_cache",
            r"(base_state|metadata|meta|init|TASKS)\.json|event_cache|observations",
        ),
        (
            r"output\.jsonl",
            r"metadata\.json",
            r"(metadata|report|output\.report)\.json|output\.(swebench|critic).*|llm_completions|eval_outputs",
        ),
        # SWE-agent and mini-swe-agent: a batch
        (r"preds\.json|all_preds\.jsonl", r"preds\.json|all_preds\.jsonl|results\.json"),
    )
]


def files_in(folder: Path) -> list[tuple[Path, int]]:
    """Each with its size. A folder that cannot be listed is among them, so that whoever reads them reports it."""
    found: list[tuple[Path, int]] = []
    suffixes = (*_SUFFIXES, *third_party.suffixes())
    for here, folders, files in _walk(folder, lambda error: found.append((Path(error.filename), 0))):
        hidden = _side_names(here, {name.removesuffix(".gz") for name in (*folders, *files)})
        folders[:] = sorted(name for name in folders if name not in hidden)
        for name in sorted(name for name in files if name.removesuffix(".gz") not in hidden):
            path, plain = here / name, name.removesuffix(".gz")
            is_printed = plain.endswith(_PRINTED) and is_printed_trace(head(path))
            # A read of a pipe could wait for ever.
            if (is_printed or name.lower().removesuffix(".gz").endswith(suffixes)) and (size := size_of(path)) >= 0:
                found.append((path, size))
    return found


def _walk(folder: Any, on_error: Callable[[OSError], None]) -> Iterator[tuple[Any, list[str], list[str]]]:
    if not isinstance(folder, Path):  # on a store
        yield from folder.walk()
    else:
        yield from ((Path(parent), folders, files) for parent, folders, files in os.walk(folder, onerror=on_error))


def _side_names(folder: Path, names: set[str]) -> set[str]:
    hidden = {name for name in names if name.startswith(".")}
    for *markers, sides in _LAYOUTS:
        if all(any(map(marker.fullmatch, names)) for marker in markers):
            hidden.update(filter(sides.fullmatch, names))
    # Claude Code leaves an empty log when a session is closed before its first message.
    logs = (folder / name for name in names if _SESSION_LOG.fullmatch(name))
    hidden.update(log.name for log in logs if log.is_file() and not size_of(log))
    # The manifest of a Cline SDK session
    hidden.update(name.removesuffix("messages.json") + "json" for name in names if name.endswith(".messages.json"))
    if "trajectory.json" in names and folder.absolute().name == "agent":
        # Whatever else Harbor keeps here is the same run again, in the agent's own format.
        hidden.update(
            name for name in names if not name.startswith("trajectory.") and "ATIF" not in head(folder / name)
        )
    elif "sessions" in names and any((folder / "sessions").glob("**/*.jsonl*")):
        hidden.update(("claude-code.txt", "codex.txt"))
    return hidden
