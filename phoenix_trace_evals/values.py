"""Attribute values: nested or dotted, parsed or still text."""

import ast
import hashlib
import re
import warnings
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any, Literal

import jiter
import msgspec

from .patterns import regex

# Parsed, a value takes up to about 60 bytes, however short its text is. docs/formats.md states this limit.
MOST_VALUES = 40_000_000
# Folding copies the rest of a key at each of its levels.
_LONGEST_NUMBERED_KEY = 512
# Python's parser takes about a hundred times a literal's size in memory.
_LONGEST_LITERAL = 2_000_000
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_NUMBERED = re.compile(r"\.([0-9]{1,6})\.")
# A lone half of a surrogate pair. Group 1 is what only looks like one: a whole pair, or an escaped backslash.
_HALF_A_PAIR = re.compile(rb"(\\\\|\\ud[89ab]..\\ud[c-f]..)|\\ud[89a-f][0-9a-f]{2}", re.IGNORECASE)
_NESTED = (dict, list)
_LITERAL_STARTS = ("{'", "[{'", "['", "[[", "[(")
# A string, which is left alone; an object with no literal form; or the space that pydantic puts between fields.
_REPR_TOKEN = regex(
    r"""('(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?)|(<[^<>]{1,200}>)|(?<![,\s(]) (?=\w{1,80}=)""", re.DOTALL
)
_FIELD = regex(r"\w+=")


def _is_array(value: Any) -> bool:
    """Of NumPy, which the readers of files do not import. Its scalars have no dimensions."""
    return getattr(value, "ndim", 0) > 0


def _plain(value: Any) -> Any:
    if isinstance(value, re.Pattern):
        return value.pattern
    return value.tolist() if hasattr(value, "tolist") else str(value)


_ENCODER = msgspec.json.Encoder(enc_hook=_plain)
_SORTED_ENCODER = msgspec.json.Encoder(enc_hook=_plain, order="sorted")


def encodable(value: Any) -> Any:
    """Text cut inside an emoji leaves half a surrogate pair, which UTF-8 cannot spell. It becomes a question mark."""
    if isinstance(value, str):
        return value.encode(errors="replace").decode()
    if isinstance(value, dict):
        return {encodable(key): encodable(inner) for key, inner in value.items()}
    return list(map(encodable, value)) if isinstance(value, list | tuple) or _is_array(value) else value


def json_bytes(value: Any, encoder: msgspec.json.Encoder = _ENCODER) -> bytes:
    try:
        return encoder.encode(value)
    except UnicodeEncodeError:
        return encoder.encode(encodable(value))


def to_json(value: Any) -> str:
    return json_bytes(value).decode()


def canonical(value: Any) -> str:
    """JSON that is equal for equal values, whatever their key order and spacing were."""
    try:
        return json_bytes(value, _SORTED_ENCODER).decode()
    except TypeError:  # a Python literal can have keys that JSON cannot sort
        return repr(value)


def hex_digest(text: str) -> str:
    """Stored fingerprints and ids are made of this, so it cannot change."""
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    return "" if value is None else to_json(value)


def whole(value: Any) -> Any:
    """5 for 5.0, and anything else as it is. A column of whole numbers with a gap in it comes as floats."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def printable(text: str) -> str:
    """Text that cannot move a terminal's cursor, reverse its line or break a database."""
    return text if text.isprintable() else _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def has_too_many(text: str) -> bool:
    """As JSON, the text may have more values than should be held at once."""
    return len(text) > MOST_VALUES and sum(map(text.count, ",[{")) > MOST_VALUES


def from_json(text: str, cache_mode: Literal["all", "keys"] = "all") -> Any:
    """JavaScript writes half a surrogate pair for text that was cut inside an emoji. It becomes a question mark."""
    raw = text.encode("utf-8", "replace")
    try:
        return jiter.from_json(raw, cache_mode=cache_mode)
    except ValueError:
        if b"\\ud" not in raw and b"\\uD" not in raw:
            raise
    return jiter.from_json(_HALF_A_PAIR.sub(lambda found: found[1] or b"?", raw))


def structured(value: Any) -> Any:
    """The dict or list that `value` spells, in JSON or as Python prints it. Anything else comes back as it is."""
    if not isinstance(value, str):
        return value.tolist() if _is_array(value) else value
    text = value.lstrip()
    if not text.startswith(("{", "[")) or (len(text) > MOST_VALUES and has_too_many(text)):
        return value
    try:
        return from_json(text, "keys")
    except ValueError:
        parsed = _literal(text)
    return parsed if isinstance(parsed, _NESTED) else value


