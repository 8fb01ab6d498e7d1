"""A run of the judge: choose traces, plan within the budget, say what will be sent, ask, and conclude."""

import heapq
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import pandas as pd
from msgspec.structs import replace

from ...engine.config_tables import JudgeSettings
from ...engine.hits import Severity
from ...engine.plan import Plan
from ...engine.report import RuleResults
from ...engine.runner import recall_for
from ...engine.traces import Traces
from ...engine.verdict import BLOCK, REVIEW
from ...errors import ConfigError
from ...model.records import Trace
from ...output.console import progress, tell
from ...output.text import plural
from ...spans import names
from ...spans.frame import SpanFrame
from ...spans.sampling import in_sample, place_in_sample
from ...spans.sessions import session_tags
from ...spans.source import Source
from ...values import canonical, hex_digest
from ...version import VERSION
from . import requests
from .builtin import RESERVED, Backend, ChatModel, Jev, Questionnaire
from .client import OVER_BUDGET, STOPPED, Answered, Budget, JudgeClient
from .conclusion import conclude
from .requests import JudgeRequest, RedactedTrace, is_judging
from .results import Estimate, Judgement, Judgements, StepJudgement, estimate_lines

_TOO_COSTLY = "it alone would cost more than the budget"
_NO_REQUEST = "the user's request is masked or was not recorded"


class Selection(NamedTuple):
    """Why a trace goes to the judge: what the rules made of it, and whether it is in the sample."""

    verdict: str
    rules: dict[str, str]  # those behind the verdict, each with its summary
    sampled: bool
    unhappy: bool = False  # its user showed that in the chat, or with a thumbs-down

    @classmethod
    def of(
        cls, plan: Plan, verdict: str, hit: Container[str], rules: Iterable[str], *, sampled: bool, disliked: bool
    ) -> "Selection | None":
        """None unless the trace goes to the judge. `hit` has every rule with a finding, `rules` those that count."""
        unhappy = disliked or "user_friction" in hit
        summaries = {name: plan.known[name].summary if name in plan.known else name for name in sorted(rules)}
        return cls(verdict, summaries, sampled, unhappy) if verdict in (BLOCK, REVIEW) or unhappy or sampled else None

    @property
    def flagged(self) -> bool:
        return self.verdict in (BLOCK, REVIEW)


class SelectedTrace(NamedTuple):
    traces: Traces
    trace: Trace
    selection: Selection


def thumbs_down(source: Source) -> Container[str]:
    """The traces that have a thumbs-down. Only a Phoenix project has any."""
    if not source.phoenix_url:
        return ()
    from ...server.feedback import marked_bad
    from ...server.source import PhoenixSource

    return marked_bad(source.project, source.window) if isinstance(source, PhoenixSource) else ()


def selections(report: RuleResults, share: float, disliked: Container[str] = ()) -> dict[str, Selection]:
    """The traces that go to the judge, by id. `disliked` are those with a thumbs-down."""
    chosen = {}
    for trace_id, verdict in zip(report.traces.trace_id.tolist(), report.traces.verdict.tolist(), strict=True):
        findings = report.findings_by_trace.get(trace_id, ())
        rules = {one.rule for one in findings if one.severity != Severity.INFO and not one.record_only}
        hit = {one.rule for one in findings}
        sampled = in_sample(trace_id, share)
        if selection := Selection.of(report.plan, verdict, hit, rules, sampled=sampled, disliked=trace_id in disliked):
            chosen[trace_id] = selection
    return chosen


def candidates(traces: Traces, chosen: Mapping[str, Selection]) -> Iterator[SelectedTrace]:
    return (SelectedTrace(traces, trace, chosen[trace.trace_id]) for trace in traces if trace.trace_id in chosen)


def candidates_in(
    batches: Iterable[pd.DataFrame], source: Source, plan: Plan, chosen: Mapping[str, Selection]
) -> Iterator[SelectedTrace]:
    """The chosen traces among those spans. Of the others, only the turns of sessions are modelled."""
    recall = recall_for(source, plan.config)
    for spans in batches:
        frame = SpanFrame(spans)
        trace_ids = frame.ids(names.TRACE_ID)
        if needed := [*(chosen.keys() & trace_ids.unique().tolist()), *session_tags(frame)]:
            yield from candidates(Traces(spans[trace_ids.isin(needed).to_numpy(bool)], plan.config, recall), chosen)


