"""Getting a request answered: from the cache, or from the server within the limits, with retries."""

import math
import threading
import time
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple
from weakref import WeakValueDictionary

import tenacity
from openinference.instrumentation import suppress_tracing

from ...engine.config_tables import JudgeSettings
from .builtin import Answers, Backend, Question, RequestFailure, validated
from .cache import TOO_LONG, Cache
from .requests import JudgeRequest
from .results import Usage

OVER_BUDGET, STOPPED = "the budget ran out", "the run stopped early"

# Tries for each kind of failure. Being turned away costs nothing, and an overload takes a while to pass.
_TRIES = {"invalid": 3, "slow": 3, "down": 3, "busy": 6}
_HINTS = {
    "down": ". Is its address right?",
    "slow": ". A slow server needs a higher judge.timeout and a lower judge.concurrency",
}
_MOST_TRIES = 20
_FIRST_WAIT = 0.5  # seconds
_BACKOFF = tenacity.wait_exponential(_FIRST_WAIT, max=4) + tenacity.wait_random(0, 0.25)
_LONGEST_PAUSE = 120
_FAILURES_IN_A_ROW = 5
_CHECK_EVERY, _A_DAY = 3600, 24 * 3600
_MOST_A_SECOND = 10_000
# The least that makes a server say which model answers.
_PROBE = JudgeRequest({"text": "ping"}, {"ping": Question("noul", "Is `text` ping?")}, False, lambda room: [], 0)


class Answered(NamedTuple):
    request: JudgeRequest
    answers: Answers | None
    failure: RequestFailure | None = None


class Budget:
    """The dollars and requests that a run may spend. A long one, as under `--watch`, gets them again each day."""

    def __init__(self, settings: JudgeSettings, backend: Backend) -> None:
        self.price = backend.price if settings.price is None else settings.price
        ratio = backend.output_price_ratio
        self._output_price = self.price * ratio if settings.output_price is None else settings.output_price
        self._longest_reply = backend.output_tokens
        self._settings = settings
        self._lock = threading.Lock()
        self._began = time.monotonic()
        self._requests, self._dollars = 0, 0.0

    def cost(self, tokens: int, output_tokens: int) -> float:
        return (tokens * self.price + output_tokens * self._output_price) / 1e6

    def expected_cost(self, requests: int, tokens: int) -> float:
        """Each reply is taken to be as long as the longest so far."""
        return self.cost(tokens, requests * self._longest_reply)

    def allows(self, requests: int, tokens: int) -> bool:
        if time.monotonic() - self._began >= _A_DAY:
            self._began, self._requests, self._dollars = time.monotonic(), 0, 0
        return self._is_within(self._requests + requests, self._dollars + self.expected_cost(requests, tokens))

    def could_allow(self, requests: int, tokens: int) -> bool:
        """Whether the whole budget is enough."""
        return self._is_within(requests, self.expected_cost(requests, tokens))

    def reserve(self, tokens: int) -> float | None:
        """The dollars set aside for one request before it is sent, or None if there are not enough."""
        with self._lock:
            if not self.allows(1, tokens):
                return None
            self._requests += 1
            self._dollars += (reserved := self.expected_cost(1, tokens))
            return reserved

    def settle(self, reserved: float, tokens: int, output_tokens: int) -> None:
        """Replace what was reserved with what was billed. A request that was not billed does not count."""
        with self._lock:
            if not tokens:
                self._requests -= 1
            self._dollars += self.cost(tokens, output_tokens) - reserved
            self._longest_reply = max(self._longest_reply, output_tokens)

    def _is_within(self, requests: int, dollars: float) -> bool:
        return requests <= self._settings.max_requests and round(dollars, 12) <= self._settings.budget


