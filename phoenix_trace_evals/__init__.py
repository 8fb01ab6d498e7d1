"""Deterministic rules for AI agent traces, with findings and hit-rate charts in Arize Phoenix."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .version import VERSION as __version__

if TYPE_CHECKING:
    from .api.evaluating import annotate, as_evaluator, evaluate, read
    from .engine.coding_rule import coding_rule
    from .engine.hits import Hits, NotChecked, Severity, hits, undecided
    from .engine.report import Report
    from .engine.rule import Rule, rule, trace_rule
    from .errors import ConfigError, PhoenixError, SourceError, TraceEvalsError
    from .frame.values import leaves
    from .model.coding import api as coding
    from .model.needs import Needs
    from .model.records import LlmCall, Message, Retrieval, ToolCall, Trace
    from .model.results import is_masked
    from .model.secrets import SECRET_SIGN, quote, secrets_in
    from .model.steps import Step
    from .model.traces import Traces
    from .server.trace_rows import by_trace

# Imported on first use, so that `trace-evals --help` does not wait for pandas.
_HOMES = {
    ".api.evaluating": ("annotate", "as_evaluator", "evaluate", "read"),
    ".api.comparing": ("compare", "compare_groups"),
    ".api.paths": ("paths",),
    ".api.judge": ("judge",),
    ".api.trends": ("trends",),
    ".api.review": ("review",),
    ".api.stats": ("stats",),
    ".api.calibrate": ("calibrate",),
    ".api.dataset": ("dataset",),
    ".engine.coding_rule": ("coding_rule",),
    ".engine.hits": ("Hits", "NotChecked", "Severity", "hits", "undecided"),
    ".engine.report": ("Report",),
    ".engine.rule": ("Rule", "rule", "trace_rule"),
    ".errors": ("ConfigError", "PhoenixError", "SourceError", "TraceEvalsError"),
    ".frame.values": ("leaves",),
    ".model.needs": ("Needs",),
    ".model.records": ("LlmCall", "Message", "Retrieval", "ToolCall", "Trace"),
    ".model.results": ("is_masked",),
    ".model.secrets": ("SECRET_SIGN", "quote", "secrets_in"),
    ".model.steps": ("Step",),
    ".model.traces": ("Traces",),
    ".server.trace_rows": ("by_trace",),
}
_NAMESPACES = {"coding": ".model.coding.api", "golden": ".model.golden.api", "judging": ".engine.judging"}

__all__ = [
    "SECRET_SIGN",
    "ConfigError",
    "Hits",
    "LlmCall",
    "Message",
    "Needs",
    "NotChecked",
    "PhoenixError",
    "Report",
    "Retrieval",
    "Rule",
    "Severity",
    "SourceError",
    "Step",
    "ToolCall",
    "Trace",
    "TraceEvalsError",
    "Traces",
    "__version__",
    "annotate",
    "as_evaluator",
    "by_trace",
    "coding",
    "coding_rule",
    "evaluate",
    "hits",
    "is_masked",
    "leaves",
    "quote",
    "read",
    "rule",
    "secrets_in",
    "trace_rule",
    "undecided",
]


def __getattr__(name: str) -> Any:
    if name in _NAMESPACES:
        return import_module(_NAMESPACES[name], __name__)
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(home, __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
