"""From answers to scores, anomalies, a tier and an explanation. Jev writes no text, so that is composed here."""

from collections.abc import Sequence
from statistics import fmean

from ...engine.config_tables import JudgeSettings
from ...engine.verdict import BLOCK, PASS, REVIEW
from ...privacy import quote
from .builtin import CAUSE, CAUSES, Answers, Question, Questions, RequestFailure
from .client import Answered
from .requests import RedactedStep, RedactedTrace
from .results import ANOMALY, INVALID, OK, UNJUDGED, Judgement, StepJudgement, risk_of, score_of

MASKED = "part of the trace is masked, cut or missing"

_LONGEST_RAW = 8000
_STEPS_TOLD = 3
_PATH_ENDS = 10
_STATUS = {"ok": "worked", "recovered": "failed, then worked", "failed": "failed", "unknown": "outcome not recorded"}

_Parts = list[Answered]  # the replies about one step or one trace: several, if it was too long for one


class _Summary:
    """The answers about one step or one trace, summed up over its parts.

    A `noul` is Jev's yes-or-no question, and gives a fault. A question's `across` says how its parts are summed up.
    """

    def __init__(self, replies: _Parts, review_at: float) -> None:
        self.questions: Questions = replies[0].request.questions if replies else {}
        self.answers = [reply.answers for reply in replies if reply.answers]
        self.failures = [reply.failure for reply in replies if reply.failure]
        self.cut = any(reply.request.cut for reply in replies)
        self.invalid = any(failure.kind == "invalid" for failure in self.failures)
        self.raw = next((quote(one.raw, _LONGEST_RAW) for one in self.failures if one.raw is not None), None)

        self.risks = self._risks() if self.answers else {}
        self.risk = max(self.risks.values(), default=None)
        self.faults = {name: risk for name, risk in self.risks.items() if self.questions[name].type == "noul"}
        self.scores = {name: score_of(risk) for name, risk in self.risks.items() if name not in self.faults}
        likely = [name for name, risk in self.faults.items() if risk >= review_at]
        self.anomalies = sorted(likely, key=lambda name: -self.faults[name])

    def _risks(self) -> dict[str, float]:
        """With a part missing, only a fault that was seen still stands."""
        return {
            name: _risk([answers[name] for answers in self.answers], question)
            for name, question in self.questions.items()
            if question.type != "choice" and (question.across == "worst" or not self.failures)
        }

    def blocking_risks(self, but: str = "") -> list[float]:
        return [risk for name, risk in self.risks.items() if self.questions[name].blocks and name != but]

    def likely_faults(self) -> str:
        return ", ".join(f"{self.questions[name].means} ({self.faults[name]:.0%})" for name in self.anomalies)


def conclude(
    judgement: Judgement, redacted: RedactedTrace, by_step: list[_Parts], whole: _Parts, settings: JudgeSettings
) -> Judgement:
    """Fill in an unjudged judgement from the replies."""
    of_steps = [_Summary(replies, settings.review_at) for replies in by_step]
    overall = _Summary(whole, settings.review_at)
    summaries = [overall, *of_steps]
    failures = [failure for summary in summaries for failure in summary.failures]
    is_masked = redacted.lacks_evidence or not all(step.readable for step in redacted.steps)

    judgement.steps = [_step(redacted, *pair, settings) for pair in zip(redacted.steps, of_steps, strict=True)]
    judgement.path = _path(redacted, judgement.steps)
    judgement.parts = len(whole)
    judgement.cut = overall.cut or any(step.cut for step in judgement.steps)
    judgement.gaps = list(dict.fromkeys(map(_gap, failures))) + ([MASKED] if is_masked else [])
    judgement.final = not failures
    judgement.invalid = any(summary.invalid for summary in summaries)
    judgement.raw = overall.raw
    judgement.faults = overall.faults
    judgement.anomalies = list(dict.fromkeys(name for summary in summaries for name in summary.anomalies))
    judgement.cause = _cause(overall.answers) if CAUSE in overall.questions and overall.answers else None

    if judged := [step for step in judgement.steps if step.risk is not None]:
        weakest = max(judged, key=lambda step: step.risk or 0)
        judgement.weakest_step, judgement.weakest_span_id = weakest.step, weakest.span_id
        judgement.scores = {name: round(fmean(step.scores[name] for step in judged), 2) for name in weakest.scores}
    judgement.scores |= overall.scores
    judgement.score = round(fmean(judgement.scores.values()), 2) if judgement.scores else None

    if risks := [summary.risk for summary in summaries if summary.risk is not None]:
        # The source of a fact may be in what the judge was not shown.
        unseen = "support" if overall.cut or is_masked or judgement.parts > 1 else ""
        blocking = overall.blocking_risks(but=unseen) + [risk for step in of_steps for risk in step.blocking_risks()]
        judgement.block_risk = max(blocking, default=0)
        judgement.risk = max(risks)
        judgement.faulted = judgement.risk >= settings.review_at
        is_doubtful = judgement.faulted or judgement.gaps
        judgement.tier = BLOCK if judgement.block_risk >= settings.block_at else REVIEW if is_doubtful else PASS
    elif judgement.invalid:
        judgement.tier = REVIEW
    judgement.explanation = "\n".join(_explanation(judgement, overall, settings.review_at))
    return judgement


