"""What the commands need of a judge."""

from collections.abc import Iterable
from typing import Protocol

from ...errors import TraceEvalsError
from ..sections.judge import JudgeSettings
from .choosing import Candidate
from .results import Estimate, Judgements


class JudgeError(TraceEvalsError):
    """The judge is not set up, could not be reached, or refused the work."""


class Listener:
    def expect(self, estimate: Estimate) -> None:
        """Called once, before anything is sent."""

    def advance(self, share: float, requests: int) -> None:
        pass


class Judge(Protocol):
    settings: JudgeSettings
    digest: str  # of everything but the trace that decides a judgement

    def run(self, candidates: Iterable[Candidate], listener: Listener) -> Judgements: ...
