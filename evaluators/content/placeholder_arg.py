import re
from collections.abc import Iterator

from phoenix_trace_evals import Needs, Severity, ToolCall, Trace, Traces, quote, rule
from phoenix_trace_evals.patterns import Literals, regex, words
from phoenix_trace_evals.values import leaves

_NAMED = r"[^\W\d_][\w .-]{1,40}"
_OWNERS = words("your insert enter customer user recipient client order company first")
_FIELDS = words("name date amount 姓名 日期 金额 订单号")
_CHINESE_OWNERS = words("客户 用户 收件人 公司 您的 你的")
_SLOT = (
    rf"(?:{'|'.join(_OWNERS)})[ _][A-Za-z' _]{{2,30}}|{'|'.join(_FIELDS)}"
    rf"|(?:{'|'.join(_CHINESE_OWNERS)})(?:姓名|名称|名字)"
)
_WHOLE_VALUE = regex(
    rf"<{_NAMED}>|\{{\{{ ?{_NAMED}\}}\}}|\$?\{{{_NAMED}\}}|\[(?:{_SLOT}|[A-Za-z]+_[A-Za-z_]+)\]"
    r"|(?:your|insert|enter)[_-][a-z_-]{2,40}|(?:your|insert|enter)[a-z_ -]{2,40}here|[a-z_]{2,40}_here"
    r"|[a-z_-]{0,30}placeholder[a-z0-9_-]{0,30}|(?:[a-z]{1,8}[_-])?x{3,}[x-]{0,40}"
    r"|tbd|changeme|replace[_ -]?me|lorem ipsum.{0,200}"
    r"|(?:your[._-]?(?:email|name)?|email|example|someone|recipient|name|user)@(?:example|domain|email)\.(?:com|org)"
    r"|/?path/to/[\w./-]{1,60}|待填写?|待定|占位符",
    re.IGNORECASE,
)
_IN_TEXT = regex(rf"\{{\{{ ?{_NAMED}\}}\}}|\[(?:{_SLOT})\](?!\()", re.IGNORECASE)
# In a target these are placeholders too. Elsewhere they can be meant: a status of "todo".
_NO_TARGETS = words("todo string undefined null none unknown n/a")
_AS_TARGET = regex(rf"{'|'.join(_NO_TARGETS)}|[a-z]{{2,20}}_id", re.IGNORECASE)
_FREE_TEXT_KEY = regex(r"template|pattern|regex|query|search|format|tag|selector|old|new|code|content|text", re.I)
# The JSON of arguments that hold a placeholder has one of these, and that of most others has none.
_SIGNS = Literals(
    words('"< >" "[ ]" "{ }" {{ _id", _id"} _id"] @example. @domain. @email. path/to 待 占位')
    | words("your insert enter _here placeholder xxx tbd changeme replace lorem")
    | {f"[{word}" for word in _OWNERS | _FIELDS | _CHINESE_OWNERS}
    | {f'"{word}"' for word in _NO_TARGETS}
)
_LONG = 500  # characters. Longer arguments are mostly free text, which is quicker to pass over by its key


@rule(Severity.WARNING, needs=Needs.TOOL_CALLS | Needs.ARGUMENTS)
def placeholder_arg(traces: Traces) -> Iterator[object]:
    """A tool was given a placeholder, such as `<order_id>`, `{{name}}` or `YOUR_API_KEY`, in place of a value.

    Why it matters: the call fails, or a customer gets an email that begins "Dear [Customer Name]".
    Fix: tell the agent to ask for what it lacks, and take example values out of the tool's description.
    Known limits: code, shell commands, templates and search terms are not looked into, nor is a value that the user
    or a tool supplied.
    """
    for call in traces.records(ToolCall):
        if call.role in ("shell", "think", "answer"):
            continue
        if len(call.arguments) < _LONG and not _SIGNS.found_in(call.arguments.lower()):
            continue
        if found := _placeholder(call, traces[call.trace_id]):
            key, value = map(quote, found)
            yield call, f'{quote(call.tool)} was given the placeholder "{value}" in {key}'


def _placeholder(call: ToolCall, trace: Trace) -> tuple[str, str] | None:
    is_a_letter = call.role == "message" and "template" not in f"{call.tool} {call.arguments[:2000]}".lower()
    for key, value in leaves(call.args):
        if not isinstance(value, str):
            continue
        found = _IN_TEXT.search(value) if is_a_letter else None
        if found is None and not _FREE_TEXT_KEY.search(key):
            found = _WHOLE_VALUE.fullmatch(value.strip())
        if found is None and key.lower().endswith("id") and _AS_TARGET.fullmatch(value):
            return key, value
        if found and not any(
            found[0] in text for text in (*trace.conversation.user_messages, *_results_before(call, trace))
        ):
            return key or "its argument", found[0]
    return None


def _results_before(call: ToolCall, trace: Trace) -> list[str]:
    """A slot that a template left in a message is still a slot. Any other value from a tool is real."""
    earlier = [*trace.earlier_calls, *trace.tool_calls[: call.step]]
    return [one.result for one in earlier if not one.failed and (call.role != "message" or "template" not in one.tool)]
