"""What a `sed` or `perl -p` script does to a text. Its patterns are matched by Arrow's RE2, which never backtracks."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, compress, islice, takewhile, tee
from typing import Any, Literal

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from ..patterns import regex
from .literals import unescape
from .records import LONGEST_TEXT, Operation
from .search import FIXED, fixed_texts, lines_holding

Dialect = Literal["basic", "extended", "perl"]

_ADDRESS = r"(\d{1,9}|\$|\+\d{1,9}|/(?:\\.|[^\\/\n])*/)"
_HEAD = regex(rf"[\s;]*+(?:{_ADDRESS}(?:,{_ADDRESS})?)?\s*([sdaic{{}}])")
_FLAGS = regex(r"[a-zA-Z0-9]*")
_SPECIAL = regex(r"\\.|\[\^?\]?(?:\[:\w{1,9}:\]|[^\]]){0,200}+\]|[(){}+?|^$]", re.DOTALL)
_SPECIAL_IN_REPLACEMENT = regex(r"\\.|\$\{?\d\}?|&", re.DOTALL)
_ONLY_FIXED = regex(rf"(\^?)((?:{FIXED}|\.(?![*?{{]))++)(\$?)")
_ESCAPE = regex(r"\\(.)", re.DOTALL)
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


def sed_operation(script: str, dialect: Dialect, *, slurps: bool = False) -> Operation:
    """On a file that is yet to be named. A script that `slurps` takes the whole text for one line."""
    try:
        steps = _steps(script)
    except Unfollowable:
        return Operation("unknown")

    def rewrite(text: str, first: int) -> str | None:
        body = text.removesuffix("\n")
        stream = _Stream(body, "\0" if slurps else "\n", first, dialect)
        try:
            for step in steps:
                stream.apply(step)
        except Unfollowable:
            return None
        return stream.text() + text[len(body) :]

    old = "\n".join(_plain(step.pattern or step.start.partition("/")[2][:-1]) for step in steps if step.verb in "sdc")
    new = "\n".join(_plain(step.text) if step.verb == "s" else step.text for step in steps if step.verb != "d")
    return Operation("rewrite", "", old, new, rewrite=rewrite)


class _Stream:
    """The lines that a script goes over. Each keeps its number, and no step sees the text that another has put in.

    A line is known by the place at which it starts, so that a long file need not be cut up to change a little of it.
    """

    def __init__(self, text: str, newline: str, first: int, dialect: Dialect) -> None:
        self._text, self._newline, self._first, self._dialect = text + newline, newline, first, dialect
        self._changed: dict[int, str] = {}  # each with its newline, so that only a deleted one is empty
        self._above: dict[int, str] = defaultdict(str)
        self._below: dict[int, str] = defaultdict(str)

    def text(self) -> str:
        parts: list[str] = []
        done, text, above, below = 0, self._text, self._above, self._below
        for start, line in sorted(self._changed.items()):
            parts += text[done:start], above[start], line, below[start]
            done = text.find(self._newline, start) + 1
        return "".join([*parts, text[done:]])[:-1]

    def apply(self, step: _Step) -> None:
        if step.verb == "s":
            self._substitute(step)
            return
        for starts in filter(None, self._ranges(step)):
            if step.verb in "dc":
                self._changed |= dict.fromkeys(starts, "")
                self._above[starts[-1]] += step.text + "\n" if step.verb == "c" else ""
                continue
            for start in starts:
                self._changed[start] = self._line(start) + "\n"
                (self._below if step.verb == "a" else self._above)[start] += step.text + "\n"

    def _substitute(self, step: _Step) -> None:
        if "".join(filter(str.isdigit, step.flags)) not in ("", "1"):
            raise Unfollowable  # it replaces a later match than the first
        modes = "".join(mode for mode in "ims" if mode in step.flags.lower())
        pattern = Pattern((f"(?{modes})" if modes else "") + _as_re2(step.pattern, self._dialect))
        starts = list(chain.from_iterable(self._ranges(step)) if step.start else self._holding(pattern.needle))
        lines = list(map(self._line, starts))
        replaced = pattern.substitute(lines, _replacement(step.text, self._dialect), everywhere="g" in step.flags)
        self._changed |= {
            start: new + "\n" for start, old, new in zip(starts, lines, replaced, strict=True) if new != old
        }

    def _ranges(self, step: _Step) -> Iterator[list[int]]:
        """The lines that the step's addresses pick, less those that are deleted."""
        last, ends = -1, None
        for first in self._at(step.start):
            if first <= last or first == len(self._text):
                continue
            if step.end[:1] in "+":
                starts = list(islice(self._from(first), int(step.end or 0) + 1))
            else:
                # A pattern that never matches runs to the end of the text. A number that has gone by ends at once.
                ends = ends or iter(self._at(step.end, after=first))
                end = next((one for one in ends if one > first), len(self._text) if step.end[0] == "/" else first)
                starts = list(takewhile(end.__ge__, self._from(first)))
            last = starts[-1]
            yield self._undeleted(starts)

    def _at(self, address: str, after: int = 0) -> Iterable[int]:
        if not address:
            return self._from(0)
        if address == "$":
            return [self._text.rfind(self._newline, 0, -1) + 1]
        if address.startswith("/"):
            pattern = Pattern(_as_re2(address[1:-1], self._dialect))
            starts, same = tee(self._holding(pattern.needle, after))
            return compress(starts, pattern.matches(map(self._line, same)))
        if not self._first:
            raise Unfollowable  # the lines' numbers are not known
        row = max(int(address), 1) - self._first
        return [len(self._text) - len(self._text.split(self._newline, row)[-1])] if row >= 0 else []

    def _holding(self, needle: str, at: int = 0) -> Iterable[int]:
        """From that place on, the lines that held the text at first or may have been given it, less deleted ones."""
        starts = lines_holding(needle, self._text, at, self._newline)
        return self._undeleted(sorted({*starts, *filter(at.__le__, self._changed)})) if self._changed else starts

    def _undeleted(self, starts: list[int]) -> list[int]:
        return [start for start in starts if self._changed.get(start) != ""] if self._changed else starts

    def _from(self, start: int) -> Iterator[int]:
        while start < len(self._text):
            yield start
            start = self._text.find(self._newline, start) + 1

    def _line(self, start: int) -> str:
        return (self._changed.get(start) or self._text[start : self._text.find(self._newline, start) + 1])[:-1]


