"""What a `sed` or `perl -p` script does to a text.

A trace's patterns are matched by RE2, through Arrow, so that none can take more than linear time.
"""

import re
from collections.abc import Iterator

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from .patterns import regex
from .records import Operation

_ADDRESS = r"(\d{1,9}|\$|\+\d{1,9}|/(?:\\.|[^\\/\n])*/)"
_HEAD = regex(rf"[\s;]*+(?:{_ADDRESS}(?:,{_ADDRESS})?)?\s*([sdaic{{}}])")
_FLAGS = regex(r"[a-zA-Z0-9]*")
_PIECE = regex(r"\\.|\[\^?\]?(?:\[:\w{1,9}:\]|[^\]]){0,200}+\]|.", re.DOTALL)
_REPLACEMENT_PIECE = regex(r"\\.|\$\{?\d\}?|.", re.DOTALL)
_ESCAPE = regex(r"\\(.)", re.DOTALL)
_WHITE = {"n": "\n", "t": "\t"}
_SWAPPED = "(){}+?|"
_LONGEST_TEXT = 2_000_000


class _Step(msgspec.Struct, gc=False):
    start: str
    end: str
    verb: str
    pattern: str = ""
    text: str = ""
    flags: str = ""


def substitute(texts: list[str], pattern: str, replacement: str, *, everywhere: bool) -> list[str] | None:
    """None if the pattern needs more than RE2 has, or the result could be huge."""
    if sum(map(len, texts)) * (len(replacement) if everywhere else 1) > _LONGEST_TEXT * 100:
        return None
    try:
        most = None if everywhere else 1
        done: list[str] = pc.replace_substring_regex(
            pa.array(texts, pa.string()), pattern, replacement, max_replacements=most
        ).to_pylist()
    except (pa.ArrowException, UnicodeError):
        return None
    return done if sum(map(len, done)) <= _LONGEST_TEXT else None


def sed_operation(path: str, script: str, *, dialect: str, slurps: bool = False) -> Operation:
    """`dialect` is `basic`, `extended` or `perl`."""
    try:
        steps = list(_steps(script))
    except ValueError:
        return Operation("unknown", path)

    def rewrite(text: str, first: int) -> str | None:
        changed: str | None = text
        for step in steps:
            if changed is not None:
                changed = _apply(step, changed, first, dialect, slurps)
        return changed

    old = "\n".join(_plain(step.pattern or step.start.partition("/")[2][:-1]) for step in steps if step.verb in "sdc")
    new = "\n".join(_plain(step.text) if step.verb == "s" else step.text for step in steps if step.verb != "d")
    return Operation("rewrite", path, old, new, rewrite=rewrite)


def _steps(script: str) -> Iterator[_Step]:
    at, block = 0, ("", "")
    end = len(script.rstrip("; \n\t"))
    while at < end:
        head = _HEAD.match(script, at)
        if not head:
            raise ValueError(script)
        step = _Step(head[1] or block[0], head[2] or block[1], head[3])
        at = head.end()
        if step.verb in "{}":
            block = (step.start, step.end) if step.verb == "{" else ("", "")
            continue
        if step.verb == "s":
            mark = script[at : at + 1]
            step.pattern, at = _until(script, at + 1, mark)
            step.text, at = _until(script, at, mark)
            step.flags = flags[0] if (flags := _FLAGS.match(script, at)) else ""
            at += len(step.flags)
        elif step.verb != "d":
            text, at = _until(script + "\n", at, "\n")
            step.text = _unescaped(text.lstrip(" ").removeprefix("\\").removeprefix("\n"))
        yield step


def _until(script: str, start: int, mark: str) -> tuple[str, int]:
    at = start
    while at < len(script):
        if script[at] == mark:
            return script[start:at], at + 1
        at += 2 if script[at] == "\\" else 1
    raise ValueError(script)


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda found: _WHITE.get(found[1], found[1]), text)


def _plain(pattern: str) -> str:
    return _unescaped(pattern.removeprefix("^").removesuffix("$"))


