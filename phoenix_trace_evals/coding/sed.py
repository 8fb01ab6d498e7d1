"""What a `sed` or `perl -p` script does to a text. Its patterns are matched by Arrow's RE2, which never backtracks."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import Literal

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from ..patterns import regex
from .records import LONGEST_TEXT, Operation

Dialect = Literal["basic", "extended", "perl"]

_ADDRESS = r"(\d{1,9}|\$|\+\d{1,9}|/(?:\\.|[^\\/\n])*/)"
_HEAD = regex(rf"[\s;]*+(?:{_ADDRESS}(?:,{_ADDRESS})?)?\s*([sdaic{{}}])")
_FLAGS = regex(r"[a-zA-Z0-9]*")
_PIECE = regex(r"\\.|\[\^?\]?(?:\[:\w{1,9}:\]|[^\]]){0,200}+\]|.", re.DOTALL)
_REPLACEMENT_PIECE = regex(r"\\.|\$\{?\d\}?|.", re.DOTALL)
_ESCAPE = regex(r"\\(.)", re.DOTALL)
_WHITE = {"n": "\n", "t": "\t"}
_SWAPPED = "(){}+?|"  # in the basic dialect these are special only after a backslash
_MOST_STEPS = 200
_MOST_SCANNED = 200_000_000  # characters, in one text


class Unfollowable(Exception):
    """What a script would do to a text cannot be worked out."""


class _Step(msgspec.Struct, gc=False):
    start: str
    end: str
    verb: str
    pattern: str = ""
    text: str = ""
    flags: str = ""


def sed_operation(path: str, script: str, dialect: Dialect, *, slurps: bool = False) -> Operation:
    """A script that `slurps` takes the whole text for one line."""
    try:
        steps = list(islice(_steps(script), _MOST_STEPS + 1))
    except Unfollowable:
        return Operation("unknown", path)
    if len(steps) > _MOST_STEPS:
        return Operation("unknown", path)

    def rewrite(text: str, first: int) -> str | None:
        body = text.removesuffix("\n")
        stream = _Stream([body] if slurps else [*body.split("\n")], first, dialect)
        try:
            for step in steps:
                stream.apply(step)
        except Unfollowable:
            return None
        return stream.text() + text[len(body) :]

    old = "\n".join(_plain(step.pattern or step.start.partition("/")[2][:-1]) for step in steps if step.verb in "sdc")
    new = "\n".join(_plain(step.text) if step.verb == "s" else step.text for step in steps if step.verb != "d")
    return Operation("rewrite", path, old, new, rewrite=rewrite)


class _Stream:
    """The lines that a script goes over. Each keeps its number, and no step sees the text that another has put in."""

    def __init__(self, lines: list[str | None], first: int, dialect: Dialect) -> None:
        self._lines, self._first, self._dialect = lines, first, dialect  # a deleted line is None
        self._above: dict[int, list[str]] = defaultdict(list)
        self._below: dict[int, list[str]] = defaultdict(list)

    def text(self) -> str:
        lines = self._lines
        for row in self._above.keys() | self._below.keys():
            lines[row] = "\n".join(one for one in (*self._above[row], lines[row], *self._below[row]) if one is not None)
        return "\n".join([line for line in lines if line is not None])

    def apply(self, step: _Step) -> None:
        if step.verb == "s":
            self._substitute(step)
            return
        for rows in self._stretches(step):
            if step.verb in "ai":
                for row in rows:
                    (self._below if step.verb == "a" else self._above)[row].append(step.text)
                continue
            if step.verb == "c":
                self._above[rows[-1]].append(step.text)
            for row in rows:
                self._lines[row] = None

    def _substitute(self, step: _Step) -> None:
        if "".join(filter(str.isdigit, step.flags)) not in ("", "1"):
            raise Unfollowable  # it replaces a later match than the first
        modes = "".join(mode for mode in "ims" if mode in step.flags.lower())
        pattern = (f"(?{modes})" if modes else "") + _as_re2(step.pattern, self._dialect)
        if step.start:
            rows = [row for stretch in self._stretches(step) for row in stretch]
        else:
            rows = _rows_matching(self._lines, pattern)
        lines = [self._lines[row] or "" for row in rows]
        replaced = substitute(lines, pattern, _replacement(step.text, self._dialect), everywhere="g" in step.flags)
        for row, line in zip(rows, replaced, strict=True):
            self._lines[row] = line

    def _stretches(self, step: _Step) -> list[list[int]]:
        """The rows that the step's addresses pick, less those that are deleted."""
        starts, stretches, stop = self._rows_at(step.start), [], 0
        ends = self._rows_at(step.end, starts[0]) if starts and step.end.startswith("/") else []
        for start in starts:
            if start >= stop:
                stop = min(self._last_row(step.end, start, ends) + 1, len(self._lines))
                stretches.append([row for row in range(start, stop) if self._lines[row] is not None])
        return [rows for rows in stretches if rows]

    def _last_row(self, address: str, start: int, matching: list[int]) -> int:
        if not address or address.startswith("+"):
            return start + int(address or 0)
        if address.isdigit():
            return max(self._row_numbered(address), start)
        later = bisect_right(matching, start)
        return matching[later] if later < len(matching) else len(self._lines) - 1

    def _rows_at(self, address: str, first: int = 0) -> list[int]:
        if not address:
            return list(range(len(self._lines)))
        if address == "$":
            return [len(self._lines) - 1]
        if address.startswith("/"):
            return [first + row for row in _rows_matching(self._lines[first:], _as_re2(address[1:-1], self._dialect))]
        row = self._row_numbered(address)
        return [row] if 0 <= row < len(self._lines) else []

    def _row_numbered(self, number: str) -> int:
        if not self._first:
            raise Unfollowable
        return max(int(number), 1) - self._first


