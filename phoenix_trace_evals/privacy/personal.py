"""Personal details that are known by their shape: emails, and the numbers of phones, cards, accounts and people."""

import re
from collections.abc import Iterator
from importlib import import_module

from ..patterns import regex
from .search import Found, is_called_an_id

# A pattern that is tried on all text begins with fixed characters, which are many times quicker to look for.
_LETTER = r"[^\W_\u2e80-\ud7ff]"  # Chinese, Japanese and Korean run on without a space
_DOMAIN = regex(
    rf"""(?: @ | %40 | &\#(?:64|x40); | \\u0040 | \[(?i:at)\]\ ? | \((?i:at)\)\ ? )
         (?P<domain> (?: [\w-]{{1,63}}+ (?:\.|\ ?[\[(](?i:dot)[\])]\ ?) ){{1,8}}?
                     (?: (?:{_LETTER}|-){{1,63}}+ \. ){{0,8}}
                     (?: xn--\w+ | (?:(?!\d){_LETTER}){{2,24}} | 中国 | 公司 ) )""",
    re.VERBOSE,
)
_NAME_PART = rf"{_LETTER}|%2[BbEe]|\\u0(?!0[0-7])\w{{3}}"
# An address may follow an escape, as in JSON's `\nsomeone@…`.
_NAME = regex(rf"(?:(?!(?<=\\)[nrt])(?:{_NAME_PART})(?:{_NAME_PART}|[._+'-]){{0,127}}+|[\u2e80-\ud7ff]{{1,4}}) ?\Z")
_LONGEST_NAME = 128
_NO_ADDRESS = regex(r"git@.*|[^@]*@\dx\.(?:png|jpg|svg|webp)")

_GAP = r"(?:[ \t\n._+/-]{1,3}|%20)"
_NUMBERS = regex(r"\d(?<!\d\d)(?:(?:%20|[ \t\n._+/()-]{0,3}+)\d){7,}+")  # the shortest phone has eight digits
_CARD = regex(
    rf"""(?: (?<![\d.]) | (?<=\D\.) )
         (?: \d{{13,19}} | \d{{4}}{_GAP} (?: \d{{4}}{_GAP}\d{{4}}{_GAP}\d{{1,4}} | \d{{6}}{_GAP}\d{{4,5}} ) ) (?!\d)""",
    re.VERBOSE,
)
_AS_PRINTED = regex(r"\d{4}([ .-])(?:\d{4}\1\d{4}\1\d{4}|\d{6}\1\d{4,5})")
_PHONE = regex(
    r"""(?: (?<![A-Za-z0-9_.+\\-]) | (?<=\\[nrt]) | (?<=[a-z][.-]) | (?=%2B) )
        (?: (?:\+|%2B|00(?=[1-9]\d{0,2}[ ]))[1-9](?:[ ./()-]{0,3}\d){7,14}
          | (?:1[ .-]?)?\d{3}[ .-]\d{3}[ .-]\d{4}
          | (?:[18][ .-]?)?\(\d{2,3}\)[ -]?\d{3,5}[ .-]\d\d[ -]?\d\d
          | \(?0[1-9]\d{0,3}\)?[ /-]\d{3,4}[ -]?\d{3,4}
          | 0[1-9](?:[ .]\d\d){4} | 0[1-9]\d\d[ ]\d{3}[ ]\d{3}
          | 1[3-9]\d[ -]?\d{4}[ -]?\d{4} | [6-9]\d{4}[ ]\d{5} )
        (?: (?=x\d|ext) | (?![A-Za-z0-9_]|[.-]\d) )""",
    re.VERBOSE,
)
# One number in ten passes a card's check, so its first digits and its length must also be an issuer's.
_ISSUED = regex(r"4\d{12}|3[47]\d{13}|3[0689]\d{12}|(?:2[2-7]|35|[456]\d)\d{14}(?:\d{3})?|62\d{15,16}")

