"""Each finding's cause.

It follows from the rules' names and messages in one trace, which is all that Phoenix stores of them. So a cause has one
id, whatever the source, the window and the machine. A pattern is a text with the details of one occurrence taken out.
"""

import errno
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from http import HTTPStatus
from itertools import islice
from typing import NamedTuple

from ...engine.report import Finding
from ...values import hex_digest

_GAP = "…"  # stands for a detail, and also ends a text that was cut short

# Texts are cut at a fixed length, so where they end depends on their details. Only their start is compared.
_WORDS_KEPT = 12
_LONGEST = 400
_WORD = re.compile(r"[^\W\u2e80-\ud7ff]+|[\u2e80-\ud7ff]")

_REASONS = {status.value: status.phrase for status in HTTPStatus if status >= HTTPStatus.BAD_REQUEST}
_STATUS = "|".join(map(str, _REASONS))
_BEFORE_STATUS = (
    r"https?(?:/[\d.]+)?|status(?:_?code)?|code|\w*error|response|upstream|api|gateway|server|service"
    r"|returned|with|got|gave|received|answered|responded|replied"
)
_UNIT = r"(?! ?(?:m?s|sec|min|[kmg]?b\b|bytes|tokens|items|rows|characters|[%€$]))"
# A number that says what kind of error it is.
_CODE = re.compile(
    rf"(?i:(?:\b(?:{_BEFORE_STATUS})(?: an?)?\W{{1,4}}|^\W?|[:\[<] ?)({_STATUS})(?![\w-]|[.,]\d){_UNIT}"
    rf"|\b({_STATUS}) (?:error|response|status|from|client|server)"
    r"|\b(?:errno|(?:exit|error)[ _](?:code|status))\W{1,4}(\d{1,5})\b(?![.-]\d))"
    rf"|\b({'|'.join(f'{status}(?=[ :-]{{1,3}}{re.escape(reason)})' for status, reason in _REASONS.items())})"
)
_CONSTANTS = "|".join([*sorted({*errno.errorcode.values(), "ENOTFOUND"}), *map(re.escape, _REASONS.values())])
_QUOTED = r"""(?<!\w)'[^']*(?:'|$)|"[^"]*(?:"|$)|`[^`]*(?:`|$)|“[^”]*(?:”|$)|「[^」]*(?:」|$)"""
_VALUE = (
    r"\[[a-z ]{1,30}\d*\]"  # what the redactor hid
    r"|(?<![\w./@-])[\w.:-]*[/@\\][^\s,;)\"']*"  # a path, a URL or an address
    r"|(?<![A-Za-z\d_.-])[$€£#]?[A-Za-z_.-]*\d(?:[A-Za-z\d_-]|[.,:](?=[A-Za-z\d]))*"  # a number or an id
    r"|(?<![\w-])[\w-]*…"  # a word that was cut
)
# A name follows a word for a person: in capitals, or as a login that the error goes on to say something of.
# A lower-case login after any other noun still splits a problem.
_PERSON = re.compile(
    r"(\b(?i:user(?:name)?|account|login|customer|client|member|subscriber|contact|person|owner|author|assignee|guest"
    r"|passenger|travell?er|patient|student|employee|driver|tenant|recipient|sender|payee|(?:card)?holder):? )"
    r"(?:(?!Not )[A-ZÀ-Ý][A-Z'’]{0,2}[a-zà-ÿ][\w'’-]*(?: (?!Not )[A-ZÀ-Ý][\w'’-]*){0,3}(?= [a-z])"
    r"|(?!(?:is|was|has) )[a-z][\w.-]*(?= (?:not found|does not|is|was|has|may|cannot)\b))"
)
# Details with no digit in them: random ids, months, proper names, and what was looked for.
_NAME = (
    r"\b(?:[a-z]{2,8}_(?=[a-z]*[A-Z])[A-Za-z]{8,}|(?=(?:[a-z]{0,3}[A-Z]){4})(?=[A-Z]*[a-z])[A-Za-z]{8,})\b"
    r"|\b(?:January|February|March|April|May|June|July|August|September|October|November|December)\b"
    r"|^[A-ZÀ-Ý][a-zà-ÿ]+(?: [A-ZÀ-Ý][a-zà-ÿ]+)+(?= (?:does not|is|was|has|may|cannot)\b)|"
    r"(?<=[a-z] )[A-ZÀ-Ý][a-zà-ÿ]+(?: [A-ZÀ-Ý][a-zà-ÿ]+)*\b|(?<=[a-z] )[A-Z]{3,}\b"
    r"|(?<=\w )[A-Za-z]+[._-][\w.-]+(?=(?: was| is)? not found| does not exist)|\b[a-f]{8,}\b"
    r"|(?:(?<=found for )|(?<=results for )|(?<=match for )|(?<=matching )|(?<=named ))[^:;]+"
)
_IN_JSON = re.compile(rf"\b(?P<kept>{_CONSTANTS})\b|{_VALUE}")
_IN_TITLE_CASE = r"(?:^|(?<=: ))[A-Z][a-z]+(?: [A-Z][a-z]+)+(?=$|[.:;])"
_IN_ERROR = re.compile(rf"\b(?P<kept>{_CONSTANTS}|{_IN_TITLE_CASE})\b|{_QUOTED}|{_VALUE}|{_NAME}|(?<=\w=)[^\s,;)]+")
# A message often begins with a tool's name. It quotes its evidence, or puts it in brackets or after a colon.
_IN_MESSAGE = re.compile(
    rf"(?P<kept>^(?!\S*\d\d)[A-Za-z_][\w.-]*(?= ))|\".*\"|{_QUOTED}|\((?:[^()]|\([^()]*\))*\)|\{{.*|(?<=: ).*|{_VALUE}"
    r"|(?<![\w.-])[\w.-]+\.[a-z]{1,4}\b"
)
_GAPS = re.compile(rf"{_GAP}(?:[\s,]*{_GAP})+")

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
        pattern, codes = _error_pattern(error), _codes_in(error)
        # Services word one status in many ways, but one that blames the request covers many different faults.
        is_outage = any(code == "429" or re.fullmatch(r"50[234]", code) for code in codes)
        kind = " ".join(codes if is_outage else [*codes, _words_in(_EXCEPTION.sub("", pattern)) or _words_in(pattern)])
        start = f"^{_as_regex(tool)} " if tool else ""
        regex = start + _holding(codes) + rf".*\({_as_regex(pattern)}\)"
        shown = " ".join([f"{failed or 'the run'} failed ({pattern})", *codes])
        return Cause(_id(failed, kind), shown, regex, failed, tool, kind)
    pattern, codes = _message_pattern(_BARE_VALUE.sub(_GAP, message)), _codes_in(message.partition('"')[0])
    regex = f"^{_holding(codes)}{_as_regex(pattern)}(;|$)"
    parts = [message.partition(" ")[0]] if rule in _OF_ONE_CAUSE_A_TOOL else [_words_in(pattern), *codes]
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


