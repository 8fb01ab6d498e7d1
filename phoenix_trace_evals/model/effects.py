"""A run's effects: what it changed, in terms that two runs of one task can be compared by, and how they differ."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

import msgspec

from ..language.text import name_tokens
from ..names_in_text import first_few
from ..patterns import regex
from ..privacy import quote, redact, redact_both
from ..values import canonical, leaves, structured, whole
from .needs import ARGUMENTS, OUTCOMES
from .records import ToolCall, Trace
from .settings import Settings
from .targets import Targets

# The tool of an effect that is a changed file, whichever tool or command changed it.
FILE = "edit"

GENERATED_NAMES = (
    r"(?:request|req|trace|span|run|session|thread|correlation|call|tool_?use|conversation)[_-]?id|idempotency[_-]?key"
    r"|nonce|timestamp|ts|now|(?:created|updated|sent|requested|generated)[_-]?at"
)
# A time on the minute, or at the end of a day, was chosen. Any other was read from a clock.
CLOCKS = r"\d{4}-\d\d-\d\d[T\ ](?!23:59:59)\d\d:\d\d:(?!00(?!\.0*[1-9]))\d\d(?:\.\d+)? | 20\d{6}[T_-]\d{6}"
RANDOM_IDS = r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12} | (?=[0-9]*[a-f])(?=[a-f]*[0-9])[0-9a-f]{12,}"

_GENERATED_NAME = regex(rf"{GENERATED_NAMES}|.*idempoten.*|(?:client|session|auth|access)[_-]?token", re.I)
_CLOCK, _RANDOM_ID = (regex(rf"(?<![0-9A-Za-z])(?:{form})(?![0-9a-z])", re.VERBOSE) for form in (CLOCKS, RANDOM_IDS))
_UNCASED_PROSE = regex(r"[\u3040-\u9fff\uac00-\ud7af ]{12}")  # Chinese, Japanese and Korean
_CODE = regex(r"[\w#]+(?:[-.@]\w+)*")
_QUOTED_NUMBER = regex(r'"(-?\d+(?:\.\d*[1-9])?)(?:\.0+)?"')
_ACKNOWLEDGEMENT = regex(r'\{\s*"(?:ok|success|status|result)":\s*(?:true|"(?:ok|success|done)")\s*\}', re.I)
_SHORTEST_GENERATED, _LONGEST_VALUE = 12, 300
_FEWEST_WORDS_OF_PROSE = 3  # in lower case, as those of a name or an address are not
_ACTS_ON_WHAT_EXISTS = {"update", "cancel"}
_FEWEST_RUNS_OF_A_KIND = 6
_MOST_NAMED = 3

Kind = Literal["lost", "failing", "fewer", "altered", "more", "mended", "new"]


class Effect(msgspec.Struct, frozen=True, order=True, gc=False):
    """It holds raw values, so it must be redacted before it is shown."""

    tool: str
    arguments: str = "{}"  # those that say what was changed, as canonical JSON
    targets: tuple[str, ...] = ()  # those of their values that say which thing

    @property
    def args(self) -> dict[str, Any]:
        return dict(structured(self.arguments))

    @property
    def portable_args(self) -> dict[str, Any]:
        """Runs name a file from different folders, so its own name and its folder's say which it is."""
        args = self.args
        return {"path": "/".join(str(args["path"]).split("/")[-2:])} if self.tool == FILE and "path" in args else args


# None if the trace does not show what its calls did.
Effects: TypeAlias = frozenset[Effect] | None


