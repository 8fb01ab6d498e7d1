"""An alert as the JSON that Slack's incoming webhooks take, and posting it."""

import html
import logging
from collections.abc import Iterator, Sequence
from http import HTTPStatus
from typing import Any

import httpx
import tenacity

from ...errors import ConfigError, TraceEvalsError
from ...patterns import regex
from ...privacy import quote, stand_in
from ...values import to_json
from .anomalies import Anomaly, Onset, Spike
from .view import Trends, shares

_MOST_TOLD_IN_FULL = 4
# Other leads, such as metadata, a span's name or a prompt, may be in a user's own words.
_NOT_THE_USERS = {"tool", "failed tool", "model", "error"}
# Chat services make mentions and links of bare @names, #channels, URLs and domains. A zero-width space stops them.
_LINKING = regex(r"[@#](?=\S)|:(?=//)|\](?=\()")
_DOMAIN = regex(r"(?<=\w)\.(?=[^\W\d]{2})")
_BROKEN = "\\g<0>\N{ZERO WIDTH SPACE}"

_NOT_SENT = "the alert was not sent, and the next run will try again: the webhook"
_JSON = {"content-type": "application/json"}
_TRIES, _TIMEOUT = 4, 15
_BACKOFF = tenacity.wait_exponential(0.5) + tenacity.wait_random(0, 0.25)
_LONGEST_RETRY_AFTER = 30
_TEMPORARY_REFUSALS = {HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS}


def alert_message(news: Sequence[Anomaly | Onset], trends: Trends, charts_url: str) -> dict[str, Any]:
    lines = [f"*trace-evals*: {_code(quote(trends.title))} needs a look"]
    for number, anomaly in enumerate(news):
        if isinstance(anomaly, Onset):
            lines.append(f"*{anomaly.status.capitalize()} problem* {_code(anomaly.rule)}: {_inert(anomaly.sentence)}")
        else:
            lines.append(f"*{anomaly.kind.capitalize()}*: {_inert(trends.sentence(anomaly))}")
        lines += _details(anomaly, trends) if number < _MOST_TOLD_IN_FULL else ()
    lines.append(_link(charts_url, "Charts in Phoenix"))
    return {"text": "\n".join(lines), "unfurl_links": False, "unfurl_media": False}


def _details(anomaly: Anomaly | Onset, trends: Trends) -> Iterator[str]:
    leads = anomaly.shared if isinstance(anomaly, Spike) else []
    for lead in anomaly.leads() if isinstance(anomaly, Onset) else leads:
        value = lead.value if lead.attribute in _NOT_THE_USERS else stand_in(lead.value)
        # Slack links no domain in code, but a service that copies its webhooks may.
        trait = f"{lead.attribute} = {_DOMAIN.sub(_BROKEN, value)}"
        yield f"• {_code(trait)}: {shares(lead)}"
    if anomaly.examples:
        links = (_link(trends.where_is(key), str(number)) for number, key in enumerate(anomaly.examples, 1))
        yield f"• Examples: {', '.join(links)}"


def _code(text: str) -> str:
    return "`" + _inert(text).replace("`", "'") + "`"


def _inert(text: str) -> str:
    return html.escape(_LINKING.sub(_BROKEN, text), quote=False)


def _link(url: str, label: str) -> str:
    return f"<{html.escape(url, quote=False)}|{label}>"


class Webhook:
    def __init__(self, url: str) -> None:
        try:
            self._url = httpx.URL(url.strip())
            is_valid = self._url.scheme in ("http", "https") and bool(self._url.host) and (self._url.port or 0) < 2**16
        except (httpx.InvalidURL, ValueError):
            is_valid = False
        if not is_valid:
            raise ConfigError("the webhook is not a URL that starts with https:// or http://")

    def post(self, message: dict[str, Any]) -> None:
        body = to_json(message)
        retry = tenacity.retry_if_exception(_is_temporary)
        retrying = tenacity.Retrying(retry=retry, stop=tenacity.stop_after_attempt(_TRIES), wait=_pause, reraise=True)
        log = logging.getLogger("httpx")  # it logs each request's URL, and a webhook's is a secret
        log.addFilter(self._is_about_another)
        try:
            retrying(lambda: httpx.post(self._url, content=body, headers=_JSON, timeout=_TIMEOUT).raise_for_status())
        except httpx.HTTPStatusError as error:
            raise TraceEvalsError(f"{_NOT_SENT} answered {error.response.status_code}") from None
        except (httpx.RequestError, UnicodeError) as error:
            raise TraceEvalsError(f"{_NOT_SENT} could not be reached ({type(error).__name__})") from None
        finally:
            log.removeFilter(self._is_about_another)

    def _is_about_another(self, record: logging.LogRecord) -> bool:
        return str(self._url) not in record.getMessage()


def _is_temporary(error: BaseException) -> bool:
    if isinstance(error, httpx.HTTPStatusError):
        return error.response.is_server_error or error.response.status_code in _TEMPORARY_REFUSALS
    return isinstance(error, httpx.RequestError)


def _pause(state: tenacity.RetryCallState) -> float:
    error = state.outcome and state.outcome.exception()
    asked = error.response.headers.get("retry-after", "") if isinstance(error, httpx.HTTPStatusError) else ""
    return max(_BACKOFF(state), min(int(asked), _LONGEST_RETRY_AFTER) if asked.isdecimal() else 0)
