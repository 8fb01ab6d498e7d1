"""Golden files: expected paths as TOML that a person edits."""

import os
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ...errors import ConfigError, SourceError
from ...frame.values import canonical
from ...sources.documents import as_text_stream, explained, open_bytes
from .expected import Expected, ExpectedStep, Golden, choice, expected

FORMAT = 1

_KEYS = ("task", "name", "mode", "on", "arguments", "steps")
_HEADER = f"""\
# The paths that runs are expected to take. A task may have several.
# mode: strict, in_order, any_order, subset or superset. on: tools, actions or nodes.
format = {FORMAT}
"""


def load(path: str | os.PathLike[str]) -> Golden:
    """The expected paths in a golden file, or in every `.toml` file under a folder."""
    given = Path(path).expanduser()
    files = sorted(given.rglob("*.toml")) if given.is_dir() else [given]
    found = Golden(one for file in files for one in _parsed(file, _text_of(file)))
    if not found:
        raise ConfigError(f"{given}: it holds no [[path]]. Make one with: trace-evals golden save")
    return found


def extended(file: Path, paths: Iterable[Expected]) -> tuple[str, int]:
    """The file's text with those of the paths that it lacks, and how many they are. What a person wrote stays."""
    text = (_text_of(file) if file.exists() else "").replace("\r\n", "\n").strip() or _HEADER.strip()
    present = set(map(_identity, _parsed(file, text)))
    new = [path for key, path in {_identity(path): path for path in paths}.items() if key not in present]
    text = "\n\n".join([text, *map(_toml, new)]) + "\n"
    _parsed(file, text)
    return text, len(new)


def _identity(path: Expected) -> str:
    return canonical([path.task, path.mode, path.on, [(step.name, step.arguments) for step in path.steps]])


def _text_of(file: Path) -> str:
    try:
        with explained(), open_bytes(file) as stream:
            return as_text_stream(stream).read()
    except SourceError as error:
        raise ConfigError(f"{file}: {error}") from None


def _parsed(file: Path, text: str) -> list[Expected]:
    try:
        document = {choice(key, ("format", "path"), "key"): value for key, value in tomllib.loads(text).items()}
        version, tables = document.get("format"), document.get("path", [])
        if isinstance(version, int) and version > FORMAT:
            raise ConfigError("it was written by a newer phoenix-trace-evals: upgrade this one")
        if version != FORMAT:
            raise ConfigError(f"a golden file begins with: format = {FORMAT}")
        listed = tables if isinstance(tables, list) else [tables]
        return [_path(table, number) for number, table in enumerate(listed, 1)]
    except (tomllib.TOMLDecodeError, ConfigError) as error:
        raise ConfigError(f"{file}: {error}") from None


def _path(table: Any, number: int) -> Expected:
    try:
        if not isinstance(table, dict):
            raise ConfigError("write it as a [[path]] table")
        fields = {choice(key, _KEYS, "key"): value for key, value in table.items()}
        steps = fields.pop("steps", None)
        if wrong := [key for key, value in fields.items() if type(value) not in (str, int)]:
            raise ConfigError(f"{wrong[0]} must be text")
        return expected(steps, **{key: str(value) for key, value in fields.items()})
    except ConfigError as error:
        raise ConfigError(f"path {number}: {error}") from None


def _toml(path: Expected) -> str:
    fields = {"task": path.task, "name": path.name, "mode": path.mode, "on": path.on}
    if any(step.arguments is not None for step in path.steps):
        fields["arguments"] = path.arguments
    lines = [f"{key} = {_inline(value)}" for key, value in fields.items() if value]
    return "\n".join(["[[path]]", *lines, "steps = [", *(f"    {_step(step)}," for step in path.steps), "]"])


def _step(step: ExpectedStep) -> str:
    fields = {"name": step.name, "arguments": step.arguments, "note": step.note or None}
    given = {key: value for key, value in fields.items() if value is not None}
    return _inline(given if len(given) > 1 else step.name)


def _inline(value: Any) -> str:
    import tomlkit

    if isinstance(value, dict):
        pairs = ", ".join(f"{tomlkit.key(key).as_string()} = {_inline(inner)}" for key, inner in value.items())
        return f"{{ {pairs} }}" if pairs else "{}"
    if isinstance(value, list):
        return f"[{', '.join(map(_inline, value))}]"
    # tomlkit writes the escape character as TOML 1.1 does, which Python cannot read yet.
    return "\\\\".join(part.replace("\\e", "\\u001b") for part in tomlkit.item(value).as_string().split("\\\\"))
