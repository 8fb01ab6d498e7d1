"""The baseline file, which holds the thresholds that `calibrate` learned: finding it and reading it."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, get_args

import msgspec

from ..errors import ConfigError
from ..toml_files import faults_in, require_format, table_in
from .config import Config, config_file_in, convert, folders_upwards, refuse_unknown, refuse_untrusted

FILE_NAME = "trace-evals.baseline.toml"
FORMAT = 1

Scope = Literal["tools", "models", "spans"]
_Positive = Annotated[int, msgspec.Meta(gt=0)] | Annotated[float, msgspec.Meta(gt=0)]


class Key(NamedTuple):
    """Which option of which rule a threshold sets, and for what."""

    rule: str
    option: str
    scope: Scope
    name: str


class Threshold(msgspec.Struct, frozen=True, omit_defaults=True):
    """Only `value` has any effect. The rest says where it came from."""

    value: _Positive
    learned: int | float | None = None
    p95: int | float | None = None
    p99: int | float | None = None
    traces: int | None = None

    @property
    def edited(self) -> bool:
        return self.value != self.learned


class Baseline(NamedTuple):
    thresholds: Mapping[Key, Threshold] = {}
    path: Path | None = None


BaselineLike = Baseline | str | os.PathLike[str] | None


def baseline_for(config: Config, given: BaselineLike = None) -> Baseline:
    """The one given, or else the one that the config names, or else the one in the usual place."""
    named = given or config.baseline
    if isinstance(named, Baseline):
        return named
    path = Path(named) if named else usual_place(config)
    return read_baseline(path) if path and (named or path.exists()) else Baseline()


def usual_place(config: Config) -> Path | None:
    """Beside the config file, or with no config the nearest from here upwards. None for a config that is a dict."""
    if not config.was_searched_for:
        return config.file.parent / FILE_NAME if config.file else None
    homes = (folder for folder in folders_upwards() if (folder / FILE_NAME).is_file() or config_file_in(folder))
    path = next(homes, Path.cwd()) / FILE_NAME
    if path.exists():
        with faults_in(path):
            refuse_untrusted(path, "--baseline, or its config with --config")
    return path


def read_baseline(path: Path) -> Baseline:
    with faults_in(path):
        if not path.exists():
            raise ConfigError("there is no such baseline. `trace-evals calibrate` writes it")
        table = table_in(path)
        require_format(table, FORMAT)
        refuse_unknown(table, ["format", "rules"], "key")
        return Baseline(dict(_thresholds(table.get("rules", {}))), path)


def _thresholds(rules: object) -> Iterator[tuple[Key, Threshold]]:
    for rule, options in convert(rules, dict[str, dict[str, dict[str, dict[str, object]]]], "rules").items():
        for option, scopes in options.items():
            refuse_unknown(scopes, get_args(Scope), f"table in rules.{rule}.{option}:")
            for scope, entries in scopes.items():
                for name, entry in entries.items():
                    key = Key(rule, option, scope, name)
                    table = entry if isinstance(entry, dict) else {"value": entry}
                    yield key, convert(table, Threshold, ".".join(("rules", *key)))
