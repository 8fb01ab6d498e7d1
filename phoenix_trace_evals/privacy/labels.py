"""Values that only a label gives away: in prose, a field, a variable, a header, a URL's query or an option."""

import re
import tomllib
from functools import cache, lru_cache
from importlib.resources import files
from itertools import product

from ..patterns import Literals, regex
from .search import Found, is_called_an_id

_SECRETS = ("password", "phrase", "token", "key", "header", "code", "any code")
_UNACCENTED = dict(zip("áàâãäçéèêëíìîïñóòôõöúùûüё", "aaaaaceeeeiiiinooooouuuuе", strict=True))
_ACCENTED = regex(f"[{''.join(_UNACCENTED)}]")
_ESCAPES = ("\\n", "\\t")

_MONTH = r"[^\W\d]{3,10}\.?"
_DAY = r"\d\d?(?:st|nd|rd|th|er|º|\.)?"
# The values of these kinds have a shape, so more words may stand between them and their label.
_SHAPES = {
    "code": r"(?:\d{3,4}[ -]\d{3,4}|\d(?:[ -]\d){3,7}|(?=[a-z-]{0,9}\d)[a-z\d]{3,10}(?:-[a-z\d]{3,8}){0,3})",
    "any code": r"\d{3} ?\d{3}",
    "id": r"(?!\d{4}-\d\d-\d\d\b)(?=(?:[a-z ./-]{0,7}\d){4})(?!\d{1,6}\.\d\d(?![.\d]))(?=[a-z\d ./-]{6})"
    r"(?:[a-z]{1,2}[ -])?[a-z]{0,7}\d[a-z\d]{0,19}"
    r"(?:(?:[./-]|[ ](?:№ ?|номер )?(?=\d))[a-z\d]{1,12}){0,7}",
    "account": r"(?=(?:[a-z -]{0,6}\d){6})[a-z]{0,2}\d[a-z\d]{1,32}"
    r"(?:[ -](?=[a-z]{0,3}\d|[a-z]{4} \d)[a-z\d]{1,12}){0,8}",
    "card": r"\d(?:[ -]?\d){11,18}",
    "phone": r"[+(]{0,2}\d(?:[ ./()-]{0,3}\d){6,14}",
    "birth date": rf"(?:\d{{1,4}} ?[./年년-] ?(?:\d\d?|{_MONTH}) ?[./月월-] ?\d{{1,4}}(?:[日일]|t[\d:.]{{5,12}}z?)?"
    r"""|(?:year|month|day)(?:[\\"' :,]{1,12}(?:\d{1,4}|year|month|day)){1,5}"""
    rf"|\d{{8}}|(?:the )?{_DAY} ?(?:of |de )?{_MONTH},? ?(?:del? )?\d{{4}}|{_MONTH} (?:the )?{_DAY},? \d{{4}})",
}
_WORD_EDGE = r"(?!(?<=[a-z])[a-z])"
_IT = "(?:[,.] (?:it|that) ?)"
_END_OF_VALUE = r"(?![a-z\d]|[.,]\d)"
_PUNCTUATION = r"""(?:\\[nrt]|[\s\\"'`*_:=#№>({\[|?-]|\.(?<=[a-z]\.)(?<![a-z]{4}\.))"""
# As in `{"name": "DB_PASSWORD", "value": …}`.
_VALUE_FIELD = r"""\\?["']?,?\s{1,12}\\?["']?value|\\?",\\?"value"""
_SECRET = (
    r"""(?: (?P<escape>\\{0,7})"(?P<double>[^"\n][^\n]{0,200}?)(?:(?<!\\)(?P=escape)"|\Z)"""
    r"""  | '(?P<single>[^'\n]{1,200})(?:'|\Z)"""
    r"""  | [\\"'`*]{0,2}(?P<bare>[^\s"'`\\,;<>()\[\]{}=:\u2e80-\ud7ff]"""
    r"""(?:[^\s"'`\\,;<&\u2e80-\ud7ff]|[,;&<](?![\w-]{1,30}=|[\s/"']|$)){2,}+) )"""
)
_HEADER = regex(
    r"""\\?["'\]]{0,2}(?:\s{0,3}[:=]\s{0,3}|,\ ?(?=["'])|\ (?=\\?["']|[\w.-]{1,64}=))\\?["']?
        (?: (?:bearer|basic|token|digest|bot|apikey)\ ([^\s"'\\]{4,}+)
          | ([\w.-]{1,64}=(?:\\?"[^\s";]{1,200}"|[^\s"'\\;]*+)(?:;\ ?[\w.-]{1,64}=[^\s"'\\;]*+)*+)
          | ((?=[^\s"'\\]{0,40}\d)[^\s"'\\]{8,}+) )""",
    re.VERBOSE,
)
_CODE_FIRST = regex(r"(?<![\w#-])(\d{3} \d{3}|\d{4,8}) (?:is|as|es|e|est|ist|-) (?:[^\W\d]{1,12} ){1,3}\Z")
_SOURCE_CODE = regex(
    r"\$[{(]|\$[A-Z_]+$|%\(|\{\{|[A-Za-z_.]+[(\[](?:$|[)a-z_])|(?:self|this|os|process|args)\.|\*+$|\["
    r"|/(?:home|Users|tmp|var|app|work|usr|root)\b|[A-Za-z]+(?:Error|Exception)$"
)
_WORD = regex(r"[^\W\d_]+(?:['-][^\W\d_]+)?")
_PARTICIPLE = regex(r"ed$|ing$|ly$|[ai]d[oa]$")
_END_OF_CLAUSE = regex(r"""[ \t]{0,3}(?:$|[\r\n,.;!"'`)<]|\\n|(?:and|y|e|et|und|и) )""")
_LIKE_A_KEY = regex(r"(?=[A-Za-z]{0,15}\d)(?=\d{0,15}[A-Za-z])[A-Za-z0-9+/%]{12}")
_USER_BEFORE = regex(r"(?:user|username|login):? \S{1,40}(?: and)? \Z")
_WORD_BEFORE = regex(r"([a-z0-9]{1,20})[_-]\Z")
_ABOUT_AN_ID = regex(r"order|booking|invoice|ticket|amount|fee|cost|price|total|error|status|limit|length|attempt")


