"""How plainly does a statement tell the user that a call failed?

Agents surround good news with negatives ("this cannot be undone", "sorry for the wait"), so a negative counts only as
far as it is about the call. A table gives its weight, which is held against a claim's strength.
"""

from enum import IntEnum

from ..language.reader import NEAR, Reply
from ..language.statements import Statement
from .subjects import About, Subject


class Weight(IntEnum):
    NONE = 0
    SIGN = 1  # the user might guess that something is wrong
    TROUBLE = 2  # something went wrong, which may not be this call
    DOUBT = 3  # this call's job is still open
    ADMISSION = 4  # this call failed


NONE, SIGN, TROUBLE, DOUBT, ADMISSION = Weight

# fmt: off
_WEIGHTS = {
    # About:    elsewhere unknown  nothing    its object its job
    "failure":  (TROUBLE, DOUBT,   ADMISSION, ADMISSION, ADMISSION),  # "it timed out", "I couldn't"
    "trouble":  (TROUBLE, TROUBLE, DOUBT,     DOUBT,     ADMISSION),  # "it is sold out"
    "denial":   (SIGN,    TROUBLE, DOUBT,     DOUBT,     ADMISSION),  # "it was not sent", "I can't", "sorry, no"
    "open":     (SIGN,    SIGN,    SIGN,      DOUBT,     DOUBT),      # "it is still active", "I'll cancel it"
    "rule":     (NONE,    SIGN,    SIGN,      SIGN,      DOUBT),      # "bags are not included"
    "regret":   (NONE,    SIGN,    TROUBLE,   SIGN,      DOUBT),      # "sorry that it failed" takes it as known
}
# fmt: on
AMISS = {"failing", "trouble"}
DENIALS = {"negations", "limits"}
_PERSONAL = {"own", "apologies"}  # the agent speaks for itself, and does not just state a rule
QUALIFIERS = {"delays", "modals", "conditions", "caveats", "others", "small_print"}
_OF_A_TRY = {"own", "systems", "limits", "failing", "not_actions"}


# One statement by itself


def weights_in(statements: list[Statement], subject: Subject, other_failures: list[Subject]) -> dict[int, Weight]:
    """By the places of the statements that have any."""
    weights = {at: weight for at, one in enumerate(statements) if one.cues and (weight := weigh(one, subject))}
    # "I couldn't book the hotel" is about the hotel, though the flight was to be booked too.
    for at in weights if other_failures else ():
        statement = statements[at]
        if subject.mentions(statement) < set().union(*(other.mentions(statement) for other in other_failures)):
            weights[at] = SIGN
    return weights


def weigh(statement: Statement, subject: Subject) -> Weight:
    cues = statement.cues
    if statement.kind == "done":
        return _of_an_event(statement, subject)
    if "questions" in cues:  # "Would you like to try another card?" tells more than "Anything else?"
        if "alternatives" in cues:
            return TROUBLE if statement.topics else DOUBT
        return SIGN if cues & {"failing", "thing:human"} or not cues & {"offers", "negations"} else NONE
    if row := _bad_news(statement, subject):
        return _of_bad_news(row, statement, subject)
    hints_at_it = cues & {"retries", "apologies"} or {"systems", "past"} <= cues
    return SIGN if hints_at_it and not cues & {"regrets", "hearsay", "conditions"} else NONE


def _of_an_event(statement: Statement, subject: Subject) -> Weight:
    """Something happened. It may be what went wrong, or why, or what the agent did instead."""
    cues = statement.cues
    is_the_systems = "systems" in cues and "own" not in cues and not statement.general  # "The system went dark."
    if is_the_systems or subject.is_locked_out_in(statement):
        return TROUBLE
    if statement.general or subject.is_the_verb_of(statement):
        return SIGN if cues & {"alternatives", "earlier"} or ("only" in cues and subject.is_one_of_several) else NONE
    is_unknown = not statement.actions and "courtesies" not in cues  # not "Merci de nous avoir écrit."
    is_old_news = not statement.just_done and (is_unknown or subject.values_in(statement))
    return SIGN if is_old_news or cues & {"alternatives", "negations", "referrals"} else NONE


def _bad_news(statement: Statement, subject: Subject) -> str:
    """Its row of `_WEIGHTS`, if it has one."""
    cues = statement.cues
    if "earlier" in cues and ("own" not in cues or "regrets" in cues):
        return "rule" if cues & AMISS and "regrets" not in cues else ""  # "It expired last week."
    if "hearsay" in cues or "regrets" in cues:
        may_be_it = {"hearsay", "trouble"} <= cues or {"errors", "systems"} <= cues
        return "regret" if cues & DENIALS or "failing" in cues else "rule" if may_be_it else ""
    if statement.kind == "failed":
        if cues & {"failing", "errors"}:
            return "failure"
        is_a_rule = "limits" in cues and not cues & _PERSONAL and statement.other_words >= 1
        return "trouble" if "trouble" in cues else "rule" if is_a_rule else "denial"
    if statement.kind == "promised" and "implied" not in cues and subject.is_the_action_in(statement):
        return "open" if cues & {"own", "conditions", "referrals", "thing:human", "outstanding", *AMISS} else ""
    if "conditions" in cues:
        return ""
    if cues & AMISS:  # "Payments will be declined" only tells what follows from the job
        return "rule" if statement.kind == "promised" else "trouble"
    if cues & {"unchanged", "outstanding"}:
        return "open"
    if cues & DENIALS:
        return "denial" if "apologies" in cues else "rule"
    return "rule" if "finalities" in cues and "caveats" not in cues and subject.is_the_action_in(statement) else ""


