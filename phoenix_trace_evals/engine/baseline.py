"""The baseline file, which holds the thresholds that `calibrate` learned: finding it and reading it."""

import json
import os
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, get_args

import msgspec

from ..errors import ConfigError
from .config import FILE_NAME as CONFIG_NAME
from .config import Config, ConfigLike, convert, load_config, refuse_unknown

FILE_NAME = "trace-evals.baseline.toml"
FORMAT = 1
_NEIGHBOURS = (FILE_NAME, CONFIG_NAME, "pyproject.toml")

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


def config_with_baseline(given: ConfigLike = None) -> Config:
    """The config, which names the baseline that lies beside it unless it names another."""
    config = load_config(given)
    path = None if config.baseline else usual_place(given)
    return msgspec.structs.replace(config, baseline=path) if path and path.exists() else config


def baseline_for(config: Config, given: BaselineLike = None) -> Baseline:
    named = given or config.baseline
    if isinstance(named, Baseline):
        return named
    return read_baseline(Path(named)) if named else Baseline()


def usual_place(config_given: ConfigLike) -> Path | None:
    """Beside the config file, or with no config the nearest from here upwards. None for a config that is no file."""
    if isinstance(config_given, Config | Mapping):
        return None
    if config_given is not None:
        return Path(config_given).parent / FILE_NAME
    here = Path.cwd()
    return next(filter(_is_home, (here, *here.parents)), here) / FILE_NAME


def read_baseline(path: Path) -> Baseline:
    try:
        content = path.read_bytes()
    except OSError as error:
        hint = ". `trace-evals calibrate` writes it" if isinstance(error, FileNotFoundError) else ""
        raise ConfigError(f"cannot read the baseline {path}: {error.strerror}{hint}") from None
    try:
        table = tomllib.loads(content.decode(json.detect_encoding(content)))
        version = table.get("format")
        if type(version) is not int or version < 1:
            raise ConfigError(f"it lacks the line `format = {FORMAT}`")
        if version <= FORMAT:
            refuse_unknown(table, ["format", "rules"], "key")
            return Baseline(dict(_thresholds(table.get("rules", {}))), path)
    except (UnicodeError, tomllib.TOMLDecodeError, ConfigError) as error:
        raise ConfigError(f"{path} is not a valid baseline: {error}. Mend it, or delete it and calibrate") from None
    raise ConfigError(f"the baseline {path} has format {version}, from a newer phoenix-trace-evals: upgrade this one")


def _thresholds(rules: object) -> Iterator[tuple[Key, Threshold]]:
    for rule, options in convert(rules, dict[str, dict[str, dict[str, dict[str, object]]]], "rules").items():
        for option, scopes in options.items():
            refuse_unknown(scopes, get_args(Scope), f"table in rules.{rule}.{option}:")
            for scope, entries in scopes.items():
                for name, entry in entries.items():
                    key = Key(rule, option, scope, name)
                    table = entry if isinstance(entry, dict) else {"value": entry}
                    yield key, convert(table, Threshold, ".".join(("rules", *key)))


def _is_home(folder: Path) -> bool:
    files = {path.name: path for path in filter(os.path.isfile, map(folder.joinpath, _NEIGHBOURS))}
    project = files.pop("pyproject.toml", None)
    return bool(files or (project and b"tool.trace-evals" in project.read_bytes()))
