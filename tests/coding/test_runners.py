"""A test run is known by what it prints, whatever ran it."""

import pytest

from phoenix_trace_evals.engine.traces import Traces
from phoenix_trace_evals.testing import agent

# What each prints when red, and when green
OUTPUTS = {
    "pytest": ("==== 1 failed, 4 passed in 0.12s ====", "5 passed, 1 warning in 0.10s"),
    "unittest": ("Ran 5 tests in 0.002s\n\nFAILED (failures=1)", "Ran 5 tests in 0.002s\n\nOK"),
    "jest": ("Tests:       1 failed, 4 passed, 5 total", "Tests:       5 passed, 5 total"),
    "vitest": ("      Tests  1 failed | 4 passed (5)", "      Tests  5 passed (5)"),
    "mocha": ("  4 passing (9ms)\n  1 failing", "  5 passing (9ms)"),
    "playwright": ("  1 failed\n    [chromium] › cart.spec.ts:3:1 › adds\n  4 passed (3.1s)", "  5 passed (3.1s)"),
    "node": ("ℹ pass 4\nℹ fail 1", "ℹ pass 5\nℹ fail 0"),
    "bun": (" 4 pass\n 1 fail\nRan 5 tests across 1 file.", " 5 pass\n 0 fail\nRan 5 tests across 1 file."),
    "deno": ("FAILED | 4 passed | 1 failed (9ms)", "ok | 5 passed | 0 failed (9ms)"),
    "cargo": ("test result: FAILED. 4 passed; 1 failed", "test result: ok. 5 passed; 0 failed"),
    "nextest": ("     Summary [ 0.1s] 5 tests run: 4 passed, 1 failed", "     Summary [ 0.1s] 5 tests run: 5 passed"),
    "go": ("ok  \tshop/tax\t0.01s\nFAIL\tshop/cart\t0.01s\nFAIL", "ok  \tshop/cart\t(cached)"),
    "maven": ("[ERROR] Tests run: 5, Failures: 0, Errors: 1", "[INFO] Tests run: 5, Failures: 0, Errors: 0"),
    "rspec": ("5 examples, 1 failure", "5 examples, 0 failures, 1 pending"),
    "minitest": ("5 runs, 9 assertions, 0 failures, 1 errors, 0 skips", "5 runs, 9 assertions, 0 failures, 0 errors"),
    "dotnet": ("Failed!  - Failed:     1, Passed:     4", "Passed!  - Failed:     0, Passed:     5"),
    "dotnet 9": ("Test summary: total: 5, failed: 1, succeeded: 4", "Test summary: total: 5, failed: 0, succeeded: 5"),
    "phpunit": ("ERRORS!\nTests: 5, Assertions: 9, Errors: 1.", "OK (5 tests, 9 assertions)"),
    "pest": ("  Tests:    1 failed, 4 passed (9 assertions)", "  Tests:    5 passed (9 assertions)"),
    "exunit": ("2 doctests, 5 tests, 1 failure", "5 tests, 0 failures"),
    "xctest": ("\t Executed 5 tests, with 1 failure (0 unexpected)", "\t Executed 5 tests, with 0 failures"),
    "ctest": ("80% tests passed, 1 tests failed out of 5", "100% tests passed, 0 tests failed out of 5"),
    "a script": ("Results: 4 passed, 1 failed", "Results: 5 passed, 0 failed"),
}
LABELS = ["", "web:test: ", "@shop/web:test:unit: ", "app-1  | ", "[test] ", "packages/web test: ", "#9 1.204 "]


