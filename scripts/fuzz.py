#!/usr/bin/env python
"""Damage small samples of every format, and check them. Anything but a result or a refusal is a bug.

scripts/fuzz.py --seconds 300 otlp parquet
"""

import argparse
import copy
import gzip
import io
import json
import random
import sys
import tempfile
import time
import traceback
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa

from phoenix_trace_evals import read
from phoenix_trace_evals.features.evaluation import Evaluation
from phoenix_trace_evals.output.report import report_json, report_lines

SAMPLES = Path(__file__).with_name("fuzz_samples")
RECORDINGS = Path(__file__).parents[1] / "tests" / "conventions" / "recordings"
FAMILIES = {folder.name: folder for folder in sorted(SAMPLES.iterdir())}
FAMILIES |= {"recordings": RECORDINGS, "csv": SAMPLES / "export", "parquet": SAMPLES / "export"}

# A check costs much the same for one small file as for many.
_AT_ONCE = 256
_ODD: list[Any] = [
    *(None, True, False, 0, -1, 1.5, 1e300, 2**63, 10**30, float("nan"), float("inf")),
    *("", " ", "x", "12", "\0", "\ud83d", "ß中😀", "{", "[]", '{"a": 1}', "__REDACTED__", "../..", "9" * 5000),
    *("0001-01-01T00:00:00Z", "9999-12-31T23:59:59-23:00", "31/01/2026 10:00:00"),
    *([], {}, [None], [[]], [{}], ["x"], [1, "x"], {"": None}, {"type": {}}, {"a": {"b": [1]}}),
]


class Case(NamedTuple):
    change: str
    content: bytes


def fuzz(family: str, seed: int, seconds: float, at_once: int = _AT_ONCE) -> tuple[int, dict[str, Case]]:
    """The number of cases, and the first case of each bug. It runs one round, however few the seconds of CPU."""
    rng, count, end = random.Random(f"{family}{seed}"), 0, time.process_time() + seconds
    samples = sorted(FAMILIES[family].glob("*.json*"))
    bugs: dict[str, Case] = {}
    while not count or time.process_time() < end:
        cases = [_case(rng, family, rng.choice(samples), count := count + 1) for _ in range(at_once)]
        for bug, case in _bugs(cases):
            bugs.setdefault(bug, case)
    return count, bugs


def _case(rng: random.Random, family: str, sample: Path, number: int) -> Case:
    documents = [json.loads(line) for line in sample.read_text("utf-8").splitlines()]
    trace_ids = _trace_ids(documents)
    in_bytes = rng.random() < (0.4 if family in ("csv", "parquet") else 0.1)
    change = "" if in_bytes else _mutate(rng, documents)
    text = "".join(json.dumps(document, indent=4 if family == "console" else None) + "\n" for document in documents)
    for trace_id in trace_ids:  # or the cases of a round would be one trace
        text = text.replace(trace_id, f"{trace_id[:-8]}{number:08x}")
    content = _table(text, family) if family in ("csv", "parquet") else text.encode()
    if in_bytes:
        content = gzip.compress(content, mtime=0) if rng.random() < 0.2 else content
        at = rng.randrange(len(content))
        end = rng.choice([at, at + 1, at + 1, at + 40, len(content)])
        content, change = content[:at] + rng.randbytes(rng.randrange(2)) + content[end:], f"bytes {at} to {end}"
    return Case(f"{sample.name}: {change}", content)


def _places(value: Any, path: str = "") -> Iterator[tuple[Any, Any, str]]:
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key, f"{path}/{key}"
        yield from _places(value[key], f"{path}/{key}")


def _trace_ids(document: Any) -> set[str]:
    keys = ("context.trace_id", "trace_id", "traceId", "traceID")
    return {owner[key] for owner, key, _ in _places(document) if key in keys}