def _literal(text: str) -> Any:
    if len(text) > _LONGEST_LITERAL or not text.startswith(_LITERAL_STARTS):
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            return jiter.from_json(json_bytes(ast.literal_eval(text)))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None


def fields_in(text: str) -> Any:
    """`Name(a=1)` and `a=1 b=2` as dicts, or else None. The text is parsed, and never run."""
    if len(text) > _LONGEST_LITERAL:
        return None
    source = _REPR_TOKEN.sub(lambda found: found[1] or ("None" if found[2] else ", "), text)
    try:
        with warnings.catch_warnings(action="ignore"):
            return _literal_of(ast.parse(f"_({source})" if _FIELD.match(source) else source, mode="eval").body)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None


def _literal_of(node: ast.expr) -> Any:
    if isinstance(node, ast.Call):
        return {keyword.arg: _literal_of(keyword.value) for keyword in node.keywords} or ast.unparse(node)
    if isinstance(node, ast.List | ast.Tuple):
        return [_literal_of(item) for item in node.elts]
    if isinstance(node, ast.Dict):
        return {
            str(_literal_of(key)): _literal_of(value) for key, value in zip(node.keys, node.values, strict=True) if key
        }
    if isinstance(node, ast.Constant) and isinstance(node.value, str | int | float | None):
        return node.value
    return ast.unparse(node)


def beginning_of(text: str) -> Any:
    """What can be read of JSON that stops in the middle, or None if `text` is not that."""
    if not text.startswith(("{", "[")) or has_too_many(text):
        return None
    raw = text.encode(errors="replace")
    try:
        jiter.from_json(raw)
    except ValueError as error:
        if str(error).startswith("EOF"):
            with suppress(ValueError):
                return jiter.from_json(raw, partial_mode="trailing-strings")
    return None


def dig(value: Any, key: str) -> Any:
    """Follow a dotted key through dicts that may each hold any run of its parts as one key."""
    if not isinstance(value, dict):
        return None
    found = value.get(key)
    if found is None:
        for head, rest in splits(key):
            if (inner := value.get(head)) is not None:
                found = dig(inner if type(inner) is dict else structured(inner), rest)
                if found is not None:
                    break
    return found


@lru_cache(maxsize=1024)
def splits(key: str) -> list[tuple[str, str]]:
    """Each way to cut a key at one of its dots."""
    return [(key[:at], key[at + 1 :]) for at, character in enumerate(key) if character == "."]


def items_of(value: Any) -> list[Any]:
    if value is None or type(value) is list:
        return value or []
    value = structured(value)
    return value if isinstance(value, list) else []


def fold(flat: Mapping[str, Any]) -> dict[str, Any]:
    """Turn OpenTelemetry's numbered keys into lists: `a.0.b` becomes `a: [{b: ...}]`."""
    folded: dict[str, Any] = {}
    lists: dict[str, dict[int, dict[str, Any]]] = {}
    for key, value in flat.items():
        place = _numbered(key)
        if place is None:
            folded[key] = value
        else:
            lists.setdefault(place[0], {}).setdefault(place[1], {})[place[2]] = value
    for key, items in lists.items():
        folded[key] = [fold(items[number]) for number in sorted(items)]
    return folded


@lru_cache(maxsize=8192)
def _numbered(key: str) -> tuple[str, int, str] | None:
    found = _NUMBERED.search(key) if len(key) <= _LONGEST_NUMBERED_KEY else None
    return (key[: found.start()], int(found[1]), key[found.end() :]) if found else None


def flatten(value: Any, key: str, into: dict[str, Any]) -> None:
    """Spell a nested value as OpenTelemetry's flat keys."""
    if _is_array(value):
        value = value.tolist()
    if isinstance(value, dict):
        for name, inner in value.items():
            flatten(inner, f"{key}.{name}" if key else str(name), into)
    elif isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
        for number, item in enumerate(value):
            flatten(item, f"{key}.{number}", into)
    elif value is not None:
        into[key] = value


def without_nulls(value: Any) -> Any:
    """Drop the None that Arrow gives a dict for each key that only other rows have."""
    if isinstance(value, dict):
        return {key: without_nulls(inner) for key, inner in value.items() if inner is not None}
    if isinstance(value, list) or _is_array(value):
        return [without_nulls(item) for item in value]
    return value


def leaves(value: Any, key: str = "") -> list[tuple[str, Any]]:
    """Every scalar in a nested value, with the nearest key above it."""
    if isinstance(value, dict):
        found = []
        for name, inner in value.items():
            if isinstance(inner, _NESTED):
                found += leaves(inner, name)
            else:
                found.append((name, inner))
        return found
    if isinstance(value, list):
        return [leaf for item in value for leaf in leaves(item, key)]
    return [(key, value)]
