"""`over_exploration`: much of the run was searching and reading that led nowhere."""

import re
import string
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache

from ...coding.output import output_of
from ...coding.paths import kind_of, name_of
from ...coding.records import Action
from ...model.needs import ARGUMENTS, MESSAGES, RESULTS
from ...model.records import ToolCall
from ...patterns import regex
from ...values import leaves
from .facts import RunFacts, Symptom

# Any run takes a few looks to find its way.
_FEWEST = 4
_LEAST_SHARE = 1 / 3
_SHARE_OF_SEARCHES = 0.45
_SEARCHES_TO_FIND_A_LINE = 2
_ERROR_CHARACTERS = 20_000  # a test run's failures are at the end of its output
# The letters of Latin, Greek, Cyrillic, Armenian, Hebrew, Arabic, Indic and Georgian, with the marks that `\w` lacks.
_TERM = regex(r"[a-z_\u00c0-\u0dff\u10a0-\u10ff\u1e00-\u1fff]{5,}|[a-z_]*\d\w+")
# Thai, Lao, Burmese, Khmer, Japanese, Chinese and Korean do not set words apart, so any two characters are a term.
_UNSPACED_TERM = regex(r"(?=([\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u4e00-\u9fff\uac00-\ud7af]{2}))")
_FILE = regex(r"[\w-]+(?:\.[\w-]+)*")
_NOTHING = regex(
    r"\W*(?:null|none|(?:found )?(?:no|0|zero) (?:\w+ ){0,2}(?:match|result|file|hit|found|record|item)\w*\b.*"
    r"|nothing\b.*|(?:results?|matches|hits|items|data)\W*|not found.*|未找到.*|没有.*|无结果.*)?\W*",
    re.IGNORECASE | re.DOTALL,
)
_PUNCTUATION = string.punctuation.replace("_", "").encode()
_SEPARATORS = bytes.maketrans(_PUNCTUATION, b" " * len(_PUNCTUATION))
_Look = tuple[ToolCall, Action]


def over_exploration(facts: RunFacts) -> Symptom:
    looks = [(call, action) for call, action in facts.lookups if not call.lacks(ARGUMENTS | RESULTS)]
    repeats = {call.step: "repeated" for call in _repeats(facts, looks)}
    searches = sum(action.action == "search" for _, action in looks)
    enough = max(_FEWEST, _LEAST_SHARE * len(facts.work_calls))
    if facts.edits and searches > _FEWEST and searches >= _SHARE_OF_SEARCHES * len(facts.work_calls):
        enough = _FEWEST - 1  # the run was mostly searching
    elif facts.edits:  # what follows the last edit is checking
        looks = [(call, action) for call, action in looks if call.step < facts.edits[-1].step]
    if len(looks) < _FEWEST:
        return Symptom(repeats)
    fresh = [(call, action) for call, action in looks if call.step not in repeats]
    empty = {call.step: "found nothing" for call, action in fresh if _found_nothing(call, action)}
    fruitful = [(call, action) for call, action in fresh if call.step not in empty and not call.failed]
    suspects = set(_off_the_fix(facts, fruitful)) if facts.edits else {call.step for call, _ in fruitful}
    if len(repeats) + len(empty) + len(suspects) < enough:  # reading the results' terms is the slow part
        return Symptom(repeats)
    unused = suspects.difference(_informing(facts, fruitful)) if facts.edits else _never_used(facts, fruitful)
    needless = repeats | empty | dict.fromkeys(unused, "led nowhere")
    if len(needless) < enough:
        return Symptom(repeats)
    how = ", ".join(f"{count} {what}" for what, count in Counter(needless.values()).most_common())
    return Symptom(needless, f"{len(needless)} of {len(facts.lookups)} searches and reads were needless: {how}")


def _repeats(facts: RunFacts, looks: list[_Look]) -> Iterator[ToolCall]:
    seen = set()
    for call, _ in looks:
        if not call.failed:
            key = call.signature, call.turn, call.result
            if key in seen and not facts.traces.is_polling(call):
                yield call
            seen.add(key)


def _found_nothing(call: ToolCall, action: Action) -> bool:
    if call.failed:
        return action.action == "search" or bool(action.target)  # a guess at a file's name
    text = output_of(call).text.replace("</output>", "").strip()
    return action.failed or (len(text) < 200 and _NOTHING.fullmatch(text) is not None)


def _off_the_fix(facts: RunFacts, looks: list[_Look]) -> Iterator[int]:
    """The looks that neither find or open a file that the run edits, nor read a test or a file that it was told of."""
    unfound = {name_of(edit.path) for edit in facts.edits}
    touched = {name_of(edit.path) for edit in facts.work.edits} if facts.work else set()
    errors = [run.output[-_ERROR_CHARACTERS:] for run in facts.tests[:1] if run.red]
    named = {name for name in _files_in(*facts.trace.user_messages, *errors) if "." in name}
    searches = 0  # in a row
    for call, action in looks:
        searches = searches + 1 if action.action == "search" else 0
        asked, text = _files_in(action.target or call.arguments), output_of(call).text
        leads = asked & unfound
        if any(name in text for name in unfound - leads):
            leads |= _files_in(text) & unfound
        unfound -= leads
        is_in_the_fix = leads or (asked & touched and searches <= _SEARCHES_TO_FIND_A_LINE)
        is_background = asked & named or any(kind_of(name) == "test" for name in (*asked, action.target))
        if not (is_in_the_fix or (is_background and not searches)):
            yield call.step


def _informing(facts: RunFacts, looks: list[_Look]) -> Iterator[int]:
    """The reads that were the first to show a term that the run's edits add."""
    unseen = {term for edit in facts.edits for term in _terms(edit.added) - _terms(edit.removed)}
    unseen -= _terms(*facts.trace.user_messages)
    for call, action in looks:
        if unseen and (shown := _terms(output_of(call).text) & unseen):
            unseen -= shown
            if action.action != "search":
                yield call.step


def _never_used(facts: RunFacts, looks: list[_Look]) -> Iterator[int]:
    """The needless looks of a run that edits nothing.

    A look is needed if it opens a record that the run knew of, or if something new in its result turns up later.
    """
    trace = facts.trace
    if (trace.absent | trace.lost) & MESSAGES or not (trace.messages or facts.changes):
        return
    uses = [(message.position, message.text) for message in trace.messages]
    uses += [(call.position, call.arguments) for call, action in facts.work_calls if action.action != "search"]
    last_use = {term: position for position, text in sorted(uses) for term in _terms(text)}
    known = _terms(*trace.user_messages).union(*map(_terms_of_prompt, trace.context))
    for call, action in looks:
        asked = _terms(*(str(value) for _, value in leaves(call.args)))
        new = _terms(call.result) - known - asked
        is_follow_up = action.action == "read" and asked <= known
        if not is_follow_up and not any(last_use.get(term, -1) > call.position for term in new):
            yield call.step
        known |= new


def _terms(*texts: str) -> set[str]:
    """Long words, and those with a digit. Most words come many times, so the patterns see only the distinct ones."""
    words = set(" ".join(texts).lower().encode(errors="replace").translate(_SEPARATORS).split())
    text = b" ".join(words).decode()
    terms = set(_TERM.findall(text))
    return terms if text.isascii() else terms.union(_UNSPACED_TERM.findall(text))


_terms_of_prompt = lru_cache(maxsize=16)(_terms)  # most runs have the same one


def _files_in(*texts: str) -> set[str]:
    return set(_FILE.findall(" ".join(texts)))
