"""`dataset`: flagged traces, added to a Phoenix dataset as examples."""

import itertools
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, NamedTuple

import pandas as pd
from openinference.semconv.trace import SpanAttributes

from ...conventions.chat import is_masked
from ...engine.config import ConfigLike, convert, refuse_unknown
from ...engine.hits import Severity
from ...engine.plan import Plan, expand, make_plan
from ...engine.report import Finding
from ...engine.runner import Progress, Tally
from ...engine.traces import Traces
from ...errors import ConfigError
from ...model.records import ToolCall, Trace
from ...output.document import Document, Link, Medium, titled_table
from ...output.result import Result
from ...output.text import plural
from ...privacy import Redactor, quote, without_cut_value
from ...server.annotations import Annotations
from ...server.connection import IDS_A_URL, Phoenix, in_background, unless_refused
from ...server.review_labels import WRONG, labels_on, opinions
from ...server.schema import Results
from ...server.source import PhoenixSource, Window
from ...server.writeback import fingerprints
from ...spans.bulk import chunks
from ...spans.times import Moment
from ...values import as_text, dig, structured, to_json
from ..evaluation import with_outcomes
from ..problems.api import with_id
from ..problems.causes import causes
from ..problems.problem import grouped
from ..problems.sources import HISTORY, stored

FORMAT = 1

# A message cuts long quotations short, and half of what a user's pattern hides no longer matches it.
_CUT_SHORT = re.compile(r"(?:[+(]{0,2}\d[\d ().-]{0,40}|[^\s\"]{1,200})…")
_SURELY_WHOLE = 1000  # the model keeps only the start of a long error
_UNSTORABLE = re.compile(r"[\x00\ud800-\udfff]")
# Phoenix hashes an example as canonical JSON, whose numbers are doubles.
_LARGEST_NUMBER = 2**53 - 1

# Each request is one transaction, and one version of the dataset. Proxies cap a request's size.
_EXAMPLES_AT_ONCE = 500
_BYTES_AT_ONCE = 4 * 2**20
_DESCRIPTION = "Traces that phoenix-trace-evals flagged."
_EXAMPLES_SHOWN = 10


class _Example(NamedTuple):
    trace_id: str
    span_id: str  # the root, whose input this is
    input: dict[str, Any]
    output: dict[str, Any]
    metadata: dict[str, Any]


def _examples(
    traces: Traces, findings: Mapping[str, Sequence[Finding]], project: str, patterns: Sequence[re.Pattern[str]]
) -> Iterator[_Example]:
    """One for each trace that has `findings`. `patterns` are hidden as well as secrets and personal details."""
    spans, runs = traces.spans, traces.runs
    roots = spans[spans.span_id == spans.trace_id.map(runs.set_index("trace_id").span_id)]
    roots = roots[roots.trace_id.isin(list(findings))].sort_values("start", kind="stable")
    for trace_id, given in zip(roots.trace_id, traces.attribute(SpanAttributes.INPUT_VALUE, roots), strict=True):
        trace = traces[trace_id]
        said: list[Any] = [trace.user_messages, trace.context, trace.answer]
        said += [(call.args, call.value) for call in trace.tool_calls]
        said += [(turn.user, turn.reply) for turn in trace.conversation.earlier]
        said += [(call.args, call.value) for call in trace.earlier_calls]
        yield _example(trace, given, findings[trace_id], project, Redactor(patterns, said))


def _example(trace: Trace, given: Any, findings: Sequence[Finding], project: str, redactor: Redactor) -> _Example:
    def hidden(**fields: Any) -> dict[str, Any]:
        return {name: _storable(redactor.value(value)) for name, value in fields.items()}

    asked = hidden(
        task=trace.task,
        later_messages=trace.user_messages[1:],
        context=[text for text in trace.context if text],
        root_input=None if isinstance(given, str) and is_masked(given) else structured(given),
    )
    if trace.conversation.earlier:
        asked["messages"] = _storable([*_earlier_messages(trace, redactor), {"role": "user", "content": asked["task"]}])
    calls = [
        hidden(tool=call.tool, arguments=call.args, result=call.value, failed=call.failed, error=_error(call))
        for call in trace.tool_calls
    ]
    # Not `answer`: evaluators take an example's output for the right one.
    answered = hidden(flagged_answer=trace.answer)
    told = [
        {"rule": one.rule, "severity": one.severity, "span_id": one.span_id}
        | hidden(message=_CUT_SHORT.sub("…", one.message))
        for one in findings
    ]
    origin = {"format": FORMAT, "project": project, "trace_id": trace.trace_id}
    about = {"rules": sorted({one.rule for one in findings}), "findings": told, "tool_calls": calls}
    return _Example(trace.trace_id, trace.span_id, asked, answered, origin | about)


