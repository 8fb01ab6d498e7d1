"""What a back end is, how a request to one can fail, and checking its reply."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any, Literal, NamedTuple
from urllib.parse import urlsplit

from phoenix_trace_evals import quote
from phoenix_trace_evals.patterns import regex

from .questions import Question, Questions

Kind = Literal["busy", "down", "slow", "refused", "fatal", "too_long", "invalid", "budget", "stopped"]

_TOO_LONG = regex(
    r"max_tokens_exceeded|context.(?:length|size|window)|too (?:long|many tokens)|exceeds? the (?:max|token)", re.I
)
# For each question: a score from 0 to 10, the probability of the fault, or the probability of each option.
Answers = dict[str, Any]

# Servers round what they send.
_SUM_WITHIN, _LEVEL_WITHIN, _CHOICE_WITHIN = 0.05, 0.025, 0.011
_CERTAIN = 0.97


class RawAnswers(NamedTuple):
    answers: Any  # as Jev gives them, not yet checked
    raw: str
    tokens: int | None  # of input, if the server said
    output_tokens: int = 0
    model: str | None = None  # the one that answered, which an alias such as `jev-latest` hides


class RequestFailure(Exception):
    def __init__(self, kind: Kind, message: str, *, wait: float | None = None, raw: str | None = None) -> None:
        super().__init__(message)
        self.kind = kind
        self.wait = wait  # what Retry-After asked for
        self.raw = raw


class Backend(ABC):
    endpoint: str
    model: str
    price: float  # dollars for a million input tokens
    output_price_ratio: float
    output_tokens: int  # what a reply is expected to take
    concurrency: int
    tokens_per_second: float

    def connect(self) -> None:  # noqa: B027
        """Raises `JudgeError` if something is missing. It sends nothing."""

    def release(self) -> str | None:
        """The release date that the server lists for the model, if it lists one."""
        return None

    @abstractmethod
    def ask(self, state: dict[str, Any], questions: Questions) -> RawAnswers:
        """One try, with no retries. Raises `RequestFailure`."""


def refusal(status: int, text: str, headers: Mapping[str, str], key_name: str) -> RequestFailure:
    said = f"answered {status}: {quote(text, 200)}"
    if status in (401, 403):
        return RequestFailure("fatal", f"did not accept the API key ({status}). Check {key_name}")
    if status == 413 or (status in (400, 422) and _TOO_LONG.search(text)):
        return RequestFailure("too_long", "found the request too long, even when it was cut down")
    if status in (429, 503, 529):
        return RequestFailure("busy", said, wait=_retry_after(headers))
    if status == 408 or status >= 500:
        return RequestFailure("slow", said, wait=_retry_after(headers))
    return RequestFailure("refused" if status in (400, 409, 422) else "fatal", said)


def public(url: str) -> str:
    """The URL without its password or query, which may hold a key."""
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="", fragment="").geturl().rstrip("/")


def _retry_after(headers: Mapping[str, str]) -> float | None:
    millis, header = headers.get("retry-after-ms"), headers.get("retry-after", "")
    try:
        seconds = float(millis) / 1000 if millis else float(header)
    except ValueError:
        try:
            seconds = (parsedate_to_datetime(header) - datetime.now(UTC)).total_seconds()
        except (ValueError, TypeError):
            return None
    return max(seconds, 0) if math.isfinite(seconds) else None


class _Invalid(ValueError):
    """What is wrong with one answer."""


def validated(reply: RawAnswers, questions: Questions) -> Answers:
    """Raises unless every answer is sound: the SDK accepts a missing one, a probability of 7, or any choice at all."""
    if not isinstance(reply.answers, dict):
        raise RequestFailure("invalid", "the reply has no answers", raw=reply.raw)
    answers: Answers = {}
    for name, question in questions.items():
        try:
            answers[name] = _value(reply.answers.get(name), question)
        except _Invalid as error:
            raise RequestFailure("invalid", f"the answer to {name} {error}", raw=reply.raw) from None
    for name, question in questions.items():
        if question.lowers and answers[name] >= _CERTAIN and answers[question.lowers] >= 10 * _CERTAIN:
            why = f"the answers contradict each other: {name} is certain, yet {question.lowers} is at its best"
            raise RequestFailure("invalid", why, raw=reply.raw)
    return answers


def _value(answer: Any, question: Question) -> float | dict[str, float]:
    if not isinstance(answer, dict):
        raise _Invalid("is missing")
    if answer.get("type") != question.type:
        raise _Invalid(f"is not a {question.type}")
    if question.type == "noul":
        yes = _number(answer.get("noul"), 1)
        return 1 - yes if question.good == "yes" else yes
    if answer.get("confidence") is not None:
        _number(answer["confidence"], 1)
    if question.type == "choice":
        chances = _distribution(answer, question.criteria)
        if not isinstance(choice := answer.get("choice"), str) or choice not in chances:
            raise _Invalid("is a choice that was not offered")
        if chances[choice] < max(chances.values()) - _CHOICE_WITHIN:
            raise _Invalid("contradicts itself: the choice is not its likeliest option")
        return chances
    top = len(question.criteria) - 1
    score = _number(answer.get("score"), top)
    chances = _distribution(answer, [str(level) for level in range(top + 1)])
    expected = sum(int(level) * chance for level, chance in chances.items()) / sum(chances.values())
    if abs(score - expected) > _LEVEL_WITHIN * (top + 1):
        raise _Invalid("contradicts itself: the score does not follow from its probabilities")
    return 10 * score / top


def _distribution(answer: dict[str, Any], options: Collection[str]) -> dict[str, float]:
    probabilities = answer.get("probabilities")
    if not isinstance(probabilities, dict) or probabilities.keys() != set(options):
        raise _Invalid("does not give a probability for each option")
    chances = {option: _number(probabilities[option], 1) for option in options}
    if abs(sum(chances.values()) - 1) > _SUM_WITHIN:
        raise _Invalid("has probabilities that do not add up to 1")
    return chances


def _number(value: Any, most: float) -> float:
    if type(value) not in (int, float) or not -1e-6 <= value <= most + 1e-6:
        raise _Invalid(f"is out of range: not a number from 0 to {most}")
    return float(min(max(value, 0), most))
