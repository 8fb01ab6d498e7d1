"""Checking a reply. The SDK accepts a missing answer, a probability of 7, and a choice that was never offered."""

from collections.abc import Collection
from typing import Any

from .questions import Question, Questions

# For each question: a score from 0 to 10, the probability of the fault, or the probability of each option.
Answers = dict[str, Any]

# Servers round what they send.
_SUM_WITHIN, _LEVEL_WITHIN, _CHOICE_WITHIN = 0.05, 0.025, 0.011
_CERTAIN = 0.97


class Invalid(ValueError):
    pass


def validated(given: Any, questions: Questions) -> Answers:
    if not isinstance(given, dict):
        raise Invalid("the reply has no answers")
    answers: Answers = {}
    for name, question in questions.items():
        try:
            answers[name] = _value(given.get(name), question)
        except Invalid as error:
            raise Invalid(f"the answer to {name} {error}") from None
    for name, question in questions.items():
        if question.lowers and answers[name] >= _CERTAIN and answers[question.lowers] >= 10 * _CERTAIN:
            raise Invalid(f"the answers contradict each other: {name} is certain, yet {question.lowers} is at its best")
    return answers


def _value(answer: Any, question: Question) -> float | dict[str, float]:
    if not isinstance(answer, dict):
        raise Invalid("is missing")
    if answer.get("type") != question.type:
        raise Invalid(f"is not a {question.type}")
    if question.type == "noul":
        yes = _number(answer.get("noul"), 1)
        return 1 - yes if question.good == "yes" else yes
    if answer.get("confidence") is not None:
        _number(answer["confidence"], 1)
    if question.type == "choice":
        chances = _distribution(answer, question.criteria)
        if not isinstance(choice := answer.get("choice"), str) or choice not in chances:
            raise Invalid("is a choice that was not offered")
        if chances[choice] < max(chances.values()) - _CHOICE_WITHIN:
            raise Invalid("contradicts itself: the choice is not its likeliest option")
        return chances
    top = len(question.criteria) - 1
    score = _number(answer.get("score"), top)
    chances = _distribution(answer, [str(level) for level in range(top + 1)])
    expected = sum(int(level) * chance for level, chance in chances.items()) / sum(chances.values())
    if abs(score - expected) > _LEVEL_WITHIN * (top + 1):
        raise Invalid("contradicts itself: the score does not follow from its probabilities")
    return 10 * score / top


def _distribution(answer: dict[str, Any], options: Collection[str]) -> dict[str, float]:
    given = answer.get("probabilities")
    if not isinstance(given, dict) or given.keys() != set(options):
        raise Invalid("does not give a probability for each option")
    chances = {option: _number(given[option], 1) for option in options}
    if abs(sum(chances.values()) - 1) > _SUM_WITHIN:
        raise Invalid("has probabilities that do not add up to 1")
    return chances


def _number(value: Any, most: float) -> float:
    if type(value) not in (int, float) or not -1e-6 <= value <= most + 1e-6:
        raise Invalid(f"is out of range: not a number from 0 to {most}")
    return float(min(max(value, 0), most))