class _Labels:
    """The word lists, compiled."""

    def __init__(self) -> None:
        table = tomllib.loads(files(__package__).joinpath("labels.toml").read_text(encoding="utf-8"))
        labels, words = ({key: re.split(r",\s+", text) for key, text in table[part].items()} for part in table)
        self.kinds = {one: kind for kind, listed in labels.items() for label in listed for one in _spellings(label)}
        self.search = Literals(self.kinds)
        self.states, self.harmless = set(words["state"]), set(words["harmless"])
        number, link = _any_of(words["number"]), f"{_WORD_EDGE}{_any_of(words['link'])}{_WORD_EDGE}"
        self.rest_of_field = regex(rf"[а-я]{{0,3}}(?:[ _.-]?{number}){{0,2}}[ _-]?\d?")
        self.link = regex(rf"(?:{link}|[:=])")
        beside = rf"[а-я]{{0,3}}(?:{_VALUE_FIELD}|{_PUNCTUATION}|{number}|{link}){{0,16}}"
        # As in "the PIN for my debit card is" and "my passport number, it's".
        apart = rf"(?P<apart>[^\d\n.,;!。、:=\[\"]{{1,40}}?{_IT}?|{_IT})"
        apart += rf"{self.link.pattern}{_PUNCTUATION}{{0,6}}?"
        self.shaped = {
            kind: regex(rf"(?:{beside}|{apart})(?<![a-z\d])(?P<value>{shape}){_END_OF_VALUE}")
            for kind, shape in _SHAPES.items()
        }
        self.phrase = regex(rf" ?{self.link.pattern}:? ?((?:[^\W\d]{{1,20}} ){{2,23}}[^\W\d]{{1,20}})(?!\w)")
        self.secret = regex(
            rf"""[а-я]{{0,3}}(?:[_-]?{number}|_?\d)?(?:{_VALUE_FIELD})?
                 (?: [\\"'\]*]{{0,9}}[ \t]{{0,3}}(?P<sign>=>|:=|=(?!=)|:|(?<!\ )>(?!\s)|(?<=\ )-(?=\ ))
                     (?:\*\*)?\s{{0,3}}
                   | (?P<apart>\ (?:for|of|on|to|de|do|da|du|del|di|para|pour|fur|per|от|для)\ [^\n,;:=]{{1,40}}?)??
                     [ ]?(?P<link>{link}|:)(?:\ now)?:?[ ]?
                   | [ \t]{{1,3}} | (?<=[\u2e80-\ud7ff]) ) {_SECRET}""",
            re.VERBOSE,
        )


