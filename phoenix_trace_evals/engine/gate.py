"""Whether a report is good enough to merge, and the file of findings that a team has accepted."""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any, Literal

import msgspec

from ..errors import ConfigError
from ..model.tasks import Task
from ..names_in_text import fits
from ..privacy import digest_in
from ..toml_files import faults_in, require_format, table_in, text_in
from .config import convert, refuse_unknown
from .config_tables import GateSettings
from .hits import RANKS, Severity
from .plan import Plan, expand
from .report import Finding, RuleResults
from .verdict import UNCHECKED

FORMAT = 1

_HEADING = f"""\
# Findings that do not fail `trace-evals check`. Delete an entry once its fault is fixed.
# A field that is left out matches anything, and so does a * within one. `reason` is for people.
# A task with no id is named by a digest of the user's message, so that their words stay out of this file.
format = {FORMAT}
"""


class AcceptedFinding(msgspec.Struct, frozen=True, omit_defaults=True):
    """Every run has new ids, so an accepted finding says what was found, and where."""

    rule: str
    task: str | int | None = None
    tool: str | None = None
    path: str | None = None
    severity: Literal["error", "warning", "info"] | None = None  # a finding that has grown worse is a new one
    reason: str = ""

    @classmethod
    def of(cls, finding: Finding, task: str) -> "AcceptedFinding":
        level = None if finding.severity == Severity.ERROR else finding.severity
        path = _portable(finding.path) if finding.path else None
        return cls(finding.rule, task, None if path else finding.tool, path, level)  # type: ignore[arg-type]

    def covers(self, finding: Finding, task: Task) -> bool:
        return (
            self.rule == finding.rule
            and (self.task is None or task.is_named_by(str(self.task)))
            and (self.tool is None or fits(self.tool, finding.tool))
            and (self.path is None or _ends_with(finding.path, self.path))
            and RANKS[finding.severity] >= RANKS[self.severity or "error"]
        )

    @property
    def task_digest(self) -> str | None:
        """None if it is for any task, or for those that match a pattern."""
        return None if self.task is None or "*" in str(self.task) else digest_in(str(self.task))

    def is_for(self, task_name: str) -> bool:
        return self.task is None or fits(str(self.task), task_name)


class _AcceptedFile(msgspec.Struct):
    format: int
    accepted: list[AcceptedFinding] = []


class Accepted:
    def __init__(self, entries: Iterable[AcceptedFinding] = ()) -> None:
        self.entries = list(entries)
        self._by_task: dict[tuple[str, str | None], list[AcceptedFinding]] = {}
        for entry in self.entries:
            self._by_task.setdefault((entry.rule, entry.task_digest), []).append(entry)

    @classmethod
    def load(cls, path: Path, rules: Collection[str]) -> "Accepted":
        with faults_in(path):
            if not path.exists():
                raise ConfigError("there is no such file. `check --accept` writes it")
            table = {"format": FORMAT} | table_in(path)
            require_format(table, FORMAT)
            entries = convert(table, _AcceptedFile, "").accepted
            refuse_unknown((entry.rule for entry in entries), rules, "rule")
        return cls(entries)

    def covering(self, finding: Finding, task: Task) -> list[AcceptedFinding]:
        near = [one for key in (*task.digests, None) for one in self._by_task.get((finding.rule, key), ())]
        return [entry for entry in near if entry.covers(finding, task)]


def with_entries(path: Path, entries: Iterable[AcceptedFinding]) -> str:
    """The file's text with those entries added. What people wrote in it stays."""
    import tomlkit

    document = tomlkit.parse(text_in(path) if path.exists() else _HEADING)
    for entry in sorted(set(entries), key=lambda one: (one.rule, str(one.task), one.path or one.tool or "")):
        document.setdefault("accepted", tomlkit.aot()).append(msgspec.to_builtins(entry))
    return document.as_string()


def _portable(path: str) -> str:
    """A run's working folder is often a new one each time."""
    is_absolute = PurePosixPath(path).is_absolute() or PureWindowsPath(path).is_absolute()
    return PureWindowsPath(path).name if is_absolute else path


def _ends_with(path: str, pattern: str) -> bool:
    path, pattern = path.replace("\\", "/"), pattern.replace("\\", "/")
    return fits(pattern, path) or fits(f"*/{pattern}", path)


@dataclass(frozen=True)
class Policy:
    fail_on: str
    max_rates: dict[str, float] = field(default_factory=dict)
    accepted: Accepted = field(default_factory=Accepted)
    named: tuple[str, ...] = ()  # the rules and families that the limits were set for

    @classmethod
    def of(
        cls,
        plan: Plan,
        fail_on: str | None = None,
        max_rates: Mapping[str, float | str] | None = None,
        accepted: Path | Accepted | None = None,
    ) -> "Policy":
        """The arguments go on top of the config's `[gate]`."""
        settings = plan.config.gate
        table = {"fail_on": fail_on or settings.fail_on, "max_rates": dict(max_rates or {})}
        given: GateSettings = convert(table, GateSettings, "")
        running = {one.name for one in plan.rules if not one.record_only}
        for name in given.max_rates:
            if not expand([name], plan.known, plan.config.file) & running:
                raise ConfigError(f"the rate of {name} cannot be limited: it does not run, or is record-only")
        limits = _by_rule(settings.max_rates, plan) | _by_rule(given.max_rates, plan)
        accepted = accepted or settings.accepted or Accepted()
        return cls(
            given.fail_on,
            {rule: limit for rule, limit in limits.items() if rule in running},
            Accepted.load(accepted, plan.known) if isinstance(accepted, Path) else accepted,
            (*settings.max_rates, *given.max_rates),
        )

    def limited_in(self, report: RuleResults) -> list[str]:
        """A family's limit passes over its rules that are not configured, unless that is all of them."""
        members = (expand([name], report.plan.known) & self.max_rates.keys() for name in self.named)
        return [rule for rules in members for rule in rules - report.unset or rules]

    def forbids(self, finding: Finding) -> bool:
        """A rule with a limit is held to that limit, and not to its every finding."""
        if finding.record_only or finding.rule in self.max_rates or self.fail_on == "never":
            return False
        return RANKS[finding.severity] <= RANKS[self.fail_on]


