"""Requests to Phoenix: retried when that can help, and failing with one clear line."""

import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from types import SimpleNamespace
from typing import Any, TypeVar
from urllib.parse import quote

import httpx
import msgspec
import tenacity

from ..engine.config import refuse_unknown
from ..errors import ConfigError, PhoenixError
from ..privacy import quote as quoted
from ..spans.rows import grouped
from ..values import to_json

# The first that draws a chart for each annotation name.
OLDEST_PHOENIX = (19, 5)

_VERSION_HEADER = "x-phoenix-server-version"
_TIMEOUT = httpx.Timeout(300, connect=10)
_PASSING_FAULTS = {408, 429, 500, 502, 503, 504}
# About a minute in all, which outlasts a restart. A server that never answered gets three quick tries, and so does a
# 500, which may be a deadlock in the database but is more often here to stay.
_TRIES, _FEW_TRIES = 18, 3
_BACKOFF = tenacity.wait_exponential(0.1, max=5) + tenacity.wait_random(0, 0.1)
_LONGEST_TRYING = 900
_LONGEST_ID = 500
# The bytes of ids in a URL. Proxies commonly allow 8 KB in all, and Phoenix itself 64.
_SHORT_URL, _LONG_URL = 6_500, 48_000
_LONGEST_RETRY_AFTER = 120
_LOOPBACK = {"localhost", "127.0.0.1", "::1"}

_ADDRESSES = ("PHOENIX_ENDPOINT", "PHOENIX_COLLECTOR_ENDPOINT", "PHOENIX_BASE_URL", "PHOENIX_HOST", "PHOENIX_PORT")
_OTEL_ADDRESS = "OTEL_EXPORTER_OTLP_ENDPOINT"

DISK_FULL = 507
IDS_A_URL = 1_000  # Phoenix's limit

_T = TypeVar("_T")
_Result = TypeVar("_Result")


class Refused(PhoenixError):
    def __init__(self, message: str, status: int, retry_after: str = "") -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = min(int(retry_after), _LONGEST_RETRY_AFTER) if retry_after.isdecimal() else 0


@contextmanager
def unless_refused(*statuses: int, saying: str = "") -> Iterator[None]:
    """Such a refusal only ends the block."""
    try:
        yield
    except Refused as error:
        if error.status not in statuses or saying not in str(error):
            raise


class Unreachable(PhoenixError):
    """No answer came, or only part of one, or not from Phoenix."""


class Incompatible(PhoenixError):
    """Phoenix, or this package, needs an upgrade."""


class Oversized(PhoenixError):
    """The answer was larger than the caller would take, or nested more deeply. Asking for fewer spans may help."""

    def __init__(self, message: str, limit: str = "") -> None:
        super().__init__(message)
        self.limit = limit  # if it is not the caller's limit on bytes


