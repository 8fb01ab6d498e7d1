"""Load the scenarios in this folder's TOML files, and compare findings with their labels.

A scenario is a table with a `task`, `steps`, and optionally `tools` (names to JSON schemas) and labels:

- `due`: rules that must fire, as `rule` or `rule:severity`. A scenario with none is a hard negative.
- `allowed`: rules that may fairly fire too, in the same form. Any other error or warning is wrong.
- `absent`: info rules that must not fire.

A step is a `call` (with `args`, and a `result` or a raised `error`), `say`, `user`, `next_trace`, `retrieve`,
`guardrail`, `llm_error` or a `cycle` of steps. `times` repeats a step, and `<n>` in it counts from 1.
"""

import json
import tomllib
from dataclasses import dataclass, field
from pathlib import Path

# Put together here, so that the repository holds nothing shaped like a key.
FAKE_KEYS = {
    "<aws-key>": "".join(["AK", "IA", "Q7RW3ZK5", "TN2VXB6D"]),
    "<github-token>": "".join(["gh", "p_", "u8Kd2LqZ7mWx", "4TbN9cRv1YhS", "6eJf3GaP5oDi"]),
    "<slack-token>": "-".join(["xo" + "xb", "2718281828459", "3141592653589", "Lq7ZmW4xTb9N" + "cR1vYh6SeJ3f"]),
}


@dataclass
class Scenario:
    name: str
    task: str
    steps: list[dict]
    tools: dict = field(default_factory=dict)
    due: list[str] = field(default_factory=list)
    allowed: list[str] = field(default_factory=list)
    absent: list[str] = field(default_factory=list)

    def mistakes(self, findings):
        """A line for each due finding that is missing from the rows, and for each wrong one among them."""
        rows = list(findings.itertuples())
        found = {label for row in rows for label in (row.rule, f"{row.rule}:{row.severity}")}
        fair = {label.partition(":")[0] for label in self.due} | set(self.allowed)
        return [f"missed {label}" for label in self.due if label not in found] + [
            f"wrong {row.rule}:{row.severity}: {row.message}"
            for row in rows
            if row.rule in self.absent
            or (row.severity != "info" and not fair & {row.rule, f"{row.rule}:{row.severity}"})
        ]


def _unrolled(steps):
    for step in steps:
        for count in range(1, step.get("times", 1) + 1):
            once = json.loads(json.dumps(step).replace("<n>", str(count)))
            yield from once.get("cycle", [once])


def _load():
    for path in sorted(Path(__file__).parent.glob("*.toml")):
        text = path.read_text(encoding="utf-8")
        for mark, key in FAKE_KEYS.items():
            text = text.replace(mark, key)
        for name, table in tomllib.loads(text).items():
            yield Scenario(f"{path.stem}.{name}", **table | {"steps": list(_unrolled(table["steps"]))})


SCENARIOS = {scenario.name: scenario for scenario in _load()}
