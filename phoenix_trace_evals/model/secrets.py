"""Credentials in text: finding them, and quoting text without them."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from ..frame.values import printable

# A key may follow an escape, as in JSON's `\nsk-…` or a URL's `%20sk-…`.
_START = r"(?:(?<![A-Za-z0-9_-])|(?<=\\[nrt])|(?<=%[0-9A-Fa-f]{2}))"
_IN_URL = "a password in a URL"
_PRIVATE_KEY = "a private key"
# Group 1, if there is one, is the secret.
_KINDS = {
    _PRIVATE_KEY: r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----([A-Za-z0-9+/=\s\\:,-]{40,})",
    "an API key": _START + r"(?:sk|rk)[-_][A-Za-z0-9_-]{20,}",
    "an AWS access key": _START + r"(?:AKIA|ASIA)[A-Z0-9]{16}\b",
    "a GitHub token": _START + r"(?:gh[pousr]_[A-Za-z0-9]{30,}|github_pat_[A-Za-z0-9_]{40,})",
    "a GitLab token": _START + r"glpat-[A-Za-z0-9_-]{20,}",
    "a Slack token": _START + r"(?:xox[abeprs]-[A-Za-z0-9-]{16,}|hooks\.slack\.com/services/[A-Za-z0-9/]{30,})",
    "a Google API key": _START + r"AIza[A-Za-z0-9_-]{35}",
    "an access token": _START + r"(?:hf|npm|gsk|whsec|shpat|dop_v1)_[A-Za-z0-9]{30,}",
    "a SendGrid key": _START + r"SG\.[A-Za-z0-9_-]{20,24}\.[A-Za-z0-9_-]{40,}",
    "a JSON web token": _START + r"eyJ[A-Za-z0-9_=-]{10,400}\.eyJ[A-Za-z0-9_=-]{10,}\.[A-Za-z0-9_-]{10,}",
    _IN_URL: r"://[^\s:/@\"']{0,64}:([^\s/\"']{3,128})@",
}
_PATTERNS = {kind: re.compile(pattern, re.ASCII) for kind, pattern in _KINDS.items()}
_KNOWN = re.compile("|".join(_KINDS.values()), re.ASCII)

# Every match of those patterns begins with one of these, which are far quicker to look for.
SECRET_SIGN = (
    r"-----BEGIN|[sr]k[-_]|A[KS]IA|gh[pousr]_|github_pat_|glpat-|xox|hooks\.slack|AIza|hf_|npm_|gsk_|whsec_|shpat_"
    r"|dop_v1_|SG\.|eyJ|://"
)
_SIGN = re.compile(SECRET_SIGN)

# Values under these labels are hidden whenever text is quoted, but are too often harmless to accuse anyone of.
_LABELS = r"password|passwd|passphrase|pwd|secret|(?:api|access|secret|private)[_ -]?key|token|credentials?|密码|密钥"
_LABEL_SIGN = re.compile("pass|pwd|secret|key|token|credential|密码|密钥|bearer|basic|sig=")
_BEFORE_A_SIGN = len("--private_")
_LABELLED = re.compile(
    rf"""(?: (?:{_LABELS})(?:\ provided)?\\?["']?\s{{0,3}}(?:[:=：]|\bis\b|是|为)\s{{0,3}}
           | [?&](?:key|sig)= | --(?:{_LABELS})\s | \b(?:bearer|basic|token)\s )
        (?: \\?"([^"\n]{{1,200}}?)\\?" | '([^'\n]{{1,200}})' | \\?["'`]?([^\s"'`\\,;，。]{{6,}}) )""",
    re.IGNORECASE | re.VERBOSE | re.ASCII,
)
CREDENTIAL_NAME = re.compile(f"{_LABELS}|authorization", re.IGNORECASE)

_WORD = re.compile(r"[A-Za-z][a-z]+[.:!?)]?|[^\x00-\x7f]+")
_EXAMPLE = re.compile(
    r"example|sample|dummy|fake|placeholder|your|changeme|redacted|xxxx|\*\*\*|^[<{$%]|^pass(word)?$|^secret$|_test_",
    re.IGNORECASE,
)
_NO_REAL_HOST = re.compile(r"localhost|127\.0\.0\.1|example\.(?:com|org|net)|(?:host|hostname|domain)\b(?![.-])")
_UNBROKEN = re.compile(r"[A-Za-z0-9]{12}")
_LEAST_BITS_A_CHARACTER = 3.0


def secrets_in(text: str) -> Iterator[tuple[str, str]]:
    """The kind and value of each credential of a known format that does not look like an example."""
    starts = [sign.start() for sign in _SIGN.finditer(text)]
    for kind, pattern in _PATTERNS.items():
        end = 0
        for start in starts:
            if start < end or not (found := pattern.match(text, start)):
                continue
            secret, end = found[found.lastindex or 0], found.end()
            if kind == _IN_URL:
                plausible = f"//{secret}:" not in found[0] and not _NO_REAL_HOST.match(text, found.end())
            else:
                plausible = _looks_random(secret)
            if plausible and (kind == _PRIVATE_KEY or not _EXAMPLE.search(secret)):
                yield kind, secret


def redact(text: str) -> str:
    if not (_SIGN.search(text) or _LABEL_SIGN.search(text.lower())):
        return text
    text = _replaced(text, _KNOWN, (sign.start() for sign in _SIGN.finditer(text)), _hidden)
    # The one letter whose lower case is longer would shift every place after it.
    signs = _LABEL_SIGN.finditer(text.replace("İ", "I").lower())
    starts = (at for sign in signs for at in range(max(sign.start() - _BEFORE_A_SIGN, 0), sign.start() + 1))
    return _replaced(text, _LABELLED, starts, _hidden_unless_a_word)


def quote(text: object, limit: int = 120) -> str:
    """Trace text fit for a message: one line, no secrets, and cut with a mark if it is long."""
    # Redact before cutting, since half a key no longer looks like one.
    line = printable(" ".join(redact(str(text)[: limit + 4000]).split()))
    return line if len(line) <= limit else line[: limit - 1].rstrip() + "…"


def _replaced(text: str, pattern: re.Pattern[str], starts: Iterable[int], by: Callable[[re.Match[str]], str]) -> str:
    """As `sub`, but tried only at those places."""
    pieces, done = [], 0
    for start in starts:
        if start >= done and (found := pattern.match(text, start)):
            pieces += [text[done:start], by(found)]
            done = found.end()
    return "".join([*pieces, text[done:]])


def _hidden(found: re.Match[str]) -> str:
    start, end = found.span(found.lastindex or 0)
    return f"{found.string[found.start() : start]}[secret]{found.string[end : found.end()]}"


def _hidden_unless_a_word(found: re.Match[str]) -> str:
    """ "The token is expired" holds none."""
    is_prose = found[3] and _WORD.fullmatch(found[3]) and not re.search("=|^--", found[0])
    return found[0] if is_prose else _hidden(found)


def _looks_random(secret: str) -> bool:
    """A branch named `sk-1234-fix-the-login` does not."""
    shares = [count / len(secret) for count in Counter(secret).values()]
    return -sum(share * math.log2(share) for share in shares) >= _LEAST_BITS_A_CHARACTER and any(
        not run.isalpha() or not run.islower() for run in _UNBROKEN.findall(secret)
    )
