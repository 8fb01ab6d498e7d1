"""Made-up long coding runs, which keep editing large modules and their tests while some test fails."""

import random
from collections.abc import Sequence

import pandas as pd

from phoenix_trace_evals.testing import agent

MEANS = ("edit", "write", "sed", "heredoc")
_MODULES, _FUNCTIONS = 8, 80


def heavy_edits(runs: int, seed: str, edits: int = 200, means: Sequence[str] = MEANS) -> pd.DataFrame:
    rng = random.Random(seed)
    return pd.concat(_run(rng, edits, means) for _ in range(runs))


def _run(rng: random.Random, edits: int, means: Sequence[str]) -> pd.DataFrame:
    files: dict[str, list[str]] = {}
    for module in range(_MODULES):
        names = [f"rate_{module}_{number}" for number in range(_FUNCTIONS)]
        files[f"shop/rates_{module}.py"] = [_function(rng, name) for name in names]
        files[f"tests/test_rates_{module}.py"] = [_test(rng, name) for name in names]
    run = agent(f"Rework the rates for ticket {rng.randrange(10**6)}, and get the tests passing.")
    for path, parts in files.items():
        run = run.read(path, "".join(parts))
    for step in range(edits):
        module, number = rng.randrange(_MODULES), rng.randrange(_FUNCTIONS)
        name, is_a_test = f"rate_{module}_{number}", step % 4 == 3
        path = f"tests/test_rates_{module}.py" if is_a_test else f"shop/rates_{module}.py"
        old = files[path][number]
        new = old + _test(rng, f"{name}_{step}") if is_a_test else _function(rng, name)
        files[path][number] = new
        match rng.choice(means):
            case "write":
                run = run.write(path, "".join(files[path]))
            case "heredoc":
                run = run.run(f"cat > {path} <<'EOF'\n{''.join(files[path])}EOF")
            case "sed" if not is_a_test:
                body = new.strip().replace("\n", "\\n")
                run = run.run(f"sed -i '/^def {name}(/,/^    return/c {body}' {path}")
            case _:
                run = run.edit(path, old, new)
        if step % 5 == 0:
            failure = f"FAILED tests/test_rates_{module}.py::test_{name} - assert {step} == {rng.randrange(999)}"
            run = run.run("pytest -q", f"{failure}\n1 failed, {step} passed in 0.4s", exit_code=1)
    return run.run("pytest -q", "640 passed in 0.9s").answer("The rates are reworked, and all tests pass.").spans()


def _function(rng: random.Random, name: str) -> str:
    step, limit, extra = (rng.randrange(3, 500) for _ in range(3))
    return (
        f"def {name}(grams, zone):\n    cost = grams * {step}\n    if zone == 'home' and cost > {limit}:\n"
        f"        cost -= cost // {extra}\n    return cost + len(zone)\n\n\n"
    )


def _test(rng: random.Random, name: str) -> str:
    return f"def test_{name}():\n    assert {name}({rng.randrange(999)}, 'home') == {rng.randrange(99999)}\n\n\n"
