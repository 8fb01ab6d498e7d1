"""How the effects of two runs differ."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any, Literal, NamedTuple, get_args

from ..privacy import quote, redact, redact_both
from ..values import canonical
from .effects import FILE, Effect

Kind = Literal["lost", "failing", "fewer", "altered", "more", "mended", "new"]

_KINDS: tuple[Kind, ...] = get_args(Kind)
_MOST_NAMED = 3


class EffectChange(NamedTuple):
    """In the effects of one tool."""

    kind: Kind
    tool: str
    arguments: tuple[str, ...] = ()  # the names of those that were altered

    def words(self, lost: str = "no longer calls", new: str = "newly calls") -> str:
        if self.tool == FILE:
            return f"edits {({'lost': 'no', 'altered': 'other', 'new': 'more'}).get(self.kind, self.kind)} files"
        tool, more = quote(self.tool, 60), len(self.arguments) - _MOST_NAMED
        names = ", ".join(quote(name, 40) for name in self.arguments[:_MOST_NAMED]) + f" and {more} more" * (more > 0)
        return {
            "lost": f"{lost} {tool}",
            "failing": f"calls {tool} without success",
            "mended": f"now succeeds with {tool}",
            "fewer": f"makes fewer calls of {tool}",
            "altered": f"calls {tool} with another {names or 'mix of arguments'}",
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
        by_tool: defaultdict[str, tuple[set[Effect], set[Effect]]] = defaultdict(lambda: (set(), set()))
        for side, effects in enumerate((self.a, self.b)):
            for effect in effects:
                by_tool[effect.tool][side].add(effect)
        found = [
            _change(tool, old, new, [tool != FILE and tool in one for one in self.called])
            for tool, (old, new) in by_tool.items()
            if old != new
        ]
        return sorted(found, key=lambda change: (_KINDS.index(change.kind), change.tool))

    @property
    def is_loss(self) -> bool:
        return any(change.kind in ("lost", "failing", "fewer") for change in self.changes)

    def shown(self, *, brief: bool = False) -> tuple[list[str], list[str]]:
        """What only A did, and what only B did, redacted. Hidden values that differ get different marks.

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


def _change(tool: str, old: set[Effect], new: set[Effect], was_called: list[bool]) -> EffectChange:
    if len(old) > len(new):
        return EffectChange("fewer" if new else "failing" if was_called[1] else "lost", tool)
    if len(old) < len(new):
        return EffectChange("more" if old else "mended" if was_called[0] else "new", tool)
    before, after = (
        {(name, canonical(value)) for effect in effects for name, value in effect.args.items()}
        for effects in (old - new, new - old)
    )
    return EffectChange("altered", tool, tuple(sorted({name for name, _ in before ^ after})))
