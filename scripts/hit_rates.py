#!/usr/bin/env python3
"""Print each rule's hit rate on passing and on failing runs, as a Markdown table.

A run's outcome is its `metadata.passed`, or comes from a file as for `trace-evals paths --outcomes`.
"""

import argparse
import sys
from pathlib import Path

from phoenix_trace_evals.engine.report import RuleResults
from phoenix_trace_evals.features.evaluation import Evaluation, outcome_notes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path)
    parser.add_argument("--outcomes", type=Path, metavar="FILE")
    options = parser.parse_args()

    evaluation = Evaluation(options.files, {}, outcomes=options.outcomes)
    reports: list[RuleResults] = []
    outcomes: dict[str, bool | None] = {}
    for traces, batch in evaluation:
        reports.append(batch)
        outcomes |= {trace.trace_id: traces.attempt(trace).passed for trace in traces}
    report = RuleResults.joined(evaluation.plan, reports)
    for note in outcome_notes(evaluation.plan.config, report.traces):
        print(f"note: {note}", file=sys.stderr)
    passed = report.traces.trace_id.map(outcomes)
    groups = {"Passing": passed.eq(True).to_numpy(), "Failing": passed.eq(False).to_numpy()}
    hit = report.outcomes == "hit"
    checked = hit | (report.outcomes == "clean")
    verdicts = report.traces.verdict
    rows = {
        "Verdict `block`": ((verdicts == "block").to_numpy(), None),
        "Verdict `block` or `review`": (verdicts.isin(["block", "review"]).to_numpy(), None),
        **{f"`{rule}`": (hit[:, at], checked[:, at]) for at, rule in enumerate(report.rules.rule) if hit[:, at].any()},
    }
    print(f"| | {' | '.join(f'{name} ({group.sum()})' for name, group in groups.items())} |\n|---|---|---|")
    for name, (hits, among) in rows.items():
        counts = [
            ((hits & group).sum(), (group if among is None else group & among).sum()) for group in groups.values()
        ]
        print(f"| {name} | {' | '.join(f'{top / max(bottom, 1):.1%} ({top} of {bottom})' for top, bottom in counts)} |")
    quiet = report.rules.query("hits == 0")
    for heading, rules in (("No hit", quiet[quiet.checked > 0]), ("Not checked", quiet[quiet.checked == 0])):
        print(f"\n{heading}: {', '.join(f'`{rule}`' for rule in rules.rule)}.")


if __name__ == "__main__":
    main()
