import re

from phoenix_trace_evals import Hits, Needs, NotChecked, Severity, Traces, hits, quote, rule


@rule(Severity.WARNING, needs=Needs.MESSAGES)
def banned_text(traces: Traces, *, phrases: tuple[str, ...] = (), patterns: tuple[re.Pattern[str], ...] = ()) -> Hits:
    """The agent said something that the config bans, in a reply or in a message that it sent.

    `phrases` match whole words in any case. `patterns` are regular expressions; what they match is not repeated in the
    finding, since it may be private.

    Why it matters: some promises, names and advice must never reach a customer.
    Fix: add the ban to the prompt, and a guardrail behind it.
    Known limits: not checked until `phrases` or `patterns` is set.
    """
    if not phrases and not patterns:
        raise NotChecked("no text is banned (phrases, patterns)")
    banned = {f'the banned phrase "{quote(phrase)}"': _whole_words(phrase) for phrase in phrases}
    banned |= {f"text that matches the banned pattern {quote(pattern.pattern)}": pattern for pattern in patterns}
    messages = traces.messages
    texts = messages.text.tolist()
    found = Hits()
    for what, pattern in banned.items():
        matching = messages.loc[[pattern.search(text) is not None for text in texts]]
        found += hits(matching.drop_duplicates(["trace_id", "text"]), "the agent said {what}", what=what)
    return found


def _whole_words(phrase: str) -> re.Pattern[str]:
    words = r"\s+".join(map(re.escape, phrase.split()))
    return re.compile(rf"(?<![a-z0-9]){words}(?![a-z0-9])" if phrase.isascii() else words, re.IGNORECASE)
