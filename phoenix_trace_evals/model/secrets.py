"""Credentials in text: finding them, and quoting text without them."""

import math
import re
from collections import Counter
from collections.abc import Iterator

from ..frame.values import printable

# Group 1, if there is one, is the secret.
_KINDS = {
    "a private key": r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----([A-Za-z0-9+/=\s\\:,-]{40,})",
    "an API key": r"\b(?:sk|rk)[-_][A-Za-z0-9_-]{20,}",
    "an AWS access key": r"\b(?:AKIA|ASIA)[A-Z0-9]{16}\b",
    "a GitHub token": r"\b(?:gh[pousr]_[A-Za-z0-9]{30,}|github_pat_[A-Za-z0-9_]{40,})",
    "a GitLab token": r"\bglpat-[A-Za-z0-9_-]{20,}",
    "a Slack token": r"\bxox[abeprs]-[A-Za-z0-9-]{16,}|hooks\.slack\.com/services/[A-Za-z0-9/]{30,}",
    "a Google API key": r"\bAIza[A-Za-z0-9_-]{35}",
    "an access token": r"\b(?:hf|npm|gsk|whsec|shpat|dop_v1)_[A-Za-z0-9]{30,}",
    "a SendGrid key": r"\bSG\.[A-Za-z0-9_-]{20,24}\.[A-Za-z0-9_-]{40,}",
    "a JSON web token": r"\beyJ[A-Za-z0-9_=-]{10,400}\.eyJ[A-Za-z0-9_=-]{10,}\.[A-Za-z0-9_-]{10,}",
    "a password in a URL": r"://[^\s:/@\"']{0,64}:([^\s/@\"']{3,128})@",
}
# These are hidden whenever text is quoted, but are too often harmless to accuse anyone of.
_LABELLED = (
    r"(?i:(?:password|passwd|passphrase|pwd|secret|secret[_ -]?(?:access[_ -]?)?key|api[_ -]?key|access[_ -]?key|token"
    r"|密码|密钥)\\?[\"']?\s{0,3}(?:[:=：]|\bis\b|是|为)\s{0,3}\\?[\"'`]?|\b(?:bearer|basic)\s)([^\s\"'`\\,;，。]{6,})"
)
_WORD = re.compile(r"[A-Za-z]+[.!?)]?|[^\x00-\x7f]+")
_EXAMPLE = re.compile(
    r"example|sample|dummy|fake|placeholder|your|changeme|redacted|xxxx|\*\*\*|[<{$%]|^pass(word)?$|^secret$|_test_",
    re.IGNORECASE,
)
_PATTERNS = {kind: re.compile(pattern, re.ASCII) for kind, pattern in _KINDS.items()}
_HIDDEN = re.compile("|".join([*_KINDS.values(), _LABELLED]), re.ASCII)
_LEAST_BITS_A_CHARACTER = 3.0

# Every match of the patterns holds one of these, which are far quicker to look for.
SECRET_SIGN = (
    r"-----BEGIN|[sr]k[-_]|A[KS]IA|gh[pousr]_|github_pat_|glpat-|xox|hooks\.slack|AIza|hf_|npm_|gsk_|whsec_|shpat_"
    r"|dop_v1_|SG\.|eyJ|://"
)
_SIGN = re.compile(SECRET_SIGN)
_LABEL = re.compile("pass|pwd|secret|key|token|密码|密钥|bearer|basic")


def secrets_in(text: str) -> Iterator[tuple[str, str]]:
    """The kind and value of each credential of a known format that does not look like an example."""
    for kind, pattern in _PATTERNS.items():
        for found in pattern.finditer(text):
            secret = found[found.lastindex or 0]
            in_url = kind == "a password in a URL"
            plausible = not text.startswith("example.", found.end()) if in_url else _looks_random(secret)
            if plausible and (kind == "a private key" or not _EXAMPLE.search(secret)):
                yield kind, secret


def redact(text: str) -> str:
    return _HIDDEN.sub(_hide, text) if _SIGN.search(text) or _LABEL.search(text.lower()) else text


def quote(text: object, limit: int = 120) -> str:
    """Trace text fit for a message: one line, no secrets, and cut with a mark if it is long."""
    # Redact before cutting, since half a key no longer looks like one.
    line = printable(" ".join(redact(str(text)[: limit + 4000]).split()))
    return line if len(line) <= limit else line[: limit - 1].rstrip() + "…"


def _hide(found: re.Match[str]) -> str:
    group = found.lastindex or 0
    if group == _HIDDEN.groups and _WORD.fullmatch(found[group]) and not re.search("[=\"']", found[0]):
        return found[0]  # "the token is expired"
    return found.string[found.start() : found.start(group)] + "[secret]" + found.string[found.end(group) : found.end()]


def _looks_random(secret: str) -> bool:
    shares = [count / len(secret) for count in Counter(secret).values()]
    bits = -sum(share * math.log2(share) for share in shares)
    return bits >= _LEAST_BITS_A_CHARACTER and not re.fullmatch(r"[a-z]+([-_][a-z]+[0-9]?)+", secret)