def _mutate(rng: random.Random, documents: list[Any]) -> str:
    places = list(_places(documents))
    (owner, key, path), (other, other_key, _) = rng.choice(places), rng.choice(places)
    if (texts := [one for one in places if _holds_json(one[0][one[1]])]) and rng.random() < 0.5:
        owner, key, path = rng.choice(texts)  # most of what instrumentors record is JSON inside a string
        inner = [json.loads(owner[key])]
        change = _mutate(rng, inner)
        owner[key] = json.dumps(inner[0]) if inner else ""
        return f"{path}, inside it {change}"
    how = rng.random()
    if how < 0.12:
        del owner[key]
        return f"{path} removed"
    if how < 0.2 and isinstance(owner, list):
        owner.insert(rng.randrange(len(owner)), owner[key])
        return f"{path} repeated"
    value = copy.deepcopy(other[other_key] if how < 0.3 else rng.choice(_ODD))
    owner[key] = json.dumps(value) if key == "stringValue" and how > 0.7 else value
    return f"{path} = {json.dumps(owner[key])[:60]}"


def _holds_json(value: Any) -> bool:
    try:
        return isinstance(value, str) and isinstance(json.loads(value), dict | list)
    except ValueError:
        return False


def _table(text: str, family: str) -> bytes:
    rows = [row for row in map(json.loads, text.splitlines()) if isinstance(row, dict)]
    frame, out = pd.DataFrame(rows, dtype=object), io.BytesIO()
    if family == "csv":
        return str(frame.to_csv()).encode(errors="replace")
    for name in frame:
        try:
            pa.array(frame[name], from_pandas=True)
        except (ValueError, TypeError, OverflowError, NotImplementedError):
            # A column has one type.
            frame[name] = frame[name].map(json.dumps, na_action="ignore")
    try:
        frame.to_parquet(out, compression=None)
    except NotImplementedError:  # Parquet has no empty struct
        frame.map(json.dumps, na_action="ignore").to_parquet(out)
    return out.getvalue()


def _bugs(cases: list[Case]) -> Iterator[tuple[str, Case]]:
    if bug := _bug_in(cases):
        halves = cases[: len(cases) // 2], cases[len(cases) // 2 :]
        found = [one for half in halves for one in _bugs(half)] if len(cases) > 1 else [(bug, cases[0])]
        yield from found or [(f"{bug}, only among other files", Case(" and ".join(one.change for one in cases), b""))]


def _bug_in(cases: list[Case]) -> str | None:
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="error", category=RuntimeWarning):
        paths = [Path(folder, f"{number}.json") for number in range(len(cases))]
        for path, case in zip(paths, cases, strict=True):
            path.write_bytes(case.content)
        try:
            report = Evaluation(read(paths, keep_going=True), {}).report()
            json.loads(report_json(report))
            "".join(report_lines(report)).encode()
            for trace_id in report.findings_by_trace:
                _ = (story := report.story(trace_id)) and (list(map(str, story.tree())), story.facts())
        except Exception as error:
            ours = [one for one in traceback.extract_tb(error.__traceback__) if "site-packages" not in one.filename]
            return f"{type(error).__name__} at {Path(ours[-1].filename).name}:{ours[-1].lineno}"
    return next((f"the rule {rule} raised {error.partition(':')[0]}" for rule, error in report.errors.items()), None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("families", nargs="*", help=f"{', '.join(FAMILIES)} (default: all)")
    parser.add_argument("--seconds", type=float, default=60, help="of CPU, for each family")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="a folder for the files that show a bug")
    given = parser.parse_args()
    failed = False
    for family in given.families or FAMILIES:
        count, bugs = fuzz(family, given.seed, given.seconds)
        print(f"{family}: {count:,} cases, {len(bugs)} bugs", flush=True)
        for number, (bug, case) in enumerate(bugs.items()):
            failed = True
            print(f"  {bug}: {case.change[:300]}", flush=True)
            if given.keep:
                given.keep.mkdir(parents=True, exist_ok=True)
                (given.keep / f"{family}-{number}").write_bytes(case.content)
    sys.exit(failed)


if __name__ == "__main__":
    main()
