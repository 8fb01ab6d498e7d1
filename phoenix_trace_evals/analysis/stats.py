"""Latency, errors, tokens and cost, by tool, model and span kind."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..engine.report import Report
from ..model.secrets import quote
from ..model.traces import Traces
from .calls import NUMBERS, calls_of
from .courses import Courses, Piece
from .result import Result

if TYPE_CHECKING:
    from ..render.sections import Section

PERCENTILES = {"p50": 50, "p95": 95, "p99": 99}
LONG_TAIL = 5  # P99 over P50
_LEAST_TAIL_SECONDS = 0.5
_FEWEST_FOR_A_TAIL = 20
_SPENDING = ["tokens", "cost", "uncounted", "unpriced"]


@dataclass(kw_only=True, repr=False, eq=False)
class Stats(Result):
    """`docs/tuning.md` lists the columns. Times are in seconds, and what the traces do not tell is NaN."""

    traces: int
    per_trace: pd.DataFrame
    tools: pd.DataFrame
    models: pd.DataFrame
    kinds: pd.DataFrame
    long_tails: pd.DataFrame
    critical_paths: pd.DataFrame
    first_failures: pd.DataFrame
    recoveries: pd.DataFrame
    tool_scores: pd.DataFrame
    retrieval_scores: pd.DataFrame
    phoenix_url: str | None = None

    def sections(self) -> list["Section"]:
        from ..render.stats import stats_sections

        return list(stats_sections(self))


class Ledger:
    """Keeps numbers for each call and trace, so that percentiles are exact, and text only for each name."""

    def __init__(self) -> None:
        self._codes: dict[Piece, int] = {}
        self._calls = [pd.DataFrame({"code": np.empty(0, int), **dict.fromkeys(NUMBERS, np.empty(0))})]
        self._runs = [pd.DataFrame(columns=["seconds", "tokens", "cost", "llm_calls", "tool_calls"], dtype=float)]
        self._slowest: dict[int, tuple[float, str, str]] = {}
        self._courses = Courses()

    def add(self, traces: Traces, report: Report) -> None:
        calls = calls_of(traces, report)
        pieces = zip(calls.kind.tolist(), calls.name.tolist(), strict=True)
        calls["code"] = np.array([self._codes.setdefault(piece, len(self._codes)) for piece in pieces], dtype=int)
        self._calls.append(calls[["code", *NUMBERS]].copy())
        slowest = calls.loc[
            calls.seconds.dropna().groupby(calls.code).idxmax(), ["code", "seconds", "trace_id", "span_id"]
        ]
        for code, seconds, trace_id, span_id in slowest.to_numpy().tolist():
            self._slowest[code] = max((seconds, trace_id, span_id), self._slowest.get(code, (-1, "", "")))
        runs = traces.runs[self._runs[0].columns].astype(float)
        # The sum of only some calls is not the trace's.
        for total, gap in (("tokens", "uncounted"), ("cost", "unpriced")):
            partial = calls.trace_id[(calls.kind == "LLM") & (calls[gap] > 0)]
            runs[total] = runs[total].mask(traces.runs.trace_id.isin(partial.unique()))
        self._runs.append(runs.assign(seconds=runs.seconds.where(runs.seconds >= 0)))
        self._courses.add(traces)

    def stats(self, **rest: Any) -> Stats:
        calls, runs = pd.concat(self._calls, ignore_index=True), pd.concat(self._runs, ignore_index=True)
        pieces = pd.DataFrame([(kind, quote(name)) for kind, name in self._codes], columns=["kind", "name"])
        named = pieces.join(_summed(calls, calls.code)).join(_scores(calls))
        named = named.sort_values(["calls", "kind", "name"], ascending=[False, True, True])
        kind_codes, kind_names = pd.factorize(pieces.kind)
        kind_of = pd.Series(kind_codes[calls.code.to_numpy()])
        # A tool's tokens are those of LLM calls, which must not count twice here.
        spent = calls[_SPENDING].where(calls.code.isin(pieces.index[pieces.kind == "LLM"]))
        kinds = pd.DataFrame({"kind": kind_names}).join(_summed(calls.assign(**spent), kind_of))
        common = ["calls", "errors", "error_rate", "timed", *PERCENTILES, "max", "seconds", *_SPENDING]

        def of_kind(kind: str, label: str, columns: list[str]) -> pd.DataFrame:
            rows = named.loc[named.kind == kind, ["name", *columns]]
            return rows.rename(columns={"name": label}).reset_index(drop=True)

        return Stats(
            traces=len(runs),
            per_trace=_per_trace(runs),
            tools=of_kind("TOOL", "tool", common),
            models=of_kind("LLM", "model", [*common, "prompt_tokens", "completion_tokens"]),
            kinds=kinds[["kind", *common]].sort_values(["calls", "kind"], ascending=[False, True], ignore_index=True),
            long_tails=self._long_tails(named),
            critical_paths=self._courses.critical_paths(),
            first_failures=self._courses.first_failures(),
            recoveries=self._courses.recoveries(),
            tool_scores=of_kind(
                "TOOL", "tool", ["calls", "scored", "score", "error_rate", "bad_arguments", "repeated"]
            ),
            retrieval_scores=of_kind(
                "RETRIEVER", "retriever", ["calls", "scored", "score", "error_rate", "empty", "weak", "documents"]
            ),
            **rest,
        )

    def _long_tails(self, named: pd.DataFrame) -> pd.DataFrame:
        is_long = (named.p99 >= LONG_TAIL * named.p50) & (named.p99 - named.p50 >= _LEAST_TAIL_SECONDS)
        is_work = (named.name != "") | (named.kind == "LLM")
        tails = named.loc[
            is_long & is_work & (named.timed >= _FEWEST_FOR_A_TAIL), ["kind", "name", "timed", "p50", "p99", "max"]
        ]
        tails = tails.assign(
            ratio=tails.p99 / tails.p50.where(tails.p50 > 0),
            trace_id=[self._slowest[code][1] for code in tails.index],
            span_id=[self._slowest[code][2] for code in tails.index],
        )
        return tails.sort_values("p99", ascending=False, kind="stable", ignore_index=True)


def _summed(calls: pd.DataFrame, by: pd.Series) -> pd.DataFrame:
    groups = calls.groupby(by)
    percentiles = {key: _percentiles(seconds) for key, seconds in groups.seconds}
    totals = groups[["seconds", "tokens", "cost", "prompt_tokens", "completion_tokens"]].sum(min_count=1)
    counts = groups[["failed", "uncounted", "unpriced"]].sum().astype(int).rename(columns={"failed": "errors"})
    table = totals.join([counts, pd.DataFrame.from_dict(percentiles, "index", float, list(PERCENTILES))])
    seconds = groups.seconds
    return table.assign(calls=groups.size(), error_rate=groups.failed.mean(), timed=seconds.count(), max=seconds.max())


def _scores(calls: pd.DataFrame) -> pd.DataFrame:
    """A score is the share of calls with no fault, among those that have one or whose outcome is known."""
    faults = ["bad_arguments", "repeated", "empty", "weak"]
    is_faulty = calls[["failed", *faults]].sum(axis=1) > 0
    is_known = calls.failed.notna() & calls[["bad_arguments", "repeated", "empty"]].notna().any(axis=1)
    sound = (~is_faulty).astype(float).where(is_faulty | is_known).groupby(calls.code)
    return calls.groupby("code")[[*faults, "documents"]].mean().assign(scored=sound.count(), score=sound.mean())


def _per_trace(runs: pd.DataFrame) -> pd.DataFrame:
    rows = [(name, values.count(), *_percentiles(values), values.max()) for name, values in runs.items()]
    return pd.DataFrame(rows, columns=["measure", "traces", *PERCENTILES, "max"])


def _percentiles(values: pd.Series) -> list[float]:
    known = values.dropna().to_numpy()
    return list(np.percentile(known, list(PERCENTILES.values()))) if len(known) else [math.nan] * len(PERCENTILES)
