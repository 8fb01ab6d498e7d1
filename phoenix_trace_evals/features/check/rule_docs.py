"""The rules' manual, from their docstrings."""

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ...engine.config import ConfigLike, load_config, refuse_unknown
from ...engine.plan import expand
from ...engine.registry import known_rules
from ...engine.rule import Rule
from ...output.as_markdown import markdown_lines
from ...output.document import Block, CodeBlock, Document, Markdown, Medium, Section, Styled, Table, Text, bold
from ...output.result import Result
from ...output.text import dumps
from ...values import to_json

_ORIGIN = "<!-- Made from the rules' docstrings: trace-evals rules --format markdown -->"


def manual(name: str | None = None, config: ConfigLike = None) -> "Manual":
    """Of the rule of that name, or of all that the config knows."""
    settings = load_config(config)
    known = known_rules(settings.evaluators)
    expand([name] if name else [], known, settings.file)  # which names the config, where a rule may be missing
    refuse_unknown([name] if name else [], known, "rule")
    return Manual([known[name]] if name else sorted(known.values(), key=lambda one: (one.family, one.severity.rank)))


@dataclass(repr=False, eq=False)
class Manual(Result):
    rules: Sequence[Rule]

    def document(self, medium: Medium) -> Document:
        if medium is not Medium.TERMINAL:
            return Document("Rules", self._reference())
        if len(self.rules) == 1:
            return Document(blocks=_explained(self.rules[0]))
        return Document(
            blocks=[Table([""] * 4, [[one.name, one.severity, one.family, one.summary] for one in self.rules])]
        )

    def to_markdown(self) -> str:
        return "\n".join(markdown_lines(self.document(Medium.MARKDOWN), depth=1))

    def to_json(self) -> str:
        fields = ("severity", "family", "summary", "doc")
        listed = [
            {"rule": one.name, "options": one.defaults} | {key: getattr(one, key) for key in fields}
            for one in self.rules
        ]
        return dumps({"rules": listed})

    def _reference(self) -> Iterator[Block]:
        ordered = sorted(self.rules, key=lambda rule: (rule.family, rule.severity.rank, rule.name))
        rows: list[list[Text]] = [
            [Styled(one.name, code=True, link=f"#{one.name}"), one.severity, one.family, Markdown(one.summary)]
            for one in ordered
        ]
        yield Markdown(_ORIGIN)
        yield Table(["Rule", "Severity", "Family", "Finds"], rows)
        for rule in ordered:
            texts = [(bold(f"{heading}:") if heading else "", " ", Markdown(text)) for heading, text in rule.paragraphs]
            yield Section(rule.name, [*texts, CodeBlock(_options(rule), "toml")])


def _explained(rule: Rule) -> Iterator[Block]:
    yield bold(rule.name), f" ({rule.severity}, {rule.family})"
    for heading, text in rule.paragraphs:
        yield from ("", *textwrap.wrap(f"{heading}: {text}" if heading else text, 100))
    if options := _options(rule):
        yield Section("Options, with their defaults:", [CodeBlock(options, "toml")])


def _options(rule: Rule) -> str:
    lines = [
        f"# {name} is not set" if value is None else f"{name} = {to_json(value)}"
        for name, value in rule.defaults.items()
    ]
    return "\n".join([f"[rules.{rule.name}]", *lines]) if lines else ""
