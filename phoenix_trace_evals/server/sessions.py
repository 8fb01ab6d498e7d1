"""A project's sessions: which traces each has, and the earlier turns that a batch is judged with."""

from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

import pandas as pd
from cachetools import LRUCache

from ..engine.config import Config
from ..engine.traces import Traces
from ..model.sessions import RECALLED, Summaries, Summary, earlier_digests
from ..spans import names
from ..spans.frame import SpanFrame
from ..spans.sessions import SessionTag, session_keys, session_tags
from ..spans.times import micros
from .connection import Project
from .reader import SpanReader
from .span_query import SpanQuery, among, key_of

# Of the summaries that are kept from one batch to the next, to save reading their traces again.
_KEPT_CHARACTERS = 20_000_000
_LEAST_CHARACTERS = 1_000
_KEPT_SESSIONS = 10_000
_FEW_SESSIONS, _SCAN_FOR_ALL = 20, 3


class Member(NamedTuple):
    start: int  # in microseconds
    trace_id: str
    spans: int


class Session(NamedTuple):
    traces: list[Member]  # in order
    is_listed: bool  # in the project's Sessions tab, so that it can be annotated

    def has(self, trace_ids: Collection[str]) -> bool:
        return {one.trace_id for one in self.traces}.issuperset(trace_ids)

    @property
    def digests(self) -> dict[str, str]:
        """By trace, of the earlier traces that it should be judged with."""
        pairs = [(trace.trace_id, trace.spans) for trace in self.traces]
        return dict(zip(dict(pairs), earlier_digests(pairs), strict=True))


def members(project: Project, trace_ids: Iterable[str]) -> Iterator[tuple[str, Member]]:
    """Of those traces, the ones that have a session, each with it.

    Each key slows the read, and `session.id` on a root settles it, so only the other traces are asked for every key.
    """
    unsettled = dict.fromkeys(trace_ids)
    for tag, member in _tagged(project, list(unsettled), ["session.id", names.WHOLE_SESSION]):
        if not tag.has_parent:
            del unsettled[member.trace_id]
            yield tag.session, member
    yield from ((tag.session, member) for tag, member in _tagged(project, unsettled, session_keys()))


def _tagged(project: Project, trace_ids: Iterable[str], keys: list[str]) -> Iterator[tuple[SessionTag, Member]]:
    fields = [names.PARENT_ID, names.START, *(names.PREFIX + key for key in keys)]
    for spans in SpanQuery(project).of_traces(fields, trace_ids):
        if tags := session_tags(SpanFrame(spans)):
            starts = pd.Series(micros(spans[names.START], len(spans))).groupby(spans[names.TRACE_ID].to_numpy())
            for trace_id, start, size in starts.agg(["min", "size"]).itertuples():
                if trace_id in tags:
                    yield tags[trace_id], Member(int(start), trace_id, int(size))


