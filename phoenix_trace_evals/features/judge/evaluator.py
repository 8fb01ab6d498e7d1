"""The judge as a `phoenix.evals.Evaluator`."""

import threading
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import Any

from phoenix.evals import Evaluator, Score

from ...engine.plan import Plan
from ...errors import JudgeError
from ...server.evaluator import RowReader, TraceInput
from .requests import is_judging
from .results import UNJUDGED, fields_of
from .run import Judge, Planned, SelectedTrace, selections

_VERDICT = "judge_verdict"


class JudgeEvaluator(Evaluator):
    """Judges every row that it is given. All rows share the judge's budget, rate limit and cache."""

    def __init__(self, judge: Judge, plan: Plan, client: Any, wait: float) -> None:
        super().__init__(name="judge", kind="llm", direction="maximize", input_schema=TraceInput)
        self._judge = judge
        self._plan = plan
        self._rows = RowReader(self.name, client, wait)
        self._selections = lru_cache(maxsize=1)(selections)  # the rows of a batch come one after another
        self._pool = ThreadPoolExecutor(judge.concurrency)
        self._reading = threading.Lock()  # rows of one batch share tables that are built on first use

    def _evaluate(self, eval_input: dict[str, Any]) -> list[Score]:
        spans = self._rows.trace_in(eval_input)
        if isinstance(spans, str):
            return [_unjudged(spans)]
        with self._reading:
            traces, report = spans.batch.evaluated(self._plan)
            trace = traces[spans.trace_id]
            if is_judging(traces, trace):
                return [_unjudged("the trace is of an evaluator's own calls")]
            selection = self._selections(report, share=1)[trace.trace_id]
            judgement = self._judge.plan(SelectedTrace(traces, trace, selection))
        client = self._judge.client
        if isinstance(judgement, Planned):
            judgement = self._judge.conclusion(judgement, self._pool.map(client.answer, judgement.requests))
        if client.stopped and not judgement.final:
            raise JudgeError(client.stopped)
        verdict = Score(
            name=_VERDICT,
            score=None if judgement.gaps else int(judgement.faulted),
            label=judgement.tier,
            explanation=judgement.explanation,
            metadata=fields_of(judgement, "anomalies risk weakest_step weakest_span_id cause path cut invalid raw"),
            kind="llm",
            direction="minimize",
        )
        scores = {} if judgement.gaps else judgement.scores
        return [verdict, *(Score(name=f"judge_{name}", score=score, kind="llm") for name, score in scores.items())]


def _unjudged(why: str) -> Score:
    return Score(name=_VERDICT, label=UNJUDGED, explanation=f"Not judged: {why}.", kind="llm", direction="minimize")
