"""Cutting text into quotations, sentences and words. Nothing here knows a language."""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache

import Stemmer
from rapidfuzz import fuzz

from ..patterns import regex
from ..values import structured

# Chinese and Japanese have no spaces, and Korean joins endings to its words. So each of their characters is a token,
# and their words are phrases.
_SYLLABLES = "\u3040-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7a3"
_CONTRACTION = r"(?:'(?:s|t|ve|ll|d|re|m)\b|)"
# ASCII text is split at all but letters, digits and a contraction's apostrophe, which is thrice as quick as a pattern.
_QUOTE_MARK = regex(r"'(?:(?<![a-z0-9]')|(?!(?:s|t|ve|ll|d|re|m)\b))")
_SPACED = bytes(code if chr(code).isalnum() or chr(code) == "'" else ord(" ") for code in range(256))
TOKEN = rf"[^\W_{_SYLLABLES}]++{_CONTRACTION}|[^\W_]"
_TOKEN = regex(f"({TOKEN}) *+")
# In a message, `code` and names such as test_done.py stay whole, so that no part of them is read as a word.
# Taking the spaces after a token along saves trying every branch on them.
_IN_MESSAGE = r"({0}++(?:[_./@:]++{0}++)*{1}|`[^`]{{1,200}}`|[,:](?!\d)|[;|()]|-(?<= -)-*(?= ){2}) *+"
_ASCII_MESSAGE_TOKEN = regex(_IN_MESSAGE.format("[a-z0-9]", _CONTRACTION, ""))
_MESSAGE_TOKEN = regex(_IN_MESSAGE.format(rf"[^\W_{_SYLLABLES}]", _CONTRACTION, r"|[^\W_]|[、¿✅✔✓❌✗✘⛔]"))
# Without these most English is ASCII, which is several times quicker to read.
_TYPESET = (("’", "'"), ("—", " - "), ("“", '"'), ("”", '"'), ("…", "..."), ("•", " "), ("–", "-"), ("‑", "-"))
_PLAIN = {"ё": "е", "‐": "-", "–": "-", **dict.fromkeys("‘ʼ", "'")}
_PLAIN |= dict.fromkeys("\u200b\u200c\u200d\u2060\ufeff\xad", "")  # these are invisible
_VARIANT = regex(f"[{''.join(_PLAIN)}]")
_CAMEL = regex(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[a-z]{4})(?=[0-9])")

# One quoted word is the agent's own: `the status is now "cancelled"`.
# Each branch begins with a plain character, which lets the search skip to those.
_QUOTATION = regex(
    r"```.*?(?:```|\Z)|>(?<=^>)[^\n]*"
    r'|"(?<![0-9]")[^"\n]{0,400}"|«[^«»\n]{0,400}»'
    + "".join(rf"|{mark}[^“”\n]{{0,400}}[”“]" for mark in "“„")
    + "".join(rf"|{mark}[^「」『』\n]{{0,400}}[」』]" for mark in "「『")
    + "".join(rf"|{mark}(?<=\s.)(?=\w)[^'‘’\n]{{0,200}}['’](?!\w)" for mark in "'‘"),
    re.DOTALL | re.MULTILINE,
)
_SENTENCE = regex(r"[^.!?。！？\n]*(?:[.!?]+(?![*_\"'”’)]{0,3}(?:\s|$))[^.!?。！？\n]*)*+[.!?。！？]*[*_\"'”’)]{0,3}")
# A tick after a colon or a bar is a label's value, and ends no sentence.
_AFTER_EMOJI = regex(
    f" (?:(?<=[\U0001f300-\U0001faff\ufe0f] )|(?<=[^:|-] [✅✔❌] ))(?=[A-ZÀ-Ý][a-zß-ÿ']|[А-Я¡¿{_SYLLABLES}])"
)
_LONGEST_OWN_WORD = 5  # in characters, where words have no spaces between them

PAUSES = frozenset({",", ":", ";", "|", "(", ")", "-", "--", "、"})


def normalise(text: str) -> str:
    """Lower case, with one form for each of the ways in which Unicode can spell a letter or an apostrophe."""
    if text.isascii():
        return text.lower()
    for mark, typed in _TYPESET:
        text = text.replace(mark, typed)
        if text.isascii():
            return text.lower()
    plain = unicodedata.normalize("NFKC", text.replace("´", "'")).casefold()
    return _VARIANT.sub(lambda found: _PLAIN[found[0]], plain)


def tokens(text: str) -> list[str]:
    text = normalise(text)
    if not text.isascii():
        return _TOKEN.findall(text)
    return (_QUOTE_MARK.sub(" ", text) if "'" in text else text).encode().translate(_SPACED).decode().split()


def message_tokens(text: str) -> list[str]:
    """The words, code names, pauses, ticks and crosses of a sentence."""
    text = normalise(text)
    return (_ASCII_MESSAGE_TOKEN if text.isascii() else _MESSAGE_TOKEN).findall(text)


@lru_cache(maxsize=8192)
def name_tokens(name: str) -> tuple[str, ...]:
    """The words of a tool's or an argument's name, less an MCP server's prefix."""
    return tuple(tokens(_CAMEL.sub(" ", name.rpartition("__")[2] or name)))


@lru_cache(maxsize=65536)
def stem(word: str) -> str:
    return str(Stemmer.Stemmer("english", 0).stemWord(word)) if word.isascii() else word


def is_alike(text: str, other: str, percent: int) -> bool:
    return bool(fuzz.ratio(text, other, score_cutoff=percent))


def without_quotations(text: str) -> tuple[str, list[str]]:
    """The writer's own words, and the code blocks and quotations that were taken out of them."""
    if text.lstrip().startswith("{") and isinstance(value := structured(text), dict):
        text = "\n".join(_as_lines(value))
    quotations: list[str] = []
    whole = text.strip()

    def take_out(found: re.Match[str]) -> str:
        quotation = found[0]
        is_a_block, words = quotation[0] in "`>", quotation[1:-1].split(maxsplit=1)
        is_one_word = len(words) == 1 and (words[0] < "\u3040" or len(words[0]) <= _LONGEST_OWN_WORD)
        if not is_a_block and (is_one_word or quotation == whole):
            return quotation
        quotations.append(quotation.strip("`"))
        return "" if is_a_block else "“…”"

    return _QUOTATION.sub(take_out, text), quotations


def sentences(text: str) -> Iterator[str]:
    found = _SENTENCE.findall(text)
    if not text.isascii():
        found = [part for one in found for part in ((one,) if one.isascii() else _AFTER_EMOJI.split(one))]
    return filter(None, map(str.strip, found))


def _as_lines(value: object) -> Iterator[str]:
    """Some agents answer in JSON. A record's short values make one item of a list, and need their keys."""
    if isinstance(value, dict):
        short = {key: one for key, one in value.items() if not isinstance(one, dict | list) and str(one).count(" ") < 4}
        fields = sorted(short.items(), key=lambda field: not any(map(str.isdigit, str(field[1]))))  # ids first
        if fields:
            yield "- " + ", ".join(f"{key}: {one}".replace("_", " ") for key, one in fields)
        value = [one for key, one in value.items() if key not in short]
    if isinstance(value, list):
        for one in value:
            yield from _as_lines(one)
    else:
        yield str(value)