class RateLimiter:
    """At most so many requests and tokens in any one second, for all threads, with a pause that holds them all."""

    def __init__(self, requests_per_second: float, tokens_per_second: float, stop: threading.Event) -> None:
        self._most_requests = max(int(min(requests_per_second, _MOST_A_SECOND)), 1)
        self._period = self._most_requests / requests_per_second
        self._most_tokens = tokens_per_second * self._period
        self._tokens_per_second = tokens_per_second
        # Requests that leave all at once can arrive unevenly enough to break the limit.
        self._gap = 1 / requests_per_second / 2
        self._recent: deque[tuple[float, int]] = deque()  # the time and tokens of the latest requests
        self._tokens = 0  # of those
        self._next = 0.0
        self._stop = stop
        self._lock = threading.Lock()
        self._paused_until = 0.0

    def wait(self, tokens: int) -> None:
        while True:
            with self._lock:
                send_at = max(time.monotonic(), self._next, self._paused_until)
                while len(self._recent) >= self._most_requests or (
                    self._recent and self._tokens + tokens > self._most_tokens
                ):
                    sent_at, sent = self._recent.popleft()
                    self._tokens -= sent
                    send_at = max(send_at, sent_at + max(self._period, sent / self._tokens_per_second))
                self._recent.append((send_at, tokens))
                self._tokens += tokens
                self._next = send_at + self._gap
            if self._stop.wait(send_at - time.monotonic()) or self._paused_until <= time.monotonic():
                return

    def pause(self, seconds: float) -> None:
        with self._lock:
            self._paused_until = max(self._paused_until, time.monotonic() + seconds)


