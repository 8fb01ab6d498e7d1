"""Annotation configs, and which rules have a chart in a project.

A rule is charted once its config is linked to the project. From then on every trace that it checks gets its row.
"""

import itertools
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from functools import cached_property

from ..engine.verdict import BLOCK, CLEAN, HIT, PASS, REVIEW, UNCHECKED, VERDICT
from ..spans import names
from .annotations import CLOCK_SKEW, Annotations, Key, Stored
from .connection import unless_refused
from .schema import FINDING_REVIEW, SCORES, Annotation, Results
from .span_query import TRACES_AT_ONCE, SpanQuery

BACKFILL = timedelta(days=14)

# Configs are shared by every project and anyone can make one, so this tells ours from theirs.
_SIGNATURE = "(phoenix-trace-evals)"


class Charts:
    def __init__(self, annotations: Annotations, since: datetime | None = None) -> None:
        """A new chart is filled in from `since`, if that is before the usual backfill."""
        self._annotations = annotations
        self._project = annotations.project
        self._phoenix = self._project.phoenix
        usual = datetime.now(UTC) - BACKFILL
        self._since = min(since or usual, usual)
        self._configs = {config["name"]: config for config in self._linked()}
        self._confirmed: set[str] = set()
        self._unwritten: Counter[str] = Counter()  # by rule, the traces checked in a dry run, which Phoenix cannot tell
        self.added: list[str] = []

    def __contains__(self, rule: object) -> bool:
        return rule in self._configs

    def lacks_rows(self, rule: str) -> bool:
        """Someone linked the rule's config by hand, so nothing has filled in its history. Asked once a run."""
        if not self._configs.get(rule) or rule in self._confirmed:
            return False
        self._confirmed.add(rule)
        return next(self._annotations.newest_first(rule, page=1), None) is None

    def prepare(self) -> None:
        """Make verdicts red, and give people a way to mark findings."""
        scored = {label: SCORES.get(label) for label in (BLOCK, REVIEW, PASS, UNCHECKED)}
        self.link(VERDICT, "Whether the rules found an error (block) or a warning (review).", scored)
        self.link(FINDING_REVIEW, "Is the finding on this span right?", {"right": 1, "wrong": 0}, "MAXIMIZE")

    def add(self, summaries: dict[str, str]) -> None:
        """Chart those rules. The rows come first, so that a run killed here leaves no chart with a wrong rate."""
        newest = next(self._annotations.newest_first(VERDICT, page=1), None)
        since = self._since - CLOCK_SKEW
        self._fill_history(self._annotations.newest_first(VERDICT, TRACES_AT_ONCE, since), summaries)
        for rule, summary in summaries.items():
            self.link(rule, summary, {label: SCORES.get(label) for label in (HIT, CLEAN, UNCHECKED)})
            self.added.append(rule)
            self._annotations.count(written=self._unwritten.pop(rule, 0))
        # Another run may have written verdicts meanwhile. From here on it sees the links, in `follow_others`.
        verdicts = self._annotations.newest_first(VERDICT, page=100)
        meanwhile = itertools.takewhile(lambda row: not newest or row.key != newest.key, verdicts)
        self._fill_history(meanwhile, summaries)

    def pretend(self, fresh: Mapping[str, Results], verdicts: Mapping[str, Annotation]) -> dict[Key, Stored]:
        """For a dry run: note the results that it would store, and give the rows that it would have filled in."""
        filled: dict[Key, Stored] = {}
        for trace_id, results in fresh.items():
            old = Results.stored_in(verdicts.get(trace_id))
            self._unwritten.update(results.checked.keys())
            self._unwritten.subtract(old.checked.keys() & results.rules)
            rows = (old.rule_row(trace_id, rule) for rule in self.added if rule in old.checked)
            filled |= {row.key: (row, "") for row in rows}
        return filled

    def follow_others(self, trace_ids: Sequence[str], rules: Collection[str]) -> None:
        """Add the rows of those rules that another writer charted while these traces' verdicts were being written."""
        linked = {one["name"]: one for one in self._linked() if one["name"] in rules}
        if linked:
            self._fill(self._annotations.verdicts(trace_ids), linked)
            self._configs |= linked

    def _fill_history(self, verdicts: Iterator[Annotation], rules: Collection[str]) -> None:
        query = SpanQuery(self._project)
        while some := {row.target_id: row for row in itertools.islice(verdicts, TRACES_AT_ONCE)}:
            for spans in query.of_traces([], some, start=self._since):
                self._fill({trace_id: some[trace_id] for trace_id in spans[names.TRACE_ID].unique()}, rules)

    def _fill(self, verdicts: Mapping[str, Annotation], rules: Collection[str]) -> None:
        stored = self._annotations.on_traces(list(verdicts), rules)
        results = {trace_id: Results.stored_in(row) for trace_id, row in verdicts.items()}
        rows = [one.rule_row(trace_id, rule) for trace_id, one in results.items() for rule in rules]
        wanted = [row for row in rows if row.label != UNCHECKED or row.key in stored]
        self._annotations.write([row for row in wanted if stored.get(row.key, (None,))[0] != row])

    def unlink(self, wanted: Iterable[str] | None = None) -> None:
        """Unlink our configs of those names, or all of ours. One that no other project has is deleted."""
        for name, config in self._configs.items():
            is_ours = (config.get("description") or "").endswith(_SIGNATURE)
            if is_ours and (wanted is None or name in wanted) and not self._annotations.dry_run:
                self._phoenix.request("DELETE", self._project.path(f"annotation_configs/{name}"))
                if name not in self._linked_elsewhere:
                    self._phoenix.request("DELETE", f"v1/annotation_configs/{config['id']}")

    @cached_property
    def _linked_elsewhere(self) -> set[str]:
        hidden = {"include_experiment_projects": True, "include_dataset_evaluator_projects": True}
        others = {one["id"] for one in self._phoenix.pages("v1/projects", limit=100, **hidden)} - {self._project.id}
        paths = (f"v1/projects/{project_id}/annotation_configs" for project_id in others)
        return {config["name"] for path in paths for config in self._phoenix.pages(path, limit=100)}

    def _linked(self) -> Iterable[dict[str, str]]:
        return self._phoenix.pages(self._project.path("annotation_configs"), limit=100)

    def link(self, name: str, description: str, scores: dict[str, float | None], direction: str = "MINIMIZE") -> None:
        if name in self._configs:
            return
        self._configs[name] = {}
        if self._annotations.dry_run:
            return
        config = {
            "name": name,
            "type": "CATEGORICAL",
            "description": f"{description} {_SIGNATURE}",
            "optimization_direction": direction,
            "values": [{"label": label, "score": score} for label, score in scores.items()],
        }
        with unless_refused(409):  # another project has it already
            self._phoenix.request("POST", "v1/annotation_configs", json=config)
        self._phoenix.request("PUT", self._project.path(f"annotation_configs/{name}"))
