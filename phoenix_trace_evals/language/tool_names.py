"""What a tool does, judged from its name."""

from typing import Any, Literal

import msgspec

from ..patterns import regex
from .phrase_search import Tags
from .text import name_tokens, stem, tokens
from .vocabulary import Vocabulary

Role = Literal["read", "write", "message", "shell", "answer", "handoff", "think", "wait", "other"]

_NAMESPACE = regex(r"\A.*(?:\.|-(?=[a-z]{1,40}_))")  # of `crm.get_order`, and of Semantic Kernel's `crm-get_order`
_SQL_WORD = regex(r"'[^']*+'?|\w+")
_BODIES = {"text", "body", "message", "content", "comment"}
_FILLERS = {"to", "for", "by", "of", "the", "a", "via", "with", "from", "in", "on", "and", "tool", "api", "agent"}
_FILE_VERBS = tuple(f"file:{one}" for one in ("search", "read", "delete", "move", "append", "insert", "edit", "test"))
_KINDS = (
    *("checks", "reports", "quotes", "quotes_errors", "channels", "problem_reports", "cleanups", "fallbacks", "stores"),
    *("file_tools", "command_tools", "python_tools", "output_tools"),
)


class ToolName(msgspec.Struct, frozen=True):
    role: Role
    verb: str  # the stem of the word that gave the role
    actions: frozenset[str]  # `refund`, `cancel`...
    words: frozenset[str]  # the stems of all its words
    nouns: frozenset[str]
    kinds: frozenset[str]  # the entries of the vocabulary that its words are in
    carries_answer: bool
    general: bool
    file_verb: str  # what it would do to a file, which is finer than its role: `search`, `append`...
    is_harness: bool  # it only organises a coding agent's own work, or drives a browser


class ToolNames(dict[str, ToolName]):
    """Each name is understood when it is first looked up."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self._action_keys = vocabulary.entry("action_keys")
        self._reading, self._writing = (set(vocabulary.entry(name)) for name in ("reading_actions", "writing_actions"))
        self._preambles = set(vocabulary.entry("preambles"))

    def __missing__(self, name: str) -> ToolName:
        return self.setdefault(name, self._understand(name))

    def role(self, name: str, args: Any) -> Role:
        known = self[name]
        if "send" in known.actions and isinstance(args, dict) and not _BODIES.isdisjoint(args):
            return "message"  # `dingtalk_send(text=...)`, though no word of its name is a known channel
        if known.general and (action := self.action_in(args)):
            return "read" if action[0] in self._reading else "write"
        return known.role

    def as_used(self, name: str, args: Any) -> ToolName:
        """A general tool may be asked for others' errors: `kubectl(command="logs api")`."""
        known = self[name]
        if known.general and (action := self.action_in(args)) and "quotes_errors" in self[action[0]].kinds:
            return msgspec.structs.replace(known, kinds=known.kinds | {"quotes_errors"})
        return known

    def job(self, name: str, args: Any) -> str:
        """A name for what the call does: `update_orders` for `sql(query="UPDATE orders SET ...")`."""
        action = [word for word in self.action_in(args) if word not in ("into", "from")] if self[name].general else []
        return "_".join(action[:2]) if len(action) > 1 else name

    def action_in(self, args: Any) -> list[str]:
        """The first words of an argument such as `command` or `query`, if it begins with a known verb."""
        for key in self._action_keys if isinstance(args, dict) else ():
            words = tokens(args[key][:40]) if isinstance(args.get(key), str) else []
            if words and words[0] in self._preambles:
                words = self._main_clause(args[key])
            if words and (words[0] in self._reading or words[0] in self._writing):
                return words
        return []

    def _main_clause(self, statement: str) -> list[str]:
        """`WITH old AS (SELECT ...) DELETE FROM orders` writes, though it reads first."""
        words = _SQL_WORD.findall(statement.lower())
        starts = (at for verbs in (self._writing, self._reading) for at, word in enumerate(words) if word in verbs)
        return words[next(starts, len(words)) :]

    def _understand(self, name: str) -> ToolName:
        lexicon = self.vocabulary.lexicon
        words = name_tokens(name)
        kinds = frozenset(kind for kind in _KINDS if lexicon(kind).scan(words))
        at, tags = self._verb(words, len(words) - len(name_tokens(_NAMESPACE.sub("", name[-200:]))))
        whole = lexicon("answers", "answer_carriers").exactly(words)
        special = lexicon("shells", "handoffs", "thinks", "waits").scan(words)
        found = {tag for start, _, listed in special for tag in listed if not tags or start <= at}
        role: Role = "other"
        if lexicon("subagents").exactly(words):
            role = "handoff"
        elif whole:
            role = "answer"
        elif "handoffs" in found and not lexicon("accounts").matches(words):
            role = "handoff"
        elif found - {"handoffs"}:
            role = "shell" if "shells" in found else "think" if "thinks" in found else "wait"
        elif "reads" in tags:
            role = "read"
        elif tags:
            speaks = "verbs:send" in tags and ("channels" in kinds or words[at] not in ("send", "post", "share"))
            role = "message" if speaks else "write"
        stems = frozenset(stem(word) for word in words if word not in _FILLERS)
        verb = stem(words[at]) if tags else ""
        actions = self._actions(words, tags) if role in ("write", "message", "other") else frozenset()
        general = role == "other" or lexicon("general_tools").matches(words)
        file_verb = next((min(tags).removeprefix("file:") for _, _, tags in lexicon(*_FILE_VERBS).scan(words)), "")
        is_carrier = "answer_carriers" in whole
        browses = lexicon("browsing_tools").scan([*tokens(name), *words])  # `words` lacks the name of an MCP server
        is_harness = bool(browses or lexicon("harness_tools").exactly(words))
        return ToolName(role, verb, actions, stems, stems - {verb}, kinds, is_carrier, general, file_verb, is_harness)

    def _verb(self, words: tuple[str, ...], method: int) -> tuple[int, Tags]:
        """The place and tags of the word that says what the tool does. Words before `method` are a namespace."""
        lexicon = self.vocabulary.lexicon
        verbs = lexicon("reads", "verbs:").scan(words)
        # In `order_lookup`, `refund_status` and `email_send`, the first verb is a noun.
        plain = [verb for verb in verbs if not lexicon("noun_verbs").exactly(words[verb[0] : verb[1]])]
        if len(plain) == len(words) == 2 and words[0] == "list":  # `list_unsubscribe`
            return 1, plain[1][2]
        if plain:
            return plain[0][0], plain[0][2]
        if any(end == len(words) for _, end, _ in lexicon("read_endings").scan(words)):
            return len(words) - 1, frozenset({"reads"})
        if leading := [verb for verb in verbs if verb[0] in (0, method) or words[verb[0] - 1] in ("bulk", "batch")]:
            return leading[-1][0], leading[-1][2]
        # In `fx_backup_quote` and `weather_alert` there is no telling that anything changes.
        return next(((at, tags) for at, _, tags in verbs if "reads" in tags), (0, frozenset()))

    def _actions(self, words: tuple[str, ...], verb: Tags) -> frozenset[str]:
        """A vague verb takes its noun's action too: `issue_refund` refunds, but `cancel_order` orders nothing."""
        tags = set(verb)
        if not tags or tags & {"verbs:create"} or ("verbs:send" in tags and "payment" in words):
            tags |= self.vocabulary.lexicon("verbs:").tags(words)
            tags |= self.vocabulary.lexicon("nouns:").tags(words)
        return frozenset(tag.partition(":")[2] for tag in tags)