def _earlier_messages(trace: Trace, redactor: Redactor) -> Iterator[dict[str, Any]]:
    """In OpenAI's format. Each turn's calls come before its reply, with ids of their own."""
    numbers = itertools.count(1)
    for turn in trace.conversation.earlier:
        if turn.user:
            yield {"role": "user", "content": redactor.value(turn.user)}
        for call in turn.tool_calls:
            call_id = f"call_{next(numbers)}"
            function = {"name": redactor.value(call.tool), "arguments": as_text(redactor.value(call.args))}
            request = {"id": call_id, "type": "function", "function": function}
            yield {"role": "assistant", "content": None, "tool_calls": [request]}
            result = call.value if call.result else _error(call)
            yield {"role": "tool", "tool_call_id": call_id, "content": as_text(redactor.value(result))}
        if turn.reply:
            yield {"role": "assistant", "content": redactor.value(turn.reply)}


def _error(call: ToolCall) -> str:
    return without_cut_value(call.error) if len(call.error) > _SURELY_WHOLE else call.error


def _storable(value: Any) -> Any:
    if isinstance(value, dict):
        return {_storable(key): _storable(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_storable, value))
    if isinstance(value, str):
        return _UNSTORABLE.sub("\ufffd", value)
    return str(value) if isinstance(value, int) and abs(value) > _LARGEST_NUMBER else value


class Dataset:
    """An example's id is its trace's. Phoenix keeps one example for each id, so a repeated request adds nothing."""

    def __init__(self, phoenix: Phoenix, name: str) -> None:
        self._phoenix = phoenix
        self._name = name
        self._id = next((one["id"] for one in phoenix.pages("v1/datasets", name=name)), None)
        self._waiting: list[_Example] = []
        self._bytes = 0
        self._known: set[str] = set()  # its examples' ids, and those of their spans
        with unless_refused(404):  # one that was just made in the UI has no version yet
            for one in phoenix.data("GET", f"v1/datasets/{self._id}/examples")["data"]["examples"] if self._id else ():
                self._known |= {one["id"], dig(one, "source.span_id")}

    @property
    def url(self) -> str | None:
        return self._id and f"{self._phoenix.url}/datasets/{self._id}/examples"

    def has(self, trace_id: str, root_id: str) -> bool:
        """Also if someone added the root span by hand."""
        return trace_id in self._known or root_id in self._known

    def add(self, example: _Example) -> None:
        self._waiting.append(example)
        self._bytes += len(to_json(example))
        if len(self._waiting) >= _EXAMPLES_AT_ONCE or self._bytes >= _BYTES_AT_ONCE:
            self.flush()

    def flush(self) -> None:
        if not self._waiting:
            return
        columns = zip(*self._waiting, strict=True)
        body = dict(zip(("example_ids", "span_ids", "inputs", "outputs", "metadata"), columns, strict=True))
        about = {"action": "append", "name": self._name, "description": _DESCRIPTION}
        reply = self._phoenix.data("POST", "v1/datasets/upload", params={"sync": True}, json=body | about)
        self._id = reply["data"]["dataset_id"]
        self._waiting, self._bytes = [], 0


@dataclass(kw_only=True, repr=False, eq=False)
class Collected(Result):
    """What `dataset` added, or would have."""

    name: str
    added: int
    present: int  # flagged traces that the dataset had already
    marked_wrong: int  # flagged traces whose findings people marked wrong
    examples: pd.DataFrame  # trace_id, span_id, rules, task: one row for each that was added
    dry_run: bool
    url: str | None

    def document(self, medium: Medium) -> Document:
        cells = {
            "trace": lambda row: row.trace_id,
            "rules": lambda row: ", ".join(row.rules),
            "task": lambda row: quote(row.task, 60),
        }
        parts = [f"{'Would add' if self.dry_run else 'Added'} {plural(self.added, 'example')} to {self.name}"]
        parts += [f"{self.present:,} there already"] if self.present else []
        parts += [f"{self.marked_wrong:,} left out, which people marked wrong"] if self.marked_wrong else []
        parts += ["no trace of the window is flagged"] if len(parts) == 1 and not self.added else []
        link = [Link(self.url, "Open in Phoenix")] if self.url else []
        examples = titled_table("Examples", self.examples, cells, most=_EXAMPLES_SHOWN)
        return Document(blocks=[*examples, f"{'; '.join(parts)}.", *link])


