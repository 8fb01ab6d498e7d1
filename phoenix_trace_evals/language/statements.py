"""What one clause says: its kind, and what it is about.

A clause is read from its cues, which are the phrases of its language's file that it holds. `languages/en.toml` says
what each kind of cue means.
"""

from functools import lru_cache
from itertools import takewhile
from typing import Literal

import msgspec

from .phrase_search import Found, Tags
from .text import PAUSES

Kind = Literal["done", "failed", "promised", "asked", "other"]

# After one of these, a verb no longer says that something happened.
HEDGES = frozenset({"negations", "failing", "limits", "modals", "promises", "requests", "unchanged"})
# A clause with one of these is about someone else's words, another time or something that may never happen.
ASIDES = frozenset({"hearsay", "conditions", "quoted"})
_NEGATIVE = frozenset({"negations", "failing", "limits"})
_GENERAL = frozenset({"done", "doing"})
_OTHER_VERBS = _GENERAL | {"not_actions"}
_KIND_OF_HEDGE: dict[str, Kind] = {"promises": "promised", "requests": "asked", "modals": "other"}
_GOVERNING = HEDGES - {"unchanged"}
_MARKER_REACH = 8  # in cues
_MARKER_GAP = 3  # in characters
_RECENT = frozenset({"own", "just", "done_markers"})


class Statement(msgspec.Struct, gc=False):
    sentence: str  # as it was written, for quoting
    words: list[str]  # of the clause, in lower case
    language: str
    cues: set[str]  # the entries of the language's file that its phrases are in
    kind: Kind = "other"
    topics: frozenset[str] = frozenset()  # the actions that it names, in any form
    things: frozenset[str] = frozenset()
    verbs: tuple[int, ...] = ()  # the places of the words that say that something was done
    actions: frozenset[str] = frozenset()  # what they say was done: `refund`, `cancel`...
    general: bool = False  # one of them says so without saying what: "done", "went through"
    just_done: bool = False  # "I've sent it" or "it has now been sent", where "it was sent" may be old news
    is_a_contrast: bool = False  # "but..."
    other_words: float = 0  # how many of its words its language's file does not list
    details: list["Statement"] = []  # the list or the summary that follows it

    @property
    def text(self) -> str:
        return " ".join(self.words)

    @property
    def is_bare(self) -> bool:
        """It names next to nothing that we do not know, as in "that didn't work"."""
        return self.other_words <= 1

    @property
    def has_a_general_verb(self) -> bool:
        return not _GENERAL.isdisjoint(self.cues)


def read_clause(statement: Statement, found: Found, *, verb_last: bool) -> None:
    """Fill in the kind. Its cues so far are those that it inherits, such as the condition that opened its sentence."""
    inherited = frozenset(statement.cues)
    cues, found = statement.cues, _less_a_tickets_subject(found)
    for _, _, tags in found:
        cues |= tags
    statement.topics, statement.things = _topics_and_things(frozenset([cue for cue in cues if ":" in cue]))
    if "regrets" in cues and all(
        PAUSES.intersection(statement.words[end : end + 1]) for _, end, tags in found if "regrets" in tags
    ):
        cues.remove("regrets")  # "Sorry, it failed" breaks the news, where "Sorry it failed" takes it as known
    if "hearsay" in cues and "hearsay" not in inherited and _only_refers_back(found):
        cues.remove("hearsay")
    if "questions" in inherited:
        statement.kind = "asked"
    elif not ASIDES.isdisjoint(cues):
        is_consequence = "conditions" in inherited and not any("conditions" in tags for _, _, tags in found)
        if is_consequence and {"failing", "own"} <= cues:
            statement.kind = "failed"  # "When I tried, I couldn't cancel it."
        elif is_consequence and "promises" in cues:
            statement.kind = "promised"
    else:
        standing = verbs = _past_verbs(statement.words, found, cues, verb_last=verb_last)
        if verbs and not HEDGES.isdisjoint(cues):
            standing = _unhedged(verbs, found, inherited, verb_last=verb_last)
        if standing and not _is_trouble(standing, cues) and not _may_be_a_setback(statement, standing):
            _mark_done(statement, standing, found)
        else:
            statement.kind = _kind_without_a_claim(verbs, found, cues, verb_last=verb_last)
            if "implied" in cues and statement.kind == "other" and _NEGATIVE.isdisjoint(cues) and "modals" not in cues:
                statement.kind = "promised"


