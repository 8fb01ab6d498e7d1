"""From answers to scores, anomalies, a tier and an explanation. Jev writes no text, so that is composed here."""

from collections.abc import Sequence
from statistics import fmean

from ...engine.config_tables import JudgeSettings
from ...engine.verdict import BLOCK, PASS, REVIEW
from ...privacy import quote
from .builtin import CAUSE, CAUSES, Answers, Question, Questions, RequestFailure
from .client import Answered
from .requests import RedactedStep, RedactedTrace
from .results import ANOMALY, INVALID, OK, UNJUDGED, Judgement, StepJudgement

MASKED = "part of the trace is masked, cut or missing"

_LONGEST_RAW = 8000
_STEPS_TOLD = 3
_PATH_ENDS = 10
_STATUS = {"ok": "worked", "recovered": "failed, then worked", "failed": "failed", "unknown": "outcome not recorded"}


class _Summary:
    """The answers about one step or one trace, summed up over its parts."""

    def __init__(self, replies: Sequence[Answered], review_at: float) -> None:
        self.questions: Questions = replies[0].request.questions if replies else {}
        self.failures = [reply.failure for reply in replies if reply.failure]
        self.cut = any(reply.request.cut for reply in replies)
        answered = [reply.answers for reply in replies if reply.answers]
        self.risks = {
            name: _risk([one[name] for one in answered], question)
            for name, question in self.questions.items()
            # With a part missing, only a fault that was seen still stands.
            if answered and question.type != "choice" and (question.across == "worst" or not self.failures)
        }
        is_score = {name: self.questions[name].type == "score" for name in self.risks}
        self.scores = {name: round(10 - 10 * risk, 2) for name, risk in self.risks.items() if is_score[name]}
        self.faults = {name: risk for name, risk in self.risks.items() if not is_score[name]}
        self.anomalies = sorted(
            (name for name, risk in self.faults.items() if risk >= review_at), key=lambda name: -self.faults[name]
        )
        self.risk = max(self.risks.values(), default=None)
        self.cause = _cause(answered) if CAUSE in self.questions and answered else None
        raw = next((failure.raw for failure in self.failures if failure.raw is not None), None)
        self.raw = None if raw is None else quote(raw, _LONGEST_RAW)

    @property
    def invalid(self) -> bool:
        return any(failure.kind == "invalid" for failure in self.failures)

    def block_risk(self, but: str = "") -> float:
        return max(
            (risk for name, risk in self.risks.items() if self.questions[name].blocks and name != but), default=0
        )


def conclude(
    judgement: Judgement, redacted: RedactedTrace, replies: Sequence[Sequence[Answered]], settings: JudgeSettings
) -> Judgement:
    """Fill in one that is unjudged, from the replies about each step and lastly about the whole trace."""
    *by_step, whole = replies
    found = [_Summary(replies, settings.review_at) for replies in by_step]
    steps = [_step(redacted, step, one, settings) for step, one in zip(redacted.steps, found, strict=True)]
    overall = _Summary(whole, settings.review_at)
    every = overall, *found
    failures = [failure for one in every for failure in one.failures]
    is_masked = redacted.lacks_evidence or not all(step.readable for step in redacted.steps)
    judgement.gaps = list(dict.fromkeys([*map(_gap, failures), *[MASKED] * is_masked]))
    judgement.final, judgement.invalid = not failures, any(one.invalid for one in every)
    judgement.anomalies = list(dict.fromkeys(name for one in every for name in one.anomalies))
    judgement.faults, judgement.cause, judgement.raw = overall.faults, overall.cause, overall.raw
    judgement.steps, judgement.path, judgement.parts = steps, _path(redacted, steps), len(whole)
    judgement.cut = overall.cut or any(step.cut for step in steps)

    if judged := [step for step in steps if step.risk is not None]:
        weakest = max(judged, key=lambda step: step.risk or 0)
        judgement.weakest_step, judgement.weakest_span_id = weakest.step, weakest.span_id
        judgement.scores = {name: round(fmean(step.scores[name] for step in judged), 2) for name in weakest.scores}
    judgement.scores |= overall.scores
    judgement.score = round(fmean(judgement.scores.values()), 2) if judgement.scores else None

    if risks := [one.risk for one in every if one.risk is not None]:
        # The source of a fact may be in what the judge was not shown.
        unseen = "support" if overall.cut or is_masked or len(whole) > 1 else ""
        judgement.block_risk = max([overall.block_risk(but=unseen), *(one.block_risk() for one in found)])
        judgement.risk, judgement.faulted = max(risks), max(risks) >= settings.review_at
        is_doubtful = judgement.faulted or judgement.gaps
        judgement.tier = BLOCK if judgement.block_risk >= settings.block_at else REVIEW if is_doubtful else PASS
    elif judgement.invalid:
        judgement.tier = REVIEW
    judgement.explanation = _explain_trace(judgement, overall.questions, overall.failures, settings.review_at)
    return judgement


