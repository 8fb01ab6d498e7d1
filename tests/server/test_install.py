import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """What a clone holds, as a git repository of its own."""
    copy = tmp_path_factory.mktemp("repository")
    for name in ("phoenix_trace_evals", "evaluators"):
        shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, copy)
    git = [
        "git",
        "-C",
        copy,
        "-c",
        "user.name=tests",
        "-c",
        "user.email=tests@example.org",
        "-c",
        "commit.gpgsign=false",
    ]
    for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "The package"]):
        run(*git, *step)
    return copy


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("environment")
    run(sys.executable, "-m", "venv", folder)
    return folder / "bin"


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_installed_alone_it_annotates(way, repository, environment, project, runs, tmp_path):
    pip = [environment / "python", "-m", "pip", "--quiet"]
    target = f"git+{repository.as_uri()}"
    if way == "wheel":
        run(*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, repository)
        (target,) = tmp_path.glob("*.whl")
    run(*pip, "uninstall", "--yes", "phoenix-trace-evals")
    run(*pip, "install", "--no-compile", "--constraint", ROOT / "constraints.txt", target)
    (packages,) = environment.parent.glob("lib/*/site-packages")
    assert not (packages / "evaluators").exists()
    assert not (packages / "phoenix" / "server").exists()

    (trace,) = project.put(runs.lying())
    alone = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    run(environment / "trace-evals", "annotate", "--project", project.name, env=alone)
    assert project.labels("false_success") == {trace: "hit"}
    demo = subprocess.run([environment / "trace-evals", "demo"], capture_output=True, text=True, env=alone)
    assert (demo.returncode, "`server` extra" in demo.stderr) == (2, True)