def _less_a_tickets_subject(found: Found) -> Found:
    """Chinese, Japanese and Korean say "about the failed login, I've opened a ticket", and that failure is no news."""
    for at, (_, _, tags) in enumerate(found):
        if "concerning" in tags and any("thing:ticket" in later for _, _, later in found[at + 1 :]):
            return found[at + 1 :]
    return found


def _only_refers_back(found: Found) -> bool:
    """In "I've cancelled the order you mentioned", the user's words only pick out the object."""
    before = [tags for _, _, tags in takewhile(lambda one: "hearsay" not in one[2], found)]
    return any("own" in tags for tags in before) and any(is_past(tags) and tags != {"past"} for tags in before)


def _past_verbs(words: list[str], found: Found, cues: set[str], *, verb_last: bool) -> Found:
    """The phrases that, unless something hedges them, say that a thing was done."""
    verbs = []
    has_subject = not _RECENT.isdisjoint(cues) or "auxiliaries" in cues
    for at, (start, end, tags) in enumerate(found):
        if "done_markers" in tags:
            verbs += _verb_marked_at(at, words, found, verb_last=verb_last)
        elif is_past(tags) and "not_actions" not in tags:
            # "your booked flight"
            is_an_adjective = at > 0 and found[at - 1][1] == start and "articles" in found[at - 1][2]
            is_a_verb = tags != {"past"} or has_subject or start == 0 or end == len(words)
            is_an_adjective |= not has_subject and {"question_words", "modals"} <= cues  # "which saved card you'd like"
            if is_a_verb and not is_an_adjective:
                verbs.append((start, end, tags))
    return verbs


@lru_cache(maxsize=4096)
def is_past(tags: Tags) -> bool:
    return any(tag in ("past", "done", "passing") or tag.startswith("done:") for tag in tags)


def _verb_marked_at(at: int, words: list[str], found: Found, *, verb_last: bool) -> Found:
    """A marker such as 已, しました or "was able to" puts the nearest verb in the past, but not back over a comma."""
    start, end, own_tags = found[at]
    nearby = found[max(at - _MARKER_REACH, 0) : at + _MARKER_REACH]
    verbs = [one for one in nearby if not _OTHER_VERBS.isdisjoint(one[2]) or _actions_in(one[2])]
    verbs = [one for one in verbs if PAUSES.isdisjoint(words[one[1] : start])]

    def remoteness(verb: tuple[int, int, Tags]) -> tuple[bool, int]:
        may_be_a_noun = bool(_after("thing:", verb[2]))  # 预订已取消: "the booking is cancelled"
        return verb_last and verb[0] > start, max(verb[0] - end, start - verb[1]) + _MARKER_GAP * may_be_a_noun

    nearest = min(verbs, key=remoteness, default=None)
    # In 发送的时候卡壳了, "it stalled while sending", the marker belongs to a verb that we do not know.
    if nearest is None or _unlisted_between(nearest[1], start, found) > _MARKER_GAP:
        return [(start, end, own_tags)]
    return [] if "not_actions" in nearest[2] else [(min(start, nearest[0]), max(end, nearest[1]), nearest[2])]


def _unlisted_between(start: int, end: int, found: Found) -> int:
    return end - start - sum(stop - at for at, stop, _ in found if start <= at < end)


