"""`trace-evals check` against `tracelint check`, on a folder of made-up ATIF runs."""

import json
import random
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

_START = datetime(2026, 1, 1, tzinfo=UTC)
_CALLS = {"small": (2, 5), "medium": (6, 30), "long": (40, 80)}
_WORDS = ("order", "invoice", "parser", "cache", "session", "router", "ledger", "worker", "schema", "report")


def measure(folder: Path, runs: int, size: str = "medium") -> tuple[float, float]:
    """Write the runs to `folder`. Returns our seconds and tracelint's, start-up included."""
    folder.mkdir(parents=True, exist_ok=True)
    names = [f"run-{number:05}.json" for number in range(runs)]
    for number, name in enumerate(names):
        (folder / name).write_text(json.dumps(trajectory(number, size), indent=2))
    ours, report = _timed(folder, "trace-evals", "check", "--format", "json", *names)
    if (checked := len(json.loads(report)["traces"])) != runs:
        sys.exit(f"trace-evals checked {checked} of {runs} runs")
    theirs, report = _timed(folder, "tracelint", "check", "--format", "atif", *names)
    if f"run-{runs - 1:05}" not in report:
        sys.exit("tracelint did not report on the last run")
    return ours, theirs


def trajectory(number: int, size: str = "medium") -> dict[str, Any]:
    """A coding run. A medium one has about as many calls as a real Terminal-Bench run."""
    chance = random.Random(number)
    module = f"{chance.choice(_WORDS)}_{number}"
    steps: list[dict[str, Any]] = [{"source": "user", "message": f"Fix the failing test in tests/test_{module}.py"}]
    for turn in range(chance.randint(*_CALLS[size])):
        tool, arguments, output = _action(chance, module, turn)
        steps.append(
            {
                "source": "agent",
                "message": f"Next I will look at how the {chance.choice(_WORDS)} is handled.",
                "tool_calls": [{"tool_call_id": f"call_{turn}", "function_name": tool, "arguments": arguments}],
                "observation": {"results": [{"source_call_id": f"call_{turn}", "content": output}]},
            }
        )
    steps.append({"source": "agent", "message": f"I fixed src/{module}.py, and the tests pass."})
    for place, step in enumerate(steps):
        step |= {"step_id": place + 1, "timestamp": (_START + timedelta(minutes=number, seconds=place)).isoformat()}
        if place:
            step["metrics"] = {"prompt_tokens": 2000 + 300 * place, "completion_tokens": chance.randint(20, 200)}
    agent = {"name": "coder", "version": "1.0", "model_name": "test-model"}
    return {"schema_version": "ATIF-v1.6", "session_id": f"run-{number:05}", "agent": agent, "steps": steps}


def _action(chance: random.Random, module: str, turn: int) -> tuple[str, dict[str, str], str]:
    path, word = f"src/{module}.py", chance.choice(_WORDS)
    code = "\n".join(f"def {word}_{line}(value):\n    return value + {chance.randint(1, 999)}" for line in range(15))
    failed = chance.random() < 0.3
    return chance.choice(
        [
            ("read_file", {"path": f"src/{word}_{turn}.py"}, code),
            ("bash", {"command": f"grep -rn {word}_{turn} src"}, f"{path}:{turn + 1}:def {word}_{turn}(value):"),
            ("edit_file", {"path": path, "old_string": f"+ {turn}", "new_string": f"- {turn}"}, f"Edited {path}"),
            (
                "bash",
                {"command": f"python -m pytest tests/test_{module}.py -q"},
                f"{'1 failed, ' * failed}{turn + 3} passed in 0.{turn + 10}s\nExit code: {int(failed)}",
            ),
        ]
    )


def _timed(folder: Path, program: str, *arguments: str) -> tuple[float, str]:
    began = time.perf_counter()
    ran = subprocess.run(
        [Path(sys.executable).with_name(program), *arguments], cwd=folder, capture_output=True, text=True
    )
    seconds = time.perf_counter() - began
    if not ran.stdout:
        sys.exit(f"{program} failed: {ran.stderr}")
    return seconds, ran.stdout


if __name__ == "__main__":
    for wanted in sys.argv[1:] or _CALLS:
        with tempfile.TemporaryDirectory() as scratch:
            our_seconds, their_seconds = measure(Path(scratch), 2000, wanted)
        print(f"{wanted}: {our_seconds:.1f} s against {their_seconds:.1f} s, {their_seconds / our_seconds:.1f}x")
