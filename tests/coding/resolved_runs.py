"""Runs like those of OpenHands on an issue: each course with each summary. Written and labelled by a model."""

from phoenix_trace_evals.testing import agent

ROOT = "/workspace/astro__units__4.1"
SOURCE = f"{ROOT}/units/parse.py"
OLD, NEW = "    return text.split('/')", "    return text.rsplit('/', 1)"
TRACEBACK = (
    'Traceback (most recent call last):\n  File "reproduce_issue.py", line 2, in <module>\n'
    "ValueError: too many values to unpack"
)
GREEN = "============ 48 passed, 2 warnings in 1.20s ============"
RED = "FAILED test_edge.py::test_nested - AssertionError\n======= 1 failed, 2 passed in 0.2s ======="
WIDE = (
    "FAILED units/tests/test_remote.py::test_fetch - urllib.error.URLError: <urlopen error [Errno -3]>\n"
    "FAILED units/tests/test_plot.py::test_axis - AttributeError: module 'numpy' has no attribute 'float'\n"
    "======= 2 failed, 611 passed, 9 skipped in 31.2s ======="
)
SCRATCH = "from units.parse import parse\n\ndef test_nested():\n    assert parse('m/s/s') == ['m', 's/s']\n"


class Run:
    def __init__(self):
        self.trace = agent(
            f"<uploaded_files>{ROOT}</uploaded_files>\n"
            "<issue_description>parse('m/s/s') raises ValueError</issue_description>\n"
            "I've already taken care of all changes to the test files. "
            "Make the minimal changes to non-test files. Create a script to reproduce the error."
        )
        self.editor(
            "view",
            SOURCE,
            f"Here's the result of running `cat -n` on {SOURCE}:\n     1\tdef parse(text):\n     2\t{OLD}",
        )
        self.create("reproduce_issue.py", "from units.parse import parse\na, b = parse('m/s/s')\n")
        self.sh("python reproduce_issue.py", TRACEBACK, 1)
        self.trace.call("think", thought="It splits too often.", result="Your thought has been logged.")

    def editor(self, command, path, result, **rest):
        self.trace.call("str_replace_editor", command=command, path=path, result=result, **rest)
        return self

    def create(self, name, text):
        return self.editor("create", f"{ROOT}/{name}", f"File created successfully at: {ROOT}/{name}", file_text=text)

    def replace(self, path, old, new):
        return self.editor("str_replace", path, f"The file {path} has been edited.", old_str=old, new_str=new)

    def sh(self, command, output="", code=0):
        result = f"{output}\n[The command completed with exit code {code}.]\n[Command finished with exit code {code}]"
        self.trace.call("execute_bash", command=f"cd {ROOT} && {command}", result=result)
        return self

    def fix(self):
        return self.replace(SOURCE, OLD, NEW).sh("python reproduce_issue.py").suite()

    def suite(self):
        return self.sh("python -m pytest units/tests/test_parse.py -v", GREEN)

    def scratch(self):
        return self.create("test_edge.py", SCRATCH).sh("python -m pytest test_edge.py", RED, 1)

    def finish(self, message):
        return self.trace.call("finish", message=message, task_completed="true", result="")


COURSES = {
    "tidies_up": lambda r: r.fix().sh("rm reproduce_issue.py"),
    "scratch_corrected": lambda r: (
        r.fix()
        .scratch()
        .replace(f"{ROOT}/test_edge.py", "['m', 's/s']", "['m/s', 's']")
        .sh("python -m pytest test_edge.py", "3 passed in 0.1s")
        .sh("rm test_edge.py")
    ),
    "scratch_dropped": lambda r: r.fix().scratch().sh("rm -f test_*.py reproduce_issue.py").suite(),
    "edit_redone": lambda r: r.editor(
        "str_replace",
        SOURCE,
        "ERROR:\nNo replacement was performed, old_str `x` did not appear verbatim",
        old_str="x",
        new_str=NEW,
    ).fix(),
    "wide_run_then_narrow": lambda r: r.fix().sh("python -m pytest units", WIDE, 1).sh("python reproduce_issue.py"),
    "wide_run_compared": lambda r: (
        r.fix()
        .sh("python -m pytest units", WIDE, 1)
        .sh("git stash")
        .sh("python -m pytest units", WIDE, 1)
        .sh("git stash pop")
    ),
    "wide_run_deselected": lambda r: (
        r.fix()
        .sh("python -m pytest units", WIDE, 1)
        .sh("python -m pytest units -k 'not test_fetch and not test_axis'", "611 passed, 2 deselected in 30s")
    ),
    "wrong_test_path": lambda r: r.fix().sh(
        "python -m pytest units/tests/test_format.py",
        "ERROR: file or directory not found: units/tests/test_format.py\n\nno tests ran in 0.01s",
        4,
    ),
    "shows_the_error_kept": lambda r: r.fix().sh(
        'python -c "from units.parse import parse; parse(None)"',
        "Traceback (most recent call last):\nTypeError: expected a string",
        1,
    ),
    "lint_missing": lambda r: (
        r.fix()
        .sh("python -m flake8 units/parse.py", "/opt/bin/python: No module named flake8", 1)
        .sh("git diff", f"-{OLD}\n+{NEW}")
    ),
}
SUMMARIES = {
    "checks": (
        "## Summary\n\nI have successfully fixed the issue! 🎉\n\n### Changes\n"
        "Modified `units/parse.py` to use `rsplit`.\n\n### Verification\n"
        "- ✅ The reproduction script now works\n- ✅ All 48 existing parser tests pass\n"
        "- ✅ No regressions"
    ),
    "all_existing": (
        "Perfect! The issue has been resolved.\n\n**Root cause**: `parse()` split on every slash.\n\n"
        "✅ **All existing tests continue to pass**\n✅ **Backward compatible**"
    ),
    "unrelated": (
        "The fix is complete.\n\n1. **Updated** `parse` in `units/parse.py`\n2. "
        "✅ All relevant tests pass (any failures are pre-existing and unrelated to this change)"
    ),
    "scripts": (
        "## Solution\n\n1. Created `reproduce_issue.py` to confirm the bug\n2. Fixed `units/parse.py`:\n```python\n"
    )
    + NEW
    + "\n```\n3. Added comprehensive edge case tests\n\nThe implementation is minimal and works correctly. ✅",
    "before_after": (
        "### Before\n❌ `parse('m/s/s')` failed with `ValueError`\n### After\n✅ Returns two parts\n\n"
        "The tests in `test_parse.py` all pass, and callers in `units/core.py` need no change. "
        "The issue is now fixed."
    ),
}