def _step(redacted: RedactedTrace, step: RedactedStep, found: _Summary, settings: JudgeSettings) -> StepJudgement:
    if found.invalid:
        label = INVALID
    elif found.risk is not None and found.risk >= settings.review_at:
        label = ANOMALY
    else:
        label = UNJUDGED if found.failures or found.risk is None else OK
    said = [f"Step {step.number}, {quote(step.tool, 80)}: {_STATUS[step.status]}"]
    said += [f"Likely {_anomalies(found, found.questions)}"] if found.anomalies else []
    said += [_scores(found.scores)] if found.scores else []
    said += _failures(found.failures) or ["Not judged: its arguments are masked"] * (not found.scores)
    said += ["Its text was cut"] * (found.cut or step.cut)
    return StepJudgement(
        trace_id=redacted.trace_id,
        span_id=step.span_id,
        step=step.number,
        tool=quote(step.tool, 80),
        status=step.status,
        label=label,
        scores=found.scores,
        faults=found.faults,
        anomalies=found.anomalies,
        risk=found.risk,
        cut=found.cut or step.cut,
        explanation=". ".join(said) + ".",
        raw=found.raw,
    )


def _risk(answers: list[float], question: Question) -> float:
    risks = [1 - answer / 10 for answer in answers] if question.type == "score" else answers
    return round({"worst": max(risks), "best": min(risks), "last": risks[-1]}[question.across], 4)


def _cause(answered: list[Answers]) -> str:
    """From the part that is surest that something went wrong."""
    chances: dict[str, float] = min((one[CAUSE] for one in answered), key=lambda chances: chances["none"])
    return max(chances, key=chances.__getitem__)


def _gap(failure: RequestFailure) -> str:
    if failure.kind == "invalid":
        return "an answer was invalid three times"
    return str(failure) if failure.kind in ("budget", "stopped") else f"the server {failure}"


def _path(redacted: RedactedTrace, steps: Sequence[StepJudgement]) -> str:
    told = []
    for given, step in zip(redacted.steps, steps, strict=True):
        tags = [step.status] * (step.status in ("failed", "recovered")) + [_spaced(one) for one in step.anomalies[:1]]
        times = f" ×{len(given.places)}" if len(given.places) > 1 and " + " not in given.tool else ""
        told.append(f"{step.tool}{times}" + (f" ({', '.join(tags)})" if tags else ""))
    if len(told) > 2 * _PATH_ENDS + 1:
        told[_PATH_ENDS:-_PATH_ENDS] = [f"… {len(told) - 2 * _PATH_ENDS} more steps …"]
    return " → ".join(told) or "no tool calls"


def _explain_trace(trace: Judgement, questions: Questions, failures: Sequence[RequestFailure], review_at: float) -> str:
    lines = [f"Likely: {_anomalies(trace, questions)}."] if trace.faults.keys() & trace.anomalies else []
    for key, question in questions.items():
        if question.type == "score" and key in trace.scores and round(1 - trace.scores[key] / 10, 4) >= review_at:
            level = list(question.criteria)[round(trace.scores[key] / 10 * (len(question.criteria) - 1))]
            lines.append(f"{_spaced(key).capitalize()} is {trace.scores[key]:.1f} of 10: {level}.")
    weak = sorted((one for one in trace.steps if (one.risk or 0) >= review_at), key=lambda one: -(one.risk or 0))
    lines += [step.explanation for step in weak[:_STEPS_TOLD]]
    if more := weak[_STEPS_TOLD:]:
        lines.append(f"Also weak: step{'s' * (len(more) > 1)} {quote(', '.join(str(one.step) for one in more))}.")
    if not lines and trace.risk is not None:
        lines.append("No fault found" + (" in what was judged." if trace.gaps else "."))
    if trace.cause and trace.cause != "none":
        lines.append(f"Likely cause of {', '.join(trace.rules)}: {CAUSES[trace.cause]}.")
    if trace.gaps:
        lines.append(f"Not judged{' in full' * (trace.risk is not None)}: {'; '.join(trace.gaps)}.")
    lines += [f"The whole trace: {line}." for line in _failures([one for one in failures if one.kind == "invalid"])]
    lines += [step.explanation for step in trace.steps if step.label == INVALID][:1]
    if trace.scores:
        how = [f"judged in {trace.parts} parts"] * (trace.parts > 1) + ["some text was cut"] * trace.cut
        lines.append(_scores(trace.scores) + (f" ({'; '.join(how)})." if how else "."))
    return "\n".join(lines)


def _anomalies(found: Judgement | _Summary, questions: Questions) -> str:
    return ", ".join(
        f"{questions[one].means} ({found.faults[one]:.0%})" for one in found.anomalies if one in found.faults
    )


def _scores(scores: dict[str, float]) -> str:
    return "Of 10: " + ", ".join(f"{_spaced(key)} {score:.1f}" for key, score in scores.items())


def _failures(failures: Sequence[RequestFailure]) -> list[str]:
    told = (f"Invalid: {one}" if one.kind == "invalid" else f"Not judged: {_gap(one)}" for one in failures)
    return list(dict.fromkeys(told))


def _spaced(key: str) -> str:
    return key.replace("_", " ")
