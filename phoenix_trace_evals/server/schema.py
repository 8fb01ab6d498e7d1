"""What this tool stores in Phoenix. `docs/annotating.md` describes it for users."""

from typing import Any, Literal, NamedTuple, TypeVar

import msgspec
from msgspec.structs import replace

from ..engine.hits import RANKS
from ..engine.report import Finding
from ..engine.story import Story
from ..engine.verdict import BLOCK, CLEAN, HIT, PASS, REVIEW, UNCHECKED, VERDICT, verdict
from .connection import Incompatible

IDENTIFIER = "trace-evals"
FINDING = "finding"
FINDING_REVIEW = "finding_review"
FORMAT = 1

SCORES: dict[str, float] = {BLOCK: 1, REVIEW: 1, PASS: 0, HIT: 1, CLEAN: 0}

_FINDINGS_TOLD = 8
_TREE_LINES = 25
_TABLES, _LISTS = ("checked", "unchecked", "hit"), ("silent", "record_only", "blind", "unscored")  # of `Results`

Target = Literal["trace", "span", "session"]
_Record = TypeVar("_Record", bound=msgspec.Struct)


class Annotation(NamedTuple):
    target: Target
    target_id: str
    name: str
    identifier: str
    label: str | None
    score: float | None = None
    explanation: str | None = None
    metadata: dict[str, Any] | None = None
    kind: Literal["CODE", "LLM", "HUMAN"] = "CODE"

    @property
    def key(self) -> tuple[str, str, str]:
        """Phoenix keeps one row for each of these."""
        return self.target_id, self.name, self.identifier


class Results(msgspec.Struct):
    """A verdict's metadata: each rule's latest result on the trace, and the fingerprint of what gave it."""

    format: int = FORMAT
    checked: dict[str, str] = {}  # rule: fingerprint
    unchecked: dict[str, str] = {}  # rule: fingerprint
    hit: dict[str, str] = {}  # rule: the severity of its worst finding
    silent: list[str] = []  # checked rules that cannot make a pass: info and record-only
    record_only: list[str] = []  # those among the hits
    blind: list[str] = []  # error rules that crashed, or whose data was lost
    mark: str | None = None  # part of format 1, and no longer given a value
    unscored: list[str] = []  # rules that ran only because the trace looked bad, and so count in no rate
    session: str = ""
    earlier: str = ""  # a digest of the session's earlier traces, with which each fingerprint from them ends

    @classmethod
    def stored_in(cls, row: Annotation | None) -> "Results":
        return record_in(row, cls)

    @property
    def metadata(self) -> dict[str, Any]:
        fields: dict[str, Any] = msgspec.to_builtins(self)
        return {key: value for key, value in fields.items() if value or key not in ("unscored", "session", "earlier")}

    @property
    def rules(self) -> set[str]:
        return self.checked.keys() | self.unchecked.keys()

    @property
    def is_scored(self) -> bool:
        """The trace was part of a whole run or of a uniform sample, so its verdict counts in the chart."""
        return len(self.checked) + len(self.unchecked) > len(self.unscored)

    def is_current(self, fingerprints: dict[str, str]) -> bool:
        """As far as the trace itself goes. Its session's verdict sees to any change in the earlier turns."""
        return with_earlier(fingerprints, self.earlier).items() <= (self.unchecked | self.checked).items()

    def is_of_another_setup(self, fingerprints: dict[str, str]) -> bool:
        """Some of those rules' results came from other code or options."""
        stored = (self.unchecked | self.checked).items()
        return any(setup_in(old) not in (None, setup_in(fingerprints.get(rule, old))) for rule, old in stored)

    def without(self, rules: set[str]) -> "Results":
        tables = {name: {key: one for key, one in getattr(self, name).items() if key not in rules} for name in _TABLES}
        lists = {name: sorted(set(getattr(self, name)) - rules) for name in _LISTS}
        return replace(self, **tables, **lists)

    def updated(self, fresh: "Results") -> "Results":
        """With a run's results in place of those of the same rules."""
        old = self.without(ran := fresh.rules)
        # Whatever a rule that crashed had stored before stands, and a trace that has scores keeps them.
        blind = [rule for rule in fresh.blind if rule not in old.rules]
        new = replace(fresh, blind=blind, unscored=[] if self.is_scored else fresh.unscored)
        tables = {name: getattr(old, name) | getattr(new, name) for name in _TABLES}
        lists = {name: sorted({*getattr(old, name), *getattr(new, name)}) for name in _LISTS}
        earlier = fresh.earlier if ran else self.earlier
        return replace(self, **tables, **lists, session=fresh.session or self.session, earlier=earlier)

    def voided(self, rules: set[str]) -> "Results":
        """With no fingerprint for those rules, so that the next run evaluates them again."""
        checked, unchecked = (
            table | dict.fromkeys(table.keys() & rules, "") for table in (self.checked, self.unchecked)
        )
        return replace(self, checked=checked, unchecked=unchecked)

    def rule_row(self, trace_id: str, rule: str) -> Annotation:
        row = rule_row(trace_id, rule, HIT if rule in self.hit else CLEAN if rule in self.checked else UNCHECKED)
        return row._replace(score=None) if rule in self.unscored else row

    @property
    def label(self) -> str:
        severities = {severity for rule, severity in self.hit.items() if rule not in self.record_only}
        return verdict(severities, checked=len(self.checked) > len(self.silent), blind=bool(self.blind))