class Phoenix:
    """`client` is a `phoenix.client.Client`. Without one, Phoenix's environment variables give endpoint and key."""

    def __init__(self, client: Any = None, *, has_answered: bool = False) -> None:
        client = _client_in_environment() if client is None else client
        # The client has no public way to send a request, and its own methods are the slow ones.
        self._http: httpx.Client = client._client
        self._has_answered = has_answered
        self.retries = 0
        self.url = str(self._http.base_url.copy_with(userinfo=b"")).rstrip("/")
        # gzip is most of the server's time on a read, and gains nothing on the same machine.
        self._headers = {"accept-encoding": "identity"} if self._http.base_url.host in _LOOPBACK else {}

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker is sent the address and the key, and opens its own connection."""
        return _reconnected, (str(self._http.base_url), self._http.headers.raw, self._http.auth)

    def request(self, method: str, path: str, **options: Any) -> httpx.Response:
        return self.retrying(lambda: self.request_once(method, path, **options))

    def retrying(self, attempt: Callable[[], _T]) -> _T:
        """`attempt` sends a request once, and reads the answer."""
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(is_passing), stop=self._gives_up, wait=self._pause, reraise=True
        )
        answer = retrying(attempt)
        self._has_answered = True
        return answer

    def _gives_up(self, state: tenacity.RetryCallState) -> bool:
        refusal = _refusal_in(state)
        is_patient = self._has_answered and not (refusal and refusal.status == 500)
        is_late = (state.seconds_since_start or 0) > _LONGEST_TRYING
        return is_late or state.attempt_number >= (_TRIES if is_patient else _FEW_TRIES)

    def _pause(self, state: tenacity.RetryCallState) -> float:
        self.retries += 1
        refusal = _refusal_in(state)
        return max(_BACKOFF(state), refusal.retry_after if refusal else 0)

    def request_once(self, method: str, path: str, **options: Any) -> httpx.Response:
        with self._answer(method, path, **options) as response:
            response.read()
        return response

    def download_once(self, method: str, path: str, most_bytes: float, **options: Any) -> bytes:
        pieces = []
        with self._answer(method, path, **options) as response:
            for piece in response.iter_bytes():
                pieces.append(piece)
                if (most_bytes := most_bytes - len(piece)) < 0:
                    raise Oversized(f"Phoenix at {self.url} answered {path} with more than can be held")
        return b"".join(pieces)

    @contextmanager
    def _answer(
        self, method: str, path: str, *, json: Any = None, headers: dict[str, str] | None = None, **options: Any
    ) -> Iterator[httpx.Response]:
        """A success, whose body has yet to be read."""
        headers = self._headers | (headers or {})
        if json is not None:
            options["content"], headers["content-type"] = to_json(json), "application/json"
        try:
            with self._http.stream(method, path, headers=headers, timeout=_TIMEOUT, **options) as response:
                self._refuse_old(response.headers.get(_VERSION_HEADER, ""))
                if not response.is_success:
                    self._has_answered = True
                    response.read()
                    retry_after = response.headers.get("retry-after", "")
                    raise Refused(self._refusal(response), response.status_code, retry_after)
                yield response
        except httpx.LocalProtocolError:  # its text would repeat the header
            raise PhoenixError("PHOENIX_API_KEY or PHOENIX_CLIENT_HEADERS has a character that HTTP forbids") from None
        except httpx.RequestError as error:
            cause = quoted(error) or type(error).__name__
            advice = "Is it running, and is PHOENIX_ENDPOINT right?"
            raise Unreachable(f"cannot reach Phoenix at {self.url} ({cause}). {advice}") from None

    def data(self, method: str, path: str, **options: Any) -> dict[str, Any]:
        return self.retrying(lambda: self._document(self.request_once(method, path, **options)))

    def _document(self, response: httpx.Response) -> dict[str, Any]:
        try:
            body = msgspec.json.decode(response.content)
        except (ValueError, msgspec.DecodeError):
            body = None
        if not isinstance(body, dict) or not body.keys() & {"data", "errors"}:
            advice = "Set PHOENIX_ENDPOINT to its home page, with no path such as /v1/traces"
            raise Unreachable(f"{self.url} does not answer as Phoenix does. {advice}")
        return body

    def pages(self, path: str, **params: Any) -> Iterator[dict[str, Any]]:
        while True:
            page = self.data("GET", path, params=params)
            yield from page["data"]
            if not page.get("next_cursor"):
                return
            params["cursor"] = page["next_cursor"]

    def for_urls(self, parameter: str, ids: Iterable[str]) -> Iterator[list[str]]:
        """Groups that fit a URL. On SQLite each request passes over the whole project, so they are as large as can be.

        A session's id can be any text, and one that is too long is left out.
        """
        sized = [(one, 1, len(f"&{parameter}={quote(one, safe='')}")) for one in ids if len(one) <= _LONGEST_ID]
        is_long = sum(size for _, _, size in sized) > _SHORT_URL and self._takes_long_urls
        return (group for group, _ in grouped(sized, IDS_A_URL, _LONG_URL if is_long else _SHORT_URL))

    @cached_property
    def _takes_long_urls(self) -> bool:
        try:
            self.request_once("GET", "v1/projects", params={"limit": 1, "padding": "x" * (_LONG_URL + _SHORT_URL)})
        except PhoenixError:
            return False
        return True

    def graphql(self, query: str, **variables: Any) -> dict[str, Any]:
        body = self.data("POST", "graphql", json={"query": query, "variables": variables})
        if body.get("errors"):
            raise PhoenixError(f"Phoenix at {self.url} refused: {quoted(body['errors'][0].get('message'), 200)}")
        return body["data"]  # type: ignore[no-any-return]

    def check_right_to_write(self) -> None:
        self.request("POST", "v1/trace_annotations", json={"data": []})

    def find_project(self, name: str) -> "Project | None":
        # By search and not by path, which cannot hold a name with a slash.
        found = self.pages("v1/projects", name_contains=name, include_experiment_projects=True, limit=100)
        return next((Project(self, name, one["id"]) for one in found if one["name"] == name), None)

    def project(self, name: str | None) -> "Project":
        """The project of that name, or the one that `PHOENIX_PROJECT` names."""
        name = name or project_in_environment()
        if found := self.find_project(name):
            return found
        ids = {one["name"]: one["id"] for one in self.pages("v1/projects", limit=100)}
        try:
            refuse_unknown([name], ids, "project")
        except ConfigError as error:
            raise PhoenixError(f"Phoenix at {self.url}: {error}") from None
        return Project(self, name, ids[name])  # it has just been made

    def _refuse_old(self, version: str) -> None:
        found = re.match(r"(\d{1,9})\.(\d{1,9})", version)
        if found and (int(found[1]), int(found[2])) < OLDEST_PHOENIX:
            oldest = ".".join(map(str, OLDEST_PHOENIX))
            raise Incompatible(f"Phoenix at {self.url} is version {quoted(version)}: upgrade it to {oldest} or later")

    def _refusal(self, response: httpx.Response) -> str:
        status = response.status_code
        if status == 401:
            return f"Phoenix at {self.url} did not accept the API key (401). Set PHOENIX_API_KEY to a valid one"
        if status == 403:
            return f"Phoenix at {self.url} forbids this (403): the key is a viewer's, or the server is read-only"
        if status == DISK_FULL:
            return f"Phoenix at {self.url} stores nothing more (507), since its disk is full"
        if response.is_redirect:
            return f"{self.url} redirects to {quoted(response.headers.get('location'))}. Is PHOENIX_ENDPOINT right?"
        return f"Phoenix at {self.url} answered {status} to {response.url.path}: {quoted(response.text, 200)}"


def _reconnected(url: str, headers: list[tuple[bytes, bytes]], auth: httpx.Auth | None) -> Phoenix:
    # Phoenix's own client would import its whole server, where that is installed.
    return Phoenix(SimpleNamespace(_client=httpx.Client(base_url=url, headers=headers, auth=auth)), has_answered=True)


@dataclass(frozen=True)
class Project:
    phoenix: Phoenix
    name: str
    id: str

    def path(self, rest: str) -> str:
        return f"v1/projects/{quote(self.id, safe='')}/{rest}"

    def link(self, page: str, since: datetime | None = None, until: datetime | None = None) -> str:
        times = {"timeRangeStart": since, "timeRangeEnd": until}
        query = "&".join(f"{name}={time:%Y-%m-%dT%H:%M:%SZ}" for name, time in times.items() if time)
        return f"{self.phoenix.url}/projects/{self.id}/{page}" + (query and f"?{query}")


def project_in_environment() -> str:
    from phoenix.client.utils.config import get_env_project_name, getenv

    # The client would fall back on the project `default`.
    if not (getenv("PHOENIX_PROJECT") or getenv("PHOENIX_PROJECT_NAME")):
        raise ConfigError("name a Phoenix project with --project, or set PHOENIX_PROJECT")
    return get_env_project_name()


def has_address_in_environment() -> bool:
    from phoenix.client.utils.config import getenv

    return any(map(getenv, _ADDRESSES))


def _client_in_environment() -> Any:
    """Phoenix's client also takes OpenTelemetry's address, which is often another vendor's and must not get the key."""
    from phoenix.client import Client
    from phoenix.client.utils.config import get_env_client_headers

    has_address = has_address_in_environment()
    if not has_address and os.environ.get(_OTEL_ADDRESS, "").strip() and get_env_client_headers():
        raise ConfigError(f"set PHOENIX_ENDPOINT to Phoenix's address: its key is not sent to {_OTEL_ADDRESS}")
    hidden = os.environ.pop(_OTEL_ADDRESS, None) if has_address else None
    try:
        return Client()
    except (ValueError, httpx.InvalidURL) as error:
        raise PhoenixError(f"Phoenix's environment variables are wrong: {quoted(error, 200)}") from None
    finally:
        if hidden is not None:
            os.environ[_OTEL_ADDRESS] = hidden


def _refusal_in(state: tenacity.RetryCallState) -> Refused | None:
    error = state.outcome and state.outcome.exception()
    return error if isinstance(error, Refused) else None


def is_passing(error: BaseException) -> bool:
    return isinstance(error, Unreachable) or (isinstance(error, Refused) and error.status in _PASSING_FAULTS)


def in_background(work: Callable[[_T], _Result], items: Iterable[_T], threads: int = 1) -> Iterator[_Result]:
    """As `map`, but in other threads, each an item ahead of the caller. So Phoenix works while the caller does."""
    pool = ThreadPoolExecutor(threads)
    pending: list[Future[_Result]] = []
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > threads:
                yield pending.pop(0).result()
        yield from (last.result() for last in pending)
    finally:  # Ctrl-C must not wait for a request's retries
        pool.shutdown(wait=isinstance(sys.exception(), Exception), cancel_futures=True)
