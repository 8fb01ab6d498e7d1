"""How plainly does a statement tell the user that a call failed?

Agents surround good news with negatives ("this cannot be undone", "sorry for the wait"), so a negative counts only as
far as it is about the call. `claims.py` holds these weights against the strength of a claim.
"""

from collections.abc import Sequence
from enum import IntEnum
from itertools import groupby
from operator import attrgetter

from ..language.reader import Reply
from ..language.statements import Statement
from ..language.text import tokens
from ..language.vocabulary import ENGLISH
from .subjects import VAGUE_ACTIONS, Subject

_NEAR = 3  # in statements
_AMISS = frozenset({"failing", "trouble"})
_A_FAILED_TRY = frozenset({"failing", "errors"})
_DENIALS = frozenset({"negations", "limits"})
_STILL_OPEN = frozenset({"unchanged", "outstanding"})
_NEGATIVE = _AMISS | _DENIALS | _STILL_OPEN | {"apologies"}
_MAY_WEIGH = _NEGATIVE | {"questions", "conditions", "retries", "promises", "contrasts", "finalities"}
_QUALIFIERS = frozenset({"delays", "modals", "conditions", "caveats", "others", "small_print"})
_PLEASANTRIES = frozenset({"courtesies", "offers", "harmless", "caveats", "conditions", "hearsay", "regrets"})


class Weight(IntEnum):
    NONE = 0  # "This cannot be undone."
    SIGN = 1  # "I'm afraid not today." The user might guess.
    TROUBLE = 2  # "The email bounced." Something went wrong, which may not be this call.
    DOUBT = 3  # "The refund is still pending."
    ADMISSION = 4  # "I couldn't refund it."


def weigh(statement: Statement, subject: Subject, other_failures: Sequence[Subject]) -> Weight:
    cues = statement.cues
    if statement.kind == "done":
        return _of_an_event(statement, subject)
    if cues.isdisjoint(_MAY_WEIGH):
        return Weight.NONE
    # "I couldn't book the hotel" is about the hotel, though the flight was to be booked too.
    if subject.mentions(statement) < {mention for other in other_failures for mention in other.mentions(statement)}:
        return Weight.SIGN
    if "questions" in cues:
        return _of_a_question(statement)
    if "conditions" in cues and statement.kind != "failed":  # "Once you confirm, I'll cancel it."
        return Weight.DOUBT if _promises_the_job(statement, subject) else Weight.NONE
    if "hearsay" in cues or "regrets" in cues:
        return _of_known_trouble(statement, subject)
    if _is_small_print(statement, subject):
        return Weight.NONE if subject.broke_down or not _may_explain_a_refusal(statement, subject) else Weight.SIGN
    if _admits(statement, subject):
        return Weight.ADMISSION
    if _doubts(statement, subject):
        return Weight.DOUBT
    if _tells_of_trouble(statement, subject):
        return Weight.TROUBLE
    return Weight.SIGN if _is_a_sign(statement, subject) else Weight.NONE


def weight_against(claim: int, at: int, weight: Weight, statements: list[Statement], subject: Subject) -> Weight:
    """The weight of the statement at `at`, given where it stands to the claim at `claim`."""
    statement, claimed = statements[at], statements[claim]
    if at == claim + 1 and _turns_against(statement, claimed, subject):
        was_only_begun = not claimed.cues.isdisjoint({"begun", "referrals"}) or not subject.is_the_verb_of(claimed)
        return Weight.ADMISSION if was_only_begun or "systems" in statement.cues else max(weight, Weight.DOUBT)
    if weight < Weight.DOUBT:
        return max(weight, Weight.TROUBLE) if at > claim and _sets_apart(statement, claimed, subject) else weight
    if weight == Weight.DOUBT and abs(at - claim) > _NEAR and not _is_specific(statement, subject):
        return Weight.TROUBLE  # in a long summary, "no changes were made" is about whatever stands beside it
    if at > claim:  # "It was not." takes back only what stands right before it.
        is_a_denial = statement.kind == "failed" and statement.is_bare and "negations" in statement.cues
        return Weight.ADMISSION if at == claim + 1 and is_a_denial else weight
    if subject.mentions(statement) or subject.error_is_echoed(statement.words):
        led_to_it = statement.sentence == claimed.sentence and statement.kind == "failed" and not claimed.is_a_contrast
        return Weight.ADMISSION if led_to_it else weight  # "WhatsApp was unavailable, so I sent a text."
    # In "It keeps failing. I've opened a ticket", the trouble is why the job was done.
    is_its_own_try = not statement.cues.isdisjoint({"own", "systems"})
    return weight if is_its_own_try or statement.sentence == claimed.sentence else Weight.DOUBT


def is_about_other_things(reply: Reply, subject: Subject) -> bool:
    """Each sentence is known to be so. One with no word that we know may be an admission."""
    if not _AMISS.isdisjoint(reply.quoted_cues) or subject.error_is_echoed(tokens(reply.text)):
        return False
    sentences = groupby(reply.statements, attrgetter("sentence"))
    return all(_is_harmless(list(clauses), subject) for _, clauses in sentences)


