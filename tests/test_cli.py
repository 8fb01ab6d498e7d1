"""The command's own process ends quickly, and loses nothing by it."""

import subprocess
import sys
from pathlib import Path

from phoenix_trace_evals.testing import agent

LOGGING_RULE = """
from phoenix_trace_evals import trace_rule

log = open("seen.txt", "w")

@trace_rule("info")
def logged(trace):
    log.write(trace.task)
"""


def checked(before=""):
    agent("Cancel it").call("cancel", error="no").answer("It is cancelled.").spans().to_csv("run.csv")
    code = f"{before}\nfrom phoenix_trace_evals import __main__"
    return subprocess.run([sys.executable, "-c", code, "check", "run.csv"], capture_output=True, text=True)


def test_the_status_is_kept_and_exit_handlers_run():
    done = checked("import atexit; atexit.register(print, 'Goodbye', end='')")
    assert done.returncode == 1
    assert done.stdout.endswith("findings\nGoodbye")


def test_a_file_that_a_rule_left_open_is_written():
    Path("own.py").write_text(LOGGING_RULE)
    Path("trace-evals.toml").write_text('evaluators = ["own.py"]')
    checked()
    assert Path("seen.txt").read_text() == "Cancel it"
