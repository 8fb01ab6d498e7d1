"""Deterministic rules for AI agent traces, with findings and hit-rate charts in Arize Phoenix."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .version import VERSION as __version__

if TYPE_CHECKING:
    from .analysis.calibration import Calibration
    from .analysis.compare.groups import GroupComparison
    from .analysis.compare.pair import Comparison
    from .analysis.examples import Collected
    from .analysis.paths.result import Paths
    from .analysis.review import Review
    from .analysis.stats import Stats
    from .analysis.trends.result import Trends
    from .api.alerting import alert
    from .api.calibrate import calibrate
    from .api.comparing import compare, compare_groups
    from .api.dataset import dataset
    from .api.evaluating import annotate, as_evaluator, evaluate, read, watch
    from .api.judge import Judged, judge, judge_evaluator
    from .api.paths import paths
    from .api.review import review
    from .api.stats import stats
    from .api.trends import trends
    from .engine import judging
    from .engine.coding_rule import coding_rule
    from .engine.gate import Gate
    from .engine.hits import Hit, Hits, NotChecked, Severity, hits, undecided
    from .engine.judging import JudgeError
    from .engine.report import Report
    from .engine.rule import Rule, rule, trace_rule
    from .errors import ConfigError, PhoenixError, SourceError, TraceEvalsError
    from .frame.values import leaves
    from .model.coding import api as coding
    from .model.golden import api as golden
    from .model.needs import Needs
    from .model.records import LlmCall, Message, Retrieval, ToolCall, Trace
    from .model.results import is_masked
    from .model.secrets import SECRET_SIGN, quote, secrets_in
    from .model.steps import Step
    from .model.traces import Traces
    from .server.trace_rows import by_trace

# Imported on first use, so that `trace-evals --help` does not wait for pandas.
_HOMES = {
    ".analysis.calibration": ("Calibration",),
    ".analysis.compare.groups": ("GroupComparison",),
    ".analysis.compare.pair": ("Comparison",),
    ".analysis.examples": ("Collected",),
    ".analysis.paths.result": ("Paths",),
    ".analysis.review": ("Review",),
    ".analysis.stats": ("Stats",),
    ".analysis.trends.result": ("Trends",),
    ".api.alerting": ("alert",),
    ".api.calibrate": ("calibrate",),
    ".api.comparing": ("compare", "compare_groups"),
    ".api.dataset": ("dataset",),
    ".api.evaluating": ("annotate", "as_evaluator", "evaluate", "read", "watch"),
    ".api.judge": ("Judged", "judge", "judge_evaluator"),
    ".api.paths": ("paths",),
    ".api.review": ("review",),
    ".api.stats": ("stats",),
    ".api.trends": ("trends",),
    ".engine.coding_rule": ("coding_rule",),
    ".engine.gate": ("Gate",),
    ".engine.hits": ("Hit", "Hits", "NotChecked", "Severity", "hits", "undecided"),
    ".engine.judging": ("JudgeError",),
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
    "Calibration",
    "Collected",
    "Comparison",
    "ConfigError",
    "Gate",
    "GroupComparison",
    "Hit",
    "Hits",
    "JudgeError",
    "Judged",
    "LlmCall",
    "Message",
    "Needs",
    "NotChecked",
    "Paths",
    "PhoenixError",
    "Report",
    "Retrieval",
    "Review",
    "Rule",
    "Severity",
    "SourceError",
    "Stats",
    "Step",
    "ToolCall",
    "Trace",
    "TraceEvalsError",
    "Traces",
    "Trends",
    "__version__",
    "alert",
    "annotate",
    "as_evaluator",
    "by_trace",
    "calibrate",
    "coding",
    "coding_rule",
    "compare",
    "compare_groups",
    "dataset",
    "evaluate",
    "golden",
    "hits",
    "is_masked",
    "judge",
    "judge_evaluator",
    "judging",
    "leaves",
    "paths",
    "quote",
    "read",
    "review",
    "rule",
    "secrets_in",
    "stats",
    "trace_rule",
    "trends",
    "undecided",
    "watch",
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