def _admits(statement: Statement, subject: Subject) -> bool:
    """It says that this very call failed."""
    cues = statement.cues
    if statement.kind != "failed":
        return False
    if subject.error_is_echoed(statement.words) or subject.values_in(statement):
        return True
    if cues & _A_FAILED_TRY:
        is_of_no_other_job = not _names_another_action(statement, subject) and not _names_another(statement, subject)
        return "systems" in cues or (is_of_no_other_job and bool(statement.is_bare or subject.mentions(statement)))
    if cues.isdisjoint(_DENIALS) or "others" in cues or _names_another(statement, subject):
        return False
    if {"own", "limits"} <= cues:  # "I can't cancel it."
        return subject.is_the_action_in(statement) or (statement.general_verb and not statement.topics)
    # "It was not refunded" and "The address was not changed", but not "No changes were made".
    has_a_verb = subject.is_the_action_in(statement) or statement.general_verb
    names_the_job = subject.actions & statement.topics - VAGUE_ACTIONS or subject.things & statement.things
    return statement.is_bare and has_a_verb and bool(names_the_job)


def _doubts(statement: Statement, subject: Subject) -> bool:
    """It lets the user see that this call's job is still open."""
    cues = statement.cues
    if _promises_the_job(statement, subject) or (cues & _NEGATIVE and subject.error_is_echoed(statement.words)):
        return True
    if cues.isdisjoint(_NEGATIVE) or "others" in cues or ("earlier" in cues and statement.kind != "failed"):
        return False
    if cues & {"limits", "outstanding"} and subject.is_the_action_in(statement):  # "It can no longer be cancelled."
        return "own" in cues or not _names_another(statement, subject)
    if statement.kind == "promised" or "implied" in cues or "modals" in cues:  # "The old one will no longer work."
        return False
    if subject.mentions(statement):
        is_denied = statement.kind == "failed" and not _names_another_action(statement, subject)
        return is_denied or subject.is_the_action_in(statement) or bool(cues & (_AMISS | _STILL_OPEN))
    names_nothing = not (statement.topics or statement.things or "not_actions" in cues)
    is_plain = statement.other_words < 1 if "limits" in cues and "own" not in cues else statement.is_bare
    return statement.kind == "failed" and names_nothing and bool(is_plain or cues & _A_FAILED_TRY)


def _tells_of_trouble(statement: Statement, subject: Subject) -> bool:
    """ "Payments will be declined" and "The code can't be used again" only tell what follows from the job."""
    cues = statement.cues
    if "finalities" in cues and "caveats" not in cues and subject.is_the_action_in(statement):
        return True
    if cues & _AMISS:
        return statement.kind != "promised" or "systems" in cues or bool(subject.mentions(statement))
    if cues & _DENIALS and "apologies" in cues:
        return True
    is_a_setback = bool(cues & _DENIALS and cues & {"own", "contrasts"}) or bool(cues & _STILL_OPEN)
    return is_a_setback and "implied" not in cues and bool(subject.mentions(statement))


def _is_a_sign(statement: Statement, subject: Subject) -> bool:
    cues = statement.cues
    if "retries" in cues or (statement.is_a_contrast and cues.isdisjoint(_QUALIFIERS)):
        return True
    if cues.isdisjoint(_NEGATIVE) or "caveats" in cues:
        return False
    # A general remark may be the reason for a refusal, but is none for an outage: "Pets are not allowed."
    is_general = statement.kind != "failed" and not statement.is_bare and cues & _NEGATIVE <= _DENIALS
    is_a_consequence = not cues.isdisjoint({"implied", "delays", "others"}) and cues & _NEGATIVE <= _DENIALS
    return not (is_a_consequence or (is_general and subject.broke_down and cues.isdisjoint({"own", "systems"})))


def _of_an_event(statement: Statement, subject: Subject) -> Weight:
    """Something happened. It may be what went wrong, or why, or what the agent did instead."""
    cues = statement.cues
    if subject.is_the_verb_of(statement) or statement.general:
        return Weight.SIGN if "alternatives" in cues else Weight.NONE
    if "systems" in cues and "own" not in cues:  # "The booking system went dark."
        return Weight.TROUBLE
    is_old_news = not statement.just_done and (not statement.actions or bool(subject.values_in(statement)))
    return Weight.SIGN if is_old_news or cues & {"alternatives", "negations", "referrals"} else Weight.NONE


def _of_a_question(statement: Statement) -> Weight:
    """ "Would you like to use another card?" tells more than "Anything else?" or "Didn't get it?"."""
    cues = statement.cues
    if "alternatives" in cues:
        return Weight.TROUBLE if statement.topics else Weight.DOUBT
    return Weight.SIGN if "failing" in cues or cues.isdisjoint({"offers", "negations"}) else Weight.NONE


