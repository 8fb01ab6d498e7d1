"""Tool calls that a model wrote as text, in the syntax that it was trained or prompted to use."""

import re
from collections.abc import Callable, Collection
from typing import Any

from ...patterns import regex
from ...values import structured
from .generic import first, mapping

_MARKUP = regex(
    r"""<(?: (?:tool_call|tool_use|tool_code|function_calls?|toolcall|use_mcp_tool)>\s{0,40}[{\[<\w]
           | (?:invoke|function|tool|tool_call|tool_use)\ name=|function=\w|tool(?:_name)?>[\w.-]{1,80}</tool
           | [|｜](?:python_tag|tool[_▁]calls?) )""",
    re.VERBOSE | re.IGNORECASE,
)
_MARKER = regex(r"\[TOOL_(?:CALLS|REQUEST)\]|\bto=functions\.\w", re.IGNORECASE)
_REACT = regex(r"^Action(?: \d\d?)?: ?[\w.-]{1,80}(?:\s{1,9}Action Input:|\[|\()", re.MULTILINE)
# The last is what CrewAI says in place of one.
_RESULT = regex(
    r"""\s{0,9}(?: [<\[]?(?:tool|function)[ _](?:results?|responses?|outputs?)\b[^\n:>\]]{0,80}[:>\]]
                 | [<\[]?observation(?:\ \d\d?)?[:>\]] | analyze\ the\ tool\ result\. )""",
    re.VERBOSE | re.IGNORECASE,
)
_NAMED = regex(r"^(?:\[?(?:functions\.)?(?=[\w.-]{1,80}\()|<(?=[\w.-]{1,80}>))([\w.-]+)", re.MULTILINE)
_ARGUMENTS = regex(r'\((?:\w{1,40}=["\'\d]|\{")')
_CODE_SPAN = regex(r"`[^`\n]{1,300}`")
_ARGUMENT_KEYS = ("arguments", "parameters", "args", "action_input", "tool_input", "input")


def holds_call(text: str, offered: Callable[[], Collection[str]]) -> bool:
    """`offered` gives the names of the agent's tools. Markup that the text only quotes as code is no call."""
    # One character is found many times faster than a word, so each search waits for a character that it needs.
    has_markup = "<" in text or "{" in text or "`" in text or ("[" in text and "[TOOL_" in text)
    has_markup = has_markup or (":" in text and "Action" in text) or ("=" in text and "to=" in text)
    if not (has_markup or ("(" in text and offered())):
        return False
    pieces = text.split("```")
    blocks = [block.partition("\n")[2].strip() for block in pieces[1::2]]
    prose = "\n".join(pieces[::2]).strip() or "\n".join(blocks)
    if "```tool_code" in text or ("Action" in prose and _REACT.search(prose)):
        return True
    unquoted = _CODE_SPAN.sub("", prose) if "`" in prose else prose
    has_marker = ("[TOOL_" in prose or "to=" in prose) and _MARKER.search(unquoted)
    if has_marker or ("<" in prose and _MARKUP.search(unquoted)):
        return True
    if not (tools := offered()):
        return _called_in_json(prose) is not None or (not blocks and _called_in_json(_from_brace(prose)) is not None)
    named = [*map(_called_in_json, (*blocks, _from_brace(prose), prose)), *_NAMED.findall(prose)]
    if _ARGUMENTS.search(unquoted):
        named += [name for name in tools if f"{name}(" in unquoted]
    return any(name in tools for name in named if name)


def _from_brace(text: str) -> str:
    return text[max(text.find("{"), 0) :]


def _called_in_json(text: str) -> str | None:
    if (value := structured(text)) is text:
        return None
    call = mapping(value[0] if isinstance(value, list) and value else value)
    if isinstance(listed := call.get("tool_calls"), list) and listed:
        call = mapping(listed[0])
    call = mapping(call.get("function")) or mapping(call.get("function_call")) or call
    return called_in(call) if len(call) <= 4 else None


def called_in(call: dict[str, Any]) -> str | None:
    """The tool's name, if that has a name and arguments."""
    name = first(call, "name", "tool", "tool_name", "toolName", "action", "function")
    return name if isinstance(name, str) and first(call, *_ARGUMENT_KEYS) is not None else None


def is_result(text: str) -> bool:
    """A tool's result in the user's name, which gives away a call in whatever syntax it was written."""
    return _RESULT.match(text) is not None