def _steps(script: str) -> Iterator[_Step]:
    at, block = 0, ("", "")
    end = len(script.rstrip("; \n\t"))
    script += "\n"
    while at < end:
        head = _HEAD.match(script, at)
        if not head:
            raise Unfollowable
        step = _Step(head[1] or block[0], head[2] or block[1], head[3])
        at = head.end()
        if step.verb in "{}":
            block = (step.start, step.end) if step.verb == "{" else ("", "")
            continue
        if step.verb == "s":
            delimiter = script[at]
            step.pattern, at = _until(script, at + 1, delimiter)
            step.text, at = _until(script, at, delimiter)
            step.flags = flags[0] if (flags := _FLAGS.match(script, at)) else ""
            at += len(step.flags)
        elif step.verb != "d":
            text, at = _until(script, at, "\n")
            step.text = _unescaped(text.lstrip(" ").removeprefix("\\").removeprefix("\n"))
        yield step


def _until(script: str, start: int, delimiter: str) -> tuple[str, int]:
    """The text up to the next delimiter that is not escaped, and the place after that."""
    at = start
    while at < len(script):
        if script[at] == delimiter:
            return script[start:at], at + 1
        at += 2 if script[at] == "\\" else 1
    raise Unfollowable


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda found: _WHITE.get(found[1], found[1]), text)


def _plain(pattern: str) -> str:
    return _unescaped(pattern.removeprefix("^").removesuffix("$"))


@lru_cache(maxsize=256)
def _as_re2(pattern: str, dialect: Dialect) -> str:
    def translate(found: re.Match[str]) -> str:
        piece, (start, end) = found[0], found.span()
        if piece in ("\\<", "\\>"):
            return r"\b"
        if dialect != "perl" and piece.startswith("["):
            return piece.replace("\\", "\\\\").replace("\\\\t", "\\t")
        if dialect == "basic" and piece in "^$":
            beside = pattern[max(start - 2, 0) : start] if piece == "^" else pattern[end : end + 2]
            return piece if beside in ("", "\\(", "\\)", "\\|") else "\\" + piece
        if dialect == "basic" and piece[-1] in _SWAPPED:
            return piece[1] if len(piece) == 2 else "\\" + piece
        return piece

    if dialect == "perl" and pattern.startswith("\\Q"):
        return pattern
    return _PIECE.sub(translate, pattern)


def _replacement(text: str, dialect: Dialect) -> str:
    def translate(found: re.Match[str]) -> str:
        piece = found[0]
        if piece[0] == "\\" and len(piece) == 2:
            return piece if piece[1].isdigit() or piece[1] == "\\" else _WHITE.get(piece[1], piece[1])
        if dialect == "perl":
            return "\\" + piece.strip("${}") if len(piece) > 1 else piece
        return "\\0" if piece == "&" else piece

    return _REPLACEMENT_PIECE.sub(translate, text)


def _rows_matching(lines: list[str | None], pattern: str) -> list[int]:
    try:
        rows: list[int] = pc.indices_nonzero(pc.match_substring_regex(pa.array(lines, pa.string()), pattern)).tolist()
    except (pa.ArrowException, UnicodeError) as error:
        raise Unfollowable from error
    return rows


def substitute(texts: list[str], pattern: str, replacement: str, *, everywhere: bool) -> list[str]:
    most_matches = sum(map(len, texts)) if everywhere else len(texts)
    if most_matches * len(replacement) > LONGEST_TEXT * 100:
        raise Unfollowable
    try:
        if everywhere and any(_matches_too_often(text, pattern) for text in texts if len(text) ** 2 > _MOST_SCANNED):
            raise Unfollowable
        done: list[str] = pc.replace_substring_regex(
            pa.array(texts, pa.string()), pattern, replacement, max_replacements=None if everywhere else 1
        ).tolist()
    except (pa.ArrowException, UnicodeError) as error:
        raise Unfollowable from error
    if sum(map(len, done)) > LONGEST_TEXT:
        raise Unfollowable
    return done


def _matches_too_often(text: str, pattern: str) -> bool:
    """Each match may scan the rest of the text, as `a*b|a` does. Arrow's own count of matches cannot stop early."""
    most = _MOST_SCANNED // len(text)
    marked: str = pc.replace_substring_regex(text, pattern, r"\0.", max_replacements=most).as_py()
    return len(marked) - len(text) >= most