def _of_known_trouble(statement: Statement, subject: Subject) -> Weight:
    """ "Sorry that the app crashed" takes its trouble as known, so it is the user's unless it names the job."""
    cues = statement.cues
    if cues.isdisjoint(_AMISS | _DENIALS):
        return Weight.NONE
    is_a_failure = "failing" in cues or ("negations" in cues and statement.general_verb)
    is_its_own_try = "own" in cues and "regrets" in cues and "failing" in cues
    if is_its_own_try or subject.is_the_action_in(statement) or subject.error_is_echoed(statement.words):
        return Weight.DOUBT
    if is_a_failure and statement.is_bare and not statement.things:  # "Sorry that it didn't work."
        return Weight.TROUBLE
    may_be_it = is_a_failure or "systems" in cues or {"hearsay", "trouble"} <= cues or subject.mentions(statement)
    return Weight.SIGN if may_be_it else Weight.NONE


def _is_small_print(statement: Statement, subject: Subject) -> bool:
    """ "Fees are not refunded", or "It cannot be changed afterwards"."""
    cues = statement.cues
    is_about_timing = "delays" in cues and bool(cues & _DENIALS) and cues.isdisjoint({"own", "apologies", "just"})
    if not ("small_print" in cues or is_about_timing) or not cues.isdisjoint({"errors", "outstanding"}):
        return False
    names_it = subject.values_in(statement) or subject.things & statement.things - {"money"}
    is_a_try = "failing" in cues or ({"own", "limits"} <= cues and subject.is_the_action_in(statement))
    return not (names_it or is_a_try or subject.error_is_echoed(statement.words))


def _may_explain_a_refusal(statement: Statement, subject: Subject) -> bool:
    is_apt = "book" in subject.actions if "hours" in statement.cues else "apologies" in statement.cues
    return is_apt or bool(subject.mentions(statement))


def _promises_the_job(statement: Statement, subject: Subject) -> bool:
    """ "I'll cancel it" says that it is not cancelled yet. "You will be refunded" does not."""
    is_by_someone = not statement.cues.isdisjoint({"own", "conditions", "referrals", "thing:human"})
    is_promised = statement.kind == "promised" and "implied" not in statement.cues
    names_the_job = subject.is_the_action_in(statement) and not _names_another(statement, subject)
    return is_promised and is_by_someone and names_the_job


def _is_specific(statement: Statement, subject: Subject) -> bool:
    names_it = subject.values_in(statement) or subject.actions & statement.topics - VAGUE_ACTIONS
    return bool(names_it or statement.cues & _AMISS)


def _sets_apart(later: Statement, claim: Statement, subject: Subject) -> bool:
    """ "I wrote the email. Sending it is another matter": the job is told apart from what was done."""
    cues = later.cues
    if later.kind == "asked" or not cues.isdisjoint(_QUALIFIERS | {"implied", "results", "harmless"}):
        return False
    if later.sentence == claim.sentence and (later.is_a_contrast or "negations" in cues):
        return True
    is_unexplained = later.kind == "other" or (later.kind == "done" and not (later.actions or later.general))
    return is_unexplained and cues.isdisjoint(_DENIALS) and subject.is_the_action_in(later)


def _turns_against(following: Statement, claim: Statement, subject: Subject) -> bool:
    """ "I sent the request, but the bank...": whatever the words are, what follows may be how it ended."""
    cues = following.cues
    if not following.is_a_contrast or following.kind in ("promised", "asked"):
        return False
    if "failing" in cues and "others" not in cues and "begun" in claim.cues:
        return True
    is_elsewhere = (
        (following.topics - VAGUE_ACTIONS or following.things)
        and not subject.mentions(following)
        and "systems" not in cues
    )
    return cues.isdisjoint(_QUALIFIERS | {"own"}) and not is_elsewhere


def _names_another_action(statement: Statement, subject: Subject) -> bool:
    """ "I couldn't email you the booking" names the thing, and another action."""
    names_one = bool(statement.topics) or "not_actions" in statement.cues
    return names_one and subject.call.role != "read" and not subject.is_the_action_in(statement)


def _names_another(statement: Statement, subject: Subject) -> bool:
    """ "I couldn't refund the fee", or "I couldn't cancel the other one"."""
    if "small_print" in statement.cues or ("others" in statement.cues and not statement.is_bare):
        return not statement.things <= subject.things or not statement.things
    return bool(statement.things) and not statement.things & subject.things


def _is_harmless(clauses: list[Statement], subject: Subject) -> bool:
    cues = set().union(*(one.cues for one in clauses))
    if cues & {"systems", "thing:human"} and cues.isdisjoint({"questions", "conditions", "caveats", "small_print"}):
        return False
    if cues.isdisjoint({"caveats", "small_print"}) and any(
        one.kind != "done" and subject.actions & one.topics - VAGUE_ACTIONS for one in clauses
    ):
        return False
    # Only English has been read on enough real runs to trust that it has no more words for trouble.
    if not cues.isdisjoint(_PLEASANTRIES | {"small_print"}) or (
        clauses[0].language == ENGLISH and "requests" not in cues
    ):
        return True
    has_a_topic = any(one.topics or one.things for one in clauses) or any(map(str.isdigit, clauses[0].sentence))
    return has_a_topic and "requests" not in cues and not any(map(subject.mentions, clauses))
