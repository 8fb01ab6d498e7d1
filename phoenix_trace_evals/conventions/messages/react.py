"""Agents that are prompted to reason, act and answer in plain text, and whose tools only their prompt lists."""

from ...patterns import regex

THOUGHT = "Thought:"
_ANSWER = regex(r"(?m)^(?:Final )?Answer: ?")
_ACTION = regex(r"(?m)^(?:Action|Function Name): ?(?!None\b|N/A)\w")
# By a phrase that such a prompt has: those of LlamaIndex, CrewAI and BeeAI; of DSPy; and of smolagents.
_LISTINGS = {
    "Name:": regex(r"(?m)^(?:> )?(?:Tool|Function) Name: ([\w.-]{1,80})$"),
    "It takes arguments {": regex(r"(?m)^ {0,12}\(\d{1,4}\) ([\w.-]{1,80})(?:, whose description|\. It takes)"),
    "solve any task using code blobs.": regex(r"(?m)^def (\w{1,80})\("),
}


def tools_listed_in(system_prompt: str) -> list[str]:
    if "hought" not in system_prompt:  # each asks for a `Thought:` or a `next_thought`
        return []
    return [name for sign, tool in _LISTINGS.items() if sign in system_prompt for name in tool.findall(system_prompt)]


def without_thought(reply: str) -> str:
    """The answer alone, if the reply goes from a thought straight to one."""
    thought, *answer = _ANSWER.split(reply, maxsplit=1)
    return answer[0] if answer and not _ACTION.search(thought) else reply