class Limit(msgspec.Struct, frozen=True):
    rule: str
    limit: float
    checked: int
    hits: int

    @property
    def passed(self) -> bool:
        return self.checked > 0 and (self.hits <= (most := self.limit * self.checked) or math.isclose(self.hits, most))

    def __str__(self) -> str:
        limit = f"its limit of {self.limit * 100:g}%"
        if not self.checked:
            return f"{self.rule} could check no trace, so it cannot be held to {limit}"
        rate = f"{self.hits / self.checked:.1%} of traces ({self.hits:,} of {self.checked:,})"
        return f"{self.rule} hit {rate}, {'within' if self.passed else 'over'} {limit}"


class Gate:
    """`failures` says why it failed. `failing` and `accepted` hold findings, and `limits` the rates."""

    def __init__(self, report: RuleResults, policy: Policy) -> None:
        self.report = report
        self.policy = policy
        self.failing: set[Finding] = set()
        self.accepted: dict[Finding, AcceptedFinding] = {}
        self._used: set[AcceptedFinding] = set()
        for finding in report.ordered_findings:
            task = report.flagged_tasks[finding.trace_id] if policy.accepted.entries else None
            if task and (entries := policy.accepted.covering(finding, task)):
                self.accepted[finding] = entries[0]
                self._used.update(entries)
            elif policy.forbids(finding):
                self.failing.add(finding)
        rates = report.rules[report.rules.rule.isin(policy.limited_in(report))]
        self.limits = [Limit(one.rule, policy.max_rates[one.rule], one.checked, one.hits) for one in rates.itertuples()]
        self.judged: dict[str, str] = {}  # why the judge fails each trace that it does
        # What fails it apart from single findings and rates.
        self.objections = ["no trace could be checked"] if self._is_blind() else []

    @cached_property
    def tasks(self) -> dict[str, str]:
        return dict(zip(self.report.traces.trace_id.tolist(), self.report.traces.task.tolist(), strict=True))

    @property
    def unused(self) -> list[AcceptedFinding]:
        """Accepted entries that matched nothing, although their rule ran on their task."""
        ran = {one.name for one in self.report.plan.rules}
        idle = [one for one in self.policy.accepted.entries if one not in self._used and one.rule in ran]
        tasks = set(self.tasks.values()) if idle else set()
        digests = set(map(digest_in, tasks))
        return [one for one in idle if (one.task_digest in digests if one.task_digest else any(map(one.is_for, tasks)))]

    @property
    def failures(self) -> list[str]:
        count = len(self.failing)
        findings = "finding" if count == 1 else "findings"
        if self.policy.accepted.entries:
            findings = f"new {findings}"
        level = "error" if self.policy.fail_on == "error" else f"{self.policy.fail_on} or worse"
        found = [f"{count:,} {findings} of severity {level}"] if count else []
        return [*found, *(str(limit) for limit in self.limits if not limit.passed), *self.objections]

    @property
    def passed(self) -> bool:
        return not (self.failures or self.report.troubles)

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return "<Gate: passed>" if self else f"<Gate: failed: {'; '.join([*self.failures, *self.report.troubles])}>"

    def document(self) -> dict[str, Any]:
        findings = self.report.ordered_findings
        return {
            "passed": self.passed,
            "failures": self.failures,
            "failing": [at for at, finding in enumerate(findings) if finding in self.failing],
            "accepted": [at for at, finding in enumerate(findings) if finding in self.accepted],
            "limits": [msgspec.structs.asdict(limit) | {"passed": limit.passed} for limit in self.limits],
            "unused_entries": self.unused,
        }

    def _is_blind(self) -> bool:
        report = self.report
        if self.policy.fail_on == "never":
            return False
        is_lost = report.blind.any(axis=1) & (report.traces.verdict == UNCHECKED)
        gating = [not one.record_only for one in report.plan.rules]
        checked = report.rules.checked[gating] if any(gating) else report.rules.checked
        return bool(is_lost.all() or not checked.any())


def _by_rule(limits: Mapping[str, float | str], plan: Plan) -> dict[str, float]:
    """A rule's own limit wins over its family's."""
    return {
        rule: float(limit.rstrip("%")) / 100 if isinstance(limit, str) else limit
        for name, limit in sorted(limits.items(), key=lambda pair: pair[0] in plan.known)
        for rule in sorted(expand([name], plan.known))
    }