def _steps(script: str) -> list[_Step]:
    steps: list[_Step] = []
    at, block = 0, ("", "")
    end = len(script.rstrip("; \n\t"))
    script += "\n"
    while at < end:
        if not (head := _HEAD.match(script, at)) or len(steps) == _MOST_STEPS:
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
            step.text = unescape(text.lstrip(" ").removeprefix("\\").removeprefix("\n"), _ESCAPE)
        steps.append(step)
    return steps


def _until(script: str, start: int, delimiter: str) -> tuple[str, int]:
    """The text up to the next delimiter that is not escaped, and the place after that."""
    mark = re.escape(delimiter)
    if not (found := re.compile(rf"((?:[^\\{mark}]++|\\.)*+){mark}", re.DOTALL).match(script, start)):
        raise Unfollowable
    return found[1], found.end()


def _plain(pattern: str) -> str:
    return unescape(pattern.removeprefix("^").removesuffix("$"), _ESCAPE)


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

    return pattern if dialect == "perl" and pattern.startswith("\\Q") else _SPECIAL.sub(translate, pattern)


def _replacement(text: str, dialect: Dialect) -> str:
    def translate(found: re.Match[str]) -> str:
        piece = found[0]
        if piece[0] == "\\" and len(piece) == 2:
            return piece if piece[1].isdigit() or piece[1] == "\\" else unescape(piece, _ESCAPE)
        if dialect == "perl":
            return "\\" + piece.strip("${}") if len(piece) > 1 else piece
        return "\\0" if piece == "&" else piece

    return _SPECIAL_IN_REPLACEMENT.sub(translate, text)


class Pattern:
    """A regular expression from a trace. Most are only a line of code, for which RE2 need not be started."""

    def __init__(self, source: str) -> None:
        self._source, texts = source, fixed_texts(source)
        self.needle = texts[0] if len(texts) == 1 else ""  # every match holds it
        # Where a line is put between nulls, one of them stands for `^` or `$`.
        found = _ONLY_FIXED.fullmatch(source) if self.needle else None
        self._fixed = "\0" * len(found[1]) + unescape(found[2], _ESCAPE) + "\0" * len(found[3]) if found else ""
        self._has_dots = self._fixed.strip("\0") != self.needle

    def matches(self, lines: Iterable[str]) -> Iterable[bool]:
        if self._fixed and not self._has_dots:
            return (self._fixed in f"\0{line}\0" for line in lines)
        return self._re2(pc.match_substring_regex, list(lines))

    def substitute(self, texts: list[str], replacement: str, *, everywhere: bool) -> list[str]:
        # To stop at the first match Arrow compiles the pattern twice, which is needless where there can be no second.
        is_alone = self.needle and all(text.count(self.needle) < 2 for text in texts)
        most = -1 if everywhere or is_alone else 1
        if (sum(map(len, texts)) if everywhere else len(texts)) * len(replacement) > LONGEST_TEXT * 100:
            raise Unfollowable
        if self._fixed and "\\" not in replacement and all(map(self._has_only_true_dots, texts)):
            done = [f"\0{text}\0".replace(self._fixed, replacement, most).strip("\0") for text in texts]
        elif everywhere and any(self._matches_too_often(text) for text in texts if len(text) ** 2 > _MOST_SCANNED):
            raise Unfollowable
        else:
            done = self._re2(pc.replace_substring_regex, texts, replacement, max_replacements=most)
        if sum(map(len, done)) > LONGEST_TEXT:
            raise Unfollowable
        return done

    def _has_only_true_dots(self, text: str) -> bool:
        """Wherever the pattern may match, each of its dots is a dot, as in `self.total`."""
        return not self._has_dots or text.count(self.needle) == f"\0{text}\0".count(self._fixed)

    def _matches_too_often(self, text: str) -> bool:
        """Each match may scan the rest of the text, as `a*b|a` does. Arrow's own count of matches cannot stop early."""
        most = _MOST_SCANNED // len(text)
        (marked,) = self._re2(pc.replace_substring_regex, [text], r"\0.", max_replacements=most)
        return len(marked) - len(text) >= most

    def _re2(self, function: Any, texts: list[str], *arguments: str, **options: int) -> list[Any]:
        try:
            return function(pa.array(texts, pa.string()), self._source, *arguments, **options).tolist() if texts else []
        except (pa.ArrowException, UnicodeError) as error:
            raise Unfollowable from error