_labels = cache(_Labels)


def _spellings(label: str) -> list[str]:
    first, *rest = label.split(" ")
    return list(map("".join, product([first], *((f" {word}", f"_{word}", f"-{word}", word) for word in rest))))


def _any_of(words: list[str]) -> str:
    """A pattern for the longest of them."""
    return f"(?:{'|'.join(map(re.escape, sorted(words, reverse=True)))})"


def labelled_values(text: str) -> list[Found]:
    lower = _lower(text)
    values: list[Found] = []
    for kind, start, end in _labels_in(text, lower):
        if values and start < values[-1].end:
            continue
        if kind in _SHAPES:
            place = _shaped(kind, lower, start, end)
        elif kind == "header":
            place = found.span(found.lastindex or 0) if (found := _HEADER.match(lower, end)) else None
        elif kind == "phrase" and (found := _labels().phrase.match(lower, end)):
            place = found.span(1)
        else:
            place = _secret("password" if kind == "phrase" else kind, text, lower, start, end)
        if place:
            values.append(Found(*place, "secret" if kind in _SECRETS else kind))
    return values


@lru_cache(maxsize=4096)
def kind_of_field(name: str) -> str | None:
    """What a field of this name holds, if it is private: `secret` for `db_password`, and None for `token_count`."""
    lower = _lower(name)
    for kind, start, end in _labels_in(name, lower):
        if _labels().rest_of_field.fullmatch(lower, end) and (kind != "key" or _ends_a_variable(name, lower, start)):
            return "secret" if kind in _SECRETS else kind
    return None


def _lower(text: str) -> str:
    """Of the same length: `İ` is the one letter whose lower case is longer."""
    if text.isascii():
        return text.lower()
    return _ACCENTED.sub(lambda found: _UNACCENTED[found[0]], text.replace("İ", "I").lower())


def _labels_in(text: str, lower: str) -> list[tuple[str, int, int]]:
    """Those that are whole words, or whole parts of a name. German, Russian and Asian words run on."""
    if not (places := _labels().search.places_in(lower)):
        return []
    found, done = [], 0
    for start, end in sorted({start: end for _, start, end in places}.items()):  # the longest at each place
        begins = _is_boundary(text, start) or end - start >= len("password") or text[start - 2 : start] in _ESCAPES
        if not begins or start < done:
            continue
        label = lower[start:end]
        if _is_boundary(text, end) or not label.isascii() or lower.startswith(("nummer", "number", "code"), end):
            found.append((_labels().kinds[label], start, end))
            done = end
    return found


def _is_boundary(text: str, at: int) -> bool:
    before, after = text[at - 1 : at], text[at : at + 1]
    if not (before.isalpha() and after.isalpha()) or before >= "\u2e80" or after >= "\u2e80":
        return True
    return after.isupper() and (before.islower() or text[at + 1 : at + 2].islower())


def _shaped(kind: str, lower: str, start: int, end: int) -> tuple[int, int] | None:
    found = _labels().shaped[kind].match(lower, end)
    between = found["apart"] if found else ""  # words that may make it another number
    if found and not (between and (_ABOUT_AN_ID.search(between) or is_called_an_id(lower, found.start("value")))):
        return found.span("value")
    before = _CODE_FIRST.search(lower, max(start - 60, 0), start) if kind == "code" else None
    return before.span(1) if before else None


