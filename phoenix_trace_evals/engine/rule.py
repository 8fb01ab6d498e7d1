"""A rule, and the three decorators that make one. They differ only in what the function is given."""

import functools
import inspect
import re
import traceback
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from types import GeneratorType
from typing import Any, get_type_hints

import pandas as pd

from ..coding.request import NotUnderstood
from ..coding.syntax import TOO_COMPLEX, TooComplex
from ..errors import ConfigError
from ..model.needs import Needs
from ..model.records import Trace
from ..privacy import quote, redact
from ..values import printable
from .fingerprints import rule_digest
from .hits import Hit, Hits, NotChecked, Severity
from .traces import Traces

# A rule's name is also the name of its annotation in Phoenix.
_NAME = re.compile(r"(?!(agent_verdict|finding|finding_review|note)$|judge_)[a-z][a-z0-9_]*")
_ONE_ITEM = str | tuple | pd.DataFrame
_CODING_NEEDS = Needs.TOOL_CALLS | Needs.ARGUMENTS | Needs.OUTCOMES
HEADINGS = ("Why it matters", "Fix", "Known limits")

_HEADING = re.compile(rf"^({'|'.join(HEADINGS)}): ", re.MULTILINE)


@dataclass(frozen=True, eq=False)
class Rule:
    """A check, with the keyword arguments of its function as options and its docstring as manual.

    The function returns or yields any of: a message, which goes on the root span; a record and a message; either of
    those followed by a severity; and `hits(...)`. It raises `NotChecked` if it cannot judge what it was given.
    """

    function: Callable[..., Any]
    apply: Callable[["Rule", Traces, dict[str, Any]], Hits]  # calls the function on a batch, or on each of its traces
    severity: Severity
    needs: Needs
    attributes: tuple[str, ...] = ()
    whole_trace: bool = False

    def __post_init__(self) -> None:
        if not _NAME.fullmatch(self.name):
            raise ConfigError(f"{self.name!r} cannot name a rule: use lower_case, and none of this tool's own names")

    def __call__(self, traces: Traces, **options: Any) -> Hits:
        return self.apply(self, traces.having(self.needs, self.attributes), options)

    @property
    def name(self) -> str:
        return self.function.__name__

    @functools.cached_property
    def family(self) -> str:
        """The folder that it is in."""
        parts = self.function.__module__.split(".")
        return parts[-2] if len(parts) > 1 else "custom"

    @property
    def doc(self) -> str:
        return inspect.getdoc(self.function) or ""

    @property
    def summary(self) -> str:
        return " ".join(self.doc.partition("\n\n")[0].split())

    @property
    def paragraphs(self) -> list[tuple[str, str]]:
        """Of its docstring, each with its heading, or an empty one."""
        intro, *rest = _HEADING.split(self.doc)
        found = [("", paragraph) for paragraph in intro.split("\n\n") if paragraph.strip()]
        headed = zip(rest[::2], rest[1::2], strict=True)
        return [(heading, " ".join(text.split())) for heading, text in (*found, *headed)]

    @functools.cached_property
    def defaults(self) -> dict[str, Any]:
        options = list(inspect.signature(self.function).parameters.values())[1:]
        if required := [option.name for option in options if option.default is option.empty]:
            raise ConfigError(f"the option {required[0]} of the rule {self.name} needs a default")
        return {option.name: option.default for option in options}

    def option_type(self, name: str) -> Any:
        return get_type_hints(self.function, include_extras=True).get(name, Any)

    @functools.cached_property
    def digest(self) -> str:
        return rule_digest(inspect.unwrap(self.function))


Decorator = Callable[[Callable[..., Any]], Rule]


def rule(
    severity: Severity | str, *, needs: Needs = Needs.NOTHING, attributes: Sequence[str] = (), whole_trace: bool = False
) -> Decorator:
    """Make a rule of a function that takes `Traces`. It usually returns `hits(...)`: see `Rule` for what else it may.

    Rows that lack what it `needs` are withheld, and their traces are "not checked" unless it finds something there.
    `attributes` lists span attributes of your own that it reads, so that they are fetched from Phoenix. A rule
    about the `whole_trace` takes no options by tool, and those by model go by the model that made the most calls.
    """
    level = _severity(severity)
    return lambda function: Rule(function, _on_tables, level, needs, tuple(attributes), whole_trace)


def trace_rule(severity: Severity | str, *, needs: Needs = Needs.NOTHING) -> Decorator:
    """Make a `Rule` of a function that takes one `Trace`. It is not shown traces that lack what it `needs`."""
    level = _severity(severity)
    return lambda function: Rule(function, _on_each_trace, level, needs)