class SessionIndex:
    """Finds sessions' traces. Keep one for a pass over a project, and no longer.

    Phoenix's own index has only what came as `session.id`, and gives an id to the first project that uses it. The
    traces of any other session take a pass over the project's spans, which for many sessions is made once.
    """

    def __init__(self, project: Project) -> None:
        self.project = project
        self._scanned: dict[str, set[str]] = {}
        self._scans = 0
        self._recent: dict[str, Session] = {}  # for the next batch, and for the threads that write this one

    @cached_property
    def lists_any(self) -> bool:
        return bool(self.project.phoenix.data("GET", self.project.path("sessions"), params={"limit": 1})["data"])

    def sessions(
        self, known: Mapping[str, Collection[str]], at_hand: Iterable[tuple[str, Member]] = ()
    ) -> dict[str, Session]:
        """`known` has some trace ids for each session id. Members that are `at_hand` are not asked about."""
        recent = self._recent
        found = {key: recent[key] for key, own in known.items() if key in recent and recent[key].has(own)}
        found |= self._look_up({key: own for key, own in known.items() if key not in found}, at_hand)
        self._recent = self._recent | found if len(recent) < _KEPT_SESSIONS else found
        return found

    def _look_up(
        self, known: Mapping[str, Collection[str]], at_hand: Iterable[tuple[str, Member]]
    ) -> dict[str, Session]:
        phoenix, path, listed = self.project.phoenix, self.project.path("traces"), set[str]()
        for some in phoenix.for_urls("session_identifier", known) if known and self.lists_any else ():
            listed.update(one["trace_id"] for one in phoenix.pages(path, session_identifier=some, limit=1000))
        unlisted = {key: own for key, own in known.items() if not listed.issuperset(own)}
        self._scan([key for key, own in unlisted.items() if not self._scanned.get(key, set()).issuperset(own)])
        trace_ids = listed.union(*known.values(), *(self._scanned.get(key, ()) for key in unlisted))
        pairs = list(at_hand)
        pairs += members(self.project, sorted(trace_ids - {member.trace_id for _, member in pairs}))
        found: dict[str, list[Member]] = {key: [] for key in known}
        for key, member in pairs:
            if key in found:
                found[key].append(member)
        return {key: Session(sorted(own), any(one.trace_id in listed for one in own)) for key, own in found.items()}

    def _scan(self, sessions: list[str]) -> None:
        if not sessions:
            return
        columns = [names.PREFIX + key for key in session_keys()]
        # A pass for a few sessions takes as long however few it finds, so one for all soon pays.
        self._scans += 1
        is_few = len(sessions) <= _FEW_SESSIONS and self._scans != _SCAN_FOR_ALL
        tests = (among(key_of(one), sessions) if is_few else f"{key_of(one)} is not None" for one in columns)
        spans = SpanQuery(self.project).select(
            [names.TRACE_ID, names.PARENT_ID, names.START, *columns], " or ".join(tests)
        )
        for trace_id, tag in session_tags(SpanFrame(spans)).items():
            self._scanned.setdefault(tag.session, set()).add(trace_id)


class EarlierTurns:
    """A `Recall` that reads from Phoenix what a batch lacks, however old that is and whatever the filter."""

    def __init__(self, index: SessionIndex, config: Config) -> None:
        self._index, self._config = index, config
        self._kept = LRUCache[tuple[str, int], Summary](
            _KEPT_CHARACTERS, getsizeof=lambda summary: min(summary.content.size + _LEAST_CHARACTERS, _KEPT_CHARACTERS)
        )

    def __call__(self, own: Summaries) -> Summaries:
        at_hand = ((key, Member(one.start, one.trace_id, one.spans)) for key in own for one in own[key])
        sessions = self._index.sessions({key: [one.trace_id for one in own[key]] for key in own}, at_hand)
        wanted = {key: _before(sessions[key].traces, own[key]) for key in own}
        unread = [one for some in wanted.values() for one in some if (one.trace_id, one.spans) not in self._kept]
        read = self._read(unread)
        earlier = {
            key: [read.get(one.trace_id) or self._kept[one.trace_id, one.spans] for one in some]
            for key, some in wanted.items()
        }
        for key, summaries in own.items():
            if (last := sessions[key].traces[-1].start) > summaries[-1].start:  # a later batch will need these
                self._kept.update({(one.trace_id, one.spans): one for one in (*earlier[key], *summaries)})
                earlier[key].append(Summary("", last))
        return earlier

    def _read(self, traces: list[Member]) -> dict[str, Summary]:
        """One that is too large to read keeps a summary that says so."""
        read = {one.trace_id: Summary(one.trace_id, one.start, one.spans) for one in traces}
        reader = SpanReader(self._index.project, (), leave_out=lambda trace_id, limit: None)
        for spans in reader.batches({one.trace_id: one.spans for one in traces}):
            read |= {one.trace_id: one for some in Traces(spans, self._config).sessions.values() for one in some}
        return read


def _before(traces: list[Member], own: Iterable[Summary]) -> list[Member]:
    """Those of a session's traces that any of `own` is judged with, but for `own` themselves."""
    wanted: dict[str, Member] = {}
    for summary in own:
        place = bisect_left(traces, (summary.start, summary.trace_id))
        wanted |= {one.trace_id: one for one in traces[max(place - RECALLED, 0) : place]}
    ids = {summary.trace_id for summary in own}
    return [one for one in wanted.values() if one.trace_id not in ids]