class EffectReader:
    """For the calls of one trace, and of the turns before it."""

    def __init__(self, trace: Trace, settings: Settings, targets: Targets) -> None:
        self._trace, self._settings, self._targets = trace, settings, targets

    def of(self, calls: Iterable[ToolCall]) -> Effects:
        effects = set()
        for call in calls:
            if call.failed or call.paused or call.role not in ("write", "message", "other"):
                continue
            if call.lacks(ARGUMENTS | OUTCOMES) and self._settings.tool(call.tool).side_effect is not False:
                return None
            if call.side_effect or self._reports_a_change(call):
                arguments = self._arguments(call)
                targets = [value for key, value in self._targets.of(call).items() if key in arguments]
                effects.add(Effect(call.tool, canonical(arguments), tuple(sorted(targets))))
        return frozenset(effects)

    def _reports_a_change(self, call: ToolCall) -> bool:
        """Its name has no verb that is known, but its result has that verb as done: `waive_fee`, "Fee waived".

        Or its result is a bare acknowledgement, where a read would have returned something.
        """
        words = name_tokens(call.result[:200])
        is_done = any(f"{verb.removesuffix('e')}ed" in words for verb in name_tokens(call.tool)[:1])
        is_done = is_done or "successfully" in words or bool(call.args and _ACKNOWLEDGEMENT.fullmatch(call.result))
        return is_done and self._settings.tool(call.tool).side_effect is None

    def _arguments(self, call: ToolCall) -> dict[str, Any]:
        given = call.args if isinstance(call.args, dict) else structured(call.requested)
        given = given if isinstance(given, dict) else {"input": call.args}
        if (named := self._settings.tool(call.tool).effect_arguments) is not None:
            return {key: self._steady(given[key], key, None) for key in named if given.get(key) is not None}
        return dict(self._steady(given, "", call) or {})

    def _steady(self, value: Any, key: str, call: ToolCall | None) -> Any:
        """The value in one spelling. Given its `call`, what does not say what was changed is None or left out."""
        if call and _GENERATED_NAME.fullmatch(key):
            return None
        if isinstance(value, dict):
            fields = ((name, self._steady(inner, str(name), call)) for name, inner in value.items())
            return {name: inner for name, inner in fields if inner is not None} or None
        if isinstance(value, list):
            items = (self._steady(item, key, call) for item in value)
            return sorted((item for item in items if item is not None), key=canonical) or None
        value = whole(value)
        if call and type(value) in (str, int) and self._is_generated(value, key, call):
            return None
        if not isinstance(value, str):
            return value
        return None if call and self._is_free_text(key, value) else " ".join(value.split()) or None

    def _is_free_text(self, key: str, text: str) -> bool:
        said = self._settings.words.says("".join(name_tokens(key)[-1:]).rstrip("12"), "exact_texts", "free_texts")
        if said:
            return "free_texts" in said
        plain_words = sum(word.islower() and word.rstrip(",.!?").isalpha() for word in text.split())
        return plain_words >= _FEWEST_WORDS_OF_PROSE or len(text) > _LONGEST_VALUE or bool(_UNCASED_PROSE.search(text))

    def _is_generated(self, value: str | int, key: str, call: ToolCall) -> bool:
        """It was read from a clock, given to something that the run made, or thought up for this call."""
        if (isinstance(value, str) or self._is_id(key)) and str(value) in self._made_ids:
            return True
        if not isinstance(value, str) or not _SHORTEST_GENERATED <= len(value) <= _LONGEST_VALUE:
            return False
        if found := _RANDOM_ID.search(value):
            is_its_target = not self._creates(call) and [*self._targets.of(call).values()] == [value]
            return not is_its_target and found[0] not in self._given_ids
        return _CLOCK.search(value) is not None

    def _creates(self, call: ToolCall) -> bool:
        return call.side_effect and self._settings.names[call.tool].actions.isdisjoint(_ACTS_ON_WHAT_EXISTS)

    def _is_id(self, key: str) -> bool:
        """What a tool has made may also come back as a key or a token."""
        return self._targets.is_id(key) or name_tokens(key)[-1:] in (("key",), ("token",))

    def _ids_returned(self, call: ToolCall) -> set[str]:
        if isinstance(call.value, dict | list):
            return {str(value) for key, value in leaves(call.value) if self._is_id(key) and call.succeeded}
        return {code for code in _codes_in(call.result) if len(code) > 2 and call.succeeded}

    @cached_property
    def _made_ids(self) -> set[str]:
        """The ids that first appear in the result of a call that creates something."""
        calls = [*self._trace.earlier_calls, *self._trace.tool_calls]
        writes = [at for at, call in enumerate(calls) if call.side_effect or call.role == "other"]
        returned = {at: self._ids_returned(calls[at]) for at in writes[:-1] if self._creates(calls[at])}
        if not returned or all(map(_codes_in(*(calls[at].arguments for at in writes)).isdisjoint, returned.values())):
            return set()  # no write uses one
        seen = _codes_in(*self._trace.conversation.user_messages)
        made: set[str] = set()
        for at, call in enumerate(calls[: writes[-1]]):
            seen |= _codes_in(call.arguments)
            made |= returned.get(at, set()) - seen
            seen |= _codes_in(call.result)
        return made

    @cached_property
    def _given_ids(self) -> set[str]:
        trace = self._trace
        results = (call.result for call in (*trace.earlier_calls, *trace.tool_calls) if not call.side_effect)
        texts = (*trace.context, *trace.conversation.user_messages, *results)
        return {found for text in texts for found in _RANDOM_ID.findall(text)}


def _codes_in(*texts: str) -> set[str]:
    return {word for text in texts for word in _CODE.findall(text) if word.isupper() or not word.isalpha()}