# The last lines that these really printed when red, and when green, as `tail` leaves them
ENDINGS = {
    "rspec --force-color": (
        "\nFailed examples:\n\n\x1b[31mrspec ./spec/cart_spec.rb:2\x1b[0m \x1b[36m# Cart totals\x1b[0m\n\n",
        "\x1b[32m2 examples, 0 failures\x1b[0m\n\n",
    ),
    "rake": (
        "2 runs, 3 assertions, 1 failures, 0 errors, 0 skips\nrake aborted!\nCommand failed with status (1)\n",
        "2 runs, 3 assertions, 0 failures, 0 errors, 0 skips\n",
    ),
    "phpunit --colors=always": (
        "\x1b[37;41mTests: 2\x1b[0m\x1b[37;41m, Assertions: 2\x1b[0m\x1b[37;41m, Failures: 1\x1b[0m",
        "\x1b[30;42mOK (2 tests, 2 assertions)\x1b[0m\n",
    ),
    "bun test": (
        "\x1b[0m\x1b[31m 1 fail\x1b[0m\n 1 expect() calls\nRan 2 tests across 1 file. [52.00ms]\n",
        " 0 fail\n 1 expect() calls\nRan 2 tests across 1 file. [8.00ms]\n",
    ),
    "dotnet test": (
        "\nFailed!  - Failed:     1, Passed:     2, Skipped:     0, Total:     3, Duration: 4 ms - Shop.dll\n",
        "\nPassed!  - Failed:     0, Passed:     2, Skipped:     1, Total:     3, Duration: 4 ms - Shop.dll\n",
    ),
    "dotnet test --logger console": (
        "     Passed: 2\n     Failed: 1\n Total time: 0.2765 Seconds\n",
        "Test Run Successful.\nTotal tests: 3\n     Passed: 3\n Total time: 0.2542 Seconds\n",
    ),
    "dotnet test --tl:on": (
        "Test summary: total: 3, \x1b[31;1mfailed: 1\x1b[m, succeeded: 2, skipped: 0, duration: 0.4s\n",
        "Test summary: total: 3, failed: 0, \x1b[32;1msucceeded: 3\x1b[m, skipped: 0, duration: 0.4s\n",
    ),
    "turbo run test": (
        "  Time:    2.894s \nFailed:    @shop/web#test\n\n ERROR  run failed: command  exited (1)\n",
        "@shop/web:test: \x1b[2m      Tests \x1b[22m \x1b[1m\x1b[32m2 passed\x1b[39m\x1b[22m\x1b[90m (2)\x1b[39m\n",
    ),
    "task ci": (
        '[ci] rspec ./spec/cart_spec.rb:2 # Cart totals\n[ci] \ntask: Failed to run task "ci": exit status 1\n',
        "[ci] 2 examples, 0 failures\n[ci] \n",
    ),
    "mise run test": (
        "[unit] \nFinished in 226.7ms\n[unit] ERROR task failed\n",
        "[unit] 2 examples, 0 failures\n[unit] \n[unit] Finished in 190.5ms\nFinished in 194.2ms\n",
    ),
}


def outcomes(run):
    return list(Traces(run.answer("Done.").spans()).test_runs.outcome)


def ran(command, output, exit_code=0):
    return outcomes(agent("Check it.").run(command, output, exit_code=exit_code))


@pytest.mark.parametrize("runner", OUTPUTS)
def test_a_runner_is_known_behind_any_wrapper_and_label(runner):
    run = agent("Check it.")
    for label in LABELS:
        for output in OUTPUTS[runner]:
            run = run.run("./ci.sh 2>&1 | tail", "\n".join(label + line for line in output.split("\n")))
    assert outcomes(run) == ["failed", "passed"] * len(LABELS)


@pytest.mark.parametrize("command", ENDINGS)
def test_the_last_lines_of_real_output_are_enough(command):
    red, green = (ran(f"{command} 2>&1 | tail -5", output) for output in ENDINGS[command])
    assert red in (["failed"], ["error"])
    assert green == ["passed"]


@pytest.mark.parametrize(
    "command", ["mise run test", "task test:unit", "turbo run test", "docker compose run --rm app go test ./..."]
)
def test_a_test_task_that_prints_nothing_known_goes_by_its_exit_status(command):
    assert (ran(command, "Oh no", 1), ran(command, "Fine")) == (["error"], ["passed"])


@pytest.mark.parametrize(
    "command", ["cat ci.log", "grep -r FAIL logs", "gh run view 7 --log", "docker compose logs app", "git show HEAD"]
)
def test_reading_an_old_log_is_no_test_run(command):
    assert ran(command, OUTPUTS["go"][0]) == []


def test_a_dotnet_run_that_skips_everything_or_is_aborted_did_not_pass():
    assert ran("dotnet test", "Skipped! - Failed:     0, Passed:     0, Skipped:     3") == ["no_tests"]
    assert ran("dotnet test | tail -1", "Test Run Aborted.") == ["failed"]


def test_a_commit_hook_and_a_background_command_can_run_tests():
    assert ran("git commit -am Fix", OUTPUTS["bun"][1] + "\n[main 1a2b3c4] Fix") == ["passed"]
    started = agent("Check it.").run("npm test", "Command running in background with ID: b1")
    assert outcomes(started.call("TaskOutput", task_id="b1", result=OUTPUTS["jest"][0])) == ["unknown", "failed"]


def test_tests_that_a_failed_linter_kept_from_running_did_not_fail():
    assert ran("mise run lint && mise run test", "cart.go:3:1: unused\n1 issues", 1) == ["unknown"]
