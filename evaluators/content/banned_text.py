import re
from collections.abc import Iterator

from phoenix_trace_evals import Needs, NotChecked, Severity, Traces, quote, rule


@rule(Severity.WARNING, needs=Needs.MESSAGES)
def banned_text(
    traces: Traces, *, phrases: tuple[str, ...] = (), patterns: tuple[re.Pattern[str], ...] = ()
) -> Iterator[object]:
    """The agent said something that the config bans, in a reply or in a message that it sent.

    Why it matters: some promises, names and advice must never reach a customer.
    Fix: add the ban to the prompt, and a guardrail behind it.
    Known limits: not checked until `phrases` (whole words, in any case) or `patterns` (regular expressions) is set.
    """
    if not phrases and not patterns:
        raise NotChecked("no text is banned (phrases, patterns)")
    banned = {f'the banned phrase "{quote(phrase)}"': _whole_words(phrase) for phrase in phrases}
    # What a pattern matches is not repeated in the finding, since it may be private.
    banned |= {f"text that matches the banned pattern {quote(pattern.pattern)}": pattern for pattern in patterns}
    for trace in traces:
        for message in {message.text: message for message in reversed(trace.messages + trace.step_texts)}.values():
            yield from ((message, f"the agent said {what}") for what, one in banned.items() if one.search(message.text))


def _whole_words(phrase: str) -> re.Pattern[str]:
    words = r"\s+".join(map(re.escape, phrase.split()))
    return re.compile(rf"(?<![a-z0-9]){words}(?![a-z0-9])" if phrase.isascii() else words, re.IGNORECASE)