def comparable(runs: Sequence[Effects]) -> Sequence[Effects]:
    """The effects of one task's runs, with each file under one name and each number in one spelling.

    A task can also be a kind of work, such as "refund", in which each run acts on something else. Then only
    tools count.
    """
    distinct = Counter(effects for effects in runs if effects)
    if len(distinct) < 2:
        return runs
    targets: Counter[str] = Counter()
    for effects, count in distinct.items():
        targets.update(dict.fromkeys((target for effect in effects for target in effect.targets), count))
    if targets and distinct.total() >= max(_FEWEST_RUNS_OF_A_KIND, 3 * max(targets.values())):
        names = {effect: Effect(effect.tool) for effects in distinct for effect in effects}
    else:
        every = {effect for effects in distinct for effect in effects}
        names = _by_one_spelling(every) | _by_one_name({effect for effect in every if effect.tool == FILE})
    renamed = {effects: frozenset(names.get(effect, effect) for effect in effects) for effects in distinct}
    return [effects and renamed[effects] for effects in runs]


def _by_one_spelling(effects: set[Effect]) -> dict[Effect, Effect]:
    """Models write a number with quotes or without."""
    first: dict[tuple[str, str], Effect] = {}
    return {one: first.setdefault((one.tool, _QUOTED_NUMBER.sub(r"\1", one.arguments)), one) for one in sorted(effects)}


def _by_one_name(files: set[Effect]) -> dict[Effect, Effect]:
    shortest: dict[tuple[str, ...], Effect] = {}
    names = {}
    for file in sorted(files, key=lambda file: (len(file.arguments), file)):
        ending = tuple(str(file.portable_args.get("path", file.arguments)).split("/"))
        names[file] = shortest.get(ending[-1:]) or shortest.setdefault(ending, file)
    return names


def usual(runs: Iterable[Effects]) -> Effects:
    """The effects of more than half of those runs whose effects are known. None if there are no such."""
    counts = Counter(effects for effects in runs if effects is not None)
    return next((effects for effects, count in counts.items() if 2 * count > counts.total()), None)


class EffectChange(NamedTuple):
    """In the effects of one tool."""

    kind: Kind
    tool: str
    arguments: tuple[str, ...] = ()  # the names of those that were altered

    def words(self, lost: str = "no longer calls", new: str = "newly calls") -> str:
        if self.tool == FILE:
            return f"edits {({'lost': 'no', 'altered': 'other', 'new': 'more'}).get(self.kind, self.kind)} files"
        tool, names = quote(self.tool, 60), first_few([quote(name, 40) for name in self.arguments], _MOST_NAMED)
        return {
            "lost": f"{lost} {tool}",
            "failing": f"calls {tool} without success",
            "mended": f"now succeeds with {tool}",
            "fewer": f"makes fewer calls of {tool}",
            "altered": f"calls {tool} with other arguments" + f" ({names})" * bool(names),
            "more": f"makes more calls of {tool}",
            "new": f"{new} {tool}",
        }[self.kind]


class EffectDiff(NamedTuple):
    a: frozenset[Effect]
    b: frozenset[Effect]
    called: tuple[Collection[str], Collection[str]] = ((), ())  # the tools that each run called, even in vain

    @property
    def changes(self) -> list[EffectChange]:
        """Losses first."""
        found = map(self._change, {effect.tool for effect in self.a ^ self.b})
        return sorted(found, key=lambda change: (get_args(Kind).index(change.kind), change.tool))

    @property
    def is_loss(self) -> bool:
        return any(change.kind in ("lost", "failing", "fewer") for change in self.changes)

    def shown(self, *, brief: bool = False) -> tuple[list[str], list[str]]:
        """What only A did, and what only B did, redacted. Hidden values that differ get different placeholders.

        In `brief`, an altered effect has only its targets and what was altered.
        """
        sides = sorted(self.a - self.b), sorted(self.b - self.a)
        altered = {change.tool: change.arguments for change in self.changes if brief and change.arguments}

        def arguments(effect: Effect) -> dict[str, Any]:
            kept = altered.get(effect.tool, effect.args)
            return {name: value for name, value in effect.args.items() if name in kept or str(value) in effect.targets}

        hidden = redact_both(list(map(arguments, sides[0])), list(map(arguments, sides[1])))
        only_a, only_b = (
            [redact(effect.tool) + f" {canonical(args)}" * bool(args) for effect, args in zip(*side, strict=True)]
            for side in zip(sides, hidden, strict=True)
        )
        return only_a, only_b

    def _change(self, tool: str) -> EffectChange:
        old, new = ({effect for effect in effects if effect.tool == tool} for effects in (self.a, self.b))
        a_tried, b_tried = (tool != FILE and tool in tools for tools in self.called)
        if len(old) > len(new):
            return EffectChange("fewer" if new else "failing" if b_tried else "lost", tool)
        if len(old) < len(new):
            return EffectChange("more" if old else "mended" if a_tried else "new", tool)
        before, after = (
            {(name, canonical(value)) for effect in effects for name, value in effect.args.items()}
            for effects in (old - new, new - old)
        )
        return EffectChange("altered", tool, tuple(sorted({name for name, _ in before ^ after})))