def _error_pattern(error: str) -> str:
    """`Order A-17 not found` gives `Order … not found`."""
    if error.startswith("{"):
        return _pattern(error, _IN_JSON)
    return _pattern(_PERSON.sub(rf"\1{_GAP}", error[:_LONGEST]), _IN_ERROR)


def _message_pattern(message: str) -> str:
    """Of its first clause."""
    return _pattern(message, _IN_MESSAGE).partition("; ")[0]


def _codes_in(text: str) -> list[str]:
    """HTTP statuses and error codes, as opposed to ids and amounts."""
    return list(dict.fromkeys(found[found.lastindex or 0] for found in _CODE.finditer(text[:_LONGEST])))


def _words_in(pattern: str) -> str:
    return " ".join(_WORD.findall(pattern.lower()))


def _as_regex(pattern: str) -> str:
    """It matches the texts that have this pattern."""
    parts = (re.sub(r"[][(){}.*+?^$|\\]", r"\\\g<0>", part) for part in pattern.split(_GAP))
    return ".*".join(parts)


def _pattern(text: str, details: re.Pattern[str]) -> str:
    whole = details.sub(lambda found: found["kept"] or _GAP, text[:_LONGEST])
    last = next(islice(_WORD.finditer(whole), _WORDS_KEPT, None), None)
    return _GAPS.sub(_GAP, whole[: last.start()].rstrip() + _GAP if last else whole)


def _holding(codes: Sequence[str]) -> str:
    return "".join(rf"(?=.*\b{code}\b)" for code in codes)


def _id(*parts: str) -> str:
    return hex_digest("\n".join(parts))[:8]
