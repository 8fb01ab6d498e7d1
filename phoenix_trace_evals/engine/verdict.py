"""A trace's verdict, from its rules' results."""

from collections.abc import Collection

BLOCK, REVIEW, PASS, UNCHECKED = VERDICTS = ("block", "review", "pass", "unchecked")
HIT, CLEAN = "hit", "clean"
# The name that Phoenix stores it by. Its chart is the share of traces with any error or warning.
VERDICT = "agent_verdict"


def verdict(severities: Collection[str], *, checked: bool, blind: bool) -> str:
    """Record-only rules have no part in any argument.

    `severities` are those of the findings. `checked` says that some error or warning rule checked the trace, and
    `blind` that an error rule could not, because it crashed or because its data was masked, cut or missing.
    """
    if "error" in severities:
        return BLOCK
    if "warning" in severities:
        return REVIEW
    return PASS if checked and not blind else UNCHECKED
