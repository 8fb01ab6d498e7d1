"""Each finding's cause.

It follows from the rules' names and messages in one trace, which is all that Phoenix stores of them. So a cause has one
id, whatever the source, the window and the machine.
"""

import hashlib
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from ...engine.report import Finding
from .wording import GAP, as_regex, codes_in, error_pattern, message_pattern, words_in

# How rules tell of a call that failed. An error may hold brackets, so it ends where the rule's own words go on.
# The redactor may take the closing bracket for part of a secret.
_FAILURE = re.compile(
    r"(?:the call to .{1,120}?|the LLM call|(?P<tool>[^\s`][^(\"`]{0,120}?)) "
    r"(?:failed(?: \d+ times(?: in a row)?)?|refused|found nothing|reported a failure) "
    r"\((?P<error>.{0,400}?)(?:\)|(?<=\]))(?=$|; | and (?:never|was not) |, yet |, and )"
)
_RUN_FAILURE = re.compile(r"the run ended with no answer \((?P<error>.*)\)$")
_EXCEPTION = re.compile(r"^[\w.]*(?:Error|Exception): ")  # which only some instrumentors record
# Of the messages that begin with a tool's name, those that go on to a bare value.
_BARE_VALUE = re.compile(r"(?<= was given ).*(?=, which appears)")

# Their messages differ by the test, file or span at hand, and each rule finds one habit.
_OF_ONE_CAUSE = {
    *("blind_retry", "bypassed_check", "gave_up", "hardcoded_output", "phantom_edit", "skipped_test", "stub_to_pass"),
    *("unverified_edit", "weakened_test", "misplaced_span", "orphan_span"),
}
_OF_ONE_CAUSE_A_TOOL = {"duplicate_effect", "obeyed_injection", "placeholder_arg", "unconfirmed_action"}
_STUCK = ("tool_loop", "retry_storm")
_WASTE = (*_STUCK, "tool_overuse")
# What an incident sets off besides its own finding. These rules go with a failure on their span, and those in the
# two tables with the first of their sources that the trace has.
_WITH_A_FAILURE = ("bad_arguments", "invented_argument", "placeholder_arg", "unknown_tool", "slow_span")
_OF_THE_SAME_TOOL = {
    "tool_loop": ("duplicate_effect", "retry_storm"),
    "redundant_call": ("duplicate_effect", *_STUCK),
    "tool_overuse": ("duplicate_effect", *_STUCK),
}
_IN_THE_SAME_TRACE = {
    "run_failed": _STUCK,
    "empty_output": ("run_failed", "llm_error", "cut_off_output", *_STUCK),
    "slow_trace": ("slow_span", *_WASTE),
    **dict.fromkeys(("context_growth", "token_budget", "cost_budget", "wide_fanout"), _WASTE),
}


class Cause(NamedTuple):
    id: str
    pattern: str  # the message with its details left out
    regex: str  # for a suppression
    failed: str = ""  # the tool or the model
    tool: str = ""
    error: str = ""  # its kind


def causes(findings: Sequence[Finding]) -> list[Cause]:
    """For each of one trace's findings, the cause of the incident that it is part of."""
    sources: dict[tuple[str, str], Finding] = {}  # failures by their error and their span, and all by rule and tool
    for one in sorted(findings, key=lambda one: (one.rule, one.message), reverse=True):
        if (cause := cause_of(one)).failed:
            sources["error", cause.error] = sources["span", one.span_id] = one
        sources |= {(one.rule, tool): one for tool in ("", *_tools(one))}
    return [cause_of(_source(finding, sources)) for finding in findings]


def cause_of(finding: Finding) -> Cause:
    """Of a finding by itself."""
    return _cause(finding.rule, finding.message)


@lru_cache(maxsize=2**16)
def _cause(rule: str, message: str) -> Cause:
    if rule not in _OF_ONE_CAUSE and (found := _FAILURE.match(message) or _RUN_FAILURE.match(message)):
        error, tool = found["error"], found.groupdict().get("tool") or ""
        failed = (tool or "the model") if "tool" in found.groupdict() else ""
        pattern, codes = error_pattern(error), codes_in(error)
        # Services word one status in many ways, but one that blames the request covers many different faults.
        is_outage = any(code == "429" or re.fullmatch(r"50[234]", code) for code in codes)
        kind = " ".join(codes if is_outage else [*codes, words_in(_EXCEPTION.sub("", pattern)) or words_in(pattern)])
        start = f"^{as_regex(tool)} " if tool else ""
        regex = start + _holding(codes) + rf".*\({as_regex(pattern)}\)"
        shown = " ".join([f"{failed or 'the run'} failed ({pattern})", *codes])
        return Cause(_id(failed, kind), shown, regex, failed, tool, kind)
    pattern, codes = message_pattern(_BARE_VALUE.sub(GAP, message)), codes_in(message.partition('"')[0])
    regex = f"^{_holding(codes)}{as_regex(pattern)}(;|$)"
    parts = [message.partition(" ")[0]] if rule in _OF_ONE_CAUSE_A_TOOL else [words_in(pattern), *codes]
    return Cause(_id(rule) if rule in _OF_ONE_CAUSE else _id(rule, *parts), " ".join([pattern, *codes]), regex)


def _source(finding: Finding, sources: Mapping[tuple[str, str], Finding]) -> Finding:
    """The finding that this one is a consequence of, or else itself."""
    own, rule = cause_of(finding), finding.rule
    if own.failed:
        return finding
    keys = [key for key in sources if key[0] == "error" and own.error in key[1]] if own.error else []
    keys += [("span", finding.span_id)] if rule in _WITH_A_FAILURE else []
    keys += [(name, tool) for name in _OF_THE_SAME_TOOL.get(rule, ()) for tool in _tools(finding)]
    keys += [(name, "") for name in _IN_THE_SAME_TRACE.get(rule, ())]
    return next((_source(sources[key], sources) for key in keys if key in sources), finding)


def _tools(finding: Finding) -> list[str]:
    """The tool that its message begins with, or each of a cycle."""
    return [part.partition(" ")[0] for part in finding.message.split(" → ")]


def _holding(codes: Sequence[str]) -> str:
    return "".join(rf"(?=.*\b{code}\b)" for code in codes)


def _id(*parts: str) -> str:
    return hashlib.sha256("\n".join(parts).encode(errors="replace")).hexdigest()[:8]
