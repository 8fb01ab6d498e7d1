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
from ...patterns import regex
from ...values import hex_digest

_GAP = "…"  # stands for a detail, and also ends a text that was cut short

# Texts are cut at a fixed length, so where they end depends on their details. Only their start is compared.
_WORDS_KEPT = 12
_LONGEST = 400
_WORD = regex(r"[^\W\u2e80-\ud7ff]+|[\u2e80-\ud7ff]")

_REASONS = {status.value: status.phrase for status in HTTPStatus if status >= HTTPStatus.BAD_REQUEST}
_OUTAGES = {"429", "502", "503", "504"}
_STATUS = "|".join(map(str, _REASONS))
_BEFORE_STATUS = (
    r"https?(?:/[\d.]+)?|status(?:_?code)?|code|\w*error|response|upstream|api|gateway|server|service"
    r"|returned|with|got|gave|received|answered|responded|replied"
)
_UNIT = r"(?! ?(?:m?s|sec|min|[kmg]?b\b|bytes|tokens|items|rows|characters|[%€$]))"
# A number that says what kind of error it is.
_CODE = regex(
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
_PERSON = regex(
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
_IN_JSON = regex(rf"\b(?P<kept>{_CONSTANTS})\b|{_VALUE}")
_IN_TITLE_CASE = r"(?:^|(?<=: ))[A-Z][a-z]+(?: [A-Z][a-z]+)+(?=$|[.:;])"
_IN_ERROR = regex(rf"\b(?P<kept>{_CONSTANTS}|{_IN_TITLE_CASE})\b|{_QUOTED}|{_VALUE}|{_NAME}|(?<=\w=)[^\s,;)]+")
# A message often begins with a tool's name. It quotes its evidence, or puts it in brackets or after a colon.
_IN_MESSAGE = regex(
    rf"(?P<kept>^(?!\S*\d\d)[A-Za-z_][\w.-]*(?= ))|\".*\"|{_QUOTED}|\((?:[^()]|\([^()]*\))*\)|\{{.*|(?<=: ).*|{_VALUE}"
    r"|(?<![\w.-])[\w.-]+\.[a-z]{1,4}\b"
)
_GAPS = regex(rf"{_GAP}(?:[\s,]*{_GAP})+")

# How rules tell of a call that failed. An error may hold brackets, so it ends where the rule's own words go on.
# The redactor may take the closing bracket for part of a secret.
_FAILURE = regex(
    r"(?:the call to .{1,120}?|the LLM call|(?P<tool>[^\s`][^(\"`]{0,120}?)) "
    r"(?:failed(?: \d+ times(?: in a row)?)?|refused|found nothing|reported a failure) "
    r"\((?P<error>.{0,400}?)(?:\)|(?<=\]))(?=$|; | and (?:never|was not) |, yet |, and )"
)
_RUN_FAILURE = regex(r"the run ended with no answer \((?P<error>.*)\)$")
_EXCEPTION = regex(r"^[\w.]*(?:Error|Exception): ")  # which only some instrumentors record
# Of the messages that begin with a tool's name, those that go on to a bare value.
_BARE_VALUE = regex(r"(?<= was given ).*(?=, which appears)")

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
    error: str = ""  # its kind, if the finding tells of one
    is_failed_call: bool = False  # of a tool or of the model
    tool: str = ""


def causes(findings: Sequence[Finding]) -> list[Cause]:
    """For each of one trace's findings, the cause of the incident that it is part of."""
    sources: dict[tuple[str, str], Finding] = {}  # failures by their error and their span, and all by rule and tool
    for finding in sorted(findings, key=lambda finding: (finding.rule, finding.message), reverse=True):
        if (cause := cause_of(finding)).is_failed_call:
            sources["error", cause.error] = sources["span", finding.span_id] = finding
        sources |= {(finding.rule, tool): finding for tool in ("", *_tools(finding))}
    return [cause_of(_source(finding, sources)) for finding in findings]


def cause_of(finding: Finding) -> Cause:
    """The cause that a finding has by itself, whatever else its trace has."""
    return _cause(finding.rule, finding.message)


@lru_cache(maxsize=2**16)
def _cause(rule: str, message: str) -> Cause:
    if rule not in _OF_ONE_CAUSE:
        if failure := _FAILURE.match(message):
            return _cause_of_error(failure["error"], failure["tool"] or "", is_failed_call=True)
        if failure := _RUN_FAILURE.match(message):
            return _cause_of_error(failure["error"], "", is_failed_call=False)
    pattern = _pattern(_BARE_VALUE.sub(_GAP, message), _IN_MESSAGE).partition("; ")[0]  # of its first clause
    codes = _codes_in(message.partition('"')[0])
    if rule in _OF_ONE_CAUSE:
        cause_id = _id(rule)
    elif rule in _OF_ONE_CAUSE_A_TOOL:
        cause_id = _id(rule, message.partition(" ")[0])
    else:
        cause_id = _id(rule, _words_in(pattern), *codes)
    return Cause(cause_id, " ".join([pattern, *codes]), f"^{_lookaheads_for(codes)}{_as_regex(pattern)}(;|$)")


def _cause_of_error(error: str, tool: str, *, is_failed_call: bool) -> Cause:
    """The same whichever rule tells of it. A failed call with no tool is the model's."""
    pattern, codes = _error_pattern(error), _codes_in(error)
    words = _words_in(_EXCEPTION.sub("", pattern)) or _words_in(pattern)
    # Services word an outage in many ways, but a status that blames the request covers many different faults.
    kind = " ".join([*codes, words] if _OUTAGES.isdisjoint(codes) else codes)
    caller = (tool or "the model") if is_failed_call else ""
    shown = " ".join([f"{caller or 'the run'} failed ({pattern})", *codes])
    start = f"^{_as_regex(tool)} " if tool else ""
    suppression = rf"{start}{_lookaheads_for(codes)}.*\({_as_regex(pattern)}\)"
    return Cause(_id(caller, kind), shown, suppression, kind, is_failed_call, tool)


def _source(finding: Finding, sources: Mapping[tuple[str, str], Finding]) -> Finding:
    """The finding that this one is a consequence of, or else itself."""
    cause = cause_of(finding)
    if cause.is_failed_call:
        return finding
    keys = [key for key in sources if key[0] == "error" and cause.error in key[1]] if cause.error else []
    keys += [("span", finding.span_id)] if finding.rule in _WITH_A_FAILURE else []
    keys += [(rule, tool) for rule in _OF_THE_SAME_TOOL.get(finding.rule, ()) for tool in _tools(finding)]
    keys += [(rule, "") for rule in _IN_THE_SAME_TRACE.get(finding.rule, ())]
    return next((_source(sources[key], sources) for key in keys if key in sources), finding)


def _tools(finding: Finding) -> list[str]:
    """The tool that its message begins with, or each of a cycle."""
    return [part.partition(" ")[0] for part in finding.message.split(" → ")]


def _error_pattern(error: str) -> str:
    """`Order A-17 not found` gives `Order … not found`."""
    if error.startswith("{"):
        return _pattern(error, _IN_JSON)
    return _pattern(_PERSON.sub(rf"\1{_GAP}", error[:_LONGEST]), _IN_ERROR)


def _codes_in(text: str) -> list[str]:
    """HTTP statuses and error codes, as opposed to ids and amounts."""
    return list(dict.fromkeys(match[match.lastindex or 0] for match in _CODE.finditer(text[:_LONGEST])))


def _words_in(pattern: str) -> str:
    return " ".join(_WORD.findall(pattern.lower()))


def _as_regex(pattern: str) -> str:
    """A regular expression for the texts that have this pattern. `re.escape` would make it hard to read."""
    parts = (re.sub(r"[][(){}.*+?^$|\\]", r"\\\g<0>", part) for part in pattern.split(_GAP))
    return ".*".join(parts)


def _pattern(text: str, details: re.Pattern[str]) -> str:
    """The first words of the text, with a gap for each detail."""
    whole = details.sub(lambda match: match["kept"] or _GAP, text[:_LONGEST])
    last = next(islice(_WORD.finditer(whole), _WORDS_KEPT, None), None)
    return _GAPS.sub(_GAP, whole[: last.start()].rstrip() + _GAP if last else whole)


def _lookaheads_for(codes: Sequence[str]) -> str:
    return "".join(rf"(?=.*\b{code}\b)" for code in codes)


def _id(*parts: str) -> str:
    return hex_digest("\n".join(parts))[:8]
