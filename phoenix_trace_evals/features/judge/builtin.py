"""The questions and back ends. `evaluators/` is installed inside this package, and type checkers see it beside it."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from evaluators.judge.backend import Answers, Backend, RequestFailure, validated
    from evaluators.judge.chat import ChatModel
    from evaluators.judge.jev import Jev
    from evaluators.judge.questions import CAUSE, CAUSES, CAUTION, RESERVED, Question, Questionnaire, Questions
else:
    from ...evaluators.judge.backend import Answers, Backend, RequestFailure, validated
    from ...evaluators.judge.chat import ChatModel
    from ...evaluators.judge.jev import Jev
    from ...evaluators.judge.questions import CAUSE, CAUSES, CAUTION, RESERVED, Question, Questionnaire, Questions

__all__ = [
    "CAUSE", "CAUSES", "CAUTION", "RESERVED", "Answers", "Backend", "ChatModel", "Jev", "Question",
    "Questionnaire", "Questions", "RequestFailure", "validated",
]  # fmt: skip