def _unhedged(verbs: Found, found: Found, inherited: Tags, *, verb_last: bool) -> Found:
    """A hedge governs what follows it, and a negation the word before it too: "I changed nothing"."""
    hedges = frozenset().union(*(tags for _, _, tags in found)) & (HEDGES | {"own"})
    if hedges == {"failing"} and len(found) > 1 and "just" in found[-2][2] and "passing" in found[-1][2]:
        return found[-1:]  # "The test that failed now passes."
    if verb_last or not HEDGES.isdisjoint(inherited):
        return []
    start, _, tags = next(one for one in found if not HEDGES.isdisjoint(one[2]))
    return [verb for verb in verbs if verb[1] + (not _NEGATIVE.isdisjoint(tags)) <= start]


def _is_trouble(verbs: Found, cues: set[str]) -> bool:
    """In "I got an error" the trouble is the news. In "I refunded the failed payment" it is not."""
    if "trouble" not in cues and "failing" not in cues:
        return False
    actions = {action for _, _, tags in verbs for action in _actions_in(tags)}
    if not actions.isdisjoint({"fix", "edit", "pass"}):
        return False
    is_named = bool(actions) or any(_GENERAL & tags for _, _, tags in verbs)
    return "systems" in cues or not is_named or (verbs[0][0] > 0 and _RECENT.isdisjoint(cues))


def _may_be_a_setback(statement: Statement, verbs: Found) -> bool:
    """After "but" or "sorry", someone else's verb that we do not know is no good news: "but the bank parked it"."""
    is_known = any(_actions_in(tags) or _GENERAL & tags for _, _, tags in verbs)
    return (statement.is_a_contrast or "apologies" in statement.cues) and not is_known and "own" not in statement.cues


def _mark_done(statement: Statement, verbs: Found, found: Found) -> None:
    statement.kind = "done"
    statement.verbs = tuple(dict.fromkeys(at for start, end, _ in verbs for at in (start, end - 1)))
    statement.actions = frozenset(action for _, _, tags in verbs for action in _actions_in(tags))
    statement.general = any(_GENERAL & tags for _, _, tags in verbs)
    is_recent = not _RECENT.isdisjoint(statement.cues) or found[0][:2] == verbs[0][:2] == (0, verbs[0][1])
    statement.just_done = is_recent and "earlier" not in statement.cues


def _kind_without_a_claim(verbs: Found, found: Found, cues: set[str], *, verb_last: bool) -> Kind:
    hedges = [tags for _, _, tags in found if not _GOVERNING.isdisjoint(tags)]
    # In "it may not arrive" and "I will not charge you", the first hedge governs the second.
    governing = frozenset().union(*(hedges if verb_last else hedges[:1]))
    if "earlier" in cues and "own" not in cues:
        return "other"
    is_foretold = verb_last and "promises" in cues and cues.isdisjoint({"done_markers", "just", "own"})
    if ("failing" in governing and not is_foretold) or {"negations", "done_markers"} <= cues:
        return "failed"
    if "limits" in governing or {"negations", "modals"} <= governing:
        # "I can't cancel it" and "Unable to cancel" are failures, where "it cannot be changed" is a rule.
        return (
            "failed"
            if cues & {"own", "systems", "apologies"} or (found[0][0] == 0 and "limits" in found[0][2])
            else "other"
        )
    for entry, kind in _KIND_OF_HEDGE.items():
        if entry in governing:
            return kind
    if "negations" in governing:
        names_a_try = "auxiliaries" in governing and any(_actions_in(tags) or _OTHER_VERBS & tags for *_, tags in found)
        return "failed" if verbs or names_a_try or "systems" in cues else "other"
    return "failed" if "trouble" in cues else "other"


@lru_cache(maxsize=4096)
def _actions_in(tags: Tags) -> set[str]:
    return (_after("done:", tags) or _after("words:", tags)) | ({"pass"} if "passing" in tags else set())


@lru_cache(maxsize=4096)
def _topics_and_things(tags: Tags) -> tuple[Tags, Tags]:
    return frozenset(_after("words:", tags) | _after("done:", tags)), frozenset(_after("thing:", tags))


def _after(prefix: str, tags: Tags) -> set[str]:
    return {tag[len(prefix) :] for tag in tags if ":" in tag and tag.startswith(prefix)}
