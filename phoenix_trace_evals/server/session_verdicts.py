"""Each session's verdict: the worst of its traces' stored verdicts.

A session's row names the verdicts that it was made from. It is written after them, so a run that stops in between
leaves a verdict that no row names, and the next run sees to that session.
"""

from collections.abc import Callable, Collection, Iterable, Mapping

import msgspec

from ..engine.verdict import BLOCK, PASS, REVIEW, UNCHECKED, VERDICT
from ..spans.bulk import chunks
from ..values import canonical, hex_digest
from .annotations import Annotations, Stored
from .schema import FORMAT, IDENTIFIER, SCORES, Annotation, Results, record_in
from .sessions import Member, Session, SessionIndex
from .source import Census

_WORST_FIRST = (BLOCK, REVIEW, UNCHECKED, PASS)
_SESSIONS_AT_ONCE = 1_000
_MOST_WRITES = 3


class _Record(msgspec.Struct):
    """A session row's metadata."""

    format: int = FORMAT
    turn: int | None = None  # the first with the worst verdict, from 1
    trace_id: str | None = None
    verdicts: str = ""  # a digest of each, or none while a turn has yet to be judged with a late one


class SessionVerdicts:
    def __init__(self, annotations: Annotations) -> None:
        self._annotations, self.index = annotations, SessionIndex(annotations.project)
        self._due: dict[str, set[str]] = {}  # by session, some of its traces
        self._unwritten: dict[str, Annotation | None] = {}

    def note(self, verdict: Annotation, *, is_deleted: bool = False, is_stored: bool = True) -> None:
        """A trace's verdict has changed, or is about to."""
        if session := (verdict.metadata or {}).get("session"):
            self._due.setdefault(session, set()).add(verdict.target_id)
            if not is_stored:
                self._unwritten[verdict.target_id] = None if is_deleted else verdict

    def check(self, verdicts: Iterable[Annotation], traces: Mapping[str, Census]) -> None:
        """Note those of these traces' sessions whose rows were not made from their verdicts.

        Where Phoenix lists no session there are no rows, and it notes those whose verdicts do not fit one another.
        """
        sessions = _by_session(verdicts)
        has_rows = bool(sessions) and self.index.lists_any
        rows = self._stored(sessions) if has_rows else {}
        for key, own in sessions.items():
            if has_rows:
                named = record_in(rows[key][0], _Record).verdicts.split() if key in rows else ()
                # A row that names more may be of a longer session, or of a trace that has been deleted.
                is_current = set(map(_digest, own.values())) == set(named)
            else:
                turns = (Member(round(traces[one].start.timestamp() * 1e6), one, traces[one].spans) for one in own)
                is_current = not _outdated(Session(sorted(turns), is_listed=False), own)
            if not is_current:
                self._due.setdefault(key, set()).update(own)

    def settle_new(self, verdicts: Iterable[Annotation], members: Mapping[str, Member]) -> None:
        """Most sessions have no row yet, and no other traces than were just written. They need no verdict read back."""
        own = _by_session(row for row in verdicts if row.target_id in members)
        if not (own and self.index.lists_any):
            return
        new = {key: own[key] for key in own.keys() - self._stored(own).keys()}
        sessions = self.index.sessions(new, ((key, members[one]) for key in new for one in new[key]))
        rows = [
            row
            for key, session in sessions.items()
            if session.is_listed and len(session.traces) == len(new[key]) and not _outdated(session, new[key])
            if (row := _row(key, session, new[key]))
        ]
        self._annotations.write(rows)
        for row in rows:
            del self._due[row.target_id]

    def settle(self, evaluate: Callable[[list[str]], object] | None = None) -> None:
        """Write the noted sessions' rows. `evaluate` first redoes the traces whose earlier turns have changed."""
        index = SessionIndex(self._annotations.project)
        for some in chunks(sorted(self._due), _SESSIONS_AT_ONCE):
            sessions = index.sessions({key: self._due[key] for key in some})
            verdicts = self._verdicts(sessions)
            if evaluate and (
                outdated := [one for session in sessions.values() for one in _outdated(session, verdicts)]
            ):
                evaluate(outdated)
                verdicts = self._verdicts(sessions)
            sessions = {key: session for key, session in sessions.items() if session.is_listed}
            for _ in range(_MOST_WRITES):
                sessions = {key: sessions[key] for key in self._write(sessions, verdicts)}
                # Another run may have changed a verdict meanwhile, and its row for the session may now be overwritten.
                if self._annotations.dry_run or (again := self._verdicts(sessions)).items() <= verdicts.items():
                    break
                verdicts = again
        self._due.clear()

    def _write(self, sessions: Mapping[str, Session], verdicts: Mapping[str, Annotation]) -> list[str]:
        """Gives the sessions whose rows it wrote."""
        stored = self._stored(sessions)
        wanted = {key: _row(key, session, verdicts) for key, session in sessions.items()}
        self._annotations.withdraw([stored[key] for key, row in wanted.items() if row is None and key in stored])
        changed = [row for key, row in wanted.items() if row and row != stored.get(key, (None,))[0]]
        self._annotations.write(changed)
        return [row.target_id for row in changed]

    def _verdicts(self, sessions: Mapping[str, Session]) -> dict[str, Annotation]:
        trace_ids = [trace.trace_id for session in sessions.values() for trace in session.traces]
        stored = self._annotations.verdicts(trace_ids)
        return {key: row for key in trace_ids if (row := self._unwritten.get(key, stored.get(key)))}

    def _stored(self, sessions: Collection[str]) -> dict[str, Stored]:
        rows = self._annotations.stored(
            "session", sorted(sessions), identifier=IDENTIFIER, include_annotation_names=VERDICT
        )
        return {stored[0].target_id: stored for stored in rows.values()}


