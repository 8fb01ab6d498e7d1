"""Which rules run, and with what options."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from ..errors import ConfigError
from ..model.needs import Needs
from ..model.settings import by_name
from ..spans import names
from ..toml_files import faults_in
from ..values import canonical, hex_digest
from .baseline import Baseline, BaselineLike, baseline_for
from .config import Config, ConfigLike, Suppression, convert, load_config, refuse_unknown
from .fingerprints import own_digest, with_files_read
from .hits import RANKS, Severity
from .registry import known_rules
from .rule import Rule

Options = dict[str, Any]

_SCOPES = ("tools", "models")
# A rule runs once for each tool or model that has options. One with this option takes its thresholds in one table.
_LEARNED = "learned"


@dataclass(frozen=True)
class ConfiguredRule:
    rule: Rule
    options: Options
    by_tool: dict[str, Options]
    by_model: dict[str, Options]
    severity_set: Severity | None
    record_only: bool
    suppressions: list[Suppression]
    settings_text: str

    @property
    def name(self) -> str:
        return self.rule.name

    @property
    def severity(self) -> Severity:
        return self.severity_set or self.rule.severity

    @property
    def reads_costs(self) -> bool:
        """A rule whose options are all unset, as a budget's are at first, checks nothing."""
        options = (self.rule.defaults | self.options).values()
        is_unset = bool(options) and all(value is None for value in options) and not self.by_model
        return bool(self.rule.needs & Needs.COST) and not is_unset

    @cached_property
    def digest(self) -> str:
        """Of everything but the trace that decides this rule's result."""
        options = with_files_read([self.rule.defaults | self.options, self.by_tool, self.by_model])
        handling = [self.severity, self.severity_set, self.record_only, self.suppressions, int(self.rule.needs)]
        text = canonical([own_digest(), self.rule.digest, options, handling, self.settings_text])
        return hex_digest(text)


@dataclass(frozen=True)
class Plan:
    config: Config
    rules: list[ConfiguredRule]
    known: dict[str, Rule]
    loadable: list[Rule]  # from packages and rule files, as opposed to those that were passed as objects
    always_charted: set[str]
    narrowed: bool  # the caller, and not the config, left rules out
    baseline: Path | None = None  # the file whose thresholds are in the options
    shows_costs: bool = False  # Phoenix's costs take a query of their own, so they are fetched only where they are used

    @property
    def attributes(self) -> list[str]:
        costs = [names.PHOENIX_COST] * (self.shows_costs or any(one.reads_costs for one in self.rules))
        return sorted({*self.config.attributes, *costs, *(key for one in self.rules for key in one.rule.attributes)})

    def showing_costs(self) -> "Plan":
        return replace(self, shows_costs=True)


def make_plan(
    config: ConfigLike = None,
    select: Rule | Sequence[str | Rule] | None = None,
    ignore: Sequence[str] = (),
    options: Mapping[str, Options] | None = None,
    baseline: BaselineLike = None,
    *,
    may_be_empty: bool = False,
) -> Plan:
    """`select`, `ignore` and `options` go on top of the config, and the baseline goes beneath it.

    One name will do for a list of them.
    """
    config = load_config(config)
    select = [select] if isinstance(select, str | Rule) else select
    ignore = [ignore] if isinstance(ignore, str) else ignore or ()
    loadable = known_rules(config.evaluators)
    known = dict(sorted((loadable | {one.name: one for one in select or () if isinstance(one, Rule)}).items()))
    baseline = baseline_for(config, baseline)
    _refuse_misfits(baseline, known)
    config.tasks_fingerprint  # noqa: B018, it reads the files of outcomes and paths, so that a fault is told now
    with faults_in(config.file) if config.file else nullcontext():
        refuse_unknown([*config.rules, *(one.rule for one in config.suppress)], known, "rule")
        expand(config.gate.max_rates, known)
        record_only = expand(config.record_only, known)
        by_config = expand(known if config.select is None else config.select, known) - expand(config.ignore, known)
        charted = expand(config.charts, known) if isinstance(config.charts, list) else set()
        # The options of rules that do not run are checked too.
        configured = [
            _configured(rule, config, (options or {}).get(name, {}), baseline, name in record_only)
            for name, rule in known.items()
        ]
    chosen = by_config if select is None else expand([getattr(one, "name", one) for one in select], known, config.file)
    chosen = chosen - expand(ignore, known, config.file)
    if not (chosen or may_be_empty):
        raise ConfigError("select and ignore leave no rule to run")
    if config.charts == "all":
        charted = chosen
    rules = [one for one in configured if one.name in chosen]
    return Plan(config, rules, known, list(loadable.values()), charted, not by_config <= chosen, baseline.path)


