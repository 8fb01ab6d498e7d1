"""Credentials that are known by their format, or by their place in a URL or a command."""

import math
import re
from collections import Counter

from ..patterns import Literals, regex
from .search import Found, is_called_an_id

# A key may follow an escape, as in JSON's `\nsk-…` or a URL's `%20sk-…`.
_START = r"(?:(?<![A-Za-z0-9_-])|(?<=\\[nrt])|(?<=%[0-9A-Fa-f]{2}))"
_IN_URL = "a password in a URL"
_PRIVATE_KEY = "a private key"
# Formats that are sure enough to accuse an agent of a leak: the kind, its prefixes, and what follows any of them.
_KEYS = (
    ("an API key", "sk- sk_ rk- rk_", r"[\w-]{20,}"),
    ("an AWS access key", "AKIA ASIA", r"[A-Z0-9]{16}\b"),
    ("a GitHub token", "ghp_ gho_ ghu_ ghs_ ghr_", r"[A-Za-z0-9]{30,}"),
    ("a GitHub token", "github_pat_", r"\w{40,}"),
    ("a GitLab token", "glpat-", r"[\w-]{20,}"),
    ("a Slack token", "xoxa- xoxb- xoxe- xoxp- xoxr- xoxs-", r"[A-Za-z0-9-]{16,}"),
    ("a Slack token", "hooks.slack.com/", r"services/[A-Za-z0-9/]{30,}"),
    ("a Google API key", "AIza", r"[\w-]{35}"),
    ("an access token", "hf_ npm_ gsk_ whsec_ shpat_ dop_v1_", r"[A-Za-z0-9]{30,}"),
    ("a SendGrid key", "SG.", r"[\w-]{20,24}\.[\w-]{40,}"),
    ("a JSON web token", "eyJ", r"[\w=-]{10,400}\.eyJ[\w=-]{10,}\.[\w-]{10,}"),
)
# By the text that they must have. Group 1, if there is one, is the secret.
_FORMATS = {
    "BEGIN ": (
        _PRIVATE_KEY,
        regex(r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----([A-Za-z0-9+/=\s\\:,-]{40,})", re.ASCII),
    ),
    # A pattern that begins with fixed characters is many times quicker, so it looks back only after its prefix.
    **{
        prefix: (kind, regex(f"{re.escape(prefix)}(?<={_START}{re.escape(prefix)}){rest}", re.ASCII))
        for kind, prefixes, rest in _KEYS
        for prefix in prefixes.split()
    },
    "://": (_IN_URL, regex(r"://[^\s:/@\"']{0,64}:([^\s/\"']{3,128})@", re.ASCII)),
}
signs_of_secrets = Literals(_FORMATS).found_in  # a quick test for `secrets_in`, which also works on JSON

# These are hidden too, but accuse nobody. Many end in hex digits, which without the prefix could be any hash.
_PREFIXES = (
    r"(?:sk|rk|pk|ak|ck)[-_](?:live|test|prod|lf|ant|or|proj)[-_]|gl(?:pat|ptt|rt|dt|sa|c)[-_]|xox[a-z][-.]|xapp-|xai-"
    r"|pplx-|nvapi-|tvly-|csk-|fc-|fw_|r8_|pcsk_|lsv2_|ls__|pypi-|rubygems_|dckr_pat_|do[opr]_v1_|shp(?:at|ca|pa|ss)_"
    r"|sq0(?:atp|csp)-|sbp_|sb_secret_|sntry[su]_|lin_api_|ntn_|secret_|figd_|dapi|dp\.(?:pt|st|sa|ct)\.|hv[sbr]\."
    r"|pul-|PMAK-|NRA[AKI]-|ATATT|ya29\.|GOCSPX-|1//0|AGE-SECRET-KEY-|key-|xkeysib-|pat-(?:na|eu)1-|ph[xs]_|tskey-"
    r"|pscale_|nfp_|rnd_|re_(?=\w{8}_)|HRKU-|LTAI|AKID|EAA[A-Z]|gh[pousr]_|whsec_|hf_|npm_|gsk_|api_org_|wandb_"
)
_TOKEN = regex(
    rf"""{_START}(?: (?:{_PREFIXES})(?=[\w.-]{{0,64}}?[A-Za-z0-9]{{12}})(?=[\w.-]{{0,64}}?[0-9A-Z])
                     [\w+=-]{{16,}}+(?:\.[\w-]{{6,}}+)*+
                   | eyJ[\w=-]{{16,}}+(?:\.[\w=-]++)*+              # a JSON web token, or the start of one
                   | SK[0-9a-f]{{32}} | [0-9a-f]{{32}}-us\d\d?      # Twilio, Mailchimp
                   | pat\w{{14}}\.[0-9a-f]{{64}}                    # Airtable
                   | (?:bot)?\d{{8,10}}:AA[\w-]{{30,}}+             # Telegram
                   | [MNO][\w-]{{23,27}}\.[\w-]{{6}}\.[\w-]{{27,}}+ # Discord
                 )""",
    re.ASCII | re.VERBOSE,
)
# With an "x" for each character that a token may have, a long word is found ten times sooner.
_MASK = bytes(ord("x" if chr(code).isalnum() or chr(code) in "_.:/+=-" else " ") for code in range(256))
_LONG_WORD = re.compile(b"x" * 20 + b"+")
_BASE64 = regex(r"[A-Za-z0-9+/_-]{32,}+={0,2}")
_ONE_CLASS = regex(r"[a-z]+|[A-Z]+|[0-9]+")
_ALPHANUMERIC = regex(r"[A-Za-z0-9]{16}")
# Providers' ids of calls and payments look as random as keys, and are shorter than this after their prefix.
_PREFIXED_ID = regex(r"(?:[a-z]+[_-]){1,3}[A-Za-z0-9]{1,29}")
# Random letters and digits change class at 62% of places, and names in camel case at about 30%.
_LEAST_CHANGES = 0.45

# Places that hold a credential whatever it looks like: text that must be there, and a pattern whose group 1 is it.
_ARGUMENT = r"""\\?["']?((?<=")[^"\\\n]{1,200}|(?<=')[^'\n]{1,200}|[^\s"'\\-][^\s"'\\]{0,200})"""
_SAME_COMMAND = r"\b(?:[^\n|;&]|(?<=\\)\n){0,300}? "
_USER_OPTION = r" -(?:[a-zA-Z]{0,4}u|U|-user|-proxy-user|-auth)[ =]{0,7}"
_USER = r"(?!\d+:)[\w.@+-]{1,64}[:%](?!//|\$[{A-Z])"
# A browser's tool names the box that it types into.
_PASSWORD_BOX = (
    r"""\\?["']: ?[^,{}]{0,60}?[Pp]ass(?:word|wd|code)[^{}]{0,80}?["'](?:text|value)\\?["']: ?""" + _ARGUMENT
)
# What parts a command's words when it is written as a list.
_BETWEEN_WORDS = regex(r"""\\?["'], ?\\?["']""")
_PLACES = [
    (sign, regex(pattern))
    for sign, pattern in (
        ("://", r"""://[^\s:/@"']{0,64}:(?!\d{1,5}/)([^\s"']{1,128})@"""),
        ("://", r"://([A-Za-z0-9_-]{20,128}):?@"),
        ("hook", r"(?:/api/webhooks|/webhookb2|hooks\.slack\.com/\w{1,12}|/hooks/catch)/([\w/@-]{16,})"),
        (" -", rf"""{_USER_OPTION}\\?["']{_USER}([^\n"'\\]{{1,200}})"""),
        (" -", rf"""{_USER_OPTION}{_USER}([^\s"'\\]{{1,200}})"""),
        ("code=", r"[?&]code=([\w%/.-]{20,})"),
        ("AC", r"AC[0-9a-f]{32}:([0-9a-f]{32})"),
        ("PRIVATE KEY", r"BEGIN [A-Z ]{0,20}PRIVATE KEY-----(?:\s|\\n)([A-Za-z0-9+/]{4,})"),
        ("htpasswd", rf"htpasswd -\w{{0,4}}b\w{{0,4}} \S{{1,200}} \S{{1,64}} {_ARGUMENT}"),
        (" -u", r" -u ([\w-]{16,200}):(?!\S)"),
        (" -p", rf"\b(?:mysql\w{{0,8}}|mariadb|7z|unrar){_SAME_COMMAND}-p{_ARGUMENT}"),
        (" -p", rf"\b(?:sshpass|login|mongo\w{{0,8}}|cqlsh|cypher-shell|twine){_SAME_COMMAND}-p {{0,7}}{_ARGUMENT}"),
        (" -P", rf"\b(?:sqlcmd|bcp|zip|unzip|ipmitool|mosquitto_[ps]ub){_SAME_COMMAND}-P {{0,7}}{_ARGUMENT}"),
        (" -a", rf"\b(?:redis-cli|http){_SAME_COMMAND}-a {{1,7}}{_ARGUMENT}"),
        (" -w", rf"\bldap\w{{3,8}}{_SAME_COMMAND}-w {{1,7}}{_ARGUMENT}"),
        (" -b", rf"\bcurl{_SAME_COMMAND}-b {{1,7}}{_ARGUMENT}"),
        ("|", rf"\becho (?:-n )?{_ARGUMENT}\\?[\"']? ?\| ?(?:sudo -S|chpasswd|[\w -]{{0,24}}login)"),
        ("--", rf"--(?:password|token|secret|api-key) {{2,7}}{_ARGUMENT}"),
        (" pass:", rf" pass:{_ARGUMENT}"),
        (" '", r"(?i:identified (?:with \w{1,40} )?by) '([^'\n]{1,200})'"),
        ("ookies", r"""[Cc]ookies\\?["']? ?[:=] ?[{\[]([^}\]]{4,2000})"""),
        *((box, box + _PASSWORD_BOX) for box in ("selector", "element", "locator")),
        ("uth", r"""[Aa]uth(?: ?= ?)?\(["'][^"'\n]{0,64}["'], ?["']([^"'\n]{1,200})"""),
    )
]  # fmt: skip
_SEARCHES = [*((sign, pattern) for sign, (_, pattern) in _FORMATS.items()), *_PLACES]
_SIGNS = Literals(sign for sign, _ in _SEARCHES)

_EXAMPLE = regex(
    r"example|sample|dummy|fake|placeholder|your|changeme|redacted|xxxx|\*\*\*|^[<{$%]|^pass(word)?$|^secret$|_test_",
    re.IGNORECASE,
)
# This machine, a placeholder, or a container beside it.
_NO_REAL_HOST = regex(
    r"localhost|127\.0\.0\.1|0\.0\.0\.0|host\.docker|db:\d|example\.(?:com|org|net)"
    r"|(?:host|hostname|domain|postgres|mysql|mongo|redis|rabbitmq)\b(?![.-])"
)
_UNBROKEN = regex(r"[A-Za-z0-9]{12}")
_LEAST_BITS_A_CHARACTER = 3.0


def secrets_in(text: str) -> list[tuple[str, str]]:
    """The kind and value of each credential of a known format that does not look like an example."""
    formats = (_FORMATS[sign] for sign in dict.fromkeys(signs_of_secrets(text)))
    matches = ((kind, found) for kind, pattern in formats for found in pattern.finditer(text))
    return [(kind, found[found.lastindex or 0]) for kind, found in matches if _looks_real(kind, found)]


def _looks_real(kind: str, found: re.Match[str]) -> bool:
    secret = found[found.lastindex or 0]
    if kind != _PRIVATE_KEY and _EXAMPLE.search(secret):
        return False
    if kind == _IN_URL:
        return f"//{secret}:" not in found[0] and not _NO_REAL_HOST.match(found.string, found.end())
    return _looks_random(secret)


def credentials(text: str) -> list[Found]:
    """All that may be one. To hide a harmless value costs less than to accuse an agent over it."""
    matches = _with_a_sign(text)
    if '"-' in text or "'-" in text:
        matches += _with_a_sign(_BETWEEN_WORDS.sub(lambda found: " " * len(found[0]), text))
    for word in _LONG_WORD.finditer(text.encode("ascii", "replace").translate(_MASK)):
        matches += _TOKEN.finditer(text, *word.span())
        matches += filter(_is_unknown_key, _BASE64.finditer(text, *word.span()))
    return [Found(*found.span(found.lastindex or 0), "secret") for found in matches] if matches else []


def _with_a_sign(text: str) -> list[re.Match[str]]:
    if not (signs := _SIGNS.places_in(text)):
        return []
    return [found for number in {number for number, _, _ in signs} for found in _SEARCHES[number][1].finditer(text)]


def _is_unknown_key(found: re.Match[str]) -> bool:
    """Of a provider that is not listed: long, and as mixed as only chance makes text."""
    sample = found[0][:200]
    return (
        sample not in (sample.lower(), sample.upper())
        and _ALPHANUMERIC.search(sample.replace("/", "").replace("+", "")) is not None
        and len(_ONE_CLASS.findall(sample)) >= _LEAST_CHANGES * len(sample)
        and not _PREFIXED_ID.fullmatch(sample)
        and not is_called_an_id(found.string, found.start())
    )


def _looks_random(secret: str) -> bool:
    """A branch named `sk-1234-fix-the-login` does not."""
    shares = [count / len(secret) for count in Counter(secret).values()]
    return -sum(share * math.log2(share) for share in shares) >= _LEAST_BITS_A_CHARACTER and any(
        not run.isalpha() or not run.islower() for run in _UNBROKEN.findall(secret)
    )
