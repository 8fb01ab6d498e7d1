"""A profile of each test runner: what starts it, and what it prints. To add one, add its profile.

Each pattern matches from the start of a line, after its indentation. It must be the runner's own way of writing, since
a match makes a test run of any command that ran code.
"""

import re
from typing import NamedTuple

from ..patterns import regex, words
from .search import Lines

_N = r"[1-9]\d{0,6}"  # a count that is not zero
_ANY = r"\d{1,7}"


class Runner(NamedTuple):
    programs: str  # commands that always run tests
    failed: str
    passed: str
    empty: str = ""  # it found no tests
    names_failure: str = ""  # a line that names a test which failed, if it has no `FAIL` or `ERROR` in it


_JUNIT = r"(?:\[\w{4,7}\] )?Tests run: "
_XCTEST = rf"(?:Executed )?{_ANY} (?:tests?|specs?|examples?), (?:with )?(?:{_ANY} tests? skipped and )?"

RUNNERS = {
    "pytest": Runner(
        "pytest py.test tox nox",
        failed=rf"=* ?(?:{_ANY} \w+, ){{0,6}}{_N} (?:failed|errors?)(?:, {_ANY} \w+){{0,6}} in \d"
        r"|FAILED \S{1,300}\.py\b",
        passed=rf"=* ?{_N} passed(?:, {_ANY} \w+){{0,6}} in \d",
        empty=rf"=* ?(?:{_ANY} (?:deselected|skipped)(?:, {_ANY} (?!passed)\w+)?|no tests ran) in ",
        names_failure="__+ ",
    ),
    "unittest": Runner(
        "unittest nose nose2 nosetests trial doctest",
        failed=r"FAILED \((?:failures|errors|skip)|(?:ERROR|FAIL): \w{1,200} \(|\*\*\*Test Failed",
        passed=rf"Ran {_N} tests? in [\d.]{{1,12}}s\s{{1,3}}OK",
        empty="Ran 0 tests",
    ),
    "sympy": Runner(
        "",
        failed=rf"DO \*NOT\* COMMIT|=* ?tests finished:[^\n]{{0,80}} {_N} (?:failed|exceptions)",
        passed=rf"=* ?tests finished: {_N} passed",
    ),
    "jest and vitest": Runner(
        "jest vitest pest",
        failed=rf"(?:Tests|Test Suites|Test Files):? {{1,9}}(?:{_ANY} \w+(?:,| \|) ){{0,2}}{_N} failed"
        r"|FAIL {1,2}[^\n]{1,200}\.(?:test|spec)\.[cm]?[jt]sx?\b",
        passed=rf"Tests:? {{1,9}}(?:{_ANY} \w+(?:,| \|) ){{0,2}}{_N} passed",
        empty="No tests? (?:files )?found",
        names_failure="[✕×●⨯]",
    ),
    "mocha": Runner("mocha", rf"{_N} failing$", rf"{_N} passing(?: \(|$)", "0 passing", rf"{_ANY}\) "),
    "playwright": Runner("", rf"{_N} failed\n {{2,8}}\[?\w[^\n]{{0,300}} › ", rf"{_N} passed \([\d.]{{1,8}}m?[sm]\)"),
    "node and TAP": Runner(
        "tap ava bats",
        failed=rf"(?:#|ℹ) fail {_N}|not ok \d(?![^\n]{{0,300}}# TODO)|test at [^\n]{{1,300}}\n✖ |{_N} tests? failed$",
        passed=rf"(?:#|ℹ) pass {_N}|{_N} tests? passed$",
        empty="(?:#|ℹ) pass 0",
        names_failure="not ok|✖",
    ),
    "bun": Runner(
        "",
        failed=rf"{_N} fail$|\(fail\) [^\n]{{1,300}}",
        passed=rf"{_N} pass$|0 fail\n(?: [^\n]{{1,80}}\n){{0,2}}Ran {_N} tests? across",
        empty="0 pass\n 0 fail",
        names_failure=r"\(fail\) |✗",
    ),
    "deno": Runner("", rf"FAILED \| {_ANY} passed", rf"ok \| {_N} passed"),
    "cargo": Runner(
        "",
        failed=rf"test result: FAILED|error: test (?:run )?failed|Summary \[[^\n]{{1,80}} {_N} failed",
        passed=rf"test result: ok\. {_N}|Summary \[[^\n]{{1,40}} run: {_N} passed",
        empty="running 0 tests",
        names_failure="---- |thread [^\n]{1,300} panicked",
    ),
    "go": Runner(
        "gotestsum",
        failed=r"--- FAIL|FAIL[ \t]{1,8}\S{1,300}[ \t]{1,8}(?:[\d.]{1,12}s|\[\w{5} failed\])"
        rf"|DONE {_ANY} tests?,[^\n]{{0,30}} {_N} (?:failure|error)",
        passed=r"ok[ \t]{1,9}\S{1,300}[ \t]{1,8}(?:[\d.]{1,12}s|\(cached\))(?![^\n]{0,100}no tests to run)"
        rf"|--- PASS: |DONE {_N} tests?\b",
        empty=r"[^\n]{1,300}\[no test(?: files|s to run)\]",
    ),
    "junit": Runner(
        "",
        failed=rf"{_JUNIT}{_ANY}, {{1,2}}Failures: (?:{_N}|0, Errors: {_N})|{_ANY} tests? completed, {_N} failed"
        rf"|\[ {{1,12}}{_N} tests failed|> There were failing tests",
        passed=rf"{_JUNIT}{_N}, Failures: 0|\[ {{1,12}}{_N} tests successful|OK \({_N} tests?\)",
        empty=r"(?:\[INFO\] )?(?:Tests are skipped|No tests to run)",
        names_failure=r"[^\n]{0,200}\[X\]",
    ),
    "rspec, jasmine, ExUnit and XCTest": Runner(
        "rspec jasmine karma",
        failed=rf"(?:{_ANY} doctests?, )?{_XCTEST}(?:{_N} failures?|0 failures, {_N} errors?)"
        r"|rspec '?\./\S{1,300} # ",
        passed=rf"(?:{_ANY} doctests?, )?(?!0 |Executed 0 ){_XCTEST}0 failures",
        empty="0 examples, 0 failures",
        names_failure=r"rspec [.']",
    ),
    "minitest and test-unit": Runner(
        "",
        failed=rf"{_ANY} (?:runs|tests), {_ANY} assertions, (?:{_N} failures|0 failures, {_N} errors)",
        passed=rf"{_N} (?:runs|tests), {_ANY} assertions, 0 failures, 0 errors",
        empty="0 runs, 0 assertions",
        names_failure=r"[\w:]{1,100}#test_|(?:Failure|Error): test[_:]",
    ),
    "dotnet": Runner(
        "",
        failed=rf"Failed! {{1,3}}- Failed:|Test Run (?:Failed|Aborted)\.|Test summary: total: {_ANY}[,;] failed: {_N}"
        rf"|Test run summary: Failed!|Failed: {_N}\n(?: +Skipped: {_ANY}\n)? Total time: ",
        passed=r"Passed! {1,3}- Failed:|Test Run Successful\.|Test run summary: Passed!"
        rf"|Test summary: total: {_N}[,;] failed: 0[,;] succeeded: {_N}",
        empty=r"No test (?:is available|matches)|Skipped! - Failed:|Test summary: [^\n]{1,40} succeeded: 0",
        names_failure=r"[fF]ailed (?:[A-Z]|\w{1,80}[._]\w)|[^\n]{1,300}s\): Error Message:",
    ),
    "phpunit": Runner(
        "phpunit paratest",
        failed=rf"(?:FAILURES|ERRORS)!$|Tests: {_ANY}, Assertions: {_ANY}, (?:Errors|Failures): ",
        passed=rf"OK \({_N} tests?, |OK, but ",
        empty="No tests executed!",
    ),
    "ctest and googletest": Runner(
        "ctest",
        failed=rf"{_ANY}% tests passed, {_N} tests? failed|\[  FAILED  \] ",
        passed=rf"100% tests passed|\[  PASSED  \] {_N}",
        empty="No tests were found",
    ),
    "swift testing": Runner("", r"\S Test run with [^\n]{1,60} failed", r"\S Test run with [^\n]{1,60} passed"),
    "dart": Runner("", r"\d\d:\d\d [-+~\d ]{1,30}: Some tests failed", r"\d\d:\d\d [+~\d ]{1,30}: All tests passed"),
    "a script that counts": Runner(
        "",
        failed=rf"(?:\w{{1,9}}: )?(?:{_ANY} passed, {_N} failed|{_N} failed, {_ANY} passed)",
        passed=rf"(?:\w{{1,9}}: )?{_N} passed, 0 failed",
    ),
}
PROGRAMS = words(" ".join(runner.programs for runner in RUNNERS.values()))


