"""Which traces the budget allows."""

import heapq
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from .asking import OVER_BUDGET
from .case import Case
from .limits import Budget
from .requests import Request

_TOO_DEAR = "it alone would cost more than the budget"


@dataclass(order=True)
class Docket:
    """A case and its requests. The least urgent sorts first."""

    urgency: tuple[bool, bool, int, str]
    case: Case = field(compare=False)
    asked: list[list[Request]] = field(compare=False)  # for each step, and last for the whole trace
    unanswered: dict[str, int] = field(compare=False)  # the tokens of each request that is not in the cache, by digest

    @property
    def requests(self) -> list[Request]:
        return [request for group in self.asked for request in group]

    @property
    def tokens(self) -> int:
        return sum(self.unanswered.values())


class Queue:
    """The most urgent dockets that fit. No others are kept, so the budget bounds memory too."""

    def __init__(self, budget: Budget) -> None:
        self.tokens = 0
        self._budget = budget
        self._dockets: list[Docket] = []
        self._wanted: Counter[str] = Counter()  # runs that begin alike share their first requests
        self._most_urgent_left: tuple[bool, bool, int, str] | None = None

    @property
    def requests(self) -> int:
        return len(self._wanted)

    @property
    def in_order(self) -> list[Docket]:
        return sorted(self._dockets, reverse=True)

    def add(self, docket: Docket) -> Iterator[tuple[Docket, str]]:
        """Yields those that have to be left, each with the reason."""
        if not self._budget.could_allow(len(docket.unanswered), docket.tokens):
            yield docket, _TOO_DEAR
        elif self._most_urgent_left and docket.urgency < self._most_urgent_left:
            yield docket, OVER_BUDGET
        else:
            heapq.heappush(self._dockets, docket)
            self.tokens += sum(tokens for digest, tokens in docket.unanswered.items() if digest not in self._wanted)
            self._wanted.update(docket.unanswered.keys())
            while self._dockets and not self._budget.allows(self.requests, self.tokens):
                yield self._drop(), OVER_BUDGET

    def _drop(self) -> Docket:
        least = heapq.heappop(self._dockets)
        self._most_urgent_left = least.urgency
        for digest, tokens in least.unanswered.items():
            self._wanted[digest] -= 1
            if not self._wanted[digest]:
                del self._wanted[digest]
                self.tokens -= tokens
        return least