def record_in(row: Annotation | None, kind: type[_Record]) -> _Record:
    """A row's metadata. If that was edited by hand it is a blank record, so the work that it vouched for is redone."""
    metadata = (row and row.metadata) or {}
    if isinstance(metadata.get("format"), int) and metadata["format"] > FORMAT:
        raise Incompatible("this project was annotated by a newer phoenix-trace-evals: upgrade this one")
    try:
        return msgspec.convert(metadata, kind)
    except msgspec.ValidationError:
        return kind()


def fingerprint(digest: str, spans: int, passed: bool | None = None) -> str:
    """`passed` is what the trace's annotation says, for a rule that needs outcomes."""
    return f"{digest[:8]}/{spans}" + ("" if passed is None else "/passed" if passed else "/failed")


def with_earlier(fingerprints: dict[str, str], earlier: str) -> dict[str, str]:
    return {rule: f"{own}/{earlier}" for rule, own in fingerprints.items()} if earlier else fingerprints


def setup_in(fingerprint: str) -> str | None:
    """The part that is the same for every trace on which a rule ran with the same code, options and baseline."""
    setup, is_told_apart, _ = fingerprint.partition("/")
    return setup if is_told_apart else None


def finding_identifier(rule: str) -> str:
    return f"{IDENTIFIER}:{rule}"


def finding_row(finding: Finding) -> Annotation:
    identifier = finding_identifier(finding.rule)
    metadata = {"severity": finding.severity}
    return Annotation("span", finding.span_id, FINDING, identifier, finding.rule, None, finding.message, metadata)


def rule_row(trace_id: str, rule: str, outcome: str) -> Annotation:
    return Annotation("trace", trace_id, rule, IDENTIFIER, outcome, SCORES.get(outcome))


def verdict_row(trace_id: str, results: Results, findings: list[Annotation], story: str) -> Annotation:
    label = results.label
    explanation = "\n\n".join(filter(None, [_summary(results, findings), story]))
    score = SCORES.get(label) if results.is_scored else None
    return Annotation("trace", trace_id, VERDICT, IDENTIFIER, label, score, explanation, results.metadata)


def story_in(row: Annotation | None) -> str:
    """The part of a stored explanation that follows its summary."""
    return ((row and row.explanation) or "").partition("\n\n")[2]


def story_text(story: Story, findings: list[Annotation]) -> str:
    branches = story.tree({row.target_id for row in findings})
    lines = [f"{heading}: {text}." for heading, text in story.facts()]
    lines += ["Spans:", *(f"{'· ' * min(branch.depth, 12)}{branch}" for branch in branches[:_TREE_LINES])]
    return "\n".join(lines + ([f"… and {len(branches) - _TREE_LINES} more"] if len(branches) > _TREE_LINES else []))


def _summary(results: Results, findings: list[Annotation]) -> str:
    def order(row: Annotation) -> tuple[bool, int, str, str]:
        return row.label in results.record_only, RANKS[severity_in(row)], row.label or "", row.target_id

    lines = [
        f"{row.label} ({'record-only' if row.label in results.record_only else severity_in(row)}): "
        + " ".join((row.explanation or "").split())
        for row in sorted(findings, key=order)[:_FINDINGS_TOLD]
    ]
    if len(findings) > _FINDINGS_TOLD:
        lines.append(f"… and {len(findings) - _FINDINGS_TOLD} more findings, on their spans")
    if results.blind:
        lines.append(f"Could not check {', '.join(results.blind)}: data is masked, cut or missing, or the rule raised.")
    if not findings:
        lines.append(f"No finding from the {len(results.checked)} rules that could check this trace.")
    return "\n".join(lines)


def severity_in(finding: Annotation) -> str:
    severity = str((finding.metadata or {}).get("severity"))
    return severity if severity in RANKS else "info"