def _as_re2(pattern: str, dialect: str) -> str:
    def translate(found: re.Match[str]) -> str:
        piece = found[0]
        if piece in ("\\<", "\\>"):
            return r"\b"
        if dialect != "perl" and piece.startswith("["):
            return piece.replace("\\", "\\\\").replace("\\\\t", "\\t")
        if dialect == "basic" and piece in "^$":
            beside = pattern[max(found.start() - 2, 0) : found.start()] if piece == "^" else pattern[found.end() :][:2]
            return piece if beside in ("", "\\(", "\\)", "\\|") else "\\" + piece
        if dialect == "basic" and piece[-1] in _SWAPPED and not piece.startswith("["):
            return piece[1] if len(piece) == 2 else "\\" + piece
        return piece

    if dialect == "perl" and pattern.startswith("\\Q"):
        return pattern
    return _PIECE.sub(translate, pattern)


def _replacement(text: str, dialect: str) -> str:
    def translate(found: re.Match[str]) -> str:
        piece = found[0]
        if piece[0] == "\\" and len(piece) == 2:
            return piece if piece[1].isdigit() or piece[1] == "\\" else _WHITE.get(piece[1], piece[1])
        if dialect == "perl":
            return "\\" + piece.strip("${}") if len(piece) > 1 else piece
        return "\\0" if piece == "&" else piece

    return _REPLACEMENT_PIECE.sub(translate, text)


def _apply(step: _Step, text: str, first: int, dialect: str, slurps: bool) -> str | None:
    lines = [text.removesuffix("\n")] if slurps else text.removesuffix("\n").split("\n")
    chosen = _chosen(step, lines, first, dialect)
    if chosen is None:
        return None
    if step.verb == "s":
        modes = "".join(mode for mode in "ims" if mode in step.flags.lower())
        pattern = (f"(?{modes})" if modes else "") + _as_re2(step.pattern, dialect)
        replaced = substitute(lines, pattern, _replacement(step.text, dialect), everywhere="g" in step.flags)
        if replaced is None:
            return None
        kept = [new if is_chosen else old for old, new, is_chosen in zip(lines, replaced, chosen, strict=True)]
    else:
        kept = []
        for line, is_chosen, next_chosen in zip(lines, chosen, [*chosen[1:], False], strict=True):
            if not is_chosen:
                kept.append(line)
            elif step.verb in "ai":
                kept += [line, step.text] if step.verb == "a" else [step.text, line]
            elif step.verb == "c" and not (step.end and next_chosen):
                kept.append(step.text)
    changed = "\n".join(kept) + ("\n" if text.endswith("\n") else "")
    return changed if len(changed) <= _LONGEST_TEXT else None


def _chosen(step: _Step, lines: list[str], first: int, dialect: str) -> list[bool] | None:
    if not step.start:
        return [True] * len(lines)
    starts = _matching(step.start, lines, first, dialect)
    if not step.end or starts is None:
        return starts
    length = int(step.end) if step.end.startswith("+") else None
    ends = [False] * len(lines) if length is not None else _matching(step.end, lines, first, dialect)
    if ends is None:
        return None
    chosen, since = [], -1
    for at, (opens, closes) in enumerate(zip(starts, ends, strict=True)):
        since = at if since < 0 and opens else since
        chosen.append(since >= 0)
        if (closes and (at > since or step.end.isdigit())) or at - since == length:
            since = -1
    return chosen


def _matching(address: str, lines: list[str], first: int, dialect: str) -> list[bool] | None:
    if address == "$":
        return [at == len(lines) - 1 for at in range(len(lines))]
    if not address.startswith("/"):
        return [at + first == max(int(address), 1) for at in range(len(lines))] if first else None
    try:
        found: list[bool] = pc.match_substring_regex(
            pa.array(lines, pa.string()), _as_re2(address[1:-1], dialect)
        ).to_pylist()
    except (pa.ArrowException, UnicodeError):
        return None
    return found