def _by_session(verdicts: Iterable[Annotation]) -> dict[str, dict[str, Annotation]]:
    sessions: dict[str, dict[str, Annotation]] = {}
    for verdict in verdicts:
        if key := (verdict.metadata or {}).get("session"):
            sessions.setdefault(key, {})[verdict.target_id] = verdict
    return sessions


def _outdated(session: Session, verdicts: Mapping[str, Annotation]) -> list[str]:
    """The traces that were judged with other earlier turns than they now have."""
    stored = ((key, digest, verdicts[key].metadata or {}) for key, digest in session.digests.items() if key in verdicts)
    return [key for key, digest, metadata in stored if "session" in metadata and metadata.get("earlier", "") != digest]


def _row(key: str, session: Session, verdicts: Mapping[str, Annotation]) -> Annotation | None:
    turns = {turn: verdicts[one.trace_id] for turn, one in enumerate(session.traces, 1) if one.trace_id in verdicts}
    if not turns:
        return None
    labels = {turn: row.label if row.label in _WORST_FIRST else UNCHECKED for turn, row in turns.items()}
    label = min(labels.values(), key=_WORST_FIRST.index)
    total = len(session.traces)
    record = _Record(verdicts="" if _outdated(session, verdicts) else " ".join(map(_digest, turns.values())))
    if label == PASS:
        lines = ["No turn has an error or a warning."]
    else:
        record.turn = next(turn for turn in turns if labels[turn] == label)
        record.trace_id = turns[record.turn].target_id
        lines = [f"Turn {record.turn} of {total}: {_reason(turns[record.turn])}", f"(trace {record.trace_id})"]
    if len(turns) < total:
        lines.append(f"Turns evaluated: {len(turns)} of {total}.")
    is_scored = any(Results.stored_in(row).is_scored for row in turns.values())
    score = SCORES.get(label) if is_scored else None
    return Annotation("session", key, VERDICT, IDENTIFIER, label, score, "\n".join(lines), msgspec.to_builtins(record))


def _reason(verdict: Annotation) -> str:
    """An explanation begins with the worst finding. That of an unchecked trace says why after its summary."""
    summary, _, story = (verdict.explanation or "").partition("\n\n")
    return (story if verdict.label == UNCHECKED and story else summary).partition("\n")[0]


def _digest(verdict: Annotation) -> str:
    return hex_digest(canonical([verdict.target_id, verdict.label, verdict.metadata]))[:8]
