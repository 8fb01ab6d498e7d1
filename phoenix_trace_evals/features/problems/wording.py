"""What is left of a message, or of an error, once the details of one occurrence are taken out."""

import errno
import re
from http import HTTPStatus
from itertools import islice

GAP = "…"  # stands for a detail, and also ends a text that was cut short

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
_GAPS = re.compile(rf"{GAP}(?:[\s,]*{GAP})+")


def error_pattern(error: str) -> str:
    """`Order A-17 not found` gives `Order … not found`."""
    if error.startswith("{"):
        return _pattern(error, _IN_JSON)
    return _pattern(_PERSON.sub(rf"\1{GAP}", error[:_LONGEST]), _IN_ERROR)


def message_pattern(message: str) -> str:
    """Of its first clause."""
    return _pattern(message, _IN_MESSAGE).partition("; ")[0]


def codes_in(text: str) -> list[str]:
    """HTTP statuses and error codes, as opposed to ids and amounts."""
    return list(dict.fromkeys(found[found.lastindex or 0] for found in _CODE.finditer(text[:_LONGEST])))


def words_in(pattern: str) -> str:
    return " ".join(_WORD.findall(pattern.lower()))


def as_regex(pattern: str) -> str:
    """It matches the texts that have this pattern."""
    parts = (re.sub(r"[][(){}.*+?^$|\\]", r"\\\g<0>", part) for part in pattern.split(GAP))
    return ".*".join(parts)


def _pattern(text: str, details: re.Pattern[str]) -> str:
    whole = details.sub(lambda found: found["kept"] or GAP, text[:_LONGEST])
    last = next(islice(_WORD.finditer(whole), _WORDS_KEPT, None), None)
    return _GAPS.sub(GAP, whole[: last.start()].rstrip() + GAP if last else whole)