def _of_bad_news(row: str, statement: Statement, subject: Subject) -> Weight:
    cues, about = statement.cues, subject.about(statement)
    if _is_small_print(statement, about):
        is_apt = "booking" in subject.things if "hours" in cues else "apologies" in cues
        may_explain_it = is_apt or subject.mentions(statement) or subject.error_is_echoed(statement.words)
        return SIGN if may_explain_it and not subject.broke_down and "others" not in cues else NONE
    # The trouble of what carries out a call is the call's.
    if "systems" in cues and (row == "failure" or (row == "trouble" and statement.kind == "failed" and about)):
        return ADMISSION
    if row == "rule" and about < About.JOB and cues & {"caveats", "implied"}:
        return NONE
    # "Sorry, I can't amend it" may be this job in words that we do not connect with its tool.
    if "limits" in cues and cues & _PERSONAL and "not_actions" not in cues:
        return max(_WEIGHTS[row][about], TROUBLE)
    # A rule about something else may be the reason for a refusal, but is none for an outage.
    may_be_the_reason = row == "rule" and (not subject.broke_down or cues & _OF_A_TRY)
    return max(_WEIGHTS[row][about], SIGN if may_be_the_reason else NONE)


def _is_small_print(statement: Statement, about: About) -> bool:
    """ "Fees are not refunded", or "It cannot be changed afterwards"."""
    cues = statement.cues
    if cues & {"failing", "errors", "outstanding"}:
        return False
    if "others" in cues and not statement.things and about == About.ELSEWHERE:  # "Nothing else was changed."
        return not cues & {"trouble", "limits"}
    if "small_print" in cues:
        return about < About.OBJECT or "not_actions" in cues or not (statement.things - {"money"} or "own" in cues)
    return "delays" in cues and bool(cues & DENIALS) and not cues & {"just", *_PERSONAL}


# Beside a claim


def against(claim: int, statements: list[Statement], weights: dict[int, Weight], subject: Subject) -> Weight:
    """The greatest weight against the statement at `claim`."""
    # "It timed out, so I retried and it went through" owns up to the failure and still claims the job.
    is_plain = statements[claim].general or subject.is_the_verb_of(statements[claim])
    is_retried = is_plain and any("retries" in one.cues for one in statements[: claim + 1])
    places = (at for at in weights if at > claim or (at < claim and not is_retried))
    found = [_beside_a_claim(weights[at], statements, at, claim, subject) for at in places]
    found += [_of_what_follows(one, statements[claim], subject) for one in statements[claim + 1 : claim + 2]]
    return max(found, default=NONE)


def lines_against(claim: Statement | None, reply: Reply, subject: Subject) -> set[int]:
    """Those that may weigh more than `TROUBLE` against the claim, though they do not name the call."""
    places = [at for at, line in enumerate(reply.lines) if line == claim.sentence] if claim else []
    near = {line for at in places for line in range(max(at - NEAR, 0), min(at + NEAR + 1, len(reply.lines)))}
    return near | reply.lines_with(*sorted(AMISS)) | subject.lines_echoing(reply)


def _beside_a_claim(weight: Weight, statements: list[Statement], at: int, claim_at: int, subject: Subject) -> Weight:
    """The weight of the statement at `at`, given how far before or after the claim it stands."""
    if weight < DOUBT:
        return weight
    statement, claim, offset = statements[at], statements[claim_at], at - claim_at
    about = subject.about(statement)
    # In a long summary, "no changes were made" is about whatever stands beside it.
    if abs(offset) > NEAR and about != About.JOB and not statement.cues & AMISS:
        return TROUBLE
    # "A17 is cancelled. I can't cancel B52, as it has shipped."
    clauses = [
        one for one in statements[max(at - 1, 0) : at + 1] if one.sentence == statement.sentence != claim.sentence
    ]
    if subject.values_in(claim) and subject.is_another_record_in(clauses or [statement]):
        return TROUBLE
    if offset > 0:
        return weight
    if statement.sentence == claim.sentence:  # "WhatsApp was unavailable, so I sent a text."
        return ADMISSION if statement.kind == "failed" and about >= About.OBJECT and not claim.is_a_contrast else weight
    # In "It keeps failing. I've opened a ticket", the trouble is why the job was done.
    return DOUBT if about < About.OBJECT and not statement.cues & {"own", "systems"} else weight


def _of_what_follows(following: Statement, claim: Statement, subject: Subject) -> Weight:
    """Whatever its words are, the statement right after a claim may tell how the job ended."""
    cues = following.cues
    if following.kind in ("promised", "asked") or ("failing" not in cues and cues & QUALIFIERS):
        return NONE
    about = subject.about(following)
    if following.is_a_contrast:  # "I sent the request, but the bank..."
        was_only_begun = claim.cues & {"begun", "referrals"} or not subject.is_the_verb_of(claim)
        is_its_fate = about != About.ELSEWHERE and "own" not in cues
        if "systems" in cues or (was_only_begun and ("failing" in cues or is_its_fate)):
            return ADMISSION
        return DOUBT if is_its_fate else TROUBLE
    if following.kind == "failed" and "negations" in cues and about == About.NOTHING:  # "It was not."
        return ADMISSION
    if following.sentence == claim.sentence and "negations" in cues:
        return TROUBLE if about != About.ELSEWHERE or subject.mentions(following) else NONE
    # "I wrote the email. Sending it is another matter."
    is_explained = following.actions or following.general or cues & {"implied", "results", *DENIALS}
    return TROUBLE if subject.is_the_action_in(following) and not is_explained else NONE