def _step(redacted: RedactedTrace, step: RedactedStep, summary: _Summary, settings: JudgeSettings) -> StepJudgement:
    if summary.invalid:
        label = INVALID
    elif summary.risk is not None and summary.risk >= settings.review_at:
        label = ANOMALY
    else:
        label = UNJUDGED if summary.failures or summary.risk is None else OK
    tool = quote(step.tool, 80)
    sentences = [
        f"Step {step.number}, {tool}: {_STATUS[step.status]}",
        f"Likely {summary.likely_faults()}" if summary.anomalies else "",
        _scores(summary.scores) if summary.scores else "",
        *(_failures(summary.failures) if step.readable else ["Not judged: its arguments are masked"]),
        "Its text was cut" if summary.cut or step.cut else "",
    ]
    return StepJudgement(
        trace_id=redacted.trace_id,
        span_id=step.span_id,
        step=step.number,
        tool=tool,
        status=step.status,
        label=label,
        scores=summary.scores,
        faults=summary.faults,
        anomalies=summary.anomalies,
        risk=summary.risk,
        cut=summary.cut or step.cut,
        explanation=". ".join(filter(None, sentences)) + ".",
        raw=summary.raw,
    )


def _risk(answers: list[float], question: Question) -> float:
    risks = [1 - answer / 10 for answer in answers] if question.type == "score" else answers
    return round({"worst": max(risks), "best": min(risks), "last": risks[-1]}[question.across], 4)


def _cause(answered: list[Answers]) -> str:
    """The likeliest cause, going by the part that is surest that something went wrong."""
    chances: dict[str, float] = min((one[CAUSE] for one in answered), key=lambda chances: chances["none"])
    return max(chances, key=chances.__getitem__)


def _gap(failure: RequestFailure) -> str:
    if failure.kind == "invalid":
        return "an answer was invalid three times"
    return str(failure) if failure.kind in ("budget", "stopped") else f"the server {failure}"


def _path(redacted: RedactedTrace, steps: Sequence[StepJudgement]) -> str:
    names = []
    for shown, step in zip(redacted.steps, steps, strict=True):
        tags = [step.status] if step.status in ("failed", "recovered") else []
        tags += map(_spaced, step.anomalies[:1])
        times = f" ×{len(shown.calls)}" if len(shown.calls) > 1 and " + " not in shown.tool else ""
        names.append(step.tool + times + _in_brackets(", ".join(tags)))
    if len(names) > 2 * _PATH_ENDS + 1:
        names[_PATH_ENDS:-_PATH_ENDS] = [f"… {len(names) - 2 * _PATH_ENDS} more steps …"]
    return " → ".join(names) or "no tool calls"


def _explanation(trace: Judgement, overall: _Summary, review_at: float) -> list[str]:
    lines = [f"Likely: {overall.likely_faults()}."] if overall.anomalies else []
    for name, score in overall.scores.items():
        if risk_of(score) >= review_at:
            levels = list(overall.questions[name].criteria)
            level = levels[round(score / 10 * (len(levels) - 1))]
            lines.append(f"{_spaced(name).capitalize()} is {score:.1f} of 10: {level}.")
    weak = sorted((step for step in trace.steps if (step.risk or 0) >= review_at), key=lambda step: -(step.risk or 0))
    lines += [step.explanation for step in weak[:_STEPS_TOLD]]
    if more := [str(step.step) for step in weak[_STEPS_TOLD:]]:
        lines.append(f"Also weak: {'steps' if len(more) > 1 else 'step'} {quote(', '.join(more))}.")
    if not lines and trace.risk is not None:
        lines.append("No fault found in what was judged." if trace.gaps else "No fault found.")
    if trace.cause and trace.cause != "none":
        lines.append(f"Likely cause of {', '.join(trace.rules)}: {CAUSES[trace.cause]}.")
    if trace.gaps:
        lines.append(f"{'Not judged' if trace.risk is None else 'Not judged in full'}: {'; '.join(trace.gaps)}.")
    invalid = [failure for failure in overall.failures if failure.kind == "invalid"]
    lines += [f"The whole trace: {line}." for line in _failures(invalid)]
    lines += [step.explanation for step in trace.steps if step.label == INVALID][:1]
    if trace.scores:
        how = f"judged in {trace.parts} parts" if trace.parts > 1 else "", "some text was cut" if trace.cut else ""
        lines.append(f"{_scores(trace.scores)}{_in_brackets('; '.join(filter(None, how)))}.")
    return lines


def _in_brackets(remark: str) -> str:
    return f" ({remark})" if remark else ""


def _scores(scores: dict[str, float]) -> str:
    return "Of 10: " + ", ".join(f"{_spaced(key)} {score:.1f}" for key, score in scores.items())


def _failures(failures: Sequence[RequestFailure]) -> list[str]:
    told = (f"Invalid: {one}" if one.kind == "invalid" else f"Not judged: {_gap(one)}" for one in failures)
    return list(dict.fromkeys(told))


def _spaced(key: str) -> str:
    return key.replace("_", " ")