class JudgeClient:
    """All of a judge's threads share one, and with it the cache, the budget and the rate limit."""

    def __init__(self, backend: Backend, settings: JudgeSettings) -> None:
        self.backend = backend
        self.cache = Cache(backend.endpoint, backend.model)
        self.budget = Budget(settings, backend)
        self._stop = threading.Event()
        tokens_per_second = settings.tokens_per_second or backend.tokens_per_second
        self._limiter = RateLimiter(settings.requests_per_second, tokens_per_second, self._stop)
        self._lock = threading.Lock()
        self._asking: WeakValueDictionary[str, threading.Semaphore] = WeakValueDictionary()
        self.begin()

    def begin(self) -> None:
        """A new run. The budget carries over."""
        self.usage = Usage()
        self.stopped: str | None = None
        self._stop.clear()
        self._first_request = threading.Lock()
        self._first_has_ended = threading.Event()
        self._replies = self._failures_in_a_row = 0
        self._used_cache = False
        self._checked_at = -math.inf
        self._last_failure: RequestFailure | None = None

    def stop(self, why: str) -> None:
        self.stopped = self.stopped or why
        self._stop.set()

    def end(self) -> None:
        """A run too small to fail many times in a row has still failed if it got no answer at all."""
        if self._last_failure and not (self._replies or self._used_cache):
            self._give_up(self._last_failure)

    def check_model(self) -> None:
        """Before the cache is read, find out whether an alias still stands for the model that filled it."""
        if not self.cache.is_for_alias or time.monotonic() - self._checked_at < _CHECK_EVERY:
            return
        self._checked_at = time.monotonic()
        with suppress_tracing():
            self.cache.released_on(self.backend.release())
        if self.cache.is_in_doubt:
            with suppress(RequestFailure):  # the next request will meet it too, and report it
                self._try(_PROBE)
        self.cache.forget_earlier_model()

    def unanswered(self, request: JudgeRequest) -> Iterator[JudgeRequest]:
        """What `answer` would have to send."""
        cached = self.cache.get(request)
        if cached is None:
            yield request
        elif cached == TOO_LONG:
            for smaller in request.smaller():
                yield from self.unanswered(smaller)

    def answer(self, request: JudgeRequest) -> list[Answered]:
        """One reply, or several if the request was too long and had to be split."""
        with self._lock:
            one_at_a_time = self._asking.setdefault(request.digest, threading.Semaphore())
        with one_at_a_time:  # equal requests wait for the first, and then find its answer in the cache
            cached = self.cache.get(request)
            if isinstance(cached, dict):
                self._used_cache = True
                return [Answered(request, cached)]
            reply = Answered(request, None, RequestFailure("too_long", "")) if cached else self._ask(request)
        if not reply.failure or reply.failure.kind != "too_long":
            return [reply]
        replies = []
        for smaller in request.smaller():
            replies += self.answer(smaller)
            if (failure := replies[-1].failure) and failure.kind == "too_long":
                return replies
        if replies:
            self.cache.put(request, TOO_LONG)
        return replies or [reply]

    def _ask(self, request: JudgeRequest) -> Answered:
        tries: Counter[str] = Counter()
        replies = self._replies

        def may_try_again(failure: BaseException) -> bool:
            nonlocal replies
            if not isinstance(failure, RequestFailure):
                return False
            # While others are served, a rate limit is only a matter of waiting.
            if failure.kind != "busy" or replies == self._replies:
                tries[failure.kind] += 1
            replies = self._replies
            return tries[failure.kind] < _TRIES.get(failure.kind, 1)

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(may_try_again),
            stop=tenacity.stop_after_attempt(_MOST_TRIES),
            wait=_wait,
            sleep=self._stop.wait,  # type: ignore[arg-type]
            reraise=True,
        )
        try:
            answers = retrying(self._try_in_turn, request)
        except RequestFailure as failure:
            self._count_failure(failure)
            return Answered(request, None, failure)
        self.cache.put(request, answers)
        return Answered(request, answers)

    def _try_in_turn(self, request: JudgeRequest) -> Answers:
        """The first request goes alone, so that a bad key is sent once."""
        if not self._first_request.acquire(blocking=False):
            self._first_has_ended.wait()
        try:
            return self._try(request)
        except RequestFailure as failure:
            if failure.kind == "fatal":
                self._give_up(failure)
            elif (failure.wait or 0) > _LONGEST_PAUSE:
                self._give_up(RequestFailure("busy", f"asks for a pause of {failure.wait:,.0f} s. Run again then"))
            elif failure.wait is not None or failure.kind == "busy":
                self._limiter.pause(_FIRST_WAIT if failure.wait is None else failure.wait)
            raise
        finally:
            self._first_has_ended.set()

    def _try(self, request: JudgeRequest) -> Answers:
        self._limiter.wait(request.tokens)
        if self._stop.is_set():
            raise RequestFailure("stopped", STOPPED)
        if (reserved := self.budget.reserve(request.tokens)) is None:
            raise RequestFailure("budget", OVER_BUDGET)
        try:
            with suppress_tracing():  # or an instrumented process would make traces of the judge, to be judged in turn
                reply = self.backend.ask(request.state, request.questions)
        except RequestFailure as failure:
            # A request that timed out may have been served and billed all the same.
            billed = (request.tokens, self.backend.output_tokens) if failure.kind in ("slow", "invalid") else (0, 0)
            self._settle(reserved, *billed, replied=failure.kind == "invalid")
            raise
        if reply.model and not self._replies:
            self.cache.answered_by(reply.model)
        self._settle(reserved, reply.tokens or request.tokens, reply.output_tokens, replied=True)
        return validated(reply, request.questions)

    def _settle(self, reserved: float, tokens: int, output_tokens: int, *, replied: bool) -> None:
        self.budget.settle(reserved, tokens, output_tokens)
        with self._lock:
            self.usage.requests += 1
            self.usage.tokens += tokens + output_tokens
            self.usage.cost += self.budget.cost(tokens, output_tokens)
            if replied:
                self._replies += 1
                self._failures_in_a_row = 0

    def _count_failure(self, failure: RequestFailure) -> None:
        """A server that fails request after request is not asked about every step."""
        if failure.kind in ("busy", "down", "slow", "refused"):
            with self._lock:
                self._failures_in_a_row += 1
                self._last_failure = failure
            if self._failures_in_a_row >= _FAILURES_IN_A_ROW or (failure.kind == "down" and not self._replies):
                self._give_up(failure)

    def _give_up(self, failure: RequestFailure) -> None:
        self.stop(f"the judge at {self.backend.endpoint} {failure}{_HINTS.get(failure.kind, '')}")


def _wait(state: tenacity.RetryCallState) -> float:
    """Before the next try. The rate limiter keeps any pause that the server asked for."""
    failure = state.outcome and state.outcome.exception()
    assert isinstance(failure, RequestFailure)
    return 0 if failure.kind == "invalid" or failure.wait else _BACKOFF(state)