def _configured(rule: Rule, config: Config, given: Options, baseline: Baseline, record_only: bool) -> ConfiguredRule:
    table, where = config.rules.get(rule.name, {}) | given, f"rules.{rule.name}"
    refuse_unknown(table, [*rule.defaults, "severity", *_SCOPES], f"option in {where}:")
    if rule.whole_trace and "tools" in table:
        raise ConfigError(f"{where}.tools: {rule.name} is about a whole trace, so it takes no options by tool")
    folder = config.file.parent if config.file else Path()
    scoped = {scope: _options_by_name(rule, table.pop(scope, {}), f"{where}.{scope}", folder) for scope in _SCOPES}
    severity = table.pop("severity", None)
    refuse_unknown([severity] if severity else [], list(RANKS), f"severity in {where}:")
    own = _options(rule, table, where, folder)
    _add_learned(baseline, rule, own, scoped)
    return ConfiguredRule(
        rule,
        own,
        by_tool=scoped["tools"],
        by_model=scoped["models"],
        severity_set=Severity(severity) if severity else None,
        record_only=record_only,
        suppressions=[one for one in config.suppress if one.rule == rule.name],
        settings_text=config.fingerprint + (config.tasks_fingerprint if rule.needs & Needs.TASKS else ""),
    )


def _refuse_misfits(baseline: Baseline, known: dict[str, Rule]) -> None:
    with faults_in(baseline.path or Path()):
        for (name, option, scope, subject), threshold in baseline.thresholds.items():
            refuse_unknown([name], known, "rule")
            rule = known[name]
            scopes = ["models"] if rule.whole_trace else [*_SCOPES, "spans"] if _LEARNED in rule.defaults else _SCOPES
            refuse_unknown([option], rule.defaults, f"option in rules.{name}:")
            refuse_unknown([scope], scopes, f"table in rules.{name}.{option}:")
            convert(threshold.value, rule.option_type(option), f"rules.{name}.{option}.{scope}.{subject}")


def _add_learned(baseline: Baseline, rule: Rule, own: Options, scoped: dict[str, dict[str, Options]]) -> None:
    """Wherever the user has set nothing: not for the whole rule, nor for that name or a pattern that matches it."""
    explicit = {scope: dict(table) for scope, table in scoped.items()}
    learned: dict[str, dict[str, float]] = {}
    for (name, option, scope, subject), threshold in baseline.thresholds.items():
        if name != rule.name or option in own:
            continue
        theirs = by_name(explicit.get(scope, {}), subject) or {}
        if option in theirs:
            continue
        if _LEARNED in rule.defaults:
            learned.setdefault(scope, {})[subject] = threshold.value
        else:
            scoped[scope][subject] = scoped[scope].get(subject, theirs) | {option: threshold.value}
    if learned:
        own.setdefault(_LEARNED, learned)


def _options_by_name(rule: Rule, table: object, where: str, folder: Path) -> dict[str, Options]:
    entries = {} if table == {} else convert(table, dict[str, Options], where)
    return {name: _options(rule, entry, f"{where}.{name}", folder) for name, entry in entries.items()}


def _options(rule: Rule, table: Options, where: str, folder: Path) -> Options:
    refuse_unknown(table, rule.defaults, f"option in {where}:")
    return {name: convert(value, rule.option_type(name), f"{where}.{name}", folder) for name, value in table.items()}


def expand(names: Iterable[Any], known: dict[str, Rule], config_file: Path | None = None) -> set[str]:
    """A family's name stands for its rules. The config file in use says which rules of the user's own there are."""
    names = set(names)
    try:
        refuse_unknown(sorted(names), [*known, *{rule.family for rule in known.values()}], "rule")
    except ConfigError as error:
        raise ConfigError(f"{error} (The config in use is {config_file}.)" if config_file else str(error)) from None
    return {name for name, rule in known.items() if name in names or rule.family in names}
