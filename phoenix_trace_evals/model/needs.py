"""Kinds of data that a rule can need and a trace can lack."""

from enum import IntFlag, auto
from functools import cache


class Needs(IntFlag):
    NOTHING = 0
    TOOL_CALLS = auto()
    ARGUMENTS = auto()
    OUTCOMES = auto()
    RESULTS = auto()
    LLM_CALLS = auto()
    MESSAGES = auto()
    PROMPTS = auto()
    TIMES = auto()
    TOKENS = auto()
    COST = auto()
    RETRIEVALS = auto()
    EARLIER_TURNS = auto()
    TASKS = auto()  # no trace lacks it, but the rule must run again when outcomes or golden paths change


_WORDS = {
    Needs.TOOL_CALLS: "tool calls",
    Needs.ARGUMENTS: "tool arguments",
    Needs.OUTCOMES: "tool outcomes",
    Needs.RESULTS: "tool results",
    Needs.LLM_CALLS: "LLM calls",
    Needs.MESSAGES: "the agent's messages",
    Needs.PROMPTS: "prompts",
    Needs.TIMES: "real times",
    Needs.TOKENS: "token counts",
    Needs.COST: "costs or prices",
    Needs.RETRIEVALS: "retrieved documents",
}
UNREACHED = "the session's earlier turns are not all at hand"


@cache
def why_not_checked(absent: int, lost: int) -> str:
    """`absent` is what the trace never recorded; `lost` is what it shows to be masked, cut or missing."""
    if lost == EARLIER_TURNS:
        return UNREACHED
    lacking = " and ".join(words for need, words in _WORDS.items() if need & (lost or absent))
    return f"{lacking} are masked, cut or missing" if lost else f"the trace does not record {lacking}"


# Plain ints for the model's inner loops, where a flag's operators would take a third of the time.
TOOL_CALLS, ARGUMENTS, OUTCOMES, RESULTS, LLM_CALLS, MESSAGES, PROMPTS, TIMES, TOKENS, COST, RETRIEVALS = map(
    int, _WORDS
)
EARLIER_TURNS = int(Needs.EARLIER_TURNS)