def coding_rule(severity: Severity | str, *, needs: Needs = Needs.NOTHING) -> Decorator:
    """Make a `Rule` of a function that takes one coding run's edits and test runs. Any other trace is clean.

    It always needs the calls, with their arguments and outcomes.
    """
    level = _severity(severity)
    return lambda function: Rule(function, _on_each_coding_run, level, needs | _CODING_NEEDS)


def _on_tables(rule: Rule, traces: Traces, options: dict[str, Any]) -> Hits:
    result = Hits()
    if not len(traces):
        return result
    try:
        for item in _items(rule.function(traces, **options)):
            if len(traces) > 1 and _is_bare(item):  # only a smaller batch can tell which trace is meant
                return sum((rule(half, **options) for half in traces.halves()), Hits())
            _add(result, item, next(iter(traces)))
    except NotChecked as reason:
        if not result.found:
            raise NotChecked(_reason(str(reason))) from None
        result.undecided |= dict.fromkeys((trace.trace_id for trace in traces), _reason(str(reason)))
    return result


def _on_each_trace(rule: Rule, traces: Traces, options: dict[str, Any]) -> Hits:
    result, needs = Hits(), int(rule.needs)
    for trace in traces:
        if not (trace.absent | trace.lost) & needs:
            check_one(rule, trace, trace, options, result)
    return result


def _on_each_coding_run(rule: Rule, traces: Traces, options: dict[str, Any]) -> Hits:
    result = Hits()
    for work in traces.work:
        if work.is_too_complex:
            result.undecided[work.trace.trace_id] = TOO_COMPLEX
        check_one(rule, work, work.trace, options, result)
    return result


def check_one(rule: Rule, argument: object, trace: Trace, options: dict[str, Any], result: Hits) -> None:
    try:
        for item in _items(rule.function(argument, **options)):
            _add(result, item, trace)
    except (NotChecked, NotUnderstood) as reason:
        result.undecided[trace.trace_id] = _reason(str(reason))
    except TooComplex:
        result.undecided[trace.trace_id] = TOO_COMPLEX
    except Exception as error:
        result.crashed[trace.trace_id] = describe_crash(error, rule.function)


def _items(given: Any) -> Iterable[Any]:
    """Of what a rule's function returned: nothing, one item or several."""
    if type(given) is GeneratorType or (isinstance(given, Iterable) and not isinstance(given, _ONE_ITEM)):
        return given
    return () if given is None or (isinstance(given, str | tuple | bool) and not given) else (given,)


def _is_bare(item: object) -> bool:
    return isinstance(item[0] if isinstance(item, tuple) and item else item, str)


def _add(result: Hits, item: Any, trace: Trace) -> None:
    """A message with no record goes on the root span of `trace`."""
    if isinstance(item, Hits):
        result.found += item.found
        result.undecided |= {trace_id: _reason(reason) for trace_id, reason in item.undecided.items()}
        result.crashed |= item.crashed
        return
    parts = tuple(item) if isinstance(item, tuple | list) else (item,)
    match (trace, *parts) if _is_bare(parts) else parts:
        case (record, str(message), *level) if hasattr(record, "span_id") and len(level) < 2:
            severity = Severity(str(level[0])) if level and level[0] else None
            tool, model = getattr(record, "tool", ""), getattr(record, "model", "")
            trace_id = getattr(record, "trace_id", trace.trace_id)
            result.found.append(Hit(trace_id, record.span_id, _one_line(message), severity, tool, model))
        case _:
            kinds = ", ".join(type(part).__name__ for part in parts)
            raise TypeError(f"a rule returns hits(rows, message), a message, or a record with a message, not {kinds}")


def _one_line(text: str) -> str:
    return printable(" ".join(redact(text).split()))


@functools.lru_cache(maxsize=256)
def _reason(text: str) -> str:
    """Why a trace was not checked. A rule may have put the trace's own words in it."""
    return _one_line(text) or "the rule could not check it"


def describe_crash(error: Exception, function: Callable[..., Any]) -> str:
    file = function.__code__.co_filename
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file]
    return f"{type(error).__name__}: {quote(error, 200)}" + (f" ({file}, line {lines[-1]})" if lines else "")


def _severity(severity: Severity | str) -> Severity:
    if severity not in list(Severity):
        raise ConfigError('a rule needs a severity, as in @rule("warning"): error, warning or info')
    return Severity(severity)