def unjudged(trace_id: str, selection: Selection, why: str, spans: int = 0) -> Judgement:
    verdict, rules, sampled, _ = selection
    judgement = Judgement(trace_id=trace_id, verdict=verdict, rules=list(rules), sampled=sampled, spans=spans)
    return replace(judgement, gaps=[why], explanation=f"Not judged: {why}.", final=why == _NO_REQUEST)


@dataclass
class Planned:
    """A trace and its requests. The least urgent sorts first."""

    selection: Selection
    redacted: RedactedTrace
    about_steps: list[list[JudgeRequest]]  # a step or a trace that is too long has one for each of its parts
    about_trace: list[JudgeRequest]
    unanswered: dict[str, int]  # the tokens of each request that is not in the cache, by digest

    def __lt__(self, other: "Planned") -> bool:
        return self._urgency < other._urgency

    @cached_property
    def _urgency(self) -> tuple[bool, bool, bool, int, str]:
        why, trace_id = self.selection, self.redacted.trace_id
        return why.flagged, why.verdict == BLOCK, why.unhappy, -place_in_sample(trace_id), trace_id

    @property
    def requests(self) -> list[JudgeRequest]:
        return list(chain(*self.about_steps, self.about_trace))

    @property
    def tokens(self) -> int:
        return sum(self.unanswered.values())

    def unjudged(self, why: str) -> Judgement:
        return unjudged(self.redacted.trace_id, self.selection, why, self.redacted.spans)


class Queue:
    """The most urgent plans that the budget allows. No others are kept, so the budget bounds memory too."""

    def __init__(self, budget: Budget) -> None:
        self.plans: list[Planned] = []  # a heap
        self.tokens = 0
        self._budget = budget
        self.requests: Counter[str] = Counter()  # by digest: runs that begin alike share their first requests
        self._most_urgent_dropped: Planned | None = None

    def add(self, planned: Planned) -> Iterator[tuple[Planned, str]]:
        """Yields the plans that this pushes out, itself perhaps among them, each with the reason."""
        if not self._budget.could_allow(len(planned.unanswered), planned.tokens):
            yield planned, _TOO_COSTLY
        elif self._most_urgent_dropped and planned < self._most_urgent_dropped:
            yield planned, OVER_BUDGET
        else:
            heapq.heappush(self.plans, planned)
            self.tokens += sum(tokens for digest, tokens in planned.unanswered.items() if digest not in self.requests)
            self.requests.update(planned.unanswered.keys())
            while self.plans and not self._budget.allows(len(self.requests), self.tokens):
                yield self._drop(), OVER_BUDGET

    def _drop(self) -> Planned:
        least = self._most_urgent_dropped = heapq.heappop(self.plans)
        for digest, tokens in least.unanswered.items():
            self.requests[digest] -= 1
            if not self.requests[digest]:
                del self.requests[digest]
                self.tokens -= tokens
        return least