_IBAN = regex(r"(?<![A-Za-z0-9])[A-Za-z]{2}\d\d(?:[ -]?[A-Za-z0-9]){11,30}")
_SHORTEST_IBAN = 15
# Shapes that few other numbers have, by the module of python-stdnum that checks them. Others need a label.
_NATIONAL_IDS = {
    "us.ssn": r"\d{3}-\d\d-\d{4}",
    "br.cpf": r"\d{3}\.\d{3}\.\d{3}-\d\d",
    "cn.ric": r"[1-8]\d{5}(?:19|20)\d{9}[\dXx]",
    "kr.rrn": r"\d{6}-[1-8]\d{6}",
    "fr.nir": r"[12] \d\d \d\d \d[\dAB] \d{3} \d{3} \d\d",
    "es.dni": r"\d{8}-?[A-Z]",
    "es.nie": r"[XYZ]-?\d{7}-?[A-Z]",
    "it.codicefiscale": r"[A-Z]{6}\d\d[A-Z]\d\d[A-Z]\d{3}[A-Z]",
    "mx.curp": r"[A-Z]{4}\d{6}[HM][A-Z]{5}[A-Z\d]\d",
}
_NATIONAL_ID = regex(rf"(?<![\w.-])(?:{'|'.join(f'({shape})' for shape in _NATIONAL_IDS.values())})(?![\w-])", re.ASCII)
# Each of those numbers has this in it, and most text does not.
_LIKE_A_NUMBER = regex(r"\d(?<!\d\d)(?:(?:\D{0,3}+\d){6}|(?<=[A-Za-z]{2}\d)\d)")
_LONGEST_LEAD = 6  # the letters with which such a number may begin


def personal_details(text: str) -> list[Found]:
    found = list(_emails(text)) if _DOMAIN.search(text) else []
    if first := _LIKE_A_NUMBER.search(text):
        start = max(first.start() - _LONGEST_LEAD, 0)
        found += (*_ibans(text, start), *_national_ids(text, start), *_cards_and_phones(text, start))
    return found


def identity(kind: str, written: str) -> str:
    """What is the same however the detail is written. A phone's last digits are, with or without a country's code."""
    characters = "".join(filter(str.isalnum, written.replace("%20", ""))).lower()
    return characters[-9:] if kind == "phone" else characters


def _emails(text: str) -> Iterator[Found]:
    done = 0
    for found in _DOMAIN.finditer(text):
        name = _NAME.search(text, max(done, found.start() - _LONGEST_NAME), found.start())
        # Only `[at]` may follow a space, or a decorator would be an address.
        is_attached = name and (not name[0].endswith(" ") or found[0][0] in "[(")
        if name and is_attached and not _NO_ADDRESS.fullmatch(text, name.start(), found.end()):
            done = found.end()
            yield Found(name.start(), done, "email", f"{name[0].strip()}@{found['domain']}".lower())


def _ibans(text: str, at: int) -> Iterator[Found]:
    while found := _IBAN.search(text, at):
        start = found.start()
        # The pattern runs on into the words that follow, so each place where a word ends is tried.
        ends = (end for end in range(found.end(), start + _SHORTEST_IBAN - 1, -1) if _ends_a_word(text, end))
        end = next((end for end in ends if _is_valid("iban", text[start:end], check_country=False)), None)
        if end:
            yield Found(start, end, "iban")
        at = end or start + 1


def _ends_a_word(text: str, end: int) -> bool:
    following = text[end : end + 1]
    return text[end - 1].isalnum() and not (following.isascii() and following.isalnum())


def _national_ids(text: str, at: int) -> Iterator[Found]:
    for found in _NATIONAL_ID.finditer(text, at):
        module = list(_NATIONAL_IDS)[(found.lastindex or 1) - 1]
        if not is_called_an_id(text, found.start()) and _is_valid(module, found[0]):
            yield Found(*found.span(), "id")


def _cards_and_phones(text: str, at: int) -> Iterator[Found]:
    """Only long runs of digits are looked at closely."""
    for run in _NUMBERS.finditer(text, at):
        start = max(run.start() - len("%2B"), 0)
        for card in _cards(text, start, run.end()):
            yield from _phones(text, start, card.start)
            yield card
            start = card.end
        yield from _phones(text, start, run.end() + len("ext"))


def _cards(text: str, start: int, end: int) -> Iterator[Found]:
    while found := _CARD.search(text, start, end):
        digits = identity("card", found[0])
        is_mistyped = _AS_PRINTED.fullmatch(found[0]) and not is_called_an_id(text, found.start())
        if is_mistyped or (_ISSUED.fullmatch(digits) and _is_valid("luhn", digits)):
            yield Found(*found.span(), "card")
            start = found.end()
        else:
            start = found.start() + 1


def _phones(text: str, start: int, end: int) -> Iterator[Found]:
    for found in _PHONE.finditer(text, start, end):
        if found[0][0] in "+(" or not is_called_an_id(text, found.start()):
            yield Found(*found.span(), "phone", identity("phone", found[0].removeprefix("%2B")))


def _is_valid(module: str, number: str, **options: bool) -> bool:
    """python-stdnum takes 50 ms to import, which text with no such number never pays."""
    return bool(import_module(f"stdnum.{module}").is_valid(number, **options))
