#!/usr/bin/env python3
"""Print each rule's hit rate on passing and on failing runs, as a Markdown table.

A run's outcome is its `metadata.passed`, or else comes from a CSV whose first column begins the name of the run's file.
"""

import argparse
from pathlib import Path

import pandas as pd

from phoenix_trace_evals import Report, Traces, evaluate, read


def outcomes(report: Report, files: Path, table: Path | None, column: str, passing: str) -> pd.Series:
    if table is None:
        batches = map(Traces, read(files))
        known = {trace.trace_id: traces.metadata(trace).get("passed") for traces in batches for trace in traces}
        return report.traces.trace_id.map(known)
    rows = pd.read_csv(table, dtype=str, index_col=0)
    by_run = {Path(name).name.partition(".")[0]: value.lower() == passing for name, value in rows[column].items()}
    return report.traces.source.map(lambda source: by_run.get(Path(source).name.partition(".")[0]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path)
    parser.add_argument("--outcomes", type=Path, metavar="CSV")
    parser.add_argument("--column", default="resolved", help="the CSV's column of outcomes")
    parser.add_argument("--passing", default="true", help="its value for a run that passed")
    options = parser.parse_args()

    report = evaluate(read(options.files), config={})
    passed = outcomes(report, options.files, options.outcomes, options.column, options.passing.lower())
    groups = {"Passing": (passed == True).to_numpy(), "Failing": (passed == False).to_numpy()}  # noqa: E712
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