def dataset(
    project: str | None = None,
    *,
    name: str,
    since: Moment | None = None,
    until: Moment | None = None,
    where: str | None = None,
    rules: str | Sequence[str] = (),
    problem: str | None = None,
    severity: str | None = None,
    redact: str | Sequence[str] = (),
    config: ConfigLike = None,
    client: Any = None,
    dry_run: bool = False,
    progress: Progress = iter,
) -> Collected:
    """Add a project's flagged traces to the Phoenix dataset `name`, as `trace-evals dataset` does.

    A trace is flagged by a finding of at least that `severity`: a warning, or anything if `rules` or the id of
    a `problem` are named. `redact` takes regular expressions to hide, besides secrets and personal details.
    """
    if not name.strip():
        raise ConfigError("the dataset needs a name")
    refuse_unknown([severity] if severity else [], [level.value for level in Severity], "severity")
    least = Severity(severity or ("info" if rules or problem else "warning"))
    patterns = convert([redact] if isinstance(redact, str) else list(redact), list[re.Pattern[str]], "redact")
    window = Window.of((HISTORY if problem else "24h") if since is None else since, until, where)
    source = PhoenixSource(Phoenix(client).project(project), window)
    if problem:
        wanted = with_id(problem, grouped(stored(source, make_plan(config))))
        problem, rules = wanted.id, rules or sorted({one.rule for one in wanted.every_finding})
    plan, chosen = _plan_with(with_outcomes(config, source), [rules] if rules and isinstance(rules, str) else rules)
    target = Dataset(source.project.phoenix, name)

    def asked_for(findings: list[Finding]) -> list[Finding]:
        own = (one for one, cause in zip(findings, causes(findings), strict=True) if problem in (None, cause.id))
        return [one for one in own if one.rule in chosen and Severity(one.severity).rank <= least.rank]

    rows, present, marked_wrong = [], 0, 0
    tally = Tally(plan, source, progress, _maybe_flagged(source, plan, chosen))
    for traces, report in tally:
        findings, fresh = report.ordered_findings, {}
        judged = opinions(findings, labels_on(source.project, {one.span_id for one in findings}))
        for trace_id, found in report.findings_by_trace.items():
            if not (flags := asked_for(found)):
                continue
            if target.has(trace_id, traces[trace_id].span_id):
                present += 1
            elif standing := [one for one in flags if judged.get(one) != WRONG]:
                fresh[trace_id] = standing
            else:
                marked_wrong += 1
        for example in _examples(traces, fresh, source.project.name, patterns):
            rows.append((example.trace_id, example.span_id, example.metadata["rules"], quote(example.input["task"])))
            if not dry_run:
                target.add(example)
    target.flush()

    examples = pd.DataFrame(rows, columns=["trace_id", "span_id", "rules", "task"])
    collected = Collected(
        name=name,
        added=len(examples),
        present=present,
        marked_wrong=marked_wrong,
        examples=examples,
        dry_run=dry_run,
        url=target.url,
    )
    collected.add_caveats(tally)
    if blank := (examples.task == "").sum():
        collected.notes.append(f"examples whose task is masked or not recorded: {blank:,}")
    return collected


def _plan_with(config: ConfigLike, rules: Sequence[str]) -> tuple[Plan, set[str]]:
    """The other rules run too, since a person's label on a span may be meant for one of their findings."""
    plan = make_plan(config)
    running = {one.name for one in plan.rules}
    if not rules:
        return plan, {one.name for one in plan.rules if not one.record_only}
    chosen = expand(rules, plan.known, plan.config.file)
    return make_plan(config, sorted(running | chosen)), chosen


def _maybe_flagged(source: PhoenixSource, plan: Plan, rules: Collection[str]) -> Iterator[pd.DataFrame]:
    """Batches of whole traces. One whose stored verdict is up to date and clears it of `rules` is not read."""
    wanted = cache(partial(fingerprints, replace(plan, rules=[one for one in plan.rules if one.name in rules])))
    sizes = source.ready()
    for verdicts in in_background(Annotations(source.project).verdicts, chunks(list(sizes), IDS_A_URL), threads=2):
        for trace_id, verdict in verdicts.items():
            results = Results.stored_in(verdict)
            if results.is_current(wanted(sizes[trace_id])) and results.hit.keys().isdisjoint(rules):
                del sizes[trace_id]
    return source.read(sizes, plan.attributes)