class Judge:
    """`llm` is a `phoenix.evals.LLM`, to use in place of the provider in the settings. A dry run needs no key.

    Unless it is `quiet`, a run tells its estimate and shows its progress on stderr.
    """

    def __init__(self, settings: JudgeSettings, llm: Any = None, *, dry_run: bool = False, quiet: bool = True) -> None:
        self.settings = settings
        self._dry_run, self._quiet = dry_run, quiet
        reserved = {*RESERVED, *Judgement.__struct_fields__, *StepJudgement.__struct_fields__}
        if taken := sorted(reserved & settings.questions.keys()):
            raise ConfigError(f"judge.questions.{taken[0]}: the judge uses that name itself. Choose another")
        self._questions = Questionnaire(settings)
        backend: Backend = Jev(settings) if llm is None and settings.provider == "jev" else ChatModel(settings, llm)
        if not dry_run:
            backend.connect()
        self.client = JudgeClient(backend, settings)
        self.concurrency = settings.concurrency or backend.concurrency
        setup = [VERSION, backend.endpoint, backend.model, settings.part_tokens, settings.review_at, settings.block_at]
        self.digest = hex_digest(canonical([*setup, settings.redact, settings.expected_path, settings.questions]))

    def run(self, candidates: Iterable[SelectedTrace]) -> Judgements:
        client, settings = self.client, self.settings
        client.begin()
        estimate = Estimate(
            client.backend.endpoint, client.backend.model, client.budget.price, settings.budget, settings.max_requests
        )
        done: list[Judgement] = []
        queue = Queue(client.budget)
        passed_over = 0
        for candidate in candidates:
            if is_judging(candidate.traces, candidate.trace):
                passed_over += 1
            else:
                done += self._enqueue(candidate, queue, estimate)
        estimate.requests, estimate.tokens = len(queue.requests), queue.tokens
        estimate.cost = client.budget.expected_cost(estimate.requests, estimate.tokens)
        if estimate.traces and not self._quiet:
            for line in estimate_lines(estimate):
                tell(line)
        if self._dry_run:
            done += [planned.unjudged("this is a dry run") for planned in queue.plans]
        else:
            done += self._ask(sorted(queue.plans, reverse=True))
        _mark_scored(done)
        notes = [f"passed over {plural(passed_over, 'trace')} of an evaluator's own calls"] if passed_over else []
        notes += client.cache.notes
        return Judgements(done, estimate, client.usage, notes, client.stopped, settings, self.digest)

    def plan(self, candidate: SelectedTrace) -> Planned | Judgement:
        """The requests about a trace, or its judgement if there is nothing to ask."""
        traces, trace, selection = candidate
        redacted = RedactedTrace(traces, trace, self.settings)
        if not redacted.readable:
            return unjudged(trace.trace_id, selection, _NO_REQUEST, redacted.spans)
        if not self._dry_run:
            self.client.check_model()
        room = int(self.settings.part_tokens * requests.BYTES_A_TOKEN)
        about_steps = [
            requests.of_step(redacted, step.turn, step.calls, self._questions.step, room) if step.readable else []
            for step in redacted.steps
        ]
        questions = self._questions.trace(redacted.task, selection.rules.values() if selection.flagged else ())
        about_trace = requests.of_trace(redacted, range(len(redacted.events)), questions, room)
        due = chain.from_iterable(map(self.client.unanswered, chain(*about_steps, about_trace)))
        return Planned(selection, redacted, about_steps, about_trace, {one.digest: one.tokens for one in due})

    def conclusion(self, planned: Planned, replies: Iterator[list[Answered]]) -> Judgement:
        """It takes one item of `replies` for each of `planned.requests`, in order."""
        about_steps = [[reply for _ in parts for reply in next(replies)] for parts in planned.about_steps]
        about_trace = [reply for _ in planned.about_trace for reply in next(replies)]
        return conclude(planned.unjudged(STOPPED), planned.redacted, about_steps, about_trace, self.settings)

    def _enqueue(self, candidate: SelectedTrace, queue: Queue, estimate: Estimate) -> Iterator[Judgement]:
        """Plan a trace and count it. Yields the judgements that need no request: unreadable, cached or over budget."""
        estimate.traces += 1
        if candidate.selection.flagged:
            estimate.flagged += 1
        elif candidate.selection.unhappy:
            estimate.unhappy += 1
        planned = self.plan(candidate)
        if isinstance(planned, Judgement):
            yield planned
            return
        estimate.cached += sum(request.digest not in planned.unanswered for request in planned.requests)
        if not planned.unanswered:
            yield self.conclusion(planned, map(self.client.answer, planned.requests))
            return
        for dropped, why in queue.add(planned):
            estimate.over_budget += 1
            estimate.over_budget_requests += len(dropped.unanswered)
            estimate.over_budget_cost += self.client.budget.expected_cost(len(dropped.unanswered), dropped.tokens)
            yield dropped.unjudged(why)

    def _ask(self, plans: list[Planned]) -> list[Judgement]:
        done = []
        with (
            progress("Judging", "requests", shown=bool(plans) and not self._quiet) as advance,
            ThreadPoolExecutor(self.concurrency) as pool,
        ):
            try:
                replies = pool.map(self.client.answer, [one for planned in plans for one in planned.requests])
                for planned in plans:
                    done.append(self.conclusion(planned, replies))
                    advance(len(done) / len(plans), self.client.usage.requests)
            except BaseException:  # such as Ctrl-C. What is in flight still reaches the cache.
                self.client.stop("the run was interrupted")
                pool.shutdown(cancel_futures=True)
                raise
        self.client.end()
        return done


def _mark_scored(done: list[Judgement]) -> None:
    """Flagged traces go first, so a run that ends early has a uniform sample only up to the first trace it left."""
    left = [one for one in done if one.sampled and {OVER_BUDGET, STOPPED}.intersection(one.gaps)]
    reach = min((place_in_sample(one.trace_id) for one in left), default=None)
    for one in done:
        if one.sampled and not one.gaps:
            one.scored = one.final = reach is None or place_in_sample(one.trace_id) < reach
