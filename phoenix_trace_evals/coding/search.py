"""Searching text by way of the fixed text in a pattern, which is found many times faster than the pattern is."""

import re
from collections.abc import Iterator
from functools import lru_cache

from ..patterns import regex
from .literals import unescape

FIXED = r"(?:(?:[^\\^$.|?*+()\[{]|\\\W)(?![*?{]))++"  # characters that stand for themselves, once each
_PART = regex(rf"({FIXED})|\\.|\[\^?\]?(?:\\.|\[:\w{{1,9}}:\]|[^\]]){{0,200}}+\]|\{{[\d,]{{0,20}}\}}|.", re.DOTALL)
_UNCLEAR = regex(r"\(\?[a-z]{0,4}[ix]|\\[xupPQ0]")  # after one of these, a letter may not stand for itself
_ESCAPE = regex(r"\\(.)", re.DOTALL)
_LONGEST_LINE = 1000
_ENDING = 600


@lru_cache(maxsize=256)
def fixed_texts(pattern: str) -> list[str]:
    """The longest in each alternative, outside its groups. Every match holds one of them."""
    texts, depth = [""], 0
    for part in _PART.finditer(pattern) if not _UNCLEAR.search(pattern) else ():
        if part[0] == "[":
            return [""]  # a class that is too long to read
        depth += (part[0] == "(") - (part[0] == ")")
        if not depth and part[0] == "|":
            texts.append("")
        elif not depth and len(text := unescape(part[1] or "", _ESCAPE)) > len(texts[-1]):
            texts[-1] = text
    return texts


def search(pattern: re.Pattern[str], text: str) -> re.Match[str] | None:
    """The pattern is not even compiled until some text may match it. Any flags must be written in it."""
    return pattern.search(text) if any(map(text.__contains__, fixed_texts(pattern.pattern))) else None


def lines_holding(fixed: str, text: str, at: int = 0, newline: str = "\n") -> Iterator[int]:
    """Where each begins, from that place on."""
    while at < len(text) and (found := text.find(fixed, at)) >= 0:
        yield text.rfind(newline, 0, found) + 1
        at = text.find(newline, found) + 1 or len(text)


def lines_matching(pattern: re.Pattern[str], text: str) -> dict[int, str]:
    """Each by where it begins, in order."""
    lines: dict[int, str] = {}
    for fixed in filter(text.__contains__, fixed_texts(pattern.pattern)):
        for start in lines_holding(fixed, text):
            if start not in lines and pattern.search((line := _line_at(text, start))[:_LONGEST_LINE]):
                lines[start] = line
    return dict(sorted(lines.items())) if lines else lines


def _line_at(text: str, start: int) -> str:
    return text[start:end] if (end := text.find("\n", start)) >= 0 else text[start:]


class Lines:
    """Finds the lines that begin as one of `openings` does, or match the pattern `anywhere`."""

    def __init__(self, *openings: str, anywhere: str = "") -> None:
        self.opening = regex(rf"\n[ \t]{{0,12}}+(?:{'|'.join(filter(None, openings))})", re.MULTILINE)
        self.anywhere = regex(anywhere)

    def all_in(self, text: str) -> list[str]:
        text = f"\n{text}\n"
        lines = lines_matching(self.anywhere, text) if self.anywhere.pattern else {}
        for found in self.opening.finditer(text):
            start = text.rfind("\n", 0, found.end()) + 1
            lines[start] = _line_at(text, start)
        return [lines[start] for start in sorted(lines)]

    def last_in(self, text: str) -> str:
        """The last such line, or nothing. It is usually near the end."""
        ending = text.rfind("\n", 0, -_ENDING) + 1
        found = (ending and self.all_in(text[ending:])) or self.all_in(text)
        return found[-1].strip("= ")[:400] if found else ""