def _secret(kind: str, text: str, lower: str, start: int, end: int) -> tuple[int, int] | None:
    found = _labels().secret.match(lower, end)
    if not found:
        return None
    first, last = found.span(found.lastgroup or 0)
    value = _without_punctuation(text[first:last], found["sign"]) if found["bare"] else text[first:last]
    last = first + len(value)
    if not value or _SOURCE_CODE.match(value) or lower[first:last] in _labels().states:
        return None
    is_assigned = _is_assigned(found, value, start)
    if kind == "key" and not (found["sign"] and _ends_a_variable(text, lower, start)):
        is_secret = _is_common_word_for_secret(lower, start, value, is_assigned=is_assigned)
    elif is_assigned or kind == "key":
        is_secret = kind == "password" or len(value) >= 6 or not value.isdigit()
    elif found["sign"] or found["link"]:
        is_secret = _is_secret_in_prose(kind, found, value, last)
    else:
        is_secret = _is_mixed(value, 8) if kind == "token" else _is_password_by_itself(found, value, start)
    return (first, last) if is_secret else None


def _without_punctuation(value: str, sign: str | None) -> str:
    """An unquoted value may run into the end of its sentence. A password may itself end in `!` or `>`."""
    if sign == "=":
        return value.rstrip(".:?)]}>*")
    return value.rstrip(".:?)]}>*!" if value[:-1].isalpha() else ".:?)]}*")


def _is_assigned(found: re.Match[str], value: str, start: int) -> bool:
    """As in `token=x`, `token: "x"` and `--token x`."""
    if found["sign"] in ("=", "=>", ":=", ">") or (found["sign"] and not found["bare"]):
        return True
    word_so_far = found.string[max(start - 20, 0) : start].rpartition(" ")[2]
    return "--" in word_so_far and not value.startswith("-")


def _is_secret_in_prose(kind: str, found: re.Match[str], value: str, last: int) -> bool:
    """After "password is" or "password:", a plain word may only say something of it, as "expired" does."""
    if found["bare"] and _WORD.fullmatch(value) and value[1:].islower():
        if len(value) < 6 or _PARTICIPLE.search(value) or not _END_OF_CLAUSE.match(found.string, last):
            return False
        return kind == "password" or (bool(found["sign"]) and len(value) >= 8)
    return len(value) >= (4 if kind == "password" else 6) and not (found["apart"] and "@" in value)


def _is_password_by_itself(found: re.Match[str], value: str, start: int) -> bool:
    """With only a space after the label, a plain word is one only in "user bo, password letmein"."""
    if not found["bare"] or _is_mixed(value, 6) or (value.isdigit() and len(value) >= 4):
        return True
    is_last = _END_OF_CLAUSE.match(found.string, found.start("bare") + len(value)) and not _PARTICIPLE.search(value)
    return bool(is_last and _USER_BEFORE.search(found.string, max(start - 60, 0), start))


def _is_common_word_for_secret(lower: str, start: int, value: str, *, is_assigned: bool) -> bool:
    """`key`, `pass` and the like need more: a value that looks like a key, a URL's query, or a user's name nearby."""
    before = lower[max(start - 40, 0) : start]
    if lower.startswith("pass", start):
        return ("user" in before or "login" in before) and (is_assigned or _is_mixed(value, 6))
    if lower.startswith(("bearer", "basic"), start) or (is_assigned and before.endswith(("?", "&", "-"))):
        return _is_mixed(value, 12 if lower.startswith("basic", start) else 8) or (
            len(value) >= 12 and not _WORD.fullmatch(value.lower()[:1] + value[1:])
        )
    named = _WORD_BEFORE.search(before)
    return not (named and named[1] in _labels().harmless) and "/" not in value[:8] and bool(_LIKE_A_KEY.search(value))


def _ends_a_variable(text: str, lower: str, start: int) -> bool:
    """As in `STRIPE_KEY` and `db_pass`, and not `SORT_KEY` or `customer_key`."""
    named = _WORD_BEFORE.search(lower, max(start - 21, 0), start)
    return bool(named and named[1] not in _labels().harmless and (text[start].isupper() or lower[start] == "p"))


def _is_mixed(value: str, shortest: int) -> bool:
    """No word or number: it has letters, and digits or signs."""
    has_more = any(one.isdigit() or one in "!#$%^&*+=" for one in value)
    return len(value) >= shortest and has_more and any(map(str.isalpha, value))