_FAILED, _PASSED = [one.failed for one in RUNNERS.values()], [one.passed for one in RUNNERS.values()]
SHOWS_A_RUN = Lines(*_FAILED, *_PASSED)
# Once it is known that tests were run, plainer words will do.
FAILED = Lines(
    *_FAILED,
    rf"=* ?(?:{_ANY} \w+, ){{0,6}}{_N} (?:failed|errors?(?!, \d+ warnings,))\b(?:,| in | ?=|$)|FAILED[ (]|FAIL\b",
    anywhere=rf"{_N} tests failed",
)
PASSED = Lines(
    *_PASSED,
    rf"=* ?{_N} passed\b|OK(?: \(|$)|PASS\b|ok {{1,8}}\t(?![^\n]{{0,300}}no tests to run)",
    anywhere="BUILD SUCCESS",
)
EMPTY = Lines(*(one.empty for one in RUNNERS.values()), anywhere="[nN]o [tT]ests (?:ran|to run|found)")
FAILURE_NAMES = Lines(*(one.names_failure for one in RUNNERS.values()), anywhere="FAIL|ERROR")
# The run stopped before or outside its tests.
BROKE = Lines(
    r"error(?:\[E\d+\]|: could not compile)|Traceback \(most recent|\w{0,40}Error\b|npm (?:ERR!|error)|ERROR: "
    r"|make: \*\*\*|panic: |Segmentation fault|PHP (?:Fatal|Parse) error|An error occurred inside PHPUnit"
    # What a task runner says last, which may be all that `tail` leaves.
    r"|rake aborted!|task: Failed to run|ERROR {1,2}(?:task|run) failed|ELIFECYCLE|error: Recipe \S{1,80} failed",
    anywhere=r"COMPILATION ERROR|BUILD FAIL|command not found|No module named|: not found$|error [CT]S\d"
    r"| \((?:Syntax|Load)Error\)$|: syntax error, ",
)
BUILD_BROKE = regex(
    r"BUILD FAIL|Build FAILED|could not compile|error\[E\d|\[build failed\]|error [CT]S\d|Failed to compile"
)
# What a task runner, a monorepo tool or Docker puts before each line that it passes on.
LINE_LABEL = regex(
    r"\n(?:\[(?![A-Z]{4,7}\])[\w:.@/-]{1,60}\] |[\w@/.-]{1,80}+[: ](?:test|check|ci|e2e)[\w:-]{0,40}:(?: |$)"
    r"|(?=[\w.-]++ ++\|)[\w.-]{1,60}[-_]\d{1,3} {1,30}\|(?: |$)|#\d{1,3} \d{1,4}\.\d{1,3} )",
    re.M,
)
