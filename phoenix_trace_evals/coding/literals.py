"""The literal values and the calls in a line or two of code, in any of the languages."""

import re
from collections.abc import Iterable, Iterator

from ..patterns import regex, words

_VALUE_WORDS = words(
    "pass None True False true false null nil undefined Ok Some String Vec vec new Default Promise List Map "
    "Collections Optional dict list set tuple int float frozenset Counter Decimal Arrays array"
)
# A body made of only these words, and of literals, computes nothing.
_CONSTANT_WORDS = _VALUE_WORDS | words(
    "return from to_string to_owned into default _ resolve of empty emptyList self this string as any unknown asList "
    "break then"
)
VALUE = rf"""(?:-?\d|['"`\[({{]|[bru]['"]|(?:{"|".join(sorted(_VALUE_WORDS))})\b)"""  # how a constant begins

_STRING = r"""\"(?:\\.|[^"\\\n]){0,400}+"|(?<![\w&<])[bru]?'(?:\\.|[^'\\\n]){0,400}'|`[^`\n]{0,400}`"""
_STRINGS = regex(_STRING)
_STRUCTURE = regex(rf"{_STRING}|[][(){{}},]")
_NUMBER = r"(?<![\w.])\d[\d_]{0,30}(?:\.\d{1,30})?(?:[eE]-?\d{1,2})?"
_LITERAL = regex(rf"(?=[\"'`\dbru])(?:({_STRING})|({_NUMBER}))")  # most characters fail the look-ahead at once
_CALL = regex(r"(\.|>|\b)([A-Za-z_]\w{0,80})\(")
# Calls that belong to an assertion, and not to the code that it tests.
_CHECKING_CALL = regex(
    r"[.>](?:to|is|has)[A-Z]\w*|[.>]?(?:assert\w*|expect|\w*[eE]quals?|eql?|approx|raises|[tT]hrows|ok|len|str"
    r"|int|float|list|set|dict|tuple|sorted|round|abs|type|isinstance|Some|Ok|Err|of|asList|if|for|in|and|or|not"
    r"|Errorf?|Fatalf?|test|Test\w*|it|print|Should|Be|True|False|That|InlineData|TestCase|DataRow)"
)
_DEFINITION = regex(r"\b(?:def|fn|func|function|void) \w{1,200}\(")
_WORD = regex(r"\w+")
_NAME = regex(r"[A-Za-z_]\w*")
_WHOLE_NAME = regex(r"\b(?!\d)\w+")
_ASSIGNED = regex(r"(?m)^[ \t]{0,40}([\w.$\[\]]{1,80}) ?:?=(?!=) ?")
_LABEL = regex(r"\blambda\b[^:\n]{0,80}:|\b\w{1,80}:(?!:)")  # a function's parameters, or a field's name
_ESCAPED = {"n": "\n", "t": "\t", None: ""}
_C_ESCAPE = regex(r"""\\([nt\\'"])""")
_TRIVIAL = {"0", "1", "2", '"'}


def literals_in(text: str, *, keys: bool = True) -> frozenset[str]:
    return frozenset(written_in(text, keys=keys))


def written_in(text: str, *, keys: bool = True) -> Iterator[str]:
    """A number is its digits, and a string is its content after one `"`. `keys` includes those that name a field."""
    return (
        '"' + found[1].lstrip("bru")[1:-1] if found[1] else f"{float(found[2].replace('_', '')):.15g}"
        for found in _LITERAL.finditer(text)
        if keys or not _is_key(text, found)
    )


def _is_key(text: str, found: re.Match[str]) -> bool:
    before, after = text[max(found.start() - 5, 0) : found.start()], text[found.end() : found.end() + 1]
    is_subscript = before[-1:] == "[" and after == "]" and (before[-2:-1].isalnum() or before[-2:-1] in (")", "]"))
    return after == ":" or is_subscript or before == ".get("


def distinctive(literals: Iterable[str]) -> frozenset[str]:
    """Less the values that any base case or edge case uses: 0, 1, 2, the empty string and single characters."""
    return frozenset(one for one in literals if one not in _TRIVIAL and (one[0] != '"' or len(one) > 2))


def split_brackets(text: str) -> tuple[list[str], str]:
    """Of text that follows an opening bracket: the items inside it, and what comes after the closing one."""
    items, start, depth = [], 0, 0
    for found in _STRUCTURE.finditer(text):
        depth += (found[0] in "([{") - (found[0] in ")]}")
        if depth < 0 or (depth == 0 and found[0] == ","):
            items.append(text[start : found.start()])
            start = found.end()
        if depth < 0:
            return items, text[start:]
    return [*items, text[start:]], ""


def unescape(text: str, escapes: re.Pattern[str] = _C_ESCAPE) -> str:
    """The pattern's group is the character that is escaped. By default these are those of `printf` and `echo -e`."""
    if "\\" not in text:
        return text
    parts = escapes.split(text)
    parts[1::2] = map(_ESCAPED.get, parts[1::2], parts[1::2])
    return "".join(parts)


def without_strings(text: str) -> str:
    return _STRINGS.sub('""', text)


def calls_in(text: str) -> frozenset[str]:
    """The names that it calls, other than a test framework's own."""
    code = _DEFINITION.sub("", without_strings(text))
    return frozenset(name for dot, name in _CALL.findall(code) if not _CHECKING_CALL.fullmatch(dot + name))


def is_constant(text: str) -> bool:
    """The statement or expression returns or assigns a value that depends on nothing."""
    code = without_strings(text).strip("{}; \n\t")
    assigned = [name.lstrip("$") for name in _ASSIGNED.findall(code)] if "\n" in code else []
    code = _ASSIGNED.sub("", code)
    if "${" in text or 'f""' in code:
        return False
    names = set(_WHOLE_NAME.findall(_LABEL.sub("", code) if ":" in code else code))
    # In `total = 91; return total` the name is only a label, and in `total = total + 1` it is not.
    labels = {name for name in assigned if code.rstrip(";").endswith(("return " + name, "return $" + name))}
    return names <= _CONSTANT_WORDS | labels


def form_of(text: str) -> str:
    """The text less its literals."""
    return _LITERAL.sub("_", text)


def names_in(text: str) -> list[str]:
    return _NAME.findall(text)


def words_in(text: str) -> frozenset[str]:
    return frozenset(_WORD.findall(text))
