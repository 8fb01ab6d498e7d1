"""One trace of Phoenix's, by its id, a span's id or a link to either. Ids are global, so no project is needed."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple
from urllib.parse import parse_qs, unquote, urlsplit

import httpx
import pandas as pd

from ..engine.config import Config
from ..errors import PhoenixError, SourceError
from ..privacy import quote
from ..spans.source import Source
from .connection import Phoenix, Project, Refused, has_address_in_environment
from .sessions import EarlierTurns, SessionIndex
from .source import EVER, PhoenixSource

_ID = re.compile(r"(?:0x)?([0-9a-f]{32}|[0-9a-f]{16})")
_LINK = re.compile(r"https?://", re.IGNORECASE)
_PAGES = re.compile(r"/(?:projects|redirects|playground|datasets)/")
_TRACE_PAGE = re.compile(r"/(?:redirects|projects/[^/]+)/(?:traces|spans)/([^/]+)/?$")
_TRACE = "traceId project { id name }"
_BY_ID = f"""query($id: String!) {{
    trace: getTraceByOtelId(traceId: $id) {{ {_TRACE} }}
    span: getSpanByOtelId(spanId: $id) {{ trace {{ {_TRACE} }} }} }}"""
_BY_NODE = f"query($id: ID!) {{ span: node(id: $id) {{ ... on Span {{ trace {{ {_TRACE} }} }} }} }}"


class _Reference(NamedTuple):
    key: str
    query: str = _BY_ID
    server: str | None = None  # that a link points to


class TraceSource(Source):
    def __init__(self, project: Project, trace_id: str) -> None:
        super().__init__()
        self.project, self.trace_id = project, trace_id
        self.phoenix_url = project.phoenix.url

    def __str__(self) -> str:
        return self.project.name

    def batches(self, attributes: Sequence[str] = ()) -> Iterator[pd.DataFrame]:
        source = PhoenixSource(self.project, EVER)
        yield from source.read({self.trace_id: 1}, attributes)
        if source.problems:
            raise SourceError(source.problems[0])

    def recall(self, config: Config) -> EarlierTurns:
        return EarlierTurns(SessionIndex(self.project), config)


def is_reference(text: str) -> bool:
    return bool(_LINK.match(text.strip()) or _hex_id(text))


def look_up(text: str, client: Any = None) -> TraceSource:
    key, query, server = _parsed(text.strip())
    is_stranger = client is None and server is not None and not has_address_in_environment()
    phoenix = Phoenix(_without_credentials(server) if is_stranger and server else client)
    try:
        found = phoenix.graphql(query, id=key)
    except Refused as error:
        if is_stranger and error.status == 401:
            raise PhoenixError(f"{server} needs a key: set PHOENIX_ENDPOINT to it, and PHOENIX_API_KEY") from None
        raise
    trace = found.get("trace") or (found["span"] or {}).get("trace")
    if not trace:
        hint = f". The link is to {server}: is PHOENIX_ENDPOINT right?" if server not in (None, phoenix.url) else ""
        raise PhoenixError(f"Phoenix at {phoenix.url} has no trace or span {quote(key)}{hint}")
    return TraceSource(Project(phoenix, trace["project"]["name"], trace["project"]["id"]), trace["traceId"])


def _parsed(text: str) -> _Reference:
    if key := _hex_id(text):
        return _Reference(key)
    try:
        link = urlsplit(text)
        server = str(httpx.URL(f"{link.scheme}://{link.netloc.rpartition('@')[2]}{_PAGES.split(link.path)[0]}"))
    except (ValueError, httpx.InvalidURL):
        raise SourceError(f"{quote(text)} is not a link") from None
    selected = {name: values[0] for name, values in parse_qs(link.query).items()}
    if page := _TRACE_PAGE.search(link.path):
        return _Reference(unquote(page[1]), server=server)
    if "selectedTraceId" in selected:
        return _Reference(selected["selectedTraceId"], server=server)
    if "selectedSpanNodeId" in selected:
        return _Reference(selected["selectedSpanNodeId"], _BY_NODE, server)
    raise SourceError(f"{quote(text)} is not a link to a trace or a span: open one in Phoenix, and copy the address")


def _hex_id(text: str) -> str | None:
    found = _ID.fullmatch(text.strip().lower().replace("-", ""))
    return found[1] if found else None


def _without_credentials(server: str) -> Any:
    """A link can come from anyone, so the key goes only to the endpoint that the user has set."""
    from phoenix.client import Client

    return Client(http_client=httpx.Client(base_url=server))
